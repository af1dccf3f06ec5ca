"""What is refused before a row moves, and with which advice."""

import pytest

UNIQUE = "create table u(id int, email text, day date); create unique index on u(lower(email)) include (day);"
LINKED = "create table u(email text primary key); create table o(email text references u(email));"
CASES = {
    "misspelt column": ("create table u(email text)", {"u.emial": "hash"}, "did you mean `email`?"),
    "database for schema": ("create table u(email text)", {"shop.u.email": "hash"}, "did you mean `public.u`?"),
    "partial on unique": (UNIQUE, {"u.email": "partial"}, "use `hash`"),
    "short hash on unique": (UNIQUE, {"u.email": {"hash": {"length": 3}}}, "the index `u_lower_day_idx` forbids"),
    "bucket on a key": ("create table u(a int, b int, primary key (a, b))", {"u.b": {"bucket": 10}}, "use `permute`"),
    "nulls not distinct": ("create table u(a int unique nulls not distinct)", {"u.a": "nullify"}, "forbids"),
    "not null": ("create table u(a text not null)", {"u.a": "nullify"}, "such as `redact`"),
    "not null domain": ("create domain d as text not null; create table u(a d)", {"u.a": "nullify"}, "it is NOT NULL"),
    "nullable by": (
        "create table u(a date not null, b int)",
        {"u.a": {"shift": {"days": 1, "by": "b"}}},
        "where `b` is NULL",
    ),
    "two tags on a key": (LINKED, {"u.email": "hash", "o.email": "sha256"}, "keep one of the rules"),
    "narrow column": ("create table u(tel varchar(11))", {"u.tel": "hash"}, "{hash: {length: 11}}"),
    "narrow through a key": (
        LINKED.replace("o(email text", "o(email char(7)"),
        {"u.email": "hash"},
        "{hash: {length: 7}}",
    ),
    "hash on a number": ("create table u(a bigint)", {"u.a": "hash"}, "use `permute`"),
    "bucket on an enum": (
        "create type g as enum ('f'); create table u(a g)",
        {"u.a": {"bucket": 2}},
        "does not fit the type g",
    ),
    "tag on a generated column": (
        "create table u(a text, b text generated always as (upper(a)) stored)",
        {"u.b": "hash"},
        "generated from `a`",
    ),
    "unknown label": ("create type g as enum ('f'); create table u(a g)", {"u.a": {"constant": "x"}}, "use one of `f`"),
}


@pytest.mark.parametrize("case", CASES)
def test_refused_even_in_a_dry_run(project, postgres, case):
    sql, rules, advice = CASES[case]
    project.rules(rules)
    assert advice in project.refusal(postgres.create(sql), "--dry-run")


def test_what_unique_columns_do_accept(project, postgres):
    source = postgres.create(f"""{UNIQUE}
        insert into u select g, 'user' || g || '@example.com', '2024-01-05' from generate_series(1, 30000) g;
        create table v(id int primary key, name text, day date, note text unique, unique (id, name));
        create unique index on v(day, note); insert into v values (1, 'a', '2024-01-05', 'x'), (2, 'b', '2024-01-05', 'y')""")
    project.rules({"u.email": "hash", "u.day": {"truncate": "year"}, "v.name": "redact", "v.note": "nullify"})
    assert project.copy(source).rows("select count(distinct email), max(length(email)) from u") == [(30000, 32)]


def test_a_withheld_key_cannot_be_referenced(project, postgres):
    project.policy(clear={"o": ["email"]}, unclassified="nullify")
    source = postgres.create(LINKED.replace("primary key", "unique"))
    assert "references public.u.email, which gets `nullify`" in project.refusal(source)


@pytest.mark.every_version
def test_row_security_that_could_hide_rows(project, postgres):
    reader = postgres.role("in role pg_read_all_data")
    source = postgres.create(
        "create table t(a int); insert into t values (1); alter table t enable row level security; create policy p on t using (a > 1)"
    )
    project.rules()
    assert "row security could hide rows of `public.t`" in project.refusal(source.used_by(reader))
    assert project.copy(source).dump() == source.dump()


def test_a_missing_or_old_pg_dump(project, postgres):
    source = postgres.create("create table t(a int)")
    project.rules()
    assert "cannot run pg_dump" in project.refusal(source, env={"PATH": project.folder})
    (project / "pg_dump").write_text("#!/bin/sh\necho 'pg_dump (PostgreSQL) 12.1'\n")
    (project / "pg_dump").chmod(0o755)
    assert "pg_dump 12 is older than the server" in project.refusal(source, env={"PATH": project.folder})


@pytest.mark.parametrize(
    ("sql", "rules", "expected"),
    [
        ("", {"t.a": {"sql": "val::int"}}, "SQLSTATE 22P02"),
        ("", {"t.a": {"sql": "val::regclass"}}, "SQLSTATE 42P01"),
        (
            "create function f(a text) returns text language plpgsql as $$begin raise check_violation using message = a; end$$",
            {"t.a": {"sql": "f(val)"}},
            "SQLSTATE 23514",
        ),
        (
            "alter table t add constraint short check (length(a) < 9)",
            {"t.a": "hash"},
            "break the CHECK `short`",
        ),
        ("", {"t.a": {"json": {"paths": {}}}}, "not a valid JSON document"),
    ],
)
@pytest.mark.every_version
def test_errors_never_quote_a_value(project, postgres, sql, rules, expected):
    project.rules(rules)
    error = project.refusal(
        postgres.create(f"create table t(a text, b text); insert into t values ('secret', 'secret'); {sql}")
    )
    assert expected in error and "secret" not in error
