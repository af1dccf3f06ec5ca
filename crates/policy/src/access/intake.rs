//! The policy's loads as one place has them.

use std::collections::BTreeMap;

use super::{LiveRole, LoadMasks, Model, Object, Path, Reach, State, Terms};
use crate::{ColumnIndex, Load, Name, Problem, Signs, Whereabouts};

/// The schema that holds the loads' functions and history, where an engine has no home for them.
pub const LOAD_SCHEMA: &str = "bokashi_loads";

#[derive(Debug)]
pub struct Intake<'m> {
    pub name: &'m str,
    pub rules: &'m Load,
    pub table: Path,
    /// `None` until the load has created it.
    pub relation: Option<usize>,
    /// By column.
    pub signs: BTreeMap<String, Signs>,
    pub operators: Vec<&'m LiveRole<'m>>,
}

impl Model<'_> {
    /// A masked copy has none, since the files are raw.
    pub fn intakes(&self, problems: &mut Vec<Problem>) -> Vec<Intake<'_>> {
        let loads = self.policy.loads.iter().filter(|_| !self.is_masked_copy());
        let intakes = loads.filter_map(|(name, rules)| {
            let intake = rules.as_ref().map_err(Problem::clone).and_then(|rules| self.intake(name, rules));
            intake.map_err(|problem| problems.push(problem.within(format!("the load `{name}`")))).ok()
        });
        intakes.collect()
    }

    /// They are yet to be rendered.
    pub fn masks_for_load(&self, rules: &Load, relation: usize) -> LoadMasks {
        let (table, setting) = (&self.inventory.catalog.tables[relation], &self.setting);
        // Masks on the table itself bind every role that the policy lacks too.
        let has_null_reader = setting.platform.masks_in_place
            || LoadMasks::has_null_reader(self.policy, setting.target.as_ref(), &table.name);
        LoadMasks::of(self.policy, rules, &table.columns, &self.classes[relation], has_null_reader)
    }

    fn intake<'m>(&'m self, name: &'m str, rules: &'m Load) -> Result<Intake<'m>, Problem> {
        let (inventory, tables) = (&self.inventory, &self.inventory.catalog.tables);
        let found =
            rules.find(&inventory.database, tables.iter().map(|it| &it.name), self.setting.platform.new_name)?;
        let operators = self.roles.iter().filter(|role| rules.operators.iter().any(|key| key == role.key)).collect();
        let (table, relation) = match found {
            Whereabouts::At(relation) => (inventory.relations[relation].path.clone(), Some(relation)),
            Whereabouts::Missing(path) => (path, None),
        };
        let mut signs = BTreeMap::new();
        if let Some(relation) = relation {
            let columns = &tables[relation].columns;
            let named = rules.key.iter().map(Name::new).chain(rules.columns.iter().filter_map(|it| it.1.clone()));
            let index = ColumnIndex::of(columns.iter());
            if let Some(unknown) = named.into_iter().find(|it| index.find(it).is_none()) {
                let problem = Problem::error(format!("`{table}` has no column `{unknown}`"));
                return Err(problem.suggest(unknown.as_str(), columns.iter().map(Name::as_str)));
            }
            signs = Signs::by_column(self.policy, rules, columns, &self.classes[relation]);
        }
        Ok(Intake { name, rules, table, relation, signs, operators })
    }
}

impl Intake<'_> {
    pub fn give_operators(&self, wanted: &mut State, object: Object, privilege: &str) {
        for role in &self.operators {
            let acl = wanted.grants.entry(object.clone()).or_default();
            acl.insert((role.name.clone(), privilege.into()), (Reach::WHOLE, Terms::default()));
        }
    }
}
