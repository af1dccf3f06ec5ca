//! Many tables share a masking policy, so a tag on each table says whose tiers hold on it.

use bokashi_access::{Model, Object, Scope, State};
use bokashi_policy::{Code, Problem, TagId, Tier};

use super::Snapshot;
use super::columns::alter_relation;
use super::row_guard::seen_in;
use crate::admin_schema::SCOPES_TAG;
use crate::{holds_role, literal, qualified};

/// In characters.
const LONGEST_VALUE: usize = 256;

fn ids<'a>(scopes: impl Iterator<Item = &'a Scope<'a>>) -> String {
    Vec::from_iter(scopes.map(|scope| scope.id.as_str())).join(" ")
}

impl Snapshot<'_> {
    /// The condition, in a masking policy, that its reader has the tier on the table that it masks, or `sees` the tag so.
    pub(super) fn has_tier(&self, model: &Model, tier: Tier, tag: Option<TagId>) -> String {
        let scopes = format!("system$get_tag_on_current_table({})", literal(&self.live.home.object(SCOPES_TAG)));
        let scoped = model.scopes.values().filter(|scope| scope.tiers.contains(&tier));
        let of_tag = tag.into_iter().flat_map(|tag| model.tag_carriers_among(model.scopes.values(), tag, tier));
        let or_holds = |(carrier, scope): (String, Option<&Scope>)| match scope {
            Some(Scope { id, .. }) => format!("\n        or (contains({scopes}, '{id}') and {})", holds_role(&carrier)),
            None => format!("\n        or {}", holds_role(&carrier)),
        };
        let others = scoped.map(|scope| (model.carrier(tier, scope), Some(scope))).chain(of_tag);
        holds_role(&model.tier_role(tier)) + &others.map(or_holds).collect::<String>()
    }

    /// A table that is yet to come inherits its schema's.
    pub(super) fn want_scopes(&self, model: &Model, wanted: &mut State, problems: &mut Vec<Problem>) {
        let schemas = model.schemas.iter().filter(|_| model.masks_in_place());
        wanted.scopes.extend(schemas.map(|it| (Object::Schema(it.clone()), ids(model.scopes_over(it)))));
        let tables = self.catalog.tables.iter().enumerate();
        for (relation, table) in tables.filter(|(at, _)| model.is_masked_in_place(*at)) {
            let seen = if self.is_opened(model, relation) { seen_in(&table.schema) } else { String::new() };
            let words = format!("{} {seen}", ids(model.scopes_on(&table.path())));
            wanted.scopes.insert(Object::Relation(table.path()), words.trim().into());
        }
        problems.extend(wanted.scopes.iter().find(|(_, ids)| ids.len() > LONGEST_VALUE).map(|(object, _)| {
            Code::InvalidPolicy
                .error(format!("more than 22 different patterns give tiers on {object}, and a tag holds no more"))
                .help("let roles share their patterns, or inherit from a role that has one")
        }));
    }

    pub(super) fn set_scopes(&self, object: &Object, ids: &str) -> Option<String> {
        let tag = self.live.home.object(SCOPES_TAG);
        // A table without the tag would have its schema's, which are among its own.
        let clause =
            if ids.is_empty() { format!("unset tag {tag}") } else { format!("set tag {tag} = {}", literal(ids)) };
        match object {
            Object::Schema(schema) => Some(format!("alter schema {} {clause}", qualified([self.live.name(), schema]))),
            Object::Relation(path) => {
                let table =
                    self.catalog.tables.iter().find(|it| (&it.schema, &it.name) == (&path.schema, &path.name))?;
                Some(format!("{} {clause}", alter_relation(table)))
            }
            _ => None,
        }
    }
}
