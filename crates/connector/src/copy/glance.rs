//! A look at some rows, and at the names, of what a copy would leave readable.

use std::convert::Infallible;
use std::sync::Mutex;

use bokashi_mask::{Cells, Mask, Type};
use bokashi_policy::{Class, Code, ColumnId, Mention, Problem, listed};
use bokashi_scan::{Needles, are_personal, assess_table, holds_address};

use super::CopyPlan;
use crate::rows::{Batch, extend, row_count};
use crate::sample::{RowChoice, RowRequest, SampledColumn, beginning};
use crate::{Source, Survey, locked, parallel};

/// So many rows of each table are looked at before any is copied.
pub const GLANCE: u64 = 1000;

/// What is certainly personal stops the copy. So does what is likely, if only a wildcard clears it.
pub(super) fn doubts(plan: &CopyPlan, source: &dyn Source) -> Result<Vec<Problem>, Problem> {
    let (catalog, classification) = (&plan.survey.catalog, &plan.survey.classification);
    let requests =
        Vec::from_iter(plan.tables.iter().filter(|&&it| plan.has_rows(it)).map(|&it| request(plan, source, it)));
    if !requests.iter().any(|it| it.columns.iter().any(|&column| watch_of(plan, it.table, column).is_some())) {
        return Ok(Vec::new());
    }
    let rows = Vec::from_iter(requests.iter().map(|_| Mutex::new(Batch::new())));
    let samples = source.sample(&requests, &|at, batch| {
        let mut kept = locked(&rows[at]);
        let room = (GLANCE as usize).saturating_sub(row_count(&kept));
        let cut = |cells: &Cells| cells.iter().take(room).map(|cell| cell.map(beginning)).collect();
        extend(&mut kept, &Batch::from_iter(batch.iter().map(cut)));
        Ok(())
    })?;
    let rows = Vec::from_iter(rows.iter().map(|it| std::mem::take(&mut *locked(it))));
    let cells = || {
        let columns = requests.iter().zip(&rows).zip(&samples);
        columns.flat_map(|((request, batch), sampled)| {
            let id = |column| ColumnId { table: request.table, column };
            request.columns.iter().zip(batch).map(move |(&at, cells)| (id(at), &sampled[at], cells))
        })
    };
    let tagged = Vec::from_iter(cells().filter(|(id, ..)| is_masked(plan, id.table, id.column)).enumerate());
    let mut needles = Needles::default();
    let parts = on_all_cores(&tagged, |&(source, (id, sampled, cells))| {
        let mut part = needles.sibling();
        part.set(source, cells.iter().flatten(), plan.survey.nature(id, sampled));
        part
    });
    parts.into_iter().for_each(|part| needles.absorb(part));
    let index = needles.index();
    let watched = Vec::from_iter(cells().filter(|(id, ..)| watch_of(plan, id.table, id.column).is_some()));
    let found = on_all_cores(&watched, |(.., cells)| index.sources_in(cells.iter().flatten()));
    let (mut problems, mut certain) = (Vec::new(), Vec::new());
    for ((id, sampled, _), found) in watched.into_iter().zip(found) {
        let Some(watch) = watch_of(plan, id.table, id.column) else { continue };
        let copied = || {
            let (source, _) = found.into_iter().max_by_key(|(_, count)| *count)?;
            let (_, (source, ..)) = tagged[source];
            (!classification.exceptions.contains(&id)).then(|| format!("values of `{}`", catalog.describe(source)))
        };
        // A sample can hold too few numbers to tell check digits from chance, where all the rows will.
        let is_watched =
            plan.survey.infos[id.table].is_watched && !plan.is_dry && !matches!(sampled.ty, Type::Decimal(_));
        let shape =
            if is_watched && sampled.filled >= GLANCE { sampled.evidence.so_far() } else { sampled.evidence.in_all() };
        if let Some(what) = shape.map(|kind| kind.plural().into()).or_else(copied) {
            problems.push(watch.problem(&what));
            certain.push(id);
        }
    }
    let tables = requests.iter().map(|it| it.table).zip(&samples);
    Ok([problems, likely(plan, tables, &certain)].concat())
}

fn on_all_cores<J: Sync, T: Send>(jobs: &[J], work: impl Fn(&J) -> T + Sync) -> Vec<T> {
    let Ok(results) = parallel::map(jobs, parallel::cores(), |job| Ok::<_, Infallible>(work(job)));
    results
}

fn watch_of<'a>(plan: &'a CopyPlan, table: usize, column: usize) -> Option<&'a crate::Watch> {
    plan.relations[table].column_masks[column].watch.as_deref()
}

fn is_masked(plan: &CopyPlan, table: usize, column: usize) -> bool {
    !plan.relations[table].column_masks[column].mask.branches().contains(&Mask::Keep)
}

/// Raw values do not leave a warehouse for this, so there only clear columns are read.
fn request(plan: &CopyPlan, source: &dyn Source, table: usize) -> RowRequest {
    let is_wanted = |(at, column): &(usize, SampledColumn)| {
        let is_raw_here = source.capabilities().is_local && is_masked(plan, table, *at);
        let may_tell = column.is_worth_reading() && !matches!(column.ty, Type::Timestamp | Type::TimestampTz);
        may_tell && !column.is_generated && (is_raw_here || watch_of(plan, table, *at).is_some())
    };
    let columns = source.columns(table).into_iter().enumerate().filter(is_wanted).map(|(at, _)| at).collect();
    let rows =
        if plan.survey.infos[table].is_sequential { RowChoice::First(GLANCE) } else { RowChoice::Spread(GLANCE) };
    RowRequest::new(table, columns, rows)
}

fn likely<'a>(
    plan: &CopyPlan,
    samples: impl Iterator<Item = (usize, &'a Vec<SampledColumn>)>,
    certain: &[ColumnId],
) -> Vec<Problem> {
    let (catalog, classification) = (&plan.survey.catalog, &plan.survey.classification);
    let (mut unreviewed, mut reviewed) = (Vec::new(), Vec::new());
    let is_clear = |table, column| classification.of(ColumnId { table, column }) == Class::Clear;
    let samples = Vec::from_iter(samples.filter(|(table, _)| plan.classes(*table).contains(&Class::Clear)));
    let findings = on_all_cores(&samples, |&(table, columns)| {
        let subjects = columns
            .iter()
            .enumerate()
            .map(|(at, it)| (it.name.as_str(), &it.ty, if is_clear(table, at) { &it.values[..] } else { &[] }));
        assess_table(catalog.tables[table].name.table.as_str(), subjects)
    });
    for ((table, columns), findings) in samples.into_iter().zip(findings) {
        for (column, (sampled, finding)) in columns.iter().zip(findings).enumerate() {
            let id = ColumnId { table, column };
            if sampled.is_generated || certain.contains(&id) || !is_clear(table, column) {
                continue;
            } else if classification.cleared_by_wildcard.contains(&id) && are_personal(&sampled.values) {
                unreviewed.push(catalog.describe(id));
            } else if finding.is_some_and(|it| it.is_sure()) {
                reviewed.push(catalog.describe(id));
            }
        }
    }
    let error = Code::LooksPersonal
        .error(format!("only a wildcard clears these, and they hold personal data: {}", listed(&unreviewed)))
        .help("give each a tag; if it is not personal, give it one whose mask is `keep`");
    let warning = Code::LooksPersonal
        .warning(format!("copied as clear, yet look personal: {}", listed(&reviewed)))
        .help("`bokashi scan` says why");
    let found = [(unreviewed, error), (reviewed, warning)].into_iter().filter(|(names, _)| !names.is_empty());
    found.map(|(_, problem)| problem).collect()
}

/// No mask reaches a name, as of a pivoted column or of a folder for each customer.
pub(super) fn address_in_names(survey: &Survey, table: usize) -> Option<Problem> {
    let path = survey.infos[table].file.iter().flat_map(|file| &file.names_in_path).map(String::as_str);
    let (policy, table) = (survey.policy, &survey.catalog.tables[table]);
    let mut names = path.chain(table.name.schema.iter().chain([&table.name.table]).map(|name| name.as_str()));
    let is_unreviewed = |column| policy.mention(&table.name, column) != Mention::Exact;
    let column = table.columns.iter().position(|it| holds_address(it.as_str()) && is_unreviewed(it));
    let (place, help) = match column {
        _ if names.any(holds_address) => (
            "the name of a table, or of its folder or schema,".into(),
            "rename it (a folder `mail=…` is a column, and can be masked), or leave it out with `--only`",
        ),
        Some(column) => (
            format!("the name of column {} of `{}`", column + 1, table.name),
            "rename it, or name it exactly in a rule",
        ),
        None => return None,
    };
    Some(Code::PersonalName.error(format!("{place} holds an email address, which the copy would repeat")).help(help))
}
