//! From a request and a source to a plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bokashi_mask::Mask;
use bokashi_policy::{Catalog, Class, Code, CopySettings, Problem, Severity, Tier, listed};

use super::learning::Syllabus;
use super::proof::Proof;
use super::{
    CopyPlan, CopyRequest, RelationPlan, broken_checks, constraints, glance, min_group, refresh, subset, subset_sql,
};
use crate::provenance::Circumstances;
use crate::{
    Classify, Problems, Selection, Source, Stopped, Subsets, Survey, TableInfo, TableKind, Target, Watch, key,
    mark_read, matching,
};

/// Notes every problem of a step before it stops. It changes nothing in either place.
pub fn plan_copy<'a>(
    request: &CopyRequest<'a>,
    source: &mut dyn Source,
    classify: Classify,
    problems: &mut Problems,
) -> Result<CopyPlan<'a>, Stopped> {
    let &CopyRequest { policy, settings, overwrite, format, is_dry, is_rows_only, after, .. } = request;
    problems.require(refuse_request(request, source))?;
    let is_within_engine = request.from.engine() == request.to.engine() && !is_rows_only;

    let (mut catalog, infos) = problems.require(source.describe())?;
    problems.extend(source.problems());
    let selection = select(request, settings, source, (&catalog, &infos), problems);
    let is_read = read_relations(source, &selection, &infos);
    mark_read(&mut catalog, &infos, &is_read);
    let survey = Survey::of(policy, (catalog, infos), classify, problems);
    let mut tables = copied_tables(&survey, &selection, is_within_engine, source, problems);
    if let Some(only) = selection.only.as_ref().filter(|_| request.is_only_exact && !is_within_engine && !is_rows_only)
    {
        tables.retain(|table| only.iter().any(|it| survey.whole(*it) == *table));
    }
    if request.tier != Tier::RAW {
        problems.extend(tables.iter().filter_map(|&table| glance::address_in_names(&survey, table)));
    }

    let proof = problems.require(Proof::of(request, &survey, &tables, source))?;
    problems.extend(proof.doubt.clone().filter(|_| request.tier != Tier::RAW));
    let relation = |(table, &is_read): (usize, &bool)| {
        let masking = problems.require(proof.masking(table, source, settings))?;
        let columns = survey.columns(table, masking.applied);
        let fit = |column_masks: Vec<_>| source.fit(table, &column_masks).map(|()| column_masks);
        let fitted =
            (is_read && survey.catalog.tables[survey.whole(table)].is_read).then(|| columns.resolve(problems, fit));
        let column_masks = fitted.flatten().unwrap_or_else(|| columns.column_masks(&mut Vec::new()));
        Ok(RelationPlan { is_read, column_masks, ..masking })
    };
    let mut relations = is_read.iter().enumerate().map(relation).collect::<Result<Vec<_>, _>>()?;
    if request.tier != Tier::RAW {
        set_watches(&survey, &mut relations);
        problems.extend(survey.idle_conditions(&[request.tier]));
    }
    if request.own_key.is_some() && !proof.proven.is_empty() {
        let problem = Code::TierMismatch.error("the source is masked already, and so cannot get a key of its own");
        problems.add(problem.help("copy from the raw data"));
    }
    // An unclassified column counts as NULL, which would only add misleading refusals.
    problems.stop_on_error()?;

    let read = || relations.iter().filter(|it| it.is_read);
    let needs_key = read().flat_map(|it| &it.column_masks).any(|it| it.mask.is_keyed());
    let (tier, is_whole) = (proof.resulting_tier(), request.only.is_empty());
    let target = Target { policy, tier, overwrite, format, is_whole, is_rows_only, after };
    let (proven, key, unexamined) = (proof.proven, problems.require(key::drawn())?, None);
    let min_group = settings.min_group.filter(|_| request.tier != Tier::RAW);
    let circumstances = Circumstances { copy: request.name.map(String::from), key: None, min_group };
    relations.iter_mut().for_each(|it| it.provenance.circumstances = circumstances.clone());
    let mut plan = CopyPlan {
        target,
        survey,
        selection,
        relations,
        tables,
        key,
        needs_key,
        is_within_engine,
        is_dry,
        circumstances,
        proven,
        unexamined,
        grouped: Vec::new(),
        unchanged: BTreeMap::new(),
        impressions: glance::Impressions::default(),
    };
    problems.require(min_group::prepare(&mut plan, source, settings))?;
    if settings.min_group.is_some() && request.tier != Tier::RAW && plan.grouped.is_empty() {
        let warning = Code::IdleRule.warning("`min_group` does nothing, since no table shows a quasi-identifier");
        problems.add(warning.help("if one has any, list them in `quasi_identifiers`"));
    }
    problems.extend(constraints::broken_references(&plan));
    if is_within_engine {
        problems.extend(constraints::broken(&plan, source));
    }
    if let Subsets::InSql(dialect) = source.capabilities().subsets {
        for (table, sql) in problems.require(subset_sql::conditions(&plan, source, dialect))? {
            plan.relations[table].sql_filter = Some(sql);
        }
    }
    let review = problems.require(source.review(&plan))?;
    problems.extend(review);
    problems.stop_on_error()?;
    let syllabus = problems.require(Syllabus::of(&plan, source))?;
    plan.needs_key |= syllabus.needs_key(&plan);
    plan.unchanged = refresh::unchanged(&plan, request, source);

    if request.tier != Tier::RAW {
        match glance::impressions(&plan, source, problems) {
            Ok(impressions) => plan.impressions = impressions,
            Err(cause) => plan.unexamined = Some(cause),
        }
        if is_within_engine {
            let masks = Vec::from_iter(
                plan.relations.iter().map(|it| it.is_read.then(|| (it.applied, it.column_masks.clone()))),
            );
            let broken = problems.require(broken_checks(&plan.survey, source, &masks))?;
            // The copy itself tells which CHECKs it has left out.
            problems.extend(broken.into_iter().filter(|it| is_dry || it.is_error()));
        }
        problems.stop_on_error()?;
    }
    // `min_group` counts the rows of a subset for the report, even in a table that is left alone.
    if let Subsets::InMemory { .. } = source.capabilities().subsets
        && !(plan.grouped.is_empty() && plan.leaves_alone(&plan.narrowed(source).0))
    {
        for (table, filter) in problems.require(subset::filters(&plan, source))? {
            plan.relations[table].filter = Some(filter);
        }
    }
    if plan.needs_key {
        let within = is_within_engine.then_some(request.to);
        let (key, warning) = problems.require(source.settle_key(request.key.clone(), within))?;
        problems.extend(warning);
        plan.key = request.own_key.map_or(key.clone(), |name| key.of_copy(name));
        plan.circumstances.key = source.capabilities().is_local.then(|| plan.key.fingerprint());
        let keyed = plan.relations.iter_mut().filter(|it| it.column_masks.iter().any(|it| it.mask.is_keyed()));
        keyed.for_each(|it| it.provenance.circumstances = plan.circumstances.clone());
    }
    // Trino refuses `scrub` within itself, and no raw value is to leave it first.
    if (source.capabilities().is_local || !is_within_engine) && !plan.leaves_alone(&plan.tables_with(Mask::scrubs)) {
        problems.require(syllabus.teach(&mut plan, source, request.open_model))?;
    }
    problems.require(plan.grouped.iter().filter(|_| !is_dry).try_for_each(|it| it.decide(&plan, source)))?;
    Ok(plan)
}

/// What the request alone rules out.
fn refuse_request(request: &CopyRequest, source: &dyn Source) -> Result<(), Problem> {
    let (policy, to) = (request.policy, request.to);
    if let Some(held) = request.holds.filter(|&held| request.tier < held) {
        let [held, tier] = [held, request.tier].map(|tier| policy.tier_name(tier));
        let problem = Code::TierMismatch.error(format!("the destination holds `{held}`, and `{tier}` shows more"));
        return Err(problem.help("leave out the tier, which is then the destination's"));
    }
    let (cause, help) = match () {
        () if !request.after.is_empty() && !to.runs_scripts() => {
            (format!("`after` cannot run in {to}"), "copy to PostgreSQL, MySQL, SQLite or DuckDB")
        }
        () if request.is_rows_only && !to.takes_rows_only() => (
            format!("{to} cannot take rows alone"),
            "copy to a PostgreSQL or MySQL database, or leave out `--rows-only`",
        ),
        () if request.is_rows_only && to.encloses(request.from).is_some() => {
            return Err(Code::UnsafeDestination.error("the destination is the source").help("choose another database"));
        }
        () if request.own_key.is_some() && !source.capabilities().is_local => {
            (format!("{} masks with its stored key, and cannot use `own_key`", request.from.engine()), "leave it out")
        }
        () => return Ok(()),
    };
    Err(Code::Unsupported.error(cause).help(help))
}

/// A table's partitions share its watches, as they do its columns' names.
fn set_watches(survey: &Survey, relations: &mut [RelationPlan]) {
    let mut watches = HashMap::new();
    for (table, relation) in
        relations.iter_mut().enumerate().filter(|(at, _)| survey.infos[*at].kind != TableKind::Other)
    {
        let (described, whole) = (&survey.catalog.tables[table], survey.whole(table));
        for (at, how) in relation.column_masks.iter_mut().enumerate().filter(|(at, _)| !described.computed.contains(at))
        {
            let severity = match survey.classification.classes[table][at] {
                Class::Clear => Severity::Error,
                Class::Unclassified if how.mask == Mask::Keep => Severity::Warning,
                _ => continue,
            };
            let name = format!("{}.{}", survey.catalog.tables[whole].name, described.columns[at]);
            how.watch = Some(Arc::clone(
                watches.entry((whole, name.clone())).or_insert_with(|| Arc::new(Watch::new(name, severity))),
            ));
        }
    }
}

fn select(
    request: &CopyRequest,
    settings: &CopySettings,
    source: &dyn Source,
    (catalog, infos): (&Catalog, &[TableInfo]),
    problems: &mut Problems,
) -> Selection {
    let all = catalog.tables.iter().map(|table| &table.name).enumerate();
    let named = all.filter(|(at, _)| infos[*at].kind != TableKind::Other);
    let unmatched = settings.unmatched(&Vec::from_iter(named.clone().map(|(_, it)| it.clone())), source.extent());
    // A masked copy may lack tables that its own policy names, as after `--only`.
    let is_copy = named
        .clone()
        .all(|(at, _)| infos[at].provenance.as_ref().is_some_and(|it| it.tier != request.policy.tier_name(Tier::RAW)));
    problems.extend(
        unmatched.into_iter().map(|it| if is_copy { Problem { severity: Severity::Warning, ..it } } else { it }),
    );
    let only = request.only.iter().flat_map(|pattern| problems.require(matching(pattern, named.clone()))).flatten();
    Selection {
        only: Some(only.collect()).filter(|_| !request.only.is_empty()),
        empty: named.filter(|(_, name)| settings.empties(name)).map(|(at, _)| at).collect(),
    }
}

/// Says whose own rows are read.
fn read_relations(source: &dyn Source, selection: &Selection, infos: &[TableInfo]) -> Vec<bool> {
    let mut is_read = Vec::from_iter(infos.iter().map(|info| info.stores_rows() && selection.only.is_none()));
    selection.only.iter().flatten().for_each(|&table| is_read[table] = infos[table].stores_rows());
    selection.empty.iter().for_each(|&table| is_read[table] = false);
    source.add_related(selection, &mut is_read);
    is_read
}

fn copied_tables(
    survey: &Survey,
    selection: &Selection,
    is_within_engine: bool,
    source: &dyn Source,
    problems: &mut Problems,
) -> Vec<usize> {
    let keeps_all = is_within_engine && source.capabilities().keeps_all_tables;
    let (tables, only) = (&survey.catalog.tables, selection.only.as_ref().map(BTreeSet::from_iter));
    let is_wanted = |at: &usize| keeps_all || tables[*at].is_read || only.as_ref().is_none_or(|it| it.contains(at));
    let wanted = (0..tables.len()).filter(|&at| survey.infos[at].kind == TableKind::Table).filter(is_wanted);
    let can_cross =
        |at: &usize| tables[*at].columns.len() > tables[*at].computed.len() || survey.infos[*at].file.is_some();
    let (copied, blank): (Vec<usize>, Vec<usize>) = wanted.partition(|at| is_within_engine || can_cross(at));
    let names = listed(blank.iter().map(|&at| &tables[at].name));
    problems.extend(
        (!blank.is_empty())
            .then(|| Code::NotCopied.warning(format!("not copied, since they store no column: {names}"))),
    );
    copied
}
