//! The roles that carry tiers on the server, which are all that a mask asks about its reader.
//!
//! Each tier has one carrier for those who lift all that they read, and one for each table pattern on which some role
//! has it. So taking a tier or a pattern from a role is one REVOKE, and changes no mask. Likewise for `sees`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{LiveRole, Model, Path};
use bokashi_policy::{Code, Problem, TableName, TablePattern, TagId, Tier, listed};

/// What holding a carrier gives. It is stored in the role's comment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Carrier {
    #[serde(flatten)]
    pub gives: Carried,
    /// A table pattern. `None` is every table.
    pub on: Option<String>,
    /// The patterns that it leaves out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Carried {
    /// On the columns with the tag, or else on all.
    Tier {
        tier: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tag: Option<String>,
    },
    /// By these entries of a role's `rows`.
    Rows {
        rows: Vec<[String; 2]>,
    },
    Request {
        asks_for: String,
        max: String,
        needs_approval: bool,
    },
    Approval {
        approves: String,
    },
}

/// A table pattern on which some roles have a tier.
#[derive(Debug)]
pub struct Scope<'p> {
    /// Ten digits that depend on nothing but the pattern.
    pub id: String,
    pub tiers: BTreeSet<Tier>,
    /// Likewise, on one tag's columns.
    pub(crate) sees: BTreeSet<(TagId, Tier)>,
    pub(crate) pattern: &'p TablePattern,
    /// The other relations whose masks reach a reader through a view that the pattern matches.
    pub(crate) behind: BTreeSet<Path>,
}

impl fmt::Display for Carrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.gives {
            Carried::Tier { tier, tag: None } => write!(f, "tier {tier}")?,
            Carried::Tier { tier, tag: Some(tag) } => write!(f, "{tag} at tier {tier}")?,
            Carried::Request { asks_for, max, needs_approval } => {
                return write!(
                    f,
                    "may have {asks_for} for up to {max}, {} approval",
                    if *needs_approval { "with" } else { "without" }
                );
            }
            Carried::Approval { approves } => return write!(f, "may approve requests for {approves}"),
            Carried::Rows { rows } if rows.is_empty() => f.write_str("all rows")?,
            Carried::Rows { rows } => {
                write!(f, "the rows {{{}}}", Vec::from_iter(rows.iter().map(|it| it.join(": "))).join("; "))?
            }
        }
        write!(f, " on {}", self.on.as_deref().unwrap_or("all that its holder reads"))?;
        self.except.iter().try_for_each(|pattern| write!(f, ", !{pattern}"))
    }
}

impl Carrier {
    pub(crate) fn new(gives: Carried, on: Option<&TablePattern>) -> Carrier {
        let except = on.iter().flat_map(|it| it.except()).map(ToString::to_string).collect();
        Carrier { gives, on: on.map(ToString::to_string), except }
    }

    /// Whether its name says it all, so that its comment need not.
    pub fn is_plain(&self) -> bool {
        self.on.is_none() && matches!(self.gives, Carried::Tier { tag: None, .. })
    }

    /// With the tag on which alone it holds.
    pub fn tier(&self) -> Option<(&str, Option<&str>)> {
        let Carried::Tier { tier, tag } = &self.gives else { return None };
        Some((tier, tag.as_deref()))
    }

    /// Whether it holds wherever the other does.
    pub(crate) fn covers(&self, other: &Carrier) -> bool {
        self.on.is_none() || (self.on == other.on && self.except.iter().all(|it| other.except.contains(it)))
    }

    pub(crate) fn pattern(&self) -> Option<Result<TablePattern, Problem>> {
        let except = self.except.iter().map(|it| TablePattern::parse(it)).collect::<Result<Vec<_>, _>>();
        self.on.as_deref().map(|on| Ok(TablePattern::parse(on)?.without(&except?)))
    }
}

/// Digits read alike on engines that fold names to either case.
pub(crate) fn digits(text: &str) -> String {
    let number = Sha256::digest(text).iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte));
    format!("{:010}", number % 10_000_000_000)
}

pub(crate) fn scopes<'p>(roles: &[LiveRole<'p>]) -> Result<BTreeMap<String, Scope<'p>>, Problem> {
    let mut scopes = BTreeMap::new();
    for (role, (tag, tier)) in roles.iter().flat_map(|role| role.tiers().map(move |it| (role, it))) {
        for &pattern in role.scope.iter().flatten() {
            let id = digits(&pattern.canonical());
            let new = Scope {
                id: id.clone(),
                tiers: BTreeSet::new(),
                sees: BTreeSet::new(),
                pattern,
                behind: BTreeSet::new(),
            };
            let scope: &mut Scope = scopes.entry(id).or_insert(new);
            if scope.pattern.canonical() != pattern.canonical() {
                let problem = format!("the patterns `{}` and `{pattern}` would share a role's name", scope.pattern);
                return Err(Code::InvalidPolicy.error(problem).help("put the database's name before one of them"));
            }
            match tag {
                Some(tag) => scope.sees.insert((tag, tier)),
                None => scope.tiers.insert(tier),
            };
        }
    }
    Ok(scopes)
}

impl<'p> Model<'p> {
    /// `raw` and the tiers that some role has, most revealing first.
    pub fn tiers(&self) -> BTreeSet<Tier> {
        let held =
            self.roles.iter().flat_map(|role| role.tiers()).map(|(_, tier)| tier).filter(|_| !self.is_masked_copy());
        held.chain([Tier::RAW]).collect()
    }

    /// The carrier of the tier on every table.
    pub fn tier_role(&self, tier: Tier) -> String {
        self.role_of_tier_named(self.policy.tier_name(tier))
    }

    pub(crate) fn role_of_tier_named(&self, tier: &str) -> String {
        format!("{}{}", self.setting.tier_prefix, (self.setting.platform.spell)(tier))
    }

    pub fn carrier(&self, tier: Tier, scope: &Scope) -> String {
        let name = format!("{}_{}", self.tier_role(tier), scope.id);
        match name.len() <= self.setting.platform.longest_name {
            true => name,
            false => format!("{}{}_{}", self.setting.tier_prefix, digits(self.policy.tier_name(tier)), scope.id),
        }
    }

    /// Those whose tiers the masks of the relation honour. It need not exist yet.
    pub fn scopes_on(&self, path: &Path) -> impl Iterator<Item = &Scope<'p>> {
        let name = self.name_of(path);
        let is_left_out = move |pattern: &TablePattern| {
            let position =
                || self.inventory.relations.iter().position(|it| !it.ancestors.is_empty() && it.path == *path);
            !pattern.except().is_empty() && position().is_some_and(|it| !self.holds_on(pattern, it))
        };
        let holds = move |scope: &&Scope| scope.pattern.matches(&name) && !is_left_out(scope.pattern);
        self.scopes.values().filter(move |scope| holds(scope) || scope.behind.contains(path))
    }

    /// Those that have all of the schema's tables, whichever there will be.
    pub fn scopes_over(&self, schema: &str) -> impl Iterator<Item = &Scope<'p>> {
        self.scopes.values().filter(move |scope| scope.pattern.has_all_of(&self.inventory.database, schema))
    }

    /// Whoever holds one of them has the tier on the relation.
    pub fn carriers_on(&self, path: &Path, tier: Tier) -> Vec<String> {
        let scoped = self.scopes_on(path).filter(|scope| scope.tiers.contains(&tier));
        [self.tier_role(tier)].into_iter().chain(scoped.map(|scope| self.carrier(tier, scope))).collect()
    }

    /// Whoever holds one of them has the tier on the relation's columns with the tag, by `sees`.
    pub fn tag_carriers_on(&self, path: &Path, tag: TagId, tier: Tier) -> Vec<String> {
        self.tag_carriers_among(self.scopes_on(path), tag, tier).into_iter().map(|(name, _)| name).collect()
    }

    /// Each with its scope, unless it is for every table.
    pub fn tag_carriers_among<'s>(
        &self,
        scopes: impl Iterator<Item = &'s Scope<'p>>,
        tag: TagId,
        tier: Tier,
    ) -> Vec<(String, Option<&'s Scope<'p>>)> {
        let lifts =
            self.roles.iter().any(|role| role.scope.is_none() && role.tiers().any(|it| it == (Some(tag), tier)));
        let scoped = scopes.filter(|scope| scope.sees.contains(&(tag, tier))).map(Some);
        let all = lifts.then_some(None).into_iter().chain(scoped);
        all.map(|scope| (self.tier_carrier(Some(tag), tier, scope).0, scope)).collect()
    }

    /// With its name.
    pub(crate) fn tier_carrier(&self, tag: Option<TagId>, tier: Tier, scope: Option<&Scope>) -> (String, Carrier) {
        let (tag, named) = (tag.map(|it| self.policy.tag(it).name.clone()), self.policy.tier_name(tier));
        let name = match (&tag, scope) {
            (None, None) => self.tier_role(tier),
            (None, Some(scope)) => self.carrier(tier, scope),
            (Some(tag), _) => self.carrier_name("sees", &[tag, named, scope.map_or("", |it| &it.id)]),
        };
        (name, Carrier::new(Carried::Tier { tier: named.into(), tag }, scope.map(|it| it.pattern)))
    }

    /// One that changes with any of the `parts`.
    pub(crate) fn carrier_name(&self, kind: &str, parts: &[&str]) -> String {
        format!("{}{}_{}", self.setting.tier_prefix, (self.setting.platform.spell)(kind), digits(&parts.join("\0")))
    }

    pub(crate) fn name_of(&self, path: &Path) -> TableName {
        TableName::in_schema(&self.inventory.database, &path.schema, &path.name)
    }

    pub(crate) fn carriers(&self) -> BTreeMap<String, Carrier> {
        let plain = self.tiers().into_iter().map(|tier| self.tier_carrier(None, tier, None));
        plain.chain((0..self.roles.len()).flat_map(|role| self.own_carriers(role))).collect()
    }

    /// Those that the role's own keys come to.
    pub(crate) fn own_carriers(&self, index: usize) -> BTreeMap<String, Carrier> {
        let role = &self.roles[index];
        let rows = self.row_grants.get(index).into_iter().flatten().map(|it| (it.carrier.clone(), it.described()));
        let scopes = match &role.scope {
            _ if self.is_masked_copy() => Vec::new(),
            None => vec![None],
            Some(patterns) => {
                patterns.iter().filter_map(|it| self.scopes.get(&digits(&it.canonical()))).map(Some).collect()
            }
        };
        let each = role.tiers().flat_map(|it| scopes.iter().map(move |scope| (it, *scope)));
        each.map(|((tag, tier), scope)| self.tier_carrier(tag, tier, scope))
            .chain(rows)
            .chain(self.request_carriers(role))
            .collect()
    }

    /// Each view that shows its reader other relations' masks, with those relations.
    fn views_through_masks(&self) -> BTreeMap<&Path, BTreeSet<&Path>> {
        let relations = &self.inventory.relations;
        let mut direct: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        for view in relations {
            let read = if self.masks_in_place() { view.reads.as_deref() } else { Some(&view.masked_views_read[..]) };
            let read = read.filter(|it| !it.is_empty());
            direct.extend(read.map(|it| (&view.path, it.iter().map(|&table| &relations[table].path).collect())));
        }
        // By the manifest, so that the first build of a view changes nothing here.
        for node in self.inventory.nodes().filter(|_| self.views_inherit_masks()) {
            direct
                .extend(node.path.as_ref().zip(node.view.as_ref()).map(|(it, (read, _))| (it, read.iter().collect())));
        }
        let reached = |view: &Path| {
            let (mut found, mut pending) = (BTreeSet::new(), direct[view].clone());
            while let Some(next) = pending.pop() {
                if found.insert(next) {
                    pending.extend(direct.get(next).into_iter().flatten());
                }
            }
            found
        };
        direct.keys().map(|&view| (view, reached(view))).collect()
    }

    /// A mask cannot tell through which view it is read, so a tier on a view must hold on what is behind it.
    pub(crate) fn reach_behind_views(&mut self) {
        let views = Vec::from_iter(self.views_through_masks().into_iter().map(|(it, read)| (self.name_of(it), read)));
        let behind = |scope: &Scope| -> BTreeSet<Path> {
            let read = views.iter().filter(|(view, _)| scope.pattern.matches(view)).flat_map(|(_, read)| read);
            read.filter(|path| !scope.pattern.matches(&self.name_of(path))).map(|&path| path.clone()).collect()
        };
        let behind = Vec::from_iter(self.scopes.values().map(behind));
        self.scopes.values_mut().zip(behind).for_each(|(scope, behind)| scope.behind = behind);
    }

    /// Where that would show one of the `holders` more than their roles do. Each is a name and a set of roles.
    pub(crate) fn overreach(&self, holders: &[(&str, Vec<usize>)]) -> Option<Problem> {
        let tags = BTreeSet::from_iter(self.roles.iter().flat_map(|role| role.tiers()).map(|(tag, _)| tag));
        let elevated = holders.iter().flat_map(|(name, roles)| {
            let may_ask = |lent: &usize| {
                self.requesters_of(*lent)
                    .iter()
                    .any(|it| roles.iter().any(|&role| self.roles[role].lineage.contains(it)))
            };
            (0..self.roles.len()).filter(may_ask).map(|lent| (*name, [&roles[..], &[lent]].concat()))
        });
        let holders = Vec::from_iter(holders.iter().cloned().chain(elevated));
        tags.into_iter().find_map(|tag| self.overreach_on(tag, &holders))
    }

    fn overreach_on(&self, tag: Option<TagId>, holders: &[(&str, Vec<usize>)]) -> Option<Problem> {
        let position = BTreeMap::from_iter(self.inventory.relations.iter().enumerate().map(|(at, it)| (&it.path, at)));
        let lacks_tag = |relation: usize| tag.is_some() && self.classes[relation].iter().all(|it| it.tag() != tag);
        let is_open = |path: &Path| position.get(path).is_some_and(|&it| !self.has_secrets(it) || lacks_tag(it));
        let mut ways: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        for (view, read) in self.views_through_masks() {
            read.into_iter().filter(|it| !is_open(it)).for_each(|it| ways.entry(it).or_default().push(view));
        }
        let tier_at = |roles: &[usize], path: &Path| {
            let name = self.name_of(path);
            let held = || roles.iter().flat_map(|&role| &self.roles[role].lineage).map(|&role| &self.roles[role]);
            let tier = held().filter(|role| role.scope_has(&name)).filter_map(|role| role.rules.tier_for(tag)).min();
            held().any(|role| role.reads(&name)).then_some((tier.is_none(), tier))
        };
        let distinct = BTreeMap::from_iter(holders.iter().rev().map(|(name, roles)| (roles, name)));
        for ((table, views), (roles, name)) in ways.iter().flat_map(|it| distinct.iter().map(move |held| (it, held))) {
            let seen = Vec::from_iter(views.iter().chain([table]).filter_map(|&it| Some((tier_at(roles, it)?, it))));
            let Some(&(most, view)) = seen.iter().min() else { continue };
            let less = listed(seen.iter().filter(|(tier, _)| *tier != most).map(|(_, path)| path));
            if let Some(tier) = most.1.filter(|_| !less.is_empty() && tier_at(roles, table) != Some(most)) {
                let tier = self.policy.tier_name(tier);
                let problem = Code::UnsafeGrant.error(format!(
                    "`{name}` has tier `{tier}` on the view `{view}`, and so would have it on {less} too, since the masks are those of `{table}`"
                ));
                let help = format!("if that is meant, add `{table}` to the `read` of the role with that tier");
                return Some(problem.help(format!("{help}; else make `{view}` a table")));
            }
        }
        None
    }
}
