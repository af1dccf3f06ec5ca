//! The grants and the owner that a copied table takes from its source.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_mask::Ident;
use bokashi_policy::{Policy, Tier};

use super::Planner;
use crate::catalog::{Grant, Table};
use crate::connect::{Failure, Session};
use crate::{ident, tier_prefix};

/// The roles that may see what a copy holds of columns that are masked in its source.
pub struct Audience {
    /// By each tier's role for every table, the holders of each of that tier's carriers. `None` if the copy has the
    /// last tier, and can go to whoever reads the source.
    tiers: Option<BTreeMap<String, BTreeMap<String, BTreeSet<String>>>>,
    /// Whether some role is held to some rows.
    has_filters: bool,
}

impl Audience {
    pub(super) fn is_anyone(&self) -> bool {
        self.tiers.is_none() && !self.has_filters
    }

    fn has(&self, role: &String, table: &Table) -> bool {
        // A table that has been rebuilt no longer says who is held to some of its rows.
        if self.has_filters && table.is_unclassified() && *role != table.owner {
            return false;
        }
        let Some(tiers) = &self.tiers else { return true };
        tiers.iter().any(|(of_all, holders)| {
            table
                .carriers(of_all.clone())
                .iter()
                .any(|carrier| holders.get(carrier).is_some_and(|it| it.contains(role)))
        })
    }
}

impl Planner<'_> {
    /// Those who hold the tier in the database, or a more revealing one.
    pub fn audience(&self, database: &str, policy: &Policy, tier: Tier) -> Result<Audience, Failure> {
        let mut rows = policy.roles.iter().flat_map(|(_, role)| role).flat_map(|role| &role.rows);
        let has_filters = rows.any(|it| it.condition.is_some());
        if tier == policy.last_tier() {
            return Ok(Audience { tiers: None, has_filters });
        }
        let mut tiers = BTreeMap::new();
        for tier in [Tier::RAW].into_iter().chain(policy.masked_tiers()).filter(|&it| it <= tier) {
            let of_all = format!("{}{}", tier_prefix(database), Ident::typed(policy.tier_name(tier)).in_snowflake());
            let carriers = BTreeSet::from_iter(self.catalog.tables.iter().flat_map(|it| it.carriers(of_all.clone())));
            let holders = carriers.into_iter().map(|carrier| Ok((carrier.clone(), self.holders(carrier)?)));
            tiers.insert(of_all, holders.collect::<Result<_, Failure>>()?);
        }
        Ok(Audience { tiers: Some(tiers), has_filters })
    }

    /// Which roles may read a copy of all that these show. It has no row filter, so none that is held to some rows may.
    pub(super) fn readers<'t>(
        &self,
        tables: &'t [&Table],
        audience: &'t Audience,
    ) -> Result<impl Fn(&String) -> bool + use<'t>, Failure> {
        let mut unfiltered = Vec::new();
        for (_, mark) in tables.iter().filter_map(|it| it.row_filter()) {
            let holders =
                mark.unfiltered_roles().map(|role| self.holders(role.clone())).collect::<Result<Vec<_>, _>>()?;
            unfiltered.push(BTreeSet::from_iter(holders.into_iter().flatten()));
        }
        let is_masked = |table: &&&Table| {
            table.is_unclassified() || table.columns.iter().flat_map(|it| &it.policies).any(|it| !it.is_guard())
        };
        Ok(move |role: &String| {
            unfiltered.iter().all(|it| it.contains(role))
                && tables.iter().filter(is_masked).all(|it| audience.has(role, it))
        })
    }

    fn holders(&self, role: String) -> Result<BTreeSet<String>, Failure> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![role]);
        while let Some(role) = pending.pop() {
            if found.insert(role.clone()) {
                let holders = self.session.rows::<Grant>(&format!("show grants of role {}", ident(&role)));
                let holders = holders.or_else(|it| if it.is_denied() { Ok(Vec::new()) } else { Err(it) })?;
                pending.extend(holders.iter().filter(|it| it.is_to_role()).map(Grant::grantee));
            }
        }
        Ok(found)
    }
}

/// The statements for `stage`, and what they leave out.
pub(super) fn rights(
    session: &Session,
    table: &Table,
    stage: &str,
    grants: &[Grant],
    may_see: &dyn Fn(&String) -> bool,
) -> Result<[Vec<String>; 2], Failure> {
    let (domain, mut statements, mut lost) = (table.domain(), Vec::new(), Vec::new());
    // An inherited grant is its container's, and not the table's.
    for grant in grants.iter().filter(|grant| !grant.is_ownership() && !grant.is_inherited()) {
        let (privilege, grantee) = (&grant.privilege, grant.grantee());
        let option = if grant.can_be_passed_on() { " with grant option" } else { "" };
        if !grant.is_to_role() || (table.kind != "table" && privilege != "SELECT") {
            lost.push(format!("the grant of {privilege} to {grantee}"));
        } else if !may_see(&grantee) {
            lost.push(format!("the grant of {privilege} to {grantee}, who sees less"));
        } else {
            statements.push(format!(
                "grant {} on {domain} {stage} to role {}{option}",
                privilege.to_lowercase(),
                ident(&grantee)
            ));
        }
    }
    statements.sort_unstable();
    // An owner that this role does not hold would keep it from replacing the table next time.
    // A view reads as its owner, who may have no right in the destination.
    match table.owner == session.role || table.is_view() {
        true => {}
        false if may_see(&table.owner) && session.holds(&table.owner)? => {
            statements.push(format!(
                "grant ownership on {domain} {stage} to role {} copy current grants",
                ident(&table.owner)
            ));
        }
        false => lost.push(format!("the owner {}", table.owner)),
    }
    Ok([statements, lost])
}
