//! Decides whether a source's tables are masked already.
//!
//! They pass through only on proof that they are what a copy wrote, with the masks that the policy gives today.
//! Otherwise all of them are masked, so that their joins hold.

use bokashi_mask::Mask;
use bokashi_policy::{Code, Condition, CopySettings, Name, Problem, Tier, listed};

use super::{CopyRequest, RelationPlan};
use crate::{Provenance, Source, Survey};

pub(super) struct Proof<'s> {
    survey: &'s Survey<'s>,
    tables: &'s [usize],
    /// The tier that was asked for.
    tier: Tier,
    /// Why a source that claims to be masked cannot pass for it.
    pub doubt: Option<Problem>,
    /// The tables whose rows were proved.
    pub proven: Vec<usize>,
}

impl<'s> Proof<'s> {
    pub fn of(
        request: &CopyRequest,
        survey: &'s Survey<'s>,
        tables: &'s [usize],
        source: &dyn Source,
    ) -> Result<Proof<'s>, Problem> {
        let mut proof = Proof { survey, tables, tier: request.tier, doubt: None, proven: Vec::new() };
        let mut recorded = tables.iter().flat_map(|&table| &survey.infos[table].provenance);
        if request.is_said_to_be_masked || recorded.any(|it| it.tier != survey.policy.tier_name(Tier::RAW)) {
            proof.examine(source)?;
        }
        Ok(proof)
    }

    fn examine(&mut self, source: &dyn Source) -> Result<(), Problem> {
        let survey = self.survey;
        let (mut unproven, mut outdated, mut recorded) = (Vec::new(), Vec::new(), Vec::new());
        for &table in self.tables.iter().filter(|&&table| survey.catalog.tables[table].is_read) {
            let tier = self.recorded_tier(table);
            let mut masks = self.masks(table, tier.unwrap_or(self.tier)).peekable();
            match survey.infos[table].provenance.as_ref().zip(tier) {
                _ if masks.peek().is_none() => {}
                None => unproven.push(table),
                Some((it, _)) if it.masks.is_some() && !masks.all(|(name, mask)| it.has_mask(name.as_str(), mask)) => {
                    outdated.push(table);
                }
                Some((_, tier)) => recorded.push((table, tier)),
            }
        }
        // The proof reads rows, so it comes last, and ends at the first failure.
        for &(table, tier) in &recorded {
            let column_masks = || survey.columns(table, tier).column_masks(&mut Vec::new());
            if unproven.is_empty() && outdated.is_empty() && !source.is_unchanged(table, &column_masks())? {
                unproven.push(table);
            }
        }
        let names = |tables: &[usize]| listed(tables.iter().map(|&table| &survey.catalog.tables[table].name));
        let cause = match () {
            () if !unproven.is_empty() => format!("nothing proves that a copy wrote all of {}", names(&unproven)),
            () if !outdated.is_empty() => format!("the masks of {} have changed since it was made", names(&outdated)),
            () => {
                self.proven = recorded.into_iter().map(|(table, _)| table).collect();
                return Ok(());
            }
        };
        let warning = Code::UnprovenCopy.warning(format!("the source is masked again, every table alike: {cause}"));
        self.doubt = Some(warning.help("copy from the raw data, if the result must join with other copies"));
        Ok(())
    }

    /// What is left to do to any relation of the catalog. It comes without masks, and as not read.
    pub fn masking<'p>(
        &self,
        relation: usize,
        source: &dyn Source,
        settings: &'p CopySettings,
    ) -> Result<RelationPlan<'p>, Problem> {
        let (table, policy) = (self.survey.whole(relation), self.survey.policy);
        let (held, described) = (self.held(table), &self.survey.catalog.tables[table]);
        // Masks on masks would give values that join with no other copy at that tier.
        let is_weaker =
            |held: &Tier| *held < self.tier && described.is_read && self.masks(table, *held).next().is_some();
        if let Some(held) = held.filter(is_weaker) {
            let [held, wanted] = [held, self.tier].map(|tier| policy.tier_name(tier));
            let message =
                format!("the source is a `{held}` copy and is never masked again, so it cannot give `{wanted}`");
            return Err(Code::TierMismatch
                .error(message)
                .help(format!("copy from the raw data, or pass `--tier {held}`")));
        }
        let result = self.result(table);
        let masks = self.masks(table, result).map(|(name, mask)| (name.as_str(), mask));
        let conditions = settings.conditions_for(&self.survey.catalog.tables[relation].name);
        Ok(RelationPlan {
            is_read: false,
            applied: if held == Some(result) { Tier::RAW } else { self.tier },
            result,
            column_masks: Vec::new(),
            filter: None,
            sql_filter: None,
            provenance: Provenance::new(policy.tier_name(result), masks, &conditions),
            conditions: self.remaining(table, source, conditions)?,
        })
    }

    /// The most revealing among the tables of the copy.
    pub fn resulting_tier(&self) -> Tier {
        let read = self.tables.iter().filter(|&&table| self.survey.catalog.tables[table].is_read);
        read.map(|&table| self.result(table)).min().unwrap_or(self.tier)
    }

    fn result(&self, table: usize) -> Tier {
        self.held(table).map_or(self.tier, |held| held.max(self.tier))
    }

    /// The tier to which the table is known to be masked.
    fn held(&self, table: usize) -> Option<Tier> {
        self.recorded_tier(table).filter(|_| self.doubt.is_none() && self.tables.binary_search(&table).is_ok())
    }

    fn recorded_tier(&self, table: usize) -> Option<Tier> {
        self.survey.policy.tier(&self.survey.infos[table].provenance.as_ref()?.tier).ok().filter(|it| *it != Tier::RAW)
    }

    /// Of the stored columns that the tier does not keep.
    fn masks(&self, table: usize, tier: Tier) -> impl Iterator<Item = (&'s Name, &'s Mask)> + use<'s> {
        let Survey { policy, catalog, classification, .. } = self.survey;
        let described = &catalog.tables[table];
        let all = classification.classes[table].iter().map(move |class| policy.mask_for(*class, tier)).enumerate();
        all.filter(|(at, mask)| **mask != Mask::Keep && !described.computed.contains(at))
            .map(|(at, mask)| (&described.columns[at], mask))
    }

    /// The conditions that are still to be applied. One on a masked column would pick the wrong rows.
    fn remaining<'c>(
        &self,
        table: usize,
        source: &dyn Source,
        mut conditions: Vec<Condition<'c>>,
    ) -> Result<Vec<Condition<'c>>, Problem> {
        let recorded = self.survey.infos[table].provenance.as_ref();
        let Some(recorded) = recorded.filter(|_| self.survey.catalog.tables[table].is_read) else {
            return Ok(conditions);
        };
        // A table without masks proves nothing by itself, and may have been given other rows since.
        let was_applied = |(_, sql): &Condition| self.held(table).is_some() && recorded.has_condition(sql);
        if conditions.iter().any(was_applied) && (self.proven.contains(&table) || source.is_unchanged(table, &[])?) {
            conditions.retain(|condition| !was_applied(condition));
        }
        for (pattern, sql) in &conditions {
            let masked = self.tables.iter().filter_map(|&table| Some(self.masks(table, self.recorded_tier(table)?)));
            if let Some((column, _)) = masked.flatten().find(|(column, _)| mentions(sql, column)) {
                let problem =
                    Code::TierMismatch.error(format!("this condition reads `{column}`, which the source holds masked"));
                return Err(problem.at(&pattern.span).help("copy from the raw data, or use only clear columns"));
            }
        }
        Ok(conditions)
    }
}

fn mentions(sql: &str, column: &Name) -> bool {
    let (sql, is_word) = (Name::new(sql), |c: char| c.is_alphanumeric() || c == '_');
    let (sql, column) = (sql.folded(), column.folded());
    sql.match_indices(column)
        .any(|(at, _)| !sql[..at].ends_with(is_word) && !sql[at + column.len()..].starts_with(is_word))
}
