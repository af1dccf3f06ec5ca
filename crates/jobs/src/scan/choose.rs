//! Chooses the masks for each set of columns that hold the same values.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use bokashi_connector::ColumnMask;
use bokashi_connector::trial::CheckTrial;
use bokashi_mask::Mask;
use bokashi_policy::{Catalog, ColumnId, Link, LinkKind, Problem, linked_groups};
use bokashi_scan::{Constraints, Finding, Kind, SourceTraits, Subject, fits, is_japanese, is_prose, shared_ending};

use super::look::Look;

/// Columns that get one tag.
pub struct Group {
    pub members: Vec<ColumnId>,
    /// The member that tells most, and what it tells.
    pub origin: ColumnId,
    pub finding: Finding,
    /// The warehouse's own name for it.
    pub label: Option<String>,
    pub constraints: Vec<Constraints>,
    /// For the last tier, the best first. The first is the choice.
    pub candidates: Vec<Mask>,
}

/// Each stored column's finding. `traced` is the look's catalog, with a dbt project's lineage.
fn findings(look: &Look, traced: &Catalog) -> BTreeMap<ColumnId, Finding> {
    let own = look.columns().filter_map(|(id, table, _)| Some((id, table.findings[id.column].clone()?)));
    let mut findings = BTreeMap::from_iter(own);
    // A model may give a column the name that tells what it is, and the rule belongs on its source.
    for (copy, source) in originals(traced) {
        let is_open = findings.get(&source).is_none_or(|it| it.kind == Kind::Unknown);
        if let Some(finding) = findings.get(&copy).filter(|it| it.is_sure() && is_open).cloned() {
            let reason = format!("it is copied to `{}`: {}", traced.describe(copy), finding.reason);
            findings.insert(source, Finding { reason, ..finding });
        }
    }
    findings
}

/// Each column that holds one other column's values, with the first column that had them.
fn originals(catalog: &Catalog) -> Vec<(ColumnId, ColumnId)> {
    let sources = catalog.derivations.iter().filter_map(|(id, origin)| Some((*id, origin.kept()?.0)));
    let sources = BTreeMap::from_iter(sources);
    let first = |id| std::iter::successors(Some(id), |id| sources.get(id).copied()).take(sources.len() + 1).last();
    sources.keys().filter_map(|&copy| Some((copy, first(copy)?))).collect()
}

/// Those that need a tag. With `stand_ins`, their masks are chosen for copies, and need not run in SQL.
pub fn groups(look: &Look, traced: &Catalog, links: &[Link], stand_ins: bool) -> Result<Vec<Group>, Problem> {
    let (findings, seen) = (findings(look, traced), HashMap::<_, _>::from_iter(look.columns().map(|it| (it.0, it))));
    let keys = || links.iter().filter(|link| link.kind == LinkKind::ForeignKey);
    let in_keys = HashSet::<_>::from_iter(keys().flat_map(|link| [link.parent, link.child]));
    let children = HashSet::<_>::from_iter(keys().map(|link| link.child));
    let mut sets = linked_groups(links);
    let linked = HashSet::<_>::from_iter(sets.iter().flatten().copied());
    sets.extend(findings.keys().filter(|id| !linked.contains(id)).map(|id| vec![*id]));
    let has_language =
        |id: &ColumnId| findings.get(id).is_some_and(|it| [Kind::Name, Kind::Address].contains(&it.kind));
    let texts = || look.columns().filter(|(id, ..)| has_language(id)).flat_map(|(.., it)| &it.values);
    let is_in_japan = look.columns().any(|(.., it)| is_japanese(it.name.as_str()))
        || texts().filter(|it| is_japanese(it)).count() * 2 > texts().count();
    let endings = look.columns().filter_map(|(.., it)| Some((it.distinct(), shared_ending(&it.values)?)));
    let traits = SourceTraits { is_in_japan, ending: endings.max().map(|(_, it)| it.into()).unwrap_or_default() };
    let group = |members: Vec<ColumnId>| {
        let known = Vec::from_iter(members.iter().filter_map(|id| seen.get(id)));
        let found = known.iter().filter_map(|it| Some((**it, findings.get(&it.0)?)));
        let ((origin, table, sampled), finding) =
            found.max_by_key(|((.., it), finding)| (finding.confidence, it.filled))?;
        // A key that is shown to be harmless vouches for the columns that only refer to it.
        let vouches =
            |(id, ..): &&(ColumnId, _, _)| in_keys.contains(id) && !children.contains(id) && !findings.contains_key(id);
        if finding.kind == Kind::Unknown && known.iter().any(vouches) {
            return None;
        }
        let constraints = Vec::from_iter(known.iter().map(|(id, _, it)| Constraints {
            ty: it.ty.clone(),
            is_required: it.is_required,
            is_key: it.is_unique || in_keys.contains(id),
            is_enum: it.is_enum,
            is_unreadable: it.is_unreadable(look.source.conventions(id.table)),
        }));
        let (subject, mut finding) = (table.subject(origin.column), finding.clone());
        let is_mostly_prose = |it: &Subject| it.values.iter().filter(|it| is_prose(it)).count() * 2 > it.values.len();
        let usual =
            if finding.kind == Kind::Unknown && is_mostly_prose(&subject) { Kind::FreeText } else { finding.kind };
        let mut candidates = if stand_ins {
            finding.kind.stand_ins(&subject, constraints.iter().any(|it| it.is_key), &traits)
        } else {
            Vec::new()
        };
        // A fake tells `Ann` from `ann`, and a key that ignores case would no longer join.
        let ignores_case = || known.iter().any(|(id, ..)| look.source.schema(id.table).columns[id.column].ignores_case);
        candidates.retain(|it| !(matches!(it, Mask::Fake { .. }) && known.len() > 1 && ignores_case()));
        candidates.extend(usual.fallbacks(&constraints));
        candidates.retain(|mask| fits(mask, &constraints));
        // An application that writes '' for a missing secret may not read NULL.
        if stand_ins && finding.kind == Kind::Credential && sampled.is_never_null {
            candidates.sort_by_key(|it| *it == Mask::Nullify);
        }
        finding.reason.extend(candidates.is_empty().then_some("; no built-in mask fits it"));
        Some(Group {
            origin,
            finding,
            label: sampled.labels.first().map(|it| it.0.clone()),
            constraints,
            candidates,
            members,
        })
    };
    let mut groups = Vec::from_iter(sets.into_iter().filter_map(group));
    groups.sort_by_key(|it| it.origin);
    meet_checks(look, &mut groups).map(|()| groups)
}

/// Goes on to each group's next mask for as long as its values break a CHECK.
fn meet_checks(look: &Look, groups: &mut [Group]) -> Result<(), Problem> {
    let members =
        groups.iter().enumerate().flat_map(|(at, it)| it.members.iter().map(move |id| ((id.table, id.column), at)));
    let positions = HashMap::<_, _>::from_iter(members);
    let trial = CheckTrial::of(&*look.source, |table, column| positions.contains_key(&(table, column)))?;
    loop {
        let mask_of = |table, column| match positions.get(&(table, column)) {
            Some(&at) => ColumnMask::plain(groups[at].candidates.first().cloned().unwrap_or(Mask::Nullify), true),
            None => ColumnMask::plain(Mask::Keep, false),
        };
        let culprits = BTreeSet::from_iter(trial.broken(mask_of)?.into_iter().filter_map(|check| {
            let inputs = check.inputs.iter().filter_map(|it| positions.get(&(check.table, it.column)).copied());
            inputs.filter(|&at| groups[at].candidates.len() > 1).max_by_key(|&at| groups[at].candidates.len())
        }));
        if culprits.is_empty() {
            return Ok(());
        }
        culprits.into_iter().for_each(|at| drop(groups[at].candidates.remove(0)));
    }
}
