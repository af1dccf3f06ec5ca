//! Asking for a role for a while, approving that, and ending it. The database decides who may.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use bokashi_jobs::live::elevate::{ElevationRequest, elevate_as};
use bokashi_policy::{Code, Policy, Problem, Reason};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Refusal, Visitor};

/// As the database has it.
const LONGEST_REASON: usize = 1000;

#[derive(Serialize)]
pub(super) struct RoleOnRequest<'a> {
    name: &'a str,
    max_seconds: u64,
    needs_approval: bool,
}

#[derive(Deserialize)]
pub(super) struct Wish {
    role: String,
    seconds: u64,
    reason: String,
}

pub(super) fn roles(policy: &Policy) -> Vec<RoleOnRequest<'_>> {
    let all = policy.roles.iter().filter_map(|(name, role)| Some((name, role.as_ref().ok()?.on_request.as_ref()?)));
    all.map(|(name, it)| RoleOnRequest {
        name,
        max_seconds: it.max.value.as_secs(),
        needs_approval: !it.approvers.is_empty(),
    })
    .collect()
}

pub(super) async fn list(visitor: Visitor) -> Result<Json<Value>, Refusal> {
    visitor.run(|visitor| send(visitor, ElevationRequest::List)).await
}

pub(super) async fn ask(visitor: Visitor, Json(wish): Json<Wish>) -> Result<Json<Value>, Refusal> {
    wish.check(&visitor.served().0.policy)?;
    let Wish { role, seconds, reason } = wish;
    let duration = Duration::from_secs(seconds);
    visitor.run(move |visitor| send(visitor, ElevationRequest::Ask { role: &role, duration, reason: &reason })).await
}

pub(super) async fn approve(visitor: Visitor, Path(id): Path<u64>) -> Result<Json<Value>, Refusal> {
    visitor.run(move |visitor| send(visitor, ElevationRequest::Approve(id))).await
}

pub(super) async fn end(visitor: Visitor, Path(id): Path<u64>) -> Result<Json<Value>, Refusal> {
    visitor.run(move |visitor| send(visitor, ElevationRequest::End(id))).await
}

impl Wish {
    /// The database checks these too, but has one code for them all.
    fn check(&self, policy: &Policy) -> Result<(), Problem> {
        let refuse = |cause, reason| Err(Code::InvalidArgument.error(cause).because(reason));
        let Some(role) = roles(policy).into_iter().find(|it| it.name == self.role) else {
            return refuse("the role cannot be had on request", Reason::NotLent);
        };
        if !(1..=role.max_seconds).contains(&self.seconds) {
            return refuse(
                "the role cannot be had for that long",
                Reason::DurationOutOfRange { seconds: role.max_seconds },
            );
        }
        if self.reason.trim().is_empty() || self.reason.contains('\0') || self.reason.chars().count() > LONGEST_REASON {
            return refuse("a request needs a reason, of at most 1000 characters", Reason::NeedsReason);
        }
        Ok(())
    }
}

fn send(visitor: &Visitor, request: ElevationRequest) -> Result<Json<Value>, Refusal> {
    let records = elevate_as(visitor.served(), &*visitor.login, request).map_err(|problem| {
        let reason = match (problem.code, request) {
            (Code::PermissionDenied, ElevationRequest::List) => Reason::NoElevations,
            (Code::PermissionDenied, ElevationRequest::Ask { .. }) => Reason::MayNotAsk,
            (Code::PermissionDenied, ElevationRequest::Approve(_)) => Reason::MayNotApprove,
            (Code::PermissionDenied, ElevationRequest::End(_)) => Reason::MayNotEnd,
            (Code::InvalidArgument, ElevationRequest::Ask { .. }) | (Code::UnknownName, _) => Reason::NotLent,
            (Code::InvalidArgument, ElevationRequest::Approve(_)) => Reason::NotPending,
            _ => return problem,
        };
        problem.because(reason)
    })?;
    Ok(Json(json!({ "elevations": records })))
}
