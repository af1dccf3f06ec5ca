//! Carries tags to the columns that hold the same values.

use std::collections::HashMap;

use super::at;
use super::precedence::Verdict;
use crate::{Catalog, Class, Code, ColumnId, Link, LinkKind, Policy, Problem};

type Verdicts<'p> = [Vec<Option<Verdict<'p>>>];

pub(super) fn spread(
    policy: &Policy,
    catalog: &Catalog,
    references: &[Link],
    verdicts: &mut Verdicts,
    problems: &mut Vec<Problem>,
) {
    for group in linked_groups(&[&catalog.links, references].concat()) {
        let decided = group.iter().filter_map(|&id| Some((id, (*at(verdicts, id))?)));
        let firm: Vec<(ColumnId, Verdict)> = decided.filter(|(_, verdict)| verdict.is_firm()).collect();
        let Some(&(origin, tagged)) = firm.iter().find(|(_, verdict)| verdict.class() != Class::Clear) else {
            continue;
        };
        if let Some((other, rival)) = firm.iter().find(|(_, verdict)| verdict.class() != tagged.class()) {
            let message = format!(
                "`{}` is `{}` and `{}` is `{}`, but a foreign key, a reference or a parent table gives them the same values",
                catalog.describe(*other),
                rival.label(policy),
                catalog.describe(origin),
                tagged.label(policy),
            );
            let problem =
                Code::ConflictingRules.error(message).at(&rival.rule.column.span).at(&tagged.rule.column.span);
            problems.push(problem.help("keep one of the rules: its tag reaches the other column"));
        }
        for &id in &group {
            *at(verdicts, id) = Some(tagged);
        }
    }
    inherit_clear(catalog, verdicts);
}

/// The sets of columns that hold the same values.
pub fn linked_groups(links: &[Link]) -> Vec<Vec<ColumnId>> {
    let mut neighbours: HashMap<ColumnId, Vec<ColumnId>> = HashMap::new();
    for link in links {
        neighbours.entry(link.parent).or_default().push(link.child);
        neighbours.entry(link.child).or_default().push(link.parent);
    }
    let mut groups = Vec::new();
    for link in links {
        let (mut group, mut pending) = (Vec::new(), vec![link.parent]);
        while let Some(id) = pending.pop() {
            if let Some(next) = neighbours.remove(&id) {
                group.push(id);
                pending.extend(next);
            }
        }
        group.sort_by_key(|id| (id.table, id.column));
        groups.push(group);
    }
    groups
}

/// Only downwards: reviewing one partition says nothing of its siblings.
fn inherit_clear(catalog: &Catalog, verdicts: &mut Verdicts) {
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for link in catalog.links.iter().filter(|link| link.kind == LinkKind::Inheritance) {
            if let (Some(parent), None) = (*at(verdicts, link.parent), *at(verdicts, link.child)) {
                *at(verdicts, link.child) = Some(parent);
                changed = true;
            }
        }
    }
}
