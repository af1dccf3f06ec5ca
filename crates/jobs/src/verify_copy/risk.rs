//! Who can still be singled out in a copy, by the quasi-identifiers that it leaves.

use std::collections::HashMap;
use std::sync::Mutex;

use bokashi_connector::rows::row_count;
use bokashi_connector::sample::{RowChoice, RowRequest};
use bokashi_connector::{TableKind, locked};
use bokashi_mask::{CellMasker, Decimal, Mask, Unit};
use bokashi_policy::{ColumnId, CopySettings, Problem};
use bokashi_scan::Trait;
use serde::Serialize;

use super::pairs::Pairs;

#[derive(Serialize)]
pub struct Risk {
    pub table: String,
    pub quasi_identifiers: Vec<String>,
    /// Whether the policy names them. Otherwise they are proposed.
    pub named: bool,
    pub rows: u64,
    #[serde(flatten)]
    pub groups: Groups,
    /// The one that would leave the fewest rows singled out, if any helps.
    pub coarsening: Option<Coarsening>,
    pub min_group: Option<u32>,
    /// Whether a group is smaller than that.
    pub fails: bool,
}

/// A group is the rows that share all their quasi-identifiers. NULL is a value like any other.
#[derive(Serialize, Clone, Copy)]
pub struct Groups {
    pub groups: usize,
    pub smallest_group: u64,
    /// The rows that are alone in their group.
    pub singled_out: u64,
}

#[derive(Serialize)]
pub struct Coarsening {
    pub column: String,
    /// As a policy spells it.
    pub mask: &'static str,
    #[serde(flatten)]
    pub groups: Groups,
}

/// Each column's values go by numbers.
#[derive(Default)]
struct Tally {
    values: Vec<HashMap<String, u32>>,
    rows: HashMap<Vec<u32>, u64>,
}

const NULL: u32 = u32::MAX;

impl Groups {
    fn of(rows: &HashMap<Vec<u32>, u64>) -> Groups {
        let singled_out = rows.values().filter(|it| **it == 1).count() as u64;
        Groups { groups: rows.len(), smallest_group: rows.values().copied().min().unwrap_or(0), singled_out }
    }

    fn danger(&self) -> impl Ord + use<> {
        (self.singled_out, std::cmp::Reverse(self.smallest_group))
    }
}

fn number(known: &mut HashMap<String, u32>, cell: Option<&str>) -> u32 {
    let next = known.len() as u32;
    cell.map_or(NULL, |cell| known.get(cell).copied().unwrap_or_else(|| *known.entry(cell.into()).or_insert(next)))
}

/// From the mildest. One that a column's values do not fit, or that merges none of them, is passed over.
fn steps(own: Option<Trait>) -> Vec<(Mask, &'static str)> {
    let partial = |first| Mask::Partial { first, last: 0, with: Mask::PARTIAL_FILLER.into() };
    let mut steps = match own {
        Some(Trait::Address) => vec![(partial(3), "{partial: {first: 3}}"), (partial(1), "{partial: {first: 1}}")],
        _ => vec![(Mask::Truncate(Unit::Year), "{truncate: year}"), (Mask::Bucket(Decimal::whole(10)), "{bucket: 10}")],
    };
    steps.push((Mask::Nullify, "nullify"));
    steps
}

impl Tally {
    /// Whether every cell is NULL, or what `redact` gives.
    fn is_blank(&self) -> bool {
        let is_blank = |cell: &String| {
            cell.starts_with("***") || cell.starts_with("1970-01-01") || cell.parse() == Ok(0.0) || cell == "false"
        };
        self.rows.len() == 1 && self.values.iter().flat_map(HashMap::keys).all(is_blank)
    }

    /// The groups after a mask on one column. `None` if it does not coarsen it.
    fn coarsened(&self, column: usize, masker: &CellMasker) -> Option<Groups> {
        let (cells, numbers): (Vec<_>, Vec<u32>) =
            self.values[column].iter().map(|(cell, it)| (Some(&**cell), it)).unzip();
        let (masked, mut merged, mut images) =
            (masker.mask(&cells, &[]).ok()?, HashMap::new(), vec![NULL; cells.len()]);
        numbers.iter().zip(masked.iter()).for_each(|(&own, cell)| images[own as usize] = number(&mut merged, cell));
        let mut rows = HashMap::new();
        for (cells, count) in &self.rows {
            let mut cells = cells.clone();
            cells[column] = images.get(cells[column] as usize).copied().unwrap_or(NULL);
            *rows.entry(cells).or_default() += count;
        }
        (merged.len() < cells.len()).then(|| Groups::of(&rows))
    }
}

/// For each of the copy's tables of people.
pub fn assess(pairs: &Pairs, settings: &CopySettings) -> Result<Vec<Risk>, Problem> {
    let (mut risks, key) = (Vec::new(), bokashi_connector::key::drawn()?);
    for table in pairs.copy_tables().filter(|&it| pairs.infos[it].kind == TableKind::Table) {
        let Some(origin) = pairs.origins[table].map(|it| pairs.survey.whole(it)) else { continue };
        let chosen = pairs.survey.quasi_identifiers(origin, pairs.tier, settings)?;
        let names = &pairs.catalog.tables[table].columns;
        let origin_of = |column| pairs.origin(ColumnId { table, column }).map(|it| it.column);
        let columns =
            Vec::from_iter((0..names.len()).filter(|&at| origin_of(at).is_some_and(|it| chosen.columns.contains(&it))));
        let tally = Mutex::new(Tally { values: vec![HashMap::new(); columns.len()], ..Tally::default() });
        pairs.copy.read_open(&[RowRequest::new(table, columns.clone(), RowChoice::All)], &|_, batch| {
            let Tally { values, rows } = &mut *locked(&tally);
            for row in 0..row_count(&batch) {
                let cells = values.iter_mut().zip(&batch).map(|(known, cells)| number(known, cells.get(row)));
                *rows.entry(cells.collect()).or_default() += 1;
            }
            Ok(())
        })?;
        let tally = std::mem::take(&mut *locked(&tally));
        let (rows, groups, conventions) =
            (tally.rows.values().sum::<u64>(), Groups::of(&tally.rows), pairs.copy.conventions(table));
        if rows == 0 {
            continue;
        }
        let coarsening = |(at, &column): (usize, &usize)| {
            steps(pairs.survey.trait_of(origin, origin_of(column)?)).into_iter().find_map(|(mask, spelt)| {
                let groups = tally.coarsened(at, &CellMasker::new(&mask, None, &key, conventions).ok()?)?;
                Some(Coarsening { column: names[column].to_string(), mask: spelt, groups })
            })
        };
        let best = columns.iter().enumerate().filter_map(coarsening).min_by_key(|it| it.groups.danger());
        risks.push(Risk {
            table: pairs.survey.catalog.tables[origin].name.to_string(),
            quasi_identifiers: columns.iter().map(|&at| names[at].to_string()).collect(),
            named: chosen.are_named,
            coarsening: best.filter(|it| it.groups.danger() < groups.danger()),
            min_group: settings.min_group,
            // A table with fewer rows than that passes once nothing is left to tell them by.
            fails: settings.min_group.is_some_and(|it| groups.smallest_group < it.into()) && !tally.is_blank(),
            rows,
            groups,
        });
    }
    Ok(risks)
}
