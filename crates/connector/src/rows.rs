//! Masked rows on their way from one engine to another, as columns of text in one spelling.

use std::any::Any;
use std::borrow::Cow;
use std::io::Write;
use std::sync::LazyLock;

use bokashi_mask::{Cells, Conventions, Type, parse_as};
use bokashi_policy::{Code, Problem};
use regex::{Captures, Regex};

use crate::{ColumnSchema, Progress, TableSchema};

/// Some rows, by column.
pub type Batch = Vec<Cells>;
/// A batch in the destination's own form.
pub type Encoded = Box<dyn Any + Send>;
/// It may run on any core.
pub type Encode<'a> = &'a (dyn Fn(Batch) -> Result<Encoded, Problem> + Sync);
/// Takes the encoded batches in order.
pub type Append<'a> = &'a mut dyn FnMut(Encoded) -> Result<(), Problem>;

/// Small enough to stay in a core's cache from reading to writing.
pub const SMALL_BATCH_BYTES: usize = 256 << 10;

/// One table's rows. They are always masked already.
pub trait TableRows {
    /// Hands on batches made of about `bytes` each, and returns the number of rows.
    fn batches(&self, bytes: usize, encode: Encode, append: Append, progress: Progress) -> Result<u64, Problem>;

    /// Writes them as Parquet by a faster way than batches, if there is one. It keeps nested types.
    fn write_parquet(&self, _to: &mut (dyn Write + Send), _: Progress) -> Option<Result<u64, Problem>> {
        None
    }
}

impl dyn TableRows + '_ {
    /// The same as `batches`, for an encoded form of any one type.
    pub fn each<T: Send + 'static>(
        &self,
        bytes: usize,
        encode: impl Fn(Batch) -> Result<T, Problem> + Sync,
        mut append: impl FnMut(T) -> Result<(), Problem>,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let encode = |batch| encode(batch).map(|encoded| Box::new(encoded) as Encoded);
        self.batches(bytes, &encode, &mut |encoded| append(decoded(encoded)?), progress)
    }
}

/// What an `Encode` gave, as its own type again.
pub fn decoded<T: 'static>(encoded: Encoded) -> Result<T, Problem> {
    encoded.downcast().map(|it| *it).map_err(|_| Code::Internal.error("a batch was encoded for another destination"))
}

pub fn row_count(batch: &Batch) -> usize {
    batch.first().map_or(0, |cells| cells.iter().len())
}

pub fn extend(batch: &mut Batch, more: &[Cells]) {
    batch.resize_with(more.len().max(batch.len()), Cells::default);
    batch.iter_mut().zip(more).for_each(|(all, more)| more.iter().for_each(|cell| all.push(cell)));
}

/// The rows of an engine that gives them as text, a page at a time.
pub struct PagedRows<'a, R> {
    pub schema: &'a TableSchema,
    /// Its share of the copy's progress.
    pub bytes: u64,
    /// Hands each page to its argument.
    pub read: R,
}

/// Takes a page.
pub type Deliver<'a> = &'a mut dyn FnMut(Batch) -> Result<(), Problem>;

impl<R: Fn(Deliver) -> Result<(), Problem>> TableRows for PagedRows<'_, R> {
    fn batches(&self, bytes: usize, encode: Encode, append: Append, progress: Progress) -> Result<u64, Problem> {
        let (mut batch, mut count) = (Batch::new(), 0);
        let mut send = |batch: Batch| {
            count += row_count(&batch) as u64;
            let respelt = batch.into_iter().zip(&self.schema.columns).map(respelt).collect();
            if row_count(&respelt) == 0 { Ok(()) } else { append(encode(respelt)?) }
        };
        let read = (self.read)(&mut |page| {
            extend(&mut batch, &page);
            let size: usize = batch.iter().map(|cells| cells.text().len() + cells.iter().len()).sum();
            if size < bytes { Ok(()) } else { send(std::mem::take(&mut batch)) }
        });
        read.and_then(|()| send(batch)).map_err(|problem| problem.within(&self.schema.name))?;
        progress(self.bytes);
        Ok(count)
    }
}

/// As the other sources spell them: engines pad fractions, and write exponents.
fn respelt((cells, column): (Cells, &ColumnSchema)) -> Cells {
    let ty = &column.ty;
    if column.is_nested() && ["NaN", "Infinity"].iter().any(|word| cells.text().contains(word)) {
        let documents = Vec::from_iter(cells.iter().map(|cell| cell.map(with_quoted_floats)));
        return documents.iter().map(Option::as_deref).collect();
    }
    if !matches!(ty, Type::Real | Type::Double | Type::Time | Type::Timestamp | Type::TimestampTz) {
        return cells;
    }
    let mut respelt = Cells::default();
    for cell in cells.iter() {
        match cell.and_then(|text| parse_as(text, ty, Conventions::default()).ok()) {
            Some(value) => respelt.push_value(&value),
            None => respelt.push(cell),
        }
    }
    respelt
}

/// JSON has no NaN and no infinity, so they become strings.
fn with_quoted_floats(json: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN|-?Infinity"#).ok());
    let quoted = |found: &Captures| if found.get(1).is_some() { found[0].into() } else { format!("\"{}\"", &found[0]) };
    TOKEN.as_ref().map_or(json.into(), |token| token.replace_all(json, quoted))
}

/// The first row that `encode` refuses, and why. It is for a batch that was refused as a whole.
pub fn first_refused_row(columns: &[Cells], encode: Encode) -> Option<(usize, Problem)> {
    let refusal = |end| encode(columns.iter().map(|cells| cells.iter().take(end).collect()).collect()).err();
    let rows = Vec::from_iter(0..columns.first()?.iter().len());
    let row = rows.partition_point(|row| refusal(row + 1).is_none());
    Some((row, refusal(row + 1)?))
}
