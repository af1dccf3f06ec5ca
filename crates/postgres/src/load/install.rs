//! The function through which a load runs, and the history that it keeps.

use bokashi_access::{
    LOAD_SCHEMA, LoadMasks, Model, Object, Observed, Path, ResolvedLoad, Routine, RoutineScope, State, Store,
    StoreKind, USAGE,
};
use bokashi_mask::Ident;
use bokashi_policy::{Code, Problem, listed};
use serde::Deserialize;

use super::LoadConfig;
use crate::connect::{Failure, Session};
use crate::{LONGEST_NAME, ident, literal, qualified};
use bokashi_connector::load::MOST_FLAWS;
use bokashi_connector::load::masks::{BLANK, twins};

/// A caller's own settings must neither change what it does, nor have it send them its plans or notices.
const SETTINGS: [(&str, &str); 6] = [
    ("search_path", "pg_catalog, pg_temp"),
    ("row_security", "off"),
    ("client_min_messages", "error"),
    ("extra_float_digits", "3"),
    ("work_mem", "64MB"),
    ("jit", "off"),
];

/// Of the shared function. One with a lower version lacks checks, and `load` does not call it.
pub(super) const VERSION: u32 = 2;
/// How many answers to operators may go unrecorded. A killed load loses one only in the instant before its commit.
const MOST_ROLLBACKS: u64 = 5;
/// With its arguments, since a load may be called `run` too.
const RUNNER: &str = "run(jsonb, jsonb)";
const ANSWERS: &str = "select count(*) from bokashi_loads.answers";

#[derive(Deserialize)]
pub(super) struct Function {
    pub name: String,
    pub body: String,
    settings: Option<Vec<String>>,
    is_definer: bool,
    pub is_callable: bool,
    /// Whether this login has its owner's rights.
    pub is_own: bool,
}

/// The loads' objects in a database.
pub(crate) struct Installed {
    pub(super) functions: Vec<Function>,
    has_history: bool,
    has_answers: bool,
    /// The answers that operators have rolled back, if this login may count them.
    rollbacks: u64,
    /// The body of the function that all loads share, unless it has been given rights or settings of its own.
    runner: Option<String>,
}

fn runner() -> String {
    let parts = [
        ("MASK_CHECKS", include_str!("masked.sql").trim().to_owned()),
        ("UNIQUE_CHECKS", include_str!("unique.sql").trim().to_owned()),
        ("TWINS_QUERY", literal(&twins("ctid, bokashi_place", "%s", "%s", "%s")).to_string()),
        ("BLANK_PATTERN", literal(BLANK).to_string()),
        ("MOST_FLAWS", MOST_FLAWS.to_string()),
        ("MOST_ROLLBACKS", MOST_ROLLBACKS.to_string()),
        ("RUNNER_VERSION", VERSION.to_string()),
    ];
    parts.iter().fold(format!("\n{}", include_str!("function.sql")), |sql, (name, value)| sql.replace(name, value))
}

impl LoadConfig {
    pub fn body(&self) -> String {
        let form = literal(&serde_json::json!(self).to_string());
        format!("select {}({form}::jsonb, request)", qualified(LOAD_SCHEMA, "run"))
    }

    fn scope(&self) -> RoutineScope {
        let (table, key) = (format!("{}.{}", self.schema, self.table), self.key.clone());
        RoutineScope::Load { table, key, has_owner_s_rights: true }
    }

    /// From the start of a function's `body`, where the table and the key stand.
    fn scope_in(body: &str) -> Option<RoutineScope> {
        let head = body.get(body.find('{')?..body.find(r#","signs":"#)?)?.replace("''", "'");
        serde_json::from_str::<LoadConfig>(&format!(r#"{head},"signs":{{}}}}"#)).ok().map(|it| it.scope())
    }

    pub fn statements(&self) -> Result<Vec<String>, Problem> {
        if self.load.len() > LONGEST_NAME {
            let problem = format!("the name `{}` is longer than PostgreSQL's {LONGEST_NAME} bytes", self.load);
            return Err(Code::InvalidName.error(problem).help("shorten it"));
        }
        let function = qualified(LOAD_SCHEMA, &self.load);
        let set = |(name, value): (&str, &str)| match name {
            "search_path" => format!(" set {name} = {value}"),
            _ => format!(" set {name} = '{value}'"),
        };
        Ok(vec![
            format!(
                "create or replace function {function}(request jsonb) returns jsonb language sql security definer{} as {}",
                SETTINGS.map(set).concat(),
                literal(&self.body())
            ),
            format!("revoke all on function {function}(jsonb) from public"),
        ])
    }
}

impl Installed {
    pub fn read(session: &Session) -> Result<Installed, Failure> {
        let in_schema = format!("(select oid from pg_namespace where nspname = '{LOAD_SCHEMA}')");
        let has = |name: &str, condition: &str| {
            session.value(&format!(
                "exists (select from pg_class where relname = '{name}' and relnamespace = {in_schema} and {condition})"
            ))
        };
        let rollbacks = format!("greatest(last_value - ({ANSWERS}), 0) from {LOAD_SCHEMA}.answer_count");
        let may_count =
            has("answers", "pg_has_role(relowner, 'usage') and has_schema_privilege(relnamespace, 'usage')")?;
        Ok(Installed {
            functions: session.rows(&format!(
                "select proname as name, prosrc as body, proconfig as settings, prosecdef as is_definer,
                    has_function_privilege(oid, 'execute') and has_schema_privilege(pronamespace, 'usage') as is_callable,
                    pg_has_role(proowner, 'usage') as is_own
                from pg_proc where pronamespace = {in_schema} and oidvectortypes(proargtypes) = 'jsonb' order by proname"
            ))?,
            runner: session.value(&format!(
                "prosrc from pg_proc where pronamespace = {in_schema} and proname = 'run'
                and oidvectortypes(proargtypes) = 'jsonb, jsonb' and not prosecdef and proconfig is null"
            ))?,
            has_history: has("history", "true")?,
            has_answers: has("answers", "true")?,
            rollbacks: if may_count { session.value(&rollbacks)? } else { 0 },
        })
    }

    pub(super) fn function(&self, load: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == load)
    }

    pub fn describe(&self, observed: &mut Observed) {
        let stores = [("history", self.has_history), ("answers", self.has_answers)];
        observed.stores = stores.into_iter().filter(|(_, is_there)| *is_there).map(|(name, _)| path(name)).collect();
        observed.rolled_back_loads = Some(self.rollbacks).filter(|count| *count >= MOST_ROLLBACKS);
        let shared = |body: &String| (path(RUNNER), Routine { fingerprint: Some(body.clone()), ..shared_function() });
        let settings = Some(SETTINGS.map(|(name, value)| format!("{name}={value}")).to_vec());
        let own = self.functions.iter().map(|it| {
            let fingerprint = (it.is_definer && it.settings == settings).then(|| it.body.clone());
            let (title, scope) = (title(&it.name), LoadConfig::scope_in(&it.body).unwrap_or_default());
            (path(&it.name), Routine { title, scope, fingerprint, ..Routine::default() })
        });
        observed.state.routines = own.chain(self.runner.as_ref().map(shared)).collect();
    }

    /// The statements for what all loads need, and is missing or outdated.
    pub(super) fn missing_shared(&self) -> Vec<String> {
        let stores = stores().into_iter().zip([self.has_history, self.has_answers]).filter(|(_, is_there)| !is_there);
        let function = Some(shared_function()).filter(|it| it.fingerprint != self.runner);
        stores.map(|((_, it), _)| it.definition).chain(function.map(|it| it.definition)).flatten().collect()
    }
}

fn path(name: &str) -> Path {
    Path { schema: LOAD_SCHEMA.into(), name: name.into() }
}

fn title(load: &str) -> String {
    format!("the function of the load {load}")
}

fn stores() -> [(Path, Store); 2] {
    let store = |name, title: &str, statements: Vec<String>| {
        let definition = [vec![format!("create schema if not exists {}", ident(LOAD_SCHEMA))], statements].concat();
        (path(name), Store { kind: StoreKind::History, title: format!("{title}, {}", path(name)), definition })
    };
    let history = format!(
        "create table {} (
    at timestamptz not null default clock_timestamp(), who text not null default session_user, load text not null,
    files text[] not null, digests text[] not null, is_loaded boolean not null,
    rows_read bigint not null, inserted bigint, updated bigint)",
        qualified(LOAD_SCHEMA, "history")
    );
    let answers = vec![
        format!("create table {} (xact bigint not null)", qualified(LOAD_SCHEMA, "answers")),
        format!("create sequence {} minvalue 0", qualified(LOAD_SCHEMA, "answer_count")),
    ];
    [
        store("history", "the loads' history", vec![history]),
        store("answers", "the count of the loads that operators rolled back", answers),
    ]
}

/// Anyone may call it, since it has only its caller's rights.
fn shared_function() -> Routine {
    let (function, body) = (format!("function {}(form jsonb, request jsonb)", qualified(LOAD_SCHEMA, "run")), runner());
    Routine {
        title: format!("the function {LOAD_SCHEMA}.run"),
        job: "all loads share".into(),
        scope: RoutineScope::Shared,
        definition: vec![
            format!("create or replace {function} returns jsonb language plpgsql as $bokashi${body}$bokashi$"),
            format!("grant execute on {function} to public"),
        ],
        fingerprint: Some(body),
    }
}

/// The statement that forgets the loads which were rolled back.
pub(crate) fn reopening() -> String {
    format!("select setval('{LOAD_SCHEMA}.answer_count', ({ANSWERS}))")
}

/// Adds what the policy's loads need to `wanted`.
pub(crate) fn define(model: &Model, observed: &Observed, wanted: &mut State) -> Vec<Problem> {
    let mut problems = Vec::new();
    let loads = model.resolved_loads(&mut problems);
    if !loads.is_empty() {
        wanted.stores.extend(stores());
        wanted.routines.insert(path(RUNNER), shared_function());
    }
    for load in &loads {
        load.give_operators(wanted, Object::Database(model.inventory.database.clone()), "CONNECT");
        load.give_operators(wanted, Object::Schema(LOAD_SCHEMA.into()), USAGE);
        load.give_operators(wanted, Object::Procedure(path(load.name)), "EXECUTE");
        wanted.has_key |= model.load_masks.get(load.name).is_some_and(LoadMasks::is_keyed);
        match function_of(model, load, &observed.key) {
            Ok(function) => drop(wanted.routines.insert(path(load.name), function)),
            Err(problem) => problems.push(problem),
        }
        problems.extend(unable_owner(load, observed));
    }
    problems
}

fn function_of(model: &Model, load: &ResolvedLoad, key_table: &Path) -> Result<Routine, Problem> {
    let table = load.relation.map(|relation| &model.inventory.catalog.tables[relation]);
    let mut config = LoadConfig::of(load.name, load.rules, &load.table, table.map(|it| &it.columns[..]))?;
    config.signs = load.signs.clone();
    if let Some((table, masks)) = table.zip(model.load_masks.get(load.name)) {
        config.set_masks(masks, &[Ident::exact(&key_table.schema), Ident::exact(&key_table.name)]);
        config.applied = Some(LoadMasks::by_rules(model.policy, load.rules, &table.name, &table.columns));
    }
    Ok(Routine {
        title: title(load.name),
        job: match config.key.is_empty() {
            true => format!("adds new rows to {}", load.table),
            false => format!("merges on {} into {}", listed(&config.key), load.table),
        },
        scope: config.scope(),
        fingerprint: Some(config.body()),
        definition: config.statements()?,
    })
}

/// The function writes with the rights of whoever made it.
fn unable_owner(resolved: &ResolvedLoad, observed: &Observed) -> Option<Problem> {
    let owner = observed.owners.get(&Object::Relation(resolved.table.clone()))?;
    observed.principals.get(owner).filter(|it| !it.is_within_reach).map(|_| {
        let (name, operator) = (resolved.name, &observed.operator);
        Code::AccessGap
            .warning(format!(
                "the load `{name}` may fail: `{operator}` lacks the rights of its table's owner `{owner}`"
            ))
            .help("apply as a member of that role")
    })
}
