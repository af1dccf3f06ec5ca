//! The procedures by which a user has a role for a while.

use std::collections::BTreeMap;

use bokashi_access::{
    Membership, Model, Object, Observed, Path, Privileged, Routine, State, Store, StoreKind, Terms, TimedGrant, USAGE,
};
use bokashi_connector::elevation::{ElevationRecord, ElevationRequest};
use bokashi_connector::marks::Mark;
use bokashi_policy::{Code, Problem, spell_duration};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::loads::give;
use super::{Database, Snapshot, USER_PREFIX};
use crate::admin_schema::Named;
use crate::connect::Failure;
use crate::javascript::Script;
use crate::{in_utc, joined, literal, qualified};

/// Each one's name before the database's, its function in the code, and its arguments.
const PROCEDURES: [(&str, &str, &[&str]); 4] = [
    ("ELEVATE_", "elevate", &["ROLE_NAME", "DURATION", "REASON"]),
    ("APPROVE_", "approve", &["ID"]),
    ("END_ELEVATION_", "end", &["ID"]),
    ("ELEVATIONS_", "list", &[]),
];

#[derive(Serialize, Deserialize)]
struct ElevationMark {
    database: String,
    fingerprint: String,
}

impl Mark for ElevationMark {
    const PREFIX: &str = "bokashi elevation: ";
}

impl ElevationMark {
    fn routine(&self, name: &str) -> Routine {
        let (title, job) = (format!("the procedure {name}"), "serves requests for a role".into());
        Routine { title, job, fingerprint: Some(self.line()), ..Routine::default() }
    }
}

/// A row of SHOW USER PROCEDURES.
#[derive(Deserialize)]
struct Located {
    catalog_name: String,
    schema_name: String,
    #[serde(flatten)]
    procedure: Named,
}

#[derive(Deserialize)]
struct Running {
    login: String,
    role: String,
    requesters: String,
    ends_at: String,
}

/// How many arguments it has, if it is one of these procedures.
pub(super) fn arity(procedure: &str) -> Option<usize> {
    PROCEDURES.iter().find(|(prefix, ..)| procedure.starts_with(prefix)).map(|(.., arguments)| arguments.len())
}

pub(super) fn is_among(routines: &BTreeMap<Path, Routine>) -> bool {
    routines.keys().any(|path| arity(&path.name).is_some())
}

impl Database<'_> {
    fn requests_table(&self) -> String {
        format!("REQUESTS_{}", self.name())
    }

    pub(super) fn installed_elevation(&self, procedures: &[Named]) -> impl Iterator<Item = (Path, Routine)> {
        let marked = procedures.iter().filter_map(|it| Some((&it.name, ElevationMark::read(it.comment.as_deref())?)));
        marked
            .filter(|(_, mark)| mark.database == self.name())
            .map(|(name, mark)| (self.in_home(name), mark.routine(name)))
    }

    /// The requester has no policy file, so the procedure is looked for.
    pub(super) fn request(&self, request: ElevationRequest) -> Result<Vec<ElevationRecord>, Problem> {
        let (at, arguments) = match request {
            ElevationRequest::Ask { role, duration, reason } => {
                (0, vec![role.into(), spell_duration(duration), reason.into()])
            }
            ElevationRequest::Approve(id) => (1, vec![id.to_string()]),
            ElevationRequest::End(id) => (2, vec![id.to_string()]),
            ElevationRequest::List => (3, Vec::new()),
        };
        let (session, name) = (&self.session, format!("{}{}", PROCEDURES[at].0, self.name()));
        // The right to ask may lie with any of the user's roles.
        session.execute("use secondary roles all").or_else(|it| if it.is_pinned() { Ok(()) } else { Err(it) })?;
        let mut found: Vec<Located> =
            session.rows(&format!("show user procedures like {} in account", literal(&name)))?;
        let is_home = |it: &Located| self.home.schema.is_empty() || self.home.is(&it.catalog_name, &it.schema_name);
        found.retain(|it| {
            it.procedure.name == name && is_home(it) && ElevationMark::read(it.procedure.comment.as_deref()).is_some()
        });
        let procedure = match &found[..] {
            [only] => qualified([&*only.catalog_name, &only.schema_name, &name]),
            [] => {
                let problem = Code::PermissionDenied.error(format!(
                    "`{}` may ask for no role in {}, and approve none",
                    session.user,
                    self.name()
                ));
                return Err(problem.help("connect with your own login; `on_request` in the policy says who may"));
            }
            _ => {
                return Err(Code::AmbiguousName
                    .error(format!("several schemas have {name}"))
                    .help("give a policy with `snowflake.home`"));
            }
        };
        match session.call(&format!("call {procedure}({})", joined(arguments.iter().map(|it| literal(it)))), None) {
            Ok(answer) => serde_json::from_str(&answer)
                .map_err(|_| Code::EngineError.error("the procedure's answer has an unexpected form")),
            Err(ref failure) if let Some(cause) = failure.thrown("Denied") => Err(Code::PermissionDenied
                .error(cause)
                .help("connect with your own login; `on_request` in the policy says who may")),
            Err(ref failure) if let Some(cause) = failure.thrown("Refused") => Err(Code::InvalidArgument.error(cause)),
            Err(failure) => Err(failure.into()),
        }
    }
}

impl Snapshot<'_> {
    /// A timed grant that no running request accounts for is a membership like any other.
    pub(super) fn sort_timed_grants(
        &self,
        timed: Vec<(Membership, String)>,
        observed: &mut Observed,
    ) -> Result<(), Failure> {
        let (live, table) = (self.live, self.live.requests_table());
        let mut running: Vec<Running> = Vec::new();
        if !timed.is_empty() && self.private_tables.contains(&table) {
            let query = format!(
                "select login, role, requesters, ends_at from {} where ended_by is null and ends_at > {} order by ends_at desc",
                live.home.private_object(&table),
                in_utc("current_timestamp()")
            );
            running = live.session.rows(&query).or_else(Failure::or_none)?;
        }
        for (membership, expires_on) in timed {
            let is_its = |it: &&Running| {
                it.role == membership.role && Some(&*it.login) == membership.member.strip_prefix(USER_PREFIX)
            };
            match running.iter().find(is_its).filter(|it| !outlasts(&expires_on, &it.ends_at)) {
                Some(Running { role, requesters, ends_at, .. }) => {
                    let reason = format!("is elevated to `{role}` until {ends_at}");
                    observed.elevated.push(Privileged { role: membership.member.clone(), reason });
                    observed.timed_grants.push(TimedGrant { membership, requesters: requesters.clone() });
                }
                None => drop(observed.state.memberships.insert(membership, Default::default())),
            }
        }
        Ok(())
    }

    pub(super) fn define_elevation(&self, model: &Model, wanted: &mut State) {
        let (live, all_terms) = (self.live, model.terms());
        if all_terms.is_empty() {
            return;
        }
        let (home, trail) = (&live.home, live.trail_table());
        let [requests, ids] =
            [live.requests_table(), format!("REQUEST_IDS_{}", live.name())].map(|it| home.private_object(&it));
        let columns = "id number, login varchar, role varchar, requesters varchar, seconds number, reason varchar, \
            asked_at varchar, approved_by varchar, ends_at varchar, ended_by varchar";
        let definition = vec![
            trail.creating(),
            format!("create sequence if not exists {ids} order"),
            format!("create table if not exists {requests} ({columns})"),
        ];
        let store = Store {
            kind: StoreKind::History,
            title: format!("the table of requests, {}", live.requests_table()),
            definition,
        };
        wanted.stores.insert(live.in_private(&live.requests_table()), store);

        let described = |(&role, Terms { key, seconds, requesters, approvers }): (&usize, &Terms)| {
            let max = spell_duration(std::time::Duration::from_secs(*seconds));
            json!({ "role": model.roles[role].name, "key": key, "seconds": seconds, "max": max, "requesters": requesters, "approvers": approvers })
        };
        let terms = Vec::from_iter(all_terms.iter().map(described));
        let plan = json!({ "terms": terms, "requests": requests, "ids": ids, "recording": trail.adding(), "now": in_utc("current_timestamp()") });
        for (prefix, action, arguments) in PROCEDURES {
            let call = format!("return JSON.stringify(actions.{action}({}));\n", arguments.join(", "));
            let script = Script {
                plan: plan.clone(),
                code: format!("{}{call}", include_str!("elevation.js")),
                has_owner_s_rights: true,
            };
            let (name, mark) = (
                format!("{prefix}{}", live.name()),
                ElevationMark { database: live.name().into(), fingerprint: script.fingerprint() },
            );
            let declared = joined(arguments.iter().map(|it| format!("{} varchar", it.to_lowercase())));
            let definition = script.definition(home, (&name, &declared), &mark.line());
            wanted.routines.insert(live.in_home(&name), Routine { definition, ..mark.routine(&name) });
            for carrier in all_terms.values().flat_map(|it| it.approvers.iter().chain([&it.requesters])) {
                if wanted.carriers.contains_key(carrier) {
                    self.open_home(wanted, carrier);
                    give(wanted, carrier, Object::Procedure(live.in_home(&name)), USAGE);
                }
            }
        }
    }
}

/// Whether someone has made the grant longer than its request. SHOW gives seconds since 1970.
fn outlasts(expires_on: &str, ends_at: &str) -> bool {
    let ends = match bokashi_mask::parse_as(ends_at, &bokashi_mask::Type::TimestampTz, Default::default()) {
        Ok(bokashi_mask::Value::TimestampTz { nanos }) => nanos / 1_000_000_000,
        _ => return true,
    };
    expires_on.split(['.', ' ']).next().and_then(|it| it.parse::<i128>().ok()).is_some_and(|expires| expires > ends + 1)
}
