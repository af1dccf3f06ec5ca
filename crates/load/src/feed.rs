//! Checks every row of a load's sheets, and sends on the good ones.

use std::collections::{BTreeSet, HashMap};

use bokashi_mask::{Conventions, DecimalMark, Type, Unreadable, parse_as};
use bokashi_policy::{Code, Load, Name, Problem, Reason};

use super::Sheet;
use super::cell::{CellReader, ambiguous_number, any_of};
use super::sheet::RowKind;
use super::staged::{self, Explained};
use bokashi_connector::load::totals::{self, RowText};
use bokashi_connector::load::{Field, Flaw, MOST_FLAWS, RowEncoder, StagedFlaw};
use bokashi_files::Rows;

/// A row's number is its piece's, and then so many bits for its line within that.
const LINE_BITS: u32 = 32;

pub struct Feed<'a> {
    sheets: &'a [Sheet],
    fields: &'a [Field],
    key: &'a [Name],
    rules: &'a Load,
    /// For each piece so far: its sheet, and the number of its first line.
    pieces: Vec<(usize, usize)>,
    /// With the sheet of each.
    flaws: Vec<(usize, Flaw)>,
    pub rows_read: u64,
    /// As in `Attempt`.
    pub file_starts: Vec<u64>,
    /// Of the totals and notes that were passed over.
    pub warnings: Vec<Problem>,
}

/// One column of one sheet.
struct Column<'a> {
    position: usize,
    reader: CellReader<'a>,
    /// Whether its numbers must agree on their decimal mark.
    watches_marks: bool,
}

#[derive(Default)]
struct Piece {
    bytes: Vec<u8>,
    rows: u64,
    /// By line within the piece, and by the position of the header.
    flaws: Vec<(usize, Option<usize>, Problem)>,
    /// The lines of its rows, if the sheet hides any.
    lines: Vec<usize>,
    clues: Clues,
}

/// What only a whole sheet can settle.
#[derive(Default)]
struct Clues {
    totals: u64,
    /// How many rows leave the first cell empty.
    indented: u64,
    /// The last row's line, if it looks like a total without a label.
    unlabelled: Option<usize>,
    /// The positions of the headers under which a comma sets off decimals.
    decimal_commas: BTreeSet<usize>,
    /// By position, the first line with a number such as `1,234`.
    ambiguous: HashMap<usize, usize>,
}

impl<'a> Feed<'a> {
    /// Every sheet must have every field.
    pub fn new(sheets: &'a [Sheet], fields: &'a [Field], key: &'a [Name], rules: &'a Load) -> Feed<'a> {
        let (pieces, flaws, file_starts, warnings) = Default::default();
        Feed { sheets, fields, key, rules, pieces, flaws, rows_read: 0, file_starts, warnings }
    }

    pub fn send(
        &mut self,
        spell: RowEncoder,
        send: &mut dyn FnMut(Vec<u8>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        for (index, sheet) in self.sheets.iter().enumerate() {
            let (columns, first_piece) = (self.columns_of(sheet)?, self.pieces.len());
            self.file_starts.extend(sheet.starts_file.then_some((first_piece as u64) << LINE_BITS));
            let (mut clues, mut rows, skips_totals) = (Clues::default(), 0, self.rules.loads_totals.is_some());
            let work =
                |number, rows| Piece::of(rows, (first_piece + number) as u64, (sheet, &columns, skips_totals), spell);
            sheet.table.read(&work, &mut |first_line, piece: Piece| {
                self.pieces.push((index, first_line));
                rows += piece.rows;
                clues.absorb(piece.clues, first_line, piece.rows > 0);
                for (line, position, problem) in piece.flaws {
                    self.note(index, Some(first_line + line), position, problem);
                }
                let hidden =
                    piece.lines.iter().map(|line| first_line + line).filter(|it| sheet.hidden_rows.contains(it));
                for line in hidden.take(MOST_FLAWS + 1) {
                    let problem =
                        Code::DoubtfulRow.error("the row is hidden, or filtered out").because(Reason::HiddenRow);
                    self.note(
                        index,
                        Some(line),
                        None,
                        problem.help("show it if it is to be loaded, or else delete it"),
                    );
                }
                send(piece.bytes).map(|()| self.flaws.len() <= MOST_FLAWS)
            })?;
            self.rows_read += rows;
            self.settle(index, clues, rows);
        }
        Ok(())
    }

    fn settle(&mut self, sheet: usize, clues: Clues, rows: u64) {
        if let Some(line) = clues.unlabelled.filter(|_| clues.indented == 1 && rows > 2 && self.key.is_empty()) {
            self.note(sheet, Some(line), None, totals::unlabelled());
        }
        for position in clues.decimal_commas {
            if let Some(&line) = clues.ambiguous.get(&position) {
                self.note(sheet, Some(line), Some(position), ambiguous_number());
            }
        }
        let skipped = format!("rows that look like totals or notes are left out ({} in all)", clues.totals);
        let skipped = Code::LeftOut.warning(skipped).because(Reason::TotalsLeftOut { count: clues.totals });
        self.warnings.extend((clues.totals > 0).then(|| self.sheets[sheet].blamed(skipped)));
    }

    fn columns_of(&self, sheet: &'a Sheet) -> Result<Vec<Column<'a>>, Problem> {
        // Most columns share their signs, which are slow to compile.
        let mut compiled = HashMap::new();
        let column = |field: &'a Field| {
            let lacking =
                || Code::HeaderMismatch.error(format!("{}: the column `{}` is missing", sheet.name(), field.name));
            let masked = compiled.entry(&field.signs.cell).or_insert_with(|| any_of(&field.signs.cell)).clone()?;
            let rights = (self.key.contains(&field.name), self.rules.lets_round(&field.name));
            let is_number = matches!(field.ty, Type::Integer { .. } | Type::Decimal(_) | Type::Real | Type::Double);
            Ok(Column {
                position: sheet.position_of(&field.name).ok_or_else(lacking)?,
                reader: CellReader::new(field, rights, &sheet.spelt, masked),
                watches_marks: is_number && sheet.assumes_point,
            })
        };
        self.fields.iter().map(column).collect()
    }

    fn note(&mut self, sheet: usize, line: Option<usize>, position: Option<usize>, problem: Problem) {
        let column = position.map(|position| self.sheets[sheet].table.columns[position].to_string());
        let Problem { code, message: cause, help, particulars, .. } =
            problem.in_sheet(self.sheets[sheet].tab()).on_line(line);
        let flaw = Flaw { code, file: self.sheets[sheet].name(), line, column, cause, help, particulars };
        self.flaws.push((sheet, flaw));
    }

    pub fn has_flaws(&self) -> bool {
        !self.flaws.is_empty()
    }

    /// Its own and the engine's, in the files' order. There may be more than `MOST_FLAWS`.
    pub fn into_flaws(mut self, staged: Vec<StagedFlaw>) -> Vec<Flaw> {
        for flaw in staged {
            let Explained { sheet, line, position, problem } =
                staged::explain(flaw, self.sheets, (self.fields, self.key), &|row| self.place_of(row));
            self.note(sheet, Some(line), position, problem);
        }
        self.flaws.sort_by_key(|(sheet, flaw)| (*sheet, flaw.line));
        self.flaws.into_iter().map(|(_, flaw)| flaw).collect()
    }

    fn place_of(&self, row: u64) -> (usize, usize) {
        let (sheet, first_line) = self.pieces.get((row >> LINE_BITS) as usize).copied().unwrap_or_default();
        (sheet, first_line + (row & ((1 << LINE_BITS) - 1)) as usize)
    }
}

impl Clues {
    fn absorb(&mut self, piece: Clues, first_line: usize, has_rows: bool) {
        self.totals += piece.totals;
        self.indented += piece.indented;
        self.unlabelled = if has_rows { piece.unlabelled.map(|line| first_line + line) } else { self.unlabelled };
        self.decimal_commas.extend(piece.decimal_commas);
        for (position, line) in piece.ambiguous {
            self.ambiguous.entry(position).or_insert(first_line + line);
        }
    }

    fn note_mark(&mut self, number: &str, position: usize, line: usize) {
        let Some(mark) = number.rfind([',', '.']) else { return };
        let places = number[mark + 1..].bytes().take_while(u8::is_ascii_digit).count();
        let is_ambiguous = || {
            let unknown = Conventions { decimal_mark: DecimalMark::Unknown, ..Conventions::default() };
            parse_as(number, &Type::Double, unknown) == Err(Unreadable::AmbiguousNumber)
        };
        if places == 3 && !self.ambiguous.contains_key(&position) && is_ambiguous() {
            self.ambiguous.insert(position, line);
        } else if places > 0 && number.find(',') == Some(mark) && (places != 3 || !is_ambiguous()) {
            self.decimal_commas.insert(position);
        }
    }
}

impl Piece {
    fn of(
        mut rows: Rows,
        number: u64,
        (sheet, columns, skips_totals): (&Sheet, &[Column], bool),
        spell: RowEncoder,
    ) -> Piece {
        let size = rows.columns.iter().map(|cells| cells.text().len() + rows.lines.len()).sum::<usize>();
        let mut piece = Piece {
            bytes: Vec::with_capacity(size + 16 * rows.lines.len()),
            rows: rows.faults.len() as u64,
            flaws: rows.faults.drain(..).map(|(line, problem)| (line, None, problem)).collect(),
            ..Piece::default()
        };
        let (mut values, mut text) = (Vec::with_capacity(columns.len()), RowText::default());
        for (row, &line) in rows.lines.iter().enumerate() {
            let kind = sheet.kind_of(&rows, row, &mut text);
            if kind != RowKind::Data {
                match kind {
                    RowKind::Total if skips_totals => piece.clues.totals += 1,
                    RowKind::Total => piece.flaws.push((line, None, totals::labelled())),
                    _ => {}
                }
                continue;
            }
            piece.rows += 1;
            piece.lines.extend((!sheet.hidden_rows.is_empty()).then_some(line));
            let is_indented =
                rows.columns.first().and_then(|cells| cells.get(row)).is_none_or(|it| it.trim().is_empty());
            piece.clues.indented += u64::from(is_indented);
            piece.clues.unlabelled = (is_indented && sheet.may_have_totals && text.is_unlabelled()).then_some(line);
            values.clear();
            for column in columns {
                let cell = rows.columns[column.position].get(row);
                if let Some(number) = cell.filter(|_| column.watches_marks) {
                    piece.clues.note_mark(number, column.position, line);
                }
                let value = column.reader.read(cell);
                match value {
                    Ok(value) => values.push(value),
                    Err(problem) if piece.flaws.len() <= MOST_FLAWS => {
                        piece.flaws.push((line, Some(column.position), problem));
                    }
                    Err(_) => {}
                }
            }
            if values.len() == columns.len() {
                spell(&mut piece.bytes, number << LINE_BITS | line as u64, &values);
            }
        }
        piece
    }
}
