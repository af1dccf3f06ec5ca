//! The columns that `--column` asks about.

use std::collections::BTreeSet;

use bokashi_access::Model;
use bokashi_policy::{Code, Pattern, Problem, TablePattern};

pub(super) struct AskedColumns<'a> {
    written: &'a str,
    tables: TablePattern,
    name: Pattern,
}

impl<'a> AskedColumns<'a> {
    pub fn parse(written: &'a str) -> Result<AskedColumns<'a>, Problem> {
        let is_unquoted = |dot: &usize| written[*dot..].matches('`').count().is_multiple_of(2);
        let dot = written.rmatch_indices('.').map(|(at, _)| at).find(is_unquoted);
        let (tables, name) = dot.map_or(("*", written), |dot| (&written[..dot], &written[dot + 1..]));
        Ok(AskedColumns { written, name: Pattern::parse(name)?, tables: TablePattern::parse(tables)? })
    }

    /// Without a place, every rule that may cover such a column answers for it.
    pub fn has(&self, model: &Model, relation: usize, column: usize) -> bool {
        let table = &model.inventory.catalog.tables[relation];
        (self.tables.matches(&table.name) && self.name.matches(&table.columns[column]))
            || model.stands_for(relation, column, &self.tables, &self.name)
    }

    pub fn require_among(&self, model: &Model, relations: &[usize]) -> Result<(), Problem> {
        let known = || relations.iter().flat_map(|&it| (0..model.classes[it].len()).map(move |column| (it, column)));
        if known().any(|(relation, column)| self.has(model, relation, column)) {
            return Ok(());
        }
        let spell = |(relation, column): (usize, usize)| {
            let table = &model.inventory.catalog.tables[relation];
            let column = &table.columns[column];
            if self.written.contains('.') { format!("{}.{column}", table.name) } else { column.to_string() }
        };
        let names: BTreeSet<String> = known().map(spell).collect();
        Err(Code::InvalidArgument
            .error(format!("`--column {}` matches no governed column", self.written))
            .suggest(self.written, names.iter().map(String::as_str)))
    }
}
