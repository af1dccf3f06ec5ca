//! A database and a role that exist only while the probes run, and hold only made-up values.

use std::collections::BTreeMap;

use bokashi_connector::key;
use bokashi_mask::{CellMasker, Conventions, Mask};
use bokashi_policy::{Code, Problem};
use regex::Regex;
use serde_json::json;

use super::script::{Checked, Step};
use crate::admin_schema::AdminSchema;
use crate::catalog::Column;
use crate::connect::{Failure, Row, Session, Upload};
use crate::javascript::Script;
use crate::{ident, in_utc, literal, masks, qualified};

pub(super) struct Scratch<'a> {
    session: &'a Session,
    /// The scratch one.
    pub home: AdminSchema,
    reader: String,
    names: BTreeMap<String, String>,
    /// The statements that drop it all, the last first.
    dropping: Vec<String>,
}

#[derive(Clone)]
pub(super) enum Shortfall {
    Failed(String),
    /// A privilege or a warehouse is lacking, so nothing was learnt.
    Untried(String),
}

impl From<Failure> for Shortfall {
    fn from(failure: Failure) -> Shortfall {
        let is_untried =
            failure.is_denied() || failure.lacks_warehouse() || failure.is_pinned() || !failure.is_refusal();
        if is_untried { Shortfall::Untried(failure.in_full()) } else { Shortfall::Failed(failure.in_full()) }
    }
}

impl<'a> Scratch<'a> {
    /// A role that may create no database gets schemas in that of `home`.
    pub fn open(session: &'a Session, home: &AdminSchema) -> Result<Scratch<'a>, Problem> {
        let name = format!("BOKASHI_DOCTOR_{}", key::drawn()?.fingerprint()[..8].to_uppercase());
        let [private, data, guarded, reader, lent] =
            ["PRIVATE", "DATA", "GUARDED", "READER", "LENT"].map(|it| format!("{name}_{it}"));
        let own = AdminSchema { database: name.clone(), schema: name.clone(), private, ..home.clone() };
        let mut scratch =
            Scratch { session, home: own, reader: reader.clone(), names: BTreeMap::new(), dropping: Vec::new() };
        let refused = |need: &str| {
            let (role, need) = (session.role.clone(), need.to_owned());
            move |failure: Failure| match failure.is_denied() {
                true => Code::PermissionDenied
                    .error(format!("`{role}` may not {need}, and the probes need a scratch one"))
                    .help(format!("grant {need} on account to role {}", ident(&role))),
                false => failure.into(),
            }
        };
        match scratch.create("database", &name) {
            Err(failure) if failure.is_denied() && !home.schema.is_empty() => {
                scratch.home.database = home.database.clone()
            }
            outcome => outcome.map_err(refused("create database"))?,
        }
        let database = scratch.home.database.clone();
        let schema = |name: &str| qualified([&*database, name]);
        let names = [
            ("database", ident(&database).to_string()),
            ("home", scratch.home.sql()),
            ("private", scratch.home.private_sql()),
            ("data", schema(&data)),
            ("guarded", schema(&guarded)),
            ("keyed", format!("{}.KEYED", schema(&data))),
            ("data_name", data),
            ("guarded_name", guarded),
            ("reader", reader.clone()),
            ("lent", lent),
            ("warehouse", ident(session.warehouse.as_deref().unwrap_or_default()).to_string()),
        ];
        scratch.names = names.map(|(name, sql)| (name.into(), sql)).into();
        for name in ["{home}", "{private}", "{data}"] {
            scratch.create("schema", &scratch.filled(name)).map_err(refused("create database"))?;
        }
        scratch.dropping.push(scratch.filled("drop schema if exists {guarded}"));
        scratch.create("role", &reader).map_err(refused("create role"))?;
        session.execute(&format!("grant role {reader} to role {}", ident(&session.role)))?;
        for object in ["database {database}", "schema {home}", "schema {data}"] {
            session.execute(&scratch.filled(&format!("grant usage on {object} to role {reader}")))?;
        }
        // Without it, the probes that need one say so.
        drop(session.execute(&scratch.filled("grant usage on warehouse {warehouse} to role {reader}")));
        Ok(scratch)
    }

    fn create(&mut self, kind: &str, name: &str) -> Result<(), Failure> {
        self.session.execute_once(&format!(
            "create {kind} {name} comment = 'bokashi doctor made this, and it may be dropped'"
        ))?;
        self.dropping.push(format!("drop {kind} if exists {name}"));
        Ok(())
    }

    /// Gives the statements that failed.
    pub fn close(&mut self) -> Vec<String> {
        // A policy that is on a tag keeps its schema from being dropped.
        for policy in ["NUMBERS", "TEXTS"].into_iter().filter(|_| !self.home.is_standard) {
            drop(
                self.session
                    .execute(&self.filled(&format!("alter tag {{home}}.GUARD unset masking policy {{home}}.{policy}"))),
            );
        }
        let all = std::mem::take(&mut self.dropping).into_iter().rev();
        all.filter(|statement| self.session.execute(statement).is_err()).collect()
    }

    fn filled(&self, text: &str) -> String {
        self.names.iter().fold(text.into(), |text, (name, sql)| text.replace(&format!("{{{name}}}"), sql))
    }

    pub fn has_policies(&self) -> Result<bool, Failure> {
        match self.session.execute(&self.filled("create masking policy {home}.EDITION as (v date) returns date -> v")) {
            Err(failure) if failure.message.contains("Unsupported feature") => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Stores a key and masks a value with it, both as `apply` does.
    pub fn add_keyed_column(&mut self) -> Result<(), Shortfall> {
        const RAW: &str = "made-up";
        let failed = |problem: Problem| Shortfall::Failed(problem.message);
        let (key, mask, column) =
            (key::drawn().map_err(failed)?, Mask::Hash { length: 16, fold: false }, Column::text());
        self.home.store_key(self.session, Some(&key)).map_err(failed)?;
        let masked =
            masks::expression(&self.home, &mask, (&column, "V"), &[]).map_err(|it| Shortfall::Failed(it.reason))?;
        let own = CellMasker::new(&mask, None, &key, Conventions::default())
            .ok()
            .and_then(|it| it.mask(&[Some(RAW)], &[]).ok());
        let digest = own.and_then(|cells| Some(cells.iter().next()??.to_owned())).unwrap_or_default();
        self.names.extend([("key".into(), key.expose().into()), ("digest".into(), digest)]);
        let raw = format!("select cast('{RAW}' as varchar) as v");
        let statements = match self.home.is_standard {
            true => [
                format!("create table {{private}}.RAW as {raw}"),
                format!("create secure view {{keyed}} as select {masked} as v from {{private}}.RAW"),
                "grant select on view {keyed} to role {reader}".into(),
            ]
            .to_vec(),
            false => vec![
                format!("create table {{keyed}} as {raw}"),
                format!(
                    "create masking policy {{home}}.KEYED as (v varchar) returns varchar ->\ncase when {} then v else {masked} end",
                    crate::holds_role(&self.session.role)
                ),
                "alter table {keyed} modify column v set masking policy {home}.KEYED".into(),
                "grant select on table {keyed} to role {reader}".into(),
            ],
        };
        Ok(statements.iter().try_for_each(|it| self.session.execute(&self.filled(it)))?)
    }

    pub fn upload(&self) -> Result<(), Shortfall> {
        let table = self.filled("{home}.UPLOADED");
        self.session.execute(&format!("create table {table} (a varchar)"))?;
        let mut upload = Upload::open(self.session, [&self.home.database, &self.home.schema])?;
        upload
            .add("[\"見本\"]\n".as_bytes())
            .and_then(|()| upload.copy_into(&table, "cast(get($1, 0) as varchar)"))
            .map_err(|it| Shortfall::Failed(it.in_full()))?;
        let has_arrived = self.session.value(&format!("select a from {table}"))?.as_deref() == Some("見本");
        has_arrived.then_some(()).ok_or(Shortfall::Failed("the file's row did not arrive".into()))
    }

    pub fn run(&mut self, steps: &[Step], finally: &[String]) -> Result<(), Shortfall> {
        let outcome = steps.iter().map(|step| self.step(&step.checked())).find(|it| !matches!(it, Ok(true)));
        finally.iter().for_each(|statement| drop(self.session.execute(&self.filled(statement))));
        outcome.transpose().map(drop)
    }

    fn answer(&self, step: &Checked) -> Result<Vec<Row>, Failure> {
        let (session, mut sql) = (self.session, self.filled(&step.sql));
        if let Some(code) = &step.procedure {
            let plan = json!({ "now": format!("select {}", in_utc("current_timestamp()")) });
            let script = Script { plan, code: self.filled(code), has_owner_s_rights: true };
            let grant = self.filled("grant usage on procedure {home}.PROBE() to role {reader}");
            script
                .definition(&self.home, ("PROBE", ""), "")
                .iter()
                .chain([&grant])
                .try_for_each(|it| session.execute(it))?;
            sql = self.filled("call {home}.PROBE()");
        }
        let ask = || {
            let mut rows = Vec::from_iter(
                session.each(&vec![(); step.at_once.max(1)], |()| session.cells(&sql))?.into_iter().flatten(),
            );
            let firsts = Vec::from_iter(rows.iter().filter_map(|row| row.0.first()?.clone()));
            for (query, cell) in step.for_each.iter().flat_map(|query| firsts.iter().map(move |cell| (query, cell))) {
                rows.extend(session.cells(&query.replace("'{cell}'", &literal(cell).to_string())).unwrap_or_default());
            }
            Ok(rows)
        };
        if step.as_reader || step.procedure.is_some() { session.in_role(&self.reader, ask) } else { ask() }
    }

    /// Says whether the probe goes on.
    fn step(&mut self, step: &Checked) -> Result<bool, Shortfall> {
        let failed = |found: String| Err(Shortfall::Failed(found));
        let start = Vec::from_iter(step.sql.split_whitespace().take(2)).join(" ");
        let rows = match (self.answer(step), step.fails) {
            (Err(failure), Some(refusal)) if refusal.is(&failure) && !failure.is_pinned() => return Ok(true),
            (Err(failure), _)
                if step.may_fail && failure.is_refusal() && !failure.lacks_warehouse() && !failure.is_pinned() =>
            {
                return Ok(false);
            }
            // These errors arise from a row, and not from the statement.
            (Err(failure), _)
                if let Some(value) = &step.fails_without
                    && failure.code.starts_with('1') =>
            {
                return if failure.in_full().contains(value) {
                    failed("the error quotes the value".into())
                } else {
                    Ok(true)
                };
            }
            (Ok(_), None) if step.fails_without.is_some() => return failed(format!("`{start}` did not fail")),
            (Ok(_), Some(_)) => return failed(format!("`{start}` was not refused")),
            (answer, _) => answer?,
        };
        let first = rows.first().and_then(|row| row.0.first()?.clone()).unwrap_or("NULL".into());
        let cells = || rows.iter().flat_map(|row| row.0.iter().flatten());
        let forbidden = step
            .lacks
            .as_ref()
            .map(|it| Regex::new(&self.filled(it)))
            .transpose()
            .map_err(|it| Shortfall::Untried(it.to_string()))?;
        if let Some(wanted) = step.gives.as_ref().map(|it| self.filled(it)).filter(|it| *it != first) {
            failed(format!("it gave {first:.100}, and not {wanted}"))
        } else if step.rows.is_some_and(|wanted| wanted != rows.len()) {
            failed(format!("it gave {} rows", rows.len()))
        } else if step.has.as_ref().is_some_and(|wanted| !cells().any(|it| it.contains(wanted))) {
            failed(format!("the answer to `{start}` lacks it"))
        } else if forbidden.is_some_and(|pattern| cells().any(|it| pattern.is_match(it))) {
            failed(format!("the answer to `{start}` shows it"))
        } else {
            self.names.extend(step.keep.clone().map(|name| (name, first)));
            Ok(true)
        }
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        self.close();
    }
}
