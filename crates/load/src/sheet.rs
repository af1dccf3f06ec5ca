//! A file, or a sheet of one, whose headers have been matched to columns.

use std::collections::BTreeSet;
use std::path::Path;

use bokashi_policy::{Code, ColumnIndex, Load, Mention, Name, Problem, Reason, listed, texts};

use super::cell::Spelt;
use super::hidden::visibility;
use bokashi_connector::ReadOptions;
use bokashi_connector::load::Field;
use bokashi_connector::load::totals::RowText;
use bokashi_files::{FileTable, Listing, Rows, SourceFile};

/// How a load reads its files.
pub struct Reading<'a> {
    pub rules: &'a Load,
    pub options: ReadOptions,
    /// How plainly a name is one of the table's columns.
    pub mention: &'a dyn Fn(&Name) -> Mention,
    /// Whether the header is to give the table its columns, so that nothing else can show it to be one.
    pub creates: bool,
}

pub struct Sheet {
    pub(super) table: FileTable,
    /// Whether its file may hold rows that are not loaded.
    pub is_part: bool,
    /// Whether it is the first of its file.
    pub(super) starts_file: bool,
    pub(super) spelt: Spelt,
    /// Each header that is not left out: its position, and the column that it stands for.
    wanted: Vec<(usize, Name)>,
    index: ColumnIndex,
    pub(super) hidden_rows: BTreeSet<usize>,
    /// Whether nothing but habit says that its decimal mark is a point.
    pub(super) assumes_point: bool,
    pub(super) may_have_totals: bool,
}

#[derive(PartialEq)]
pub(super) enum RowKind {
    Data,
    /// Spreadsheets leave empty rows behind, and exports that were joined repeat their header.
    Filler,
    Total,
}

fn left_out(file: &SourceFile, cause: &str, reason: Reason) -> Problem {
    Code::LeftOut.warning(format!("{file} is left out: {cause}")).because(reason).in_sheet(file.sheet.as_deref())
}

impl Sheet {
    /// Of a workbook, those sheets that are not hidden and have any of the table's columns.
    pub fn open_all(path: &Path, reading: &Reading, warnings: &mut Vec<Problem>) -> Result<Vec<Sheet>, Problem> {
        let listing = Listing::of(path)?;
        listing.problems.iter().find(|it| it.is_error()).cloned().map_or(Ok(()), Err)?;
        let mention = |header: &Name| reading.rules.column_for(header).map_or(Mention::Exact, reading.mention);
        let is_meant = |table: &FileTable| table.columns.iter().any(|it| mention(it) != Mention::None);
        let is_workbook = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("xlsx"));
        let sheets = listing.tables.first().filter(|_| is_workbook).map_or(Ok(Vec::new()), visibility)?;
        let visibility_of = |file: &SourceFile| sheets.iter().find(|it| Some(&it.sheet) == file.sheet.as_ref());
        let (hidden, shown): (Vec<_>, Vec<_>) =
            listing.tables.iter().partition(|file| visibility_of(file).is_some_and(|it| it.is_hidden));
        if shown.is_empty() {
            let problem = Code::NoTable
                .error("every sheet that has values is hidden")
                .because(Reason::AllSheetsHidden)
                .within(path.display());
            return Err(problem.help("unhide the one that is to be loaded"));
        }
        warnings.extend(hidden.iter().map(|file| left_out(file, "it is hidden", Reason::HiddenSheet)));
        let mut tables = Vec::new();
        for file in shown {
            let table = FileTable::open(file, reading.options, &mention)?;
            if table.provenance.as_ref().is_some_and(bokashi_connector::Provenance::is_masked) {
                let problem =
                    Code::MaskedValue.error(format!("{file}: the file is a masked copy")).because(Reason::MaskedCopy);
                return Err(problem.help("use a file from the original system"));
            }
            tables.push(table);
        }
        if tables.iter().any(is_meant) {
            let others = tables.extract_if(.., |table| !is_meant(table));
            warnings.extend(
                others.map(|it| left_out(&it.file, "it has none of the table's columns", Reason::UnrelatedSheet)),
            );
        }
        tables.iter().try_for_each(FileTable::check_formulas)?;
        tables.iter().filter(|_| reading.creates).find_map(FileTable::doubt_about_header).map_or(Ok(()), Err)?;
        let is_part = tables.len() < listing.tables.len() || tables.iter().any(FileTable::has_wide_title);
        let sheet = |(position, mut table): (usize, FileTable)| {
            warnings.extend(table.warnings.drain(..).map(|it| it.in_sheet(table.file.sheet.as_deref())));
            let wanted = table.columns.iter().enumerate();
            let wanted = wanted.filter_map(|(at, header)| Some((at, reading.rules.column_for(header)?.clone())));
            let wanted = Vec::from_iter(wanted);
            Sheet {
                index: ColumnIndex::of(wanted.iter().map(|(_, name)| name)),
                hidden_rows: visibility_of(&table.file).map(|it| it.hidden_rows.clone()).unwrap_or_default(),
                assumes_point: reading.options.decimal_mark.is_none() && table.is_text(),
                may_have_totals: reading.rules.loads_totals != Some(true) && table.is_text(),
                spelt: Spelt::new(table.conventions(), reading.rules.date_format.as_ref(), is_workbook),
                wanted,
                is_part,
                starts_file: position == 0,
                table,
            }
        };
        Ok(tables.into_iter().enumerate().map(sheet).collect())
    }

    pub fn name(&self) -> String {
        self.table.file.to_string()
    }

    /// Its name within its workbook.
    pub(super) fn tab(&self) -> Option<&str> {
        self.table.file.sheet.as_deref()
    }

    /// Names it as the problem's place.
    pub fn blamed(&self, problem: Problem) -> Problem {
        problem.within(self.name()).in_sheet(self.tab())
    }

    pub fn path(&self) -> &Path {
        &self.table.file.path
    }

    pub fn columns(&self) -> impl Iterator<Item = &Name> {
        self.wanted.iter().map(|(_, column)| column)
    }

    /// For each field, the position of its header.
    pub fn positions(&self, fields: &[Field], rules: &Load) -> Result<Vec<Option<usize>>, Problem> {
        let (mut positions, mut unknown) = (vec![None; fields.len()], Vec::new());
        let names = || fields.iter().map(|field| &field.name);
        let index = ColumnIndex::of(names());
        for (position, column) in &self.wanted {
            match index.find(column) {
                None => unknown.push(&self.table.columns[*position]),
                Some(field) if positions[field].replace(*position).is_some() => {
                    let problem =
                        Code::AmbiguousName.error(format!("two headers stand for the column `{}`", fields[field].name));
                    let header = rules.header_for(&fields[field].name).to_string();
                    return Err(self
                        .blamed(problem)
                        .help("remove one of them")
                        .because(Reason::RepeatedHeader { header }));
                }
                Some(_) => {}
            }
        }
        let Some(first) = unknown.first() else { return Ok(positions) };
        let headers = || names().map(|name| rules.header_for(name));
        let nearest = bokashi_policy::did_you_mean(first.as_str(), headers().map(Name::as_str));
        let (cause, reason) = match (nearest, unknown.len()) {
            // What names no column may be a row of data, and is not shown.
            (_, count) if count * 2 > self.wanted.len() => (
                format!("the header does not fit the table, whose columns are {}", listed(headers())),
                Reason::UnfitHeader { columns: texts(headers()) },
            ),
            (Some(nearest), 1) => (
                format!("the table has no column `{first}`"),
                Reason::MisspeltHeader { header: first.to_string(), nearest: nearest.into() },
            ),
            _ => (
                format!("the table has no column {}", listed(&unknown)),
                Reason::UnknownHeaders { columns: texts(&unknown) },
            ),
        };
        let help = "correct the header, or map it under the load's `columns`";
        let help = nearest.map_or(help.into(), |it| format!("did you mean `{it}`?"));
        Err(self.blamed(Code::HeaderMismatch.error(cause)).help(help).because(reason))
    }

    pub(super) fn position_of(&self, column: &Name) -> Option<usize> {
        self.index.find(column).map(|at| self.wanted[at].0)
    }

    /// If the sheet `may_have_totals`, it leaves the row in `text`.
    pub(super) fn kind_of(&self, rows: &Rows, row: usize, text: &mut RowText) -> RowKind {
        let cells = || rows.columns.iter().map(|cells| cells.get(row).unwrap_or_default().trim());
        let is_header = |(cell, name): (&str, &Name)| cell.trim_start_matches('\u{feff}') == name.as_str();
        if cells().all(str::is_empty) || cells().zip(&self.table.columns).all(is_header) {
            RowKind::Filler
        } else if self.may_have_totals && text.set(cells()).is_labelled() {
            RowKind::Total
        } else {
            RowKind::Data
        }
    }
}
