//! Personal values in a model's SQL, which can show where no mask on its columns reaches.

use std::collections::BTreeSet;

use bokashi_policy::{Catalog, Class, Classification, Code, Derivation, Problem, listed};

use crate::Graph;
use crate::declared::named;

impl Graph<'_> {
    pub(crate) fn inlined_values(&self, catalog: &Catalog, classification: &Classification) -> Vec<Problem> {
        let problem = |index: usize| {
            let (traced, ids) = (&self.relations[index], &self.ids[index]);
            let fetched = traced.inlined.sources.iter().filter(|(_, way)| *way == Derivation::Fetched);
            let personal =
                fetched.flat_map(|(source, _)| self.find(source)).filter(|id| classification.of(*id).is_personal());
            let names = listed(BTreeSet::from_iter(personal.map(|id| catalog.describe(id))));
            let node = traced.subject.model().filter(|_| !names.is_empty())?;
            // The columns are not named, since a pivot's names are those very values.
            let message = format!("the Jinja of {} writes values of {names} into its SQL", named(node));
            let is_inside =
                |view| self.inside_view(view).is_some_and(|(_, inner)| ids.iter().any(|it| inner.contains(it)));
            if ["view", "materialized_view", "dynamic_table"].contains(&node.kind())
                || (node.is_ephemeral() && (0..self.relations.len()).any(is_inside))
            {
                let problem = Code::UnknownLineage.error(message + ", and a view's definition is not masked");
                return Some(problem.help("select them in SQL, or materialize it as a table"));
            }
            let is_blank = traced.columns.iter().zip(ids).any(|(column, id)| {
                let mut sources = column.flow.iter().flat_map(|flow| &flow.sources);
                classification.of(*id) == Class::Derived && sources.any(|(_, way)| *way == Derivation::Fetched)
            });
            is_blank.then(|| {
                Code::UnknownLineage
                    .error(message + ", so its columns may hold them, or be named after them")
                    .help("select them in SQL, or give each of its columns a tag or `clear` under `columns`")
            })
        };
        (0..self.relations.len()).filter_map(problem).collect()
    }
}
