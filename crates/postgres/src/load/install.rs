//! The function through which a load runs, and the history that it keeps.

use bokashi_mask::Ident;
use bokashi_policy::access::{ResolvedLoad, LOAD_SCHEMA, LoadMasks, Model, Object, Observed, Path, State, Step, USAGE};
use bokashi_policy::{Problem, listed};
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

    pub fn statements(&self) -> Result<Vec<String>, Problem> {
        if self.load.len() > LONGEST_NAME {
            let problem = format!("the name `{}` is longer than PostgreSQL's {LONGEST_NAME} bytes", self.load);
            return Err(Problem::error(problem).help("shorten it"));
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

    /// What all loads need, and is missing or outdated.
    pub(super) fn shared_steps(&self) -> Vec<Step> {
        let step = |action, name: &str, description: &str, sql| Step {
            action,
            sign: '+',
            object: format!("{LOAD_SCHEMA}.{name}"),
            description: format!("{description}, {LOAD_SCHEMA}.{name}"),
            sql,
            ..Step::default()
        };
        let history = vec![
            format!("create schema if not exists {}", ident(LOAD_SCHEMA)),
            format!(
                "create table {} (
    at timestamptz not null default clock_timestamp(), who text not null default session_user, load text not null,
    files text[] not null, digests text[] not null, is_loaded boolean not null,
    rows_read bigint not null, inserted bigint, updated bigint)",
                qualified(LOAD_SCHEMA, "history")
            ),
        ];
        let answers = vec![
            format!("create table {} (xact bigint not null)", qualified(LOAD_SCHEMA, "answers")),
            format!("create sequence {} minvalue 0", qualified(LOAD_SCHEMA, "answer_count")),
        ];
        // Anyone may call it, since it has only its caller's rights.
        let function = format!("function {}(form jsonb, request jsonb)", qualified(LOAD_SCHEMA, "run"));
        let run = vec![
            format!("create or replace {function} returns jsonb language plpgsql as $bokashi${}$bokashi$", runner()),
            format!("grant execute on {function} to public"),
        ];
        let steps = [
            (!self.has_history).then(|| step("create_history", "history", "create the loads' history", history)),
            (!self.has_answers)
                .then(|| step("create_history", "answers", "create the count of the answers to operators", answers)),
            (self.runner != Some(runner()))
                .then(|| step("set_procedure", "run", "write the function that loads share", run)),
        ];
        steps.into_iter().flatten().collect()
    }

    /// The plan shows it, so that the owner learns that someone may have been guessing.
    fn pardon(&self) -> Option<Step> {
        (self.rollbacks >= MOST_ROLLBACKS).then(|| Step {
            action: "set_procedure",
            sign: '~',
            object: format!("{LOAD_SCHEMA}.answer_count"),
            description: format!(
                "let operators load again, who rolled back {} loads after their answer",
                self.rollbacks
            ),
            sql: vec![format!("select setval('{LOAD_SCHEMA}.answer_count', ({ANSWERS}))")],
            ..Step::default()
        })
    }

    /// The history is never dropped.
    pub fn steps(&self, model: &Model, observed: &Observed, wanted: &mut State) -> (Vec<Step>, Vec<Problem>) {
        let (mut steps, mut problems) = (Vec::new(), Vec::new());
        let resolved_loads = model.resolved_loads(&mut problems);
        steps.extend(self.shared_steps().into_iter().chain(self.pardon()).filter(|_| !resolved_loads.is_empty()));
        for resolved in &resolved_loads {
            let function = Path { schema: LOAD_SCHEMA.into(), name: resolved.name.into() };
            resolved.give_operators(wanted, Object::Database(model.inventory.database.clone()), "CONNECT");
            resolved.give_operators(wanted, Object::Schema(LOAD_SCHEMA.into()), USAGE);
            resolved.give_operators(wanted, Object::Procedure(function), "EXECUTE");
            wanted.has_key |= model.load_masks.get(resolved.name).is_some_and(LoadMasks::is_keyed);
            match self.step(model, resolved, &observed.key) {
                Ok(step) => steps.extend(step),
                Err(problem) => problems.push(problem),
            }
            problems.extend(unable_owner(resolved, observed));
        }
        let unwanted = self.functions.iter().filter(|it| !resolved_loads.iter().any(|resolved| resolved.name == it.name));
        steps.extend(unwanted.map(|Function { name, .. }| Step {
            action: "drop_procedure",
            sign: '-',
            object: format!("{LOAD_SCHEMA}.{name}"),
            description: format!("drop the function of the load {name}"),
            sql: vec![format!("drop function {}(jsonb)", qualified(LOAD_SCHEMA, name))],
            ..Step::default()
        }));
        (steps, problems)
    }

    fn step(&self, model: &Model, resolved: &ResolvedLoad, key_table: &Path) -> Result<Option<Step>, Problem> {
        let table = resolved.relation.map(|relation| &model.inventory.catalog.tables[relation]);
        let mut config = LoadConfig::of(resolved.name, resolved.rules, &resolved.table, table.map(|it| &it.columns[..]))?;
        config.signs = resolved.signs.clone();
        if let Some((table, masks)) = table.zip(model.load_masks.get(resolved.name)) {
            config.set_masks(masks, &[Ident::exact(&key_table.schema), Ident::exact(&key_table.name)]);
            config.applied = Some(LoadMasks::by_rules(model.policy, resolved.rules, &table.name, &table.columns));
        }
        let (old, settings) = (self.function(resolved.name), SETTINGS.map(|(name, value)| format!("{name}={value}")));
        let is_intact =
            |it: &Function| it.is_definer && it.body == config.body() && it.settings == Some(settings.to_vec());
        let (sign, verb) = if old.is_some() { ('~', "update") } else { ('+', "create") };
        let key = if config.key.is_empty() {
            "adds new rows to".into()
        } else {
            format!("merges on {} into", listed(&config.key))
        };
        let step = Step {
            action: "set_procedure",
            sign,
            object: format!("{LOAD_SCHEMA}.{}", resolved.name),
            description: format!("{verb} the function of the load {}, which {key} {}", resolved.name, resolved.table),
            sql: config.statements()?,
            ..Step::default()
        };
        Ok((!old.is_some_and(is_intact)).then_some(step))
    }
}

/// The function writes with the rights of whoever made it.
fn unable_owner(resolved: &ResolvedLoad, observed: &Observed) -> Option<Problem> {
    let owner = observed.owners.get(&Object::Relation(resolved.table.clone()))?;
    observed.principals.get(owner).filter(|it| !it.is_within_reach).map(|_| {
        let (name, operator) = (resolved.name, &observed.operator);
        Problem::warning(format!(
            "the load `{name}` may fail: `{operator}` lacks the rights of its table's owner `{owner}`"
        ))
        .help("apply as a member of that role")
    })
}
