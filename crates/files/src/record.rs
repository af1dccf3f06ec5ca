//! A folder's record of the files that copies wrote in it.
//!
//! Each entry holds its file's checksum, so that raw data saved over a file is masked again.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use flate2::CrcReader;
use serde::{Deserialize, Serialize};

use super::refresh::Seal;
use super::{Storage, real_path};
use bokashi_connector::Provenance;
use bokashi_connector::copy::CopyPlan;

/// Later releases must go on reading it.
pub(super) const FILE_NAME: &str = ".bokashi-copy.json";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Record {
    /// By their paths within the folder.
    pub files: BTreeMap<PathBuf, RecordedFile>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecordedFile {
    #[serde(flatten)]
    pub provenance: Provenance,
    /// Each column's type in PostgreSQL, if the rows came from a database.
    pub types: Vec<String>,
    /// Those of a JSON Lines file's table, since a subset may have no row with one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// Only a part of a table has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) terms: Option<PartitionTerms>,
    /// The size, and the CRC-32.
    pub(super) checksum: (u64, u32),
    /// Without one, the next copy writes the file again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) seal: Option<Seal>,
}

/// What a partition must share with those of later copies, besides its masks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct PartitionTerms {
    /// The key's fingerprint, if a mask used the key.
    pub key: Option<String>,
    /// The columns that `min_group` could blank.
    pub grouped: Vec<String>,
    /// If a subset left out rows, a digest of each of the copy's conditions, since another table's may have done so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subsets: Vec<String>,
}

impl PartitionTerms {
    pub fn of(plan: &CopyPlan, table: usize) -> PartitionTerms {
        let (columns, relation) = (&plan.survey.catalog.tables[table].columns, &plan.relations[table]);
        let grouped = columns.iter().zip(&relation.column_masks).filter(|(_, how)| how.blanking.is_some());
        let conditions = plan.relations.iter().flat_map(|it| &it.provenance.conditions);
        PartitionTerms {
            key: relation.column_masks.iter().any(|it| it.mask.is_keyed()).then(|| plan.key.fingerprint()),
            grouped: grouped.map(|(name, _)| name.as_str().into()).collect(),
            subsets: conditions.filter(|_| relation.is_narrowed()).cloned().collect(),
        }
    }

    pub fn admit(&self, earlier: &PartitionTerms) -> bool {
        self.key.as_ref().zip(earlier.key.as_ref()).is_none_or(|(own, other)| own == other)
            && self.grouped.iter().all(|column| earlier.grouped.contains(column))
            && self.subsets.iter().all(|condition| earlier.subsets.contains(condition))
    }
}

impl Record {
    /// A record that cannot be read is none, and so its files count as raw.
    pub fn of(storage: &Storage, folder: &Path) -> Record {
        storage
            .open(&folder.join(FILE_NAME))
            .ok()
            .and_then(|file| serde_json::from_reader(BufReader::new(file)).ok())
            .unwrap_or_default()
    }
}

impl RecordedFile {
    pub(super) fn unsealed(&self) -> RecordedFile {
        RecordedFile { seal: None, ..self.clone() }
    }

    pub(super) fn describes(&self, storage: &Storage, path: &Path) -> bool {
        let checksum = || {
            let mut reader = BufReader::with_capacity(1 << 18, CrcReader::new(storage.open(path)?));
            io::Result::Ok((io::copy(&mut reader, &mut io::sink())?, reader.get_ref().crc().sum()))
        };
        storage.entry(path).is_ok_and(|it| it.bytes == self.checksum.0)
            && checksum().is_ok_and(|checksum| checksum == self.checksum)
    }
}

/// Finds a file in the record of any folder above it, and reads each record once.
pub(super) struct Records {
    storage: Storage,
    real_folders: HashMap<PathBuf, PathBuf>,
    records: HashMap<PathBuf, Record>,
}

impl Records {
    pub fn within(storage: &Storage) -> Records {
        Records { storage: storage.clone(), real_folders: HashMap::new(), records: HashMap::new() }
    }

    pub fn find(&mut self, file: &Path) -> Option<RecordedFile> {
        let (folder, name) = (file.parent()?, file.file_name()?);
        let file = self.real_folders.entry(folder.into()).or_insert_with(|| real_path(folder)).join(name);
        let mut found = Vec::from_iter(file.ancestors().skip(1).filter_map(|folder| {
            let record = self.records.entry(folder.into()).or_insert_with(|| Record::of(&self.storage, folder));
            record.files.get(file.strip_prefix(folder).ok()?).cloned()
        }));
        // Copies to a folder and to one within it may both have written it.
        if found.len() > 1 {
            found.retain(|recorded| recorded.describes(&self.storage, &file));
        }
        found.into_iter().next()
    }
}
