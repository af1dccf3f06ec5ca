//! What a copy did, or would do.

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::trail::Deed;
use bokashi_connector::{Copied, Source, Transfer};
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub tier: String,
    pub dry_run: bool,
    #[serde(skip)]
    pub has_subset: bool,
    pub tables: Vec<TableReport>,
    /// What is in the source folder and is no table.
    pub skipped: Vec<String>,
}

#[derive(Serialize)]
pub struct TableReport {
    pub table: String,
    pub source: String,
    pub destination: String,
    /// Unknown in a dry run.
    pub rows: Option<u64>,
    /// Whether only its structure is copied.
    pub emptied: bool,
    /// Whether a subset left out some of its rows.
    pub partial: bool,
    /// Whether any of its columns is personal.
    pub personal: bool,
    /// Whether it shares its storage with its source.
    pub cloned: bool,
    /// Whether an earlier copy of it was left alone, since nothing that decides it has changed.
    pub unchanged: bool,
    /// Those that `min_group` holds for.
    pub quasi_identifiers: Vec<String>,
    /// How many rows lost any of them. Unknown in a dry run.
    pub blanked: Option<u64>,
    pub columns: Vec<ColumnReport>,
}

#[derive(Serialize)]
pub struct ColumnReport {
    pub column: String,
    /// `clear`, a tag's name, or nothing if no rule covers it.
    pub tag: Option<String>,
    pub mask: String,
}

impl Report {
    pub(super) fn deed(&self, name: Option<&str>, [from, to]: [String; 2]) -> Deed {
        let rows = serde_json::Value::from_iter(self.tables.iter().map(|it| (&it.table, it.rows)));
        let summary = format!("copied {from} to {to} at tier {}", self.tier);
        Deed::new(
            "copy",
            summary,
            serde_json::json!({ "name": name, "from": from, "to": to, "tier": self.tier, "rows": rows }),
        )
    }

    /// Without the rows, which only a finished copy knows.
    pub(super) fn of(plan: &CopyPlan, source: &dyn Source, transfer: &dyn Transfer) -> Report {
        let table = |(at, (&table, destination)): (usize, (&usize, String))| {
            let (name, file) = (plan.survey.catalog.tables[table].name.to_string(), &plan.survey.infos[table].file);
            let (grouped, blanked) = plan.blanked(table).unwrap_or_default();
            TableReport {
                quasi_identifiers: grouped
                    .iter()
                    .map(|&at| plan.survey.catalog.tables[table].columns[at].to_string())
                    .collect(),
                blanked,
                source: file.as_ref().map_or(name.clone(), |file| file.path.clone()),
                table: name,
                destination,
                rows: None,
                emptied: !plan.has_rows(table),
                partial: plan
                    .unchanged(table)
                    .map_or(plan.has_rows(table) && plan.relations[table].is_narrowed(), |it| it.is_partial),
                personal: plan.classes(table).iter().any(|it| it.is_personal()),
                cloned: transfer.is_clone(at),
                unchanged: plan.unchanged(table).is_some(),
                columns: columns(plan, source, table),
            }
        };
        let tables = plan.tables.iter().zip(transfer.places()).enumerate().map(table).collect();
        Report {
            tier: plan.target.tier_name().into(),
            dry_run: plan.is_dry,
            has_subset: plan.relations.iter().any(|it| !it.conditions.is_empty()),
            tables,
            skipped: source.skipped(),
        }
    }

    pub(super) fn count(&mut self, copied: &[Copied]) {
        for (table, copied) in self.tables.iter_mut().zip(copied) {
            (table.rows, table.partial) = (Some(copied.rows), table.partial || copied.is_partial);
        }
    }
}

fn columns(plan: &CopyPlan, source: &dyn Source, table: usize) -> Vec<ColumnReport> {
    let (columns, computed) =
        (plan.survey.columns(table, plan.relations[table].applied), &plan.survey.catalog.tables[table].computed);
    let is_recomputed = plan.is_within_engine && source.capabilities().keeps_constraints;
    let column = |at: usize| ColumnReport {
        column: columns.names[at].to_string(),
        tag: columns.policy.label(columns.classes[at]).map(String::from),
        // No mask touches a generated column.
        mask: match computed.contains(&at) {
            true => if is_recomputed { "recomputed" } else { "left out" }.into(),
            false => columns.mask(at).to_string(),
        },
    };
    (0..columns.names.len()).map(column).collect()
}
