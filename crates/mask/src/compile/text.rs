//! Masks on text and UUIDs.

use super::MaskMismatch;
use crate::ir::{Binary, Expr, Scope, Unary};
use crate::{Algorithm, Mask, Type, domain};

pub(crate) const REDACTED: &str = "***MASKED***";
pub(crate) const HIDDEN_MAILBOX: &str = "*****";
pub(crate) const FOLD_TRIMS: &str = " \t\n\r\u{3000}";

/// Full-width ASCII to ASCII, then ASCII to lower case.
pub(crate) fn fold_char(c: char) -> char {
    let narrow = match c {
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(c) - 0xfee0) as u8),
        '\u{3000}' => ' ',
        _ => c,
    };
    narrow.to_ascii_lowercase()
}

pub(super) fn mask_text(
    scope: &Scope,
    mask: &Mask,
    value: &Expr,
    ty: &Type,
    width: Option<u32>,
) -> Result<Expr, MaskMismatch> {
    let text = value.apply(Unary::ToText(ty.clone()));
    let cut = |result: Expr| match width {
        Some(width) => result.prefix(width),
        None => result,
    };
    let masked = match mask {
        Mask::Redact => unless_blank(&text, cut(Expr::text(REDACTED))),
        Mask::Constant(constant) => unless_blank(&text, cut(Expr::text(constant))),
        Mask::Partial { first, last, with } => unless_blank(&text, cut(partial(&text, *first, *last, with))),
        Mask::Email => unless_blank(&text, cut(email(&text))),
        Mask::Hash { length, fold } => {
            check_width(mask, *length, ty, width)?;
            let hash = |text: Expr| unless_blank(&text, keyed_hex(text.clone()).prefix(*length));
            if *fold { scope.share(folded(&text), hash) } else { hash(text) }
        }
        Mask::Digest { algorithm, length } => {
            check_width(mask, *length, ty, width)?;
            let digest = text.apply(match algorithm {
                Algorithm::Sha256 => Unary::Sha256Hex,
                Algorithm::Sha1 => Unary::Sha1Hex,
            });
            unless_blank(&text, digest.prefix(*length))
        }
        _ => return Err(MaskMismatch::wrong_type(mask, ty)),
    };
    Ok(if width.is_some() { masked.cast(ty) } else { masked })
}

pub(super) fn unless_blank(text: &Expr, masked: Expr) -> Expr {
    Expr::UnlessBlank(Box::new(text.clone()), Box::new(masked))
}

fn partial(text: &Expr, first: u32, last: u32, with: &str) -> Expr {
    let length = text.apply(Unary::Length);
    let mut shown = Expr::text(with);
    if first > 0 {
        shown = text.prefix(first).concat(shown);
    }
    if last > 0 {
        shown = shown.concat(text.substr(length.minus(Expr::integer(last - 1)), None));
    }
    let has_a_middle = Expr::integer(i64::from(first) + i64::from(last)).less(length);
    Expr::case([(has_a_middle, shown)], Expr::text(with))
}

fn email(text: &Expr) -> Expr {
    let (length, at) = (text.apply(Unary::Length), text.apply(Unary::Position('@')));
    let at_signs = length.minus(text.apply(Unary::Remove('@')).apply(Unary::Length));
    // From the character before the `@`.
    let searched =
        Expr::text(" ").concat(text.clone()).concat(Expr::text("@")).substr(at.clone(), Some(domain::SEARCHED));
    let found = searched.apply(Unary::MatchDomain).substr(Expr::integer(2), None);
    let shown = Expr::text(HIDDEN_MAILBOX).concat(found).apply(Unary::Trim("@"));
    let shown = Expr::case([(at.less(length), shown)], Expr::text(format!("{HIDDEN_MAILBOX}@")));
    Expr::case([(at_signs.with(Binary::Equal, Expr::integer(1)), shown)], Expr::text(HIDDEN_MAILBOX))
}

fn folded(text: &Expr) -> Expr {
    let from: String = ('A'..='Z').chain('\u{ff01}'..='\u{ff5e}').chain(['\u{3000}']).collect();
    let to = from.chars().map(fold_char).collect();
    text.apply(Unary::Trim(FOLD_TRIMS)).apply(Unary::Translate { from, to })
}

fn keyed_hex(text: Expr) -> Expr {
    Expr::Key.concat(text).apply(Unary::Sha256Hex)
}

/// A digest is never cut silently: it would stop matching the same value in a wider column.
fn check_width(mask: &Mask, length: u32, ty: &Type, width: Option<u32>) -> Result<(), MaskMismatch> {
    match width {
        Some(width) if width < length => Err(MaskMismatch::new(
            format!("`{}` gives {length} characters, which do not fit the type {ty}", mask.name()),
            format!("write `{{{}: {{length: {width}}}}}`", mask.name()),
        )),
        _ => Ok(()),
    }
}

pub(super) fn hash_uuid(scope: &Scope, value: &Expr, length: u32) -> Result<Expr, MaskMismatch> {
    if length != Mask::HASH_DIGITS {
        return Err(MaskMismatch::new(
            format!("a UUID has 32 digits, and this `hash` gives {length}"),
            "remove `length`",
        ));
    }
    let digest = keyed_hex(value.apply(Unary::ToText(Type::Uuid)));
    Ok(scope.share(digest, |digits| {
        let groups = [(9, 4), (13, 4), (17, 4), (21, 12)];
        let text = groups.into_iter().fold(digits.prefix(8), |text, (start, count)| {
            text.concat(Expr::text("-")).concat(digits.substr(Expr::integer(start), Some(count)))
        });
        text.cast(&Type::Uuid)
    }))
}
