//! The command line: a file for each command.

mod access;
mod apply;
mod audit;
mod check;
mod conform;
mod copy;
mod dbt;
mod doctor;
mod elevate;
mod examples;
mod fake;
mod key;
mod lineage;
mod load;
mod output;
mod page;
mod plan;
mod plan_comment;
mod prompt;
mod reading;
mod remove;
mod scan;
mod serve;
mod sql;
mod verify;
mod verify_copy;

use std::path::PathBuf;
use std::process::ExitCode;

use bokashi_policy::{Code, Problem, Source};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::engines::ENGINES;
use bokashi_jobs::project::{self, Project};
use bokashi_jobs::{Problems, Stopped};
use output::Outcome;

const DEFAULT_POLICY: &str = "bokashi.yml";

/// Masking and access control as code.
///
/// A "place" is where data lives: a database's URL, a file, a folder, or the name of one of the policy's `targets`.
/// A "tier" is a level of masking that the policy defines, and the tier `raw` masks nothing.
///
/// The exit status is 0 if all is well, 1 if the command found something wrong, and 2 if it could not run.
#[derive(Parser)]
#[command(name = "bokashi", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The policy file
    #[arg(long, global = true, value_name = "FILE", default_value = DEFAULT_POLICY)]
    policy: PathBuf,
    /// Print the result, and any problems, as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write a first policy, with rules for the columns of a database or of files
    Init(scan::InitArguments),
    /// Find the columns that look personal
    Scan(scan::Arguments),
    /// Copy a database or files, with the personal data masked
    Copy(copy::Arguments),
    /// Show how a database's roles, grants and live masks differ from the policy
    Plan(plan::Arguments),
    /// Make a database's roles, grants and live masks match the policy
    Apply(apply::Arguments),
    /// Look for leaks, by querying as each role or by searching a copy for its source's values
    Verify(verify::Arguments),
    /// Show who sees what, and through which roles
    Access(access::Arguments),
    /// Ask for a role for a limited time, or approve, end or list such requests
    Elevate(elevate::Arguments),
    /// Show the history of access changes, role requests, loads, copies and key operations
    Audit(audit::Arguments),
    /// Take bokashi out of a database, and give back the grants that `apply` took
    Remove(remove::Arguments),
    /// Merge files into a table, and keep its masks and grants
    Load(load::Arguments),
    /// Serve a page for loads, elevations and the audit trail
    Serve(serve::Arguments),
    /// Write a table of made-up people
    Fake(fake::Arguments),
    /// Manage the secret key that masks such as `hash` use
    #[command(subcommand)]
    Key(key::Arguments),
    /// Check that the policy is valid, and that it has a rule for every column
    Check(check::Arguments),
    /// Show each dbt column's tag, and where it came from
    Lineage(lineage::Arguments),
    /// Work with the dbt project
    #[command(subcommand)]
    Dbt(dbt::Arguments),
    /// Print a tag's mask as one SQL expression
    Sql(sql::Arguments),
    /// Check that an engine's masks give the same bytes as bokashi's own
    Conform(conform::Arguments),
    /// Test the connection, the privileges and the features that bokashi needs in a place
    Doctor(doctor::Arguments),
    /// Print the policy's JSON Schema, for editors
    Schema,
    /// Print a shell's completion script
    Completions {
        /// Save the script where this shell looks for completions, or source it at start-up
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Whether it is run for what it writes, and not for what it prints.
    fn writes(&self) -> bool {
        match self {
            Command::Init(_) | Command::Copy(_) | Command::Apply(_) | Command::Load(_) => true,
            Command::Fake(_) | Command::Dbt(_) | Command::Remove(_) => true,
            Command::Key(key::Arguments::Init(_) | key::Arguments::Rotate { .. }) => true,
            Command::Elevate(arguments) => !arguments.list,
            Command::Scan(arguments) => arguments.write,
            Command::Access(arguments) => arguments.html.is_some(),
            Command::Lineage(arguments) => arguments.html.is_some(),
            _ => false,
        }
    }

    /// Whether it decides what is masked. The others would only repeat which computed columns are NULL.
    fn tells_of_derived_columns(&self) -> bool {
        matches!(self, Command::Check(_) | Command::Plan(_) | Command::Apply(_) | Command::Copy(_))
    }
}

fn command() -> clap::Command {
    examples::added_to(Arguments::command(), "")
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "bokashi", &mut script);
    Outcome::document(&String::from_utf8_lossy(&script))
}

/// What a command works with.
struct Context {
    policy_path: PathBuf,
    source: Source,
    problems: Problems,
    is_json: bool,
}

impl Context {
    /// The project if its policy is valid, with the policy's errors and warnings.
    fn read_policy(&mut self) -> Result<(Option<Project>, Vec<Problem>), Stopped> {
        let text = self.problems.require(project::read_text(&self.policy_path))?;
        self.source = Source::new(self.policy_path.display().to_string(), &text);
        Ok(Project::parse(&self.policy_path, &text, ENGINES))
    }

    /// Leaves the policy's warnings to `check`.
    fn project(&mut self) -> Result<Project, Stopped> {
        let (project, problems) = self.read_policy()?;
        self.problems.extend(problems.into_iter().filter(Problem::is_error));
        project.ok_or(Stopped)
    }

    /// For a command that can do without a policy.
    fn project_if_any(&mut self) -> Result<Project, Stopped> {
        match self.policy_path.as_os_str() == DEFAULT_POLICY && !self.policy_path.exists() {
            true => Project::parse(&self.policy_path, "version: 1", ENGINES).0.ok_or(Stopped),
            false => self.project(),
        }
    }
}

/// Runs the command that the process was given.
pub fn run() -> ExitCode {
    // A panic's message could quote a cell, so it is never shown.
    std::panic::set_hook(Box::new(|_| {}));
    let arguments = Arguments::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let mut context = Context {
        policy_path: arguments.policy,
        source: Source::default(),
        problems: Problems::default(),
        is_json: arguments.json,
    };
    let writes = arguments.command.writes();
    let keeps_all = arguments.json || arguments.command.tells_of_derived_columns();
    let command = std::panic::AssertUnwindSafe(|| match arguments.command {
        Command::Init(arguments) => scan::init(arguments, &mut context),
        Command::Scan(arguments) => scan::run(arguments, &mut context),
        Command::Copy(arguments) => copy::run(arguments, &mut context),
        Command::Plan(arguments) => plan::run(arguments, &mut context),
        Command::Apply(arguments) => apply::run(arguments, &mut context),
        Command::Verify(arguments) => verify::run(arguments, &mut context),
        Command::Access(arguments) => access::run(arguments, &mut context),
        Command::Elevate(arguments) => elevate::run(arguments, &mut context),
        Command::Audit(arguments) => audit::run(arguments, &mut context),
        Command::Remove(arguments) => remove::run(arguments, &mut context),
        Command::Load(arguments) => load::run(arguments, &mut context),
        Command::Serve(arguments) => serve::run(arguments, &mut context),
        Command::Fake(arguments) => fake::run(arguments, &mut context),
        Command::Key(arguments) => key::run(arguments, &mut context),
        Command::Check(arguments) => check::run(arguments, &mut context),
        Command::Lineage(arguments) => lineage::run(arguments, &mut context),
        Command::Dbt(arguments) => dbt::run(arguments, &mut context),
        Command::Sql(arguments) => sql::run(arguments, &mut context),
        Command::Conform(arguments) => conform::run(arguments, &mut context),
        Command::Doctor(arguments) => doctor::run(arguments, &mut context),
        Command::Schema => Ok(Outcome::document(bokashi_policy::JSON_SCHEMA)),
        Command::Completions { shell } => Ok(completions(shell)),
    });
    let outcome = std::panic::catch_unwind(command).unwrap_or_else(|_| {
        Err(context
            .problems
            .stop(Code::Internal.error("bokashi stopped on an internal fault").help("please report the command")))
    });
    let outcome = outcome.map(|outcome| outcome.after_writing(writes));
    let mut problems = context.problems.into_vec();
    problems.retain(|it| keeps_all || it.is_error() || it.code != Code::DerivedColumn);
    output::print(outcome, &problems, &context.source, arguments.json)
}
