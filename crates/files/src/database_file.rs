//! A database that is one file. A copy writes a new one beside it, and renames that into place.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use bokashi_connector::copy::Replaced;
use bokashi_connector::{Overwrite, real_path};
use bokashi_policy::{Code, Problem, listed};

use crate::durable::sync_folder;
use crate::staging::StagingDir;
use crate::unwritable;

#[derive(Clone)]
pub struct DatabaseFile {
    shown: PathBuf,
    /// Absolute, so that no engine takes a prefix of it for a service's name.
    pub path: PathBuf,
    /// Its name up to the first dot.
    pub database: String,
}

/// A file that a copy may replace, or create.
pub struct Replacement {
    pub file: DatabaseFile,
    was_there: bool,
    pub warning: Option<Problem>,
}

/// A file that is out of sight. Dropping this removes it.
pub struct StagedFile {
    pub file: PathBuf,
    pub folder: StagingDir,
}

impl DatabaseFile {
    /// If the place is a path with one of these extensions. A folder is not one, such as Hive's `sales.db`.
    pub fn named(place: &Path, folder: &Path, extensions: &[&str]) -> Option<DatabaseFile> {
        let (shown, text, extension) = (folder.join(place), place.to_string_lossy(), place.extension()?);
        let is_other = text.contains("://") || text.ends_with(std::path::is_separator) || shown.is_dir();
        let name = place.file_name()?.to_string_lossy();
        let database = name.split('.').find(|part| !part.is_empty())?.into();
        let is_named = extensions.iter().any(|it| extension.eq_ignore_ascii_case(it));
        (is_named && !is_other).then(|| DatabaseFile { path: real_path(&shown), database, shown })
    }

    pub fn refuse_as_source(&self, source: &DatabaseFile) -> Result<(), Problem> {
        let problem =
            Code::UnsafeDestination.error(format!("{self} is the source itself")).help("copy to another file");
        if self.path == source.path { Err(problem) } else { Ok(()) }
    }
}

impl fmt::Display for DatabaseFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.display().fmt(f)
    }
}

impl Replacement {
    /// `replaced` is all that the file holds, and `gone` are the tables that the copy will not have.
    pub fn of(
        file: &DatabaseFile,
        overwrite: Overwrite,
        replaced: &[Replaced],
        gone: &[String],
    ) -> Result<Replacement, Problem> {
        overwrite.check(replaced, false, &file.database).map_err(|problem| problem.within(file))?;
        let warning = Code::Dropped.warning(format!("{file} is replaced whole, and so loses {}", listed(gone)));
        Ok(Replacement {
            file: file.clone(),
            was_there: file.path.exists(),
            warning: (!gone.is_empty()).then_some(warning),
        })
    }

    fn folder(&self) -> &Path {
        self.file.path.parent().unwrap_or(&self.file.path)
    }

    pub fn stage(&self) -> Result<StagedFile, Problem> {
        StagingDir::near(self.folder()).map(|folder| StagedFile { file: folder.path().join("copy"), folder })
    }

    /// `logs` end the names of the old file's companions, which its engine would replay into the new one.
    pub fn publish(&self, staged: StagedFile, logs: &[&str]) -> Result<(), Problem> {
        let path = &self.file.path;
        if !self.was_there && path.exists() {
            return Err(Code::DestinationExists
                .error(format!("{} appeared meanwhile", self.file))
                .help("run the copy again"));
        }
        let log = |ending: &&str| {
            let mut log = path.clone().into_os_string();
            log.push(ending);
            (PathBuf::from(log), staged.folder.path().join(ending))
        };
        let logs = Vec::from_iter(logs.iter().map(log).filter(|(log, _)| log.exists()));
        let publish = || {
            fs::File::options().write(true).open(&staged.file)?.sync_all()?;
            fs::create_dir_all(self.folder())?;
            path.metadata().map_or(Ok(()), |old| fs::set_permissions(&staged.file, old.permissions()))?;
            let moved = logs.iter().try_for_each(|(log, aside)| fs::rename(log, aside));
            let put_back = |_: &_| logs.iter().for_each(|(log, aside)| drop(fs::rename(aside, log)));
            moved.and_then(|()| fs::rename(&staged.file, path)).inspect_err(put_back)
        };
        publish().map(|()| sync_folder(self.folder())).map_err(|cause| unwritable(cause).within(&self.file))
    }
}
