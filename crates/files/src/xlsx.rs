//! A sheet as CSV text, so that it passes through the same reader as every other text file.

use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use bokashi_mask::{NANOS_PER_DAY, Value};
use bokashi_policy::{Code, Problem, Reason};
use calamine::{DataRef, ExcelDateTime, Reader, SheetType, Xlsx};

use super::delimited::write_cell;
use super::{Entry, SourceFile, Storage, unreadable};

/// Of the workbook unpacked, and of a sheet as text: both are held in memory.
const MAX_BYTES: usize = 1 << 30;

const DAYS_TO_YEAR_10000: f64 = 2_958_466.0;
const FEW_SHEETS: usize = 3;

type Workbook = Xlsx<BufReader<super::Reader>>;

struct Opened {
    version: (PathBuf, Entry),
    workbook: Workbook,
    is_uncomputed: bool,
}

thread_local! {
    /// Opening a workbook reads the texts of all its sheets, so one with many stays open for the next sheet.
    static LAST_OPENED: Cell<Option<Opened>> = const { Cell::new(None) };
}

fn too_large() -> Problem {
    Code::TooLarge.error("the workbook unpacks to more than 1 GiB").help("save it as CSV, which has no limit")
}

fn not_a_workbook(cause: impl std::fmt::Display) -> Problem {
    unreadable(cause).help("save it as an .xlsx workbook without a password").because(Reason::NotAWorkbook)
}

fn open(storage: &Storage, path: &Path) -> Result<Workbook, Problem> {
    Xlsx::new(BufReader::new(storage.open(path).map_err(unreadable)?)).map_err(not_a_workbook)
}

/// The library unpacks a part whatever its stated size is, so each is measured first.
fn check_size(storage: &Storage, path: &Path) -> Result<(), Problem> {
    let mut archive = zip::ZipArchive::new(storage.open(path).map_err(unreadable)?).map_err(not_a_workbook)?;
    let mut room = MAX_BYTES as u64;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(not_a_workbook)?;
        let size = part.size();
        room = room.checked_sub(size).ok_or_else(too_large)?;
        if io::copy(&mut part.take(size + 1), &mut io::sink()).map_err(not_a_workbook)? > size {
            return Err(not_a_workbook("a part is larger than it says"));
        }
    }
    Ok(())
}

/// The library's messages can quote a cell.
fn damaged<E>(_: E) -> Problem {
    unreadable("a sheet is damaged")
}

/// The names of the sheets that have a value, hidden ones included.
pub(super) fn filled_sheets(storage: &Storage, path: &Path) -> Result<Vec<String>, Problem> {
    check_size(storage, path)?;
    let mut workbook = open(storage, path)?;
    let mut filled = Vec::new();
    for sheet in workbook.sheets_metadata().to_vec().into_iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        let mut cells = workbook.worksheet_cells_reader(&sheet.name).map_err(damaged)?;
        while let Some(cell) = cells.next_cell().map_err(damaged)? {
            if *cell.get_value() != DataRef::Empty {
                filled.push(sheet.name);
                break;
            }
        }
    }
    if filled.is_empty() {
        return Err(Code::NoTable
            .error("every sheet is empty")
            .help("remove the file from the source")
            .because(Reason::EmptyFile));
    }
    Ok(filled)
}

/// One record for each row, from the first, so that a record's number is its row's. Also gives
/// the number of formulas that have no saved value.
pub(super) fn to_csv(SourceFile { storage, path, .. }: &SourceFile, sheet: &str) -> Result<(Vec<u8>, usize), Problem> {
    let version = (path.clone(), storage.entry(path).map_err(unreadable)?);
    let mut opened = match LAST_OPENED.take().filter(|opened| opened.version == version) {
        Some(opened) => opened,
        None => Opened { version, workbook: open(storage, path)?, is_uncomputed: asks_to_be_computed(storage, path)? },
    };
    let read = read_sheet(&mut opened.workbook, sheet, opened.is_uncomputed);
    LAST_OPENED.set(Some(opened).filter(|opened| opened.workbook.sheets_metadata().len() > FEW_SHEETS));
    read
}

fn read_sheet(workbook: &mut Workbook, sheet: &str, is_uncomputed: bool) -> Result<(Vec<u8>, usize), Problem> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut grid, mut has_blanks, mut has_zeros) = (Grid::default(), false, false);
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
        has_zeros |= matches!(cell.get_value(), DataRef::Float(0.0) | DataRef::Int(0));
        match cell_text(cell.get_value(), format.map_or("", |format| &format.format_code)) {
            Some(text) => grid.put(cell.get_position(), &text)?,
            None => has_blanks = true,
        }
    }
    drop(cells);
    let (mut unsaved, mut zeros, mut others) = (0, 0, 0);
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    while (has_blanks || (is_uncomputed && has_zeros))
        && let Some(cell) = cells.next_cell_with_formula().map_err(damaged)?
    {
        match cell.value {
            _ if cell.formula.is_none() => {}
            DataRef::Empty => unsaved += 1,
            DataRef::Float(0.0) | DataRef::Int(0) => zeros += 1,
            _ => others += 1,
        }
    }
    // Programs that cannot compute formulas save no value for them, or 0 for all.
    Ok((grid.into_csv()?, unsaved + if is_uncomputed && others == 0 { zeros } else { 0 }))
}

/// Whether the writer left it to the spreadsheet to compute the formulas when it opens the workbook.
fn asks_to_be_computed(storage: &Storage, path: &Path) -> Result<bool, Problem> {
    let mut archive = zip::ZipArchive::new(storage.open(path).map_err(unreadable)?).map_err(not_a_workbook)?;
    let Ok(mut part) = archive.by_name("xl/workbook.xml") else { return Ok(false) };
    let mut xml = Vec::new();
    part.read_to_end(&mut xml).map_err(not_a_workbook)?;
    Ok(memchr::memmem::find(&xml, b"fullCalcOnLoad=\"1\"").is_some())
}

#[derive(Default)]
struct Grid {
    /// Each row's text so far, and how many cells that is.
    rows: Vec<(Vec<u8>, usize)>,
    bytes: usize,
}

impl Grid {
    const EXCEL_ROWS: usize = 1 << 20;
    const EXCEL_COLUMNS: usize = 1 << 14;

    fn put(&mut self, (row, column): (u32, u32), text: &str) -> Result<(), Problem> {
        let (row, column) = (row as usize, column as usize);
        if row >= Grid::EXCEL_ROWS || column >= Grid::EXCEL_COLUMNS {
            return Err(damaged(()));
        }
        self.rows.resize_with(self.rows.len().max(row + 1), Default::default);
        let (line, cells) = &mut self.rows[row];
        let skipped = column.checked_sub(*cells).ok_or_else(|| damaged(()))?;
        line.extend(std::iter::repeat_n(b',', skipped + usize::from(*cells > 0)));
        write_cell(line, Some(text), b',');
        *cells = column + 1;
        self.bytes += skipped + text.len() + 1;
        if self.bytes > MAX_BYTES { Err(too_large()) } else { Ok(()) }
    }

    fn into_csv(self) -> Result<Vec<u8>, Problem> {
        let width = self.rows.iter().map(|(_, cells)| *cells).max().unwrap_or(0);
        if self.rows.iter().filter(|(_, cells)| *cells > 0).count() * width > MAX_BYTES {
            return Err(too_large());
        }
        let mut csv = Vec::with_capacity(self.bytes);
        for (line, cells) in self.rows {
            csv.extend(line);
            csv.extend(std::iter::repeat_n(b',', if cells == 0 { 0 } else { width - cells }));
            csv.push(b'\n');
        }
        Ok(csv)
    }
}

fn cell_text(value: &DataRef, format: &str) -> Option<String> {
    Some(match value {
        DataRef::Empty => return None,
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::Int(number) => with_zeros(number.to_string(), format),
        // Excel shows 15 digits; the rest is rounding noise, as in 0.30000000000000004.
        DataRef::Float(number) if number.fract() != 0.0 => {
            format!("{number:.14e}").parse().unwrap_or(*number).to_string()
        }
        DataRef::Float(number) => with_zeros(number.to_string(), format),
        DataRef::Bool(flag) => flag.to_string().to_uppercase(),
        // The library takes the Japanese name of the General format for a date format.
        DataRef::DateTime(time) if format.contains("G/標準") => time.as_f64().to_string(),
        // Such a number is no date, whatever its format: Excel shows `####`.
        DataRef::DateTime(time) if !time.is_duration() && !(0.0..DAYS_TO_YEAR_10000).contains(&time.as_f64()) => {
            time.as_f64().to_string()
        }
        DataRef::DateTime(time) => time_text(time),
        DataRef::Error(error) => error.to_string(),
    })
}

/// Postal codes and IDs are often numbers with a format such as `000-0000`.
fn with_zeros(digits: String, format: &str) -> String {
    let applies = |section: &&str| {
        let limit = section.split_once("[<=").and_then(|(_, rest)| rest.split_once(']')?.0.parse::<u64>().ok());
        limit.is_none_or(|limit| digits.parse().is_ok_and(|number: u64| number <= limit))
    };
    let layout = digit_layout(format.split(';').find(applies).unwrap_or_default());
    let places = layout.matches(['0', '#']).count();
    let is_plain = layout.starts_with('0') && layout.bytes().all(|byte| b"0#-".contains(&byte));
    if !is_plain || digits.len() > places || digits.starts_with('-') {
        return digits;
    }
    let padded = format!("{digits:0>places$}");
    let mut digits = padded.chars();
    layout.chars().filter_map(|place| if place == '-' { Some(place) } else { digits.next() }).collect()
}

/// A format's placeholders and hyphens, without its conditions, padding and other literal text.
fn digit_layout(section: &str) -> String {
    let (mut layout, mut rest) = (String::new(), section.chars());
    while let Some(c) = rest.next() {
        match c {
            '[' => drop(rest.find(|&c| c == ']')),
            '_' | '*' => drop(rest.next()),
            '\\' => layout.extend(rest.next().filter(|&c| c == '-')),
            '"' => layout.extend(rest.by_ref().take_while(|&c| c != '"').filter(|&c| c == '-')),
            _ => layout.extend(c.is_ascii_graphic().then_some(c)),
        }
    }
    layout
}

fn time_text(time: &ExcelDateTime) -> String {
    if time.is_duration() || time.as_f64() < 1.0 {
        let millis = (time.as_f64().abs() * (NANOS_PER_DAY / 1_000_000) as f64).round() as i64;
        let sign = if time.as_f64() < 0.0 { "-" } else { "" };
        return format!("{sign}{}", Value::Time { nanos: millis.saturating_mul(1_000_000) });
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let millis = ((i64::from(hour) * 60 + i64::from(minute)) * 60 + i64::from(second)) * 1000 + i64::from(milli);
    let date = format!("{year:04}-{month:02}-{day:02}");
    if millis == 0 { date } else { format!("{date} {}", Value::Time { nanos: millis * 1_000_000 }) }
}
