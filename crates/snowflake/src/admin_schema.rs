//! The one schema of an account that holds bokashi's objects, and K in it.

use std::collections::BTreeMap;

use bokashi_mask::{Ident, Key};
use bokashi_policy::{Code, Problem, SnowflakeSettings};
use serde::Deserialize;

use super::catalog::{Grant, PolicyMark, Table};
use super::connect::{Failure, Session};
use super::{ident, literal, qualified};
use bokashi_connector::marks::Mark;

pub(super) const CLASS_TAG: &str = "BOKASHI_CLASS";
pub(super) const CLEAR: &str = "clear";
/// The class of a view's column that has its tables' masks. No tag of a policy is likely to share the name.
pub(super) const INHERITED: &str = "(as its tables)";
pub(super) const GUARD_TAG: &str = "BOKASHI_GUARD_";
/// On a table or a schema: the ids of the patterns whose tiers hold on it.
pub(super) const SCOPES_TAG: &str = "BOKASHI_SCOPES";
pub(super) const KEY_TABLE: &str = "KEY";
/// It is secure, so that K shows in no query profile.
const KEY_FUNCTION: &str = "BOKASHI_KEY";
/// ENCRYPT draws its salt from a cryptographic library, which RANDOM does not.
const DRAW: &str = "sha2(uuid_string() || hex_encode(encrypt(uuid_string(), uuid_string())), 256)";
const DIGITS: &str = "0123456789abcdef";

pub(super) struct AdminSchema {
    /// Both are empty if the policy names none.
    pub database: String,
    pub schema: String,
    pub is_standard: bool,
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
        AdminSchema { database, schema, is_standard: settings.is_standard }
    }

    pub fn is(&self, database: &str, schema: &str) -> bool {
        (database, schema) == (&self.database, &self.schema)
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

    pub fn key_function(&self) -> [Ident; 3] {
        [&self.database, &self.schema, KEY_FUNCTION].map(Ident::exact)
    }

    pub fn key_call(&self) -> String {
        format!("{}()", self.object(KEY_FUNCTION))
    }

    /// `kinds` is as SHOW has it, such as `tags`.
    pub fn list(&self, session: &Session, kinds: &str) -> Result<Vec<Named>, Failure> {
        session.rows(&format!("show {kinds} in schema {}", self.sql()))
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

    /// Those that `apply` created, for any database.
    pub fn policies(&self, session: &Session) -> Result<BTreeMap<String, PolicyMark>, Failure> {
        let listed = match self.schema.is_empty() || self.is_standard {
            true => Vec::new(),
            false => self
                .list(session, "masking policies")
                .or_else(|it| if it.is_denied() { Ok(Vec::new()) } else { Err(it) })?,
        };
        Ok(listed.into_iter().filter_map(|it| Some((it.name, PolicyMark::read(it.comment.as_deref())?))).collect())
    }

    pub fn has_key_table(&self, session: &Session) -> Result<bool, Failure> {
        Ok(Table::list(session, &self.database, &self.schema)?.iter().any(|table| table.name == KEY_TABLE))
    }

    /// It is made last, so it says that the key is whole.
    pub fn has_key_function(&self, session: &Session) -> Result<bool, Failure> {
        Ok(self.list(session, "user functions")?.iter().any(|function| function.name == KEY_FUNCTION))
    }

    pub fn may_read_key(&self, session: &Session) -> Result<bool, Failure> {
        match session.execute(&format!("explain select k from {}", self.object(KEY_TABLE))) {
            Err(failure) if failure.is_denied() => Ok(!self.has_key_table(session)?),
            answer => answer.map(|()| true),
        }
    }

    pub fn stored_key(&self, session: &Session) -> Result<Option<Key>, Problem> {
        if !self.has_key_table(session)? {
            return Ok(None);
        }
        let within = |problem: Problem| problem.within(format!("the key table {self}.{KEY_TABLE}"));
        let rows = session.cells(&format!("select k from {} limit 2", self.object(KEY_TABLE)));
        let rows = rows.map_err(|failure| within(failure.into()))?;
        let key = |digits: &str| Key::from_hex(digits).ok().filter(|key| key.expose() == digits);
        match &rows[..] {
            [] => Ok(None),
            [row] if let Some(key) = row.0.first().and_then(|cell| key(cell.as_ref()?)) => Ok(Some(key)),
            _ => Err(within(
                Code::InvalidKey.error("it must hold one row of 64 lower-case hex digits").help("mend it by hand"),
            )),
        }
    }

    /// Future grants would let others read a key as soon as it is there.
    pub fn exposure(&self, session: &Session) -> Result<Option<Problem>, Failure> {
        let mut grants: Vec<Grant> = session.rows(&format!("show future grants in schema {}", self.sql()))?;
        grants.extend(session.rows(&format!("show future grants in database {}", ident(&self.database)))?);
        let open = grants.iter().find(|grant| ["TABLE", "FUNCTION"].contains(&grant.granted_on.as_str()));
        Ok(open.map(|grant| {
            Code::RawValuesExposed
                .error(format!("a future grant would let `{}` read the key in {self}", grant.grantee()))
                .help("move `snowflake.home` to a database without future grants")
        }))
    }

    /// They draw a key in the server unless there is one.
    pub fn key_statements(&self) -> [String; 3] {
        let table = self.object(KEY_TABLE);
        [
            format!("create table if not exists {table} (k varchar(64) not null)"),
            format!("insert into {table} select {DRAW} where not exists (select 1 from {table})"),
            format!(
                "create or replace secure function {} returns varchar memoizable as {}",
                self.key_call(),
                literal(&format!("select max(k) from {table}"))
            ),
        ]
    }

    /// Replaces any that is stored.
    pub fn store_key(&self, session: &Session, key: Option<&Key>) -> Result<(), Problem> {
        self.exposure(session)?.map_or(Ok(()), Err)?;
        let [create_table, _, create_function] = self.key_statements();
        session.execute(&create_table)?;
        let (table, pad) = (self.object(KEY_TABLE), self.object("BOKASHI_PAD"));
        // History keeps SQL text and bind values, but not results. So the server draws a one-time pad and
        // shows it, and the statement says only how far each of K's digits is from the pad's.
        session.in_one_session(|| {
            session.execute(&format!("create or replace temporary table {pad} as select {DRAW} as p"))?;
            let value = match key {
                Some(key) => from_pad(key, &session.value(&format!("select p from {pad}"))?.unwrap_or_default())?,
                None => "p".into(),
            };
            session.execute(&format!("insert overwrite into {table} select {value} from {pad}"))?;
            session.execute(&format!("drop table if exists {pad}"))
        })?;
        if !self.has_key_function(session)? {
            session.execute(&create_function)?;
        }
        Ok(())
    }
}

/// SQL that turns the pad, in the column `p`, into the key.
fn from_pad(key: &Key, pad: &str) -> Result<String, Failure> {
    let pad = Key::from_hex(pad).map_err(|_| Failure::other("the server drew no pad"))?;
    let digit = |(at, (wanted, drawn)): (usize, (char, char))| {
        let [wanted, drawn] = [wanted, drawn].map(|digit| DIGITS.find(digit).unwrap_or_default());
        let (tail, head) = DIGITS.split_at((DIGITS.len() + wanted - drawn) % DIGITS.len());
        format!("translate(substr(p, {}, 1), '{DIGITS}', '{head}{tail}')", at + 1)
    };
    Ok(format!("concat({})", super::joined(key.expose().chars().zip(pad.expose().chars()).enumerate().map(digit))))
}

impl std::fmt::Display for AdminSchema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.database, self.schema)
    }
}
