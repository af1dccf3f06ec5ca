//! What each form of SQL lets into a column.
#![cfg(test)]

use bokashi_lineage::{Flow, Relation, Rest, Tables, trace};
use bokashi_mask::Dialect::{self, *};
use bokashi_policy::Derivation;
use proptest::prelude::*;

/// `s.o` is a table whose columns are not known.
const TABLES: [(&str, &str); 3] = [("u", "id mail name"), ("v", "id note day"), ("o", "")];

struct Schema;

impl Tables for Schema {
    fn find(&self, name: &[&str]) -> Option<Relation> {
        let table = TABLES.iter().position(|(own, _)| name.len() > 1 && name.last() == Some(own))?;
        Some(Relation::of_table(table, TABLES[table].1.split_whitespace(), TABLES[table].1.is_empty()))
    }
}

/// A copy is plain, `+` is changed, `~` computed, `!` tested, `#` counted, `@tier` masked, and `?` unknown.
fn shown(flow: &Flow) -> String {
    let sources = flow.sources.iter().map(|(source, way)| {
        let mark = match way {
            Derivation::Copied => String::new(),
            Derivation::Masked { tier, .. } => format!("@{tier}"),
            Derivation::Changed(_) => "+".into(),
            Derivation::Computed | Derivation::Fetched | Derivation::Former => "~".into(),
            Derivation::Tested => "!".into(),
            Derivation::Counted => "#".into(),
        };
        format!("{}.{}{mark}", TABLES[source.table].0, source.column)
    });
    Vec::from_iter(sources.chain(flow.unknown.iter().map(|_| "?".into()))).join(" ")
}

fn traced(dialect: Dialect, sql: &str) -> String {
    let relation = trace(sql, dialect, &Schema);
    let columns = relation.columns.iter().map(|column| format!("{}={}", column.name, shown(&column.flow)));
    let rest = relation.rest.iter().map(|rest| match rest {
        Rest::Table(table) => format!("*={}.*", TABLES[*table].0),
        Rest::Each(flow) => format!("*={}", shown(flow)),
    });
    Vec::from_iter(columns.chain(rest)).join(", ")
}

fn check(dialects: &[Dialect], cases: &[(&str, &str)]) {
    let all = dialects.iter().flat_map(|&dialect| cases.iter().map(move |case| (dialect, case)));
    let wrong = all.map(|(dialect, (sql, expected))| (dialect, sql, traced(dialect, sql), expected));
    let wrong = Vec::from_iter(wrong.filter(|(_, _, found, expected)| found != *expected).map(|it| format!("{it:?}")));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn postgres_has_other_spellings_for_a_cast_and_a_test() {
    let sql = "select not (mail ISNULL) as isnull, name notnull as b from s.u where id isnull";
    check(&[Postgres, Duckdb], &[(sql, "isnull=u.mail!, b=u.name!")]);
    check(&[Postgres], &[("select text(mail) as x from s.u", "x=u.mail+")]);
}

#[test]
fn only_the_named_forms_keep_a_value() {
    let kept = [
        "mail",
        "(U.MAIL)",
        "s.u.mail",
        "lower(trim(mail))",
        "max(distinct mail)",
        "nullif(trim(mail), '')",
        "nullif(mail, 'N/A')",
        "trim(both ' ' from mail)",
        "case when 1 > 2 then null else mail end",
        "lag(mail, 2) over ()",
        "coalesce(mail, cast(null as text))",
    ];
    let changed = [
        "cast(mail as varchar(3))",
        "coalesce(upper(mail), 'none')",
        "replace(mail, '-', '')",
        "regexp_replace(mail, '[^0-9]+', '', 'g')",
        "date(mail)",
    ];
    let computed = [
        "substr(mail, 4)",
        "ltrim(mail, 'abc')",
        "trim(leading 'a' from mail)",
        "string_agg(mail, ',')",
        "mail || ''",
        "case when mail like 'a%' then 1 end",
        "case when mail like 'a%' then 1 end is null",
        "case mail when 'a' then 1 end",
        "coalesce(mail = 'a', false)",
        "nullif(mail, 'a')",
        "substr(mail, 9) = ''",
        "replace(mail, 'a', '')",
        "regexp_replace(mail, '^.', '')",
        "cast(substr(mail, 4) as text)",
        "substr(cast(mail as text), 4)",
        "lag(1) over (order by mail)",
        "row_number() over (partition by mail like 'a%')",
        "sum(1) filter (where mail = 'a')",
        "1 in (select mail from s.u)",
    ];
    let tested = [
        "mail is null",
        "not (trim(mail) is not null and mail <> '')",
        "case when mail in ('', 'unknown') then 0 else 1 end",
        "row_number() over (partition by lower(mail) order by 1)",
    ];
    let counted = ["count(mail)", "count(distinct lower(mail)) + 1", "count(*) over (partition by mail)"];
    let forms = [(&kept[..], ""), (&changed, "+"), (&computed, "~"), (&tested, "!"), (&counted, "#")];
    for (expressions, mark) in forms {
        let expected = &format!("x=u.mail{mark}");
        for expression in expressions {
            let dialects =
                if expression.contains("filter") { &[Postgres, Duckdb, Trino][..] } else { &Dialect::OF_DBT };
            check(dialects, &[(&format!("select {expression} as x from s.u"), expected)]);
        }
    }
}

#[test]
fn queries_in_every_dialect() {
    check(
        &Dialect::OF_DBT,
        &[
            ("select * from s.u", "id=u.id, mail=u.mail, name=u.name"),
            ("with a as (select mail as m from s.u), b (x) as (select * from a) select b.* from b;", "x=u.mail"),
            ("with u as (select note as mail from s.v) select mail from u", "mail=v.note"),
            (
                "select id, name from s.u union all select id, mail from s.u except select 1, note from s.v",
                "id=u.id, name=u.mail u.name v.note",
            ),
            ("select * from s.u join s.v using (id)", "id=u.id v.id, mail=u.mail, name=u.name, note=v.note, day=v.day"),
            (
                "select b.id, note from s.u as a left join s.v as b on a.mail = b.note where name = 'a'",
                "id=v.id, note=v.note",
            ),
            ("select (select max(note) from s.v where v.id = u.id) as x from s.u", "x=v.note"),
            ("select (select note || mail from s.v) as x from s.u", "x=u.mail~ v.note~"),
            ("select y from (select id, mail from s.u) as t (x, y)", "y=u.mail"),
            ("select count(*) as n, current_date as today, 1 as one from s.u", "n=, today=, one="),
            ("select exists (select * from s.v) as x", "x=v.day# v.id# v.note#"),
            (
                "with recursive r (a, b, c) as (select 1, 1, mail from s.u union all select b, c, 1 from r) select a from r",
                "a=u.mail",
            ),
            ("with a as (select * from s.o) select x, y || 1 as z from a", "x=o.x, z=o.y~"),
            ("select *, 1 as one from s.o", "one=, *=o.*"),
            ("select (select x from s.o) as y, (select mail from s.o) as z from s.u", "y=o.x, z=u.mail o.mail"),
            (
                "select /*bokashi:mask mail strong lower%28mail%29*/ ?? /*bokashi:end*/ || 'a' as x from s.u",
                "x=u.mail@strong",
            ),
            ("select /*bokashi:mask mail weak substr%28mail%2C%204%29*/ 1 /*bokashi:end*/ as x from s.u", "x=u.mail~"),
            ("select '/*bokashi:mask mail weak id*/' || mail || '/*bokashi:end*/' as x from s.u", "x=u.mail~"),
        ],
    );
}

#[test]
fn what_cannot_be_followed_is_unknown() {
    check(
        &Dialect::OF_DBT,
        &[
            ("select from where", "*=?"),
            ("select 1 as x; select mail as x from s.u", "*=?"),
            ("select x from elsewhere", "x=?"),
            ("select nothing, u.nothing as b from s.u", "nothing=?, b=?"),
            ("select lookup(id) as x, my.lower(id) as y from s.u", "x=u.id~ ?, y=u.id~ ?"),
            ("select x from read_csv('users.csv')", "x=?"),
            ("select id from s.u union all select * from s.o", "id=u.id ?"),
            ("select a from s.o as t (a)", "a=?"),
            ("select /*bokashi:mask mail weak id*/ mail as x from s.u", "*=?"),
        ],
    );
    check(&[Postgres], &[("select query_to_xml('table s.u', true, true, '') as x", "x=?")]);
    check(&[Snowflake], &[("select $2 as x, identifier('mail') as y from s.u", "x=?, y=?")]);
    check(&[Snowflake], &[("select * ilike '%a%' from s.u", "id=u.id, mail=u.mail, name=u.name, *=?")]);
    check(&[Duckdb], &[("select columns('ma.*') from s.u", "*=?"), ("select #2 as x from s.u", "*=?")]);
    check(&[Postgres], &[(&format!("select {}1{} as x", "(".repeat(5000), ")".repeat(5000)), "*=?")]);
    check(&[Postgres], &[(&format!("select mail{} as x from s.u", "||1".repeat(300_000)), "*=?")]);
    check(&[Postgres], &[(&format!("select mail{} as x from s.u", "||1".repeat(50_000)), "x=u.mail~")]);
}

#[test]
fn whole_rows_bring_every_column() {
    const ALL: &str = "x=u.id~ u.mail~ u.name~";
    check(&[Postgres], &[("select to_jsonb(u) as x from s.u", ALL), ("select row(u.*)::text as x from s.u", ALL)]);
    check(&[Postgres], &[("select (u).mail as x from s.u", ALL), ("select to_jsonb(o) as x from s.o", "x=o.o~ ?")]);
    check(&[Snowflake], &[("select object_construct(*) as x from s.u", ALL), ("select hash(u.*) as x from s.u", ALL)]);
    check(&[Bigquery], &[("select to_json_string(t) as x from s.u as t", ALL)]);
    check(&[Bigquery], &[("select array(select as struct * from s.u) as x", ALL)]);
    check(&[Databricks], &[("select hash(*) as x from s.u", ALL)]);
}

#[test]
fn each_dialect_s_own_forms() {
    check(&[Postgres, Trino, Bigquery], &[("select 'x' as mail, upper(mail) as y from s.u", "mail=, y=u.mail")]);
    check(
        &[Snowflake, Duckdb, Redshift, Databricks],
        &[("select name as mail, upper(mail) as y, y as z from s.u", "mail=u.name, y=u.mail u.name, z=u.mail u.name")],
    );
    check(
        &[Snowflake],
        &[
            ("select * exclude id replace (mail as name) from s.u", "mail=u.mail, name=u.mail"),
            ("select * rename (mail as name, name as mail) from s.u", "id=u.id, name=u.mail, mail=u.name"),
            ("select f.value:a::string as x from s.u, lateral flatten(input => mail) as f", "x=u.mail~"),
            (
                "select datediff(day, id, day) as x from s.v qualify row_number() over (order by note) = 1",
                "x=v.day~ v.id~",
            ),
            ("select x from s.u pivot (max(mail) for id in (1 as x))", "x=u.id~ u.mail~"),
            ("select label, x from s.u unpivot (x for label in (mail, name))", "label=, x=u.mail u.name"),
            ("create or replace secure view a.b (x) copy grants as select mail from s.u", "x=u.mail"),
        ],
    );
    check(
        &[Duckdb],
        &[
            ("select mail -> 'a' as x, list_transform([id], e -> e + 1) as y from s.u", "x=u.mail~, y=u.id~"),
            (
                "select id, mail from s.u union all by name select note, id from s.v",
                "id=u.id v.id, mail=u.mail, note=v.note",
            ),
            ("select mail.part as x, mail[1] as y, mail.upper() as z from s.u", "x=u.mail~, y=u.mail~, z=?"),
            ("from s.v", "id=v.id, note=v.note, day=v.day"),
            ("select distinct a: id, \"b c\": lower(mail), name from s.u", "a=u.id, b c=u.mail, name=u.name"),
            ("select id: mail is distinct from name from s.u where true", "id=u.mail~ u.name~"),
            (
                "select a: {k: mail}, b: name[id:2], c: (select d: note from s.v) from s.u",
                "a=u.mail~, b=u.id~ u.name~, c=v.note",
            ),
            ("select a: t.mail, b: w.note from t: s.u join w: s.v on true", "a=u.mail, b=v.note"),
        ],
    );
    check(
        &[Bigquery],
        &[
            ("select * except (id, name) from `p.s.u`", "mail=u.mail"),
            ("select e, date_diff(id, id, day) as d from s.u, unnest(mail) as e", "e=u.mail~, d=u.id~"),
            ("select e.a from s.u as t, t.mail as e", "a=u.mail~"),
            ("select mail.* from s.u", "*=u.mail~"),
        ],
    );
    check(
        &[Trino, Athena],
        &[(
            "select transform(mail, e -> e || name) as x, y from s.u cross join unnest(name) as t (y)",
            "x=u.mail~ u.name~, y=u.name~",
        )],
    );
    check(&[Postgres, Trino], &[("select sum(1) over w as x from s.u window w as (order by mail)", "x=u.mail~")]);
    check(&[Postgres, Duckdb], &[("select convert('a', mail) as x from s.u", "x=u.mail~")]);
    check(&[Databricks], &[("select x from s.u lateral view explode(mail) t as x", "x=u.mail~")]);
    for table in ["xmltable('/r' passing mail", "lateral xmltable(('/r'::text) passing (xmlparse(document u.mail))"] {
        let sql = format!("select id, t.* from s.u, {table} columns a text path 'a', b int path 'b' default id) as t");
        check(&[Postgres], &[(&sql, "id=u.id, a=u.mail~, b=u.id~ u.mail~")]);
    }
    check(&[Postgres], &[("select t.key from s.u, jsonb_each(mail::jsonb) as t", "key=u.mail~")]);
}

/// Expressions in which `mail` stands once, and is never counted.
fn around_mail() -> impl Strategy<Value = String> {
    let forms = vec![
        "lower(_)",
        "coalesce(name, _)",
        "(_ || 'a')",
        "case when id > 1 then _ end",
        "case _ when 'a' then 1 end",
        "cast(_ as text)",
        "(select _ from s.v)",
        "(select x from (select _ as x) as t)",
        "(with c as (select _ as x) select * from c)",
        "max(_) over ()",
        "sum(id) over (partition by _)",
        "(select 1 union all select _)",
        "(id between 1 and _)",
        "(id in (1, _))",
        "substring(name from _)",
        "extract(year from _)",
        "(_ at time zone 'UTC')",
        "array_agg(id order by _)",
        "(name like _)",
        "position(_ in name)",
    ];
    let wrap = |inner: String, form: &&str| form.replace('_', "\0").replace("array\0", "array_").replace('\0', &inner);
    prop::collection::vec(prop::sample::select(forms), 0..6)
        .prop_map(move |forms| forms.iter().fold("mail".into(), wrap))
}

#[test]
fn a_name_may_mean_a_column_without_an_alias() {
    let sql = "select (select lower from (select lower(mail) from s.u) z) as x from (select note as lower from s.v) o";
    assert!(traced(Postgres, sql).contains("u.mail"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_nesting_loses_a_column(expression in around_mail(), dialect in prop::sample::select(Dialect::OF_DBT.to_vec())) {
        let found = traced(dialect, &format!("select {expression} as x from s.u"));
        prop_assert!(found.contains("u.mail") && !found.contains('#'), "{found}");
    }
}
