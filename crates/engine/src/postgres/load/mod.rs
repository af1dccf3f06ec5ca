//! Loads. Rows go by COPY into a temporary table that the caller can only fill, and a function merges them.

mod install;

use std::borrow::Cow;
use std::io::Write;

use bokashi_policy::access::{LOAD_SCHEMA, Path, Platform};
use bokashi_policy::{Load, Name, Problem, Severity, Signs, TableName, Whereabouts, column_named};
pub(super) use install::Installed;
use install::Terms;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::catalog::{Catalog, Relation};
use super::connect::{Failure, Session};
use super::destination::Marker;
use super::escapes::escape;
use super::{Conninfo, LONGEST_NAME, column_type, literal, qualified};
use crate::load::{self, Attempt, Entry, Field, Fill, Form, Mode, Spelling, Verdict};

/// A time without a zone is read as `psql` would read it. The wait is for another load.
const BEGIN: &str =
    "begin isolation level read committed; set local timezone to default; set local lock_timeout = '30min'";

/// A connection through which loads run.
pub struct Loads {
    session: Session,
}

pub struct Loader<'a> {
    session: &'a Session,
    name: &'a str,
    rules: &'a Load,
    is_dry: bool,
    columns: std::cell::RefCell<Vec<String>>,
}

#[derive(Deserialize)]
struct Refusal {
    refused: String,
    rule: Option<String>,
}

impl Loads {
    pub fn open(info: &Conninfo) -> Result<Loads, Problem> {
        let session = Session::open(info)?;
        session.execute("set search_path = pg_catalog, pg_temp")?;
        Ok(Loads { session })
    }

    /// Those that this login may run.
    pub fn names(&self) -> Result<Vec<String>, Problem> {
        let functions = Installed::read(&self.session)?.functions.into_iter();
        Ok(functions.filter(|it| it.is_callable).map(|it| it.name).collect())
    }

    /// The latest attempts, the last first.
    pub fn history(&self, name: &str) -> Result<Vec<Entry>, Problem> {
        call(&self.session, name, json!({ "action": "history" }))
    }

    pub fn loader<'a>(&'a self, name: &'a str, rules: &'a Load, is_dry: bool) -> Loader<'a> {
        Loader { session: &self.session, name, rules, is_dry, columns: Default::default() }
    }
}

/// `columns` are the table's, if it exists.
fn terms(name: &str, rules: &Load, table: &Path, columns: Option<&[Name]>) -> Result<Terms, Problem> {
    let column = |written: &String| match columns {
        None => Ok((Platform::default().new_name)(written)),
        Some(columns) => {
            column_named(&Name::new(written), columns.iter()).map(|at| columns[at].to_string()).ok_or_else(|| {
                Problem::error(format!("the load's key `{written}` is no column of `{table}`"))
                    .suggest(written, columns.iter().map(Name::as_str))
            })
        }
    };
    Ok(Terms {
        load: name.into(),
        schema: table.schema.clone(),
        table: table.name.clone(),
        key: rules.key.iter().map(column).collect::<Result<_, _>>()?,
        create: rules.create,
        signs: Default::default(),
    })
}

fn call<T: DeserializeOwned>(session: &Session, name: &str, request: Json) -> Result<T, Problem> {
    let answer: Json =
        session.value(&format!("{}({}::jsonb)", qualified(LOAD_SCHEMA, name), literal(&request.to_string())))?;
    match Refusal::deserialize(&answer) {
        Ok(refusal) => Err(refusal.explain()),
        Err(_) => T::deserialize(&answer).map_err(|_| outdated(name)),
    }
}

fn outdated(name: &str) -> Problem {
    Problem::error(format!("the database does not have the load `{name}` as the policy does"))
        .help("run `bokashi apply`")
}

impl Refusal {
    fn explain(self) -> Problem {
        let rule = self.rule.map(|rule| format!(" `{rule}`")).unwrap_or_default();
        let (cause, help) = match self.refused.as_str() {
            "23505" | "23P01" => {
                (format!("a row repeats a value that the rule{rule} keeps unique"), "correct the file")
            }
            "23503" => (format!("a row refers to nothing, against the rule{rule}"), "load what it refers to first"),
            "partial" => (format!("the header has only some of the columns of the rule{rule}"), "add the others"),
            "23514" if rule.is_empty() => ("a row fits none of the table's partitions".into(), "correct the file"),
            "23514" | "23502" => (format!("a row breaks the table's rule{rule}"), "correct the file"),
            "42501" => (
                "the load's function lacks a right, or the table has row security".into(),
                "have the table's owner run `bokashi apply`",
            ),
            "55P03" | "40P01" => ("another session keeps the table locked".into(), "try again later"),
            code => (
                format!("the database refused the rows (SQLSTATE {code}; its message may quote a value)"),
                "have the table's owner look at its columns and triggers",
            ),
        };
        Problem::error(cause).help(help)
    }
}

impl Loader<'_> {
    fn table(&self) -> Result<(Path, Option<Relation>), Problem> {
        let mut tables = Catalog::relations(self.session, false)?;
        tables.retain(|it| matches!(it.kind, 'r' | 'p'));
        let database = self.session.server.database();
        let names = Vec::from_iter(tables.iter().map(|it| TableName::in_schema(database, &it.schema, &it.name)));
        let found = self.rules.find(database, names.iter(), Platform::default().new_name);
        Ok(match found.map_err(|problem| Problem { severity: Severity::Error, ..problem })? {
            Whereabouts::At(at) => (
                Path { schema: tables[at].schema.clone(), name: tables[at].name.clone() },
                Some(tables.swap_remove(at)),
            ),
            Whereabouts::Missing(path) => (path, None),
        })
    }

    /// Whoever could run `apply` need not have: the function is made for them alone.
    fn installed(&self, wanted: Terms) -> Result<Terms, Problem> {
        let installed = Installed::read(self.session)?;
        match installed.function(self.name) {
            Some(function) if !function.is_callable => {
                return Err(Problem::error(format!("this login may not run the load `{}`", self.name))
                    .help("add one of its roles to the load's `operators`, and run `bokashi apply`"));
            }
            Some(_) => {
                let old: Terms = call(self.session, self.name, json!({ "action": "form" }))?;
                let essence = |it: &Terms| json!([it.schema, it.table, it.key, it.create]);
                // Its operators would get the other table or key without a plan having shown it.
                return if essence(&old) == essence(&wanted) { Ok(old) } else { Err(outdated(self.name)) };
            }
            None => {}
        }
        let shared = installed.shared_steps().into_iter().filter(|_| !installed.is_prepared());
        let statements = Vec::from_iter(shared.flat_map(|step| step.sql).chain(wanted.statements()?));
        match self.session.execute(&statements.join(";")) {
            Err(failure) if failure.is(&tokio_postgres::error::SqlState::INSUFFICIENT_PRIVILEGE) => {
                Err(outdated(self.name))
            }
            outcome => Ok(outcome.map(|()| wanted)?),
        }
    }

    fn fields(&self, table: &Relation) -> Result<Vec<Field>, Failure> {
        let defaulted: Vec<String> = self.session.value(&format!(
            "array(select attname from pg_attribute join pg_type t on t.oid = atttypid
            where attrelid = {} and (atthasdef or attidentity <> '' or t.typdefault is not null))",
            table.oid
        ))?;
        let field = |column: &super::Column| Field {
            name: Name::new(&column.name),
            ty: column.full_type(),
            is_required: column.is_required,
            has_default: defaulted.contains(&column.name),
            is_generated: column.is_generated,
            labels: column.labels.clone(),
            signs: Signs::default(),
        };
        Ok(table.columns.iter().map(field).collect())
    }
}

impl load::Loader for Loader<'_> {
    fn form(&mut self) -> Result<Form, Problem> {
        if let Some(marker) = Marker::read(self.session)?.filter(|marker| marker.tier != "raw") {
            return Err(Problem::error(format!(
                "this database is a copy at tier `{}`, and the files are raw",
                marker.tier
            ))
            .help("load them where the raw data is, and copy that again"));
        }
        // Two first loads would each make the function, or the table.
        let in_turn = |name: &str| {
            self.session.execute(&format!(
                "select pg_advisory_xact_lock(hashtext('{LOAD_SCHEMA}'), hashtext({}))",
                literal(name)
            ))
        };
        self.session.execute(BEGIN)?;
        if Installed::read(self.session)?.function(self.name).is_none() {
            in_turn("")?;
        }
        let (path, mut table) = self.table()?;
        let names = table.as_ref().map(|it| Vec::from_iter(it.columns.iter().map(|column| Name::new(&column.name))));
        let Terms { signs, .. } = self.installed(terms(self.name, self.rules, &path, names.as_deref())?)?;
        if !self.is_dry {
            // A new function must outlast an attempt that fails, to record it.
            self.session.execute(&format!("commit; {BEGIN}"))?;
        }
        if table.is_none() {
            in_turn(&path.to_string())?;
            table = self.table()?.1;
        }
        let fields = table.map(|table| self.fields(&table)).transpose()?;
        Ok(Form { table: Form::name_of(self.session.server.database(), &path), fields, signs })
    }

    fn new_name(&self, name: &str) -> String {
        (Platform::default().new_name)(name)
    }

    fn spelling(&self) -> Spelling {
        copy_row
    }

    fn stage(&self, fields: &[Field], creates: bool, fill: Fill) -> Result<(), Problem> {
        if let Some(Field { name, .. }) = fields.iter().find(|it| it.name.as_str().len() > LONGEST_NAME) {
            return Err(Problem::error(format!("`{name}` is longer than PostgreSQL's {LONGEST_NAME} bytes"))
                .help("map it to a shorter name under the load's `columns`"));
        }
        self.columns.replace(fields.iter().map(|field| field.name.to_string()).collect());
        let mut request = json!({ "action": "stage", "columns": *self.columns.borrow() });
        if creates {
            request["types"] = fields.iter().map(|field| column_type(&field.ty)).collect();
        }
        call::<()>(self.session, self.name, request)?;
        let mut copy = self.session.copy_in("copy pg_temp.bokashi_rows from stdin")?;
        fill(&mut |rows| Ok(copy.send(rows)?))?;
        Ok(copy.finish().map(drop)?)
    }

    fn merge(&self, attempt: &Attempt, mode: Mode) -> Result<Verdict, Problem> {
        let request = json!({ "action": "merge", "columns": *self.columns.borrow(), "mode": mode, "attempt": attempt });
        let verdict: Verdict = call(self.session, self.name, request)?;
        self.session.execute(if mode == Mode::Commit && verdict.flaws.is_empty() { "commit" } else { "rollback" })?;
        Ok(verdict)
    }

    fn give_up(&self, attempt: &Attempt) -> Result<(), Problem> {
        self.session.execute("rollback")?;
        match self.is_dry {
            true => Ok(()),
            false => call(self.session, self.name, json!({ "action": "give_up", "attempt": attempt })),
        }
    }
}

/// In COPY's text format.
fn copy_row(out: &mut Vec<u8>, number: u64, cells: &[Option<Cow<str>>]) {
    let _ = write!(out, "{number}");
    for cell in cells {
        out.push(b'\t');
        match cell {
            Some(text) => escape(text.as_bytes(), out),
            None => out.extend_from_slice(b"\\N"),
        }
    }
    out.push(b'\n');
}
