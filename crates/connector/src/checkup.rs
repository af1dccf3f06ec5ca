//! One line of `doctor`. It holds no cell's value and no secret.

use bokashi_policy::Problem;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Checkup {
    /// For programs.
    pub name: String,
    /// What must hold.
    pub claim: String,
    pub result: CheckupResult,
    /// What was met instead, or why it could not be tried.
    pub found: Option<String>,
    /// What follows from a failure.
    pub effect: Option<String>,
    pub remedy: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckupResult {
    Passed,
    Failed,
    NotChecked,
}

impl Checkup {
    pub fn passed(name: &str, claim: impl Into<String>) -> Checkup {
        Checkup {
            name: name.into(),
            claim: claim.into(),
            result: CheckupResult::Passed,
            found: None,
            effect: None,
            remedy: None,
        }
    }

    /// It has failed, with this `effect`, if there is a problem.
    pub fn of(name: &str, claim: &str, effect: &str, problem: Option<Problem>) -> Checkup {
        let Some(Problem { message, help, .. }) = problem else { return Checkup::passed(name, claim) };
        let (found, effect) = (Some(message), Some(effect.into()));
        Checkup { result: CheckupResult::Failed, found, effect, remedy: help, ..Checkup::passed(name, claim) }
    }

    pub fn not_checked(name: &str, claim: &str, reason: impl Into<String>) -> Checkup {
        Checkup { result: CheckupResult::NotChecked, found: Some(reason.into()), ..Checkup::passed(name, claim) }
    }
}
