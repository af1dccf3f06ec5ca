//! The relations, columns and keys of a database, in a fixed number of queries.

mod origins;

use std::collections::HashMap;

use bokashi_mask::Type;
use bokashi_policy::{ColumnId, Link, LinkKind};
use serde::Deserialize;

use crate::connect::{Failure, Session};
use crate::{USER_SCHEMA, qualified};

pub(super) type Oid = u32;

/// A table, view or foreign table.
#[derive(Debug, Deserialize)]
pub struct Relation {
    pub(super) oid: Oid,
    pub schema: String,
    pub name: String,
    /// `pg_class.relkind`.
    pub(super) kind: char,
    pub(super) is_partition: bool,
    /// Whether it is a materialized view that has been refreshed.
    pub(super) is_filled_view: bool,
    pub(super) parent_oids: Vec<Oid>,
    /// The numbers of the partition key's columns; 0 is an expression.
    pub(super) partition_key: Vec<i16>,
    pub bytes: u64,
    pub(super) estimated_rows: f64,
    pub(super) file: Option<Oid>,
    pub(super) is_readable: bool,
    pub(super) owner: String,
    pub(super) has_row_security: bool,
    /// Whether it is a view that reads with its reader's rights.
    pub(super) is_invoker: bool,
    pub(super) hides_rows: bool,
    /// Whether it is unlogged, and this is a standby.
    pub(super) is_only_on_primary: bool,
    pub(super) reads_foreign_rows: bool,
    /// For an extension's table: the `WHERE` clause, perhaps empty, that picks the user's rows.
    pub(super) extension_filter: Option<String>,
    #[serde(skip)]
    pub columns: Vec<Column>,
    /// Positions in the catalog.
    #[serde(skip)]
    pub(super) parents: Vec<usize>,
    #[serde(skip)]
    pub(super) children: Vec<usize>,
}

#[derive(Debug, Deserialize)]
pub struct Column {
    relation: Oid,
    pub(super) number: i16,
    pub name: String,
    pub is_generated: bool,
    /// The columns from which a generated one is computed.
    pub inputs: Vec<String>,
    pub(super) is_required: bool,
    /// With domains resolved, and without `[]`: a name in `pg_catalog`, or `citext`, or else as declared.
    base_type: String,
    /// The same as SQL.
    pub(super) element_sql: String,
    pub(super) is_built_in: bool,
    pub(super) is_array: bool,
    /// Whether binary COPY of it means the same on another server.
    pub(super) is_portable: bool,
    pub(super) labels: Option<Vec<String>>,
    pub(super) declared_type: String,
    /// As SQL.
    pub(super) collation: Option<String>,
    /// Whether its collation holds some different texts equal.
    pub(super) is_nondeterministic: bool,
}

#[derive(Debug, Deserialize)]
pub(super) struct ForeignKey {
    pub child: Oid,
    pub child_columns: Vec<String>,
    pub parent: Oid,
    pub parent_columns: Vec<String>,
    /// Those of the child's that no CHECK names, and no other key references.
    pub unconstrained_columns: Vec<String>,
    pub is_match_full: bool,
    pub is_valid: bool,
}

/// A unique index, or an exclusion constraint's.
#[derive(Debug, Deserialize)]
pub(super) struct UniqueIndex {
    pub relation: Oid,
    pub name: String,
    /// Those in its expressions too.
    pub columns: Vec<String>,
    pub is_primary: bool,
    pub is_exclusion: bool,
    pub has_expression: bool,
    pub is_partial: bool,
    pub nulls_collide: bool,
}

pub(super) struct Catalog {
    pub relations: Vec<Relation>,
    pub foreign_keys: Vec<ForeignKey>,
    pub unique_indexes: Vec<UniqueIndex>,
    positions: HashMap<Oid, usize>,
}

fn query(sql: &str) -> String {
    sql.replace("USER_SCHEMA", USER_SCHEMA)
}

pub(super) fn sequences_query() -> String {
    query(include_str!("sql/sequences.sql"))
}

fn positions_of(relations: &[Relation]) -> HashMap<Oid, usize> {
    relations.iter().enumerate().map(|(index, it)| (it.oid, index)).collect()
}

impl Catalog {
    /// With their columns. Measuring a table waits for whoever has locked it.
    pub fn relations(session: &Session, with_sizes: bool) -> Result<Vec<Relation>, Failure> {
        let mut relations: Vec<Relation> =
            session.rows(&query(include_str!("sql/relations.sql")).replace("WITH_SIZES", &with_sizes.to_string()))?;
        let positions = positions_of(&relations);
        for column in session.rows::<Column>(&query(include_str!("sql/columns.sql")))? {
            if let Some(&index) = positions.get(&column.relation) {
                relations[index].columns.push(column);
            }
        }
        Ok(relations)
    }

    /// Adds what ties these relations together.
    pub fn of(session: &Session, mut relations: Vec<Relation>) -> Result<Catalog, Failure> {
        let positions = positions_of(&relations);
        for child in 0..relations.len() {
            relations[child].parents =
                relations[child].parent_oids.iter().filter_map(|oid| positions.get(oid).copied()).collect();
            relations[child].parents.clone().into_iter().for_each(|parent| relations[parent].children.push(child));
        }
        let mut foreign_keys: Vec<ForeignKey> = session.rows(include_str!("sql/foreign_keys.sql"))?;
        foreign_keys.retain(|key| positions.contains_key(&key.child) && positions.contains_key(&key.parent));
        let mut unique_indexes: Vec<UniqueIndex> = session.rows(&query(include_str!("sql/unique_indexes.sql")))?;
        unique_indexes.retain(|index| positions.contains_key(&index.relation));
        Ok(Catalog { relations, foreign_keys, unique_indexes, positions })
    }

    /// Only for the OIDs in this catalog's own keys and indexes.
    pub fn position(&self, oid: Oid) -> usize {
        self.positions[&oid]
    }

    pub fn find(&self, oid: Oid) -> Option<usize> {
        self.positions.get(&oid).copied()
    }

    pub fn links(&self) -> Vec<Link> {
        let relations = &self.relations;
        let id = |table: usize, name: &str| Some(ColumnId { table, column: relations[table].column(name)? });
        let link = |kind, parent: Option<ColumnId>, child: Option<ColumnId>| {
            Some(Link { parent: parent?, child: child?, kind })
        };
        let mut links = Vec::new();
        for (child, relation) in relations.iter().enumerate() {
            for (&parent, column) in
                relation.parents.iter().flat_map(|parent| relation.columns.iter().map(move |it| (parent, it)))
            {
                links.extend(link(LinkKind::Inheritance, id(parent, &column.name), id(child, &column.name)));
            }
        }
        for key in &self.foreign_keys {
            let (parent, child) = (self.position(key.parent), self.position(key.child));
            let pairs = key.parent_columns.iter().zip(&key.child_columns);
            links.extend(
                pairs.filter_map(|(above, below)| link(LinkKind::ForeignKey, id(parent, above), id(child, below))),
            );
        }
        links
    }

    /// The relation, and all its partitions or children.
    pub fn family(&self, relation: usize) -> Vec<usize> {
        let mut family = vec![relation];
        let mut next = 0;
        while let Some(&member) = family.get(next) {
            family.extend(
                self.relations[member].children.iter().filter(|child| !family.contains(child)).collect::<Vec<_>>(),
            );
            next += 1;
        }
        family
    }

    /// The relation, its first parent, that one's, and so on.
    pub fn lineage(&self, relation: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(relation), |&child| self.relations[child].parents.first().copied())
    }

    /// All its parents, theirs, and so on.
    pub fn ancestors(&self, relation: usize) -> Vec<usize> {
        let (mut found, mut next) = (self.relations[relation].parents.clone(), 0);
        while let Some(&ancestor) = found.get(next) {
            let new = Vec::from_iter(self.relations[ancestor].parents.iter().filter(|it| !found.contains(it)));
            found.extend(new);
            next += 1;
        }
        found
    }

    /// Whether the column may decide in which partition a row of the relation lies.
    pub fn is_in_partition_key(&self, relation: usize, column: &str) -> bool {
        self.lineage(relation).map(|ancestor| &self.relations[ancestor]).any(|ancestor| {
            let is_in_key = |number| ancestor.partition_key.iter().any(|part| [0, number].contains(part));
            ancestor.column(column).is_some_and(|at| is_in_key(ancestor.columns[at].number))
        })
    }

    /// The table that a partition is part of, or else the relation itself.
    pub fn whole(&self, relation: usize) -> usize {
        self.lineage(relation).find(|&it| !self.relations[it].is_partition).unwrap_or(relation)
    }
}

impl Relation {
    /// Whether it has rows of its own.
    pub fn stores_rows(&self) -> bool {
        self.kind == 'r'
    }

    /// Whether it is a table, partitioned or not, and no partition.
    pub fn is_whole_table(&self) -> bool {
        matches!(self.kind, 'r' | 'p') && !self.is_partition
    }

    pub fn is_view(&self) -> bool {
        matches!(self.kind, 'v' | 'm')
    }

    /// All but the generated columns, which a copy's database computes afresh.
    pub fn stored_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.is_generated)
    }

    pub(crate) fn sql(&self) -> String {
        qualified(&self.schema, &self.name)
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }
}

impl std::fmt::Display for Relation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

impl Column {
    pub(super) fn may_name_large_object(&self) -> bool {
        self.base_type == "oid"
    }

    pub(super) fn is_ip_address(&self) -> bool {
        self.base_type == "inet"
    }

    pub(super) fn ignores_case(&self) -> bool {
        self.base_type == "citext"
    }

    /// Its own type, or its elements'.
    pub(super) fn element_type(&self) -> Type {
        let known = match self.base_type.as_str() {
            "citext" | "bpchar" => Some(Type::TEXT),
            _ if !self.is_built_in => None,
            // Precisions beyond 38 digits, and negative scales.
            name if name.starts_with("numeric") => Type::parse(name).or(Some(Type::Decimal(None))),
            name => Type::parse(name),
        };
        known.unwrap_or_else(|| Type::Other(self.base_type.clone()))
    }

    pub fn full_type(&self) -> Type {
        if self.is_array { Type::Array(self.element_type().into()) } else { self.element_type() }
    }

    /// Its type without domains, as SQL.
    pub(super) fn plain_type(&self) -> String {
        format!("{}{}", self.element_sql, if self.is_array { "[]" } else { "" })
    }

    /// A type that every database has, and that reads this column's text.
    pub fn standard_type(&self) -> String {
        // The reg* types name objects of their own database.
        let is_standard = self.is_built_in && !self.base_type.starts_with("reg");
        format!("{}{}", if is_standard { &self.base_type } else { "text" }, if self.is_array { "[]" } else { "" })
    }
}
