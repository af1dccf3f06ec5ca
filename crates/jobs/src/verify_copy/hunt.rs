//! The three passes over the rows.

use std::cell::{LazyCell, OnceCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bokashi_connector::rows::row_count;
use bokashi_connector::sample::{RowChoice, RowRequest, SampledColumn};
use bokashi_connector::{RowCounts, locked};
use bokashi_policy::{ColumnId, Problem};
use bokashi_scan::prose::{Origin, name_parts};
use bokashi_scan::{Digester, Nature, Sieve};
use percent_encoding::percent_decode_str;

use super::hidden::HiddenColumns;
use super::lone_names::{self, LoneNames};
use super::made_up::MadeUp;
use super::pairs::Pairs;
use super::stand_ins::StandIns;

/// All the places together keep so many matches to confirm, and each at least so many.
const MOST_CANDIDATES: usize = 3_000_000;
const FEWEST_CANDIDATES: usize = 1000;
/// A value that more rows have, and one row in a hundred at that, is a default or a category.
const MOST_ROWS: u32 = 3;
/// Of two lists of names with this many pairs, one pair may well be namesakes.
const PAIRS_FOR_A_NAMESAKE: u64 = 100_000;

pub struct Tagged {
    pub id: ColumnId,
    pub sampled: SampledColumn,
    pub nature: Nature,
    /// If it holds people's names, whose parts are hunted too.
    pub names: Option<Origin>,
    /// How many of its cells have something rare enough to look for anywhere.
    pub rare: u64,
}

/// A column of the copy, or a part of its structure.
pub struct Searched {
    pub name: String,
    pub column: Option<(ColumnId, SampledColumn)>,
    pub made_up: MadeUp,
    /// Digests, each with whether it was all of a cell.
    candidates: Mutex<HashMap<u64, bool>>,
    lone_names: Option<LoneNames>,
}

pub struct Outcome {
    pub tagged: Vec<Tagged>,
    pub searched: Vec<Searched>,
    /// By the positions of a searched place and of a tagged column, how many values it has of that.
    pub finds: BTreeMap<(usize, usize), usize>,
    /// The searched places that had more matches than could be kept.
    pub crowded: Vec<usize>,
    /// By table, in the source and in the copy.
    pub rows: [RowCounts; 2],
}

fn counters(count: usize) -> Vec<AtomicU64> {
    std::iter::repeat_with(AtomicU64::default).take(count).collect()
}

/// For each request, the position of its first column among all of theirs.
fn offsets(widths: impl Iterator<Item = usize>) -> Vec<usize> {
    widths.scan(0, |next, width| Some(std::mem::replace(next, *next + width))).collect()
}

/// Bytes are looked at as the text that they may hold, and a document without its escapes.
fn with_text(cell: &str, take: impl FnOnce(&str)) {
    let unescaped = || {
        let document = Some(cell).filter(|it| it.contains('\\') && it.starts_with(['{', '[', '"']))?;
        let text = serde_json::from_str::<serde_json::Value>(document).ok()?.to_string();
        Some(text.replace(r"\n", " ").replace(r"\r", " ").replace(r"\t", " "))
    };
    match cell.strip_prefix(r"\x").and_then(|digits| const_hex::decode(digits).ok()) {
        Some(bytes) => take(&String::from_utf8_lossy(&bytes)),
        None => take(unescaped().as_deref().unwrap_or(cell)),
    }
}

/// Also as the text that a URL spells.
fn with_spellings(cell: &str, mut take: impl FnMut(&str)) {
    with_text(cell, |text| {
        take(text);
        if text.contains('%') || (text.contains('+') && text.contains('=')) {
            take(&percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy());
        }
    });
}

pub fn run(pairs: &Pairs) -> Result<Outcome, Problem> {
    let hidden = Vec::from_iter(pairs.source_tables().map(|table| HiddenColumns::of(pairs, table)));
    let hunted = Vec::from_iter(hidden.iter().map(HiddenColumns::hunted));
    pairs
        .source
        .require_whole_view(&Vec::from_iter(hunted.iter().filter(|it| !it.columns.is_empty()).map(|it| it.table)))?;
    pairs.copy.require_whole_view(&Vec::from_iter(0..pairs.infos.len())).map_err(|it| it.within("the copy"))?;
    let counted = pairs.source.sift_with(pairs.copy, &hunted)?;
    let sieve = Sieve::new(pairs.survey.infos.iter().fold(0u64, |sum, it| sum.saturating_add(it.bytes)));
    let (tagged, source_rows) = read_source(pairs, &hidden, &sieve)?;
    let (searched, room, copy_rows) = search_copy(pairs, &sieve, &tagged)?;
    let digester = sieve.digester.clone();
    drop(sieve);
    let crowded = (0..searched.len()).filter(|&at| locked(&searched[at].candidates).len() >= room).collect();
    let rows = counted.unwrap_or([source_rows, copy_rows]);
    let mut outcome = Outcome { tagged, searched, finds: BTreeMap::new(), crowded, rows };
    confirm(pairs, &hidden, &digester, &mut outcome)?;
    super::whole_columns::compare(pairs, &mut outcome);
    Ok(outcome)
}

fn counted(requests: &[RowRequest], rows: Vec<AtomicU64>) -> RowCounts {
    requests.iter().map(|it| it.table).zip(rows.into_iter().map(AtomicU64::into_inner)).collect()
}

fn read_source(pairs: &Pairs, hidden: &[HiddenColumns], sieve: &Sieve) -> Result<(Vec<Tagged>, RowCounts), Problem> {
    let mut tagged = Vec::from_iter(hidden.iter().flat_map(|hidden| {
        let (table, columns) = (hidden.request.table, pairs.source.columns(hidden.request.table));
        hidden.columns().iter().map(move |&column| {
            let (id, sampled) = (ColumnId { table, column }, columns[column].clone());
            let names = lone_names::origin(pairs, id, sampled.name.as_str());
            Tagged { id, nature: pairs.survey.nature(id, &sampled), names, sampled, rare: 0 }
        })
    }));
    // The rows of any other table are only counted.
    let requests = Vec::from_iter(hidden.iter().map(|it| it.request.clone()).map(|mut it| {
        let is_counted = it.columns.is_empty() && pairs.origins.contains(&Some(it.table));
        it.columns.extend((is_counted && !pairs.survey.catalog.tables[it.table].columns.is_empty()).then_some(0));
        it
    }));
    let first = offsets(hidden.iter().map(|it| it.columns().len()));
    let (rows, rare) = (counters(requests.len()), counters(tagged.len()));
    let samples = pairs.source.sample(&requests, &|at, batch| {
        rows[at].fetch_add(row_count(&batch) as u64, Relaxed);
        for (cells, column) in hidden[at].cells(&batch).zip(first[at]..) {
            let mut count = 0;
            for cell in cells {
                with_text(&cell, |text| count += u64::from(sieve.add(text, tagged[column].nature)));
                tagged[column].names.inspect(|origin| name_parts(&cell, *origin, |it| sieve.add_digest(it)));
            }
            rare[column].fetch_add(count, Relaxed);
        }
        Ok(())
    })?;
    let sampled = hidden
        .iter()
        .zip(samples)
        .flat_map(|(hidden, all)| all.into_iter().enumerate().filter(|(at, _)| hidden.columns().contains(at)));
    for ((tagged, (_, sampled)), rare) in tagged.iter_mut().zip(sampled).zip(rare) {
        (tagged.sampled, tagged.rare) = (sampled, rare.into_inner());
    }
    Ok((tagged, counted(&requests, rows)))
}

/// Also gives how many matches each place could keep.
fn search_copy(pairs: &Pairs, sieve: &Sieve, tagged: &[Tagged]) -> Result<(Vec<Searched>, usize, RowCounts), Problem> {
    let whole =
        |table: usize| RowRequest::new(table, (0..pairs.catalog.tables[table].columns.len()).collect(), RowChoice::All);
    let requests = Vec::from_iter(pairs.copy_tables().map(whole));
    let ids = Vec::from_iter(
        requests.iter().flat_map(|it| it.columns.iter().map(|&column| ColumnId { table: it.table, column })),
    );
    let place =
        |name, made_up| Searched { name, column: None, made_up, candidates: Mutex::default(), lone_names: None };
    let has_names = tagged.iter().any(|it| it.names.is_some());
    let mut searched = Vec::from_iter(ids.iter().map(|&id| {
        let made_up = match pairs.origin(id) {
            Some(origin) => MadeUp::under(pairs.mask(origin)),
            None if pairs.infos[id.table].is_materialized => MadeUp::All,
            None => MadeUp::None,
        };
        let lone_names = has_names.then(|| LoneNames::of(pairs, id)).flatten();
        Searched { lone_names, ..place(pairs.catalog.describe(id), made_up) }
    }));
    let room = (MOST_CANDIDATES / searched.len().max(1)).max(FEWEST_CANDIDATES);
    let stand_ins = searched.iter().any(|it| matches!(it.made_up, MadeUp::Parts)).then(|| StandIns::of(pairs, tagged));
    let search = |place: &Searched, cells: &mut dyn Iterator<Item = &str>| {
        let mut found = Vec::new();
        for cell in cells {
            with_spellings(cell, |text| {
                let (is_covered, fakes) = (LazyCell::new(|| place.made_up.covers(cell)), OnceCell::new());
                let is_made_up = |text: &str, part| match (&place.made_up, &stand_ins) {
                    (MadeUp::Parts, Some(all)) => all.cover((text, fakes.get_or_init(|| all.in_text(text))), part),
                    _ => *is_covered,
                };
                sieve.search(text, is_made_up, |digest, is_whole| found.push((digest, is_whole)))
            });
        }
        let mut candidates = locked(&place.candidates);
        for (digest, is_whole) in found {
            if candidates.len() < room {
                *candidates.entry(digest).or_insert(true) &= is_whole;
            }
        }
    };
    let (first, rows) = (offsets(requests.iter().map(|it| it.columns.len())), counters(requests.len()));
    let samples = pairs.copy.sample(&requests, &|at, batch| {
        rows[at].fetch_add(row_count(&batch) as u64, Relaxed);
        for (cells, place) in batch.iter().zip(&searched[first[at]..]) {
            search(place, &mut cells.iter().flatten());
            place.lone_names.as_ref().inspect(|it| it.search(cells.iter().flatten(), sieve, stand_ins.as_ref()));
        }
        Ok(())
    })?;
    for ((place, id), sampled) in searched.iter_mut().zip(ids).zip(samples.into_iter().flatten()) {
        place.column = Some((id, sampled));
    }
    // A name that is a find must not be printed, so these go by their numbers.
    let names = pairs.catalog.tables.iter().zip(&pairs.infos).zip(1..).map(|((table, info), number)| {
        let columns =
            table.columns.iter().map(|it| it.to_string()).chain(info.file.iter().map(|it| it.path.replace("%20", " ")));
        (format!("a name in table number {number}"), Vec::from_iter(columns.chain([table.name.to_string()])).join("\n"))
    });
    for (name, text) in names.chain(pairs.copy.definitions()?) {
        let is_named_safely = || {
            let mut is_clean = true;
            [name.clone(), name.replace('_', " ")]
                .iter()
                .for_each(|it| sieve.search(it, |_, _| false, |_, _| is_clean = false));
            is_clean
        };
        let part =
            place(if is_named_safely() { name.clone() } else { "an object's name or definition".into() }, MadeUp::None);
        search(&part, &mut [&*text, &text.replace('_', " ")].into_iter());
        let has_candidates = !locked(&part.candidates).is_empty();
        searched.extend(has_candidates.then_some(part));
    }
    Ok((searched, room, counted(&requests, rows)))
}

/// Reads the source again for the candidates, which tells true matches from false ones, and whose they are.
fn confirm(pairs: &Pairs, hidden: &[HiddenColumns], digester: &Digester, outcome: &mut Outcome) -> Result<(), Problem> {
    let Outcome { tagged, searched, finds, .. } = outcome;
    let wanted = HashSet::<u64>::from_iter(
        searched.iter().flat_map(|it| Vec::from_iter(locked(&it.candidates).keys().copied())),
    );
    let lone_names = || searched.iter().enumerate().filter_map(|(at, it)| Some((at, it.lone_names.as_ref()?)));
    let wanted_parts = HashSet::<u64>::from_iter(lone_names().flat_map(|(_, it)| it.candidates()));
    if wanted.is_empty() && wanted_parts.is_empty() {
        return Ok(());
    }
    let met_parts = Vec::from_iter(tagged.iter().map(|_| Mutex::new(HashSet::new())));
    // For each tagged column, by digest: how many cells have the value, and whether it is one that no namesake has.
    let (first, met) = (
        offsets(hidden.iter().map(|it| it.columns().len())),
        Vec::from_iter(tagged.iter().map(|_| Mutex::new(HashMap::<u64, (u32, bool)>::new()))),
    );
    pairs.source.read_open(&Vec::from_iter(hidden.iter().map(|it| it.request.clone())), &|at, batch| {
        for (cells, column) in hidden[at].cells(&batch).zip(first[at]..) {
            if let Some(origin) = tagged[column].names.filter(|_| !wanted_parts.is_empty()) {
                let mut found = Vec::new();
                let mut take = |part| found.extend(wanted_parts.get(&part).copied());
                cells.iter().for_each(|cell| name_parts(cell, origin, &mut take));
                locked(&met_parts[column]).extend(found);
            }
            let mut found = Vec::new();
            let mut take = |text: &str| {
                digester.rare_values(text, tagged[column].nature, |it| {
                    found.extend(wanted.contains(&it.digest).then_some(it))
                })
            };
            cells.iter().filter(|_| !wanted.is_empty()).for_each(|cell| with_text(cell, &mut take));
            let mut met = locked(&met[column]);
            for value in found {
                let (count, _) = met.entry(value.digest).or_insert((0, value.is_unique));
                *count = count.saturating_add(1);
            }
        }
        Ok(())
    })?;
    for (source, (tagged, met)) in tagged.iter().zip(&met).enumerate() {
        let mut met = locked(met);
        met.retain(|_, (count, is_unique)| {
            *is_unique || *count <= MOST_ROWS || u64::from(*count) * 100 < tagged.sampled.filled
        });
        for (at, place) in searched.iter().enumerate().filter(|_| !met.is_empty()) {
            let candidates = locked(&place.candidates);
            let shared = Vec::from_iter(
                candidates.iter().filter_map(|(digest, is_whole)| Some((met.get(digest)?.1, *is_whole))),
            );
            // A name that is all of its cell may be a namesake's.
            let is_sure = shared.iter().any(|(is_unique, is_whole)| *is_unique || !is_whole);
            let distinct = place.column.as_ref().map_or(0, |(_, it)| it.distinct());
            let namesakes =
                (tagged.sampled.distinct().saturating_mul(distinct) / PAIRS_FOR_A_NAMESAKE).min(1 + distinct / 10);
            if is_sure || shared.len() as u64 > namesakes {
                finds.insert((at, source), shared.len());
            }
        }
        for (at, place) in lone_names() {
            if let Some(count) = place.finds(pairs, tagged, &locked(&met_parts[source])) {
                finds.entry((at, source)).or_insert(count);
            }
        }
    }
    Ok(())
}
