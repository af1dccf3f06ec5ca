//! A condition's names, looked up in a place.

use std::cell::RefCell;

use bokashi_mask::{Dialect, Ident, Lookup, Named, Predicate, Type};
use bokashi_policy::{Code, Name, Pattern, Problem, TablePattern};

use crate::{Model, Path};

/// The name with which the reader signed in. In a view, MySQL's `current_user` is the view's definer.
pub const MYSQL_READER: &str = "(convert(left(user(), char_length(user()) - locate('@', reverse(user()))) using utf8mb4) \
    collate utf8mb4_bin)";

/// By its position in a condition, each column's SQL and its type.
type Columns<'a> = (&'a dyn Fn(usize) -> Result<String, Problem>, &'a dyn Fn(usize) -> Option<Type>);

impl Model<'_> {
    /// Over the relation's own columns. `reader` is the role as which `verify` will ask.
    pub fn condition_sql(
        &self,
        condition: &Predicate,
        relation: usize,
        reader: Option<&str>,
    ) -> Result<String, Problem> {
        let type_of = |at: usize| {
            let types = self.inventory.column_types.get(relation)?;
            types.get(self.column_named(relation, &condition.columns[at]).ok()?).cloned()
        };
        self.typed_condition(condition, (&|at| self.column_sql(relation, &condition.columns[at]), &type_of), reader)
    }

    pub fn condition_over(
        &self,
        condition: &Predicate,
        column: &dyn Fn(usize) -> Result<String, Problem>,
        reader: Option<&str>,
    ) -> Result<String, Problem> {
        self.typed_condition(condition, (column, &|_| None), reader)
    }

    fn typed_condition(
        &self,
        condition: &Predicate,
        (column, type_of): Columns,
        reader: Option<&str>,
    ) -> Result<String, Problem> {
        let dialect = self.setting.platform.dialect;
        let spell = |named| match named {
            Named::Column(at) => column(at),
            Named::Reader => Ok(match reader {
                // There, a session keeps its user whichever role it takes.
                _ if dialect == Dialect::Snowflake => "current_user()".into(),
                // There, `verify` asks through logins of its own, which no row names.
                Some(_) if dialect == Dialect::Mysql => "'bokashi_verify'".into(),
                None if dialect == Dialect::Mysql => MYSQL_READER.into(),
                // It does so on Trino too, for a user whose name no header can carry.
                Some(name) if dialect == Dialect::Trino && !name.is_ascii() => "'bokashi_verify'".into(),
                Some(name) if dialect == Dialect::Trino => dialect.text(name).to_string(),
                None if dialect == Dialect::Trino => "current_user".into(),
                Some(name) => format!("cast({} as text)", dialect.text(name)),
                // `current_user` has a collation of its own, which no index on a text has.
                None => "(select cast(current_user as text) collate \"default\")".into(),
            }),
            Named::Table(lookup) => {
                let (Path { schema, name }, _) = self.mapping(lookup)?;
                let database =
                    Some(&self.inventory.database).filter(|_| [Dialect::Snowflake, Dialect::Trino].contains(&dialect));
                let parts = database.into_iter().chain([schema, name]).map(|it| Ident::exact(it));
                Ok(dialect.path(&Vec::from_iter(parts)).to_string())
            }
            Named::Mapped(lookup, written) => match self.mapping(lookup)?.1 {
                Some(relation) => self.column_sql(relation, written),
                None => Ok(dialect.identifier(&Ident::typed(written)).to_string()),
            },
        };
        condition.to_typed_sql(dialect, &spell, type_of)
    }

    /// The position of the column that a condition names so.
    pub fn column_named(&self, relation: usize, written: &str) -> Result<usize, Problem> {
        let table = &self.inventory.catalog.tables[relation];
        Pattern::parse(written)?.find(&table.columns).ok_or_else(|| {
            let problem = Code::UnmatchedName.error(format!("`{}` has no column `{written}`", table.name));
            problem.suggest(written, table.columns.iter().map(Name::as_str))
        })
    }

    fn column_sql(&self, relation: usize, written: &str) -> Result<String, Problem> {
        let name = &self.inventory.catalog.tables[relation].columns[self.column_named(relation, written)?];
        Ok(self.setting.platform.dialect.identifier(&Ident::exact(name.as_str())).to_string())
    }

    /// The condition's mapping tables, each with its position unless dbt has yet to build it.
    pub fn mappings(&self, condition: &Predicate) -> Vec<(&Path, Option<usize>)> {
        let found = RefCell::new(Vec::new());
        let note = |named| {
            if let Named::Table(lookup) = named {
                found.borrow_mut().extend(self.mapping(lookup));
            }
            Ok::<_, ()>(String::new())
        };
        drop(condition.to_sql(self.setting.platform.dialect, &note));
        found.into_inner()
    }

    /// With its position, unless dbt has yet to build it.
    pub fn mapping(&self, lookup: &Lookup) -> Result<(&Path, Option<usize>), Problem> {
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
