//! The tagged columns whose values are looked for, and who may see those anyway.

use std::collections::{BTreeSet, HashMap};

use bokashi_access::{Kind, Model, Object, Observed};
use bokashi_connector::prober::Asker;
use bokashi_mask::Mask;
use bokashi_policy::{Class, ColumnId, Origin, Tier};
use bokashi_scan::kind_named;

use super::reading::Wanted;
use crate::live::verify::readers::Reader;
use bokashi_scan::Nature;

pub struct Sources<'a> {
    model: &'a Model<'a>,
    observed: &'a Observed,
    /// In the catalog's order.
    pub columns: Vec<ColumnId>,
    /// For each: itself, and the columns whose values it holds.
    originals: Vec<BTreeSet<ColumnId>>,
}

impl<'a> Sources<'a> {
    pub fn of(model: &'a Model<'a>, observed: &'a Observed) -> Sources<'a> {
        let (catalog, mut columns) = (&model.inventory.catalog, Vec::new());
        for (table, classes) in model.classes.iter().enumerate() {
            for (column, class) in classes.iter().enumerate() {
                let (id, kind) = (ColumnId { table, column }, model.inventory.relations[table].kind);
                // Other views only repeat what tables hold.
                let is_own = || model.classification.as_ref().is_some_and(|it| it.own.contains(&id));
                let is_source = kind == Kind::Table
                    || (kind == Kind::View
                        && model.schemas.contains(&model.inventory.relations[table].path.schema)
                        && is_own());
                columns.extend((matches!(class, Class::Tagged(_)) && is_source).then_some(id));
            }
        }
        let origins: HashMap<ColumnId, &Origin> =
            catalog.derivations.iter().map(|(id, origin)| (*id, origin)).collect();
        let originals = |id: &ColumnId| {
            let (mut found, mut pending) = (BTreeSet::from([*id]), vec![*id]);
            while let Some(next) = pending.pop() {
                let kept =
                    origins.get(&next).into_iter().flat_map(|it| &it.sources).filter(|(_, way)| way.keeps_value());
                pending.extend(kept.map(|(source, _)| *source).filter(|source| found.insert(*source)));
            }
            found
        };
        Sources { model, observed, originals: columns.iter().map(originals).collect(), columns }
    }

    pub fn nature(&self, id: ColumnId) -> Nature {
        let (policy, class) = (self.model.policy, self.model.classes[id.table][id.column]);
        let column = self.model.inventory.catalog.tables[id.table].columns[id.column].as_str();
        Nature {
            holds_names: policy
                .label(class)
                .into_iter()
                .chain([column])
                .any(|it| kind_named(it) == Some(bokashi_scan::Kind::Name)),
            is_faked: policy
                .masked_tiers()
                .any(|tier| matches!(policy.mask_for(class, tier), Mask::Fake { .. } | Mask::Template(_))),
        }
    }

    /// For each source, whether the reader may see its values there or in a copy. The audit says who must not be an owner.
    pub fn open_to(&self, reader: &Reader) -> Vec<bool> {
        let is_open = |id: &ColumnId| {
            let tier = self.model.tier_of_column(&reader.roles, id.table, id.column).map(|(tier, _)| tier);
            let owner =
                self.observed.owners.get(&Object::Relation(self.model.inventory.relations[id.table].path.clone()));
            // A tag that masks nothing marks a column that is not personal.
            *self.model.mask(id.table, id.column, tier.or(Some(self.model.policy.last_tier()))) == Mask::Keep
                || (!self.model.is_masked_in_place(id.table)
                    && owner.is_some_and(|it| reader.held.contains(it.as_str())))
        };
        let open = self.columns.iter().zip(&self.originals).filter(|(id, _)| is_open(id)).flat_map(|(_, all)| all);
        let open = BTreeSet::from_iter(open);
        self.originals.iter().map(|all| all.iter().any(|id| open.contains(id))).collect()
    }

    /// One for each relation, to be read raw.
    pub fn wanted(&self, operator: &Reader, readers: &'a [Reader<'a>]) -> Vec<Wanted<'a>> {
        let wanted = |columns: &[ColumnId]| {
            let (relation, path) = (columns[0].table, &self.model.inventory.relations[columns[0].table].path);
            let is_raw =
                |it: &Reader| self.model.tier_on(&it.roles, relation).is_some_and(|(tier, _)| tier == Tier::RAW);
            let is_bound = self.model.is_masked_in_place(relation) && !self.model.setting.platform.has_rules_file;
            let itself = (!is_bound || is_raw(operator)).then_some(None);
            let others = readers
                .iter()
                .filter(|it| it.role.is_some_and(|role| self.model.can_read(role, relation)) && is_raw(it));
            let askers = itself.into_iter().chain(others.map(|it| it.asker).filter(Option::<Asker>::is_some));
            Wanted {
                relation,
                columns: columns.iter().map(|id| id.column).collect(),
                ways: askers.map(|it| (it, path)).collect(),
            }
        };
        self.columns.chunk_by(|one, next| one.table == next.table).map(wanted).collect()
    }
}
