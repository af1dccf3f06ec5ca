//! The files that a copy does not overwrite, and that must not stay beside it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bokashi_policy::{Problem, listed};
use walkdir::WalkDir;

use super::layout::{Membership, Shown};
use super::record::Record;
use super::{Destination, Format, real_path};

/// What else of its table a new file takes the place of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Supersedes {
    OtherFormats,
    /// Those in its own folder. Other partitions stay, since a source may hold only the newest.
    OtherParts,
    /// For partitions whose names are masked, so that the old ones cannot be matched with the new.
    AllPartitions,
}

impl Supersedes {
    /// A file supersedes those that have the same key.
    fn key(self, folder: &Path, relative: &Path) -> Option<(Supersedes, PathBuf, PathBuf)> {
        let (stem, _) = Format::split(relative.file_name()?.to_str()?).filter(|(_, it)| *it != Format::Xlsx)?;
        let stem = relative.with_file_name(stem);
        Some(match self {
            Supersedes::OtherFormats => (self, stem, PathBuf::new()),
            Supersedes::OtherParts => (self, Membership::of(folder, &stem).table, relative.parent()?.into()),
            Supersedes::AllPartitions => (self, Membership::of(folder, &stem).table, PathBuf::new()),
        })
    }
}

impl Destination {
    /// The earlier copy's files that are to go, by their paths within the folder. Any that cannot is an error.
    pub(super) fn superseded(&self) -> Result<Vec<PathBuf>, Problem> {
        if !self.is_folder || !self.may_replace {
            return Ok(Vec::new());
        }
        let written = HashSet::<&Path>::from_iter(self.outputs.iter().map(|output| output.relative.as_path()));
        let (record, mut superseded) = (Record::of(&self.folder), self.files_of_same_tables());
        superseded.retain(|path| !written.contains(&**path));
        superseded.retain(|path| !self.sources.contains(&real_path(&self.folder.join(path))));

        let is_own = |path: &PathBuf| record.files.get(path).is_some_and(|it| it.describes(&self.folder.join(path)));
        let foreign = listed(superseded.iter().filter(|path| !is_own(path)).map(|path| Shown(path)));
        let leaving = HashSet::<&Path>::from_iter(superseded.iter().map(PathBuf::as_path).chain(written));
        let wider = record.files.iter().filter(|(path, it)| {
            self.wider_tiers.contains(&it.provenance.tier)
                && !leaving.contains(path.as_path())
                && self.folder.join(path).exists()
        });
        let wider = listed(wider.map(|(path, _)| Shown(path)));
        let message = match () {
            () if !foreign.is_empty() => {
                format!("these hold the same tables, and no copy is known to have written them: {foreign}")
            }
            () if !wider.is_empty() => format!("an earlier copy left these, which show more than this tier: {wider}"),
            () => return Ok(superseded),
        };
        Err(Problem::error(message).within(self.folder.display()).help("remove them, or copy to another folder"))
    }

    fn files_of_same_tables(&self) -> Vec<PathBuf> {
        let kinds = HashSet::<Supersedes>::from_iter(self.outputs.iter().map(|output| output.supersedes));
        let keys = self.outputs.iter().filter_map(|output| output.supersedes.key(&self.folder, &output.relative));
        let keys = HashSet::<_>::from_iter(keys);
        let folders = HashSet::<&Path>::from_iter(self.outputs.iter().flat_map(|it| it.relative.ancestors().skip(1)));
        let relative = |path: &Path| path.strip_prefix(&self.folder).unwrap_or(path).to_owned();
        let entries = WalkDir::new(&self.folder).sort_by_file_name().into_iter().filter_entry(|entry| {
            !entry.file_type().is_dir()
                || kinds.contains(&Supersedes::AllPartitions)
                || folders.contains(&*relative(entry.path()))
        });
        let files = entries.flatten().filter(|entry| !entry.file_type().is_dir()).map(|entry| relative(entry.path()));
        let is_superseded = |path: &PathBuf| {
            kinds.iter().any(|kind| kind.key(&self.folder, path).is_some_and(|key| keys.contains(&key)))
        };
        files.filter(is_superseded).collect()
    }
}
