//! The foreign keys and the policy's `references` among the tables of a copy.

use bokashi_mask::Predicate;
use bokashi_policy::{Link, LinkKind};

use super::CopyPlan;
use crate::Source;

/// Each end is a table, and some of its columns.
pub struct Relationship<'a> {
    pub child: (usize, Vec<usize>),
    pub parent: (usize, Vec<usize>),
    pub when: Option<&'a Predicate>,
    pub ignores_case: bool,
}

impl<'a> CopyPlan<'a> {
    fn gives_rows(&self, table: usize) -> bool {
        self.tables.binary_search(&table).is_ok() && self.has_rows(table)
    }

    /// Those of the policy alone, between tables that give rows.
    pub fn references(&self) -> Vec<Relationship<'a>> {
        let links = self.target.policy.references_in(&self.survey.catalog, &mut Vec::new()).into_iter();
        let links = links.filter(|(link, _)| self.gives_rows(link.child.table) && self.gives_rows(link.parent.table));
        Vec::from_iter(links.map(|(link, when)| {
            let [child, parent] = [link.child, link.parent].map(|id| (id.table, vec![id.column]));
            Relationship { child, parent, when, ignores_case: false }
        }))
    }

    pub(super) fn relationships(&self, source: &dyn Source) -> Vec<Relationship<'a>> {
        let mut all = self.references();
        for Relationship { parent: (table, columns), ignores_case, .. } in &mut all {
            *ignores_case = source.schema(*table).columns[columns[0]].ignores_case;
        }
        for &table in self.tables.iter().filter(|&&table| self.has_rows(table)) {
            let enforced = source.schema(table).foreign_keys;
            all.extend(enforced.is_empty().then(|| self.recorded_keys(table)).into_iter().flatten());
            for key in enforced.into_iter().filter(|key| self.gives_rows(key.parent)) {
                let ((own, theirs), parent): ((_, Vec<usize>), _) =
                    (key.columns.into_iter().unzip(), source.schema(key.parent));
                let ignores_case = theirs.iter().any(|&at| parent.columns[at].ignores_case);
                all.push(Relationship { child: (table, own), parent: (key.parent, theirs), when: None, ignores_case });
            }
        }
        all
    }

    /// A warehouse only records its foreign keys, a column at a time.
    fn recorded_keys(&self, table: usize) -> Vec<Relationship<'a>> {
        let (mut keys, links) = (Vec::<Relationship>::new(), self.survey.catalog.links.iter());
        let own = links.filter(|it| {
            it.kind == LinkKind::ForeignKey && it.child.table == table && self.gives_rows(it.parent.table)
        });
        for Link { parent, child, .. } in own {
            match keys.last_mut().filter(|it| it.parent.0 == parent.table && !it.parent.1.contains(&parent.column)) {
                Some(key) => {
                    key.child.1.push(child.column);
                    key.parent.1.push(parent.column);
                }
                None => {
                    let [child, parent] = [child, parent].map(|id| (id.table, vec![id.column]));
                    keys.push(Relationship { child, parent, when: None, ignores_case: false });
                }
            }
        }
        keys
    }

    /// Those by which a share such as `5%` picks the same rows each time: a key, or else all that it stores.
    pub fn identifying_columns(&self, source: &dyn Source, table: usize) -> Vec<usize> {
        let (described, mut keys) = (&self.survey.catalog.tables[table], source.schema(table).unique_keys);
        keys.retain(|it| !(it.is_partial || it.has_expression || it.is_exclusion || it.columns.is_empty()));
        let key = keys.into_iter().min_by_key(|it| !it.is_primary).map(|it| it.columns);
        let referenced =
            || self.relationships(source).into_iter().find(|it| it.parent.0 == table).map(|it| it.parent.1);
        let named = || described.columns.iter().position(|it| it.folded() == "id").map(|at| vec![at]);
        let stored = || (0..described.columns.len()).filter(|it| !described.computed.contains(it)).collect();
        key.or_else(referenced).or_else(named).unwrap_or_else(stored)
    }
}
