//! CSV, TSV, xlsx and Parquet files, and folders of them.

mod delimited;
mod destination;
mod format;
mod listing;
mod parquet;
mod record;
mod rows;
pub(crate) mod sink;
mod staging;
mod xlsx;

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bokashi_mask::{Conventions, DateOrder, DecimalMark, Key, Misfit, Type};
use bokashi_policy::{Mention, Name, Problem};
pub use destination::{Destination, Output, real_path};
pub use format::{Encoding, Format};
pub use listing::{Listing, SourceFile};
pub use record::Provenance;
pub(crate) use rows::Rows;
pub(crate) use staging::Aside;
pub use staging::Staging;

use crate::{CsvRows, Progress, Treatment};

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
    /// If it is an unchanged copy of a database's table.
    pub provenance: Option<Provenance>,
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
            let provenance = file.recorded.clone().filter(|recorded| recorded.describes(&file.path));
            Ok(FileTable { file: file.clone(), columns, warnings, provenance, shape })
        })
    }

    pub fn types(&self) -> Vec<Type> {
        match &self.shape {
            Shape::Delimited(_) => vec![Type::TEXT; self.columns.len()],
            Shape::Parquet(table) => table.types.clone(),
        }
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.shape, Shape::Delimited(_))
    }

    pub(crate) fn has_unsaved_formulas(&self) -> bool {
        matches!(&self.shape, Shape::Delimited(table) if table.unsaved_formulas > 0)
    }

    /// Whether what is left out above the header could be a row.
    pub(crate) fn has_wide_title(&self) -> bool {
        matches!(&self.shape, Shape::Delimited(table) if table.has_wide_title())
    }

    pub(crate) fn conventions(&self) -> Conventions {
        match &self.shape {
            Shape::Delimited(table) => table.conventions(),
            Shape::Parquet(_) => Conventions::default(),
        }
    }

    /// Reads on past a bad row wherever it can.
    pub(crate) fn read<T: Send>(&self, work: rows::Work<T>, consume: rows::Consume<T>) -> Result<(), Problem> {
        guarded(&self.file, || match &self.shape {
            Shape::Delimited(table) => table.read(&self.file, work, consume),
            Shape::Parquet(table) => table.read(&self.file.path, work, consume),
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
        self.write_to(Box::new(to), output, with_rows, progress)
    }

    fn write_to(&self, to: sink::Stream, output: &Output, with_rows: bool, progress: Progress) -> Result<u64, Problem> {
        guarded(self.file, || match &self.masked {
            Masked::Delimited(table) => table.write(self.file, to, output, with_rows, progress),
            Masked::Parquet(table) => table.write(&self.file.path, to, output.format, with_rows, progress),
        })
    }
}

impl CsvRows for MaskedTable<'_> {
    fn write_csv(&self, to: &mut (dyn Write + Send), with_rows: bool, progress: Progress) -> Result<u64, Problem> {
        self.write_to(Box::new(to), &Output::unnamed(Format::CSV), with_rows, progress)
    }
}

/// Names the file in any problem. The Parquet and xlsx libraries panic on some damaged files.
fn guarded<T>(file: &impl Display, read: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    let outcome = catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(unreadable("it is damaged")));
    outcome.map_err(|problem| problem.within(file))
}

fn unreadable(cause: impl Display) -> Problem {
    Problem::error(format!("cannot read the file: {cause}")).help("export it again, or leave it out with `--only`")
}

pub(crate) fn unwritable(cause: impl Display) -> Problem {
    Problem::error(format!("cannot write the copy: {cause}")).help("check the destination's free space and permissions")
}

fn changed_meanwhile() -> Problem {
    Problem::error("the file's columns changed while it was read").help("run it again")
}
