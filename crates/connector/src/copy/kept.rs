//! An earlier copy's tables that stay beside this one. They must show no more than this copy would.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use bokashi_mask::Mask;
use bokashi_policy::{Catalog, Class, Code, Name, Problem, Table, TableName, Tier, classify, listed};

use super::CopyPlan;
use crate::Provenance;

#[derive(Clone)]
pub struct KeptTable {
    /// Its place, for messages.
    pub label: String,
    pub name: TableName,
    /// Those that it stores.
    pub columns: Vec<Name>,
    pub provenance: Provenance,
}

impl KeptTable {
    /// A database's table, which has its source's name but perhaps another schema.
    pub fn named<'a>(
        label: String,
        table: &str,
        columns: impl Iterator<Item = &'a String>,
        provenance: Provenance,
    ) -> KeptTable {
        let name = TableName { database: None, schema: None, table: Name::new(table), aliases: Vec::new() };
        KeptTable { label, name, columns: columns.map(Name::new).collect(), provenance }
    }
}

impl CopyPlan<'_> {
    /// Refuses to leave a table that was copied before the policy came to hide more of it.
    pub(super) fn check_kept(&self, kept: &[KeptTable]) -> Result<(), Problem> {
        if kept.is_empty() {
            return Ok(());
        }
        self.check_abandoned(kept)?;
        let (policy, tables) = (self.target.policy, &self.survey.catalog.tables);
        let mut by_name = HashMap::<_, Vec<usize>>::new();
        tables.iter().enumerate().for_each(|(at, it)| by_name.entry(it.name.table.folded()).or_default().push(at));
        let origins = Vec::from_iter(kept.iter().map(|kept| {
            let namesakes = by_name.get(kept.name.table.folded()).cloned().unwrap_or_default();
            let schema = |name: &TableName| name.schema.as_ref().map(|it| it.folded().to_owned());
            let closest = namesakes.iter().copied().filter(|&at| schema(&tables[at].name) == schema(&kept.name));
            Some(Vec::from_iter(closest)).filter(|it| !it.is_empty()).unwrap_or(namesakes)
        }));
        // The source may not have the table any more, or may not have opened it.
        let as_kept = kept.iter().zip(&origins).map(|(kept, origins)| Table {
            name: origins.first().map_or(&kept.name, |&at| &tables[at].name).clone(),
            columns: kept.columns.clone(),
            computed: Vec::new(),
            is_read: false,
        });
        let known = tables.iter().filter(|it| !it.columns.is_empty()).cloned();
        let by_rules = classify(policy, &Catalog { tables: as_kept.chain(known).collect(), ..Catalog::default() });
        let masked_here = self.tables.iter().flat_map(|&it| self.relations[it].provenance.masked_columns());
        let masked_here = HashSet::<String>::from_iter(masked_here.map(|it| Name::new(it).folded().into()));

        let classes_here = Vec::from_iter(self.tables.iter().flat_map(|&table| self.classes(table)));

        let (mut outdated, mut unrecorded, mut unjoinable) = (Vec::new(), Vec::new(), Vec::new());
        for ((kept, origins), classes) in kept.iter().zip(&origins).zip(&by_rules.classes) {
            let Provenance { tier, masks, conditions, circumstances } = &kept.provenance;
            // Format 1 recorded no masks, so it vouches for none.
            let outdated = if masks.is_some() { &mut outdated } else { &mut unrecorded };
            let tier = policy.tier(tier).unwrap_or(self.target.tier);
            let recorded = kept.provenance.renamed(|it| Name::new(it).folded().into());
            let classes = Vec::from_iter(kept.columns.iter().zip(classes).map(|(column, &by_rule)| {
                let in_source = origins.iter().filter_map(|&table| {
                    let at = tables[table].columns.iter().position(|it| it.folded() == column.folded())?;
                    Some(self.classes(table)[at])
                });
                in_source.max_by_key(|it| it.is_personal()).unwrap_or(by_rule)
            }));
            let shows_more = |&(column, &class): &(&Name, &Class)| {
                let (name, wanted) = (column.folded(), policy.mask_for(class, tier));
                match class {
                    _ if *wanted == Mask::Keep || recorded.has_mask(name, &Mask::Nullify) => false,
                    // It may belong to another policy, or be the former name of a table that is masked here.
                    Class::Unclassified => masked_here.contains(name) && recorded.masked_columns().all(|it| it != name),
                    _ => !recorded.has_mask(name, wanted),
                }
            };
            let columns = kept.columns.iter().zip(&classes).filter(shows_more);
            outdated.extend(columns.map(|(column, _)| format!("{} ({column})", kept.label)));
            let lacks_subset =
                |&table: &usize| self.relations[table].provenance.conditions.iter().any(|it| !conditions.contains(it));
            if self.target.tier != Tier::RAW && !origins.is_empty() && origins.iter().all(lacks_subset) {
                outdated.push(format!("{} (its subset)", kept.label));
            }
            if circumstances.min_group < self.circumstances.min_group {
                outdated.push(format!("{} (min_group)", kept.label));
            }
            let keys = circumstances.key.as_ref().zip(self.circumstances.key.as_ref());
            let is_shared = |class: &Class| policy.mask_for(*class, tier).is_keyed() && classes_here.contains(&class);
            if keys.is_some_and(|(earlier, own)| earlier != own) && classes.iter().any(is_shared) {
                unjoinable.push(&kept.label);
            }
        }
        let help = "copy those tables again in this run, or remove them";
        refuse(&outdated, "the policy has changed for them", help)?;
        refuse(&unrecorded, "did not record whether it applied the policy's present rules to them", help)?;
        let help = "use the same BOKASHI_PEPPER for every run, or copy those tables again in this one";
        refuse(&unjoinable, "masked them with another key, so they would not join with the new tables", help)
    }

    /// A named copy is all that its entry says, so a table that has left the entry must not go out with it.
    fn check_abandoned(&self, kept: &[KeptTable]) -> Result<(), Problem> {
        let Some(name) = &self.circumstances.copy else { return Ok(()) };
        let own = kept.iter().filter(|it| it.provenance.circumstances.copy.as_ref() == Some(name));
        let cause = format!("the copy `{name}` no longer includes them");
        refuse(&Vec::from_iter(own.map(|it| &it.label)), &cause, "remove them, or add them to its `only`")
    }
}

fn refuse(tables: &[impl Display], cause: &str, help: &str) -> Result<(), Problem> {
    let message = format!("an earlier copy left these, and {cause}: {}", listed(tables));
    if tables.is_empty() { Ok(()) } else { Err(Code::TierMismatch.error(message).help(help)) }
}
