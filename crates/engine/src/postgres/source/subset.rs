//! Which rows a copy keeps, so that every foreign key still holds.
//!
//! The source is read-only, so sets of rows live here, as bitmaps of their positions on disk.
//! Positions are stable within the snapshot.

use std::collections::BTreeSet;

use bokashi_policy::Problem;
use roaring::RoaringTreemap;

use super::Source;
use crate::postgres::connect::Failure;
use crate::postgres::{ident, joined};

/// Room for the rows of the largest possible page.
const OFFSET_BITS: u32 = 11;
const ROWS_PER_QUERY: usize = 200_000;

/// What the user asked for, by position in the source's relations.
#[derive(Debug, Default)]
pub struct Selection {
    /// If given, other tables get only the rows that these reference.
    pub only: Option<Vec<usize>>,
    pub empty: Vec<usize>,
    /// A table, and the SQL condition that its rows and its partitions' must meet.
    pub filters: Vec<(usize, String)>,
}

#[derive(Clone)]
pub(super) enum Kept {
    All,
    Some(RoaringTreemap),
}

impl Kept {
    /// One for each query that reads the rows. An empty one is no condition.
    pub fn conditions(&self) -> Box<dyn Iterator<Item = String> + '_> {
        let Kept::Some(rows) = self else { return Box::new([String::new()].into_iter()) };
        let mut rows = rows.iter();
        Box::new(std::iter::from_fn(move || {
            let positions = rows
                .by_ref()
                .take(ROWS_PER_QUERY)
                .map(|row| format!("\"({},{})\"", row >> OFFSET_BITS, row % (1 << OFFSET_BITS)));
            Some(joined(positions))
                .filter(|list| !list.is_empty())
                .map(|list| format!("ctid = any('{{{list}}}'::tid[])"))
        }))
    }
}

/// One end of a foreign key, in a table that stores rows.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct End<'a> {
    table: usize,
    columns: &'a [String],
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Edge<'a> {
    child: End<'a>,
    parent: End<'a>,
}

impl Source {
    fn storing(&self, relations: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        relations.into_iter().flat_map(|it| self.family(it)).filter(|&it| self.relations()[it].stores_rows()).collect()
    }

    /// A foreign key on one partition counts for all of them: schemas often forget the newest.
    fn edges(&self) -> BTreeSet<Edge<'_>> {
        let mut edges = BTreeSet::new();
        for key in &self.catalog.foreign_keys {
            let (child, parent) = (self.catalog.position(key.child), self.catalog.position(key.parent));
            let children = self.storing([self.whole(child)]);
            let parents =
                if self.relations()[parent].stores_rows() { BTreeSet::from([parent]) } else { self.storing([parent]) };
            for (&child, &parent) in children.iter().flat_map(|child| parents.iter().map(move |parent| (child, parent)))
            {
                edges.insert(Edge {
                    child: End { table: child, columns: &key.child_columns },
                    parent: End { table: parent, columns: &key.parent_columns },
                });
            }
        }
        edges
    }

    /// For each relation, whether any of its rows may be copied.
    pub fn may_read(&self, selection: &Selection) -> Vec<bool> {
        let empty = self.storing(selection.empty.iter().copied());
        let mut read =
            &self.storing(selection.only.clone().unwrap_or_else(|| (0..self.relations().len()).collect())) - &empty;
        let (edges, mut pending) =
            (self.edges(), Vec::from_iter(read.iter().copied().filter(|_| selection.only.is_some())));
        while let Some(table) = pending.pop() {
            let parents = edges.iter().filter(|edge| edge.child.table == table).map(|edge| edge.parent.table);
            pending.extend(parents.filter(|parent| !empty.contains(parent) && read.insert(*parent)));
        }
        (0..self.relations().len()).map(|relation| read.contains(&relation)).collect()
    }

    /// Drops what each filter excludes and whatever references that; then adds missing parents.
    pub(super) fn kept_rows(&self, selection: &Selection) -> Result<Vec<Kept>, Problem> {
        let (edges, may_read) = (self.edges(), self.may_read(selection));
        let edges: Vec<&Edge> = edges.iter().filter(|edge| may_read[edge.child.table]).collect();
        let mut dropped = vec![RoaringTreemap::new(); may_read.len()];
        for (table, filter) in &selection.filters {
            let relation = &self.relations()[*table];
            let excluded =
                |part| self.positions(part, &format!("as {} where ({filter}\n) is not true", ident(&relation.name)));
            let excluded = self.storing([*table]).into_iter().map(|part| Ok((part, Kept::Some(excluded(part)?))));
            let excluded = excluded
                .collect::<Result<_, Failure>>()
                .map_err(|it| Problem::from(it).within(format!("`copy.subset` of {relation}")))?;
            self.descend(excluded, &edges, &mut dropped)?;
        }
        let empty = self.storing(selection.empty.iter().copied());
        self.descend(empty.iter().map(|&table| (table, Kept::All)).collect(), &edges, &mut dropped)?;

        let selected = selection.only.as_ref().map(|only| self.storing(only.iter().copied()));
        let mut kept = Vec::new();
        for (table, dropped) in dropped.iter().enumerate() {
            kept.push(match &selected {
                _ if !may_read[table] => Kept::Some(RoaringTreemap::new()),
                Some(selected) if !selected.contains(&table) => Kept::Some(RoaringTreemap::new()),
                _ if dropped.is_empty() => Kept::All,
                _ => Kept::Some(self.positions(table, "")? - dropped),
            });
        }
        let edges: Vec<&Edge> = edges.into_iter().filter(|edge| may_read[edge.parent.table]).collect();
        self.ascend(&edges, &mut kept)?;
        Ok(kept)
    }

    /// The filtered tables lose no further rows: a row that passes its filter stays, even if it
    /// references one that does not.
    fn descend(
        &self,
        mut pending: Vec<(usize, Kept)>,
        edges: &[&Edge],
        dropped: &mut [RoaringTreemap],
    ) -> Result<(), Failure> {
        let filtered: BTreeSet<usize> = pending.iter().map(|(table, _)| *table).collect();
        let mut reached = vec![RoaringTreemap::new(); dropped.len()];
        while let Some((table, rows)) = pending.pop() {
            for edge in edges.iter().filter(|edge| edge.parent.table == table && !filtered.contains(&edge.child.table))
            {
                let found = self.follow(&edge.parent, &rows, &edge.child)? - &reached[edge.child.table];
                reached[edge.child.table] |= &found;
                pending.extend((!found.is_empty()).then_some((edge.child.table, Kept::Some(found))));
            }
            if let Kept::Some(rows) = rows {
                dropped[table] |= rows;
            }
        }
        Ok(())
    }

    fn ascend(&self, edges: &[&Edge], kept: &mut [Kept]) -> Result<(), Failure> {
        let mut pending: Vec<(usize, Kept)> = kept.iter().cloned().enumerate().collect();
        while let Some((table, rows)) = pending.pop() {
            for edge in edges.iter().filter(|edge| edge.child.table == table) {
                let Kept::Some(present) = &mut kept[edge.parent.table] else { continue };
                let missing = self.follow(&edge.child, &rows, &edge.parent)? - &*present;
                *present |= &missing;
                pending.extend((!missing.is_empty()).then_some((edge.parent.table, Kept::Some(missing))));
            }
        }
        Ok(())
    }

    /// The rows at the end `to` that match these rows at the end `from`.
    fn follow(&self, from: &End, rows: &Kept, to: &End) -> Result<RoaringTreemap, Failure> {
        let [from_columns, to_columns] = [from, to].map(|end| joined(end.columns.iter().map(|name| ident(name))));
        let mut found = RoaringTreemap::new();
        for condition in rows.conditions() {
            let condition = if condition.is_empty() { "true" } else { &condition };
            let keys =
                format!("select {from_columns} from only {} where {condition}", self.relations()[from.table].sql());
            found |= self.positions(to.table, &format!("where ({to_columns}) in ({keys})"))?;
        }
        Ok(found)
    }

    fn positions(&self, table: usize, rest: &str) -> Result<RoaringTreemap, Failure> {
        let position = |line: &str| {
            let (page, offset) = line.trim_matches(['(', ')']).split_once(',')?;
            Some(page.parse::<u64>().ok()? << OFFSET_BITS | offset.parse::<u64>().ok()?)
        };
        let mut rows = RoaringTreemap::new();
        for chunk in self.session.copy_out(
            &format!("copy (select ctid from only {} {rest}) to stdout", self.relations()[table].sql()),
            1 << 16,
        )? {
            for line in String::from_utf8_lossy(&chunk?).lines() {
                rows.insert(position(line).ok_or_else(|| Failure::other("the server sent no row positions"))?);
            }
        }
        Ok(rows)
    }
}
