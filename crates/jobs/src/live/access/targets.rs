//! Without a place, one report answers for every target, though some roles are only for some of them.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{Model, Observed, Setting};
use bokashi_policy::{Deferred, Policy, Problem, Target};

use super::{AskedColumns, LoginAccess, LoginReader, Report, RoleAccess, UNKNOWN, report};

pub(super) fn of_every_target(policy: &Policy, asked: &[AskedColumns]) -> Result<Report, Problem> {
    let roles = policy.roles.iter().flat_map(|(_, role)| role);
    let limited = BTreeSet::from_iter(roles.flat_map(|role| role.targets.iter().flatten()));
    let setting = |(name, target): &(String, Deferred<Target>)| Setting {
        target: Some(name.clone()),
        holds: target.as_ref().ok().and_then(|it| it.holds),
        ..Setting::default()
    };
    let mut models = Vec::new();
    for setting in policy.targets.iter().filter(|_| !limited.is_empty()).map(setting) {
        models.push(Model::of_rules(policy, setting)?);
    }
    if models.iter().all(Model::is_masked_copy) {
        models.push(Model::of_rules(policy, Setting::default())?);
    }
    // A masked copy has the last word only on those who are nowhere else.
    models.sort_by_key(Model::is_masked_copy);
    let (observed, mut all) = (Observed::default(), None::<Report>);
    for model in &models {
        let report = report(model, &observed, None, asked)?;
        all = Some(match all {
            Some(all) => all.with(report),
            None => report,
        });
    }
    let mut all = all.unwrap_or_default();
    all.roles.sort_by_key(|role| policy.roles.iter().position(|(key, _)| *key == role.role));
    all.logins.sort_by(|one, other| one.login.cmp(&other.login));
    Ok(all)
}

impl Report {
    /// Both have the same tables and columns.
    fn with(mut self, other: Report) -> Report {
        let roles = BTreeSet::from_iter(self.roles.iter().map(|it| it.role.clone()));
        let logins = BTreeSet::from_iter(self.logins.iter().map(|it| it.login.clone()));
        let (is_copy, mut differs) = (other.holds.is_some(), false);
        // `own` becomes the answer that holds on both targets.
        let mut merge = |own: &mut BTreeMap<String, String>, key: &String, other: Option<&String>, is_known: bool| {
            if !is_known {
                own.extend(other.map(|sees| (key.clone(), sees.clone())));
            } else if !is_copy && own.get(key) != other {
                own.insert(key.clone(), UNKNOWN.into());
                differs = true;
            }
        };
        for (own, table) in self.tables.iter_mut().zip(other.tables) {
            let newcomers = table.logins.iter().filter(|(login, _)| !logins.contains(*login));
            own.logins.extend(newcomers.map(|(login, reader)| (login.clone(), reader.clone())));
            for (merged, column) in own.columns.iter_mut().zip(&table.columns) {
                for RoleAccess { role, .. } in &other.roles {
                    merge(&mut merged.sees, role, column.sees.get(role), roles.contains(role));
                }
                for LoginAccess { login, .. } in &other.logins {
                    let sees = &mut own.logins.entry(login.clone()).or_default().sees;
                    merge(sees, &column.column, table.seen_by(login, column), logins.contains(login));
                }
            }
            own.logins.retain(|_, reader| !reader.sees.is_empty());
            merge_requests(&mut own.on_request.roles, table.on_request.roles);
            merge_requests(&mut own.on_request.logins, table.on_request.logins);
            own.readers = table.readers.into_iter().chain(std::mem::take(&mut own.readers)).collect();
        }
        let note = String::from("What some roles and logins see depends on the target. Name one to know.");
        self.unknown.extend((differs && !self.unknown.contains(&note)).then_some(note));
        self.roles.extend(other.roles.into_iter().filter(|it| !roles.contains(&it.role)));
        self.logins.extend(other.logins.into_iter().filter(|it| !logins.contains(&it.login)));
        self
    }
}

/// What can be asked for on any target counts, and is unknown where two of them differ.
fn merge_requests(own: &mut BTreeMap<String, LoginReader>, other: BTreeMap<String, LoginReader>) {
    for (name, reader) in other {
        let known = own.entry(name).or_insert_with(|| reader.clone());
        let differing = known.sees.iter_mut().filter(|(column, sees)| reader.sees.get(*column) != Some(sees));
        differing.for_each(|(_, sees)| *sees = UNKNOWN.into());
    }
}
