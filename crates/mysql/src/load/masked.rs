//! Finds the staged values and rows that are masks of stored ones. The masks run here, so the key stays out of the server.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use bokashi_access::MaskedColumn;
use bokashi_connector::load::masks::BLANK;
use bokashi_connector::load::{MOST_FLAWS, StagedFlaw};
use bokashi_connector::rows::{Batch, SMALL_BATCH_BYTES, row_count};
use bokashi_connector::{ColumnMask, joined, key};
use bokashi_mask::{CellMasker, Cells, Mask};
use bokashi_policy::{Pattern, Problem, positions_of};
use regex::Regex;

use super::merge::{Merge, cell};
use crate::catalog::{Column, Table};
use crate::masking::{self, Unreadable};

/// One tier's mask of one staged column.
struct Masking<'a> {
    described: &'a MaskedColumn,
    how: ColumnMask,
    masker: CellMasker,
}

/// By staged column.
type Tier<'a> = Vec<Option<Masking<'a>>>;

/// The same however an export spelt NULL.
fn spelt(cell: Option<&str>) -> &str {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(BLANK).ok());
    cell.filter(|text| text.len() > 6 || !PATTERN.as_ref().is_some_and(|it| it.is_match(text))).unwrap_or_default()
}

/// Among how many values a mask's results scatter.
fn spread(mask: &Mask, masked: &str) -> f64 {
    let of_digits = |digits: u32| 16f64.powi(digits.min(12).cast_signed());
    match mask {
        Mask::Hash { length, .. } | Mask::Digest { length, .. } => of_digits(*length),
        Mask::Permute if masked.parse::<i16>().is_ok() => 32_768.0,
        Mask::Permute => 2_147_450_880.0,
        Mask::Fake { .. } | Mask::Template(_) => mask.token_digits().map_or(10_000.0, of_digits),
        _ => 1.0,
    }
}

impl Merge<'_> {
    pub fn masked_rows(&self) -> Result<Vec<StagedFlaw>, Problem> {
        let Some(table) = self.loader.table().filter(|_| !self.loader.masks.0.is_empty()) else {
            return Ok(Vec::new());
        };
        let key = self.loader.key.clone().map_or_else(key::drawn, Ok)?;
        let masking = |tier: &'_ BTreeMap<String, MaskedColumn>, column: &Column| {
            let (mask, names) = (&tier.get(&column.name).filter(|it| !it.is_opaque)?.mask, table.names());
            let mask = bokashi_policy::mask_among(mask, &names);
            let by = mask.by().map_or(Some(None), |by| Pattern::parse(by).ok()?.find(&names).map(Some))?;
            let tested = if let Mask::When { condition, .. } = mask {
                positions_of(condition, &names).ok()?
            } else {
                Vec::new()
            };
            let how = ColumnMask { by, tested, ..ColumnMask::plain(mask.clone(), true) };
            Some((masking::masker(column, mask, &key).ok()?, how))
        };
        let tiers: Vec<Tier> = Vec::from_iter(self.loader.masks.0.iter().map(|tier| {
            let each = self.columns.iter().map(|column| {
                let (masker, how) = masking(tier, column)?;
                Some(Masking { described: tier.get(&column.name)?, how, masker })
            });
            each.collect()
        }));
        // A zoned time's cell says UTC.
        self.loader.session.execute("set time_zone = '+00:00'")?;
        let mut flaws = Vec::new();
        for tier in &tiers {
            flaws = if flaws.is_empty() { self.twins(table, tier)? } else { flaws };
        }
        flaws = if flaws.is_empty() { self.masked_values(table, &tiers)? } else { flaws };
        self.loader.session.execute("set time_zone = default")?;
        Ok(flaws)
    }

    /// Hands over the numbers and the cells of some rows of `given`, if `from` has those, and all the cells of `kept`.
    fn read(
        &self,
        sides: (bool, Option<&Table>),
        from: &str,
        mut take: impl FnMut(&[u64], Batch, Batch),
    ) -> Result<(), Problem> {
        let (given, kept) = (if sides.0 { self.columns } else { &[] }, sides.1.map_or(&[][..], |it| &it.columns));
        let cells = joined(given.iter().map(|it| cell("given", it)).chain(kept.iter().map(|it| cell("kept", it))));
        let query = format!("select {}, {cells} from {from}", if sides.0 { "given.bokashi_row" } else { "0" });
        let streamed = self.loader.session.stream(&query, SMALL_BATCH_BYTES, |values| {
            let numbers = Column::default().cells(&values[0]);
            let mut all =
                Batch::from_iter(given.iter().chain(kept).zip(&values[1..]).map(|(column, it)| column.cells(it)));
            let kept = all.split_off(given.len());
            take(&Vec::from_iter(numbers.iter().map(|it| it.and_then(|it| it.parse().ok()).unwrap_or(0))), all, kept);
            Ok(())
        });
        Ok(streamed?)
    }

    fn stored<'b>(&self, table: &Table, kept: &'b Batch, at: usize) -> &'b Cells {
        &kept[table.position(&self.columns[at].name).unwrap_or(0)]
    }

    /// `None` if the column is clear at this tier, or its mask cannot read it.
    fn masked(&self, table: &Table, kept: &Batch, (at, tier): (usize, &Tier)) -> Option<Cells> {
        let Masking { how, masker, .. } = tier[at].as_ref()?;
        let by = how.by_cells(how.inputs().into_iter().map(|it| kept[it].iter().collect()).collect(), row_count(kept));
        masking::mask_cells((&self.columns[at], &how.mask, masker), self.stored(table, kept, at), &by, Unreadable::Null)
            .ok()
    }

    fn masked_values(&self, table: &Table, tiers: &[Tier]) -> Result<Vec<StagedFlaw>, Problem> {
        let (Some((pairs, differs)), mut found) = (self.changed_rows(), BTreeMap::new()) else { return Ok(Vec::new()) };
        self.read((true, Some(table)), &format!("{pairs} where {differs}"), |numbers, given, kept| {
            for at in (0..given.len()).filter(|at| !self.key.contains(at)) {
                let column = &self.columns[at].name;
                let mut described = self.loader.masks.0.iter().filter_map(|tier| tier.get(column));
                let is_opaque = described.any(|it| it.is_opaque && !it.is_allowed);
                let checked = tiers.iter().filter(|tier| tier[at].as_ref().is_some_and(|it| !it.described.is_allowed));
                let masks = Vec::from_iter(checked.filter_map(|tier| self.masked(table, &kept, (at, tier))));
                for (row, number) in numbers.iter().enumerate() {
                    let [new, old] = [&given[at], self.stored(table, &kept, at)].map(|it| spelt(it.get(row)));
                    let is_masked = (is_opaque && !old.is_empty()) || masks.iter().any(|it| spelt(it.get(row)) == new);
                    if new != old && is_masked && found.len() <= MOST_FLAWS {
                        found.insert((*number, at), StagedFlaw::Masked { row: *number, column: column.clone() });
                    }
                }
            }
        })?;
        Ok(found.into_values().collect())
    }

    /// A masked key finds no row, or another person's. A raw key can equal a masked one by chance, so this weighs the
    /// matches as `load::masks::twins` does in SQL.
    fn twins(&self, table: &Table, tier: &Tier) -> Result<Vec<StagedFlaw>, Problem> {
        let all = Vec::from_iter(0..self.columns.len());
        let key = if self.key.is_empty() { &all } else { &self.key };
        if key.iter().filter_map(|&at| tier[at].as_ref()).all(|it| it.described.is_allowed) {
            return Ok(Vec::new());
        }
        let digest = |batch: &[&Cells], columns: &[usize], row: usize| {
            bokashi_connector::sample::digest_of(&bokashi_connector::digest(&joined(
                columns.iter().map(|&at| spelt(batch[at].get(row))),
            )))
        };
        // By the digest of its key, each row that would add or change something, with the digest of all of it.
        let mut strays = HashMap::new();
        let changed = self.changed_rows().map(|(pairs, differs)| format!("{pairs} where {differs}"));
        for from in [self.new_rows()].into_iter().chain(changed) {
            self.read((true, None), &from, |numbers, given, _| {
                let given = Vec::from_iter(&given);
                strays.extend(
                    numbers
                        .iter()
                        .enumerate()
                        .map(|(row, it)| (digest(&given, key, row), (*it, digest(&given, &all, row)))),
                );
            })?;
        }
        if strays.is_empty() {
            return Ok(Vec::new());
        }
        let (mut twins, mut stored) = (BTreeMap::new(), 0.0);
        self.read((false, Some(table)), &format!("{} as kept", self.table()), |_, _, kept| {
            let raw = Vec::from_iter(all.iter().map(|&at| self.stored(table, &kept, at)));
            let masked = Vec::from_iter(all.iter().map(|&at| self.masked(table, &kept, (at, tier))));
            let shown = Vec::from_iter(masked.iter().zip(&raw).map(|(masked, raw)| masked.as_ref().unwrap_or(raw)));
            for row in 0..row_count(&kept) {
                stored += 1.0;
                let masked_key = digest(&shown, key, row);
                if let Some((number, whole)) = strays.get(&masked_key).filter(|_| masked_key != digest(&raw, key, row))
                {
                    let spreads = key
                        .iter()
                        .filter_map(|&at| Some(spread(&tier[at].as_ref()?.how.mask, spelt(shown[at].get(row)))));
                    twins.insert(*number, (spreads.fold(1.0, f64::max), *whole == digest(&shown, &all, row)));
                }
            }
        })?;
        let (sent, whole) = (strays.len() as f64, twins.values().filter(|(_, is_whole)| *is_whole).count());
        let mut hits = HashMap::<u64, f64>::new();
        twins.values().for_each(|(spread, _)| *hits.entry(spread.to_bits()).or_default() += 1.0);
        let is_beyond_chance = |spread: f64| {
            let hits = hits[&spread.to_bits()];
            3 * whole >= 2 * strays.len() || hits * (hits * spread / (std::f64::consts::E * sent * stored)).ln() > 8.0
        };
        let certain = twins.iter().filter(|(_, (spread, _))| is_beyond_chance(*spread));
        Ok(certain.take(MOST_FLAWS + 1).map(|(&row, _)| StagedFlaw::Twin { row }).collect())
    }
}
