//! `bokashi key`.

use std::path::PathBuf;

use bokashi_mask::Dialect;
use bokashi_policy::{Code, printable};
use serde_json::json;

use super::Context;
use super::output::Outcome;
use super::prompt::confirm;
use bokashi_jobs::Stopped;
use bokashi_jobs::live::key;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Store a key if the database has none. It comes from BOKASHI_PEPPER or BOKASHI_KEY, or else is random
    Init(Place),
    /// Replace the key with that of BOKASHI_PEPPER or BOKASHI_KEY, or else a random one
    Rotate {
        #[command(flatten)]
        place: Place,
        /// Replace the key without asking first
        #[arg(long, short)]
        yes: bool,
    },
    /// Print the key itself, for BOKASHI_KEY or a secret store
    Export(Place),
    /// Print a fingerprint of the key, which is safe to share and shows whether two keys are the same
    Fingerprint(Place),
    /// Print the key table's DDL for any engine
    Sql {
        #[arg(long, ignore_case = true, value_parser = super::sql::dialects())]
        dialect: Dialect,
    },
}

#[derive(clap::Args)]
pub struct Place {
    /// A postgres://, mysql://, snowflake:// or trino:// URL, or a target's name
    place: PathBuf,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let (project, problems) = (&context.project()?, &mut context.problems);
    Ok(match arguments {
        Arguments::Init(Place { place }) => {
            let (key, is_new) = problems.require(key::init(project, &place))?;
            let (fingerprint, done) =
                (key.fingerprint(), if is_new { "Stored a key" } else { "A key is stored already" });
            Outcome::new(
                format!("{done}: fingerprint {fingerprint}."),
                &json!({ "fingerprint": fingerprint, "created": is_new }),
            )
        }
        Arguments::Rotate { place: Place { place }, yes } => {
            let ask = |place: &str| match yes {
                true => Ok(()),
                false => {
                    confirm(&printable(&format!("Every keyed mask in {place} will give new values. Replace the key?")))
                }
            };
            let (old, new) = problems.require(key::rotate(project, &place, ask))?;
            let warning =
                Code::KeyReplaced.warning("values that were masked with the old key no longer join with new ones");
            problems.add(warning.help("refresh masked copies, and give other engines the new key"));
            let (old, new) = (old.fingerprint(), new.fingerprint());
            Outcome::new(
                format!("Replaced the key: fingerprint {new}, before {old}."),
                &json!({ "fingerprint": new, "previous": old }),
            )
        }
        Arguments::Export(Place { place }) => {
            let key = key::export(project, &place, problems)?;
            Outcome::new(key.expose().into(), &json!({ "key": key.expose() }))
        }
        Arguments::Fingerprint(Place { place }) => {
            let key = problems.require(key::stored(project, &place))?;
            problems.extend(key::mismatch(&key));
            Outcome::new(key.fingerprint(), &json!({ "fingerprint": key.fingerprint() }))
        }
        Arguments::Sql { dialect } => {
            let sql = dialect.key_table(&problems.require(project.policy.key_table_in(dialect))?).to_string();
            Outcome::new(sql.clone(), &json!({ "dialect": dialect.name(), "sql": sql }))
        }
    })
}
