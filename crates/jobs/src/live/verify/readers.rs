//! Those for whom `verify` answers, and what the catalog lets each of them read.

use std::collections::BTreeSet;

use bokashi_access::{GrantScope, Login, Model, Object, Observed, PUBLIC, Path, RoleGraph, SELECT, USAGE};
use bokashi_connector::prober::Asker;
use bokashi_policy::{Name, Tier};

/// A role, a login, or PUBLIC.
pub struct Reader<'a> {
    pub name: &'a str,
    /// Itself, PUBLIC, and every role that it has or may set.
    pub held: BTreeSet<&'a str>,
    /// Those whose rights it has without setting a role.
    pub inherited: BTreeSet<&'a str>,
    /// The positions of the policy's roles among all that it holds.
    pub roles: Vec<usize>,
    /// Its own, if it is one.
    pub role: Option<usize>,
    /// `None` if nobody can assume it.
    pub asker: Option<Asker<'a>>,
}

pub struct Readers<'a> {
    model: &'a Model<'a>,
    observed: &'a Observed,
    pub holdings: RoleGraph<'a>,
    pub operator: Reader<'a>,
    /// PUBLIC, the policy's roles, and their logins, but for those who run the place.
    pub all: Vec<Reader<'a>>,
    /// The other roles that these hold.
    others: Vec<Reader<'a>>,
}

/// Who may read a relation, by the catalog.
pub struct RelationReader<'a> {
    /// The grantees of the schema.
    users: Vec<&'a str>,
    grants: Vec<(&'a str, &'a GrantScope)>,
}

static WHOLE: GrantScope = GrantScope::WHOLE;

impl<'a> Reader<'a> {
    pub fn new(name: &'a str, model: &Model, observed: &Observed, holdings: &RoleGraph<'a>) -> Reader<'a> {
        let (held, prefix) = (holdings.all(name), model.setting.platform.user_prefix);
        let role = model.roles.iter().position(|it| it.name == name);
        let is_role = name != PUBLIC && (prefix.is_empty() || !name.starts_with(prefix));
        // Whoever made an external role decides who may assume it.
        let may_borrow = role.is_none() || observed.state.roles.contains(name);
        let roles = (0..model.roles.len()).filter(|&role| held.contains(model.roles[role].name.as_str())).collect();
        let inherited = holdings.sessions(name).into_iter().next().unwrap_or_default();
        Reader { name, held, inherited, roles, role, asker: is_role.then_some(Asker { role: name, may_borrow }) }
    }
}

impl<'a> Readers<'a> {
    pub fn of(model: &'a Model<'a>, observed: &'a Observed, logins: &'a [Login]) -> Readers<'a> {
        let holdings = RoleGraph::observed(observed);
        let reader = |name| Reader::new(name, model, observed, &holdings);
        let roles = model.roles.iter().map(|role| role.name.as_str());
        let others =
            logins.iter().map(|it| it.name.as_str()).filter(|name| model.roles.iter().all(|it| it.name != *name));
        let all = Vec::from_iter([PUBLIC].into_iter().chain(roles).chain(others).map(reader));
        let mut others = BTreeSet::from_iter(all.iter().flat_map(|it| it.held.iter().copied()));
        others.retain(|name| observed.principals.contains_key(*name) && all.iter().all(|it| it.name != *name));
        let (operator, others) = (reader(&observed.operator), others.into_iter().map(reader).collect());
        let mut readers = Readers { model, observed, operator, all: Vec::new(), others, holdings };
        readers.all = all.into_iter().filter(|it| !readers.runs_the_place(it)).collect();
        readers
    }

    /// Whether no mask binds it. The audit says who must not be so.
    pub fn runs_the_place(&self, reader: &Reader) -> bool {
        let owner = self.observed.owners.get(&Object::Database(self.model.inventory.database.clone()));
        let is_superuser = |name: &&str| self.observed.principals.get(*name).is_some_and(|it| it.is_superuser);
        reader.held.iter().any(is_superuser)
            || (!self.model.setting.platform.masks_in_place
                && owner.is_some_and(|it| reader.held.contains(it.as_str())))
    }

    /// Those who can be asked in the reader's place: itself, and roles that have no more than it has.
    pub fn stand_ins<'s>(&'s self, reader: &'s Reader<'a>) -> impl Iterator<Item = &'s Reader<'a>> {
        let is_masked = |it: &Reader| {
            it.roles.iter().all(|&role| {
                let rules = self.model.roles[role].rules;
                rules.tier != Some(Tier::RAW) && rules.sees.is_empty()
            })
        };
        let fits = move |it: &&Reader| match reader.name {
            PUBLIC => it.role.is_some() && is_masked(it),
            name => it.name != name && reader.held.contains(it.name),
        };
        [reader].into_iter().chain(self.all.iter().chain(&self.others).filter(fits))
    }

    pub fn door(&self, path: &Path) -> RelationReader<'a> {
        let holding = |object: Object, privilege: &'static str| {
            let acl = self.observed.state.grants.get(&object).into_iter().flatten();
            // On Snowflake any right on a schema opens it.
            let granted = acl.filter(|((_, held), _)| {
                held == privilege || (privilege == USAGE && self.model.setting.platform.has_warehouses)
            });
            let owner = self.observed.owners.get(&object).map(|owner| (owner.as_str(), &WHOLE));
            Vec::from_iter(granted.map(|((grantee, _), (reach, _))| (grantee.as_str(), reach)).chain(owner))
        };
        let users = holding(Object::Schema(path.schema.clone()), USAGE).into_iter().map(|(user, _)| user).collect();
        RelationReader { users, grants: holding(Object::Relation(path.clone()), SELECT) }
    }
}

impl RelationReader<'_> {
    /// Those of the columns that may be read with these roles.
    pub fn columns(&self, roles: &BTreeSet<&str>, columns: &[usize], names: &[Name]) -> Vec<usize> {
        let held = Vec::from_iter(self.grants.iter().filter(|(grantee, _)| roles.contains(grantee)));
        if held.is_empty() || !self.users.iter().any(|user| roles.contains(user)) {
            return Vec::new();
        }
        let is_open =
            |name: &Name| held.iter().any(|(_, reach)| reach.is_whole || reach.columns.contains(name.as_str()));
        columns.iter().copied().filter(|&column| is_open(&names[column])).collect()
    }
}
