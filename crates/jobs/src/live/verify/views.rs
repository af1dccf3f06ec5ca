//! A grant on a view opens nothing if the view's owner has lost what it reads.

use std::time::Duration;

use bokashi_access::{Finding, FindingKind, PUBLIC, shown};
use bokashi_connector::prober::{Answer, Extract, Part};
use bokashi_policy::Problem;

use super::Verifier;
use super::readers::Reader;

/// A grant to PUBLIC is held by every role of the server.
const MOST_ASKED: usize = 20;
const LIMIT: Duration = Duration::from_secs(10);

impl Verifier<'_> {
    /// Whether it is about a view, and the server refuses that to all who could use the grant and can be asked.
    pub(super) fn is_disproved(&self, finding: &Finding) -> Result<bool, Problem> {
        let mut relations = self.model.inventory.relations.iter().filter(|_| finding.kind == FindingKind::View);
        let Some(relation) = relations.position(|it| it.path.to_string() == finding.object) else { return Ok(false) };
        let (path, names) =
            (&self.model.inventory.relations[relation].path, &self.model.inventory.catalog.tables[relation].columns);
        let grantee = if finding.role == shown(PUBLIC) { PUBLIC } else { &finding.role };
        let is_hidden =
            |&it: &usize| self.model.is_secret(relation, it) || self.model.classes[relation][it].is_personal();
        let (door, all) = (self.readers.door(path), Vec::from_iter((0..names.len()).filter(is_hidden)));
        let principals = self.observed.principals.values().filter(|it| !it.is_built_in || it.name == grantee);
        let readers = principals.map(|it| Reader::new(&it.name, self.model, self.observed, &self.readers.holdings));
        let mut holders =
            Vec::from_iter(readers.filter(|it| it.held.contains(grantee) && !self.readers.runs_the_place(it)));
        if holders.is_empty() {
            return Ok(false);
        }
        holders.retain(|it| !door.columns(&it.held, &all, names).is_empty());
        holders.sort_by_key(|it| (it.name != grantee, it.role.is_none()));
        let mut is_denied = holders.is_empty();
        for holder in holders.iter().take(MOST_ASKED) {
            let columns = door.columns(&holder.inherited, &all, names);
            let Some(asker) = holder.asker else { continue };
            // The server may refuse one column for its subquery, and give the next.
            for columns in columns.chunks(1) {
                let extract = Extract { relation, path, columns, part: Part::First, rows: 0 };
                match self.prober.extract(Some(asker), &[extract], LIMIT)?.as_deref() {
                    Some([Answer::Denied]) => is_denied = true,
                    Some(_) => return Ok(false),
                    None => break,
                }
            }
        }
        Ok(is_denied)
    }
}
