//! A look at some rows, and at the names, of what a copy would leave readable.

use std::convert::Infallible;
use std::sync::Mutex;

use bokashi_mask::{Cells, Mask, Type};
use bokashi_policy::{Class, Code, ColumnId, Mention, Problem, listed};
use bokashi_scan::{Nature, Needles, are_personal, assess_table, holds_address};

use super::CopyPlan;
use super::key_names::MaskedKeys;
use crate::rows::{Batch, extend, row_count};
use crate::sample::{RowChoice, RowRequest, SampledColumn, beginning};
use crate::{Problems, Source, Survey, Watch, locked, parallel};

/// So many rows of each table are looked at before any is copied.
pub const GLANCE: u64 = 1000;

/// The clear columns that the glance has spoken of.
#[derive(Default)]
pub(super) struct Impressions {
    pub certain: Vec<ColumnId>,
    pub likely: Vec<ColumnId>,
}

/// So many tables' rows are in memory at once. Of the others, only digests and the clear columns' distinct cells are.
const TABLES_AT_ONCE: usize = 16;

/// Some rows of one table.
struct Look {
    request: RowRequest,
    rows: Batch,
    /// All its columns. Those of an unchanged table have no values, since an earlier copy has judged them.
    columns: Vec<SampledColumn>,
}

/// A column that is copied as it is.
struct Watched<'a> {
    id: ColumnId,
    watch: &'a Watch,
    /// What its values are certain to be, by their form alone.
    shape: Option<&'static str>,
    distinct: Cells,
}

/// Why a clear column looks personal, short of certainty.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    /// Only a wildcard clears it, and its values are personal.
    Unreviewed,
    Reviewed,
}

/// What is certainly personal stops the copy. So does what is likely, if only a wildcard clears it.
pub(super) fn impressions(
    plan: &CopyPlan,
    source: &dyn Source,
    problems: &mut Problems,
) -> Result<Impressions, Problem> {
    let (catalog, classification) = (&plan.survey.catalog, &plan.survey.classification);
    let (needles, mut tagged, mut watched, mut doubts) = (Mutex::default(), Vec::new(), Vec::new(), Vec::new());
    let columns_of =
        |&table: &usize| (0..catalog.tables[table].columns.len()).map(move |column| ColumnId { table, column });
    let copied = plan.tables.iter().filter(|&&it| plan.has_rows(it)).flat_map(columns_of);
    let mut keys = MaskedKeys::named_in(catalog, copied.filter(|id| is_masked(plan, id.table, id.column)));
    for requests in requests(plan, source).chunks(TABLES_AT_ONCE) {
        let looks = look(plan, source, requests)?;
        let columns = Vec::from_iter(looks.iter().flat_map(|Look { request, rows, columns }| {
            let id = |column| ColumnId { table: request.table, column };
            request.columns.iter().zip(rows).map(move |(&at, cells)| (id(at), &columns[at], cells))
        }));
        let masked = columns.iter().filter(|(id, ..)| is_masked(plan, id.table, id.column));
        let sources = masked.map(|&(id, sampled, cells)| {
            tagged.push(id);
            keys.add_sample(id, cells);
            (tagged.len() - 1, cells, plan.survey.nature(id, sampled))
        });
        add_needles(&needles, sources.collect());
        let clear =
            parallel::each(&columns, parallel::cores(), |&(id, sampled, cells)| Watched::of(plan, id, sampled, cells));
        watched.extend(clear.into_iter().flatten());
        doubts.extend(parallel::each(&looks, parallel::cores(), |it| doubts_about(plan, it)).concat());
    }
    let index = std::mem::take(&mut *locked(&needles)).index();
    let sources = parallel::each(&watched, parallel::cores(), |it| {
        index.sources_in(it.distinct.iter().flatten()).into_iter().max_by_key(|(_, count)| *count)
    });
    let mut certain = Vec::new();
    for (Watched { id, watch, shape, distinct }, source) in watched.into_iter().zip(sources) {
        let copied = || {
            let source = source.map(|(at, _)| tagged[at]).or_else(|| keys.repeated_by(catalog, id, &distinct));
            let source = source.filter(|_| !classification.exceptions.contains(&id))?;
            Some(format!("values of `{}`", catalog.describe(source)))
        };
        if let Some(what) = shape.map(String::from).or_else(copied) {
            problems.add(watch.problem(&what));
            certain.push(id);
        }
    }
    doubts.retain(|(id, _)| !certain.contains(id));
    Ok(Impressions { certain, likely: report(plan, &doubts, problems) })
}

/// None if there is nothing to watch, or if an earlier copy has compared these very tables.
fn requests(plan: &CopyPlan, source: &dyn Source) -> Vec<RowRequest> {
    let requests =
        Vec::from_iter(plan.tables.iter().filter(|&&it| plan.has_rows(it)).map(|&it| request(plan, source, it)));
    let company = |it: &RowRequest| plan.unchanged.get(&it.table).map(|it| &it.company);
    let were_compared = requests.iter().all(|it| company(it).is_some() && company(it) == company(&requests[0]));
    let has_watch = |it: &RowRequest| it.columns.iter().any(|&column| watch_of(plan, it.table, column).is_some());
    if were_compared || !requests.iter().any(has_watch) { Vec::new() } else { requests }
}

impl<'a> Watched<'a> {
    fn of(plan: &'a CopyPlan, id: ColumnId, sampled: &SampledColumn, cells: &Cells) -> Option<Watched<'a>> {
        let watch = watch_of(plan, id.table, id.column)?;
        // A sample can hold too few numbers to tell check digits from chance, where all the rows will.
        let is_watched =
            plan.survey.infos[id.table].is_watched && !plan.is_dry && !matches!(sampled.ty, Type::Decimal(_));
        let shape =
            if is_watched && sampled.filled >= GLANCE { sampled.evidence.so_far() } else { sampled.evidence.in_all() };
        let mut values = Vec::from_iter(cells.iter().flatten());
        values.sort_unstable();
        values.dedup();
        let mut distinct = Cells::with_capacity(values.len(), values.iter().map(|it| it.len()).sum());
        values.into_iter().for_each(|value| distinct.push(Some(value)));
        Some(Watched { id, watch, shape: shape.map(|kind| kind.plural()), distinct })
    }
}

/// In the order of the tables. Unchanged ones are read too, since their values may turn up in those that have changed.
fn look(plan: &CopyPlan, source: &dyn Source, requests: &[RowRequest]) -> Result<Vec<Look>, Problem> {
    let (changed, unchanged): (Vec<_>, Vec<_>) =
        requests.iter().cloned().partition(|it| plan.unchanged(it.table).is_none());
    let rows = Vec::from_iter(changed.iter().chain(&unchanged).map(|_| Mutex::new(Batch::new())));
    let keep = |at: usize, batch: Batch| {
        let mut kept = locked(&rows[at]);
        let room = (GLANCE as usize).saturating_sub(row_count(&kept));
        let cut = |cells: &Cells| cells.iter().take(room).map(|cell| cell.map(beginning)).collect();
        extend(&mut kept, &Batch::from_iter(batch.iter().map(cut)));
        Ok(())
    };
    let mut columns = if changed.is_empty() { Vec::new() } else { source.sample(&changed, &keep)? };
    if !unchanged.is_empty() {
        source.read_open(&unchanged, &|at, batch| keep(changed.len() + at, batch))?;
        columns.extend(unchanged.iter().map(|it| source.columns(it.table)));
    }
    let all = changed.into_iter().chain(unchanged).zip(&rows).zip(columns);
    let mut looks = Vec::from_iter(all.map(|((request, rows), columns)| Look {
        request,
        rows: std::mem::take(&mut *locked(rows)),
        columns,
    }));
    looks.sort_by_key(|it| it.request.table);
    Ok(looks)
}

/// Each column comes with its number as a source.
fn add_needles(all: &Mutex<Needles>, columns: Vec<(usize, &Cells, Nature)>) {
    let workers = parallel::cores().min(columns.len());
    let Ok(()) = parallel::drain(columns, workers, |_, columns| {
        let mut own = locked(all).sibling();
        columns.for_each(|(source, cells, nature)| own.set(source, cells.iter().flatten(), nature));
        locked(all).absorb(own);
        Ok::<_, Infallible>(())
    });
}

fn watch_of<'a>(plan: &'a CopyPlan, table: usize, column: usize) -> Option<&'a Watch> {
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

fn doubts_about(plan: &CopyPlan, Look { request, columns, .. }: &Look) -> Vec<(ColumnId, Doubt)> {
    let (table, classes) = (request.table, plan.classes(request.table));
    if plan.unchanged(table).is_some() || !classes.contains(&Class::Clear) {
        return Vec::new();
    }
    let subjects = columns
        .iter()
        .zip(classes)
        .map(|(it, class)| (it.name.as_str(), &it.ty, if *class == Class::Clear { &it.values[..] } else { &[] }));
    let findings = assess_table(plan.survey.catalog.tables[table].name.table.as_str(), subjects);
    let doubts = columns.iter().zip(findings).enumerate().filter_map(|(column, (sampled, finding))| {
        let id = ColumnId { table, column };
        let is_unreviewed = plan.survey.classification.cleared_by_wildcard.contains(&id);
        match () {
            () if sampled.is_generated || classes[column] != Class::Clear => None,
            () if is_unreviewed && are_personal(&sampled.values) => Some((id, Doubt::Unreviewed)),
            () => finding.is_some_and(|it| it.is_sure()).then_some((id, Doubt::Reviewed)),
        }
    });
    doubts.collect()
}

/// Returns the columns that it warns of.
fn report(plan: &CopyPlan, doubts: &[(ColumnId, Doubt)], problems: &mut Problems) -> Vec<ColumnId> {
    let with = |doubt| Vec::from_iter(doubts.iter().filter(|it| it.1 == doubt).map(|it| it.0));
    let (catalog, unreviewed, mut reviewed) = (&plan.survey.catalog, with(Doubt::Unreviewed), with(Doubt::Reviewed));
    for (&table, unchanged) in &plan.unchanged {
        reviewed.extend(unchanged.findings.looks_personal.iter().map(|&column| ColumnId { table, column }));
    }
    reviewed.sort();
    let names = |columns: &[ColumnId]| listed(columns.iter().map(|&id| catalog.describe(id)));
    let error = Code::LooksPersonal
        .error(format!("only a wildcard clears these, and they hold personal data: {}", names(&unreviewed)))
        .help("give each a tag; if it is not personal, give it one whose mask is `keep`");
    let warning = Code::LooksPersonal
        .warning(format!("copied as clear, yet look personal: {}", names(&reviewed)))
        .help("`bokashi scan` says why");
    let found = [(&unreviewed, error), (&reviewed, warning)].into_iter().filter(|(columns, _)| !columns.is_empty());
    problems.extend(found.map(|(_, problem)| problem));
    reviewed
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
