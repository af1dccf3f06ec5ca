//! Follows the SQL of a database's own views.

use std::collections::HashMap;

use bokashi_lineage::{Relation, Source, Tables, trace};
use bokashi_mask::Dialect;
use bokashi_policy::{ColumnId, Origin, Table};

pub struct ViewLineage<'a> {
    tables: &'a [Table],
    dialect: Dialect,
    /// By folded schema and name. `None` if two share those.
    positions: HashMap<[String; 2], Option<usize>>,
}

struct Reader<'a> {
    lineage: &'a ViewLineage<'a>,
    view: &'a Table,
}

impl<'a> ViewLineage<'a> {
    pub fn new(tables: &'a [Table], dialect: Dialect) -> ViewLineage<'a> {
        let mut positions = HashMap::new();
        for (index, Table { name, .. }) in tables.iter().enumerate() {
            let schema = name.schema.as_ref().map_or("", |it| it.as_str());
            let key = [schema, name.table.as_str()].map(str::to_lowercase);
            positions.entry(key).and_modify(|found| *found = None).or_insert(Some(index));
        }
        ViewLineage { tables, dialect, positions }
    }

    /// For each of the view's columns, unless it cannot be followed. The caller must know that the view calls no
    /// function that reads tables.
    pub fn origins(&self, view: usize, sql: &str) -> Vec<Option<Origin>> {
        let view = &self.tables[view];
        let traced = trace(sql, self.dialect, &Reader { lineage: self, view });
        let find = |Source { table, column: name }: &Source| {
            let named = self.tables[*table].columns.iter().enumerate().filter(|(_, own)| own.as_str() == &**name);
            named.map(|(column, _)| ColumnId { table: *table, column }).collect()
        };
        let is_whole = traced.has_known_order() && traced.columns.len() == view.columns.len();
        let origin = |at: usize| traced.columns.get(at).filter(|_| is_whole).map(|column| column.flow.origin(find));
        (0..view.columns.len()).map(|at| origin(at).filter(|origin| origin.unknown.is_none())).collect()
    }
}

impl Tables for Reader<'_> {
    fn find(&self, name: &[&str]) -> Option<Relation> {
        let own = &self.view.name;
        let key = match *name {
            // Snowflake looks in the view's schema. PostgreSQL leaves out only its own catalog's.
            [table] if self.lineage.dialect == Dialect::Snowflake => [own.schema.as_ref()?.as_str(), table],
            [schema, table] => [schema, table],
            [database, schema, table] if own.database.as_ref()?.as_str().eq_ignore_ascii_case(database) => {
                [schema, table]
            }
            _ => return None,
        };
        let table = (*self.lineage.positions.get(&key.map(str::to_lowercase))?)?;
        Some(Relation::of_table(table, self.lineage.tables[table].columns.iter().map(|it| it.as_str()), false))
    }

    fn trusts(&self, _: &str) -> bool {
        true
    }
}
