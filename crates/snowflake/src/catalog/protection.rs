//! The policies and tags on a table's columns.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bokashi_access::Strength;
use serde::{Deserialize, Serialize};

use super::Table;
use crate::admin_schema::{AdminSchema, CLASS_TAG, SCOPES_TAG};
use crate::connect::{Failure, Session};
use crate::{ident, literal, qualified};
use bokashi_connector::marks::Mark;

/// On each masking policy that `apply` created.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PolicyMark {
    pub database: String,
    /// By tier. A guard has none: it hides whatever is not clear.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub masks: Option<BTreeMap<String, Strength>>,
    /// For dbt's hooks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fits: Option<Fit>,
}

/// A class, a type, and the name and type of each further column.
type Fit = (String, String, Vec<[String; 2]>);

impl Mark for PolicyMark {
    const PREFIX: &str = "bokashi policy: ";
}

#[derive(Clone)]
pub(crate) struct Attachment {
    pub policy: [String; 3],
    pub kind: String,
    pub is_by_tag: bool,
    /// A row access policy's columns.
    pub arguments: Vec<String>,
    /// Whether it is a masking policy of others' that reads further columns.
    pub is_conditional: bool,
    pub mark: Option<PolicyMark>,
}

#[derive(Clone)]
pub(crate) struct Tag {
    pub name: [String; 3],
    pub value: String,
}

#[derive(Deserialize)]
struct PolicyRow {
    policy_db: String,
    policy_schema: String,
    policy_name: String,
    policy_kind: String,
    ref_column_name: Option<String>,
    ref_arg_column_names: Option<String>,
    tag_name: Option<String>,
}

#[derive(Deserialize)]
struct TagRow {
    tag_database: String,
    tag_schema: String,
    tag_name: String,
    tag_value: Option<String>,
    column_name: String,
    level: String,
}

impl Table {
    pub fn tags_query(&self) -> String {
        let function = format!("{}.information_schema.tag_references_all_columns", ident(&self.database));
        format!("select * from table({function}({}, 'table'))", literal(&self.sql()))
    }

    /// `own` are the policies in the home schema that `apply` created.
    pub(super) fn read_protection(
        &mut self,
        session: &Session,
        home: &AdminSchema,
        own: &BTreeMap<String, PolicyMark>,
    ) -> Result<(), Failure> {
        for row in session.rows::<TagRow>(&self.tags_query())? {
            let Some(column) = self.columns.iter_mut().find(|column| column.name == row.column_name) else { continue };
            match home.is(&row.tag_database, &row.tag_schema) && AdminSchema::is_own_tag(&row.tag_name) {
                true if row.tag_name == CLASS_TAG && row.level == "COLUMN" => column.class = row.tag_value,
                true if row.tag_name == SCOPES_TAG && ["SCHEMA", "DATABASE"].contains(&&*row.level) => {
                    self.inherited_scopes = row.tag_value
                }
                true if row.tag_name == SCOPES_TAG => self.own_scopes = row.tag_value,
                true => {}
                false => column.tags.push(Tag {
                    name: [row.tag_database, row.tag_schema, row.tag_name],
                    value: row.tag_value.unwrap_or_default(),
                }),
            }
        }
        if home.is_standard {
            return Ok(());
        }
        let query = format!(
            "select * from table({}.information_schema.policy_references(ref_entity_name => {}, ref_entity_domain => '{}'))",
            ident(&self.database),
            literal(&self.sql()),
            self.domain()
        );
        for row in session.rows::<PolicyRow>(&query)? {
            let attachment = Attachment {
                mark: own.get(&row.policy_name).filter(|_| home.is(&row.policy_db, &row.policy_schema)).cloned(),
                policy: [row.policy_db, row.policy_schema, row.policy_name],
                kind: row.policy_kind,
                is_by_tag: row.tag_name.is_some(),
                arguments: row.ref_arg_column_names.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default(),
                is_conditional: false,
            };
            match row.ref_column_name.and_then(|name| self.column(&name)) {
                Some(column) if attachment.kind == "MASKING_POLICY" => self.columns[column].policies.push(attachment),
                _ => self.other_policies.push(attachment),
            }
        }
        for column in self.columns.iter_mut().filter(|column| column.policies.iter().any(|it| !it.is_by_tag)) {
            column.policies.retain(|it| !it.is_by_tag);
        }
        Ok(())
    }
}

/// Only a masking policy's signature says whether it is conditional.
pub(super) fn count_arguments(session: &Session, tables: &mut [Table]) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Described {
        signature: String,
    }
    let attached = tables.iter().flat_map(|table| &table.columns).flat_map(|column| &column.policies);
    let foreign = Vec::from_iter(BTreeSet::from_iter(attached.filter(|it| it.mark.is_none()).map(Attachment::sql)));
    let has_several = session.each(&foreign, |policy| {
        let described: Vec<Described> = session.rows(&format!("describe masking policy {policy}"))?;
        let is_name = |after_comma: &str| !after_comma.trim_start().starts_with(|c: char| c.is_ascii_digit());
        Ok::<_, Failure>(described.iter().any(|it| it.signature.split(',').skip(1).any(is_name)))
    })?;
    for attachment in tables.iter_mut().flat_map(|table| &mut table.columns).flat_map(|column| &mut column.policies) {
        attachment.is_conditional = foreign.binary_search(&attachment.sql()).is_ok_and(|at| has_several[at]);
    }
    Ok(())
}

impl Attachment {
    pub fn sql(&self) -> String {
        qualified(self.policy.iter().map(String::as_str))
    }

    pub fn is_guard(&self) -> bool {
        self.is_by_tag && self.mark.is_some()
    }

    pub fn is_row_access(&self) -> bool {
        self.kind == "ROW_ACCESS_POLICY"
    }
}

impl fmt::Display for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.policy.join("."))
    }
}
