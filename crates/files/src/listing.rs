//! Finds the tables in a file or folder.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bokashi_policy::{Code, Name, Problem, Reason, TableName, TablePattern};

use super::layout::{Membership, Partition, SUCCESS, Shown, table_format, without_partitions};
use super::publish::{INCOMPLETE, was_cut_short};
use super::record::{self, RecordedFile, Records};
use super::standard_input::{DASH, Spool};
use super::{Format, Kind, Reader, Storage, real_path, unwound, xlsx};
use bokashi_connector::strip_extension;

const READABLE: &str =
    "bokashi reads .csv, .tsv, .jsonl (also .gz), .parquet and .xlsx, and a DuckDB or SQLite file that is named itself";
/// What writers leave beside a table's parts.
const BOOKKEEPING: [&str; 5] = [SUCCESS, "_metadata", "_common_metadata", "_started_", "_committed_"];

/// One table: a file, a sheet of one, or a folder of parts.
#[derive(Debug, Clone)]
pub struct SourceFile {
    pub storage: Storage,
    pub path: PathBuf,
    pub name: TableName,
    pub bytes: u64,
    /// Its path, without the values of partitions.
    shown: String,
    pub(super) format: Format,
    pub sheet: Option<String>,
    /// What a copy recorded of a file of this name.
    pub(super) recorded: Option<RecordedFile>,
    /// Its path within the source, without the extension.
    pub(super) relative_stem: PathBuf,
    pub(super) parts: Vec<SourceFile>,
    /// Why its parts are not all of its rows, or more than those.
    pub(super) defect: Option<Problem>,
    /// If it is standard input.
    pub(super) spool: Option<Arc<Spool>>,
}

impl SourceFile {
    pub fn open(&self) -> std::io::Result<Reader> {
        self.storage.open(&self.path)
    }

    /// The names of folders and files that a copy of it would repeat.
    pub fn names_in_path(&self) -> impl Iterator<Item = String> {
        let files = self.parts.iter().filter_map(|part| part.relative_stem.file_name());
        self.relative_stem.iter().chain(files).map(|name| name.to_string_lossy().into())
    }
}

impl fmt::Display for SourceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)?;
        self.sheet.iter().try_for_each(|sheet| write!(f, " (sheet {sheet})"))
    }
}

#[derive(Debug)]
pub struct Listing {
    pub(super) storage: Storage,
    pub(super) root: PathBuf,
    pub(super) is_folder: bool,
    /// In the order of their paths.
    pub tables: Vec<SourceFile>,
    /// What is in the folder and is no table.
    skipped: Vec<PathBuf>,
    pub problems: Vec<Problem>,
}

impl Listing {
    pub fn of(root: &Path) -> Result<Listing, Problem> {
        if root == Path::new(DASH) {
            return Spool::fill().map(Listing::of_spool);
        }
        Listing::within(&Storage::of(root)?, root)
    }

    pub(super) fn within(storage: &Storage, root: &Path) -> Result<Listing, Problem> {
        storage.checked(Listing::find(storage, root))
    }

    fn find(storage: &Storage, root: &Path) -> Result<Listing, Problem> {
        let entry = storage.entry(root).map_err(|cause| {
            Code::CannotRead
                .error(format!("cannot open {}: {cause}", root.display()))
                .help("give a file, a folder or a target's name")
        })?;
        let mut listing = Listing {
            storage: storage.clone(),
            root: root.into(),
            is_folder: entry.kind == Kind::Folder,
            tables: Vec::new(),
            skipped: Vec::new(),
            problems: Vec::new(),
        };
        if listing.is_folder {
            listing.walk();
        } else {
            let name = root.file_name().unwrap_or_default().to_string_lossy();
            // Excel saves Unicode text as .txt. In a folder such a file is more likely a note.
            let as_text = || Some((strip_extension(&name, "txt")?, Format::Delimited { tabs: true, gzip: false }));
            let (stem, format) =
                Format::split(&name).or_else(as_text).filter(|_| entry.kind == Kind::File).ok_or_else(|| {
                    Code::Unsupported
                        .error(format!("{} is not a kind of file that can be read", root.display()))
                        .help(READABLE)
                        .because(Reason::UnknownFormat)
                })?;
            listing.add(root, Path::new(""), stem, format);
        }
        let mut records = Records::within(storage);
        listing.tables.iter_mut().for_each(|file| file.recorded = records.find(&file.path));
        if listing.is_folder {
            listing.gather_parts();
        }
        if listing.tables.is_empty() && !listing.problems.iter().any(Problem::is_error) {
            listing.problems.push(Code::NoTable.error(format!("{} holds no table", root.display())).help(READABLE));
        }
        Ok(listing)
    }

    fn of_spool(spool: Spool) -> Listing {
        let (root, tables, skipped, problems) = (spool.path.clone(), Vec::new(), Vec::new(), Vec::new());
        let mut listing = Listing { storage: Storage::default(), root, is_folder: false, tables, skipped, problems };
        let spool = Arc::new(spool);
        listing.add(&spool.path, Path::new(""), "stdin", spool.format);
        for table in &mut listing.tables {
            (table.shown, table.spool) = ("standard input".into(), Some(spool.clone()));
        }
        listing
    }

    /// What is in the folder and is no table.
    pub fn skipped(&self) -> impl Iterator<Item = String> {
        self.skipped.iter().map(|path| self.shown(path))
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        let tables = self.tables.iter().flat_map(|table| table.parts.iter().chain([table]));
        tables.map(|file| &file.path).chain(&self.skipped).map(PathBuf::as_path)
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(Path::new(""))
    }

    fn shown(&self, path: &Path) -> String {
        match self.relative(path) {
            relative if relative.as_os_str().is_empty() => path.display().to_string(),
            relative => self.root.join(Shown(relative).to_string()).display().to_string(),
        }
    }

    fn walk(&mut self) {
        self.problems.extend(cut_short_above(&self.storage, &self.root));
        for entry in self.storage.walk(&self.root, |folder| !is_hidden(folder, true)) {
            let (path, kind) = match entry {
                Ok(entry) => entry,
                Err((place, cause)) => {
                    let problem =
                        Code::CannotRead.error(format!("cannot list the source: {}: {cause}", self.shown(&place)));
                    self.problems.push(problem.help("mend or remove that entry"));
                    continue;
                }
            };
            let (name, is_folder) = (path.file_name().unwrap_or_default().to_string_lossy(), kind == Kind::Folder);
            let is_bookkeeping = BOOKKEEPING.iter().any(|start| name.starts_with(start)) && !name.contains('.');
            let is_hidden = is_hidden(&path, is_folder);
            match () {
                () if name == INCOMPLETE => self.problems.push(cut_short(&self.shown(&path.with_file_name("")))),
                () if name == record::FILE_NAME || (is_hidden && name.ends_with(".crc")) => {}
                () if is_bookkeeping && !is_folder => {}
                () if is_hidden => self.skip(&path, "it is hidden"),
                () if is_folder => {}
                () => self.visit(&path, kind),
            }
        }
    }

    fn visit(&mut self, path: &Path, kind: Kind) {
        let folder = self.relative(path).parent().unwrap_or(Path::new(""));
        match path.file_name().and_then(|name| name.to_str()).map(Format::split) {
            Some(Some((stem, format))) if kind == Kind::File => self.add(path, folder, stem, format),
            Some(_) => self.skip(path, "it is not a CSV, TSV, JSON Lines, Parquet or xlsx file"),
            None => self.skip(path, "its name is not UTF-8"),
        }
    }

    fn membership(&self, relative_stem: &Path) -> Membership {
        Membership::of(&self.storage, &self.root, relative_stem)
    }

    fn skip(&mut self, path: &Path, reason: &str) {
        self.problems.push(Code::LeftOut.warning(format!("{} is left out: {reason}", self.shown(path))));
        self.skipped.push(path.into());
    }

    fn add(&mut self, path: &Path, folder: &Path, stem: &str, format: Format) {
        let shown = self.shown(path);
        let sheets = match format {
            Format::Xlsx => match unwound(|| xlsx::filled_sheets(&self.storage, path)) {
                Ok(sheets) => sheets.into_iter().map(Some).collect(),
                Err(problem) => return self.problems.push(problem.within(shown)),
            },
            _ => vec![None],
        };
        let bytes = self.storage.entry(path).map_or(0, |entry| entry.bytes) / sheets.len().max(1) as u64;
        for sheet in &sheets {
            let workbook = (sheets.len() > 1).then(|| Name::new(stem));
            let stem = match sheet {
                Some(sheet) if sheets.len() > 1 => format!("{stem}.{}", sheet.replace(['/', '\\', '\0'], "_")),
                _ => stem.to_owned(),
            };
            let (mut name, relative_stem) = (TableName::of_file(&stem), folder.join(&stem));
            name.aliases.extend(workbook);
            self.tables.push(SourceFile {
                storage: self.storage.clone(),
                path: path.into(),
                name,
                bytes,
                shown: shown.clone(),
                format,
                sheet: sheet.clone(),
                recorded: None,
                relative_stem,
                parts: Vec::new(),
                defect: None,
                spool: None,
            });
        }
    }

    /// Makes one table of the files that are its parts or its partitions.
    fn gather_parts(&mut self) {
        let (mut positions, mut logs) = (HashMap::new(), HashMap::new());
        for file in std::mem::take(&mut self.tables) {
            let Membership { table, is_part, is_partitioned } = self.membership(&file.relative_stem);
            let is_part = is_partitioned || (is_part && file.format != Format::Xlsx);
            let folder = file.relative_stem.with_file_name("");
            let log = logs.entry(folder).or_insert_with_key(|folder| self.log_above(folder)).clone();
            let log = log.filter(|_| is_part || file.format == Format::Parquet);
            if !is_part && log.is_none() {
                self.tables.push(file);
                continue;
            }
            let (table, defect) = log.map_or((table, None), |(table, defect)| (table, Some(defect)));
            let position = *positions.entry(table.clone()).or_insert(self.tables.len());
            if position == self.tables.len() {
                self.tables.push(SourceFile { defect, ..self.table_in_parts(table, file.format) });
            }
            self.tables[position].add_part(file);
        }
        for position in positions.values() {
            let SourceFile { name: TableName { aliases, .. }, parts, path, .. } = &mut self.tables[*position];
            // Spark leaves an empty file for a task that had no rows.
            if self.storage.exists(&path.join(SUCCESS)) && parts.iter().any(|part| part.bytes > 0) {
                parts.retain(|part| part.bytes > 0 || part.format == Format::Parquet);
            }
            aliases.sort_by(|one, other| one.as_str().cmp(other.as_str()));
            aliases.dedup();
        }
        for skipped in &self.skipped {
            let Membership { table, is_part, .. } = self.membership(self.relative(skipped));
            // A checksum lies beside the part that it is named after.
            if let Some(&position) = positions.get(&table).filter(|_| is_part && !is_sidecar(&self.storage, skipped)) {
                let problem = Code::MalformedFile.error(format!("its part {} cannot be read", self.shown(skipped)));
                self.tables[position].defect = Some(problem.help(READABLE));
            }
        }
    }

    /// The table that this folder belongs to, if a log says which files are that table's, and its refusal.
    fn log_above(&self, folder: &Path) -> Option<(PathBuf, Problem)> {
        let within = folder
            .ancestors()
            .find_map(|it| Some((without_partitions(it), table_format(&self.storage, &self.root.join(it))?)));
        // The user may have named one partition.
        let around = || {
            let root = real_path(&self.root);
            let table = root.ancestors().find(|it| it.file_name().and_then(Partition::parse).is_none())?;
            Some((PathBuf::new(), table_format(&self.storage, table)?))
        };
        let (table, format) = within.or_else(around)?;
        let problem = Code::Unsupported.error(format!("it is {format} table, whose files also hold deleted rows"));
        Some((table, problem.help("copy it through Trino, or export it to Parquet first")))
    }

    /// Files such as `part_1.csv` are tables of their own if a pattern names one, and nothing else says that they are parts.
    ///
    /// Otherwise what is said of one file would hold for the others.
    pub fn separate_named_parts<'p>(&mut self, patterns: impl Iterator<Item = &'p TablePattern>) {
        let exact =
            Vec::from_iter(patterns.filter(|it| it.is_exact() && it.to_string().to_lowercase().contains("part")));
        for table in std::mem::take(&mut self.tables) {
            let is_named = |part: &SourceFile| exact.iter().any(|pattern| pattern.matches(&part.name));
            let is_plain = |part: &SourceFile| !self.membership(&part.relative_stem).is_partitioned;
            if table.parts.len() < 2
                || !table.parts.iter().all(is_plain)
                || self.storage.exists(&table.path.join(SUCCESS))
                || self.log_above(&table.relative_stem).is_some()
                || !table.parts.iter().any(is_named)
            {
                self.tables.push(table);
                continue;
            }
            for mut part in table.parts {
                // A rule that names their folder must not fall silent.
                part.name.aliases.push(table.name.table.clone());
                self.tables.push(part);
            }
        }
    }

    fn table_in_parts(&self, relative_stem: PathBuf, format: Format) -> SourceFile {
        let path = self.root.join(&relative_stem).components().as_path().to_owned();
        let own_name = if path == self.root { real_path(&path) } else { path.clone() };
        // The user may have named one partition.
        let own_name = Membership::by_name(&own_name.join("part-0")).table;
        SourceFile {
            name: TableName::of_file(&own_name.file_name().unwrap_or_default().to_string_lossy()),
            bytes: 0,
            shown: path.display().to_string(),
            format,
            sheet: None,
            recorded: None,
            relative_stem,
            parts: Vec::new(),
            defect: None,
            spool: None,
            storage: self.storage.clone(),
            path,
        }
    }
}

impl SourceFile {
    fn add_part(&mut self, mut part: SourceFile) {
        if part.format != self.format {
            let problem =
                Code::MalformedFile.error(format!("it has parts in both {} and {}", self.format, part.format));
            self.defect = Some(problem.help("keep one of the two"));
        }
        // A rule that names a part must not fall silent.
        self.name.aliases.extend(part.name.aliases.iter().chain([&part.name.table]).cloned());
        self.bytes += part.bytes;
        if part.shown != part.path.display().to_string() {
            part.shown += &format!(" (file {} of its table)", self.parts.len() + 1);
        }
        self.parts.push(part);
    }
}

/// For a job that picks files from the folder without listing its tables.
pub fn check_whole(storage: &Storage, folder: &Path) -> Result<(), Problem> {
    let own = storage.exists(&folder.join(INCOMPLETE)).then(|| cut_short(&Shown(folder)));
    own.or_else(|| cut_short_above(storage, folder)).map_or(Ok(()), Err)
}

fn cut_short_above(storage: &Storage, folder: &Path) -> Option<Problem> {
    let folder = real_path(folder);
    folder.ancestors().skip(1).find(|it| was_cut_short(storage, it, &folder)).map(|it| cut_short(&Shown(it)))
}

fn cut_short(folder: &dyn fmt::Display) -> Problem {
    Code::MalformedFile.error(format!("the copy into {folder} was cut short")).help("run that copy again")
}

fn is_hidden(path: &Path, is_folder: bool) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // `~$` starts the lock file of an open workbook.
    name.starts_with('.') || name.starts_with("~$") || (is_folder && ["_temporary", "_delta_log"].contains(&&*name))
}

fn is_sidecar(storage: &Storage, path: &Path) -> bool {
    let subject = path.file_stem().and_then(|name| name.to_str());
    subject.is_some_and(|name| Format::split(name).is_some() && storage.is_file(&path.with_file_name(name)))
}
