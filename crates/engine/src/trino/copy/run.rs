//! Runs a copy within a cluster: every table is built aside, and only then is any renamed in.

use std::sync::OnceLock;

use bokashi_mask::{Dialect, Type};
use bokashi_policy::{Problem, listed};

use super::Source;
use super::query::{Storage, masked, widened};
use crate::structure::{cells_in_comments, comment_without};
use crate::trino::catalog::{self, Table};
use crate::trino::{Address, ident, qualified};
use crate::warehouse::{CopyMark, Order, Replaced, Selection, Transfer, dropped};
use crate::{Overwrite, Progress, Provenance, digest};

/// These start the names of a table that is being built, and of one that is on its way out.
const NEW: &str = "bokashi_new_";
const OLD: &str = "bokashi_old_";

pub(super) fn is_aside(table: &Table) -> bool {
    table.name.starts_with(NEW) || table.name.starts_with(OLD)
}

pub(super) struct Run<'a> {
    source: &'a Source,
    to: Address,
    storage: Storage,
    selections: &'a [(Selection, Provenance)],
    has_schema: bool,
    present: Vec<Table>,
    /// Tables that an earlier copy wrote, and that the source no longer has.
    obsolete: Vec<String>,
    /// Known once the run has begun.
    abilities: OnceLock<Abilities>,
}

/// What the destination's connector, its metastore and this user's rights allow.
#[derive(Clone, Copy)]
struct Abilities {
    comments: bool,
    renames: bool,
}

impl<'a> Run<'a> {
    pub fn plan(source: &'a Source, to: &Address, order: &Order<'a>) -> Result<Run<'a>, Problem> {
        let (session, from) = (&source.session, &source.address);
        to.require_schema()?;
        if !from.is_same_cluster(to) || (to.user.is_some() && to.user != from.user) {
            return Err(Problem::error("a copy within Trino runs on one cluster, as one user")
                .help("name the same host, port and user on both sides"));
        }
        if (&from.catalog, &from.schema) == (&to.catalog, &to.schema) {
            return Err(Problem::error("the destination is the source").help("choose another"));
        }
        let connector = catalog::connector(session, &to.catalog)?;
        let storage = Storage { precisions: catalog::precisions(session, &to.catalog, &connector)?, connector };
        let has_schema = catalog::schemas(session, &to.catalog)?.contains(&to.schema);
        let present = if has_schema { Table::list(session, &to.catalog, &to.schema)? } else { Vec::new() };
        let (selections, obsolete, abilities) = (order.selections, Vec::new(), OnceLock::new());
        let mut run = Run { source, to: to.clone(), storage, selections, has_schema, present, obsolete, abilities };
        let replaced = run.replaced().map(|table| Replaced {
            name: table.to_string(),
            is_table: !table.is_view,
            is_copy: table.copy_mark().is_some(),
        });
        let checked = order.overwrite.check(&Vec::from_iter(replaced), run.present.iter().any(is_aside), &to.catalog);
        checked.map_err(|problem| problem.within(to))?;
        if order.is_whole && order.overwrite != Overwrite::Nothing {
            let is_ours = |table: &&Table| table.copy_mark().is_some_and(|mark| mark.from == run.origin());
            let is_gone = |table: &&Table| !source.tables.iter().any(|it| it.name == table.name);
            run.obsolete = run.present.iter().filter(is_ours).filter(is_gone).map(|it| it.name.clone()).collect();
        }
        let is_staying = |it: &&Table| !run.obsolete.contains(&it.name) && !run.names().any(|name| *name == it.name);
        let staying = run.present.iter().filter(is_staying).filter_map(|it| Some((it.to_string(), it.copy_mark()?)));
        order.check_beside(staying).map_err(|problem| problem.within(to))?;
        Ok(run)
    }

    fn origin(&self) -> String {
        qualified([&*self.source.address.catalog, &self.source.address.schema])
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.selections.iter().map(|(selection, _)| &self.source.tables[selection.table].name)
    }

    fn replaced(&self) -> impl Iterator<Item = &Table> {
        self.present.iter().filter(|table| self.names().any(|name| *name == table.name))
    }

    fn there(&self, name: &str) -> String {
        qualified([&*self.to.catalog, &self.to.schema, name])
    }

    /// Short enough for PostgreSQL, whatever the table's name is.
    fn aside(&self, prefix: &str, name: &str) -> String {
        self.there(&format!("{prefix}{}", digest(&format!("{}.{name}", self.source.run))))
    }

    fn discard(&self, table: &str) -> Result<(), Problem> {
        self.source.session.finish(&format!("drop table if exists {table}"))
    }

    /// Tries each step on an empty table, so that none fails after the rows have moved.
    fn probe(&self) -> Result<Abilities, Problem> {
        let (session, [table, renamed]) = (&self.source.session, [NEW, OLD].map(|prefix| self.aside(prefix, "")));
        session.finish(&format!("create table {table} as select 1 as probe with no data"))?;
        let comments = session.finish(&format!("comment on table {table} is 'probe'")).is_ok();
        let renames = session.finish(&format!("alter table {table} rename to {renamed}")).is_ok();
        self.discard(if renames { &renamed } else { &table })?;
        Ok(Abilities { comments, renames })
    }

    /// Gives the table that was `written` for the selection its record, if the destination takes comments.
    fn mark(&self, written: &str, (selection, provenance): &(Selection, Provenance)) -> Result<(), Problem> {
        if self.abilities.get().is_some_and(|it| !it.comments) {
            return Ok(());
        }
        let (session, table) = (&self.source.session, &self.source.tables[selection.table]);
        let (columns, checksum) = (table.columns_digest(), table.checksum(session, written, provenance)?);
        let (provenance, from) = (provenance.clone(), self.origin());
        let mark = CopyMark { provenance, from, table: self.there(&table.name), columns, checksum };
        // COMMENT takes a plain literal, and no expression.
        let comment = mark.added_to(self.comment(selection)?.as_deref()).replace('\'', "''");
        session.finish(&format!("comment on table {written} is '{comment}'")).map_err(|it| it.within(table))
    }

    /// The table's comment, without the values of its masked columns.
    fn comment(&self, selection: &Selection) -> Result<Option<String>, Problem> {
        let table = &self.source.tables[selection.table];
        let masked = table.columns.iter().zip(&selection.masks).filter(|(it, mask)| {
            mask.is_some() && !matches!(it.ty, Type::Array(_) | Type::Other(_) | Type::Binary | Type::Json)
        });
        let cells = masked.map(|(it, _)| format!("cast({} as varchar)", ident(&it.name)));
        let lines = CopyMark::other_lines(table.comment.as_deref());
        let Some(query) = cells_in_comments(Dialect::Trino, &table.sql(), cells, lines) else {
            return Ok(table.comment.clone());
        };
        let values = self.source.session.texts(&query)?;
        Ok(table.comment.as_ref().map(|text| comment_without(text, values.iter().map(|[it]| it.as_str()), false)))
    }

    /// Returns its number of rows.
    fn build(&self, planned @ (selection, _): &(Selection, Provenance)) -> Result<u64, Problem> {
        let table = &self.source.tables[selection.table];
        let cells = table.columns.iter().enumerate().map(|(at, column)| {
            format!(
                "{} as {}",
                widened(masked(selection, at, column), (&column.ty, column), &self.storage),
                ident(&column.name)
            )
        });
        let stage = self.aside(NEW, &table.name);
        let (session, query) = (&self.source.session, self.source.query(selection, cells));
        let written = session.texts(&format!("create table {stage} as {query}")).map_err(|it| it.within(table))?;
        self.mark(&stage, planned)?;
        Ok(written.first().and_then(|[rows]| rows.parse().ok()).unwrap_or_default())
    }

    /// No connector swaps two tables at once, so the name is missing for a moment.
    fn rename_in(&self, name: &str) -> Result<(), Problem> {
        let (new, old, target) = (self.aside(NEW, name), self.aside(OLD, name), self.there(name));
        let rename = |from: &str, to: &str| self.source.session.finish(&format!("alter table {from} rename to {to}"));
        if !self.present.iter().any(|table| table.name == name) {
            return rename(&new, &target);
        }
        rename(&target, &old)?;
        rename(&new, &target).inspect_err(|_| drop(rename(&old, &target)))?;
        self.discard(&old)
    }

    /// Not by CREATE OR REPLACE, after which the table's history would still show the rows that it had.
    fn copy_in(&self, name: &str, planned: &(Selection, Provenance)) -> Result<(), Problem> {
        let (new, target) = (self.aside(NEW, name), self.there(name));
        self.discard(&target)?;
        self.source.session.finish(&format!("create table {target} as select * from {new}"))?;
        self.mark(&target, planned)?;
        self.discard(&new)
    }
}

impl Transfer for Run<'_> {
    fn destinations(&self) -> Vec<(String, bool)> {
        self.names().map(|name| (format!("{}.{}.{name}", self.to.catalog, self.to.schema), false)).collect()
    }

    fn warnings(&self) -> Vec<Problem> {
        let replaced = listed(self.replaced().filter(|_| !["iceberg", "memory"].contains(&&*self.storage.connector)));
        let ungranted = (!replaced.is_empty()).then(|| {
            Problem::warning(format!("these are new tables, without any grants that the old ones had: {replaced}"))
                .help("give access to the whole schema, by Trino's rules or by default privileges")
        });
        let unmarked = self.abilities.get().filter(|it| !it.comments).map(|_| {
            Problem::warning(format!("{} takes no comments, so nothing marks these tables as a copy", self.to))
                .help(format!("to refresh them, pass `--replace --destroy {}`", self.to.catalog))
        });
        ungranted.into_iter().chain(unmarked).chain(dropped(&self.obsolete)).collect()
    }

    fn run(&self, _: Progress, final_check: crate::FinalCheck) -> Result<Vec<u64>, Problem> {
        let session = &self.source.session;
        if !self.has_schema {
            session
                .rows(&format!("create schema if not exists {}", qualified([&*self.to.catalog, &self.to.schema])))?;
        }
        let abilities = self.probe().map_err(|problem| problem.within(format!("cannot write to {}", self.to)))?;
        self.abilities.get_or_init(|| abilities);
        let built = session.each(self.selections, |selection| self.build(selection));
        let rows = built.and_then(|rows| final_check().map(|()| rows)).map_err(|problem| {
            // They hold only masked rows, and the next copy drops any that stay.
            drop(self.names().try_for_each(|name| self.discard(&self.aside(NEW, name))));
            problem.within("nothing was replaced")
        })?;
        // Until the last table is in place, one is left aside, by which a second run knows to go on.
        for name in self.present.iter().filter(|it| is_aside(it)).map(|it| &it.name).chain(&self.obsolete) {
            self.discard(&self.there(name)).map_err(|problem| problem.within(format!("cannot drop {name}")))?;
        }
        for (name, planned) in self.names().zip(self.selections) {
            let placed = if abilities.renames { self.rename_in(name) } else { self.copy_in(name, planned) };
            placed.map_err(|problem| {
                problem
                    .within(format!("cannot put {name} in place; the others are old or new, and a second run goes on"))
            })?;
        }
        Ok(rows)
    }
}
