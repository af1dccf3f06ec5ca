//! A table's columns and keys, in terms that every engine shares.

use bokashi_mask::Type;
use bokashi_policy::{Name, TableName};

#[derive(Debug, Clone)]
pub struct TableSchema {
    pub name: TableName,
    pub columns: Vec<ColumnSchema>,
    pub unique_keys: Vec<UniqueKey>,
    pub foreign_keys: Vec<ForeignKey>,
    pub estimated_rows: f64,
}

#[derive(Debug, Clone)]
pub struct ColumnSchema {
    pub name: Name,
    pub ty: Type,
    /// Its exact type, if it comes from PostgreSQL or from a file that recorded one.
    pub postgres_type: Option<String>,
    pub is_required: bool,
    /// Whether its digests are taken of its lower case, since it holds `A` and `a` equal.
    pub ignores_case: bool,
    /// The columns from which a copy within the engine computes it afresh.
    pub generated_from: Vec<usize>,
}

/// A primary key, a unique index or an exclusion constraint. Columns go by their positions.
#[derive(Debug, Clone, Default)]
pub struct UniqueKey {
    pub name: String,
    /// Those in its expressions too.
    pub columns: Vec<usize>,
    pub is_primary: bool,
    pub has_expression: bool,
    /// Whether it forbids something other than equal values.
    pub is_exclusion: bool,
    pub is_partial: bool,
    pub nulls_collide: bool,
}

#[derive(Debug, Clone)]
pub struct ForeignKey {
    /// Its position among the tables that this one comes with.
    pub parent: usize,
    /// Each column's position here, and in the parent.
    pub columns: Vec<(usize, usize)>,
    /// Whether it is in force, and compares exactly.
    pub is_exact: bool,
}

impl TableSchema {
    pub fn new(name: TableName, columns: impl IntoIterator<Item = ColumnSchema>) -> TableSchema {
        let (unique_keys, foreign_keys) = Default::default();
        TableSchema { name, columns: columns.into_iter().collect(), unique_keys, foreign_keys, estimated_rows: 0.0 }
    }

    pub fn names(&self) -> Vec<Name> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// Its schema's name, or else the engine's default, and its own.
    pub fn path<'a>(&'a self, default_schema: &'a str) -> [&'a str; 2] {
        [self.name.schema.as_ref().map_or(default_schema, Name::as_str), self.name.table.as_str()]
    }

    /// The clauses of CREATE TABLE for its unique keys. `quote` spells a name.
    pub fn key_clauses(&self, quote: impl Fn(&str) -> String) -> Vec<String> {
        let clause = |key: &UniqueKey| {
            let kind = if key.is_primary { "primary key" } else { "unique" };
            format!("{kind} ({})", self.listed(key.columns.iter().copied(), &quote))
        };
        self.unique_keys.iter().map(clause).collect()
    }

    /// The clause for one of its foreign keys. `parent` comes with its name in SQL.
    pub fn reference_clause(
        &self,
        key: &ForeignKey,
        (parent, parent_sql): (&TableSchema, &str),
        quote: impl Fn(&str) -> String,
    ) -> String {
        let own = self.listed(key.columns.iter().map(|(own, _)| *own), &quote);
        let theirs = parent.listed(key.columns.iter().map(|(_, theirs)| *theirs), &quote);
        format!("foreign key ({own}) references {parent_sql} ({theirs})")
    }

    /// For a message.
    pub fn describe_key(&self, columns: impl Iterator<Item = usize>) -> String {
        format!("{}({})", self.name, self.listed(columns, str::to_owned))
    }

    pub fn describe_keys(&self) -> impl Iterator<Item = String> {
        let unique = self.unique_keys.iter().map(|key| self.describe_key(key.columns.iter().copied()));
        unique.chain(self.foreign_keys.iter().map(|key| self.describe_key(key.columns.iter().map(|(own, _)| *own))))
    }

    fn listed(&self, columns: impl Iterator<Item = usize>, quote: impl Fn(&str) -> String) -> String {
        crate::joined(columns.map(|at| quote(self.columns[at].name.as_str())))
    }
}

impl ColumnSchema {
    pub fn new(name: &str, ty: Type) -> ColumnSchema {
        let (postgres_type, is_required, ignores_case, generated_from) = Default::default();
        ColumnSchema { name: Name::new(name), ty, postgres_type, is_required, ignores_case, generated_from }
    }

    /// Whether its cells are JSON documents, or arrays that can be spelt as such.
    pub fn is_nested(&self) -> bool {
        is_nested(&self.ty)
    }

    /// The type that takes its cells in PostgreSQL. A folder's record keeps types by these names too.
    pub fn type_in_postgres(&self) -> String {
        self.postgres_type.clone().unwrap_or_else(|| postgres_type(&self.ty))
    }
}

fn is_nested(ty: &Type) -> bool {
    matches!(ty, Type::Array(_) | Type::Json) || matches!(ty, Type::Other(name) if name == "struct" || name == "map")
}

pub fn postgres_type(ty: &Type) -> String {
    match ty {
        nested if is_nested(nested) => "jsonb".into(),
        Type::Other(_) => "text".into(),
        Type::Integer { max: ..=0x7fff, .. } => "smallint".into(),
        Type::Integer { max: ..=0x7fff_ffff, .. } => "integer".into(),
        Type::Integer { .. } => "bigint".into(),
        Type::Double => "double precision".into(),
        Type::Binary => "bytea".into(),
        known => known.to_string(),
    }
}

/// The positions of so many tables, each after its `parents`. Those in a cycle, and their children, come last.
pub fn parents_first<P: Iterator<Item = usize>>(count: usize, parents: impl Fn(usize) -> P) -> Vec<usize> {
    let (mut order, mut is_placed) = (Vec::new(), vec![false; count]);
    loop {
        let before = order.len();
        for at in 0..count {
            if !is_placed[at] && parents(at).all(|parent| parent == at || is_placed[parent]) {
                is_placed[at] = true;
                order.push(at);
            }
        }
        if order.len() == before {
            order.extend((0..count).filter(|&at| !is_placed[at]));
            return order;
        }
    }
}
