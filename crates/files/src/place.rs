//! What the jobs can do with a file or a folder.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bokashi_connector::live::AccessControl;
use bokashi_connector::{Connector, NewTable, Sink, SinkOptions, Source, SourceOptions};
use bokashi_policy::{Code, Policy, Problem};

use crate::{DASH, import, real_path, s3, source};

pub(crate) struct Address(pub PathBuf);

/// It takes any path, and so comes last among the engines.
pub fn open(place: &Path, folder: &Path) -> Result<Option<Arc<dyn Connector>>, Problem> {
    if s3::is_url(place) {
        return s3::bucket_of(place).map(|_| Some(Arc::new(Address(place.into())) as _));
    }
    let path = if place.as_os_str() == DASH { place.into() } else { folder.join(place) };
    Ok((!place.to_string_lossy().contains("://")).then(|| Arc::new(Address(path)) as _))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

impl Connector for Address {
    fn engine(&self) -> &'static str {
        "files"
    }

    fn database(&self) -> Option<&str> {
        None
    }

    fn encloses(&self, other: &dyn Connector) -> Option<usize> {
        let (other, root) = (other.of_kind::<Address>()?, real_path(&self.0));
        real_path(&other.0).starts_with(&root).then(|| root.components().count())
    }

    fn source(&self, options: &SourceOptions) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(source::Source::open(&self.0, options)?))
    }

    fn sink<'a>(&self, options: SinkOptions<'a>) -> Result<Box<dyn Sink + 'a>, Problem> {
        Ok(Box::new(import::Import::plan(&self.0, options)?))
    }

    fn add_table(&self, table: &NewTable) -> Result<(), Problem> {
        import::add_file(&self.0, table)
    }

    fn live<'p>(&self, policy: &'p Policy, _: bool) -> Result<Box<dyn AccessControl + 'p>, Problem> {
        if !s3::is_url(&self.0) && !self.0.exists() {
            let (name, known) = (self.to_string(), policy.targets.iter().map(|(name, _)| name.as_str()));
            return Err(Code::InvalidPlace
                .error(format!("`{name}` is neither a database's URL nor the name of a target"))
                .help("give a URL, or add the name under `targets` in the policy")
                .suggest(&name, known));
        }
        Err(Code::Unsupported
            .error(format!("`{self}` is not a database: files have no roles"))
            .help("give a database's URL or a target's name; for files, make a masked copy with `bokashi copy`"))
    }
}
