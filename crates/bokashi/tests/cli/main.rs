//! The binary, run as a user runs it. Tests that need other programs are in `tests/` at the root.
#![cfg(test)]

mod commands;
mod destinations;
mod examples;
mod library;
mod partitions;
mod recopies;
mod text_files;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

const POLICY: &str = "
version: 1
tags: { mail: { weak: email, strong: hash }, born: { default: { truncate: month } } }
columns: { '*': { mail: mail, born: born } }
clear: { '*': [id, note] }
";
const PEPPER: &str = "0123456789abcdef-tests";
const USERS: &str = "id,mail\n007,taro@example.com\n";
const USERS_WEAK: &str = "id,mail\n007,*****@example.com\n";

/// A folder with a policy, in which the binary runs.
struct Project(tempfile::TempDir);

#[derive(Debug)]
struct Run {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Project {
    fn new() -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        project.write("bokashi.yml", POLICY);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Project {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Without the record of a copy.
    fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.retain(|name| name != ".bokashi-copy.json");
        names.sort();
        names
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bokashi"));
        command.args(arguments.split(' ')).current_dir(self.path(""));
        command.env_clear().env("BOKASHI_PEPPER", PEPPER);
        command
    }

    #[track_caller]
    fn succeeds(&self, arguments: &str) -> Run {
        let run = Run::of(&mut self.command(arguments));
        assert_eq!(run.status, Some(0), "{run:?}");
        run
    }

    /// Also requires that nothing new is left in the folder.
    #[track_caller]
    fn refuses(&self, arguments: &str, expected: &str) -> Run {
        let before = self.list("");
        let run = Run::of(&mut self.command(arguments));
        assert!(run.status == Some(2) && run.stderr.contains(expected), "expected {expected:?}, got {run:?}");
        assert_eq!(self.list(""), before);
        run
    }
}

impl Run {
    fn of(command: &mut Command) -> Run {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
