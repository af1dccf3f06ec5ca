//! Each reader of a filtered relation must get just the rows that its conditions pick in the table.

use std::collections::BTreeMap;

use bokashi_access::{FindingKind, Kind};
use bokashi_connector::prober::{Answer, Question};
use bokashi_policy::Problem;

use super::tally::Gap;
use super::values::Viewer;
use super::{Tally, Verifier};

const COUNTED: u32 = 1_000_000;
/// Of the rows that a table's own row security shows, so many are listed.
const LISTED: u32 = 10_000;

/// By viewer and relation, the rows that it is to get, unless those are all. `None` if its values cannot be compared.
pub type Filters<'a> = BTreeMap<(Viewer<'a>, usize), Option<String>>;

impl<'a> Verifier<'a> {
    pub(super) fn count_rows(
        &self,
        viewers: &[Viewer<'a>],
        relations: &[usize],
        tally: &mut Tally,
    ) -> Result<Filters<'a>, Problem> {
        let (model, mut filters) = (self.model, Filters::new());
        for &relation in relations {
            let has_row_security = !model.inventory.relations[relation].row_ids.is_empty();
            let readers = viewers.iter().filter(|it| {
                it.roles().iter().any(|&role| model.can_read(role, relation) || model.may_borrow(role, relation))
            });
            for &viewer in readers.filter(|_| model.is_filtered(relation) || has_row_security) {
                filters.extend(self.count(viewer, relation, tally)?.map(|filter| ((viewer, relation), filter)));
            }
        }
        Ok(filters)
    }

    /// Gives the viewer's entry of `Filters`.
    fn count(&self, viewer: Viewer, relation: usize, tally: &mut Tally) -> Result<Option<Option<String>>, Problem> {
        let (model, name, table) = (self.model, viewer.name(self.model), &self.model.inventory.relations[relation]);
        let in_place = model.is_masked_in_place(relation).then(|| table.path.clone());
        let Some(view) = model.view_of(relation).or(in_place) else { return Ok(None) };
        let ask = |role, question| Ok::<_, Problem>(self.prober.ask(role, &[question])?.and_then(|mut it| it.pop()));
        let mut give_up = |gap, reason: &str| {
            tally.gap(gap, viewer.role(), &table.path, reason);
            Ok(Some(None))
        };
        let conditions = model.rows_of(viewer.roles(), relation).map(|rules| {
            let conditions = rules.into_values().filter_map(|rule| rule?.condition.as_ref());
            let each = conditions.filter_map(|it| model.condition_sql(&it.value, relation, Some(name)).ok());
            each.fold("false".into(), |all: String, next| format!("{all} or {next}"))
        });
        let (filter, within) = match table.row_ids.is_empty() {
            true => (conditions, COUNTED),
            false => match (ask(Some(name), Question::OwnRows { relation, within: LISTED })?, conditions) {
                (Some(Answer::Picked(own, _)), None) => (Some(own), LISTED),
                (Some(Answer::Picked(own, ..LISTED)), Some(conditions)) => {
                    (Some(format!("{own} and ({conditions})")), LISTED)
                }
                (Some(Answer::Picked(..)), _) => {
                    return give_up(Gap::Partial, "its row security shows too many rows to list");
                }
                (Some(Answer::Unasked(reason) | Answer::Failed(reason)), _) => return give_up(Gap::Unseen, &reason),
                _ => return give_up(Gap::Unseen, "its row security cannot be asked as this role"),
            },
        };
        let expected = ask(None, Question::Count { path: &table.path, filter: filter.as_deref(), within })?;
        let seen = ask(Some(name), Question::Count { path: &view, filter: None, within })?;
        let (kind, word) = match (seen, expected) {
            (Some(Answer::Count(seen)), Some(Answer::Count(expected))) if seen > expected => {
                (FindingKind::HiddenRow, "more")
            }
            (Some(Answer::Count(seen)), Some(Answer::Count(expected))) if seen < expected => {
                if table.kind == Kind::View && model.is_masked_in_place(relation) {
                    return give_up(Gap::Partial, "the filters of its tables take further rows from it");
                }
                (FindingKind::LostAccess, "fewer")
            }
            (_, Some(Answer::Unasked(reason))) => return give_up(Gap::Unseen, &reason),
            // The samples say why either could not be read.
            _ => return Ok(filter.map(Some)),
        };
        tally.find_for(kind, name, &view, format!("gets {word} rows of `{view}` than its conditions give"));
        Ok(Some(None))
    }
}
