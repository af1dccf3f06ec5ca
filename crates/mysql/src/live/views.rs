//! The SQL of a masked view.
//!
//! A view with secrets is never merged into its reader's query. EXPLAIN FOR CONNECTION prints a running query's
//! conditions with the values of any row that was found by its key, and those would be the raw ones.

use std::collections::BTreeSet;

use bokashi_access::{MYSQL_READER, Masking, Model, Observed};
use bokashi_connector::live::View;
use bokashi_connector::{ColumnMask, digest, joined};
use bokashi_mask::{Dialect, Ident, Mask, MaskMismatch, Named, Predicate, SqlError, render};
use bokashi_policy::{positions_of, stricter_branch};

use super::read::Snapshot;
use super::store::OWN_DATABASE;
use crate::catalog::{Column, Kind, Table};
use crate::{exact_text, ident, idents, literal, masking, qualified};

/// No condition of a reader's gets past a limit.
const NO_LIMIT: &str = "\nlimit 18446744073709551615";

const GUARD: &str = "bokashi_guard";

/// Creates the view of the roles that the reader holds, whichever it has set.
///
/// MariaDB tells a view only the name with which its reader signed in. So every account of that name must hold a role.
pub(super) fn held_roles(is_mariadb: bool) -> String {
    let text = |value: &str| exact_text(&format!("cast({value} as char(255))"));
    let (edges, [role, role_host, member, member_host], own_host) = match is_mariadb {
        true => ("mysql.roles_mapping", ["e.Role", "''", "e.User", "e.Host"].map(text), "''"),
        false => ("mysql.role_edges", ["e.FROM_USER", "e.FROM_HOST", "e.TO_USER", "e.TO_HOST"].map(text), "'%'"),
    };
    let ([user, host], real) = (["u.User", "u.Host"].map(text), if is_mariadb { " and u.Host <> ''" } else { "" });
    let accounts = format!("mysql.user as u where {user} = {MYSQL_READER}{real}");
    format!(
        "create or replace algorithm = temptable sql security definer view {OWN_DATABASE}.held as
with recursive reached as (
    select {host} as origin, {user} as name, {host} as host from {accounts}
    union select reached.origin, {role}, {role_host} from reached
    join {edges} as e on {member} = reached.name and {member_host} = reached.host)
select name from reached where host = {own_host} group by name
having count(distinct origin) = (select count(*) from {accounts})"
    )
}

/// A digest of the view `v`, and of the one that it asks about its reader.
pub(super) fn seal() -> String {
    let held = format!(
        "(select sha2(view_definition, 256) from information_schema.views where table_schema = '{OWN_DATABASE}' and table_name = 'held')"
    );
    format!(
        "sha2(concat_ws(' ', sha2(v.view_definition, 256), sha2(v.definer, 256), sha2(v.security_type, 256), {held}), 256)"
    )
}

fn holds_any(carriers: &BTreeSet<String>) -> String {
    format!(
        "(select count(*) from {OWN_DATABASE}.held where name in ({})) > 0",
        joined(carriers.iter().map(|it| literal(it)))
    )
}

/// The position of the reader's tier among these, or NULL. It runs once for a query. No server moves a reader's
/// condition into a column that has a subquery.
fn reader_s_tier(carriers: &[Vec<String>]) -> String {
    let each = carriers
        .iter()
        .enumerate()
        .flat_map(|(position, names)| names.iter().map(move |it| format!(" when {} then {position}", literal(it))));
    format!("(select min(case name{} end) from {OWN_DATABASE}.held)", String::from_iter(each))
}

/// A column in a condition. A TIMESTAMP would be in the zone that the reader chooses.
fn operand(column: &Column) -> String {
    match (column.kind, ident(&column.name)) {
        (Kind::Timestamp, name) => {
            format!("timestampadd(microsecond, unix_timestamp({name}) * 1000000, timestamp '1970-01-01 00:00:00')")
        }
        (_, name) => name,
    }
}

/// The condition of a `when`. `None` if the relation lacks one of its columns.
fn condition_on(table: &Table, condition: &Predicate) -> Option<String> {
    let positions = positions_of(condition, &table.names()).ok()?;
    let spell =
        |named| if let Named::Column(at) = named { Ok(operand(&table.columns[positions[at]])) } else { Err(()) };
    condition.to_sql(Dialect::Mysql, &spell).ok()
}

/// In the one type that all the branches of a column share. A masked text may need characters that its column lacks.
fn shown(column: &Column, value: &str) -> String {
    let collation = if column.character_set() == "utf8mb4" { &column.collation } else { "utf8mb4_general_ci" };
    match column.kind {
        Kind::Text | Kind::Labels | Kind::Json | Kind::Uuid | Kind::Address => {
            format!("(convert({value} using utf8mb4) collate {collation})")
        }
        Kind::Year | Kind::Bit => format!("({value} + 0)"),
        _ => value.into(),
    }
}

impl Snapshot<'_> {
    pub fn expression(&self, table: &Table, column: &Column, how: &ColumnMask) -> Result<String, MaskMismatch> {
        let (name, mask) = (ident(&column.name), &how.mask);
        let refusal = |reason: String| MaskMismatch { reason, help: "choose another mask for this tier".into() };
        match mask {
            Mask::Keep => return Ok(shown(column, &name)),
            Mask::Nullify => return Ok("null".into()),
            Mask::Sql { .. } => {
                return Err(refusal(
                    "on MySQL a `sql` mask cannot be live, since its warnings could quote a raw value".into(),
                ));
            }
            Mask::When { condition, branches } => {
                let branch = |mask: &Mask| self.expression(table, column, &ColumnMask::plain(mask.clone(), true));
                let Some(test) = condition_on(table, condition) else {
                    return branch(&branches[stricter_branch(branches)]);
                };
                return Ok(format!(
                    "case when {test} then {} else {} end",
                    branch(&branches[0])?,
                    branch(&branches[1])?
                ));
            }
            _ => masking::check(table, column, how)?,
        }
        let (by, ty) = (how.by.map(|by| &table.columns[by]), masking::masked_type(column, mask));
        // A mask's warning would quote a value that it cannot read.
        let is_readable = match (mask, &ty) {
            (Mask::Redact | Mask::Constant(_), _) => None,
            (_, bokashi_mask::Type::Integer { max, .. }) if column.range().1 > (*max).into() => {
                Some(format!("{name} <= {max}"))
            }
            _ => column.is_ordinary(),
        };
        let target = bokashi_mask::Column {
            name: Ident::exact(&column.name),
            ty,
            by_type: by.map_or(bokashi_mask::Type::TEXT, Column::ty),
        };
        let key = [&self.live.key.schema, &self.live.key.name].map(|it| Ident::exact(it));
        let sql =
            render(&mask.reading(by.map_or("", |it| &it.name)), &target, &key, Dialect::Mysql).map_err(|cause| {
                match cause {
                    SqlError::MaskMismatch(mismatch) => mismatch,
                    cause => refusal(cause.to_string()),
                }
            })?;
        let sql = match column.kind {
            Kind::Datetime | Kind::Timestamp => format!("cast({sql} as datetime({}))", column.size(0).unwrap_or(0)),
            _ => shown(column, &sql.to_string()),
        };
        Ok(is_readable.map_or(sql.clone(), |test| format!("case when {test} then {sql} end")))
    }

    /// The condition that closes the view once anything that it reads has changed.
    fn guard(&self, model: &Model, index: usize) -> String {
        let conditions = model.row_filters(index).into_values().filter_map(|(rule, _)| rule?.condition.as_ref());
        let mappings = conditions.flat_map(|it| model.mappings(&it.value)).filter_map(|(_, at)| at);
        let (mut beneath, mut pending) = (BTreeSet::new(), Vec::from_iter(mappings.chain([index])));
        while let Some(at) = pending.pop() {
            if beneath.insert(at) {
                pending.extend(&model.inventory.relations[at].made_from);
            }
        }
        let names = Vec::from_iter(beneath.into_iter().map(|at| self.relation(at).name.as_str()));
        let guard = self.guards.guard(&self.relation(index).name, &names);
        self.wanted_guards.borrow_mut().insert(index, guard.clone());
        guard.condition
    }

    pub fn masked_view(
        &self,
        model: &Model,
        observed: &Observed,
        index: usize,
        by_tier: &[Vec<Option<String>>],
    ) -> View {
        let (table, tiers, base) = (self.relation(index), model.tiers(), &model.inventory.relations[index].path);
        let selected = table.columns.iter().enumerate().map(|(at, column)| {
            let name = ident(&column.name);
            if !model.is_secret(index, at) {
                return name;
            }
            let carriers = Vec::from_iter(tiers.iter().map(|&tier| {
                let of_tag = model.tag_of(index, at).map(|tag| model.tag_carriers_on(base, tag, tier));
                [model.carriers_on(base, tier), of_tag.unwrap_or_default()].concat()
            }));
            let branch = |(position, expressions): (usize, &Vec<Option<String>>)| {
                format!(
                    "\n        when {position} then {}",
                    expressions[at].clone().unwrap_or_else(|| shown(column, &name))
                )
            };
            format!(
                "case {}{}\n    end as {name}",
                reader_s_tier(&carriers),
                String::from_iter(by_tier.iter().enumerate().map(branch))
            )
        });
        // As a table of one row, the guard is read first. As a condition, it could follow one of the reader's, whose
        // warning would quote the row.
        let mut query = format!(
            "select\n    {}\nfrom (select {} as {GUARD}) as {GUARD}\nstraight_join {}\nwhere {GUARD}",
            Vec::from_iter(selected).join(",\n    "),
            self.guard(model, index),
            qualified(&base.schema, &base.name)
        );
        let branches = Vec::from_iter(model.row_filters(index).into_values().map(|(rule, carriers)| {
            // One that does not fit stops the job.
            let condition = rule.and_then(|it| it.condition.as_ref()).map(|it| {
                let column = |at: usize| Ok(operand(&table.columns[model.column_named(index, &it.value.columns[at])?]));
                model.condition_over(&it.value, &column, None).unwrap_or("false".into())
            });
            format!("({}{})", holds_any(&carriers), condition.map(|sql| format!(" and {sql}")).unwrap_or_default())
        }));
        if !branches.is_empty() {
            query += &format!("\n    and ({})", branches.join("\n    or "));
            self.filtered.borrow_mut().insert(index);
            query += &format!("\n{}", in_key_order(table));
        }
        // A view may hide rows too, or join its tables by a secret.
        let is_fenced = !branches.is_empty() || index >= self.catalog.tables.len();
        query += if is_fenced { NO_LIMIT } else { "" };
        let (masks, checks) = (model.strengths(index), model.reader_checks(index));
        let masking = Masking {
            columns: table.columns.iter().map(|it| (it.name.clone(), String::new())).collect(),
            fingerprint: Some(digest(&format!("{query}{}", serde_json::json!(masks)))),
            owner: observed.operator.clone(),
            masks,
            checks,
            ..Masking::default()
        };
        View {
            is_barrier: !masking.masks.is_empty() || is_fenced,
            masking,
            query,
            relation: index,
            has_user_sql: false,
        }
    }
}

/// It is empty for a table without a primary key.
pub(super) fn in_key_order(table: &Table) -> String {
    let key = idents(table.primary_key().iter().map(|&at| table.columns[at].name.as_str()));
    if key.is_empty() { key } else { format!("order by {key}") }
}
