//! Masked rows on their way to another engine.

use bokashi_connector::copy::TableQuery;
use bokashi_connector::rows::{Deliver, PagedRows, TableRows};
use bokashi_connector::{Export, Source as _, TableSchema};
use bokashi_mask::{Mask, Type};
use bokashi_policy::Problem;

use super::Source;
use crate::connect::PLACE;
use crate::types::to_text;
use crate::{ident, joined};

pub(super) struct Exported<'a> {
    pub source: &'a Source,
    pub queries: Vec<TableQuery>,
}

impl Export for Exported<'_> {
    fn adapt(&self, table: usize, schema: &mut TableSchema) -> Result<(), Problem> {
        let query = &self.queries[table];
        for (column, (at, _)) in schema.columns.iter_mut().zip(self.source.tables[query.table].stored_columns()) {
            column.ty = if self.source.has_nanoseconds(query, at) {
                Type::Other("timestamp_ns".into())
            } else if self.source.has_39_digits(query, at) {
                Type::Decimal(None)
            } else {
                exported(column.ty.clone())
            };
        }
        Ok(())
    }

    fn rows<'a>(&'a self, table: usize, schema: &'a TableSchema) -> Box<dyn TableRows + 'a> {
        let (source, query) = (self.source, &self.queries[table]);
        let read = move |deliver: Deliver| {
            let stored = source.tables[query.table].stored_columns();
            let texts = joined(stored.map(|(_, column)| to_text(&ident(&column.name).to_string(), &column.ty())));
            let mut chunks =
                source.session.chunks(&format!("select {texts} from {}", source.masked_rows(query, &[])?))?;
            chunks.try_for_each(|chunk| deliver(chunk?))
        };
        Box::new(PagedRows { schema, bytes: source.info(query.table).bytes, read })
    }
}

impl Source {
    /// Whether the column has a number that no decimal of a fixed width holds.
    fn has_39_digits(&self, query: &TableQuery, at: usize) -> bool {
        let table = &self.tables[query.table];
        let (path, name) = (table.path(PLACE), ident(&table.columns[at].name));
        let wider = format!("from {path} where length(ltrim(cast({name} as varchar), '-')) > 38");
        table.columns[at].declared == "HUGEINT" && !matches!(self.session.value("count(*)", &wider), Ok(0))
    }

    /// Whether the copy of the column would hold times that are finer than other places' timestamps.
    fn has_nanoseconds(&self, query: &TableQuery, at: usize) -> bool {
        let table = &self.tables[query.table];
        let (column, mask) = (&table.columns[at], &query.column_masks[at].mask);
        let finer = || {
            format!(
                r"from {} where regexp_matches(cast({} as varchar), '\.\d{{7}}')",
                table.path(PLACE),
                ident(&column.name)
            )
        };
        column.declared == "TIMESTAMP_NS"
            && matches!(mask, Mask::Keep | Mask::Shift { .. } | Mask::Sql { .. })
            && !matches!(self.session.value("count(*)", &finer()), Ok(0))
    }
}

/// Parquet files are written with no narrower integer, and with none that is unsigned.
fn exported(ty: Type) -> Type {
    match ty {
        Type::Integer { max: ..=0x7fff, .. } => Type::SMALLINT,
        Type::Integer { max: ..=0x7fff_ffff, .. } => Type::INTEGER,
        Type::Integer { .. } => Type::BIGINT,
        ty => ty,
    }
}
