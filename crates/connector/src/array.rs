//! Arrays in PostgreSQL's spelling, which its copies keep in files too.

use std::borrow::Cow;
use std::ops::Range;

use bokashi_mask::{BadCell, CellMasker, Cells, Type};

pub fn mask_arrays(masker: &CellMasker, arrays: &[Option<&str>], by: &[Option<&str>]) -> Result<Cells, BadCell> {
    let spans: Vec<Vec<Range<usize>>> = arrays.iter().map(|array| elements(array.unwrap_or_default())).collect();
    let texts = arrays
        .iter()
        .zip(&spans)
        .flat_map(|(array, spans)| spans.iter().map(|span| &array.unwrap_or_default()[span.clone()]));
    let values: Vec<Option<Cow<str>>> = texts.map(unquote).collect();
    let by: Vec<Option<&str>> = by.iter().zip(&spans).flat_map(|(by, spans)| vec![*by; spans.len()]).collect();
    let masked = masker.mask(&values.iter().map(Option::as_deref).collect::<Vec<_>>(), &by)?;

    let (mut masked, mut cells) = (masked.iter(), Cells::default());
    for (array, spans) in arrays.iter().zip(spans) {
        let Some(array) = array else {
            cells.push(None);
            continue;
        };
        cells.push_with(|out| {
            let mut copied_to = 0;
            for (span, element) in spans.into_iter().zip(&mut masked) {
                out.push_str(&array[copied_to..span.start]);
                quote(element, out);
                copied_to = span.end;
            }
            out.push_str(&array[copied_to..]);
        });
    }
    Ok(cells)
}

/// The array with each element replaced, but for NULLs.
pub fn map_elements(array: &str, mut replace: impl FnMut(&str) -> Option<String>) -> String {
    let edit = |span: Range<usize>| {
        let mut element = String::new();
        quote(unquote(&array[span.clone()]).and_then(|it| replace(&it)).as_deref(), &mut element);
        (span, element)
    };
    crate::structure::edited(array, elements(array).into_iter().map(edit).collect())
}

pub fn elements_of(array: &str) -> impl Iterator<Item = Option<Cow<'_, str>>> {
    elements(array).into_iter().map(|span| unquote(&array[span]))
}

/// A cell of this type, with JSON in the place of this spelling if it is an array.
pub fn as_json<'a>(array: &'a str, ty: &Type) -> Cow<'a, str> {
    if !matches!(ty, Type::Array(_)) {
        return array.into();
    }
    let has_bounds = array.starts_with('[') && array.ends_with('}');
    let Some(start) = array.find('{').filter(|&start| start == 0 || has_bounds) else { return array.into() };
    let brackets = |text: &str| text.replace('{', "[").replace('}', "]");
    let (mut json, mut copied_to) = (String::new(), start);
    for span in elements(array) {
        json += &brackets(&array[copied_to..span.start]);
        let element = unquote(&array[span.clone()]);
        json += &match (ty.element(), element.as_deref()) {
            (Type::Boolean, Some(truth)) => truth.starts_with('t').to_string(),
            (Type::Json, Some(document)) => document.into(),
            (Type::Integer { .. } | Type::Decimal(_) | Type::Real | Type::Double, Some(number))
                if number.ends_with(|c: char| c.is_ascii_digit()) =>
            {
                number.into()
            }
            (_, text) => serde_json::json!(text).to_string(),
        };
        copied_to = span.end;
    }
    (json + &brackets(&array[copied_to..])).into()
}

/// Where each element stands in text as the server prints it, such as `[0:1]={"a b",NULL}`.
fn elements(array: &str) -> Vec<Range<usize>> {
    let (mut spans, mut start, mut quoted) = (Vec::new(), 0, false);
    let mut bytes = array.bytes().enumerate().skip_while(|(_, byte)| *byte != b'{');
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => quoted = !quoted,
            b'{' if !quoted => start = at + 1,
            b',' | b'}' if !quoted => {
                spans.extend((start < at).then_some(start..at));
                start = at + 1;
            }
            _ => {}
        }
    }
    spans
}

fn unquote(element: &str) -> Option<Cow<'_, str>> {
    let Some(inner) = element.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return (!element.eq_ignore_ascii_case("null")).then_some(element.into());
    };
    let mut rest = inner.chars();
    Some(std::iter::from_fn(|| rest.next().and_then(|c| if c == '\\' { rest.next() } else { Some(c) })).collect())
}

fn quote(element: Option<&str>, out: &mut String) {
    let is_special = |c: char| "{},\"\\ \t\n\r\x0b\x0c".contains(c);
    match element {
        None => out.push_str("NULL"),
        Some(text) if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special) => {
            out.extend(["\"", &text.replace('\\', "\\\\").replace('"', "\\\""), "\""]);
        }
        Some(text) => out.push_str(text),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_quoted_elements_read_back(given in prop::collection::vec(prop::option::of(r#"(null|[{},"\\ 山=]){0,4}"#), 0..4)) {
            let mut array = String::from("[0:1]={");
            for element in &given {
                quote(element.as_deref(), &mut array);
                array.push(',');
            }
            let array = format!("{}}}", array.strip_suffix(',').unwrap_or(&array));
            prop_assert_eq!(Vec::from_iter(elements_of(&array).map(|it| it.map(String::from))), given);
        }

        #[test]
        fn fuzz_any_text_has_elements_in_order(array in r#"[{},"\\山a]{0,12}"#) {
            prop_assert!(elements(&array).is_sorted_by(|one, next| one.end < next.start));
            prop_assert_eq!(elements_of(&array).count(), elements(&array).len());
        }
    }
}
