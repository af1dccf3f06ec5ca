//! Fast paths for the masks on text.

use super::Cells;
use super::sha::KeyedSha;
use crate::compile::text::{FOLD_TRIMS, HIDDEN_MAILBOX, REDACTED, fold_char};
use crate::{Key, Mask, domain};

/// Of half a digest, in hex.
const DIGITS: usize = 32;
/// The most bytes of a filler, and the most characters kept, that `beginnings` takes.
const SHORT: usize = 16;

pub(super) struct TextKernel {
    shape: Shape,
    width: Option<usize>,
    padded: bool,
}

enum Shape {
    Null,
    Constant(String),
    Partial { first: usize, last: usize, with: String },
    Email,
    Hash { sha: KeyedSha, length: usize, fold: bool },
}

impl TextKernel {
    pub fn new(mask: &Mask, width: Option<u32>, padded: bool, key: &Key) -> Option<TextKernel> {
        let shape = match mask {
            Mask::Nullify => Shape::Null,
            Mask::Redact => Shape::Constant(REDACTED.into()),
            Mask::Constant(text) => Shape::Constant(text.clone()),
            Mask::Partial { first, last, with } => {
                Shape::Partial { first: *first as usize, last: *last as usize, with: with.clone() }
            }
            Mask::Email => Shape::Email,
            Mask::Hash { length, fold } => {
                Shape::Hash { sha: KeyedSha::new(key), length: *length as usize, fold: *fold }
            }
            _ => return None,
        };
        Some(TextKernel { shape, width: width.map(|width| width as usize), padded })
    }

    pub fn apply(&self, cells: &[Option<&str>]) -> Cells {
        let unpadded: Vec<_>;
        let cells = if self.padded {
            unpadded = cells.iter().map(|cell| cell.map(|text| text.trim_end_matches(' '))).collect();
            &unpadded
        } else {
            cells
        };
        match &self.shape {
            Shape::Null => self.each(&vec![None; cells.len()], |_, _| {}),
            Shape::Constant(constant) => {
                let constant = String::from_iter(constant.chars().take(self.width.unwrap_or(usize::MAX)));
                Cells::in_place_of(cells, constant.repeat(filled(cells).count()), constant.len())
            }
            Shape::Partial { first, last: 0, with }
                if self.width.is_none()
                    && let Some(masked) = beginnings(cells, *first, with) =>
            {
                masked
            }
            Shape::Partial { first, last, with } => {
                self.each(cells, |text, out| partial(text, *first, *last, with, out))
            }
            Shape::Email => self.each(cells, email),
            Shape::Hash { sha, length, fold: false } => self.hash(cells, sha, *length),
            Shape::Hash { sha, length, fold: true } => self.hash(&fold(cells).iter().collect::<Vec<_>>(), sha, *length),
        }
    }

    /// Calls `write` for each cell that is neither NULL nor empty, and cuts what it writes.
    fn each(&self, cells: &[Option<&str>], mut write: impl FnMut(&str, &mut String)) -> Cells {
        let mut masked = Cells::with_capacity(cells.len(), cells.len() * 32);
        for &cell in cells {
            match cell {
                None | Some("") => masked.push(cell),
                Some(text) => masked.push_with(|out| {
                    let start = out.len();
                    write(text, out);
                    if let Some((end, _)) = self.width.and_then(|width| out[start..].char_indices().nth(width)) {
                        out.truncate(start + end);
                    }
                }),
            }
        }
        masked
    }

    fn hash(&self, cells: &[Option<&str>], sha: &KeyedSha, length: usize) -> Cells {
        let mut messages = Vec::with_capacity(cells.len());
        messages.extend(filled(cells).map(str::as_bytes));
        let mut digits = const_hex::encode(sha.half_digests(&messages).as_flattened());
        let length = length.min(self.width.unwrap_or(length));
        if length < DIGITS {
            digits = (0..digits.len()).step_by(DIGITS).map(|start| &digits[start..start + length]).collect();
        }
        Cells::in_place_of(cells, digits, length)
    }
}

fn filled<'a>(cells: &[Option<&'a str>]) -> impl Iterator<Item = &'a str> {
    cells.iter().flatten().copied().filter(|text| !text.is_empty())
}

/// `partial` in its usual form, a few first characters and a short filler, which needs no call to copy either.
fn beginnings(cells: &[Option<&str>], first: usize, with: &str) -> Option<Cells> {
    let mut filler = [0; SHORT];
    filler.get_mut(..with.len()).filter(|_| first <= SHORT)?.copy_from_slice(with.as_bytes());
    let (mut bytes, mut end) = (vec![0; cells.len() * (first * char::MAX_LEN_UTF8 + with.len()) + SHORT], 0);
    let ends = cells.iter().map(|cell| {
        let Some(text) = cell.filter(|it| !it.is_empty()) else { return end };
        let mut characters = 0;
        let is_next = |(&byte, copy): (&u8, &mut u8)| {
            *copy = byte;
            characters += usize::from(byte.cast_signed() >= -0x40);
            characters > first
        };
        // The filler overwrites a text that is too short to keep any of.
        end += text.as_bytes().iter().zip(&mut bytes[end..]).position(is_next).unwrap_or(0);
        bytes[end..end + SHORT].copy_from_slice(&filler);
        end += with.len();
        end
    });
    let ends = ends.collect();
    Some(Cells::with_ends(cells, simdutf8::basic::from_utf8(&bytes[..end]).ok()?.into(), ends))
}

#[inline]
fn partial(text: &str, first: usize, last: usize, with: &str, out: &mut String) {
    let head = text.char_indices().nth(first).map(|(at, _)| at);
    let tail = last.checked_sub(1).map_or(Some(text.len()), |others| Some(text.char_indices().nth_back(others)?.0));
    let (head, tail) = head.zip(tail).filter(|(head, tail)| head < tail).unwrap_or((0, text.len()));
    out.push_str(&text[..head]);
    out.push_str(with);
    if last > 0 {
        out.push_str(&text[tail..]);
    }
}

fn email(text: &str, out: &mut String) {
    out.push_str(HIDDEN_MAILBOX);
    let mut at_signs = memchr::memchr_iter(b'@', text.as_bytes());
    let (Some(at), None) = (at_signs.next(), at_signs.next()) else { return };
    let (mailbox, rest) = text.split_at(at);
    let is_plain = mailbox.ends_with(|c: char| c.is_ascii_alphanumeric()) && domain::is_plain(&rest.as_bytes()[1..]);
    if is_plain || rest == "@" {
        return out.push_str(rest);
    }
    let searched = mailbox.chars().next_back().or(Some(' ')).into_iter().chain(rest.chars()).chain(['@']);
    let searched = String::from_iter(searched.take(domain::SEARCHED as usize));
    out.extend(domain::first_match(&searched).trim_end_matches('@').chars().skip(1));
}

fn fold(cells: &[Option<&str>]) -> Cells {
    let mut folded = Cells::with_capacity(cells.len(), cells.len() * 32);
    for cell in cells {
        match cell {
            None => folded.push(None),
            Some(text) => {
                folded
                    .push_with(|out| out.extend(text.trim_matches(|c| FOLD_TRIMS.contains(c)).chars().map(fold_char)));
            }
        }
    }
    folded
}
