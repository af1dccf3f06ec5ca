//! The changes that take a place from what it has to what is wanted.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Acl, Carried, Carrier, Change, ColumnChange, GrantOptions, GrantScope, LOAD_SCHEMA, LiveRole, MaskReason, Masking,
    Membership, Model, Object, Observed, Path, Record, Relation, RoleGraph, RowChange, SELECT, State, USAGE,
};
use bokashi_policy::{Code, Problem, Tier, listed, parse_duration};

#[derive(Debug, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// What should go, and has to stay.
    pub warnings: Vec<Problem>,
}

pub(crate) struct Diff<'a> {
    pub model: &'a Model<'a>,
    pub wanted: &'a State,
    pub actual: &'a State,
    pub observed: &'a Observed,
    /// They say which schemas and external roles are bokashi's to decide on.
    pub governed: Vec<&'a Record>,
    /// All that the place has.
    pub carriers: BTreeMap<String, Carrier>,
    pub holdings: RoleGraph<'a>,
    pub secret: BTreeSet<&'a Path>,
}

/// Says whether a grantee's privilege is to be revoked now.
type Revokes<'a> = &'a dyn Fn(&Object, &(String, String), &GrantScope) -> bool;

impl Plan {
    pub fn between(model: &Model, wanted: &State, observed: &Observed) -> Plan {
        let (actual, diff) = (&observed.state, Diff::new(model, wanted, observed));
        let (revokes, grants) = diff.grants(&|_, _, _| true);
        let masks = diff.masks();
        let (resignations, removed): (Vec<_>, Vec<_>) =
            diff.removed_members().into_iter().partition(|it| diff.is_resignation(it));
        // A tier that comes to hold only on some patterns stays until the masks know those, so nobody reads NULL meanwhile.
        let can_wait = !masks.iter().any(Change::widens);
        let (replaced, mut changes): (Vec<_>, Vec<_>) = removed.into_iter().partition(|change| {
            matches!(change, Change::RemoveMember { membership, .. } if can_wait && diff.is_replaced_by_scopes(membership))
        });
        let (replacing, added): (Vec<_>, Vec<_>) = diff.added_members().partition(|change| {
            matches!(change, Change::AddMember { membership, .. } if !replaced.is_empty() && diff.is_implied(membership))
        });
        // Likewise, whoever is to keep a table's rows has its carriers before a filter asks for them.
        let (row_keepers, added): (Vec<_>, Vec<_>) = added.into_iter().partition(|change| {
            matches!(change, Change::AddMember { membership, .. } if !model.setting.platform.is_atomic && diff.adds_no_rows(membership))
        });
        let mut warnings = Vec::new();
        changes.extend(revokes);

        let orphans = actual.masks.iter().filter(|(view, _)| !wanted.masks.contains_key(view));
        let (kept, dropped): (Vec<_>, Vec<_>) = orphans.partition(|(_, masking)| masking.is_built_on);
        changes.extend(
            dropped
                .iter()
                .map(|(view, old)| Change::DropMasks { view: (*view).clone(), exposed: diff.exposed(view, old) }),
        );
        for (view, old) in &kept {
            let problem = match diff.exposed(view, old).is_empty() {
                true => Code::InUse.warning(format!(
                    "no role reads `{view}` any more, but it stays, closed, since other objects are built on it"
                )),
                false => Code::InUse
                    .error(format!("the masks of `{view}` cannot be removed while other objects are built on it")),
            };
            warnings.push(problem.help("drop those objects, and apply again"));
        }
        let is_occupied = |schema: &String| {
            kept.iter().any(|(view, _)| view.schema == *schema) || observed.shared_schemas.contains(schema)
        };
        let emptied = actual.schemas.difference(&wanted.schemas).filter(|it| !is_occupied(it)).cloned();
        let (of_functions, of_views): (Vec<_>, Vec<_>) = emptied.partition(|it| it == crate::FUNCTION_SCHEMA);
        changes.extend(of_views.into_iter().map(Change::DropSchema));

        changes.extend(wanted.roles.difference(&actual.roles).map(|name| match wanted.carriers.get(name) {
            Some(carrier) if !carrier.is_plain() => Change::CreateCarrier(name.clone(), carrier.clone()),
            _ => Change::CreateRole(name.clone()),
        }));
        let keeper = model.tier_role(Tier::RAW);
        let place_of_record = changes.len();
        changes.extend(model.new_schemas.iter().cloned().map(Change::CreateModelSchema));
        changes.extend((wanted.has_key && !actual.has_key).then(|| Change::CreateKey(observed.key.clone())));
        changes.extend(wanted.schemas.difference(&actual.schemas).cloned().map(Change::CreateSchema));
        let chosen = model.policy.masked_schemas.iter().filter(|(_, views)| wanted.schemas.contains(views));
        let unmarked = chosen.filter(|(tables, views)| model.inventory.view_schemas.get(views) != Some(&tables.value));
        changes.extend(
            unmarked.map(|(tables, views)| Change::MarkSchema { views: views.clone(), tables: tables.value.clone() }),
        );
        let descriptions = diff.descriptions(&masks);
        if let Some(new) = &wanted.elevation
            && actual.elevation.as_ref().is_none_or(|old| old.fingerprint != new.fingerprint)
        {
            changes
                .push(Change::SetElevation { definition: new.definition.clone(), is_new: actual.elevation.is_none() });
        }
        changes.extend(row_keepers.into_iter().chain(masks));
        // A view that has to stay may still call them.
        let unused =
            actual.mask_functions.keys().filter(|it| kept.is_empty() && !wanted.mask_functions.contains_key(it));
        changes.extend(unused.cloned().map(Change::DropMaskFunction));
        changes.extend(of_functions.into_iter().filter(|_| kept.is_empty()).map(Change::DropSchema));
        changes.extend(
            (kept.is_empty() && wanted.elevation.is_none() && actual.elevation.is_some())
                .then_some(Change::DropElevation),
        );
        changes.extend(replacing.into_iter().chain(replaced));
        // A view's new owner needs its schema first, and its former owner can be granted it only after.
        let (on_relations, on_others): (Vec<_>, _) =
            grants.into_iter().partition(|it| matches!(it, Change::Grant { object: Object::Relation(_), .. }));
        changes.extend::<Vec<_>>(on_others);
        let reowned = wanted
            .masks
            .iter()
            .filter(|(view, new)| new.owner != *diff.surviving(view).map_or(&observed.operator, |old| &old.owner));
        changes
            .extend(reowned.map(|(view, new)| Change::SetOwner { relation: view.clone(), owner: new.owner.clone() }));
        changes.extend(on_relations);
        changes.extend(added);
        let (handovers, warning) = model.handovers(wanted, observed);
        changes.extend(handovers);
        warnings.extend(warning);
        changes.extend(descriptions);
        let (search_paths, warning) = diff.search_paths();
        changes.extend(search_paths);
        warnings.extend(warning.filter(|_| !changes.is_empty()));
        changes.extend(resignations);

        let is_in_use = |name: &&String| observed.principals.get(*name).is_some_and(|it| it.is_in_use);
        let (kept, dropped): (Vec<&String>, _) = actual.roles.difference(&wanted.roles).partition(is_in_use);
        changes.extend(dropped.into_iter().cloned().map(Change::DropRole));
        let is_due = !changes.is_empty() || !actual.record.is_good_for(&wanted.record);
        if is_due && wanted.record != actual.record && wanted.roles.contains(&keeper) {
            let (record, reorders_tiers) = (wanted.record.clone().into(), wanted.record.reorders(&actual.record));
            let lifted = model.lifted_filters(&actual.record);
            let is_incidental = !changes.is_empty()
                && lifted.is_empty()
                && wanted.record.without_masks() == actual.record.without_masks();
            let change = Change::Record { role: keeper, record, reorders_tiers, lifted, is_incidental };
            changes.insert(place_of_record, change);
        }
        warnings.extend((!kept.is_empty()).then(|| {
            Code::InUse.warning(format!(
                "{} left the policy, and will have no members or grants here, but cannot be dropped while they own objects or have other rights",
                listed(kept)
            ))
            .help("reassign or revoke those, and apply again")
        }));
        Plan { changes, warnings }
    }
}

impl<'a> Diff<'a> {
    pub fn new(model: &'a Model<'a>, wanted: &'a State, observed: &'a Observed) -> Diff<'a> {
        let actual = &observed.state;
        let mut carriers = actual.carriers.clone();
        let on_all = actual.record.tiers.iter().map(|tier| (model.role_of_tier_named(tier), tier.clone()));
        carriers.extend(on_all.map(|(role, tier)| (role, Carrier::new(Carried::Tier { tier, tag: None }, None))));
        let secret = model.inventory.relations.iter().enumerate().filter(|(it, _)| model.has_secrets(*it));
        let (secret, holdings) = (secret.map(|(_, it)| &it.path).collect(), RoleGraph::observed(observed));
        Diff {
            model,
            wanted,
            actual,
            observed,
            governed: vec![&wanted.record, &actual.record],
            carriers,
            holdings,
            secret,
        }
    }

    pub fn removed_members(&self) -> Vec<Change> {
        let own = self.actual.memberships.iter().filter(|(it, _)| self.actual.roles.contains(&it.role));
        let unwanted = own.filter(|(it, terms)| terms.is_irregular || !self.wanted.memberships.contains_key(it));
        let unwanted = unwanted.map(|(it, terms)| (it, terms.clone()));
        let lapsed = self.lapsed_grants().into_iter().map(|it| (it, GrantOptions::default()));
        unwanted.chain(lapsed).map(|(it, terms)| Change::RemoveMember { membership: it.clone(), terms }).collect()
    }

    /// The timed grants of those who may no longer ask for them.
    fn lapsed_grants(&self) -> Vec<&Membership> {
        if self.observed.timed_grants.is_empty() {
            return Vec::new();
        }
        let applied = RoleGraph::applied(self.wanted.memberships.keys(), self.observed);
        let lapsed = self
            .observed
            .timed_grants
            .iter()
            .filter(|it| !applied.all(&it.membership.member).contains(&*it.requesters));
        lapsed.map(|it| &it.membership).filter(|it| !self.wanted.memberships.contains_key(it)).collect()
    }

    /// The operator needs the rights of a role that it is to lose, until the rest is done.
    pub fn is_resignation(&self, change: &Change) -> bool {
        matches!(change, Change::RemoveMember { membership, .. }
            if membership.member == self.observed.operator && !self.wanted.memberships.contains_key(membership))
    }

    pub fn added_members(&self) -> impl Iterator<Item = Change> {
        self.wanted.memberships.keys().filter_map(|membership| {
            let held = self.actual.memberships.get(membership);
            let is_new = held.is_none()
                && !self.is_implied(membership)
                && !self.adds_no_rows(membership)
                && !self.asks_for_less(membership);
            held.is_none_or(|terms| terms.is_irregular)
                .then(|| Change::AddMember { membership: membership.clone(), is_new })
        })
    }

    /// Whether it gives a tier where its member has that one already, or a more revealing one.
    pub fn is_implied(&self, Membership { role, member }: &Membership) -> bool {
        let tier = |carrier: &Carrier| self.model.policy.tier(carrier.tier()?.0).ok();
        let tag = |carrier: &Carrier| carrier.tier()?.1.map(String::from);
        let Some(new) = self.wanted.carriers.get(role) else { return false };
        let mut held =
            self.holdings.all(member).into_iter().filter(|it| it != role).filter_map(|it| self.carriers.get(it));
        held.any(|old| {
            tier(old).is_some_and(|old| Some(old) <= tier(new))
                && old.covers(new)
                && (tag(old).is_none() || tag(old) == tag(new))
        })
    }

    /// Whether it lets its member ask for a role on stricter terms than it may already.
    fn asks_for_less(&self, Membership { role, member }: &Membership) -> bool {
        let terms = |carrier: &Carrier| match &carrier.gives {
            Carried::Request { asks_for, max, needs_approval } => {
                Some((asks_for.clone(), parse_duration(max).ok()?, *needs_approval))
            }
            _ => None,
        };
        let Some(new) = self.wanted.carriers.get(role).and_then(terms) else { return false };
        let mut held = self.holdings.all(member).into_iter().filter_map(|it| terms(self.carriers.get(it)?));
        held.any(|old| old.0 == new.0 && old.1 >= new.1 && (new.2 || !old.2))
    }

    /// Whether it gives rows, and only such as its member reads already.
    fn adds_no_rows(&self, Membership { role, member }: &Membership) -> bool {
        let held = self.holdings.all(member);
        let is_covered = |Relation { path, .. }: &Relation| {
            let Some(new) = self.wanted.checks_on(self.model, path) else { return true };
            let had = self.actual.checks_on(self.model, path).and_then(|old| old.rows_of(&held));
            had.is_none_or(|had| new.rows.iter().all(|(text, carriers)| !carriers.contains(role) || had.contains(text)))
        };
        self.wanted.carriers.get(role).is_some_and(|it| matches!(it.gives, Carried::Rows { .. }))
            && self.model.inventory.relations.iter().all(is_covered)
    }

    /// Whether it gives a tier on every table to a role that is to have that tier on some.
    pub fn is_replaced_by_scopes(&self, membership: &Membership) -> bool {
        let Some((tier, _)) = self.carriers.get(&membership.role).filter(|it| it.is_plain()).and_then(Carrier::tier)
        else {
            return false;
        };
        let roles = &self.model.roles;
        let held = roles.iter().filter(|role| role.name == membership.member).flat_map(|role| &role.lineage);
        let mut tiers = held.filter_map(|&role| roles[role].rules.tier);
        !self.wanted.memberships.contains_key(membership) && tiers.any(|it| self.model.policy.tier_name(it) == tier)
    }

    /// The changes to masks and routines. They run once all that narrows access is done, and before any grant.
    fn masks(&self) -> Vec<Change> {
        let (wanted, actual) = (self.wanted, self.actual);
        let functions = wanted.mask_functions.iter().filter(|(path, new)| actual.mask_functions.get(path) != Some(new));
        let mut changes =
            Vec::from_iter(functions.map(|(path, new)| Change::SetMaskFunction(path.clone(), new.clone())));
        let relations = self.model.inventory.relations.iter().enumerate();
        let views = BTreeMap::from_iter(relations.map(|(index, it)| (self.model.view_path(&it.path), index)));
        changes.extend(wanted.masks.iter().filter_map(|(view, new)| self.set_masks(view, *views.get(view)?, new)));
        changes.extend(self.configuration());
        let [filters, lifted] = self.row_policies();
        changes.extend(filters.into_iter().chain(self.mask_policies()).chain(lifted).chain(self.routines()));
        let moved =
            wanted.scopes.iter().filter(|(object, ids)| actual.scopes.get(object).map_or("", String::as_str) != *ids);
        let moved = Vec::from_iter(moved.map(|(object, ids)| (object.clone(), ids.clone())));
        changes.extend((!moved.is_empty()).then_some(Change::SetScopes(moved)));
        changes.extend(self.guards());
        changes
    }

    /// A view that is written anew loses its own. One whose table has none keeps what someone gave it.
    fn descriptions(&self, masks: &[Change]) -> Vec<Change> {
        let written = BTreeSet::from_iter(
            masks.iter().filter_map(|it| if let Change::SetMasks { view, .. } = it { Some(view) } else { None }),
        );
        let describe = |relation: &Relation| {
            let view = self.model.view_path(&relation.path);
            let old = self.actual.masks.get(&view).filter(|_| !written.contains(&view));
            let mut descriptions = relation.descriptions.clone();
            descriptions.retain(|column, text| old.is_none_or(|old| old.descriptions.get(column) != Some(text)));
            (!descriptions.is_empty() && self.wanted.masks.contains_key(&view))
                .then_some(Change::Describe { view, descriptions })
        };
        self.model.inventory.relations.iter().filter_map(describe).collect()
    }

    /// The view as it is, unless it must be made anew: a view can only gain columns, at its end.
    fn surviving(&self, view: &Path) -> Option<&Masking> {
        self.actual
            .masks
            .get(view)
            .filter(|old| self.wanted.masks.get(view).is_none_or(|new| new.columns.starts_with(&old.columns)))
    }

    fn set_masks(&self, view: &Path, relation: usize, new: &Masking) -> Option<Change> {
        let old = self.actual.masks.get(view);
        let is_recreated = old.is_some() && self.surviving(view).is_none();
        let reason = match old.map(|old| &old.fingerprint) {
            None => MaskReason::Missing,
            Some(None) => MaskReason::Altered,
            Some(fingerprint) if *fingerprint != new.fingerprint => MaskReason::Outdated,
            Some(_) if is_recreated || old.is_some_and(|old| !new.reads.is_subset(&old.reads)) => MaskReason::Altered,
            Some(_) => return None,
        };
        let missing = Masking::default();
        let old = old.unwrap_or(&missing);
        let mut columns = new.changes_from(old, self.model.policy);
        self.model.recall(relation, &self.actual.record, (old, new), &mut columns);
        self.model.follow_renames(relation, &self.actual.record, (old, new), &mut columns);
        let gains_rows = |(role, described): (usize, &LiveRole)| {
            self.model.can_read(role, relation) && old.checks.rows_of(&self.holdings.all(&described.name)).is_some()
        };
        let rows = match () {
            () if new.checks.rows.is_empty() && self.model.roles.iter().enumerate().any(gains_rows) => {
                RowChange::Lifted
            }
            () if old.checks.rows == new.checks.rows => RowChange::Kept,
            () => RowChange::Changed,
        };
        columns.extend(self.opened_to_teams(old, new));
        Some(Change::SetMasks { view: view.clone(), reason, is_recreated, columns, rows })
    }

    /// A column that gets another tag may keep its masks, and yet come to be one that some role `sees`.
    pub fn opened_to_teams(&self, old: &Masking, new: &Masking) -> Vec<ColumnChange> {
        let opened = |(column, carriers): (&String, &BTreeSet<String>)| {
            let had = old.checks.sees.get(column);
            let mut gained = carriers.iter().filter(|it| had.is_none_or(|had| !had.contains(*it)));
            let to = gained.find_map(|it| self.actual.carriers.get(it))?.to_string();
            Some(ColumnChange { column: column.clone(), tier: None, from: Some("masked".into()), to, is_weaker: true })
        };
        new.checks.sees.iter().filter(|(column, _)| old.masks.contains_key(*column)).filter_map(opened).collect()
    }

    /// The columns that a view masks, and that its readers would read in the table once it is gone.
    fn exposed(&self, view: &Path, old: &Masking) -> Vec<String> {
        let Some(relation) = self.model.relation_behind(view) else { return Vec::new() };
        let is_read = self.model.rights.iter().any(|rights| rights.has(relation, SELECT));
        let columns = self.model.inventory.catalog.tables[relation].columns.iter().enumerate();
        let open = columns.filter(|(column, _)| is_read && !self.model.is_secret(relation, *column));
        open.map(|(_, name)| name.to_string()).filter(|name| old.masks.contains_key(name)).collect()
    }

    /// Whether bokashi decides what the grantee holds on the object.
    pub fn governs(&self, object: &Object, grantee: &String) -> bool {
        let is_own_role = self.actual.roles.contains(grantee);
        let is_managed = is_own_role || self.governed.iter().any(|record| record.externals.contains(grantee));
        let has_home = !self.model.setting.platform.views_bind_tables;
        match object {
            Object::Relation(path) if *path == self.observed.key || self.actual.masks.contains_key(path) => true,
            Object::Schema(schema) if self.actual.schemas.contains(schema) => true,
            Object::Schema(schema) if self.observed.private_schema.as_ref() == Some(schema) => true,
            Object::Schema(schema) if *schema == self.observed.key.schema && self.is_key_for_dbt() => is_managed,
            // It is the home schema, which external roles may use for other databases.
            Object::Schema(schema) if *schema == self.observed.key.schema && is_own_role && has_home => true,
            Object::Procedure(_) | Object::Stage(_) | Object::History(_) => true,
            _ if object.schema().is_some_and(|schema| schema == LOAD_SCHEMA) => true,
            // The tag serves every database, and an external role may build in another.
            Object::Protection { kind, .. } => is_own_role || (is_managed && kind != "tag"),
            Object::Database(_) | Object::Warehouse(_) => is_own_role,
            _ if is_own_role && !self.wanted.roles.contains(grantee) => true,
            _ => is_managed && self.governed.iter().any(|record| self.is_within(object, record)),
        }
    }

    /// An external role keeps the privileges that a policy could not give back, such as CREATE STAGE.
    fn is_beyond_the_policy(&self, object: &Object, (grantee, privilege): &(String, String)) -> bool {
        let (platform, privilege) = (self.model.setting.platform, privilege.as_str());
        platform.has_other_privileges
            && !self.actual.roles.contains(grantee)
            && match object {
                Object::Schema(schema) if self.model.inventory.schemas.contains(schema) => {
                    privilege != USAGE && !platform.create.contains(&privilege)
                }
                Object::Relation(path) => *path != self.observed.key && !platform.table_privileges.contains(&privilege),
                Object::Future { kind, .. } => !["tables", "views"].contains(&kind.as_str()),
                _ => false,
            }
    }

    /// In a schema that only a rule names, that is just what could show secrets.
    fn is_within(&self, object: &Object, record: &Record) -> bool {
        let Some(schema) = object.schema().filter(|schema| record.schemas.contains(*schema)) else { return false };
        match object {
            _ if !record.unclaimed.contains(schema) => true,
            Object::Relation(path) => self.secret.contains(path),
            Object::FutureTables { .. } | Object::Future { .. } => true,
            _ => false,
        }
    }

    /// Whether the key's schema is this database's own, and was opened for dbt's hooks.
    fn is_key_for_dbt(&self) -> bool {
        self.actual.record.dbt.is_some() && self.model.setting.platform.views_bind_tables
    }

    /// The revokes, and the grants.
    pub fn grants(&self, is_revoked: Revokes) -> (Vec<Change>, Vec<Change>) {
        let (mut revokes, mut grants, nothing) = (Vec::new(), Vec::new(), Acl::new());
        let objects: BTreeSet<&Object> = self.wanted.grants.keys().chain(self.actual.grants.keys()).collect();
        for object in objects {
            let [wanted, actual] = [self.wanted, self.actual].map(|state| state.grants.get(object).unwrap_or(&nothing));
            let view = if let Object::Relation(path) = object { self.wanted.masks.get_key_value(path) } else { None };
            let is_wiped = view.is_some_and(|(path, _)| self.surviving(path).is_none());
            let owner = view.map(|(_, masking)| &masking.owner).or(self.observed.owners.get(object));
            let wanted =
                |key: &(String, String)| wanted.get(key).filter(|_| Some(&key.0) != owner).map(|(reach, _)| reach);

            let (mut taken, mut given) = (Vec::new(), Vec::new());
            for key in
                self.wanted.grants.get(object).unwrap_or(&nothing).keys().filter(|key| !actual.contains_key(*key))
            {
                given.extend(wanted(key).map(|reach| (key, (reach.clone(), true))));
            }
            for (key, (held, terms)) in actual {
                let is_governed = self.governs(object, &key.0) && !self.is_beyond_the_policy(object, key);
                let (take, give) = match wanted(key) {
                    Some(reach) if is_wiped => (None, Some(reach.clone())),
                    Some(reach) if is_governed => reconcile(held, terms, reach),
                    Some(reach) => (None, (!held.covers(reach)).then(|| reach.clone())),
                    None => (is_governed.then(|| held.clone()), None),
                };
                taken.extend(
                    take.filter(|reach| is_revoked(object, key, reach)).map(|reach| (key, (reach, terms.clone()))),
                );
                given.extend(give.map(|reach| (key, (reach.clone(), !held.covers(&reach)))));
            }
            let object = || object.clone();
            revokes.extend(grouped(taken).map(|((reach, mut terms), privileges, grantees)| {
                // What a governed role passed on falls with its own right to do so.
                terms.grantors.retain(|grantor| !self.governs(&object(), grantor));
                Change::Revoke { object: object(), privileges, reach, grantees, terms }
            }));
            grants.extend(grouped(given).map(|((reach, is_new), privileges, grantees)| Change::Grant {
                object: object(),
                privileges,
                reach,
                grantees,
                is_new,
            }));
        }
        (revokes, grants)
    }
}

/// What to revoke and what to grant. A privilege that is revoked on a whole table goes on its columns too.
fn reconcile(held: &GrantScope, terms: &GrantOptions, wanted: &GrantScope) -> (Option<GrantScope>, Option<GrantScope>) {
    if terms.is_irregular || (held.is_whole && !wanted.is_whole) {
        return (Some(held.clone()), Some(wanted.clone()));
    }
    let beyond = |one: &GrantScope, other: &GrantScope| {
        let columns = one.columns.difference(&other.columns).cloned().collect();
        Some(GrantScope { is_whole: one.is_whole && !other.is_whole, columns }).filter(|it| !it.is_empty())
    };
    if held == wanted { (None, None) } else { (beyond(held, wanted), beyond(wanted, held)) }
}

/// Gathers each grantee's privileges that share a `T`, and then the grantees that share those.
fn grouped<T: Ord>(items: Vec<(&(String, String), T)>) -> impl Iterator<Item = (T, Vec<String>, Vec<String>)> {
    let mut by_grantee: BTreeMap<(&String, T), Vec<String>> = BTreeMap::new();
    for ((grantee, privilege), shared) in items {
        by_grantee.entry((grantee, shared)).or_default().push(privilege.clone());
    }
    let mut groups: BTreeMap<(T, Vec<String>), Vec<String>> = BTreeMap::new();
    for ((grantee, shared), privileges) in by_grantee {
        groups.entry((shared, privileges)).or_default().push(grantee.clone());
    }
    groups.into_iter().map(|((shared, privileges), grantees)| (shared, privileges, grantees))
}
