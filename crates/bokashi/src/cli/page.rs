//! The frame of a report's page, which loads nothing.

use std::path::Path;

use bokashi_policy::{Problem, printable};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use bokashi_jobs::project::save;

const LOADS_NOTHING: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub struct Page {
    pub title: String,
    pub style: &'static str,
    pub script: &'static str,
    pub body: Markup,
}

/// Returns what to tell the user.
pub fn write(path: &Path, Page { title, style, script, body }: Page) -> Result<String, Problem> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(LOADS_NOTHING);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) (PreEscaped(style)) }
            }
            body { (body) script { (PreEscaped(script)) } }
        }
    };
    save(path, &page.into_string())?;
    Ok(printable(&format!("Wrote {}.", path.display())))
}
