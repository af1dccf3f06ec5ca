//! Which rows a copy keeps, so that every foreign key still holds.
//!
//! The source is read-only, so sets of rows live here, as bitmaps of their positions on disk.
//! Positions are stable within the snapshot.

use std::collections::BTreeSet;

use bokashi_connector::copy::{CopyPlan, Relationship, share_condition};
use bokashi_connector::{Selection, TableKind};
use bokashi_mask::Dialect;
use bokashi_policy::{Code, Problem, listed, share_of};
use roaring::RoaringTreemap;

use super::rehearsal::rehearse;
use super::{Relation, Source};
use crate::catalog::ForeignKey;
use crate::connect::Failure;
use crate::{ident, joined};

/// Room for the rows of the largest possible page.
const OFFSET_BITS: u32 = 11;
const ROWS_PER_QUERY: usize = 200_000;

#[derive(Clone)]
pub(super) enum Kept {
    All,
    Some(RoaringTreemap),
}

impl Kept {
    /// One for each query that reads the rows. An empty one is no condition.
    fn conditions(&self) -> Box<dyn Iterator<Item = String> + '_> {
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
    /// The child's columns that can be made NULL to undo the reference. With none, a row cannot do without it.
    optional: Vec<&'a String>,
    /// For one of the policy's `references`: the condition on the child's row, and whether the types differ.
    when: Option<&'a str>,
    compares_texts: bool,
}

/// What a copy reads of one relation.
pub(super) struct SelectedRows {
    pub kept: Kept,
    /// Each column that references rows of an emptied table, and the condition that it does so in the row `child`.
    severed: Vec<(String, String)>,
}

impl SelectedRows {
    /// What follows FROM, for each query that reads the rows.
    pub fn sources<'a>(&'a self, relation: &'a Relation) -> impl Iterator<Item = String> + 'a {
        let filter = relation.extension_filter.as_deref().unwrap_or_default();
        let cell = |name: &String| {
            let conditions = Vec::from_iter(self.severed.iter().filter(|it| it.0 == *name).map(|it| it.1.as_str()));
            match (ident(name), conditions.join(" or ")) {
                (name, condition) if condition.is_empty() => format!(", {name}"),
                (name, condition) => format!(", case when not ({condition}) then {name} end as {name}"),
            }
        };
        let cells = String::from_iter(relation.columns.iter().map(|column| cell(&column.name)));
        self.kept.conditions().map(move |condition| match condition.as_str() {
            "" if self.severed.is_empty() => format!("only {} {filter}", relation.sql()),
            condition => format!(
                "(select ctid{cells} from (select ctid, * from only {} {filter}) as child) as {} where {}",
                relation.sql(),
                ident(&relation.name),
                if condition.is_empty() { "true" } else { condition }
            ),
        })
    }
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
                    optional: self.optional_columns(key, child),
                    when: None,
                    compares_texts: false,
                });
            }
        }
        edges
    }

    fn edges_of<'a>(&'a self, Relationship { child, parent, when, .. }: &Relationship<'a>) -> Vec<Edge<'a>> {
        let [below, above] = [child, parent].map(|(table, columns)| &self.relations()[*table].columns[columns[0]]);
        let is_number = |it: &super::Column| matches!(it.full_type(), bokashi_mask::Type::Integer { .. });
        let edge = |(child, parent)| Edge {
            child: End { table: child, columns: std::slice::from_ref(&below.name) },
            parent: End { table: parent, columns: std::slice::from_ref(&above.name) },
            optional: Vec::new(),
            when: when.map(|it| it.text.as_str()),
            compares_texts: below.plain_type() != above.plain_type() && !(is_number(below) && is_number(above)),
        };
        self.parts(child.0)
            .flat_map(|child| self.parts(parent.0).map(move |parent| (child, parent)))
            .map(edge)
            .collect()
    }

    /// A share such as `5%` goes by a digest of the row's key.
    fn condition_sql(&self, plan: &CopyPlan, table: usize, written: &str) -> String {
        let Some(share) = share_of(written) else { return written.into() };
        let cell = |at: usize| format!("cast({} as text)", ident(&self.relations()[table].columns[at].name));
        share_condition(Dialect::Postgres, plan.identifying_columns(self, table).into_iter().map(cell), share)
    }

    fn optional_columns<'a>(&self, key: &'a ForeignKey, child: usize) -> Vec<&'a String> {
        let relation = &self.relations()[child];
        let takes_null = |name: &&String| {
            let mut indexes = self.catalog.unique_indexes.iter();
            let column = relation.column(name).map(|at| &relation.columns[at]);
            column.is_some_and(|it| !it.is_required && !it.is_generated)
                && !self.catalog.is_in_partition_key(child, name)
                && !indexes.any(|it| it.nulls_collide && it.relation == relation.oid && it.columns.contains(name))
        };
        let optional = Vec::from_iter(key.unconstrained_columns.iter().filter(takes_null));
        if key.is_match_full && optional.len() < key.child_columns.len() { Vec::new() } else { optional }
    }

    /// Those that are to be empty, and those whose rows this server lacks.
    fn emptied(&self, selection: &Selection) -> BTreeSet<usize> {
        let lacking = (0..self.relations().len()).filter(|&it| self.relations()[it].is_only_on_primary);
        self.storing(selection.empty.iter().copied().chain(lacking))
    }

    /// For each relation, whether any of its rows may be copied.
    pub fn may_read(&self, selection: &Selection) -> Vec<bool> {
        let empty = self.emptied(selection);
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

    /// Drops what each filter excludes and whatever belongs only to that; then adds missing parents. It warns of
    /// references that become NULL.
    pub(super) fn portions(&self, plan: &CopyPlan) -> Result<(Vec<SelectedRows>, Option<Problem>), Problem> {
        let selection = &plan.selection;
        let tables =
            plan.relations.iter().enumerate().filter(|(at, _)| plan.survey.infos[*at].kind != TableKind::Other);
        let filters = tables
            .flat_map(|(at, it)| it.conditions.iter().map(move |(_, sql)| (at, self.condition_sql(plan, at, sql))));
        let (filters, mut edges, may_read) = (Vec::from_iter(filters), self.edges(), self.may_read(selection));
        edges.extend(plan.references().iter().flat_map(|it| self.edges_of(it)));
        let edges: Vec<&Edge> = edges.iter().filter(|edge| may_read[edge.child.table]).collect();
        let mut dropped = vec![RoaringTreemap::new(); may_read.len()];
        for (table, filter) in &filters {
            let within = |it| Problem::from(it).within(format!("`copy.subset` of {}", self.relations()[*table]));
            let excluded = self.excluded_by(*table, filter, &edges).map_err(within)?;
            dropped.iter_mut().zip(excluded).for_each(|(all, more)| *all |= more);
        }
        let empty = self.emptied(selection);
        let needy = self.needing(&empty, &edges);
        let (severed, edges): (Vec<&Edge>, Vec<&Edge>) = edges.into_iter().partition(|edge| {
            let is_gone = empty.contains(&edge.parent.table) || needy.contains(&edge.parent.table);
            is_gone && !edge.optional.is_empty()
        });
        let orphans = self.descend(empty.iter().map(|&table| (table, Kept::All)).collect(), &edges, &[])?;
        dropped.iter_mut().zip(orphans).for_each(|(all, more)| *all |= more);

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
        let mut portions = Vec::from_iter(kept.into_iter().map(|kept| SelectedRows { kept, severed: Vec::new() }));
        let mut names = BTreeSet::new();
        for edge in severed.into_iter().filter(|edge| !needy.contains(&edge.child.table)) {
            for &column in &edge.optional {
                portions[edge.child.table].severed.push((column.clone(), self.has_parent(edge)));
                names.insert(format!("{}.{column}", self.relations()[self.whole(edge.child.table)]));
            }
        }
        let warning =
            Code::MissingParents.warning(format!("NULL where they reference an emptied table: {}", listed(&names)));
        Ok((portions, (!names.is_empty()).then_some(warning)))
    }

    /// For each relation, the rows that lead to an excluded row by their foreign keys, and to none that passes.
    fn excluded_by(&self, table: usize, filter: &str, edges: &[&Edge]) -> Result<Vec<RoaringTreemap>, Failure> {
        let condition = format!("as {} where ({filter}\n) is true", ident(&self.relations()[table].name));
        let (mut passing, mut failing) = (Vec::new(), Vec::new());
        for part in self.storing([table]).into_iter().filter(|&it| !self.relations()[it].is_only_on_primary) {
            rehearse(&self.session, &self.positions_query(part, &condition))?;
            let passed = self.positions(part, &condition)?;
            failing.push((part, Kept::Some(self.positions(part, "")? - &passed)));
            passing.push((part, Kept::Some(passed)));
        }
        let wanted = self.descend(passing, edges, &[])?;
        self.descend(failing, edges, &wanted)
    }

    /// The tables that keep no row, since each of theirs must reference a row of these.
    fn needing(&self, empty: &BTreeSet<usize>, edges: &[&Edge]) -> BTreeSet<usize> {
        let is_required = |End { table, columns }: &End| {
            let relation = &self.relations()[*table];
            columns.iter().all(|name| relation.column(name).is_some_and(|at| relation.columns[at].is_required))
        };
        let mut gone = empty.clone();
        while let Some(edge) = edges.iter().find(|edge| {
            let is_next = gone.contains(&edge.parent.table) && !gone.contains(&edge.child.table);
            is_next
                && edge.when.is_none()
                && is_required(&edge.child)
                && self.parts(self.whole(edge.parent.table)).all(|it| gone.contains(&it))
        }) {
            gone.insert(edge.child.table);
        }
        &gone - empty
    }

    /// The condition that the row `child` references a row at the edge's other end.
    fn has_parent(&self, edge: &Edge) -> String {
        if !self.relations()[edge.parent.table].is_partition {
            return "true".into();
        }
        let parent = self.relations()[edge.parent.table].sql();
        let (above, below) = (self.key_of(&edge.parent, edge, ""), self.key_of(&edge.child, edge, "child."));
        format!("exists (select from only {parent} where ({above}) = ({below}))")
    }

    /// For each relation, the rows that are among these or reference one, however indirectly, but for the `spared`.
    /// The first rows' own tables get no further ones: a row's own filter alone decides on it.
    fn descend(
        &self,
        mut pending: Vec<(usize, Kept)>,
        edges: &[&Edge],
        spared: &[RoaringTreemap],
    ) -> Result<Vec<RoaringTreemap>, Failure> {
        let filtered: BTreeSet<usize> = pending.iter().map(|(table, _)| *table).collect();
        let mut reached = vec![RoaringTreemap::new(); self.relations().len()];
        while let Some((table, rows)) = pending.pop() {
            for edge in edges.iter().filter(|edge| edge.parent.table == table && !filtered.contains(&edge.child.table))
            {
                let child = edge.child.table;
                let mut found = self.follow(edge, &edge.parent, &rows, &edge.child)? - &reached[child];
                spared.get(child).inspect(|&rows| found -= rows);
                reached[child] |= &found;
                pending.extend((!found.is_empty()).then_some((child, Kept::Some(found))));
            }
            if let Kept::Some(rows) = rows {
                reached[table] |= rows;
            }
        }
        Ok(reached)
    }

    fn ascend(&self, edges: &[&Edge], kept: &mut [Kept]) -> Result<(), Failure> {
        let mut pending: Vec<(usize, Kept)> = kept.iter().cloned().enumerate().collect();
        while let Some((table, rows)) = pending.pop() {
            for edge in edges.iter().filter(|edge| edge.child.table == table) {
                let Kept::Some(present) = &mut kept[edge.parent.table] else { continue };
                let missing = self.follow(edge, &edge.child, &rows, &edge.parent)? - &*present;
                *present |= &missing;
                pending.extend((!missing.is_empty()).then_some((edge.parent.table, Kept::Some(missing))));
            }
        }
        Ok(())
    }

    /// The columns at one end, under the collation by which the key compares them.
    fn key_of(&self, end: &End, edge: &Edge, prefix: &str) -> String {
        let parent = &self.relations()[edge.parent.table];
        joined(end.columns.iter().zip(edge.parent.columns).map(|(name, referenced)| {
            if edge.compares_texts {
                return format!("cast({prefix}{} as text) collate \"C\"", ident(name));
            }
            let collation = parent.column(referenced).and_then(|at| parent.columns[at].collation.as_ref());
            format!("{prefix}{}{}", ident(name), collation.map(|it| format!(" collate {it}")).unwrap_or_default())
        }))
    }

    /// The rows at the end `to` that match these rows at the end `from`.
    fn follow(&self, edge: &Edge, from: &End, rows: &Kept, to: &End) -> Result<RoaringTreemap, Failure> {
        let [from_columns, to_columns] = [from, to].map(|end| self.key_of(end, edge, ""));
        let [from_test, to_test] = [from, to].map(|end| edge.when.filter(|_| *end == edge.child).unwrap_or("true"));
        let mut found = RoaringTreemap::new();
        for condition in rows.conditions() {
            let condition = if condition.is_empty() { "true" } else { &condition };
            let keys = format!(
                "select {from_columns} from only {} where {condition} and ({from_test}\n)",
                self.relations()[from.table].sql()
            );
            found |= self.positions(to.table, &format!("where ({to_columns}) in ({keys}) and ({to_test}\n)"))?;
        }
        Ok(found)
    }

    fn positions_query(&self, table: usize, rest: &str) -> String {
        format!("select ctid from only {} {rest}", self.relations()[table].sql())
    }

    fn positions(&self, table: usize, rest: &str) -> Result<RoaringTreemap, Failure> {
        let position = |line: &str| {
            let (page, offset) = line.trim_matches(['(', ')']).split_once(',')?;
            Some(page.parse::<u64>().ok()? << OFFSET_BITS | offset.parse::<u64>().ok()?)
        };
        let mut rows = RoaringTreemap::new();
        for chunk in
            self.session.copy_out(&format!("copy ({}) to stdout", self.positions_query(table, rest)), 1 << 16)?
        {
            for line in String::from_utf8_lossy(&chunk?).lines() {
                rows.insert(position(line).ok_or_else(|| Failure::other("the server sent no row positions"))?);
            }
        }
        Ok(rows)
    }
}
