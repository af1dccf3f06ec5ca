//! Masked rows on their way to another engine.

use bokashi_connector::rows::{Deliver, PagedRows, SMALL_BATCH_BYTES, TableRows};
use bokashi_connector::{Export, Source as _, TableSchema, joined};
use bokashi_mask::{Mask, Type};
use bokashi_policy::{Code, Problem};

use super::{MaskedTable, Output, Source};
use crate::catalog::Column;
use crate::connect::bytes_of;
use crate::ident;

pub(super) struct Exported<'a> {
    pub source: &'a Source,
    pub tables: Vec<MaskedTable<'a>>,
}

impl Export for Exported<'_> {
    /// A column keeps its type only if other engines' columns of that type can hold all its values.
    fn adapt(&self, table: usize, schema: &mut TableSchema) -> Result<(), Problem> {
        let (masked, mut doubtful) = (&self.tables[table], Vec::new());
        for ((at, column), described) in masked.table.stored_columns().zip(&mut schema.columns) {
            if column.is_binary() {
                described.ty = Type::Binary;
            }
            let is_replaced = matches!(masked.column_masks[at].mask, Mask::Nullify | Mask::Redact | Mask::Constant(_));
            doubtful.extend(column.is_ordinary().filter(|_| masked.is_read && !is_replaced).map(|it| (it, described)));
        }
        if doubtful.is_empty() {
            return Ok(());
        }
        let tests = joined(doubtful.iter().map(|(is_ordinary, _)| format!("min({is_ordinary})")));
        let query = format!("select {tests} from {}", ident(&masked.table.name));
        let results = self.source.session_of(masked.index).texts(&query).map_err(|it| it.within(&masked.table.name))?;
        for ((_, described), _) in
            doubtful.into_iter().zip(results.concat()).filter(|(_, it)| it.as_deref() == Some("0"))
        {
            described.ty = match &described.ty {
                Type::Integer { .. } => Type::Decimal(Some((20, 0))),
                ty => Type::Other(format!("{ty} with values that only MySQL has")),
            };
        }
        Ok(())
    }

    fn rows<'a>(&'a self, table: usize, schema: &'a TableSchema) -> Box<dyn TableRows + 'a> {
        let masked = &self.tables[table];
        let cells = |(output, (_, column)): (Output, (usize, &Column))| match output {
            Output::Masked(cells) => Ok(cells),
            Output::Read(values) | Output::Legacy { texts: values, .. } => {
                if !column.is_binary() && values.iter().filter_map(bytes_of).any(|it| str::from_utf8(it).is_err()) {
                    let problem = Code::InvalidValue.error(format!("a text in `{}` is not UTF-8", column.name));
                    return Err(problem.help("correct it, or copy to MySQL"));
                }
                Ok(column.cells(&values))
            }
        };
        let read = move |deliver: Deliver| {
            self.source.stream(masked, (SMALL_BATCH_BYTES, &|_| {}), |raw| {
                deliver(
                    masked
                        .mask(raw)?
                        .into_iter()
                        .zip(masked.table.stored_columns())
                        .map(cells)
                        .collect::<Result<_, _>>()?,
                )
            })
        };
        Box::new(PagedRows { schema, bytes: self.source.info(masked.index).bytes, read })
    }
}
