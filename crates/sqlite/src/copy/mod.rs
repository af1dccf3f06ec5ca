//! A file as the source of a job.

mod export;
mod rows;
mod run;
mod scrub;

use bokashi_connector::copy::{CopyPlan, orphans};
use bokashi_connector::rows::Batch;
use bokashi_connector::sample::{RowRequest, SampledColumn, TakeRows};
use bokashi_connector::trial::{Check, CheckInput};
use bokashi_connector::{
    Capabilities, ColumnMask, ColumnSchema, Connector, Export, ForeignKey, MaskMismatches, SourceOptions, Subsets,
    TableInfo, TableSchema, Transfer, key,
};
use bokashi_files::DatabaseFile;
use bokashi_mask::{Dialect, Key, Type};
use bokashi_policy::{Code, ColumnId, Extent, Link, LinkKind, Name, Origin, Problem, TableName, listed};
use rows::{MaskedTable, as_cells, read};

use crate::catalog::{Catalog, Column, ObjectKind, Table};
use crate::connect::Session;
use crate::destination::checksum;
use crate::place::Address;
use crate::statement::{entries, expressions_after, with_standard_names};
use crate::{SCHEMA, ident};

pub(crate) struct Source {
    session: Session,
    file: DatabaseFile,
    catalog: Catalog,
    /// For each table.
    row_counts: Vec<u64>,
    with_lineage: bool,
    /// For trying masks.
    any_key: Key,
}

impl Source {
    pub fn open(file: &DatabaseFile, options: &SourceOptions) -> Result<Source, Problem> {
        let session = Session::reading(file)?;
        let catalog = Catalog::read(&session).map_err(|problem| problem.within(file))?;
        if catalog.tables.is_empty() {
            return Err(Code::NoTable.error(format!("{file} has no table")).help("check the path"));
        }
        let count = |table: &Table| {
            let counts =
                session.rows(&format!("select count(*) from {}", ident(&table.name)), [], |row| row.get::<_, i64>(0));
            Ok(counts.map_err(|problem| problem.within(&table.name))?.into_iter().sum::<i64>().unsigned_abs())
        };
        let row_counts = catalog.tables.iter().map(count).collect::<Result<_, Problem>>()?;
        Ok(Source {
            session,
            file: file.clone(),
            catalog,
            row_counts,
            with_lineage: options.with_lineage,
            any_key: key::drawn()?,
        })
    }

    fn name_of(&self, table: &Table) -> TableName {
        TableName::in_schema(&self.file.database, SCHEMA, &table.name)
    }

    /// For each of the plan's tables.
    fn masked<'a>(&'a self, plan: &'a CopyPlan) -> Result<Vec<MaskedTable<'a>>, Problem> {
        plan.tables.iter().map(|&table| MaskedTable::of(self, plan, table)).collect()
    }

    /// Names what the file has, and the copy will not.
    fn omissions(&self, plan: &CopyPlan) -> Vec<Problem> {
        let of_kind =
            |kind: ObjectKind| self.catalog.objects.iter().filter(move |it| it.kind == kind).map(|it| it.label());
        let generated = plan.tables.iter().map(|&table| &self.catalog.tables[table]).flat_map(|table| {
            table
                .columns
                .iter()
                .filter(|it| it.is_generated)
                .map(|it| format!("generated column {}.{}", table.name, it.name))
        });
        let derived = of_kind(ObjectKind::View).chain(generated).filter(|_| !plan.is_within_engine);
        let unsourced = of_kind(ObjectKind::TextIndex(String::new()));
        let all = [
            ("not copied, since only an extension can read them", listed(&self.catalog.unreadable)),
            ("not copied", listed(derived)),
            ("left empty, since these full-text indexes do not keep their text", listed(unsourced)),
        ];
        let found = all.into_iter().filter(|(_, names)| !names.is_empty());
        found.map(|(what, names)| Code::NotCopied.warning(format!("{what}: {names}"))).collect()
    }
}

impl bokashi_connector::Source for Source {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            subsets: Subsets::InMemory { has_sql: true },
            is_local: true,
            has_snapshot: true,
            keeps_constraints: true,
            keeps_all_tables: true,
        }
    }

    fn extent(&self) -> Extent<'_> {
        Extent::Database { name: &self.file.database, other_schemas: &[] }
    }

    fn catalog(&self) -> Result<bokashi_policy::Catalog, Problem> {
        let mut catalog = bokashi_policy::Catalog::default();
        for (index, table) in self.catalog.tables.iter().enumerate() {
            let (id, columns) = (|column| ColumnId { table: index, column }, table.columns.iter());
            let computed = Vec::from_iter((0..table.columns.len()).filter(|&at| table.columns[at].is_generated));
            let derived = computed.iter().filter(|_| self.with_lineage);
            catalog
                .derivations
                .extend(derived.map(|&at| (id(at), Origin::computed_from(table.inputs(at).into_iter().map(id)))));
            for key in &table.foreign_keys {
                catalog.links.extend(key.columns.iter().map(|&(own, column)| Link {
                    parent: ColumnId { table: key.parent, column },
                    child: id(own),
                    kind: LinkKind::ForeignKey,
                }));
            }
            let columns = columns.map(|column| Name::new(&column.name)).collect();
            catalog.tables.push(bokashi_policy::Table { name: self.name_of(table), columns, computed, is_read: false });
        }
        Ok(catalog)
    }

    fn info(&self, at: usize) -> TableInfo {
        let table = &self.catalog.tables[at];
        let bytes = self.row_counts[at].saturating_mul(8 * table.columns.len() as u64);
        let provenance = table.mark.as_ref().map(|mark| mark.provenance.clone());
        TableInfo { bytes, provenance, is_watched: true, ..TableInfo::default() }
    }

    fn schema(&self, at: usize) -> TableSchema {
        let table = &self.catalog.tables[at];
        let column = |(at, it): (usize, &Column)| ColumnSchema {
            is_required: it.is_required,
            ignores_case: it.ignores_case(),
            generated_from: table.inputs(at),
            ..ColumnSchema::new(&it.name, it.ty())
        };
        TableSchema {
            unique_keys: table.unique_keys.clone(),
            foreign_keys: table.foreign_keys.clone(),
            estimated_rows: self.row_counts[at] as f64,
            ..TableSchema::new(self.name_of(table), table.columns.iter().enumerate().map(column))
        }
    }

    /// SQLite enforces foreign keys only for the programs that ask it to.
    fn has_all_parents(&self, table: usize, key: &ForeignKey) -> bool {
        let [child, parent] = [table, key.parent].map(|at| &self.catalog.tables[at]);
        let pairs = Vec::from_iter(
            key.columns
                .iter()
                .map(|&(own, theirs)| (ident(&child.columns[own].name), ident(&parent.columns[theirs].name))),
        );
        let is_given = String::from_iter(pairs.iter().map(|(own, _)| format!("child.{own} not null and ")));
        let is_it =
            Vec::from_iter(pairs.iter().map(|(own, theirs)| format!("parent.{theirs} = child.{own}"))).join(" and ");
        let [child, parent] = [child, parent].map(|table| ident(&table.name));
        matches!(
            self.session.has_any(&format!(
                "{child} as child where {is_given}not exists (select 1 from {parent} as parent where {is_it})"
            )),
            Ok(false)
        )
    }

    fn columns(&self, table: usize) -> Vec<SampledColumn> {
        let table = &self.catalog.tables[table];
        let column = |(at, column): (usize, &Column)| SampledColumn {
            // A column of any declared type can hold text.
            is_untyped: column.ty() != Type::Binary,
            is_required: column.is_required,
            is_unique: table.unique_keys.iter().any(|key| key.columns.contains(&at)),
            is_generated: column.is_generated,
            ..SampledColumn::new(&column.name, column.ty())
        };
        table.columns.iter().enumerate().map(column).collect()
    }

    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        for (at, request) in requests.iter().enumerate() {
            let (table, stride) =
                (&self.catalog.tables[request.table], request.rows.stride(self.row_counts[request.table]));
            let cells = request.select_list(|column| ident(&table.columns[column].name));
            let query = format!("select {cells} from {}{}", ident(&table.name), request.rows.limit());
            let rows = read(&self.session, (&query, stride), |values| {
                take(at, values.iter().map(|it| as_cells(it)).collect())
            });
            let rows = rows.map_err(|problem| problem.within(&table.name));
            rows.map_err(
                |it| if request.conditions.is_empty() { it } else { it.help("check its `subset` condition") },
            )?;
        }
        Ok(())
    }

    fn checks(&self) -> Result<Vec<Check>, Problem> {
        let mut checks = Vec::new();
        for (index, table) in self.catalog.tables.iter().enumerate().filter(|(_, it)| !it.is_virtual) {
            let input = |column: usize| {
                let it = &table.columns[column];
                let is_number =
                    matches!(it.ty(), Type::Integer { .. } | Type::Double | Type::Decimal(_) | Type::Boolean);
                CheckInput {
                    column,
                    name: it.name.clone(),
                    declared: if is_number { "numeric" } else { "text" }.into(),
                }
            };
            let sql = with_standard_names(&table.sql);
            for span in entries(&sql).iter().flat_map(|entry| expressions_after("check", entry)) {
                let inputs = table.named_in(&sql[span.clone()]).into_iter().map(input).collect();
                checks.push(Check {
                    is_lifted: true,
                    table: index,
                    name: table.name.clone(),
                    condition: sql[span].into(),
                    inputs,
                });
            }
        }
        Ok(checks)
    }

    fn breaks(&self, check: &Check, rows: &Batch) -> bool {
        matches!(self.session.has_any(&format!("({})", check.breach(Dialect::Duckdb, rows))), Ok(true))
    }

    fn definitions(&self) -> Result<Vec<(String, String)>, Problem> {
        self.session
            .rows("select type || ' ' || name, sql from sqlite_schema where sql not null", [], |row| row.try_into())
    }

    fn fit(&self, table: usize, column_masks: &[ColumnMask]) -> Result<(), MaskMismatches> {
        rows::maskers(&self.catalog.tables[table], column_masks, &self.any_key).map(drop)
    }

    fn is_unchanged(&self, table: usize, _: &[ColumnMask]) -> Result<bool, Problem> {
        let table = &self.catalog.tables[table];
        let checksum = |provenance: &_| checksum(&self.session, &table.name, provenance);
        table.mark.as_ref().map_or(Ok(false), |mark| mark.proves(&table.columns_digest(), checksum))
    }

    fn review(&self, plan: &CopyPlan) -> Result<Vec<Problem>, Problem> {
        let orphaned = if plan.is_within_engine { orphans(plan, self, |_, _| false).problems } else { Vec::new() };
        Ok([orphaned, self.omissions(plan)].concat())
    }

    fn transfer<'a>(&'a self, plan: &'a CopyPlan, to: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Ok(Box::new(run::Run::plan(self, plan, &to.in_same_engine::<Address>()?.0)?))
    }

    fn export<'a>(&'a self, plan: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem> {
        Ok(Box::new(export::Exported(self.masked(plan)?)))
    }
}
