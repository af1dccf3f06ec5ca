//! Loads. Rows go by COPY into a temporary table that the caller can only fill, and a function merges them.

mod config;
mod install;
mod leaves;
mod operator;
mod refusal;

use std::borrow::Cow;
use std::cell::Cell;
use std::io::Write;
use std::time::Duration;

use bokashi_access::{LOAD_SCHEMA, Path, Platform};
use bokashi_connector::postgres_type;
use bokashi_mask::Key;
use bokashi_policy::{Code, Load, LoadTable, MaskedValuePatterns, Name, Problem, Severity, TableName};
use config::{GIVEN_KEY, LoadConfig};
pub(super) use install::{Installed, define, reopening};
pub(crate) use operator::Login;
use refusal::{Refusal, outdated};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::catalog::{Catalog, Relation};
use super::connect::{Failure, Session};
use super::destination::Marker;
use super::escapes::escape;
use super::{Conninfo, LONGEST_NAME, literal, qualified};
use bokashi_connector::load::{self, Attempt, Classifying, Entry, Field, Fill, LoadSchema, Mode, RowEncoder, Verdict};

/// By default, a time without a zone is read as `psql` would read it. The wait is for another load.
fn begin(rules: &Load) -> String {
    let zone = rules.timezone.as_ref().map_or("default".into(), |zone| literal(zone).to_string());
    format!("begin isolation level read committed; set local timezone to {zone}; set local lock_timeout = '30min'")
}

/// A connection through which loads run.
pub struct Loads {
    session: Session,
}

pub struct Loader<'a> {
    session: Session,
    name: &'a str,
    rules: &'a Load,
    is_dry: bool,
    columns: std::cell::RefCell<Vec<String>>,
    /// Whether the function has put a refused attempt in the history itself.
    is_recorded: Cell<bool>,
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

    pub fn into_loader<'a>(self, name: &'a str, rules: &'a Load, is_dry: bool) -> Loader<'a> {
        Loader { session: self.session, name, rules, is_dry, columns: Default::default(), is_recorded: false.into() }
    }
}

fn call<T: DeserializeOwned>(session: &Session, name: &str, request: Json) -> Result<T, Problem> {
    ask(session, name, request)?.map_err(|refusal| refusal.explain(name, Vec::new()))
}

fn ask<T: DeserializeOwned>(session: &Session, name: &str, request: Json) -> Result<Result<T, Refusal>, Problem> {
    let answer: Json =
        session.value(&format!("{}({}::jsonb)", qualified(LOAD_SCHEMA, name), literal(&request.to_string())))?;
    match Refusal::deserialize(&answer) {
        Ok(refusal) => Ok(Err(refusal)),
        Err(_) => T::deserialize(&answer).map(Ok).map_err(|_| outdated(name)),
    }
}

impl Loader<'_> {
    fn table(&self) -> Result<(Path, Option<Relation>), Problem> {
        let mut tables = Catalog::relations(&self.session, false)?;
        tables.retain(|it| matches!(it.kind, 'r' | 'p'));
        let database = self.session.server.database();
        let names = Vec::from_iter(tables.iter().map(|it| TableName::in_schema(database, &it.schema, &it.name)));
        let found = self.rules.find(database, names.iter(), Platform::default().new_name);
        Ok(match found.map_err(|problem| Problem { severity: Severity::Error, ..problem })? {
            LoadTable::At(at) => (
                Path { schema: tables[at].schema.clone(), name: tables[at].name.clone() },
                Some(tables.swap_remove(at)),
            ),
            LoadTable::Missing(path) => (path, None),
        })
    }

    /// With whether this login owns the function.
    fn installed(&self, wanted: &LoadConfig) -> Result<Option<(LoadConfig, bool)>, Problem> {
        let installed = Installed::read(&self.session)?;
        let Some(function) = installed.function(self.name) else { return Ok(None) };
        if !function.is_callable {
            return Err(Code::PermissionDenied
                .error(format!("this login may not run the load `{}`", self.name))
                .help("add one of its roles to the load's `operators`, and run `bokashi apply`"));
        }
        let old: LoadConfig = call(&self.session, self.name, json!({ "action": "form" }))?;
        // Its operators would get the other table or key without a plan having shown it.
        if old.reach() == wanted.reach() { Ok(Some((old, function.is_own))) } else { Err(outdated(self.name)) }
    }

    /// Whoever could run `apply` need not have: the function is made for them alone, and follows their policy.
    fn install(&self, wanted: &LoadConfig) -> Result<(), Problem> {
        let missing = || -> Result<Vec<String>, Problem> {
            let installed = Installed::read(&self.session)?;
            let is_there = installed.function(self.name).is_some_and(|it| it.body == wanted.body());
            let own = if is_there { Vec::new() } else { wanted.statements()? };
            Ok([installed.missing_shared(), own].concat())
        };
        if missing()?.is_empty() {
            return Ok(());
        }
        self.in_turn("")?;
        match self.session.execute(&missing()?.join(";")) {
            Err(failure) if failure.is(&tokio_postgres::error::SqlState::INSUFFICIENT_PRIVILEGE) => {
                Err(outdated(self.name))
            }
            outcome => Ok(outcome?),
        }
    }

    /// Two first loads would each make the function, or the table.
    fn in_turn(&self, name: &str) -> Result<(), Failure> {
        let lock = format!("select pg_advisory_xact_lock(hashtext('{LOAD_SCHEMA}'), hashtext({}))", literal(name));
        self.session.execute(&lock)
    }

    /// No other session can reach the table, and no log holds COPY's data.
    fn send_key(&self, key: &Key) -> Result<(), Failure> {
        let table = GIVEN_KEY.join(".");
        self.session
            .execute(&format!("create table {table} (k text) on commit drop; grant select on {table} to public"))?;
        let mut copy = self.session.copy_in(&format!("copy {table} from stdin"))?;
        copy.send(format!("{}\n", key.expose()).into_bytes())?;
        copy.finish().map(drop)
    }

    /// If the answer to COMMIT is lost, another session asks what became of it. Returns the doubt that is left.
    fn commit(&self) -> Result<Option<Problem>, Problem> {
        let transaction: u64 = self.session.value("txid_current()")?;
        let Err(failure) = self.session.execute("commit") else { return Ok(None) };
        let status = || -> Option<String> {
            Session::open(&self.session.server).ok()?.value(&format!("txid_status({transaction})")).ok()?
        };
        for milliseconds in [0, 200, 800, 2000] {
            std::thread::sleep(Duration::from_millis(milliseconds));
            match status().as_deref() {
                Some("committed") => return Ok(None),
                Some("aborted") => return Err(failure.into()),
                _ => {}
            }
        }
        Ok(Some(load::unknown_outcome(failure.message)))
    }

    fn fields(&self, table: &Relation) -> Result<Vec<Field>, Failure> {
        let defaulted: Vec<String> = self.session.value(&format!(
            "array(select attname from pg_attribute join pg_type t on t.oid = atttypid
            where attrelid = {} and (atthasdef or attidentity <> '' or t.typdefault is not null))",
            table.oid
        ))?;
        let field = |column: &crate::catalog::Column| Field {
            name: Name::new(&column.name),
            ty: column.full_type(),
            is_required: column.is_required,
            has_default: defaulted.contains(&column.name),
            is_generated: column.is_generated,
            labels: column.labels.clone(),
            signs: MaskedValuePatterns::default(),
            places: load::places_of(&column.element_sql, 6),
        };
        Ok(table.columns.iter().map(field).collect())
    }
}

impl load::Loader for Loader<'_> {
    fn form(&mut self, classifying: &Classifying) -> Result<LoadSchema, Problem> {
        if let Some(marker) = Marker::read(&self.session)?.filter(|marker| marker.tier != "raw") {
            return Err(Code::TierMismatch
                .error(format!("this database is a copy at tier `{}`, and the files are raw", marker.tier))
                .help("load them where the raw data is, and copy that again"));
        }
        self.session.execute(&begin(self.rules))?;
        let mut needs_key = false;
        let (path, table, config) = loop {
            let (path, table) = self.table()?;
            let names =
                table.as_ref().map(|it| Vec::from_iter(it.columns.iter().map(|column| Name::new(&column.name))));
            let mut wanted = LoadConfig::of(self.name, self.rules, &path, names.as_deref())?;
            let config = match self.installed(&wanted)? {
                Some((old, _)) if old.version >= install::VERSION && (old.applied.is_some() || table.is_none()) => old,
                Some((_, false)) => return Err(outdated(self.name)),
                _ => {
                    // It opens another session, which a pooler may keep waiting for as long as this one is busy.
                    self.session.execute("rollback")?;
                    needs_key = table.is_some() && wanted.find_masks(&self.session, self.rules, classifying)?;
                    self.session.execute(&begin(self.rules))?;
                    self.install(&wanted).map(|()| wanted)?
                }
            };
            if !self.is_dry {
                // A new function must outlast an attempt that fails, to record it.
                self.session.execute(&format!("commit; {}", begin(self.rules)))?;
            }
            // If another load makes the table meanwhile, its masks are yet to be found.
            if table.is_some() || self.in_turn(&path.to_string()).map(|()| self.table())??.1.is_none() {
                break (path, table, config);
            }
        };
        classifying.key.filter(|_| needs_key).map_or(Ok(()), |key| self.send_key(key))?;
        Ok(LoadSchema {
            table: LoadSchema::name_of(self.session.server.database(), &path),
            fields: table.map(|table| self.fields(&table)).transpose()?,
            signs: config.signs,
            applied: config.applied,
        })
    }

    fn new_name(&self, name: &str) -> String {
        (Platform::default().new_name)(name)
    }

    fn spelling(&self) -> RowEncoder {
        copy_row
    }

    fn stage(&self, fields: &[Field], creates: bool, fill: Fill) -> Result<(), Problem> {
        if let Some(Field { name, .. }) = fields.iter().find(|it| it.name.as_str().len() > LONGEST_NAME) {
            return Err(Code::InvalidName
                .error(format!("`{name}` is longer than PostgreSQL's {LONGEST_NAME} bytes"))
                .help("map it to a shorter name under the load's `columns`"));
        }
        self.columns.replace(fields.iter().map(|field| field.name.to_string()).collect());
        let mut request = json!({ "action": "stage", "columns": *self.columns.borrow() });
        if creates {
            request["types"] = fields.iter().map(|field| postgres_type(&field.ty)).collect();
        }
        ask::<()>(&self.session, self.name, request)?.map_err(|refusal| self.explain(refusal))?;
        let mut copy = self.session.copy_in("copy pg_temp.bokashi_rows from stdin")?;
        fill(&mut |rows| Ok(copy.send(rows)?))?;
        Ok(copy.finish().map(drop)?)
    }

    fn merge(&self, attempt: &Attempt, mode: Mode) -> Result<Verdict, Problem> {
        let request = json!({ "action": "merge", "columns": *self.columns.borrow(), "mode": mode, "attempt": attempt });
        let verdict: Verdict = match ask(&self.session, self.name, request)? {
            Ok(verdict) => verdict,
            Err(refusal) => {
                if refusal.refused == "masked" {
                    self.is_recorded.set(self.session.execute("commit").is_ok());
                }
                return Err(self.explain(refusal));
            }
        };
        if mode == Mode::Commit && verdict.flaws.is_empty() {
            return Ok(Verdict { doubt: self.commit()?, ..verdict });
        }
        self.session.execute("rollback")?;
        Ok(verdict)
    }

    fn give_up(&self, attempt: &Attempt) -> Result<(), Problem> {
        let is_alive = self.session.execute("rollback").is_ok();
        if self.is_dry || self.is_recorded.get() {
            return Ok(());
        }
        let other = if is_alive { None } else { Some(Session::open(&self.session.server)?) };
        call(other.as_ref().unwrap_or(&self.session), self.name, json!({ "action": "give_up", "attempt": attempt }))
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
