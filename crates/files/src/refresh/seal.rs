//! What a folder's record says of how a file was made. Only a holder of the key can read or make one.

use std::collections::HashMap;
use std::fmt::Debug;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use blake3::Hasher;
use bokashi_connector::copy::Findings;
use bokashi_mask::Key;
use serde::{Deserialize, Serialize};

use crate::record::{Record, RecordedFile};

/// The identifier that a linker gives a build lies within so many bytes of the program's start.
const PROGRAM_HEADER_BYTES: u64 = 64 << 10;

/// All files of a table have the same one, but for its proof.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Seal {
    /// A digest of all that decided the table's copy, except the contents of files.
    pub recipe: String,
    /// A digest of that and of the contents.
    pub inputs: String,
    /// A digest of the inputs of all the copy's tables.
    pub company: String,
    /// How many files the table has.
    pub files: usize,
    pub findings: Findings,
    /// A digest of the rest of the file's entry, of its path and of its version.
    pub proof: String,
}

/// It differs for each key and each build of bokashi, since any build may mask or check in another way.
#[derive(Clone)]
pub(super) struct SealKey([u8; 32]);

/// A copy's seals, which still lack their proofs.
pub(crate) struct Seals {
    pub(super) key: SealKey,
    /// By the files' paths within the folder. An upload has no version until it is completed.
    pub(super) files: Vec<(PathBuf, Seal, Option<String>)>,
}

impl SealKey {
    pub fn new(key: &Key) -> Option<SealKey> {
        let program = File::open(std::env::current_exe().ok()?).ok()?;
        let mut hasher = Hasher::new_derive_key("bokashi: the seals of a copy");
        hasher.update(key.expose().as_bytes()).update(env!("CARGO_PKG_VERSION").as_bytes());
        hasher.update(&program.metadata().ok()?.len().to_le_bytes());
        Some(SealKey(hasher.update_reader(program.take(PROGRAM_HEADER_BYTES)).ok()?.finalize().into()))
    }

    pub fn digest(&self, purpose: &str, of: impl Debug) -> String {
        blake3::keyed_hash(&self.0, format!("{purpose}: {of:?}").as_bytes()).to_hex()[..32].into()
    }

    pub fn proof(&self, relative: &Path, recorded: &RecordedFile, seal: &Seal, version: &str) -> String {
        let (seal, recorded) = (Seal { proof: String::new(), ..seal.clone() }, recorded.unsealed());
        self.digest("proof", (relative, recorded, seal, version))
    }
}

impl Seals {
    /// `uploaded` has the versions of completed uploads.
    pub fn put_on(&self, record: &mut Record, uploaded: &HashMap<PathBuf, String>) {
        for (relative, seal, version) in &self.files {
            if let Some((recorded, version)) =
                record.files.get_mut(relative).zip(version.as_ref().or(uploaded.get(relative)))
            {
                recorded.seal = Some(Seal { proof: self.key.proof(relative, recorded, seal, version), ..seal.clone() });
            }
        }
    }
}
