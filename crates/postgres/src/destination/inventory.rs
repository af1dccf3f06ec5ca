//! What a database holds, and what it is like.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{CARRIED_SETTINGS, COPIED_LARGE_OBJECT, Contents, Marker};
use crate::connect::{Failure, Session};
use crate::{USER_SCHEMA, literal};
use bokashi_connector::marks::BUILT_BY_DBT;

#[derive(Debug, Deserialize)]
pub(super) struct Object {
    pub schema: Option<String>,
    pub oid: u32,
    pub kind: String,
    /// Quoted by the server.
    pub identity: String,
    /// Its name, if dbt built it.
    model: Option<String>,
    /// Whether an earlier copy wrote it, or dbt has since rebuilt what the next brings again.
    #[serde(skip)]
    pub is_replaceable: bool,
}

impl Object {
    pub fn all(session: &Session) -> Result<Vec<Object>, Failure> {
        let query = include_str!("sql/objects.sql").replace("USER_SCHEMA", USER_SCHEMA);
        session.rows(&query.replace("BUILT_BY_DBT", &literal(BUILT_BY_DBT).to_string()))
    }

    pub fn is_in(&self, schemas: &[String]) -> bool {
        self.schema.as_ref().is_some_and(|schema| schemas.contains(schema))
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.identity)
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Database {
    pub owner: String,
    pub is_owned: bool,
    pub comment: Option<String>,
    pub encoding: String,
    pub collate: String,
    pub ctype: String,
    pub provider: Option<char>,
    pub locale: Option<String>,
    /// Of an ICU locale.
    pub rules: Option<String>,
    /// Those that a copy carries.
    pub settings: BTreeMap<String, String>,
    /// Whether it has grants, limits or settings that a new database would lack.
    pub is_customised: bool,
    pub extensions: Vec<String>,
    /// One that this role may be unable to install again.
    pub has_foreign_extension: bool,
    /// Besides those that a copy wrote.
    pub has_large_objects: bool,
    pub schemas: Vec<String>,
}

impl Database {
    pub fn read(session: &Session) -> Result<Database, Failure> {
        let query = include_str!("sql/database.sql").replace("USER_SCHEMA", USER_SCHEMA);
        let query = query.replace("COPIED_LARGE_OBJECT", &literal(COPIED_LARGE_OBJECT).to_string());
        let row = session.rows(&query.replace("CARRIED_SETTINGS", CARRIED_SETTINGS))?.pop();
        row.ok_or_else(|| Failure::other("the database has gone"))
    }
}

/// A destination that exists already.
pub(super) struct Existing {
    pub database: Database,
    pub marker: Option<Marker>,
    pub objects: Vec<Object>,
}

impl Existing {
    pub fn read(session: &Session, incoming: &Contents) -> Result<Existing, Failure> {
        let (marker, mut objects) = (Marker::read(session)?, Object::all(session)?);
        for object in &mut objects {
            let is_brought =
                object.schema.clone().zip(object.model.clone()).is_some_and(|it| incoming.relations.contains(&it));
            object.is_replaceable =
                marker.as_ref().is_some_and(|it| it.wrote(object) || (is_brought && object.is_in(&it.schemas)));
        }
        Ok(Existing { database: Database::read(session)?, marker, objects })
    }

    /// The objects that no copy wrote.
    pub fn others(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| !object.is_replaceable)
    }

    /// The schemas that a copy of `incoming` replaces.
    pub fn replaced(&self, incoming: &[String]) -> Vec<String> {
        let is_replaced = |schema: &&String| {
            incoming.contains(schema) || self.marker.as_ref().is_some_and(|it| it.schemas.contains(schema))
        };
        self.database.schemas.iter().filter(is_replaced).cloned().collect()
    }
}
