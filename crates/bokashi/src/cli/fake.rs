//! `bokashi fake`.

use std::path::PathBuf;
use std::time::SystemTime;

use bokashi_policy::printable;
use chrono::{DateTime, NaiveDate, Utc};

use super::Context;
use super::output::{Outcome, counted};
use bokashi_jobs::Stopped;
use bokashi_jobs::fake::{Request, USER_INFO, fake};

#[derive(clap::Args)]
pub struct Arguments {
    /// A file, a database's URL, or a target's name
    #[arg(long, value_name = "PLACE")]
    out: PathBuf,
    /// How many people to make up
    #[arg(long, value_name = "N", default_value_t = 1000)]
    rows: u64,
    /// The same seed gives the same people
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The columns to write, such as `id,name=en.name,mail=en.email` [default: 15 columns of Japanese people]
    #[arg(long, value_name = "NAME=KIND,...")]
    columns: Option<String>,
    /// The table to create in a database, perhaps after its schema
    #[arg(long, value_name = "NAME", default_value = "user_info")]
    table: String,
    /// The day on which ages are counted [default: today, in UTC]
    #[arg(long, value_name = "YYYY-MM-DD")]
    as_of: Option<NaiveDate>,
    /// Overwrite the file
    #[arg(long)]
    replace: bool,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project_if_any()?;
    let Arguments { out, rows, seed, columns, table, as_of, replace } = &arguments;
    let today = as_of.unwrap_or_else(|| DateTime::<Utc>::from(SystemTime::now()).date_naive());
    let columns = columns.as_deref().unwrap_or(USER_INFO);
    let request = Request { out, table, columns, rows: *rows, seed: *seed, today, replace: *replace };
    let report = context.problems.require(fake(&project, &request))?;
    Ok(Outcome::new(printable(&format!("Wrote {} to {}.", counted(report.rows, "row"), report.destination)), &report))
}
