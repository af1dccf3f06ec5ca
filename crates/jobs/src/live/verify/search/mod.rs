//! Looks for the values of tagged columns in all that a masked reader can read.
//!
//! Both sides are read into this process and compared here, so no value is in any statement that a server could log.

mod reading;
mod sources;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use bokashi_access::{FindingKind, Kind, PUBLIC, Path, shown};
use bokashi_connector::prober::Values;
use bokashi_policy::{ColumnId, Problem, Role, Tier, listed};
use bokashi_scan::{Index, Needles};
use reading::{Outcome, Reading, Wanted};
use serde::Serialize;
use sources::Sources;

use super::readers::Reader;
use super::tally::Gap;
use super::{Tally, Verifier};

/// For each of the most rows of one relation, so many cells are read of all the large ones.
const SOURCE_CELLS: u64 = 10;
const SEARCHED_CELLS: u64 = 100;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub rows: u32,
    pub time: Duration,
}

#[derive(Debug, Default, Serialize)]
pub struct SearchReport {
    pub tagged_columns: usize,
    /// Those of theirs that could prove a copy.
    pub values: usize,
    pub relations: usize,
    /// The relations, of either side, that have more rows than were read.
    pub sampled: BTreeSet<String>,
    pub limit_seconds: u64,
}

/// A reader, and for each source whether it may see that anyway.
type Masked<'a> = (&'a Reader<'a>, Vec<bool>);
/// For each of some columns, the sources that it has values of, and how many.
type Hits = Vec<Vec<(usize, usize)>>;

/// What else than its columns decides the rows that a reader gets of a relation.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Viewpoint<'a> {
    Same,
    /// The roles that give it a tier.
    Tiers(Vec<usize>),
    Own(&'a str),
}

fn cells(column: &Values) -> impl Iterator<Item = &str> {
    column.iter().flatten().map(String::as_str)
}

impl<'a> Verifier<'a> {
    pub(super) fn search(&self, limits: Limits, tally: &mut Tally) -> Result<SearchReport, Problem> {
        let sources = Sources::of(self.model, self.observed);
        let mut report = SearchReport { limit_seconds: limits.time.as_secs(), ..SearchReport::default() };
        let masked = self.readers.all.iter().map(|reader| (reader, sources.open_to(reader)));
        let masked: Vec<Masked> = masked.filter(|(_, open)| open.contains(&false)).collect();
        let views = Vec::from_iter((0..self.model.classes.len()).map(|it| self.model.view_of(it)));
        let (mut wanted, groups): (Vec<_>, Vec<_>) = views
            .iter()
            .enumerate()
            .flat_map(|(relation, view)| self.exposed(relation, view.as_ref(), &masked))
            .unzip();
        if wanted.is_empty() {
            return Ok(report);
        }
        let reading = Reading { prober: self.prober, rows: limits.rows, time: limits.time, started: Instant::now() };
        let index = self.needles(&sources, &reading, &mut report, tally)?;
        (report.tagged_columns, report.values) = (sources.columns.len(), index.count());
        if report.values == 0 {
            return Ok(report);
        }

        let mut hits = vec![Hits::new(); wanted.len()];
        let outcomes = reading.read(&mut wanted, u64::from(limits.rows) * SEARCHED_CELLS, &mut |at, _, columns| {
            // What the first rows have shown stands, whatever further ones dilute it to.
            hits[at].resize(columns.len(), Vec::new());
            hits[at].iter_mut().zip(&columns).for_each(|(found, column)| found.extend(index.sources_in(cells(column))));
        })?;
        let mut leaks: BTreeMap<usize, Vec<(&Reader, String)>> = BTreeMap::new();
        let mut searched = BTreeSet::new();
        for (((wanted, group), hits), outcome) in wanted.iter().zip(groups).zip(hits).zip(outcomes) {
            let roles = group.iter().filter_map(|&at| masked[at].0.role);
            self.note(wanted.relation, &outcome, roles, &mut report, tally);
            searched.extend((!hits.is_empty()).then_some(wanted.relation));
            let leaked =
                group.iter().filter_map(|&at| Some((masked[at].0, self.leak(wanted, &hits, &sources, &masked[at].1)?)));
            leaks.entry(wanted.relation).or_default().extend(leaked);
        }
        report.relations = searched.len();
        for (relation, leaks) in leaks {
            // Whoever has it only through another of these is mended with that one.
            let is_through =
                |it: &Reader| leaks.iter().any(|(other, _)| other.name != it.name && it.held.contains(other.name));
            for (reader, what) in leaks.iter().filter(|(reader, _)| !is_through(reader)) {
                let path = &self.model.inventory.relations[relation].path;
                tally.find_for(
                    FindingKind::CopiedValue,
                    shown(reader.name),
                    path,
                    format!("can read {what} of `{path}`"),
                );
            }
        }
        Ok(report)
    }

    fn needles(
        &self,
        sources: &Sources,
        reading: &Reading,
        report: &mut SearchReport,
        tally: &mut Tally,
    ) -> Result<Index, Problem> {
        let (mut needles, mut wanted) = (Needles::default(), sources.wanted(&self.readers.operator, &self.readers.all));
        let outcomes =
            reading.read(&mut wanted, u64::from(reading.rows) * SOURCE_CELLS, &mut |_, wanted, columns| {
                for (&column, values) in wanted.columns.iter().zip(&columns) {
                    let id = ColumnId { table: wanted.relation, column };
                    needles.set(sources.columns.partition_point(|it| *it < id), cells(values), sources.nature(id));
                }
            })?;
        for (wanted, outcome) in wanted.iter().zip(outcomes) {
            let outcome = match outcome {
                Outcome::Closed | Outcome::Unread(_) if wanted.ways.is_empty() => Outcome::Unread(format!(
                    "`{}` cannot read its raw values, and so cannot look for them elsewhere",
                    self.observed.operator
                )),
                outcome => outcome,
            };
            self.note(wanted.relation, &outcome, [], report, tally);
        }
        Ok(needles.index())
    }

    fn note(
        &self,
        relation: usize,
        outcome: &Outcome,
        roles: impl IntoIterator<Item = usize>,
        report: &mut SearchReport,
        tally: &mut Tally,
    ) {
        let path = &self.model.inventory.relations[relation].path;
        match outcome {
            Outcome::Whole | Outcome::Closed => {}
            Outcome::Sampled => report.sampled.extend([path.to_string()]),
            Outcome::Hurried => tally.gap(Gap::Partial, roles, path, "the search had time only for its first rows"),
            Outcome::Unread(reason) => tally.gap(Gap::Unseen, roles, path, reason),
        }
    }

    /// The relation's columns that readers get as they are, each time with the positions of those who get the same rows.
    /// The samples and the audit answer for the personal ones.
    fn exposed<'v>(
        &'v self,
        relation: usize,
        view: Option<&'v Path>,
        masked: &[Masked<'v>],
    ) -> Vec<(Wanted<'v>, Vec<usize>)> {
        let (model, described) = (self.model, &self.model.inventory.relations[relation]);
        let (names, covered) =
            (&model.inventory.catalog.tables[relation].columns, self.observed.covered.get(&described.path));
        let is_meant = |column| {
            model
                .classification
                .as_ref()
                .is_some_and(|it| it.exceptions.contains(&ColumnId { table: relation, column }))
        };
        let plain =
            Vec::from_iter((0..names.len()).filter(|&it| !model.classes[relation][it].is_personal() && !is_meant(it)));
        let has_masks = plain.iter().any(|&it| covered.is_some_and(|covered| covered.contains_key(names[it].as_str())));
        let doors = Vec::from_iter(
            [Some(&described.path), view].into_iter().flatten().map(|path| (path, self.readers.door(path))),
        );

        let mut groups = BTreeMap::<_, (VecDeque<_>, Vec<usize>)>::new();
        for (at, (reader, _)) in masked.iter().enumerate() {
            let open = doors.iter().map(|(path, door)| (*path, door, door.columns(&reader.held, &plain, names)));
            let Some((path, door, columns)) = open.rev().max_by_key(|it| it.2.len()).filter(|it| !it.2.is_empty())
            else {
                continue;
            };
            let viewpoint = match () {
                () if described.checks_reader && reader.name == PUBLIC => continue,
                () if described.checks_reader => Viewpoint::Own(reader.name),
                () if described.kind == Kind::View || has_masks => Viewpoint::Tiers(self.tier_givers(reader)),
                () => Viewpoint::Same,
            };
            // A stored table is the same for all, unless masks sit on it.
            let is_any = viewpoint == Viewpoint::Same && !model.setting.platform.masks_in_place;
            let (ways, readers) = groups.entry((columns.clone(), viewpoint)).or_default();
            ways.extend((is_any && readers.is_empty()).then_some((None, &described.path)));
            let able =
                self.readers.stand_ins(reader).filter(|it| it.asker.is_some() && !ways.contains(&(it.asker, path)));
            let able = Vec::from_iter(able.filter(|it| door.columns(&it.inherited, &columns, names) == columns));
            ways.extend(able.into_iter().map(|it| (it.asker, path)));
            readers.push(at);
        }
        groups
            .into_iter()
            .map(|((columns, _), (ways, readers))| (Wanted { relation, columns, ways }, readers))
            .collect()
    }

    /// Readers with the same of these get the same of a view, as far as raw values go.
    fn tier_givers(&self, reader: &Reader) -> Vec<usize> {
        let gives_raw = |it: &Role| it.tier == Some(Tier::RAW) || !it.sees.is_empty();
        reader.roles.iter().copied().filter(|&role| gives_raw(self.model.roles[role].rules)).collect()
    }

    /// In words, what a reader finds there that it may not see.
    fn leak(&self, wanted: &Wanted, hits: &Hits, sources: &Sources, is_open: &[bool]) -> Option<String> {
        let (catalog, mut columns, mut origins) = (&self.model.inventory.catalog, Vec::new(), BTreeSet::new());
        for (&column, found) in wanted.columns.iter().zip(hits) {
            let most = |open: bool| found.iter().rev().filter(|it| is_open[it.0] == open).max_by_key(|it| it.1);
            // The same people may be in a table that it sees raw.
            if let Some((source, _)) = most(false).filter(|closed| most(true).is_none_or(|open| open.1 < closed.1)) {
                columns.push(&catalog.tables[wanted.relation].columns[column]);
                origins.insert(catalog.describe(sources.columns[*source]));
            }
        }
        (!columns.is_empty()).then(|| format!("values of {} in {}", listed(origins), listed(columns)))
    }
}
