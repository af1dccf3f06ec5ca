//! `bokashi scan` and `bokashi init`.

use std::path::{Path, PathBuf};

use bokashi_policy::printable;

use super::Context;
use super::output::{Outcome, counted, table};
use super::reading::Reading;
use bokashi_jobs::scan::{self, Dbt, Report, Request};
use bokashi_jobs::{Stopped, project};

#[derive(clap::Args)]
pub struct Arguments {
    /// A database's URL, a file, a folder or a target's name
    place: PathBuf,
    /// Add a rule to the policy for each column that has none, and remove those of dropped columns
    #[arg(long)]
    pub write: bool,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct InitArguments {
    /// A place to scan for personal data
    place: Option<PathBuf>,
    /// The dbt project's folder, if it is not the one in or beside the policy's
    #[arg(long, value_name = "FOLDER")]
    dbt: Option<PathBuf>,
    /// Leave out the dbt project, and write rules for its models too
    #[arg(long, conflicts_with = "dbt")]
    no_dbt: bool,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
struct Scope {
    /// Scan only the tables that match; may be repeated
    #[arg(long, value_name = "PATTERN")]
    only: Vec<String>,
    /// Choose masks that `apply` can run inside the database, and not the made-up values that suit copies
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Scope {
    fn request<'a>(&'a self, place: &'a Path) -> Request<'a> {
        Request { place, only: &self.only, options: self.reading.options(), is_for_live_masks: self.live, write: None }
    }
}

pub fn run(Arguments { place, write, scope }: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = if write { context.project()? } else { context.project_if_any()? };
    let text = write.then(|| context.problems.require(project::read_text(&context.policy_path))).transpose()?;
    let request = Request { write: text.as_deref().map(|text| (&*context.policy_path, text)), ..scope.request(&place) };
    let report = scan::scan(&project, &request, &mut context.problems)?;
    let mut added = format!(" Added {} to {}.", counted(report.added, "rule"), context.policy_path.display());
    added.extend(
        (report.removed > 0).then(|| format!(" Removed {} for dropped columns.", counted(report.removed, "rule"))),
    );
    Ok(Outcome::new(format!("{}{}", findings(&report), if write { printable(&added) } else { String::new() }), &report))
}

pub fn init(
    InitArguments { place, dbt, no_dbt, scope }: InitArguments,
    context: &mut Context,
) -> Result<Outcome, Stopped> {
    let request = place.as_deref().map(|place| scope.request(place));
    let dbt = dbt.as_deref().map_or(if no_dbt { Dbt::None } else { Dbt::Nearby }, Dbt::At);
    let report = scan::init(&context.policy_path, request, (dbt, crate::engines::ENGINES), &mut context.problems)?;
    let with_dbt = report.dbt.as_ref().map(|folder| format!(", for the dbt project in `{folder}`")).unwrap_or_default();
    let wrote = printable(&format!("Wrote {}{with_dbt}.", context.policy_path.display()));
    let text = match place {
        Some(_) => format!(
            "{} {wrote} Before you use it, read its `clear` lists, whose columns are never masked, and the lines marked `review`.",
            findings(&report)
        ),
        None => format!("{wrote} `bokashi scan PLACE --write` adds your columns."),
    };
    Ok(Outcome::new(text, &report))
}

fn findings(report: &Report) -> String {
    let (traced, ruled): (Vec<_>, Vec<_>) = report.columns.iter().partition(|it| it.by_lineage);
    let personal = Vec::from_iter(ruled.iter().filter(|it| it.kind.is_some()));
    let rows = personal.iter().map(|it| {
        let confidence = format!("{:.2}{}", it.confidence.unwrap_or_default(), if it.review { " review" } else { "" });
        let (policy, reason) = (it.policy.clone().unwrap_or("-".into()), it.reason.clone().unwrap_or_default());
        vec![format!("{}.{}", it.table, it.column), it.tag.clone(), confidence, policy, reason]
    });
    let list = table(["COLUMN", "TAG", "CONFIDENCE", "POLICY", "REASON"], rows);
    let (all, doubtful) = (counted(ruled.len(), "column"), personal.iter().filter(|it| it.review).count());
    let found = match personal.len() {
        0 => format!("None of {all} looks personal."),
        count => format!("{list}\n\nOf {all}, {count} look personal, and {doubtful} of those need review."),
    };
    let unproven = ruled.iter().filter(|it| it.kind.is_none() && it.review && it.policy.is_none()).count();
    let unproven = (unproven > 0).then(|| {
        format!(
            " The scan could not show that {} harmless, so it proposes a mask there too.",
            if unproven == 1 { "1 more column is".into() } else { format!("{unproven} more columns are") }
        )
    });
    let references = (!report.references.is_empty()).then(|| {
        format!(
            " The scan also found {} that the place does not declare.",
            counted(report.references.len(), "foreign key")
        )
    });
    let found = String::from_iter([found].into_iter().chain(unproven).chain(references));
    match traced.len() {
        0 => found,
        count => format!("{found} Lineage decides {} of dbt's models.", counted(count, "more column")),
    }
}
