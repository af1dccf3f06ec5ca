"""Schemas and values that break masked copies."""

import datetime as dt
import json

import pytest
from support import KEY, hashed
from vectors import TEXTS

pytestmark = pytest.mark.every_version


def test_names_that_differ_only_by_case(project, postgres):
    source = postgres.create("""
        create table "User"("Email" text); create table "user"(email text); create table "顧客"("氏名" text, "a'b""c;\\" int);
        insert into "User" values ('a@b'); insert into "user" values ('a@b'); insert into "顧客" values ('山田', 1)""")
    project.rules({"user.email": "hash"})
    assert "`user` fits both" in project.refusal(source)
    project.rules({"`User`.email": "email", "`user`.email": "hash", "顧客.氏名": "redact"})
    assert project.copy(source).rows('select * from "User", "user", "顧客"') == [
        ("*****@b", hashed("a@b"), "***MASKED***", 1)
    ]


def test_generated_columns_and_views_are_recomputed_and_need_no_rule(project, postgres):
    source = postgres.create("""
        create table p(id int generated always as identity primary key, up text generated always as (upper(name)) stored, name text);
        insert into p(name) values ('ann@x');
        create view v as select name from p;
        create materialized view m as select name from v; create materialized view mm as table m;
        create materialized view unfilled as table p with no data;
        create table no_columns(); insert into no_columns default values""")
    project.policy(tags={"mail": "email"}, columns={"p": {"name": "mail", "id": "clear"}})
    copy = project.copy(source)
    assert copy.rows("select * from p, v, mm, no_columns") == [(1, "*****@X", "*****@x", "*****@x", "*****@x")]
    assert copy.values("insert into p(name) values ('b') returning id") == [2]
    assert copy.values("select relispopulated from pg_class where relname = 'unfilled'") == [False]


SEQUENCES = """create table "Ord"(id serial primary key); insert into "Ord" select from generate_series(1, 5);"""


def test_sequences(project, postgres):
    source = postgres.create(
        f"{SEQUENCES} create sequence loose start 100; select nextval('loose'); create sequence s; select setval('s', 7, false)"
    )
    project.rules()
    assert project.copy(source).rows(
        """insert into "Ord" default values returning id, nextval('loose'), nextval('s')"""
    ) == [(6, 101, 7)]


def test_sequences_go_on_where_permuted_keys_are_not(project, postgres):
    source = postgres.create("""
        create table few(id serial primary key); insert into few select from generate_series(1, 500);
        create table high(id int generated always as identity (start 40000) primary key) partition by hash (id);
        create table high0 partition of high for values with (modulus 1, remainder 0);
        insert into high select from generate_series(1, 9000);
        create table small(id smallserial primary key); insert into small select from generate_series(1, 500)""")
    project.rules({"*.id": "permute"})
    copy = postgres.new_name()
    warnings = project.run("copy", source, copy).stderr
    assert "`public.small_id_seq`" in warnings and "few" not in warnings
    for table, rows in [("few", 40_000), ("high", 40_000), ("small", 200)]:
        assert copy.values(
            f"with new as (insert into {table} select from generate_series(1, {rows}) returning 1) "
            "select count(*) from new"
        ) == [rows]


def test_a_role_with_select_on_tables_only(project, postgres):
    reader, copy = postgres.role(), postgres.new_name()
    source = postgres.create(SEQUENCES)
    project.rules()
    assert "may not read `public.Ord`" in project.refusal(source.used_by(reader))
    source.rows(f"grant select on all tables in schema public to {reader}")
    assert "continues after the furthest value" in project.run("copy", source.used_by(reader), copy).stderr
    assert copy.values('insert into "Ord" default values returning id') == [6]
    source.rows("create sequence loose")
    assert (
        "may not read `public.loose`"
        in project.run("copy", source.used_by(reader), postgres.new_name(), status=2).stderr
    )


def test_partitions_and_inheritance(project, postgres):
    source = postgres.create("""
        create table s(id int, y int, email text) partition by list(y);
        create table s1 partition of s for values in (10);
        create table sd(email text, y int, id int); alter table s attach partition sd default;
        insert into s values (1, 10, 'a@x'), (2, 15, 'b@x'), (3, 20, 'c@x');
        create table person(email text); create table staff(ssn text) inherits (person); insert into staff values ('a@x', '1')""")
    rules = {"s": {"email": "mail", "y": "tens", "id": "clear"}, "person": {"email": "mail"}}
    tags = {"mail": "email", "tens": {"default": {"bucket": 10}}}
    project.policy(tags=tags, columns=rules)
    assert "no rule covers `ssn` in `public.staff`" in project.refusal(source)
    project.policy(tags=tags, columns=rules, clear={"staff": ["ssn"]})
    copy = project.copy(source)
    expected = [("s1", 1, 10, "*****@x"), ("s1", 2, 10, "*****@x"), ("sd", 3, 20, "*****@x")]
    assert copy.rows("select tableoid::regclass::text, * from s order by id") == expected
    assert copy.rows("select tableoid::regclass::text, email from person") == [("staff", "*****@x")]
    project.run("copy", source, "s.csv", "--only", "s")
    assert (project / "s.csv").read_text() == "id,y,email\n1,10,*****@x\n2,10,*****@x\n3,20,*****@x\n"


@pytest.mark.parametrize("rules", [{}, {"a.id": "permute", "b.id": "permute"}], ids=["clear", "masked"])
def test_foreign_keys_in_a_circle(project, postgres, rules):
    source = postgres.create("""
        create table a(id int primary key, b int); create table b(id bigint primary key, a smallint not null references a);
        alter table a add foreign key (b) references b;
        insert into a values (-1, null); insert into b values (1, -1); update a set b = 1""")
    project.rules(rules)
    copy = project.copy(source)
    assert copy.values("select a.id = -1 from a join b on (a.b, a.id) = (b.id, b.a)") == [not rules]
    assert copy.values("select convalidated from pg_constraint where contype = 'f'") == [True, True]


def test_triggers_do_not_fire_and_stay_enabled(project, postgres):
    source = postgres.create("""
        create table t(id int); create table log(what text);
        create function f() returns trigger language plpgsql as $$begin insert into log values ('row'); return new; end$$;
        create trigger g after insert on t for each row execute function f(); insert into t values (1);
        create function e() returns event_trigger language plpgsql as $$begin insert into public.log values ('ddl'); end$$;
        create function two() returns int begin atomic select 1; select case when true then 2 end; end;
        create rule r as on update to t do also (notify a; notify b);
        grant select on t to public; comment on table t is E'-- Name: x; Type: ACL;\\n\\\\connect x';
        create event trigger e on ddl_command_end execute function e()""")
    project.rules()
    copy = project.copy(source)
    with copy.connect():
        project.run("copy", source, copy, "--replace")
    assert copy.dump() == source.dump()
    assert copy.values("insert into t values (2); select what from log") == ["row", "row"]


def test_citext_enums_domains_and_extensions(project, postgres):
    source = postgres.create("""
        create extension citext; create extension hstore; create extension isn;
        create type g as enum ('f', 'm'); create domain mail as varchar(9) check (value like '%@%');
        create type pair as (a int, b g); create domain mails as mail[];
        create table u(e citext, g g, m mail not null, ip inet not null, n numeric, ms mails);
        insert into u values ('A@x', 'm', 'a@example', '10.0.0.1', 'NaN', '{a@b}'), ('a@X', null, 'b@x', '::1', 1, null);
        create table kept(h hstore, i isbn, p pair, gs g[], r regclass, acl aclitem, m money, i2 interval, x xml);
        insert into kept values ('a=>b', '0-393-04002-X', '(1,m)', '{m}', 'u', 'postgres=r/postgres', 1.5, '-1 day 2 hours', 'a<b/>')""")
    project.rules(
        {
            "u.e": "hash",
            "u.g": "redact",
            "u.m": "email",
            "u.ip": {"constant": "0.0.0.0"},
            "u.n": "redact",
            "u.ms": "email",
        }
    )
    copy = project.copy(source)
    assert copy.values("select u::text from u") == [
        f"({hashed('a@x')},f,*****@exa,0.0.0.0,0,{{*****@b}})",
        f"({hashed('a@x')},,*****@x,0.0.0.0,0,)",
    ]
    assert copy.values("select kept::text from kept") == source.values("select kept::text from kept")
    assert copy.dump("--schema-only") == source.dump("--schema-only")


def test_arrays_keep_their_shape(project, postgres):
    source = postgres.create("""create table u(emails text[], days date[]); insert into u values
        (array['a,"y\\@x.jp', null, 'NULL', ''], '[0:1][1:1]={{2024-05-06},{NULL}}'), ('{}', '{"0044-03-15 BC",infinity}'), (null, null)""")
    project.rules({"u.emails": "email", "u.days": {"truncate": "year"}})
    assert project.copy(source).rows("select emails, days::text from u") == [
        (["*****@x.jp", None, "*****", ""], "[0:1][1:1]={{2024-01-01},{NULL}}"),
        ([], "{0001-01-01,9999-01-01}"),
        (None, None),
    ]


@pytest.mark.parametrize("text_format", [False, True])
def test_awkward_text_is_kept_or_hashed_exactly(project, postgres, text_format):
    values = [None, "it's\t/* x\n\\.\n", "\b\f\v\x01", "x" * 2_000_000, *TEXTS]
    source = postgres.create(
        f"create table n(id int, kept text, masked text, gone text {', forces_text aclitem' * text_format})"
    )
    with source.connect() as connection:
        connection.cursor().executemany(
            "insert into n values (%s, %s, %s, %s)", [(n, *[value] * 3) for n, value in enumerate(values)]
        )
    project.rules({"n.kept": "keep", "n.masked": "hash", "n.gone": "nullify"})
    assert project.copy(source).rows("select kept, masked, gone from n order by id") == [
        (value, value and hashed(value), None) for value in values
    ]


def test_masks_agree_with_their_sql_whatever_the_database_s_settings(project, postgres):
    source = postgres.create(f"""
        create schema bokashi; create table bokashi.key as select '{KEY}' as k;
        create table t(id int primary key, at timestamptz, id2 uuid, price numeric(6, 2), zip char(7), f float8);
        insert into t values (1, '2024-01-01 08:00+09', gen_random_uuid(), -1.5, '10', 1e-40), (2, 'infinity', null, 0, '', 'NaN')""")
    source.rows(
        f"alter database {source.name} set datestyle = 'German'; alter database {source.name} set timezone = 'Asia/Tokyo'"
    )
    masks = {
        "id": "permute",
        "at": {"shift": {"days": 9, "by": "id"}},
        "id2": "hash",
        "price": {"bucket": 10},
        "zip": "partial",
        "f": {"bucket": 2},
    }
    project.masks(**masks)
    types = dict(zip(masks, ["integer", "timestamptz", "uuid", "numeric(6,2)", "char(7)", "double"], strict=True))
    sql = [
        project.run("sql", name, "--dialect", "postgres", "--column", name, "--type", types[name]).stdout
        for name in masks
    ]
    iso = "set datestyle = iso; set timezone = utc;"
    assert project.copy(source).values(f"{iso} select t::text from t") == source.values(
        f"{iso} select row({', '.join(sql)})::text from t"
    )


def test_the_sql_mask_runs_in_the_source_and_by_stays_raw(project, postgres):
    source = postgres.create(
        "create table t(who text, day date); insert into t values ('ann', '2024-06-01'), ('abe', '2024-06-01')"
    )
    project.masks(who={"sql": "left(val, 1)"}, day={"shift": {"days": 9999, "by": "who"}})
    who, days = zip(*project.copy(source).rows("table t"), strict=True)
    assert who == ("a", "a") and len({*days, dt.date(2024, 6, 1)}) == 3


def test_json(project, postgres):
    source = postgres.create(
        """create table j(d jsonb); insert into j values ('{"c":[{"e":"a@x"},{"e":null},{}],"n":12345678901234567890}'), (null)"""
    )
    for rest, number in [("keep", 12345678901234567890), ("nullify", None)]:
        project.rules({"j.d": {"json": {"paths": {"$.c[*].e": "hash"}, "rest": rest}}})
        assert project.copy(source).values("table j") == [
            {"c": [{"e": hashed("a@x")}, {"e": None}, {}], "n": number},
            None,
        ]


def test_what_is_not_copied_is_named(project, postgres):
    (postgres.folder / "people.csv").write_text("secret\n")
    source = postgres.create(f"""
        create extension file_fdw; create extension postgres_fdw; create server files foreign data wrapper file_fdw;
        create foreign table people(name text) server files options (filename '{postgres.folder}/people.csv');
        create view v as table people; create materialized view m as table v;
        create function f() returns setof text language sql as 'table public.people'; create materialized view n as select f();
        create server remote foreign data wrapper postgres_fdw;
        create user mapping for postgres server remote options (user 'u', password 'secret');
        select lo_from_bytea(0, 'secret');
        create schema bokashi; create table bokashi.key as select '{KEY}' as k""")
    source.rows(
        f"alter database {source.name} set app.token = 'secret'; alter database {source.name} set search_path = a, public"
    )
    project.rules()
    copy = postgres.new_name()
    result = project.run("copy", source, copy)
    for name in ["public.people", "public.m", "foreign server remote", "large objects (1)", "bokashi.key", "app.token"]:
        assert name in result.stderr
    dump = "\n".join(copy.dump("--create"))
    assert not [word for word in ("secret", KEY, "REFRESH", "lo_create") if word in dump + result.stderr]
    assert copy.values("show search_path") == ["a, public"]


def test_the_source_s_stored_key(project, postgres):
    source = postgres.create(
        f"create table t(a text); insert into t values ('x'); create table secrets as select '{KEY}' as k"
    )
    project.rules({"t.a": "hash"}, key_table="public.secrets")
    assert "differs from the one that the database stores" in project.refusal(
        source, env={"BOKASHI_PEPPER": "another pepper, as long"}
    )
    copy = postgres.new_name()
    project.run("copy", source, copy, env={"BOKASHI_PEPPER": None})
    assert copy.rows("select a, to_regclass('secrets') from t") == [(hashed("x"), None)]


def test_catalog_queries_do_not_grow_with_the_tables(project, postgres):
    def catalog_queries(tables):
        source = postgres.create("".join(f"create table t{n}(id serial primary key, a text);" for n in range(tables)))
        source.rows(f"alter database {source.name} set log_statement = 'all'")
        start = len(postgres.log())
        assert len(json.loads(project.run("copy", source, postgres.new_name(), "--json").stdout)["tables"]) == tables
        return postgres.log()[start:].count("statement: select pg_catalog.to_json(result)")

    project.rules({"*.a": "hash"})
    assert 0 < catalog_queries(2) == catalog_queries(40)


def test_the_wal_writer_is_woken_only_as_megabytes_arrive(project, postgres):
    def transactions(rows):
        source = postgres.create(f"create table t as select repeat('x', 1000) as a from generate_series(1, {rows})")
        start = len(postgres.log())
        project.run("copy", source, postgres.new_name(), env={"PGOPTIONS": "-c log_statement=all"})
        log = postgres.log()[start:]
        assert "ERROR" not in log
        return log.count("statement: select pg_current_xact_id()")

    project.rules()
    assert 0 < transactions(20_000) - transactions(2_000) < 25


def test_functions_that_rely_on_the_search_path(project, postgres):
    source = postgres.create("""
        create function low(a text) returns text immutable language sql as 'select lower(a)';
        create function tidy(a text) returns text immutable language sql as 'select low(a)';
        create table t(a text check (tidy(a) <> ''), b text generated always as (tidy(a)) stored); insert into t values ('A')""")
    project.rules()
    assert project.copy(source).dump() == source.dump()
