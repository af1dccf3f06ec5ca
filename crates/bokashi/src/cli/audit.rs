//! `bokashi audit`.

use std::path::PathBuf;

use bokashi_jobs::Stopped;
use bokashi_jobs::live::audit::{Event, Request, audit};
use bokashi_policy::{Code, printable};

use super::Context;
use super::output::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    /// A postgres://, mysql://, snowflake:// or trino:// URL, or a target's name
    place: PathBuf,
    /// Show only the events since this date or time, or within this period, such as 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Print a row of CSV for each event
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also show who read raw columns, according to this CSV server log of pgaudit; may be repeated
    #[arg(long, value_name = "FILE")]
    log: Vec<PathBuf>,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = if arguments.log.is_empty() { context.project_if_any()? } else { context.project()? };
    let request = Request { place: &arguments.place, since: arguments.since.as_deref(), logs: &arguments.log };
    let report = audit(&project, &request, &mut context.problems)?;
    if arguments.csv {
        let text = csv(&report.events).map_err(|cause| Code::CannotWrite.error(cause.to_string()));
        return Ok(Outcome::document(&context.problems.require(text)?));
    }
    let of_history = report.reads_since.as_ref().map(|since| {
        format!("Reads since {since} are from ACCESS_HISTORY, which is up to three hours late, and judged by the policy as it is now.")
    });
    let reads = match report.reads_recorded {
        _ if let Some(note) = of_history.as_ref().or(report.without_reads.as_ref()) => note,
        _ if !arguments.log.is_empty() => "Reads are those of the given logs, judged by the policy as it is now.",
        true => "Reads are in the server's log, by pgaudit. Add them with --log FILE.",
        false => "Reads are not recorded. That takes pgaudit, with pgaudit.log = read and pgaudit.log_relation = on.",
    };
    let lines = Vec::from_iter(report.events.iter().flat_map(lines).map(|line| printable(&line)));
    let events = if lines.is_empty() { "There are no events.".into() } else { lines.join("\n") };
    Ok(Outcome::new(format!("{events}\n\n{reads}"), &report))
}

fn lines(Event { at, login, kind, summary, detail }: &Event) -> impl Iterator<Item = String> {
    let changes = detail["changes"].as_array().into_iter().flatten().map(|it| {
        let mark = if it["widens"] == true { "  [widens access]" } else { "" };
        format!("    {}{mark}", it["description"].as_str().unwrap_or_default())
    });
    [format!("{at}  {login}  {kind}  {summary}")].into_iter().chain(changes)
}

fn csv(events: &[Event]) -> Result<String, csv::Error> {
    // A spreadsheet would run such a cell.
    let as_text =
        |cell: &str| format!("{}{cell}", if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" });
    let mut bytes = Vec::new();
    let mut writer = csv::Writer::from_writer(&mut bytes);
    writer.write_record(["at", "login", "kind", "summary", "detail"])?;
    for Event { at, login, kind, summary, detail } in events {
        writer.write_record([at, login, kind, summary, &detail.to_string()].map(|cell| as_text(&printable(cell))))?;
    }
    writer.flush()?;
    drop(writer);
    Ok(String::from_utf8_lossy(&bytes).into())
}
