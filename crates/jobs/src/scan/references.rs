//! Finds the foreign keys that a source does not declare, by its values.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use bokashi_connector::sample::SampledColumn;
use bokashi_mask::Type;
use bokashi_policy::{ColumnId, Link, LinkKind};
use bokashi_scan::{information, plain_name, table_stems};

use super::look::{DEPTH, Look, Looked};

/// Where no key is declared, so many different values show that a column is one.
const FEWEST_UNIQUE: u64 = 10;
/// A shorter text could be in two columns by chance.
const TELLING_BITS: f64 = 20.0;

struct Column<'a> {
    id: ColumnId,
    table: &'a Looked,
    sampled: &'a SampledColumn,
    is_number: bool,
}

impl Column<'_> {
    /// Whether it is named for the other's table, as `user_id` is for `users.id` and `author_user_id` too.
    fn is_named_for(&self, parent: &Column) -> bool {
        let (own, key) = (plain_name(self.sampled.name.as_str()), plain_name(parent.sampled.name.as_str()));
        // An application's prefix, as in `auth_user`, is not in the column's name.
        let tables = [&*parent.table.name, parent.table.name.rsplit('_').next().unwrap_or_default()];
        let is_any = |tables: &[&str], test: &dyn Fn(&str) -> bool| {
            tables.iter().flat_map(|table| table_stems(table)).any(|stem| test(&stem))
        };
        // Counters of one name, such as `stream_id`, share their numbers by chance.
        let namesakes = if self.is_number { &tables[..1] } else { &tables };
        is_any(&tables, &|table| own.ends_with(&format!("{table}{key}")))
            || (own == key && is_any(namesakes, &|table| key.starts_with(table)))
    }

    /// The greatest is the parent among those that share values.
    fn rank(&self) -> impl Ord + use<> {
        let is_foreign = self.sampled.name.folded().ends_with("_id") && !self.is_named_for(self);
        (!is_foreign, self.sampled.distinct(), self.sampled.is_unique, Reverse(self.id))
    }

    fn surely_refers_to(&self, parent: &Column, shared: usize) -> bool {
        let comparable = self.sampled.digests.iter().filter(|it| parent.sampled.would_keep(**it)).count();
        let is_whole = shared == comparable || parent.sampled.filled * 5 >= DEPTH * 4;
        self.is_named_for(parent)
            || bokashi_scan::is_key(self.sampled.name.as_str())
            || (is_whole && shared as u64 >= FEWEST_UNIQUE)
    }

    /// `shared` of its digests are the other's.
    fn refers_to(&self, parent: &Column, shared: usize) -> bool {
        let comparable = self.sampled.digests.iter().filter(|it| parent.sampled.would_keep(**it)).count();
        // Of a large table only some keys were read.
        let is_contained = shared * 5 >= comparable * 4 || (parent.sampled.filled * 5 >= DEPTH * 4 && shared >= 10);
        let telling = self.sampled.values.iter().filter(|it| information(it) >= TELLING_BITS).count();
        let is_by_values = !self.is_number && shared >= 2 && telling * 2 > self.sampled.values.len();
        is_contained && self.is_number == parent.is_number && (is_by_values || self.is_named_for(parent))
    }
}

/// For each column that has no foreign key, the unique column whose values it holds, if there is one.
#[derive(Default)]
pub struct Undeclared {
    pub references: Vec<Link>,
    /// These share too few values for a subset to go by, as staff who are customers too do. They only share a tag.
    pub overlaps: Vec<Link>,
}

pub fn undeclared(look: &Look) -> Undeclared {
    let could_be_key = |it: &SampledColumn| {
        !it.is_enum
            && it.filled > 0
            && matches!(it.ty, Type::Text { .. } | Type::Uuid | Type::Integer { .. } | Type::Decimal(_))
    };
    let columns = Vec::from_iter(look.columns().filter(|(.., it)| could_be_key(it)).map(|(id, table, sampled)| {
        Column { id, table, sampled, is_number: sampled.values.iter().all(|it| it.parse::<f64>().is_ok()) }
    }));
    let is_unique = |Column { table, sampled, .. }: &Column| {
        let is_distinct = sampled.distinct() * 100 >= sampled.filled * if sampled.filled > 4096 { 90 } else { 100 };
        is_distinct
            && (sampled.is_unique || (sampled.filled >= FEWEST_UNIQUE && table.columns.iter().all(|it| !it.is_unique)))
    };
    let parents = Vec::from_iter(columns.iter().filter(|it| is_unique(it)));
    // Every table's keys are the same few numbers, so those go by their names first.
    let (mut by_digest, numbered) =
        (HashMap::<u64, Vec<usize>>::new(), Vec::from_iter((0..parents.len()).filter(|&at| parents[at].is_number)));
    for (at, parent) in parents.iter().enumerate().filter(|(_, it)| !it.is_number) {
        parent.sampled.digests.iter().for_each(|digest| by_digest.entry(*digest).or_default().push(at));
    }
    let declared = look.catalog.links.iter().filter(|it| it.kind == LinkKind::ForeignKey);
    let declared = HashSet::<ColumnId>::from_iter(declared.map(|it| it.child));
    let link = |child: &Column| {
        let (mut shared, digests) = (BTreeMap::<usize, usize>::new(), &child.sampled.digests);
        digests.iter().filter_map(|it| by_digest.get(it)).flatten().for_each(|&at| *shared.entry(at).or_default() += 1);
        let has_key_name =
            child.is_number && bokashi_scan::is_key(child.sampled.name.as_str()) && child.sampled.name.folded() != "id";
        for &at in numbered.iter().filter(|&&at| has_key_name && child.is_named_for(parents[at])) {
            shared
                .insert(at, digests.iter().filter(|it| parents[at].sampled.digests.binary_search(it).is_ok()).count());
        }
        let fitting = shared.into_iter().map(|(at, count)| (parents[at], count));
        let fitting = fitting.filter(|&(parent, count)| count > 0 && child.refers_to(parent, count));
        let above = fitting.filter(|(it, _)| it.id != child.id && (!is_unique(child) || it.rank() > child.rank()));
        let (parent, count) = above.max_by_key(|(it, _)| (child.is_named_for(it), it.rank()))?;
        Some((
            Link { parent: parent.id, child: child.id, kind: LinkKind::ForeignKey },
            child.surely_refers_to(parent, count),
        ))
    };
    let mut found = Undeclared::default();
    for (link, is_sure) in columns.iter().filter(|it| !declared.contains(&it.id)).filter_map(link) {
        if is_sure { &mut found.references } else { &mut found.overlaps }.push(link);
    }
    found
}
