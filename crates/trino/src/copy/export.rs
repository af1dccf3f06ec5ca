//! Masked rows on their way out of Trino. The cluster masks what it can, and the rest is masked here.

use bokashi_mask::{CellMasker, Cells, Conventions, Mask, Type};
use bokashi_policy::{Code, Problem};

use super::Source;
use super::query::masked;
use crate::catalog::Column;
use crate::connect::Row;
use crate::ident;
use crate::storage::unpadded;
use bokashi_connector::copy::TableQuery;
use bokashi_connector::rows::{Deliver, PagedRows, TableRows};
use bokashi_connector::{Export, TableSchema};

pub(super) struct Exported<'a> {
    pub source: &'a Source,
    pub queries: Vec<TableQuery>,
}

impl Export for Exported<'_> {
    fn adapt(&self, _: usize, schema: &mut TableSchema) -> Result<(), Problem> {
        for column in &mut schema.columns {
            column.ty = match &column.ty {
                Type::Array(_) => Type::Json,
                Type::Other(name) if name.starts_with("map(") || name.starts_with("row(") => Type::Json,
                Type::Other(_) => Type::TEXT,
                &Type::TINYINT => Type::SMALLINT,
                ty => ty.clone(),
            };
        }
        Ok(())
    }

    fn rows<'a>(&'a self, table: usize, schema: &'a TableSchema) -> Box<dyn TableRows + 'a> {
        Box::new(PagedRows {
            schema,
            bytes: 0,
            read: move |deliver: Deliver| read(self.source, &self.queries[table], deliver),
        })
    }
}

/// Where the protocol's own spelling is not that of other sources.
pub(crate) fn as_text(value: String, ty: &Type) -> String {
    match ty {
        Type::Text { padded: true, .. } => unpadded(&value),
        Type::Binary => format!("chr(92) || 'x' || lower(to_hex({value}))"),
        Type::TimestampTz => format!("replace(cast(at_timezone({value}, 'UTC') as varchar), ' UTC', '+00')"),
        _ => value,
    }
}

/// For a mask that the cluster cannot run, since it has no SQL or K is not there.
fn own_masker(source: &Source, mask: &Mask, column: &Column) -> Result<Option<CellMasker>, Problem> {
    if mask.has_sql() && !(mask.is_keyed() && source.fingerprint.get().is_none()) {
        return Ok(None);
    }
    if matches!(column.ty, Type::Array(_)) {
        return Err(Code::NoKey
            .error("only the cluster can mask an array, and it has no key")
            .help("point `key_table` at a table that holds one, or use a mask that needs none"));
    }
    let masker = CellMasker::new(mask, Some(&column.ty), &source.key, Conventions::default());
    masker.map(Some).map_err(|mismatch| Code::MaskMismatch.error(mismatch.reason).help(mismatch.help))
}

fn read(source: &Source, query: &TableQuery, deliver: Deliver) -> Result<(), Problem> {
    let columns = &source.tables[query.table].columns;
    let blame = |at: usize, problem: Problem| problem.within(format!("column `{}`", columns[at].name));
    let raw = |at: usize| as_text(ident(&columns[at].name).to_string(), &columns[at].ty);
    let (mut cells, mut bys, mut maskers) = (Vec::new(), Vec::new(), Vec::new());
    for (at, (column, column_mask)) in columns.iter().zip(&query.column_masks).enumerate() {
        let mask = if query.masks[at].is_some() { &column_mask.mask } else { &Mask::Keep };
        let masker = own_masker(source, mask, column).map_err(|problem| blame(at, problem))?;
        cells.push(if masker.is_some() { raw(at) } else { as_text(masked(query, at, column), &column.ty) });
        let first = columns.len() + bys.len();
        bys.extend(column_mask.inputs().into_iter().filter(|_| masker.is_some()).map(raw));
        maskers.push(masker.map(|masker| (masker, first..columns.len() + bys.len())));
    }
    source.session.pages(&source.query(query, cells.into_iter().chain(bys)), &mut |rows: Vec<Row>| {
        let column = |at: usize| rows.iter().map(move |row| row.get(at).and_then(Option::as_deref));
        let masked = maskers.iter().enumerate().map(|(at, masker)| match masker {
            None => Ok(Cells::from_iter(column(at))),
            Some((masker, inputs)) => {
                let by = query.column_masks[at]
                    .by_cells(inputs.clone().map(|it| column(it).collect()).collect(), rows.len());
                masker.mask(&Vec::from_iter(column(at)), &Vec::from_iter(by.iter())).map_err(|bad| {
                    blame(
                        at,
                        Code::InvalidValue
                            .error(format!("a value is not a valid {}", bad.expected))
                            .help("choose another mask"),
                    )
                })
            }
        });
        deliver(masked.collect::<Result<_, _>>()?)
    })
}
