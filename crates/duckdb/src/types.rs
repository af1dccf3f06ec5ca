//! DuckDB's types as masks see them, and their values as the text that all engines share.

use bokashi_mask::Type;

use super::connect::{Failure, Session};
use super::tokens::tokens;

/// An enum is text.
pub(super) fn type_of(declared: &str) -> Type {
    let unsigned = |max: u32| Type::Integer { min: 0, max: max.into() };
    if let Some((element, _)) = declared.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        return Type::Array(type_of(element).into());
    }
    match declared.split('(').next().unwrap_or_default() {
        "ENUM" => Type::TEXT,
        "FLOAT" => Type::Real,
        "UTINYINT" => unsigned(u8::MAX.into()),
        "USMALLINT" => unsigned(u16::MAX.into()),
        "UINTEGER" => unsigned(u32::MAX),
        "UBIGINT" => Type::Decimal(Some((20, 0))),
        "HUGEINT" => Type::Decimal(Some((38, 0))),
        "TIMESTAMP_S" | "TIMESTAMP_MS" | "TIMESTAMP_NS" => Type::Timestamp,
        name => Type::parse(declared).unwrap_or_else(|| Type::Other(name.to_lowercase())),
    }
}

/// Puts VARCHAR for each `ENUM(...)` but those that it `keeps`, since labels are values.
pub(super) fn without_enums(sql: &str, mut keeps: impl FnMut(&str) -> bool) -> String {
    let (mut result, mut rest) = (String::new(), tokens(sql).peekable());
    while let Some(token) = rest.next() {
        if token == "ENUM" && rest.peek() == Some(&"(") {
            let whole = format!("ENUM{})", String::from_iter(rest.by_ref().take_while(|token| *token != ")")));
            result.push_str(if keeps(&whole) { &whole } else { "VARCHAR" });
        } else {
            result.push_str(token);
        }
    }
    result
}

/// Nested values become JSON.
pub(super) fn to_text(value: &str, ty: &Type) -> String {
    match ty {
        Type::Binary => format!(r"'\x' || lower(hex({value}))"),
        Type::Date | Type::Timestamp | Type::TimestampTz => {
            let text = format!("cast({value} as varchar)");
            format!("case when contains({text}, '(') then replace({text}, ' (BC)', '') || ' BC' else {text} end")
        }
        Type::Array(_) => format!("cast(to_json({value}) as varchar)"),
        Type::Other(name) if ["struct", "map"].contains(&name.as_str()) => format!("cast(to_json({value}) as varchar)"),
        _ => format!("cast({value} as varchar)"),
    }
}

/// What a cast to the type takes for that text.
pub(super) fn from_text(text: &str, ty: &Type) -> String {
    match ty {
        Type::Binary => format!("unhex(substr({text}, 3))"),
        Type::Date | Type::Timestamp | Type::TimestampTz => {
            format!(r"regexp_replace({text}, '^(\S+)(.*) BC$', '\1 (BC)\2')")
        }
        _ => text.into(),
    }
}

/// The narrowest type that holds every one of `texts`, which is a FROM clause with the column `cell`. `None` if only
/// text does.
pub(super) fn holding(session: &Session, ty: &Type, texts: &str) -> Result<Option<String>, Failure> {
    Ok(match ty {
        Type::Text { .. } | Type::Other(_) => None,
        Type::Array(element) => {
            Some(format!("{}[]", holding(session, element, texts)?.as_deref().unwrap_or("varchar")))
        }
        Type::Decimal(None) => {
            let digits = |part| format!("coalesce(max(length(split_part(ltrim(cell, '-'), '.', {part}))), 0)");
            let odd = r"count(*) filter (not regexp_full_match(cell, '-?\d*\.?\d*'))";
            let [whole, scale, odd]: [u64; 3] =
                session.value(&format!("[{}, {}, {odd}]", digits(1), digits(2)), texts)?;
            (odd == 0 && whole + scale <= 38).then(|| format!("decimal(38, {scale})"))
        }
        Type::Integer { min: 0, .. } => Some("bigint".into()),
        ty => Some(ty.to_string()),
    })
}
