//! Whether an engine's masks give what the native ones give.

mod vectors;

use std::collections::BTreeMap;
use std::path::Path;

use bokashi_connector::Console;
use bokashi_mask::{Dialect, SqlError, Trial, Type, Value};
use bokashi_policy::{Code, Problem};
use serde::Serialize;
use serde_json::Value as Json;

use super::place::Place;
use super::project::Project;

#[derive(Serialize)]
pub struct Report {
    pub dialect: &'static str,
    /// How many were compared.
    pub results: usize,
    pub differences: Vec<Difference>,
    /// The masks on which the engine raised an error.
    pub errors: Vec<Remark>,
    /// Those for which bokashi writes no SQL in the dialect.
    pub not_checked: Vec<Remark>,
}

#[derive(Serialize)]
pub struct Difference {
    pub r#type: String,
    pub mask: String,
    pub input: Json,
    pub by: Json,
    pub expected: Json,
    /// As the engine spells it.
    pub actual: Json,
}

#[derive(Serialize)]
pub struct Remark {
    pub r#type: String,
    pub mask: String,
    pub reason: String,
}

/// A query that checks itself.
#[derive(Serialize)]
pub struct Script {
    pub dialect: &'static str,
    pub results: usize,
    pub not_checked: Vec<Remark>,
    pub sql: String,
}

pub fn script(dialect: Dialect, types: &[Type]) -> Result<Script, Problem> {
    let (trials, not_checked) = trials(dialect, types)?;
    let sql = Trial::self_check(dialect, &trials).map_err(unwritable)?.to_string();
    Ok(Script { dialect: dialect.name(), results: trials.iter().map(Trial::size).sum(), not_checked, sql })
}

pub fn conform(project: &Project, place: &Path, types: &[Type]) -> Result<Report, Problem> {
    let console = Place::resolve(place, project)?.connector.console()?;
    let (trials, not_checked) = trials(console.dialect(), types)?;
    let mut report = Report {
        dialect: console.dialect().name(),
        results: 0,
        differences: Vec::new(),
        errors: Vec::new(),
        not_checked,
    };
    for trial in &trials {
        if report.run(trial, &*console).is_ok() {
            continue;
        }
        for check in &trial.checks {
            if let Err(problem) = report.run(&trial.only(check), &*console) {
                still_answers(&*console)?;
                report.errors.push(Remark {
                    r#type: trial.ty.to_string(),
                    mask: check.mask.to_string(),
                    reason: problem.message,
                });
            }
        }
    }
    Ok(report)
}

/// A lost connection, or a session that can run nothing, is no fault of a mask.
fn still_answers(console: &dyn Console) -> Result<(), Problem> {
    let mut trial = Trial::new(console.dialect(), &Type::INTEGER, &[Value::Integer(1)]);
    trial.add(&bokashi_mask::Mask::Keep).map_err(unwritable)?;
    console.rows(&trial.query().map_err(unwritable)?).map(drop)
}

impl Report {
    /// Adds nothing unless every result came back, once.
    fn run(&mut self, trial: &Trial, console: &dyn Console) -> Result<(), Problem> {
        let rows = console.rows(&trial.query().map_err(unwritable)?)?;
        let read = |row: &Vec<Option<String>>| {
            let [Some(check), Some(input), Some(differs), actual] = &row[..] else { return None };
            let (check, input) = (check.parse::<usize>().ok()?, input.parse::<usize>().ok()?);
            let (of_mask, (value, by)) = (trial.checks.get(check)?, trial.inputs.get(input)?);
            let difference = (differs != "0").then(|| Difference {
                r#type: trial.ty.to_string(),
                mask: of_mask.mask.to_string(),
                input: spelt(value),
                by: of_mask.mask.by().map_or(Json::Null, |_| spelt(by)),
                expected: spelt(&of_mask.expected[input]),
                actual: actual.clone().into(),
            });
            Some(((check, input), difference))
        };
        let results = BTreeMap::from_iter(rows.iter().filter_map(read));
        if results.len() != trial.size() || rows.len() != trial.size() {
            return Err(
                Code::Internal.error(format!("the engine did not give one row for each of {} inputs", trial.size()))
            );
        }
        self.results += results.len();
        self.differences.extend(results.into_values().flatten());
        Ok(())
    }
}

fn spelt(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Array(elements) => elements.iter().map(spelt).collect(),
        Value::Real(number) => format!("{number:?}").into(),
        Value::Double(number) => format!("{number:?}").into(),
        _ => value.to_string().into(),
    }
}

/// A trial for each of the types, or for all if none is given; and the masks that the dialect refuses.
fn trials(dialect: Dialect, types: &[Type]) -> Result<(Vec<Trial>, Vec<Remark>), Problem> {
    let suites =
        vectors::suites().ok_or_else(|| Code::Internal.error("the built-in vectors cannot be read").help(REPORT_IT))?;
    if let Some(unknown) = types.iter().find(|ty| suites.iter().all(|suite| suite.ty != **ty)) {
        let known = Vec::from_iter(suites.iter().map(|suite| suite.ty.to_string())).join(", ");
        return Err(Code::UnknownName
            .error(format!("there are no vectors of type {unknown}"))
            .help(format!("use one of {known}")));
    }
    let (mut trials, mut refused) = (Vec::new(), Vec::new());
    for suite in suites.iter().filter(|suite| types.is_empty() || types.contains(&suite.ty)) {
        let mut trial = Trial::new(dialect, &suite.ty, &suite.values);
        for mask in &suite.masks {
            match trial.add(mask) {
                Err(lack @ SqlError::Unsupported { .. }) => {
                    refused.push(Remark {
                        r#type: suite.ty.to_string(),
                        mask: mask.to_string(),
                        reason: lack.to_string(),
                    });
                }
                other => other.map_err(unwritable)?,
            }
        }
        trials.extend((trial.size() > 0).then_some(trial));
    }
    match refused.first() {
        Some(first) if trials.is_empty() => Err(Code::Unsupported
            .error(format!("there is nothing to check: {}", first.reason))
            .help("give another `--type`")),
        _ => Ok((trials, refused)),
    }
}

const REPORT_IT: &str = "please report the command";

fn unwritable(cause: SqlError) -> Problem {
    Code::Internal.error(format!("the vectors cannot be written as SQL: {cause}")).help(REPORT_IT)
}
