//! K in the cluster. Masks read it from a table, and no statement holds it.

use bokashi_mask::{Ident, Key};
use bokashi_policy::{Code, Problem};
use serde::{Deserialize, Serialize};

use super::connect::Session;
use super::{Address, literal, qualified};

/// The name under which a query's masks find K.
pub(super) const KEY_QUERY: &str = "bokashi_key";
/// Holds the keys that last for one run, away from the readers of the copy.
const SCRATCH_SCHEMA: &str = "bokashi";
const SCRATCH: &str = "key_of_run_";
/// `uuid()` comes from Java's secure generator, and `random()` does not.
const DRAWN: &str = "lower(to_hex(sha256(to_utf8(cast(uuid() as varchar) || cast(uuid() as varchar)))))";
/// As `Key::fingerprint`. It is NULL unless the table holds exactly one key.
const FINGERPRINT: &str = "if(count(*) = 1 and regexp_like(max(k), '^[0-9a-f]{64}\\z'), \
    substr(lower(to_hex(sha256(to_utf8('fingerprint:' || max(k))))), 1, 16))";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct KeyTable {
    pub catalog: String,
    pub schema: String,
    pub name: String,
}

impl KeyTable {
    /// The source lends the parts that the policy's name lacks.
    pub fn named(name: &[Ident], source: &Address) -> KeyTable {
        let mut parts = name.iter().rev().map(|part| part.name().to_lowercase());
        KeyTable {
            name: parts.next().unwrap_or_default(),
            schema: parts.next().unwrap_or(source.schema.clone()),
            catalog: parts.next().unwrap_or(source.catalog.clone()),
        }
    }

    pub fn scratch(catalog: &str, run: &str) -> KeyTable {
        KeyTable { catalog: catalog.into(), schema: SCRATCH_SCHEMA.into(), name: format!("{SCRATCH}{run}") }
    }

    /// In whichever catalog, since several may show one database. `key init` uses the scratch schema's name too.
    pub fn could_be(&self, schema: &str, name: &str) -> bool {
        (schema, name) == (&self.schema, &self.name) || schema == SCRATCH_SCHEMA
    }

    pub fn sql(&self) -> String {
        qualified([&*self.catalog, &self.schema, &self.name])
    }

    fn neighbours(&self, session: &Session) -> Result<Vec<String>, Problem> {
        let (catalog, schema) = (literal(&self.catalog), literal(&self.schema));
        let query =
            format!("select table_name from system.jdbc.tables where table_cat = {catalog} and table_schem = {schema}");
        Ok(session.texts(&query)?.into_iter().map(|[name]| name).collect())
    }

    /// Its key's fingerprint, if this user sees the table and it is not empty.
    pub fn fingerprint(&self, session: &Session) -> Result<Option<String>, Problem> {
        if !self.neighbours(session)?.contains(&self.name) {
            return Ok(None);
        }
        let found = session.texts(&format!("select count(*), {FINGERPRINT} from {}", self.sql()));
        match found.map_err(|problem| problem.within("the key table"))?.pop().unwrap_or_default() {
            [rows, _] if rows == "0" => Ok(None),
            [_, fingerprint] if !fingerprint.is_empty() => Ok(Some(fingerprint)),
            _ => Err(Code::InvalidKey
                .error(format!("{} does not hold exactly one key", self.sql()))
                .help("leave one row in it, with 64 lower-case hex digits in `k`")),
        }
    }

    pub fn read(&self, session: &Session) -> Result<Key, Problem> {
        let [digits] = session.texts(&format!("select k from {}", self.sql()))?.pop().unwrap_or_default();
        Key::from_hex(&digits).map_err(|cause| Code::InvalidKey.error(cause.to_string()).within(self.sql()))
    }

    /// To stand before a query. If K has changed or gone, the query fails rather than give other values or NULL.
    pub fn query(&self, fingerprint: &str) -> String {
        format!(
            "with {KEY_QUERY} as (select if({FINGERPRINT} = {}, max(k), fail('the key has changed')) as k from {}) ",
            literal(fingerprint),
            self.sql()
        )
    }

    /// Creates a scratch table, and drops those that killed runs left.
    pub fn draw(&self, session: &Session) -> Result<(), Problem> {
        let [schema, table] = self.drawing();
        session.rows(&schema)?;
        for name in self.neighbours(session)?.into_iter().filter(|name| name.starts_with(SCRATCH)) {
            // Another user's may not be ours to drop.
            drop(KeyTable { name, ..self.clone() }.discard(session));
        }
        session.finish(&table)
    }

    /// The statements that create it with a key that the cluster draws.
    pub fn drawing(&self) -> [String; 2] {
        [
            format!("create schema if not exists {}", qualified([&*self.catalog, &self.schema])),
            format!("create table {} as select {DRAWN} as k", self.sql()),
        ]
    }

    pub fn discard(&self, session: &Session) -> Result<(), Problem> {
        session.finish(&format!("drop table if exists {}", self.sql()))
    }

    pub fn cannot_take_key(&self) -> Problem {
        Code::Unsupported.error(format!(
            "the key in the environment could reach Trino only in a query's text, which its history keeps, and {} holds none",
            self.sql()
        ))
        .help(
            "run `bokashi key init` on a PostgreSQL database that Trino has as a catalog, and write \
            `key_table: CATALOG.bokashi.key` in the policy; or unset the key, and the cluster draws one",
        )
    }
}
