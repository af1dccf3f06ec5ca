//! The policies and tags on a table's columns.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bokashi_access::{ReaderChecks, Strength};
use bokashi_policy::{Code, Problem, RowRule, listed};
use serde::{Deserialize, Serialize};

use super::Table;
use crate::admin_schema::{AdminSchema, CLASS_TAG, ROW_GUARD_SUFFIX, SCOPES_TAG};
use crate::connect::{Failure, Session};
use crate::{ident, literal, qualified};
use bokashi_connector::marks::Mark;

/// On each masking policy that `apply` created, and on the policy of the guard for rows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PolicyMark {
    pub database: String,
    /// By tier. A guard has none: it hides whatever is not clear.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub masks: Option<BTreeMap<String, Strength>>,
    /// For dbt's hooks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fits: Option<Fit>,
    /// Likewise: the conditions of `when` that it leaves out, for want of their columns.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unmet: BTreeSet<String>,
    /// On the guard's, if some role is held to some rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfiltered: Option<Unfiltered>,
}

/// The sessions of tier `raw` to which the guard shows a column that has no class.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unfiltered {
    /// Those with none of these carriers of conditions.
    pub without: BTreeSet<String>,
    /// And those with one of these owners and builders.
    pub with: BTreeSet<String>,
}

impl Unfiltered {
    pub fn sql(&self) -> String {
        let exempt = (!self.with.is_empty()).then(|| format!(" or {}", crate::holds_any(&self.with)));
        format!("not ({}){}", crate::holds_any(&self.without), exempt.unwrap_or_default())
    }
}

/// On each row access policy that `apply` created.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RowMark {
    pub database: String,
    /// Of its tables.
    pub owner: String,
    #[serde(flatten)]
    pub checks: ReaderChecks,
}

impl Mark for RowMark {
    const PREFIX: &str = "bokashi rows: ";
}

impl RowMark {
    /// Whoever holds one of them reads all rows.
    pub fn unfiltered_roles(&self) -> impl Iterator<Item = &String> {
        self.checks.rows.get(RowRule::ALL).into_iter().flatten().chain([&self.owner])
    }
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
    pub row_mark: Option<RowMark>,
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

/// Unless it `may_list_policies`, only their tags. A view that no longer compiles is taken out, and returned.
pub(super) fn read(
    session: &Session,
    home: &AdminSchema,
    tables: &mut Vec<Table>,
    may_list_policies: bool,
) -> Result<Vec<Table>, Problem> {
    let tags = session.rows_of_each(&Vec::from_iter(tables.iter().map(Table::tags_call)))?;
    let listed = tables.iter().filter(|_| may_list_policies && !home.is_standard);
    let mut policies = session.rows_of_each(&Vec::from_iter(listed.map(Table::policies_call)))?.into_iter();
    let own = match may_list_policies {
        true => {
            let mut marks = home.policies(session, "masking policies")?;
            marks.extend(home.policies::<PolicyMark>(session, "row access policies")?);
            (marks, home.policies(session, "row access policies")?)
        }
        false => Default::default(),
    };
    let mut broken = Vec::new();
    for (mut table, tags) in std::mem::take(tables).into_iter().zip(tags) {
        let policies = policies.next().unwrap_or(Ok(Vec::new()));
        match tags.and_then(|tags| Ok((tags, policies?))) {
            Ok((tags, policies)) => {
                table.add_tags(home, tags);
                table.add_policies(home, &own, policies);
                tables.push(table);
            }
            Err(failure) if table.is_view() && failure.is_invalid_view() => broken.push(table),
            Err(failure) => return Err(Problem::from(failure).within(table)),
        }
    }
    Ok(broken)
}

/// The policies in the home schema that `apply` created, by name.
type OwnPolicies = (BTreeMap<String, PolicyMark>, BTreeMap<String, RowMark>);

impl Table {
    pub fn tags_call(&self) -> String {
        format!(
            "{}.information_schema.tag_references_all_columns({}, 'table')",
            ident(&self.database),
            literal(&self.sql())
        )
    }

    fn policies_call(&self) -> String {
        let arguments =
            format!("ref_entity_name => {}, ref_entity_domain => '{}'", literal(&self.sql()), self.domain());
        format!("{}.information_schema.policy_references({arguments})", ident(&self.database))
    }

    fn add_tags(&mut self, home: &AdminSchema, rows: Vec<TagRow>) {
        for row in rows {
            let Some(column) = self.columns.iter_mut().find(|column| column.name == row.column_name) else { continue };
            match home.is(&row.tag_database, &row.tag_schema) && AdminSchema::is_own_tag(&row.tag_name) {
                true if row.tag_name == CLASS_TAG && row.level == "COLUMN" => column.class = row.tag_value,
                true if row.tag_name == SCOPES_TAG && ["SCHEMA", "DATABASE"].contains(&&*row.level) => {
                    self.inherited_scopes = row.tag_value
                }
                true if row.tag_name == SCOPES_TAG => self.own_scopes = row.tag_value,
                true if row.tag_name.ends_with(ROW_GUARD_SUFFIX) => self.row_guard_value = row.tag_value,
                true => {}
                false => column.tags.push(Tag {
                    name: [row.tag_database, row.tag_schema, row.tag_name],
                    value: row.tag_value.unwrap_or_default(),
                }),
            }
        }
    }

    fn add_policies(&mut self, home: &AdminSchema, (masks, filters): &OwnPolicies, rows: Vec<PolicyRow>) {
        for row in rows {
            let is_at_home = home.is(&row.policy_db, &row.policy_schema);
            let attachment = Attachment {
                mark: masks.get(&row.policy_name).filter(|_| is_at_home).cloned(),
                row_mark: filters.get(&row.policy_name).filter(|_| is_at_home).cloned(),
                policy: [row.policy_db, row.policy_schema, row.policy_name],
                kind: row.policy_kind,
                is_by_tag: row.tag_name.is_some(),
                arguments: row.ref_arg_column_names.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default(),
                is_conditional: false,
            };
            match row.ref_column_name.and_then(|name| self.column(&name)) {
                Some(column) if attachment.kind == "MASKING_POLICY" => self.columns[column].policies.push(attachment),
                _ if attachment.is_guard() && attachment.is_row_access() => self.row_guard = Some(attachment),
                _ => self.other_policies.push(attachment),
            }
        }
        for column in self.columns.iter_mut().filter(|column| column.policies.iter().any(|it| !it.is_by_tag)) {
            column.policies.retain(|it| !it.is_by_tag);
        }
    }
}

/// Only a masking policy's signature says whether it is conditional. One that is out of sight may be, and is warned of.
pub(super) fn count_arguments(session: &Session, tables: &mut [Table]) -> Result<Option<Problem>, Failure> {
    #[derive(Deserialize)]
    struct Described {
        signature: String,
    }
    let attached = tables.iter().flat_map(|table| &table.columns).flat_map(|column| &column.policies);
    let foreign = Vec::from_iter(BTreeSet::from_iter(attached.filter(|it| it.mark.is_none()).map(Attachment::sql)));
    let has_several = session.each(&foreign, |policy| {
        let described = session.rows::<Described>(&format!("describe masking policy {policy}")).map(Some);
        let is_name = |after_comma: &str| !after_comma.trim_start().starts_with(|c: char| c.is_ascii_digit());
        let has_several =
            |described: Vec<Described>| described.iter().any(|it| it.signature.split(',').skip(1).any(is_name));
        described.or_else(Failure::or_none).map(|described| described.map(has_several))
    })?;
    for attachment in tables.iter_mut().flat_map(|table| &mut table.columns).flat_map(|column| &mut column.policies) {
        attachment.is_conditional =
            foreign.binary_search(&attachment.sql()).is_ok_and(|at| has_several[at] != Some(false));
    }
    let hidden = listed(foreign.iter().zip(&has_several).filter(|(_, it)| it.is_none()).map(|(policy, _)| policy));
    let warning = Code::NotExamined
        .warning(format!("`{}` may not describe {hidden}, so each counts as conditional", session.role));
    Ok((!hidden.is_empty()).then(|| warning.help("grant it USAGE on the database and the schema of each")))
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
