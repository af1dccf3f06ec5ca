//! Lets dbt's role read a new source. `apply` needs a compiled project, and compiling may query that source.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use bokashi_access::{Change, GrantScope, Model, Object, SELECT, USAGE};
use bokashi_connector::trail::Deed;
use bokashi_mask::Dialect;
use serde_json::json;

use super::Site;
use crate::project::Project;
use crate::{Problems, Stopped};

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// Gives only what `apply` would, and only to roles of tier `raw` that build. Returns what it gave.
pub fn open_to_dbt(
    project: &Project,
    place: &Path,
    dbt: &bokashi_dbt::Project,
    problems: &mut Problems,
) -> Result<Vec<String>, Stopped> {
    if project.policy.roles.is_empty() || ![Dialect::Postgres, Dialect::Snowflake].contains(&dbt.dialect()) {
        return Ok(Vec::new());
    }
    let site = problems.require(Site::for_key(project, place))?;
    let (snapshot, inventory, observed) = problems.require(site.live.read(&mut |_| {}))?;
    // What a role of tier `raw` may read does not depend on the classes, which are unknown without the project.
    let (model, _) = problems.require(Model::of(site.policy, site.setting.clone(), inventory))?;
    let builders = model.roles.iter().filter(|role| role.is_raw() && !role.rules.create.is_empty());
    let roles = builders.flat_map(|role| &role.lineage).map(|&it| &model.roles[it]).filter(|role| role.is_raw());
    let roles = Vec::from_iter(roles.map(|role| &role.name).filter(|name| observed.principals.contains_key(*name)));
    let sources = dbt.sources();
    let is_source = |object: &Object, privilege: &str| match object {
        Object::Schema(name) => privilege == USAGE && sources.iter().any(|[schema, _]| schema == name),
        Object::Relation(path) => privilege == SELECT && sources.contains(&[path.schema.clone(), path.name.clone()]),
        _ => false,
    };

    let mut changes = Vec::new();
    for (object, acl) in model.wanted(BTreeMap::new(), &observed.key).grants {
        let held = observed.state.grants.get(&object);
        let missing = acl.into_keys().filter(|key| held.is_none_or(|held| !held.contains_key(key)));
        for (role, privilege) in missing.filter(|(role, it)| roles.contains(&role) && is_source(&object, it)) {
            let (object, privileges, grantees) = (object.clone(), vec![privilege], vec![role]);
            changes.push(Change::Grant { object, privileges, reach: GrantScope::WHOLE, grantees, is_new: true });
        }
    }
    if !changes.is_empty() {
        let statements = problems.require(snapshot.statements(&changes, &BTreeMap::new(), &observed))?;
        problems.require(site.live.begin(LOCK_TIMEOUT))?;
        problems.require(site.live.execute(&statements, None))?;
        let given = Vec::from_iter(
            changes.iter().map(|it| json!({ "action": it.action(), "description": it.to_string(), "widens": true })),
        );
        site.record(&Deed::new("apply", "let dbt read new sources", json!({ "changes": given })), problems);
        problems.require(site.live.commit())?;
    }
    Ok(changes.iter().map(Change::to_string).collect())
}
