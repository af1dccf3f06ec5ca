//! A folder's record of which files are masked copies of a database's tables.
//!
//! Each entry holds its file's checksum, so that raw data saved over a file is masked again.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use flate2::CrcReader;
use serde::{Deserialize, Serialize};

/// Later releases must go on reading it.
pub(super) const FILE_NAME: &str = ".bokashi-copy.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Record {
    /// By file name.
    pub files: BTreeMap<String, Provenance>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Provenance {
    pub tier: String,
    /// Each column's type in PostgreSQL.
    pub types: Vec<String>,
    /// The size, and the CRC-32.
    checksum: (u64, u32),
}

impl Record {
    /// A record that cannot be read is none, and so its files count as raw.
    pub fn of(folder: &Path) -> Record {
        File::open(folder.join(FILE_NAME))
            .ok()
            .and_then(|file| serde_json::from_reader(BufReader::new(file)).ok())
            .unwrap_or_default()
    }
}

impl Provenance {
    pub(super) fn new(path: &Path, tier: &str, types: Vec<String>) -> io::Result<Provenance> {
        Ok(Provenance { tier: tier.into(), types, checksum: checksum(path)? })
    }

    pub(super) fn describes(&self, path: &Path) -> bool {
        checksum(path).is_ok_and(|checksum| checksum == self.checksum)
    }
}

fn checksum(path: &Path) -> io::Result<(u64, u32)> {
    let mut reader = BufReader::with_capacity(1 << 18, CrcReader::new(File::open(path)?));
    Ok((io::copy(&mut reader, &mut io::sink())?, reader.get_ref().crc().sum()))
}
