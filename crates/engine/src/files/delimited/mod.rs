//! CSV and TSV, and sheets once they are CSV.
//!
//! ```text
//! input (gunzip, decode) -> chunks of whole records -> workers: scan, mask, spell -> in order to the file
//! ```

mod batch;
mod chunks;
mod fault;
mod header;
mod input;
mod scan;
mod spell;

use std::io::Read;

use bokashi_mask::{CellMasker, Cells, Conventions, DecimalMark, Key, Misfit, Type};
use bokashi_policy::{Mention, Name, Problem};
pub(super) use spell::{Style, write_cell, write_rows};

use super::sink::{self, Append, Encode, Piece, Stream};
use super::{Format, Output, ReadOptions, SourceFile, changed_meanwhile, rows, unreadable};
use crate::{Progress, Treatment, maskers, parallel};
use batch::Batch;
use chunks::Chunks;
use fault::Fault;
use header::{Header, Sample};
use input::Input;

pub(super) struct Table {
    header: Header,
    options: ReadOptions,
    /// Whether the text came through a decoder, which marks bad bytes with U+FFFD.
    is_transcoded: bool,
    /// Whether places are counted in rows, where a line break within a cell does not count.
    is_sheet: bool,
    pub unsaved_formulas: usize,
}

pub(super) struct Masked<'a> {
    table: &'a Table,
    columns: Vec<Name>,
    maskers: Vec<Option<(CellMasker, Option<usize>)>>,
}

/// Takes a chunk's rows, and the cells of those columns that are masked.
type EncodeChunk<'a> = &'a (dyn Fn(&Batch, Vec<Option<Cells>>) -> Result<Piece, Problem> + Sync);

struct MaskedChunk {
    piece: Piece,
    rows: usize,
    lines: usize,
}

impl Table {
    pub fn open(file: &SourceFile, options: ReadOptions, mention: &dyn Fn(&Name) -> Mention) -> Result<Table, Problem> {
        let mut input = Input::open(file, options.encoding, &|_| {})?;
        let mut sample = Vec::new();
        input.text.by_ref().take(header::SAMPLE_BYTES as u64).read_to_end(&mut sample).map_err(unreadable)?;
        let is_sheet = file.sheet.is_some();
        let separators: &[u8] = match file.format {
            Format::Delimited { tabs: false, .. } => b",;\t|",
            Format::Delimited { tabs: true, .. } => b"\t,;|",
            _ => b",",
        };
        let Input { is_transcoded, has_bom, unsaved_formulas, .. } = input;
        let sample = Sample { bytes: &sample, is_transcoded, is_sheet, header_row: options.header_row, mention };
        let mut header = Header::find(&sample, separators).map_err(|fault| fault.explain(0, is_sheet))?;
        header.style.has_bom = has_bom;
        Ok(Table { header, options, is_transcoded, is_sheet, unsaved_formulas })
    }

    pub fn columns(&self) -> Vec<Name> {
        self.header.columns.iter().map(|(_, name)| name.clone()).collect()
    }

    pub fn warnings(&self) -> impl Iterator<Item = Problem> + use<> {
        let (titles, line, formulas) = (self.header.titles, self.header.line, self.unsaved_formulas);
        let unit = if self.is_sheet { "row" } else { "line" };
        let title = Problem::warning(format!("the header is {unit} {line}; the text above it is left out"));
        let unsaved =
            Problem::warning(format!("formulas without a saved value are copied as NULL ({formulas} in all)"))
                .help("open the workbook in a spreadsheet, and save it");
        (titles > 0).then_some(title).into_iter().chain((formulas > 0).then_some(unsaved))
    }

    pub fn has_wide_title(&self) -> bool {
        self.header.has_wide_title
    }

    pub fn conventions(&self) -> Conventions {
        // Semicolons are what spreadsheets write where the comma is the decimal mark.
        let implied_mark = if self.header.style.separator == b';' { DecimalMark::Unknown } else { DecimalMark::Point };
        Conventions {
            date_order: self.options.date_order,
            decimal_mark: self.options.decimal_mark.unwrap_or(implied_mark),
        }
    }

    /// What follows the header, and how many lines come before that.
    fn body<'a>(&self, file: &SourceFile, progress: Progress<'a>) -> Result<(Input<'a>, usize), Problem> {
        let Table { header, options, is_sheet, .. } = self;
        let mut input = Input::open(file, options.encoding, progress)?;
        let mut start = vec![0; header.text.len()];
        if input.text.read_exact(&mut start).is_err() || start != header.text {
            return Err(changed_meanwhile());
        }
        Ok((input, if *is_sheet { header.records } else { header.style.count_lines(&header.text) }))
    }

    pub fn read<T: Send>(
        &self,
        file: &SourceFile,
        work: rows::Work<T>,
        consume: rows::Consume<T>,
    ) -> Result<(), Problem> {
        let (input, lines) = self.body(file, &|_| {})?;
        let chunks = Chunks::new(input.text, self.header.style.separator, sink::chunk_bytes(Format::CSV));
        let work = |(number, chunk): (usize, Result<Vec<u8>, Fault>)| {
            let rows = chunk.and_then(|chunk| Batch::rows_of(&chunk, self)).or_else(|fault| fault.into_rows(self))?;
            Ok(rows.worked(number, work))
        };
        parallel::ordered(chunks.enumerate(), work, |results| rows::deliver(results, lines + 1, consume))
    }

    pub fn mask(&self, treatments: &[Treatment], key: &Key) -> Result<Masked<'_>, Vec<(usize, Misfit)>> {
        let conventions = self.conventions();
        let maskers = maskers(treatments, |_, treatment| {
            Ok((CellMasker::new(&treatment.mask, treatment.cell_type.as_ref(), key, conventions)?, treatment.by))
        })?;
        Ok(Masked { table: self, columns: self.columns(), maskers })
    }
}

impl Masked<'_> {
    pub fn write(
        &self,
        file: &SourceFile,
        to: Stream,
        output: &Output,
        with_rows: bool,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let header = &self.table.header;
        // Untouched cells keep the space after their separator, so the header must announce it.
        let pad = |(position, cell): (usize, &String)| {
            if header.is_spaced && position > 0 { format!(" {cell}") } else { cell.clone() }
        };
        let cells: Vec<String> = header.cells.iter().enumerate().map(pad).collect();
        let names: Vec<&str> = match output.keeps_style {
            true => cells.iter().map(String::as_str).collect(),
            false => self.columns.iter().map(Name::as_str).collect(),
        };
        let types = vec![Type::TEXT; self.columns.len()];
        let (mut sink, encoder) =
            sink::open(to, output.format, &self.columns, &types, &names, output.keeps_style.then_some(header.style))?;
        let (encode, append) = (|cells| encoder.encode(cells), &mut |piece| sink.append(piece));
        let splice = |batch: &Batch, masked: Vec<_>| encoder.encode_text(batch.splice(&masked));
        let rows = match (with_rows, output.keeps_style) {
            (false, _) => 0,
            (true, true) => self.pieces(file, output.format, &splice, append, progress)?,
            (true, false) => self.batches(file, output.format, &encode, append, progress)?,
        };
        sink.finish().map(|()| rows)
    }

    pub fn batches(
        &self,
        file: &SourceFile,
        format: Format,
        encode: Encode,
        append: Append,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let encode = |batch: &Batch, masked: Vec<Option<Cells>>| {
            encode(masked.into_iter().enumerate().map(|(at, cells)| cells.unwrap_or_else(|| batch.cells(at))).collect())
        };
        self.pieces(file, format, &encode, append, progress)
    }

    fn pieces(
        &self,
        file: &SourceFile,
        format: Format,
        encode: EncodeChunk,
        append: Append,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let (input, mut lines) = self.table.body(file, progress)?;
        let chunks = Chunks::new(input.text, self.table.header.style.separator, sink::chunk_bytes(format));
        let work = |chunk: Result<Vec<u8>, Fault>| self.mask_chunk(&chunk?, encode);
        parallel::ordered(chunks, work, |results| {
            let mut rows = 0;
            for result in results {
                let chunk = result.map_err(|fault| fault.explain(lines, self.table.is_sheet))?;
                append(chunk.piece)?;
                (rows, lines) = (rows + chunk.rows as u64, lines + chunk.lines);
            }
            Ok(rows)
        })
    }

    fn mask_chunk(&self, chunk: &[u8], encode: EncodeChunk) -> Result<MaskedChunk, Fault> {
        let batch = Batch::read(chunk, self.table)?;
        let mut masked = Vec::new();
        for (column, masker) in self.maskers.iter().enumerate() {
            masked.push(masker.as_ref().map(|(masker, by)| batch.mask(column, masker, *by)).transpose()?);
        }
        Ok(MaskedChunk {
            piece: encode(&batch, masked).map_err(Fault::Other)?,
            rows: batch.rows(),
            lines: batch.lines_before(chunk.len()),
        })
    }
}
