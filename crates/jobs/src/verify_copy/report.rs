//! What was masked, hunted and found. It holds no value.

use bokashi_policy::{Class, ColumnId};
use serde::Serialize;

use super::hunt::Outcome;
use super::pairs::Pairs;
use super::risk::Risk;

#[derive(Serialize)]
pub struct Report {
    pub copy: String,
    pub source: String,
    pub tier: String,
    pub tables: Vec<TableReport>,
    pub finds: Vec<Find>,
    pub not_hunted: Vec<NotHunted>,
    pub risks: Vec<Risk>,
}

#[derive(Serialize)]
pub struct TableReport {
    pub table: String,
    pub source_rows: Option<u64>,
    /// `None` if the copy lacks the table.
    pub copy_rows: Option<u64>,
    pub columns: Vec<ColumnReport>,
}

#[derive(Serialize)]
pub struct ColumnReport {
    pub column: String,
    pub tag: Option<String>,
    pub mask: String,
    /// How many of its cells were looked for, if it is masked.
    pub hunted: Option<u64>,
}

#[derive(Serialize)]
pub struct Find {
    /// A column of the copy, or a part of its structure.
    pub place: String,
    /// The tagged column whose values it has, and at least how many.
    pub source: String,
    pub values: usize,
}

#[derive(Serialize)]
pub struct NotHunted {
    pub subject: String,
    pub reason: &'static str,
    /// Whether it could hide a leak that nobody has chosen to accept.
    pub fails: bool,
}

impl Report {
    pub(super) fn of(pairs: &Pairs, (outcome, risks): (Outcome, Vec<Risk>), [copy, source]: [String; 2]) -> Report {
        let (survey, [source_rows, copy_rows]) = (pairs.survey, &outcome.rows);
        let table = |table: usize| {
            let column = |column: usize| {
                let id = ColumnId { table, column };
                let hunted = outcome.tagged.binary_search_by_key(&id, |it| it.id).ok();
                ColumnReport {
                    column: survey.catalog.tables[table].columns[column].to_string(),
                    tag: survey.policy.label(survey.classification.of(id)).map(String::from),
                    mask: pairs.mask(id).map_or("recomputed".into(), ToString::to_string),
                    hunted: hunted.map(|at| outcome.tagged[at].sampled.filled),
                }
            };
            let parts = pairs.copy_tables().filter(|&it| pairs.origins[it].map(|it| survey.whole(it)) == Some(table));
            TableReport {
                table: survey.catalog.tables[table].name.to_string(),
                source_rows: source_rows.get(&table).copied().filter(|_| !survey.infos[table].is_closed),
                copy_rows: parts.filter_map(|it| copy_rows.get(&it).copied()).reduce(u64::saturating_add),
                columns: (0..survey.catalog.tables[table].columns.len()).map(column).collect(),
            }
        };
        let find = |(&(place, source), &values): (&(usize, usize), &usize)| Find {
            place: outcome.searched[place].name.clone(),
            source: survey.catalog.describe(outcome.tagged[source].id),
            values,
        };
        Report {
            tier: survey.policy.tier_name(pairs.tier).into(),
            tables: pairs.source_tables().map(table).collect(),
            finds: outcome.finds.iter().map(find).collect(),
            not_hunted: not_hunted(pairs, &outcome),
            risks,
            copy,
            source,
        }
    }
}

fn not_hunted(pairs: &Pairs, outcome: &Outcome) -> Vec<NotHunted> {
    let (survey, mut all) = (pairs.survey, Vec::new());
    let mut add = |subject: String, reason, fails| all.push(NotHunted { subject, reason, fails });
    for table in pairs.copy_tables().filter(|&it| pairs.infos[it].is_closed) {
        add(pairs.catalog.tables[table].name.to_string(), "this role may not read all of it in the copy", true);
    }
    for &place in outcome.crowded.iter().filter(|&&place| outcome.finds.keys().all(|it| it.0 != place)) {
        add(outcome.searched[place].name.clone(), "it has more near matches than could be followed up", true);
    }
    for column in &outcome.tagged {
        let name = survey.catalog.describe(column.id);
        match () {
            () if survey.infos[column.id.table].is_closed => {
                add(name, "this role may not read all of it in the source", true)
            }
            () if column.sampled.filled == 0 || column.rare * 2 >= column.sampled.filled => {}
            () if column.is_dense() || column.is_category() => {
                add(name, "any column could have such values, so only its own copy was compared", false)
            }
            () => add(name, "its values are single words or short numbers, which count only as a whole column", false),
        }
    }
    for table in pairs.source_tables() {
        let ids = (0..survey.catalog.tables[table].columns.len()).map(|column| ColumnId { table, column });
        let is_let_through = |id: &ColumnId| {
            survey.classification.of(*id) != Class::Clear && pairs.mask(*id).is_some() && !pairs.is_hidden(*id)
        };
        ids.filter(is_let_through)
            .for_each(|id| add(survey.catalog.describe(id), "the policy keeps all or some of its values", false));
    }
    pairs.copy.skipped().into_iter().for_each(|name| add(name, "it lies in the copy, and is no table", false));
    all
}
