//! Decides where each table goes, and refuses a destination that would harm anything.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use bokashi_policy::Problem;

use super::format::strip_extension;
use super::{Format, Listing, SourceFile, staging};

/// The files that a copy will write, all within one folder.
#[derive(Debug)]
pub struct Destination {
    pub(super) folder: PathBuf,
    /// Whether the user named the folder, rather than one file in it.
    pub(super) is_folder: bool,
    pub(super) may_replace: bool,
    /// One for each table, in order.
    pub outputs: Vec<Output>,
}

#[derive(Debug)]
pub struct Output {
    pub path: PathBuf,
    pub(super) relative: PathBuf,
    pub format: Format,
    /// Whether a text file keeps its separator, line ends and byte-order mark.
    pub(super) keeps_style: bool,
}

impl Output {
    /// For rows on their way to a database.
    pub(crate) fn unnamed(format: Format) -> Output {
        Output { path: PathBuf::new(), relative: PathBuf::new(), format, keeps_style: false }
    }
}

/// A table, as far as the name and format of its copy depend on it.
struct Origin<'a> {
    label: String,
    relative_stem: PathBuf,
    format: Format,
    /// The name of the file, if the table is one.
    file_name: Option<&'a OsStr>,
}

impl Destination {
    /// `to` is a file if its extension names a format, and a folder otherwise.
    pub fn for_files(
        source: &Listing,
        tables: &[&SourceFile],
        to: &Path,
        format: Option<Format>,
        may_replace: bool,
    ) -> Result<Destination, Problem> {
        let origins = tables.iter().map(|it| Origin {
            label: it.to_string(),
            relative_stem: it.relative_stem.clone(),
            format: it.format,
            file_name: it.path.file_name(),
        });
        let destination = Destination::plan(&origins.collect::<Vec<_>>(), source.is_folder, to, format, may_replace)?;
        destination.protect_source(source, to)?;
        destination.check_vacant(source.is_folder, to).map(|()| destination)
    }

    /// The same for a database's tables, each named `schema.table`. The default format is Parquet.
    pub fn for_tables(
        names: &[String],
        to: &Path,
        format: Option<Format>,
        may_replace: bool,
    ) -> Result<Destination, Problem> {
        let stem = |name: &str| name.trim_start_matches('.').replace(['/', '\\'], "_").into();
        let origins = names.iter().map(|name| Origin {
            label: name.clone(),
            relative_stem: stem(name),
            format: Format::Parquet,
            file_name: None,
        });
        let destination = Destination::plan(&origins.collect::<Vec<_>>(), true, to, format, may_replace)?;
        destination.check_vacant(true, to).map(|()| destination)
    }

    fn check_vacant(&self, is_whole_folder: bool, to: &Path) -> Result<(), Problem> {
        if is_whole_folder && !self.may_replace && staging::holds_anything(to) {
            return Err(already_exists(to));
        }
        self.check_outputs()
    }

    fn plan(
        tables: &[Origin],
        is_from_folder: bool,
        to: &Path,
        format: Option<Format>,
        may_replace: bool,
    ) -> Result<Destination, Problem> {
        let name = to.file_name().unwrap_or_default().to_string_lossy();
        let is_folder = to.is_dir() || to.to_string_lossy().ends_with(std::path::is_separator);
        let as_text =
            || strip_extension(&name, "txt").map(|_| format.unwrap_or(Format::Delimited { tabs: true, gzip: false }));
        let (folder, outputs) =
            match Format::split(&name).map(|(_, named)| named).or_else(as_text).filter(|_| !is_folder) {
                Some(named) => (to.parent().unwrap_or(Path::new("")), vec![single_output(tables, to, named, format)?]),
                None if !is_from_folder && !is_folder && to.extension().is_some() => {
                    return Err(Problem::error(format!("{} does not name a format that can be written", to.display()))
                        .help("end it with .csv, .tsv, .csv.gz, .tsv.gz or .parquet, or with / for a folder"));
                }
                None => (to, folder_outputs(tables, to, format)?),
            };
        Ok(Destination { is_folder: folder == to, folder: folder.into(), may_replace, outputs })
    }

    fn protect_source(&self, source: &Listing, to: &Path) -> Result<(), Problem> {
        let root = real_path(&source.root);
        let files = source.tables.iter().map(|table| &table.path).chain(&source.skipped);
        let files: HashSet<PathBuf> = files.map(|path| real_path(path)).collect();
        let mut written = self.outputs.iter().map(|output| output.path.as_path()).chain([to]);
        match written.find(|path| real_path(path).starts_with(&root) || files.contains(&real_path(path))) {
            Some(path) => Err(Problem::error(format!("{} is the source, or inside it", path.display()))
                .help("the source is never written; choose another destination")),
            None => Ok(()),
        }
    }

    pub(super) fn check_outputs(&self) -> Result<(), Problem> {
        for Output { path, .. } in &self.outputs {
            let blocked_folder = path.ancestors().skip(1).find(|folder| folder.exists() && !folder.is_dir());
            if let Some(obstacle) = blocked_folder.or((path.exists() && !path.is_file()).then_some(path)) {
                let message = format!("cannot write {}: {} is in the way", path.display(), obstacle.display());
                return Err(Problem::error(message).help("move it, or choose another destination"));
            }
            if !self.may_replace && path.symlink_metadata().is_ok() {
                return Err(already_exists(path));
            }
        }
        Ok(())
    }
}

fn already_exists(path: &Path) -> Problem {
    Problem::error(format!("{} exists already", path.display()))
        .help("pass `--replace` to overwrite the files that this copy writes")
}

fn single_output(tables: &[Origin], to: &Path, named: Format, asked: Option<Format>) -> Result<Output, Problem> {
    let refuse = |message: String, help| Err(Problem::error(message).within(to.display()).help(help));
    match (tables, asked) {
        _ if named == Format::Xlsx => refuse("xlsx files are read but not written".into(), "write .csv or .parquet"),
        (_, Some(asked)) if asked != named => {
            refuse(format!("the name says {named} and `--format` says {asked}"), "change one of them")
        }
        ([table], _) => Ok(Output {
            path: to.into(),
            relative: to.file_name().unwrap_or_default().into(),
            format: named,
            keeps_style: asked.is_none() && has_same_separator(table.format, named),
        }),
        _ => refuse(
            format!("one file cannot hold {} tables", tables.len()),
            "give a folder, or pick one table with `--only`",
        ),
    }
}

fn has_same_separator(one: Format, other: Format) -> bool {
    matches!((one, other), (Format::Delimited { tabs: a, .. }, Format::Delimited { tabs: b, .. }) if a == b)
}

fn folder_outputs(tables: &[Origin], to: &Path, asked: Option<Format>) -> Result<Vec<Output>, Problem> {
    let mut sources = HashMap::new();
    let output = |table: &Origin| {
        let format = asked.unwrap_or(if table.format == Format::Xlsx { Format::CSV } else { table.format });
        let keeps_style = asked.is_none() && format == table.format;
        let relative = match table.file_name {
            Some(name) if keeps_style => table.relative_stem.with_file_name(name),
            _ => table.relative_stem.with_added_extension(format.to_string()),
        };
        let path = to.join(&relative);
        match sources.insert(relative.clone(), table.label.clone()) {
            Some(other) => {
                Err(Problem::error(format!("both {other} and {} would be written to {}", table.label, path.display()))
                    .help("rename one of them"))
            }
            None => Ok(Output { path, relative, format, keeps_style }),
        }
    };
    tables.iter().map(output).collect()
}

/// The real path, through links, even where its last parts do not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    let mut resolved = std::env::current_dir().unwrap_or_default();
    for part in path.components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}
