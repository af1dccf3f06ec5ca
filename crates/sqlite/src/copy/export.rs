//! Masked rows on their way to another engine.

use bokashi_connector::rows::{Deliver, PagedRows, TableRows};
use bokashi_connector::{Export, Source as _, TableSchema, joined};
use bokashi_mask::{Cells, Mask, Type};
use bokashi_policy::{Code, Problem};

use super::rows::MaskedTable;
use crate::ident;
use crate::types::{Stored, is_of_type};

pub(super) struct Exported<'a>(pub Vec<MaskedTable<'a>>);

/// So many columns are tested in one query, which may have no more than 2,000 results.
const COLUMNS_AT_ONCE: usize = 500;

impl Export for Exported<'_> {
    /// A column keeps its declared type only if every value has it.
    fn adapt(&self, table: usize, schema: &mut TableSchema) -> Result<(), Problem> {
        let masked = &self.0[table];
        let mut columns = Vec::from_iter(masked.table.stored_columns().zip(&mut schema.columns));
        columns.retain(|((at, _), it)| match masked.column_masks[*at].mask {
            Mask::Keep => true,
            Mask::Nullify => false,
            _ => it.ty != Type::TEXT,
        });
        // Applications declare a time with a zone as they do one without, and often declare bytes as nothing.
        let choices = |ty: &Type| match *ty {
            Type::Timestamp => [Type::Timestamp, Type::TimestampTz],
            Type::TEXT => [Type::TEXT, Type::Binary],
            _ => [ty.clone(), ty.clone()],
        };
        for columns in columns.chunks_mut(COLUMNS_AT_ONCE) {
            let tests = columns.iter().flat_map(|((_, column), it)| {
                let name = ident(&column.name);
                choices(&it.ty).map(|ty| {
                    format!(
                        "min({name} is null or ({}) is true) is not 0",
                        is_of_type(&name, &ty).unwrap_or("true".into())
                    )
                })
            });
            let query = format!("select {} from {}", joined(tests), masked.rows());
            let holds = masked
                .source
                .session
                .rows(&query, [], |row| (0..2 * columns.len()).map(|at| row.get(at)).collect::<Result<Vec<bool>, _>>());
            for (((_, column), it), holds) in
                columns.iter_mut().zip(holds.map_err(|it| it.within(&schema.name))?.concat().chunks(2))
            {
                let found = choices(&it.ty).into_iter().zip(holds).find(|(_, holds)| **holds);
                it.ty = found.map_or_else(
                    || Type::Other(format!("{} with other values", column.declared.to_lowercase())),
                    |(ty, _)| ty,
                );
            }
        }
        Ok(())
    }

    fn rows<'a>(&'a self, table: usize, schema: &'a TableSchema) -> Box<dyn TableRows + 'a> {
        let masked = &self.0[table];
        let read = move |deliver: Deliver| {
            masked.each(&[], &[], |values| {
                let columns = values.iter().zip(&schema.columns).map(|(values, column)| {
                    cells(values, &column.ty).ok_or_else(|| {
                        Code::InvalidValue
                            .error(format!("a text in `{}` is not UTF-8", column.name))
                            .help("correct it, or copy to a SQLite file")
                    })
                });
                deliver(columns.collect::<Result<_, _>>()?)
            })
        };
        Box::new(PagedRows { schema, bytes: masked.source.info(masked.index).bytes, read })
    }
}

/// `None` if a text is not UTF-8.
fn cells(values: &[Stored], ty: &Type) -> Option<Cells> {
    let mut cells = Cells::default();
    for value in values {
        match (value, ty) {
            (Stored::Integer(truth), Type::Boolean) => cells.push(Some(if *truth == 0 { "false" } else { "true" })),
            (Stored::Text(bytes), _) => cells.push(Some(str::from_utf8(bytes).ok()?)),
            _ => cells.push(value.text().as_deref()),
        }
    }
    Some(cells)
}
