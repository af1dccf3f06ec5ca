//! One table's rows, read and masked.

use std::ops::Range;

use bokashi_mask::{BadCell, CellMasker, Cells, Key, Mask, MaskMismatch, Type};
use bokashi_policy::{Code, Problem};

use super::rehearsal::rehearse;
use super::rows::{Codec, Rows, Wire};
use super::subset::SelectedRows;
use super::{Column, Relation, Source};
use crate::connect::{Charset, Session};
use crate::fit::{self, Fit};
use crate::{ident, joined};
use bokashi_connector::array::mask_arrays;
use bokashi_connector::structure;
use bokashi_connector::{ColumnMask, Progress, Watch, maskers, parallel};

/// Foreign keys are followed from one to the next so many times.
const LONGEST_CHAIN: usize = 4;
/// A smaller one is no card's number, and no My Number.
const LONG_NUMBER: i64 = 100_000_000_000;

/// A table with a mask ready for each column that needs one.
pub struct MaskedTable<'a> {
    pub(super) index: usize,
    pub(super) relation: &'a Relation,
    /// The columns that are copied.
    pub(super) columns: Vec<&'a Column>,
    /// What is read: those columns, and then the raw text of each other column that a mask reads.
    selected: Vec<String>,
    masks: Vec<FieldMask>,
    /// For each of the relation's columns.
    pub(super) column_masks: Vec<ColumnMask>,
}

struct FieldMask {
    field: usize,
    /// `None` gives NULL, without reading the value.
    masker: Option<CellMasker>,
    how: ColumnMask,
    /// The fields of the mask's inputs.
    inputs: Range<usize>,
    /// `None` if the type is masked only in the text format.
    codec: Option<Codec>,
}

/// Where a table's rows come from.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    pub session: &'a Session,
    pub portion: &'a SelectedRows,
    pub progress: Progress<'a>,
    /// The source's, unless that is UTF-8.
    pub charset: Option<&'a Charset>,
    /// Whether the rows will be turned back into that encoding.
    pub keeps_encoding: bool,
}

/// Who masks a column.
enum Masking {
    /// The source, in the expression that reads it; or nobody.
    Elsewhere,
    Null,
    Here(Box<CellMasker>),
}

impl Source {
    /// Takes one mask for each column, and refuses those that do not fit, by position.
    pub fn mask(
        &self,
        index: usize,
        mut column_masks: Vec<ColumnMask>,
        key: &Key,
    ) -> Result<MaskedTable<'_>, Vec<(usize, MaskMismatch)>> {
        let relation = &self.relations()[index];
        for (_, column_mask) in relation.columns.iter().zip(&mut column_masks).filter(|(column, _)| column.is_generated)
        {
            *column_mask = ColumnMask::plain(Mask::Keep, false);
        }
        let plans = maskers(&column_masks, |at, column_mask| {
            let (column, spelling) = (&relation.columns[at], self.referenced_spelling(index, at, LONGEST_CHAIN));
            let (input, masking) = plan(column, column_mask, relation, key)?;
            Ok((spelling.filter(|_| matches!(masking, Masking::Here(_))).unwrap_or(input), masking))
        })?;
        let columns: Vec<&Column> = relation.stored_columns().collect();
        let (mut selected, mut groups, mut masks) = (Vec::new(), Vec::new(), Vec::new());
        for ((column, column_mask), plan) in
            relation.columns.iter().zip(&column_masks).zip(plans).filter(|((it, _), _)| !it.is_generated)
        {
            let (expression, masking) = plan.unwrap_or((ident(&column.name).to_string(), Masking::Elsewhere));
            let field = selected.len();
            selected.push(expression);
            let (masker, codec) = match masking {
                Masking::Elsewhere => continue,
                Masking::Null => (None, Some(Codec::Utf8)),
                Masking::Here(masker) => (Some(*masker), codec(column)),
            };
            let first = columns.len() + groups.len();
            groups.extend(
                column_mask
                    .inputs()
                    .into_iter()
                    .map(|it| format!("cast({} as text)", ident(&relation.columns[it].name))),
            );
            masks.push(FieldMask {
                field,
                masker,
                how: column_mask.clone(),
                inputs: first..columns.len() + groups.len(),
                codec,
            });
        }
        selected.extend(groups);
        Ok(MaskedTable { index, relation, columns, selected, masks, column_masks })
    }

    /// Under a collation that ignores case or accents, a foreign key may spell its parent's key otherwise. Their masks
    /// agree only if it is read as the parent spells it.
    fn referenced_spelling(&self, table: usize, column: usize, depth: usize) -> Option<String> {
        let name = &self.relations()[table].columns[column].name;
        let owners = Vec::from_iter(self.catalog.lineage(table).map(|it| self.relations()[it].oid));
        self.catalog.foreign_keys.iter().filter(|key| depth > 0 && owners.contains(&key.child)).find_map(|key| {
            let (at, parent) = (key.child_columns.iter().position(|it| it == name)?, self.catalog.position(key.parent));
            let referenced = key.parent_columns.iter().filter_map(|it| self.relations()[parent].column(it));
            let (referenced, relation) = (Vec::from_iter(referenced), &self.relations()[parent]);
            let target = Some(*referenced.get(at)?).filter(|&it| relation.columns[it].is_nondeterministic)?;
            let spelling = self.referenced_spelling(parent, target, depth - 1);
            let spelling = spelling.unwrap_or_else(|| ident(&relation.columns[target].name).to_string());
            let collation = |it: usize| relation.columns[it].collation.iter().map(|it| format!(" collate {it}"));
            let own = key.child_columns.iter().zip(&referenced);
            let own = joined(own.map(|(name, &it)| format!("{}{}", ident(name), String::from_iter(collation(it)))));
            let (theirs, aliases) =
                (joined(key.parent_columns.iter().map(|it| ident(it))), joined((0..referenced.len()).map(|it| format!("bokashi_{it}"))));
            Some(format!(
                "coalesce((select bokashi_key collate \"C\" from (select {spelling}, {theirs} from {}) as parent(bokashi_key, {aliases})
                where ({aliases}) = ({own}) limit 1), {} collate \"C\")",
                relation.sql(),
                ident(name)
            ))
        })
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
fn plan(
    column: &Column,
    column_mask: &ColumnMask,
    relation: &Relation,
    key: &Key,
) -> Result<(String, Masking), MaskMismatch> {
    let here = |mask: &Mask, ty: &Type| fit::masker(mask, ty, key).map(|masker| Masking::Here(masker.into()));
    Ok(match Fit::of(column, column_mask, relation)? {
        Fit::Null => ("null".into(), Masking::Null),
        Fit::Sql(expression) => (format!("cast({expression} as {})", column.declared_type), Masking::Elsewhere),
        Fit::Constant(text) => (fit::input(column, false), here(&Mask::Constant(text), &Type::TEXT)?),
        // A copy gives an enum the labels that its masks need.
        Fit::Relabelled => (fit::input(column, false), here(&column_mask.mask, &Type::TEXT)?),
        Fit::Defined { is_folded } => (fit::input(column, is_folded), here(&column_mask.mask, &column.element_type())?),
    })
}

/// What the mask does to one value of the column.
pub(super) fn masking_of(column: &Column, mask: &Mask, relation: &Relation, key: &Key) -> structure::Masking {
    let column_mask = ColumnMask::plain(mask.clone(), true);
    let masker = match plan(column, &column_mask, relation, key) {
        Ok((_, Masking::Here(masker))) => Some(*masker),
        _ => None,
    };
    structure::Masking::new(&column_mask.mask, masker, column.ignores_case())
}

impl MaskedTable<'_> {
    /// The expression that reads the column, unless this process masks it.
    pub(super) fn read_as_it_is(&self, column: usize) -> Option<&String> {
        let field = self.columns.iter().position(|it| it.number == self.relation.columns[column].number)?;
        self.selected.get(field).filter(|_| self.masks.iter().all(|mask| mask.field != field))
    }

    pub(super) fn best_wire(&self) -> Wire {
        let is_binary =
            self.columns.iter().all(|column| column.is_portable) && self.masks.iter().all(|mask| mask.codec.is_some());
        if is_binary { Wire::Binary } else { Wire::Text }
    }

    /// Reads the kept rows in chunks, has workers turn each into a `T`, and consumes those in order.
    pub(super) fn read<T: Send>(
        &self,
        Reading { session, portion, progress, charset, keeps_encoding }: Reading,
        (wire, chunk_bytes): (Wire, usize),
        work: impl Fn(&Rows) -> Result<T, Problem> + Sync,
        mut consume: impl FnMut(T) -> Result<(), Problem>,
    ) -> Result<u64, Problem> {
        let mut count = 0;
        let encoding = charset.map(|it| format!(", encoding '{}'", it.name)).unwrap_or_default();
        let own_sql = joined(self.own_sql());
        for rows in portion.sources(self.relation) {
            if !own_sql.is_empty() {
                rehearse(session, &format!("select {own_sql} from {rows}"))?;
            }
            let sql = format!(
                "copy (select {} from {rows}) to stdout (format {}{encoding})",
                joined(&self.selected),
                wire.name()
            );
            let work = |chunk: Result<Vec<u8>, _>| {
                let mut chunk = chunk?;
                charset.inspect(|charset| chunk = charset.decode(&chunk, keeps_encoding).into_bytes());
                let rows = Rows::split(&chunk, wire, self.selected.len()).ok_or_else(garbled)?;
                progress(chunk.len() as u64);
                self.watch(&rows, wire)?;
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

    /// In the binary format, only texts and long integers can be read as they are.
    fn watch(&self, rows: &Rows, wire: Wire) -> Result<(), Problem> {
        let stored = self.relation.columns.iter().zip(&self.column_masks).filter(|(column, _)| !column.is_generated);
        for (field, (column, how)) in stored.enumerate() {
            let (Some(watch), ty) = (&how.watch, column.full_type()) else { continue };
            let is_text =
                matches!(ty.element(), Type::Text { .. } | Type::Json) || *ty.element() == Type::Other("xml".into());
            if is_text || (wire == Wire::Text && Watch::suits(&ty)) {
                watch.look(rows.bytes(field))?;
            } else if ty == Type::BIGINT {
                let long = rows
                    .bytes(field)
                    .filter_map(|it| it.try_into().ok().map(i64::from_be_bytes))
                    .filter(|it| *it >= LONG_NUMBER);
                watch.look(Vec::from_iter(long.map(|it| it.to_string())).iter().map(String::as_bytes))?;
            }
        }
        Ok(())
    }

    /// The expressions of its `sql` masks.
    fn own_sql(&self) -> impl Iterator<Item = &String> {
        let stored = self.relation.columns.iter().zip(&self.column_masks).filter(|(column, _)| !column.is_generated);
        stored.zip(&self.selected).filter(|((_, it), _)| matches!(it.mask, Mask::Sql { .. })).map(|(_, sql)| sql)
    }

    pub(super) fn is_masked(&self, column: &str) -> bool {
        self.relation.column(column).is_some_and(|at| self.column_masks[at].mask != Mask::Keep)
    }

    /// Refuses masked rows that hold what UTF-8 cannot say. It takes the result of `cells`.
    pub(super) fn check_translatable(&self, cells: &[Cells], charset: &Charset) -> Result<(), Problem> {
        let found = cells.iter().zip(&self.columns).find(|(cells, _)| Charset::is_untranslatable(cells.text()));
        found.map_or(Ok(()), |(_, column)| {
            Err(Code::InvalidValue.error(format!("`{}` holds bytes of {} that are no character in UTF-8", column.name, charset.name))
                .help("copy to a new PostgreSQL database, which keeps them; or give the column a mask that replaces or converts them"))
        })
    }

    /// The same as `splice`, for a source that is not in UTF-8.
    pub(super) fn splice_encoded(
        &self,
        rows: &Rows,
        charset: &Charset,
        keeps_encoding: bool,
    ) -> Result<Vec<u8>, Problem> {
        let text = String::from_utf8(self.splice(rows)?).map_err(|_| garbled())?;
        if !keeps_encoding {
            if Charset::is_untranslatable(&text) {
                self.check_translatable(&self.cells(rows)?, charset)?;
            }
            return Ok(text.into_bytes());
        }
        charset.encode(&text).ok_or_else(|| {
            Code::MaskMismatch
                .error(format!("a mask gives a character that {} lacks", charset.name))
                .help("choose another mask, or create the destination with the encoding UTF8")
        })
    }

    fn masked(&self, rows: &Rows) -> Result<Vec<(usize, Codec, Cells)>, Problem> {
        let (mut buffer, mut by_buffer) = (Vec::new(), Vec::new());
        let mask = |FieldMask { field, masker, how, inputs, codec }: &FieldMask| {
            let (codec, column) = (codec.unwrap_or(Codec::Utf8), self.columns[*field]);
            let Some(masker) = masker else { return Ok((*field, codec, Cells::from_iter(vec![None; rows.count()]))) };
            let values = rows.column(*field, codec, &mut buffer).ok_or_else(garbled)?;
            let inputs =
                inputs.clone().map(|it| Some(rows.column(it, Codec::Utf8, &mut by_buffer)?.into_iter().collect()));
            let by = how.by_cells(inputs.collect::<Option<_>>().ok_or_else(garbled)?, rows.count());
            let by = Vec::from_iter(by.iter());
            let masked = if column.is_array { mask_arrays(masker, &values, &by) } else { masker.mask(&values, &by) };
            let explain = |bad: BadCell| {
                Code::InvalidValue
                    .error(format!("a value of `{}` is not a valid {}", column.name, bad.expected))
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

pub(super) fn garbled() -> Problem {
    Code::Internal.error("the server sent rows of an unexpected form").help("check that no proxy rewrites COPY")
}
