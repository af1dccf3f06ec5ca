//! The record, in a database's comment, that it is a copy.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::inventory::Object;
use crate::catalog::Relation;
use crate::connect::{Failure, Session};
use crate::{ident, literal};
use bokashi_connector::Provenance;

/// Starts the comment's last line; JSON follows. Later releases must go on reading it.
const PREFIX: &str = "bokashi copy: ";
const COMMENT: &str = "shobj_description(oid, 'pg_database') from pg_database where datname = current_database()";

/// What a copy says of the rows that it brings.
pub struct CopyRecord {
    /// The most revealing among its tables.
    pub tier: String,
    /// By `schema.table`.
    pub tables: BTreeMap<String, Provenance>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Marker {
    pub tier: String,
    pub schemas: Vec<String>,
    /// The first and last OID that the copy's objects got. What people add later falls outside.
    oids: (u32, u32),
    /// A digest of how many columns each of its tables had.
    shape: String,
    /// The first and last transaction that can have written its rows. Format 1 has none, and so proves nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    transactions: Option<(u64, u64)>,
    /// Those that have a mask or a condition, by `schema.table`.
    #[serde(default)]
    tables: BTreeMap<String, Provenance>,
}

/// The session's transaction, which gets its number now if it has none.
pub(super) fn current_transaction(session: &Session) -> Result<u64, Failure> {
    session.value("pg_current_xact_id()::text::bigint")
}

impl Marker {
    pub fn read(session: &Session) -> Result<Option<Marker>, Failure> {
        let comment: Option<String> = session.value(COMMENT)?;
        Ok(comment.and_then(|comment| serde_json::from_str(comment.lines().last()?.strip_prefix(PREFIX)?).ok()))
    }

    /// Since `first_transaction`, nobody but the copy can have written to its tables.
    pub(super) fn new(
        session: &Session,
        CopyRecord { tier, tables }: &CopyRecord,
        schemas: &[String],
        created: &[Object],
        first_transaction: u64,
    ) -> Result<Marker, Failure> {
        let oids = || created.iter().map(|object| object.oid);
        let mut tables = tables.clone();
        tables.retain(|_, it| it.is_masked() || !it.conditions.is_empty());
        let marker = Marker {
            tier: tier.clone(),
            schemas: schemas.into(),
            oids: (oids().min().unwrap_or(0), oids().max().unwrap_or(0)),
            shape: String::new(),
            transactions: Some((first_transaction, current_transaction(session)?)),
            tables,
        };
        Ok(Marker { shape: marker.current_shape(session)?, ..marker })
    }

    pub fn provenance(&self, table: &Relation) -> Option<Provenance> {
        let masks = self.transactions.map(|_| BTreeMap::new());
        let unmasked = || Provenance { tier: self.tier.clone(), masks, ..Provenance::default() };
        let recorded = self.tables.get(&table.to_string()).cloned();
        self.covers(&table.schema, table.oid).then(|| recorded.unwrap_or_else(unmasked))
    }

    /// Whether the copy wrote every row that these tables hold, and all their columns.
    ///
    /// Each row bears the number of the transaction that last wrote it, even when it is frozen.
    pub fn proves(&self, session: &Session, tables: &[&Relation]) -> Result<bool, Failure> {
        let Some((first, last)) = self.transactions else { return Ok(false) };
        // Rows keep only the lower half of the number.
        let is_own = |number: &u32| u64::from(number.wrapping_sub(first as u32)) <= last.saturating_sub(first);
        // A restored dump may hit on the same numbers, but its comment is older than its rows.
        let is_original = format!(
            "age(xmin) <= age('{}'::xid) from pg_shdescription where classoid = 'pg_database'::regclass \
            and objoid = (select oid from pg_database where datname = current_database())",
            last as u32
        );
        if !session.value::<bool>(&is_original)? || self.current_shape(session)? != self.shape {
            return Ok(false);
        }
        for table in tables {
            let writers = format!("array(select xmin::text::bigint from only {} group by xmin)", table.sql());
            if !self.covers(&table.schema, table.oid) || !session.value::<Vec<u32>>(&writers)?.iter().all(is_own) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn current_shape(&self, session: &Session) -> Result<String, Failure> {
        let (first, last) = self.oids;
        let tables = format!("pg_class where relkind = 'r' and oid between {first} and {last}");
        let names = "array(select attname from pg_attribute where attrelid = pg_class.oid and attnum > 0 order by attnum)::text";
        let counts = format!("(select string_agg(oid || ':' || {names}, ',' order by oid) from {tables})");
        session.value(&format!("left(encode(sha256(convert_to(coalesce({counts}, ''), 'UTF8')), 'hex'), 16)"))
    }

    /// Keeps what people wrote in the comment of the database that is replaced.
    pub(super) fn write(&self, session: &Session, earlier_comment: Option<&str>) -> Result<(), Failure> {
        let own =
            format!("{PREFIX}{}", serde_json::to_string(self).map_err(|_| Failure::other("cannot describe the copy"))?);
        let lines =
            earlier_comment.unwrap_or_default().lines().filter(|line| !line.starts_with(PREFIX)).chain([own.as_str()]);
        let comment = lines.collect::<Vec<_>>().join("\n");
        session.execute(&format!("comment on database {} is {}", ident(session.server.database()), literal(&comment)))
    }

    fn range(&self) -> RangeInclusive<u32> {
        self.oids.0..=self.oids.1
    }

    /// Whether the copy wrote this object of a schema.
    pub fn covers(&self, schema: &str, oid: u32) -> bool {
        self.schemas.iter().any(|own| own == schema) && self.range().contains(&oid)
    }

    pub(super) fn wrote(&self, object: &Object) -> bool {
        object.schema.as_ref().map_or(self.range().contains(&object.oid), |schema| self.covers(schema, object.oid))
    }
}
