//! What a set of roles, or a login, sees of a column. Every report answers from here.

use bokashi_mask::Mask;

use crate::{LiveRole, Login, Model};
use bokashi_policy::{TablePattern, TagId, Tier};

/// What a reader gets of one column.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sight<'p> {
    /// `Keep` for a column that is not secret, and `Nullify` for a secret one where no tier holds.
    pub mask: &'p Mask,
    pub tier: Option<Tier>,
    /// The position of the role whose `tier` that is.
    pub tier_from: Option<usize>,
    /// The position of a role that may read the relation.
    pub reader: usize,
}

impl<'p> Model<'p> {
    /// What whoever has the rights of all these roles at once sees. `None` if none of them may read the relation.
    pub fn sees(&self, roles: &[usize], relation: usize, column: usize) -> Option<Sight<'p>> {
        let reader = roles.iter().copied().find(|&role| self.can_read(role, relation))?;
        let (tier, tier_from) = self.tier_of_column(roles, relation, column).unzip();
        Some(Sight { mask: self.mask(relation, column, tier), tier, tier_from, reader })
    }

    /// The most that the policy lets the login see, whichever role it sets.
    pub fn login_sees(&self, login: &Login, relation: usize, column: usize) -> Option<Sight<'p>> {
        let sights = login.sessions.iter().filter_map(|roles| self.sees(roles, relation, column));
        sights.min_by_key(|sight| (sight.tier.is_none(), sight.tier))
    }

    /// The most revealing tier that holds on the relation, among those of the roles and of all that they inherit,
    /// with the role that has it.
    pub fn tier_on(&self, roles: &[usize], relation: usize) -> Option<(Tier, usize)> {
        self.tier_of_tag(roles, relation, None)
    }

    /// Likewise, with what those roles `sees` of the column's tag.
    pub fn tier_of_column(&self, roles: &[usize], relation: usize, column: usize) -> Option<(Tier, usize)> {
        self.tier_of_tag(roles, relation, self.tag_of(relation, column))
    }

    pub fn tag_of(&self, relation: usize, column: usize) -> Option<TagId> {
        self.classes[relation].get(column)?.tag()
    }

    fn tier_of_tag(&self, roles: &[usize], relation: usize, tag: Option<TagId>) -> Option<(Tier, usize)> {
        let held = roles.iter().flat_map(|&role| &self.roles[role].lineage);
        let tiers = held.filter_map(|&role| Some((self.roles[role].rules.tier_for(tag)?, role)));
        tiers.filter(|&(_, role)| self.is_in_scope(&self.roles[role], relation)).min()
    }

    fn is_in_scope(&self, role: &LiveRole, relation: usize) -> bool {
        role.scope.as_ref().is_none_or(|patterns| patterns.iter().any(|it| self.holds_on(it, relation)))
    }

    /// A `!` leaves out a table's partitions and heirs too.
    pub(crate) fn holds_on(&self, pattern: &TablePattern, relation: usize) -> bool {
        let name = |relation: usize| &self.inventory.catalog.tables[relation].name;
        pattern.matches(name(relation))
            && !self.inventory.relations[relation].ancestors.iter().any(|&it| pattern.excludes(name(it)))
    }
}
