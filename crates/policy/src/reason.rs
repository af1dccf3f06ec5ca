//! Why a problem arose, as data. The operators' page builds its sentences from these, in each of its languages.

use serde::Serialize;

/// What a problem's message says, for a reader that must not parse it. It never holds a cell's value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Particulars {
    /// `None` if the code says all that an operator can use.
    pub reason: Option<Reason>,
    pub sheet: Option<String>,
    /// A line of a file, or a row of a sheet.
    pub line: Option<usize>,
}

/// It is finer than a `Code`, and no part of the stable interface. Columns go by the headers that a file has for them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum Reason {
    // Of a file.
    UnknownFormat,
    NotAWorkbook,
    NotATable,
    EmptyFile,
    NoRows,
    Undecodable,
    LooksLikeUtf8,
    UnsavedFormula,
    AllSheetsHidden,
    MaskedCopy,
    HiddenSheet,
    UnrelatedSheet,
    TitleLeftOut { header_line: usize },
    TotalsLeftOut { count: u64 },

    // Of its header.
    NoHeader,
    DoubtfulHeader,
    SecondHeader,
    RepeatedHeader { header: String },
    UnfitHeader { columns: Vec<String> },
    UnknownHeaders { columns: Vec<String> },
    MisspeltHeader { header: String, nearest: String },
    MissingHeaders { columns: Vec<String> },
    AbsentColumns { columns: Vec<String> },
    ComputedColumns { columns: Vec<String> },

    // Of a row.
    UnclosedQuote,
    RaggedRow { count: usize },
    ValueWithoutHeader { position: usize },
    HiddenRow,
    TotalRow,
    SameKey { columns: Vec<String>, first: FirstRow },
    SameValue { columns: Vec<String>, first: FirstRow },
    BreaksRule { columns: Vec<String> },

    // Of a cell.
    SpreadsheetError,
    NulCharacter,
    TooLong { count: u32 },
    NotAChoice { choices: Vec<String> },
    NotAnInteger,
    NotANumber,
    NotABoolean,
    NotADate,
    NotATime,
    NotAMoment,
    OutOfRange,
    SerialDate,
    AmbiguousDate,
    AmbiguousNumber,
    LosesTime,
    LosesDigits,
    LooksMasked,
    MaskOfStored,

    // Of the table, and of the database.
    HoldsMasks,
    NotUnique { columns: Vec<String> },
    UnknownReference { columns: Vec<String> },
    PartOfRule { columns: Vec<String> },
    NoSuchTable { table: String },
    MasksPending { columns: Vec<String> },
    TableInUse,
    Unreachable,

    // Of the page itself.
    WrongPassword,
    NoPasswordAsked,
    TooManyAttempts,
    SessionEnded,
    SignInOutdated,
    NotYourLoad,
    UnusableFileName,
    FileTooLarge { megabytes: u64 },
    UploadBroken,
    MayNotReadTrail,

    // Of an elevation.
    NoElevations,
    MayNotAsk,
    MayNotApprove,
    MayNotEnd,
    NeedsReason,
    DurationOutOfRange { seconds: u64 },
    NotLent,
    NotPending,
}

/// The earlier of two rows that clash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FirstRow {
    pub line: usize,
    /// Only if it is another sheet than the later row's.
    pub sheet: Option<String>,
}

/// For a reason's list.
pub fn texts<T: ToString>(names: impl IntoIterator<Item = T>) -> Vec<String> {
    names.into_iter().map(|name| name.to_string()).collect()
}
