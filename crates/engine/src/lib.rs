//! The places that hold rows. Internal to bokashi: not a stable interface.
#![doc(hidden)]

mod constraints;
mod duckdb;
pub mod files;
pub mod generated;
pub mod live;
pub mod load;
mod location;
mod marks;
mod parallel;
pub mod postgres;
mod provenance;
pub mod sample;
mod sequences;
pub mod snowflake;
mod structure;
mod trino;
mod view_lineage;
pub mod warehouse;
pub mod witness;

use std::io::Write;

use bokashi_mask::{Key, Mask, Misfit, Type};
use bokashi_policy::Problem;
pub use location::{Console, Location};
pub use provenance::Provenance;

/// What a copy does to one column.
#[derive(Debug, Clone)]
pub struct Treatment {
    pub mask: Mask,
    /// The tag's `type`, for sources whose cells are only text.
    pub cell_type: Option<Type>,
    /// The position of the mask's `by` column.
    pub by: Option<usize>,
    /// Whether the policy keeps it from some reader, even if not at this tier.
    pub is_secret: bool,
}

/// What the user allows a copy to overwrite.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    Nothing,
    EarlierCopy,
    Everything,
}

/// Why masks do not fit their columns, which go by position.
pub type Misfits = Vec<(usize, Misfit)>;

/// Is told of each further number of source bytes that a copy has read.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// Runs when every row is written and none can be seen yet. An error undoes the copy.
pub type FinalCheck<'a> = &'a dyn Fn() -> Result<(), Problem>;

/// The key that both name, or that only one has.
pub fn agreed_key(given: Option<Key>, stored: Option<Key>) -> Result<Option<Key>, Problem> {
    match (given, stored) {
        (Some(given), Some(stored)) if given != stored => Err(other_key()),
        (given, stored) => Ok(given.or(stored)),
    }
}

fn other_key() -> Problem {
    Problem::error("the key in the environment differs from the one that the database stores")
        .help("unset BOKASHI_PEPPER and BOKASHI_KEY, or set the database's; `bokashi key rotate` replaces it")
}

pub fn key_for_one_run() -> Problem {
    Problem::warning("no key is set, so this run draws its own: keyed masks will give other values next time")
        .help("set BOKASHI_PEPPER to a secret of 16 bytes or more")
}

/// Builds what masks each column that is not kept, or says why some cannot be built.
fn maskers<T>(
    treatments: &[Treatment],
    build: impl Fn(usize, &Treatment) -> Result<T, Misfit>,
) -> Result<Vec<Option<T>>, Misfits> {
    let (mut maskers, mut misfits) = (Vec::new(), Vec::new());
    for (column, treatment) in treatments.iter().enumerate() {
        match (treatment.mask != Mask::Keep).then(|| build(column, treatment)).transpose() {
            Ok(masker) => maskers.push(masker),
            Err(misfit) => misfits.push((column, misfit)),
        }
    }
    if misfits.is_empty() { Ok(maskers) } else { Err(misfits) }
}

fn joined<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// An environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn digest(text: &str) -> String {
    use sha2::Digest;
    const_hex::encode(&sha2::Sha256::digest(text)[..16])
}

/// Masked rows that can be loaded elsewhere.
pub trait CsvRows {
    /// As plain CSV with a header. Returns the number of rows.
    fn write_csv(&self, to: &mut (dyn Write + Send), with_rows: bool, progress: Progress) -> Result<u64, Problem>;
}
