//! Which rows a subset keeps, for the sources whose keys are followed here, in memory.
//!
//! The rules are those of PostgreSQL's subsets: a row goes if it fails a condition, or leads only to rows that do, and
//! the parents of the remaining rows come back. Only digests are held.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use bokashi_mask::{Cells, Predicate};
use bokashi_policy::{Code, Problem, parse_predicate, positions_of, share_of};
use sha2::{Digest, Sha256};

use super::{CopyPlan, Relationship};
use crate::rows::{Batch, row_count};
use crate::sample::{RowChoice, RowRequest, TakeRows};
use crate::{Source, Subsets, locked};

/// Tells the kept rows of one table by the cells that decided on them.
#[derive(Debug, Clone)]
pub struct RowFilter {
    pub columns: Vec<usize>,
    /// As in a `RowRequest`.
    pub conditions: Vec<String>,
    kept: Arc<HashSet<u64>>,
}

impl RowFilter {
    /// For a query whose results `keeps` can take. `cell` gives a column's text.
    pub fn select_list(&self, cell: impl Fn(usize) -> String) -> String {
        RowRequest { conditions: self.conditions.clone(), ..RowRequest::new(0, self.columns.clone(), RowChoice::All) }
            .select_list(cell)
    }

    /// As `Source::read`, for the kept rows alone.
    pub(crate) fn read(
        &self,
        source: &(impl Source + ?Sized),
        request: &RowRequest,
        take: TakeRows,
    ) -> Result<(), Problem> {
        let mut wider = RowRequest { conditions: self.conditions.clone(), ..request.clone() };
        let own = Vec::from_iter(self.columns.iter().map(|&column| wider.position(column)));
        let tested = Vec::from_iter(own.into_iter().chain((wider.columns.len()..).take(self.conditions.len())));
        source.read(&[wider], &|at, batch| {
            if row_count(&batch) == 0 {
                return Ok(());
            }
            let is_kept = self.keeps(&Vec::from_iter(tested.iter().map(|&it| batch[it].iter().collect())));
            let kept = |cells: &Cells| cells.iter().zip(&is_kept).filter(|it| *it.1).map(|it| it.0).collect();
            take(at, batch[..request.columns.len()].iter().map(kept).collect())
        })
    }

    /// Takes the cells of its columns, and then those of its conditions.
    pub fn keeps(&self, cells: &[Cells]) -> Vec<bool> {
        let rows = cells.first().map_or(0, |it| it.iter().len());
        (0..rows).map(|row| self.kept.contains(&digest(cells.iter().map(|it| it.get(row))))).collect()
    }
}

pub(super) fn digest<T: std::hash::Hash>(cells: impl Iterator<Item = T>) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(Vec::from_iter(cells))
}

/// A row is in a share if the first 8 hex digits of the SHA-256 of its key are below these. Every engine agrees.
pub fn share_bound(share: f64) -> String {
    if share >= 1.0 { "g".into() } else { format!("{:08x}", (share * 2f64.powi(32)) as u32) }
}

/// How a row is tested. Positions are among the cells that are read.
enum RowTest {
    Share(Vec<usize>, String, Option<Box<RowTest>>),
    Sql(usize),
    Predicate(Predicate, Vec<usize>),
}

/// A relationship's number, and one of its ends.
type EndId = (usize, End);

/// What is read of one table.
#[derive(Default)]
struct Reading {
    columns: Vec<usize>,
    conditions: Vec<String>,
    /// Those of `copy.subset`.
    tests: Vec<RowTest>,
    /// For each end of a relationship here: its number, the key's cells, and the test that the row refers by it.
    ends: Vec<(EndId, Vec<usize>, Option<RowTest>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Child,
    Parent,
}

#[derive(Default)]
struct Rows {
    identities: Vec<u64>,
    /// For each test, the result of each row.
    passes: Vec<Vec<bool>>,
    /// For each end, each row's key. 0 stands for NULL.
    keys: Vec<Vec<u64>>,
}

impl Reading {
    fn cell(&mut self, column: usize) -> usize {
        self.columns.iter().position(|it| *it == column).unwrap_or_else(|| {
            self.columns.push(column);
            self.columns.len() - 1
        })
    }

    fn test(&mut self, plan: &CopyPlan, source: &dyn Source, table: usize, text: &str) -> Result<RowTest, Problem> {
        if let Some((share, others)) = share_of(text) {
            let others = others.map(|it| self.test(plan, source, table, it).map(Box::new)).transpose()?;
            let key = plan.identifying_columns(source, table).into_iter().map(|column| self.cell(column));
            return Ok(RowTest::Share(key.collect(), share_bound(share), others));
        }
        if source.capabilities().subsets == (Subsets::InMemory { has_sql: true }) {
            self.conditions.push(text.into());
            return Ok(RowTest::Sql(self.conditions.len() - 1));
        }
        let (predicate, described) = (parse_predicate(text)?, &plan.survey.catalog.tables[table]);
        let columns = positions_of(&predicate, &described.columns).map_err(|name| {
            let problem = Code::UnmatchedName
                .error(format!("the condition `{text}` names `{name}`, which `{}` lacks", described.name));
            problem.suggest(name, described.columns.iter().map(|it| it.as_str()))
        })?;
        Ok(RowTest::Predicate(predicate.clone(), columns.into_iter().map(|column| self.cell(column)).collect()))
    }

    fn results(&self, test: &RowTest, batch: &Batch) -> Vec<bool> {
        let rows = 0..row_count(batch);
        match test {
            RowTest::Sql(at) => batch[self.columns.len() + at].iter().map(|it| it.is_some()).collect(),
            RowTest::Share(key, bound, others) => {
                let others = others.as_ref().map(|it| self.results(it, batch));
                let text = |row| Vec::from_iter(key.iter().map(|&at| batch[at].get(row).unwrap_or_default())).join(",");
                let is_in_share = |row| const_hex::encode(&Sha256::digest(text(row))[..4]) < *bound;
                rows.map(|row| is_in_share(row) || others.as_ref().is_some_and(|it| it[row])).collect()
            }
            RowTest::Predicate(predicate, columns) => {
                let cells = Vec::from_iter(columns.iter().map(|&at| batch[at].iter().collect()));
                rows.map(|row| predicate.holds(&cells, row)).collect()
            }
        }
    }
}

/// For each of the catalog's tables that loses rows.
pub(super) fn filters(plan: &CopyPlan, source: &dyn Source) -> Result<BTreeMap<usize, RowFilter>, Problem> {
    let (narrowed, relationships) = plan.narrowed(source);
    let mut readings = BTreeMap::from_iter(narrowed.iter().map(|&table| (table, Reading::default())));
    for (&table, reading) in &mut readings {
        for (pattern, text) in &plan.relations[table].conditions {
            let test = reading.test(plan, source, table, text).map_err(|it| it.at(&pattern.span))?;
            reading.tests.push(test);
        }
    }
    for (number, Relationship { child, parent, when, .. }) in relationships.iter().enumerate() {
        for (end, (table, columns)) in [(End::Child, child), (End::Parent, parent)] {
            let reading = readings.entry(*table).or_default();
            let when = when
                .filter(|_| end == End::Child)
                .map(|it| reading.test(plan, source, *table, &it.text))
                .transpose()?;
            let cells = columns.iter().map(|&column| reading.cell(column)).collect();
            reading.ends.push(((number, end), cells, when));
        }
    }
    // With its key among the cells, a row is known again even if a condition is left to chance.
    let mut identity_widths = Vec::new();
    for (&table, reading) in &mut readings {
        let key = source.schema(table).unique_keys.into_iter().find(|it| it.is_primary).map(|it| it.columns);
        key.iter()
            .flatten()
            .chain(reading.columns.is_empty().then_some(&0))
            .for_each(|&column| _ = reading.cell(column));
        identity_widths.push(reading.columns.len() + if key.is_some() { 0 } else { reading.conditions.len() });
    }
    // A dry run only has the engine read the conditions.
    let choice = if plan.is_dry { RowChoice::First(0) } else { RowChoice::All };
    let request = |(&table, it): (&usize, &Reading)| RowRequest {
        conditions: it.conditions.clone(),
        ..RowRequest::new(table, it.columns.clone(), choice)
    };
    let (requests, all) = (Vec::from_iter(readings.iter().map(request)), Vec::from_iter(readings.values()));
    let rows = Vec::from_iter(all.iter().map(|_| Mutex::new(Rows::default())));
    source.read(&requests, &|at, batch| {
        locked(&rows[at]).take(all[at], &batch, identity_widths[at], &relationships);
        Ok(())
    })?;
    let rows = Vec::from_iter(rows.iter().map(|it| std::mem::take(&mut *locked(it))));
    let kept = Graph::of(&all, &rows).kept();
    let filter = |(at, request): (usize, RowRequest)| {
        let identities = rows[at].identities.iter().zip(&kept[at]).filter(|(_, is_kept)| **is_kept);
        let conditions = if identity_widths[at] > request.columns.len() { request.conditions } else { Vec::new() };
        let kept_rows = Arc::new(identities.map(|(identity, _)| *identity).collect());
        kept[at]
            .contains(&false)
            .then_some((request.table, RowFilter { columns: request.columns, conditions, kept: kept_rows }))
    };
    Ok(requests.into_iter().enumerate().filter_map(filter).collect())
}

impl Rows {
    fn take(&mut self, reading: &Reading, batch: &Batch, identity_width: usize, relationships: &[Relationship]) {
        let rows = || 0..row_count(batch);
        self.identities.extend(rows().map(|row| digest(batch.iter().take(identity_width).map(|it| it.get(row)))));
        self.passes.resize(reading.tests.len(), Vec::new());
        self.keys.resize(reading.ends.len(), Vec::new());
        for (passes, test) in self.passes.iter_mut().zip(&reading.tests).filter(|_| row_count(batch) > 0) {
            passes.extend(reading.results(test, batch));
        }
        for (keys, ((number, _), cells, when)) in
            self.keys.iter_mut().zip(&reading.ends).filter(|_| row_count(batch) > 0)
        {
            let (applies, ignores_case) =
                (when.as_ref().map(|it| reading.results(it, batch)), relationships[*number].ignores_case);
            let key = |row: usize| {
                let cell =
                    |&at: &usize| batch[at].get(row).map(|it| if ignores_case { it.to_lowercase() } else { it.into() });
                let cells = cells.iter().map(cell).collect::<Option<Vec<String>>>()?;
                applies.as_ref().is_none_or(|it| it[row]).then(|| digest(cells.into_iter()).max(1))
            };
            keys.extend(rows().map(|row| key(row).unwrap_or(0)));
        }
    }
}

/// Tables go by their position among the readings.
struct Graph<'a> {
    rows: &'a [Rows],
    /// By relationship and end: the table, each row's key, and the rows in the order of their keys.
    ends: BTreeMap<EndId, (usize, &'a [u64], Vec<usize>)>,
}

impl<'a> Graph<'a> {
    fn of(readings: &[&Reading], rows: &'a [Rows]) -> Graph<'a> {
        let mut ends = BTreeMap::new();
        for (table, reading) in readings.iter().enumerate() {
            for (at, (end, ..)) in reading.ends.iter().enumerate() {
                let keys = rows[table].keys.get(at).map_or(&[][..], Vec::as_slice);
                let mut sorted = Vec::from_iter((0..keys.len()).filter(|&row| keys[row] != 0));
                sorted.sort_unstable_by_key(|&row| keys[row]);
                ends.insert(*end, (table, keys, sorted));
            }
        }
        Graph { rows, ends }
    }

    fn none(&self) -> Vec<Vec<bool>> {
        self.rows.iter().map(|it| vec![false; it.identities.len()]).collect()
    }

    /// Marks all that the marked rows lead to from the end `from`, but for the rows that are `barred`.
    fn spread(&self, marked: &mut [Vec<bool>], from: End, barred: impl Fn(usize, usize) -> bool) {
        let to = if from == End::Child { End::Parent } else { End::Child };
        let first = marked.iter().map(|rows| Vec::from_iter((0..rows.len()).filter(|&row| rows[row])));
        let (mut pending, mut followed) = (Vec::from_iter(first.enumerate()), HashSet::new());
        while let Some((table, rows)) = pending.pop() {
            for ((number, _), (_, keys, _)) in self.ends.iter().filter(|((_, end), it)| *end == from && it.0 == table) {
                let ((other, their_keys, sorted), mut found) = (&self.ends[&(*number, to)], Vec::new());
                for key in rows.iter().map(|&row| keys[row]).filter(|&key| key != 0 && followed.insert((*number, key)))
                {
                    let alike = sorted[sorted.partition_point(|&row| their_keys[row] < key)..].iter();
                    let alike = alike.take_while(|&&row| their_keys[row] == key).filter(|&&row| !barred(*other, row));
                    found.extend(alike.filter(|&&row| !std::mem::replace(&mut marked[*other][row], true)));
                }
                pending.extend((!found.is_empty()).then_some((*other, found)));
            }
        }
    }

    fn kept(&self) -> Vec<Vec<bool>> {
        let mut kept = Vec::from_iter(self.rows.iter().map(|it| vec![true; it.identities.len()]));
        for (table, passes) in
            self.rows.iter().enumerate().flat_map(|(at, it)| it.passes.iter().map(move |it| (at, it)))
        {
            let (mut wanted, mut dropped) = (self.none(), self.none());
            (wanted[table], dropped[table]) = (passes.clone(), passes.iter().map(|it| !it).collect());
            // A row's own condition alone decides on it.
            self.spread(&mut wanted, End::Parent, |other, _| other == table);
            self.spread(&mut dropped, End::Parent, |other, row| other == table || wanted[other][row]);
            kept.iter_mut().flatten().zip(dropped.into_iter().flatten()).for_each(|(kept, dropped)| *kept &= !dropped);
        }
        self.spread(&mut kept, End::Child, |_, _| false);
        kept
    }
}

impl<'a> CopyPlan<'a> {
    /// The tables that may lose rows, which are those with a condition and all below them, and the relationships into those.
    pub(super) fn narrowed(&self, source: &dyn Source) -> (BTreeSet<usize>, Vec<Relationship<'a>>) {
        let is_filtered = |&table: &usize| self.has_rows(table) && !self.relations[table].conditions.is_empty();
        let mut narrowed = BTreeSet::from_iter(self.tables.iter().copied().filter(is_filtered));
        let mut all = if narrowed.is_empty() { Vec::new() } else { self.relationships(source) };
        while let Some(next) = all.iter().find(|it| narrowed.contains(&it.parent.0) && !narrowed.contains(&it.child.0))
        {
            narrowed.insert(next.child.0);
        }
        all.retain(|it| narrowed.contains(&it.parent.0));
        (narrowed, all)
    }
}
