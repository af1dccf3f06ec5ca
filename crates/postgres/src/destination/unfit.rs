//! Values that the server would refuse without saying where, or would silently change.

use bokashi_mask::{Cells, Type};
use bokashi_policy::{Code, Name, Problem};

pub(super) fn check(cells: &Cells, ty: &Type, column: &Name) -> Result<(), Problem> {
    const NUL: (&str, &str) = ("a NUL character, which PostgreSQL cannot store", "remove it, or mask the column");
    const NANOSECONDS: (&str, &str) = (
        "nanoseconds, which PostgreSQL would round",
        "round the column to microseconds in the source, or give it the mask `truncate`",
    );
    let (is_unfit, (what, help)): (fn(&str) -> bool, _) = match ty {
        Type::Time | Type::Timestamp | Type::TimestampTz => (has_nanoseconds, NANOSECONDS),
        Type::Json | Type::Array(_) | Type::Other(_) if cells.text().contains("\\u0000") => (has_escaped_nul, NUL),
        _ if cells.text().contains('\0') => (|cell| cell.contains('\0'), NUL),
        _ => return Ok(()),
    };
    if cells.iter().flatten().any(is_unfit) {
        return Err(Code::InvalidValue.error(format!("the value of `{column}` has {what}")).help(help));
    }
    Ok(())
}

fn has_nanoseconds(time: &str) -> bool {
    time.split_once('.').is_some_and(|(_, fraction)| fraction.bytes().take_while(u8::is_ascii_digit).count() > 6)
}

fn has_escaped_nul(json: &str) -> bool {
    json.split("\\\\").any(|part| part.contains("\\u0000"))
}
