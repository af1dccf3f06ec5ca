//! Runs a copy within a cluster: every table is built aside, and only then is any renamed in.

use bokashi_policy::{Problem, listed};

use super::Source;
use super::query::{masked, widened};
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
    connector: String,
    selections: &'a [(Selection, Provenance)],
    has_schema: bool,
    present: Vec<Table>,
    /// Tables that an earlier copy wrote, and that the source no longer has.
    obsolete: Vec<String>,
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
        let has_schema = catalog::schemas(session, &to.catalog)?.contains(&to.schema);
        let present = if has_schema { Table::list(session, &to.catalog, &to.schema)? } else { Vec::new() };
        let (selections, obsolete) = (order.selections, Vec::new());
        let mut run = Run { source, to: to.clone(), connector, selections, has_schema, present, obsolete };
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

    /// Returns its number of rows.
    fn build(&self, (selection, provenance): &(Selection, Provenance)) -> Result<u64, Problem> {
        let table = &self.source.tables[selection.table];
        let cells = table.columns.iter().enumerate().map(|(at, column)| {
            format!(
                "{} as {}",
                widened(masked(selection, at, column), &column.ty, &self.connector),
                ident(&column.name)
            )
        });
        let stage = self.aside(NEW, &table.name);
        let (session, query) = (&self.source.session, self.source.query(selection, cells));
        let written = session.texts(&format!("create table {stage} as {query}")).map_err(|it| it.within(table))?;
        let (columns, checksum) = (table.columns_digest(), table.checksum(session, &stage, provenance)?);
        let (provenance, from) = (provenance.clone(), self.origin());
        let mark = CopyMark { provenance, from, table: self.there(&table.name), columns, checksum };
        // COMMENT takes a plain literal, and no expression.
        let comment = mark.added_to(table.comment.as_deref()).replace('\'', "''");
        session.finish(&format!("comment on table {stage} is '{comment}'")).map_err(|it| it.within(table))?;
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
}

impl Transfer for Run<'_> {
    fn destinations(&self) -> Vec<(String, bool)> {
        self.names().map(|name| (format!("{}.{}.{name}", self.to.catalog, self.to.schema), false)).collect()
    }

    fn warnings(&self) -> Vec<Problem> {
        let replaced = listed(self.replaced().filter(|_| !["iceberg", "memory"].contains(&&*self.connector)));
        let ungranted = (!replaced.is_empty()).then(|| {
            Problem::warning(format!("these are new tables, without any grants that the old ones had: {replaced}"))
                .help("give access to the whole schema, by Trino's rules or by default privileges")
        });
        ungranted.into_iter().chain(dropped(&self.obsolete)).collect()
    }

    fn run(&self, _: Progress) -> Result<Vec<u64>, Problem> {
        let session = &self.source.session;
        if !self.has_schema {
            session
                .rows(&format!("create schema if not exists {}", qualified([&*self.to.catalog, &self.to.schema])))?;
        }
        let rows = session.each(self.selections, |selection| self.build(selection)).map_err(|problem| {
            // They hold only masked rows, and the next copy drops any that stay.
            drop(self.names().try_for_each(|name| self.discard(&self.aside(NEW, name))));
            problem.within("nothing was replaced")
        })?;
        // Until the last table is in place, one is left aside, by which a second run knows to go on.
        for name in self.present.iter().filter(|it| is_aside(it)).map(|it| &it.name).chain(&self.obsolete) {
            self.discard(&self.there(name)).map_err(|problem| problem.within(format!("cannot drop {name}")))?;
        }
        for name in self.names() {
            self.rename_in(name).map_err(|problem| {
                problem.within(format!("cannot rename in {name}; each table is old or new, and a second run goes on"))
            })?;
        }
        Ok(rows)
    }
}
