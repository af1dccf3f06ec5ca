//! Row filters: as row access policies, or on Standard edition in the secure views.

use std::collections::BTreeSet;

use bokashi_access::{
    LiveRole, MaskPolicy, Model, Object, Observed, PUBLIC, PolicyChange, ReaderChecks, RowFilter, RowPolicies, SELECT,
    State, shown,
};
use bokashi_connector::digest;
use bokashi_connector::marks::Mark;
use bokashi_connector::view_lineage::ViewLineage;
use bokashi_mask::{Dialect, Lookup, Predicate};
use bokashi_policy::{Code, ColumnId, Problem, RowRule, Spanned, listed};

use super::Snapshot;
use super::columns::alter_relation;
use crate::catalog::{RowMark, Table, Unfiltered};
use crate::connect::Failure;
use crate::{conditions, holds_any, holds_role, ident, joined, literal};

pub(super) const KIND: &str = "row access policy";

fn conditions_on<'p>(model: &Model<'p>, relation: usize) -> impl Iterator<Item = &'p Spanned<Predicate>> + use<'p> {
    model.row_filters(relation).into_values().filter_map(|(rule, _)| rule?.condition.as_ref())
}

fn is_held_to_rows(model: &Model, role: &LiveRole) -> bool {
    role.lineage.iter().flat_map(|&held| &model.roles[held].rules.rows).any(|it| it.condition.is_some())
}

/// The rows that a reader's carriers give. `column` spells the column at a position.
pub(super) fn filter(model: &Model, relation: usize, column: &dyn Fn(usize) -> String) -> Option<String> {
    let branches = Vec::from_iter(model.row_filters(relation).into_values().map(|(rule, carriers)| {
        let sql = rule.and_then(|it| it.condition.as_ref()).map(|Spanned { value: it, .. }| {
            // One that does not fit stops the job.
            model
                .condition_over(it, &|at| model.column_named(relation, &it.columns[at]).map(column), None)
                .unwrap_or("false".into())
        });
        format!("({}){}", holds_any(&carriers), sql.map(|sql| format!(" and {sql}")).unwrap_or_default())
    }));
    (!branches.is_empty()).then(|| branches.join("\n    or "))
}

/// A filter goes last, once the masks are set, and until then no mask can read its columns.
fn filter_in_the_way(table: &Table, wanted: &State) -> Option<Problem> {
    let (filter, masks) = (table.row_filter()?.0, wanted.mask_policies.as_ref()?.columns.get(&table.path())?);
    let column = masks.iter().flat_map(|it| &it.using).find(|it| filter.arguments.contains(it))?;
    let problem = Code::UnsafeGrant.error(format!("a mask cannot read `{table}.{column}` while the row filter does"));
    Some(problem.help("apply once with neither that filter nor that mask, and then with the mask"))
}

impl Snapshot<'_> {
    pub(super) fn observed_row_policies(&self) -> Result<RowPolicies, Failure> {
        let live = self.live;
        let all = live.home.policies::<RowMark>(&live.session, "row access policies")?;
        let own = all
            .into_iter()
            .filter(|(_, mark)| mark.database == live.name())
            .map(|(name, mark)| (name, mark.line(), false));
        let filter = |table: &Table| {
            let (policy, mark) = table.row_filter().filter(|(_, mark)| mark.database == live.name())?;
            Some((
                table.path(),
                RowFilter {
                    policy: policy.policy[2].clone(),
                    columns: policy.arguments.clone(),
                    checks: mark.checks.clone(),
                },
            ))
        };
        Ok(RowPolicies {
            policies: live.described(KIND, own.collect())?,
            tables: self.catalog.tables.iter().filter_map(filter).collect(),
        })
    }

    pub(super) fn define_row_filters(
        &self,
        model: &Model,
        observed: &Observed,
        wanted: &mut State,
        problems: &mut Vec<Problem>,
    ) {
        let (mut all, mut said) = (RowPolicies::default(), BTreeSet::new());
        for relation in (0..self.catalog.tables.len()).filter(|&it| model.is_filtered(it)) {
            let unfit =
                conditions_on(model, relation).filter_map(|it| self.unfit_condition(model, observed, relation, it));
            problems.extend(unfit.filter(|it| said.insert(it.spans.first().map(|span| span.start))));
            if let Some((filter, policy)) =
                self.row_policy(model, relation).filter(|_| model.is_masked_in_place(relation))
            {
                let table = &self.catalog.tables[relation];
                problems.extend(
                    self.obstacle_to_filter(table, &filter, wanted)
                        .or_else(|| self.strangers(model, relation, wanted, observed)),
                );
                all.policies.insert(filter.policy.clone(), policy);
                all.tables.insert(table.path(), filter);
            }
        }
        let lifted = self.catalog.tables.iter().filter(|it| !all.tables.contains_key(&it.path()));
        problems.extend(lifted.filter_map(|table| filter_in_the_way(table, wanted)));
        wanted.record.dbt.iter_mut().for_each(|it| it.note_row_policies(model, &all));
        self.let_builders_apply(model, wanted, all.policies.keys().map(|name| (KIND, name.clone())));
        wanted.row_policies = Some(all);
    }

    /// Tables with the same filters and owner share one. That owner reads all rows, or its MERGE would add them twice.
    fn row_policy(&self, model: &Model, relation: usize) -> Option<(RowFilter, MaskPolicy)> {
        let table = &*self.as_masked(relation);
        let named = conditions_on(model, relation).flat_map(|it| &it.value.columns);
        let mut tested =
            Vec::from_iter(BTreeSet::from_iter(named.filter_map(|it| model.column_named(relation, it).ok())));
        // A policy needs an argument.
        tested.extend(
            table.columns.iter().position(|it| !it.is_virtual && it.family().is_some()).filter(|_| tested.is_empty()),
        );
        tested.sort_by_key(|&at| &table.columns[at].name);
        let argument = |at| format!("COLUMN_{}", 1 + tested.iter().position(|it| *it == at).unwrap_or_default());
        let body = format!(
            "{}\n    or {}",
            holds_role(&table.owner),
            filter(model, relation, &|at| ident(&argument(at)).to_string())?
        );
        let arguments =
            Vec::from_iter(tested.iter().map(|&at| (argument(at), table.columns[at].widened().sql_type().to_owned())));
        let checks = ReaderChecks { rows: model.reader_checks(relation).rows, ..ReaderChecks::default() };
        let comment =
            RowMark { database: self.live.name().into(), owner: table.owner.clone(), checks: checks.clone() }.line();
        let identity = digest(&serde_json::json!([arguments, body, comment]).to_string());
        let policy = format!("{:.200}_ROWS_{}", self.live.name(), identity[..12].to_uppercase());
        let columns = tested.iter().map(|&at| table.columns[at].name.clone()).collect();
        Some((RowFilter { policy, columns, checks }, MaskPolicy { arguments, body, comment, ..MaskPolicy::default() }))
    }

    fn unfit_condition(
        &self,
        model: &Model,
        observed: &Observed,
        relation: usize,
        Spanned { value: condition, span }: &Spanned<Predicate>,
    ) -> Option<Problem> {
        // A reader with USAGE on its schema could put a temporary table of their own in its place.
        let is_open = |schema: &String| {
            let mut acl =
                observed.state.grants.get(&Object::Schema(schema.clone())).into_iter().flat_map(|it| it.keys());
            acl.any(|(grantee, _)| {
                grantee == PUBLIC || model.roles.iter().any(|it| it.name == *grantee && is_held_to_rows(model, it))
            })
        };
        for (table, _) in model.mappings(condition) {
            let place = match () {
                () if model.schemas.contains(&table.schema) => "a governed schema",
                () if is_open(&table.schema) => "a schema that PUBLIC or a filtered role may use",
                () => continue,
            };
            let problem = Code::UnsafeGrant.error(format!("the mapping table `{table}` is in {place}"));
            return Some(
                problem.at(span).help("on Snowflake, keep it in a schema that no role reads and no rule names"),
            );
        }
        let is_masked = |written: &&String| {
            model
                .column_named(relation, written)
                .is_ok_and(|column| !self.is_clear(model, ColumnId { table: relation, column }))
        };
        if let Some(name) = condition.columns.iter().filter(|_| model.inherits_masks(relation)).find(is_masked) {
            let view = &self.catalog.tables[relation];
            let problem =
                Code::UnsafeGrant.error(format!("a filter on the view `{view}` would test masked values of `{name}`"));
            return Some(problem.at(span).help("filter the table instead, or test a column that is clear there"));
        }
        let type_of = |table: usize, written: &str| {
            Some(self.catalog.tables[table].columns[model.column_named(table, written).ok()?].ty())
        };
        let types = condition.columns.iter().map(|it| type_of(relation, it)).collect::<Option<Vec<_>>>()?;
        let mapped = |lookup: &Lookup, written: &str| type_of(model.mapping(lookup).ok()?.1?, written);
        // A name that is not there has been reported.
        model.condition_sql(condition, relation, None).ok()?;
        let mismatch = conditions::check(condition, &types, &mapped).err()?;
        Some(
            Code::InvalidPolicy
                .error(mismatch.reason)
                .within(&self.catalog.tables[relation])
                .at(span)
                .help(mismatch.help),
        )
    }

    /// Whether no mask goes into the column, through any view that is computed from what its reader may see.
    fn is_clear(&self, model: &Model, ColumnId { table, column }: ColumnId) -> bool {
        if !model.inherits_masks(table) {
            return !model.is_secret(table, column);
        }
        let lineage = ViewLineage::new(&model.inventory.catalog.tables, Dialect::Snowflake);
        let origin = lineage.origins(table, &self.catalog.tables[table].text).swap_remove(column);
        let behind = |view: usize| model.inventory.relations[view].reads.iter().flatten();
        !behind(table).any(|&it| model.has_secrets(it))
            || origin.is_some_and(|it| it.sources.iter().all(|(id, _)| id.table != table && self.is_clear(model, *id)))
    }

    fn obstacle_to_filter(&self, table: &Table, filter: &RowFilter, wanted: &State) -> Option<Problem> {
        let masks = wanted.mask_policies.iter().filter_map(|it| it.columns.get(&table.path())).flatten();
        let is_foreign = |it: &&crate::catalog::Attachment| {
            it.is_row_access() && it.row_mark.as_ref().is_none_or(|it| it.database != self.live.name())
        };
        let (cause, help) = if let Some(policy) = table.other_policies.iter().find(is_foreign) {
            (
                format!("it has the row access policy {policy}, and can have only one"),
                "write that one's conditions under `rows`, and drop it",
            )
        } else if let Some(column) = masks.flat_map(|it| &it.using).find(|it| filter.columns.contains(it)) {
            (
                format!("a mask reads `{column}` too, which Snowflake does not allow"),
                "have one of the two read another column",
            )
        } else if self.guard.materialized.contains(&table.path()) {
            ("a materialized view is built on it".into(), "replace that view by a dynamic table")
        } else if !table.is_owned_by_account_role {
            ("its owner is no account role, and would be left without rows".into(), "give it to an account role")
        } else if !table.takes_policies() {
            (format!("it is an {}", table.kind), "leave it out of the roles that have `rows`")
        } else {
            return None;
        };
        Some(Code::UnsafeGrant.error(format!("the rows of `{table}` cannot be filtered: {cause}")).help(help))
    }

    /// Those from outside the policy whom a new filter leaves with no rows.
    fn strangers(&self, model: &Model, relation: usize, wanted: &State, observed: &Observed) -> Option<Problem> {
        let table = Some(&self.catalog.tables[relation]).filter(|it| it.row_filter().is_none())?;
        let views = model.inventory.relations.iter().filter(|it| it.reads.iter().flatten().any(|it| *it == relation));
        let ways = views.map(|it| it.path.clone()).chain([table.path()]);
        let acl = ways.filter_map(|it| observed.state.grants.get(&Object::Relation(it))).flat_map(|it| it.keys());
        let is_known = |role: &String| {
            [wanted, &observed.state].iter().any(|it| it.roles.contains(role) || it.record.externals.contains(role))
        };
        let names = listed(BTreeSet::from_iter(
            acl.filter(|(role, privilege)| privilege == SELECT && !is_known(role)).map(|(role, _)| shown(role)),
        ));
        let warning = Code::AccessGap.warning(format!("{names} will get no rows of `{table}` once it is filtered"));
        (!names.is_empty()).then(|| warning.help("name each in the policy, with `external: true` and `read`"))
    }

    pub(super) fn set_row_policy(&self, change: &PolicyChange) -> Vec<String> {
        let (MaskPolicy { arguments, body, comment, .. }, policy) =
            (&change.policy, self.live.home.object(&change.name));
        let arguments = joined(arguments.iter().map(|(name, ty)| format!("{} {ty}", ident(name))));
        let create = format!(
            "create {KIND} if not exists {policy} as ({arguments}) returns boolean ->\n{body}\ncomment = {}",
            literal(comment)
        );
        let statements = [
            (change.is_new, create),
            (change.has_new_body, format!("alter {KIND} {policy} set body ->\n{body}")),
            (change.has_new_comment, format!("alter {KIND} {policy} set comment = {}", literal(comment))),
        ];
        statements.into_iter().filter_map(|(is_due, statement)| is_due.then_some(statement)).collect()
    }

    /// One statement swaps them, so the table is never without a filter.
    pub(super) fn set_row_filter(&self, table: &Table, old: Option<&String>, new: Option<&RowFilter>) -> String {
        let home = &self.live.home;
        let dropped = old.map(|policy| format!("drop {KIND} {}", home.object(policy)));
        let added = new.map(|it| {
            format!("add {KIND} {} on ({})", home.object(&it.policy), joined(it.columns.iter().map(|it| ident(it))))
        });
        format!("{} {}", alter_relation(table), joined(dropped.into_iter().chain(added)))
    }

    /// A rebuilt table has lost its filter. So an unclassified column stays hidden from whoever is held to some rows,
    /// even at tier `raw`, unless they also hold an unfiltered role that owns or builds tables. `None` if nobody is.
    pub(super) fn unfiltered(&self, model: &Model) -> Option<Unfiltered> {
        let relations = || 0..self.catalog.tables.len();
        let filters = relations().flat_map(|it| model.row_filters(it)).filter(|(text, _)| *text != RowRule::ALL);
        let without = BTreeSet::from_iter(filters.flat_map(|(_, (_, carriers))| carriers));
        let owners = relations().filter(|&it| model.is_masked_in_place(it)).map(|it| &self.catalog.tables[it].owner);
        let mut with = BTreeSet::from_iter(owners.chain(model.builders().map(|role| &role.name)).cloned());
        with.retain(|name| !model.roles.iter().any(|role| role.name == *name && is_held_to_rows(model, role)));
        (!without.is_empty()).then_some(Unfiltered { without, with })
    }
}
