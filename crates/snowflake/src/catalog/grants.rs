//! Rows of SHOW GRANTS.

use bokashi_policy::{Code, Problem, listed};
use serde::Deserialize;

use crate::connect::{Failure, Session};
use crate::{ident, joined, qualified, unquoted};

pub(crate) const MANAGE_GRANTS: &str = "MANAGE GRANTS";
/// Without these, a table's policies are hidden, and it would seem to have none.
pub(crate) const APPLY_POLICIES: [&str; 2] = ["APPLY MASKING POLICY", "APPLY ROW ACCESS POLICY"];

/// Of a present or a future grant, or of a role.
#[derive(Clone, Deserialize)]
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
    /// Of a role that its user has for a time.
    pub expires_on: Option<String>,
    #[serde(default)]
    is_inherited: String,
    /// `ACCOUNT`, `DATABASE` or `SCHEMA`.
    #[serde(default)]
    inherited_from: String,
    #[serde(default)]
    inherited_from_database: String,
    #[serde(default)]
    inherited_from_schema: String,
}

impl Grant {
    /// `object` is its kind and its quoted name.
    pub fn on(session: &Session, object: &str) -> Result<Vec<Grant>, Failure> {
        session.rows(&format!("show grants on {object}"))
    }

    /// Those on the database, its schemas or the account. An account without that feature refuses the question.
    pub fn inherited_in(session: &Session, database: &str) -> Result<Vec<Grant>, Failure> {
        let show = |place: &str| match session.rows::<Grant>(&format!("show inherited grants in {place}")) {
            Err(failure) if failure.is_refusal() => Ok(Vec::new()),
            answer => answer,
        };
        let of_account = show("account")?.into_iter().filter(|it| it.inherited_from == "ACCOUNT");
        Ok(show(&format!("database {}", ident(database)))?.into_iter().chain(of_account).collect())
    }

    /// Whether it was given on all that a schema, a database or the account has or will have.
    pub fn is_inherited(&self) -> bool {
        self.is_inherited.eq_ignore_ascii_case("true") || !self.inherited_from.is_empty()
    }

    pub fn inherited_schema(&self) -> Option<String> {
        (self.inherited_from == "SCHEMA").then(|| unquoted(&self.inherited_from_schema))
    }

    pub fn is_inherited_in(&self, database: &str, schema: &str) -> bool {
        self.is_inherited()
            && (self.inherited_from == "ACCOUNT" || unquoted(&self.inherited_from_database) == database)
            && self.inherited_schema().is_none_or(|it| it == schema)
    }

    /// A revoke on one object would succeed, and change nothing. `None` if it is not inherited.
    pub fn revoking_inherited(&self) -> Option<String> {
        let database = unquoted(&self.inherited_from_database);
        let container = match self.inherited_schema() {
            Some(schema) => format!("schema {}", qualified([&*database, &schema])),
            None if database.is_empty() => "account".into(),
            None => format!("database {}", ident(&database)),
        };
        let (privilege, grantee) = (self.privilege.to_lowercase(), self.granted_to.to_lowercase().replace('_', " "));
        let statement = format!(
            "revoke inherited {privilege} on all {} in {container} from {grantee} {}",
            self.plural(),
            self.grantee_name
        );
        self.is_inherited().then_some(statement)
    }

    /// The kind of its objects, as a grant on all of them names it.
    pub fn plural(&self) -> String {
        format!("{}s", self.granted_on.to_lowercase().replace('_', " "))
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
        self.grant_option.eq_ignore_ascii_case("true") && !self.is_inherited()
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
