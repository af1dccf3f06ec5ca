//! What `bokashi load` asks of a load's procedure.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, MutexGuard};

use bokashi_access::Path;
use bokashi_mask::Type;
use bokashi_policy::{Code, Load, MaskedValuePatterns, Name, Problem};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::procedure::terms;
use super::procedure_name;
use crate::Address;
use crate::admin_schema::AdminSchema;
use crate::catalog::Column;
use crate::connect::Session;
use bokashi_connector::load::{
    Attempt, Counts, Entry, Field, Flaw, LoadRequest, LoadSchema, Outcome, StageLoader, StagedFile, places_of,
    unknown_outcome,
};

/// The outcome of a call that may have committed, and did not say so.
pub(super) const UNKNOWN: &str = "unknown";

pub struct Loader<'a> {
    pub(super) session: Arc<Session>,
    pub(super) home: AdminSchema,
    database: String,
    procedure: String,
    name: &'a str,
    rules: &'a Load,
    pub(super) is_dry: bool,
    /// Whether its files lie in a stage.
    pub(super) is_staged: bool,
    /// The part of a request that tells of the rows which have been sent.
    pub(super) sent: RefCell<Json>,
    pub(super) allows_bind_history: bool,
    /// The role that makes the calls.
    pub(super) role: String,
    /// On the operators' page it keeps other requests from changing the session's role.
    pub(super) turn: Option<MutexGuard<'a, ()>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Answer {
    pub outcome: String,
    pub message: String,
    pub problems: Vec<Fault>,
    /// Of the problems, listed or not.
    count: usize,
    files: Vec<StagedFile>,
    rows: u64,
    counts: Option<Counts>,
    counts_in: Option<String>,
    masked_in: Option<String>,
    /// The files that a purge has left.
    left: Option<Vec<String>>,
    is_unrecorded: bool,
    pub batches: String,
    survey: Vec<Surveyed>,
    form: Option<Installed>,
    pub history: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Fault {
    file: String,
    pub line: Option<u64>,
    pub column: Option<String>,
    pub cause: String,
    /// The line that has the same key.
    pub earlier: Option<u64>,
    /// Whether it is a mask of what is stored.
    pub is_masked: bool,
}

#[derive(Deserialize)]
struct Surveyed {
    name: String,
    kind: String,
}

#[derive(Deserialize)]
struct Installed {
    terms: String,
    table: Located,
    columns: Option<Vec<Described>>,
    known: Vec<Known>,
    applied: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Located {
    schema_name: String,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Described {
    name: String,
    r#type: String,
    is_virtual: bool,
    is_required: bool,
    has_default: bool,
}

#[derive(Deserialize)]
struct Known {
    name: String,
    signs: MaskedValuePatterns,
}

impl<'a> Loader<'a> {
    pub fn open(address: &Address, request: &LoadRequest<'a>) -> Result<Loader<'a>, Problem> {
        let home = AdminSchema::of(&request.policy.snowflake.clone()?);
        home.require_named()?;
        let is_staged =
            !request.has_local_files && request.rules.files.as_ref().is_some_and(|files| files.starts_with('@'));
        let loader = Loader::new(
            Session::open(address)?,
            home,
            (&address.database, request.role_prefix),
            (request.name, request.rules),
        );
        Ok(Loader { is_staged, is_dry: request.is_dry, allows_bind_history: request.allows_bind_history, ..loader })
    }

    /// For local files.
    pub(super) fn new(
        session: Arc<Session>,
        home: AdminSchema,
        (database, role_prefix): (&str, &str),
        (name, rules): (&'a str, &'a Load),
    ) -> Loader<'a> {
        let (procedure, role, database) =
            (home.object(&procedure_name(role_prefix, name)), session.role.clone(), database.into());
        let (is_dry, is_staged, sent, allows_bind_history, turn) = Default::default();
        Loader {
            session,
            home,
            database,
            procedure,
            name,
            rules,
            is_dry,
            is_staged,
            sent,
            allows_bind_history,
            role,
            turn,
        }
    }

    /// An answer that says it failed is an error.
    pub(super) fn ask(&self, request: &Json) -> Result<Answer, Problem> {
        let answer = self.call(request)?;
        if answer.outcome == "failed" { Err(problem(&answer.message)) } else { Ok(answer) }
    }

    fn call(&self, request: &Json) -> Result<Answer, Problem> {
        let reads_cells = request.get("action").is_none();
        if reads_cells {
            // A time without a zone is read as in the same user's plain CALL.
            self.session.execute("alter session unset timezone")?;
        }
        let mut answer: Answer =
            match self.session.call(&format!("call {}(?)", self.procedure), Some(&request.to_string())) {
                Ok(answer) => serde_json::from_str(&answer).map_err(|_| self.outdated())?,
                Err(failure) if failure.is_denied() || failure.lacks_routine() => {
                    return Err(Code::PermissionDenied
                        .error(format!("there is no load `{}` that `{}` may run", self.name, self.role))
                        .help("add the role to the load's `operators`, and run `bokashi apply`"));
                }
                // Even the server's own error, such as a timeout, can follow the commit.
                Err(failure) if reads_cells && request["isDry"] == false && !failure.lacks_warehouse() => {
                    Answer { outcome: UNKNOWN.into(), message: failure.message, ..Answer::default() }
                }
                Err(failure) => return Err(failure.into()),
            };
        let masked = self.masked(&answer);
        answer.problems.extend(masked);
        Ok(answer)
    }

    /// Like the counts, they are in a table that only tier `raw` may read.
    fn masked(&self, answer: &Answer) -> Vec<Fault> {
        let query = |table: &String| {
            format!("select source, line, name, cause from {} order by 1, 2, 3", self.home.object(table))
        };
        let rows = answer.masked_in.as_ref().and_then(|table| self.session.cells(&query(table)).ok());
        let faults = rows.into_iter().flatten().filter_map(|row| {
            let [file, line, column, cause] = <[Option<String>; 4]>::try_from(row.0).ok()?;
            Some(Fault { file: file?, line: line?.parse().ok(), column, cause: cause?, earlier: None, is_masked: true })
        });
        faults.collect()
    }

    fn outdated(&self) -> Problem {
        Code::LoadOutdated
            .error(format!("the database does not have the load `{}` as the policy does", self.name))
            .help("run `bokashi apply`")
    }

    /// An operator may not describe the table, so the procedure does.
    pub(super) fn installed_form(&self) -> Result<LoadSchema, Problem> {
        let form = self.ask(&json!({ "action": "form" }))?.form;
        let Installed { table, columns, known, applied, .. } =
            form.filter(|it| it.terms == terms(self.rules, &self.database)).ok_or_else(|| self.outdated())?;
        let field = |it: Described| Field {
            name: Name::new(it.name),
            places: places_of(&it.r#type, 9),
            ty: Column { declared: it.r#type, ..Column::default() }.ty(),
            is_required: it.is_required,
            has_default: it.has_default,
            is_generated: it.is_virtual,
            labels: None,
            signs: MaskedValuePatterns::default(),
        };
        Ok(LoadSchema {
            table: LoadSchema::name_of(&self.database, &Path { schema: table.schema_name, name: table.name }),
            fields: columns.map(|columns| columns.into_iter().map(field).collect()),
            signs: BTreeMap::from_iter(known.into_iter().map(|it| (it.name, it.signs))),
            applied,
        })
    }

    /// The owner's procedure leaves them in a temporary table that only tier `raw` may read.
    pub(super) fn counts(&self, answer: &Answer) -> Option<Counts> {
        answer.counts.or_else(|| {
            let query = format!("select inserted, updated from {}", self.home.object(answer.counts_in.as_ref()?));
            let row = self.session.cells(&query).ok()?.pop()?;
            let [inserted, updated] = [0, 1].map(|at| row.0.get(at)?.as_ref()?.parse().ok());
            Some(Counts { inserted: inserted?, updated: updated? })
        })
    }

    fn staged(&self, request: &Json) -> Result<Outcome, Problem> {
        let mut answer = self.call(request)?;
        let mut problems = Vec::new();
        problems.extend(match answer.outcome.as_str() {
            UNKNOWN => Some(unknown_outcome(&answer.message)),
            "failed" | "no files" | "refused" if answer.problems.is_empty() => Some(problem(&answer.message)),
            _ => None,
        });
        let unlisted = answer.count.saturating_sub(answer.problems.len());
        problems.extend(
            (unlisted > 0).then(|| Code::MoreProblems.error(format!("{unlisted} more problems are not shown"))),
        );
        problems.extend(answer.is_unrecorded.then(|| Code::NotCleanedUp.warning("the attempt is not in the history")));
        for file in &mut answer.files {
            file.is_purged = answer.left.as_ref().is_some_and(|left| !left.contains(&file.name));
        }
        problems.extend(answer.left.iter().flatten().map(|name| {
            Code::NotCleanedUp
                .warning(format!("{name} is loaded, and not purged: it has changed since, or cannot be removed"))
                .help("load again")
        }));
        Ok(Outcome {
            counts: self.counts(&answer).filter(|_| answer.problems.is_empty()),
            is_loaded: (answer.outcome != UNKNOWN).then(|| answer.outcome == "loaded"),
            rows_read: answer.rows,
            files: answer.files,
            flaws: answer.problems.into_iter().map(Fault::into_flaw).collect(),
            columns: answer.survey.into_iter().map(|it| (Name::new(&it.name), it.ty())).collect(),
            problems,
        })
    }
}

impl StageLoader for Loader<'_> {
    fn survey(&self) -> Result<Outcome, Problem> {
        self.staged(&json!({ "action": "survey", "isDry": self.is_dry }))
    }

    fn load_stage(&self, fields: &[Field], surveyed: Option<&Attempt>) -> Result<Outcome, Problem> {
        let digests = surveyed.map(|attempt| &attempt.digests);
        self.staged(&json!({ "isDry": self.is_dry, "columns": columns(fields), "surveyed": digests }))
    }
}

/// The procedure puts the way out after a semicolon.
pub(super) fn problem(words: &str) -> Problem {
    words
        .rsplit_once("; ")
        .map_or(Code::LoadRefused.error(words), |(cause, help)| Code::LoadRefused.error(cause).help(help))
}

/// For a table that is newer than the procedure.
pub(super) fn columns(fields: &[Field]) -> Json {
    let declared = |ty: &Type| match ty {
        Type::Text { width: Some(width), .. } => format!("VARCHAR({width})"),
        Type::Integer { .. } => "NUMBER(38,0)".into(),
        Type::Decimal(sizes) => sizes.map_or("NUMBER(30,15)".into(), |(all, scale)| format!("NUMBER({all},{scale})")),
        Type::Real | Type::Double => "FLOAT".into(),
        Type::Boolean => "BOOLEAN".into(),
        Type::Date => "DATE".into(),
        Type::Time => "TIME".into(),
        Type::Timestamp => "TIMESTAMP_NTZ".into(),
        Type::TimestampTz => "TIMESTAMP_TZ".into(),
        Type::Binary => "BINARY".into(),
        Type::Json => "VARIANT".into(),
        Type::Text { .. } | Type::Uuid | Type::Array(_) | Type::Other(_) => "VARCHAR".into(),
    };
    fields.iter().map(|it| json!({ "name": it.name.as_str(), "type": declared(&it.ty), "signs": it.signs })).collect()
}

impl Fault {
    fn into_flaw(self) -> Flaw {
        let Problem { code, message, help, particulars, .. } = problem(&self.cause);
        Flaw {
            code,
            file: self.file,
            line: self.line.map(|it| it as usize),
            column: self.column,
            cause: message,
            help,
            particulars,
        }
    }
}

impl Surveyed {
    fn ty(&self) -> Type {
        match self.kind.as_str() {
            "integer" => Type::BIGINT,
            "decimal" => Type::Decimal(None),
            "boolean" => Type::Boolean,
            "date" => Type::Date,
            "timestamp" => Type::Timestamp,
            "zoned" => Type::TimestampTz,
            _ => Type::TEXT,
        }
    }
}
