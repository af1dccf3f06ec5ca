//! What the jobs ask of an engine, and what all engines share. Internal to bokashi: not a stable interface.
//!
//! ```text
//! Connector --source--> Source --plan_copy--> CopyPlan --+--> Source::transfer: within the engine
//!     |                                                  `--> Source::export --TableRows--> Sink: to any other
//!     `--> access control, loads, a console
//! ```
#![doc(hidden)]

pub mod array;
mod checkup;
mod column_mask;
mod connector;
pub mod copy;
pub mod elevation;
mod format;
pub mod key;
pub mod live;
pub mod load;
pub mod marks;
pub mod parallel;
pub mod prober;
mod problems;
mod provenance;
mod quasi_identifiers;
pub mod rows;
pub mod sample;
mod save;
mod schema;
pub mod sequences;
mod sink;
mod source;
pub mod sql_file;
pub mod structure;
mod survey;
pub mod trail;
pub mod trial;
mod values;
pub mod view_lineage;
mod watch;

pub use bokashi_scan::records_migrations;
pub use checkup::{Checkup, CheckupResult};
pub use column_mask::{ColumnMask, Columns, MaskMismatches, maskers};
pub use connector::{Connector, Console, Engines, Open, real_path};
pub use format::{Encoding, Format, ReadOptions, strip_extension};
pub use key::agreed_key;
pub use problems::{Problems, Stopped};
pub use provenance::Provenance;
pub use quasi_identifiers::QuasiIdentifiers;
pub use save::save;
pub use schema::{ColumnSchema, ForeignKey, TableSchema, UniqueKey, parents_first, postgres_type};
pub use sink::{
    Copied, Monitor, NewTable, Overwrite, Sink, SinkOptions, Target, Transfer, Written, table_exists, unsupported_keys,
};
pub use source::{
    Capabilities, Export, FileOrigin, HuntedColumns, MaskCells, RowCounts, Selection, Source, SourceOptions, Subsets,
    TableInfo, TableKind,
};
pub use survey::{Classify, Survey, mark_read, matching};
pub use values::insert_values;
pub use watch::{Watch, WatchedRows};

/// Is told of each further number of source bytes that a copy has read.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// A panic elsewhere has ended the job already, so what it left is as good as any.
pub fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

pub fn joined<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// An environment variable, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn digest(text: &str) -> String {
    use sha2::Digest;
    const_hex::encode(&sha2::Sha256::digest(text)[..16])
}
