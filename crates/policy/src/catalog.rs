//! What classification needs to know of a source: names, and which columns share values.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use unicode_normalization::UnicodeNormalization;

use crate::{RecordedClass, TagId};

/// The name of a database, schema, table or column.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Name {
    text: String,
    folded: String,
}

impl Name {
    pub fn new(text: impl Into<String>) -> Name {
        let text = text.into();
        Name { folded: fold(&text), text }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Without letter case and character width.
    pub fn folded(&self) -> &str {
        &self.folded
    }

    /// Also without spaces, `_` and `-`.
    pub(crate) fn unspaced(&self) -> String {
        unspaced(&self.folded)
    }
}

/// NFKC also joins the separate voicing marks that macOS puts in file names.
pub(crate) fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfkc().flat_map(char::to_lowercase).collect() }
}

pub(crate) fn unspaced(text: &str) -> String {
    text.replace([' ', '_', '-'], "")
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A part that is `None` is unknown, as for a file, and fits any pattern.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TableName {
    pub database: Option<Name>,
    pub schema: Option<Name>,
    pub table: Name,
    /// Other names of a file's table, in any schema: its name unsplit, since a dot may mean
    /// nothing, and for a sheet its workbook's.
    pub aliases: Vec<Name>,
}

impl TableName {
    pub fn in_schema(database: &str, schema: &str, table: &str) -> TableName {
        TableName {
            database: Some(Name::new(database)),
            schema: Some(Name::new(schema)),
            table: Name::new(table),
            aliases: Vec::new(),
        }
    }

    pub fn is_file(&self) -> bool {
        self.database.is_none()
    }

    /// `users` is that table in any schema; `raw.users` is in `raw`.
    pub fn of_file(stem: &str) -> TableName {
        let (schema, table, unsplit) = match stem.split('.').collect::<Vec<_>>()[..] {
            [schema, table] if !schema.is_empty() && !table.is_empty() => (Some(schema), table, Some(stem)),
            _ => (None, stem, None),
        };
        TableName {
            database: None,
            schema: schema.map(Name::new),
            table: Name::new(table),
            aliases: Vec::from_iter(unsplit.map(Name::new)),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.table),
            None => self.table.fmt(f),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Catalog {
    pub tables: Vec<Table>,
    pub links: Vec<Link>,
    /// Empty for a job that computes such columns afresh.
    pub derivations: Vec<(ColumnId, Origin)>,
    /// The names of the engine's own tags on columns.
    pub labels: Vec<(ColumnId, Name)>,
    /// What a dbt project says of columns. `None` is `clear`.
    pub declared: Vec<(ColumnId, Option<TagId>)>,
    /// A dbt project's nodes, through which tags flow even if the place lacks them. They are numbered after `tables`.
    pub nodes: Vec<Table>,
    /// The columns that the place itself holds to be personal: by dbt's last build, or in a copy's source by live masks.
    pub held: Vec<(ColumnId, RecordedClass)>,
    /// What dbt's hooks recorded of the columns of relations that keep their rows.
    pub recorded_sources: Vec<(ColumnId, RecordedSources)>,
    /// The tables that may have more columns than are known.
    pub partial: BTreeSet<usize>,
}

/// The columns that have ever gone into one, by `schema.table`. Names are in lower case.
pub type RecordedSources = BTreeMap<String, BTreeSet<String>>;

/// Where the values of a view's column, a model's or a generated one come from.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub sources: Vec<(ColumnId, Derivation)>,
    /// Why there may be other sources.
    pub unknown: Option<String>,
    /// Whether only a name suggests these sources, which is enough to mask a column and not to clear it.
    pub is_guess: bool,
    /// Whether the columns beside it may come from another row of the same table, as in a self-join.
    pub mixes_rows: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Derivation {
    /// The value itself, but for letter case and outer spaces: renamed, say, or picked from several.
    Copied,
    /// The value, after changes that only some masks survive.
    Changed(BTreeSet<Change>),
    /// The value, after these changes, in the dbt package's `mask` macro.
    Masked {
        tag: String,
        tier: String,
        changes: BTreeSet<Change>,
    },
    Computed,
    /// Jinja read it from the database and wrote it into the SQL, where no mask on the source reaches it.
    Fetched,
    /// It shows only whether the value is missing, or which rows share it.
    Tested,
    /// Only its number of values shows.
    Counted,
    /// Today's code does not read it, but it went into rows that are still there.
    Former,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// To the type of this name.
    Cast(String),
    /// Some rows have a constant, or something computed, in its place.
    Filled,
    /// It has lost separators, such as a phone number's hyphens.
    Stripped,
    /// To the start of its day, month or the like.
    Truncated,
}

impl Derivation {
    pub fn keeps_value(&self) -> bool {
        matches!(self, Derivation::Copied | Derivation::Changed(_))
    }
}

impl Origin {
    pub fn copy_of(source: ColumnId) -> Origin {
        Origin { sources: vec![(source, Derivation::Copied)], ..Origin::default() }
    }

    /// An expression that may read any of these.
    pub fn computed_from(sources: impl IntoIterator<Item = ColumnId>) -> Origin {
        Origin { sources: sources.into_iter().map(|id| (id, Derivation::Computed)).collect(), ..Origin::default() }
    }

    pub fn unknown(reason: &str) -> Origin {
        Origin { unknown: Some(reason.into()), ..Origin::default() }
    }

    /// The one column whose values it holds, and how they came.
    pub fn kept(&self) -> Option<&(ColumnId, Derivation)> {
        match &self.sources[..] {
            [only] if only.1.keeps_value() && self.unknown.is_none() => Some(only),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Table {
    pub name: TableName,
    /// Empty if the table was not opened.
    pub columns: Vec<Name>,
    /// The columns that the job computes afresh from the others, which need no rule.
    pub computed: Vec<usize>,
    /// Whether the job reads its rows. Only then must each column be classified.
    pub is_read: bool,
}

/// Positions in a catalog.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId {
    pub table: usize,
    pub column: usize,
}

/// Two columns that hold the same values.
#[derive(Debug, Clone, Copy)]
pub struct Link {
    pub parent: ColumnId,
    pub child: ColumnId,
    pub kind: LinkKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkKind {
    ForeignKey,
    /// A partition, or an inheriting table.
    Inheritance,
}

impl Catalog {
    /// One of `tables` or `nodes`.
    pub fn table(&self, index: usize) -> &Table {
        self.tables.get(index).unwrap_or_else(|| &self.nodes[index - self.tables.len()])
    }

    pub fn describe(&self, id: ColumnId) -> String {
        let table = self.table(id.table);
        format!("{}.{}", table.name, table.columns[id.column])
    }
}
