//! File formats and text encodings, by name.

use std::fmt;
use std::str::FromStr;

use bokashi_mask::{Conventions, DateOrder, DecimalMark};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Delimited { tabs: bool, gzip: bool },
    JsonLines { gzip: bool },
    Parquet,
    Xlsx,
}

const EXTENSIONS: [(&str, Format); 10] = [
    ("csv", Format::CSV),
    ("tsv", Format::Delimited { tabs: true, gzip: false }),
    ("csv.gz", Format::Delimited { tabs: false, gzip: true }),
    ("tsv.gz", Format::Delimited { tabs: true, gzip: true }),
    ("jsonl", Format::JsonLines { gzip: false }),
    ("jsonl.gz", Format::JsonLines { gzip: true }),
    ("ndjson", Format::JsonLines { gzip: false }),
    ("ndjson.gz", Format::JsonLines { gzip: true }),
    ("parquet", Format::Parquet),
    ("xlsx", Format::Xlsx),
];

impl Format {
    pub const CSV: Format = Format::Delimited { tabs: false, gzip: false };

    /// A file's name without its extension, and the format that the extension names.
    pub fn split(name: &str) -> Option<(&str, Format)> {
        // Spark names its parts so. Any other `.json` is more likely one document.
        let of_parts = [("json", Format::JsonLines { gzip: false }), ("json.gz", Format::JsonLines { gzip: true })];
        let mut known = EXTENSIONS.into_iter().chain(of_parts.into_iter().filter(|_| name.starts_with("part-")));
        known.find_map(|(extension, format)| Some((strip_extension(name, extension)?, format)))
    }

    pub fn is_gzipped(self) -> bool {
        matches!(self, Format::Delimited { gzip: true, .. } | Format::JsonLines { gzip: true })
    }
}

pub fn strip_extension<'a>(name: &'a str, extension: &str) -> Option<&'a str> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(extension.len())?)?;
    stem.strip_suffix('.').filter(|stem| !stem.is_empty() && end.eq_ignore_ascii_case(extension))
}

/// Its extension.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        EXTENSIONS
            .iter()
            .filter(|(_, format)| format == self)
            .take(1)
            .try_for_each(|(extension, _)| f.write_str(extension))
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Format, Self::Err> {
        let named = EXTENSIONS.into_iter().find(|(extension, _)| extension.eq_ignore_ascii_case(name));
        named
            .map(|(_, format)| format)
            .ok_or("the choices are csv, tsv and jsonl, each also with .gz, parquet and xlsx")
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Encoding(pub &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Encoding, Self::Err> {
        // The web's list of labels lacks the name that Japanese users know best.
        let label = if name.eq_ignore_ascii_case("cp932") { "shift_jis" } else { name };
        let known = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        known.map(Encoding).ok_or("unknown encoding; try utf-8, cp932, euc-jp, utf-16le or windows-1252")
    }
}

/// What text files cannot say for themselves.
#[derive(Debug, Clone, Copy, Default)]
pub struct ReadOptions {
    pub encoding: Option<Encoding>,
    /// The line, or a sheet's row, that holds the column names.
    pub header_row: Option<usize>,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
}

impl ReadOptions {
    /// For text that implies no decimal mark of its own.
    pub fn conventions(self) -> Conventions {
        Conventions { date_order: self.date_order, decimal_mark: self.decimal_mark.unwrap_or_default() }
    }
}
