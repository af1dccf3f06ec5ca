//! A `.sql` or `.sql.gz` file, into which an engine writes a copy for its own client to restore.

mod contents;
mod dump_file;

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use bokashi_policy::{Code, Problem};
pub use dump_file::{DumpFile, DumpSyntax, Line, TakeLine};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::{Overwrite, Target, real_path, strip_extension};

/// The last line that a copy writes, by which a whole dump is told from one that was cut off.
const FOOTER: &str = "-- The copy by bokashi ends here.";

/// Starts the name of a dump that is being written. Its writer holds a lock on it.
const PARTIAL: &str = ".bokashi-dump-";

#[derive(Clone)]
pub struct SqlFile {
    path: PathBuf,
    is_gzipped: bool,
}

pub fn unwritable(cause: impl Display) -> Problem {
    Code::CannotWrite.error(format!("cannot write the dump: {cause}")).help("check its folder and the free space")
}

/// For any other use of a dump than those that it has.
pub fn only_within_engine() -> Problem {
    Code::Unsupported
        .error("a .sql dump is only written, and only from PostgreSQL or MySQL")
        .help("restore it with psql or mysql to read it; from another engine, copy to a database")
}

impl SqlFile {
    pub fn named(place: &Path, folder: &Path) -> Option<SqlFile> {
        let (name, path) = (place.to_string_lossy(), folder.join(place));
        let is_gzipped = strip_extension(&name, "sql.gz").is_some();
        let is_named = is_gzipped || strip_extension(&name, "sql").is_some();
        (is_named && !name.contains("://") && !path.is_dir()).then_some(SqlFile { path, is_gzipped })
    }

    fn open(&self) -> std::io::Result<impl BufRead + use<>> {
        let file = File::open(&self.path)?;
        let text: Box<dyn Read> = if self.is_gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        Ok(BufReader::new(text))
    }

    /// Hands over each line with its number. It fails unless the file is a whole dump that starts with `header`.
    pub fn each_line(
        &self,
        header: &str,
        mut take: impl FnMut(usize, &str) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let unreadable = |cause| Code::CannotRead.error(format!("cannot read {self}: {cause}"));
        let file = self.open().map_err(|cause| unreadable(cause).help("check the path"))?;
        let mut is_whole = false;
        for (line, number) in file.lines().zip(1..) {
            let line = line.map_err(|cause| unreadable(cause).help("make the copy again"))?;
            if number == 1 && line != header {
                return Err(only_within_engine().within(self));
            }
            is_whole = line == FOOTER || (is_whole && line != header);
            take(number, &line)?;
        }
        let cut = Code::MalformedFile.error(format!("{self} is empty or cut off")).help("make the copy again");
        if is_whole { Ok(()) } else { Err(cut) }
    }

    pub fn is_same(&self, other: &SqlFile) -> bool {
        real_path(&self.path) == real_path(&other.path)
    }

    pub fn starts_with(&self, header: &str) -> bool {
        let mut start = String::new();
        self.open().and_then(|it| it.take(header.len() as u64).read_to_string(&mut start)).is_ok() && start == header
    }

    /// `header` starts each dump that a copy has written.
    pub fn check_overwrite(&self, header: &str, target: Target) -> Result<(), Problem> {
        let exists = Code::DestinationExists.error(format!("{self} exists"));
        match target.overwrite {
            _ if target.format.is_some() => {
                Err(Code::InvalidArgument.error("a dump has no `--format`").help("leave it out"))
            }
            _ if !self.path.exists() => Ok(()),
            _ if !self.starts_with(header) => {
                Err(exists.help("no copy wrote it, so remove it yourself, or choose another name"))
            }
            Overwrite::Nothing => Err(exists.help("add `--replace`")),
            Overwrite::EarlierCopy | Overwrite::Everything => Ok(()),
        }
    }

    /// The file appears whole, or not at all.
    pub fn write<T>(&self, fill: impl FnOnce(&mut dyn Write) -> Result<T, Problem>) -> Result<T, Problem> {
        let path = real_path(&self.path);
        let folder = path.parent().unwrap_or(&path);
        remove_leftovers(folder);
        let create = |()| tempfile::Builder::new().prefix(PARTIAL).make_in(folder, |it| File::create_new(it));
        let staged = std::fs::create_dir_all(folder).and_then(create).map_err(unwritable)?;
        // Where files cannot be locked, no leftover is removed either.
        drop(staged.as_file().lock());
        path.metadata()
            .map_or(Ok(()), |old| staged.as_file().set_permissions(old.permissions()))
            .map_err(unwritable)?;
        let fill = |out: &mut dyn Write| {
            let done = fill(out)?;
            writeln!(out, "\n{FOOTER}").map(|()| done).map_err(unwritable)
        };
        let mut out = BufWriter::new(staged.as_file());
        let done = if self.is_gzipped {
            let mut packed = GzEncoder::new(&mut out, Compression::new(3));
            let done = fill(&mut packed)?;
            packed.finish().map(|_| done).map_err(unwritable)?
        } else {
            fill(&mut out)?
        };
        out.into_inner().map_err(unwritable)?.sync_all().map_err(unwritable)?;
        staged.persist(&path).map(|_| done).map_err(unwritable)
    }
}

/// Removes what killed runs left.
fn remove_leftovers(folder: &Path) {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|it| it.file_name().to_string_lossy().starts_with(PARTIAL)) {
        let is_file = entry.file_type().is_ok_and(|it| it.is_file());
        if is_file && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
            drop(std::fs::remove_file(entry.path()));
        }
    }
}

impl Display for SqlFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}
