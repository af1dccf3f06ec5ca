//! Where a schema's masked views are.

use bokashi_policy::{Code, Problem};

use crate::{Model, Path};

impl Model<'_> {
    pub(crate) fn view_schema(&self, schema: &str) -> String {
        let chosen = self.policy.masked_schemas.iter().find(|(tables, _)| tables.value == schema);
        chosen
            .map_or_else(|| format!("{schema}{}", self.setting.platform.view_schema_suffix), |(_, views)| views.clone())
    }

    /// By the policy, or else as the place has it.
    pub(crate) fn schema_behind(&self, views: &str) -> Option<String> {
        let chosen = self.policy.masked_schemas.iter().find(|(_, it)| it == views).map(|(tables, _)| &tables.value);
        let known = chosen.or(self.inventory.view_schemas.get(views)).map(String::as_str);
        known.or(views.strip_suffix(self.setting.platform.view_schema_suffix)).map(String::from)
    }

    pub(crate) fn view_path(&self, table: &Path) -> Path {
        Path { schema: self.view_schema(&table.schema), name: table.name.clone() }
    }

    pub(crate) fn table_behind(&self, view: &Path) -> Option<Path> {
        Some(Path { schema: self.schema_behind(&view.schema)?, name: view.name.clone() })
    }

    pub(crate) fn unfit_view_schemas(&self) -> Vec<Problem> {
        let schemas = &self.inventory.schemas;
        let entries = self.policy.masked_schemas.iter().filter(|_| !self.is_masked_copy());
        let problems = entries.filter_map(|(tables, views)| {
            let problem = if !self.setting.platform.views_bind_tables {
                Code::Unsupported.error("`masked_schemas` is only for PostgreSQL").help("remove it")
            } else if schemas.contains(views) {
                let problem =
                    Code::RoleConflict.error(format!("the schema `{views}` exists, and bokashi did not create it"));
                problem.help(format!(
                    "if it holds the tables, rename it to `{}`, in a file for `apply --migrate`",
                    tables.value
                ))
            } else if let Some(other) = schemas.iter().find(|it| **it != tables.value && self.view_schema(it) == *views)
            {
                Code::RoleConflict
                    .error(format!("`{views}` is for the masked views of `{other}`"))
                    .help("choose another name")
            } else {
                let problem = Code::UnmatchedName.warning(format!("there is no schema `{}`", tables.value));
                (!schemas.contains(&tables.value))
                    .then(|| problem.suggest(&tables.value, schemas.iter().map(String::as_str)))?
            };
            Some(problem.at(&tables.span))
        });
        problems.collect()
    }
}
