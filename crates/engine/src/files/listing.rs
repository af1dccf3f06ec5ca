//! Finds the tables in a file or folder.

use std::fmt;
use std::path::{Path, PathBuf};

use bokashi_policy::{Name, Problem, TableName};
use walkdir::{DirEntry, WalkDir};

use super::format::strip_extension;
use super::record::{self, Record};
use super::{Format, Provenance, guarded, xlsx};

const READABLE: &str =
    "bokashi reads .csv, .tsv (also .gz), .parquet and .xlsx, and a .duckdb file that is named itself";

/// One table: a file, or a sheet of one.
#[derive(Debug, Clone)]
pub struct SourceFile {
    pub path: PathBuf,
    pub name: TableName,
    pub bytes: u64,
    pub(super) format: Format,
    pub(super) sheet: Option<String>,
    /// What its folder's record says of a file of this name.
    pub(super) recorded: Option<Provenance>,
    /// Its path within the source, without the extension.
    pub(super) relative_stem: PathBuf,
}

impl fmt::Display for SourceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.sheet.iter().try_for_each(|sheet| write!(f, " (sheet {sheet})"))
    }
}

#[derive(Debug)]
pub struct Listing {
    pub(super) root: PathBuf,
    pub(super) is_folder: bool,
    /// In the order of their paths.
    pub tables: Vec<SourceFile>,
    /// What is in the folder and is no table.
    pub skipped: Vec<PathBuf>,
    pub problems: Vec<Problem>,
}

impl Listing {
    pub fn of(root: &Path) -> Result<Listing, Problem> {
        let metadata = root.metadata().map_err(|cause| {
            Problem::error(format!("cannot open {}: {cause}", root.display()))
                .help("give a file, a folder or a target's name")
        })?;
        let mut listing = Listing {
            root: root.into(),
            is_folder: metadata.is_dir(),
            tables: Vec::new(),
            skipped: Vec::new(),
            problems: Vec::new(),
        };
        if metadata.is_dir() {
            listing.walk();
        } else {
            let name = root.file_name().unwrap_or_default().to_string_lossy();
            // Excel saves Unicode text as .txt. In a folder such a file is more likely a note.
            let as_text = || Some((strip_extension(&name, "txt")?, Format::Delimited { tabs: true, gzip: false }));
            let (stem, format) =
                Format::split(&name).or_else(as_text).filter(|_| metadata.is_file()).ok_or_else(|| {
                    Problem::error(format!("{} is not a kind of file that can be read", root.display())).help(READABLE)
                })?;
            listing.add(root, Path::new(""), stem, format);
        }
        listing.attach_records();
        if listing.tables.is_empty() && !listing.problems.iter().any(Problem::is_error) {
            listing.problems.push(Problem::error(format!("{} holds no table", root.display())).help(READABLE));
        }
        Ok(listing)
    }

    fn attach_records(&mut self) {
        for files in self.tables.chunk_by_mut(|one, next| one.path.parent() == next.path.parent()) {
            let record = Record::of(files[0].path.parent().unwrap_or(Path::new("")));
            for file in files {
                file.recorded = file.path.file_name().and_then(|name| record.files.get(name.to_str()?)).cloned();
            }
        }
    }

    fn walk(&mut self) {
        let mut entries = WalkDir::new(&self.root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            match entry {
                Ok(entry) if entry.file_name() == record::FILE_NAME => {}
                // `~$` starts the lock file of an open workbook.
                Ok(entry) if [".", "~$"].iter().any(|start| entry.file_name().to_string_lossy().starts_with(start)) => {
                    if entry.file_type().is_dir() {
                        entries.skip_current_dir();
                    }
                    self.skip(entry.path(), "it is hidden");
                }
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => self.visit(&entry),
                Err(cause) => self
                    .problems
                    .push(Problem::error(format!("cannot list the source: {cause}")).help("mend or remove that entry")),
            }
        }
    }

    fn visit(&mut self, entry: &DirEntry) {
        let folder =
            entry.path().parent().and_then(|parent| parent.strip_prefix(&self.root).ok()).unwrap_or(Path::new(""));
        match entry.file_name().to_str().map(Format::split) {
            Some(Some((stem, format))) if entry.file_type().is_file() => self.add(entry.path(), folder, stem, format),
            Some(_) => self.skip(entry.path(), "it is not a CSV, TSV, Parquet or xlsx file"),
            None => self.skip(entry.path(), "its name is not UTF-8"),
        }
    }

    fn skip(&mut self, path: &Path, reason: &str) {
        self.problems.push(Problem::warning(format!("{} is left out: {reason}", path.display())));
        self.skipped.push(path.into());
    }

    fn add(&mut self, path: &Path, folder: &Path, stem: &str, format: Format) {
        let sheets = match format {
            Format::Xlsx => match guarded(&path.display(), || xlsx::filled_sheets(path)) {
                Ok(sheets) => sheets.into_iter().map(Some).collect(),
                Err(problem) => return self.problems.push(problem),
            },
            _ => vec![None],
        };
        let bytes = path.metadata().map_or(0, |metadata| metadata.len()) / sheets.len().max(1) as u64;
        for sheet in &sheets {
            let workbook = (sheets.len() > 1).then(|| Name::new(stem));
            let stem = match sheet {
                Some(sheet) if sheets.len() > 1 => format!("{stem}.{}", sheet.replace(['/', '\\', '\0'], "_")),
                _ => stem.to_owned(),
            };
            let (mut name, relative_stem) = (TableName::of_file(&stem), folder.join(&stem));
            name.aliases.extend(workbook);
            self.tables.push(SourceFile {
                path: path.into(),
                name,
                bytes,
                format,
                sheet: sheet.clone(),
                recorded: None,
                relative_stem,
            });
        }
    }
}
