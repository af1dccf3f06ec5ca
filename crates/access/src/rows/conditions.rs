//! A condition's names, looked up in a place.

use bokashi_mask::{Dialect, Ident, Lookup, Named, Predicate};
use bokashi_policy::{Code, Name, Pattern, Problem, TablePattern};

use crate::{Model, Path};

/// `current_user` has a collation of its own, which no index on a text has.
pub const READER: &str = "(select cast(current_user as text) collate \"default\")";

fn quoted(name: &str) -> String {
    Dialect::Postgres.identifier(&Ident::exact(name)).to_string()
}

impl Model<'_> {
    /// Over the relation's own columns. `reader` is the SQL for `current_user`.
    pub fn condition_sql(&self, condition: &Predicate, relation: usize, reader: &str) -> Result<String, Problem> {
        self.condition_over(condition, &|at| self.column_sql(relation, &condition.columns[at]), reader)
    }

    pub(crate) fn condition_over(
        &self,
        condition: &Predicate,
        column: &dyn Fn(usize) -> Result<String, Problem>,
        reader: &str,
    ) -> Result<String, Problem> {
        condition.to_postgres(&|named| match named {
            Named::Column(at) => column(at),
            Named::Reader => Ok(reader.into()),
            Named::Table(lookup) => {
                self.mapping(lookup).map(|(it, _)| format!("{}.{}", quoted(&it.schema), quoted(&it.name)))
            }
            Named::Mapped(lookup, written) => match self.mapping(lookup)?.1 {
                Some(relation) => self.column_sql(relation, written),
                None => Ok(Dialect::Postgres.identifier(&Ident::typed(written)).to_string()),
            },
        })
    }

    fn column_sql(&self, relation: usize, written: &str) -> Result<String, Problem> {
        let table = &self.inventory.catalog.tables[relation];
        let missing = || {
            let problem = Code::UnmatchedName.error(format!("`{}` has no column `{written}`", table.name));
            problem.suggest(written, table.columns.iter().map(Name::as_str))
        };
        Ok(quoted(table.columns[Pattern::parse(written)?.find(&table.columns).ok_or_else(missing)?].as_str()))
    }

    /// With its position, unless dbt has yet to build it.
    pub(super) fn mapping(&self, lookup: &Lookup) -> Result<(&Path, Option<usize>), Problem> {
        let (pattern, inventory) = (TablePattern::parse(&lookup.table)?, &self.inventory);
        let here = (0..inventory.relations.len()).filter(|&it| pattern.matches(&inventory.catalog.tables[it].name));
        let mut found = Vec::from_iter(here.map(|it| (&inventory.relations[it].path, Some(it))));
        if found.is_empty() {
            found.extend(inventory.expected().filter(|(_, name)| pattern.matches(name)).map(|(path, _)| (path, None)));
        }
        if let [only] = found[..] {
            return Ok(only);
        }
        let names = Vec::from_iter(inventory.relations.iter().map(|it| it.path.to_string()));
        let problem = Code::UnmatchedName.error(format!("`{pattern}` does not name one table here"));
        Err(problem.suggest(&lookup.table, names.iter().map(String::as_str)))
    }
}
