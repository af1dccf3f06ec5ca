//! Hooks that write personal data into their node's relation, where lineage does not look.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use bokashi_policy::{Classification, Code, Problem, listed};
use regex::Regex;

use crate::Graph;
use crate::declared::named;
use crate::grants::Calls;

/// The words that the code's statements read as they write to `this`. Constants, conditions and targets are left out.
fn words_written(template: &str) -> BTreeSet<String> {
    const STATEMENT: &str =
        r"(?is)\b(?:update|insert\s+into|merge\s+into)\s+\{\{-?\s*this\s*-?\}\}\s*(?:\([^()]*\))?([^;]*)";
    const WORD: &str = r#"(?is)'[^']*'|--[^\n]*|\b(?:where|on)\b[^()]*?(?:\bwhen\b|\bunion\b|[)]|$)|\w+"?\s*=|(\w+)"#;
    static PATTERNS: LazyLock<Option<[Regex; 2]>> =
        LazyLock::new(|| Some([Regex::new(STATEMENT).ok()?, Regex::new(WORD).ok()?]));
    let Some([statement, word]) = PATTERNS.as_ref() else { return BTreeSet::new() };
    let bodies = statement.captures_iter(template).filter_map(|found| found.get(1));
    let words = bodies.flat_map(|body| word.captures_iter(body.as_str())).filter_map(|it| it.get(1));
    words.map(|it| it.as_str().to_lowercase()).collect()
}

impl Graph<'_> {
    /// A node whose columns all have rules needs no lineage.
    pub(crate) fn writing_hooks(&self, classification: &Classification) -> Vec<Problem> {
        let (calls, relations) = (Calls::of(self.project), self.relations.iter().zip(&self.ids));
        let columns = relations.clone().flat_map(|(traced, ids)| traced.columns.iter().zip(ids));
        let personal = columns.filter(|(_, id)| classification.of(**id).is_personal());
        let personal = BTreeSet::from_iter(personal.map(|(column, _)| column.name.to_lowercase()));
        let followed = relations.filter(|(_, ids)| !ids.iter().all(|id| classification.own.contains(id)));
        let problem = |node| {
            let code = |hook| calls.macros_called(hook).into_iter().map(|it| it.macro_sql.as_str()).chain([hook]);
            let words =
                BTreeSet::from_iter(crate::node::Node::other_hooks(node).flat_map(code).flat_map(words_written));
            let names = Some(listed(words.intersection(&personal))).filter(|names| !names.is_empty())?;
            let message = format!("a hook of {} writes {names} into it, where lineage does not follow", named(node));
            Some(
                Code::UnknownLineage.error(message).help("move that into its SQL, or tag or clear each of its columns"),
            )
        };
        followed.filter_map(|(traced, _)| traced.subject.built()).filter_map(problem).collect()
    }
}
