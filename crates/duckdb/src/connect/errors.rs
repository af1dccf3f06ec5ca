//! DuckDB's errors, without the values that they quote.

use bokashi_policy::{Code, Problem};

/// Starts the errors of bokashi's own functions.
pub(super) const OWN: &str = "bokashi: ";

/// It cannot be printed, only made a `Problem`.
pub(crate) enum Failure {
    /// Before any row was read.
    Planning(String),
    Running(String),
    Unexpected,
}

/// Such as `Binder`, and the message's first line.
fn split(message: &str) -> (&str, &str) {
    let parts = message.lines().next().and_then(|line| line.split_once(" Error: "));
    parts.filter(|(kind, _)| kind.chars().all(|c| c.is_ascii_alphabetic() || c == ' ')).unwrap_or(("unknown", ""))
}

impl Failure {
    pub(super) fn of_opening(self, version: &str) -> Problem {
        let (Failure::Planning(message) | Failure::Running(message)) = &self else { return self.into() };
        let (cause, help) = match split(message).1 {
            said if said.contains("version number") || said.contains("storage version") => (
                format!("its storage format is not one that libduckdb {version} reads"),
                "set BOKASHI_DUCKDB to the library of the release that wrote it, or write it with an earlier \
                `storage_compatibility_version`",
            ),
            said if said.contains("lock") || said.contains("another process") => {
                ("another program has it open".into(), "close it there, and try again")
            }
            said if said.contains("not a valid DuckDB") => ("it is not a DuckDB database".into(), "check the path"),
            said => (format!("DuckDB cannot open it: {said}"), "check the path and its permissions"),
        };
        Code::CannotRead.error(cause).help(help)
    }

    /// Whether an expression does not fit the types or the values that it was given.
    pub fn is_mismatch(&self) -> bool {
        matches!(self, Failure::Planning(it) | Failure::Running(it) if ["Binder", "Conversion", "Invalid Input"].contains(&split(it).0))
    }

    /// Of a statement that reads no row.
    pub fn of_structure(self) -> Problem {
        let (Failure::Planning(message) | Failure::Running(message)) = self else { return self.into() };
        let help = "recreate or drop what it names in the source, or copy to Parquet files, which take only the tables";
        let is_about_structure = matches!(split(&message).0, "Binder" | "Catalog" | "Dependency");
        let problem = Problem::from(Failure::Planning(message)).within("cannot copy the structure");
        if is_about_structure { problem.help(help) } else { problem }
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Problem {
        let (Failure::Planning(message) | Failure::Running(message)) = &failure else {
            return Code::Internal
                .error("DuckDB gave an answer of an unexpected form")
                .help("try another release of it");
        };
        let (cause, help) = match split(message) {
            ("Invalid Input", said) if said.starts_with(OWN) => (said[OWN.len()..].into(), "use `redact` or `nullify`"),
            ("Parser" | "Binder" | "Catalog" | "Permission" | "Dependency", said)
                if matches!(failure, Failure::Planning(_)) =>
            {
                // An enum's labels are values, and may stand inside other quotes.
                let said = said.split_inclusive("ENUM").next().unwrap_or_default();
                (format!("DuckDB: {said}"), "check any `sql` mask or `subset` on it")
            }
            ("IO", said)
                if ["Could not write", "Could not fsync", "Cannot open"].iter().any(|it| said.starts_with(it)) =>
            {
                ("DuckDB cannot read or write a file".into(), "check its free space and permissions")
            }
            ("Out of Memory", _) => ("DuckDB ran out of memory".into(), "work on fewer rows, or on a larger machine"),
            ("Constraint", said) => {
                let rules = [("Duplicate", "a unique"), ("Data contains", "a unique"), ("PRIMARY KEY", "a unique")];
                let rules = rules.into_iter().chain([("NOT NULL", "a NOT NULL"), ("CHECK", "a CHECK")]);
                let mut rules = rules.chain([("Violates foreign", "a foreign key")]);
                let rule = rules.find(|(start, _)| said.starts_with(start)).map_or("a", |(_, rule)| rule);
                (format!("a row breaks {rule} constraint"), "correct the rows, or choose masks that keep to it")
            }
            (kind, _) => (
                format!("DuckDB failed ({kind} Error; its message may quote a value)"),
                "check that any `sql` mask gives the column's type, and never raises",
            ),
        };
        let code = if split(message).0 == "Constraint" { Code::ConstraintViolated } else { Code::EngineError };
        code.error(cause).help(help)
    }
}
