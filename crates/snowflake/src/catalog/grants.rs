//! Rows of SHOW GRANTS.

use bokashi_policy::{Code, Problem, listed};
use serde::Deserialize;

use crate::connect::{Failure, Session};
use crate::{ident, joined, unquoted};

pub(crate) const MANAGE_GRANTS: &str = "MANAGE GRANTS";
/// Without these, a table's policies are hidden, and it would seem to have none.
pub(crate) const APPLY_POLICIES: [&str; 2] = ["APPLY MASKING POLICY", "APPLY ROW ACCESS POLICY"];

/// Of a present or a future grant, or of a role.
#[derive(Deserialize)]
pub(crate) struct Grant {
    #[serde(default)]
    pub privilege: String,
    #[serde(default, alias = "grant_on")]
    pub granted_on: String,
    #[serde(default)]
    pub name: String,
    #[serde(alias = "grant_to")]
    pub granted_to: String,
    grantee_name: String,
    #[serde(default)]
    grant_option: String,
}

impl Grant {
    /// `object` is its kind and its quoted name.
    pub fn on(session: &Session, object: &str) -> Result<Vec<Grant>, Failure> {
        session.rows(&format!("show grants on {object}"))
    }

    pub fn grantee(&self) -> String {
        if self.is_to_role() || self.granted_to == "USER" {
            unquoted(&self.grantee_name)
        } else {
            self.grantee_name.clone()
        }
    }

    pub fn is_to_role(&self) -> bool {
        self.granted_to == "ROLE"
    }

    pub fn is_ownership(&self) -> bool {
        self.privilege == "OWNERSHIP"
    }

    pub fn can_be_passed_on(&self) -> bool {
        self.grant_option.eq_ignore_ascii_case("true")
    }
}

/// Names those of the account's privileges that the session's role lacks. `need` ends "to ...".
pub(crate) fn lacking(
    session: &Session,
    on_account: &[Grant],
    privileges: &[&str],
    need: &str,
) -> Result<Option<Problem>, Failure> {
    let mut missing = Vec::new();
    for privilege in privileges {
        let holders = on_account.iter().filter(|grant| grant.privilege == *privilege && grant.is_to_role());
        if holders
            .map(|grant| session.holds(&grant.grantee()))
            .find(|held| !matches!(held, Ok(false)))
            .transpose()?
            .is_none()
        {
            missing.push(privilege);
        }
    }
    let problem =
        Code::PermissionDenied.error(format!("the role `{}` needs {} to {need}", session.role, listed(&missing)));
    let mut help = format!("grant {} on account to role {}", joined(&missing).to_lowercase(), ident(&session.role));
    if missing.iter().any(|privilege| APPLY_POLICIES.contains(privilege)) {
        help += "; or, on Standard edition, write `snowflake: {edition: standard}`";
    }
    Ok((!missing.is_empty()).then(|| problem.help(help)))
}
