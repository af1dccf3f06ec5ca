//! What the operators' page asks of an engine.

use std::sync::Arc;

use bokashi_policy::{Load, Policy, Problem};

use super::{Entry, Loader};
use crate::live::AccessControl;

pub type AccessWork<'a, 'p> = &'a mut dyn FnMut(Box<dyn AccessControl + 'p>);

/// Lets operators sign in with their own logins.
pub trait Portal: Send + Sync {
    /// Whether a user may have a second factor, and so a one-time code.
    fn takes_passcode(&self) -> bool {
        false
    }
    /// An error is not counted as a failed attempt, so a wrong password must never give one.
    fn sign_in(&self, user: &str, password: &str, passcode: Option<&str>) -> Result<SignIn, Problem>;
}

pub enum SignIn {
    Accepted(Arc<dyn Operator>),
    Rejected,
    /// The server lets the user in without a password, so it would take any.
    Unchallenged,
}

/// Someone who has signed in. Each call runs with their login.
pub trait Operator: Send + Sync {
    fn user(&self) -> &str;
    /// The loads that they may run, each with its latest attempts, the last first.
    fn loads(&self) -> Result<Vec<(String, Vec<Entry>)>, Problem>;
    /// `None` if they may not run it.
    fn loader<'a>(
        &'a self,
        name: &'a str,
        rules: &'a Load,
        is_dry: bool,
    ) -> Result<Option<Box<dyn Loader + 'a>>, Problem>;
    fn may_read_trail(&self) -> Result<bool, Problem>;
    /// Opens the database to `work` with all of their roles, for elevations and the audit trail.
    fn with_access<'p>(&self, policy: &'p Policy, work: AccessWork<'_, 'p>) -> Result<(), Problem>;
}
