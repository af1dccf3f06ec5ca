//! The record, in a database's comment, that it is a copy.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::inventory::Object;
use crate::postgres::connect::{Failure, Session};
use crate::postgres::{ident, literal};

/// Starts the comment's last line; JSON follows. Later releases must go on reading it.
const PREFIX: &str = "bokashi copy: ";
const COMMENT: &str = "shobj_description(oid, 'pg_database') from pg_database where datname = current_database()";

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::postgres) struct Marker {
    pub tier: String,
    pub schemas: Vec<String>,
    /// The first and last OID that the copy's objects got. What people add later falls outside.
    oids: (u32, u32),
    /// A digest of how many columns each of its tables had.
    shape: String,
}

impl Marker {
    pub fn read(session: &Session) -> Result<Option<Marker>, Failure> {
        let comment: Option<String> = session.value(COMMENT)?;
        Ok(comment.and_then(|comment| serde_json::from_str(comment.lines().last()?.strip_prefix(PREFIX)?).ok()))
    }

    pub(super) fn new(
        session: &Session,
        tier: &str,
        schemas: &[String],
        created: &[Object],
    ) -> Result<Marker, Failure> {
        let oids = || created.iter().map(|object| object.oid);
        let oids = (oids().min().unwrap_or(0), oids().max().unwrap_or(0));
        let marker = Marker { tier: tier.into(), schemas: schemas.into(), oids, shape: String::new() };
        Ok(Marker { shape: marker.current_shape(session)?, ..marker })
    }

    fn current_shape(&self, session: &Session) -> Result<String, Failure> {
        let (first, last) = self.oids;
        let tables = format!("pg_class where relkind = 'r' and oid between {first} and {last}");
        let counts = format!("(select string_agg(oid || ':' || relnatts, ',' order by oid) from {tables})");
        session.value(&format!("left(encode(sha256(convert_to(coalesce({counts}, ''), 'UTF8')), 'hex'), 16)"))
    }

    /// A column that was added later was never masked.
    pub fn has_same_columns(&self, session: &Session) -> Result<bool, Failure> {
        Ok(self.current_shape(session)? == self.shape)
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
