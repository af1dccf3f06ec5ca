//! CSV and TSV, and sheets once they are CSV.
//!
//! ```text
//! input (gunzip, decode) -> chunks of whole records -> workers: scan, mask, spell -> in order to the file
//! ```

mod batch;
mod chunks;
mod evidence;
mod fault;
mod header;
mod input;
mod later_header;
mod runaway;
mod scan;
mod spell;
mod splice;

use std::io::Read;

use bokashi_mask::{CellMasker, Cells, Conventions, DecimalMark, Key, Type};
use bokashi_policy::{Code, Mention, Name, Problem, Reason};
pub(super) use spell::{Style, write_cell, write_rows};

use super::filter::FileFilter;
use super::writer::{self, Stream};
use super::{Format, Output, ReadOptions, SourceFile, changed_meanwhile, rows, unfit, unreadable};
use batch::Batch;
use bokashi_connector::ColumnSchema;
use bokashi_connector::rows::{Append, Encode, Encoded, SMALL_BATCH_BYTES, decoded, first_refused_row};
use bokashi_connector::{ColumnMask, MaskMismatches, Progress, maskers, parallel};
use chunks::Chunks;
use fault::{Cause, Fault};
pub(super) use fault::{bad_cell, undecodable};
use header::{Header, Sample};
pub(super) use input::{Input, validate};
use later_header::KnownNames;

pub(super) struct Table {
    header: Header,
    options: ReadOptions,
    /// Whether the text came through a decoder, which marks bad bytes with U+FFFD.
    is_transcoded: bool,
    /// Whether places are counted in rows, where a line break within a cell does not count.
    is_sheet: bool,
    /// Whether a copy wrote it, so that its first line is its only header and its quotes are sound.
    is_own_copy: bool,
    /// To find a later header by, where there can be one.
    known_names: Option<KnownNames>,
    pub unsaved_formulas: usize,
}

/// Whole records.
struct Chunk {
    bytes: Vec<u8>,
    /// Whether a blank record comes shortly before it.
    follows_gap: bool,
}

pub(super) struct Masked<'a> {
    table: &'a Table,
    columns: Vec<Name>,
    maskers: Vec<Option<CellMasker>>,
    column_masks: Vec<ColumnMask>,
    filter: Option<FileFilter>,
}

/// Takes a chunk's rows, and the cells of those columns that are masked.
type EncodeChunk<'a> = &'a (dyn Fn(&Batch, Vec<Option<Cells>>) -> Result<Encoded, Fault> + Sync);

struct MaskedChunk {
    piece: Encoded,
    rows: usize,
    lines: usize,
}

impl Table {
    pub fn open(
        file: &SourceFile,
        options: ReadOptions,
        mention: &dyn Fn(&Name) -> Mention,
        is_own_copy: bool,
    ) -> Result<Table, Problem> {
        let options =
            if is_own_copy { ReadOptions { encoding: None, header_row: Some(1), ..options } } else { options };
        let mut input = Input::open(file, options.encoding, &|_| {})?;
        if input.is_transcoded
            && !input.has_bom
            && options.encoding.is_some_and(|encoding| encoding.0.is_ascii_compatible())
            && let Some(lines) = input::lines_before_utf8(file)?
        {
            return Err(Fault::At(lines, Cause::LooksLikeUtf8).explain(0, false));
        }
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
        if header.columns.iter().any(|(_, name)| ["{\"", "[{"].iter().any(|it| name.as_str().starts_with(it))) {
            return Err(Fault::At(header.line - 1, Cause::Json).explain(0, is_sheet));
        }
        header.style.has_bom = has_bom;
        let known_names = (!is_own_copy && header.columns.len() > 1).then(|| KnownNames::of(&header.cells));
        Ok(Table { header, options, is_transcoded, is_sheet, is_own_copy, known_names, unsaved_formulas })
    }

    pub fn columns(&self) -> Vec<Name> {
        self.header.columns.iter().map(|(_, name)| name.clone()).collect()
    }

    pub fn warnings(&self) -> impl Iterator<Item = Problem> + use<> {
        let (unit, line) = (if self.is_sheet { "row" } else { "line" }, self.header.line);
        let title = Code::LeftOut.warning(format!("the header is {unit} {line}; the text above it is left out"));
        (self.header.titles > 0).then_some(title.because(Reason::TitleLeftOut { header_line: line })).into_iter()
    }

    pub fn doubt_about_header(&self) -> Option<Problem> {
        (!self.header.is_proven)
            .then(|| Fault::At(self.header.line - 1, Cause::UnprovenHeader).explain(0, self.is_sheet))
    }

    pub fn has_wide_title(&self) -> bool {
        self.header.has_wide_title
    }

    /// A byte-order mark wins over the encoding that was named.
    pub fn encoding(&self) -> Option<&'static str> {
        match (self.is_transcoded, self.header.style.has_bom) {
            _ if self.is_sheet => None,
            (false, _) => Some("UTF-8"),
            (true, true) => Some("UTF-16"),
            (true, false) => self.options.encoding.map(|it| it.0.name()),
        }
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

    fn chunks(&self, input: Input, bytes: usize) -> impl Iterator<Item = Result<Chunk, Fault>> + Send {
        let (separator, mut ends_in_gap) = (self.header.style.separator, false);
        Chunks::new(input.text, separator, bytes).map(move |bytes| {
            let bytes = bytes?;
            let follows_gap = std::mem::replace(&mut ends_in_gap, later_header::ends_in_gap(&bytes, separator));
            Ok(Chunk { bytes, follows_gap })
        })
    }

    pub fn read<T: Send>(
        &self,
        file: &SourceFile,
        work: rows::Work<T>,
        consume: rows::Consume<T>,
    ) -> Result<(), Problem> {
        let (input, lines) = self.body(file, &|_| {})?;
        let chunks = self.chunks(input, SMALL_BATCH_BYTES);
        let work = |(number, chunk): (usize, Result<Chunk, Fault>)| {
            let rows = chunk.and_then(|chunk| Batch::rows_of(&chunk, self)).or_else(|fault| fault.into_rows(self))?;
            Ok(rows.worked(number, work))
        };
        parallel::ordered(chunks.enumerate(), work, |results| rows::deliver(results, lines + 1, consume))
    }

    pub fn mask(
        &self,
        column_masks: &[ColumnMask],
        key: &Key,
        filter: Option<FileFilter>,
    ) -> Result<Masked<'_>, MaskMismatches> {
        let conventions = self.conventions();
        let maskers =
            maskers(column_masks, |_, how| CellMasker::new(&how.mask, how.cell_type.as_ref(), key, conventions))?;
        Ok(Masked { table: self, columns: self.columns(), maskers, column_masks: column_masks.into(), filter })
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
        let own_style = output.keeps_style.then(|| (header.style, cells.iter().map(String::as_str).collect()));
        let mut columns = Vec::from_iter(self.columns.iter().map(|name| ColumnSchema::new(name.as_str(), Type::TEXT)));
        // In JSON Lines a database's document must not pass for one that is a string.
        let recorded = file
            .recorded
            .iter()
            .filter(|_| self.table.is_own_copy && matches!(output.format, Format::JsonLines { .. }));
        let typed = columns.iter_mut().zip(recorded.flat_map(|it| &it.types));
        typed.filter(|(_, ty)| Type::parse(ty) == Some(Type::Json)).for_each(|(column, _)| column.ty = Type::Json);
        let (mut sink, encoder) = writer::open(to, output.format, &columns, own_style)?;
        let encode = |cells: Vec<Cells>| {
            if self.table.is_sheet && matches!(output.format, Format::Delimited { .. }) {
                cells.iter().zip(&self.columns).try_for_each(|(cells, name)| unfit::for_spreadsheets(cells, name))?;
            }
            encoder.encode(cells).map(|piece| Box::new(piece) as Encoded)
        };
        let (append, bytes) = (&mut |piece| sink.append(decoded(piece)?), writer::chunk_bytes(output.format));
        let splice = |batch: &Batch, masked: Vec<_>| {
            encoder.encode_text(batch.splice(&masked)).map(|piece| Box::new(piece) as Encoded).map_err(Fault::Other)
        };
        let rows = match (with_rows, output.keeps_style) {
            (false, _) => 0,
            (true, true) => self.pieces(file, bytes, &splice, append, progress)?,
            (true, false) => self.batches(file, bytes, &encode, append, progress)?,
        };
        sink.finish().map(|()| rows)
    }

    pub fn batches(
        &self,
        file: &SourceFile,
        bytes: usize,
        encode: Encode,
        append: Append,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let encode = |batch: &Batch, masked: Vec<Option<Cells>>| {
            encode(batch.completed(masked)).map_err(|problem| {
                let culprit =
                    self.mask_batch(batch).ok().and_then(|it| first_refused_row(&batch.completed(it), encode));
                culprit.map_or(Fault::Other(problem), |(row, it)| Fault::Unfit(batch.lines_before_cell(row, 0), it))
            })
        };
        self.pieces(file, bytes, &encode, append, progress)
    }

    fn pieces(
        &self,
        file: &SourceFile,
        bytes: usize,
        encode: EncodeChunk,
        append: Append,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let (input, mut lines) = self.table.body(file, progress)?;
        let chunks = self.table.chunks(input, bytes);
        let work = |chunk: Result<Chunk, Fault>| self.mask_chunk(&chunk?, encode);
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

    fn mask_chunk(&self, chunk: &Chunk, encode: EncodeChunk) -> Result<MaskedChunk, Fault> {
        let mut batch = Batch::read(chunk, self.table)?;
        if let Some(filter) = &self.filter {
            batch.retain(&filter.keeps(filter.columns().into_iter().map(|it| batch.cells(it)).collect(), batch.rows()));
        }
        for (column, how) in self.column_masks.iter().enumerate() {
            how.watch.iter().try_for_each(|watch| batch.show(column, watch)).map_err(Fault::Other)?;
        }
        let piece = encode(&batch, self.mask_batch(&batch)?)?;
        Ok(MaskedChunk { piece, rows: batch.rows(), lines: batch.lines_before(chunk.bytes.len()) })
    }

    fn mask_batch(&self, batch: &Batch) -> Result<Vec<Option<Cells>>, Fault> {
        let maskers = self.maskers.iter().enumerate();
        maskers
            .map(|(column, it)| {
                it.as_ref().map(|masker| batch.mask(column, masker, &self.column_masks[column])).transpose()
            })
            .collect()
    }
}
