//! The structure of a database, from pg_dump.

use std::process::{Command, Stdio};

use bokashi_policy::Problem;

use super::Source;
use super::script::Script;
use super::sequences::Sequences;
use crate::postgres::{ident, literal, qualified};

const PROGRAM_VARIABLE: &str = "BOKASHI_PG_DUMP";

fn pg_dump() -> Command {
    let mut command = Command::new(std::env::var_os(PROGRAM_VARIABLE).unwrap_or("pg_dump".into()));
    command.stdin(Stdio::null());
    command
}

impl Source {
    pub(super) fn check_pg_dump(&self) -> Result<(), Problem> {
        let server = self
            .session
            .value::<u32>(&format!("current_setting({})::integer / 10000", literal("server_version_num")))?;
        let help =
            format!("install the PostgreSQL {server} client programs, or name their pg_dump in {PROGRAM_VARIABLE}");
        let output = pg_dump().arg("--version").output();
        let output = output.map_err(|cause| {
            Problem::error(format!("cannot run pg_dump, which gives the structure: {cause}")).help(&help)
        })?;
        let version = String::from_utf8_lossy(&output.stdout)
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|digits| digits.parse::<u32>().ok());
        match version {
            Some(version) if version >= server => Ok(()),
            Some(version) => {
                Err(Problem::error(format!("pg_dump {version} is older than the server, which is {server}")).help(help))
            }
            None => Err(Problem::error("pg_dump does not say which version it is").help(help)),
        }
    }

    /// `section` is `pre-data` or `post-data`.
    pub(super) fn dump(&self, section: &str, sequences: &Sequences) -> Result<Script, Problem> {
        let mut command = pg_dump();
        self.server().export_to(&mut command);
        command.args(["--no-password", "--encoding=UTF8", "--quote-all-identifiers", "--lock-wait-timeout=30000"]);
        command.args(["--no-blobs", "--no-subscriptions", "--no-tablespaces", "--section", section]);
        command.args(["--snapshot", &self.snapshot]);
        command.args(self.own.schemas.iter().map(|schema| format!("--exclude-schema={}", ident(schema))));
        command.args(
            self.own.dependents.iter().map(|(schema, name)| format!("--exclude-table={}", qualified(schema, name))),
        );
        command.args(
            self.key_table.iter().map(|table| format!("--exclude-table={}", qualified(&table.schema, &table.name))),
        );
        // It reads every sequence even for a section that holds none.
        command.args(sequences.unreadable().map(|sequence| format!("--exclude-table-data={sequence}")));
        let failed = |cause: &dyn std::fmt::Display| Problem::error(format!("pg_dump failed: {cause}"));
        let output = command.output().map_err(|cause| failed(&cause))?;
        if !output.status.success() {
            return Err(failed(&String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("it gave no reason")));
        }
        Ok(Script::parse(str::from_utf8(&output.stdout).map_err(|cause| failed(&cause))?))
    }
}
