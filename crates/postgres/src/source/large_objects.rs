//! Large objects. No mask can look into one, so it is copied only by its column's own rule.

use std::collections::BTreeSet;

use bokashi_mask::Mask;
use bokashi_policy::{Code, Problem, listed};
use serde::Deserialize;

use super::catalog::Oid;
use super::{Column, Copy, MaskedTable, Source};
use crate::connect::{Failure, Session};
use crate::destination::COPIED_LARGE_OBJECT;
use crate::{ident, joined, literal};

const PIECE_BYTES: usize = 1 << 20;
const OBJECTS_AT_ONCE: usize = 16;

#[derive(Deserialize)]
struct Piece {
    oid: Oid,
    hex: String,
    owner: String,
}

/// Each with whether it has a tag.
fn unmasked_references<'t>(table: &'t MaskedTable) -> impl Iterator<Item = (&'t Column, bool)> {
    let columns = table.relation.columns.iter().zip(&table.column_masks);
    let unmasked = columns.filter(|(column, it)| column.may_name_large_object() && it.mask == Mask::Keep);
    unmasked.map(|(column, it)| (column, it.is_secret))
}

impl Source {
    fn all_large_objects(&self) -> Result<BTreeSet<Oid>, Failure> {
        self.session.value("array(select oid::bigint from pg_largeobject_metadata)")
    }

    fn large_objects_in(&self, column: &Column, rows: &str) -> Result<BTreeSet<Oid>, Failure> {
        let cell = format!("{}({})", if column.is_array { "unnest" } else { "" }, ident(&column.name));
        self.session.value(&format!(
            "array(select oid::bigint from pg_largeobject_metadata where oid in (select {cell} from {rows}))"
        ))
    }

    /// For a copy that masks, or that goes to no database of this kind. It refuses to leave a clear column's objects behind.
    pub fn large_object_problems(&self, tables: &[MaskedTable], is_to_database: bool) -> Result<Vec<Problem>, Problem> {
        let (mut left, mut undecided) = (self.all_large_objects()?, BTreeSet::new());
        if left.is_empty() {
            return Ok(Vec::new());
        }
        for table in tables {
            for (column, is_tagged) in unmasked_references(table) {
                let found = self.large_objects_in(column, &format!("only {}", table.relation.sql()))?;
                if !is_tagged && !found.is_empty() {
                    undecided.insert(format!("{}.{}", self.relations()[self.whole(table.index)], column.name));
                }
                left.retain(|oid| !(is_to_database && found.contains(oid)));
            }
        }
        let refusal = Code::NotCopied
            .error(format!("{} name large objects, whose contents no rule covers", listed(&undecided)))
            .help(
                "give each a tag: its mask `keep` copies them to a database as they are, and `nullify` leaves them out",
            );
        let omission = Code::NotCopied.warning(format!("not copied: large objects ({})", left.len()));
        Ok((!undecided.is_empty())
            .then_some(refusal)
            .into_iter()
            .chain((!left.is_empty()).then_some(omission))
            .collect())
    }
}

impl Copy<'_> {
    /// Those that its rows name, or `all`. It fails if this role may not read one.
    pub(super) fn large_objects(&self, all: bool) -> Result<Vec<Oid>, Failure> {
        let mut found = if all { self.source.all_large_objects()? } else { BTreeSet::new() };
        for table in self.tables.iter().filter(|_| !all) {
            for (column, _) in unmasked_references(table).filter(|(_, is_tagged)| *is_tagged) {
                for rows in self.portions[table.index].sources(table.relation) {
                    found.extend(self.source.large_objects_in(column, &rows)?);
                }
            }
        }
        let readable = format!("select count(lo_get(oid, 0, 1)) from unnest('{{{}}}'::oid[]) as oid", joined(&found));
        self.source.session.execute(&readable).map(|()| Vec::from_iter(found))
    }

    /// Returns the statements that give them their owners.
    pub(super) fn copy_large_objects(&self, objects: &[Oid], to: &Session) -> Result<Vec<String>, Failure> {
        let mut ownership = Vec::new();
        for batch in objects.chunks(OBJECTS_AT_ONCE) {
            let mark = literal(COPIED_LARGE_OBJECT);
            let create = |oid| format!("select pg_catalog.lo_create({oid}); comment on large object {oid} is {mark};");
            to.execute(&String::from_iter(batch.iter().map(create)))?;
            let (mut unfinished, mut offset) = (batch.to_vec(), 0);
            while !unfinished.is_empty() {
                let pieces: Vec<Piece> = self.source.session.rows(&format!(
                    "select oid::bigint, encode(lo_get(oid, {offset}, {PIECE_BYTES}), 'hex') as hex, pg_get_userbyid(lomowner) as owner
                    from pg_largeobject_metadata where oid in ({})",
                    joined(unfinished.drain(..))
                ))?;
                for Piece { oid, hex, owner } in pieces {
                    to.execute(&format!(
                        "select pg_catalog.lo_put({oid}, {offset}, pg_catalog.decode('{hex}', 'hex'))"
                    ))?;
                    match hex.len() / 2 {
                        PIECE_BYTES => unfinished.push(oid),
                        _ => ownership.push(format!("ALTER LARGE OBJECT {oid} OWNER TO {};", ident(&owner))),
                    }
                }
                offset += PIECE_BYTES;
            }
        }
        Ok(ownership)
    }
}
