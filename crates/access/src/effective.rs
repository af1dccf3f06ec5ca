//! What a server's grants and memberships come to for one holder, whether or not the policy gave them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use crate::diff::Diff;
use crate::{Change, ColumnChange, GrantScope, Model, Object, Observed, Path, RoleGraph, SELECT, State, USAGE};
use bokashi_policy::{TablePattern, TagId, Tier};

/// How a plan changes what a role or a login sees of some relations.
#[derive(Debug, Clone, Serialize)]
pub struct Shift {
    pub tables: Vec<String>,
    /// A tier's name, `NULL` where none holds, `clear` where nothing is masked, or `None` for no access. After a
    /// tier come the tags that are seen at another, and the rows, as in `strong (phone: raw) where region = 'east'`.
    pub from: Option<String>,
    pub to: Option<String>,
    pub widens: bool,
    /// The masks that change at a tier which the holder keeps.
    pub columns: Vec<ColumnChange>,
}

/// A way to a column that the policy does not give.
#[derive(Debug, Clone, PartialEq)]
pub struct Bypass {
    pub reason: String,
    /// Whether masks on the table itself still bind its reader.
    pub is_masked: bool,
}

/// Smaller shows more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Tier(Tier),
    /// One that has left the policy.
    FormerTier,
    Null,
    Denied,
}

/// What a holder has of one relation.
#[derive(Debug, Clone)]
struct Standing {
    level: Level,
    /// The tags of which it sees more.
    tags: BTreeMap<TagId, Level>,
    /// The conditions of which it reads the union. `None` is all rows.
    rows: Option<BTreeSet<String>>,
}

impl Standing {
    const DENIED: Standing = Standing { level: Level::Denied, tags: BTreeMap::new(), rows: Some(BTreeSet::new()) };

    fn on(&self, tag: Option<TagId>) -> Level {
        tag.and_then(|tag| self.tags.get(&tag).copied()).unwrap_or(self.level)
    }

    /// The most of each.
    fn or(mut self, other: Standing) -> Standing {
        self.level = self.level.min(other.level);
        for (tag, level) in other.tags {
            self.tags.insert(tag, level.min(self.on(Some(tag))));
        }
        self.rows = self.rows.zip(other.rows).map(|(own, other)| &own | &other);
        self.tags.retain(|_, level| *level < self.level);
        self
    }

    fn exceeds(&self, old: &Standing) -> bool {
        let has_more_rows =
            old.rows.as_ref().is_some_and(|old| self.rows.as_ref().is_none_or(|new| !new.is_subset(old)));
        has_more_rows || self.level < old.level || self.tags.iter().any(|(tag, level)| *level < old.on(Some(*tag)))
    }
}

/// The place as it is, or as it will be.
struct Side<'a> {
    state: &'a State,
    holdings: RoleGraph<'a>,
    /// Each carrier's tier, its tag unless it is for every column, and its pattern unless it is for every table.
    carriers: HashMap<String, (Level, Option<TagId>, Option<TablePattern>)>,
}

pub struct EffectiveAccess<'a> {
    diff: Diff<'a>,
    now: Side<'a>,
    applied: Side<'a>,
}

impl<'a> EffectiveAccess<'a> {
    pub fn new(model: &'a Model<'a>, wanted: &'a State, observed: &'a Observed) -> EffectiveAccess<'a> {
        let diff = Diff::new(model, wanted, observed);
        let parsed = |carriers: &BTreeMap<String, super::Carrier>| {
            let parsed = carriers.iter().filter_map(|(name, it)| {
                let (tier, tag) = it.tier()?;
                let level = model.policy.tier(tier).map_or(Level::FormerTier, Level::Tier);
                let tag = if let Some(tag) = tag { Some(model.policy.tag_like(tag)?) } else { None };
                Some((name.clone(), (level, tag, it.pattern().transpose().ok()?)))
            });
            parsed.collect()
        };
        let now =
            Side { state: &observed.state, holdings: RoleGraph::observed(observed), carriers: parsed(&diff.carriers) };
        let holdings = RoleGraph::applied(wanted.memberships.keys(), observed);
        EffectiveAccess { now, applied: Side { state: wanted, holdings, carriers: parsed(&wanted.carriers) }, diff }
    }

    /// Every role that the login has or may set, once the policy is applied.
    pub fn held_by(&self, login: &'a str) -> BTreeSet<&'a str> {
        self.applied.holdings.all(login)
    }

    /// The way by which whoever has the `held` roles will read the column in the relation itself, policy or not.
    pub fn bypass(&self, held: &BTreeSet<&str>, relation: usize, column: usize) -> Option<Bypass> {
        let Diff { model, observed, .. } = self.diff;
        let (described, is_masked) = (&model.inventory.relations[relation], model.is_masked_in_place(relation));
        let found = |reason: String| Some(Bypass { reason, is_masked });
        for principal in held.iter().filter_map(|name| observed.principals.get(*name)) {
            match principal {
                it if it.is_superuser => return found(format!("the superuser {}", it.name)),
                it if it.reads_everything => return found(it.name.clone()),
                it if it.name == described.owner => return found(format!("its owner {}", it.name)),
                _ => {}
            }
        }
        let name = model.inventory.catalog.tables[relation].columns[column].as_str();
        let (object, schema) =
            (Object::Relation(described.path.clone()), Object::Schema(described.path.schema.clone()));
        let staying = |object: &Object, privilege: &str| {
            let acl = observed.state.grants.get(object).into_iter().flatten();
            let mut held = acl.filter(|((grantee, it), _)| it == privilege && held.contains(grantee.as_str()));
            held.find(|((grantee, _), (reach, _))| {
                (reach.is_whole || reach.columns.contains(name)) && !self.diff.governs(object, grantee)
            })
        };
        let ((grantee, _), _) =
            staying(&object, SELECT).filter(|_| !observed.powerless_views.contains(&described.path))?;
        let may_enter = staying(&schema, USAGE).is_some()
            || self.applied.grants(held, &schema, USAGE).is_some()
            || observed.owners.get(&schema).is_some_and(|owner| held.contains(owner.as_str()));
        found(format!("a grant to {}", super::shown(grantee))).filter(|_| may_enter)
    }

    /// The logins that hold a role of the policy, or will.
    pub fn logins(&self) -> BTreeSet<&'a str> {
        let Diff { model, wanted, actual, observed, .. } = self.diff;
        let is_role = |name: &str| {
            [wanted, actual].iter().any(|it| it.roles.contains(name) || it.record.externals.contains(name))
        };
        let former = actual.memberships.keys().filter(|it| actual.roles.contains(&it.role)).map(|it| &it.member);
        let on_server = observed.principals.values().filter(|it| it.can_log_in).map(|it| &it.name);
        let named = model.roles.iter().flat_map(|role| &role.members).chain(former).chain(on_server);
        let holds = |name: &&'a str| {
            [&self.now, &self.applied].iter().any(|side| side.holdings.all(name).into_iter().any(is_role))
        };
        named.map(String::as_str).filter(|name| !is_role(name)).filter(holds).collect()
    }

    /// For each of the holders that the `changes` concern.
    pub fn shifts(&self, holders: impl Iterator<Item = &'a str>, changes: &[Change]) -> BTreeMap<String, Vec<Shift>> {
        let Diff { model, actual, .. } = self.diff;
        let mut masks: HashMap<String, &[ColumnChange]> = HashMap::new();
        for change in changes {
            match change {
                Change::SetMasks { view, columns, .. } => {
                    masks.extend(model.table_behind(view).map(|table| (table.to_string(), &columns[..])))
                }
                Change::SetColumnMasks { table, columns, .. } => drop(masks.insert(table.to_string(), columns)),
                _ => {}
            }
        }
        // Most logins differ only in a name that no grant mentions.
        let grants =
            [actual, self.applied.state].into_iter().flat_map(|it| it.grants.values()).flat_map(|it| it.keys());
        let mut named = BTreeSet::from_iter(grants.map(|(grantee, _)| grantee.as_str()));
        named.extend(self.diff.observed.owners.values().map(String::as_str));
        let (mut known, mut all) = (BTreeMap::new(), BTreeMap::new());
        for holder in holders.filter(|it| !self.diff.observed.principals.get(*it).is_some_and(|it| it.is_superuser)) {
            let mut sessions = [&self.now, &self.applied].map(|side| side.holdings.sessions(holder));
            sessions.iter_mut().flatten().for_each(|held| held.retain(|it| *it != holder || named.contains(it)));
            let shifts = known.entry(sessions).or_insert_with_key(|sessions| self.shifts_of(sessions, &masks));
            all.extend((!shifts.is_empty()).then(|| (holder.into(), shifts.clone())));
        }
        all
    }

    fn shifts_of(
        &self,
        [now, applied]: &[Vec<BTreeSet<&str>>; 2],
        masks: &HashMap<String, &[ColumnChange]>,
    ) -> Vec<Shift> {
        let (model, mut shifts) = (self.diff.model, Vec::<Shift>::new());
        for (relation, described) in model.inventory.relations.iter().enumerate() {
            let most = |side: &Side, sessions: &[BTreeSet<&str>]| {
                sessions.iter().map(|held| self.standing(side, held, relation)).fold(Standing::DENIED, Standing::or)
            };
            let (from, to, table) = (most(&self.now, now), most(&self.applied, applied), described.path.to_string());
            let has_secrets = model.has_secrets(relation);
            let word = |level| match level {
                Level::Denied => None,
                _ if model.is_masked_copy() => Some("copy".into()),
                _ if !has_secrets && !model.passes_masks_on(relation) => Some("clear".into()),
                Level::Tier(tier) => Some(model.policy.tier_name(tier).to_owned()),
                Level::FormerTier => Some("a former tier".into()),
                Level::Null => Some("NULL".into()),
            };
            let describe = |standing: &Standing| {
                let tags = standing
                    .tags
                    .iter()
                    .filter_map(|(&tag, &it)| Some(format!("{}: {}", model.policy.tag(tag).name, word(it)?)));
                let tags =
                    Some(Vec::from_iter(tags).join(", ")).filter(|it| !it.is_empty()).map(|it| format!(" ({it})"));
                let rows = standing
                    .rows
                    .as_ref()
                    .map(|it| format!(" where {}", Vec::from_iter(it.iter().cloned()).join(" or ")));
                Some(word(standing.level)? + &tags.unwrap_or_default() + &rows.unwrap_or_default())
            };
            let is_kept = describe(&from) == describe(&to);
            let is_felt = |it: &&ColumnChange| {
                let column =
                    model.inventory.catalog.tables[relation].columns.iter().position(|name| name.as_str() == it.column);
                match to.on(column.and_then(|column| model.tag_of(relation, column))) {
                    Level::Denied | Level::Tier(Tier::RAW) => false,
                    level => is_kept && (it.tier.is_none() || it.tier == word(level)),
                }
            };
            let columns =
                Vec::from_iter(masks.get(&table).copied().unwrap_or_default().iter().filter(is_felt).cloned());
            if is_kept && columns.is_empty() {
                continue;
            }
            let widens = (!is_kept && to.exceeds(&from)) || columns.iter().any(ColumnChange::widens);
            let shift = Shift { tables: Vec::new(), from: describe(&from), to: describe(&to), widens, columns };
            let is_alike =
                |it: &&mut Shift| (&it.from, &it.to, &it.columns) == (&shift.from, &shift.to, &shift.columns);
            match shifts.iter_mut().find(is_alike) {
                Some(alike) => alike.tables.push(table),
                None => shifts.push(Shift { tables: vec![table], ..shift }),
            }
        }
        shifts
    }

    fn standing(&self, side: &Side, held: &BTreeSet<&str>, relation: usize) -> Standing {
        let (model, (level, rows)) =
            (self.diff.model, (self.level(side, held, relation), self.rows(side, held, relation)));
        if level == Level::Denied || rows.as_ref().is_some_and(BTreeSet::is_empty) {
            return Standing::DENIED;
        }
        let carried = held.iter().filter_map(|role| side.carriers.get(*role));
        let seen = carried.filter_map(|(own, tag, on)| {
            let is_here = on.as_ref().is_none_or(|it| model.holds_on(it, relation));
            let tag = tag.filter(|_| is_here && model.classes[relation].iter().any(|class| class.tag() == *tag))?;
            Some(Standing { tags: [(tag, *own)].into(), ..Standing::DENIED })
        });
        seen.fold(Standing { level, rows, ..Standing::DENIED }, Standing::or)
    }

    fn rows(&self, side: &Side, held: &BTreeSet<&str>, relation: usize) -> Option<BTreeSet<String>> {
        let Diff { model, actual, .. } = self.diff;
        let described = &model.inventory.relations[relation];
        let rows = side.state.checks_on(model, &described.path)?.rows_of(held)?;
        let table = Object::Relation(described.path.clone());
        let others =
            actual.grants.get(&table).into_iter().flatten().filter(|((it, _), _)| !self.diff.governs(&table, it));
        let mut acl = side.state.grants.get(&table).into_iter().flatten().chain(others);
        let reads_table = acl.any(|((grantee, privilege), (reach, _))| {
            privilege == SELECT
                && held.contains(grantee.as_str())
                && (reach.is_whole || reach.columns.iter().any(|it| !described.row_ids.contains(it)))
        });
        let reads_table = reads_table && side.state.filter_on(&described.path).is_none();
        (!reads_table && !held.contains(described.owner.as_str())).then_some(rows)
    }

    fn level(&self, side: &Side, held: &BTreeSet<&str>, relation: usize) -> Level {
        let Diff { model, actual, .. } = self.diff;
        let described = &model.inventory.relations[relation];
        let (table, view) = (Object::Relation(described.path.clone()), model.view_path(&described.path));
        let others = actual.grants.get(&table).into_iter().flatten().filter(|((grantee, privilege), _)| {
            privilege == SELECT && held.contains(grantee.as_str()) && !self.diff.governs(&table, grantee)
        });
        let names = &model.inventory.catalog.tables[relation].columns;
        let shows_secret = |reach: &GrantScope| {
            reach.is_whole
                || (0..names.len())
                    .any(|it| model.is_secret(relation, it) && reach.columns.contains(names[it].as_str()))
        };
        let is_whole = (others.map(|(_, (reach, _))| shows_secret(reach)))
            .chain(side.grants(held, &table, SELECT))
            .chain(held.contains(described.owner.as_str()).then_some(true))
            .max();
        let has_view = |view: Path| side.grants(held, &Object::Relation(view), SELECT).is_some();
        match is_whole {
            Some(true) if !model.setting.platform.masks_in_place && !model.passes_masks_on(relation) => {
                Level::Tier(Tier::RAW)
            }
            // Before its first masks, a table is raw to all its readers.
            Some(true) if !side.state.record.schemas.contains(&described.path.schema) => Level::Tier(Tier::RAW),
            None if !has_view(view) => Level::Denied,
            _ => {
                let carried = held.iter().filter_map(|role| side.carriers.get(*role));
                let holding = carried
                    .filter(|(_, tag, on)| tag.is_none() && on.as_ref().is_none_or(|it| model.holds_on(it, relation)));
                holding.map(|(level, ..)| *level).min().unwrap_or(Level::Null)
            }
        }
    }
}

impl Side<'_> {
    /// Whether one of the roles has the privilege on the whole object, if any has it at all.
    fn grants(&self, held: &BTreeSet<&str>, object: &Object, privilege: &str) -> Option<bool> {
        let acl = self.state.grants.get(object)?.iter();
        let given = acl.filter(|((grantee, it), _)| it == privilege && held.contains(grantee.as_str()));
        given.map(|(_, (reach, _))| reach.is_whole).max()
    }
}
