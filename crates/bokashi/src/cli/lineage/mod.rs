//! `bokashi lineage`.

mod page;

use std::path::PathBuf;

use bokashi_dbt::{ColumnLineage, Status};

use super::Context;
use super::dbt::Inputs;
use super::output::{Outcome, counted, table};
use bokashi_jobs::Stopped;
use bokashi_jobs::dbt::lineage::{Report, Request, lineage};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// Show only the columns that match, such as mart.users.email; may be repeated
    #[arg(long, value_name = "PATTERN")]
    column: Vec<String>,
    /// Draw the lineage on one web page, which can be searched and needs no server
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

pub fn run(Arguments { inputs, column, html }: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    // A manifest can be explored before there is a policy.
    let project = if inputs.manifest.is_some() { context.project_if_any()? } else { context.project()? };
    let request = Request { place: inputs.place.as_deref(), artifacts: inputs.artifacts(), columns: &column };
    let report = lineage(&project, &request, &mut context.problems)?;
    if let Some(path) = html {
        let text = context.problems.require(super::page::write(&path, page::render(&report)))?;
        return Ok(Outcome::new(text, &report));
    }
    let rows = report.columns.iter().map(|it| vec![format!("{}.{}", it.table, it.column), class(it), origin(it)]);
    Ok(Outcome::new(format!("{}\n\n{}", table(["COLUMN", "TAG", "FROM"], rows), summary(&report)), &report))
}

fn class(column: &ColumnLineage) -> String {
    let tag = column.tag.as_deref().unwrap_or_default();
    match column.status {
        Status::Clear | Status::Tagged => tag.into(),
        Status::Masked => format!("{tag}, masked"),
        Status::Derived => format!("NULL, from {tag}"),
        Status::Unclassified => "unclassified".into(),
        Status::Unknown => "unknown".into(),
    }
}

fn origin(column: &ColumnLineage) -> String {
    let mut text = column.path.join(" <- ");
    let others = column.sources.iter().filter(|source| Some(*source) != column.path.last()).count();
    text.extend((others > 0 && !text.is_empty()).then(|| format!(", and {}", counted(others, "more source"))));
    let reason = column.unknown.as_ref().filter(|_| column.status == Status::Unknown);
    text.extend(reason.map(|reason| format!(" ({reason})")));
    text.trim_start().into()
}

fn counts(report: &Report) -> impl Iterator<Item = (usize, &'static str)> {
    let labels = [
        (Status::Clear, "clear"),
        (Status::Tagged, "tagged"),
        (Status::Masked, "masked in a model"),
        (Status::Derived, "computed from personal data"),
        (Status::Unclassified, "unclassified"),
        (Status::Unknown, "unknown"),
    ];
    let count = |(status, label)| (report.columns.iter().filter(|it| it.status == status).count(), label);
    labels.into_iter().map(count).filter(|(count, _)| *count > 0)
}

fn summary(report: &Report) -> String {
    let counts = counts(report).map(|(count, label)| format!(", {} {label}", indicatif::HumanCount(count as u64)));
    format!("{}{}.", counted(report.columns.len(), "column"), counts.collect::<String>().replacen(',', ":", 1))
}
