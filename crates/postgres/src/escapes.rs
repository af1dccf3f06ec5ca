//! A cell in COPY's text format.

/// Each byte that the text format escapes, and the letter that follows the backslash.
const ESCAPES: [(u8, u8); 7] =
    [(b'\\', b'\\'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (8, b'b'), (11, b'v'), (12, b'f')];

#[inline]
pub(super) fn escape(text: &[u8], out: &mut Vec<u8>) {
    if text.iter().all(|&byte| byte >= b' ' && byte != b'\\') {
        return out.extend_from_slice(text);
    }
    for &byte in text {
        match ESCAPES.iter().find(|(plain, _)| *plain == byte) {
            Some((_, letter)) => out.extend_from_slice(&[b'\\', *letter]),
            None => out.push(byte),
        }
    }
}

pub(super) fn unescape(text: &[u8], out: &mut Vec<u8>) {
    let plain = |letter| ESCAPES.iter().find(|(_, known)| *known == letter).map_or(letter, |(plain, _)| *plain);
    let mut rest = text.iter().copied();
    out.extend(std::iter::from_fn(|| {
        rest.next().and_then(|byte| if byte == b'\\' { rest.next().map(plain) } else { Some(byte) })
    }));
}
