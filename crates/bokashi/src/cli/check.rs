//! `bokashi check`.

use std::path::PathBuf;

use serde_json::json;

use super::Context;
use super::output::{Outcome, counted};
use super::reading::Reading;
use bokashi_jobs::Stopped;
use bokashi_jobs::check::check;

#[derive(clap::Args)]
pub struct Arguments {
    /// A database's URL, a file, a folder or a target's name. The policy must have a rule for each of its columns
    place: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let (project, problems) = context.read_policy()?;
    context.problems.extend(problems);
    let checked = match project {
        Some(project) => {
            check(&project, arguments.place.as_deref(), arguments.reading.options(), &mut context.problems)?
        }
        None => None,
    };
    let name = context.source.name();
    let text = match checked {
        _ if context.problems.stop_on_error().is_err() => format!("The check of {name} found errors."),
        Some(tables) => {
            format!(
                "{name} is valid for {} in {}.",
                counted(tables.iter().sum::<usize>(), "column"),
                counted(tables.len(), "table")
            )
        }
        None => format!("{name} is valid."),
    };
    Ok(Outcome::new(text, &json!({ "policy": name })))
}
