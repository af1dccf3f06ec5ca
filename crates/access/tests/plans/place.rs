//! A database in memory, which does what each change says.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::*;
use bokashi_policy::{Name, Table, TableName};

pub const LOGINS: [&str; 3] = ["anna", "bob", "chie"];
const OPERATOR: &str = "admin";
const TABLES: [(&str, &str, &[&str]); 3] =
    [("mart", "users", &["id", "mail", "phone"]), ("mart", "sales", &["id", "yen"]), ("hr", "staff", &["id", "mail"])];

pub struct Place {
    platform: Platform,
    observed: Observed,
}

/// A login, an object, a privilege and a column.
pub type Right = (String, Object, String, String);

impl Place {
    pub fn new(platform: Platform) -> Place {
        let login =
            |name: &str| (name.into(), Principal { name: name.into(), can_log_in: true, ..Principal::default() });
        let mut observed = Observed {
            operator: OPERATOR.into(),
            principals: LOGINS.map(login).into(),
            key: Path { schema: "bokashi".into(), name: "key".into() },
            ..Observed::default()
        };
        let unprotected = |name: &&str| ColumnProtection { name: (*name).into(), ..ColumnProtection::default() };
        let columns = TABLES.map(|(schema, name, columns)| {
            (Path { schema: schema.into(), name: name.into() }, columns.iter().map(unprotected).collect())
        });
        observed.state.mask_policies =
            platform.masks_in_place.then(|| MaskPolicies { columns: columns.into(), ..MaskPolicies::default() });
        Place { platform, observed }
    }

    pub fn plan(&self, policy: &str) -> Vec<Change> {
        self.planned(policy).1
    }

    /// `watch` is called after each change.
    pub fn apply(&mut self, policy: &str, mut watch: impl FnMut(&Place, &Change)) {
        let (wanted, changes) = self.planned(policy);
        for change in &changes {
            self.change(change.clone(), &wanted);
            watch(self, change);
        }
    }

    pub fn rights(&self) -> BTreeSet<Right> {
        let (state, mut rights) = (&self.observed.state, BTreeSet::new());
        for (object, acl) in &state.grants {
            for ((grantee, privilege), (scope, _)) in acl {
                let all =
                    TABLES[0].2.iter().chain(TABLES[1].2).filter(|it| scope.is_whole || scope.columns.contains(**it));
                for login in LOGINS.into_iter().filter(|login| state.holds(login, grantee)) {
                    rights
                        .extend(all.clone().map(|it| (login.into(), object.clone(), privilege.clone(), (*it).into())));
                }
            }
        }
        rights
    }

    fn planned(&self, text: &str) -> (State, Vec<Change>) {
        let (policy, problems) = bokashi_policy::read(text, &|_| None);
        let policy = policy.ok_or(problems).unwrap();
        let setting = Setting { platform: self.platform, tier_prefix: "shop_tier_".into(), ..Setting::default() };
        let (model, _) = Model::of(&policy, setting, inventory()).unwrap();
        let view = |relation: usize| {
            let (names, masks) = (&model.inventory.catalog.tables[relation].columns, model.strengths(relation));
            let columns = names.iter().map(|name| (name.to_string(), "text".into())).collect();
            let fingerprint = Some(format!("{masks:?} {:?}", model.tiers()));
            Some((
                model.view_of(relation)?,
                Masking { columns, masks, fingerprint, owner: OPERATOR.into(), ..Masking::default() },
            ))
        };
        let mut wanted = model.wanted((0..TABLES.len()).filter_map(view).collect(), &self.observed.key);
        wanted.mask_policies = self.platform.masks_in_place.then(|| policies(&model));
        for load in model.resolved_loads(&mut Vec::new()) {
            let (table, key) = (load.table.to_string(), load.rules.key.clone());
            let (fingerprint, scope) =
                (Some(table.clone()), RoutineScope::Load { table, key, has_owner_s_rights: true });
            let path = Path { schema: LOAD_SCHEMA.into(), name: load.name.into() };
            wanted.routines.insert(path, Routine { scope, fingerprint, ..Routine::default() });
        }
        let changes = Plan::between(&model, &wanted, &self.observed).changes;
        (wanted, changes)
    }

    fn change(&mut self, change: Change, wanted: &State) {
        let state = &mut self.observed.state;
        match change {
            Change::AddMember { membership, .. } => {
                assert!(state.roles.contains(&membership.role), "{membership:?}");
                state.memberships.insert(membership, GrantOptions::default());
            }
            Change::RemoveMember { membership, .. } => assert!(state.memberships.remove(&membership).is_some()),
            Change::Grant { object, privileges, reach, grantees, .. } => {
                for key in pairs(&grantees, &privileges) {
                    let (held, _) = state.grants.entry(object.clone()).or_default().entry(key).or_default();
                    held.is_whole |= reach.is_whole;
                    held.columns.extend(reach.columns.clone());
                }
            }
            Change::Revoke { object, privileges, reach, grantees, .. } => {
                let acl = state.grants.get_mut(&object).unwrap();
                for key in pairs(&grantees, &privileges) {
                    let (held, _) = acl.get_mut(&key).unwrap();
                    held.is_whole &= !reach.is_whole;
                    held.columns.retain(|it| !reach.is_whole && !reach.columns.contains(it));
                }
                acl.retain(|_, (held, _)| !held.is_empty());
            }
            Change::CreateRole(name) => assert!(state.roles.insert(name)),
            Change::CreateCarrier(name, carrier) => {
                assert!(state.roles.insert(name.clone()));
                state.carriers.insert(name, carrier);
            }
            Change::DropRole(name) => {
                assert!(state.roles.remove(&name));
                state.carriers.remove(&name);
                state.memberships.retain(|it, _| it.role != name && it.member != name);
                assert!(!state.grants.values().flat_map(Acl::keys).any(|(grantee, _)| *grantee == name));
            }
            Change::Record { record, .. } => state.record = *record,
            Change::CreateKey(_) => state.has_key = true,
            Change::CreateSchema(name) => assert!(state.schemas.insert(name)),
            Change::DropSchema(name) => assert!(state.schemas.remove(&name)),
            Change::SetMasks { view, .. } => drop(state.masks.insert(view.clone(), wanted.masks[&view].clone())),
            Change::DropMasks { view, .. } => {
                state.masks.remove(&view);
                state.grants.remove(&Object::Relation(view));
            }
            Change::SetRoutine { path, routine, .. } => drop(state.routines.insert(path, *routine)),
            Change::DropRoutine { path, .. } => drop(state.routines.remove(&path)),
            change => change_in_place(state.mask_policies.as_mut().unwrap(), change, wanted),
        }
    }
}

fn change_in_place(actual: &mut MaskPolicies, change: Change, wanted: &State) {
    match change {
        Change::SetGuard { name, .. } => actual.guard = Some(Guard { name, is_whole: true }),
        Change::SetMaskPolicy(change) => drop(actual.policies.insert(change.name, change.policy)),
        Change::DropMaskPolicy(name) => {
            assert!(!actual.columns.values().flatten().any(|it| it.policy.as_ref() == Some(&name)));
            actual.policies.remove(&name);
        }
        Change::HideColumns { table, columns } => {
            for column in actual.columns.get_mut(&table).unwrap().iter_mut().filter(|it| columns.contains(&it.name)) {
                (column.policy, column.exposure) = (Some("guard".into()), Exposure::Pending);
            }
        }
        Change::SetColumnMasks { table, .. } => {
            for new in &wanted.mask_policies.as_ref().unwrap().columns[&table] {
                assert!(new.policy.iter().all(|it| actual.policies.contains_key(it)));
                *actual.columns.get_mut(&table).unwrap().iter_mut().find(|it| it.name == new.name).unwrap() =
                    new.clone();
            }
        }
        Change::GuardSchema(name) => assert!(actual.guarded.insert(name)),
        Change::UnguardSchema { schema, .. } => assert!(actual.guarded.remove(&schema)),
        change => panic!("no policy here asks for {change}"),
    }
    for (name, policy) in &mut actual.policies {
        policy.uses = actual.columns.values().flatten().filter(|it| it.policy.as_ref() == Some(name)).count();
    }
}

fn pairs(grantees: &[String], privileges: &[String]) -> Vec<(String, String)> {
    grantees.iter().flat_map(|grantee| privileges.iter().map(|it| (grantee.clone(), it.clone()))).collect()
}

fn inventory() -> Inventory {
    let mut inventory =
        Inventory { database: "shop".into(), schemas: vec!["hr".into(), "mart".into()], ..Inventory::default() };
    for (schema, name, columns) in TABLES {
        let columns = columns.iter().copied().map(Name::new).collect();
        let table =
            Table { name: TableName::in_schema("shop", schema, name), columns, computed: Vec::new(), is_read: false };
        inventory.catalog.tables.push(table);
        let path = Path { schema: schema.into(), name: name.into() };
        inventory.relations.push(Relation { path, owner: OPERATOR.into(), ..Relation::default() });
    }
    inventory
}

/// One policy for each tag, as an engine would define them.
fn policies(model: &Model) -> MaskPolicies {
    let guard = Some(Guard { name: "guard".into(), is_whole: true });
    let mut wanted = MaskPolicies { guard, guarded: model.schemas.clone(), ..MaskPolicies::default() };
    for relation in (0..TABLES.len()).filter(|&it| model.is_masked_in_place(it)) {
        let (strengths, mut columns): (BTreeMap<_, _>, _) = (model.strengths(relation), Vec::new());
        for (at, name) in TABLES[relation].2.iter().enumerate() {
            let (label, masks) =
                (model.policy.label(model.classes[relation][at]).unwrap_or("clear"), strengths.get(*name));
            let policy = |masks| (label.into(), MaskPolicy { body: format!("{masks:?}"), ..MaskPolicy::default() });
            wanted.policies.extend(masks.map(policy));
            columns.push(ColumnProtection {
                name: (*name).into(),
                policy: masks.map(|_| label.into()),
                class: Some(label.into()),
                exposure: masks.cloned().map_or(Exposure::Clear, Exposure::Masked),
                ..ColumnProtection::default()
            });
        }
        wanted.columns.insert(model.inventory.relations[relation].path.clone(), columns);
    }
    wanted
}
