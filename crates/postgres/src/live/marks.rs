//! How PostgreSQL's catalog shows the marks of what `apply` created.

use std::collections::{BTreeMap, HashMap};

use bokashi_access::Platform;
use bokashi_policy::ColumnId;
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::connect::{Failure, Session};
use crate::{OWN_SCHEMA, literal};
use bokashi_connector::marks::{self, BuiltMark, MASKED_SCHEMA, Mark, RoleMark, ViewMark};

pub(super) const SEAL: &str = "seal: ";
/// A digest of the view `c` with the rule `r` as the server stores them, which any later edit changes.
const DIGEST: &str = "left(encode(sha256(textsend(r.ev_action::text || coalesce(c.reloptions::text, ''))), 'hex'), 32)";

pub(super) fn is_sealed(comment: Option<&str>, digest: &str) -> bool {
    comment.unwrap_or_default().lines().any(|line| line.strip_prefix(SEAL) == Some(digest))
}

/// Fills in the names that the SQL files use for these marks.
pub(super) fn expand(sql: &str) -> String {
    sql.replace(
        "IS_MASKED_SCHEMA",
        &format!("coalesce(strpos(obj_description(n.oid, 'pg_namespace'), {}) > 0, false)", literal(MASKED_SCHEMA)),
    )
    .replace("OWN_SCHEMA", &literal(OWN_SCHEMA).to_string())
    .replace("VIEW_DIGEST", DIGEST)
    .replace("VIEW_MARK", &literal(ViewMark::PREFIX).to_string())
    .replace("SEAL_MARK", &literal(&format!("\n{SEAL}")).to_string())
}

/// On a schema of masked views whose name the policy chose: that of their tables.
#[derive(Serialize, Deserialize)]
pub(super) struct TablesMark(pub String);

impl Mark for TablesMark {
    const PREFIX: &str = "bokashi tables: ";
}

/// Those marks, by their schemas.
pub(super) fn view_schemas(session: &Session) -> Result<BTreeMap<String, String>, Failure> {
    let comments: Vec<(String, Option<String>)> = session.value(&expand(
        "array(select json_build_array(nspname, obj_description(n.oid, 'pg_namespace')) from pg_namespace n where IS_MASKED_SCHEMA)",
    ))?;
    Ok(comments
        .into_iter()
        .filter_map(|(name, comment)| Some((name, TablesMark::read(comment.as_deref())?.0)))
        .collect())
}

pub(super) fn schema_behind<'a>(views: &'a str, marks: &'a BTreeMap<String, String>) -> Option<&'a str> {
    marks.get(views).map(String::as_str).or(views.strip_suffix(Platform::default().view_schema_suffix))
}

/// What `apply` created in a database, and no copy of it takes along.
#[derive(Default)]
pub(crate) struct Created {
    pub schemas: Vec<String>,
    pub roles: Vec<String>,
    /// Views and materialized views that cannot exist without a masked view or the key: their schemas and names.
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

    /// Adds the columns that were not clear when dbt last built them, or that one of the `views` masks, and what went
    /// into the rows that stay.
    pub fn add_history(
        session: &Session,
        catalog: &Catalog,
        views: &HashMap<[String; 2], ViewMark>,
        described: &mut bokashi_policy::Catalog,
    ) -> Result<(), Failure> {
        let comments: Vec<([String; 2], String)> = session.value(&format!(
            "array(select json_build_array(array[nspname, relname], description)
            from pg_class c join pg_namespace n on n.oid = c.relnamespace
            join pg_description on (objoid, classoid) = (c.reltype, 'pg_type'::regclass) where strpos(description, {}) + strpos(description, {}) > 0)",
            literal(BuiltMark::PREFIX),
            literal(marks::ORIGINS_PREFIX)
        ))?;
        let comments = HashMap::<_, _>::from_iter(comments);
        for (table, relation) in catalog.relations.iter().enumerate() {
            let name = [relation.schema.clone(), relation.name.clone()];
            let comment = comments.get(&name).map(String::as_str);
            let (built, view) = (BuiltMark::read(comment), views.get(&name));
            marks::add_recorded_sources(described, table, comment);
            described.held.extend(relation.columns.iter().enumerate().filter_map(|(column, it)| {
                let label = built.as_ref().and_then(|mark| mark.0.get(&it.name).cloned());
                Some((ColumnId { table, column }, marks::held(label, view, &it.name)?))
            }));
        }
        Ok(())
    }

    /// By the schema and name of the relation that each view masks.
    pub fn view_marks(session: &Session) -> Result<HashMap<[String; 2], ViewMark>, Failure> {
        let comments: Vec<(String, String, Option<String>)> = session.value(&expand(
            "array(select json_build_array(nspname, relname, obj_description(c.oid, 'pg_class'))
            from pg_class c join pg_namespace n on n.oid = c.relnamespace where IS_MASKED_SCHEMA)",
        ))?;
        let view_schemas = view_schemas(session)?;
        let mark = |(schema, name, comment): (String, String, Option<String>)| {
            let schema = schema_behind(&schema, &view_schemas)?.into();
            Some(([schema, name], ViewMark::read(comment.as_deref())?))
        };
        Ok(comments.into_iter().filter_map(mark).collect())
    }
}
