//! What the `email` mask takes for a domain. It is frozen, like the masks.

use std::sync::LazyLock;

use regex::Regex;

/// The text that is searched is cut to this many characters, which hold any real domain.
pub(crate) const SEARCHED: u32 = 257;

/// The letters of international domains. No engine's own classes are used, since they differ.
const WIDE: &str = "À-ÖØ-öø-ỹ々ぁ-ヺー㐀-힣𠀀-𪛖";
/// After a space, `(` or `:`, an `@` starts a user name.
const END_OF_MAILBOX: &str = "!-')-9;-~¡-⿕々-＇）-９；-𪛖";

/// Matches a mailbox's last character, its `@` and its domain, in an address that has a second `@` added at its end.
///
/// That `@` stands in for `$`, which some engines also match before a line break. Where text follows the domain, only
/// letters of one case count as its last label. The first match is also the longest, so POSIX and Perl agree.
pub(crate) static PATTERN: LazyLock<String> = LazyLock::new(|| {
    let label = format!("A-Za-z0-9{WIDE}-");
    let at_the_end = format!("([A-Za-z]+|[xX][nN]--[A-Za-z0-9-]+|[{WIDE}]+)[.]?@");
    let dotted = format!("[_{label}]+[.]([{label}]+[.])*({at_the_end}|[a-z][a-z]+|[A-Z][A-Z]+)");
    format!("[{END_OF_MAILBOX}]@({dotted}|[A-Za-zＡ-Ｚａ-ｚ．]+@)")
});

/// For the engines that would return a group in place of the match.
pub(crate) fn without_captures() -> String {
    PATTERN.replace('(', "(?:")
}

/// Empty if there is none.
pub(crate) fn first_match(text: &str) -> &str {
    static REGEX: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&PATTERN).ok());
    REGEX.as_ref().and_then(|regex| regex.find(text)).map_or("", |found| found.as_str())
}

/// Whether it is surely a domain as it stands, as most are. This spares the regular expression.
#[inline]
pub(crate) fn is_plain(text: &[u8]) -> bool {
    let (mut previous, mut ends_in_letters) = (b'.', false);
    for &byte in text {
        match byte {
            b'a'..=b'z' | b'A'..=b'Z' => ends_in_letters |= previous == b'.',
            b'0'..=b'9' | b'-' => ends_in_letters = false,
            b'.' if previous != b'.' => ends_in_letters = false,
            _ => return false,
        }
        previous = byte;
    }
    ends_in_letters && text.len() + 3 <= SEARCHED as usize
}
