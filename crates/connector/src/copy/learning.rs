//! Teaches `scrub` the source's masked values, each with what its own column's mask gives.
//!
//! It learns from every row of every table. People whom a subset or `--only` leaves out are still mentioned in the text.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use bokashi_mask::{Cells, Mask, Recognizers, Redactor, Type};
use bokashi_policy::{Class, Code, Problem, listed};
use bokashi_scan::prose::{Full, Lexicon, Masked, Origin, Prose, Teacher};
use bokashi_scan::{Kind, NamePart, assess_table, kind_named};

use super::preview::Preview;
use super::{CopyPlan, GLANCE, OpenModel};
use crate::array::elements_of;
use crate::rows::Batch;
use crate::sample::{RowChoice, RowRequest, SampledColumn};
use crate::{ColumnMask, Source, TableKind, locked};

/// The columns whose values are learnt, by table. It is `None` if nothing is scrubbed.
pub(super) struct Syllabus(Option<Vec<RowRequest>>);

struct Column {
    /// In its request.
    position: usize,
    origin: Origin,
    ty: Type,
    /// `None` if its mask does not run here.
    preview: Option<Preview>,
}

/// Raw values and their masks.
struct Values<'a> {
    raw: Vec<Option<Cow<'a, str>>>,
    masked: Cells,
}

/// What its fake, its tag or its own name says. A tag such as `pii` says least.
fn named_kind(mask: &Mask, column: &str, tag: Option<&str>) -> Option<Kind> {
    let fake =
        mask.branches().iter().find_map(|it| if let Mask::Fake { kind, .. } = it { kind.get(3..) } else { None });
    let names = [fake, Some(column), tag].into_iter().flatten().filter(|_| fake != Some("company"));
    names.filter_map(kind_named).min_by_key(|it| [Kind::FreeText, Kind::Sensitive].contains(it))
}

fn name_part(column: &str) -> Option<NamePart> {
    NamePart::of(column).filter(|_| !["middle", "maiden"].iter().any(|it| column.to_lowercase().contains(it)))
}

/// How `scrub` reads a column, if its mask or its names alone show that it holds people's names.
pub fn origin_of_names(mask: &Mask, column: &str, tag: Option<&str>) -> Option<Origin> {
    let kind = named_kind(mask, column, tag);
    (kind == Some(Kind::Name)).then(|| Origin { kind, part: name_part(column), is_unclassified: false })
}

fn too_many(_: Full) -> Problem {
    Code::TooLarge
        .error("`scrub` cannot hold this source's masked values, whose replacements pass 4 GB")
        .help("give the text `redact`, or a `fake`")
}

impl Syllabus {
    /// Refuses a role that cannot read all that `scrub` must know.
    pub fn of(plan: &CopyPlan, source: &dyn Source) -> Result<Syllabus, Problem> {
        let survey = &plan.survey;
        if !plan.relations.iter().filter(|it| it.is_read).flat_map(|it| &it.column_masks).any(|it| it.mask.scrubs()) {
            return Ok(Syllabus(None));
        }
        let request = |table: usize| {
            let teaches = |(at, column): &(usize, SampledColumn)| {
                let how = &plan.relations[table].column_masks[*at];
                let is_hidden = how.mask.without_scrub().branches().iter().any(|it| *it != Mask::Keep);
                // Under `unclassified: error`, such a column is in a table that is left out, and nobody has looked at it.
                let has_rule = plan.classes(table)[*at] != Class::Unclassified
                    || survey.policy.unclassified == bokashi_policy::Unclassified::Nullify;
                how.is_secret && is_hidden && has_rule && column.is_worth_reading() && !column.is_generated
            };
            let columns = Vec::from_iter(source.columns(table).into_iter().enumerate().filter(teaches).map(|it| it.0));
            (!columns.is_empty()).then(|| RowRequest::new(table, columns, RowChoice::All))
        };
        let tables = (0..survey.infos.len()).filter(|&at| survey.infos[at].kind == TableKind::Table);
        let requests = Vec::from_iter(tables.filter_map(request));
        let tables = Vec::from_iter(requests.iter().map(|it| it.table));
        let closed =
            listed(tables.iter().filter(|&&it| survey.infos[it].is_closed).map(|&it| &survey.catalog.tables[it].name));
        if !closed.is_empty() {
            return Err(Code::PermissionDenied
                .error(format!("`scrub` must know every tagged value, and this role may not read all of {closed}"))
                .help("let it read them, even if they are not copied; or give the text `redact`"));
        }
        source.require_whole_view(&tables).map(|()| Syllabus(Some(requests)))
    }

    pub fn needs_key(&self, plan: &CopyPlan) -> bool {
        let is_keyed =
            |it: &RowRequest| it.columns.iter().any(|&at| plan.relations[it.table].column_masks[at].mask.is_keyed());
        self.0.iter().flatten().any(is_keyed)
    }

    /// Gives the plan's masks what they need to run. A dry run opens their models, but reads no rows for it.
    pub fn teach(self, plan: &mut CopyPlan, source: &dyn Source, open: OpenModel) -> Result<(), Problem> {
        let Some(requests) = self.0 else { return Ok(()) };
        let (read, mut models) = (plan.relations.iter().filter(|it| it.is_read), Recognizers::new());
        for name in BTreeSet::from_iter(read.flat_map(|it| &it.column_masks).flat_map(|it| it.mask.models())) {
            models.insert(name.into(), open(name)?);
        }
        let lexicon = if plan.is_dry { Lexicon::default() } else { learn(plan, source, requests)? };
        let prose: Arc<dyn Redactor> = Arc::new(Prose::new(lexicon).map_err(too_many)?);
        plan.relations.iter_mut().flat_map(|it| &mut it.column_masks).for_each(|it| it.mask.equip(&prose, &models));
        Ok(())
    }
}

fn learn(plan: &CopyPlan, source: &dyn Source, mut requests: Vec<RowRequest>) -> Result<Lexicon, Problem> {
    let first_rows =
        Vec::from_iter(requests.iter().map(|it| RowRequest { rows: RowChoice::First(GLANCE), ..it.clone() }));
    let samples = source.sample(&first_rows, &|_, _| Ok(()))?;
    let tables =
        Vec::from_iter(requests.iter_mut().zip(samples).map(|(request, it)| columns(plan, source, request, &it)));
    let lexicon = Mutex::new(Lexicon::default());
    source.read_open(&requests, &|at, batch| {
        let mut teacher = Teacher::default();
        let values = Vec::from_iter(tables[at].iter().map(|it| it.values(&batch)));
        for (column, values) in tables[at].iter().zip(&values) {
            values.iter().flatten().for_each(|value| teacher.teach(column.origin, value));
        }
        let halves = |part| {
            let is_half = move |it: &Column| it.origin.part == Some(part) && !matches!(it.ty, Type::Array(_));
            tables[at].iter().zip(&values).filter(move |(column, _)| is_half(column)).map(|(_, values)| values)
        };
        for (given, family) in halves(NamePart::Given).zip(halves(NamePart::Family)) {
            let names = given.iter().zip(family.iter()).filter_map(|(given, family)| given.zip(family));
            names.for_each(|(given, family)| teacher.teach_pair(given, family));
        }
        locked(&lexicon).learn(&teacher.lesson).map_err(too_many)
    })?;
    Ok(std::mem::take(&mut *locked(&lexicon)))
}

/// Adds the other columns that their masks read to the request.
fn columns(plan: &CopyPlan, source: &dyn Source, request: &mut RowRequest, sampled: &[SampledColumn]) -> Vec<Column> {
    let (table, policy) = (request.table, plan.survey.policy);
    let subjects = sampled.iter().map(|it| (it.name.as_str(), &it.ty, &it.values[..]));
    let findings = assess_table(plan.survey.catalog.tables[table].name.table.as_str(), subjects);
    let own = request.columns.clone();
    let column = |(position, at): (usize, usize)| {
        let (how, name, class) =
            (&plan.relations[table].column_masks[at], sampled[at].name.as_str(), plan.classes(table)[at]);
        let named = named_kind(&how.mask, name, class.tag().and_then(|_| policy.label(class)));
        let found = findings[at].as_ref().filter(|it| it.is_sure()).map(|it| it.kind);
        let kind = named.filter(|it| *it != Kind::FreeText).or(found).or(named);
        let part = name_part(name).filter(|_| kind == Some(Kind::Name));
        let how = ColumnMask { mask: how.mask.without_scrub(), ..how.clone() };
        Column {
            position,
            origin: Origin { kind, part, is_unclassified: class == Class::Unclassified },
            ty: sampled[at].ty.clone(),
            preview: Preview::new(source, (request, at), how, &plan.key).ok(),
        }
    };
    own.into_iter().enumerate().map(column).collect()
}

impl Column {
    /// One for each row, or for each element of an array.
    fn values<'a>(&self, batch: &'a Batch) -> Values<'a> {
        let (by, mut raw, mut rows) =
            (self.preview.as_ref().map(|it| it.by(batch)).unwrap_or_default(), Vec::new(), Vec::new());
        for (row, cell) in batch[self.position].iter().enumerate() {
            match (&self.ty, cell) {
                (Type::Array(_), Some(array)) if array.ends_with('}') => raw.extend(elements_of(array)),
                // PostgreSQL adds a mask's length where it casts an address to text.
                (Type::Other(_), Some(cell)) => raw.push(Some(cell.strip_suffix("/32").unwrap_or(cell).into())),
                _ => raw.push(cell.map(Cow::from)),
            }
            rows.resize(raw.len(), row);
        }
        let cells = Vec::from_iter(raw.iter().map(Option::as_deref));
        let by = Vec::from_iter(rows.iter().filter(|_| by.iter().len() > 0).map(|&row| by.get(row)));
        let mask = |cells, by| self.preview.as_ref()?.mask(cells, by).ok();
        // A value that its mask cannot read is learnt all the same.
        let masked = mask(&cells, &by).unwrap_or_else(|| {
            let mut masked = Cells::default();
            for at in 0..cells.len() {
                masked
                    .push(mask(&cells[at..=at], by.get(at..=at).unwrap_or_default()).as_ref().and_then(|it| it.get(0)));
            }
            masked
        });
        Values { raw, masked }
    }
}

impl Values<'_> {
    fn iter(&self) -> impl Iterator<Item = Option<Masked<'_>>> {
        self.raw.iter().zip(self.masked.iter()).map(|(raw, masked)| Some((raw.as_deref()?, masked)))
    }
}
