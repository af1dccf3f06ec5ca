//! The one-row table that holds K.

use bokashi_mask::{Ident, Key};
use bokashi_policy::{Code, Problem};

use super::catalog::Relation;
use super::connect::{Failure, Session};
use super::{literal, qualified};

#[derive(serde::Deserialize)]
pub(super) struct KeyTable {
    pub schema: String,
    pub name: String,
    pub is_readable: bool,
}

impl KeyTable {
    /// Looks in the catalog, because naming a table in a closed schema is an error.
    pub fn find(session: &Session, name: &[Ident]) -> Result<Option<KeyTable>, Failure> {
        let mut parts = name.iter().rev().map(|part| literal(part.name()));
        let table = parts.next().map_or("null".into(), |name| name.to_string());
        let in_schema = parts.next().map_or("true".into(), |schema| format!("n.nspname = {schema}"));
        let found = session.rows(&format!(
            "select n.nspname as schema, c.relname as name,
                has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select') and not row_security_active(c.oid) as is_readable
            from pg_class c join pg_namespace n on n.oid = c.relnamespace
            where c.relkind = 'r' and c.relname = {table} and {in_schema} order by pg_table_is_visible(c.oid)"
        ));
        found.map(|mut tables| tables.pop())
    }

    pub fn is(&self, relation: &Relation) -> bool {
        (&self.schema, &self.name) == (&relation.schema, &relation.name)
    }

    /// `None` if the table is empty, and an error if this role may not see it.
    pub fn read(&self, session: &Session) -> Result<Option<Key>, Problem> {
        let problem =
            |cause: &str| Code::InvalidKey.error(format!("the key table {}.{} {cause}", self.schema, self.name));
        if !self.is_readable {
            return Err(problem("cannot be read by this role")
                .help("connect as its owner, or set BOKASHI_PEPPER or BOKASHI_KEY to the same key"));
        }
        let stored: Option<Vec<String>> =
            session.value(&format!("array_agg(k) from {}", qualified(&self.schema, &self.name)))?;
        match stored.as_deref() {
            None => Ok(None),
            Some([key]) => Key::from_hex(key)
                .map(Some)
                .map_err(|_| problem("does not hold 64 hex digits").help("store K in it again")),
            Some(_) => Err(problem("has several rows").help("keep one")),
        }
    }
}
