//! Who sees what, and through which roles.

mod answers;
mod asked;
mod targets;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use bokashi_access::{Audit, EffectiveAccess, Finding, Kind, LiveRole, Model, Observed, Privileged, StaleSession};
use bokashi_policy::{Code, Problem};
use serde::Serialize;

use super::plan::Shifts;
use super::{AccessPlan, Site};
use crate::project::Project;
use crate::{Problems, Stopped};
use answers::Answers;
use asked::AskedColumns;

pub const RAW: &str = "raw";
pub const CLEAR: &str = "clear";
pub const NULL: &str = "NULL";
pub const COPY: &str = "copy";
/// The values are shown as they are, and may be personal; or it depends on the target.
pub const UNKNOWN: &str = "unknown";
pub const INHERITED: &str = "as its tables";
/// Stands before the most that is seen of any of the tables that a rule may match.
pub const UP_TO: &str = "up to ";

pub struct Request<'a> {
    /// Without one, each of the policy's rules stands for the columns that it would match.
    pub place: Option<&'a Path>,
    pub columns: &'a [String],
    /// The policy's roles, or logins that hold them.
    pub roles: &'a [String],
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub place: Option<String>,
    /// The tier to which the place's rows are masked already.
    pub holds: Option<String>,
    pub roles: Vec<RoleAccess>,
    /// Those that the request left out, through which the others may have their rights.
    #[serde(skip)]
    pub other_roles: Vec<RoleAccess>,
    pub logins: Vec<LoginAccess>,
    pub tables: Vec<TableAccess>,
    /// What this report cannot know, in sentences.
    pub unknown: Vec<String>,
    /// The ways round the masks that the catalog shows.
    pub findings: Vec<Finding>,
    pub privileged: Vec<Privileged>,
    pub sessions: Vec<StaleSession>,
    /// How many changes `apply` would make.
    pub pending_changes: usize,
    /// For whom the place is not yet as this report says.
    pub pending: Shifts,
}

#[derive(Debug, Serialize)]
pub struct RoleAccess {
    pub role: String,
    /// The most revealing that it has on any table.
    pub tier: Option<String>,
    /// Without those that it inherits.
    #[serde(skip)]
    pub own_tier: Option<String>,
    /// The roles from itself to the one that has the tier.
    pub tier_through: Vec<String>,
    /// Its own, by tag.
    pub sees: BTreeMap<String, String>,
    /// Its own conditions, by pattern.
    pub rows: BTreeMap<String, String>,
    /// Whether it reads nothing, so that its tier holds on all that its holder reads.
    pub lifts: bool,
    pub inherits: Vec<String>,
    pub members: Vec<String>,
    pub on_request: Option<RequestTerms>,
    /// The roles whose holders may ask for it, by their names on the server.
    #[serde(skip)]
    pub requesters: Vec<String>,
    pub external: bool,
    /// The only targets that have it.
    pub targets: Option<Vec<String>>,
}

#[derive(Debug, Serialize)]
pub struct RequestTerms {
    pub from: Vec<String>,
    pub max: String,
    pub approvers: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct LoginAccess {
    pub login: String,
    /// With those that they inherit.
    pub roles: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct TableAccess {
    pub table: String,
    pub masked_view: Option<String>,
    pub readers: BTreeMap<String, Reader>,
    pub logins: BTreeMap<String, LoginReader>,
    #[serde(skip)]
    pub on_request: OnRequest,
    pub columns: Vec<ColumnAccess>,
}

/// What those who may ask for roles see of a table while they have them all.
#[derive(Debug)]
pub struct OnRequest {
    pub roles: BTreeMap<String, LoginReader>,
    pub logins: BTreeMap<String, LoginReader>,
}

#[derive(Debug, Serialize)]
pub struct Reader {
    /// The roles from itself to the one whose pattern matches the table.
    pub through: Vec<String>,
    pub privileges: Vec<String>,
    /// The one that holds on this table.
    pub tier: Option<String>,
    pub tier_through: Vec<String>,
    /// The tags here that it sees at another tier.
    pub tags: BTreeMap<String, TagTier>,
    /// With a place, the conditions of which it reads the union. `None` is all rows.
    pub rows: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TagTier {
    pub tier: String,
    /// The role that `sees` it.
    pub from: String,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct LoginReader {
    /// The role whose pattern matches the table.
    pub through: Option<String>,
    pub tier: Option<String>,
    pub tier_from: Option<String>,
    pub tags: BTreeMap<String, TagTier>,
    pub rows: Option<Vec<String>>,
    /// A way to the table that the policy does not give.
    pub bypass: Option<String>,
    /// The columns to which that way leads.
    #[serde(skip)]
    pub bypassed: BTreeSet<String>,
    /// By column, with all its roles together.
    pub sees: BTreeMap<String, String>,
}

impl TableAccess {
    pub fn seen_by(&self, login: &str, column: &ColumnAccess) -> Option<&String> {
        self.logins.get(login)?.sees.get(&column.column)
    }
}

#[derive(Debug, Serialize)]
pub struct ColumnAccess {
    pub column: String,
    pub tag: Option<String>,
    /// For each role that can read it: `raw`, `clear`, `NULL`, a mask, `unknown`, or in a masked copy `copy`.
    pub sees: BTreeMap<String, String>,
}

pub fn access(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let asked =
        problems.require(request.columns.iter().map(|it| AskedColumns::parse(it)).collect::<Result<Vec<_>, _>>())?;
    let Some(place) = request.place else {
        let report = targets::of_every_target(&project.policy, &asked);
        return problems.require(report.and_then(|it| it.narrowed(request.roles, &|name| vec![name.into()])));
    };
    let site = problems.require(Site::open(project, place))?;
    let plan = AccessPlan::read(&site, problems)?;
    let AccessPlan { model, observed, wanted, .. } = &plan;
    let (Audit { findings, privileged }, standings) = (plan.audit(), EffectiveAccess::new(model, wanted, observed));
    let report = Report {
        place: Some(site.name.clone()),
        findings,
        privileged,
        sessions: observed.lingering.clone(),
        pending_changes: plan.changes.iter().filter(|it| it.is_shown()).count(),
        pending: Shifts::of(&plan),
        ..problems.require(report(model, observed, Some(&standings), &asked))?
    };
    let platform = site.setting.platform;
    let spellings = |name: &str| {
        let role = model.roles.iter().find(|role| role.key == name).map(|role| role.name.clone());
        let spelt = [(platform.spell)(name), name.into()].into_iter();
        spelt.flat_map(|it| [format!("{}{it}", platform.user_prefix), it]).chain(role).collect()
    };
    problems.require(report.narrowed(request.roles, &spellings))
}

/// `standings` are those of a place.
fn report<'a>(
    model: &'a Model<'a>,
    observed: &'a Observed,
    standings: Option<&'a EffectiveAccess<'a>>,
    asked: &[AskedColumns],
) -> Result<Report, Problem> {
    let is_listed = |relation: &usize| {
        let described = &model.inventory.relations[*relation];
        (described.kind != Kind::Partition || model.view_of(*relation).is_some())
            && (standings.is_none()
                || model.schemas.contains(&described.path.schema)
                || model.has_personal_data(*relation))
    };
    let relations: Vec<usize> = (0..model.classes.len()).filter(is_listed).collect();
    asked.iter().try_for_each(|it| it.require_among(model, &relations))?;
    let logins = model.logins(observed);
    let answers = Answers::new(model, &logins, standings);
    let tables = relations.iter().filter_map(|&relation| answers.table(relation, asked));
    let role = |(index, role): (usize, &LiveRole)| {
        // Only the place knows who holds an external role.
        let found = observed.state.memberships.keys().filter(|it| role.rules.external && it.role == role.name);
        RoleAccess {
            role: role.name.clone(),
            tier: answers.tier_name(role.tier),
            own_tier: answers.tier_name(role.rules.tier),
            tier_through: answers.names(model.tier_through(index).unwrap_or_default()),
            sees: (role.rules.sees.iter())
                .map(|(tag, tier)| (model.policy.tag(tag.value).name.clone(), model.policy.tier_name(*tier).into()))
                .collect(),
            rows: role.rules.rows.iter().map(|it| (it.tables.value.to_string(), it.text().into())).collect(),
            lifts: role.scope.is_none() && (role.tier.is_some() || !role.rules.sees.is_empty()),
            inherits: answers.names(role.parents.iter().copied()),
            members: role.members.iter().chain(found.map(|it| &it.member)).cloned().collect(),
            on_request: role.rules.on_request.as_ref().map(|it| RequestTerms {
                from: it.from.clone(),
                max: bokashi_policy::spell_duration(it.max.value),
                approvers: it.approvers.clone(),
            }),
            requesters: answers.names(model.requesters_of(index).into_iter().filter(|_| !model.is_masked_copy())),
            external: role.rules.external,
            targets: role.rules.targets.clone(),
        }
    };
    Ok(Report {
        holds: answers.tier_name(model.setting.holds.filter(|_| model.is_masked_copy())),
        roles: model.roles.iter().enumerate().map(role).collect(),
        logins: logins
            .iter()
            .map(|it| LoginAccess { login: it.name.clone(), roles: answers.names(it.roles()) })
            .collect(),
        tables: tables.collect(),
        unknown: answers.unknowns(&relations),
        ..Report::default()
    })
}

impl Report {
    /// To the roles that were asked for with their logins, and the logins with their roles.
    fn narrowed(mut self, asked: &[String], spellings: &dyn Fn(&str) -> Vec<String>) -> Result<Report, Problem> {
        let known = || self.roles.iter().map(|it| &it.role).chain(self.logins.iter().map(|it| &it.login));
        let known =
            BTreeSet::from_iter(known().chain(self.roles.iter().flat_map(|it| &it.members)).map(String::as_str));
        if let Some(name) = asked.iter().find(|name| !spellings(name).iter().any(|it| known.contains(it.as_str()))) {
            return Err(Code::UnknownName
                .error(format!("`{name}` is neither a role here nor a member of one"))
                .suggest(name, known));
        }
        if asked.is_empty() {
            return Ok(self);
        }
        let asked = BTreeSet::from_iter(asked.iter().flat_map(|name| spellings(name)));
        let is_asked = |it: &RoleAccess| asked.contains(&it.role) || it.members.iter().any(|it| asked.contains(it));
        (self.roles, self.other_roles) = std::mem::take(&mut self.roles).into_iter().partition(is_asked);
        self.logins.retain(|it| asked.contains(&it.login) || it.roles.iter().any(|role| asked.contains(role)));
        let roles = BTreeSet::from_iter(self.roles.iter().map(|it| &it.role));
        let logins = BTreeSet::from_iter(self.logins.iter().map(|it| &it.login));
        for table in &mut self.tables {
            table.readers.retain(|role, _| roles.contains(role));
            table.logins.retain(|login, _| logins.contains(login));
            table.on_request.roles.retain(|role, _| roles.contains(role));
            table.on_request.logins.retain(|login, _| logins.contains(login));
            for column in &mut table.columns {
                column.sees.retain(|role, _| roles.contains(role));
            }
        }
        self.pending.roles.retain(|role, _| roles.contains(role));
        self.pending.logins.retain(|login, _| logins.contains(login));
        Ok(self)
    }
}
