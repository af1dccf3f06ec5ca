//! The frame of a report's page, which loads nothing.

pub mod layout;

use std::path::Path;

use bokashi_policy::{Problem, printable};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value as Json;

use bokashi_jobs::project::save;

const LOADS_NOTHING: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const STYLE: &str = concat!(include_str!("page.css"), include_str!("page/report.css"));
const EXPLORER: [&str; 3] =
    [include_str!("page/dom.js"), include_str!("page/search.js"), include_str!("page/graph.js")];

pub struct Page {
    pub title: String,
    pub body: Markup,
    /// For a page that has an [`explorer`].
    pub program: Option<Program>,
}

/// The scripts find the data under the name `data`.
pub struct Program {
    pub data: Json,
    pub scripts: &'static [&'static str],
}

/// Returns what to tell the user.
pub fn write(path: &Path, Page { title, body, program }: Page) -> Result<String, Problem> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(LOADS_NOTHING);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body .wide[program.is_some()] {
                (body)
                @if let Some(Program { data, scripts }) = program {
                    // Only `<` could let a name end the element, and JSON has it only inside strings.
                    script #data type="application/json" { (PreEscaped(data.to_string().replace('<', "\\u003c"))) }
                    script { @for script in EXPLORER.iter().chain(scripts) { (PreEscaped(script)) } }
                }
            }
        }
    };
    save(path, &page.into_string())?;
    Ok(printable(&format!("Wrote {}.", path.display())))
}

/// A search, with its matches beside the answer. Each of the `filters` is a value and its label, and `notice` is what
/// a reader must see before any answer.
pub fn explorer(prompt: &str, filters: &[(&str, &str)], notice: Markup) -> Markup {
    html! {
        form #search role="search" autocomplete="off" {
            input #words type="search" placeholder=(prompt) aria-label=(prompt) spellcheck="false" autofocus;
            select #show aria-label="Which columns to list" {
                @for (value, label) in filters { option value=(value) { (label) } }
            }
        }
        noscript { p .box.unknown { "This page needs JavaScript. Without " code { "--html" } ", the command prints text." } }
        (notice)
        div .explorer { nav #matches aria-label="Matches" {} main #answer tabindex="-1" {} }
    }
}

/// Sets what stands between backticks as code.
pub fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } }
    }
}
