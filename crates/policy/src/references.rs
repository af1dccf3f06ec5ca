//! Foreign keys that only the policy declares.

use bokashi_mask::Predicate;

use crate::{Catalog, Code, ColumnId, ColumnPattern, Link, LinkKind, Policy, Problem, Spanned, listed};

#[derive(Debug, Clone)]
pub struct Reference {
    pub from: Spanned<ColumnPattern>,
    pub to: Spanned<ColumnPattern>,
    /// On the referencing row, where a column refers to several tables.
    pub when: Option<Predicate>,
}

impl Policy {
    /// Each with its `when`. It notes the entries that do nothing here.
    pub fn references_in(&self, catalog: &Catalog, problems: &mut Vec<Problem>) -> Vec<(Link, Option<&Predicate>)> {
        let matching = |pattern: &ColumnPattern| {
            let tables = catalog.tables.iter().enumerate().filter(|(_, it)| pattern.table().matches(&it.name));
            Vec::from_iter(tables.flat_map(|(table, it)| {
                let columns = (0..it.columns.len()).filter(|&column| pattern.column().matches(&it.columns[column]));
                columns.map(move |column| ColumnId { table, column })
            }))
        };
        let mut links = Vec::new();
        for Reference { from, to, when } in &self.references {
            let (children, parents) = (matching(&from.value), matching(&to.value));
            // A file may come without the others of its database.
            let is_expected = |pattern: &ColumnPattern| {
                let mut opened = catalog.tables.iter().filter(|it| !it.columns.is_empty());
                opened.any(|it| pattern.table().matches(&it.name) || (!children.is_empty() && !it.name.is_file()))
            };
            let unmatched =
                |pattern: &Spanned<ColumnPattern>| format!("`{}` of `references` matches no column", pattern.value);
            if children.is_empty() && from.value.table().is_exact() && is_expected(&from.value) {
                problems.push(Code::UnmatchedName.warning(unmatched(from)).at(&from.span).help("correct or remove it"));
            } else if parents.is_empty() && !children.is_empty() && is_expected(&to.value) {
                problems.push(Code::UnmatchedName.error(unmatched(to)).at(&to.span).help("correct or remove it"));
            }
            for child in children.into_iter().filter(|child| !parents.contains(child)) {
                let schema = |id: &ColumnId| &catalog.tables[id.table].name.schema;
                let beside = Vec::from_iter(parents.iter().filter(|it| schema(it) == schema(&child)));
                match (&parents[..], &beside[..]) {
                    ([], _) => {}
                    ([parent], _) | (_, &[parent]) => {
                        links.push((Link { parent: *parent, child, kind: LinkKind::ForeignKey }, when.as_ref()))
                    }
                    _ => {
                        let names = listed(parents.iter().map(|it| catalog.describe(*it)));
                        let problem = Code::AmbiguousName.error(format!("`{}` fits {names}", to.value));
                        problems.push(problem.at(&to.span).help("name one of them"));
                    }
                }
            }
        }
        links
    }
}
