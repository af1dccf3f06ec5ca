//! The `json` mask writes as it reads, and must give what a parsed tree would.
#![cfg(test)]

use bokashi_mask::{CellMasker, Conventions, JsonPath, Key, Mask};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value as Json;

fn masked(text: &str, keep_rest: bool) -> Option<String> {
    let mask = Mask::Json { paths: vec![(JsonPath::parse("$..z").unwrap(), Mask::Nullify)], keep_rest };
    let masker = CellMasker::new(&mask, None, &Key::random().unwrap(), Conventions::default()).unwrap();
    Some(masker.mask(&[Some(text)], &[]).ok()?.get(0)?.into())
}

fn nullified(tree: Json, is_kept: bool) -> Json {
    match tree {
        Json::Array(elements) => elements.into_iter().map(|it| nullified(it, is_kept)).collect(),
        Json::Object(members) => {
            members.into_iter().map(|(key, it)| (key.clone(), nullified(it, is_kept && key != "z"))).collect()
        }
        leaf => {
            if is_kept {
                leaf
            } else {
                Json::Null
            }
        }
    }
}

fn document() -> impl Strategy<Value = String> {
    let leaf = r#" ?(null|true|-?(0|[1-9][0-9]{0,4})(\.[0-9]{1,2})?([eE][+-]?[0-9])?|"(a|山|\\"|\\/|\\n|\\u0041|\\u001f|\{|\[){0,3}")\n?"#;
    leaf.prop_recursive(4, 24, 4, |inner| {
        let member = (r#""(a|b|z|\\u0061)" ?"#, inner.clone()).prop_map(|(key, value)| format!("{key}:{value}"));
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(|it| format!("[{} ]", it.join(","))),
            prop::collection::vec(member, 0..4).prop_map(|it| format!("{{ {}}}", it.join(","))),
        ]
    })
}

#[test]
fn a_document_may_have_127_levels() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    assert_eq!([127, 128, 100_000].map(|levels| masked(&nested(levels), true)), [Some(nested(127)), None, None]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn fuzz_a_document_is_written_as_its_tree_would_be(text in document(), cut in 0..400usize, after in "(  ?| ?x|\\])?", keep_rest: bool) {
        let text = &[&text[..text.ceil_char_boundary(cut + 1)], &after].concat();
        let expected = serde_json::from_str(text).ok().map(|tree| nullified(tree, keep_rest).to_string());
        prop_assert_eq!(masked(text, keep_rest), expected);
    }
}
