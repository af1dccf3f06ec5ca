//! One table, whatever its format.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use bokashi_connector::rows::{Append, Encode, TableRows};
use bokashi_connector::sample::RowChoice;
use bokashi_connector::{
    ColumnMask, ColumnSchema, Format, MaskMismatches, Progress, Provenance, ReadOptions, Watch, WatchedRows,
};
use bokashi_mask::{Conventions, Key, Type};
use bokashi_policy::{Code, Mention, Name, Problem, Reason};

use crate::filter::FileFilter;
use crate::sample::Take;
use crate::workbook::Book;
use crate::{Output, SourceFile, delimited, guarded, json_lines, parquet, parts, rows};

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
    JsonLines(json_lines::Table),
    Parquet(parquet::Table),
    Parts(parts::Table),
}

/// A table with a mask ready for each column that needs one.
pub(crate) struct MaskedTable<'a> {
    pub source: &'a FileTable,
    pub has_rows: bool,
    masked: Masked<'a>,
    /// For a Parquet file's columns, when they are decoded. A text file's reader has its own.
    watches: Vec<Option<Arc<Watch>>>,
}

enum Masked<'a> {
    Delimited(delimited::Masked<'a>),
    JsonLines(json_lines::Masked<'a>),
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
            let recorded = file.recorded.clone().filter(|recorded| recorded.describes(&file.storage, &file.path));
            let (columns, warnings, shape) = if file.format == Format::Parquet {
                let table = parquet::Table::open(file)?;
                (table.columns(), Vec::new(), Shape::Parquet(table))
            } else if let Format::JsonLines { .. } = file.format {
                let options = if recorded.is_some() {
                    ReadOptions { encoding: None, header_row: Some(1), ..options }
                } else {
                    options
                };
                let table = json_lines::Table::open(file, options, recorded.as_ref())?;
                (table.columns(), Vec::new(), Shape::JsonLines(table))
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
            provenance: first
                .filter(|first| files().all(|part| part.provenance.as_ref().is_some_and(|it| it.is_like(first)))),
            recorded_types: Vec::new(),
            shape: Shape::Parts(table),
        })
    }

    pub fn types(&self) -> Vec<Type> {
        match &self.shape {
            Shape::Delimited(_) | Shape::JsonLines(_) => vec![Type::TEXT; self.columns.len()],
            Shape::Parquet(table) => table.types(),
            Shape::Parts(table) => table.types.clone(),
        }
    }

    /// As the file itself has them, whatever a copy recorded.
    pub(crate) fn column_schemas(&self) -> Vec<ColumnSchema> {
        let is_required = |at| matches!(&self.shape, Shape::Parquet(table) if table.is_required(at));
        let columns = self.columns.iter().zip(self.types()).enumerate();
        columns
            .map(|(at, (name, ty))| ColumnSchema {
                is_required: is_required(at),
                ..ColumnSchema::new(name.as_str(), ty)
            })
            .collect()
    }

    /// Why the first row may be data, if it may. Its cells would then be shown and copied as names, unmasked.
    pub fn doubt_about_header(&self) -> Option<Problem> {
        match &self.shape {
            Shape::Delimited(table) => table.doubt_about_header().map(|problem| problem.within(&self.file)),
            Shape::JsonLines(table) => table.doubt_about_keys().map(|problem| problem.within(&self.file)),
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
        let problem = || {
            Code::MalformedFile
                .error("a formula has no saved value")
                .help("open the workbook in a spreadsheet, and save it")
                .because(Reason::UnsavedFormula)
                .in_sheet(self.file.sheet.as_deref())
        };
        if self.has_unsaved_formulas() { Err(problem().within(&self.file)) } else { Ok(()) }
    }

    pub fn is_text(&self) -> bool {
        self.file.format != Format::Parquet
    }

    pub fn has_unsaved_formulas(&self) -> bool {
        matches!(&self.shape, Shape::Delimited(table) if table.unsaved_formulas > 0)
    }

    /// Whether what is left out above the header could be a row.
    pub fn has_wide_title(&self) -> bool {
        matches!(&self.shape, Shape::Delimited(table) if table.has_wide_title())
    }

    /// The one in which a CSV or TSV file is read.
    pub fn encoding(&self) -> Option<&'static str> {
        if let Shape::Delimited(table) = &self.shape { table.encoding() } else { None }
    }

    pub fn conventions(&self) -> Conventions {
        match &self.shape {
            Shape::Delimited(table) => table.conventions(),
            Shape::JsonLines(table) => table.conventions(),
            Shape::Parquet(_) => Conventions::default(),
            Shape::Parts(table) => table.parts.first().map(|part| part.file.conventions()).unwrap_or_default(),
        }
    }

    /// Reads on past a bad row wherever it can.
    pub fn read<T: Send>(&self, work: rows::Work<T>, consume: rows::Consume<T>) -> Result<(), Problem> {
        guarded(&self.file, || match &self.shape {
            Shape::Delimited(table) => table.read(&self.file, work, consume),
            Shape::JsonLines(table) => table.read(&self.file, work, consume),
            Shape::Parquet(table) => table.read(&self.file, work, consume),
            Shape::Parts(table) => table.read(work, consume),
        })
    }

    /// The raw cells of these columns.
    pub(crate) fn read_columns(&self, columns: &[usize], choice: RowChoice, take: Take) -> Result<(), Problem> {
        match &self.shape {
            Shape::Delimited(_) | Shape::JsonLines(_) => self.read_text(columns, choice, take),
            Shape::Parquet(table) => guarded(&self.file, || table.read_columns(&self.file, columns, choice, take)),
            Shape::Parts(table) => table.read_columns(columns, choice, take),
        }
    }

    /// Takes one mask for each column, and refuses those that do not fit, by position.
    pub(crate) fn mask(
        &self,
        column_masks: &[ColumnMask],
        key: &Key,
        filter: Option<FileFilter>,
    ) -> Result<MaskedTable<'_>, MaskMismatches> {
        let masked = match &self.shape {
            Shape::Delimited(table) => Masked::Delimited(table.mask(column_masks, key, filter)?),
            Shape::JsonLines(table) => Masked::JsonLines(table.mask(column_masks, key, filter)?),
            Shape::Parquet(table) => Masked::Parquet(table.mask(column_masks, key, filter)?),
            Shape::Parts(table) => Masked::Parts(table.mask(column_masks, key, filter)?),
        };
        let watch = |(how, ty): (&ColumnMask, Type)| how.watch.clone().filter(|_| !self.is_text() && Watch::suits(&ty));
        let watches = column_masks.iter().zip(self.types()).map(watch).collect();
        Ok(MaskedTable { source: self, has_rows: true, masked, watches })
    }
}

impl<'a> MaskedTable<'a> {
    pub fn emptied(self) -> MaskedTable<'a> {
        MaskedTable { has_rows: false, ..self }
    }

    /// Writes what the output holds of the table, and returns the number of rows.
    pub fn write(&self, to: &mut (dyn Write + Send), output: &Output, progress: Progress) -> Result<u64, Problem> {
        self.write_rows(to, output, self.has_rows, progress)
    }

    fn write_rows(
        &self,
        to: &mut (dyn Write + Send),
        output: &Output,
        with_rows: bool,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let file = &self.source.file;
        match (&self.masked, output.part) {
            (Masked::Parts(table), Some(part)) => table.parts[part].file.write_rows(to, output, with_rows, progress),
            (Masked::Delimited(table), _) => {
                guarded(file, || table.write(file, Box::new(to), output, with_rows, progress))
            }
            (Masked::JsonLines(table), _) if matches!(output.format, Format::JsonLines { .. }) => {
                guarded(file, || table.splice(file, (Box::new(to), output.format), with_rows, progress))
            }
            (Masked::Parquet(table), _) if output.format == Format::Parquet => {
                guarded(file, || table.rewrite(file, Box::new(to), with_rows, progress))
            }
            _ => {
                let (mut file, encoder) =
                    crate::writer::open(Box::new(to), output.format, &self.column_schemas(), None)?;
                let watched = WatchedRows(Box::new(self), &self.watches);
                let (rows, bytes) = (&watched as &dyn TableRows, crate::writer::chunk_bytes(output.format));
                let count =
                    with_rows.then(|| rows.each(bytes, |it| encoder.encode(it), |it| file.append(it), progress));
                let count = count.transpose()?;
                file.finish().map(|()| count.unwrap_or(0))
            }
        }
    }

    /// Those that the output's file has.
    pub fn columns_in(&self, output: &Output) -> &[Name] {
        match (&self.masked, output.part) {
            (Masked::Parts(table), Some(part)) => &table.parts[part].file.source.columns,
            _ => &self.source.columns,
        }
    }

    pub fn add_to(&self, book: &mut Book, progress: Progress) -> Result<u64, Problem> {
        let name = self.source.file.sheet.clone().unwrap_or(self.source.file.name.to_string());
        book.add_table((&name, &self.column_schemas()), &WatchedRows(Box::new(self), &self.watches), progress)
    }

    /// Those that JSON's values have once they are masked. Any other file says its own as it is opened.
    pub fn json_types(&self) -> Vec<Option<Type>> {
        match &self.masked {
            Masked::JsonLines(table) => table.types().collect(),
            Masked::Parts(table) => table.json_types(),
            _ => Vec::new(),
        }
    }

    fn column_schemas(&self) -> Vec<ColumnSchema> {
        let mut columns = self.source.column_schemas();
        columns.iter_mut().zip(self.json_types()).for_each(|(column, ty)| column.ty = ty.unwrap_or(column.ty.clone()));
        columns
    }

    /// Each of its files, if it is in parts, with that file's path in a copy, without the extension.
    pub fn parts(&self) -> impl Iterator<Item = (&'a SourceFile, &Path)> {
        let parts = if let Masked::Parts(table) = &self.masked { &table.parts[..] } else { &[] };
        parts.iter().map(|part| (&part.file.source.file, part.relative_stem.as_path()))
    }

    pub fn masks_partitions(&self) -> bool {
        matches!(&self.masked, Masked::Parts(table) if table.masks_partitions)
    }
}

impl TableRows for &MaskedTable<'_> {
    fn batches(&self, bytes: usize, encode: Encode, append: Append, progress: Progress) -> Result<u64, Problem> {
        let file = &self.source.file;
        match &self.masked {
            _ if !self.has_rows => Ok(0),
            Masked::Delimited(table) => guarded(file, || table.batches(file, bytes, encode, append, progress)),
            Masked::JsonLines(table) => guarded(file, || table.batches(file, bytes, encode, append, progress)),
            Masked::Parquet(table) => guarded(file, || table.batches(file, encode, append, progress)),
            Masked::Parts(table) => table.batches(bytes, encode, append, progress),
        }
    }

    fn write_parquet(&self, to: &mut (dyn Write + Send), progress: Progress) -> Option<Result<u64, Problem>> {
        Some(self.write(to, &Output::unnamed(Format::Parquet), progress))
    }
}
