//! Reads one cell as its column's value.

use std::borrow::Cow;

use bokashi_mask::{Conventions, DecimalMark, NANOS_PER_DAY, Type, Unreadable, Value, parse_as};
use bokashi_policy::{Code, DateFormat, Problem, Reason, listed, texts};
use chrono::{Datelike, NaiveDate};
use regex::Regex;

use super::precision;
use bokashi_connector::load::Field;

/// How a file spells dates and numbers.
#[derive(Clone)]
pub(super) struct Spelt {
    conventions: Conventions,
    /// For chrono.
    date_format: Option<String>,
    /// A workbook's own numbers have a point, whatever its cells of text have.
    is_workbook: bool,
}

pub(super) struct CellReader<'a> {
    field: &'a Field,
    is_key: bool,
    may_round: bool,
    spelt: &'a Spelt,
    masked: Option<Regex>,
}

impl Spelt {
    pub fn new(conventions: Conventions, format: Option<&DateFormat>, is_workbook: bool) -> Spelt {
        let parts = [("YYYY", "%Y"), ("YY", "%y"), ("MM", "%m"), ("DD", "%d")];
        let for_chrono = |it: &DateFormat| parts.iter().fold(it.as_str().to_owned(), |it, (a, b)| it.replace(a, b));
        // An order that was chosen for this one file wins over the load's format.
        let format = format.and_then(|it| conventions.date_order.map_or(Some(it.clone()), |order| it.in_order(order)));
        let format = format.as_ref();
        let date_order = conventions.date_order.or(format.and_then(DateFormat::order));
        Spelt {
            conventions: Conventions { date_order, ..conventions },
            date_format: format.map(for_chrono),
            is_workbook,
        }
    }

    pub fn parse(&self, text: &str, ty: &Type) -> Result<Value, Unreadable> {
        let is_moment = matches!(ty, Type::Date | Type::Timestamp | Type::TimestampTz);
        let formatted = self.date_format.as_ref().filter(|_| is_moment).and_then(|format| {
            let (date, time) = NaiveDate::parse_and_remainder(text.trim(), format).ok()?;
            // chrono takes `24` for that year, and the `20` of `2024` for a short one.
            (date.year() >= 1000 && (time.is_empty() || time.starts_with([' ', 'T']))).then(|| format!("{date}{time}"))
        });
        let text = formatted.as_deref().unwrap_or(text);
        match ty {
            // A time without a zone is left to the database's own.
            Type::TimestampTz => {
                parse_as(text, &Type::Timestamp, self.conventions).or_else(|_| parse_as(text, ty, self.conventions))
            }
            _ if self.is_workbook && !text.contains(',') => {
                parse_as(text, ty, Conventions { decimal_mark: DecimalMark::Point, ..self.conventions })
            }
            _ => parse_as(text, ty, self.conventions),
        }
    }
}

pub(super) fn any_of(signs: &[String]) -> Result<Option<Regex>, Problem> {
    let regex = (!signs.is_empty()).then(|| Regex::new(&format!("(?s)^(?:{})$", signs.join("|")))).transpose();
    regex.map_err(|_| Code::Internal.error("the load's record of its masks is damaged").help("run `bokashi apply`"))
}

pub(super) fn looks_masked() -> Problem {
    Code::MaskedValue
        .error("the value is a masked one")
        .because(Reason::LooksMasked)
        .help("use a file from the original system; if this is raw, list the column under `may_look_masked`")
}

impl<'a> CellReader<'a> {
    /// `masked` is `any_of` the field's signs.
    pub fn new(field: &'a Field, (is_key, may_round): (bool, bool), spelt: &'a Spelt, masked: Option<Regex>) -> Self {
        CellReader { field, is_key, may_round, spelt, masked }
    }

    /// The value as SQL spells it.
    pub fn read<'c>(&self, cell: Option<&'c str>) -> Result<Option<Cow<'c, str>>, Problem> {
        let is_text = matches!(self.field.ty, Type::Text { .. });
        let Some(text) = cell.filter(|text| (is_text && !self.is_key) || !text.trim().is_empty()) else {
            return match self.is_key || self.field.is_required {
                true => Err(Code::MissingValue.error("the value is missing").help("fill it in")),
                false => Ok(None),
            };
        };
        if is_spreadsheet_s_fault(text.trim(), &self.field.ty) {
            return Err(Code::InvalidValue
                .error("the value is a spreadsheet's error, or a number that one has rounded")
                .because(Reason::SpreadsheetError)
                .help("type it again, in a cell that is formatted as text"));
        }
        // Exports write `="007"` to keep the zeros. Spaces around a key would make a second row.
        let text =
            text.strip_prefix("=\"").and_then(|it| it.strip_suffix('"')).filter(|it| !it.contains('"')).unwrap_or(text);
        let text = if self.is_key { text.trim() } else { text };
        let is_masked = || self.masked.as_ref().is_some_and(|masked| masked.is_match(text.trim()));
        let value = self.value(text);
        match (is_text || value.is_err()) && is_masked() {
            true => Err(looks_masked()),
            false => value.map(Some),
        }
    }

    fn value<'c>(&self, text: &'c str) -> Result<Cow<'c, str>, Problem> {
        if text.contains('\0') {
            return Err(Code::InvalidValue
                .error("the value holds a NUL character")
                .because(Reason::NulCharacter)
                .help("remove it, or check the encoding"));
        }
        match (&self.field.ty, &self.field.labels) {
            (Type::Text { width: Some(width), .. }, _) if text.len() > *width as usize => {
                let length = text.trim_end_matches(' ').chars().count();
                let problem = || {
                    Code::ValueTooLong
                        .error(format!("the value is longer than {width} characters"))
                        .because(Reason::TooLong { count: *width })
                        .help("shorten it")
                };
                if length > *width as usize { Err(problem()) } else { Ok(text.into()) }
            }
            (Type::Other(_), Some(labels)) => match labels.iter().any(|label| label == text.trim()) {
                true => Ok(text.trim().into()),
                false => Err(Code::ConstraintViolated
                    .error(format!("the value is none of {}", listed(labels)))
                    .because(Reason::NotAChoice { choices: texts(labels) })
                    .help("correct it")),
            },
            (ty @ (Type::Other(_) | Type::Array(_)), _)
                if !self.may_round && precision::text_loses_digits(text, ty, self.field.places) =>
            {
                Err(precision::loss(ty))
            }
            (Type::Text { .. } | Type::Other(_) | Type::Array(_), _) => Ok(text.into()),
            (ty, _) => match self.typed(text).map_err(|cause| explain(cause, ty, text))? {
                (_, true) if !self.may_round => Err(precision::loss(ty)),
                (value, _) => Ok(value.to_string().into()),
            },
        }
    }

    /// With whether the column keeps less than was written.
    fn typed(&self, text: &str) -> Result<(Value, bool), Unreadable> {
        let Field { ty, places, .. } = self.field;
        let exact = || match self.spelt.parse(text, &Type::Decimal(None)) {
            Ok(Value::Decimal(number)) => Some(number),
            _ => None,
        };
        let value = self.spelt.parse(text, if *ty == Type::Date { &Type::Timestamp } else { ty });
        let to_fit = |places: i32, cause: Unreadable| {
            let (exact, rounded) = exact().and_then(|it| Some((it, precision::rounded(it, places)?))).ok_or(cause)?;
            let value = parse_as(&rounded.to_string(), ty, Conventions::default())?;
            Ok((value, rounded.rescale(exact.scale) != Some(exact)))
        };
        match (ty, value, *places) {
            (Type::Integer { .. }, Err(cause), _) => to_fit(0, cause),
            (Type::Decimal(Some((_, scale))), Err(cause), _) => to_fit((*scale).into(), cause),
            (Type::Decimal(None), Ok(_), Some(places)) => to_fit(places, Unreadable::OutOfRange),
            (Type::Date, Ok(value @ Value::Timestamp { nanos }), _) => {
                let day = Value::Date { days: nanos.div_euclid(NANOS_PER_DAY) as i32 };
                Ok((day, precision::loses_time(&value, ty, None)))
            }
            (_, value, places) => value.map(|value| {
                let is_lossy = precision::loses_time(&value, ty, places) || precision::loses_digits(&value, exact);
                (value, is_lossy)
            }),
        }
    }
}

fn is_spreadsheet_s_fault(text: &str, ty: &Type) -> bool {
    const ERRORS: [&str; 9] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"];
    (text.starts_with('#') && ERRORS.contains(&text)) || precision::is_shortened(text, ty)
}

/// A spreadsheet counts days from 1900, or from 1904, and the file does not say which.
fn is_serial_date(text: &str) -> bool {
    let (days, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    (4..=5).contains(&days.len()) && days.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
}

pub(super) fn malformed(expected: &dyn std::fmt::Display) -> Problem {
    Code::InvalidValue.error(format!("the value is not a valid {expected}")).help("correct it")
}

fn not_of_type(ty: &Type) -> Problem {
    malformed(ty).because(match ty {
        Type::Integer { .. } => Some(Reason::NotAnInteger),
        Type::Decimal(_) | Type::Real | Type::Double => Some(Reason::NotANumber),
        Type::Boolean => Some(Reason::NotABoolean),
        Type::Date => Some(Reason::NotADate),
        Type::Time => Some(Reason::NotATime),
        Type::Timestamp | Type::TimestampTz => Some(Reason::NotAMoment),
        _ => None,
    })
}

fn explain(cause: Unreadable, ty: &Type, text: &str) -> Problem {
    match cause {
        Unreadable::Malformed
            if matches!(ty, Type::Date | Type::Timestamp | Type::TimestampTz) && is_serial_date(text) =>
        {
            Code::InvalidValue
                .error("the value is a number, as a spreadsheet stores a date")
                .because(Reason::SerialDate)
                .help("format the column as dates, and save the file again")
        }
        Unreadable::Malformed if *ty == Type::Timestamp => {
            not_of_type(ty).help("write a day that exists, with the year first and in full, and no time zone; or give the load a `date_format`")
        }
        Unreadable::Malformed if matches!(ty, Type::Date | Type::TimestampTz) => {
            not_of_type(ty).help("write a day that exists, with the year first and in full, or give the load a `date_format`")
        }
        Unreadable::Malformed => not_of_type(ty),
        Unreadable::OutOfRange => Code::InvalidValue
            .error(format!("the value does not fit the type {ty}"))
            .because(Reason::OutOfRange)
            .help("correct it"),
        Unreadable::AmbiguousDate => Code::AmbiguousValue
            .error("the date is ambiguous: day or month could come first")
            .because(Reason::AmbiguousDate)
            .help("write the year first, or give the load a `date_format` such as DD/MM/YYYY"),
        Unreadable::AmbiguousNumber => ambiguous_number(),
    }
}

pub(super) fn ambiguous_number() -> Problem {
    Code::AmbiguousValue
        .error("the number is ambiguous: its mark could set off decimals or thousands")
        .because(Reason::AmbiguousNumber)
        .help("give the load a `decimal_mark`: point or comma")
}
