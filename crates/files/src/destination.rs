//! Decides where each table goes, and refuses a destination that would harm anything.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use bokashi_connector::{Overwrite, Target};
use bokashi_policy::{Code, Problem, Tier};

use super::layout::{SUCCESS, Shown};
use super::standard_input::Spool;
use super::superseded::Supersedes;
use super::{DASH, Format, Listing, MaskedTable, SourceFile, Storage, real_path, staging};
use bokashi_connector::strip_extension;

/// The files that a copy will write, all within one folder.
#[derive(Debug)]
pub struct Destination {
    pub(super) storage: Storage,
    pub(super) folder: PathBuf,
    /// Whether the user named the folder, rather than one file in it.
    pub(super) is_folder: bool,
    /// Whether its one file goes to standard output, once it is whole.
    pub(super) is_standard_output: bool,
    pub(super) may_replace: bool,
    /// Whether the source is a folder or a database, so that the copy answers for all of its own folder.
    pub(super) is_whole_place: bool,
    /// The tiers that show more than this copy's.
    pub(super) wider_tiers: Vec<String>,
    /// The real paths of the source's files.
    pub(super) sources: HashSet<PathBuf>,
    /// The empty files that tell readers that a table in parts is whole.
    pub(super) markers: Vec<PathBuf>,
    /// In the order of their tables.
    pub outputs: Vec<Output>,
    /// Each table's file or folder, for the report.
    places: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct Output {
    pub table: usize,
    /// The one part of the table that it holds, if it does not hold all.
    pub(super) part: Option<usize>,
    /// Its path within the folder.
    pub relative: PathBuf,
    pub format: Format,
    /// Whether a text file keeps its separator, line ends and byte-order mark.
    pub(super) keeps_style: bool,
    pub(super) supersedes: Supersedes,
}

impl Output {
    /// For rows on their way to a database.
    pub(crate) fn unnamed(format: Format) -> Output {
        let (relative, supersedes) = (PathBuf::new(), Supersedes::OtherFormats);
        Output { table: 0, part: None, relative, format, keeps_style: false, supersedes }
    }
}

/// A table or a part, as far as the name and format of its copy depend on it.
struct Origin<'a> {
    label: String,
    relative_stem: PathBuf,
    format: Format,
    /// The name of the file, if the copy may keep it.
    file_name: Option<&'a OsStr>,
    parts: Vec<Origin<'a>>,
    supersedes: Supersedes,
}

impl<'a> Origin<'a> {
    fn of_file(file: &'a SourceFile, relative_stem: &Path, supersedes: Supersedes) -> Origin<'a> {
        let file_name = file.path.file_name().filter(|_| relative_stem == file.relative_stem && file.spool.is_none());
        let (label, relative_stem) = (file.to_string(), relative_stem.into());
        Origin { label, relative_stem, format: file.format, file_name, parts: Vec::new(), supersedes }
    }

    fn of_table(table: &MaskedTable<'a>) -> Origin<'a> {
        let (file, is_emptied) = (&table.source.file, !table.has_rows);
        let supersedes =
            if is_emptied || table.masks_partitions() { Supersedes::AllPartitions } else { Supersedes::OtherParts };
        // More partitions would tell of the rows that are left out.
        let parts = table.parts().take(if is_emptied { 1 } else { usize::MAX });
        let parts = parts.map(|(file, stem)| Origin::of_file(file, stem, supersedes)).collect();
        Origin { parts, ..Origin::of_file(file, &file.relative_stem, Supersedes::OtherFormats) }
    }
}

impl Destination {
    /// `to` is a file if its extension names a format, and a folder otherwise.
    pub fn for_files(
        source: &Listing,
        tables: &[MaskedTable],
        to: &Path,
        target: Target,
    ) -> Result<Destination, Problem> {
        let mut destination = Destination::plan(&Vec::from_iter(tables.iter().map(Origin::of_table)), to, target)?;
        let in_parts =
            tables.iter().map(|table| &table.source.file).filter(|it| destination.is_folder && !it.parts.is_empty());
        let markers = in_parts.map(|table| table.relative_stem.join(SUCCESS));
        destination.markers = markers.filter(|marker| source.storage.is_file(&source.root.join(marker))).collect();
        destination.sources = source.files().map(real_path).collect();
        destination
            .sources
            .extend(source.tables.iter().filter(|it| it.spool.is_some()).filter_map(|_| Spool::origin()));
        destination.is_whole_place = source.is_folder;
        destination.protect_source(source, to)?;
        destination.keep_raw_values_off_disk(&source.storage, target)?;
        source.storage.checked(destination.check()).map(|()| destination)
    }

    /// The same for a database's tables, each named `schema.table`. The default format is Parquet.
    pub fn for_tables(names: &[String], to: &Path, target: Target) -> Result<Destination, Problem> {
        let origins = names.iter().map(|name| Origin {
            label: name.clone(),
            relative_stem: stem_for(name),
            format: Format::Parquet,
            file_name: None,
            parts: Vec::new(),
            supersedes: Supersedes::OtherFormats,
        });
        let destination = Destination::plan(&Vec::from_iter(origins), to, target)?;
        destination.keep_raw_values_off_disk(&Storage::default(), target)?;
        destination.check().map(|()| destination)
    }

    fn check(&self) -> Result<(), Problem> {
        let must_be_empty = self.is_whole_place && self.is_folder && !self.may_replace;
        self.look_again();
        self.storage.checked(match must_be_empty && staging::holds_anything(&self.storage, &self.folder) {
            true => Err(already_exists(&self.folder)),
            false => self.check_vacant().and_then(|()| self.superseded().map(drop)),
        })
    }

    /// A bucket is seen as it was at the last call.
    pub(super) fn look_again(&self) {
        if let Some(bucket) = self.storage.bucket() {
            bucket.forget();
            if self.is_folder {
                bucket.survey(&self.folder);
            }
        }
    }

    /// Whoever keeps raw data in a bucket does not expect it in this machine's temporary folder.
    fn keep_raw_values_off_disk(&self, source: &Storage, target: Target) -> Result<(), Problem> {
        let what = match () {
            () if target.tier != Tier::RAW => return Ok(()),
            () if self.is_standard_output && source.bucket().is_some() => "standard output",
            () if self.storage.bucket().is_some() && self.outputs.iter().any(|it| it.format == Format::Xlsx) => {
                "a workbook"
            }
            () => return Ok(()),
        };
        Err(Code::RawValuesExposed
            .error(format!("the rows of {what} wait in a temporary file, and the tier `raw` does not mask them"))
            .help("choose another tier, or name a .csv, .jsonl or .parquet file"))
    }

    fn plan(tables: &[Origin], to: &Path, target: Target) -> Result<Destination, Problem> {
        let storage = Storage::of(to)?;
        let (format, may_replace) = (target.format, target.overwrite != Overwrite::Nothing);
        let wider_tiers = target.wider_tiers().into();
        let (is_standard_output, temporary) = (to.as_os_str() == DASH, std::env::temp_dir());
        let named = if is_standard_output {
            Some(piped_format(tables, format)?)
        } else {
            storage.checked(named_format(&storage, to, format))?
        };
        let (folder, outputs, places) = match named {
            Some(named) => {
                let output = single_output(tables, to, named, format)?;
                let folder = if is_standard_output { &temporary } else { to.parent().unwrap_or(Path::new("")) };
                (folder, vec![output], vec![to.into(); tables.len()])
            }
            None => {
                let outputs = folder_outputs(tables, to, format)?;
                let place = |files: &[Output]| match files[0].part {
                    Some(_) => to.join(&tables[files[0].table].relative_stem),
                    None => to.join(&files[0].relative),
                };
                let places = outputs.chunk_by(|one, next| one.table == next.table).map(place).collect();
                (to, outputs, places)
            }
        };
        let (is_folder, folder, sources, markers) = (folder == to, folder.into(), HashSet::new(), Vec::new());
        Ok(Destination {
            storage,
            folder,
            is_folder,
            is_standard_output,
            may_replace,
            is_whole_place: true,
            wider_tiers,
            sources,
            markers,
            outputs,
            places,
        })
    }

    pub fn places(&self) -> Vec<String> {
        self.places.iter().map(|place| place.display().to_string()).collect()
    }

    /// The one file of which several tables are the sheets, if it is that.
    pub fn workbook(&self) -> Option<&Output> {
        self.outputs.first().filter(|_| !self.is_folder && self.places.len() > 1)
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.outputs.iter().filter(|_| !self.is_standard_output).map(|output| self.folder.join(&output.relative))
    }

    fn protect_source(&self, source: &Listing, to: &Path) -> Result<(), Problem> {
        let root = real_path(&source.root);
        let is_source = |path: PathBuf| path.starts_with(&root) || self.sources.contains(&path);
        match (!self.is_standard_output)
            .then(|| to.into())
            .into_iter()
            .chain(self.paths())
            .find(|path| is_source(real_path(path)))
        {
            Some(path) => Err(Code::UnsafeDestination
                .error(format!("{} is the source, or inside it", path.display()))
                .help("the source is never written; choose another destination")),
            None => Ok(()),
        }
    }

    pub(super) fn check_vacant(&self) -> Result<(), Problem> {
        let storage = &self.storage;
        for path in self.paths() {
            storage.bucket().map_or(Ok(()), |bucket| bucket.check_name(&path))?;
            // An object never keeps a prefix from being used.
            let mut folders = path.ancestors().skip(1).filter(|_| storage.bucket().is_none());
            let blocked_folder = folders.find(|folder| folder.exists() && !folder.is_dir());
            if let Some(obstacle) =
                blocked_folder.or((storage.exists(&path) && !storage.is_file(&path)).then_some(&path))
            {
                let message = format!("cannot write {}: {} is in the way", Shown(&path), Shown(obstacle));
                return Err(Code::CannotWrite.error(message).help("move it, or choose another destination"));
            }
            if !self.may_replace && storage.is_taken(&path) {
                return Err(already_exists(&path));
            }
        }
        Ok(())
    }
}

/// A table's name as that of a file which is not hidden, and lies in no other folder.
pub(crate) fn stem_for(table: &str) -> PathBuf {
    table.trim_start_matches('.').replace(['/', '\\'], "_").into()
}

/// It asks no store, and so takes a prefix with a file's name for a file.
pub(crate) fn names_folder(to: &Path) -> bool {
    to.as_os_str() != DASH && matches!(named_format(&Storage::default(), to, None), Ok(None))
}

/// The format of the one file that `to` names. A folder has none.
fn named_format(storage: &Storage, to: &Path, asked: Option<Format>) -> Result<Option<Format>, Problem> {
    if storage.is_folder(to) || to.to_string_lossy().ends_with(std::path::is_separator) {
        return Ok(None);
    }
    let name = to.file_name().unwrap_or_default().to_string_lossy();
    let as_text = strip_extension(&name, "txt").map(|_| asked.unwrap_or(Format::Delimited { tabs: true, gzip: false }));
    match Format::split(&name).map(|(_, named)| named).or(as_text) {
        None if to.extension().is_some_and(is_file_type) => Err(Code::Unsupported
            .error(format!("{} does not name a format that can be written", to.display()))
            .help("end it with .csv, .tsv or .jsonl (also .gz), .parquet or .xlsx, or with / for a folder")),
        named => Ok(named),
    }
}

/// Text in the source's own format, or else CSV.
fn piped_format(tables: &[Origin], asked: Option<Format>) -> Result<Format, Problem> {
    match (asked, tables.first().map(|it| it.format)) {
        (Some(format @ (Format::Parquet | Format::Xlsx)), _) => Err(Code::Unsupported
            .error(format!("standard output takes only text, and not {format}"))
            .help("name a file")),
        _ if tables.len() > 1 => Err(Code::Unsupported
            .error(format!("standard output takes one table, and there are {}", tables.len()))
            .help("pick one with `--only`")),
        (Some(format), _) => Ok(format),
        (None, Some(Format::Delimited { tabs, .. })) => Ok(Format::Delimited { tabs, gzip: false }),
        (None, Some(Format::JsonLines { .. })) => Ok(Format::JsonLines { gzip: false }),
        (None, _) => Ok(Format::CSV),
    }
}

/// Such as `sql` or `bz2`, and unlike the end of `export.2024` or `export.v2`.
fn is_file_type(extension: &OsStr) -> bool {
    let text = extension.as_encoded_bytes();
    let letters = text.iter().filter(|it| it.is_ascii_alphabetic()).count();
    text.len() <= 8 && text.iter().all(u8::is_ascii_alphanumeric) && letters >= 2 && letters + 1 >= text.len()
}

fn already_exists(path: &Path) -> Problem {
    Code::DestinationExists
        .error(format!("{} exists already", path.display()))
        .help("pass `--replace` to overwrite the files that this copy writes")
}

fn single_output(tables: &[Origin], to: &Path, named: Format, asked: Option<Format>) -> Result<Output, Problem> {
    let refuse = |message: String, help| Err(Code::DestinationExists.error(message).within(to.display()).help(help));
    match (tables, asked) {
        (_, Some(asked)) if asked != named => {
            refuse(format!("the name says {named} and `--format` says {asked}"), "change one of them")
        }
        ([table, others @ ..], _) if others.is_empty() || named == Format::Xlsx => Ok(Output {
            relative: to.file_name().unwrap_or_default().into(),
            keeps_style: asked.is_none() && has_same_separator(table.format, named),
            ..Output::unnamed(named)
        }),
        _ => refuse(
            format!("one file cannot hold {} tables", tables.len()),
            "give a folder or a workbook, or pick one table with `--only`",
        ),
    }
}

fn has_same_separator(one: Format, other: Format) -> bool {
    matches!((one, other), (Format::Delimited { tabs: a, .. }, Format::Delimited { tabs: b, .. }) if a == b)
}

fn folder_outputs(tables: &[Origin], to: &Path, asked: Option<Format>) -> Result<Vec<Output>, Problem> {
    let (mut outputs, mut labels) = (Vec::new(), HashMap::new());
    for (table, whole) in tables.iter().enumerate() {
        let parts = whole.parts.iter().enumerate().map(|(part, origin)| (Some(part), origin));
        for (part, origin) in parts.chain(whole.parts.is_empty().then_some((None, whole))) {
            let format = asked.unwrap_or(if origin.format == Format::Xlsx { Format::CSV } else { origin.format });
            let keeps_style = asked.is_none() && format == origin.format;
            let relative = match origin.file_name {
                Some(name) if keeps_style => origin.relative_stem.with_file_name(name),
                _ => origin.relative_stem.with_added_extension(format.to_string()),
            };
            if let Some(other) = labels.insert(relative.clone(), &origin.label) {
                let (label, path) = (&origin.label, to.join(relative));
                let message = format!("both {other} and {label} would be written to {}", path.display());
                return Err(Code::InvalidName.error(message).help("rename one of them"));
            }
            outputs.push(Output { table, part, relative, format, keeps_style, supersedes: origin.supersedes });
        }
    }
    Ok(outputs)
}
