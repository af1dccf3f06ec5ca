//! The lineage as a page that draws a column's paths.

use std::collections::{BTreeSet, HashMap};

use bokashi_dbt::ColumnLineage;
use bokashi_jobs::dbt::lineage::Report;
use maud::html;
use serde_json::{Value as Json, json};

use super::{class, summary};
use crate::cli::page::layout::arrange;
use crate::cli::page::{Page, Program, explorer};

const SCRIPTS: &[&str] = &[include_str!("model.js"), include_str!("drawings.js"), include_str!("main.js")];
const FILTERS: &[(&str, &str)] = &[
    ("", "All columns"),
    ("personal", "Personal data"),
    ("unclassified", "Needs a rule"),
    ("unresolved", "Unresolved"),
];

pub fn render(report: &Report) -> Page {
    let body = html! {
        header { h1 { a href="#" { "Column lineage" } } p .note { (summary(report)) } }
        (explorer("Column, table or tag", FILTERS, html! {}))
        section #appendix {}
    };
    Page { title: "Column lineage".into(), body, program: Some(Program { data: data(report), scripts: SCRIPTS }) }
}

/// Columns and tables refer to each other by position.
fn data(report: &Report) -> Json {
    let all = Vec::from_iter(report.columns.iter().chain(&report.others));
    let positions: HashMap<String, usize> =
        all.iter().enumerate().map(|(at, it)| (format!("{}.{}", it.table, it.column), at)).collect();
    let (mut tables, mut nodes) = (Vec::new(), HashMap::new());
    for it in &all {
        nodes.entry(&it.table).or_insert_with(|| {
            tables.push([&it.table, &it.kind]);
            tables.len() - 1
        });
    }
    let parents = |it: &ColumnLineage| {
        Vec::from_iter(it.from.iter().filter_map(|parent| Some((*positions.get(&parent.column)?, parent.how))))
    };
    let edges = all.iter().flat_map(|it| parents(it).into_iter().map(|(at, _)| (&all[at].table, &it.table)));
    let edges = BTreeSet::from_iter(edges.map(|(from, to)| (nodes[from], nodes[to])));
    let columns = all.iter().map(|it| {
        let path = Vec::from_iter(it.path.iter().filter_map(|name| positions.get(name)));
        json!([nodes[&it.table], it.column, it.status, it.tag, class(it), it.unknown, parents(it), path])
    });
    json!({
        "tables": tables,
        "columns": Vec::from_iter(columns),
        "listed": report.columns.len(),
        "layout": arrange(tables.len(), &edges),
    })
}
