//! A file as a stream of UTF-8.

use std::io::{self, Cursor, Read};

use bokashi_policy::Problem;
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::{Encoding, Reader, SourceFile, unreadable, xlsx};
use bokashi_connector::Progress;

pub(crate) struct Input<'a> {
    /// Without its byte-order mark. UTF-8 passes through unchecked, for the workers to validate.
    pub text: Box<dyn Read + Send + 'a>,
    pub has_bom: bool,
    pub is_transcoded: bool,
    pub unsaved_formulas: usize,
}

impl<'a> Input<'a> {
    pub fn open(file: &SourceFile, declared: Option<Encoding>, progress: Progress<'a>) -> Result<Input<'a>, Problem> {
        if let Some(sheet) = &file.sheet {
            let (csv, unsaved_formulas) = xlsx::to_csv(file, sheet)?;
            progress(file.bytes);
            return Ok(Input {
                text: Box::new(Cursor::new(csv)),
                has_bom: false,
                is_transcoded: false,
                unsaved_formulas,
            });
        }
        let mut bytes = unpacked(file, progress)?;
        let mut start = Vec::new();
        bytes.by_ref().take(3).read_to_end(&mut start).map_err(unreadable)?;
        let bom = encoding_rs::Encoding::for_bom(&start);
        let (encoding, bom_length) = bom.unwrap_or((declared.map_or(UTF_8, |declared| declared.0), 0));
        let bytes = Cursor::new(start.split_off(bom_length)).chain(bytes);
        let text: Box<dyn Read + Send> = match encoding == UTF_8 {
            true => Box::new(bytes),
            false => Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(bytes)),
        };
        Ok(Input { text, has_bom: bom.is_some(), is_transcoded: encoding != UTF_8, unsaved_formulas: 0 })
    }
}

fn unpacked<'a>(file: &SourceFile, progress: Progress<'a>) -> Result<Box<dyn Read + Send + 'a>, Problem> {
    let counted = Counted { file: file.open().map_err(unreadable)?, progress };
    Ok(if file.format.is_gzipped() { Box::new(MultiGzDecoder::new(counted)) } else { Box::new(counted) })
}

/// How many lines come before the first that is not ASCII, if the file is UTF-8 from there. Most UTF-8 decodes
/// without an error in the older encodings, to other characters, while their text is hardly ever valid UTF-8.
pub(super) fn lines_before_utf8(file: &SourceFile) -> Result<Option<usize>, Problem> {
    const WINDOW: u64 = 1 << 20;
    let (mut bytes, mut window, mut lines) = (unpacked(file, &|_| {})?, Vec::new(), 0);
    while window.is_ascii() {
        lines += memchr::memchr_iter(b'\n', &window).count();
        window.clear();
        if bytes.by_ref().take(WINDOW).read_to_end(&mut window).map_err(unreadable)? == 0 {
            return Ok(None);
        }
    }
    let is_cut = bytes.take(WINDOW).read_to_end(&mut window).map_err(unreadable)? as u64 == WINDOW;
    let is_utf8 = str::from_utf8(&window).map_or_else(|error| is_cut && error.error_len().is_none(), |_| true);
    let ascii = window.iter().take_while(|byte| byte.is_ascii());
    Ok(is_utf8.then(|| lines + ascii.filter(|byte| **byte == b'\n').count()))
}

/// The text, or the offset of its first undecodable byte.
pub(crate) fn validate(bytes: &[u8], is_transcoded: bool) -> Result<&str, usize> {
    let text = simdutf8::compat::from_utf8(bytes).map_err(|error| error.valid_up_to())?;
    let replacement = is_transcoded.then(|| memchr::memmem::find(bytes, "\u{fffd}".as_bytes()));
    replacement.flatten().map_or(Ok(text), Err)
}

struct Counted<'a> {
    file: Reader,
    progress: Progress<'a>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).inspect(|&bytes| (self.progress)(bytes as u64))
    }
}
