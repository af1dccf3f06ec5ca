//! Writes tables as the sheets of a workbook. Text stays text, and so is never a formula.

use std::io::Write;

use bokashi_connector::rows::{Batch, SMALL_BATCH_BYTES, TableRows, row_count};
use bokashi_connector::{ColumnSchema, Progress};
use bokashi_mask::Type;
use bokashi_policy::{Code, Problem};
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use crate::unwritable;

const MOST_ROWS: usize = (1 << 20) - 1;
const MOST_COLUMNS: usize = 1 << 14;
const LONGEST_TEXT: usize = 32_767;
const LONGEST_NAME: usize = 31;
const MOST_DIGITS: usize = 15;

#[derive(Default)]
pub(crate) struct Book {
    workbook: Workbook,
    /// In lower case, as Excel compares them.
    names: Vec<String>,
    /// Those of the last sheet.
    columns: Vec<ColumnSchema>,
    rows: usize,
}

fn too_large(what: String) -> Problem {
    Code::TooLarge.error(what).help("write .csv or .parquet, which have no such limit")
}

impl Book {
    /// Its name loses what a sheet's cannot have, and gets a number if it is then taken.
    pub fn add_sheet(&mut self, table: &str, columns: &[ColumnSchema]) -> Result<(), Problem> {
        if columns.len() > MOST_COLUMNS {
            return Err(too_large(format!("a sheet holds at most {MOST_COLUMNS} columns")));
        }
        let plain = table.replace(|c: char| c.is_control() || "[]:*?/\\'".contains(c), "_");
        let numbered = |number: usize| {
            let (end, mut room) = (if number == 1 { String::new() } else { format!(" ({number})") }, LONGEST_NAME);
            let fits = |c: &char| {
                room = room.saturating_sub(c.len_utf16());
                room > end.len()
            };
            String::from_iter(plain.chars().take_while(fits)) + &end
        };
        let is_free = |name: &String| {
            !["", "history"].contains(&&*name.to_lowercase()) && !self.names.contains(&name.to_lowercase())
        };
        let name = (1..).map(numbered).find(is_free).unwrap_or_default();
        let sheet =
            self.workbook.add_worksheet_with_constant_memory().and_then(|it| it.set_name(&name)).map_err(unwritable)?;
        for (at, column) in (0..).zip(columns) {
            sheet
                .write_string(0, at, column.name.as_str())
                .map_err(|_| too_large("a column's name is too long for a cell".into()))?;
        }
        self.names.push(name.to_lowercase());
        (self.columns, self.rows) = (columns.into(), 0);
        Ok(())
    }

    /// To the last sheet.
    pub fn append(&mut self, batch: &Batch) -> Result<(), Problem> {
        if self.rows + row_count(batch) > MOST_ROWS {
            return Err(too_large(format!("a sheet holds at most {MOST_ROWS} rows below its header")));
        }
        let sheet = self.workbook.worksheet_from_index(self.names.len().saturating_sub(1)).map_err(unwritable)?;
        let as_date = Format::new().set_num_format("yyyy-mm-dd");
        for row in 0..row_count(batch) {
            self.rows += 1;
            if batch.iter().all(|cells| cells.get(row).is_none_or(str::is_empty)) {
                // Only a cell with a format makes an empty row exist.
                sheet.write_blank(self.rows as u32, 0, &as_date).map_err(unwritable)?;
            }
            for ((at, column), text) in
                (0..).zip(&self.columns).zip(batch).filter_map(|(it, cells)| Some((it, cells.get(row)?)))
            {
                if text.len() > LONGEST_TEXT && text.encode_utf16().count() > LONGEST_TEXT {
                    return Err(too_large(format!(
                        "a cell holds at most {LONGEST_TEXT} characters, and one of `{}` has more",
                        column.name
                    )));
                }
                write_cell(sheet, (self.rows as u32, at), text, &column.ty, &as_date).map_err(unwritable)?;
            }
        }
        Ok(())
    }

    pub fn save(mut self, to: impl Write + Send) -> Result<(), Problem> {
        self.workbook.save_to_writer(to).map_err(unwritable)
    }

    /// Returns the number of rows.
    pub fn add_table(
        &mut self,
        (name, columns): (&str, &[ColumnSchema]),
        rows: &dyn TableRows,
        progress: Progress,
    ) -> Result<u64, Problem> {
        self.add_sheet(name, columns)?;
        rows.each(SMALL_BATCH_BYTES, Ok, |batch| self.append(&batch), progress)
    }
}

/// A number or a date that Excel would change is text too.
fn write_cell(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    text: &str,
    ty: &Type,
    as_date: &Format,
) -> Result<(), XlsxError> {
    let is_exact =
        || text.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count() <= MOST_DIGITS;
    match ty {
        Type::Integer { .. } | Type::Decimal(_) | Type::Real | Type::Double
            if let Some(number) = text
                .parse()
                .ok()
                .filter(|it: &f64| (it.is_normal() || !text.contains(|c| !"-0.".contains(c))) && is_exact()) =>
        {
            sheet.write_number(row, column, number)
        }
        Type::Boolean if ["t", "true", "f", "false"].contains(&text) => {
            sheet.write_boolean(row, column, text.starts_with('t'))
        }
        // Excel takes 1900 for a leap year.
        Type::Date
            if let Some(date) =
                ExcelDateTime::parse_from_str(text).ok().filter(|_| text.len() == 10 && text >= "1901") =>
        {
            sheet.write_datetime_with_format(row, column, date, as_date)
        }
        _ => sheet.write_string(row, column, text),
    }
    .map(drop)
}
