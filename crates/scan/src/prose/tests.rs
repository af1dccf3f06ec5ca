use bokashi_mask::Redactor;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::lexicon::{Entry, Form, Role};
use super::table::Table;
use super::{Lexicon, Origin, Prose, Teacher, mentions};
use crate::Kind;

/// Pieces of all that is looked for, and of each escape.
const PIECES: &str = r"(Ann|Lee|山田|太郎|様|ｶ|ﾞ|㈱|İ|\\u5c71|\\ud842|\\n|%40|%E5%B1|&#x5c71;|&#|Mr\. |St|市|1丁目|http://|@|::|pin:|eyJ|GB29|昭和|年|月|1988|090|[0-9a-z .,'(+〒ー\u{301}\u{200b}０-]){0,12}";

fn prose(values: &[&str]) -> Prose {
    let (mut teacher, mut lexicon) = (Teacher::default(), Lexicon::default());
    for kind in [None, Some(Kind::Name), Some(Kind::Address), Some(Kind::Phone), Some(Kind::BirthDate)] {
        values.iter().for_each(|value| teacher.teach(Origin { kind, ..Origin::default() }, (value, Some("X Y"))));
    }
    lexicon.learn(&teacher.lesson).unwrap();
    Prose::new(lexicon).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn fuzz_a_known_name_goes_whatever_stands_around_it(value in PIECES, around in prop::collection::vec((PIECES, PIECES), 10)) {
        let prose = prose(&["Priya Okonkwo", &value]);
        for (before, after) in around {
            let mut out = String::new();
            prose.redact(&format!("{before} PRIYA Ｏｋｏｎｋｗｏ {after}{value}"), &[], &mut out).unwrap();
            mentions(&format!("{before}{value}{after}"));
            prop_assert!(!out.contains("PRIYA") && !out.contains("ｋｏｎ"), "{out}");
        }
    }
}

#[test]
fn a_table_that_grows_keeps_every_entry() {
    let (mut table, digest) = (Table::default(), |at: u32| Form::Letters.digest(&at.to_le_bytes()));
    for at in 0..150_000 {
        table.set(digest(at), &Entry { at, length: 0, role: Role::Code, words: 1, is_hiragana: false });
    }
    assert!((0..160_000).all(|at| table.get(digest(at)).map(|it| it.at) == (at < 150_000).then_some(at)));
}
