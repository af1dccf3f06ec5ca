//! Classes that are given outside the policy: by an engine's tag that is named like one of its own, or in dbt.

use super::at;
use super::precedence::Verdict;
use crate::{Catalog, Class, Code, ColumnRule, Name, Pattern, Policy, Problem, Spanned, TagId, Tier};

/// For each tag, and last for `clear`, a rule that stands for its name.
pub(super) fn rules(policy: &Policy) -> Vec<(Name, ColumnRule)> {
    let rule = |(index, tag): (usize, &crate::Tag)| {
        let column = Spanned { value: Pattern::parse("*").ok()?, span: tag.mask(Tier::RAW).span.clone() };
        Some((Name::new(&tag.name), ColumnRule { column, tag: Some(TagId(index)), is_listed: false }))
    };
    let clear = Pattern::parse("*").map(|value| ColumnRule {
        column: Spanned { value, span: 0..0 },
        tag: None,
        is_listed: false,
    });
    policy.tags.iter().enumerate().filter_map(rule).chain(clear.map(|rule| (Name::new(""), rule))).collect()
}

/// What dbt declares counts as a rule with an exact table and column.
pub(super) fn declare<'p>(
    policy: &Policy,
    rules: &'p [(Name, ColumnRule)],
    catalog: &Catalog,
    verdicts: &mut [Vec<Option<Verdict<'p>>>],
    problems: &mut Vec<Problem>,
) {
    for (id, tag) in &catalog.declared {
        let Some((_, rule)) = tag.map_or(rules.last(), |tag| rules.get(tag.0)) else { continue };
        let verdict = Verdict { rule, is_exact: true };
        if let Some(rival) = at(verdicts, *id).replace(verdict).filter(|it| it.is_exact && it.rule.tag != *tag) {
            let (column, declared, ruled) = (catalog.describe(*id), verdict.label(policy), rival.label(policy));
            let problem = Code::ConflictingRules
                .error(format!("`{column}` is `{declared}` in the dbt project, and also `{ruled}`"));
            problems.push(problem.at(&rival.rule.column.span).help("remove one of them"));
        }
    }
}

/// A label beats any `clear`, which may be older than it, and gives way to a rule with a tag.
pub(super) fn apply<'p>(
    policy: &Policy,
    rules: &'p [(Name, ColumnRule)],
    catalog: &Catalog,
    verdicts: &mut [Vec<Option<Verdict<'p>>>],
    problems: &mut Vec<Problem>,
) {
    for (id, label) in &catalog.labels {
        let tag = policy.tags_by_name.get(label.folded()).and_then(|alike| alike.first());
        let Some((name, rule)) = tag.and_then(|tag| rules.get(tag.0)) else { continue };
        let column = catalog.describe(*id);
        match *at(verdicts, *id) {
            Some(earlier) if earlier.rule.tag == rule.tag => continue,
            Some(earlier) if earlier.class() != Class::Clear => {
                let rival = rules.iter().find(|(_, other)| std::ptr::eq(other, earlier.rule));
                problems.extend(rival.map(|(rival, _)| {
                    Code::ConflictingRules
                        .error(format!("the warehouse tags `{column}` both `{rival}` and `{name}`"))
                        .help("unset one, or give the column a rule")
                }));
                continue;
            }
            Some(earlier) if earlier.is_exact => {
                let message =
                    format!("`{column}` is masked though the policy clears it: the warehouse tags it `{name}`");
                problems.push(
                    Code::ConflictingRules
                        .warning(message)
                        .at(&earlier.rule.column.span)
                        .help("remove the rule, or that tag"),
                );
            }
            _ => {}
        }
        *at(verdicts, *id) = Some(Verdict { rule, is_exact: true });
    }
}
