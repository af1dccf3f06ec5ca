//! The shapes of personal data, and their check digits. `scan`, the watch on clear columns and `scrub` share them.

use std::net::IpAddr;

use crate::Kind::{self, *};

/// Each is looked for inside a value too. `\d` and `\b` are ASCII.
pub(crate) const SHAPES: [(Kind, &str); 11] = [
    (Email, r"[A-Za-z0-9._%+'-]+(@|%40)[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"),
    (
        Credential,
        r"\$(2[aby]|argon2id?|scrypt|pbkdf2[a-z0-9-]*|[156y])\$[!-~]{20,200}|pbkdf2_sha\d+\$[!-~]{20,200}|\beyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*|\bAKIA[A-Z0-9]{16}\b|\b(gh[pousr]_|sk_live_|xox[abp]-)[A-Za-z0-9-]{20,}|\b(github_pat_|glpat-|AIza|sk-(ant|proj)-)[A-Za-z0-9_-]{20,}|-----BEGIN [A-Z ]*PRIVATE KEY",
    ),
    (CardNumber, r"\b[2-6]\d{3}[ -]?\d{4}[ -]?\d{4}[ -]?\d{2,4}\b|\b3\d{3}[ -]\d{6}[ -]\d{4,5}\b"),
    (IdNumber, r"\b\d{4}[ -]?\d{4}[ -]?\d{4}\b"),
    (IdNumber, r"\b[1-8]\d{2}-\d{2}-\d{4}\b|\b[A-CEGHJ-PR-TW-Z]{2} ?\d{2} ?\d{2} ?\d{2} ?[A-D]\b"),
    (
        Phone,
        r"\+\d{1,3}[ .-]?\(?\d{1,4}\)?([ .-]?\d{2,4}){2,4}\b|(\(0\d{1,4}\) ?|\b0\d{1,4}[ (.-])\d{1,4}[ ).-]\d{3,4}\b|\b0[5789]0\d{8}\b|(\([2-9]\d{2}\) ?|\b[2-9]\d{2}[.-])\d{3}[.-]\d{4}\b",
    ),
    (IpAddress, r"\b\d{1,3}(\.\d{1,3}){3}\b(/32)?|\b[0-9a-fA-F]{1,4}(:[0-9a-fA-F]{0,4}){2,7}\b"),
    (
        Address,
        r"(東京都|北海道|京都府|大阪府|\p{Han}{2,3}県)?[\p{Han}\p{Hiragana}ケ]{1,8}[市区町村郡][\p{Han}\p{Hiragana}\p{Katakana}ー ]{1,16}(\d+(丁目|番地?|-\d)|[一二三四五六七八九十]+丁目)[^、。\n]{0,30}",
    ),
    (
        Address,
        r"\b\d{1,5} ([A-Z][A-Za-z.']+ ){1,4}(Street|St|Avenue|Ave|Road|Rd|Lane|Ln|Drive|Dr|Boulevard|Blvd|Way|Court|Ct|Place|Parkway|Loop|Close|Terrace)\b[^\n]{0,40}",
    ),
    (PostalCode, r"〒 ?\d{3}-?\d{4}\b"),
    (BankAccount, r"\b[A-Z]{2}\d{2}( ?[A-Z0-9]{4}){3,7}( ?[A-Z0-9]{1,3})?\b"),
];
/// As in `icon@2x.png`. None is a top-level domain.
const FILE_ENDINGS: [&str; 9] = [".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".css", ".js", ".pdf"];

/// Unicode's own digits and word boundaries are slow, and would not part `電話` from a number after it.
pub(crate) fn ascii_classes(pattern: &str) -> String {
    pattern.replace(r"\b", r"(?-u:\b)").replace(r"\d", "[0-9]")
}

pub(crate) fn is_valid(kind: Kind, text: &str) -> bool {
    let digits = Vec::from_iter(text.chars().rev().filter_map(|c| c.to_digit(10)));
    match (kind, &digits[..]) {
        (CardNumber, _) => {
            let term = |(at, digit): (u32, &u32)| digit * (1 + at % 2) / 10 + digit * (1 + at % 2) % 10;
            (0..).zip(&digits).map(term).sum::<u32>() % 10 == 0
        }
        (IdNumber, [check, rest @ ..]) if rest.len() == 11 => {
            let sum: u32 = [2, 3, 4, 5, 6, 7].iter().cycle().zip(rest).map(|(weight, digit)| weight * digit).sum();
            *check == (11 - sum % 11) % 11 % 10
        }
        (Email, _) => {
            !FILE_ENDINGS.iter().any(|ending| text.to_ascii_lowercase().ends_with(ending)) && !text.starts_with("git@")
        }
        (Phone, _) => (10..=15).contains(&digits.len()),
        (IpAddress, _) => text.trim_end_matches("/32").parse::<IpAddr>().is_ok(),
        (BankAccount, _) => {
            let (start, rest) = text.split_at(4);
            let values = rest.chars().chain(start.chars()).filter_map(|c| c.to_digit(36));
            values.fold(0, |rest, value| (rest * if value < 10 { 10 } else { 100 } + value) % 97) == 1
        }
        _ => true,
    }
}
