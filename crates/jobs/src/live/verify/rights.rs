//! What must be allowed is allowed, and what must be denied is denied.

use bokashi_access::{FindingKind, InPlace, Kind, Object, Path, SELECT, WRITES};
use bokashi_connector::prober::{Answer, Question};
use bokashi_policy::listed;

use super::tally::Gap;
use super::{Tally, Verifier};

pub struct Probe<'a> {
    pub question: Question<'a>,
    pub is_allowed: bool,
}

impl Verifier<'_> {
    pub(super) fn key_probe(&self, role: usize) -> Option<Probe<'_>> {
        let question = Question::Read(&self.observed.key, Vec::new());
        // dbt's hooks and macros name the key in what they build.
        let state = &self.observed.state;
        let builds = self.model.builders().any(|builder| state.holds(&self.model.roles[role].name, &builder.name));
        (!builds && !self.owns(role, &self.observed.key)).then_some(Probe { question, is_allowed: false })
    }

    /// Reading a masked view that the role may read is left to the samples.
    pub(super) fn probes<'a>(&'a self, role: usize, relation: usize, view: Option<&'a Path>) -> Vec<Probe<'a>> {
        let (rights, described) = (&self.model.rights[role], &self.model.inventory.relations[relation]);
        let (path, names) = (&described.path, &self.model.inventory.catalog.tables[relation].columns);
        let read = |path, columns: &[usize], is_allowed| Probe {
            question: Question::Read(path, columns.iter().map(|&column| names[column].as_str()).collect()),
            is_allowed,
        };
        let write = |path, privilege, is_allowed| {
            Some(Probe { question: Question::Write { path, privilege, column: names.first()?.as_str() }, is_allowed })
        };
        let all = Vec::from_iter(0..names.len());
        let mut probes = match self.model.in_place(role, relation) {
            InPlace::Whole => vec![read(path, &all, true)],
            // Its masked view needs the reader to have the system's columns.
            InPlace::Nothing if !described.row_ids.is_empty() && view.is_some() => {
                all.iter().map(|&column| read(path, &[column], false)).collect()
            }
            InPlace::Nothing => vec![read(path, &[], false)],
            InPlace::Columns(open) => {
                let closed = all.iter().filter(|column| !open.contains(column));
                closed.map(|&column| read(path, &[column], false)).chain([read(path, &open, true)]).collect()
            }
        };
        // Most views cannot be written by anyone, so only a write that succeeds says something of them.
        let writes = WRITES.into_iter().filter(|it| described.kind != Kind::View || !rights.has(relation, it));
        probes.extend(writes.filter_map(|privilege| write(path, privilege, rights.has(relation, privilege))));
        if self.owns(role, path) {
            probes.retain(|probe| probe.is_allowed);
        }
        if let Some(view) = view.filter(|view| !self.owns(role, view)) {
            probes.extend(
                (!rights.has(relation, SELECT) && !self.model.may_borrow(role, relation))
                    .then(|| read(view, &[], false)),
            );
            probes.extend(WRITES.into_iter().filter_map(|privilege| write(view, privilege, false)));
        }
        probes
    }

    /// Nothing can be denied to an owner. The audit says who must not be one.
    fn owns(&self, role: usize, path: &Path) -> bool {
        let owner = self.observed.owners.get(&Object::Relation(path.clone()));
        owner.is_some_and(|owner| self.observed.state.holds(&self.model.roles[role].name, owner))
    }
}

pub(super) fn judge(role: usize, question: &Question, is_allowed: bool, answer: Answer, tally: &mut Tally) {
    let (path, is_read) = match question {
        Question::Read(path, _) => (path, true),
        Question::Write { path, .. } => (path, false),
        _ => return,
    };
    let act = || match question {
        Question::Read(_, columns) if columns.len() == 1 => format!("read {} of `{path}`", listed(columns)),
        Question::Write { privilege, .. } => format!("run {privilege} on `{path}`"),
        _ => format!("read `{path}`"),
    };
    // The server looks at the rights first.
    let answer = if is_read && matches!(answer, Answer::Unpopulated) { Answer::Allowed } else { answer };
    match (is_allowed, answer) {
        (true, Answer::Allowed) => tally.roles[role].allowed += 1,
        (false, Answer::Denied) => tally.roles[role].denied += 1,
        (false, Answer::Allowed) => {
            tally.find(FindingKind::NotDenied, role, path, format!("can {}, which the policy does not allow", act()));
        }
        (true, Answer::Denied | Answer::Missing) => {
            tally.find(FindingKind::LostAccess, role, path, format!("cannot {}, though the policy allows it", act()));
        }
        (_, Answer::Unasked(reason)) => tally.gap(Gap::Unseen, [role], path, &reason),
        (_, Answer::Failed(reason)) if is_allowed || is_read => tally.gap(Gap::Unseen, [role], path, &reason),
        _ => {}
    }
}
