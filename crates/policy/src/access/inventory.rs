//! What a place holds, and what the policy says of the place.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserialize;

use super::Platform;
use crate::{Catalog, Tier};

/// A relation or a sequence.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Path {
    pub schema: String,
    pub name: String,
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

#[derive(Debug, Default)]
pub struct Inventory {
    pub database: String,
    /// Those that a pattern can name, which bokashi's own are not.
    pub schemas: Vec<String>,
    pub catalog: Catalog,
    /// One for each of the catalog's tables.
    pub relations: Vec<Relation>,
    /// The schemas in which masks in place cannot hide a table that is yet to come.
    pub unguarded: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Relation {
    pub path: Path,
    pub kind: Kind,
    pub owner: String,
    /// Those that an insert draws from.
    pub sequences: Vec<Path>,
    /// Whether it decides by its reader which rows to give, as with row security.
    pub checks_reader: bool,
    /// For masks in place: the tables behind a view, if they are all known and all here.
    pub reads: Option<Vec<usize>>,
    /// For masks in place: why a column cannot have one.
    pub unmaskable: BTreeMap<usize, String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Table,
    Partition,
    View,
}

#[derive(Debug, Clone, Default)]
pub struct Setting {
    pub target: Option<String>,
    pub role_prefix: String,
    pub holds: Option<Tier>,
    /// Starts the names of the roles that carry this database's tiers.
    pub tier_prefix: String,
    pub platform: Platform,
}
