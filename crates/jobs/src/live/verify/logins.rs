//! What is proved of each login. One that holds several tiers is asked as itself, since they could add up.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{Finding, Login, PUBLIC, shown};
use serde::Serialize;

use super::readers::{Reader, Readers};
use super::tally::{FAILED, NOT_CHECKED, PARTLY_CHECKED, PASSED};
use super::{RoleReport, Verifier};

const ABOVE: &str = "above the masks";

#[derive(Debug, Serialize)]
pub struct LoginReport {
    pub login: String,
    pub roles: Vec<String>,
    /// As a role's, or `above the masks`.
    pub result: &'static str,
    /// The login with these roles as which the masks were read, if its roles' own results do not say it all.
    pub asked_as: Option<String>,
}

/// Logins that hold the same roles, of which no one has all the others' rights.
pub struct RoleCombination<'a> {
    pub roles: &'a [usize],
    pub logins: Vec<&'a Reader<'a>>,
}

impl<'a> Verifier<'a> {
    pub(super) fn mixes(&self, logins: &'a [Login]) -> Vec<RoleCombination<'a>> {
        let (roles, mut mixes) = (&self.model.roles, BTreeMap::<&[usize], Vec<&Reader>>::new());
        let readers = BTreeMap::from_iter(self.readers.all.iter().map(|it| (it.name, it)));
        if self.model.setting.platform.has_rules_file {
            // There a rule names its users, so what one of them gets says nothing of another.
            let members = logins.iter().filter_map(|it| Some((it.sessions.first()?, *readers.get(it.name.as_str())?)));
            let members = members.filter(|(_, reader)| reader.role.is_none());
            return members.map(|(roles, reader)| RoleCombination { roles, logins: vec![reader] }).collect();
        }
        for login in logins {
            let ([session], Some(&reader)) = (&login.sessions[..], readers.get(login.name.as_str())) else { continue };
            let tiers = BTreeSet::from_iter(session.iter().map(|&role| roles[role].tier));
            let may_add_up = tiers.len() > 1 || session.iter().any(|&role| !roles[role].rules.sees.is_empty());
            // The connected role borrows every role, and so would lend them to whoever holds it.
            let can_tell = reader.asker.is_some()
                && !reader.held.contains(self.observed.operator.as_str())
                && session.iter().all(|&role| reader.inherited.contains(roles[role].name.as_str()));
            let is_mixed = may_add_up && session.iter().all(|&role| roles[role].lineage.len() < session.len());
            // A condition may ask for the login's own name.
            if can_tell && (is_mixed || session.iter().any(|&role| !roles[role].rules.rows.is_empty())) {
                mixes.entry(session).or_default().push(reader);
            }
        }
        mixes.into_iter().map(|(roles, logins)| RoleCombination { roles, logins }).collect()
    }
}

/// `asked` has, for each login of a mix, the one that was asked for it.
pub fn report(
    logins: &[Login],
    readers: &Readers,
    asked: &BTreeMap<String, String>,
    (roles, findings): (&[RoleReport], &[Finding]),
) -> Vec<LoginReport> {
    let blamed = BTreeSet::from_iter(findings.iter().map(|it| it.role.as_str()));
    let masked = BTreeSet::from_iter(readers.all.iter().map(|it| it.name));
    let describe = |login: &Login| {
        let (own, asked_as) =
            (Vec::from_iter(login.roles().into_iter().map(|role| &roles[role])), asked.get(&login.name));
        let held =
            readers.holdings.all(&login.name).into_iter().chain([shown(PUBLIC)]).chain(asked_as.map(String::as_str));
        let result = match () {
            () if blamed.contains(login.name.as_str()) => FAILED,
            () if !masked.contains(login.name.as_str()) => ABOVE,
            () if { held }.any(|name| blamed.contains(name)) => FAILED,
            () => [NOT_CHECKED, PARTLY_CHECKED]
                .into_iter()
                .find(|worst| own.iter().any(|it| it.result == *worst))
                .unwrap_or(PASSED),
        };
        let roles = own.iter().map(|it| it.role.clone()).collect();
        LoginReport { login: login.name.clone(), roles, result, asked_as: asked_as.cloned() }
    };
    logins.iter().map(describe).collect()
}
