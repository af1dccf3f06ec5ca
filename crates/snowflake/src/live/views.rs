//! Secure views, for the edition that has no masking policies.

use std::collections::BTreeSet;

use bokashi_access::{Masking, Model, Observed, Path};

use super::{Snapshot, VIEW_SCHEMA_SUFFIX, row_policies};
use crate::catalog::Table;
use crate::connect::{Failure, Session};
use crate::{holds_any, ident};
use bokashi_connector::digest;
use bokashi_connector::live::View;
use bokashi_connector::marks::{Mark, ViewMark};

/// An expression that gives each tier, known by its condition, its own of `values`, and anyone else NULL.
pub(super) fn by_tier(conditions: impl Iterator<Item = String>, values: impl Iterator<Item = String>) -> String {
    let branch = |(condition, value)| format!("\n    when {condition} then {value}");
    format!("case{}\nend", conditions.zip(values).map(branch).collect::<String>())
}

fn fingerprint(query: &str, mark: &ViewMark) -> String {
    digest(&format!("{}{}", query.trim().trim_end_matches(';'), serde_json::json!(mark.masks)))
}

/// One that stands where a masked view would is ours to replace, whatever its comment.
pub(super) fn masking(session: &Session, view: &Table, all: &BTreeSet<Path>) -> Result<Option<Masking>, Failure> {
    let base = view
        .schema
        .strip_suffix(VIEW_SCHEMA_SUFFIX)
        .map(|schema| Path { schema: schema.into(), name: view.name.clone() });
    let mark = ViewMark::read(view.comment.as_deref());
    if view.kind != "view" || (mark.is_none() && base.is_none_or(|base| !all.contains(&base))) {
        return Ok(None);
    }
    // A view whose table has lost a column cannot be described.
    let columns = Table::columns_of(session, "view", &view.sql())
        .or_else(|it| if it.is_refusal() { Ok(Vec::new()) } else { Err(it) })?;
    // Only its owner is shown a secure view's text.
    let is_intact = |mark: &&ViewMark| {
        view.text.is_empty()
            || view.text.split_once("\nas ").is_some_and(|(_, query)| fingerprint(query, mark) == mark.fingerprint)
    };
    let fingerprint = mark.as_ref().filter(is_intact).map(|mark| mark.fingerprint.clone());
    let ViewMark { masks, checks, .. } = mark.unwrap_or_default();
    let columns = columns.into_iter().map(|column| (column.name, String::new())).collect();
    Ok(Some(Masking { columns, masks, checks, fingerprint, owner: view.owner.clone(), ..Masking::default() }))
}

impl Snapshot<'_> {
    pub(super) fn secure_view(
        &self,
        model: &Model,
        observed: &Observed,
        (relation, path): (usize, &Path),
        expressions: &[Vec<Option<String>>],
    ) -> View {
        let table = &self.catalog.tables[relation];
        let has_tier = |column, tier| {
            let of_tag = model.tag_of(relation, column).map(|tag| model.tag_carriers_on(&table.path(), tag, tier));
            holds_any(model.carriers_on(&table.path(), tier).iter().chain(of_tag.iter().flatten()))
        };
        let selected = table.columns.iter().enumerate().map(|(at, column)| {
            let name = ident(&column.name).to_string();
            let values = expressions.iter().map(|tier| tier[at].clone().unwrap_or(name.clone()));
            if model.is_secret(relation, at) {
                format!("{} as {name}", by_tier(model.tiers().into_iter().map(|tier| has_tier(at, tier)), values))
            } else {
                name
            }
        });
        // Unqualified, a name could mean the masked column of the select list.
        let column = |at: usize| format!("{}.{}", ident(&table.name), ident(&table.columns[at].name));
        let filter =
            row_policies::filter(model, relation, &column).map(|it| format!("\nwhere {it}")).unwrap_or_default();
        let query = format!("select\n{}\nfrom {}{filter}", selected.collect::<Vec<_>>().join(",\n"), table.sql());
        let old = observed.state.masks.get(path);
        let mut masking = Masking {
            columns: table.columns.iter().map(|column| (column.name.clone(), String::new())).collect(),
            masks: model.strengths(relation),
            checks: model.reader_checks(relation),
            owner: old.map_or(&observed.operator, |old| &old.owner).clone(),
            ..Masking::default()
        };
        masking.fingerprint = Some(fingerprint(&query, &ViewMark::of(&masking)));
        View { masking, query, relation, has_user_sql: false, is_barrier: false }
    }
}
