//! The audit trail, for those whom the database lets read it.

use axum::Json;
use axum::extract::Query;
use bokashi_jobs::Problems;
use bokashi_jobs::live::audit::audit_as;
use bokashi_policy::{Code, Problem, Reason};
use serde::Deserialize;
use serde_json::{Value, json};

use super::refusal::described;
use super::{Refusal, Visitor};

/// The latest so many are sent.
const MOST_EVENTS: usize = 500;

#[derive(Deserialize)]
pub(super) struct Filter {
    /// As `audit --since`.
    since: Option<String>,
    kind: Option<String>,
    /// A part of the name, in any letter case.
    #[serde(default)]
    login: String,
}

pub(super) async fn access(visitor: Visitor) -> Result<Json<Value>, Refusal> {
    visitor.run(|visitor| Ok(Json(json!({ "may_read": visitor.login.may_read_trail()? })))).await
}

pub(super) async fn events(visitor: Visitor, Query(filter): Query<Filter>) -> Result<Json<Value>, Refusal> {
    visitor.run(move |visitor| Ok(Json(read(visitor, &filter)?))).await
}

fn read(visitor: &Visitor, Filter { since, kind, login }: &Filter) -> Result<Value, Problem> {
    let mut problems = Problems::default();
    let Ok(mut report) = audit_as(visitor.served(), &*visitor.login, since.as_deref(), &mut problems) else {
        let problem =
            problems.errors().next().cloned().unwrap_or_else(|| Code::Internal.error("the trail was not read"));
        return Err(if problem.code == Code::PermissionDenied {
            problem.because(Reason::MayNotReadTrail)
        } else {
            problem
        });
    };
    let login = login.trim().to_lowercase();
    report
        .events
        .retain(|it| kind.as_ref().is_none_or(|kind| it.kind == *kind) && it.login.to_lowercase().contains(&login));
    Ok(json!({
        "events": Vec::from_iter(report.events.iter().rev().take(MOST_EVENTS)), "count": report.events.len(),
        "reads_since": report.reads_since, "problems": Vec::from_iter(problems.into_vec().iter().map(described)),
    }))
}
