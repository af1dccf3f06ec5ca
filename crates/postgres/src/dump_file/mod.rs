//! A `.sql` or `.sql.gz` file, which `psql` restores.

mod reader;

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use bokashi_connector::{
    Connector, NewTable, Overwrite, Sink, SinkOptions, Source, SourceOptions, Target, real_path, strip_extension,
};
use bokashi_policy::{Code, Problem};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

/// The first line, by which a later copy knows that it may replace the file.
pub(crate) const HEADER: &str = "-- A copy by bokashi. Restore it into an empty database with psql.";

#[derive(Clone)]
pub(crate) struct DumpFile {
    path: PathBuf,
    is_gzipped: bool,
}

pub(crate) fn unwritable(cause: impl Display) -> Problem {
    Code::CannotWrite.error(format!("cannot write the dump: {cause}")).help("check its folder and the free space")
}

fn only_from_postgres() -> Problem {
    Code::Unsupported
        .error("a .sql dump is only written, and only from PostgreSQL")
        .help("restore it with psql to read it; from another engine, copy to a database")
}

impl DumpFile {
    pub fn named(place: &Path, folder: &Path) -> Option<DumpFile> {
        let (name, path) = (place.to_string_lossy(), folder.join(place));
        let is_gzipped = strip_extension(&name, "sql.gz").is_some();
        let is_named = is_gzipped || strip_extension(&name, "sql").is_some();
        (is_named && !name.contains("://") && !path.is_dir()).then_some(DumpFile { path, is_gzipped })
    }

    fn open(&self) -> std::io::Result<impl BufRead + use<>> {
        let file = File::open(&self.path)?;
        let text: Box<dyn Read> = if self.is_gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        Ok(BufReader::new(text))
    }

    pub fn check_overwrite(&self, target: Target) -> Result<(), Problem> {
        let mut start = String::new();
        let is_own = self.open().and_then(|it| it.take(HEADER.len() as u64).read_to_string(&mut start)).is_ok()
            && start == HEADER;
        let exists = Code::DestinationExists.error(format!("{self} exists"));
        match target.overwrite {
            _ if target.format.is_some() => {
                Err(Code::InvalidArgument.error("a dump has no `--format`").help("leave it out"))
            }
            _ if !self.path.exists() => Ok(()),
            _ if !is_own => Err(exists.help("no copy wrote it, so remove it yourself, or choose another name")),
            Overwrite::Nothing => Err(exists.help("add `--replace`")),
            Overwrite::EarlierCopy | Overwrite::Everything => Ok(()),
        }
    }

    /// The file appears whole, or not at all.
    pub fn write<T>(&self, fill: impl FnOnce(&mut dyn Write) -> Result<T, Problem>) -> Result<T, Problem> {
        let path = real_path(&self.path);
        let folder = path.parent().unwrap_or(&path);
        let create = |()| tempfile::Builder::new().prefix(".bokashi").make_in(folder, |it| File::create_new(it));
        let staged = std::fs::create_dir_all(folder).and_then(create).map_err(unwritable)?;
        path.metadata()
            .map_or(Ok(()), |old| staged.as_file().set_permissions(old.permissions()))
            .map_err(unwritable)?;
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

impl Display for DumpFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

impl Connector for DumpFile {
    fn engine(&self) -> &'static str {
        "PostgreSQL"
    }

    fn database(&self) -> Option<&str> {
        None
    }

    fn encloses(&self, other: &dyn Connector) -> Option<usize> {
        (real_path(&self.path) == real_path(&other.of_kind::<DumpFile>()?.path)).then_some(0)
    }

    fn source(&self, _: &SourceOptions) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(reader::Contents::of(self)?))
    }

    fn sink<'a>(&self, _: SinkOptions<'a>) -> Result<Box<dyn Sink + 'a>, Problem> {
        Err(only_from_postgres())
    }

    fn add_table(&self, _: &NewTable) -> Result<(), Problem> {
        Err(only_from_postgres())
    }

    fn runs_scripts(&self) -> bool {
        true
    }
}
