//! A table or a view.

use std::collections::BTreeMap;
use std::fmt;

use bokashi_access::Path;
use bokashi_policy::TableName;
use serde::Deserialize;

use super::column::{Column, Description};
use super::protection::{Attachment, PolicyMark};
use crate::admin_schema::AdminSchema;
use crate::connect::{Failure, Session};
use crate::{ident, qualified};
use bokashi_connector::Provenance;
use bokashi_connector::copy::CopyMark;
use bokashi_connector::marks::Mark;

/// A row of SHOW TABLES or SHOW VIEWS.
#[derive(Deserialize)]
struct Listing {
    name: String,
    /// Of a table: whether it is permanent.
    kind: Option<String>,
    comment: Option<String>,
    owner: Option<String>,
    bytes: Option<String>,
    text: Option<String>,
    #[serde(flatten)]
    flags: BTreeMap<String, String>,
}

#[derive(Clone)]
pub(crate) struct Table {
    pub database: String,
    pub schema: String,
    pub name: String,
    /// As a GRANT names it, such as `table` or `materialized view`.
    pub kind: &'static str,
    pub is_transient: bool,
    pub owner: String,
    pub comment: Option<String>,
    pub bytes: u64,
    /// A view's statement, if this role may see it.
    pub text: String,
    /// The ids of the patterns whose tiers hold on it: by its own tag, and else by its schema's.
    pub own_scopes: Option<String>,
    pub inherited_scopes: Option<String>,
    pub columns: Vec<Column>,
    /// The policies on it that are not masking policies.
    pub other_policies: Vec<Attachment>,
}

impl Table {
    /// Without their columns. Another session's temporary tables are not shown, and this one's are left out.
    pub fn list(session: &Session, database: &str, schema: &str) -> Result<Vec<Table>, Failure> {
        let mut tables = Vec::new();
        for plain in ["table", "view"] {
            let show = format!("show {plain}s in schema {}", qualified([database, schema]));
            let listed = session.paged(&show, |it: &Listing| &it.name)?;
            tables.extend(listed.into_iter().filter(|it| it.kind.as_deref() != Some("TEMPORARY")).map(|it| Table {
                database: database.into(),
                schema: schema.into(),
                kind: it.special_kind().unwrap_or(plain),
                is_transient: it.kind.as_deref() == Some("TRANSIENT"),
                name: it.name,
                owner: it.owner.unwrap_or_default(),
                comment: it.comment,
                bytes: it.bytes.and_then(|bytes| bytes.parse().ok()).unwrap_or_default(),
                text: it.text.unwrap_or_default(),
                own_scopes: None,
                inherited_scopes: None,
                columns: Vec::new(),
                other_policies: Vec::new(),
            }));
        }
        Ok(tables)
    }

    pub fn columns_of(session: &Session, domain: &str, name: &str) -> Result<Vec<Column>, Failure> {
        Ok(session.rows::<Description>(&format!("describe {domain} {name}"))?.into_iter().map(Column::from).collect())
    }

    pub(super) fn described(
        &self,
        session: &Session,
        home: &AdminSchema,
        policies: &BTreeMap<String, PolicyMark>,
    ) -> Result<Table, Failure> {
        let mut table = Table { columns: Table::columns_of(session, self.domain(), &self.sql())?, ..self.clone() };
        table.read_protection(session, home, policies)?;
        Ok(table)
    }

    pub fn sql(&self) -> String {
        qualified([&*self.database, &self.schema, &self.name])
    }

    pub fn path(&self) -> Path {
        Path { schema: self.schema.clone(), name: self.name.clone() }
    }

    pub fn takes_policies(&self) -> bool {
        !["external table", "event table"].contains(&self.kind)
    }

    /// The roles that carry a tier on it, given the one that does so on every table.
    pub fn carriers(&self, of_all: String) -> Vec<String> {
        let ids = self.own_scopes.iter().chain(&self.inherited_scopes).flat_map(|ids| ids.split(' '));
        let scoped = Vec::from_iter(ids.map(|id| format!("{of_all}_{id}")));
        [of_all].into_iter().chain(scoped).collect()
    }

    pub fn is_view(&self) -> bool {
        self.kind.ends_with("view")
    }

    pub fn domain(&self) -> &'static str {
        if self.is_view() { "view" } else { "table" }
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    pub fn table_name(&self) -> TableName {
        TableName::in_schema(&self.database, &self.schema, &self.name)
    }

    pub fn stored_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.is_virtual)
    }

    /// If `copy` wrote it.
    pub fn copy_mark(&self) -> Option<CopyMark> {
        CopyMark::read(self.comment.as_deref()).filter(|mark| mark.table == self.sql())
    }

    pub fn columns_digest(&self) -> String {
        CopyMark::digest_of(self.stored_columns().map(|column| &column.name))
    }

    /// The tier at which `copy` wrote it, if it still has those columns.
    pub fn copied_at(&self) -> Option<String> {
        self.copy_mark().filter(|mark| mark.columns == self.columns_digest()).map(|mark| mark.provenance.tier)
    }
}

/// The query for a digest of the table's masked columns.
pub(crate) fn checksum_query((stored, columns): (&str, &[Column]), provenance: &Provenance) -> Option<String> {
    let masked = columns.iter().filter(|it| !it.is_virtual && provenance.masked_columns().any(|name| name == it.name));
    // HASH_AGG refuses the geospatial types.
    let cell =
        |it: &Column| format!("{}{}", ident(&it.name), if it.declared.starts_with("GEO") { " is null" } else { "" });
    let cells = Some(bokashi_connector::joined(masked.map(cell))).filter(|cells| !cells.is_empty())?;
    Some(format!("select to_varchar(hash_agg({cells})) from {stored}"))
}

impl Listing {
    fn special_kind(&self) -> Option<&'static str> {
        let kinds = [
            ("is_materialized", "materialized view"),
            ("is_external", "external table"),
            ("is_dynamic", "dynamic table"),
            ("is_iceberg", "iceberg table"),
            ("is_event", "event table"),
        ];
        let is_set = |flag: &str| self.flags.get(flag).is_some_and(|value| value == "Y" || value == "true");
        kinds.into_iter().find(|(flag, _)| is_set(flag)).map(|(_, kind)| kind)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}
