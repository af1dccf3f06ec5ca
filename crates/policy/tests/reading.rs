//! The policy's diagnostics.
#![cfg(test)]

use bokashi_policy::{Policy, Problem, Source, read};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn parse(text: &str) -> (Option<Policy>, Vec<Problem>) {
    read(text, &|name| (name == "SET").then(|| "shop".into()))
}

/// Each problem as `underlined text | message | help`.
fn problems(body: &str) -> Vec<String> {
    let text = format!("version: 1\n{body}");
    let describe =
        |it: Problem| format!("{} | {} | {}", &text[it.spans[0].clone()], it.message, it.help.unwrap_or_default());
    parse(&text).1.into_iter().map(describe).collect()
}

#[test]
fn every_problem_is_reported_at_once() {
    let policy = "
tags:
  氏名: { waek: redact }
  mail: { strong: hsah, weak: { partial: { first: -1 } } }
colums: {}
columns:
  顧客: { メール: mial, tel: hash }
roles:
  bi: { tier: strnog, inherits: [dev] }
  dev: { inherits: [bi] }
loads:
  optout: { table: raw.optout, operators: [deb] }";
    let expected = [
        "waek | unknown key `waek` | did you mean `weak`?",
        "hsah | unknown mask `hsah` | did you mean `hash`?",
        "-1 | expected a whole number from 0 to 10000 | ",
        "colums | unknown key `colums` | did you mean `columns`?",
        "mial | unknown tag `mial` | did you mean `mail`?",
        "hash | unknown tag `hash` | `hash` is a mask: give it to a tag under `tags`, and name that tag here",
        "strnog | unknown tier `strnog` | did you mean `strong`?",
        "bi | roles inherit in a circle: bi -> dev -> bi | remove one of these",
        "deb | unknown role `deb` | did you mean `dev`?",
    ];
    assert_eq!(problems(policy), expected);
}

#[test]
fn each_kind_of_mistake_is_named() {
    let cases = [
        ("columns:\n  *: {a: clear}", "needs quotes"),
        ("columns:\n  t: {*_mail: clear}", "needs quotes"),
        ("loads:\n  a: {table: t, files: @stage/x}", "needs quotes"),
        ("targets:\n  a: {url: postgres://h/${SET}, holds: weak}", "needs quotes"),
        ("clear: {t: [a], t: [b]}", "appears twice"),
        ("clear: {a.b.c.d: [a]}", "more parts"),
        ("tags: {a: {partial: {first: 1}}}", "under a tier or `default`"),
        ("tags: {a: {raw: hash}}", "always sees the value"),
        ("tags: {a: {weak: null}}", "write `nullify`"),
        ("tags: {a: {default: hash, type: date}}", "does not fit the type date"),
        ("tags: {a: {weak: hash, strong: keep}}", "most revealing first"),
        ("tags: {a: sha1}", "can be guessed"),
        ("tags: {a: {weak: {constant: '${BOKASHI_PEPPER}'}}}", "cannot use `BOKASHI_PEPPER`"),
        ("clear: {'${UNSET}.t': [a]}", "`UNSET` is unset"),
        ("targets: {a: 'postgress://h/db'}", "did you mean `postgres`?"),
        ("roles: {a: {external: true, members: [b]}}", "external role"),
        ("roles: {a: {privileges: {t: ['select; drop']}}}", "not a privilege"),
        ("---\ntags: {}", "one YAML document"),
    ];
    for (body, expected) in cases {
        assert!(matches!(&problems(body)[..], [only] if only.contains(expected)), "{body}: {:?}", problems(body));
    }
}

#[test]
fn an_unset_variable_is_an_error_only_where_it_is_used() {
    let (policy, problems) = parse("version: 1\ntargets: {a: 'postgres://h/${SET}$${x}', b: 'postgres://h/${UNSET}'}");
    assert_eq!(problems, []);
    let targets = policy.unwrap().targets;
    assert_eq!(targets[0].1.as_ref().unwrap().url, "postgres://h/shop${x}");
    assert!(targets[1].1.as_ref().unwrap_err().message.contains("`UNSET`"));
}

#[test]
fn a_snippet_shows_the_place_and_hides_passwords() {
    let text = "version: 1\ntargets:\n  本番: { url: 'postgres://etl:p@ss@db/shop?password=hunter2', hodls: weak }\n";
    let expected = "error: unknown key `hodls`
 --> bokashi.yml:3:62
  |
3 |   本番: { url: 'postgres://etl:****@db/shop?password=*******', hodls: weak }
  |                                                                ^^^^^
  help: did you mean `holds`?";
    assert_eq!(Source::new("bokashi.yml", text).render_all(&parse(text).1, false), [expected]);
}

#[test]
fn every_problem_of_a_long_policy_has_its_position() {
    let rules = String::from_iter((0..300).map(|n| format!("  表{n:03}: {{ 氏名: tag{n} }}\n")));
    let text = format!("version: 1\ncolumns:\n{rules}");
    let rendered = Source::new("bokashi.yml", &text).render_all(&parse(&text).1, false);
    assert_eq!(rendered.len(), 300);
    for (n, problem) in rendered.iter().enumerate() {
        assert!(
            problem.contains(&format!("`tag{n}`")) && problem.contains(&format!("bokashi.yml:{}:15", n + 3)),
            "{problem}"
        );
    }
}

#[test]
fn aliases_work_but_cannot_explode() {
    assert_eq!(problems("tags: {a: &same {weak: email}, b: *same}"), [""; 0]);
    let levels = (1..12).map(|n| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    assert!(problems(&format!("k0: &a0 x\n{}", levels.collect::<String>()))[0].contains("more than"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn fuzz_a_damaged_policy_is_read_or_explained(at in 0..1200usize, cut in 0..20usize, insert in "[-:,*&{}\\[\\]$`'\"山 \r\n]{0,3}") {
        let whole = include_str!("../../../examples/customers/bokashi.yml");
        let text = [&whole[..whole.floor_char_boundary(at)], &insert, &whole[whole.floor_char_boundary(at + cut)..]].concat();
        let (policy, problems) = parse(&text);
        let source = Source::new("bokashi.yml", &text);
        let errors = source.render_all(&problems, false).iter().filter(|problem| problem.starts_with("error")).count();
        prop_assert_eq!(policy.is_none(), errors > 0);
    }
}
