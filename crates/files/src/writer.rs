//! Writes columns of text as a file. Workers encode pieces; one thread appends them in order.

use std::io::Write;

use bokashi_connector::ColumnSchema;
use bokashi_connector::rows::SMALL_BATCH_BYTES;
use bokashi_mask::Cells;
use bokashi_policy::Problem;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

use super::delimited::{Style, write_rows};
use super::json_lines::Speller;
use super::parquet::{RowGroup, TextEncoder, Writer};
use super::workbook::Book;
use super::{Format, unwritable};

/// No name, no time, unknown system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const LAST_DEFLATE_BLOCK: [u8; 2] = [3, 0];

pub(crate) type Stream<'a> = Box<dyn Write + Send + 'a>;

/// How much input to make each piece from. For Parquet it becomes a row group.
pub(crate) fn chunk_bytes(format: Format) -> usize {
    if format == Format::Parquet { 8 << 20 } else { SMALL_BATCH_BYTES }
}

pub(crate) enum Encoder {
    Text { style: Style, gzip: bool },
    JsonLines { speller: Speller, gzip: bool },
    Parquet(TextEncoder),
    Sheet,
}

pub(crate) enum Piece {
    Plain(Vec<u8>),
    /// With the checksum of the text that it holds.
    Deflated(Vec<u8>, Crc),
    RowGroup(RowGroup),
    Cells(Vec<Cells>),
}

pub(crate) enum FileWriter<'a> {
    Plain(Stream<'a>),
    Gzip(Stream<'a>, Crc),
    Parquet(Box<Writer<'a>>),
    Workbook(Stream<'a>, Box<Book>),
}

/// `own_style` is a text file's spelling and first line, unless it has the format's standard ones.
pub(crate) fn open<'a>(
    mut file: Stream<'a>,
    format: Format,
    columns: &[ColumnSchema],
    own_style: Option<(Style, Vec<&str>)>,
) -> Result<(FileWriter<'a>, Encoder), Problem> {
    let (encoder, header) = match format {
        Format::Parquet => {
            let (writer, encoder) = TextEncoder::open(file, columns)?;
            return Ok((FileWriter::Parquet(writer.into()), Encoder::Parquet(encoder)));
        }
        Format::Xlsx => {
            let mut book = Box::<Book>::default();
            return book.add_sheet("Sheet1", columns).map(|()| (FileWriter::Workbook(file, book), Encoder::Sheet));
        }
        Format::JsonLines { gzip } => (Encoder::JsonLines { speller: Speller::new(columns), gzip }, Vec::new()),
        Format::Delimited { tabs, gzip } => {
            let (style, names) =
                own_style.unwrap_or((Style::standard(tabs), columns.iter().map(|it| it.name.as_str()).collect()));
            (Encoder::Text { style, gzip }, style.header(&names))
        }
    };
    let mut sink = if format.is_gzipped() {
        file.write_all(&GZIP_HEADER).map_err(unwritable)?;
        FileWriter::Gzip(file, Crc::new())
    } else {
        FileWriter::Plain(file)
    };
    sink.append(encoder.encode_text(header)?)?;
    Ok((sink, encoder))
}

impl Encoder {
    pub fn encode(&self, columns: Vec<Cells>) -> Result<Piece, Problem> {
        match self {
            Encoder::Text { style, .. } => self.encode_text(write_rows(&columns, *style)),
            Encoder::JsonLines { speller, .. } => self.encode_text(speller.rows(&columns)),
            Encoder::Sheet => Ok(Piece::Cells(columns)),
            Encoder::Parquet(encoder) => encoder.encode(columns).map(Piece::RowGroup),
        }
    }

    /// Takes rows that are spelt already.
    ///
    /// Pieces are deflated apart and flushed to a byte boundary, so that they join into one gzip
    /// member: some readers stop silently after the first of several.
    pub fn encode_text(&self, text: Vec<u8>) -> Result<Piece, Problem> {
        if !matches!(self, Encoder::Text { gzip: true, .. } | Encoder::JsonLines { gzip: true, .. }) {
            return Ok(Piece::Plain(text));
        }
        let mut deflater = DeflateEncoder::new(Vec::new(), Compression::new(3));
        deflater.write_all(&text).map_err(unwritable)?;
        let mut checksum = Crc::new();
        checksum.update(&text);
        Ok(Piece::Deflated(deflater.flush_finish().map_err(unwritable)?, checksum))
    }
}

impl FileWriter<'_> {
    pub fn append(&mut self, piece: Piece) -> Result<(), Problem> {
        match (self, piece) {
            (FileWriter::Plain(file), Piece::Plain(bytes)) => file.write_all(&bytes).map_err(unwritable),
            (FileWriter::Gzip(file, total), Piece::Deflated(bytes, checksum)) => {
                total.combine(&checksum);
                file.write_all(&bytes).map_err(unwritable)
            }
            (FileWriter::Parquet(writer), Piece::RowGroup(group)) => writer.append(group),
            (FileWriter::Workbook(_, book), Piece::Cells(batch)) => book.append(&batch),
            _ => Err(unwritable("a piece was encoded for another format")),
        }
    }

    pub fn finish(self) -> Result<(), Problem> {
        match self {
            FileWriter::Plain(_) => Ok(()),
            FileWriter::Gzip(mut file, total) => {
                let trailer = [&LAST_DEFLATE_BLOCK[..], &total.sum().to_le_bytes(), &total.amount().to_le_bytes()];
                file.write_all(&trailer.concat()).map_err(unwritable)
            }
            FileWriter::Parquet(writer) => writer.finish(),
            FileWriter::Workbook(file, book) => book.save(file),
        }
    }
}
