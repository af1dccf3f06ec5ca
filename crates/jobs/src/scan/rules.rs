//! Brings a policy's rules into line with a place.

use std::collections::HashSet;
use std::path::Path;

use bokashi_policy::{
    Class, Code, ColumnPattern, Link, Pattern, Policy, Problem, Severity, TablePattern, amend, prune,
};

use super::look::Look;
use super::propose::{Proposal, Proposer, reference_lines};
use super::{Decider, classified, contradiction, deciders};
use crate::dbt::Classifier;
use crate::project::Project;
use crate::{Problems, Stopped};

/// The policy's text without the rules for what the place no longer has, and the number of those rules.
pub fn without_dropped(policy: &Policy, look: &Look, text: &str) -> Result<(String, usize), Problem> {
    let (tables, has_dbt) = (&look.catalog.tables, !matches!(policy.dbt, Ok(None)));
    let is_dropped = |table: &TablePattern, column: &Pattern| {
        let matched = Vec::from_iter(tables.iter().filter(|it| table.matches(&it.name)));
        // A rule for a table that is not here may be for another place, unless it names a schema of this database.
        let is_of_here = look.database.is_some()
            && table.schema().is_some()
            && tables.iter().any(|it| table.allows_schema_of(&it.name));
        let is_all_seen =
            matched.iter().all(|it| it.is_read) && (!matched.is_empty() || (is_of_here && look.is_whole && !has_dbt));
        let mut names = matched.iter().flat_map(|it| &it.columns);
        table.is_exact()
            && column.is_exact()
            && is_all_seen
            && !names.any(|it| column.matches(it) || column.matches_unspaced(it))
    };
    let rules = policy.rules.iter().flat_map(|it| it.columns.iter().map(|rule| (&it.table.value, &rule.column)));
    let mut starts =
        HashSet::from_iter(rules.filter(|(table, it)| is_dropped(table, &it.value)).map(|(_, it)| it.span.start));
    let is_gone = |end: &ColumnPattern| is_dropped(end.table(), end.column());
    starts.extend(
        policy
            .references
            .iter()
            .filter(|it| is_gone(&it.from.value) || is_gone(&it.to.value))
            .map(|it| it.from.span.start),
    );
    Ok((prune(text, &starts)?, starts.len()))
}

/// The policy's text with a rule for each column that needs one, and the number of those rules.
pub fn with_rules(
    classifier: &Classifier,
    (look, references): (&Look, &[Link]),
    (proposer, proposals): (&Proposer, &[Proposal]),
    (path, text): (&Path, &str),
    problems: &mut Problems,
) -> Result<(String, usize), Stopped> {
    let unsafe_to_write = Code::ConflictingRules
        .error("the proposals would contradict the policy, so nothing was written")
        .help("spell out its anchors and aliases, tag what it wrongly clears, or add the rules by hand");
    let (before, known) = classified(classifier, classifier.policy, look);
    let (decider, mut policy) = (deciders(&before.catalog), classifier.policy.clone());
    let (mut text, mut added, mut after) = (text.to_owned(), 0, None);
    // What a namesake needs depends on the rules for the sources.
    for round in [Decider::Rule, Decider::Namesake] {
        let classes = &after.as_ref().map_or(&before, |(classified, _)| classified).classification;
        let open = proposals.iter().filter(|it| decider(it.id) == round && classes.of(it.id) == Class::Unclassified);
        let mut additions = proposer.additions(&policy, &before.catalog, open.collect());
        additions.extend(reference_lines(&before.catalog, if round == Decider::Rule { references } else { &[] }));
        if !additions.is_empty() {
            added += additions.iter().filter(|it| it.path.len() > 1).count();
            text = problems.require(amend(&text, &additions))?;
            policy = problems.require(Project::parse(path, &text, &[]).0.ok_or(unsafe_to_write.clone()))?.policy;
            after = Some(classified(classifier, &policy, look));
        }
    }
    let Some((after, found)) = after else { return Ok((text, 0)) };
    let classes = |it: &Proposal| [&before, &after].map(|classified| classified.classification.of(it.id));
    // Every column that needs a rule has a class, none has lost its tag, and no rule contradicts another.
    let is_kept = |it: &Proposal| match (classifier.policy.label(classes(it)[0]), policy.label(classes(it)[1])) {
        _ if decider(it.id) == Decider::Lineage => true,
        (None | Some("clear" | "derived"), new) => new.is_some(),
        (old, new) => old == new,
    };
    let known = HashSet::<_>::from_iter(known.iter().map(|it| &it.message));
    let (waiting, others): (Vec<_>, Vec<_>) =
        found.into_iter().filter(Problem::is_error).partition(Problem::asks_for_rules);
    let caused = Vec::from_iter(others.into_iter().filter(|it| !known.contains(&it.message)));
    if !proposals.iter().all(is_kept) || !caused.is_empty() {
        // Their places are in a text that is not saved.
        problems.extend(caused.into_iter().map(|it| Problem { spans: Vec::new(), ..it }));
        return Err(problems.stop(unsafe_to_write));
    }
    let newly_clear = proposals.iter().filter(|it| classes(it) == [Class::Unclassified, Class::Clear]);
    let doubted = newly_clear.filter_map(|it| Some((it.id, it.finding.as_ref().filter(|finding| finding.is_sure())?)));
    let doubted = doubted.map(|(id, finding)| contradiction(&before.catalog, id, &finding.reason, true));
    problems.extend(doubted.chain(waiting).map(|it| Problem { severity: Severity::Warning, ..it }));
    Ok((text, added))
}
