//! Dates and numbers as people write them.
#![cfg(test)]

use bokashi_mask::{Conventions, DateOrder, DecimalMark, Type, Unreadable, parse_as};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn read(text: &str, ty: &str, conventions: Conventions) -> Result<String, Unreadable> {
    parse_as(text, &Type::parse(ty).unwrap(), conventions).map(|value| value.to_string())
}

#[test]
fn spellings_of_one_date() {
    let spellings = "2024-01-25|2024/1/25|2024.01.25|2024年1月25日|２０２４年１月２５日（木）|20240125|令和6年1月25日|R6.1.25|\
        25.01.2024|25/1/2024|1/25/2024|25-Jan-2024|January 25th, 2024|Thu, 25 Jan 2024| 2024/1/25 0:00 ";
    for text in spellings.split('|') {
        assert_eq!(read(text, "date", Conventions::default()).as_deref(), Ok("2024-01-25"), "{text}");
    }
    assert_eq!(read("令和元年5月1日", "date", Conventions::default()).as_deref(), Ok("2019-05-01"));
}

#[test]
fn spellings_of_one_moment() {
    for text in
        ["2024-01-05T12:30:00Z", "2024/1/5 21:30 JST", "2024-01-05 9:00:00.000 AM -0330", "2024年1月5日 12時30分"]
    {
        assert_eq!(
            read(text, "timestamptz", Conventions::default()).as_deref(),
            Ok("2024-01-05 12:30:00+00"),
            "{text}"
        );
    }
}

#[test]
fn an_ambiguous_or_impossible_date_is_never_guessed() {
    let order = |order| Conventions { date_order: Some(order), ..Conventions::default() };
    assert_eq!(read("01/02/2024", "date", Conventions::default()), Err(Unreadable::AmbiguousDate));
    assert_eq!(read("01/02/2024", "date", order(DateOrder::DayFirst)).as_deref(), Ok("2024-02-01"));
    assert_eq!(read("01/02/2024", "date", order(DateOrder::MonthFirst)).as_deref(), Ok("2024-01-02"));
    for text in ["2023-02-29", "1/2/24", "45296", "2024-01-05 25:00", "N/A"] {
        assert_eq!(read(text, "date", Conventions::default()), Err(Unreadable::Malformed), "{text}");
    }
}

#[test]
fn spellings_of_numbers() {
    let mark = |decimal_mark| Conventions { decimal_mark, ..Conventions::default() };
    let plain =
        [("1,234,567.5", "1234567.5"), ("1.234.567,5", "1234567.5"), ("1 234,50", "1234.50"), ("0,125", "0.125")];
    let signed =
        [("¥1,200,000", "1200000"), ("▲５００円", "-500"), ("(12.5)", "-12.5"), ("−3", "-3"), ("1.5E+3", "1500")];
    for (text, expected) in plain.into_iter().chain(signed) {
        assert_eq!(read(text, "decimal", mark(DecimalMark::Unknown)).as_deref(), Ok(expected), "{text}");
    }
    assert_eq!(read("1,234", "decimal", mark(DecimalMark::Point)).as_deref(), Ok("1234"));
    assert_eq!(read("1,234", "decimal", mark(DecimalMark::Comma)).as_deref(), Ok("1.234"));
    assert_eq!(read("1.234", "decimal", mark(DecimalMark::Unknown)), Err(Unreadable::AmbiguousNumber));
    for text in ["1.23E+11", "1.5", "1,2,3", "--1", "-", "090-1234"] {
        assert_eq!(read(text, "bigint", Conventions::default()), Err(Unreadable::Malformed), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn whatever_is_read_reads_back_from_its_canonical_text(
        text in "[-+0-9.,:/ eT年月()]{0,14}|[1-9][0-9]{3}-[01]?[0-9]-[0-3]?[0-9]( [012]?[0-9]:[0-6][0-9](:[0-9]{2}\\.[0-9]{1,10})?)?|[0-9]{30,45}",
        ty in prop::sample::select(vec!["date", "timestamp", "timestamptz", "time", "integer", "decimal", "decimal(9,2)"]),
    ) {
        if let Ok(canonical) = read(&text, ty, Conventions::default()) {
            prop_assert_eq!(read(&canonical, ty, Conventions::default()), Ok(canonical));
        }
    }
}
