//! The examples that end each command's help.

use clap::Command;

const EXAMPLES: &[&str] = &[
    "init",
    "init postgres://etl@db.example.com/shop",
    "scan prod",
    "scan data/ --write",
    "copy prod dev --replace",
    "copy prod dev.sql.gz",
    "copy nightly --replace",
    "copy customers.csv masked.parquet --tier weak --encoding cp932",
    "copy s3://lake/raw/ s3://lake/dev/ --replace",
    "copy trino://etl@trino.example.com/pg/shop trino://etl@trino.example.com/lake/shop_dev",
    "plan prod",
    "plan prod --check",
    "plan prod --markdown",
    "apply prod",
    "apply prod --yes --migrate 042_widen_mail.sql",
    "apply snowflake://my_connection/PRD_APP --yes",
    "verify prod --strict",
    "verify dev --source prod --html report.html",
    "access --column users.mail",
    "access prod --html access.html",
    "elevate postgres://anna@db.example.com/shop pii --for 2h --reason TICKET-123",
    "elevate postgres://sam@db.example.com/shop --approve 7",
    "audit prod --since 7d",
    "audit prod --csv --log postgresql.csv",
    "remove prod",
    "load optout prod",
    "load optout prod No.1_april.xlsx --dry-run",
    "serve prod --port 8080",
    "fake --rows 10000 --seed 1 --out people.csv",
    "fake --out dev --table lake.users --columns id,name=en.name,mail=en.email",
    "key init prod",
    "key rotate prod",
    "key export prod",
    "key fingerprint prod",
    "key sql --dialect bigquery",
    "check",
    "check prod",
    "lineage --column mart.customers.email",
    "lineage --html lineage.html",
    "dbt build --place prod",
    "dbt build --place prod -- --select tag:nightly --full-refresh",
    "dbt package transform/bokashi --place prod",
    "sql mail --tier strong --dialect snowflake --column email",
    "conform prod",
    "conform --dialect bigquery --sql",
    "doctor snowflake://my_connection/PRD_APP",
    "doctor prod --json",
    "schema",
    "completions bash",
    "completions zsh",
    "completions fish",
];

/// Gives each of the command's subcommands its own. `path` is what follows `bokashi` to reach the command.
pub fn added_to(command: Command, path: &str) -> Command {
    command.mut_subcommands(|command| {
        let path = format!("{path}{} ", command.get_name());
        let own = EXAMPLES.iter().filter(|example| format!("{example} ").starts_with(&path));
        let lines = String::from_iter(own.map(|example| format!("\n  bokashi {example}")));
        added_to(command.after_help(format!("Examples:{lines}")), &path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::command;

    #[test]
    fn each_command_has_an_example_that_it_accepts() {
        fn check(parent: &Command) {
            for child in parent.get_subcommands() {
                assert!(child.get_after_help().unwrap().to_string().contains("bokashi"), "{child}");
                check(child);
            }
        }
        check(&command());
        for example in EXAMPLES {
            command().try_get_matches_from(format!("bokashi {example}").split(' ')).unwrap();
        }
    }
}
