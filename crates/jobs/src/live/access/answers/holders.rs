//! What someone sees with several roles together: a login, or whoever has asked for roles.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{Bound, Model};
use bokashi_policy::Tier;

use super::Answers;
use crate::live::access::LoginReader;

pub(super) struct Holder<'a> {
    pub name: &'a str,
    /// The sets of roles whose rights it can have at once, each with those that they inherit.
    pub sessions: Vec<Vec<usize>>,
    /// All that it holds on the server.
    pub held: BTreeSet<&'a str>,
}

impl<'a> Holder<'a> {
    /// With every role that it may ask for. `None` if there is none.
    pub fn elevated(&self, model: &Model) -> Option<Holder<'a>> {
        let (mut asking, mut lent) = (BTreeSet::from_iter(self.sessions.concat()), BTreeSet::new());
        loop {
            let may_ask = |role: &usize| model.requesters_of(*role).iter().any(|it| asking.contains(it));
            let roles = (0..model.roles.len()).filter(|_| !model.is_masked_copy()).filter(may_ask);
            let count = lent.len();
            lent.extend(roles.flat_map(|role| model.roles[role].lineage.iter().copied()));
            // Where the role itself is granted, its holder may ask for what that role may.
            if lent.len() == count || !model.setting.platform.has_timed_grants {
                break;
            }
            asking.extend(&lent);
        }
        let sessions = self.sessions.iter().map(|roles| roles.iter().chain(&lent).copied().collect()).collect();
        (!lent.is_empty()).then(|| Holder { name: self.name, sessions, held: self.held.clone() })
    }
}

impl Answers<'_> {
    /// Those who can read the relation.
    pub(super) fn holders(&self, all: &[Holder], relation: usize, columns: &[usize]) -> BTreeMap<String, LoginReader> {
        all.iter().filter_map(|it| Some((it.name.into(), self.holder(it, relation, columns)?))).collect()
    }

    fn holder(&self, holder: &Holder, relation: usize, columns: &[usize]) -> Option<LoginReader> {
        let model = self.model;
        let sessions = holder.sessions.iter().map(Vec::as_slice);
        let reading = Vec::from_iter(sessions.filter(|roles| self.bound(roles, relation, None).is_some()));
        let most = |column| {
            let bounds = reading.iter().filter_map(|roles| Some((*roles, self.bound(roles, relation, column)?)));
            bounds.min_by_key(|(_, it)| (it.tier.is_none(), it.tier))
        };
        let name = |role: usize| model.roles[role].name.clone();
        let mut reader = most(None).map(|(roles, bound)| LoginReader {
            through: roles.iter().find_map(|&role| self.reads_through(role, relation)?.pop()).map(name),
            tier: self.tier_name(bound.tier),
            tier_from: self.tier_source(roles, relation, None).map(|(_, role)| name(role)),
            tags: self.tags(&reading, relation, bound.tier),
            rows: (reading.iter().map(|roles| self.rows(roles, relation)).collect::<Option<Vec<_>>>())
                .map(|each| Vec::from_iter(BTreeSet::from_iter(each.concat()))),
            ..LoginReader::default()
        });
        for &column in columns {
            let mut sees = most(Some(column)).map(|(_, bound)| self.word(relation, column, bound));
            let column_name = || model.inventory.catalog.tables[relation].columns[column].to_string();
            if let Some(bypass) = self.standings.and_then(|it| it.bypass(&holder.held, relation, column)) {
                let own = || model.tier_on(&holder.sessions.concat(), relation).map(|(tier, _)| tier);
                let tier = if bypass.is_masked { own() } else { Some(Tier::RAW) };
                let bypassing = Some(self.word(relation, column, Bound { tier, is_exact: true }));
                if reader.as_mut().and_then(|it| it.rows.take()).is_some() || bypassing != sees {
                    reader.get_or_insert_default().bypass = Some(bypass.reason);
                    sees = bypassing;
                }
                if let Some(reader) = reader.as_mut().filter(|it| it.bypass.is_some()) {
                    reader.bypassed.insert(column_name());
                }
            }
            if let Some((reader, sees)) = reader.as_mut().zip(sees) {
                reader.sees.insert(column_name(), sees);
            }
        }
        reader
    }
}
