//! The procedures, the stages and the history of the policy's `loads`.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{
    GrantOptions, GrantScope, LiveRole, LoadMasks, Model, Object, Observed, Path, ResolvedLoad, Routine, RoutineScope,
    SELECT, State, Store, StoreKind, USAGE,
};
use bokashi_policy::{Code, Problem, Tier};
use serde::{Deserialize, Serialize};

use super::{Database, Snapshot};
use crate::admin_schema::Named;
use crate::catalog::Table;
use crate::connect::Failure;
use crate::javascript::Script;
use crate::load::{Procedure, Stage, checker_name, history_name, history_statement, procedure_name};
use crate::{ident, literal, qualified};
use bokashi_connector::marks::Mark;

#[derive(PartialEq, Serialize, Deserialize)]
struct LoadMark {
    database: String,
    /// What an operator can change through it: the table, the key, and whether with the owner's rights.
    reach: (String, Vec<String>, bool),
    fingerprint: String,
    /// Its schema and name, and the roles that `apply` let in, so that a later one can put them out.
    stage: Option<(String, String)>,
    uploaders: BTreeSet<String>,
}

impl LoadMark {
    fn routine(&self, name: &str) -> Routine {
        let (table, key, has_owner_s_rights) = self.reach.clone();
        let (title, scope) = (format!("the procedure {name}"), RoutineScope::Load { table, key, has_owner_s_rights });
        Routine { title, scope, fingerprint: Some(self.line()), ..Routine::default() }
    }
}

impl Mark for LoadMark {
    const PREFIX: &str = "bokashi load: ";
}

#[derive(Serialize, Deserialize)]
struct StageMark {
    database: String,
}

impl Mark for StageMark {
    const PREFIX: &str = "bokashi stage: ";
}

/// A row of SHOW STAGES.
#[derive(Deserialize)]
struct Listed {
    name: String,
    schema_name: String,
    r#type: String,
    comment: Option<String>,
}

#[derive(Default)]
pub(super) struct Loads {
    /// Of every database, by name.
    procedures: BTreeMap<String, LoadMark>,
    /// In the home schema and in this database.
    stages: BTreeMap<Path, Listed>,
    has_history: bool,
}

impl Database<'_> {
    pub(super) fn installed_loads(&self, procedures: &[Named]) -> Result<Loads, Failure> {
        let (session, home) = (&self.session, &self.home);
        let history = history_name(self.name());
        // It is made first and never dropped, so without it there is nothing to take back.
        let has_history = Table::list(session, &home.database, &home.schema)?.iter().any(|it| it.name == history);
        if !has_history && self.policy.loads.is_empty() {
            return Ok(Loads::default());
        }
        let procedures = procedures
            .iter()
            .filter_map(|it| Some((it.name.clone(), LoadMark::read(it.comment.as_deref())?)))
            .collect();
        let at_home: Vec<Listed> = session.rows(&format!("show stages in schema {}", home.sql()))?;
        let here: Vec<Listed> = session.rows(&format!("show stages in database {}", ident(self.name())))?;
        let here = here.into_iter().filter(|it| !home.is(self.name(), &it.schema_name));
        let here = here.map(|it| (Path { schema: it.schema_name.clone(), name: it.name.clone() }, it));
        let stages = at_home.into_iter().map(|it| (self.in_home(&it.name), it)).chain(here).collect();
        Ok(Loads { procedures, stages, has_history })
    }

    pub(super) fn stage_sql(&self, path: &Path) -> String {
        match path.schema == self.home.to_string() {
            true => self.home.object(&path.name),
            false => qualified([self.name(), &path.schema, &path.name]),
        }
    }
}

impl Snapshot<'_> {
    fn own_loads(&self) -> impl Iterator<Item = (&String, &LoadMark)> {
        self.loads.procedures.iter().filter(|(_, mark)| mark.database == self.live.name())
    }

    /// The database for which `apply` created it.
    fn maker_of(&self, stage: &Path) -> Option<String> {
        StageMark::read(self.loads.stages.get(stage)?.comment.as_deref()).map(|mark| mark.database)
    }

    fn loads_from(&self, stage: &Path) -> impl Iterator<Item = &LoadMark> {
        let named = Some((stage.schema.clone(), stage.name.clone()));
        self.own_loads().map(|(_, mark)| mark).filter(move |mark| mark.stage == named)
    }

    /// Those whose grants are to be read.
    pub(super) fn load_objects(&self) -> Vec<Object> {
        let is_used =
            |it: &&Path| self.maker_of(it).as_deref() == Some(self.live.name()) || self.loads_from(it).next().is_some();
        let stages = self.loads.stages.keys().filter(is_used).cloned().map(Object::Stage);
        stages.chain(self.loads.has_history.then(|| self.history())).collect()
    }

    /// On a stage that people made themselves, the grants that they made stay.
    pub(super) fn forget_others_on_stages(&self, observed: &mut Observed) {
        let State { grants, roles, .. } = &mut observed.state;
        for (object, acl) in grants {
            if let Object::Stage(stage) = object
                && self.maker_of(stage).is_none()
            {
                let was_let_in = |role: &String| self.loads_from(stage).any(|mark| mark.uploaders.contains(role));
                acl.retain(|(grantee, _), _| roles.contains(grantee) || was_let_in(grantee));
            }
        }
    }

    fn history(&self) -> Object {
        Object::History(self.live.in_home(&history_name(self.live.name())))
    }

    pub(super) fn describe_loads(&self, observed: &mut Observed) {
        observed
            .state
            .routines
            .extend(self.own_loads().map(|(name, mark)| (self.live.in_home(name), mark.routine(name))));
        let history = self.loads.has_history.then(|| self.live.in_home(&history_name(self.live.name())));
        observed.stores = self.loads.stages.keys().cloned().chain(history).collect();
    }

    pub(super) fn define_loads(
        &self,
        model: &Model,
        observed: &Observed,
        wanted: &mut State,
        problems: &mut Vec<Problem>,
    ) {
        let (home, database) = (&self.live.home, self.live.name());
        let (resolved_loads, mut stages) = (model.resolved_loads(problems), BTreeMap::new());
        if !resolved_loads.is_empty() && model.roles.is_empty() {
            let problem = Code::InvalidPolicy
                .error("a load on Snowflake needs a role with tier `raw`, and this place has no roles");
            problems.push(problem.help("name the connection's role in `roles`, with `external: true` and `tier: raw`"));
        }
        if !resolved_loads.is_empty() {
            let (name, definition) = (history_name(database), vec![history_statement(home, database)]);
            let store = Store { kind: StoreKind::History, title: format!("the loads' history, {name}"), definition };
            wanted.stores.insert(self.live.in_home(&name), store);
        }
        if !model.roles.is_empty() && !model.is_masked_copy() && (self.loads.has_history || !resolved_loads.is_empty())
        {
            // The history has every load's counts, which confirm guesses at their tables' values.
            let mut raw =
                Vec::from_iter(resolved_loads.iter().map(|resolved| model.carriers_on(&resolved.table, Tier::RAW)));
            // After the last load has left the policy, the history stays with those who have it.
            let readers = observed.state.grants.get(&self.history()).into_iter().flatten().map(|((role, _), _)| role);
            let is_raw = |role: &&String| {
                wanted
                    .carriers
                    .get(*role)
                    .is_some_and(|it| it.tier() == Some((model.policy.tier_name(Tier::RAW), None)))
            };
            raw.extend(
                resolved_loads
                    .is_empty()
                    .then(|| readers.filter(is_raw).cloned().chain([model.tier_role(Tier::RAW)]).collect()),
            );
            for role in raw.iter().flatten().chain([&model.tier_role(Tier::RAW)]) {
                self.open_home(wanted, role);
                if raw.iter().all(|roles| roles.contains(role)) {
                    give(wanted, role, self.history(), SELECT);
                }
            }
        }
        for resolved in &resolved_loads {
            let problem = self.define_load(model, resolved, wanted, &mut stages).err();
            problems.extend(problem.map(|it| it.within(format!("the load `{}`", resolved.name))));
            problems.extend(self.masked_owner(model, resolved));
        }
    }

    pub(super) fn open_home(&self, wanted: &mut State, role: &str) {
        give(wanted, role, Object::Database(self.live.home.database.clone()), USAGE);
        give(wanted, role, Object::Schema(self.live.home.to_string()), USAGE);
    }

    /// `stages` has those of the loads so far, and who may read each.
    fn define_load(
        &self,
        model: &Model,
        resolved: &ResolvedLoad,
        wanted: &mut State,
        stages: &mut BTreeMap<Path, BTreeSet<String>>,
    ) -> Result<(), Problem> {
        let (ResolvedLoad { rules, table, .. }, home) = (resolved, &self.live.home);
        let (database, prefix) = (self.live.name(), &model.setting.role_prefix);
        let (name, stage) = (procedure_name(prefix, resolved.name), Stage::of(rules, home, database, prefix)?);
        let old = self.loads.procedures.get(&name);
        let maker = stage.as_ref().and_then(|stage| self.maker_of(&stage.path));
        if let Some(other) = old.map(|it| &it.database).into_iter().chain(&maker).find(|it| *it != database) {
            return Err(Code::RoleConflict
                .error(format!("its procedure or its stage belongs to the database `{other}`"))
                .help("give this target a `role_prefix`, which goes into their names too"));
        }
        let secondary = secondary_role(model, resolved)?;
        let uploaders = BTreeSet::from_iter(resolved.operators.iter().map(|role| role.name.clone()));
        if let Some(stage) = &stage {
            match stages.insert(stage.path.clone(), uploaders.clone()) {
                None => drop(wanted.stores.insert(stage.path.clone(), self.stage(model, stage)?)),
                Some(others) if others == uploaders => {}
                Some(_) => {
                    let cause = "another load has its stage and other operators, who could read each other's files";
                    return Err(Code::InvalidPolicy.error(cause).help("give each a stage of its own"));
                }
            }
        }
        for role in &uploaders {
            self.open_home(wanted, role);
            give(wanted, role, Object::Procedure(self.live.in_home(&name)), USAGE);
            for Stage { path, .. } in stage.iter() {
                let holder = if path.schema == home.to_string() { &home.database } else { database };
                give(wanted, role, Object::Database(holder.into()), USAGE);
                give(wanted, role, Object::Schema(path.schema.clone()), USAGE);
                ["READ", "WRITE"].iter().for_each(|it| give(wanted, role, Object::Stage(path.clone()), it));
            }
        }
        let checker = checker_of(model, resolved);
        let writers = secondary.map_or(resolved.operators.clone(), |role| vec![role]);
        for role in writers.iter().filter(|_| rules.as_caller) {
            give(wanted, &role.name, self.history(), "INSERT");
            checker.iter().for_each(|it| give(wanted, &role.name, Object::Procedure(self.live.in_home(it)), USAGE));
        }
        wanted.has_key |= model.load_masks.get(resolved.name).is_some_and(LoadMasks::is_keyed);

        let procedure = Procedure {
            model,
            resolved,
            home,
            table: resolved.relation.map(|relation| &self.catalog.tables[relation]),
            stage: stage.as_ref(),
            secondary_role: secondary.map(|role| role.name.as_str()),
            checker: checker.as_deref(),
        };
        if procedure.table.is_some_and(|it| !["table", "iceberg table"].contains(&it.kind)) {
            return Err(Code::Unsupported
                .error(format!("`{table}` is not a table that takes rows"))
                .help("name one that is"));
        }
        let mark = |body: &Script, is_owner_s, stage, uploaders| LoadMark {
            database: database.into(),
            reach: (table.to_string(), rules.key.clone(), is_owner_s),
            fingerprint: body.fingerprint(),
            stage,
            uploaders,
        };
        if let Some(checker) = &checker {
            let (body, job) = (procedure.script(true)?, format!("looks for masks of the rows of {table}"));
            wanted.routines.extend([self.load_procedure(
                checker,
                &job,
                &body,
                mark(&body, true, None, BTreeSet::new()),
            )]);
        }
        let (body, stage) = (procedure.script(false)?, stage.map(|it| (it.path.schema, it.path.name)));
        let mark = mark(&body, !rules.as_caller, stage, uploaders);
        wanted.routines.extend([self.load_procedure(&name, &format!("loads into {table}"), &body, mark)]);
        Ok(())
    }

    fn load_procedure(&self, name: &str, job: &str, script: &Script, mark: LoadMark) -> (Path, Routine) {
        let rights = if script.has_owner_s_rights { "owner" } else { "caller" };
        let definition = script.definition(&self.live.home, (name, "request varchar default null"), &mark.line());
        (
            self.live.in_home(name),
            Routine { job: format!("{job} with its {rights}'s rights"), definition, ..mark.routine(name) },
        )
    }

    fn stage(&self, model: &Model, Stage { path, sql, .. }: &Stage) -> Result<Store, Problem> {
        match self.loads.stages.get(path) {
            Some(stage) if !stage.r#type.starts_with("INTERNAL") => {
                Err(Code::Unsupported.error(format!("the stage `{path}` is external")).help("name an internal one"))
            }
            None if path.schema != self.live.home.to_string() && !model.inventory.schemas.contains(&path.schema) => {
                let known = model.inventory.schemas.iter().map(String::as_str);
                Err(Code::UnmatchedName
                    .error(format!("there is no schema `{}`", path.schema))
                    .suggest(&path.schema, known))
            }
            _ => {
                let mark = literal(&StageMark { database: self.live.name().into() }.line());
                let definition = vec![format!("create stage if not exists {sql} comment = {mark}")];
                Ok(Store { kind: StoreKind::Stage, title: format!("the stage {path}"), definition })
            }
        }
    }

    /// The procedure will belong to the connection's role.
    fn masked_owner(&self, model: &Model, resolved: &ResolvedLoad) -> Option<Problem> {
        let (owner, name) = (&self.live.session.role, resolved.name);
        let is_new = !self.loads.procedures.contains_key(&procedure_name(&model.setting.role_prefix, name));
        let is_raw_there =
            |role: usize| resolved.relation.map_or(model.roles[role].is_raw(), |it| model.is_raw_on(role, it));
        let is_raw = (0..model.roles.len()).any(|role| model.roles[role].name == *owner && is_raw_there(role));
        (is_new && !is_raw && !resolved.rules.as_caller && !self.live.home.is_standard).then(|| {
            Code::AccessGap
                .warning(format!("the load `{name}` will stop unless `{owner}`, as which it runs, has tier `raw`"))
                .help("name that role in the policy with `external: true` and `tier: raw`")
        })
    }
}

/// A load with its caller's rights needs one if its masks are keyed.
fn checker_of(model: &Model, resolved: &ResolvedLoad) -> Option<String> {
    let is_needed = resolved.rules.as_caller && model.load_masks.get(resolved.name).is_some_and(LoadMasks::is_keyed);
    is_needed.then(|| checker_name(&procedure_name(&model.setting.role_prefix, resolved.name)))
}

pub(super) fn give(wanted: &mut State, role: &str, object: Object, privilege: &str) {
    wanted
        .grants
        .entry(object)
        .or_default()
        .insert((role.into(), privilege.into()), (GrantScope::WHOLE, GrantOptions::default()));
}

/// A load with its caller's rights writes as that role, or else as each operator.
fn secondary_role<'m>(model: &'m Model, resolved: &ResolvedLoad) -> Result<Option<&'m LiveRole<'m>>, Problem> {
    if !resolved.rules.as_caller {
        return Ok(None);
    }
    let Some(relation) = resolved.relation else {
        return Err(Code::InvalidPolicy
            .error("with its caller's rights it cannot create its table")
            .help("create that first"));
    };
    let keys = resolved.rules.secondary_role.as_ref().map_or(&resolved.rules.operators[..], std::slice::from_ref);
    let roles = || model.roles.iter().enumerate().filter(|(_, role)| keys.iter().any(|key| key == role.key));
    for (index, role) in roles() {
        let (key, table, rights) = (role.key, &resolved.table, &model.rights[index]);
        if !role.is_raw() || (rights.has(relation, SELECT) && !model.is_raw_on(index, relation)) {
            return Err(Code::InvalidPolicy
                .error(format!("it runs as `{key}`, which lacks tier `raw`"))
                .help("name a `secondary_role` that has it, or leave out `as: caller`"));
        }
        if ![SELECT, "INSERT", "UPDATE"].iter().all(|privilege| rights.has(relation, privilege)) {
            return Err(Code::InvalidPolicy
                .error(format!("it runs as `{key}`, which may not write `{table}`"))
                .help("add the table to that role's `write`"));
        }
    }
    let absent = |key| {
        Code::InvalidPolicy.error(format!("its secondary role `{key}` is not for this target")).help("see `targets`")
    };
    resolved
        .rules
        .secondary_role
        .as_ref()
        .map(|key| roles().next().map(|it| it.1).ok_or_else(|| absent(key)))
        .transpose()
}
