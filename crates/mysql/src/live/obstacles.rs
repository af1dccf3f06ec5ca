//! The changes that `apply` must not make as things stand.

use std::collections::BTreeMap;

use bokashi_access::{Change, Finding, Masking, Object, Observed, Path};
use bokashi_connector::live::View;
use bokashi_policy::{Code, Problem, listed};

use super::LONGEST_NAME;
use super::read::Snapshot;
use crate::qualified;

fn moved_names(path: &Path, old: &Masking, new: &Masking) -> Option<Problem> {
    let moved = listed(new.moved_since(old));
    let problem = Code::Widening.error(format!(
        "in `{}`, {moved} now stands where a column with another mask did, and so may hold that one's values",
        path.name
    ));
    let help =
        format!("see that the rules fit what the columns hold, run: drop view {}", qualified(&path.schema, &path.name));
    (!moved.is_empty()).then(|| problem.help(help + "; and apply again"))
}

impl Snapshot<'_> {
    pub fn obstacles_to(&self, changes: &[Change], views: &BTreeMap<Path, View>, observed: &Observed) -> Vec<Problem> {
        let obstacle = |change: &Change| match change {
            Change::CreateRole(name) | Change::CreateCarrier(name, _) if name.chars().count() > LONGEST_NAME => Some(
                Code::InvalidName
                    .error(format!("the role `{name}` has more than MySQL's {LONGEST_NAME} characters"))
                    .help("shorten the name of the role or the tier, or the `role_prefix`"),
            ),
            Change::CreateSchema(name) if self.is_view_schema_taken => Some(
                Code::RoleConflict
                    .error(format!("the database `{name}` exists, and bokashi did not create it"))
                    .help("move what it holds to another, and drop it"),
            ),
            Change::SetMasks { view, .. } => {
                moved_names(view, observed.state.masks.get(view)?, &views.get(view)?.masking)
            }
            _ => None,
        };
        changes
            .iter()
            .filter_map(obstacle)
            .chain(self.idle_memberships(changes))
            .chain(self.lack_of_trust(changes))
            .collect()
    }

    fn lack_of_trust(&self, changes: &[Change]) -> Option<Problem> {
        let problem = Code::PermissionDenied
            .error("a masked view needs a function as its guard, and the binary log forbids this login to create one")
            .help("set the server's `log_bin_trust_function_creators`, or connect as a login with SUPER");
        let sets_masks = changes.iter().any(|it| matches!(it, Change::SetMasks { .. }));
        (sets_masks && !self.guards.may_create_functions).then_some(problem)
    }

    /// A grant on a whole database is usual here. Its holder would seem to be masked, and go on reading raw values.
    fn idle_memberships(&self, changes: &[Change]) -> Vec<Problem> {
        let joins = |name: &String| {
            changes
                .iter()
                .any(|it| matches!(it, Change::AddMember { membership, is_new: true } if membership.member == *name))
        };
        let loses_grant = |name: &String| {
            changes.iter().any(
                |it| matches!(it, Change::Revoke { object: Object::Future { .. }, grantees, .. } if grantees.contains(name)),
            )
        };
        let refusal = |it: &Finding| {
            let problem = Code::Bypass.error(format!("{}, so no mask would bind it", it.message));
            problem.help("revoke that grant, or give it tier `raw`")
        };
        self.above_masks.borrow().iter().filter(|it| joins(&it.role) && !loses_grant(&it.object)).map(refusal).collect()
    }
}
