//! The policy file and what it says of each column. Internal to bokashi: not a stable interface.
//!
//! ```text
//! text --yaml--> tree --read--> Policy --classify(catalog)--> a class for every column
//! ```
//!
//! Nothing here touches a file, a database or the environment.
#![doc(hidden)]

mod amend;
mod catalog;
mod classify;
mod code;
mod copy_settings;
mod duration;
mod index;
mod load;
mod model;
mod path;
mod pattern;
mod predicate;
mod problem;
mod prune;
mod read;
mod reason;
mod recorded_class;
mod references;
mod source;
mod strength;
mod yaml;

pub use amend::{Addition, amend, scalar};
pub use catalog::{
    Catalog, Change, ColumnId, Derivation, Link, LinkKind, Name, Origin, RecordedSources, Table, TableName,
};
pub use classify::{Class, Classification, classify, defeated_tags, linked_groups};
pub use code::Code;
pub use copy_settings::{Condition, Extent, share_of};
pub use duration::{parse_duration, spell_duration};
pub use load::{ColumnIndex, DateFormat, Load, LoadTable, MaskedValuePatterns, column_named};
pub use model::*;
pub use path::Path;
pub use pattern::{ColumnPattern, Pattern, TablePattern};
pub use predicate::{mask_among, parse_predicate, positions_of, stricter_branch};
pub use problem::{Problem, Severity, Span, did_you_mean, listed, printable};
pub use prune::prune;
pub use read::{name_parts, read};
pub use reason::{FirstRow, Particulars, Reason, texts};
pub use recorded_class::RecordedClass;
pub use references::Reference;
pub use source::Source;
pub use strength::Strength;

/// The JSON Schema of `bokashi.yml`, for editors.
pub const JSON_SCHEMA: &str = include_str!("../bokashi.schema.json");
