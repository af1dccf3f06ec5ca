//! What a database holds.

mod sequence;

use std::collections::HashSet;
use std::fmt;

use bokashi_mask::Type;
use bokashi_policy::{ColumnId, Link, LinkKind};
pub(crate) use sequence::Sequence;
use serde::Deserialize;

use super::connect::{Failure, Session};
use super::tokens::{names, outline, tokens};
use super::types::{to_text, type_of};
use super::{ident, joined, qualified};
use bokashi_connector::UniqueKey;
use bokashi_connector::copy::CopyMark;
use bokashi_connector::marks::Mark;

/// A table or a view.
#[derive(Deserialize)]
pub(super) struct Relation {
    pub kind: String,
    pub schema: String,
    pub name: String,
    pub comment: Option<String>,
    pub sql: String,
    /// An estimate.
    pub rows: u64,
    pub columns: Vec<Column>,
    pub constraints: Vec<Constraint>,
    pub indexes: Vec<Index>,
}

#[derive(Deserialize)]
pub(super) struct Column {
    pub name: String,
    pub declared: String,
    pub is_required: bool,
    /// Its default, or what generates it.
    pub expression: Option<String>,
    pub comment: Option<String>,
    #[serde(skip)]
    pub is_generated: bool,
    #[serde(skip)]
    pub collation: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Constraint {
    pub kind: String,
    pub name: String,
    pub sql: String,
    /// A CHECK's.
    pub expression: Option<String>,
    pub columns: Vec<String>,
    /// A foreign key's, which is in the same schema.
    pub parent: Option<String>,
    pub parent_columns: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Index {
    pub name: String,
    is_unique: bool,
    expressions: Vec<String>,
    pub sql: String,
    pub comment: Option<String>,
}

/// A schema, a sequence, a type or a macro.
#[derive(Deserialize)]
pub(super) struct Object {
    pub kind: String,
    pub schema: String,
    pub name: String,
    pub comment: Option<String>,
}

impl Object {
    pub fn all(session: &Session) -> Result<Vec<Object>, Failure> {
        session.values("it", include_str!("objects.sql"))
    }

    pub fn label(&self) -> String {
        format!("{} {}.{}", self.kind, self.schema, self.name)
    }
}

impl Column {
    /// The expression for its cells, as all engines spell them.
    pub fn as_text(&self) -> String {
        to_text(&ident(&self.name).to_string(), &self.ty())
    }

    pub fn ty(&self) -> Type {
        type_of(&self.declared)
    }

    pub fn ignores_case(&self) -> bool {
        self.collation.as_ref().is_some_and(|it| it.split('.').any(|part| part.eq_ignore_ascii_case("nocase")))
    }
}

impl Relation {
    pub fn all(session: &Session) -> Result<Vec<Relation>, Failure> {
        let mut relations: Vec<Relation> = session.values("it", include_str!("relations.sql"))?;
        // Only the table's SQL tells these two.
        for table in relations.iter_mut().filter(|it| it.is_table()) {
            for (column, entry) in table.columns.iter_mut().zip(outline(&table.sql)) {
                column.is_generated = entry.contains(" GENERATED ALWAYS");
                column.collation =
                    entry.split(" COLLATE ").nth(1).and_then(|it| it.split(' ').next()).map(String::from);
            }
        }
        // A key into its own table keeps the name that the table had before it was renamed.
        let names = HashSet::<_>::from_iter(relations.iter().map(|it| (it.schema.clone(), it.name.to_lowercase())));
        for table in &mut relations {
            for key in &mut table.constraints {
                let is_gone = |parent: &String| !names.contains(&(table.schema.clone(), parent.to_lowercase()));
                if key.parent.as_ref().is_some_and(|parent| key.sql.is_empty() || is_gone(parent)) {
                    key.parent = Some(table.name.clone());
                }
            }
        }
        Ok(relations)
    }

    pub fn is_table(&self) -> bool {
        self.kind == "table"
    }

    pub fn path(&self, database: &str) -> String {
        qualified([database, &self.schema, &self.name])
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// With their positions.
    pub fn stored_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.is_generated)
    }

    pub fn stored_names(&self) -> String {
        joined(self.stored_columns().map(|(_, column)| qualified([&column.name])))
    }

    pub fn named_in(&self, sql: &str) -> Vec<usize> {
        Vec::from_iter((0..self.columns.len()).filter(|&at| tokens(sql).any(|it| names(it, &self.columns[at].name))))
    }

    /// The stored columns from which a generated one is computed.
    pub fn inputs(&self, column: usize) -> Vec<usize> {
        let (mut found, mut next) = (vec![column], 0);
        while let Some(column) = found.get(next).map(|&at| &self.columns[at]) {
            let mut named = self.named_in(column.expression.as_deref().filter(|_| column.is_generated).unwrap_or(""));
            named.retain(|at| !found.contains(at));
            found.extend(named);
            next += 1;
        }
        found.into_iter().skip(1).filter(|&at| !self.columns[at].is_generated).collect()
    }

    pub fn unique_keys(&self) -> Vec<UniqueKey> {
        let keys = self.constraints.iter().filter(|it| ["PRIMARY KEY", "UNIQUE"].contains(&it.kind.as_str()));
        let keys = keys.map(|it| UniqueKey {
            name: it.name.clone(),
            columns: it.columns.iter().filter_map(|it| self.position(it)).collect(),
            is_primary: it.kind == "PRIMARY KEY",
            ..UniqueKey::default()
        });
        let indexes = self.indexes.iter().filter(|it| it.is_unique).map(|it| {
            let has_expression = it.expressions.iter().any(|it| it.starts_with('('));
            // The list has lost the quotes of a plain name.
            let columns =
                it.expressions.iter().flat_map(|it| self.position(it).map_or(self.named_in(it), |at| vec![at]));
            UniqueKey { name: it.name.clone(), columns: columns.collect(), has_expression, ..UniqueKey::default() }
        });
        keys.chain(indexes).collect()
    }

    /// Each foreign key whose parent is among the tables, with the parent's position.
    pub fn parents<'a>(&'a self, tables: &'a [Relation]) -> impl Iterator<Item = (&'a Constraint, usize)> {
        self.constraints.iter().filter_map(|key| {
            let name = key.parent.as_ref()?;
            Some((key, tables.iter().position(|it| it.schema == self.schema && it.name.eq_ignore_ascii_case(name))?))
        })
    }

    pub fn copy_mark(&self) -> Option<CopyMark> {
        CopyMark::read(self.comment.as_deref()).filter(|mark| mark.table == self.to_string())
    }

    pub fn columns_digest(&self) -> String {
        CopyMark::digest_of(self.columns.iter().map(|column| &column.name))
    }
}

impl Constraint {
    /// The positions of a foreign key's columns at its two ends.
    pub fn pairs(&self, child: &Relation, parent: &Relation) -> Vec<(usize, usize)> {
        let pairs = self.columns.iter().zip(&self.parent_columns);
        pairs.filter_map(|(below, above)| child.position(below).zip(parent.position(above))).collect()
    }
}

pub(super) fn links(tables: &[Relation]) -> Vec<Link> {
    let mut links = Vec::new();
    for (index, child) in tables.iter().enumerate() {
        for (key, parent) in child.parents(tables) {
            links.extend(key.pairs(child, &tables[parent]).into_iter().map(|(below, above)| Link {
                parent: ColumnId { table: parent, column: above },
                child: ColumnId { table: index, column: below },
                kind: LinkKind::ForeignKey,
            }));
        }
    }
    links
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}
