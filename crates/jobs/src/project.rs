//! The policy file on disk, and how it and the files made from it are written.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bokashi_connector::Engines;
pub use bokashi_connector::save;
use bokashi_policy::{Code, Policy, Problem};

const MAX_POLICY_BYTES: u64 = 16 << 20;

pub struct Project {
    pub policy: Policy,
    /// What the policy's paths are relative to.
    pub folder: PathBuf,
    /// What can open its places.
    pub engines: Engines,
}

pub fn read_text(path: &Path) -> Result<String, Problem> {
    let problem = |cause: &dyn std::fmt::Display, help| {
        Code::CannotRead.error(format!("cannot read the policy {}: {cause}", path.display())).help(help)
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_POLICY_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| problem(&cause, "name the file with `--policy`; `bokashi init` starts a new one"))?;
    if bytes.len() as u64 > MAX_POLICY_BYTES {
        return Err(problem(&"it is larger than 16 MiB", "cover many columns with one pattern"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(problem(&"it is not UTF-8", "save it as UTF-8")),
    }
}

impl Project {
    /// The project, unless the policy has errors, and the policy's errors and warnings.
    pub fn parse(path: &Path, text: &str, engines: Engines) -> (Option<Project>, Vec<Problem>) {
        let (policy, problems) = bokashi_policy::read(text, &|name| std::env::var(name).ok());
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        (policy.map(|policy| Project { policy, folder, engines }), problems)
    }
}
