//! The rows that a masked view gives its reader.

use std::collections::BTreeSet;

use bokashi_access::{MaskFunction, Model, State};
use bokashi_connector::prober::Answer;
use bokashi_mask::Mask;
use bokashi_policy::{Code, Problem, Span};

use super::prober::questions;
use super::views::{condition_on, holds_any};
use super::{Snapshot, path_sql};
use crate::{ident, joined, literal};

/// dbt's hooks have it too.
const ROW_SECURITY_IS_NEW: &str = "the table now has row security: run bokashi apply";

impl Snapshot<'_> {
    /// What the view selects from, and whether it must be a security barrier.
    ///
    /// A barrier keeps a join from using the key's index. Where it can, the view hands each row out through a subquery
    /// instead, which the server never puts a reader's conditions into. Only equality with the key gets past that.
    pub(super) fn shown_rows(&self, model: &Model, index: usize) -> (String, bool) {
        let (table, guard) = (self.table_sql(index), self.row_security_guard(model, index));
        let Some(filter) = self.row_filter(model, index) else {
            return (guard.into_iter().fold(table, |table, guard| format!("{table}\nwhere {guard}")), false);
        };
        let filter = guard.into_iter().fold(filter, |filter, guard| format!("{guard}\n    and {filter}"));
        let Some(key) = self.joinable_key(model, index) else { return (format!("{table}\nwhere {filter}"), true) };
        let from = format!(
            "(\n    select shown.* from (select * from {table} where {filter}) as stored,\n    \
            lateral (select stored.* offset 0) as shown where shown.{key} = stored.{key}\n) as {}",
            ident(&self.catalog.relations[index].name)
        );
        (from, false)
    }

    /// A view reads as its owner, and so would pass over row security that is turned on later. This condition then fails.
    /// It is tested once for a query. Only a stable function keeps the server from trying the cast while it plans.
    fn row_security_guard(&self, model: &Model, index: usize) -> Option<String> {
        let described = &model.inventory.relations[index];
        let is_active = |&at: &usize| format!("row_security_active({}::regclass)", literal(&self.table_sql(at)));
        let tests = Vec::from_iter(described.ancestors.iter().chain([&index]).map(is_active)).join(" or ");
        (!described.checks_reader && !self.catalog.relations[index].is_view())
            .then(|| format!("case when {tests} then concat('{ROW_SECURITY_IS_NEW}')::boolean else true end"))
    }

    /// Each `is true` keeps a subquery from becoming a join, so the test is made as the table is scanned.
    fn row_filter(&self, model: &Model, index: usize) -> Option<String> {
        let branches = Vec::from_iter(model.row_filters(index).into_values().map(|(rule, carriers)| {
            let condition = rule.and_then(|it| it.condition.as_ref());
            // One that does not fit stops the job.
            let sql = condition.map(|it| model.condition_sql(&it.value, index, None).unwrap_or("false".into()));
            format!(
                "(select {}){}",
                holds_any(&carriers, &model.lent_carriers()),
                sql.map(|sql| format!(" and {sql}")).unwrap_or_default()
            )
        }));
        let (described, table) = (&model.inventory.relations[index], self.table_sql(index));
        let of_policy = (!branches.is_empty()).then(|| format!("({}) is true", branches.join("\n        or ")));
        let of_table = (!described.row_ids.is_empty()).then(|| {
            format!(
                "exists (select from {}() as visible where visible.part = {table}.tableoid and visible.place = {table}.ctid) is true",
                path_sql(&Model::row_function_of(&described.path))
            )
        });
        of_policy.into_iter().chain(of_table).reduce(|one, other| format!("{one} and {other}"))
    }

    /// A clear primary key of one column. Partitions are found by ranges, which only a barrier lets through.
    fn joinable_key(&self, model: &Model, index: usize) -> Option<String> {
        let (relation, name) = (&self.catalog.relations[index], &model.inventory.catalog.tables[index].name);
        let primary = self.catalog.unique_indexes.iter().find(|it| it.relation == relation.oid && it.is_primary)?;
        let [key] = &primary.columns[..] else { return None };
        let at = relation.column(key)?;
        let is_fit = relation.kind == 'r' && relation.columns[at].is_built_in && !model.is_secret(index, at);
        let is_ranged = model.is_built(index) || model.policy.range_scans.iter().any(|it| it.value.matches(name));
        (is_fit && !is_ranged).then(|| ident(key).to_string())
    }

    /// Adds the functions that ask the tables' own row security, and says which conditions the server refuses.
    pub(super) fn define_row_filters(&self, model: &Model, wanted: &mut State) -> Vec<Problem> {
        let (mut conditions, mut problems) = (Vec::new(), Vec::new());
        for (index, relation) in model.inventory.relations.iter().enumerate() {
            if !relation.row_ids.is_empty() && model.view_of(index).is_some() {
                problems.extend(self.telling_partitions(model, index));
                let (path, body) = (
                    Model::row_function_of(&relation.path),
                    format!("select tableoid, ctid from {}", self.table_sql(index)),
                );
                wanted.schemas.insert(path.schema.clone());
                wanted.mask_functions.insert(path, MaskFunction { body, has_owner_s_rights: false });
            }
            let own = model.row_filters(index).into_values().filter_map(|(rule, _)| rule?.condition.as_ref());
            conditions.extend(
                own.filter_map(|it| Some((index, model.condition_sql(&it.value, index, None).ok()?, &it.span))),
            );
        }
        conditions.extend(self.conditions_of_masks(model));
        problems.extend(self.refused(&conditions).unwrap_or_else(|problem| vec![problem]));
        problems
    }

    /// The readers of a table with row security learn each row's partition, from `tableoid`.
    fn telling_partitions(&self, model: &Model, index: usize) -> Option<Problem> {
        let relation = &self.catalog.relations[index];
        let parts = (0..self.catalog.relations.len()).filter(|_| !relation.children.is_empty());
        let parts = Vec::from_iter(parts.filter(|&it| model.inventory.relations[it].ancestors.contains(&index)));
        let mut secret = relation.columns.iter().enumerate().filter(|(at, _)| model.is_secret(index, *at));
        let (_, key) =
            secret.find(|(_, column)| parts.iter().any(|&it| self.catalog.is_in_partition_key(it, &column.name)))?;
        let problem = Code::UnsafeGrant.error(format!(
            "`{relation}` has row security, so its readers would learn each row's partition, and with it the masked `{}`",
            key.name
        ));
        Some(problem.help("filter it with `rows` in place of row security, or clear that column"))
    }

    fn conditions_of_masks<'m>(&self, model: &'m Model) -> Vec<(usize, String, &'m Span)> {
        let (tiers, mut conditions) = (model.tiers(), Vec::new());
        for (index, classes) in model.classes.iter().enumerate() {
            let tags = BTreeSet::from_iter(classes.iter().filter_map(|it| it.tag()));
            for mask in tags.into_iter().flat_map(|tag| tiers.iter().map(move |&tier| model.policy.tag(tag).mask(tier)))
            {
                if let Mask::When { condition, .. } = &mask.value
                    && model.view_of(index).is_some()
                {
                    conditions.extend(
                        condition_on(&self.catalog.relations[index], condition).map(|sql| (index, sql, &mask.span)),
                    );
                }
            }
        }
        conditions
    }

    /// Tries each condition on its relation's types, which takes neither a lock nor a right.
    fn refused(&self, conditions: &[(usize, String, &Span)]) -> Result<Vec<Problem>, Problem> {
        if conditions.is_empty() {
            return Ok(Vec::new());
        }
        let query = |(index, sql, _): &(usize, String, &Span)| {
            let columns = self.catalog.relations[*index].columns.iter();
            let nulls = joined(columns.map(|it| format!("cast(null as {}) as {}", it.plain_type(), ident(&it.name))));
            format!("select null from (select {nulls}) as t where {sql} limit 0")
        };
        let around = |sql| if self.live.is_in_transaction.get() { Ok(()) } else { self.live.session.execute(sql) };
        around("begin")?;
        self.live.session.execute(&format!("do {}", literal(&questions(conditions.iter().map(query), "false"))))?;
        let replies = self.replies();
        around("rollback")?;
        let mut said = BTreeSet::new();
        let refusal = |((index, _, span), reply): (&(usize, String, &Span), _)| {
            let Err(Answer::Failed(reason)) = reply else { return None };
            let problem =
                format!("this condition does not fit the types of `{}`: {reason}", self.catalog.relations[*index]);
            said.insert(span.start).then(|| {
                Code::InvalidPolicy.error(problem).at(span).help("compare each column with a value of its own type")
            })
        };
        Ok(conditions.iter().zip(replies?).filter_map(refusal).collect())
    }
}
