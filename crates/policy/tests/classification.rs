//! Which rule wins, and what stops a job.
#![cfg(test)]

use bokashi_policy::{
    Catalog, Class, ColumnId, Link, LinkKind, Name, Origin, Policy, Table, TableName, classify, read,
};

/// Tables are written `schema.table: a b`, or `table: a b` for a file.
fn catalog(tables: &[&str]) -> Catalog {
    let table = |text: &&str| {
        let (name, columns) = text.split_once(": ").unwrap();
        let name = match name.split_once('.') {
            Some((schema, table)) => TableName::in_schema("shop", schema, table),
            None => TableName::of_file(name),
        };
        Table { name, columns: columns.split(' ').map(Name::new).collect(), computed: Vec::new(), is_read: true }
    };
    Catalog { tables: tables.iter().map(table).collect(), ..Catalog::default() }
}

fn policy(rules: &str) -> Policy {
    read(&format!("version: 1\ntags: {{a: hash, b: hash, shown: email}}\n{rules}"), &|_| None).0.unwrap()
}

/// Every column's tag, and every problem with its help.
fn outcome(rules: &str, catalog: &Catalog) -> (String, String) {
    let policy = policy(rules);
    let result = classify(&policy, catalog);
    let label = |class: &Class| policy.label(*class).unwrap_or("?");
    let problems = result.problems.iter().map(|it| format!("{:?}: {} ({:?})\n", it.severity, it.message, it.help));
    (result.classes.iter().flatten().map(label).collect::<Vec<_>>().join(" "), problems.collect())
}

#[test]
fn precedence() {
    let cases = [
        ("columns: {t: {'*': clear}, '*': {'*mail': a}}", "a"),
        ("columns: {'*': {email: clear, '*': a}}", "a"),
        ("columns: {t: {'*': a, 'emai*': clear}}", "a"),
        ("columns: {'*': {email: a}, t: {email: clear}}", "clear"),
        ("columns: {'*': {email: a}, t: {email: clear}}\nclear: {raw.t: [email]}", "clear"),
        ("columns: {'*': {'*': a}}\nclear: {t: [email]}", "clear"),
        ("columns: {raw.t: {email: a}}\nclear: {t: [email]}", "a"),
        ("columns: {raw.t: {'*email*': a}, '*': {email: b}}", "b"),
        ("columns: {raw.t: {'*l': a}, '*': {'*mail': b}}", "b"),
        ("columns: {'raw.*': {email: a}, t: {email: b}}", "b"),
        ("columns: {'raw.*': {email: a}, '*': {email: b}}", "a"),
        ("columns: {SHOP.Raw.T: {ＥＭＡＩＬ: a}}", "a"),
    ];
    for (rules, expected) in cases {
        assert_eq!(outcome(rules, &catalog(&["raw.t: email"])), (expected.into(), String::new()), "{rules}");
    }
}

#[test]
fn backticks_tell_names_apart_by_case() {
    let tables = catalog(&["s.User: Email", "s.user: email", "s.顧客: 氏名", "s.v1.2: x"]);
    let rules = "columns: {'`User`': {email: a}, '`user`': {email: b}, 顧客: {氏名: a}, 's.`v1.2`': {x: b}}";
    assert_eq!(outcome(rules, &tables), ("a b a b".into(), String::new()));
}

#[test]
fn what_stops_a_job() {
    let cases: [(&str, &[&str], &str); 13] = [
        ("columns: {'raw.*': {email: a}}\nclear: {mart.t: [email]}", &["t: email"], "Error: `t.email` is both"),
        ("columns: {t: {id: clear}}", &["s.t: id phone"], "Error: no rule covers `phone` in `s.t`"),
        ("columns: {t: {'e*': a, '*l': b}}", &["s.t: email"], "Error: `s.t.email` is both `a` and `b`"),
        ("columns: {raw.t: {email: a}}\nclear: {marts.t: [email]}", &["t: email"], "Error: `t.email` is both"),
        ("columns: {user: {x: a}}", &["s.User: x", "s.user: x"], "Error: `user` fits both"),
        ("columns: {t: {x: a}}", &["s.t: x X"], "Error: `x` fits several columns"),
        ("columns: {t: {emial: a, '*': clear}}", &["s.t: email"], "did you mean `email`?"),
        ("columns: {t: {'tel*': a, '*': clear}}", &["s.t: phone"], "Error: `tel*` matches no column"),
        (
            "columns: {t: {mail: a, '*': clear}}",
            &["s.t: mail", "z.t: email"],
            "Error: `mail` matches no column of `z.t`",
        ),
        ("columns: {usres: {x: a}}\nunclassified: keep", &["s.users: x"], "Error: the source has no table `usres`"),
        ("columns: {shop.users: {x: a}, '*': {'*': clear}}", &["s.users: x"], "did you mean `s.users`?"),
        ("columns: {usres: {x: a}, users: {'*': clear}}", &["s.users: x"], "Error: the source has no table `usres`"),
        ("columns: {other: {x: a}, t: {x: a}}", &["s.t: x"], "Warning: the source has no table `other`"),
    ];
    for (rules, tables, expected) in cases {
        let (_, problems) = outcome(rules, &catalog(tables));
        assert!(problems.contains(expected), "{rules}: {problems}");
    }
}

#[test]
fn a_clear_list_cannot_defeat_a_tag() {
    let tables = catalog(&["s.tokens: id user_id"]);
    for tagging in ["'*': {user_id: a}", "'s.*': {'*_id': a}", "tokens: {user_id: a}", "tokens: {'*': a}"] {
        let (_, problems) = outcome(&format!("columns: {{{tagging}}}\nclear: {{s.tokens: [id, user_id]}}"), &tables);
        assert!(problems.contains("Error: a rule tags `s.tokens.user_id` as `a`"), "{tagging}: {problems}");
        assert!(problems.contains("write `s.tokens: {user_id: clear}` under `columns`"), "{problems}");
        let edited = format!("columns: {{{tagging}, s.tokens: {{id: clear, user_id: clear}}}}");
        assert_eq!(outcome(&edited, &tables), ("clear clear".into(), String::new()));
    }
    assert_eq!(
        outcome("columns: {tokens: {'*': a}}\nclear: {tokens: [id]}", &tables),
        ("clear a".into(), String::new())
    );
}

#[test]
fn a_clear_list_cannot_defeat_the_tag_of_a_views_source() {
    let [source, view] = [0, 1].map(|table| ColumnId { table, column: 0 });
    let tables = Catalog { derivations: vec![(view, Origin::copy_of(source))], ..catalog(&["s.t: x", "s.v: y"]) };
    assert!(outcome("columns: {t: {x: a}}\nclear: {v: [y]}", &tables).1.starts_with("Error: `s.v.y` is cleared"));
    assert!(outcome("columns: {t: {x: a}, v: {y: clear}}", &tables).1.starts_with("Warning: `s.v.y` is cleared"));
}

#[test]
fn a_rule_that_misses_the_column_it_was_meant_for_is_an_error() {
    let cases = [
        ("columns: {'*': {emial: a, '*': clear}}", "s.t: id email"),
        ("columns: {'*': {mail: a}}\nunclassified: keep", "s.t: id email"),
        ("columns: {'*': {postal_code: a, '*': clear}}", "s.t: PostalCode"),
        ("columns: {'*': {'*_email': a, '*': clear}}", "s.t: email"),
        ("columns: {'*': {'*_emial': a, '*': clear}}", "s.t: work_email"),
        ("columns: {'*': {usr_id: a}}\nclear: {t: [user_id]}", "s.t: user_id"),
        ("columns: {'custmer*': {'*': a}, '*': {'*': clear}}", "s.customers: x"),
        ("columns: {'rwa.*': {'*': a}}\nunclassified: keep", "raw.t: x"),
        ("columns: {'old_*': {mail: a}, '*': {'*': clear}}", "s.t: mail"),
        ("columns: {customers: {name: a}}\nclear: {'*': [id, name]}", "s.clients: id name"),
        ("columns: {usres: {x: a}, '*': {x: shown}}", "s.users: x"),
        ("clear: {'mart.*': ['*']}", "users: mail"),
    ];
    for (rules, table) in cases {
        let (_, problems) = outcome(rules, &catalog(&[table]));
        assert!(problems.contains("Error: "), "{rules}: {problems}");
    }
}

#[test]
fn a_rule_for_another_source_stops_nothing() {
    let cases = [
        ("columns: {'*': {ip: a, '*': clear}}", "s.t: id"),
        ("columns: {'*': {line1: a, '*': clear}}", "s.t: line2"),
        ("columns: {'*': {'*_email': a, '*': clear}}", "s.t: email_count"),
        ("columns: {'*': {'*_name': a}}\nclear: {t: [name]}", "s.t: name"),
        ("columns: {'*': {mail: a, '*': clear}, t: {main: clear}}", "s.t: main"),
        ("columns: {'raw.*': {'*': a}, 'mart.*': {'*': clear}}", "mart.t: x"),
        ("columns: {customers: {name: a, mail: a}}\nclear: {'*': [id, name]}", "s.products: id name"),
        ("columns: {customers: {name: a}}\nclear: {'*': [name], products: [id]}", "s.products: id name"),
    ];
    for (rules, table) in cases {
        let (_, problems) = outcome(rules, &catalog(&[table]));
        assert!(!problems.contains("Error: "), "{rules}: {problems}");
    }
}

#[test]
fn check_is_told_of_whatever_does_nothing() {
    let rules = "columns: {'*': {phone: a, '*mail': b}, t: {email: a}}";
    let idle = classify(&policy(rules), &catalog(&["s.t: email"])).idle;
    let expected = [
        "these match no column: `*: phone`",
        "these do nothing, since another rule wins in each column that they match: `*: *mail`",
        "no column has these tags: `shown`",
    ];
    assert_eq!(Vec::from_iter(idle.iter().map(|it| &it.message)), expected);
}

#[test]
fn a_files_header_may_differ_from_its_rule_in_its_spaces() {
    let named = |name, columns: &[&str]| {
        let columns = columns.iter().copied().map(Name::new).collect();
        Catalog { tables: vec![Table { name, columns, computed: Vec::new(), is_read: true }], ..Catalog::default() }
    };
    let file = |columns| named(TableName::of_file("t"), columns);
    let rules = "columns: {t: {postal_code: a}}\nclear: {t: [user_id]}";
    assert_eq!(outcome(rules, &file(&["Postal Code", "user-id"])), ("a clear".into(), String::new()));
    assert_eq!(outcome(rules, &file(&["postal_code", "user_id", "User ID"])).0, "a clear ?");
    assert_eq!(outcome(rules, &named(TableName::in_schema("d", "s", "t"), &["Postal Code", "user-id"])).0, "? ?");
    assert_eq!(outcome("columns: {t: {'`a_b`': a}}", &file(&["a b"])).0, "?");
    assert_eq!(outcome("columns: {'*': {a_b: a, a b: b}}", &file(&["A B"])).0, "b");
    assert!(outcome(rules, &file(&["Postal Code", "postal-code", "user_id"])).1.contains("fits several columns"));
    assert!(outcome("columns: {'*': {a_b: a}}\nclear: {t: [a b]}", &file(&["A B"])).1.contains("a rule tags `t.A B`"));
}

fn linked(kind: LinkKind, pairs: &[(usize, usize)]) -> Catalog {
    let first = |table| ColumnId { table, column: 0 };
    let links = pairs.iter().map(|&(parent, child)| Link { parent: first(parent), child: first(child), kind });
    Catalog { links: links.collect(), ..catalog(&["s.p: id", "s.x: id", "s.y: id"]) }
}

#[test]
fn tags_flow_both_ways_and_override_wildcard_clears() {
    for kind in [LinkKind::ForeignKey, LinkKind::Inheritance] {
        let tables = linked(kind, &[(0, 1), (0, 2)]);
        assert_eq!(outcome("columns: {x: {id: a}, '*': {id: clear}}", &tables), ("a a a".into(), String::new()));
        for rival in ["b", "clear"] {
            let (_, problems) = outcome(&format!("columns: {{x: {{id: a}}, y: {{id: {rival}}}}}"), &tables);
            assert!(problems.contains(&format!("Error: `s.y.id` is `{rival}` and `s.x.id` is `a`")), "{problems}");
        }
    }
}

#[test]
fn clear_passes_only_from_a_parent_to_its_partitions() {
    let family = linked(LinkKind::Inheritance, &[(1, 2), (0, 1)]);
    assert_eq!(outcome("clear: {p: [id]}", &family).0, "clear clear clear");
    assert_eq!(outcome("clear: {y: [id]}", &family).0, "? ? clear");
    assert_eq!(outcome("clear: {p: [id]}", &linked(LinkKind::ForeignKey, &[(0, 1)])).0, "clear ? ?");
}
