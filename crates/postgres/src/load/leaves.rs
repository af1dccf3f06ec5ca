//! `json` and `scramble` have no SQL, so their results are told by their leaves and by their pattern.

use bokashi_mask::{Column, Dialect, Ident, JsonPath, Mask, Type, render};

use crate::literal;

/// A key with its colon, a string, or any other leaf. Unlike a cast, it takes any text.
const TOKEN: &str = r#""(?:[^"\\]|\\.)*"(?:\s*:)?|[^\s,:{}\[\]"]+"#;

/// Whether two texts have their digits, their other letters and their punctuation in the same places.
pub(super) fn has_same_pattern(one: &str, other: &str) -> String {
    let pattern =
        |text| format!("regexp_replace(regexp_replace({text}, '[^ -@[-`{{-~]', 'x', 'g'), '[0-9]', '0', 'g')");
    format!("{} = {}", pattern(one), pattern(other))
}

/// A condition on two documents that differ, for which the function puts `BOKASHI_STORED` and `BOKASHI_GIVEN`. It holds if a
/// leaf is a mask of its old text, or if every leaf is what one of the masks could leave. Paths play no part.
pub(super) fn is_masked(paths: &[(JsonPath, Mask)], keeps_rest: bool, key_table: &[Ident]) -> String {
    let has = |wanted: Mask| paths.iter().any(|(_, mask)| *mask == wanted);
    let scrambles = paths.iter().any(|(_, mask)| matches!(mask, Mask::Scramble { .. }));
    let each = |ty: Type, test: &dyn Fn(String) -> String| {
        let leaf = Column { name: Ident::exact("val"), ty, by_type: Type::TEXT };
        let masks = paths
            .iter()
            .map(|(_, mask)| mask)
            .filter(|it| !matches!(it, Mask::Keep | Mask::Nullify) && it.by().is_none());
        let rendered = masks.filter_map(|mask| render(mask, &leaf, key_table, Dialect::Postgres).ok());
        String::from_iter(rendered.map(|sql| format!("{} or ", test(sql.to_string())))) + "false"
    };
    let typed = |pattern: &str, value: &str, tests: String| {
        format!(
            "case when val ~ '^{pattern}' and given ~ '^{pattern}' then (select {tests} from (select {value} as val) as typed) end"
        )
    };
    let as_text = each(Type::TEXT, &|sql| format!("given = {sql}"));
    let as_number = |ty| each(ty, &|sql| format!("given::numeric = {sql}"));
    let day = "make_date(left(val, 4)::int, substr(val, 6, 2)::int, 1) + substr(val, 9, 2)::int - 1";
    let as_date = each(Type::Date, &|sql| format!("left(given, 10) = to_char({sql}, 'YYYY-MM-DD')"));
    let mut could_be_left = vec![
        as_text.clone(),
        typed("-?[0-9]{1,18}$", "val::bigint", as_number(Type::BIGINT)),
        typed("-?[0-9]{1,30}([.][0-9]{1,30})?$", "val::numeric", as_number(Type::Decimal(None))),
        typed("[1-9][0-9]{3}-(0[1-9]|1[0-2])-[0-3][0-9]", day, as_date),
        format!("given = 'null' and ({} or val in ('true', 'false'))", !keeps_rest || has(Mask::Nullify)),
        format!("given = 'false' and {}", has(Mask::Redact)),
        format!("given = val and ({} or val in ('', 'null') or val like '%:')", keeps_rest || has(Mask::Keep)),
    ];
    could_be_left.extend(
        scrambles.then(|| format!("val not like '%:' and ({} or given = 'false')", has_same_pattern("given", "val"))),
    );
    let tokens = |document: &str| format!("regexp_matches({document}, {}, 'g')", literal(TOKEN));
    format!(
        "(select bool_or(given <> val and ({as_text})) or bool_and(({}) is true) from \
        (select btrim(stored[1], '\"') as val, btrim(sent[1], '\"') as given from rows from ({}, {}) as tokens(stored, sent)) as leaves)",
        could_be_left.join(" or "),
        tokens("BOKASHI_STORED"),
        tokens("BOKASHI_GIVEN")
    )
}
