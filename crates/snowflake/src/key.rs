//! K, in a table of the private schema, and the secure functions that give it.

use bokashi_mask::{Ident, Key};
use bokashi_policy::{Code, Problem};

use super::admin_schema::{AdminSchema, Named};
use super::catalog::{Grant, Table};
use super::connect::{Failure, Session};
use super::{joined, literal};

pub(super) const KEY_TABLE: &str = "KEY";
/// Masks call the one in the private schema. That in the home schema is for dbt's models and for `copy`.
pub(super) const KEY_FUNCTION: &str = "BOKASHI_KEY";
/// ENCRYPT draws its salt from a cryptographic library, which RANDOM does not.
const DRAW: &str = "sha2(uuid_string() || hex_encode(encrypt(uuid_string(), uuid_string())), 256)";
const DIGITS: &str = "0123456789abcdef";

/// Which parts of the key this role can see.
pub(super) struct KeyParts {
    has_table: bool,
    /// Format 1 has the table in the home schema.
    has_former_table: bool,
    has_private_function: bool,
    pub has_function: bool,
}

impl KeyParts {
    /// The functions are made last, and then the former table goes.
    pub fn are_whole(&self) -> bool {
        self.has_function && self.has_private_function && !self.has_former_table
    }

    /// Their quoted names, the present one first.
    pub fn tables(&self, home: &AdminSchema) -> Vec<String> {
        let tables =
            [(self.has_table, home.private_object(KEY_TABLE)), (self.has_former_table, home.object(KEY_TABLE))];
        tables.into_iter().filter_map(|(is_there, name)| is_there.then_some(name)).collect()
    }
}

impl AdminSchema {
    pub fn key_function(&self) -> [Ident; 3] {
        [&self.database, if self.is_for_own_session { &self.schema } else { &self.private }, KEY_FUNCTION]
            .map(Ident::exact)
    }

    /// Of the function in the home schema.
    pub fn key_call(&self) -> String {
        format!("{}()", self.object(KEY_FUNCTION))
    }

    pub fn key_parts(&self, session: &Session) -> Result<KeyParts, Failure> {
        let private =
            session.rows(&format!("show user functions in schema {}", self.private_sql())).or_else(Failure::or_none)?;
        let has_function = |listed: Vec<Named>| listed.iter().any(|it| it.name == KEY_FUNCTION);
        Ok(KeyParts {
            has_table: self.private_tables(session)?.iter().any(|name| name == KEY_TABLE),
            has_former_table: Table::list(session, &self.database, &self.schema)?.iter().any(|it| it.name == KEY_TABLE),
            has_private_function: has_function(private),
            has_function: has_function(self.list(session, "user functions")?),
        })
    }

    /// Whether the function is there, and gives NULL, as every keyed mask then does.
    pub fn has_lost_key(&self, session: &Session, parts: &KeyParts) -> Result<bool, Failure> {
        let asked = parts.has_function.then(|| session.is_true(&format!("select {} is null", self.key_call())));
        asked
            .unwrap_or(Ok(false))
            .or_else(|it| if it.is_denied() || it.lacks_warehouse() { Ok(false) } else { Err(it) })
    }

    pub fn may_read_key(&self, session: &Session) -> Result<bool, Failure> {
        let Some(table) = self.key_parts(session)?.tables(self).into_iter().next() else { return Ok(true) };
        session.execute(&format!("explain select k from {table}")).map(|()| true).or_else(Failure::or_none)
    }

    pub fn stored_key(&self, session: &Session) -> Result<Option<Key>, Problem> {
        for table in self.key_parts(session)?.tables(self) {
            let within = |problem: Problem| problem.within(format!("the key table {table}"));
            let rows =
                session.cells(&format!("select k from {table} limit 2")).map_err(|failure| within(failure.into()))?;
            let key = |digits: &str| Key::from_hex(digits).ok().filter(|key| key.expose() == digits);
            match &rows[..] {
                [] => {}
                [row] if let Some(key) = row.0.first().and_then(|cell| key(cell.as_ref()?)) => return Ok(Some(key)),
                _ => {
                    let problem = Code::InvalidKey.error("it must hold one row of 64 lower-case hex digits");
                    return Err(within(problem.help("mend it by hand")));
                }
            }
        }
        Ok(None)
    }

    /// They move a key of format 1, or else draw one in the server unless there is one.
    pub fn key_statements(&self, parts: &KeyParts) -> Vec<String> {
        let (table, former) = (self.private_object(KEY_TABLE), self.object(KEY_TABLE));
        let insert =
            |value: &str| format!("insert into {table} select {value} where not exists (select 1 from {table})");
        let moved = parts.has_former_table.then(|| insert(&format!("k from {former}")));
        [self.creating_key_table()]
            .into_iter()
            .chain(moved)
            .chain([insert(DRAW)])
            .chain(self.finishing_key(parts))
            .collect()
    }

    fn creating_key_table(&self) -> String {
        format!("create table if not exists {} (k varchar(64) not null)", self.private_object(KEY_TABLE))
    }

    fn finishing_key(&self, parts: &KeyParts) -> Vec<String> {
        // A secure function keeps its body out of query profiles.
        let body = literal(&format!("select max(k) from {}", self.private_object(KEY_TABLE)));
        let function = |name| {
            format!("create or replace secure function {name}() copy grants returns varchar memoizable as {body}")
        };
        let functions = [self.private_object(KEY_FUNCTION), self.object(KEY_FUNCTION)].map(function);
        let dropped = parts.has_former_table.then(|| format!("drop table if exists {}", self.object(KEY_TABLE)));
        functions.into_iter().filter(|_| !parts.are_whole()).chain(dropped).collect()
    }

    /// Runs one of `key_statements` that fills the table, with `key` in place of a drawn one. `None` for any other.
    pub fn fill_key(&self, session: &Session, statement: &str, key: Option<&Key>) -> Option<Result<(), Problem>> {
        statement.starts_with(&format!("insert into {} ", self.private_object(KEY_TABLE))).then(|| {
            self.refuse_key_readers(session)?;
            Ok(match key.filter(|_| statement.contains(DRAW)) {
                Some(key) => self.send_key(session, Some(key)),
                None => session.execute(statement),
            }?)
        })
    }

    /// Replaces any that is stored.
    pub fn store_key(&self, session: &Session, key: Option<&Key>) -> Result<(), Problem> {
        self.exposure(session)?.map_or(Ok(()), Err)?;
        self.provide_private(session)?;
        let parts = self.key_parts(session)?;
        session.execute(&self.creating_key_table())?;
        self.refuse_key_readers(session)?;
        self.send_key(session, key)?;
        Ok(self.finishing_key(&parts).iter().try_for_each(|statement| session.execute(statement))?)
    }

    /// This finds a grant whichever way it came, before the table has the key.
    fn refuse_key_readers(&self, session: &Session) -> Result<(), Problem> {
        let table = format!("table {}", self.private_object(KEY_TABLE));
        let grants = Grant::on(session, &table)?;
        grants.iter().find(|it| it.grantee() != session.role && !it.is_ownership()).map_or(Ok(()), |grant| {
            let problem = Code::RawValuesExposed.error(format!(
                "`{}` has {} on the key's {table}",
                grant.grantee(),
                grant.privilege
            ));
            Err(problem.help(grant.revoking_inherited().unwrap_or("revoke that".into())))
        })
    }

    /// History keeps SQL text and bind values, but not results. So the server draws a one-time pad and shows it, and
    /// the statement says only how far each of K's digits is from the pad's.
    fn send_key(&self, session: &Session, key: Option<&Key>) -> Result<(), Failure> {
        let (table, pad) = (self.private_object(KEY_TABLE), self.private_object("BOKASHI_PAD"));
        session.in_one_session(|| {
            session.execute(&format!("create or replace temporary table {pad} as select {DRAW} as p"))?;
            let value = match key {
                Some(key) => from_pad(key, &session.value(&format!("select p from {pad}"))?.unwrap_or_default())?,
                None => "p".into(),
            };
            session.execute(&format!("insert overwrite into {table} select {value} from {pad}"))?;
            session.execute(&format!("drop table if exists {pad}"))
        })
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
    Ok(format!("concat({})", joined(key.expose().chars().zip(pad.expose().chars()).enumerate().map(digit))))
}
