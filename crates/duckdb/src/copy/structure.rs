//! What a copy keeps of the source's structure, some of which can hold raw values.

use std::cell::RefCell;
use std::collections::HashSet;

use bokashi_mask::Mask;
use bokashi_policy::{Code, Problem, listed};

use super::destination::COPY;
use super::macros::Macro;
use super::{Source, scrub};
use crate::catalog::{Column, Constraint, Object, Relation};
use crate::tokens::{tokens, unquoted};
use crate::types::without_enums;
use crate::{ident, joined, qualified};
use bokashi_connector::copy::{CopyPlan, TableQuery};
use bokashi_connector::structure::{Changes, Definition, Scrubber, Subject};

pub(super) struct Structure<'a> {
    source: &'a Source,
    /// For each of the source's tables.
    pub selected: Vec<Option<TableQuery>>,
    /// For each of those, the columns that become NULL.
    pub severed: Vec<Vec<usize>>,
    /// Those whose labels the policy has cleared. `None` if it hides nothing.
    clear_enums: Option<HashSet<String>>,
    /// `None` if nothing is masked. It comes with its number for each table's first column.
    scrubber: Option<(Scrubber, Vec<usize>)>,
    changes: RefCell<Changes>,
}

fn has_text(sql: &str) -> bool {
    tokens(sql).any(|token| unquoted(token, "'").is_some_and(|text| !text.is_empty()))
}

impl<'a> Structure<'a> {
    pub fn of(source: &'a Source, plan: &CopyPlan, others: (&[Object], &[Macro])) -> Result<Structure<'a>, Problem> {
        let mut selected = Vec::from_iter(source.tables.iter().map(|_| None));
        for query in source.queries(plan)? {
            let table = query.table;
            selected[table] = Some(query);
        }
        let (mut clear, mut hidden) = (HashSet::new(), HashSet::new());
        for (table, query) in source.tables.iter().zip(&selected) {
            for (at, column) in table.stored_columns() {
                let is_clear = query.as_ref().is_some_and(|it| it.column_masks[at].mask == Mask::Keep);
                without_enums(&column.declared, |it| {
                    if is_clear { &mut clear } else { &mut hidden }.insert(it.to_owned())
                });
            }
        }
        let hides = !hidden.is_empty() || selected.iter().flatten().any(|it| it.provenance.tier != "raw");
        let is_masking = plan.tables.iter().any(|&table| plan.relations[table].provenance.is_masked());
        let scrubber = is_masking.then(|| scrub::scrubber(source, plan, others)).transpose()?;
        Ok(Structure {
            source,
            selected,
            severed: source.orphans(plan).severed,
            clear_enums: hides.then(|| &clear - &hidden),
            scrubber,
            changes: RefCell::default(),
        })
    }

    /// With text in place of each enum that may have raw labels.
    pub fn without_raw_enums(&self, sql: &str) -> String {
        without_enums(sql, |it| self.clear_enums.as_ref().is_none_or(|clear| clear.contains(it)))
    }

    /// The statement that creates `object`, without raw values.
    pub fn scrubbed(&self, definition: Definition, object: &str) -> String {
        let rewritten = self.scrubber.as_ref().and_then(|(scrubber, _)| scrubber.rewrite(definition));
        self.changes.borrow_mut().rewritten.extend(rewritten.is_some().then(|| object.into()));
        self.without_raw_enums(rewritten.as_ref().map_or(definition.sql, |it| &it.sql))
    }

    /// `on` is the table, and perhaps the column, that it is on.
    pub fn comment(
        &self,
        comment: &Option<String>,
        object: &str,
        on: Option<(usize, Option<usize>)>,
    ) -> Option<String> {
        let Some(((scrubber, first_columns), comment)) = self.scrubber.as_ref().zip(comment.as_ref()) else {
            return comment.clone();
        };
        let columns = Vec::from_iter(on.and_then(|(table, column)| Some(first_columns.get(table)? + column?)));
        let text =
            scrubber.comment(comment, &Subject { relations: Vec::from_iter(on.map(|(table, _)| table)), columns });
        self.changes.borrow_mut().rewritten.extend((text != *comment).then(|| format!("comment on {object}")));
        Some(text)
    }

    /// Whether the parent of a foreign key is in the copy.
    fn has_parent(&self, table: &Relation, key: &Constraint) -> bool {
        table.parents(&self.source.tables).any(|(it, parent)| std::ptr::eq(it, key) && self.selected[parent].is_some())
    }

    /// `None` if it cannot do without raw values: it spells some out, or tests for a form that the masked `rows` lack.
    fn check(&self, query: &TableQuery, rule: &Constraint, rows: &str) -> Option<String> {
        let (table, Some((scrubber, _))) = (&self.source.tables[query.table], &self.scrubber) else {
            return Some(rule.sql.clone());
        };
        let is_masked = |name: &String| table.position(name).is_some_and(|at| query.masks[at].is_some());
        let is_met = |sql: &String| {
            let broken = format!("from {rows} where not {}", self.without_raw_enums(sql.trim_start_matches("CHECK")));
            !(has_text(sql) && rule.columns.iter().any(is_masked))
                || matches!(self.source.session.value("count(*)", &broken), Ok(0))
        };
        let sql = match scrubber.rewrite(Definition { sql: &rule.sql, owners: &[query.table], ..Default::default() }) {
            None => Some(rule.sql.clone()),
            Some(rewritten) => (!rewritten.has_lifted_check).then_some(rewritten.sql),
        };
        let (sql, mut changes) = (sql.filter(is_met), self.changes.borrow_mut());
        match &sql {
            None => changes.lifted_checks.insert(format!("{table}({})", joined(&rule.columns))),
            Some(sql) => *sql != rule.sql && changes.rewritten.insert(format!("table {table}")),
        };
        sql
    }

    /// `rows` are its masked rows.
    pub fn create_table(&self, query: &TableQuery, rows: &str) -> String {
        let table = &self.source.tables[query.table];
        let column = |column: &Column| {
            let name = ident(&column.name);
            let expression = column.expression.as_ref();
            if let Some(expression) = expression.filter(|_| column.is_generated) {
                return format!("{name} as ({expression})");
            }
            let collation = column.collation.as_ref().map(|it| format!(" collate {it}")).unwrap_or_default();
            let default = expression.map(|it| format!(" default ({it})")).unwrap_or_default();
            let default = default.replace(
                &format!("nextval('{}.{}.", self.source.database, table.schema),
                &format!("nextval('{}.", table.schema),
            );
            format!(
                "{name} {}{collation}{default}{}",
                column.declared,
                if column.is_required { " not null" } else { "" }
            )
        };
        // The catalog has no SQL for a key into its own table.
        let rule = |rule: &Constraint| match &rule.parent {
            None if rule.kind == "CHECK" => self.check(query, rule, rows),
            None => Some(rule.sql.clone()),
            Some(parent) => {
                let [own, theirs] =
                    [&rule.columns, &rule.parent_columns].map(|it| joined(it.iter().map(|it| ident(it))));
                self.has_parent(table, rule).then(|| {
                    format!("foreign key ({own}) references {} ({theirs})", qualified([&table.schema, parent]))
                })
            }
        };
        let sql = format!("({})", joined(table.columns.iter().map(column)));
        let columns = self.scrubbed(
            Definition { sql: &sql, owners: &[query.table], ..Default::default() },
            &format!("table {table}"),
        );
        let rules = String::from_iter(
            table.constraints.iter().filter_map(rule).map(|it| format!(", {}", self.without_raw_enums(&it))),
        );
        format!("create table {} {}{rules})", table.path(COPY), columns.strip_suffix(')').unwrap_or(&columns))
    }

    pub fn warnings(&self) -> Vec<Problem> {
        let (mut retyped, mut keys) = (Vec::new(), Vec::new());
        for query in self.selected.iter().flatten() {
            let table = &self.source.tables[query.table];
            let name = |column: &Column| format!("{table}.{}", column.name);
            let is_retyped = |it: &&Column| self.without_raw_enums(&it.declared) != it.declared;
            retyped.extend(table.stored_columns().map(|(_, column)| column).filter(is_retyped).map(name));
            let loose = table.constraints.iter().filter(|it| it.parent.is_some() && !self.has_parent(table, it));
            keys.extend(loose.map(|key| format!("{table}({})", joined(&key.columns))));
        }
        let all = [
            ("copied as VARCHAR, since the labels of their enums may be raw values", retyped),
            ("copied without the foreign keys whose parents are left out", keys),
        ];
        let found = all.into_iter().filter(|(_, names)| !names.is_empty());
        found
            .map(|(what, names)| Code::NotCopied.warning(format!("{what}: {}", listed(names))))
            .chain(self.changes.borrow().warnings())
            .collect()
    }
}
