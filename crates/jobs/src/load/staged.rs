//! A load of files that lie inside the engine, and never leave it.

use bokashi_connector::load::{Attempt, Field, Flaw, LoadSchema, Loader, Outcome, StagedFile};
use bokashi_policy::{Code, Load, Mention, Name, Problem};

use super::{FileReport, Report, Request, fields, form};
use crate::dbt::{Artifacts, Classifier};
use crate::project::Project;
use crate::{Problems, Stopped};

pub fn load(
    project: &Project,
    targets: &[String],
    loader: &mut dyn Loader,
    request: &Request,
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let rules = problems.require(project.policy.load(request.name))?;
    if request.options.encoding.is_some() || request.options.decimal_mark.is_some() {
        let problem = Code::InvalidArgument.error("a stage is read as the policy says, whatever the command line does");
        return Err(problems.stop(problem.help("give the load `encoding` or `decimal_mark`, and run `bokashi apply`")));
    }
    let form = form(project, (targets, None), loader, problems)?;
    let mut warnings = Vec::new();
    let outcome = problems.require(load_stage(project, targets, (&form, rules), loader, &mut warnings))?;
    problems.extend(warnings.into_iter().chain(outcome.flaws.iter().map(Flaw::problem)).chain(outcome.problems));
    let file = |it: StagedFile| FileReport { name: it.name, digest: it.digest, purged: it.is_purged };
    let mut report = Report {
        table: form.table.to_string(),
        loaded: outcome.is_loaded,
        created: form.fields.is_none() && problems.stop_on_error().is_ok(),
        files: outcome.files.into_iter().map(file).collect(),
        rows_read: outcome.rows_read,
        bad_rows: outcome.flaws,
        ..Report::unloaded(request)
    };
    report.count(outcome.counts);
    Ok(report)
}

fn load_stage(
    project: &Project,
    targets: &[String],
    (form, rules): (&LoadSchema, &Load),
    loader: &dyn Loader,
    warnings: &mut Vec<Problem>,
) -> Result<Outcome, Problem> {
    let stage = loader.stage_loader().ok_or_else(|| Code::InvalidArgument.error("this load has no stage"))?;
    let signed = |mut fields: Vec<Field>| {
        fields::add_signs(&mut fields, &project.policy, form, rules);
        fields
    };
    if let Some(fields) = &form.fields {
        match fields::unapplied(fields, &project.policy, form, rules) {
            Some(problem) if problem.is_error() => return Err(problem),
            warning => warnings.extend(warning),
        }
        return stage.load_stage(&signed(fields.clone()), None);
    }
    let mut survey = stage.survey()?;
    if !survey.flaws.is_empty() || survey.problems.iter().any(Problem::is_error) {
        return Ok(survey);
    }
    let attempt = Attempt {
        files: survey.files.iter().map(|it| it.name.clone()).collect(),
        digests: survey.files.iter().map(|it| it.digest.clone()).collect(),
        ..Attempt::default()
    };
    let (headers, types): (Vec<Name>, Vec<_>) = std::mem::take(&mut survey.columns).into_iter().unzip();
    // `a*` fits `Ann Smith`, so a wildcard counts only for what columns are usually called.
    let is_column = |header: &Name| match fields::mention(&project.policy, (form, rules), header) {
        Mention::Exact => true,
        Mention::Wildcard => bokashi_scan::kind_named(header.as_str()).is_some(),
        Mention::None => false,
    };
    // What names no column may be a row of data, and is not shown.
    let fields = match !headers.iter().any(is_column) {
        true => Err(Code::UnmatchedName
            .error(format!("no header names a column that the policy classifies in `{}`", form.table))
            .help("add a header, or a rule that names one of its columns in full")),
        false => Classifier::open(project, targets, &Artifacts::default())
            .and_then(|classifier| fields::created(&classifier, (form, rules), headers.iter(), |_| Ok(types), loader)),
    };
    match fields {
        Ok(fields) => stage.load_stage(&signed(fields), Some(&attempt)),
        Err(problem) => {
            loader.give_up(&attempt)?;
            survey.problems.push(problem);
            Ok(survey)
        }
    }
}
