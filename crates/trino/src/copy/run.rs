//! A copy within a cluster: one CREATE TABLE AS for each table.

use bokashi_connector::copy::{CopyMark, CopyPlan, KeptTable, TableQuery};
use bokashi_connector::structure::{cells_in_comments, comment_without};
use bokashi_connector::{Monitor, Transfer, Written};
use bokashi_mask::{Dialect, Type};
use bokashi_policy::{Code, Problem};

use super::Source;
use super::query::masked;
use crate::destination::{Destination, Incoming};
use crate::storage::widened;
use crate::{Address, ident, qualified};

pub(super) struct Run<'a> {
    source: &'a Source,
    queries: Vec<TableQuery>,
    destination: Destination,
}

impl<'a> Run<'a> {
    pub fn plan(source: &'a Source, plan: &CopyPlan, to: &Address) -> Result<Run<'a>, Problem> {
        let from = &source.address;
        to.require_schema()?;
        if !from.is_same_cluster(to) || (to.user.is_some() && to.user != from.user) {
            return Err(Code::Unsupported
                .error("a copy within Trino runs on one cluster, as one user")
                .help("name the same host, port and user on both sides"));
        }
        if (&from.catalog, &from.schema) == (&to.catalog, &to.schema) {
            return Err(Code::UnsafeDestination.error("the destination is the source").help("choose another"));
        }
        let names = plan.tables.iter().map(|&table| source.tables[table].name.clone()).collect();
        let origin = qualified([&*from.catalog, &from.schema]);
        let destination = Destination::open(&source.session, to, plan.target, (origin, names))?;
        Ok(Run { source, queries: source.queries(plan)?, destination })
    }

    /// The table's comment, without the values of its masked columns.
    fn comment(&self, query: &TableQuery) -> Result<Option<String>, Problem> {
        let table = &self.source.tables[query.table];
        let masked = table.columns.iter().zip(&query.masks).filter(|(it, mask)| {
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

    fn build(&self, query: &TableQuery, stage: &str) -> Result<Incoming, Problem> {
        let table = &self.source.tables[query.table];
        let cells = table.columns.iter().enumerate().map(|(at, column)| {
            let value = widened(masked(query, at, column), (&column.ty, column), &self.destination.storage);
            format!("{value} as {}", ident(&column.name))
        });
        let create = format!("create table {stage} as {}", self.source.query(query, cells));
        let written = self.source.session.texts(&create).map_err(|problem| problem.within(table))?;
        Ok(Incoming {
            rows: written.first().and_then(|[rows]| rows.parse().ok()).unwrap_or_default(),
            columns: table.columns.clone(),
            comment: self.comment(query)?,
            provenance: query.provenance.clone(),
        })
    }
}

impl Transfer for Run<'_> {
    fn places(&self) -> Vec<String> {
        self.destination.places()
    }

    fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        Ok(self.destination.kept.clone())
    }

    fn warnings(&self) -> Vec<Problem> {
        self.destination.warnings()
    }

    fn run(self: Box<Self>, monitor: Monitor) -> Result<Written, Problem> {
        let session = &self.source.session;
        self.source.provide_key()?;
        self.destination.write(session, monitor, |stages| {
            session.each(&Vec::from_iter(self.queries.iter().zip(stages)), |(query, stage)| self.build(query, stage))
        })
    }
}
