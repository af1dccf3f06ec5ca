//! What `check` finds in a project before anything is built.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bokashi_access::ExistingRelation;
use bokashi_lineage::Rest;
use bokashi_policy::{Catalog, Class, Classification, Code, ColumnId, Origin, Policy, Problem, listed};
use serde_json::Value as Json;

use crate::Graph;
use crate::declared::named;
use crate::graph::pending;
use crate::node::{Node, hook_texts, texts};
use crate::tracing::{Traced, UNSEEN_BRANCH};

/// The way out where a relation is older than its model.
pub const REBUILD_FIRST: &str = "run `dbt build` first, with `--full-refresh` for an incremental model. \
    In a snapshot, tag the column for what its earlier rows hold";

/// Code that has one of these may compile otherwise in a run, or once its parents are built.
const DYNAMIC_SIGNS: [&str; 6] =
    ["WHICH", "invocation_args_dict", "columns_in_relation", "_relation(", "run_query", "load_result"];

impl Graph<'_> {
    /// Misspelt names, and what lineage cannot follow.
    pub fn review(&self, catalog: &Catalog, classification: &Classification) -> Vec<Problem> {
        let unknowns = self.unknowns(catalog, classification).concat();
        [self.remarks.clone(), self.inlined_values(catalog, classification), unknowns].concat()
    }

    /// The errors that no hook would stop a build at.
    pub fn beyond_hooks(&self, policy: &Policy, catalog: &Catalog, classification: &Classification) -> Vec<Problem> {
        let found = [
            self.stray_grants(policy, classification),
            self.writing_hooks(classification),
            self.inlined_values(catalog, classification),
        ];
        found.into_iter().flatten().filter(Problem::is_error).collect()
    }

    /// Those of the review's problems that may go once a run has shown some node's real SQL.
    pub fn unsettled(&self, catalog: &Catalog, classification: &Classification) -> Vec<Problem> {
        let is_dynamic = |it: &Traced| it.subject.model().is_some_and(|it| self.project.mentions(it, &DYNAMIC_SIGNS));
        let dynamic = Vec::from_iter((0..self.relations.len()).filter(|&it| is_dynamic(&self.relations[it])));
        let mut unknowns = self.unknowns(catalog, classification);
        let unsettled = self.descendants(dynamic.clone()).into_iter().chain(dynamic);
        unsettled.flat_map(|it| std::mem::take(&mut unknowns[it])).collect()
    }

    pub(crate) fn descendants(&self, mut pending: Vec<usize>) -> BTreeSet<usize> {
        let mut descendants = BTreeSet::new();
        while let Some(parent) = pending.pop() {
            let children = (0..self.relations.len()).filter(|&it| self.relations[it].reads.contains(&parent));
            pending.extend(children.filter(|&child| descendants.insert(child)));
        }
        descendants
    }

    /// For each relation, what lineage cannot follow.
    pub(crate) fn unknowns(&self, catalog: &Catalog, classification: &Classification) -> Vec<Vec<Problem>> {
        let origins: HashMap<ColumnId, &Origin> = catalog.derivations.iter().map(|(id, it)| (*id, it)).collect();
        let mut all = Vec::new();
        for (traced, ids) in self.relations.iter().zip(&self.ids) {
            let mut unknown: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
            for (column, id) in traced.columns.iter().zip(ids).filter(|(column, _)| !column.is_leftover) {
                let reason = origins.get(id).and_then(|origin| origin.unknown.as_deref());
                let reason = reason.filter(|_| classification.of(*id) == Class::Derived);
                reason.into_iter().for_each(|reason| unknown.entry(reason).or_default().push(&column.name));
            }
            let problems = unknown.into_iter().map(|(reason, names)| {
                let help = match reason.contains("may read any table") {
                    true => "list the function under `dbt.functions` if it reads only its arguments, or tag or clear each column",
                    false if reason == UNSEEN_BRANCH => "run `bokashi dbt build`, which reads both branches; or tag or clear each by its exact table and column",
                    false => "tag or clear each by its exact table and column",
                };
                Code::UnknownLineage.error(format!("it is unknown what goes into {} in `{}`: {reason}", listed(names), traced.subject.name())).help(help)
            });
            all.push(problems.chain(self.unnamed(traced)).collect());
        }
        all
    }

    fn unnamed(&self, traced: &Traced) -> Option<Problem> {
        let (node, name) = (traced.subject.built()?, traced.subject.name());
        let problem =
            |reason: &str| Code::UnknownLineage.error(format!("the columns of `{name}` are unknown: {reason}"));
        let has_unnamed = traced.query.iter().flat_map(|query| &query.columns).any(|column| column.name.is_empty());
        match traced.unnamed_columns() {
            Some(Rest::Table(table)) => Some(
                problem(&format!("it takes all those of `{}`", self.relations[*table].subject.name()))
                    .help("run `dbt docs generate`, or name a place that has that table"),
            ),
            Some(Rest::Each(flow)) if node.columns.is_empty() => Some(
                problem(flow.unknown.as_deref().unwrap_or("its SQL does not name them"))
                    .help("list them in its YAML, or build it and run `dbt docs generate`"),
            ),
            _ => has_unnamed.then(|| {
                Code::DerivedColumn
                    .warning(format!("`{name}` has a column without a name, which is NULL below tier `raw`"))
                    .help("give it an alias")
            }),
        }
    }

    /// A table may still hold what an earlier version of its model stored.
    pub fn behind_manifest(&self, policy: &Policy, catalog: &Catalog, classes: &[Vec<Class>]) -> Option<Problem> {
        let built: BTreeSet<usize> =
            self.relations.iter().filter_map(|it| it.subject.model().and(it.subject.placed)).collect();
        let names =
            catalog.weakened(policy, classes, |table| built.contains(&table) && catalog.tables[table].is_read)?;
        let problem =
            format!("the source masks {names} more than the manifest does, so other code may have written those rows");
        let help = format!(
            "{REBUILD_FIRST}; or give the target the `manifest` that built it. If only a tag changed, `apply` it"
        );
        Some(Code::Widening.error(problem).help(help))
    }

    /// Nodes that would be rebuilt without their masks, and grants that dbt and `apply` would both decide.
    pub fn review_settings(&self, policy: &Policy, classification: Option<&Classification>) -> Vec<Problem> {
        let built = || self.relations.iter().filter_map(|traced| traced.subject.built());
        let calls = |hooks: &Json, name: &str| hook_texts(hooks).any(|sql| sql.contains(name));
        let is_hooked = |node: &&Node| {
            calls(&node.config.pre_hooks, "bokashi.before_build")
                && calls(&node.config.post_hooks, "bokashi.after_build")
        };
        let mut problems = Vec::new();
        let bare = listed(built().filter(|node| !is_hooked(node)).map(|node| &node.name));
        if !bare.is_empty() && !policy.roles.is_empty() {
            let (message, help) =
                ("a build would drop the masks and grants of", "add the hooks that `bokashi dbt package` prints");
            problems.push(match built().any(|node| is_hooked(&node)) {
                true => Code::InvalidProject.error(format!("{message} {bare}")).help(help),
                false => Code::InvalidProject.warning(format!("{message} every node")).help(help),
            });
        }
        for node in built() {
            let grantees = node.config.grants.as_object().into_iter().flatten().flat_map(|(_, roles)| texts(roles));
            let is_own = |name: &&str| policy.roles.iter().any(|(key, _)| key.eq_ignore_ascii_case(name));
            let own = listed(grantees.filter(is_own));
            problems.extend((!own.is_empty()).then(|| {
                Code::UnsafeGrant
                    .error(format!("both the policy and `grants` of {} decide what {own} may do", named(node)))
                    .help("take the policy's roles out of `grants`")
            }));
        }
        problems.extend(classification.into_iter().flat_map(|it| self.stray_grants(policy, it)));
        problems.extend(classification.into_iter().flat_map(|it| self.writing_hooks(it)));
        problems
    }

    /// The schemas and names of what dbt builds in the place.
    pub fn built_here(&self) -> Vec<[&str; 2]> {
        let built = self.relations.iter().map(|it| &it.subject).filter(|it| it.is_here && it.built().is_some());
        built.map(|subject| [&*subject.address[1], &subject.address[2]]).collect()
    }

    /// What the guard would stop, and what is not built yet.
    pub fn against(&self, policy: &Policy, existing_relations: &[ExistingRelation]) -> Vec<Problem> {
        let roles = policy.roles.iter().filter_map(|(key, role)| Some((key, role.as_ref().ok()?)));
        let builders =
            roles.filter(|(_, role)| !role.create.is_empty()).flat_map(|(key, role)| role.members.iter().chain([key]));
        // A target's `role_prefix` may stand before the name.
        let builders = Vec::from_iter(builders.map(|name| name.to_lowercase()));
        let is_builder =
            |owner: &str| builders.is_empty() || builders.iter().any(|it| owner.to_lowercase().ends_with(it));
        let by_name: HashMap<[&str; 2], &ExistingRelation> =
            existing_relations.iter().map(|it| ([&*it.schema, &it.name], it)).collect();
        let collision = |Traced { subject, .. }: &Traced| {
            let node = subject.built().filter(|node| subject.is_here && node.config.meta["bokashi_replace"] != true)?;
            let existing = by_name.get(&[&*subject.address[1], &subject.address[2]])?;
            let kind = match node.kind() {
                "table" | "incremental" | "seed" | "snapshot" => Some("table".into()),
                kind @ ("view" | "materialized_view" | "dynamic_table") => Some(kind.replace('_', " ")),
                _ => None,
            };
            let other_kind = kind.filter(|kind| *kind != existing.kind).map(|kind| format!(" with a {kind}"));
            let is_dbt_s = existing.is_built_by_dbt.unwrap_or_else(|| is_builder(&existing.owner));
            let why = other_kind
                .or_else(|| (!is_dbt_s).then(|| format!(", which dbt did not build (`{}` owns it)", existing.owner)))?;
            let at_stake = Some(listed(&existing.grantees)).filter(|it| !it.is_empty());
            let at_stake = at_stake.map(|roles| format!(". The grants to {roles} are at stake")).unwrap_or_default();
            let message =
                format!("{} would replace the {} `{}`{why}{at_stake}", named(node), existing.kind, subject.name());
            Some(
                Code::InvalidProject
                    .error(message)
                    .help("rename one of them, or give the node `meta: {bokashi_replace: true}`"),
            )
        };
        let is_missing = |name: &[&str; 2]| !by_name.contains_key(name);
        let pending = pending(self.built_here().into_iter().filter(is_missing).map(|name| name.join(".")));
        self.relations.iter().filter_map(collision).chain(pending).collect()
    }
}
