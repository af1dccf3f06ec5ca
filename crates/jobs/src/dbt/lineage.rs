//! Each dbt column's tag, and where it came from.

use std::path::Path;

use bokashi_dbt::ColumnLineage;
use bokashi_policy::{Code, ColumnPattern, Name};
use serde::Serialize;

use super::{Artifacts, Surveyed};
use crate::project::Project;
use crate::{Problems, Stopped};

pub struct Request<'a> {
    pub place: Option<&'a Path>,
    pub artifacts: Artifacts,
    pub columns: &'a [String],
}

#[derive(Serialize)]
pub struct Report {
    pub columns: Vec<ColumnLineage>,
    /// Those that the request left out, through which the others' lineage may lead.
    #[serde(skip)]
    pub others: Vec<ColumnLineage>,
}

pub fn lineage(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let surveyed = problems.require(Surveyed::of(project, request.place, &request.artifacts))?;
    let mut found = Problems::default();
    let (graph, catalog, classification) = surveyed.classify(&mut found)?;
    // The report itself says which columns lack a class. To refuse those is for `check`.
    problems.extend(found.into_vec().into_iter().filter(|problem| problem.is_error() && !problem.asks_for_rules()));
    problems.extend(graph.remarks.iter().cloned());

    let all = graph.report(&project.policy, &catalog, &classification);
    let patterns =
        problems.require(request.columns.iter().map(|it| ColumnPattern::parse(it)).collect::<Result<Vec<_>, _>>())?;
    let fits = |pattern: &ColumnPattern, it: &ColumnLineage| pattern.matches(&it.name, &Name::new(&it.column));
    if let Some((written, _)) =
        request.columns.iter().zip(&patterns).find(|(_, pattern)| !all.iter().any(|it| fits(pattern, it)))
    {
        let spell = |it: &ColumnLineage| {
            if written.contains('.') { format!("{}.{}", it.table, it.column) } else { it.column.clone() }
        };
        let names = Vec::from_iter(all.iter().map(spell));
        problems.require(Err(Code::InvalidArgument
            .error(format!("`--column {written}` matches no column"))
            .suggest(written, names.iter().map(String::as_str))))?;
    }
    let (columns, others) =
        all.into_iter().partition(|it| patterns.is_empty() || patterns.iter().any(|pattern| fits(pattern, it)));
    Ok(Report { columns, others })
}
