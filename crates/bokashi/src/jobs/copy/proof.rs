//! Decides whether a source's tables are masked already.
//!
//! They pass through only on proof that they are what a copy wrote, with the masks that the policy gives today.
//! Otherwise all of them are masked, so that their joins hold.

use bokashi_engine::Provenance;
use bokashi_mask::Mask;
use bokashi_policy::{Class, Condition, Name, Problem, Table, TableName, Tier, listed};

use super::Job;
use crate::jobs::{Problems, Stopped};

pub(super) struct SourceTable<'a> {
    pub name: &'a TableName,
    /// A condition may name one of these.
    pub partitions: Vec<&'a TableName>,
    pub columns: &'a [Name],
    pub classes: &'a [Class],
    /// The columns that a copy computes afresh, or leaves out.
    pub computed: &'a [usize],
    /// Whether any of its rows are copied.
    pub is_read: bool,
    /// What an earlier copy recorded of it.
    pub provenance: Option<Provenance>,
}

impl<'a> SourceTable<'a> {
    pub fn of(table: &'a Table, classes: &'a [Class], provenance: Option<Provenance>) -> SourceTable<'a> {
        let Table { name, columns, computed, is_read } = table;
        SourceTable { name, partitions: Vec::new(), columns, classes, computed, is_read: *is_read, provenance }
    }
}

/// What a copy has left to do to a table.
pub(super) struct TableMasking<'a> {
    /// The tier whose masks apply: `raw`, which has none, if it is masked already.
    pub applied: Tier,
    /// The tier that its copy holds.
    pub result: Tier,
    pub conditions: Vec<Condition<'a>>,
    /// What to record of its copy.
    pub provenance: Provenance,
}

/// Says whether the table at this position holds only what was recorded, with these masks by column.
pub(super) type Prove<'a> = &'a dyn Fn(usize, &[(usize, &Mask)]) -> Result<bool, Problem>;

impl Job<'_> {
    pub(super) fn plan_masking(
        &self,
        tables: &[SourceTable],
        prove: Prove,
        problems: &mut Problems,
    ) -> Result<Vec<TableMasking<'_>>, Stopped> {
        let doubt = problems.require(self.doubt(tables, prove))?;
        let is_proven = doubt.is_none();
        problems.extend(doubt.filter(|_| self.tier != Tier::RAW));
        let copies = tables.iter().filter(|table| self.recorded_tier(table).is_some());
        let masked = copies.flat_map(|table| self.masks(table, self.tier).map(|(at, _)| &table.columns[at]));
        let masked_columns = Vec::from_iter(masked);
        let planned = tables.iter().map(|table| {
            let held = self.recorded_tier(table).filter(|tier| is_proven && (table.is_read || *tier >= self.tier));
            let result = self.resulting_tier(table, held)?;
            let names = table.partitions.iter().chain([&table.name]);
            let mut all = Vec::from_iter(names.flat_map(|name| self.settings.conditions_for(name)));
            all.sort_by_key(|(pattern, _)| pattern.span.start);
            all.dedup_by_key(|(pattern, _)| pattern.span.start);
            let masks = self.masks(table, result).map(|(at, mask)| (table.columns[at].as_str(), mask));
            Ok(TableMasking {
                applied: if held == Some(result) { Tier::RAW } else { self.tier },
                result,
                provenance: Provenance::new(self.policy.tier_name(result), masks, &all),
                conditions: self.remaining(table, all, held.is_some(), &masked_columns)?,
            })
        });
        problems.require(planned.collect())
    }

    /// The name of the most revealing tier among the tables of the copy.
    pub(super) fn overall_tier<'t>(&self, tables: impl Iterator<Item = &'t TableMasking<'t>>) -> &str {
        self.policy.tier_name(tables.map(|table| table.result).min().unwrap_or(self.tier))
    }

    fn masks<'t>(&'t self, table: &'t SourceTable, tier: Tier) -> impl Iterator<Item = (usize, &'t Mask)> {
        let all = table.classes.iter().map(move |class| self.policy.mask_for(*class, tier)).enumerate();
        all.filter(|(at, mask)| **mask != Mask::Keep && !table.computed.contains(at))
    }

    fn recorded_tier(&self, table: &SourceTable) -> Option<Tier> {
        self.policy.tier(&table.provenance.as_ref()?.tier).ok().filter(|tier| *tier != Tier::RAW)
    }

    /// Why a source that claims to be masked cannot pass for it.
    fn doubt(&self, tables: &[SourceTable], prove: Prove) -> Result<Option<Problem>, Problem> {
        let is_claimed = self.source_holds.is_some_and(|tier| tier != Tier::RAW)
            || tables.iter().flat_map(|table| &table.provenance).any(|it| it.tier != self.policy.tier_name(Tier::RAW));
        let [mut unrecorded, mut outdated, mut recorded] = [(); 3].map(|()| Vec::new());
        for (position, table) in tables.iter().enumerate().filter(|(_, table)| is_claimed && table.is_read) {
            let tier = self.recorded_tier(table);
            let mut masks = self.masks(table, tier.unwrap_or(self.tier)).peekable();
            match table.provenance.as_ref().filter(|_| tier.is_some()) {
                _ if masks.peek().is_none() => {}
                None => unrecorded.push(position),
                Some(it)
                    if it.masks.is_some() && !masks.all(|(at, mask)| it.has_mask(table.columns[at].as_str(), mask)) =>
                {
                    outdated.push(position);
                }
                Some(_) => recorded.push(position),
            }
        }
        // The proof reads rows, so it comes last, and ends at the first failure.
        for position in recorded {
            let table = &tables[position];
            let masks = Vec::from_iter(self.masks(table, self.recorded_tier(table).unwrap_or(self.tier)));
            if unrecorded.is_empty() && outdated.is_empty() && !prove(position, &masks)? {
                unrecorded.push(position);
            }
        }
        let names = |positions: &[usize]| listed(positions.iter().map(|&position| tables[position].name));
        let cause = match () {
            () if !unrecorded.is_empty() => format!("nothing proves that a copy wrote all of {}", names(&unrecorded)),
            () if !outdated.is_empty() => format!("the masks of {} have changed since it was made", names(&outdated)),
            () => return Ok(None),
        };
        let warning = Problem::warning(format!("the source is masked again, every table alike: {cause}"));
        Ok(Some(warning.help("copy from the raw data, if the result must join with other copies")))
    }

    /// Masks on masks would give values that join with no other copy at that tier.
    fn resulting_tier(&self, table: &SourceTable, held: Option<Tier>) -> Result<Tier, Problem> {
        match held {
            Some(held) if held >= self.tier => Ok(held),
            Some(held) if self.masks(table, held).next().is_some() => {
                let [held, wanted] = [held, self.tier].map(|tier| self.policy.tier_name(tier));
                let message =
                    format!("the source is a `{held}` copy and is never masked again, so it cannot give `{wanted}`");
                Err(Problem::error(message).help(format!("copy from the raw data, or pass `--tier {held}`")))
            }
            _ => Ok(self.tier),
        }
    }

    /// The conditions that are still to be applied. One on a masked column would pick the wrong rows.
    fn remaining<'c>(
        &self,
        table: &SourceTable,
        mut conditions: Vec<Condition<'c>>,
        is_proven: bool,
        masked_columns: &[&Name],
    ) -> Result<Vec<Condition<'c>>, Problem> {
        let Some(recorded) = table.provenance.as_ref().filter(|_| table.is_read) else { return Ok(conditions) };
        // Format 1 recorded no conditions, and applied those of its policy.
        let was_applied = |sql: &str| is_proven && (recorded.has_condition(sql) || recorded.masks.is_none());
        conditions.retain(|(_, sql)| !was_applied(sql));
        for (pattern, sql) in &conditions {
            if let Some(column) = masked_columns.iter().find(|column| mentions(sql, column)) {
                let problem = Problem::error(format!("this condition reads `{column}`, which the source holds masked"));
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
