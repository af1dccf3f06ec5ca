//! Results go to standard output, and problems to standard error.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use bokashi_access::Privileged;
use bokashi_policy::{Problem, Source, printable};
use comfy_table::{Table, presets};
use serde::Serialize;
use serde_json::{Value as Json, json};

use bokashi_jobs::Stopped;

const FINDINGS: u8 = 1;
const COULD_NOT_RUN: u8 = 2;

/// The result of a command that ran.
pub struct Outcome {
    text: String,
    /// `None` if the text is a document, which has no other form.
    json: Option<Json>,
    /// Whether the command has changed something, of which the text is only a report.
    has_written: bool,
}

impl Outcome {
    pub fn new(text: String, json: &impl Serialize) -> Outcome {
        Outcome { text, json: Some(json!(json)), has_written: false }
    }

    pub fn document(text: &str) -> Outcome {
        Outcome { text: text.trim_end().into(), json: None, has_written: false }
    }

    pub fn after_writing(self, has_written: bool) -> Outcome {
        Outcome { has_written, ..self }
    }

    fn is_dry_run(&self) -> bool {
        self.json.as_ref().is_some_and(|json| json["dry_run"] == true)
    }
}

pub fn print(outcome: Result<Outcome, Stopped>, problems: &[Problem], source: &Source, as_json: bool) -> ExitCode {
    let status = match outcome {
        Err(Stopped) => COULD_NOT_RUN,
        Ok(_) if problems.iter().any(Problem::is_error) => FINDINGS,
        Ok(_) => 0,
    };
    print_problems(problems, source);
    let has_written = outcome.as_ref().is_ok_and(|it| it.has_written && !it.is_dry_run());
    let with_problems = |mut result: Json| {
        result["ok"] = (status == 0).into();
        result["problems"] = problems.iter().map(|problem| problem_json(problem, source)).collect();
        format!("{result:#}")
    };
    let text = match outcome {
        Ok(Outcome { json: Some(result), .. }) if as_json => with_problems(result),
        Ok(Outcome { text, json: None, .. }) if text.is_empty() => return status.into(),
        Ok(Outcome { text, .. }) => text,
        Err(Stopped) if as_json => with_problems(json!({})),
        Err(Stopped) => return status.into(),
    };
    match writeln!(std::io::stdout(), "{text}") {
        // The status says whether the work stands, so that a scheduler does not undo it or do it again.
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe && has_written => {
            let _ = writeln!(std::io::stderr(), "warning: the work is done, but its report cannot be printed: {cause}");
            status.into()
        }
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            let _ = writeln!(std::io::stderr(), "error: cannot print the result: {cause}");
            COULD_NOT_RUN.into()
        }
        _ => status.into(),
    }
}

pub fn print_problems(problems: &[Problem], source: &Source) {
    for problem in source.render_all(problems, true) {
        // The stream drops the colours where they are not wanted. If it fails, nothing can be said.
        let _ = writeln!(anstream::stderr(), "{problem}\n");
    }
}

fn problem_json(problem: &Problem, source: &Source) -> Json {
    let position = problem.spans.first().map(|span| source.position(span));
    json!({
        "severity": if problem.is_error() { "error" } else { "warning" },
        "code": problem.code,
        "message": problem.message,
        "help": problem.help,
        "file": position.map(|_| source.name()),
        "line": position.map(|(line, _)| line),
        "column": position.map(|(_, column)| column),
    })
}

/// `1 table`, `2 tables`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn table<'a>(header: impl IntoIterator<Item = &'a str>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.into_iter().map(printable));
    table.add_rows(rows.map(|row| Vec::from_iter(row.iter().map(|cell| printable(cell))))).trim_fmt()
}

/// A title over a list, which is cut short if it is long. `None` if it is empty.
pub fn section(title: &str, mut lines: impl Iterator<Item = String>) -> Option<String> {
    const SHOWN: usize = 50;
    let shown: String = lines.by_ref().take(SHOWN).map(|line| format!("\n  {}", printable(&line))).collect();
    match lines.count() {
        _ if shown.is_empty() => None,
        0 => Some(format!("{title}:{shown}")),
        more => Some(format!("{title}:{shown}\n  and {more} more, which `--json` lists")),
    }
}

pub fn above_the_masks(privileged: &[Privileged]) -> Option<String> {
    section(
        "These accounts have more power than their roles give",
        privileged.iter().map(|it| format!("`{}` {}", it.role, it.reason)),
    )
}
