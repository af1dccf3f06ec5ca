//! Turns findings into tags and rules.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use bokashi_mask::Mask;
use bokashi_policy::{Addition, Catalog, ColumnId, LinkKind, Name, Policy, Tag, linked_groups, scalar};
use bokashi_scan::{Constraints, Finding, Kind, fits, kind_named};

use super::look::Look;

pub struct Proposal {
    pub id: ColumnId,
    pub finding: Option<Finding>,
    /// `None` is `clear`.
    pub tag: Option<String>,
    pub is_doubtful: bool,
}

pub struct Proposer<'p> {
    policy: &'p Policy,
    /// The tags that the policy lacks, in the order in which they were needed.
    new_tags: Vec<(String, [Mask; 2])>,
}

impl<'p> Proposer<'p> {
    pub fn new(policy: &'p Policy) -> Proposer<'p> {
        Proposer { policy, new_tags: Vec::new() }
    }

    /// One for each stored column. Those that hold the same values get the same.
    /// `traced` is the look's catalog, with a dbt project's lineage.
    pub fn propose(&mut self, look: &Look, traced: &Catalog) -> Vec<Proposal> {
        let keys = look.catalog.links.iter().filter(|link| link.kind == LinkKind::ForeignKey);
        let in_keys = BTreeSet::from_iter(keys.flat_map(|link| [link.parent, link.child]));
        let mut seen = BTreeMap::new();
        for table in &look.tables {
            for (column, (it, finding)) in table.columns.iter().zip(&table.findings).enumerate() {
                let id = ColumnId { table: table.index, column };
                let (ty, is_key) = (it.ty.clone(), it.is_unique || in_keys.contains(&id));
                let constraints = Constraints { ty, is_required: it.is_required, is_key, is_enum: it.is_enum };
                seen.extend((!it.is_generated).then_some((id, (constraints, finding.clone(), it.labels.first()))));
            }
        }
        // A model may give a column the name that tells what it is, and the rule belongs on its source.
        for (copy, source) in originals(traced) {
            let shown = seen.get(&copy).and_then(|it| it.1.clone()).filter(Finding::is_sure);
            if let (Some(finding), Some((_, own @ None, _))) = (shown, seen.get_mut(&source)) {
                let reason = format!("it is copied to `{}`: {}", traced.describe(copy), finding.reason);
                *own = Some(Finding { reason, ..finding });
            }
        }
        let groups = linked_groups(&look.catalog);
        let group_of =
            HashMap::<_, _>::from_iter(groups.iter().flat_map(|group| group.iter().map(move |id| (*id, group))));
        let mut propose = |id: &ColumnId| {
            let members = group_of.get(id).map_or(std::slice::from_ref(id), |group| &group[..]);
            let members = Vec::from_iter(members.iter().filter_map(|member| Some((member, seen.get(member)?))));
            let found = members.iter().filter_map(|(member, it)| Some((*member, it.1.as_ref()?, it.2)));
            let Some((origin, finding, label)) = found.max_by_key(|(_, finding, _)| finding.confidence) else {
                return Proposal { id: *id, finding: None, tag: None, is_doubtful: false };
            };
            let (mut finding, constraints) = (finding.clone(), Vec::from_iter(members.iter().map(|(_, it)| &it.0)));
            if origin != id {
                finding.reason =
                    format!("it has the values of `{}`: {}", look.catalog.describe(*origin), finding.reason);
            }
            let masks = finding.kind.masks_for(&constraints);
            finding.reason.extend(masks.is_none().then_some("; no built-in mask fits it"));
            let is_doubtful = !finding.is_sure() || masks.is_none();
            let tag = self.tag(
                finding.kind,
                label.map(|it| &*it.0),
                masks.unwrap_or([Mask::Nullify, Mask::Nullify]),
                &constraints,
            );
            Proposal { id: *id, finding: Some(finding), tag: Some(tag), is_doubtful }
        };
        seen.keys().map(&mut propose).collect()
    }

    /// One of the policy's own that suits, or else a new one.
    fn tag(&mut self, kind: Kind, label: Option<&str>, masks: [Mask; 2], columns: &[&Constraints]) -> String {
        let is_meant = |tag: &&Tag| match label {
            Some(label) => tag.name.eq_ignore_ascii_case(label),
            None => {
                tag.name == kind.tag()
                    || tag.name.starts_with(&format!("{}_", kind.tag()))
                    || kind_named(&tag.name) == Some(kind)
            }
        };
        let suits = |tag: &&Tag| self.policy.masked_tiers().all(|tier| fits(&tag.mask(tier).value, columns));
        if let Some(tag) = self.policy.tags.iter().filter(is_meant).find(suits) {
            return tag.name.clone();
        }
        let base = label.map_or(kind.tag().into(), str::to_lowercase);
        let usual = (label.is_some() || masks == kind.usual_masks()).then(|| base.clone());
        let variants =
            (1..).map(|n| format!("{base}_{}{}", masks[1].name(), if n > 1 { n.to_string() } else { String::new() }));
        let is_free = |name: &String| {
            self.policy.tag_like(name).is_none()
                && self.new_tags.iter().all(|(known, own)| known != name || *own == masks)
        };
        let name = usual.into_iter().chain(variants).find(is_free).unwrap_or_default();
        if self.new_tags.iter().all(|(known, _)| *known != name) {
            self.new_tags.push((name.clone(), masks));
        }
        name
    }

    /// The rules for these columns, and the tags that `policy` lacks for them.
    pub fn additions(&self, policy: &Policy, catalog: &Catalog, mut open: Vec<&Proposal>) -> Vec<Addition> {
        // Files of one name share their rules, and a tag must win.
        open.sort_by_key(|it| it.tag.is_none());
        let used = self
            .new_tags
            .iter()
            .filter(|(name, _)| policy.tag_like(name).is_none() && open.iter().any(|it| it.tag.as_ref() == Some(name)));
        let mut additions = Vec::from_iter(used.map(|(name, masks)| tag_line(self.policy, name, masks)));
        let (tables, mut written) = (table_patterns(catalog), BTreeSet::new());
        let columns =
            catalog.tables.iter().enumerate().flat_map(|(at, it)| it.columns.iter().map(move |name| (at, name)));
        let twin_columns = twins(columns);
        for Proposal { id, finding, tag, is_doubtful } in open {
            let name = &catalog.tables[id.table].columns[id.column];
            let column = scalar(&pattern(name, twin_columns.contains(&(id.table, name)), &['*', '`']));
            if written.insert((&tables[id.table], column.clone())) {
                let review = finding.as_ref().filter(|_| *is_doubtful).map(|it| format!("review: {}", it.reason));
                additions.push(Addition {
                    path: vec![if tag.is_some() { "columns" } else { "clear" }.into(), tables[id.table].clone()],
                    yaml: tag.as_ref().map_or(column.clone(), |tag| format!("{column}: {}", scalar(tag))),
                    is_item: tag.is_none(),
                    comment: review.map(|text| bokashi_policy::printable(&text)),
                });
            }
        }
        additions
    }
}

/// Each column that holds one other column's values, with the first column that had them.
fn originals(catalog: &Catalog) -> Vec<(ColumnId, ColumnId)> {
    let sources = catalog.derivations.iter().filter_map(|(id, origin)| Some((*id, origin.kept()?.0)));
    let sources = BTreeMap::from_iter(sources);
    let first = |id| std::iter::successors(Some(id), |id| sources.get(id).copied()).take(sources.len() + 1).last();
    sources.keys().filter_map(|&copy| Some((copy, first(copy)?))).collect()
}

/// The names that a pattern cannot tell from another of these, since it ignores case and width.
fn twins<'n, K: Eq + Hash + Copy>(names: impl Iterator<Item = (K, &'n Name)>) -> HashSet<(K, &'n Name)> {
    let mut spellings: HashMap<_, HashSet<_>> = HashMap::new();
    for (scope, name) in names {
        spellings.entry((scope, name.folded())).or_default().insert((scope, name));
    }
    spellings.into_values().filter(|alike| alike.len() > 1).flatten().collect()
}

/// In backticks if it would otherwise mean more than this name.
fn pattern(name: &Name, has_twin: bool, special: &[char]) -> String {
    let text = name.as_str();
    if has_twin || text.contains(special) || text.trim() != text {
        format!("`{}`", text.replace('`', "``"))
    } else {
        text.into()
    }
}

fn table_patterns(catalog: &Catalog) -> Vec<String> {
    let names = || catalog.tables.iter().map(|table| &table.name);
    let twin_schemas = twins(names().flat_map(|name| &name.schema).map(|schema| ((), schema)));
    let twin_tables = twins(names().map(|name| (&name.schema, &name.table)));
    let spell = |name: &bokashi_policy::TableName| {
        let special = ['*', '`', '.'];
        let schema = name.schema.iter().map(|it| pattern(it, twin_schemas.contains(&((), it)), &special));
        let table = pattern(&name.table, twin_tables.contains(&(&name.schema, &name.table)), &special);
        Vec::from_iter(schema.chain([table])).join(".")
    };
    names().map(spell).collect()
}

/// The first of several tiers gets the weaker mask.
pub fn tag_line(policy: &Policy, name: &str, [weak, strong]: &[Mask; 2]) -> Addition {
    let tiers = Vec::from_iter(policy.masked_tiers());
    let own = (tiers.len() > 1 && weak != strong)
        .then(|| format!("{}: {}, ", scalar(policy.tier_name(tiers[0])), spelt(weak)));
    let yaml = format!("{}: {{ {}default: {} }}", scalar(name), own.unwrap_or_default(), spelt(strong));
    Addition { path: vec!["tags".into()], yaml, is_item: false, comment: None }
}

/// Only the masks that are proposed.
fn spelt(mask: &Mask) -> String {
    match mask {
        Mask::Partial { first: 0, last, .. } => format!("{{ partial: {{ last: {last} }} }}"),
        Mask::Partial { first, .. } => format!("{{ partial: {{ first: {first} }} }}"),
        Mask::Hash { length, .. } if *length < Mask::HASH_DIGITS => format!("{{ hash: {{ length: {length} }} }}"),
        Mask::Truncate(unit) => format!("{{ truncate: {} }}", unit.name()),
        Mask::Constant(text) => format!("{{ constant: {} }}", scalar(text)),
        _ => mask.name().into(),
    }
}
