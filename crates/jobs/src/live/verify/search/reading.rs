//! Reads many relations within a budget of cells and of time, each as the first of its readers that can.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use bokashi_access::Path;
use bokashi_connector::prober::{AccessProber, Answer, Asker, Extract, Part, Values};
use bokashi_policy::Problem;

/// At first, each relation gives so small a share of the most rows.
const FIRST_SHARE: u32 = 100;
/// One query may take so small a share of the time.
const QUERY_SHARE: u32 = 10;

/// Some columns of a relation.
pub struct Wanted<'a> {
    pub relation: usize,
    pub columns: Vec<usize>,
    /// Who may be able to read them, and where. `None` is the connected role.
    pub ways: VecDeque<(Option<Asker<'a>>, &'a Path)>,
}

#[derive(Clone, PartialEq)]
pub enum Outcome {
    Whole,
    /// It has more rows than were read.
    Sampled,
    /// Only its first rows were read, for lack of time.
    Hurried,
    /// Those who were to read it get nothing of it.
    Closed,
    Unread(String),
}

pub struct Reading<'a> {
    pub prober: &'a dyn AccessProber,
    /// The most of a relation's first rows.
    pub rows: u32,
    pub time: Duration,
    pub started: Instant,
}

const OUT_OF_TIME: &str = "the search ran out of time; raise `--search-time`";

impl Reading<'_> {
    /// `cells` are shared among the large relations. `take` gets each one's cells by column, and again if more are read.
    pub fn read(
        &self,
        wanted: &mut [Wanted],
        cells: u64,
        take: &mut dyn FnMut(usize, &Wanted, Vec<Values>),
    ) -> Result<Vec<Outcome>, Problem> {
        let few = self.rows.div_ceil(FIRST_SHARE);
        let mut outcomes = self.first_rows(wanted, few, take)?;
        let large = Vec::from_iter((0..wanted.len()).filter(|&at| outcomes[at] == Outcome::Sampled));
        let columns: usize = large.iter().map(|&at| wanted[at].columns.len()).sum();
        let rows = u32::try_from(cells / columns.max(1) as u64).unwrap_or(u32::MAX).clamp(few, self.rows);
        for at in large {
            outcomes[at] = match self.more_rows(&wanted[at], rows)? {
                Some((columns, outcome)) => {
                    take(at, &wanted[at], columns);
                    outcome
                }
                None => Outcome::Hurried,
            };
        }
        Ok(outcomes)
    }

    /// `None` once the time is up.
    fn limit(&self) -> Option<Duration> {
        Some(self.time.checked_sub(self.started.elapsed())?.min(self.time / QUERY_SHARE))
    }

    fn first_rows(
        &self,
        wanted: &mut [Wanted],
        rows: u32,
        take: &mut dyn FnMut(usize, &Wanted, Vec<Values>),
    ) -> Result<Vec<Outcome>, Problem> {
        let unread = Outcome::Unread("the connected role may not assume any role that reads it".into());
        let mut outcomes = vec![unread; wanted.len()];
        let mut queues: BTreeMap<Option<Asker>, Vec<usize>> = BTreeMap::new();
        for (at, it) in wanted.iter().enumerate() {
            it.ways.front().into_iter().for_each(|(asker, _)| queues.entry(*asker).or_default().push(at));
        }
        while let Some((asker, mut queue)) = queues.pop_first() {
            let Some(limit) = self.limit() else {
                queue.into_iter().for_each(|at| outcomes[at] = Outcome::Unread(OUT_OF_TIME.into()));
                continue;
            };
            let extracts = Vec::from_iter(queue.iter().filter_map(|&at| wanted[at].extract(Part::First, rows)));
            let answers = match self.prober.extract(asker, &extracts, limit)? {
                Some(answers) => Vec::from_iter(answers.into_iter().map(Some)),
                None => queue.iter().map(|_| None).collect(),
            };
            let later = queue.split_off(answers.len());
            queues.extend((!later.is_empty()).then_some((asker, later)));
            for (at, answer) in queue.into_iter().zip(answers) {
                match answer {
                    Some(Answer::Rows(columns)) => {
                        let columns = Vec::from_iter(columns.into_iter().flatten());
                        outcomes[at] = if is_full(&columns, rows) { Outcome::Sampled } else { Outcome::Whole };
                        take(at, &wanted[at], columns);
                        continue;
                    }
                    Some(Answer::TooSlow) => {
                        outcomes[at] = Outcome::Unread("its first rows took too long; raise `--search-time`".into());
                        continue;
                    }
                    Some(Answer::Denied) if asker.is_some() => outcomes[at] = Outcome::Closed,
                    Some(Answer::Missing) => outcomes[at] = Outcome::Closed,
                    Some(Answer::Unpopulated) => {
                        outcomes[at] = Outcome::Whole;
                        continue;
                    }
                    Some(Answer::Failed(reason) | Answer::Unasked(reason)) => outcomes[at] = Outcome::Unread(reason),
                    _ => {}
                }
                wanted[at].ways.pop_front();
                wanted[at].ways.front().into_iter().for_each(|(next, _)| queues.entry(*next).or_default().push(at));
            }
        }
        Ok(outcomes)
    }

    /// If these are not all, half as many follow from all over a table, and from its end, where new rows go.
    fn more_rows(&self, wanted: &Wanted, rows: u32) -> Result<Option<(Vec<Values>, Outcome)>, Problem> {
        let part = |part, rows| -> Result<Option<Vec<Values>>, Problem> {
            let (Some((asker, _)), Some(extract), Some(limit)) =
                (wanted.ways.front(), wanted.extract(part, rows), self.limit())
            else {
                return Ok(None);
            };
            Ok(match self.prober.extract(*asker, &[extract], limit)?.and_then(|mut answers| answers.pop()) {
                Some(Answer::Rows(columns)) => Some(columns.into_iter().flatten().collect()),
                _ => None,
            })
        };
        let Some(mut columns) = part(Part::First, rows)? else { return Ok(None) };
        if !is_full(&columns, rows) {
            return Ok(Some((columns, Outcome::Whole)));
        }
        for more in [part(Part::Scattered, rows.div_ceil(2))?, part(Part::Last, rows.div_ceil(2))?] {
            columns.iter_mut().zip(more.into_iter().flatten()).for_each(|(all, more)| all.extend(more));
        }
        Ok(Some((columns, Outcome::Sampled)))
    }
}

/// Whether the relation may have further rows.
fn is_full(columns: &[Values], rows: u32) -> bool {
    let bytes: usize = columns.iter().flatten().flatten().map(String::len).sum();
    columns.first().is_some_and(|cells| cells.len() >= rows as usize) || bytes >= Extract::BYTES
}

impl Wanted<'_> {
    fn extract(&self, part: Part, rows: u32) -> Option<Extract<'_>> {
        Some(Extract { relation: self.relation, path: self.ways.front()?.1, columns: &self.columns, part, rows })
    }
}
