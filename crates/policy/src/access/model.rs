//! What the policy lets each role see and do in one place.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use bokashi_mask::Mask;

use super::rights::names_schema;
use super::{Inventory, Kind, LiveRole, LoadMasks, Path, Relation, Rights, SELECT, Setting, WRITES, hooks, roles};
use crate::{Class, Classification, Name, Policy, Problem, Table, Tier, classify, listed};

/// Each lets its holder test a guess at a raw value, or have a value of their choice masked.
const ALSO_REVEALING: [&str; 2] = ["REFERENCES", "TRIGGER"];

#[derive(Debug)]
pub struct Model<'p> {
    pub policy: &'p Policy,
    pub setting: Setting,
    pub inventory: Inventory,
    pub roles: Vec<LiveRole<'p>>,
    /// For each role, with what it inherits.
    pub rights: Vec<Rights<'p>>,
    pub(super) own_rights: Vec<Rights<'p>>,
    pub classes: Vec<Vec<Class>>,
    /// The governed ones: those that a role's pattern matches, or that a rule names.
    pub schemas: BTreeSet<String>,
    /// Those among them that do not exist until `apply` makes them for dbt.
    pub(super) new_schemas: BTreeSet<String>,
    /// The classes of the dbt project's nodes too.
    pub classification: Option<Classification>,
    /// By load, once the engine has rendered them.
    pub load_masks: BTreeMap<String, LoadMasks>,
    named_partitions: BTreeSet<usize>,
    pub(super) inheriting: BTreeSet<usize>,
}

/// How much of a relation itself a role may read.
#[derive(Debug, PartialEq, Eq)]
pub enum InPlace {
    Nothing,
    /// Those that are clear now, so that a later one stays closed.
    Columns(Vec<usize>),
    Whole,
}

impl<'p> Model<'p> {
    /// If any problem is an error, the model must not be acted on.
    pub fn of(
        policy: &'p Policy,
        setting: Setting,
        inventory: Inventory,
    ) -> Result<(Model<'p>, Vec<Problem>), Problem> {
        let mut problems = Vec::new();
        let mut model = Model::all_clear(policy, setting, inventory, &mut problems)?;
        if let Some(held) = model.setting.holds.filter(|_| model.is_masked_copy()) {
            problems.extend(model.shown_too_much(held));
        } else {
            model.ask_for_rules();
            let mut classification = classify(policy, &model.inventory.catalog);
            problems.append(&mut classification.problems);
            model.classes = classification.classes[..model.classes.len()].to_vec();
            model.classification = Some(classification);
            model.find_inheriting_views();
            problems.extend((0..model.roles.len()).flat_map(|role| model.refusals(role)));
        }
        Ok((model, problems))
    }

    /// Without a place: each of the policy's rules stands for the tables and columns that it would match.
    pub fn of_rules(policy: &'p Policy, setting: Setting) -> Result<Model<'p>, Problem> {
        let (mut inventory, mut classes) = (Inventory::default(), Vec::<Vec<Class>>::new());
        let (mut positions, mut schemas) = (HashMap::new(), HashSet::new());
        for rules in &policy.rules {
            let name = rules.table.value.as_name();
            let index = *positions.entry(name.clone()).or_insert(classes.len());
            if index == classes.len() {
                let schema = name.schema.as_ref().map_or("*".into(), ToString::to_string);
                inventory.schemas.extend(schemas.insert(schema.clone()).then(|| schema.clone()));
                let path = Path { schema, name: name.table.to_string() };
                inventory.relations.push(Relation { path, ..Relation::default() });
                inventory.catalog.tables.push(Table {
                    name,
                    columns: Vec::new(),
                    computed: Vec::new(),
                    is_read: false,
                });
                classes.push(Vec::new());
            }
            inventory.catalog.tables[index].columns.extend(rules.columns.iter().map(|it| it.column.value.as_name()));
            classes[index].extend(rules.columns.iter().map(|rule| rule.tag.map_or(Class::Clear, Class::Tagged)));
        }
        Ok(Model { classes, ..Model::all_clear(policy, setting, inventory, &mut Vec::new())? })
    }

    fn all_clear(
        policy: &'p Policy,
        setting: Setting,
        mut inventory: Inventory,
        problems: &mut Vec<Problem>,
    ) -> Result<Model<'p>, Problem> {
        let roles = roles::resolve(policy, &setting)?;
        let new_schemas = hooks::missing_schemas(&roles, &inventory);
        inventory.schemas.extend(new_schemas.iter().cloned());
        let own_rights: Vec<Rights> = roles.iter().map(|role| Rights::own(role, &inventory, problems)).collect();
        let inherit = |role: &LiveRole| {
            let mut rights = Rights::default();
            role.lineage.iter().for_each(|&source| rights.absorb(&own_rights[source]));
            rights
        };
        for &relation in own_rights.iter().flat_map(|rights| rights.relations.keys()) {
            inventory.catalog.tables[relation].is_read = true;
        }
        let is_named = |schema: &&String| {
            let mut entries = policy.entries_for_schema(&Name::new(*schema));
            entries.any(|it| names_schema(&it.table.value, &inventory, schema))
        };
        let named = inventory.schemas.iter().filter(is_named);
        let exact = || {
            roles
                .iter()
                .flat_map(|role| role.rules.read.iter().chain(&role.rules.write))
                .filter(|it| it.value.is_exact())
        };
        let is_named_partition = |&relation: &usize| {
            inventory.relations[relation].kind == Kind::Partition
                && exact().any(|pattern| pattern.value.matches(&inventory.catalog.tables[relation].name))
        };
        Ok(Model {
            policy,
            rights: roles.iter().map(inherit).collect(),
            classes: inventory.catalog.tables.iter().map(|table| vec![Class::Clear; table.columns.len()]).collect(),
            schemas: own_rights.iter().flat_map(|rights| &rights.schemas).chain(named).cloned().collect(),
            named_partitions: (0..inventory.relations.len()).filter(is_named_partition).collect(),
            inheriting: BTreeSet::new(),
            classification: None,
            load_masks: BTreeMap::new(),
            new_schemas,
            own_rights,
            roles,
            setting,
            inventory,
        })
    }

    pub fn is_masked_copy(&self) -> bool {
        self.setting.holds.is_some_and(|tier| tier != Tier::RAW)
    }

    pub fn has_personal_data(&self, relation: usize) -> bool {
        self.classes[relation].iter().any(|class| class.is_personal())
    }

    pub fn is_secret(&self, relation: usize, column: usize) -> bool {
        self.policy.is_secret(self.classes[relation][column])
    }

    /// What a reader of the tier, or of none, gets of the column.
    pub fn mask(&self, relation: usize, column: usize, tier: Option<Tier>) -> &'p Mask {
        match tier {
            _ if !self.is_secret(relation, column) => &Mask::Keep,
            Some(tier) => self.policy.mask_for(self.classes[relation][column], tier),
            None => &Mask::Nullify,
        }
    }

    pub fn in_place(&self, role: usize, relation: usize) -> InPlace {
        let columns = 0..self.classes[relation].len();
        match self.rights[role].has(relation, SELECT) {
            true if self.roles[role].is_raw() || self.is_masked_copy() => InPlace::Whole,
            true if self.is_masked_in_place(relation) && !self.is_withheld(relation) => InPlace::Whole,
            true if !self.setting.platform.has_column_grants => InPlace::Nothing,
            true if !self.has_personal_data(relation) && columns.clone().any(|it| !self.is_secret(relation, it)) => {
                InPlace::Columns(columns.filter(|&column| !self.is_secret(relation, column)).collect())
            }
            _ => InPlace::Nothing,
        }
    }

    /// A partition has none unless a role names it, since a view would keep it from being dropped.
    pub fn view_of(&self, relation: usize) -> Option<Path> {
        let Relation { path, kind, checks_reader, .. } = &self.inventory.relations[relation];
        let has_view = self.own_rights.iter().any(|rights| rights.has(relation, SELECT))
            && !(self.is_masked_copy() || *checks_reader || self.setting.platform.masks_in_place)
            && (*kind != Kind::Partition || self.named_partitions.contains(&relation));
        let suffix = self.setting.platform.view_schema_suffix;
        has_view.then(|| Path { schema: format!("{}{suffix}", path.schema), name: path.name.clone() })
    }

    pub(super) fn relation_behind(&self, view: &Path) -> Option<usize> {
        let schema = view.schema.strip_suffix(self.setting.platform.view_schema_suffix)?;
        self.inventory.relations.iter().position(|it| it.path.name == view.name && it.path.schema == schema)
    }

    /// The role that rebuilds the relation, if the policy has one that may own its view.
    pub fn builder_of(&self, relation: usize) -> Option<&LiveRole<'p>> {
        let Relation { path, owner, .. } = &self.inventory.relations[relation];
        let mut roles = self.roles.iter().zip(&self.rights).filter(|_| self.setting.platform.views_bind_tables);
        roles
            .find(|(role, rights)| role.name == *owner && role.is_raw() && rights.creates.contains(&path.schema))
            .map(|it| it.0)
    }

    /// `raw` and the tiers that some role has, most revealing first.
    pub fn tiers(&self) -> BTreeSet<Tier> {
        let held = self.roles.iter().filter_map(|role| role.tier).filter(|_| !self.is_masked_copy());
        held.chain([Tier::RAW]).collect()
    }

    pub fn tier_role(&self, tier: Tier) -> String {
        format!("{}{}", self.setting.tier_prefix, (self.setting.platform.spell)(self.policy.tier_name(tier)))
    }

    /// The shortest chain of roles through which the role may read the relation, itself first.
    pub fn reads_through(&self, role: usize, relation: usize) -> Option<Vec<usize>> {
        self.chain(role, |source| self.own_rights[source].has(relation, SELECT))
    }

    /// Likewise, for its tier.
    pub fn tier_through(&self, role: usize) -> Option<Vec<usize>> {
        self.roles[role].tier.and_then(|tier| self.chain(role, |source| self.roles[source].rules.tier == Some(tier)))
    }

    fn chain(&self, role: usize, is_end: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let (mut seen, mut chains) = (BTreeSet::new(), VecDeque::from([(role, vec![role])]));
        while let Some((last, chain)) = chains.pop_front() {
            if is_end(last) {
                return Some(chain);
            }
            let unseen = self.roles[last].parents.iter().filter(|&&parent| seen.insert(parent));
            chains.extend(unseen.map(|&parent| (parent, [&chain[..], &[parent]].concat())));
        }
        None
    }

    fn refusals(&self, role: usize) -> Vec<Problem> {
        let LiveRole { key, .. } = self.roles[role];
        let names = |is_refused: &dyn Fn(&Relation, &BTreeSet<&str>) -> bool| {
            let relations = self.own_rights[role].relations.iter().filter(|_| !self.roles[role].is_raw());
            let personal = relations.filter(|(relation, _)| self.has_personal_data(**relation));
            let refused =
                personal.filter(|(relation, privileges)| is_refused(&self.inventory.relations[**relation], privileges));
            Some(listed(refused.map(|(relation, _)| &self.inventory.relations[*relation].path)))
                .filter(|it| !it.is_empty())
        };
        let written = names(&|_, privileges| WRITES.iter().chain(&ALSO_REVEALING).any(|it| privileges.contains(it)))
            .map(|names| {
                Problem::error(format!(
                    "the role `{key}` needs tier `raw` to do more than read {names}, which hold tagged columns"
                ))
                .help("give it `tier: raw`, name other tables, or limit it with `targets` to a masked copy")
            });
        let filtered = names(&|relation, privileges| relation.checks_reader && privileges.contains(SELECT)).map(|names| {
            Problem::error(format!(
                "the role `{key}` cannot read {names} through masks: a masked view would not apply its reader's row security or `security_invoker`"
            ))
            .help("leave these out of its `read`, and give it a plain view of the rows that it may see")
        });
        written.into_iter().chain(filtered).collect()
    }

    fn shown_too_much(&self, held: Tier) -> Option<Problem> {
        let stricter = self.roles.iter().zip(&self.rights).filter(|(role, rights)| {
            role.tier.is_none_or(|tier| tier > held) && role.rules.targets.is_none() && !rights.relations.is_empty()
        });
        let names = listed(stricter.map(|(role, _)| role.key));
        let message =
            format!("this copy holds tier `{}`, which is more than {names} see elsewhere", self.policy.tier_name(held));
        (!names.is_empty())
            .then(|| Problem::warning(message).help("say with `targets` where each of these roles belongs"))
    }
}
