//! CSV, TSV, xlsx and Parquet files, and folders of them.

mod delimited;
mod destination;
mod durable;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod exchange;
mod format;
mod labels;
mod layout;
mod listing;
mod parquet;
mod parts;
mod publish;
mod record;
mod rows;
pub(crate) mod sink;
mod staging;
mod superseded;
mod unfit;
mod xlsx;

use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use bokashi_mask::{Cells, Conventions, DateOrder, DecimalMark, Key, Misfit, Type};
use bokashi_policy::{Mention, Name, Problem};
pub use destination::{Destination, Output, WriteOptions, real_path};
pub(crate) use durable::sync_folder;
pub use format::{Encoding, Format};
pub use listing::{Listing, SourceFile};
pub(crate) use rows::Rows;
pub(crate) use staging::Aside;
pub use staging::Staging;

use crate::{CsvRows, Progress, Provenance, Treatment};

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
    /// If a copy wrote it, and it has not changed since.
    pub provenance: Option<Provenance>,
    /// Each column's type in PostgreSQL, if that copy was of a database.
    pub recorded_types: Vec<String>,
    shape: Shape,
}

enum Shape {
    Delimited(Box<delimited::Table>),
    Parquet(parquet::Table),
    Parts(parts::Table),
}

/// A table with a mask ready for each column that needs one.
pub struct MaskedTable<'a> {
    file: &'a SourceFile,
    source: &'a FileTable,
    masked: Masked<'a>,
}

enum Masked<'a> {
    Delimited(delimited::Masked<'a>),
    Parquet(parquet::Masked<'a>),
    Parts(parts::Masked<'a>),
}

impl FileTable {
    /// Reads the header or the schema. `mention` says how plainly the policy names a column.
    pub fn open(
        file: &SourceFile,
        options: ReadOptions,
        mention: &dyn Fn(&Name) -> Mention,
    ) -> Result<FileTable, Problem> {
        if !file.parts.is_empty() {
            return FileTable::open_parts(file, options, mention);
        }
        guarded(file, || {
            let recorded = file.recorded.clone().filter(|recorded| recorded.describes(&file.path));
            let (columns, warnings, shape) = if file.format == Format::Parquet {
                let table = parquet::Table::open(&file.path)?;
                (table.columns(), Vec::new(), Shape::Parquet(table))
            } else {
                let table = delimited::Table::open(file, options, mention, recorded.is_some())?;
                (table.columns(), table.warnings().map(|it| it.within(file)).collect(), Shape::Delimited(table.into()))
            };
            let (provenance, recorded_types) = recorded.map(|it| (Some(it.provenance), it.types)).unwrap_or_default();
            Ok(FileTable { file: file.clone(), columns, warnings, provenance, recorded_types, shape })
        })
    }

    fn open_parts(
        file: &SourceFile,
        options: ReadOptions,
        mention: &dyn Fn(&Name) -> Mention,
    ) -> Result<FileTable, Problem> {
        file.defect.iter().try_for_each(|defect| Err(defect.clone().within(file)))?;
        let table = parts::Table::open(&file.parts, options, mention)?;
        let files = || table.parts.iter().map(|part| &part.file);
        let first = files().next().and_then(|part| part.provenance.clone());
        Ok(FileTable {
            file: file.clone(),
            columns: table.columns.clone(),
            warnings: files().flat_map(|part| part.warnings.clone()).collect(),
            provenance: first.filter(|first| files().all(|part| part.provenance.as_ref() == Some(first))),
            recorded_types: Vec::new(),
            shape: Shape::Parts(table),
        })
    }

    pub fn types(&self) -> Vec<Type> {
        match &self.shape {
            Shape::Delimited(_) => vec![Type::TEXT; self.columns.len()],
            Shape::Parquet(table) => table.types(),
            Shape::Parts(table) => table.types.clone(),
        }
    }

    /// Why the first row may be data, if it may. Its cells would then be shown and copied as names, unmasked.
    pub fn doubt_about_header(&self) -> Option<Problem> {
        match &self.shape {
            Shape::Delimited(table) => table.doubt_about_header().map(|problem| problem.within(&self.file)),
            Shape::Parquet(_) => None,
            // One part's evidence holds for those with the same header.
            Shape::Parts(table) => {
                let files = || table.parts.iter().map(|part| &part.file);
                let proven = files().find(|file| file.doubt_about_header().is_none()).map(|file| &file.columns);
                files().filter(|file| Some(&file.columns) != proven).find_map(FileTable::doubt_about_header)
            }
        }
    }

    /// Refuses a sheet whose formulas have values that only a spreadsheet could compute.
    pub fn check_formulas(&self) -> Result<(), Problem> {
        if let Shape::Parts(table) = &self.shape {
            return table.parts.iter().try_for_each(|part| part.file.check_formulas());
        }
        let problem =
            || Problem::error("a formula has no saved value").help("open the workbook in a spreadsheet, and save it");
        if self.has_unsaved_formulas() { Err(problem().within(&self.file)) } else { Ok(()) }
    }

    pub(crate) fn is_text(&self) -> bool {
        self.file.format != Format::Parquet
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
            Shape::Parts(table) => table.parts.first().map(|part| part.file.conventions()).unwrap_or_default(),
        }
    }

    /// Reads on past a bad row wherever it can.
    pub(crate) fn read<T: Send>(&self, work: rows::Work<T>, consume: rows::Consume<T>) -> Result<(), Problem> {
        guarded(&self.file, || match &self.shape {
            Shape::Delimited(table) => table.read(&self.file, work, consume),
            Shape::Parquet(table) => table.read(&self.file.path, work, consume),
            Shape::Parts(table) => table.read(work, consume),
        })
    }

    /// Takes one treatment for each column, and refuses those that do not fit, by position.
    pub fn mask(&self, treatments: &[Treatment], key: &Key) -> Result<MaskedTable<'_>, Vec<(usize, Misfit)>> {
        let masked = match &self.shape {
            Shape::Delimited(table) => Masked::Delimited(table.mask(treatments, key)?),
            Shape::Parquet(table) => Masked::Parquet(table.mask(treatments, key)?),
            Shape::Parts(table) => Masked::Parts(table.mask(treatments, key)?),
        };
        Ok(MaskedTable { file: &self.file, source: self, masked })
    }
}

impl<'a> MaskedTable<'a> {
    /// Writes what the output holds of the table, or only its structure, and returns the number of rows.
    pub fn write(
        &self,
        to: &mut (dyn Write + Send),
        output: &Output,
        with_rows: bool,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let (file, to) = (self.file, Box::new(to));
        match (&self.masked, output.part) {
            (Masked::Parts(table), Some(part)) => table.parts[part].file.write(*to, output, with_rows, progress),
            (Masked::Parts(table), None) => table.write(to, output.format, with_rows, progress),
            (Masked::Delimited(table), _) => guarded(file, || table.write(file, to, output, with_rows, progress)),
            (Masked::Parquet(table), _) => {
                guarded(file, || table.write(&file.path, to, output.format, with_rows, progress))
            }
        }
    }

    /// Hands on the masked rows in batches of a size that suits `format`, and returns their number.
    fn batches(
        &self,
        format: Format,
        encode: sink::Encode,
        append: sink::Append,
        progress: Progress,
    ) -> Result<u64, Problem> {
        match &self.masked {
            Masked::Delimited(table) => {
                guarded(self.file, || table.batches(self.file, format, encode, append, progress))
            }
            Masked::Parquet(table) => guarded(self.file, || table.batches(&self.file.path, encode, append, progress)),
            Masked::Parts(table) => table.batches(format, encode, append, progress),
        }
    }

    /// Each of its files, if it is in parts, with that file's path in a copy, without the extension.
    fn parts(&self) -> impl Iterator<Item = (&'a SourceFile, &Path)> {
        let parts = if let Masked::Parts(table) = &self.masked { &table.parts[..] } else { &[] };
        parts.iter().map(|part| (part.file.file, part.relative_stem.as_path()))
    }

    fn masks_partitions(&self) -> bool {
        matches!(&self.masked, Masked::Parts(table) if table.masks_partitions)
    }
}

impl CsvRows for MaskedTable<'_> {
    fn write_csv(&self, to: &mut (dyn Write + Send), with_rows: bool, progress: Progress) -> Result<u64, Problem> {
        let (columns, types) = (&self.source.columns, self.source.types());
        let header = Vec::from_iter(columns.iter().map(Name::as_str));
        let (mut sink, encoder) = sink::open(Box::new(to), Format::CSV, columns, &types, &header, None)?;
        let encode = |cells: Vec<Cells>| {
            let mut each = cells.iter().zip(&types).zip(columns);
            each.try_for_each(|((cells, ty), name)| unfit::for_postgres(cells, ty, name))?;
            encoder.encode(cells)
        };
        let rows =
            with_rows.then(|| self.batches(Format::CSV, &encode, &mut |it| sink.append(it), progress)).transpose()?;
        sink.finish().map(|()| rows.unwrap_or(0))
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
