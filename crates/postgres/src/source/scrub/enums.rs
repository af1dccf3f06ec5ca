//! An enum's labels are the values of its columns.

use std::collections::{BTreeSet, HashMap, HashSet};

use bokashi_mask::Mask;
use bokashi_policy::Problem;

use super::{Scrub, UserType};
use crate::source::rehearsal::rehearse;
use crate::source::script::Script;
use crate::{joined, qualified};
use bokashi_connector::structure::{Fate, Masking, Relabelled, is_commonplace, quoted};

impl Scrub<'_> {
    fn fate(&self, user: (usize, usize)) -> &Fate {
        &self.scrubber.schema.columns[self.number(user)].fate
    }

    fn maskings(&self, users: &[(usize, usize)]) -> Vec<&Masking> {
        users.iter().filter_map(|&it| self.scrubber.schema.columns[self.number(it)].masking()).collect()
    }

    pub(super) fn note_labels(&mut self, types: &[UserType]) {
        for ty in types {
            let users = self.users(ty);
            let masked = users.iter().find(|&&it| matches!(self.fate(it), Fate::Masked(_))).map(|&it| self.number(it));
            let is_cleared = users.iter().any(|&it| matches!(self.fate(it), Fate::Clear));
            for label in ty.labels.iter().flatten() {
                match masked {
                    Some(column) => self.scrubber.add_value(column, label),
                    None if !is_cleared => self.scrubber.note_text(label),
                    None => {}
                }
            }
        }
    }

    /// The labels that the copy's rows will hold, in clear columns or as the results of `sql` masks.
    fn labels_in_use<'l>(&self, labels: &'l [String], users: &[(usize, usize)]) -> Result<HashSet<&'l str>, Problem> {
        let mut used = HashSet::new();
        for table in self.secrets.tables.iter().filter(|_| self.secrets.reads_rows) {
            for &(_, at) in users.iter().filter(|(relation, _)| *relation == table.index) {
                let Some(expression) = table.read_as_it_is(at) else { continue };
                let query = format!("select distinct cast({expression} as text) from only {}", table.relation.sql());
                rehearse(&self.source.session, &query)?;
                let cells: BTreeSet<Option<String>> = self.source.session.value(&format!("array({query})"))?;
                let column = &table.relation.columns[at];
                // Inside an array or a record, quotes and backslashes are doubled or escaped.
                let bare = |text: &str| text.replace(['"', '\\'], "");
                let holds = |cell: &str, label: &str| match column.labels.is_some() && !column.is_array {
                    true => cell == label,
                    false => bare(cell).contains(&bare(label)),
                };
                used.extend(
                    labels
                        .iter()
                        .map(String::as_str)
                        .filter(|label| cells.iter().flatten().any(|cell| holds(cell, label))),
                );
            }
        }
        Ok(used)
    }

    /// Each label gives way to its mask, or to a placeholder, unless the copy shows it anyway.
    pub(super) fn relabel(&mut self, script: &mut Script, types: &[UserType]) -> Result<(), Problem> {
        let mut definitions = HashMap::new();
        for (ty, labels) in types.iter().filter_map(|ty| Some((ty, ty.labels.as_ref()?))) {
            let users = self.users(ty);
            let maskings = self.maskings(&users);
            let is_cleared = users.iter().any(|&it| matches!(self.fate(it), Fate::Clear));
            let used = if maskings.is_empty() { HashSet::new() } else { self.labels_in_use(labels, &users)? };
            let images = |label: &str| Vec::from_iter(maskings.iter().filter_map(|it| it.image(label)?));
            let constants =
                Vec::from_iter(maskings.iter().filter(|it| matches!(it.mask, Mask::Redact | Mask::Constant(_))));
            let stand_in = |(at, label): (usize, &String)| {
                let own = maskings.iter().filter(|it| it.is_one_to_one()).find_map(|it| it.image(label)?);
                let redacted =
                    constants.iter().filter(|it| at == 0 && it.mask == Mask::Redact).find_map(|it| it.image(label)?);
                match own {
                    _ if maskings.is_empty() && (is_cleared || !self.scrubber.reveals(label, &[])) => label.clone(),
                    _ if used.contains(label.as_str()) || images(label).contains(label) => label.clone(),
                    Some(image) => image,
                    None if is_commonplace(label) => label.clone(),
                    None => redacted.unwrap_or_else(|| self.scrubber.placeholder(label)),
                }
            };
            let stand_ins = Vec::from_iter(labels.iter().enumerate().map(stand_in));
            let (mut all, mut seen) = (stand_ins.clone(), HashSet::new());
            all.extend(labels.iter().flat_map(|label| images(label)));
            all.retain(|label| seen.insert(label.clone()));
            if all != *labels {
                definitions.insert(qualified(&ty.schema, &ty.name), joined(all.iter().map(|label| quoted(label))));
                self.changes.rewritten.insert(format!("type {}", ty.name));
            }
            self.scrubber.enums.push(Relabelled {
                schema: ty.schema.clone(),
                name: ty.name.clone(),
                labels: labels.iter().cloned().zip(stand_ins).collect(),
                users: users.into_iter().map(|it| self.number(it)).collect(),
            });
        }
        for statement in script.entries.iter_mut().filter(|it| it.kind == "TYPE").flat_map(|it| &mut it.statements) {
            if let Some((name, labels)) = definitions.get_key_value(super::first_qualified(statement)) {
                *statement = format!("CREATE TYPE {name} AS ENUM ({labels});");
            }
        }
        Ok(())
    }
}
