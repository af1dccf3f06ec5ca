//! Reads a database's grants and masks, and computes the changes that the policy requires.

use std::collections::BTreeMap;

use bokashi_access::{Audit, Change, Model, Observed, Path, Plan, State, Trust};
use bokashi_connector::live::{CheckMasks, Snapshot, View};
use bokashi_connector::load::masks_of_loads;
use bokashi_dbt::package::ClassSnapshot;
use bokashi_dbt::{ClassifyScope, Graph};
use bokashi_policy::{Code, Problem, Severity, Tier};

use super::Site;
use crate::{Problems, Stopped};
use bokashi_connector::Columns;

pub struct AccessPlan<'s> {
    pub snapshot: Box<dyn Snapshot + 's>,
    pub model: Model<'s>,
    pub observed: Observed,
    pub wanted: State,
    pub changes: Vec<Change>,
    /// Whether those are all that the policy asks for.
    pub(super) is_whole: bool,
    views: BTreeMap<Path, View>,
    /// What the plan has to leave. It holds only if nothing else is wrong.
    pub(super) leftovers: Vec<Problem>,
    has_all_objects: bool,
}

impl<'s> AccessPlan<'s> {
    pub(super) fn read(site: &'s Site, problems: &mut Problems) -> Result<AccessPlan<'s>, Stopped> {
        let mut plan = AccessPlan::draft(site, true, problems)?;
        problems.stop_on_error()?;
        problems.extend(std::mem::take(&mut plan.leftovers));
        problems.stop_on_error()?;
        Ok(plan)
    }

    /// Goes on past errors, after which its changes must not be made as they are.
    pub(super) fn draft(site: &'s Site, uses_dbt: bool, problems: &mut Problems) -> Result<AccessPlan<'s>, Stopped> {
        let (classifier, mut graph) = (Some(&site.classifier).filter(|_| uses_dbt), None);
        let read = site.live.read(&mut |inventory| {
            graph = classifier.and_then(|it| {
                it.annotate(&mut inventory.catalog, Some(&inventory.database), ClassifyScope::Stored, problems)
            });
            inventory.dbt = graph.as_ref().map(|graph| graph.builds(site.policy));
        });
        let (snapshot, inventory, observed) = problems.require(read)?;
        let (mut model, found) = problems.require(Model::of(site.policy, site.setting.clone(), inventory))?;
        problems.extend(found);
        model.load_masks = masks_of_loads(&model, &*snapshot);
        problems.extend(graph.iter().flat_map(|graph| dbt_warnings(graph, &model)));
        problems.extend(doubt_of_copy(&model, &observed, snapshot.copied_at(&model).as_deref()));
        problems.extend(opened_too_soon(&model, &observed));

        let mut views = BTreeMap::new();
        for (relation, path) in (0..model.classes.len()).filter_map(|it| Some((it, model.view_of(it)?))) {
            let expressions =
                |tier| columns(&model, relation, tier).resolve(problems, |it| snapshot.expressions(relation, &it));
            let by_tier: Vec<_> = model.tiers().into_iter().map(expressions).collect();
            if let Some(by_tier) = by_tier.into_iter().collect::<Option<Vec<_>>>() {
                let view = snapshot.view(&model, &observed, (relation, &path), &by_tier);
                views.insert(path, view);
            }
        }
        let masks = views.iter().map(|(path, view)| (path.clone(), view.masking.clone())).collect();
        let mut wanted = model.wanted(masks, &observed.key);
        if let (Some(graph), Some(old), Some(new)) = (&graph, &observed.state.record.dbt, &wanted.record.dbt) {
            problems.extend(graph.older_than_tags(&new.retagged_since(old), &model.inventory.catalog));
        }
        let mut resolve = |relation, tier, fitting: CheckMasks| {
            columns(&model, relation, tier).resolve(problems, |it| fitting(&it).map(|()| it))
        };
        let found = snapshot.define_objects(&model, &observed, &mut wanted, &mut resolve);
        let has_all_objects = !found.iter().any(Problem::is_error);
        problems.extend(found);
        problems.extend(model.conflicts(&wanted, &observed));
        let Plan { changes, warnings: leftovers } = Plan::between(&model, &wanted, &observed);
        Ok(AccessPlan { snapshot, model, observed, wanted, changes, is_whole: true, views, leftovers, has_all_objects })
    }

    pub(super) fn limited_to(self, changes: Vec<Change>) -> AccessPlan<'s> {
        AccessPlan { changes, is_whole: false, ..self }
    }

    pub fn statements(&self) -> Result<Vec<String>, Problem> {
        self.snapshot.statements(&self.changes, &self.views, &self.observed)
    }

    /// Why `apply` must refuse the changes.
    pub fn obstacles(&self) -> Vec<Problem> {
        self.obstacles_to(&self.changes).into_iter().chain(self.model.unproved_copy()).collect()
    }

    pub(super) fn obstacles_to(&self, changes: &[Change]) -> Vec<Problem> {
        self.snapshot.obstacles(changes, &self.views, &self.observed)
    }

    pub(super) fn trust(&self, site: &Site, spares_misspelt: bool) -> Trust {
        Trust { spares_misspelt, awaits_migration: site.awaits_migration, knows_operators: self.has_all_objects }
    }

    /// Whether the target says `holds` of a database that has live masks.
    pub(super) fn mistaken_for_copy(&self) -> Option<Problem> {
        let is_unrecorded = self.model.is_masked_copy() && self.snapshot.copied_at(&self.model).is_none();
        doubt_of_copy(&self.model, &self.observed, None).filter(|_| is_unrecorded)
    }

    pub fn audit(&self) -> Audit {
        Audit::of(&self.model, &self.wanted, &self.observed)
    }
}

pub fn columns<'m>(model: &'m Model, relation: usize, tier: Tier) -> Columns<'m> {
    Columns {
        policy: model.policy,
        is_file: false,
        place: model.inventory.relations[relation].path.to_string(),
        names: &model.inventory.catalog.tables[relation].columns,
        classes: &model.classes[relation],
        tier,
    }
}

/// A model's first masked view has no earlier masks to be compared with, and its rows may be older than the manifest.
fn opened_too_soon(model: &Model, observed: &Observed) -> Option<Problem> {
    let is_first = |table| model.view_of(table).is_some_and(|view| !observed.state.masks.contains_key(&view));
    let names = model.inventory.catalog.weakened(model.policy, &model.classes, is_first)?;
    Some(
        Code::Widening
            .error(format!("roles would see more of {names} than dbt last built them for"))
            .help(bokashi_dbt::REBUILD_FIRST),
    )
}

/// Where the target's `holds` and what `copy` recorded do not agree.
fn doubt_of_copy(model: &Model, observed: &Observed, copied_at: Option<&str>) -> Option<Problem> {
    let held = model.setting.holds.filter(|_| model.is_masked_copy());
    let is_masked = observed.state.masks.values().any(|it| !it.masks.is_empty())
        || observed.state.guarded().next().is_some()
        || observed.covered.values().flat_map(BTreeMap::values).any(|is_own| *is_own);
    match (held, copied_at) {
        (Some(held), Some(copied)) if model.policy.tier(copied).is_ok_and(|copied| copied < held) => {
            let held = model.policy.tier_name(held);
            let problem = format!("the target says `holds: {held}`, but this database was copied at tier `{copied}`");
            Some(Code::TierMismatch.error(problem).help("copy it again, or correct `holds`"))
        }
        (Some(_), None) if is_masked => Some(
            Code::TierMismatch
                .error("the target says `holds`, but this database has live masks, and `copy` did not write it")
                .help("check the target's URL: it seems to name the database with the raw data"),
        ),
        (None, Some(copied)) if copied != model.policy.tier_name(Tier::RAW) => Some(
            Code::UnprovenCopy
                .warning(format!("this database is a copy at tier `{copied}`, whose values will be masked again"))
                .help(format!("give its target `holds: {copied}`")),
        ),
        _ => None,
    }
}

/// What the next `dbt build` will run into.
fn dbt_warnings(graph: &Graph, model: &Model) -> Vec<Problem> {
    // The package describes the next build, so it is not stale for lacking what earlier rows add.
    let stale = model.classification.as_ref().and_then(|it| {
        let withheld = graph.withheld_for_earlier_rows(&model.inventory.catalog, it);
        withheld.or_else(|| ClassSnapshot::of(graph, model.policy, it).staleness(graph, model.policy))
    });
    let found = graph
        .pending()
        .into_iter()
        .chain(stale)
        .chain(graph.review_settings(model.policy, model.classification.as_ref()));
    found.map(|problem| Problem { severity: Severity::Warning, ..problem }).collect()
}
