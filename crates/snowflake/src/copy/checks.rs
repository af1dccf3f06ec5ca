//! Whether the role of a copy or a load sees every row raw. If it did not, masks would be masked again and rows lost.

use std::collections::BTreeSet;

use bokashi_mask::Type;
use bokashi_policy::{Code, Problem};
use serde::Serialize;

use super::Planner;
use crate::admin_schema::{CLASS_TAG, CLEAR};
use crate::catalog::{Attachment, Column, Table};
use crate::connect::Session;
use crate::{holds_any, ident, joined, literal, qualified, raw_role};
use bokashi_connector::copy::{Rows, TableQuery};
use bokashi_connector::digest;

/// It passes if the last statement gives TRUE.
#[derive(Serialize)]
pub(crate) struct Check {
    sql: Vec<String>,
    refusal: String,
    help: &'static str,
}

impl Check {
    /// `condition` says whether the session has tier `raw`.
    pub fn of_tier(condition: &str, role: &str) -> Check {
        Check {
            sql: vec![format!("select {condition}")],
            refusal: format!("{role} lacks tier `raw`, and so sees this table masked"),
            help: "name that role in the policy with `external: true` and `tier: raw`, and apply",
        }
    }

    pub fn run(&self, session: &Session) -> Result<(), Problem> {
        let passes =
            session.in_one_session(|| self.sql.iter().try_fold(false, |_, statement| session.is_true(statement)))?;
        if passes { Ok(()) } else { Err(Code::PermissionDenied.error(&self.refusal).help(self.help)) }
    }
}

impl Planner<'_> {
    pub(super) fn checks(&self, query: &TableQuery) -> Vec<Check> {
        let (table, role) = (&self.catalog.tables[query.table], format!("`{}`", self.session.role));
        if matches!(query.rows, Rows::None) { Vec::new() } else { sight_checks(table, &role, self.is_ahead, None) }
    }
}

/// `role` is in words. Set `is_ahead` when the checks will run later, inside a procedure.
/// The tier in the `checked` database is left out.
pub(crate) fn sight_checks(table: &Table, role: &str, is_ahead: bool, checked: Option<&str>) -> Vec<Check> {
    let (mut checks, mut databases) = (Vec::new(), BTreeSet::new());
    for column in table.stored_columns() {
        for policy in &column.policies {
            match &policy.mark {
                Some(_) if policy.is_guard() && column.class.as_deref() == Some(CLEAR) => {}
                Some(mark) => drop(databases.insert(&mark.database)),
                None => checks.push(Check {
                    sql: probe(table, column, policy).unwrap_or_else(|| vec!["select false".into()]),
                    refusal: format!("{role} cannot be shown to see `{}` raw through the policy {policy}", column.name),
                    help: "copy as a role that this policy does not mask, or replace the policy with `apply --adopt`",
                }),
            }
        }
    }
    databases.extend(table.closing_guard().and_then(|it| Some(&it.mark.as_ref()?.database)));
    for database in databases.into_iter().filter(|it| Some(it.as_str()) != checked) {
        checks.push(Check::of_tier(&holds_any(&table.carriers(raw_role(database))), role));
    }
    checks.extend(rebuild_check(table, role, is_ahead));
    checks.extend(table.row_filter().filter(|_| !is_ahead).map(|(_, mark)| Check {
        sql: vec![format!("select {}", holds_any(mark.unfiltered_roles()))],
        refusal: format!("{role} is given only some of this table's rows"),
        help: "name that role in the policy with `external: true` and `read`, without `rows`, and apply",
    }));
    // A procedure cannot ask which policies a table has by the time it runs.
    let may_hide_rows = table.foreign_policies().any(Attachment::is_row_access) || is_ahead;
    checks.extend(may_hide_rows.then(|| Check {
            sql: vec![format!(
                "select (select count(*) from {}) >= (select row_count from {}.information_schema.tables where table_schema = {} and table_name = {})",
                table.sql(),
                ident(&table.database),
                literal(&table.schema),
                literal(&table.name)
            )],
            refusal: format!("a row access policy hides rows from {role}, or rows arrived as they were counted"),
            help: "copy as a role that sees them all",
        }));
    checks
}

/// The guard hides a rebuilt table from a session with a filtered role, whatever its tier.
fn rebuild_check(table: &Table, role: &str, is_ahead: bool) -> Option<Check> {
    let mut policies = table.columns.iter().flat_map(|it| &it.policies).chain(&table.row_guard);
    let (guard, unfiltered) = policies.find_map(|it| Some((it, it.mark.as_ref()?.unfiltered.as_ref()?)))?;
    let ([database, schema, _], first) = (&guard.policy, table.stored_columns().next()?);
    let has_classes = match is_ahead {
        true => format!(
            " or system$get_tag({}, {}, 'column') is not null",
            literal(&qualified([&**database, schema, CLASS_TAG])),
            literal(&format!("{}.{}", table.sql(), ident(&first.name)))
        ),
        false => table.is_unclassified().then(String::new)?,
    };
    Some(Check {
        sql: vec![format!("select {}{has_classes}", unfiltered.sql())],
        refusal: format!("this table is new or rebuilt, and so is hidden from {role}, which holds a role with `rows`"),
        help: "run `bokashi apply` first",
    })
}

/// Sets another's policy on made-up values in a temporary table, and asks whether they come back. `None`
/// if the policy reads other columns too, or no values are known for the type.
fn probe(table: &Table, column: &Column, policy: &Attachment) -> Option<Vec<String>> {
    let values: Vec<String> = match column.ty() {
        _ if policy.is_conditional => return None,
        Type::Text { width, .. } => ["Probe 1234-5678@example.com", "9見本"]
            .map(|it| it.chars().take(width.unwrap_or(99) as usize).collect())
            .into(),
        Type::Decimal(Some((precision, scale))) => {
            let digits = |count: u8| "7".repeat(count.min(9).into());
            vec![format!("0{}.{}0", digits(precision - scale), digits(scale))]
        }
        Type::Double => vec!["1234.5625".into()],
        Type::Boolean => vec!["true".into(), "false".into()],
        Type::Date => vec!["1987-06-15".into()],
        Type::Time => vec!["12:34:56".into()],
        Type::Timestamp | Type::TimestampTz => vec!["1987-06-15 12:34:56".into()],
        _ => return None,
    };
    let (ty, name) = (column.sql_type(), format!("BOKASHI_PROBE_{}", digest(&format!("{table}.{}", column.name))));
    let probe = qualified([&*table.database, &table.schema, &name]);
    // A policy may go by the values of its column's tags.
    let tags = column.tags.iter().filter(|tag| tag.name[0] != "SNOWFLAKE");
    let tags =
        joined(tags.map(|tag| format!("{} = {}", qualified(tag.name.iter().map(String::as_str)), literal(&tag.value))));
    let tags = if tags.is_empty() { tags } else { format!(" with tag ({tags})") };
    let typed = Vec::from_iter(values.iter().map(|value| format!("cast({} as {ty})", literal(value))));
    Some(vec![
        format!("create or replace temporary table {probe} (v {ty} with masking policy {}{tags})", policy.sql()),
        format!(
            "insert overwrite into {probe} {}",
            Vec::from_iter(typed.iter().map(|it| format!("select {it}"))).join(" union all ")
        ),
        format!("select count(distinct v) = {} from {probe} where v in ({})", typed.len(), joined(&typed)),
    ])
}
