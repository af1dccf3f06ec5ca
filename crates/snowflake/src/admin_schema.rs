//! The home schema, which holds bokashi's objects, and the private one beside it.

use std::collections::BTreeMap;

use bokashi_connector::marks::Mark;
use bokashi_policy::{Code, Problem, SnowflakeSettings};
use serde::Deserialize;

use super::catalog::{Grant, Table};
use super::connect::{Failure, Session};
use super::{ident, qualified};

pub(super) const CLASS_TAG: &str = "BOKASHI_CLASS";
pub(super) const CLEAR: &str = "clear";
/// The class of a view's column that has its tables' masks. No tag of a policy is likely to share the name.
pub(super) const INHERITED: &str = "(as its tables)";
pub(super) const GUARD_TAG: &str = "BOKASHI_GUARD_";
/// Follows the guard's name in that of its tag for rows.
pub(super) const ROW_GUARD_SUFFIX: &str = "$ROWS";
/// Starts the word among a table's scopes that opens the guard for rows.
pub(super) const SEEN: char = '@';
/// On a table or a schema: the ids of the patterns whose tiers hold on it.
pub(super) const SCOPES_TAG: &str = "BOKASHI_SCOPES";
/// The kinds of object that bokashi makes there, as SHOW GRANTS has them, on which a grant would show a secret.
const SENSITIVE: [&str; 5] = ["SCHEMA", "TABLE", "FUNCTION", "PROCEDURE", "STAGE"];

#[derive(Clone)]
pub(super) struct AdminSchema {
    /// Both are empty if the policy names none.
    pub database: String,
    pub schema: String,
    /// Nobody has a privilege on it, so nobody can hide its objects behind temporary ones of their own.
    pub private: String,
    pub is_standard: bool,
    /// Whether masks will run only in bokashi's own session, and so can call the key's function in the home schema.
    pub is_for_own_session: bool,
}

/// A row of SHOW.
#[derive(Deserialize)]
pub(super) struct Named {
    pub name: String,
    #[serde(alias = "description")]
    pub comment: Option<String>,
}

impl AdminSchema {
    pub fn of(settings: &SnowflakeSettings) -> AdminSchema {
        let [database, schema] = settings.home.clone().map(|it| it.map(|part| part.in_snowflake())).unwrap_or_default();
        AdminSchema {
            private: format!("{schema}_PRIVATE"),
            database,
            schema,
            is_standard: settings.is_standard,
            is_for_own_session: false,
        }
    }

    pub fn is(&self, database: &str, schema: &str) -> bool {
        (database, schema) == (&self.database, &self.schema)
    }

    /// Whether it is the home schema or the private one.
    pub fn has(&self, database: &str, schema: &str) -> bool {
        self.is(database, schema) || (database, schema) == (&self.database, &self.private)
    }

    pub fn is_own_tag(name: &str) -> bool {
        name == CLASS_TAG || name == SCOPES_TAG || name.starts_with(GUARD_TAG)
    }

    pub fn sql(&self) -> String {
        qualified([&*self.database, &self.schema])
    }

    pub fn object(&self, name: &str) -> String {
        qualified([&self.database, &self.schema, name])
    }

    pub fn private_sql(&self) -> String {
        qualified([&*self.database, &self.private])
    }

    pub fn private_name(&self) -> String {
        format!("{}.{}", self.database, self.private)
    }

    pub fn private_object(&self, name: &str) -> String {
        qualified([&self.database, &self.private, name])
    }

    /// `kinds` is as SHOW has it, such as `tags`.
    pub fn list(&self, session: &Session, kinds: &str) -> Result<Vec<Named>, Failure> {
        session.unpaged(&format!("show {kinds} in schema {}", self.sql()))
    }

    pub fn require_named(&self) -> Result<(), Problem> {
        if self.schema.is_empty() {
            return Err(Code::InvalidPolicy
                .error("the policy does not say where the key and the masks are kept in Snowflake")
                .help("add `snowflake: {home: DATABASE.SCHEMA}`, naming an empty schema that this role owns"));
        }
        Ok(())
    }

    pub fn require(&self, session: &Session) -> Result<(), Problem> {
        self.require_named()?;
        self.list(session, "tags").map(drop).map_err(|failure| match failure.is_denied() {
            true => Code::PermissionDenied
                .error(format!("the home schema {self} does not exist, or `{}` may not use it", session.role))
                .help("create it, owned by that role"),
            false => failure.into(),
        })
    }

    /// The `masking policies` or `row access policies` that `apply` created, for any database.
    pub fn policies<M: Mark>(&self, session: &Session, kinds: &str) -> Result<BTreeMap<String, M>, Failure> {
        let listed = match self.schema.is_empty() || self.is_standard {
            true => Vec::new(),
            false => self.list(session, kinds).or_else(Failure::or_none)?,
        };
        Ok(listed.into_iter().filter_map(|it| Some((it.name, M::read(it.comment.as_deref())?))).collect())
    }

    /// `None` if it is missing, or hidden from this role.
    pub fn private_schema(&self, session: &Session) -> Result<Option<Named>, Failure> {
        Ok(super::catalog::schemas(session, &self.database)?.into_iter().find(|it| it.name == self.private))
    }

    /// Their names.
    pub fn private_tables(&self, session: &Session) -> Result<Vec<String>, Failure> {
        let tables = Table::list(session, &self.database, &self.private).or_else(Failure::or_none)?;
        Ok(tables.into_iter().map(|it| it.name).collect())
    }

    /// The statement that it takes, if it is missing.
    pub fn creating_private(&self, session: &Session) -> Result<Option<String>, Failure> {
        Ok(self
            .private_schema(session)?
            .is_none()
            .then(|| format!("create schema if not exists {}", self.private_sql())))
    }

    pub fn provide_private(&self, session: &Session) -> Result<(), Problem> {
        let Some(statement) = self.creating_private(session)? else { return Ok(()) };
        self.exposure(session)?.map_or(Ok(()), Err)?;
        session.execute(&statement).map_err(|failure| match failure.is_denied() {
            true => Code::PermissionDenied
                .error(format!(
                    "`{}` may not create {}, which is for the key and the audit trail",
                    session.role,
                    self.private_name()
                ))
                .help(format!(
                    "grant create schema on database {} to role {}",
                    ident(&self.database),
                    ident(&session.role)
                )),
            false => failure.into(),
        })
    }

    /// Future and inherited grants would open what bokashi makes as soon as it is there.
    pub fn exposure(&self, session: &Session) -> Result<Option<Problem>, Failure> {
        let mut grants: Vec<Grant> = session.rows(&format!("show future grants in schema {}", self.sql()))?;
        grants.extend(session.rows(&format!("show future grants in database {}", ident(&self.database)))?);
        grants.extend(
            session.rows(&format!("show future grants in schema {}", self.private_sql())).or_else(Failure::or_none)?,
        );
        let inherited = Grant::inherited_in(session, &self.database)?.into_iter();
        grants.extend(
            inherited.filter(|it| it.inherited_schema().is_none_or(|schema| self.has(&self.database, &schema))),
        );
        let is_open = |it: &&Grant| SENSITIVE.contains(&it.granted_on.as_str()) && it.grantee() != session.role;
        Ok(grants.iter().find(is_open).map(|grant| {
            let what = match grant.granted_on.as_str() {
                "PROCEDURE" => "run the loads and copies",
                "STAGE" => "read the loads' files",
                _ => "read the key",
            };
            let (how, help) = match grant.revoking_inherited() {
                Some(statement) => ("an inherited", statement),
                None => ("a future", "move `snowflake.home` to a database without future grants".into()),
            };
            Code::RawValuesExposed
                .error(format!("{how} grant would let `{}` {what} in {self}", grant.grantee()))
                .help(help)
        }))
    }
}

impl std::fmt::Display for AdminSchema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.database, self.schema)
    }
}
