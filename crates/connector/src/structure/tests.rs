use bokashi_mask::{CellMasker, Conventions, Key, Mask};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const ROWS: [(usize, &str); 5] =
    [(1, "Okonkwo"), (1, "Ann Smith"), (1, "active"), (1, "山田太郎"), (0, "ann@example.com")];

/// `users` has a hashed `mail`, a redacted `name` and a clear `status`; `products` has a clear `name`.
fn scrubber(texts: &[&str]) -> Scrubber {
    let key = Key::from_pepper(b"0123456789abcdef").unwrap();
    let column = |name: &str, mask: Option<Mask>| {
        let masking = mask.map(|mask| {
            let masker = CellMasker::new(&mask, Some(&Type::TEXT), &key, Conventions::default()).ok();
            Fate::Masked(Masking::new(&mask, masker, false).into())
        });
        Column { name: name.into(), ty: Type::TEXT, fate: masking.unwrap_or(Fate::Clear) }
    };
    let (mut schema, hash) = (Schema::default(), Mask::Hash { length: 32, fold: false });
    schema.add("s", "users", [column("mail", Some(hash)), column("name", Some(Mask::Redact)), column("status", None)]);
    schema.add("s", "products", [column("name", None)]);
    schema.add("s", "people", []);
    schema.trace(2, "create view s.people as select u.name as who from s.users u");
    let mut scrubber = Scrubber::new(schema);
    for &text in texts {
        scrubber.note(Definition { sql: text, ..Default::default() });
        scrubber.note_text(text);
    }
    let read = |search: &Search| {
        let mut found = BTreeSet::new();
        ROWS.iter().for_each(|(column, cell)| search.look_for(*column, cell, &mut found));
        Ok::<_, ()>(found)
    };
    scrubber.search(read).unwrap();
    scrubber
}

fn rewritten(sql: &str) -> String {
    let result = scrubber(&[sql]).rewrite(Definition { sql, ..Default::default() }).map_or(sql.into(), |it| it.sql);
    regex::Regex::new("[0-9a-f]{32}").unwrap().replace_all(&result, "HASH").into()
}

#[test]
fn raw_values_go() {
    for (condition, expected) in [
        ("u.mail = 'gone'", "u.mail = 'HASH'"),
        (
            "(lower((mail)::text) <> ALL (ARRAY['bob'::text, 'eve'::text]))",
            "(lower((mail)::text) <> ALL (ARRAY['HASH'::text, 'HASH'::text]))",
        ),
        ("mail = any('{bob,NULL}'::text[])", "mail = any('{HASH,NULL}'::text[])"),
        ("'bob' is not distinct from u.name", "'masked1' is not distinct from u.name"),
        ("u.name not in (E'b\\'ob', 'eve')", "u.name not in ('masked1', 'masked2')"),
        ("case u.name when 'bob' then 'yes' end", "case u.name when 'masked1' then 'yes' end"),
        ("who = CAST('bob' AS VARCHAR)", "who = CAST('masked1' AS VARCHAR)"),
        ("u.name like 'okonkwo%'", "u.name like 'masked1%'"),
        (r"mail ~ '^ceo@example\.com$'", "mail ~ '^masked1$'"),
        ("f('To Ann Smith, 山田太郎様') -- ann@example.com", "f('To masked1, masked2様') -- ***"),
        ("status = 'ann@example.com'", "status = 'HASH'"),
        ("u.name is not 'bob' and 'eve' is u.name", "u.name is not 'masked1' and 'masked2' is u.name"),
        (r#"(select sum(u.name = 'Bob') as "Bob")"#, r#"(select sum(u.name = 'masked1') as "masked1")"#),
        (
            "true; insert into s.users (status, name) values ('new', 'bob'), (f(1, 2), 'eve')",
            "true; insert into s.users (status, name) values ('new', '***MASKED***'), (f(1, 2), '***MASKED***')",
        ),
        ("true; insert into users select 'bob', null, 'new'", "true; insert into users select 'HASH', null, 'new'"),
    ] {
        let query = |condition| format!("select 1 from s.users u, s.products p, s.people where {condition}");
        assert_eq!(rewritten(&query(condition)), query(expected));
    }
}

#[test]
fn harmless_constants_stay() {
    for sql in [
        "select 'active' from s.users u join s.products p on p.name = 'Widget' where status in ('active', 'Ann Smith')",
        r"create table s.users (mail text default '' check (mail like '%@%' and mail ~ '^\w+@\w+\.com$' and length(mail) = 200))",
        "select coalesce(name, 'nobody'), split_part(mail, '@', 2) = 'example.com', name || 'abc' = 'def' from s.users",
        "create table s.users (name text default 'unknown', status text default 'active')",
    ] {
        assert_eq!(rewritten(sql), sql);
    }
}

#[test]
fn a_check_stays_only_if_masked_rows_meet_it_as_before() {
    let sql = "create table s.users (name text default 'bob' check (name <> 'eve'), check (mail in ('bob')))";
    let expected = "create table s.users (name text default '***MASKED***' check (true), check (mail in ('HASH')))";
    assert_eq!(rewritten(sql), expected);
}

#[test]
fn a_body_in_another_language_cannot_hide_what_follows() {
    let sql = "create function f() as $x$ # it's\n return \"ann@example.com\" + $$Ann Smith$$ $x$ set a = 'b'";
    assert_eq!(rewritten(sql), "create function f() as $x$ # it's\n return \"masked2\" + 'masked1' $x$ set a = 'b'");
}

#[test]
fn a_comment_loses_values_and_keeps_words() {
    let values = ["the", "Ann", "12", "ann@example.com", "090-1234-5678", "1985-03-04"];
    let comment = "Annual: the 12 rows of Ann (ANN@example.com, 090-1234-5678, 1985-03-04); ask dba@example.com";
    assert_eq!(
        comment_without(comment, values, false),
        "Annual: the 12 rows of *** (***, ***, ***); ask dba@example.com"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn fuzz_no_statement_keeps_an_address(
        parts in prop::collection::vec(prop::sample::select(Vec::from_iter(
            "( ) [ ] , . :: = - in check default case when end cast as select from users mail name 1 'x' '{' '山' $$ $a$".split(' '),
        )), 0..14),
        at in any::<prop::sample::Index>(),
        noise in "[ '\"$\\\\e/*山-]{0,6}",
    ) {
        let (before, after) = parts.split_at(at.index(parts.len() + 1));
        let sql = format!("{} f('ann@example.com') {}", before.join(" "), after.join(" "));
        prop_assert!(!rewritten(&sql).contains("ann@") || before.iter().any(|it| ["::", "as"].contains(it)), "{}", sql);
        rewritten(&format!("{noise}{sql}{noise}"));
    }
}
