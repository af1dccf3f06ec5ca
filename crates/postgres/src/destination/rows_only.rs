//! Rows for tables that an application's migrations have made, in one transaction.

use bokashi_connector::rows::TableRows;
use bokashi_connector::sequences::{Counter, scant_room};
use bokashi_connector::{Monitor, Overwrite, Sink, SinkOptions, TableSchema, Written};
use bokashi_mask::Type;
use bokashi_policy::{Code, Problem, listed};
use serde::Deserialize;

use super::Site;
use super::import::fill;
use crate::catalog::{Catalog, Oid, Relation};
use crate::connect::{Conninfo, Session};
use crate::{ident, joined, literal};

pub(crate) struct RowsOnly<'a> {
    session: Session,
    options: SinkOptions<'a>,
    /// For each of the copy's tables, unless it keeps its own rows.
    targets: Vec<Option<Target>>,
    warnings: Vec<Problem>,
}

struct Target {
    oid: Oid,
    sql: String,
}

/// A foreign key or a trigger, as the statements that take it away and that bring it back.
#[derive(Deserialize)]
struct Obstacle {
    removal: String,
    restoration: String,
}

#[derive(Deserialize)]
struct Sequence {
    name: String,
    query: String,
    step: i64,
    min: i64,
    max: i64,
}

/// The source's schema, if the destination has it, and else the usual one.
fn counterpart<'r>(table: &TableSchema, relations: &'r [Relation]) -> Result<&'r Relation, Problem> {
    let [schema, name] = table.path("public");
    let schema = if relations.iter().any(|it| it.schema == schema) { schema } else { "public" };
    let found = relations.iter().find(|it| it.is_whole_table() && it.schema == schema && it.name == name);
    let lacking = match found {
        Some(it) => listed(table.columns.iter().map(|it| it.name.as_str()).filter(|name| it.column(name).is_none())),
        None => "the table".into(),
    };
    found.filter(|_| lacking.is_empty()).ok_or_else(|| {
        Code::UnmatchedName
            .error(format!("the destination lacks {lacking} of `{}`", table.name))
            .help("run the same migrations there as in the source, or leave the table out with `--only`")
    })
}

impl<'a> RowsOnly<'a> {
    pub fn plan(to: &Conninfo, options: SinkOptions<'a>) -> Result<RowsOnly<'a>, Problem> {
        let session = Session::open(to)?;
        let (relations, mut targets) = (Catalog::relations(&session, false)?, Vec::new());
        let (mut filled, mut ledgers) = (Vec::new(), Vec::new());
        for (table, _) in &options.tables {
            let relation = counterpart(table, &relations)?;
            let has_rows: bool = session.value(&format!("exists (select from {})", relation.sql()))?;
            // Its rows describe the destination's own schema.
            let is_ledger = has_rows && bokashi_connector::records_migrations(&relation.name);
            if is_ledger { &mut ledgers } else { &mut filled }.extend(has_rows.then_some(relation));
            targets.push((!is_ledger).then(|| Target { oid: relation.oid, sql: relation.sql() }));
        }
        if !filled.is_empty() && options.target.overwrite != Overwrite::Everything {
            return Err(Code::DestinationExists
                .error(format!("the copy would erase the rows of {}", listed(filled)))
                .help(format!("pass `--replace --destroy {}`, which empties only the copied tables", to.database())));
        }
        let warning = Code::NotCopied.warning(format!("these keep the destination's migrations: {}", listed(&ledgers)));
        Ok(RowsOnly { warnings: Vec::from_iter((!ledgers.is_empty()).then_some(warning)), session, options, targets })
    }

    /// Each goes on after the keys that have arrived.
    fn move_sequences(&self, oids: &str) -> Result<Option<Problem>, Problem> {
        let mut cramped = Vec::new();
        for Sequence { name, query, step, min, max } in
            self.session.rows(&include_str!("sql/sequences.sql").replace("OIDS", oids))?
        {
            let ask = |value: &str, rest: &str| self.session.value(&format!("{value} {rest}"));
            if let Some(resumption) =
                (Counter { step, min, max, position: None }).avoid(&[(query, Type::BIGINT)], ask)?
            {
                self.session.execute(&format!("select pg_catalog.setval({}, {})", literal(&name), resumption.after))?;
                cramped.extend(resumption.scant_room.map(|room| (name, room)));
            }
        }
        Ok(scant_room(&cramped))
    }
}

impl Sink for RowsOnly<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.session.server.to_string(); self.targets.len()]
    }

    fn warnings(&self) -> Vec<Problem> {
        self.warnings.clone()
    }

    fn write(self: Box<Self>, rows: &[Box<dyn TableRows + '_>], monitor: Monitor) -> Result<Written, Problem> {
        let (session, targets) = (&self.session, || self.targets.iter().flatten());
        let oids = format!("'{{{}}}'::oid[]", joined(targets().map(|it| it.oid)));
        session.execute("begin")?;
        // If the destination is the source by another name, the copy's own locks stop this.
        targets().try_for_each(|it| session.execute(&format!("lock table only {}", it.sql)))?;
        let obstacles: Vec<Obstacle> = session.rows(&include_str!("sql/obstacles.sql").replace("OIDS", &oids))?;
        session.execute(&String::from_iter(obstacles.iter().map(|it| it.removal.as_str())))?;
        let emptying = format!(
            "select string_agg(format('truncate %s%s;', case relkind when 'r' then 'only ' end, oid::regclass), '') from pg_class where oid = any({oids})"
        );
        session.execute(&session.value::<Option<String>>(&format!("({emptying})"))?.unwrap_or_default())?;
        let mut counts = Vec::new();
        for (((table, _), target), rows) in self.options.tables.iter().zip(&self.targets).zip(rows) {
            let columns = joined(table.columns.iter().map(|it| ident(it.name.as_str())));
            let statement = |it: &Target| format!("copy {} ({columns}) from stdin", it.sql);
            counts.push(
                target
                    .as_ref()
                    .map_or(Ok(0), |it| fill(session, (table, &statement(it)), &**rows, monitor.progress))?,
            );
        }
        session.execute(&String::from_iter(obstacles.iter().map(|it| it.restoration.as_str())))?;
        (monitor.final_check)()?;
        // No rollback undoes this, so it comes after the checks.
        let cramped = self.move_sequences(&oids)?;
        Site::transaction(session).run_scripts(self.options.target.after)?;
        session.execute("commit")?;
        Ok(Written::of(counts, Vec::from_iter(cramped)))
    }
}
