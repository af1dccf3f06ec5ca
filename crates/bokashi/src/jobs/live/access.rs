//! Who sees what, and through which roles.

use std::collections::BTreeMap;
use std::path::Path;

use bokashi_mask::Mask;
use bokashi_policy::access::{Audit, Finding, Kind, LiveRole, Model, Privileged, Setting, State};
use bokashi_policy::{ColumnPattern, Problem, listed};
use serde::Serialize;

use super::{Governed, Site};
use crate::jobs::project::Project;
use crate::jobs::{Problems, Stopped};

pub const RAW: &str = "raw";
pub const CLEAR: &str = "clear";
pub const NULL: &str = "NULL";

pub struct Request<'a> {
    /// Without one, each of the policy's rules stands for the columns that it would match.
    pub place: Option<&'a Path>,
    pub columns: &'a [String],
    /// The policy's roles, or their members.
    pub roles: &'a [String],
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub place: Option<String>,
    /// The tier to which the place's rows are masked already.
    pub holds: Option<String>,
    pub roles: Vec<RoleAccess>,
    pub tables: Vec<TableAccess>,
    /// The ways round the masks that the catalog shows.
    pub findings: Vec<Finding>,
    pub privileged: Vec<Privileged>,
    /// How many changes `apply` would make.
    pub pending_changes: usize,
}

#[derive(Debug, Serialize)]
pub struct RoleAccess {
    pub role: String,
    pub tier: Option<String>,
    /// The roles from itself to the one that has the tier.
    pub tier_through: Vec<String>,
    pub inherits: Vec<String>,
    pub members: Vec<String>,
    pub external: bool,
}

#[derive(Debug, Serialize)]
pub struct TableAccess {
    pub table: String,
    pub masked_view: Option<String>,
    pub readers: BTreeMap<String, Reader>,
    pub columns: Vec<ColumnAccess>,
}

#[derive(Debug, Serialize)]
pub struct Reader {
    /// The roles from itself to the one whose pattern matches the table.
    pub through: Vec<String>,
    pub privileges: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ColumnAccess {
    pub column: String,
    pub tag: Option<String>,
    /// For each role that can read it: `raw`, `clear`, `NULL`, a mask, or in a masked copy `copy`.
    pub sees: BTreeMap<String, String>,
}

pub fn access(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let Some(place) = request.place else {
        let model = problems.require(Model::of_rules(&project.policy, Setting::default()))?;
        let keys = project.policy.roles.iter().map(|(key, _)| key);
        let limited = listed(keys.filter(|key| !model.roles.iter().any(|role| role.key == *key)));
        let warning = Problem::warning(format!("left out, since they are only for some targets: {limited}"));
        problems.extend((!limited.is_empty()).then(|| warning.help("name a target")));
        return problems.require(report(&model, &State::default(), request));
    };
    let site = problems.require(Site::open(project, place))?;
    let governed = Governed::read(&site, problems)?;
    let Audit { findings, privileged } = governed.audit();
    let (place, pending_changes) = (Some(site.name.clone()), governed.changes.len());
    Ok(Report {
        place,
        findings,
        privileged,
        pending_changes,
        ..problems.require(report(&governed.model, &governed.observed.state, request))?
    })
}

/// Only the place knows who holds an external role.
fn members(role: &LiveRole, actual: &State) -> Vec<String> {
    let found = actual.memberships.keys().filter(|it| role.rules.external && it.role == role.name);
    role.members.iter().chain(found.map(|it| &it.member)).cloned().collect()
}

fn report(model: &Model, actual: &State, request: &Request) -> Result<Report, Problem> {
    let members: Vec<Vec<String>> = model.roles.iter().map(|role| members(role, actual)).collect();
    let roles = chosen_roles(model, &members, request.roles)?;
    let patterns = request.columns.iter().map(|it| ColumnPattern::parse(it)).collect::<Result<Vec<_>, _>>()?;
    let is_listed = |relation: &usize| {
        let described = &model.inventory.relations[*relation];
        (described.kind != Kind::Partition || model.view_of(*relation).is_some())
            && (request.place.is_none()
                || model.schemas.contains(&described.path.schema)
                || model.has_personal_data(*relation))
    };
    let relations: Vec<usize> = (0..model.classes.len()).filter(is_listed).collect();
    let known = || {
        let tables = relations.iter().map(|&relation| &model.inventory.catalog.tables[relation]);
        tables.flat_map(|table| table.columns.iter().map(move |column| (&table.name, column)))
    };
    if let Some((written, _)) =
        request.columns.iter().zip(&patterns).find(|(_, it)| !known().any(|(t, c)| it.matches(t, c)))
    {
        let spell = |(table, column): (_, &bokashi_policy::Name)| match written.contains('.') {
            true => format!("{table}.{column}"),
            false => column.to_string(),
        };
        let names: std::collections::BTreeSet<String> = known().map(spell).collect();
        return Err(Problem::error(format!("`--column {written}` matches no governed column"))
            .suggest(written, names.iter().map(String::as_str)));
    }
    let tables = relations.iter().map(|&relation| table(model, relation, &roles, &patterns));
    let tier_name = |tier| model.policy.tier_name(tier).to_owned();
    let role = |&index: &usize| RoleAccess {
        role: model.roles[index].name.clone(),
        tier: model.roles[index].tier.map(tier_name),
        tier_through: names(model, &model.tier_through(index).unwrap_or_default()),
        inherits: names(model, &model.roles[index].parents),
        members: members[index].clone(),
        external: model.roles[index].rules.external,
    };
    Ok(Report {
        place: None,
        holds: model.setting.holds.filter(|_| model.is_masked_copy()).map(tier_name),
        roles: roles.iter().map(role).collect(),
        tables: tables.filter(|table| !table.columns.is_empty()).collect(),
        findings: Vec::new(),
        privileged: Vec::new(),
        pending_changes: 0,
    })
}

fn chosen_roles(model: &Model, members: &[Vec<String>], asked: &[String]) -> Result<Vec<usize>, Problem> {
    let spellings = |index: usize| {
        let role = &model.roles[index];
        [role.key, &role.name].into_iter().chain(members[index].iter().map(String::as_str))
    };
    let all = || 0..model.roles.len();
    if let Some(name) = asked.iter().find(|name| !all().flat_map(spellings).any(|it| it == *name)) {
        let known = std::collections::BTreeSet::from_iter(all().flat_map(spellings));
        return Err(Problem::error(format!("`{name}` is neither a role here nor a member of one")).suggest(name, known));
    }
    Ok(all()
        .filter(|&role| asked.is_empty() || spellings(role).any(|it| asked.iter().any(|name| name == it)))
        .collect())
}

fn table(model: &Model, relation: usize, roles: &[usize], patterns: &[ColumnPattern]) -> TableAccess {
    let (table, view) = (&model.inventory.catalog.tables[relation], model.view_of(relation));
    let readers: Vec<usize> = roles.iter().copied().filter(|&role| model.can_read(role, relation)).collect();
    let sees = |role: usize, column| match model.mask(relation, column, model.roles[role].tier) {
        _ if model.is_masked_copy() => "copy".into(),
        _ if model.inherits_masks(relation) => "as its tables".into(),
        Mask::Keep if model.is_secret(relation, column) => RAW.into(),
        Mask::Keep => CLEAR.into(),
        Mask::Nullify => NULL.into(),
        mask => mask.to_string(),
    };
    let is_asked = |column: &usize| {
        patterns.is_empty() || patterns.iter().any(|it| it.matches(&table.name, &table.columns[*column]))
    };
    let column = |column: usize| ColumnAccess {
        column: table.columns[column].to_string(),
        tag: model
            .policy
            .label(model.classes[relation][column])
            .filter(|_| !model.is_masked_copy() && !model.inherits_masks(relation))
            .map(String::from),
        sees: readers.iter().map(|&role| (model.roles[role].name.clone(), sees(role, column))).collect(),
    };
    let reader = |&role: &usize| {
        let through = names(model, &model.reads_through(role, relation).unwrap_or_default());
        let privileges = model.rights[role].relations.get(&relation).into_iter().flatten().map(|it| (*it).into());
        (model.roles[role].name.clone(), Reader { through, privileges: privileges.collect() })
    };
    TableAccess {
        table: table.name.to_string(),
        masked_view: view.as_ref().filter(|_| table.name.database.is_some()).map(ToString::to_string),
        readers: readers.iter().map(reader).collect(),
        columns: (0..table.columns.len()).filter(is_asked).map(column).collect(),
    }
}

fn names(model: &Model, roles: &[usize]) -> Vec<String> {
    roles.iter().map(|&role| model.roles[role].name.clone()).collect()
}
