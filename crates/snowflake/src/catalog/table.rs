//! A table or a view.

use std::collections::BTreeMap;
use std::fmt;

use bokashi_access::Path;
use bokashi_policy::TableName;
use serde::Deserialize;

use super::column::{Column, Description};
use super::protection::{Attachment, RowMark};
use crate::admin_schema::SEEN;
use crate::connect::{Failure, Session};
use crate::{ident, qualified};
use bokashi_connector::Provenance;
use bokashi_connector::copy::CopyMark;
use bokashi_connector::marks::Mark;

/// A row of SHOW TABLES or SHOW VIEWS.
#[derive(Deserialize)]
struct Listing {
    name: String,
    schema_name: String,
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
    pub is_hybrid: bool,
    pub is_secure: bool,
    pub owner: String,
    pub is_owned_by_account_role: bool,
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
    /// The policy of the guard for rows, which is not among those, and the value of its tag.
    pub row_guard: Option<Attachment>,
    pub row_guard_value: Option<String>,
}

impl Table {
    /// Whether only the guard hides its rows or some of its columns, as after a rebuild.
    pub fn is_unclassified(&self) -> bool {
        self.closing_guard().is_some()
            || self.columns.iter().any(|it| it.class.is_none() && it.policies.iter().any(|policy| policy.is_guard()))
    }

    /// The guard for rows, if it keeps them from anyone.
    pub fn closing_guard(&self) -> Option<&Attachment> {
        let is_seen = self.own_scopes.iter().zip(&self.row_guard_value).any(|(words, here)| words.contains(here));
        let has_own = self.other_policies.iter().any(|it| it.is_row_access() && !it.is_by_tag);
        self.row_guard.as_ref().filter(|_| !is_seen && !has_own)
    }

    pub fn list(session: &Session, database: &str, schema: &str) -> Result<Vec<Table>, Failure> {
        Table::list_in(session, database, &[schema])
    }

    /// By schema, and without their columns. Another session's temporary tables are not shown, and this one's are left out.
    pub fn list_in(session: &Session, database: &str, schemas: &[&str]) -> Result<Vec<Table>, Failure> {
        let mut tables = Vec::new();
        for plain in ["table", "view"] {
            let in_one = |show: &str| session.paged(show, |it: &Listing| &it.name);
            let listed = session.in_schemas(
                (&format!("show {plain}s"), database, schemas),
                |it: &Listing| &it.schema_name,
                in_one,
            )?;
            tables.extend(listed.into_iter().filter(|it| it.kind.as_deref() != Some("TEMPORARY")).map(|it| Table {
                database: database.into(),
                kind: it.special_kind().unwrap_or(plain),
                is_transient: it.kind.as_deref() == Some("TRANSIENT"),
                is_hybrid: it.has("is_hybrid"),
                is_secure: it.has("is_secure"),
                is_owned_by_account_role:
                    it.flags.get("owner_role_type").is_none_or(|it| ["ROLE", ""].contains(&&**it)),
                schema: it.schema_name,
                name: it.name,
                owner: it.owner.unwrap_or_default(),
                comment: it.comment,
                bytes: it.bytes.and_then(|bytes| bytes.parse().ok()).unwrap_or_default(),
                text: it.text.unwrap_or_default(),
                own_scopes: None,
                inherited_scopes: None,
                columns: Vec::new(),
                other_policies: Vec::new(),
                row_guard: None,
                row_guard_value: None,
            }));
        }
        tables.sort_by_cached_key(|table| schemas.iter().position(|it| *it == table.schema));
        Ok(tables)
    }

    pub fn columns_of(session: &Session, domain: &str, name: &str) -> Result<Vec<Column>, Failure> {
        Ok(session.rows::<Description>(&format!("describe {domain} {name}"))?.into_iter().map(Column::from).collect())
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
        let scoped = Vec::from_iter(ids.filter(|id| !id.starts_with(SEEN)).map(|id| format!("{of_all}_{id}")));
        [of_all].into_iter().chain(scoped).collect()
    }

    /// The row access policy that `apply` set on it.
    pub fn row_filter(&self) -> Option<(&Attachment, &RowMark)> {
        self.other_policies.iter().find_map(|it| Some((it, it.row_mark.as_ref()?)))
    }

    /// The policies on it that are neither masking policies nor bokashi's.
    pub fn foreign_policies(&self) -> impl Iterator<Item = &Attachment> {
        self.other_policies.iter().filter(|it| it.row_mark.is_none())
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
        kinds.into_iter().find(|(flag, _)| self.has(flag)).map(|(_, kind)| kind)
    }

    fn has(&self, flag: &str) -> bool {
        self.flags.get(flag).is_some_and(|value| value == "Y" || value == "true")
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}
