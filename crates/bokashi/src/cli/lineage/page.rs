//! The lineage as a list that reads whole without its script, and a drawing that the script makes of it.

use bokashi_dbt::{ColumnLineage, Status};
use maud::html;
use serde_json::json;

use super::{class, counts, origin};
use crate::cli::page::Page;
use bokashi_jobs::dbt::lineage::Report;

fn shade(column: &ColumnLineage) -> &'static str {
    match column.status {
        Status::Clear => "clear",
        Status::Tagged | Status::Masked => "masked",
        Status::Derived => "null",
        Status::Unclassified | Status::Unknown => "raw",
    }
}

pub fn render(report: &Report) -> Page {
    let drawn = report.columns.iter().chain(&report.others).map(|it| {
        json!({ "table": it.table, "column": it.column, "kind": it.kind, "label": class(it), "shade": shade(it), "from": it.from })
    });
    let body = html! {
        h1 { "Column lineage" }
        ul .figures { @for (figure, label) in counts(report) { li { b { (figure) } " " (label) } } }
        p .legend {
            span .masked { "masked" } span .null { "NULL below raw" } span .clear { "clear" } span .raw { "needs a rule" }
            " A solid line is a copy, a dashed one an expression or a mask, and a dotted one a count or a test for NULL."
        }
        p { output #caption {} " " button #overview hidden { "Show all personal data" } }
        div #graph data-columns=(json!(Vec::from_iter(drawn))) data-listed=(report.columns.len()) {}
        form #filters {
            label { "Find " input #search type="search" placeholder="column, table or tag"; }
            label { input #personal type="checkbox"; " Not clear" }
            output #count {}
        }
        table {
            thead { tr { th { "Column" } th { "Tag" } th { "From" } } }
            tbody #columns {
                @for it in &report.columns {
                    tr { td { button { (it.table) "." (it.column) } } td class=(shade(it)) { (class(it)) } td { code { (origin(it)) } } }
                }
            }
        }
    };
    Page { title: "Column lineage".into(), style: include_str!("page.css"), script: include_str!("page.js"), body }
}
