//! The comments that mark what `apply` created. Later releases must go on reading them.

use std::collections::BTreeMap;

use bokashi_policy::access::{Record, Strength};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::postgres::connect::{Failure, Session};
use crate::postgres::literal;

const SCHEMA: &str = "bokashi masked views";
const ROLE: &str = "bokashi role: ";
const VIEW: &str = "bokashi masks: ";
const SEAL: &str = "seal: ";
/// A digest of the view `c` with the rule `r` as the server stores them, which any later edit changes.
const DIGEST: &str = "left(encode(sha256(textsend(r.ev_action::text || coalesce(c.reloptions::text, ''))), 'hex'), 32)";

#[derive(Serialize, Deserialize)]
pub(super) struct RoleMark {
    pub database: String,
    /// Only on the role of the tier `raw`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub governs: Option<Record>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ViewMark {
    pub fingerprint: String,
    pub masks: BTreeMap<String, BTreeMap<String, Strength>>,
}

fn write(prefix: &str, mark: &impl Serialize) -> String {
    literal(&format!("{prefix}{}", serde_json::json!(mark))).to_string()
}

/// People may add lines of their own.
fn read<T: DeserializeOwned>(prefix: &str, comment: Option<&str>) -> Option<T> {
    serde_json::from_str(comment?.lines().find_map(|line| line.strip_prefix(prefix))?).ok()
}

impl RoleMark {
    pub fn read(comment: Option<&str>) -> Option<RoleMark> {
        read(ROLE, comment)
    }

    pub fn sql(&self) -> String {
        write(ROLE, self)
    }
}

impl ViewMark {
    pub fn read(comment: Option<&str>) -> Option<ViewMark> {
        read(VIEW, comment)
    }

    pub fn sql(&self) -> String {
        write(VIEW, self)
    }

    pub fn is_sealed(comment: Option<&str>, digest: &str) -> bool {
        comment.unwrap_or_default().lines().any(|line| line.strip_prefix(SEAL) == Some(digest))
    }
}

pub(super) fn schema_sql() -> String {
    literal(SCHEMA).to_string()
}

/// Fills in the names that the SQL files use for these marks.
pub(super) fn expand(sql: &str) -> String {
    sql.replace(
        "IS_MASKED_SCHEMA",
        &format!("coalesce(strpos(obj_description(n.oid, 'pg_namespace'), {}) > 0, false)", schema_sql()),
    )
    .replace("VIEW_DIGEST", DIGEST)
    .replace("VIEW_MARK", &literal(VIEW).to_string())
    .replace("SEAL_MARK", &literal(&format!("\n{SEAL}")).to_string())
}

/// What `apply` created in a database, and no copy of it takes along.
#[derive(Default)]
pub(in crate::postgres) struct Created {
    pub schemas: Vec<String>,
    pub roles: Vec<String>,
    /// Views and materialized views that cannot exist without a masked view: their schemas and names.
    pub dependents: Vec<(String, String)>,
}

impl Created {
    pub fn read(session: &Session) -> Result<Created, Failure> {
        let comments: Option<Vec<(String, String)>> = session.value(
            "json_agg(json_build_array(rolname, description)) from pg_roles join pg_shdescription on objoid = oid and classoid = 'pg_authid'::regclass",
        )?;
        let database: String = session.value("current_database()")?;
        let is_own = |comment: &str| RoleMark::read(Some(comment)).is_some_and(|mark| mark.database == database);
        Ok(Created {
            schemas: session.value(&expand("array(select nspname from pg_namespace n where IS_MASKED_SCHEMA)"))?,
            roles: comments
                .into_iter()
                .flatten()
                .filter(|(_, comment)| is_own(comment))
                .map(|(role, _)| role)
                .collect(),
            dependents: session.value(&expand(include_str!("sql/dependents.sql")))?,
        })
    }
}
