//! `bokashi copy`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use bokashi_connector::Format;
use bokashi_policy::{Code, printable};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::Context;
use super::output::{self, Outcome, counted, section};
use super::reading::Reading;
use bokashi_jobs::Stopped;
use bokashi_jobs::copy::{ColumnReport, Report, Request, TableReport, Watcher, copy};

#[derive(clap::Args)]
pub struct Arguments {
    /// A database's URL or file; a CSV, TSV, JSON Lines, xlsx or Parquet file; a folder; an s3:// URL; - for standard input; a target's name; or alone, one of the policy's `copies`
    #[arg(value_name = "FROM|NAME")]
    from: PathBuf,
    /// A database's URL, a file (by its extension, also .sql and .sql.gz), a folder, an s3:// URL, - for standard output, or a target's name
    to: Option<PathBuf>,
    /// The tier whose masks to apply [default: the destination's `holds`, else the last tier]
    #[arg(long)]
    tier: Option<String>,
    /// Copy only the tables that match; may be repeated
    #[arg(long, value_name = "PATTERN")]
    only: Vec<String>,
    /// csv, tsv or jsonl (each also .gz), parquet or xlsx [default: the source's; csv for xlsx, parquet for a database]
    #[arg(long, value_hint = clap::ValueHint::Other)]
    format: Option<Format>,
    /// Overwrite the files that this copy writes, or what an earlier copy wrote to the database; between folders, unchanged tables are left alone
    #[arg(long)]
    replace: bool,
    /// With --replace: also erase what bokashi did not write there. To confirm, give the destination database's name
    #[arg(long, value_name = "DATABASE", requires = "replace")]
    destroy: Option<String>,
    /// Fill the tables that migrations have made in a PostgreSQL or MySQL database, and create none
    #[arg(long)]
    rows_only: bool,
    /// List each table, and each column's tag and mask
    #[arg(long)]
    columns: bool,
    /// Show each column's tag and mask, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    let Arguments { from, to, tier, only, format, replace, destroy, rows_only, columns, dry_run, reading } = arguments;
    let is_piped = to.as_ref().is_some_and(|it| it.as_os_str() == bokashi_files::DASH) && !dry_run;
    if is_piped && context.is_json {
        let problem = Code::InvalidArgument.error("the copy and `--json` would both go to standard output");
        return Err(context.problems.stop(problem.help("name a file")));
    }
    let request =
        Request { from, to, tier, only, format, replace, destroy, rows_only, dry_run, read: reading.options() };
    let bar = Bar::new();
    let report = copy(&project, &request, &bar, &mut context.problems);
    bar.0.finish_and_clear();
    let report = report?;
    let text = describe(&report, columns || dry_run);
    if is_piped {
        let _ = writeln!(std::io::stderr(), "{text}");
        return Ok(Outcome::document(""));
    }
    Ok(Outcome::new(text, &report))
}

fn describe(report: &Report, with_columns: bool) -> String {
    let (unchanged, copied): (Vec<_>, Vec<_>) = report.tables.iter().partition(|it| it.unchanged);
    let rows = |tables: &[&TableReport]| counted(tables.iter().filter_map(|it| it.rows).sum::<u64>(), "row");
    let (tables, tier) = (counted(copied.len(), "table"), &report.tier);
    let summary = match (report.dry_run, unchanged.len()) {
        (true, _) => format!("Dry run: would copy {tables} at tier {tier}. Nothing was written."),
        (false, 0) => format!("Copied {tables} ({}) at tier {tier}.", rows(&copied)),
        (false, count) => {
            let left = format!("{} ({})", counted(count, "table"), rows(&unchanged));
            format!("Copied {tables} ({}) at tier {tier}, and left {left} alone.", rows(&copied))
        }
    };
    let unchanged =
        section("Unchanged, and left alone", unchanged.iter().map(|&it| format!("{} ({})", it.table, rows(&[it]))));
    let has_subset = report.has_subset && !report.dry_run;
    let whole = report.tables.iter().filter(|it| has_subset && it.personal && !it.partial && it.rows > Some(0));
    let whole =
        section("Outside the subset, these hold personal data and stayed whole", whole.map(|it| it.table.clone()));
    let tables = report.tables.iter().filter(|_| with_columns).map(describe_table);
    let grouped = report.tables.iter().filter(|it| !it.quasi_identifiers.is_empty()).map(|it| {
        let rows = it.blanked.map_or("rare rows".into(), |rows| counted(rows, "row"));
        format!("{}: {rows}, in some or all of {}", it.table, it.quasi_identifiers.join(", "))
    });
    let grouped = section("Blanked for `min_group`", grouped);
    Vec::from_iter(tables.chain(unchanged).chain(whole).chain(grouped).chain([printable(&summary)])).join("\n\n")
}

fn describe_table(table: &TableReport) -> String {
    let rows = match table.rows {
        _ if table.emptied => " (structure only)".into(),
        Some(rows) if table.cloned => format!(" (a clone: {})", counted(rows, "row")),
        None if table.cloned => " (a clone)".into(),
        Some(rows) if table.partial => format!(" (a subset: {})", counted(rows, "row")),
        Some(rows) => format!(" ({})", counted(rows, "row")),
        None => String::new(),
    };
    let row = |it: &ColumnReport| vec![it.column.clone(), it.tag.clone().unwrap_or("-".into()), it.mask.clone()];
    let columns = output::table(["COLUMN", "TAG", "MASK"], table.columns.iter().map(row));
    format!("{}\n{}", printable(&format!("{} -> {}{rows}", table.source, table.destination)), columns)
}

/// Appears once a copy has taken a moment, and only on a terminal.
struct Bar(ProgressBar, std::sync::Once);

impl Bar {
    const DELAY: Duration = Duration::from_millis(300);

    fn new() -> Bar {
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left");
        Bar(
            ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())),
            std::sync::Once::new(),
        )
    }
}

impl Watcher for Bar {
    fn begin(&self, bytes: u64) {
        self.0.set_length(bytes);
    }

    fn advance(&self, bytes: u64) {
        if self.0.elapsed() > Bar::DELAY {
            self.1.call_once(|| self.0.set_draw_target(ProgressDrawTarget::stderr()));
        }
        self.0.inc(bytes);
    }
}
