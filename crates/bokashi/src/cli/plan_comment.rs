//! A plan as a comment on a pull request: who gains and loses what.

use bokashi_jobs::live::plan::Report;
use bokashi_policy::{Problem, printable};

use super::plan::{GAINS, breakage_lines, shift_lines, summary};

/// With these, six sections stay below GitHub's 65,536 characters.
const LINES: usize = 20;
const WIDTH: usize = 400;

pub fn markdown(report: &Report, problems: &[Problem]) -> String {
    let holders = [&report.shifts.logins, &report.shifts.roles].into_iter().flat_map(shift_lines);
    let (gains, losses): (Vec<_>, Vec<_>) = holders.partition(|line| line.ends_with(GAINS));
    let weaker = report.changes.iter().filter(|it| it.weakens).map(|it| it.description.clone());
    // These give no table yet, and so are no one's gain.
    let requests = report.changes.iter().filter(|it| it.widens && it.lets_elevate).map(|it| it.description.clone());
    let warnings = problems.iter().map(|it| it.message.clone());
    let sections = [
        ("Gains", gains.iter().map(|line| line.trim_end_matches(GAINS).into()).collect()),
        ("May be elevated, or approve", requests.collect()),
        ("Weaker masks", weaker.collect()),
        ("Loses", losses),
        ("Stops working", breakage_lines(report).collect()),
        ("Warnings", warnings.collect()),
    ];
    let title = if report.changes.is_empty() { format!("no changes to {}", report.place) } else { summary(report) };
    let parts = sections.into_iter().filter_map(|(title, lines)| section(title, lines));
    Vec::from_iter([format!("**bokashi plan:** {}", code(&title))].into_iter().chain(parts)).join("\n\n")
}

fn section(title: &str, lines: Vec<String>) -> Option<String> {
    let shown = String::from_iter(lines.iter().take(LINES).map(|line| format!("\n- {}", code(line))));
    let more = if lines.len() > LINES { format!("\n- and {} more", lines.len() - LINES) } else { String::new() };
    (!lines.is_empty()).then(|| format!("**{title}**\n{shown}{more}"))
}

/// Inside it, no name can become markup or a mention.
fn code(text: &str) -> String {
    let text = printable(text).replace('`', "");
    let cut = text.char_indices().nth(WIDTH).map(|(end, _)| format!("{}...", &text[..end]));
    format!("`{}`", cut.unwrap_or(text))
}
