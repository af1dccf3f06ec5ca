//! A connection, and its errors without the values that they may quote.

use std::path::Path;

use bokashi_files::DatabaseFile;
use bokashi_policy::{Code, Problem};
use rusqlite::{Connection, Error, ErrorCode, OpenFlags, Params, Row};

pub(crate) struct Session(pub Connection);

/// Sorting stays in memory, so no raw value reaches a temporary file. A file's own SQL may have no side effect.
const SETTINGS: &str = "pragma temp_store = memory; pragma trusted_schema = off; pragma foreign_keys = off;";

impl Session {
    /// Every query sees the rows as they are now, those in the write-ahead log too.
    pub fn reading(file: &DatabaseFile) -> Result<Session, Problem> {
        if !file.path.is_file() {
            return Err(Code::InvalidPlace.error(format!("{file} is not a file")).help("check the path"));
        }
        let session = Session::open(&file.path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        let begun = session.and_then(|it| it.execute("begin; select count(*) from sqlite_schema").map(|()| it));
        begun.map_err(|problem| problem.within(file))
    }

    /// Makes the file if it is missing.
    pub fn writing(path: &Path) -> Result<Session, Problem> {
        Session::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)
    }

    fn open(path: &Path, flags: OpenFlags) -> Result<Session, Problem> {
        let session =
            Session(Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX).map_err(problem)?);
        session.execute(SETTINGS).map(|()| session)
    }

    /// For statements of our own, whose rows do not matter.
    pub fn execute(&self, sql: &str) -> Result<(), Problem> {
        self.0.execute_batch(sql).map_err(problem)
    }

    /// For one statement that a file holds. Whatever follows it is refused.
    pub fn define(&self, sql: &str) -> Result<(), Problem> {
        self.0.execute(sql, []).map(drop).map_err(problem)
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, Problem> {
        let all = || self.0.prepare(sql)?.query_map(parameters, read)?.collect::<Result<_, _>>();
        all().map_err(problem)
    }

    pub fn has_any(&self, from: &str) -> Result<bool, Problem> {
        self.0.query_row(&format!("select exists (select 1 from {from})"), [], |row| row.get(0)).map_err(problem)
    }
}

pub(crate) fn problem(error: Error) -> Problem {
    let (code, message) = match error {
        Error::SqliteFailure(failure, message) => (failure.code, message.unwrap_or_else(|| failure.to_string())),
        Error::SqlInputError { error, msg, .. } => (error.code, msg),
        Error::MultipleStatement => {
            return Code::Internal.error("SQLite was given more than one statement").help("remove the `;`");
        }
        _ => {
            return Code::Internal
                .error("SQLite's catalog has an unexpected form")
                .help("run `pragma integrity_check` on it");
        }
    };
    // A value could only follow a quote.
    let kind = match code {
        ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => Code::Locked,
        ErrorCode::DatabaseCorrupt => Code::MalformedFile,
        ErrorCode::ConstraintViolation => Code::ConstraintViolated,
        _ => Code::EngineError,
    };
    let said = if message.ends_with(": syntax error") { "syntax error" } else { &message };
    let found = kind.error(format!("SQLite: {}", said.split(['\'', '"']).next().unwrap_or_default().trim()));
    match code {
        ErrorCode::NotADatabase => Code::CannotRead
            .error("it is not a SQLite database, or is encrypted")
            .help("a DuckDB file's name must end in .duckdb"),
        ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => found.help("close the program that has it open"),
        ErrorCode::DatabaseCorrupt => found.help("mend it with the `.recover` command of `sqlite3`"),
        ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::DiskFull | ErrorCode::SystemIoFailure => {
            found.help("check the free space, and the permissions of the file and its folder")
        }
        _ => found,
    }
}

/// Whether a function or a collation is missing or failed, and the file is sound.
pub(crate) fn is_about_expression(error: &Error) -> bool {
    matches!(error, Error::SqlInputError { .. }) || error.sqlite_error_code() == Some(ErrorCode::Unknown)
}
