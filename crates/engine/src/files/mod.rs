//! CSV, TSV, xlsx and Parquet files, and folders of them.

mod delimited;
mod destination;
mod format;
mod listing;
mod parquet;
mod sink;
mod staging;
mod xlsx;

use std::fmt::Display;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bokashi_mask::{DateOrder, DecimalMark, Key, Misfit};
use bokashi_policy::{Mention, Name, Problem};
pub use destination::{Destination, Output, real_path};
pub use format::{Encoding, Format};
pub use listing::{Listing, SourceFile};
pub use staging::Staging;

use crate::{Progress, Treatment};

/// What text files cannot say for themselves.
#[derive(Debug, Clone, Copy, Default)]
pub struct ReadOptions {
    pub encoding: Option<Encoding>,
    /// The line, or a sheet's row, that holds the column names.
    pub header_row: Option<usize>,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
}

/// A file whose columns are known.
pub struct FileTable {
    pub file: SourceFile,
    pub columns: Vec<Name>,
    /// What reading it leaves out.
    pub warnings: Vec<Problem>,
    shape: Shape,
}

enum Shape {
    Delimited(delimited::Table),
    Parquet(parquet::Table),
}

/// A table with a mask ready for each column that needs one.
pub struct MaskedTable<'a> {
    file: &'a SourceFile,
    masked: Masked<'a>,
}

enum Masked<'a> {
    Delimited(delimited::Masked<'a>),
    Parquet(parquet::Masked<'a>),
}

impl FileTable {
    /// Reads the header or the schema. `mention` says how plainly the policy names a column.
    pub fn open(
        file: &SourceFile,
        options: ReadOptions,
        mention: &dyn Fn(&Name) -> Mention,
    ) -> Result<FileTable, Problem> {
        guarded(file, || {
            let (columns, warnings, shape) = if file.format == Format::Parquet {
                let table = parquet::Table::open(&file.path)?;
                (table.columns(), Vec::new(), Shape::Parquet(table))
            } else {
                let table = delimited::Table::open(file, options, mention)?;
                (table.columns(), table.warnings().map(|it| it.within(file)).collect(), Shape::Delimited(table))
            };
            Ok(FileTable { file: file.clone(), columns, warnings, shape })
        })
    }

    /// Takes one treatment for each column, and refuses those that do not fit, by position.
    pub fn mask(&self, treatments: &[Treatment], key: &Key) -> Result<MaskedTable<'_>, Vec<(usize, Misfit)>> {
        let masked = match &self.shape {
            Shape::Delimited(table) => Masked::Delimited(table.mask(treatments, key)?),
            Shape::Parquet(table) => Masked::Parquet(table.mask(treatments, key)?),
        };
        Ok(MaskedTable { file: &self.file, masked })
    }
}

impl MaskedTable<'_> {
    /// Writes the table, or only its structure, and returns the number of rows.
    pub fn write(&self, to: File, output: &Output, with_rows: bool, progress: Progress) -> Result<u64, Problem> {
        guarded(self.file, || match &self.masked {
            Masked::Delimited(table) => table.write(self.file, to, output, with_rows, progress),
            Masked::Parquet(table) => table.write(&self.file.path, to, output.format, with_rows, progress),
        })
    }
}

/// Builds what masks each column that is not kept, or says why some cannot be built.
fn maskers<T>(
    treatments: &[Treatment],
    build: impl Fn(usize, &Treatment) -> Result<T, Misfit>,
) -> Result<Vec<Option<T>>, Vec<(usize, Misfit)>> {
    let (mut maskers, mut misfits) = (Vec::new(), Vec::new());
    for (column, treatment) in treatments.iter().enumerate() {
        match (treatment.mask != bokashi_mask::Mask::Keep).then(|| build(column, treatment)).transpose() {
            Ok(masker) => maskers.push(masker),
            Err(misfit) => misfits.push((column, misfit)),
        }
    }
    if misfits.is_empty() { Ok(maskers) } else { Err(misfits) }
}

/// Names the file in any problem. The Parquet and xlsx libraries panic on some damaged files.
fn guarded<T>(file: &impl Display, read: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    let outcome = catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(unreadable("it is damaged")));
    outcome.map_err(|problem| problem.within(file))
}

fn unreadable(cause: impl Display) -> Problem {
    Problem::error(format!("cannot read the file: {cause}")).help("export it again, or leave it out with `--only`")
}

fn unwritable(cause: impl Display) -> Problem {
    Problem::error(format!("cannot write the copy: {cause}")).help("check the destination's free space and permissions")
}

fn changed_meanwhile() -> Problem {
    Problem::error("the file's columns changed during the copy").help("run it again")
}
