//! Masked rows on their way out of a warehouse.

use std::borrow::Cow;
use std::io::Write;
use std::sync::LazyLock;

use bokashi_mask::{Cells, Conventions, Type, parse_as};
use bokashi_policy::{Name, Problem, TableName};
use regex::{Captures, Regex};

use super::Arrival;
use crate::files::{Format, sink};
use crate::{CsvRows, Progress, Provenance};

/// Takes some rows, as columns of text.
pub(crate) type Deliver<'a> = &'a mut dyn FnMut(Vec<Cells>) -> Result<(), Problem>;
type Read<'a> = Box<dyn Fn(Deliver) -> Result<(), Problem> + 'a>;

pub struct Export<'a> {
    pub name: TableName,
    pub columns: Vec<Name>,
    pub types: Vec<Type>,
    /// Its share of the copy's progress.
    pub(crate) bytes: u64,
    pub(crate) read: Read<'a>,
}

impl Export<'_> {
    pub fn arrival(&self, provenance: &Provenance) -> Arrival {
        Arrival {
            name: self.name.clone(),
            columns: self.columns.clone(),
            types: self.types.clone(),
            provenance: provenance.clone(),
        }
    }

    /// Returns the number of rows.
    pub fn write(&self, to: &mut (dyn Write + Send), format: Format, progress: Progress) -> Result<u64, Problem> {
        let header: Vec<&str> = self.columns.iter().map(Name::as_str).collect();
        let (mut sink, encoder) = sink::open(Box::new(to), format, &self.columns, &self.types, &header, None)?;
        let mut count = 0;
        (self.read)(&mut |columns| match columns.first().map_or(0, |cells| cells.iter().len()) {
            0 => Ok(()),
            rows => {
                count += rows as u64;
                sink.append(encoder.encode(columns.into_iter().zip(&self.types).map(respelt).collect())?)
            }
        })?;
        progress(self.bytes);
        sink.finish().map(|()| count)
    }
}

/// As the other sources spell them: engines pad fractions, and write exponents.
fn respelt((cells, ty): (Cells, &Type)) -> Cells {
    let is_nested =
        matches!(ty, Type::Array(_) | Type::Json) || matches!(ty, Type::Other(it) if it == "struct" || it == "map");
    if is_nested && ["NaN", "Infinity"].iter().any(|word| cells.text().contains(word)) {
        let documents = Vec::from_iter(cells.iter().map(|cell| cell.map(with_quoted_floats)));
        return documents.iter().map(Option::as_deref).collect();
    }
    if !matches!(ty, Type::Real | Type::Double | Type::Time | Type::Timestamp | Type::TimestampTz) {
        return cells;
    }
    let mut respelt = Cells::default();
    for cell in cells.iter() {
        match cell.and_then(|text| parse_as(text, ty, Conventions::default()).ok()) {
            Some(value) => respelt.push_value(&value),
            None => respelt.push(cell),
        }
    }
    respelt
}

/// JSON has no NaN and no infinity, so they become strings.
fn with_quoted_floats(json: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN|-?Infinity"#).ok());
    let quoted = |found: &Captures| if found.get(1).is_some() { found[0].into() } else { format!("\"{}\"", &found[0]) };
    TOKEN.as_ref().map_or(json.into(), |token| token.replace_all(json, quoted))
}

impl CsvRows for Export<'_> {
    /// Its selection says whether it has rows.
    fn write_csv(&self, to: &mut (dyn Write + Send), _: bool, progress: Progress) -> Result<u64, Problem> {
        self.write(to, Format::CSV, progress)
    }
}
