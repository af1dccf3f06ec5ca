//! The structure of a database, from pg_dump.

use std::process::{Command, Output, Stdio};

use bokashi_policy::{Code, Problem};

use super::Source;
use super::script::Script;
use super::sequences::Sequences;
use crate::connect::UTF8;
use crate::{ident, qualified};

const PROGRAM_VARIABLE: &str = "BOKASHI_PG_DUMP";

fn pg_dump() -> Command {
    let mut command = Command::new(std::env::var_os(PROGRAM_VARIABLE).unwrap_or("pg_dump".into()));
    command.stdin(Stdio::null());
    command
}

/// `version` is the server's.
pub(crate) fn check_pg_dump(version: u32) -> Result<(), Problem> {
    let server = version / 10000;
    let help = format!("install the PostgreSQL {server} client programs, or name their pg_dump in {PROGRAM_VARIABLE}");
    let output = pg_dump().arg("--version").output();
    let output = output.map_err(|cause| {
        Code::MissingProgram.error(format!("cannot run pg_dump, which gives the structure: {cause}")).help(&help)
    })?;
    let version = String::from_utf8_lossy(&output.stdout)
        .split(|c: char| !c.is_ascii_digit())
        .find_map(|digits| digits.parse::<u32>().ok());
    match version {
        Some(version) if version >= server => Ok(()),
        Some(version) => Err(Code::MissingProgram
            .error(format!("pg_dump {version} is older than the server, which is {server}"))
            .help(help)),
        None => Err(Code::MissingProgram.error("pg_dump does not say which version it is").help(help)),
    }
}

impl Source {
    /// On a connection of its own if it can have one, and else on this session's.
    pub(super) fn dump(&self, sequences: &Sequences) -> Result<Script, Problem> {
        let failed = |cause: &dyn std::fmt::Display| Code::EngineError.error(format!("pg_dump failed: {cause}"));
        let text_of = |output: Output| match output.status.success() {
            true => Ok(output.stdout),
            false => {
                Err(failed(&String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("it gave no reason")))
            }
        };
        let direct = || {
            let mut command = self.dump_command(sequences, &self.session.encoding);
            self.server().export_to(&mut command);
            let bytes =
                text_of(command.args(["--snapshot", &self.snapshot]).output().map_err(|cause| failed(&cause))?)?;
            match self.session.charset()? {
                Some(charset) => Ok(charset.decode(&bytes, true)),
                None => String::from_utf8(bytes).map_err(|cause| failed(&cause)),
            }
        };
        let relayed = || {
            let bytes = text_of(self.session.lend(&mut self.dump_command(sequences, UTF8))?)?;
            String::from_utf8(bytes).map_err(|cause| failed(&cause))
        };
        let text = if self.session.is_pooled() { relayed() } else { direct().or_else(|it| relayed().map_err(|_| it)) };
        // Debian's wrapper is slow to start, and pg_dump itself refuses a newer server.
        if !text.as_ref().is_ok_and(|text| text.contains("\n-- Dumped by pg_dump version ")) {
            check_pg_dump(self.session.version)?;
        }
        Ok(Script::parse(&text?))
    }

    fn dump_command(&self, sequences: &Sequences, encoding: &str) -> Command {
        let mut command = pg_dump();
        command.args(["--no-password", "--encoding", encoding, "--quote-all-identifiers", "--lock-wait-timeout=30000"]);
        command.args(["--no-blobs", "--no-subscriptions", "--no-tablespaces"]);
        command.args(["--section=pre-data", "--section=post-data"]);
        command.args(self.own.schemas.iter().map(|schema| format!("--exclude-schema={}", ident(schema))));
        command.args(
            self.own.dependents.iter().map(|(schema, name)| format!("--exclude-table={}", qualified(schema, name))),
        );
        command.args(
            self.key_table.iter().map(|table| format!("--exclude-table={}", qualified(&table.schema, &table.name))),
        );
        // It reads every sequence even for a section that holds none.
        command.args(sequences.unreadable().map(|sequence| format!("--exclude-table-data={sequence}")));
        command
    }
}
