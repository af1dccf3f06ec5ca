//! Turns findings into tags and rules.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use bokashi_mask::Mask;
use bokashi_policy::{Addition, Catalog, ColumnId, Link, Name, Policy, Tag, scalar};
use bokashi_scan::{Finding, Kind, fits, kind_named};

use super::choose::Group;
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

    /// One for each stored column.
    pub fn propose(&mut self, look: &Look, groups: &[Group]) -> Vec<Proposal> {
        let tags = Vec::from_iter(groups.iter().map(|group| self.tag(group)));
        let members =
            groups.iter().zip(&tags).flat_map(|(group, tag)| group.members.iter().map(move |id| (*id, (group, tag))));
        let chosen = HashMap::<_, _>::from_iter(members);
        let propose = |id: ColumnId| {
            let Some((group, tag)) = chosen.get(&id) else {
                return Proposal { id, finding: None, tag: None, is_doubtful: false };
            };
            let mut finding = group.finding.clone();
            if group.origin != id {
                finding.reason =
                    format!("it has the values of `{}`: {}", look.catalog.describe(group.origin), finding.reason);
            }
            // Whoever decides on the first column has decided on those that follow it.
            let is_doubtful = (!finding.is_sure() || group.candidates.is_empty()) && group.origin == id;
            Proposal { id, finding: Some(finding), tag: Some(tag.to_string()), is_doubtful }
        };
        look.columns().map(|(id, ..)| propose(id)).collect()
    }

    /// One of the policy's own that suits, or else a new one.
    fn tag(&mut self, Group { finding: Finding { kind, .. }, label, constraints, candidates, .. }: &Group) -> String {
        let (kind, label, strong) = (*kind, label.as_deref(), candidates.first().cloned().unwrap_or(Mask::Nullify));
        let [weak, usual] = kind.usual_masks();
        let usual_weak = if weak == usual { strong.clone() } else { weak.clone() };
        let masks = [if weak != usual && fits(&weak, constraints) { weak } else { strong.clone() }, strong];
        let is_meant = |tag: &&Tag| match label {
            Some(label) => tag.name.eq_ignore_ascii_case(label),
            None => {
                tag.name == kind.tag()
                    || tag.name.starts_with(&format!("{}_", kind.tag()))
                    || kind_named(&tag.name) == Some(kind)
            }
        };
        let last = |tag: &Tag| tag.mask(self.policy.last_tier()).value.clone();
        // A stand-in suits only values of its own form.
        let is_stand_in = |mask: &Mask| matches!(mask, Mask::Fake { .. }) || !mask.has_sql();
        let suits = |tag: &&Tag| {
            self.policy.masked_tiers().all(|tier| fits(&tag.mask(tier).value, constraints))
                && (!is_stand_in(&last(tag)) || candidates.contains(&last(tag)))
        };
        if let Some(tag) = self.policy.tags.iter().filter(is_meant).filter(suits).min_by_key(|it| last(it) != masks[1])
        {
            return tag.name.clone();
        }
        // A tag whose weaker mask hides more will do as well.
        if let Some((name, _)) = self
            .new_tags
            .iter()
            .find(|(name, own)| name == kind.tag() && own.iter().all(|it| *it == masks[1]))
            .filter(|_| label.is_none())
        {
            return name.clone();
        }
        let base = label.map_or(kind.tag().into(), str::to_lowercase);
        let usual = (label.is_some() || kind.is_typical(&masks[1])).then(|| base.clone());
        let variant = match &masks[1] {
            Mask::Fake { kind: fake, .. } if [Kind::Name, Kind::IdNumber].contains(&kind) && fake[3..] != base => {
                fake[3..].to_owned()
            }
            Mask::Fake { kind: fake, .. } if fake[3..] == base && masks[0] != usual_weak => format!("{base}_key"),
            Mask::Fake { kind: fake, .. } if fake[3..] == base => format!("{base}_{}", &fake[..2]),
            Mask::Scramble { last: 1.., .. } => "file_name".into(),
            Mask::Fake { kind: fake, .. } => format!("{base}_{}", &fake[3..]),
            mask => format!("{base}_{}", mask.name()),
        };
        let variants = (1..).map(|n| if n > 1 { format!("{variant}{n}") } else { variant.clone() });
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
        let doubted = HashSet::<usize>::from_iter(open.iter().filter(|it| it.is_doubtful).map(|it| it.id.table));
        open.sort_by_key(|it| (it.tag.is_none(), it.tag.is_some() && !doubted.contains(&it.id.table), !it.is_doubtful));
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

/// The entries of `references`.
pub fn reference_lines(catalog: &Catalog, links: &[Link]) -> Vec<Addition> {
    let (tables, mut written) = (table_patterns(catalog), HashSet::new());
    let spell = |id: ColumnId| {
        let columns = &catalog.tables[id.table].columns;
        let has_twin = columns.iter().filter(|it| it.folded() == columns[id.column].folded()).count() > 1;
        scalar(&format!("{}.{}", tables[id.table], pattern(&columns[id.column], has_twin, &['*', '`', '.'])))
    };
    let line = |it: &Link| Addition {
        path: vec!["references".into()],
        yaml: format!("{}: {}", spell(it.child), spell(it.parent)),
        is_item: false,
        comment: None,
    };
    // Files of one name share their rules, so a name must mean one column.
    let is_plain = |id: ColumnId| tables.iter().filter(|it| **it == tables[id.table]).count() == 1;
    links.iter().filter(|it| is_plain(it.parent) && written.insert(spell(it.child))).map(line).collect()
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
    // It can miss, so only a person may choose it.
    let is_prose = matches!(strong, Mask::Fake { kind, .. } if kind.ends_with(".text"));
    let comment = is_prose.then(|| "`scrub` would keep the text readable, but can miss a name".into());
    Addition { path: vec!["tags".into()], yaml, is_item: false, comment }
}

/// Only the masks that are proposed.
fn spelt(mask: &Mask) -> String {
    match mask {
        Mask::Partial { first: 0, last, .. } => format!("{{ partial: {{ last: {last} }} }}"),
        Mask::Partial { first, .. } => format!("{{ partial: {{ first: {first} }} }}"),
        Mask::Hash { length, .. } if *length < Mask::HASH_DIGITS => format!("{{ hash: {{ length: {length} }} }}"),
        Mask::Scramble { last: last @ 1.., .. } => format!("{{ scramble: {{ last: {last} }} }}"),
        Mask::Scramble { first: first @ 1.., .. } => format!("{{ scramble: {{ first: {first} }} }}"),
        Mask::Template(text) => format!("{{ template: {} }}", scalar(text)),
        Mask::Scramble { ending, .. } if !ending.is_empty() => {
            format!("{{ scramble: {{ ending: {} }} }}", scalar(ending))
        }
        Mask::Truncate(unit) => format!("{{ truncate: {} }}", unit.name()),
        Mask::Constant(text) => format!("{{ constant: {} }}", scalar(text)),
        Mask::Fake { kind, .. } => format!("{{ fake: {kind} }}"),
        Mask::Json { paths, .. } => {
            let paths = Vec::from_iter(paths.iter().map(|(path, mask)| format!("\"{path}\": {}", spelt(mask))));
            format!("{{ json: {{ paths: {{ {} }} }} }}", paths.join(", "))
        }
        _ => mask.name().into(),
    }
}
