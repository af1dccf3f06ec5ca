//! A sheet's first rows as they were read, for the person whose file it is. They are values, so no report holds them.

use bokashi_connector::load::Field;
use bokashi_connector::load::totals::RowText;
use bokashi_files::Rows;
use bokashi_mask::Type;
use bokashi_policy::{ColumnIndex, Load, Name};
use serde::Serialize;

use super::Sheet;
use super::cell::CellReader;
use super::sheet::RowKind;

const ROWS: usize = 5;
const CHARACTERS_OF_A_CELL: usize = 80;

#[derive(Debug, Serialize)]
pub struct Preview {
    sheet: Option<String>,
    encoding: Option<&'static str>,
    columns: Vec<Column>,
    rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
struct Column {
    header: String,
    /// The table's column, if the header stands for one.
    fills: Option<String>,
    is_left_out: bool,
    has_dates: bool,
}

#[derive(Debug, Serialize)]
struct Row {
    line: usize,
    cells: Vec<Cell>,
}

#[derive(Debug, Serialize)]
struct Cell {
    text: String,
    /// A date or a number, as SQL spells it.
    value: Option<String>,
}

fn is_date(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp | Type::TimestampTz)
}

fn is_number(ty: &Type) -> bool {
    matches!(ty, Type::Integer { .. } | Type::Decimal(_) | Type::Real | Type::Double)
}

fn shortened(text: &str) -> String {
    text.char_indices().nth(CHARACTERS_OF_A_CELL).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

impl Preview {
    /// The header need not fit the table's `fields`, since the rows often show why it does not.
    pub fn of(sheet: &Sheet, fields: &[Field], rules: &Load) -> Preview {
        let (headers, index) = (&sheet.table.columns, ColumnIndex::of(fields.iter().map(|field| &field.name)));
        let field_of = |header: &Name| Some(&fields[index.find(rules.column_for(header)?)?]);
        let column = |header: &Name| Column {
            header: shortened(header.as_str()),
            fills: field_of(header).map(|field| field.name.to_string()),
            is_left_out: rules.column_for(header).is_none() || field_of(header).is_some_and(|it| it.is_generated),
            has_dates: field_of(header).is_some_and(|field| is_date(&field.ty)),
        };
        let reader = |header| {
            let field = field_of(header).filter(|field| is_date(&field.ty) || is_number(&field.ty))?;
            Some(CellReader::new(field, (false, rules.lets_round(&field.name)), &sheet.spelt, None))
        };
        let readers = Vec::from_iter(headers.iter().map(reader));
        Preview {
            sheet: sheet.tab().map(String::from),
            encoding: sheet.table.encoding(),
            columns: headers.iter().map(column).collect(),
            rows: first_rows(sheet, &readers),
        }
    }
}

fn first_rows(sheet: &Sheet, readers: &[Option<CellReader>]) -> Vec<Row> {
    let of_piece = |_, rows: Rows| {
        let cell = |(text, reader): (Option<&str>, &Option<CellReader>)| Cell {
            text: shortened(text.unwrap_or_default()),
            value: reader.as_ref().and_then(|reader| reader.read(text).ok()?).map(String::from),
        };
        let row = |at: usize| Row {
            line: rows.lines[at],
            cells: rows.columns.iter().map(|cells| cells.get(at)).zip(readers).map(cell).collect(),
        };
        let mut text = RowText::default();
        let data = (0..rows.lines.len()).filter(|&at| sheet.kind_of(&rows, at, &mut text) == RowKind::Data);
        Vec::from_iter(data.take(ROWS).map(row))
    };
    let mut first = Vec::new();
    // Whatever stops this stops the check of the rows too, which reports it.
    let _ = sheet.table.read(&of_piece, &mut |first_line, rows: Vec<Row>| {
        first.extend(rows.into_iter().map(|row| Row { line: first_line + row.line, ..row }));
        Ok(first.len() < ROWS)
    });
    first.truncate(ROWS);
    first
}
