//! The functions by which a login has a role for a while.

use bokashi_access::{Elevation, Model, Observed, Privileged, Terms};
use bokashi_connector::digest;
use bokashi_connector::elevation::{ElevationRecord, ElevationRequest};
use bokashi_connector::prober::TrialLease;
use bokashi_policy::{Code, Problem};

use super::Database;
use super::own_schema::{Seal, closing};
use crate::connect::Failure;
use crate::{ACCESS_SCHEMA, joined, literal};

/// Keeps real leases from counting until the transaction ends.
pub(super) const ONLY_TRIAL_LEASES: &str = "set local bokashi.leases = trial";

/// Nothing goes by cascade, so whatever someone has built on these stops the job.
pub(super) const REMOVAL: &str = "drop table if exists bokashi_access.terms, bokashi_access.requests, bokashi_access.leases; \
    drop function if exists bokashi_access.guard, bokashi_access.holds, bokashi_access.lends, bokashi_access.elevations, \
    bokashi_access.record, bokashi_access.start, bokashi_access.elevate, bokashi_access.approve, bokashi_access.end_elevation; \
    drop schema bokashi_access";

pub(super) fn wanted(model: &Model) -> Option<Elevation> {
    let row = |(role, Terms { key, seconds, requesters, approvers }): (usize, Terms)| {
        let approvers = approvers.map_or("null".into(), |it| literal(&it).to_string());
        format!(
            "({}, {}, '{seconds} s', {}, {approvers})",
            literal(&model.roles[role].name),
            literal(&key),
            literal(&requesters)
        )
    };
    let rows = Some(joined(model.terms().into_iter().map(row))).filter(|it| !it.is_empty())?;
    let mut definition = vec![
        include_str!("sql/elevation.sql").trim().into(),
        "delete from bokashi_access.terms".into(),
        format!("insert into bokashi_access.terms values {rows}"),
    ];
    let fingerprint = digest(&definition.concat());
    definition.extend(closing(ACCESS_SCHEMA, &fingerprint));
    Some(Elevation { fingerprint: Some(fingerprint), definition })
}

/// A statement that notes in `bokashi.has_leases` whether it could make them.
pub(super) fn trial(leases: &[TrialLease]) -> String {
    let row = |(at, it): (usize, &TrialLease)| {
        let [holder, role, requesters] = [it.holder, it.role, it.requesters].map(literal);
        let ends_at = if it.has_expired { "clock_timestamp()" } else { "'infinity'" };
        format!("(-1000000 * pg_backend_pid()::bigint - {at}, {holder}, {role}, {requesters}, {ends_at})")
    };
    let block = format!(
        "begin insert into bokashi_access.leases values {}; perform set_config('bokashi.has_leases', 'true', true); \
        exception when others then perform set_config('bokashi.has_leases', 'false', true); end",
        joined(leases.iter().enumerate().map(row))
    );
    format!("do {}", literal(&block))
}

impl Database {
    pub(super) fn read_elevation(&self, observed: &mut Observed) -> Result<(), Failure> {
        let fingerprint = match self.seal_of(ACCESS_SCHEMA)? {
            Seal::Missing => return Ok(()),
            Seal::Broken => None,
            Seal::Intact(fingerprint) => Some(fingerprint),
        };
        if fingerprint.is_some() {
            let describe = |it: ElevationRecord| Privileged {
                reason: format!("is elevated to `{}` until {}", it.role, it.ends_at.unwrap_or_default()),
                role: it.login,
            };
            observed.elevated = self.elevations("state = 'active'")?.into_iter().map(describe).collect();
        }
        observed.state.elevation = Some(Elevation { fingerprint, definition: Vec::new() });
        Ok(())
    }

    fn elevations(&self, condition: &str) -> Result<Vec<ElevationRecord>, Failure> {
        let [asked_at, ends_at] = ["asked_at", "ends_at"].map(super::in_utc);
        self.session.rows(&format!(
            "select id, login, role, state, extract(epoch from duration)::bigint as seconds, reason, {asked_at} as asked_at,
            approved_by, {ends_at} as ends_at, ended_by from bokashi_access.elevations() where {condition}"
        ))
    }

    pub(super) fn request(&self, request: ElevationRequest) -> Result<Vec<ElevationRecord>, Problem> {
        if let Seal::Missing = self.seal_of(ACCESS_SCHEMA)? {
            let problem = Code::UnknownName.error("no role can be had on request in this database");
            return Err(problem.help("give one `on_request` in the policy, and run `bokashi apply`"));
        }
        let call = match request {
            ElevationRequest::List => return Ok(self.elevations("true")?),
            ElevationRequest::Ask { role, duration, reason } => {
                format!("elevate({}, '{} s', {})", literal(role), duration.as_secs(), literal(reason))
            }
            ElevationRequest::Approve(id) => format!("approve({id})"),
            ElevationRequest::End(id) => format!("end_elevation({id})"),
        };
        // The session withholds what any function raises, and these messages are our own.
        let block = format!(
            "begin perform set_config('bokashi.answer', json_build_array(bokashi_access.{call}, '', '')::text, true); \
            exception when insufficient_privilege or invalid_parameter_value then \
            perform set_config('bokashi.answer', json_build_array(null, sqlstate, sqlerrm)::text, true); end"
        );
        self.session.execute(&format!("begin isolation level read committed; do {}", literal(&block)))?;
        let (id, state, message): (Option<u64>, String, String) =
            self.session.value("current_setting('bokashi.answer')::json")?;
        self.session.execute("commit")?;
        match id {
            Some(id) => Ok(self.elevations(&format!("id = {id}"))?),
            None if state == "42501" => Err(Code::PermissionDenied
                .error(message)
                .help("connect with your own login; `on_request` in the policy says who may")),
            None => Err(Code::InvalidArgument.error(message)),
        }
    }
}
