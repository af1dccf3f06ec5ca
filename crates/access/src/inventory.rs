//! What a place holds, and what the policy says of the place.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::{Path, Platform};
use bokashi_policy::{Catalog, ColumnId, TableName, Tier};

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
    /// Those in which they do so now.
    pub guarded: BTreeSet<String>,
    /// Each schema of masked views that has a name of the policy's choice, with that of its tables.
    pub view_schemas: BTreeMap<String, String>,
    pub dbt: Option<Builds>,
    /// By relation, its columns' types, where a condition's text must be cast to them.
    pub column_types: Vec<Vec<bokashi_mask::Type>>,
}

/// By column. The relation's own has the empty name.
pub type Descriptions = BTreeMap<String, String>;

/// A relation, as it would be lost if a dbt node replaced it.
#[derive(Debug, Deserialize)]
pub struct ExistingRelation {
    pub schema: String,
    pub name: String,
    /// Such as `table` or `materialized view`.
    pub kind: String,
    pub owner: String,
    /// `None` if nothing but its owner tells.
    pub is_built_by_dbt: Option<bool>,
    pub grantees: Vec<String>,
}

/// What a dbt project reads and builds.
#[derive(Debug, Default)]
pub struct Builds {
    pub nodes: Vec<BuiltNode>,
    /// Whether a model calls the `mask` macro for a mask that needs the key.
    pub reads_key: bool,
}

#[derive(Debug)]
pub struct BuiltNode {
    pub id: String,
    pub signature: String,
    /// Where dbt builds it, if that is in this place.
    pub path: Option<Path>,
    pub is_source: bool,
    /// Whether a build adds to rows that earlier code wrote.
    pub keeps_rows: bool,
    /// Its position in the inventory, if it is there.
    pub relation: Option<usize>,
    pub columns: Vec<ColumnId>,
    /// What it reads, through ephemeral models too.
    pub made_from: BTreeSet<Path>,
    /// For a view: the relations that it names, if they are all here, and the columns of the ephemeral models inside it.
    pub view: Option<(Vec<Path>, Vec<ColumnId>)>,
}

#[derive(Debug, Default)]
pub struct Relation {
    pub path: Path,
    pub kind: Kind,
    pub owner: String,
    /// The tables of which it is a partition or an heir, however indirectly.
    pub ancestors: Vec<usize>,
    /// Those that an insert draws from.
    pub sequences: Vec<Path>,
    /// Whether it decides by its reader which rows to give, as with row security.
    pub checks_reader: bool,
    /// With a grant on these columns of the system's, a reader lets a masked view ask the table's row security. Empty
    /// if it has none, or if a view could not apply it.
    pub row_ids: Vec<String>,
    /// For a view: the relations that it reads, but for masked views.
    pub made_from: Vec<usize>,
    /// Likewise, the columns that it names there.
    pub columns_read: Vec<(usize, String)>,
    pub descriptions: Descriptions,
    /// Whether `copy` made it, and nothing has replaced it since.
    pub is_copied: bool,
    /// For masks in place: the tables behind a view, if they are all known and all here.
    pub reads: Option<Vec<usize>>,
    /// The engine's own number for it, and for each of its columns. A rename changes neither.
    pub ids: Option<(u32, Vec<i16>)>,
    /// Whether someone has built on its masked view, or may have.
    pub has_view_in_use: bool,
    /// For a view: the relations whose masked views it reads.
    pub masked_views_read: Vec<usize>,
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
    /// The held columns that are to get their present class, each as `schema.table.column`.
    pub released: Vec<String>,
}

impl Inventory {
    pub fn nodes(&self) -> impl Iterator<Item = &BuiltNode> {
        self.dbt.iter().flat_map(|builds| &builds.nodes)
    }

    /// The relations that dbt builds here, whether or not it has yet.
    pub(crate) fn expected(&self) -> impl Iterator<Item = (&Path, TableName)> {
        let paths = self.nodes().filter_map(|node| node.path.as_ref());
        paths.map(|path| (path, TableName::in_schema(&self.database, &path.schema, &path.name)))
    }
}
