//! Stores K. It travels only as COPY data, which no server log holds.

use bokashi_mask::{Ident, Key};

use super::{Database, path_sql};
use crate::connect::Failure;
use crate::key_table::KeyTable;
use crate::{ident, literal};

impl Database {
    pub(super) fn key_name(&self) -> [Ident; 2] {
        [Ident::exact(&self.key.schema), Ident::exact(&self.key.name)]
    }

    pub(super) fn key_table(&self) -> Result<Option<KeyTable>, Failure> {
        KeyTable::find(&self.session, &self.key_name())
    }

    pub(super) fn key_statements(&self) -> Result<Vec<String>, Failure> {
        let table = path_sql(&self.key);
        if self.key_table()?.is_some() {
            return Ok(vec![format!("delete from {table}"), self.copy_key()]);
        }
        let has_schema: bool = self
            .session
            .value(&format!("exists (select from pg_namespace where nspname = {})", literal(&self.key.schema)))?;
        let revoke_defaults = format!(
            "declare holder text; begin for holder in \
            select distinct case when grantee = 0 then 'public' else grantee::regrole::text end from pg_class, aclexplode(relacl) \
            where oid = {name}::regclass and grantee <> relowner \
            loop execute format('revoke all on %s from %s', {name}, holder); end loop; end",
            name = literal(&table)
        );
        let mut statements =
            Vec::from_iter((!has_schema).then(|| format!("create schema {}", ident(&self.key.schema))));
        statements.extend([
            format!("create table {table} (k text not null)"),
            format!("create unique index on {table} ((true))"),
            // Statistics would hold a copy, and a table in a publication cannot lose its row without an identity.
            format!("alter table {table} alter k set statistics 0, replica identity full"),
            format!("do {}", literal(&revoke_defaults)),
            self.copy_key(),
        ]);
        Ok(statements)
    }

    pub(super) fn copy_key(&self) -> String {
        format!("copy {} (k) from stdin", path_sql(&self.key))
    }

    pub(super) fn send_key(&self, key: Option<&Key>) -> Result<(), Failure> {
        let key = key.cloned().map_or_else(Key::random, Ok).map_err(Failure::other)?;
        let mut copy = self.session.copy_in(&self.copy_key())?;
        copy.send(format!("{}\n", key.expose()).into_bytes())?;
        copy.finish().map(drop)
    }
}
