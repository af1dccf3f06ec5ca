//! The server's errors, without the values that they may quote.

use bokashi_policy::{Code, Problem};
use mysql::{DriverError, Error};

/// The messages of these errors hold only names and numbers.
const NAMES_ONLY: [u16; 53] = [
    1005, 1007, 1040, 1044, 1045, 1048, 1049, 1050, 1054, 1059, 1060, 1061, 1071, 1100, 1118, 1129, 1130, 1142, 1143,
    1146, 1153, 1205, 1226, 1227, 1264, 1265, 1273, 1290, 1298, 1304, 1305, 1356, 1359, 1364, 1370, 1396, 1406, 1412,
    1418, 1419, 1449, 1451, 1452, 1470, 1698, 1822, 1824, 1826, 3159, 3780, 3819, 3988, 4025,
];
const DENIED: [u16; 6] = [1044, 1142, 1143, 1227, 1370, 1419];
const MISSING: [u16; 3] = [1049, 1054, 1146];
const TIMED_OUT: [u16; 2] = [1969, 3024];
const DUPLICATE: [u16; 2] = [1062, 1586];
/// The server is ending the connection.
const KILLED: [u16; 3] = [1053, 1927, 4031];

pub(crate) struct Failure {
    /// The server's own. It is 0 if the server said nothing.
    number: u16,
    pub problem: Problem,
}

impl Failure {
    pub fn is_denial(&self) -> bool {
        DENIED.contains(&self.number)
    }

    pub fn is_missing(&self) -> bool {
        MISSING.contains(&self.number)
    }

    /// Whether the binary log forbids this login any trigger or function.
    pub fn needs_trust(&self) -> bool {
        self.number == 1419
    }

    pub fn is_timeout(&self) -> bool {
        TIMED_OUT.contains(&self.number)
    }

    /// Whether the statement may have run all the same.
    pub fn is_lost_connection(&self) -> bool {
        self.number == 0 || KILLED.contains(&self.number)
    }

    pub fn within(self, place: impl std::fmt::Display) -> Problem {
        self.problem.within(place)
    }

    pub(super) fn lost() -> Failure {
        let problem = Code::CannotConnect.error("the connection to the server was lost");
        problem.help("run it again; if a row is very large, raise the server's `max_allowed_packet`").into()
    }

    pub(super) fn of_server(number: u16, message: &str) -> Failure {
        let after = |words: &str| message.rsplit_once(words).map(|(_, rest)| rest);
        let start = message.split(['\'', '"']).next().unwrap_or_default().trim_end_matches([' ', ':']);
        let said = match number {
            _ if NAMES_ONLY.contains(&number) => message.into(),
            _ if DUPLICATE.contains(&number) => {
                format!("two rows are equal in the key {}", after(" for key ").unwrap_or("that is unique"))
            }
            1292 | 1366 if message.contains(" at row ") && message.starts_with("Incorrect") => {
                format!("{start} for column {}", after(" for column ").unwrap_or_default())
            }
            // A trigger's SIGNAL says what it likes.
            1642..=1644 => "a trigger or a routine has raised an error".into(),
            1064 => "a statement has an error in its syntax".into(),
            1526 => "the table has no partition for a value".into(),
            _ => start.to_owned(),
        };
        // The row's number counts within one batch.
        let said = said.rsplit_once(" at row ").map_or(&*said, |(said, _)| said);
        let (code, help) = match number {
            1045 | 1698 => (Code::SignInFailed, "check the user, and the password in ~/.my.cnf or MYSQL_PWD"),
            1049 => (Code::InvalidPlace, "check the database's name"),
            3159 => (Code::CannotConnect, "add `?ssl-mode=REQUIRED` to the URL"),
            1419 => (Code::PermissionDenied, "set the server's `log_bin_trust_function_creators`"),
            _ if DENIED.contains(&number) => (Code::PermissionDenied, "grant that, or connect as another user"),
            _ if KILLED.contains(&number) => return Failure { number, ..Failure::lost() },
            1205 => (Code::Locked, "try again once the transactions that use it have ended"),
            1412 => (Code::ChangedMeanwhile, "run it again"),
            1273 => (Code::Unsupported, "copy to a server of the source's kind, or use `--rows-only`"),
            _ if DUPLICATE.contains(&number) => (
                Code::DuplicateKey,
                "its collation may hold different texts equal, such as `a` and `A`; if it is masked, use `hash`",
            ),
            1048 | 1451 | 1452 | 3819 | 4025 => (Code::ConstraintViolated, "correct the rows, or choose another mask"),
            1264 | 1265 | 1292 | 1366 | 1406 | 3988 => (
                Code::InvalidValue,
                "the column's type or character set cannot hold a value; correct that, or choose another mask",
            ),
            _ => return Failure { number, problem: Code::EngineError.error(format!("MySQL error {number}: {said}")) },
        };
        Failure { number, problem: code.error(format!("MySQL error {number}: {said}")).help(help) }
    }

    /// For an error before the session began.
    pub(super) fn of_connecting(error: Error) -> Failure {
        let (cause, help) = match &error {
            Error::MySqlError(_) => return error.into(),
            Error::DriverError(DriverError::CouldNotConnect(Some((_, _, kind)))) => {
                (kind.to_string(), "check the host and the port, and that the server is running")
            }
            Error::DriverError(DriverError::TlsNotSupported) => {
                ("the server has no TLS".into(), "turn it on there, or add `?ssl-mode=DISABLED` to the URL")
            }
            Error::DriverError(DriverError::CleartextPluginDisabled) => (
                "the server asks for the password in clear".into(),
                "add `?ssl-mode=VERIFY_IDENTITY&enable-cleartext-plugin=1` to the URL",
            ),
            _ if error.to_string().contains("certificate") => (
                "the server's certificate is not trusted, or is not for this host".into(),
                "name its authority in `ssl-ca`, and a host that it has; `ssl-mode=REQUIRED` encrypts without a check",
            ),
            Error::IoError(cause) => (cause.to_string(), "check the host and the port, and that the server is running"),
            Error::DriverError(cause) => (cause.to_string(), "check that it is a MySQL or MariaDB server"),
            _ => ("the handshake failed".into(), "check that it is a MySQL or MariaDB server, and the TLS options"),
        };
        Code::CannotConnect.error(format!("cannot connect: {cause}")).help(help).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::MySqlError(error) => Failure::of_server(error.code, &error.message),
            _ => Failure::lost(),
        }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Failure {
        Failure { number: 0, problem }
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Problem {
        failure.problem
    }
}
