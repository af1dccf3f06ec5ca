//! Each role's sampled rows must be what the native masks make of the raw ones.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{FindingKind, Kind, Model, Path};
use bokashi_connector::ColumnMask;
use bokashi_connector::prober::{Answer, Question, Sample, Values};
use bokashi_policy::{Problem, Tier, listed};

use super::logins::RoleCombination;
use super::rows::Filters;
use super::tally::Gap;
use super::{Tally, Verifier};
use crate::Problems;
use crate::live::access_plan::columns;

/// So many rows are searched for a value of a masked column that the first sample left blank.
const SEARCHED: u64 = 1_000_000;

const UNREADABLE: &str = "the connected role may not read its raw rows";

pub struct Samples<'a> {
    model: &'a Model<'a>,
    mixes: &'a [RoleCombination<'a>],
    filters: &'a Filters<'a>,
    drawn: BTreeMap<Sample<'a>, Drawn<'a>>,
}

/// As whom a sample is read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Viewer<'a> {
    Role(usize),
    /// Its name, and the positions of its roles.
    Login(&'a str, &'a [usize]),
}

impl<'a> Viewer<'a> {
    pub fn name(self, model: &'a Model) -> &'a str {
        match self {
            Viewer::Role(role) => &model.roles[role].name,
            Viewer::Login(name, _) => name,
        }
    }

    pub fn role(self) -> Option<usize> {
        if let Viewer::Role(role) = self { Some(role) } else { None }
    }

    pub fn roles(&self) -> &[usize] {
        match self {
            Viewer::Role(role) => std::slice::from_ref(role),
            Viewer::Login(_, roles) => roles,
        }
    }
}

struct Drawn<'a> {
    view: &'a Path,
    /// By tier, `raw` among them, and then by column.
    expected: BTreeMap<Option<Tier>, Vec<Option<Values>>>,
    /// The columns for which a right answer here counts as proof.
    proves: BTreeSet<usize>,
}

impl<'a> Samples<'a> {
    pub(super) fn draw(
        verifier: &Verifier<'a>,
        (mixes, filters): (&'a [RoleCombination<'a>], &'a Filters<'a>),
        relations: impl Iterator<Item = (usize, &'a Option<Path>)>,
        tally: &mut Tally,
    ) -> Result<Samples<'a>, Problem> {
        let (model, rows) = (verifier.model, verifier.rows);
        let mut samples = Samples { model, mixes, filters, drawn: BTreeMap::new() };
        let first =
            relations.filter_map(|(relation, view)| Some((relation, view.as_ref()?))).flat_map(|(relation, view)| {
                let own = filters
                    .iter()
                    .filter(move |((_, it), _)| *it == relation)
                    .filter_map(|(_, filter)| filter.as_deref());
                let all = move || (0..model.classes[relation].len()).collect();
                own.map(Some)
                    .chain([None])
                    .map(move |filter| (Sample { relation, filter, skip: 0, rows }, (view, all())))
            });
        samples.read(verifier, first.collect(), tally)?;

        let mut blank = Vec::new();
        for (sample, drawn) in samples.drawn.iter_mut().filter(|(sample, _)| sample.filter.is_none()) {
            let is_blank = |column: &usize| {
                let cells = drawn.raw(*column).unwrap_or_default();
                model.is_secret(sample.relation, *column) && cells.iter().flatten().all(String::is_empty)
            };
            let columns: Vec<usize> = drawn.proves.iter().copied().filter(is_blank).collect();
            drawn.proves.retain(|column| !columns.contains(column));
            blank.extend(columns.into_iter().map(|column| (sample.relation, column, drawn.view)));
        }
        let search = |&(relation, column, _)| Question::FirstValue { relation, column, within: SEARCHED };
        let positions = verifier.prober.ask(None, &Vec::from_iter(blank.iter().map(search)))?.unwrap_or_default();
        let mut further: BTreeMap<Sample<'a>, (&Path, BTreeSet<usize>)> = BTreeMap::new();
        for ((relation, column, view), answer) in blank.into_iter().zip(positions) {
            let (gap, reason) = match answer {
                Answer::Position(Some(SEARCHED)) => {
                    (Gap::Partial, "its first million rows have no value to compare".into())
                }
                Answer::Position(Some(skip)) => {
                    further
                        .entry(Sample { relation, filter: None, skip, rows })
                        .or_insert((view, BTreeSet::new()))
                        .1
                        .insert(column);
                    continue;
                }
                Answer::Position(None) | Answer::Unpopulated => (Gap::Nothing, "it has no value".into()),
                Answer::Failed(reason) | Answer::Unasked(reason) => (Gap::Unseen, reason),
                _ => (Gap::Unseen, UNREADABLE.into()),
            };
            samples.skip(gap, relation, Some(column), &reason, tally);
        }
        samples.read(verifier, further, tally)?;
        Ok(samples)
    }

    fn read(
        &mut self,
        verifier: &Verifier,
        wanted: BTreeMap<Sample<'a>, (&'a Path, BTreeSet<usize>)>,
        tally: &mut Tally,
    ) -> Result<(), Problem> {
        let (model, mixes) = (self.model, self.mixes);
        let tiers = |relation| -> BTreeSet<Option<Tier>> {
            let mixed = mixes.iter().filter(|_| model.has_personal_data(relation) || model.is_filtered(relation));
            let mixed = mixed.flat_map(|mix| tiers_of(model, mix.roles, relation));
            let own = readers(model, relation).flat_map(|role| tiers_of(model, &[role], relation));
            own.chain(mixed).chain([Some(Tier::RAW)]).collect()
        };
        let requests = wanted.keys().flat_map(|sample| {
            tiers(sample.relation).into_iter().map(|tier| (*sample, column_masks(model, sample.relation, tier)))
        });
        let mut answers = verifier.prober.expect(&Vec::from_iter(requests), verifier.key.as_ref())?.into_iter();
        for (sample, (view, proves)) in wanted {
            let mut drawn = Drawn { view, expected: BTreeMap::new(), proves };
            for (tier, answer) in tiers(sample.relation).into_iter().zip(answers.by_ref()) {
                match answer {
                    Answer::Rows(columns) => drop(drawn.expected.insert(tier, columns)),
                    Answer::Failed(reason) | Answer::Unasked(reason) => {
                        self.skip(Gap::Unseen, sample.relation, None, &reason, tally)
                    }
                    Answer::Unpopulated => self.skip(Gap::Nothing, sample.relation, None, "it is not populated", tally),
                    _ => self.skip(Gap::Unseen, sample.relation, None, UNREADABLE, tally),
                }
            }
            if drawn.rows() == Some(0) && sample.filter.is_none() {
                self.skip(Gap::Nothing, sample.relation, None, "it is empty", tally);
            }
            if drawn.rows().is_none_or(|rows| rows == 0) {
                drawn.proves.clear();
            }
            self.drawn.entry(sample).or_insert(drawn);
        }
        Ok(())
    }

    fn skip(&self, gap: Gap, relation: usize, column: Option<usize>, reason: &str, tally: &mut Tally) {
        if readers(self.model, relation).next().is_some() {
            tally.gap(gap, readers(self.model, relation), self.subject(relation, column), reason);
        }
    }

    fn subject(&self, relation: usize, column: Option<usize>) -> String {
        let path = &self.model.inventory.relations[relation].path;
        let names = &self.model.inventory.catalog.tables[relation].columns;
        column.map_or(path.to_string(), |column| format!("{path}.{}", names[column]))
    }

    pub fn questions(&self, viewer: Viewer<'a>) -> Vec<Question<'a>> {
        let is_asked = |relation: usize| {
            viewer.roles().iter().any(|&role| self.model.can_read(role, relation))
                && (matches!(viewer, Viewer::Role(_))
                    || self.model.has_personal_data(relation)
                    || self.model.is_filtered(relation))
        };
        let is_own = |sample: &Sample| match self.filters.get(&(viewer, sample.relation)) {
            Some(filter) => filter.is_some() && filter.as_deref() == sample.filter,
            None => sample.filter.is_none(),
        };
        let readable = self.drawn.iter().filter(|(sample, _)| is_asked(sample.relation) && is_own(sample));
        readable.map(|(sample, drawn)| Question::Rows(drawn.view, *sample)).collect()
    }

    pub fn judge(&self, viewer: Viewer<'a>, view: &Path, sample: &Sample<'a>, answer: Answer, tally: &mut Tally) {
        let (model, relation) = (self.model, sample.relation);
        let (name, role) = (viewer.name(model), viewer.role());
        let Some(drawn) = self.drawn.get(sample) else { return };
        let tiers = tiers_of(model, viewer.roles(), relation).into_iter().enumerate();
        let expected: Option<Vec<_>> = tiers.map(|(column, tier)| drawn.expected.get(&tier)?.get(column)).collect();
        let (seen, expected) = match (answer, expected) {
            (Answer::Rows(seen), Some(expected)) => (seen, expected),
            (Answer::Rows(_) | Answer::Failed(_), None) | (Answer::Unpopulated, _) => return,
            (Answer::Unasked(reason), _) => return tally.gap(Gap::Unseen, role, self.subject(relation, None), &reason),
            (refusal, _) => {
                let cause = match refusal {
                    Answer::Failed(reason) => reason,
                    Answer::Missing => "it is missing, or lacks a column".into(),
                    _ => "permission is denied".into(),
                };
                return tally.find_for(FindingKind::LostAccess, name, view, format!("cannot read `{view}`: {cause}"));
            }
        };
        let (mut raw, mut wrong, mut proved) = (Vec::new(), Vec::new(), 0);
        for (column, (seen, expected)) in seen.iter().zip(expected).enumerate() {
            let (Some(seen), Some(expected)) = (seen, expected) else {
                let reason = "its masked values cannot be computed here: that needs the key, and no mask of others'";
                tally.gap(Gap::Unseen, role, self.subject(relation, Some(column)), reason);
                continue;
            };
            let unexpected = || seen.iter().filter(|cell| cell.is_some() && !expected.contains(cell));
            if seen == expected || sorted(seen) == sorted(expected) {
                proved += usize::from(drawn.proves.contains(&column));
            } else if unexpected().any(|cell| drawn.raw(column).is_some_and(|raw| raw.contains(cell))) {
                raw.push(column);
            } else {
                wrong.push(column);
            }
        }
        if let Some(role) = role {
            tally.roles[role].allowed += usize::from(sample.skip == 0);
            tally.roles[role].columns += proved;
        }
        let is_view = model.inventory.relations[relation].kind == Kind::View;
        if is_view && wrong.iter().any(|&column| !model.is_secret(relation, column)) {
            tally.gap(
                Gap::Partial,
                role,
                self.subject(relation, None),
                "its rows differ from one query or reader to the next",
            );
            wrong.clear();
        }
        for (kind, columns, what) in [
            (FindingKind::RawValue, raw, "raw values"),
            (FindingKind::WrongValue, wrong, "other values than the policy's"),
        ] {
            let names = listed(columns.iter().map(|&column| &model.inventory.catalog.tables[relation].columns[column]));
            if !names.is_empty() {
                tally.find_for(kind, name, view, format!("sees {what} in {names} of `{view}`"));
            }
        }
    }
}

impl Drawn<'_> {
    fn rows(&self) -> Option<usize> {
        self.expected.get(&Some(Tier::RAW))?.iter().flatten().next().map(Vec::len)
    }

    fn raw(&self, column: usize) -> Option<&[Option<String>]> {
        self.expected.get(&Some(Tier::RAW))?.get(column)?.as_deref()
    }
}

/// By column.
fn tiers_of(model: &Model, roles: &[usize], relation: usize) -> Vec<Option<Tier>> {
    let columns = 0..model.classes[relation].len();
    columns.map(|column| model.tier_of_column(roles, relation, column).map(|(tier, _)| tier)).collect()
}

fn readers(model: &Model, relation: usize) -> impl Iterator<Item = usize> {
    (0..model.roles.len()).filter(move |&role| model.can_read(role, relation))
}

fn column_masks(model: &Model, relation: usize, tier: Option<Tier>) -> Vec<ColumnMask> {
    let untiered =
        |column| ColumnMask::plain(model.mask(relation, column, None).clone(), model.is_secret(relation, column));
    // Whatever does not fit has stopped the job before now.
    tier.and_then(|tier| columns(model, relation, tier).resolve(&mut Problems::default(), Ok))
        .unwrap_or_else(|| (0..model.classes[relation].len()).map(untiered).collect())
}

/// A view may give the same rows in another order.
fn sorted(values: &Values) -> Vec<&Option<String>> {
    let mut cells = Vec::from_iter(values);
    cells.sort_unstable();
    cells
}
