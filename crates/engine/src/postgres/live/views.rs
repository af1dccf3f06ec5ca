//! The SQL of a masked view.

use bokashi_mask::{Dialect, Ident, Mask, Misfit, SqlError, Type, render};
use bokashi_policy::access::{Masking, Model, Observed, Path};

use super::Snapshot;
use crate::live::View;
use crate::postgres::catalog::{Column, Relation};
use crate::postgres::fit::{self, Fit};
use crate::postgres::{ident, literal};
use crate::{Treatment, digest};

impl Snapshot<'_> {
    pub(super) fn expression(
        &self,
        relation: &Relation,
        column: &Column,
        treatment: &Treatment,
    ) -> Result<String, Misfit> {
        let name = ident(&column.name);
        let masked = match Fit::of(column, treatment, relation)? {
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
            Fit::Defined { is_folded } => {
                let masked = self.defined(relation, column, treatment)?;
                let as_text = if column.is_array { "text[]" } else { "text" };
                // citext has its own `replace` and `strpos`, which the masks must not reach.
                match column.ignores_case() {
                    true => format!(
                        "(select {masked} from (select cast({} as {as_text}) as {name}) as as_text)",
                        fit::input(column, is_folded)
                    ),
                    false => masked,
                }
            }
        };
        Ok(format!("cast({masked} as {})", column.plain_type()))
    }

    fn defined(&self, relation: &Relation, column: &Column, treatment: &Treatment) -> Result<String, Misfit> {
        let by = treatment.by.map(|by| &relation.columns[by]);
        let mask = &treatment.mask.reading(by.map_or("", |by| &by.name));
        let target = bokashi_mask::Column {
            name: Ident::exact(&column.name),
            ty: column.full_type(),
            by_type: by.map_or(Type::TEXT, Column::full_type),
        };
        render(mask, &target, &self.live.key_name(), Dialect::Postgres).map(|sql| sql.to_string()).map_err(|cause| {
            match cause {
                SqlError::Misfit(misfit) => misfit,
                cause => Misfit {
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
        // The subquery runs once for a query. A role that is gone gives NULL, which fails closed.
        let holds = |tier| {
            format!(
                "(select pg_has_role(to_regrole({})::oid, 'USAGE'))",
                literal(&ident(&model.tier_role(tier)).to_string())
            )
        };
        let conditions: Vec<String> = tiers.iter().copied().map(holds).collect();
        let (mut selected, mut columns) = (Vec::new(), Vec::new());
        for (at, column) in relation.columns.iter().enumerate() {
            let name = ident(&column.name);
            if !model.is_secret(index, at) {
                selected.push(name.to_string());
                columns.push((column.name.clone(), column.declared_type.clone()));
                continue;
            }
            // A domain's checks could refuse a masked value, so the view has the type beneath.
            let ty = column.plain_type();
            let branch = |(condition, expressions): (&String, &Vec<Option<String>>)| match &expressions[at] {
                Some(masked) => format!("\n        when {condition} then {masked}"),
                None => format!("\n        when {condition} then cast({name} as {ty})"),
            };
            selected.push(format!(
                "cast(case{}\n    end as {ty}) as {name}",
                conditions.iter().zip(by_tier).map(branch).collect::<String>()
            ));
            columns.push((column.name.clone(), ty));
        }
        let query = format!("select\n    {}\nfrom {}", selected.join(",\n    "), self.table_sql(index));

        let is_policy_role =
            |name: &String| observed.state.roles.contains(name) || observed.state.record.externals.contains(name);
        let present = observed.state.masks.get(path).map(|old| &old.owner);
        let present = present.filter(|owner| self.able_owners.contains(path) && !is_policy_role(owner));
        let owner = model.builder_of(index).map(|role| &role.name).or(present).unwrap_or(&observed.operator).clone();
        let masks = model.strengths(index);
        // dbt's hooks spell the same view in their own way, and sign it with what its masks do not say.
        let roles = tiers.iter().map(|&tier| format!(" {}", model.tier_role(tier))).collect::<String>();
        // Earlier hooks wrote an `email` that kept more than the domain.
        let has_email = masks.values().flat_map(|by_tier| by_tier.values()).any(|it| it.name() == Mask::Email.name());
        let revision = if has_email { " email:2" } else { "" };
        let of_hooks = format!("dbt {} {}{roles}{revision}", observed.key.schema, observed.key.name);
        let is_by_hooks = observed.state.masks.get(path).is_some_and(|old| {
            old.fingerprint.as_ref() == Some(&of_hooks) && (&old.masks, &old.columns) == (&masks, &columns)
        });
        let fingerprint =
            Some(if is_by_hooks { of_hooks } else { digest(&format!("{query}{}", serde_json::json!(masks))) });
        let is_user_sql =
            |column| tiers.iter().any(|&tier| matches!(model.mask(index, column, Some(tier)), Mask::Sql { .. }));
        View {
            masking: Masking { columns, masks, fingerprint, owner, is_built_on: false },
            query,
            relation: index,
            has_user_sql: (0..relation.columns.len()).any(is_user_sql),
        }
    }
}
