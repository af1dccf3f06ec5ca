//! What the policy lets each role see and do in one place.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bokashi_mask::Mask;

use crate::rights::names_schema;
use crate::rows::RowGrant;
use crate::{
    Inventory, Kind, LiveRole, LoadMasks, Path, Relation, Rights, SELECT, Scope, Setting, WRITES, carriers, hooks,
    roles,
};
use bokashi_policy::{
    Class, Classification, Code, ColumnId, Name, Policy, Problem, Spanned, TablePattern, Tier, classify, listed,
};

/// Each lets its holder test a guess at a raw value, or have a value of their choice masked.
pub(crate) const ALSO_REVEALING: [&str; 2] = ["REFERENCES", "TRIGGER"];

#[derive(Debug)]
pub struct Model<'p> {
    pub policy: &'p Policy,
    pub setting: Setting,
    pub inventory: Inventory,
    pub roles: Vec<LiveRole<'p>>,
    /// For each role, with what it inherits.
    pub rights: Vec<Rights<'p>>,
    pub(crate) own_rights: Vec<Rights<'p>>,
    pub classes: Vec<Vec<Class>>,
    /// The governed ones: those that a role's pattern matches, or that a rule names.
    pub schemas: BTreeSet<String>,
    /// Those among them that only a rule names. There, only relations with secrets are governed.
    pub(crate) unclaimed: BTreeSet<String>,
    /// Those among them that do not exist until `apply` makes them for dbt.
    pub(crate) new_schemas: BTreeSet<String>,
    /// The classes of the dbt project's nodes too.
    pub classification: Option<Classification>,
    /// By load, once the engine has rendered them.
    pub load_masks: BTreeMap<String, LoadMasks>,
    /// By their ids.
    pub scopes: BTreeMap<String, Scope<'p>>,
    /// The columns that keep an earlier class until they are released.
    pub held: BTreeSet<ColumnId>,
    pub(crate) released: Vec<ColumnId>,
    /// In a masked copy: the tables that may be raw.
    pub unproved: BTreeSet<usize>,
    /// The roles that name a schema, a table or a privilege that is not here.
    pub(crate) misspelt: BTreeSet<usize>,
    /// Without a place: the pattern that each relation stands for.
    pub(crate) stand_ins: Vec<&'p TablePattern>,
    pub(crate) named_partitions: BTreeSet<usize>,
    pub(crate) inheriting: BTreeSet<usize>,
    /// By role, or empty if no role has a condition.
    pub(crate) row_grants: Vec<Vec<RowGrant<'p>>>,
    pub(crate) filtered: BTreeSet<usize>,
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
        problems.extend((0..model.roles.len()).flat_map(|role| model.idle_exclusions(role)));
        problems.extend(model.unfit_view_schemas());
        model.resolve_rows();
        if let Some(held) = model.setting.holds.filter(|_| model.is_masked_copy()) {
            problems.extend(model.shown_too_much(held));
            model.find_unproved();
        } else {
            model.leave_clear_schemas();
            model.ask_for_rules();
            let mut classification = classify(policy, &model.inventory.catalog);
            problems.append(&mut classification.problems);
            let catalog = &model.inventory.catalog;
            let tables = Vec::from_iter(catalog.tables.iter().chain(&catalog.nodes));
            problems.extend(policy.idle_conditions(&tables, &classification.classes, &Vec::from_iter(model.tiers())));
            model.classes = classification.classes[..model.classes.len()].to_vec();
            model.classification = Some(classification);
            model.find_inheriting_views();
            model.reach_behind_views();
            problems.extend(model.hold_earlier_rows());
            problems.extend((0..model.roles.len()).flat_map(|role| model.refusals(role)));
        }
        problems.extend(model.row_refusals());
        problems.extend((0..model.roles.len()).filter_map(|role| model.elevation_refusal(role)));
        if let Some(first) = policy.range_scans.first().filter(|_| !model.setting.platform.views_bind_tables) {
            problems.push(
                Code::Unsupported.error("`range_scans` is only for PostgreSQL").at(&first.span).help("remove it"),
            );
        }
        Ok((model, problems))
    }

    pub(crate) fn all_clear(
        policy: &'p Policy,
        setting: Setting,
        mut inventory: Inventory,
        problems: &mut Vec<Problem>,
    ) -> Result<Model<'p>, Problem> {
        let roles = roles::resolve(policy, &setting)?;
        let new_schemas = hooks::missing_schemas(&roles, &inventory);
        inventory.schemas.extend(new_schemas.iter().cloned());
        let (mut own_rights, mut misspelt) = (Vec::new(), BTreeSet::new());
        for (index, role) in roles.iter().enumerate() {
            let mut found = Vec::new();
            own_rights.push(Rights::own(role, &inventory, setting.platform.table_privileges, &mut found));
            misspelt.extend(found.iter().any(Problem::is_error).then_some(index));
            problems.extend(found);
        }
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
        let claimed = BTreeSet::from_iter(own_rights.iter().flat_map(|rights| &rights.schemas));
        let unclaimed =
            BTreeSet::from_iter(inventory.schemas.iter().filter(|it| is_named(it) && !claimed.contains(it)).cloned());
        let is_copy = setting.holds.is_some_and(|tier| tier != Tier::RAW);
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
            schemas: claimed.into_iter().chain(&unclaimed).cloned().collect(),
            unclaimed,
            scopes: if is_copy { BTreeMap::new() } else { carriers::scopes(&roles)? },
            held: BTreeSet::new(),
            released: Vec::new(),
            unproved: BTreeSet::new(),
            misspelt,
            stand_ins: Vec::new(),
            named_partitions: (0..inventory.relations.len()).filter(is_named_partition).collect(),
            inheriting: BTreeSet::new(),
            row_grants: Vec::new(),
            filtered: BTreeSet::new(),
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

    pub fn has_secrets(&self, relation: usize) -> bool {
        self.classes[relation].iter().any(|class| self.policy.is_secret(*class))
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
            true if self.rows_of(&[role], relation).is_some() && !self.is_masked_in_place(relation) => InPlace::Nothing,
            true if self.is_raw_on(role, relation) || self.is_masked_copy() => InPlace::Whole,
            true if self.is_masked_in_place(relation) && !self.is_withheld(relation) => InPlace::Whole,
            true if !self.setting.platform.has_column_grants => InPlace::Nothing,
            // There may be thousands, and their table has the same rows.
            true if self.has_personal_data(relation) && self.inventory.relations[relation].kind == Kind::Partition => {
                InPlace::Nothing
            }
            true if columns.clone().any(|it| !self.is_secret(relation, it)) => {
                InPlace::Columns(columns.filter(|&column| !self.is_secret(relation, column)).collect())
            }
            _ => InPlace::Nothing,
        }
    }

    pub fn is_raw_on(&self, role: usize, relation: usize) -> bool {
        self.tier_on(&[role], relation).is_some_and(|(tier, _)| tier == Tier::RAW)
    }

    /// Whether the role may use a privilege that shows the relation's raw values. It need not read what it writes.
    pub(crate) fn may_reveal(&self, role: usize, relation: usize, privilege: &str) -> bool {
        let has_it_raw = |&held: &usize| {
            self.roles[held].rules.tier == Some(Tier::RAW) && self.rights[held].has(relation, privilege)
        };
        self.is_raw_on(role, relation) || self.roles[role].lineage.iter().any(has_it_raw)
    }

    /// A view keeps its table from being altered or dropped, so there is none that nobody needs: for a partition that no
    /// role names, or for a table without secrets that all its readers read whole.
    pub fn view_of(&self, relation: usize) -> Option<Path> {
        let Relation { path, kind, checks_reader, has_view_in_use, .. } = &self.inventory.relations[relation];
        let readers = || (0..self.roles.len()).filter(|&role| self.own_rights[role].has(relation, SELECT));
        let is_needed = || match checks_reader {
            _ if self.is_filtered(relation) => true,
            // Its readers keep to the table wherever they can.
            true => self.has_personal_data(relation) && readers().any(|role| !self.is_raw_on(role, relation)),
            false => {
                *has_view_in_use || self.has_secrets(relation) || readers().any(|role| !self.is_raw_on(role, relation))
            }
        };
        let has_view = !(self.is_masked_copy() || self.setting.platform.masks_in_place)
            && self.can_have_view(relation)
            && (*kind != Kind::Partition || self.named_partitions.contains(&relation))
            && readers().next().is_some()
            && is_needed();
        has_view.then(|| self.view_path(path))
    }

    pub(crate) fn relation_behind(&self, view: &Path) -> Option<usize> {
        let table = self.table_behind(view)?;
        self.inventory.relations.iter().position(|it| it.path == table)
    }

    /// The role that rebuilds the relation, if the policy has one that may own its view.
    pub fn builder_of(&self, relation: usize) -> Option<&LiveRole<'p>> {
        let Relation { path, owner, .. } = &self.inventory.relations[relation];
        let builds = |&role: &usize| {
            self.roles[role].name == *owner
                && self.is_raw_on(role, relation)
                && self.rights[role].creates.contains(&path.schema)
        };
        (0..self.roles.len()).filter(|_| self.setting.platform.views_bind_tables).find(builds).map(|it| &self.roles[it])
    }

    /// The shortest chain of roles through which the role may read the relation, itself first.
    pub fn reads_through(&self, role: usize, relation: usize) -> Option<Vec<usize>> {
        self.chain(role, |source| self.own_rights[source].has(relation, SELECT))
    }

    /// Likewise, for its tier.
    pub fn tier_through(&self, role: usize) -> Option<Vec<usize>> {
        self.roles[role].tier.and_then(|tier| self.chain(role, |source| self.roles[source].rules.tier == Some(tier)))
    }

    /// Likewise, to another role.
    pub fn inherits_through(&self, role: usize, other: usize) -> Option<Vec<usize>> {
        self.chain(role, |source| source == other)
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
        let names = |is_refused: &dyn Fn(usize, &str) -> bool| {
            let personal = self.own_rights[role].relations.iter().filter(|(it, _)| self.has_personal_data(**it));
            let refused = personal.filter(|&(&relation, privileges)| {
                privileges.iter().any(|it| is_refused(relation, it) && !self.may_reveal(role, relation, it))
            });
            Some(listed(refused.map(|(relation, _)| &self.inventory.relations[*relation].path)))
                .filter(|it| !it.is_empty())
        };
        let written =
            names(&|_, privilege| WRITES.iter().chain(&ALSO_REVEALING).any(|it| *it == privilege)).map(|names| {
                Code::UnsafeGrant
                    .error(format!(
                        "the role `{key}` needs tier `raw` to do more than read {names}, which hold tagged columns"
                    ))
                    .help("give it `tier: raw`, name other tables, or limit it with `targets` to a masked copy")
            });
        let filtered = names(&|relation, privilege| !self.can_have_view(relation) && privilege == SELECT).map(|names| {
            Code::UnsafeGrant.error(format!(
                "the role `{key}` cannot read {names} through masks: a masked view cannot apply `security_invoker`, row security that dbt sets, or forced policies that name roles"
            ))
            .help("leave these out of its `read`, and give it a plain view of the rows that it may see")
        });
        written.into_iter().chain(filtered).chain(self.masked_owner(role)).collect()
    }

    /// A role has all that it inherits, so a `!` cannot take from that.
    fn idle_exclusions(&self, role: usize) -> Vec<Problem> {
        let LiveRole { key, rules, lineage, .. } = &self.roles[role];
        let is_of_read = |it: &TablePattern| rules.read.iter().any(|read| read.value.except().contains(it));
        let problem = |pattern: &Spanned<TablePattern>| {
            let names = self.inventory.catalog.tables.iter().map(|it| it.name.clone());
            let mut excluded =
                names.chain(self.inventory.expected().map(|it| it.1)).filter(|it| pattern.value.matches(it));
            let parents = || lineage.iter().filter(|it| **it != role).map(|&it| &self.roles[it]);
            let (table, parent) =
                excluded.find_map(|name| parents().find(|it| it.reads(&name)).map(|it| (name, it.key)))?;
            let problem = Code::UnsafeGrant
                .error(format!("the role `{key}` leaves out `{table}`, yet reads it through `{parent}`"));
            Some(problem.at(&pattern.span).help(format!("leave it out of `{parent}` too, or do not inherit that")))
        };
        let through_whole = |pattern: &Spanned<TablePattern>| {
            let Inventory { catalog, relations, .. } = &self.inventory;
            let mut parts =
                catalog.tables.iter().zip(relations).filter(|(table, _)| pattern.value.matches(&table.name));
            let is_read = |it: &&usize| self.own_rights[role].has(**it, SELECT);
            let (part, &whole) = parts.find_map(|(_, it)| Some((&it.path, it.ancestors.iter().find(is_read)?)))?;
            let whole = &relations[whole].path;
            let problem = Code::UnsafeGrant
                .error(format!("the role `{key}` leaves out `{part}`, yet reads its rows in `{whole}`"));
            Some(problem.at(&pattern.span).help(format!("leave out `{whole}`, or hide those rows with `rows`")))
        };
        rules
            .excluded
            .iter()
            .filter(|it| is_of_read(&it.value))
            .filter_map(|it| problem(it).or_else(|| through_whole(it)))
            .collect()
    }

    /// A mask in place binds its table's owner, who would write masked values over raw ones without noticing.
    fn masked_owner(&self, role: usize) -> Option<Problem> {
        let LiveRole { key, name, .. } = &self.roles[role];
        let owned =
            self.inventory.relations.iter().enumerate().filter(|(_, it)| it.owner == *name && it.kind != Kind::View);
        let masked = owned.filter(|&(relation, _)| {
            self.roles[role].is_raw()
                && self.is_masked_in_place(relation)
                && self.has_personal_data(relation)
                && !self.is_raw_on(role, relation)
        });
        let names = listed(masked.map(|(_, relation)| &relation.path));
        let problem = Code::UnsafeGrant.error(format!(
            "the role `{key}` owns {names}, but has tier `raw` only on other tables, so it would store masked values there"
        ));
        (!names.is_empty()).then(|| problem.help("give it `tier: raw`, and add those to its `write`"))
    }

    fn shown_too_much(&self, held: Tier) -> Option<Problem> {
        let stricter = self.roles.iter().zip(&self.rights).filter(|(role, rights)| {
            role.tier.is_none_or(|tier| tier > held) && role.rules.targets.is_none() && !rights.relations.is_empty()
        });
        let names = listed(stricter.map(|(role, _)| role.key));
        let message =
            format!("this copy holds tier `{}`, which is more than {names} see elsewhere", self.policy.tier_name(held));
        (!names.is_empty())
            .then(|| Code::TierMismatch.warning(message).help("say with `targets` where each of these roles belongs"))
    }
}
