//! The policy's loads as one place has them.

use std::collections::BTreeMap;

use crate::{GrantOptions, GrantScope, LiveRole, LoadMasks, Model, Object, Path, State};
use bokashi_policy::{Code, ColumnIndex, Load, LoadTable, MaskedValuePatterns, Name, Problem};

/// The schema that holds the loads' functions and history, where an engine has no home for them.
pub const LOAD_SCHEMA: &str = "bokashi_loads";

#[derive(Debug)]
pub struct ResolvedLoad<'m> {
    pub name: &'m str,
    pub rules: &'m Load,
    pub table: Path,
    /// `None` until the load has created it.
    pub relation: Option<usize>,
    /// By column.
    pub signs: BTreeMap<String, MaskedValuePatterns>,
    pub operators: Vec<&'m LiveRole<'m>>,
}

impl Model<'_> {
    /// A masked copy has none, since the files are raw.
    pub fn resolved_loads(&self, problems: &mut Vec<Problem>) -> Vec<ResolvedLoad<'_>> {
        let loads = self.policy.loads.iter().filter(|_| !self.is_masked_copy());
        let resolved_loads = loads.filter_map(|(name, rules)| {
            let resolved = rules.as_ref().map_err(Problem::clone).and_then(|rules| self.resolved(name, rules));
            resolved.map_err(|problem| problems.push(problem.within(format!("the load `{name}`")))).ok()
        });
        resolved_loads.collect()
    }

    /// They are yet to be rendered.
    pub fn masks_for_load(&self, rules: &Load, relation: usize) -> LoadMasks {
        let (table, setting) = (&self.inventory.catalog.tables[relation], &self.setting);
        // Masks on the table itself bind every role that the policy lacks too.
        let has_null_reader = setting.platform.masks_in_place
            || LoadMasks::has_null_reader(self.policy, setting.target.as_ref(), &table.name);
        LoadMasks::of(self.policy, rules, &table.columns, &self.classes[relation], has_null_reader)
    }

    fn resolved<'m>(&'m self, name: &'m str, rules: &'m Load) -> Result<ResolvedLoad<'m>, Problem> {
        let (inventory, tables) = (&self.inventory, &self.inventory.catalog.tables);
        let found =
            rules.find(&inventory.database, tables.iter().map(|it| &it.name), self.setting.platform.new_name)?;
        let operators = self.roles.iter().filter(|role| rules.operators.iter().any(|key| key == role.key)).collect();
        let (table, relation) = match found {
            LoadTable::At(relation) => (inventory.relations[relation].path.clone(), Some(relation)),
            LoadTable::Missing(path) => (path, None),
        };
        let mut signs = BTreeMap::new();
        if let Some(relation) = relation {
            let columns = &tables[relation].columns;
            let named = rules.key.iter().map(Name::new).chain(rules.columns.iter().filter_map(|it| it.1.clone()));
            let index = ColumnIndex::of(columns.iter());
            if let Some(unknown) = named.into_iter().find(|it| index.find(it).is_none()) {
                let problem = Code::UnmatchedName.error(format!("`{table}` has no column `{unknown}`"));
                return Err(problem.suggest(unknown.as_str(), columns.iter().map(Name::as_str)));
            }
            signs = MaskedValuePatterns::by_column(self.policy, rules, columns, &self.classes[relation]);
        }
        Ok(ResolvedLoad { name, rules, table, relation, signs, operators })
    }
}

impl ResolvedLoad<'_> {
    pub fn give_operators(&self, wanted: &mut State, object: Object, privilege: &str) {
        for role in &self.operators {
            let acl = wanted.grants.entry(object.clone()).or_default();
            acl.insert((role.name.clone(), privilege.into()), (GrantScope::WHOLE, GrantOptions::default()));
        }
    }
}
