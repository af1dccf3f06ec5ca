//! The files that a copy does not overwrite, and that must not stay beside it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use bokashi_policy::{Code, Mention, Name, Problem, listed};

use super::layout::{Membership, Partition, Shown, without_partitions};
use super::record::{Record, RecordedFile, Records};
use super::{Destination, FileTable, Format, Kind, Listing, ReadOptions, Storage, real_path};
use bokashi_connector::{Provenance, parallel};

/// What else of its table a new file takes the place of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Supersedes {
    /// It is the whole table.
    OtherFormats,
    /// All but the other partitions by the same columns, since a source may hold only the newest.
    OtherParts,
    /// For partitions whose names are masked, so that the old ones cannot be matched with the new.
    AllPartitions,
}

/// A table's file in the destination.
struct TableFile {
    relative: PathBuf,
    stem: PathBuf,
    format: Format,
    table: PathBuf,
    /// The columns that its folders stand for.
    partitioned_by: Vec<String>,
}

impl TableFile {
    fn at(Destination { storage, folder, .. }: &Destination, relative: &Path) -> Option<TableFile> {
        let (stem, format) = Format::split(relative.file_name()?.to_str()?)?;
        let stem = relative.with_file_name(stem);
        let partitioned_by = relative.parent()?.iter().filter_map(Partition::parse).map(|it| it.column).collect();
        let table = Membership::of(storage, folder, &stem).table;
        Some(TableFile { relative: relative.into(), stem, format, table, partitioned_by })
    }

    fn folder(&self) -> PathBuf {
        self.relative.with_file_name("")
    }
}

/// What the destination has of the tables that are written, beside the files that are overwritten.
#[derive(Default)]
struct Leftovers {
    superseded: Vec<(TableFile, Option<RecordedFile>)>,
    other_partitions: Vec<(TableFile, Option<RecordedFile>)>,
}

impl Destination {
    /// The earlier copy's files that are to go, by their paths within the folder. Any that cannot is an error.
    pub(super) fn superseded(&self) -> Result<Vec<PathBuf>, Problem> {
        if !self.is_folder || !self.may_replace {
            return Ok(Vec::new());
        }
        let superseded = self.leftovers().superseded;
        let foreign = superseded.iter().filter(|(file, recorded)| {
            !recorded.as_ref().is_some_and(|it| it.describes(&self.storage, &self.folder.join(&file.relative)))
        });
        let foreign = listed(foreign.map(|(file, _)| Shown(&file.relative)));
        let written = self.outputs.iter().map(|output| &output.relative);
        let leaving = HashSet::<_>::from_iter(superseded.iter().map(|(file, _)| &file.relative).chain(written));
        let record = Record::of(&self.storage, &self.folder);
        let wider = record.files.iter().filter(|(path, it)| {
            self.is_whole_place
                && self.wider_tiers.contains(&it.provenance.tier)
                && !leaving.contains(path)
                && self.storage.exists(&self.folder.join(path))
        });
        let wider = listed(wider.map(|(path, _)| Shown(path)));
        let message = match () {
            () if !foreign.is_empty() => {
                format!("these hold the same tables, and no copy is known to have written them: {foreign}")
            }
            () if !wider.is_empty() => format!("an earlier copy left these, which show more than this tier: {wider}"),
            () => return Ok(superseded.into_iter().map(|(file, _)| file.relative).collect()),
        };
        Err(Code::TierMismatch
            .error(message)
            .within(self.folder.display())
            .help("remove them, or copy to another folder"))
    }

    /// A partition that stays must not show what the new ones, which are in `record`, mask, and must join with them.
    pub(super) fn check_other_partitions(&self, record: &Record) -> Result<(), Problem> {
        if !self.is_folder || !self.may_replace {
            return Ok(());
        }
        let new = record
            .files
            .iter()
            .filter_map(|(path, recorded)| TableFile::at(self, path).map(|file| (file.table, (file.format, recorded))));
        let (new, staying) = (HashMap::<_, _>::from_iter(new), self.leftovers().other_partitions);
        let is_unlike = |(file, recorded): &(TableFile, Option<RecordedFile>)| {
            let (path, Some((format, new))) = (self.folder.join(&file.relative), new.get(&file.table)) else {
                return false;
            };
            let has_terms = new.provenance.is_masked() || new.terms.as_ref().is_some_and(|it| !it.subsets.is_empty());
            let Some(old) = recorded else { return has_terms };
            *format != file.format
                || new.terms.as_ref().is_some_and(|it| !it.admit(&old.terms.clone().unwrap_or_default()))
                // Raw rows may have been saved over it.
                || (has_terms && !old.describes(&self.storage, &path))
                || has_other_masks(&self.storage, &path, &old.provenance, &new.provenance)
        };
        let verdicts = parallel::each(&staying, parallel::cores(), is_unlike);
        let unlike = staying.iter().zip(verdicts).filter(|(_, is_unlike)| *is_unlike);
        match listed(unlike.map(|((file, _), _)| Shown(&file.relative))) {
            names if names.is_empty() => Ok(()),
            names => Err(Code::TierMismatch
                .error(format!(
                    "these partitions would stay, and no copy wrote them with this one's masks, key, subset and format: {names}"
                ))
                .within(self.folder.display())
                .help("copy those from the source again too, or remove them")),
        }
    }

    fn leftovers(&self) -> Leftovers {
        let (mut written, mut wholes, mut in_parts) = (HashSet::new(), HashSet::new(), HashMap::new());
        for output in &self.outputs {
            let Some(file) = TableFile::at(self, &output.relative) else { continue };
            written.insert(&output.relative);
            match output.supersedes {
                Supersedes::OtherFormats => wholes.extend([file.stem]),
                Supersedes::AllPartitions => wholes.extend([file.table]),
                Supersedes::OtherParts => {
                    let (folders, layouts): &mut (HashSet<_>, HashSet<_>) =
                        in_parts.entry(file.table.clone()).or_default();
                    folders.insert(file.folder());
                    layouts.insert(file.partitioned_by);
                }
            }
        }
        let (mut leftovers, mut records) = (Leftovers::default(), Records::within(&self.storage));
        let own_record = Record::of(&self.storage, &self.folder);
        for file in self.files_near(wholes.iter().chain(in_parts.keys())) {
            let (path, parts) = (self.folder.join(&file.relative), in_parts.get(&file.table));
            let is_whole = wholes.contains(&file.stem) || wholes.contains(&file.table);
            if !(is_whole || parts.is_some())
                || written.contains(&file.relative)
                || self.sources.contains(&real_path(&path))
            {
                continue;
            }
            // Behind a link, only this folder's record knows the file.
            let recorded = records.find(&path).or_else(|| own_record.files.get(&file.relative).cloned());
            // People keep their own workbooks beside a copy.
            if file.format == Format::Xlsx && recorded.is_none() {
                continue;
            }
            let is_masked = |column: &String| {
                let mut masked = recorded.iter().flat_map(|it| it.provenance.masked_columns());
                masked.any(|it| it.eq_ignore_ascii_case(column))
            };
            let stays = parts.filter(|_| !is_whole).is_some_and(|(folders, layouts)| {
                !file.partitioned_by.is_empty()
                    && !folders.contains(&file.folder())
                    && layouts.contains(&file.partitioned_by)
                    && !file.partitioned_by.iter().any(is_masked)
            });
            if stays { &mut leftovers.other_partitions } else { &mut leftovers.superseded }.push((file, recorded));
        }
        leftovers
    }

    /// Those in the folders where a file of one of these tables could be.
    fn files_near<'t>(&self, tables: impl Iterator<Item = &'t PathBuf>) -> Vec<TableFile> {
        let folders = HashSet::<&Path>::from_iter(tables.flat_map(|table| table.ancestors()));
        let relative = |path: &Path| path.strip_prefix(&self.folder).unwrap_or(path).to_owned();
        let entries =
            self.storage.walk(&self.folder, |folder| folders.contains(&*without_partitions(&relative(folder))));
        let files = entries.into_iter().flatten().filter(|(_, kind)| *kind != Kind::Folder);
        files.filter_map(|(path, _)| TableFile::at(self, &relative(&path))).collect()
    }
}

/// A column that an old partition lacks makes no difference.
fn has_other_masks(storage: &Storage, path: &Path, old: &Provenance, new: &Provenance) -> bool {
    let differs =
        |column: &str| old.masks.as_ref().map(|it| it.get(column)) != new.masks.as_ref().map(|it| it.get(column));
    let changed = Vec::from_iter(new.masked_columns().filter(|column| differs(column)).map(Name::new));
    let has_changed = || {
        let file = Listing::within(storage, path).ok()?.tables.pop()?;
        let columns = FileTable::open(&file, ReadOptions::default(), &|_| Mention::None).ok()?.columns;
        Some(columns.iter().any(|column| changed.iter().any(|it| it.folded() == column.folded())))
    };
    !changed.is_empty() && has_changed().unwrap_or(true)
}
