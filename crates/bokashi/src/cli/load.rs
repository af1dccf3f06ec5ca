//! `bokashi load`.

use std::path::PathBuf;

use bokashi_policy::printable;
use indicatif::HumanCount;

use super::Context;
use super::output::{Outcome, counted};
use super::reading::Reading;
use bokashi_jobs::Stopped;
use bokashi_jobs::load::{Report, Request, load};

#[derive(clap::Args)]
pub struct Arguments {
    /// One of the policy's `loads`
    name: String,
    /// A postgres://, mysql:// or snowflake:// URL, a .duckdb file, or a target's name
    place: PathBuf,
    /// The files to load, also as s3:// URLs [default: those that match the load's `files`]
    files: Vec<PathBuf>,
    /// Check the files and count their rows, but change nothing
    #[arg(long)]
    dry_run: bool,
    /// Send up to 1 MB to Snowflake without a stage, even though its query history may show the values
    #[arg(long)]
    allow_bind_history: bool,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    let (name, files) = (&arguments.name, &arguments.files);
    let request =
        Request { name, files, options: arguments.reading.options(), is_dry: arguments.dry_run, is_attended: false };
    let report = load(&project, &arguments.place, &request, arguments.allow_bind_history, &mut context.problems)?;
    let text = match context.problems.stop_on_error() {
        Ok(()) => summary(&report),
        Err(Stopped) if report.loaded.is_none() => "The rows may have been loaded.".into(),
        Err(Stopped) => "Nothing was loaded.".into(),
    };
    Ok(Outcome::new(text, &report))
}

fn summary(report: &Report) -> String {
    let files = report.files.iter().map(|it| format!("{}{}", it.name, if it.purged { " (purged)" } else { "" }));
    let verb = if report.dry_run { "Would load" } else { "Loaded" };
    let counts = match [report.inserted, report.updated, report.unchanged].map(|count| count.map(HumanCount)) {
        [Some(inserted), Some(updated), Some(unchanged)] => {
            format!(": {inserted} inserted, {updated} updated, {unchanged} unchanged")
        }
        _ => String::new(),
    };
    let rows = format!("{verb} {} into {}{counts}.", counted(report.rows_read, "row"), report.table);
    let closed = if report.has_no_roles { "" } else { ", and closed to others until `bokashi apply`" };
    let created = report.created.then(|| format!("The table is new{closed}."));
    Vec::from_iter(files.chain([rows]).chain(created).map(|line| printable(&line))).join("\n")
}
