//! Runs the user's dbt.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bokashi_policy::{Code, Problem};

/// The options of `dbt build` that every command needs as well, each with a value.
const SHARED: [&str; 9] = [
    "--target",
    "-t",
    "--profile",
    "--profiles-dir",
    "--vars",
    "--threads",
    "--target-path",
    "--log-path",
    "--log-level-file",
];
const SHARED_SWITCHES: [&str; 3] = ["--no-partial-parse", "--no-version-check", "--no-send-anonymous-usage-stats"];
/// `dbt retry` takes these anew, and the rest from the run before it.
const NOT_REMEMBERED: [&str; 5] = ["--target", "-t", "--profile", "--profiles-dir", "--vars"];
const PRINTING_SWITCHES: [&str; 4] = ["--quiet", "-q", "--no-use-colors", "--warn-error"];

pub struct Dbt<'a> {
    pub program: &'a Path,
    pub folder: &'a Path,
    pub target_path: PathBuf,
    /// Those for `dbt build`.
    pub arguments: &'a [String],
    /// Whether standard output is kept for JSON.
    pub prints_to_stderr: bool,
}

/// The last value of an option, written after it or after an equals sign.
pub fn option<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    let value = |(at, argument): (usize, &'a String)| match argument.strip_prefix(name)? {
        "" => arguments.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    };
    arguments.iter().enumerate().filter_map(value).next_back()
}

impl Dbt<'_> {
    pub fn is_full_refresh(&self) -> bool {
        self.arguments.iter().any(|it| it == "--full-refresh" || it == "-f")
    }

    fn given(&self, options: &[&str], switches: &[&str]) -> Vec<String> {
        let valued = options.iter().filter_map(|name| Some([*name, option(self.arguments, name)?])).flatten();
        valued
            .chain(self.arguments.iter().map(String::as_str).filter(|it| switches.contains(it)))
            .map(Into::into)
            .collect()
    }

    fn command(&self, words: &[&str], arguments: &[String]) -> Command {
        // It runs in the project's folder, and these were given in another.
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or(path.into());
        let is_path = self.program.components().count() > 1;
        let mut command = Command::new(if is_path { absolute(self.program) } else { self.program.into() });
        command.current_dir(self.folder).args(words).args(arguments);
        for prefix in ["DBT_", "DBT_ENGINE_"] {
            let profiles = std::env::var_os(format!("{prefix}PROFILES_DIR")).filter(|it| !it.is_empty());
            command.envs(profiles.map(|it| (format!("{prefix}PROFILES_DIR"), OsString::from(absolute(it.as_ref())))));
            command
                .env_remove(format!("{prefix}PROJECT_DIR"))
                .env(format!("{prefix}TARGET_PATH"), absolute(&self.target_path));
        }
        command.env("BOKASHI_DBT_BUILD", "1");
        command
    }

    fn not_started(&self, cause: std::io::Error) -> Problem {
        Code::MissingProgram
            .error(format!("cannot run `{}` in {}: {cause}", self.program.display(), self.folder.display()))
            .help("install dbt, or name its program with `--dbt`")
    }

    /// Runs a command that only prepares the build. If that fails, the inner error is what it printed.
    pub fn prepare(&self, words: &[&str]) -> Result<Result<(), String>, Problem> {
        let options = if words == ["deps"] { &NOT_REMEMBERED[..] } else { &SHARED };
        let mut command = self.command(words, &self.given(options, &SHARED_SWITCHES));
        let output = command.arg("--quiet").env_remove("DBT_FULL_REFRESH").stdin(Stdio::null()).output();
        let output = output.map_err(|cause| self.not_started(cause))?;
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().into();
        Ok(if output.status.success() { Ok(()) } else { Err(printed) })
    }

    /// Whether it succeeded.
    pub fn build(&self) -> Result<bool, Problem> {
        self.run(self.command(&["build"], self.arguments))
    }

    /// Runs the nodes that failed or were skipped.
    pub fn retry(&self) -> Result<bool, Problem> {
        let options = [&NOT_REMEMBERED[..], &["--log-path", "--log-format", "--log-level"]].concat();
        let mut command = self.command(&["retry"], &self.given(&options, &PRINTING_SWITCHES));
        // It would look there for the last run's results.
        command.env_remove("DBT_STATE").env_remove("DBT_ENGINE_STATE");
        self.run(command)
    }

    fn run(&self, mut command: Command) -> Result<bool, Problem> {
        if self.prints_to_stderr {
            command.stdout(std::io::stderr());
        }
        Ok(command.status().map_err(|cause| self.not_started(cause))?.success())
    }
}
