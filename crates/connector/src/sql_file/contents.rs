//! The rows and statements of a dump, so that it can be verified as any other copy can.

use std::collections::HashMap;

use bokashi_mask::{Cells, Type};
use bokashi_policy::{Catalog, Extent, Name, Problem, Table};

use super::{DumpFile, Line, only_within_engine};
use crate::copy::CopyPlan;
use crate::rows::{Batch, SMALL_BATCH_BYTES};
use crate::sample::{RowRequest, SampledColumn, TakeRows};
use crate::{
    Capabilities, ColumnMask, ColumnSchema, Connector, Export, MaskMismatches, Source, TableInfo, TableSchema, Transfer,
};

pub(super) struct Contents {
    dump: DumpFile,
    tables: Vec<Table>,
    /// Among those, by the line that starts their rows.
    positions: HashMap<String, usize>,
    /// The lines that are no rows, with their numbers.
    statements: Vec<(String, String)>,
}

impl Contents {
    pub fn of(dump: &DumpFile) -> Result<Contents, Problem> {
        let (mut tables, mut positions, mut statements) = (Vec::new(), HashMap::new(), Vec::new());
        (dump.syntax.each_line)(&dump.file, &mut |number, line| {
            match line {
                Line::Head(head) if !positions.contains_key(head) => {
                    if let Some((name, columns)) = (dump.syntax.names)(head) {
                        positions.insert(head.to_owned(), tables.len());
                        let columns = columns.into_iter().map(Name::new).collect();
                        tables.push(Table { name, columns, computed: Vec::new(), is_read: false });
                    }
                }
                Line::Other(text) if !text.is_empty() => statements.push((format!("line {number}"), text.into())),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Contents { dump: dump.clone(), tables, positions, statements })
    }
}

impl Source for Contents {
    fn capabilities(&self) -> Capabilities {
        Capabilities { is_local: true, ..Capabilities::of_warehouse(self.dump.syntax.dialect) }
    }

    fn extent(&self) -> Extent<'_> {
        Extent::File
    }

    fn catalog(&self) -> Result<Catalog, Problem> {
        Ok(Catalog { tables: self.tables.clone(), ..Catalog::default() })
    }

    fn info(&self, _: usize) -> TableInfo {
        TableInfo::default()
    }

    fn schema(&self, table: usize) -> TableSchema {
        let Table { name, columns, .. } = &self.tables[table];
        TableSchema::new(name.clone(), columns.iter().map(|it| ColumnSchema::new(it.as_str(), Type::TEXT)))
    }

    fn columns(&self, table: usize) -> Vec<SampledColumn> {
        let column = |name: &Name| SampledColumn { is_untyped: true, ..SampledColumn::new(name.as_str(), Type::TEXT) };
        self.tables[table].columns.iter().map(column).collect()
    }

    /// It gives every row, in one pass for all the requests.
    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        let DumpFile { file, syntax } = &self.dump;
        let empty = |at: usize| Batch::from_iter(requests[at].columns.iter().map(|_| Cells::default()));
        let (mut batches, mut bytes) = (Vec::<(usize, Batch)>::new(), 0);
        (syntax.each_line)(file, &mut |_, line| {
            if let Line::Row(row) = line {
                batches.iter_mut().for_each(|(at, batch)| (syntax.add_cells)(row, &requests[*at].columns, batch));
                bytes += row.len() + 1;
            }
            if bytes >= SMALL_BATCH_BYTES || (bytes > 0 && !matches!(line, Line::Row(_))) {
                bytes = 0;
                batches.iter_mut().try_for_each(|(at, batch)| take(*at, std::mem::replace(batch, empty(*at))))?;
            }
            if let Line::Head(head) = line {
                let table = self.positions.get(head);
                let wanted = (0..requests.len()).filter(|&at| Some(&requests[at].table) == table);
                batches = wanted.map(|at| (at, empty(at))).collect();
            }
            Ok(())
        })
    }

    fn definitions(&self) -> Result<Vec<(String, String)>, Problem> {
        Ok(self.statements.clone())
    }

    fn fit(&self, _: usize, _: &[ColumnMask]) -> Result<(), MaskMismatches> {
        Ok(())
    }

    fn is_unchanged(&self, _: usize, _: &[ColumnMask]) -> Result<bool, Problem> {
        Ok(false)
    }

    fn transfer<'a>(&'a self, _: &'a CopyPlan, _: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Err(only_within_engine())
    }

    fn export<'a>(&'a self, _: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem> {
        Err(only_within_engine())
    }
}
