//! What `apply` leaves in a place so that dbt's hooks can mask and grant there with no binary.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_mask::{Ident, Mask, Predicate};
use serde::{Deserialize, Serialize};

use crate::carriers::digits;
use crate::rights::names_schema;
use crate::{
    BuiltNode, Change, GrantOptions, GrantScope, Inventory, LiveRole, Model, Object, Observed, Path, Relation, Rights,
    RowPolicies, SELECT, State, Strength, USAGE, WRITES,
};
use bokashi_policy::{Class, Code, Pattern, Problem, Spanned, TablePattern, Tier, listed};

/// Stored with the record, and read by packages of any age: add to it, and change nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookConfig {
    is_copy: bool,
    masks_in_place: bool,
    key: [String; 2],
    /// Snowflake's schema for bokashi's own objects.
    home: Vec<String>,
    /// The schemas in which nothing hides a new table.
    unguarded: BTreeSet<String>,
    /// Each tier that some role has, with the role that carries it, most revealing first.
    tiers: Vec<[String; 2]>,
    /// The patterns on which further roles carry tiers, by id.
    scopes: BTreeMap<String, Scope>,
    /// The carriers of `sees`, by tag.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    sees: BTreeMap<String, Vec<TagCarrier>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rows: Vec<RowCarrier>,
    /// Where filters sit on the tables: each one's schema, name, policy, and that policy's columns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    row_policies: Vec<(String, String, String, Vec<String>)>,
    /// By their text.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    conditions: BTreeMap<String, Condition>,
    /// The carriers that a lease can give.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    lent: BTreeSet<String>,
    /// By carrier, what its holders may query, and get rows of only while they are elevated.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    borrowed: BTreeMap<String, Vec<Tables>>,
    /// By the schema of the tables, where the policy chooses that of their masked views.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    masked_schemas: BTreeMap<String, String>,
    /// By mask, the function through which a masked view runs it.
    functions: BTreeMap<String, [String; 2]>,
    roles: Vec<Grantee>,
    /// By label and tier.
    pub(crate) masks: BTreeMap<String, BTreeMap<String, Strength>>,
    /// By node and column, the labels that lineage does not give. A package that says otherwise is not trusted.
    tagged: BTreeMap<String, BTreeMap<String, String>>,
    /// Where hooks cannot change the masks: the signature of each node for which they were made.
    applied: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct TagCarrier {
    tier: String,
    /// `None` is every table.
    scope: Option<String>,
    name: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct RowCarrier {
    name: String,
    reads: Tables,
    /// Each with its condition or `all`. The first that matches decides.
    rules: Vec<(Tables, String)>,
    /// Whether a table that none matches is given whole.
    is_own: bool,
    /// The policy's roles that hold it.
    holders: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Condition {
    /// As regular expressions.
    columns: Vec<String>,
    /// Each column's position stands between two U+0001, which no literal holds.
    sql: String,
}

/// A table pattern, as regular expressions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tables {
    schema: String,
    table: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    except: Vec<Tables>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Scope {
    #[serde(flatten)]
    tables: Tables,
    /// The schema and name of each other relation that it has.
    behind: Vec<[String; 2]>,
    /// By tier.
    carriers: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Grantee {
    name: String,
    /// On all that it reads.
    is_raw: bool,
    /// Else, the ids of the scopes in which it is.
    #[serde(default)]
    raw_in: BTreeSet<String>,
    /// The roles from which it has whatever they are granted.
    joins: Vec<String>,
    /// With those that it inherits.
    rules: Vec<Rule>,
    /// Apart from what dbt builds, the relations that show rows which are hidden from it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hidden: Vec<[String; 2]>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Rule {
    #[serde(flatten)]
    tables: Tables,
    is_exact: bool,
    privileges: Vec<String>,
}

impl HookConfig {
    /// Whether a package that knows only the first fields would build something else than `apply` does.
    pub fn needs_recent_package(&self) -> bool {
        !self.masked_schemas.is_empty()
            || !self.lent.is_empty()
            || !self.sees.is_empty()
            || !self.rows.is_empty()
            || !self.conditions.is_empty()
            || self.roles.iter().flat_map(|role| &role.rules).any(|it| !it.tables.except.is_empty())
    }

    /// Hooks can set a policy again on what they rebuild, and can create none.
    pub fn note_row_policies(&mut self, model: &Model, policies: &RowPolicies) {
        let built =
            model.inventory.expected().filter_map(|(path, _)| Some((path.clone(), policies.tables.get(path)?.clone())));
        self.row_policies = built.map(|(path, it)| (path.schema, path.name, it.policy, it.columns)).collect();
    }

    /// A tag in a model's own YAML reaches the hooks through the package, and needs no `apply`.
    pub(crate) fn is_good_for(&self, new: &HookConfig) -> bool {
        let agrees = |(node, labels): (&String, &BTreeMap<String, String>)| {
            labels.iter().all(|(column, label)| new.tagged.get(node).and_then(|it| it.get(column)) == Some(label))
        };
        let of_sources = |it: &HookConfig| {
            let sources = it.tagged.clone().into_iter().filter(|(node, _)| !node.starts_with("model."));
            HookConfig { tagged: sources.collect(), ..it.clone() }
        };
        self.tagged.iter().all(agrees) && of_sources(self) == of_sources(new)
    }

    /// The nodes with a column that has got a tag, or another one, since `old`.
    pub fn retagged_since(&self, old: &HookConfig) -> BTreeSet<&str> {
        let is_retagged = |(node, labels): &(&String, &BTreeMap<String, String>)| {
            labels.iter().any(|(column, label)| old.tagged.get(*node).and_then(|it| it.get(column)) != Some(label))
        };
        self.tagged.iter().filter(is_retagged).map(|(node, _)| node.as_str()).collect()
    }
}

/// The schemas that dbt has yet to create, and on which the policy's roles need grants before it builds there.
pub(crate) fn missing_schemas(roles: &[LiveRole], inventory: &Inventory) -> BTreeSet<String> {
    let missing = inventory.expected().filter(|(path, _)| !inventory.schemas.contains(&path.schema));
    let is_named = |(path, name): &(&Path, _)| {
        let patterns =
            roles.iter().flat_map(|role| patterns(role).map(|(pattern, _)| pattern).chain(&role.rules.create));
        patterns.into_iter().any(|it| it.value.matches(name) || names_schema(&it.value, inventory, &path.schema))
    };
    missing.filter(is_named).map(|(path, _)| path.schema.clone()).collect()
}

fn patterns<'p>(role: &LiveRole<'p>) -> impl Iterator<Item = (&'p Spanned<TablePattern>, Vec<String>)> + use<'p> {
    let read = role.rules.read.iter().map(|it| (it, vec![SELECT.into()]));
    let write = role.rules.write.iter().map(|it| (it, [SELECT].into_iter().chain(WRITES).map(String::from).collect()));
    read.chain(write).chain(role.rules.privileges.iter().map(|(it, privileges)| (it, privileges.clone())))
}

impl Model<'_> {
    /// The roles that dbt may run as: those of tier `raw` that may create where it builds.
    pub fn builders(&self) -> impl Iterator<Item = &LiveRole<'_>> {
        let builds = |rights: &Rights| self.inventory.expected().any(|(path, _)| rights.creates.contains(&path.schema));
        let roles = self.roles.iter().zip(&self.rights).filter(|_| !self.is_masked_copy());
        roles.filter(move |(role, rights)| role.is_raw() && builds(rights)).map(|(role, _)| role)
    }

    /// The personal classes that dbt's relations have, or will have.
    pub fn built_classes(&self) -> Vec<Class> {
        let columns = || self.inventory.nodes().filter(|node| node.path.is_some()).flat_map(|node| &node.columns);
        let is_used = |class: &Class| self.classification.iter().any(|it| columns().any(|id| it.of(*id) == *class));
        self.policy.personal_classes().filter(is_used).collect()
    }

    /// Only its owner can rebuild a relation, so in a masked copy those of dbt go to the role that builds there.
    pub(crate) fn handovers(&self, wanted: &State, observed: &Observed) -> (Vec<Change>, Option<Problem>) {
        let is_within_reach = |role: &String| {
            observed.principals.get(role).is_some_and(|it| it.is_within_reach)
                || wanted.memberships.keys().any(|it| it.role == *role && it.member == observed.operator)
        };
        let (mut changes, mut unreached) = (Vec::new(), BTreeSet::new());
        let built = self.inventory.nodes().filter(|node| node.path.is_some()).filter_map(|node| node.relation);
        for Relation { path, owner, .. } in
            built.map(|it| &self.inventory.relations[it]).filter(|it| it.is_copied && self.hands_over())
        {
            let creators = self.roles.iter().zip(&self.own_rights).filter(|(_, it)| it.creates.contains(&path.schema));
            let builder = creators.map(|(role, _)| role).min_by_key(|role| role.rules.targets.is_none());
            let Some(LiveRole { name, .. }) = builder.filter(|role| role.name != *owner) else {
                continue;
            };
            match [name, owner].into_iter().find(|it| !is_within_reach(it)) {
                Some(role) => drop(unreached.insert(role)),
                None => changes.push(Change::SetOwner { relation: path.clone(), owner: name.clone() }),
            }
        }
        let problem = format!("dbt cannot rebuild what was copied until `{}` can hand it over", observed.operator);
        let help = format!("make it a member of {}", listed(&unreached));
        (changes, (!unreached.is_empty()).then(|| Code::AccessGap.warning(problem).help(help)))
    }

    fn hands_over(&self) -> bool {
        self.setting.platform.has_owners && self.is_masked_copy()
    }

    fn hooks_make_views(&self) -> bool {
        self.setting.platform.views_bind_tables && !self.is_masked_copy()
    }

    /// Those of the masked views that hooks will make, of what the role may read.
    pub(crate) fn expected_view_schemas(&self, rights: &Rights) -> Vec<String> {
        let schemas = rights.expects.iter().filter(|_| self.hooks_make_views());
        schemas.map(|schema| self.view_schema(schema)).collect()
    }

    pub(crate) fn equip_builders(&self, state: &mut State, key: &Path) {
        let Some(builds) = &self.inventory.dbt else { return };
        state.schemas.extend(self.rights.iter().flat_map(|rights| self.expected_view_schemas(rights)));
        let is_keyed = |class: Class| self.tiers().iter().any(|&tier| self.policy.mask_for(class, tier).is_keyed());
        let reads_key = builds.reads_key || (self.hooks_make_views() && self.policy.personal_classes().any(is_keyed));
        for builder in self.builders() {
            let mut needs = Vec::new();
            let is_its_own = |schema: &&String| {
                let base = self.schema_behind(schema);
                builder
                    .lineage
                    .iter()
                    .any(|&role| base.as_ref().is_some_and(|base| self.rights[role].creates.contains(base)))
            };
            for schema in state.schemas.iter().filter(|_| self.hooks_make_views()).filter(is_its_own) {
                needs.extend([USAGE, "CREATE"].map(|privilege| (Object::Schema(schema.clone()), privilege)));
            }
            let functions = self.sql_masks().into_keys().map(|path| path.schema);
            needs.extend(functions.map(|schema| (Object::Schema(schema), USAGE)));
            if reads_key {
                state.has_key = true;
                needs.push((Object::Schema(key.schema.clone()), USAGE));
                needs.push((Object::Relation(key.clone()), self.setting.platform.read_key));
            }
            for (object, privilege) in needs {
                let acl = state.grants.entry(object).or_default();
                acl.insert((builder.name.clone(), privilege.into()), (GrantScope::WHOLE, GrantOptions::default()));
            }
        }
    }

    pub(crate) fn hook_config(&self, key: &Path) -> Option<HookConfig> {
        let (builds, policy, platform) = (self.inventory.dbt.as_ref()?, self.policy, self.setting.platform);
        let tiers = self.tiers();
        let by_tier = |class| {
            let masked = tiers.iter().filter(|tier| **tier != Tier::RAW);
            masked.map(|&it| (policy.tier_name(it).into(), Strength::of(policy.mask_for(class, it)))).collect()
        };
        let tagged = builds.nodes.iter().map(|node| (node.id.clone(), self.own_labels(node)));
        let has_fixed_masks = platform.has_rules_file
            || !(platform.masks_in_place || platform.views_bind_tables || self.is_masked_copy());
        Some(HookConfig {
            is_copy: self.is_masked_copy(),
            masks_in_place: platform.masks_in_place,
            key: [key.schema.clone(), key.name.clone()],
            home: policy.snowflake.iter().flat_map(|it| &it.home).flatten().map(Ident::in_snowflake).collect(),
            unguarded: self.inventory.unguarded.intersection(&self.schemas).cloned().collect(),
            tiers: tiers.iter().map(|&tier| [policy.tier_name(tier).into(), self.tier_role(tier)]).collect(),
            scopes: self.scopes.values().filter_map(|it| Some((it.id.clone(), self.hook_scope(it)?))).collect(),
            sees: self.tag_carriers(),
            rows: self.row_carriers(),
            row_policies: Vec::new(),
            masked_schemas: policy
                .masked_schemas
                .iter()
                .map(|(tables, views)| (tables.value.clone(), views.clone()))
                .collect(),
            lent: self.lent_carriers(),
            borrowed: (self.terms().into_iter())
                .map(|(role, terms)| {
                    let patterns =
                        self.lent_patterns(role).into_iter().filter(|it| it.allows_database(&self.inventory.database));
                    (terms.requesters, patterns.map(|it| self.hook_tables(it)).collect())
                })
                .collect(),
            conditions: self.hook_conditions(),
            functions: (self.sql_masks().into_iter())
                .map(|(path, mask)| (Strength::of(mask).name().into(), [path.schema, path.name]))
                .collect(),
            roles: (0..self.roles.len()).map(|role| self.grantee(role)).collect(),
            masks: policy.personal_classes().filter_map(|it| Some((policy.label(it)?.into(), by_tier(it)))).collect(),
            tagged: tagged.filter(|(_, labels)| !labels.is_empty()).collect(),
            applied: has_fixed_masks
                .then(|| builds.nodes.iter().map(|it| (it.id.clone(), it.signature.clone())).collect()),
        })
    }

    fn own_labels(&self, node: &BuiltNode) -> BTreeMap<String, String> {
        let Some(classification) = &self.classification else { return BTreeMap::new() };
        let label = |&id| {
            let class = classification.of(id);
            let is_own = matches!(class, Class::Tagged(_)) && classification.own.contains(&id);
            let label = self.policy.label(class).filter(|_| is_own || (node.is_source && class.is_personal()))?;
            Some((self.inventory.catalog.table(id.table).columns[id.column].as_str().to_lowercase(), label.into()))
        };
        node.columns.iter().filter_map(label).collect()
    }

    pub(crate) fn hook_tables(&self, pattern: &TablePattern) -> Tables {
        let except = pattern.except().iter().filter(|it| it.allows_database(&self.inventory.database));
        Tables {
            schema: pattern.schema().map_or("(?s).*".into(), Pattern::regex),
            table: pattern.table().regex(),
            except: except.map(|it| self.hook_tables(it)).collect(),
        }
    }

    fn tag_carriers(&self) -> BTreeMap<String, Vec<TagCarrier>> {
        let lifting = self.roles.iter().filter(|role| role.scope.is_none() && !self.is_masked_copy());
        let lifted = lifting.flat_map(LiveRole::tiers).filter_map(|(tag, tier)| Some((tag?, tier, None)));
        let scoped = self.scopes.values().flat_map(|it| it.sees.iter().map(move |&(tag, tier)| (tag, tier, Some(it))));
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (tag, tier, scope) in lifted.chain(scoped) {
            let (name, tier) = (self.tier_carrier(Some(tag), tier, scope).0, self.policy.tier_name(tier).into());
            let carrier = TagCarrier { tier, scope: scope.map(|it| it.id.clone()), name };
            all.entry(self.policy.tag(tag).name.clone()).or_default().push(carrier);
        }
        all
    }

    fn hook_scope(&self, scope: &super::Scope) -> Option<Scope> {
        let carrier = |&tier: &Tier| (self.policy.tier_name(tier).into(), self.carrier(tier, scope));
        scope.pattern.allows_database(&self.inventory.database).then(|| Scope {
            tables: self.hook_tables(scope.pattern),
            behind: scope.behind.iter().map(|path| [path.schema.clone(), path.name.clone()]).collect(),
            carriers: scope.tiers.iter().map(carrier).collect(),
        })
    }

    fn row_carriers(&self) -> Vec<RowCarrier> {
        let is_here = |pattern: &TablePattern| pattern.allows_database(&self.inventory.database);
        let mut all = BTreeMap::new();
        for role in &self.roles {
            for grant in role
                .lineage
                .iter()
                .filter_map(|&held| self.row_grants.get(held))
                .flatten()
                .filter(|it| is_here(it.pattern))
            {
                let rules = grant.rules.iter().filter(|it| is_here(&it.tables.value));
                let carrier = all.entry(&grant.carrier).or_insert_with(|| RowCarrier {
                    name: grant.carrier.clone(),
                    reads: self.hook_tables(grant.pattern),
                    rules: rules.map(|it| (self.hook_tables(&it.tables.value), it.text().into())).collect(),
                    is_own: grant.is_own,
                    holders: Vec::new(),
                });
                carrier.holders.push(role.name.clone());
            }
        }
        all.into_values().collect()
    }

    fn hook_conditions(&self) -> BTreeMap<String, Condition> {
        let of_rows = self
            .row_grants
            .iter()
            .flatten()
            .flat_map(|it| it.rules)
            .filter_map(|it| Some(&it.condition.as_ref()?.value));
        let described = |condition: &Predicate| {
            let columns =
                condition.columns.iter().map(|it| Some(Pattern::parse(it).ok()?.regex())).collect::<Option<_>>()?;
            let sql = self.condition_over(condition, &|at| Ok(format!("\u{1}{at}\u{1}")), None).ok()?;
            Some((condition.text.clone(), Condition { columns, sql }))
        };
        let tiers = self.tiers();
        let tags = self.policy.tags.iter();
        let of_masks =
            tags.flat_map(|tag| tiers.iter().map(|&tier| &tag.mask(tier).value)).filter_map(|mask| match mask {
                Mask::When { condition, .. } => Some(condition),
                _ => None,
            });
        of_rows.chain(of_masks).filter_map(described).collect()
    }

    fn grantee(&self, index: usize) -> Grantee {
        let role = &self.roles[index];
        let has_rows = role.lineage.iter().any(|&held| !self.roles[held].rules.rows.is_empty());
        let all = role.lineage.iter().flat_map(|&held| patterns(&self.roles[held]));
        let rules = all.filter(|(it, _)| it.value.allows_database(&self.inventory.database)).map(|(it, privileges)| {
            Rule { tables: self.hook_tables(&it.value), is_exact: it.value.is_exact(), privileges }
        });
        let raw = || role.lineage.iter().map(|&held| &self.roles[held]).filter(|it| it.rules.tier == Some(Tier::RAW));
        let is_raw = role.rules.tier == Some(Tier::RAW) || raw().any(|it| it.scope.is_none());
        let raw_in = raw().filter(|_| !is_raw).flat_map(|it| it.scope.iter().flatten());
        Grantee {
            name: role.name.clone(),
            is_raw,
            raw_in: raw_in.map(|pattern| digits(&pattern.canonical())).collect(),
            joins: role.joins.iter().map(|&parent| self.roles[parent].name.clone()).collect(),
            rules: rules.collect(),
            hidden: if has_rows { self.hiding_rows_from(index) } else { Vec::new() },
        }
    }
}
