//! The SQL of a masked view.

use std::collections::BTreeSet;

use bokashi_access::{Masking, Model, Observed, Path};
use bokashi_mask::{Dialect, Ident, Mask, MaskMismatch, Named, Predicate, SqlError, Type, render};
use bokashi_policy::{Class, Code, Name, Problem, listed, positions_of, stricter_branch};

use super::{Snapshot, functions};
use crate::catalog::{Column, Relation};
use crate::fit::{self, Fit};
use crate::{ident, joined, literal};
use bokashi_connector::live::View;
use bokashi_connector::structure::is_commonplace;
use bokashi_connector::{ColumnMask, digest};

/// Goes up when views must be written anew although their masks have the same names. dbt's hooks have it too.
const REVISION: &str = "revision:4";

/// Never true. It takes a lock, and only then does a prepared statement in an open transaction learn of a lost role.
const CATCH_UP: &str = "pg_relation_is_updatable('pg_catalog.pg_am', false) < 0";

fn text_type(column: &Column) -> &'static str {
    if column.is_array { "text[]" } else { "text" }
}

/// A domain's checks could refuse a masked value, and an enum would, so the view has the type beneath.
fn shown_type<'a>(column: &Column, masks: impl Iterator<Item = &'a Mask>) -> String {
    let is_relabelled = masks.flat_map(Mask::branches).any(|mask| fit::relabels(mask, column));
    if is_relabelled { text_type(column).into() } else { column.plain_type() }
}

/// The condition of a `when`. `None` if the relation lacks one of its columns.
pub(super) fn condition_on(relation: &Relation, condition: &Predicate) -> Option<String> {
    let names = Vec::from_iter(relation.columns.iter().map(|it| Name::new(&it.name)));
    let positions = positions_of(condition, &names).ok()?;
    let spell = |named| match named {
        Named::Column(at) => Ok(ident(names[positions[at]].as_str()).to_string()),
        _ => Err(()),
    };
    condition.to_sql(Dialect::Postgres, &spell).ok()
}

/// Whether the reader has one of the carriers, or a lease that gives one of those that are `lent`.
pub(super) fn holds_any<'a>(carriers: impl IntoIterator<Item = &'a String> + Copy, lent: &BTreeSet<String>) -> String {
    Vec::from_iter([CATCH_UP.into()].into_iter().chain(role_tests(carriers, lent))).join(" or ")
}

fn role_tests<'a>(carriers: impl IntoIterator<Item = &'a String> + Copy, lent: &BTreeSet<String>) -> Vec<String> {
    let holds = |role: &String| format!("pg_has_role(to_regrole({})::oid, 'USAGE')", literal(&ident(role).to_string()));
    let lent = joined(carriers.into_iter().filter(|it| lent.contains(*it)).map(|it| literal(it)));
    let by_lease = (!lent.is_empty()).then(|| format!("bokashi_access.lends(current_user, array[{lent}]::name[])"));
    carriers.into_iter().map(holds).chain(by_lease).collect()
}

/// Gives the position of the reader's tier among the model's. It runs once for a query, and a role that is gone gives
/// NULL, which fails closed.
fn reader_s_tier(carriers: &[Vec<String>], lent: &BTreeSet<String>) -> String {
    let branch = |(position, roles): (usize, &Vec<String>)| {
        // The first branch is always tested, so it catches up for all.
        let test = if position == 0 { holds_any(roles, lent) } else { role_tests(roles, lent).join(" or ") };
        format!("\n            when {test} then {position}")
    };
    format!("(select case{}\n        end)", carriers.iter().enumerate().map(branch).collect::<String>())
}

impl Snapshot<'_> {
    pub(super) fn expression(
        &self,
        relation: &Relation,
        column: &Column,
        column_mask: &ColumnMask,
    ) -> Result<String, MaskMismatch> {
        let name = ident(&column.name);
        if let Mask::When { condition, branches } = &column_mask.mask {
            let ty = shown_type(column, branches.iter());
            let branch = |mask: &Mask| match mask {
                Mask::Keep => Ok(format!("cast({name} as {ty})")),
                _ => Ok(format!(
                    "cast({} as {ty})",
                    self.expression(relation, column, &ColumnMask::plain(mask.clone(), true))?
                )),
            };
            let Some(test) = condition_on(relation, condition) else {
                return branch(&branches[stricter_branch(branches)]);
            };
            let (then, otherwise) = (branch(&branches[0])?, branch(&branches[1])?);
            return Ok(format!("case when {test} then {then} else {otherwise} end"));
        }
        let masked = match Fit::of(column, column_mask, relation)? {
            Fit::Null => "null".into(),
            Fit::Sql(expression) => expression,
            Fit::Constant(text) => {
                // Unlike IS NULL, this does not look inside a composite value.
                let constant = |value: &dyn std::fmt::Display| {
                    format!(
                        "case when num_nulls({value}) = 0 then cast({} as {}) end",
                        literal(&text),
                        column.element_sql
                    )
                };
                match column.is_array {
                    true => format!(
                        "case when {name} is not null then array(select {} from (select unnest({name}) as item) as items) end",
                        constant(&"item")
                    ),
                    false => constant(&name),
                }
            }
            Fit::Relabelled => {
                let ty = if column.is_array { Type::Array(Type::TEXT.into()) } else { Type::TEXT };
                let (masked, as_text) = (self.defined(relation, column, column_mask, ty)?, text_type(column));
                return Ok(format!("(select {masked} from (select cast({name} as {as_text}) as {name}) as as_text)"));
            }
            Fit::Defined { is_folded } => {
                let masked = self.defined(relation, column, column_mask, column.full_type())?;
                // citext has its own `replace` and `strpos`, and a nondeterministic collation refuses them.
                match column.ignores_case() || column.is_nondeterministic {
                    true => format!(
                        "(select {masked} from (select cast({} as {}) collate \"default\" as {name}) as as_text)",
                        fit::input(column, is_folded),
                        text_type(column)
                    ),
                    false => masked,
                }
            }
        };
        Ok(format!("cast({masked} as {})", column.plain_type()))
    }

    fn defined(
        &self,
        relation: &Relation,
        column: &Column,
        column_mask: &ColumnMask,
        ty: Type,
    ) -> Result<String, MaskMismatch> {
        let by = column_mask.by.map(|by| &relation.columns[by]);
        let mask = &column_mask.mask.reading(by.map_or("", |by| &by.name));
        let target = bokashi_mask::Column {
            name: Ident::exact(&column.name),
            ty,
            by_type: by.map_or(Type::TEXT, Column::full_type),
        };
        render(mask, &target, &self.live.key_name(), Dialect::Postgres).map(|sql| sql.to_string()).map_err(|cause| {
            match cause {
                SqlError::MaskMismatch(mismatch) => mismatch,
                cause => MaskMismatch {
                    reason: cause.to_string(),
                    help: "choose another mask for this tier, or write a `sql` mask".into(),
                },
            }
        })
    }

    pub(super) fn masked_view(
        &self,
        model: &Model,
        observed: &Observed,
        (index, path): (usize, &Path),
        by_tier: &[Vec<Option<String>>],
    ) -> View {
        let (relation, tiers) = (&self.catalog.relations[index], model.tiers());
        let base = &model.inventory.relations[index].path;
        let carriers = Vec::from_iter(tiers.iter().map(|&tier| model.carriers_on(base, tier)));
        let (masks, checks) = (model.strengths(index), model.reader_checks(index));
        let (mut selected, mut columns) = (Vec::new(), Vec::new());
        for (at, column) in relation.columns.iter().enumerate() {
            let name = ident(&column.name);
            if !model.is_secret(index, at) {
                selected.push(name.to_string());
                columns.push((column.name.clone(), column.declared_type.clone()));
                continue;
            }
            let masks = Vec::from_iter(tiers.iter().map(|&tier| model.mask(index, at, Some(tier))));
            let ty = shown_type(column, masks.iter().copied());
            let is_relabelled = ty != column.plain_type();
            let raw = format!("cast({name} as {})", column.plain_type());
            let branch = |(position, (mask, expressions)): (usize, (&&Mask, &Vec<Option<String>>))| {
                let value = match (mask, &expressions[at]) {
                    (Mask::Sql { .. }, Some(sql)) => {
                        functions::call(mask, &raw, &ident(&relation.name).to_string(), sql)
                    }
                    (_, masked) => masked.clone().unwrap_or(raw.clone()),
                };
                let value = if is_relabelled { format!("cast({value} as {ty})") } else { value };
                format!("\n        when {position} then {value}")
            };
            let of_tag = |&tier| model.tag_of(index, at).map(|tag| model.tag_carriers_on(base, tag, tier));
            let all =
                carriers.iter().zip(&tiers).map(|(own, tier)| [own.clone(), of_tag(tier).unwrap_or_default()].concat());
            let tier_of_reader = reader_s_tier(&Vec::from_iter(all), &checks.lent);
            let branches = masks.iter().zip(by_tier).enumerate().map(branch).collect::<String>();
            selected.push(format!("cast(case {tier_of_reader}{branches}\n    end as {ty}) as {name}"));
            columns.push((column.name.clone(), ty));
        }
        let (from, is_barrier) = self.shown_rows(model, index);
        let query = format!("select\n    {}\nfrom {from}", selected.join(",\n    "));

        let is_policy_role =
            |name: &String| observed.state.roles.contains(name) || observed.state.record.externals.contains(name);
        let present = observed.state.masks.get(path).map(|old| &old.owner);
        let present = present.filter(|owner| self.able_owners.contains(path) && !is_policy_role(owner));
        let owner = model.builder_of(index).map(|role| &role.name).or(present).unwrap_or(&observed.operator).clone();
        // dbt's hooks spell the same view in their own way, and sign it with what its masks do not say.
        let tested = carriers.concat().into_iter().chain([REVISION.into()]).filter(|_| !masks.is_empty());
        let key = ["dbt", &observed.key.schema, &observed.key.name].map(String::from);
        let of_hooks = Vec::from_iter(key.into_iter().chain(tested)).join(" ");
        let is_by_hooks = observed.state.masks.get(path).is_some_and(|old| {
            old.fingerprint.as_ref() == Some(&of_hooks)
                && (&old.masks, &old.columns, &old.checks) == (&masks, &columns, &checks)
        });
        let fingerprint =
            Some(if is_by_hooks { of_hooks } else { digest(&format!("{query}{}", serde_json::json!(masks))) });
        let is_user_sql =
            |column| tiers.iter().any(|&tier| matches!(model.mask(index, column, Some(tier)), Mask::Sql { .. }));
        let conditions = model.row_filters(index).into_values().filter_map(|(rule, _)| rule?.condition.as_ref());
        let reads = conditions.flat_map(|it| model.mappings(&it.value)).map(|(path, _)| path.clone()).collect();
        View {
            masking: Masking { columns, masks, checks, reads, fingerprint, owner, ..Masking::default() },
            query,
            relation: index,
            is_barrier,
            has_user_sql: (0..relation.columns.len()).any(is_user_sql),
        }
    }

    /// No grant or view can keep anyone from the catalog.
    pub(super) fn telling_labels(&self, model: &Model) -> Option<Problem> {
        let tables = self.catalog.relations.iter().zip(&model.classes).filter(|(table, _)| !table.is_view());
        let columns = tables.flat_map(|(table, classes)| table.columns.iter().zip(classes).map(move |it| (table, it)));
        let telling = columns.filter(|(_, (column, class))| {
            matches!(class, Class::Tagged(_)) && column.labels.iter().flatten().any(|label| !is_commonplace(label))
        });
        let names = listed(telling.map(|(table, (column, _))| format!("{table}.{}", column.name)));
        let problem = Code::PersonalName.warning(format!("every login can list the labels of the enums of {names}"));
        (!names.is_empty() && !model.roles.is_empty())
            .then(|| problem.help("if those are personal, make the column text"))
    }
}
