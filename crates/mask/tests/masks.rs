//! The masks' results, and the fast paths against the evaluator.
#![cfg(test)]

use std::collections::HashSet;

use bokashi_mask::{Algorithm, CellMasker, Conventions, Decimal, Key, Mask, Masker, Type, Unit, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const HASH: Mask = Mask::Hash { length: 32, fold: false };

fn key() -> Key {
    Key::from_pepper(b"0123456789abcdef-tests").unwrap()
}

fn masker(mask: &Mask, ty: &Type) -> Masker {
    Masker::new(mask, ty, &Type::TEXT, &key()).unwrap()
}

fn masked_with(key: &Key, mask: &Mask, ty: Option<&str>, cell: &str) -> String {
    let ty = ty.map(|name| Type::parse(name).unwrap());
    let masker = CellMasker::new(mask, ty.as_ref(), key, Conventions::default()).unwrap();
    masker.mask(&[Some(cell)], &[Some("42")]).unwrap().get(0).unwrap().into()
}

fn partial(first: u32, last: u32) -> Mask {
    Mask::Partial { first, last, with: "****".into() }
}

fn shift() -> Mask {
    Mask::Shift { days: 30, by: Some("id".into()) }
}

/// Users have stored these values: no release may change one.
#[test]
fn results_are_frozen() {
    let bucket = |size| Mask::Bucket(Decimal::parse(size).unwrap());
    let cases = [
        (HASH, None, "山田", "a03c3720e9bf5031cda841313de67075"),
        (Mask::Hash { length: 8, fold: true }, None, "　Ｔａｒｏ@Example.com ", "7f3c8834"),
        (HASH, Some("uuid"), "123E4567-E89B-12D3-A456-426614174000", "50c224a7-764a-b0b6-00ec-38d8b3fc94bf"),
        (Mask::Permute, None, "1", "17130"),
        (Mask::Permute, None, "-100000", "-136061136"),
        (Mask::Permute, None, "9223372036854775807", "4462986250073440547"),
        (shift(), None, "2024-01-05 09:30:00+09:00", "2023-12-30 00:30:00+00"),
        (Mask::Digest { algorithm: Algorithm::Sha256, length: 8 }, None, "abc", "ba7816bf"),
        (Mask::Digest { algorithm: Algorithm::Sha1, length: 8 }, None, "abc", "a9993e36"),
        (partial(1, 1), None, "𠮷田花子", "𠮷****子"),
        (partial(1, 1), None, "𠮷田", "****"),
        (Mask::Email, None, "taro@example.com", "*****@example.com"),
        (Mask::Email, None, "\"a@b\"@example.com", "*****"),
        (Mask::Email, None, "taro.example.com", "*****"),
        (Mask::Redact, Some("varchar(5)"), "abc", "***MA"),
        (Mask::Redact, Some("decimal(6,2)"), "12.5", "0.00"),
        (Mask::Redact, Some("date"), "2024/1/5", "1970-01-01"),
        (Mask::Truncate(Unit::Year), None, "2024-01-01T08:59:59+09:00", "2023-01-01 00:00:00+00"),
        (Mask::Truncate(Unit::Month), None, "infinity", "9999-12-01"),
        (bucket("10"), None, "-1", "-10"),
        (bucket("10"), None, "19.99", "10.00"),
        (bucket("0.01"), None, "35.6812", "35.6800"),
        (bucket("10"), Some("smallint"), "-32768", "-32768"),
    ];
    for (mask, ty, cell, expected) in cases {
        assert_eq!(masked_with(&key(), &mask, ty, cell), expected, "{mask} of {cell}");
        assert_eq!(masked_with(&key(), &mask, ty, ""), "", "{mask} of the empty text");
    }
}

#[test]
fn email_keeps_a_domain_and_nothing_else() {
    let whole = [
        "example.com",
        "Sub-1.Example.CoM",
        "EXAMPLE.CO.JP",
        "example.com.",
        "my_host.example.com",
        "localhost",
        "163.com",
        "例え.jp",
        "例え.テスト",
        "bücher.de",
        "пример.рф",
        "xn--e1afmkfd.xn--p1ai",
        "𠮷野家.com",
        "ｅｘａｍｐｌｅ．ｊｐ",
        "",
    ];
    for (mailbox, domain) in
        ["a", "a.b+c", "山﨑", "ｔａｒｏ", "\"a b\""].iter().flat_map(|it| whole.map(|domain| (it, domain)))
    {
        assert_eq!(masked_with(&key(), &Mask::Email, None, &format!("{mailbox}@{domain}")), format!("*****@{domain}"));
    }
    let trailing = [
        " (Ann Smith 090-1234-5678)",
        ">",
        "\nAnn",
        "\tAnn",
        ",090",
        ";ann",
        "/ann",
        "?name=ann",
        ":secret",
        "山田太郎",
        "　山田",
        "（山田）",
        "。山田です",
        "．山田",
        "090-1234-5678",
        "-090-1234-5678",
        ".090-1234-5678",
        ".Ann Smith",
        "Ann Smith",
        "_ann.pdf",
    ];
    for text in trailing {
        assert_eq!(
            masked_with(&key(), &Mask::Email, None, &format!("a@example.com{text}")),
            "*****@example.com",
            "{text}"
        );
    }
    let others = [
        "@priya",
        "@ann.smith",
        "see @ann.smith",
        "X:@ann.smith",
        "Ann @ 090-1234-5678",
        "ann@090-1234-5678",
        "a@ann smith",
        "a@山田太郎",
        "P@ssw0rd",
        "a@192.0.2.1",
        "a@[192.0.2.1]",
    ];
    for text in others {
        assert_eq!(masked_with(&key(), &Mask::Email, None, text), "*****", "{text}");
    }
}

#[test]
fn every_keyed_mask_depends_on_the_key() {
    let other = Key::from_pepper(b"another pepper, as long").unwrap();
    for (mask, cell) in [(HASH, "a"), (Mask::Permute, "5000000"), (shift(), "2024-01-05")] {
        assert_ne!(masked_with(&key(), &mask, None, cell), masked_with(&other, &mask, None, cell), "{mask}");
    }
}

#[test]
fn a_key_cannot_be_printed() {
    assert_eq!(format!("{:?}", key()), "Key(..)");
}

#[test]
fn a_digest_is_refused_with_the_length_that_fits() {
    let mismatch = HASH.check(&Type::parse("varchar(11)").unwrap(), &Type::TEXT).unwrap_err();
    assert_eq!(mismatch.help, "write `{hash: {length: 11}}`");
}

fn permuted(numbers: impl IntoIterator<Item = i64>) -> Vec<i64> {
    let mut values: Vec<Value> = numbers.into_iter().map(Value::Integer).collect();
    masker(&Mask::Permute, &Type::BIGINT).mask_values(&mut values, &[]);
    values.iter().map(|value| value.to_string().parse().unwrap()).collect()
}

#[test]
fn permute_maps_the_whole_of_smallint_onto_itself() {
    let mut results = permuted(-32768..=32767);
    assert!(results.iter().zip(-32768..).filter(|(result, number)| **result == *number).count() < 20);
    results.sort_unstable();
    assert!(results.into_iter().eq(-32768..=32767));
}

/// The sign, and which of the three ranges holds the number.
fn band(number: i64) -> (bool, bool, bool) {
    (number < 0, i16::try_from(number).is_ok(), i32::try_from(number).is_ok())
}

fn any_size() -> impl Strategy<Value = i64> {
    let edges = vec![i64::MIN, i32::MIN.into(), i16::MIN.into(), 0, i16::MAX.into(), i32::MAX.into(), i64::MAX];
    prop_oneof![(any::<i64>(), 0..64u32).prop_map(|(number, bits)| number >> bits), prop::sample::select(edges)]
}

fn text_mask() -> impl Strategy<Value = Mask> {
    prop_oneof![
        prop::sample::select(vec![Mask::Nullify, Mask::Redact, Mask::Email, Mask::Constant("定数".into())]),
        (0..4u32, 0..4u32).prop_map(|(first, last)| partial(first, last)),
        (1..=32u32, any::<bool>()).prop_map(|(length, fold)| Mask::Hash { length, fold }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Neighbours, and numbers that share one half of the network, are the likeliest to collide.
    #[test]
    fn permute_is_one_to_one_within_each_range(start in any_size(), step in prop::sample::select(vec![1i64, 256, 65535, 4294967295])) {
        let numbers: Vec<i64> = (-100..100).filter_map(|n| start.checked_add(n * step)).collect();
        let results = permuted(numbers.clone());
        prop_assert_eq!(results.iter().collect::<HashSet<_>>().len(), numbers.len());
        prop_assert!(numbers.iter().zip(results).all(|(number, result)| band(*number) == band(result)));
    }

    #[test]
    fn permute_agrees_between_types_and_with_its_fast_path(number in any_size()) {
        let fitting = [(Type::SMALLINT, band(number).1), (Type::INTEGER, band(number).2), (Type::BIGINT, true)];
        for (ty, _) in fitting.into_iter().filter(|(_, fits)| *fits) {
            let result = masker(&Mask::Permute, &ty).evaluate(&Value::Integer(number), None);
            prop_assert_eq!(result, Value::Integer(permuted([number])[0]));
        }
    }

    #[test]
    fn emails_kernel_agrees_with_the_evaluator(cells in prop::collection::vec("[a 山]{0,2}@(a{250})?[abZ1.. 例_-]{0,6}", 24)) {
        let masker = masker(&Mask::Email, &Type::TEXT);
        let fast = masker.mask_text(&Vec::from_iter(cells.iter().map(|cell| Some(cell.as_str()))), &[]);
        for (cell, fast) in cells.into_iter().zip(fast.iter().flatten()) {
            prop_assert_eq!(masker.evaluate(&Value::Text(cell), None), Value::Text(fast.into()));
        }
    }

    #[test]
    fn text_kernels_agree_with_the_evaluator(
        mask in text_mask(),
        ty in prop::sample::select(vec!["text", "varchar(3)", "varchar(40)", "char(5)"]),
        cells in prop::collection::vec(prop::option::of("[aZ@ \t　Ａ𠮷ｶﾞ\u{3099}]{0,6}|.{0,70}"), 0..24),
    ) {
        if let Ok(masker) = Masker::new(&mask, &Type::parse(ty).unwrap(), &Type::TEXT, &key()) {
            let value = |cell: Option<&str>| cell.map_or(Value::Null, |text| Value::Text(text.into()));
            let cells: Vec<Option<&str>> = cells.iter().map(Option::as_deref).collect();
            let expected: Vec<Value> = cells.iter().map(|cell| masker.evaluate(&value(*cell), None)).collect();
            prop_assert_eq!(masker.mask_text(&cells, &[]).iter().map(value).collect::<Vec<_>>(), expected);
        }
    }
}
