//! One table's rows, read and masked.

use bokashi_mask::{BadCell, CellMasker, Cells, Key, Mask, Misfit, Type};
use bokashi_policy::Problem;

use super::rows::{Codec, Rows, Wire};
use super::subset::Kept;
use super::{Column, Relation, Source};
use crate::postgres::array::mask_arrays;
use crate::postgres::connect::Session;
use crate::postgres::fit::{self, Fit};
use crate::postgres::{ident, joined};
use crate::{Progress, Treatment, maskers, parallel};

/// A table with a mask ready for each column that needs one.
pub struct MaskedTable<'a> {
    pub(super) index: usize,
    pub(super) relation: &'a Relation,
    /// The columns that are copied.
    pub(super) columns: Vec<&'a Column>,
    /// What is read: those columns, and then the raw text of each `by`.
    selected: Vec<String>,
    masks: Vec<FieldMask>,
    /// For each of the relation's columns.
    pub(super) treatments: Vec<Treatment>,
}

struct FieldMask {
    field: usize,
    /// `None` gives NULL, without reading the value.
    masker: Option<CellMasker>,
    by: Option<usize>,
    /// `None` if the type is masked only in the text format.
    codec: Option<Codec>,
}

/// Who masks a column.
enum Masking {
    /// The source, in the expression that reads it; or nobody.
    Elsewhere,
    Null,
    Here(Box<CellMasker>),
}

impl Source {
    /// Takes one treatment for each column, and refuses those that do not fit, by position.
    pub fn mask(
        &self,
        index: usize,
        mut treatments: Vec<Treatment>,
        key: &Key,
    ) -> Result<MaskedTable<'_>, Vec<(usize, Misfit)>> {
        let relation = &self.relations()[index];
        for (_, treatment) in relation.columns.iter().zip(&mut treatments).filter(|(column, _)| column.is_generated) {
            *treatment = Treatment { mask: Mask::Keep, cell_type: None, by: None, is_secret: false };
        }
        let plans =
            maskers(&treatments, |column, treatment| plan(&relation.columns[column], treatment, relation, key))?;
        let columns: Vec<&Column> = relation.stored_columns().collect();
        let (mut selected, mut groups, mut masks) = (Vec::new(), Vec::new(), Vec::new());
        for ((column, treatment), plan) in
            relation.columns.iter().zip(&treatments).zip(plans).filter(|((it, _), _)| !it.is_generated)
        {
            let (expression, masking) = plan.unwrap_or((ident(&column.name).to_string(), Masking::Elsewhere));
            let field = selected.len();
            selected.push(expression);
            match masking {
                Masking::Elsewhere => {}
                Masking::Null => masks.push(FieldMask { field, masker: None, by: None, codec: Some(Codec::Utf8) }),
                Masking::Here(masker) => {
                    groups
                        .extend(treatment.by.map(|by| format!("cast({} as text)", ident(&relation.columns[by].name))));
                    let by = treatment.by.map(|_| columns.len() + groups.len() - 1);
                    masks.push(FieldMask { field, masker: Some(*masker), by, codec: codec(column) });
                }
            }
        }
        selected.extend(groups);
        Ok(MaskedTable { index, relation, columns, selected, masks, treatments })
    }
}

fn codec(column: &Column) -> Option<Codec> {
    match column.full_type() {
        Type::Text { .. } => Some(Codec::Utf8),
        Type::Integer { max, .. } => Some(Codec::Integer { bytes: (max.count_ones() as usize + 1) / 8 }),
        _ => None,
    }
}

/// The expression that reads the column, and who masks it.
fn plan(column: &Column, treatment: &Treatment, relation: &Relation, key: &Key) -> Result<(String, Masking), Misfit> {
    let here = |mask: &Mask, ty: &Type| fit::masker(mask, ty, key).map(|masker| Masking::Here(masker.into()));
    Ok(match Fit::of(column, treatment, relation)? {
        Fit::Null => ("null".into(), Masking::Null),
        Fit::Sql(expression) => (format!("cast({expression} as {})", column.declared_type), Masking::Elsewhere),
        Fit::Constant(text) => (fit::input(column, false), here(&Mask::Constant(text), &Type::TEXT)?),
        Fit::Defined { is_folded } => (fit::input(column, is_folded), here(&treatment.mask, &column.element_type())?),
    })
}

impl MaskedTable<'_> {
    pub(super) fn best_wire(&self) -> Wire {
        let is_binary =
            self.columns.iter().all(|column| column.is_portable) && self.masks.iter().all(|mask| mask.codec.is_some());
        if is_binary { Wire::Binary } else { Wire::Text }
    }

    /// Reads the kept rows in chunks, has workers turn each into a `T`, and consumes those in order.
    pub(super) fn read<T: Send>(
        &self,
        (session, kept, progress): (&Session, &Kept, Progress),
        (wire, chunk_bytes): (Wire, usize),
        work: impl Fn(&Rows) -> Result<T, Problem> + Sync,
        mut consume: impl FnMut(T) -> Result<(), Problem>,
    ) -> Result<u64, Problem> {
        let mut count = 0;
        let table =
            format!("only {} {}", self.relation.sql(), self.relation.extension_filter.as_deref().unwrap_or_default());
        for condition in kept.conditions() {
            let rows = if condition.is_empty() {
                table.clone()
            } else {
                format!("(select ctid, * from {table}) as t where {condition}")
            };
            let sql =
                format!("copy (select {} from {rows}) to stdout (format {})", joined(&self.selected), wire.name());
            let work = |chunk: Result<Vec<u8>, _>| {
                let chunk = chunk?;
                let rows = Rows::split(&chunk, wire, self.selected.len()).ok_or_else(garbled)?;
                progress(chunk.len() as u64);
                Ok::<_, Problem>((work(&rows)?, rows.count() as u64))
            };
            let mut each = |results: &mut dyn Iterator<Item = Result<(T, u64), Problem>>| {
                for result in results {
                    let (piece, rows) = result?;
                    consume(piece)?;
                    count += rows;
                }
                Ok::<_, Problem>(())
            };
            let chunks = session.copy_out(&sql, chunk_bytes)?;
            // Threads would cost more than a small table does.
            if self.relation.bytes < chunk_bytes as u64 {
                each(&mut chunks.map(work))
            } else {
                parallel::ordered(chunks, work, each)
            }?;
        }
        Ok(count)
    }

    fn masked(&self, rows: &Rows) -> Result<Vec<(usize, Codec, Cells)>, Problem> {
        let (mut buffer, mut by_buffer) = (Vec::new(), Vec::new());
        let mask = |FieldMask { field, masker, by, codec }: &FieldMask| {
            let (codec, column) = (codec.unwrap_or(Codec::Utf8), self.columns[*field]);
            let Some(masker) = masker else { return Ok((*field, codec, Cells::from_iter(vec![None; rows.count()]))) };
            let values = rows.column(*field, codec, &mut buffer).ok_or_else(garbled)?;
            let by =
                by.map_or(Some(Vec::new()), |by| rows.column(by, Codec::Utf8, &mut by_buffer)).ok_or_else(garbled)?;
            let masked = if column.is_array { mask_arrays(masker, &values, &by) } else { masker.mask(&values, &by) };
            let explain = |bad: BadCell| {
                Problem::error(format!("a value of `{}` is not a valid {}", column.name, bad.expected))
                    .help("use `redact` or `nullify`")
            };
            masked.map(|cells| (*field, codec, cells)).map_err(explain)
        };
        self.masks.iter().map(mask).collect()
    }

    /// The masked rows, in the format in which they came.
    pub(super) fn splice(&self, rows: &Rows) -> Result<Vec<u8>, Problem> {
        rows.splice(self.columns.len(), &self.masked(rows)?).ok_or_else(garbled)
    }

    /// The masked rows as columns of text, from the text format.
    pub(super) fn cells(&self, rows: &Rows) -> Result<Vec<Cells>, Problem> {
        let mut masked = self.masked(rows)?.into_iter().peekable();
        let column = |field| match masked.next_if(|(at, ..)| *at == field) {
            Some((_, _, cells)) => Some(cells),
            None => Some(rows.column(field, Codec::Utf8, &mut Vec::new())?.into_iter().collect()),
        };
        (0..self.columns.len()).map(column).collect::<Option<_>>().ok_or_else(garbled)
    }
}

fn garbled() -> Problem {
    Problem::error("the server sent rows of an unexpected form").help("check that no proxy rewrites COPY")
}
