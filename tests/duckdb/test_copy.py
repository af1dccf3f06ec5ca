"""Copies from and to DuckDB files, and the other jobs on them."""

import csv
import json
import os
import re
import subprocess

import pytest
from duckdb_file import CONFIG, DuckFile, duckdb
from snowflake_account import MAIL
from support import KEY, hashed, missing
from vectors import SUITES

SHOP = """
create schema raw; create schema vacant;
create type mood as enum ('ok', 'it''s (so), so'); create type pair as struct(n integer, m mood);
create sequence ids start 5; create sequence raw.loose start 100; select nextval('raw.loose');
create macro plus(a, b := 2) as a + b;
create table raw.users (
    id integer primary key default nextval('ids'), mail text not null unique, loud as (upper(mail)),
    "nick, (name)" text collate nocase default 'x,y', m mood, p pair, age integer check (age >= 0)
);
insert into raw.users (mail, m, age) values ('a@example.com', 'ok', 31), ('b@example.com', null, 47);
create macro some_users() as table select id from raw.users;
create table raw.notes (id integer primary key, author integer references raw.users, up integer references raw.notes);
insert into raw.notes values (9, 5, null); insert into raw.notes values (1, 6, 9); insert into raw.notes values (4, 6, 1);
create unique index by_mail on raw.users (lower(mail)); create index by_author on raw.notes (author);
create view raw.mails as select id, mail from raw.users; create view above as from raw.mails;
comment on table raw.users is 'People'; comment on column raw.users.mail is 'It''s theirs'; comment on view above is 'V';
comment on index raw.by_mail is 'I'; comment on sequence ids is 'S'; comment on macro plus is 'M'; comment on type mood is 'T';
"""
STRUCTURE = [
    "select schema_name from duckdb_schemas() where database_name = current_database()",
    "select table_name, column_name, data_type, is_nullable, comment from duckdb_columns() where not internal",
    "select table_name, constraint_type, constraint_column_names, referenced_table from duckdb_constraints()",
    "select sql, comment from duckdb_indexes()",
    "select if(sequence_name = 'ids', increment_by::text, sql), comment from duckdb_sequences()",
    "select type_name, logical_type, comment from duckdb_types() where not internal",
    "select function_name, macro_definition, comment from duckdb_functions() where not internal",
    "select sql, split_part(comment, chr(10), 1) = 'V' is true from duckdb_views() where not internal",
]
ONE = "create table t (id integer, mail text); insert into t values (1, 'a@example.com');"


@pytest.fixture
def source(project):
    return DuckFile(project / "shop.duckdb")


@pytest.fixture
def out(project):
    return DuckFile(project / "dev.duckdb")


def refusal(project, *arguments, **settings):
    """The error of a copy that must change no file."""
    before = {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")}
    error = project.run("copy", *arguments, status=2, **settings).stderr
    assert {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")} == before
    return error


def test_a_copy_keeps_the_structure_and_every_join(project, source, out):
    source.run(SHOP)
    project.rules({"users.mail": "hash", "users.id": "permute", "notes.author": "permute", "users.age": {"bucket": 10}})
    before = source.path.read_bytes()
    done = project.run("copy", source, out, "--json")
    assert [(it["table"], it["rows"]) for it in json.loads(done.stdout)["tables"]] == [
        ("raw.notes", 3),
        ("raw.users", 2),
    ]
    assert source.path.read_bytes() == before
    with source.connect(read_only=True) as one, out.connect() as other:
        for query in STRUCTURE:
            assert other.sql(f"{query} order by all").fetchall() == one.sql(f"{query} order by all").fetchall()
        a, b = hashed("a@example.com"), hashed("b@example.com")
        joined = "select n.id, up, mail, loud, age from raw.notes n join raw.users u on author = u.id order by 1"
        assert other.sql(joined).fetchall() == [
            (1, 9, b, b.upper(), 40),
            (4, 1, b, b.upper(), 40),
            (9, None, a, a.upper(), 30),
        ]
        assert other.sql("select mail from above").fetchall() == [(a,), (b,)]
        added = """insert into raw.users (mail) values ('c') returning id, nextval('raw.loose'), plus(1)"""
        [(last,)] = other.sql("select max(id) from raw.users").fetchall()
        assert other.sql(added).fetchall() == [(last + 1, 101, 3)]
        assert other.sql("""select count(*) from raw.users where "nick, (name)" = 'X,Y'""").fetchall() == [(3,)]


def test_no_raw_byte_is_left_in_or_beside_the_copy(project, source, out):
    (project / "raw.csv").write_text("mail\nnot-copied\n")
    source.run(f"""
        create type who as enum ('CANARY-label', 'CANARY-other'); create type unused as enum ('CANARY-unused');
        create table t (
            mail text default 'CANARY-default' check (mail <> 'CANARY-check'), loud as (upper(mail)),
            w who, ws who[], nested struct(w who), twin who, doc json
        );
        insert into t values ('CANARY-cell', 'CANARY-label', ['CANARY-other'], {{w: 'CANARY-label'}}, null, '{{"a": "CANARY-doc"}}');
        create index by_mail on t (mail); create view v as from t; create view outside as from '{project / "raw.csv"}';
        create macro peek() as (select max(mail) from '{project / "raw.csv"}');
        create table t__dbt_backup as select 'CANARY-backup' as mail;
        create schema fts_main_t; create table fts_main_t.dict as select 'CANARY-term' as term;
        create schema bokashi; create table bokashi.key as select '{KEY}' as k; create view k as from bokashi.key;
    """)
    masks = {
        "mail": "hash",
        "w": "hash",
        "ws": "redact",
        "nested": "nullify",
        "doc": {"json": {"paths": {"$.a": "hash"}}},
    }
    project.rules({f"t.{column}": mask for column, mask in masks.items()})
    # The search can see each of them, in a file that the same code wrote.
    project.run("copy", source, out, "--tier", "raw")
    for canary in ["cell", "label", "other", "unused", "default", "check", "doc"]:
        assert f"CANARY-{canary}".encode() in out.path.read_bytes()
    # A program that died left raw rows in the log.
    with out.connect() as connection:
        connection.execute("pragma disable_checkpoint_on_shutdown; insert into t (mail) values ('CANARY-log')")
    assert b"CANARY-log" in (project / "dev.duckdb.wal").read_bytes()

    warnings = project.run(
        "copy", source, out, "--replace", env={"BOKASHI_PEPPER": None, "TMPDIR": project.folder}
    ).stderr
    assert {path.name for path in project.folder.iterdir()} == {"bokashi.yml", "raw.csv", "shop.duckdb", "dev.duckdb"}
    assert b"CANARY" not in out.path.read_bytes() and KEY[:12].encode() not in out.path.read_bytes()
    doc = json.dumps({"a": hashed("CANARY-doc")}, separators=(",", ":"))
    assert out.rows("select mail, w, ws, nested, doc from v") == [
        (hashed("CANARY-cell"), hashed("CANARY-label"), ["***MASKED***"], None, doc)
    ]
    assert out.column("select table_name from information_schema.tables order by 1") == ["t", "v"]
    for named in [
        "main.t__dbt_backup",
        "bokashi.key",
        "fts_main_t.dict",
        "main.outside",
        "main.peek",
        "main.t.twin",
        "table main.t",
    ]:
        assert f"`{named}`" in warnings
    assert "CANARY" not in warnings
    assert "differs from the one" in refusal(project, source, out, "--replace", env={"BOKASHI_PEPPER": "x" * 16})


def test_every_mask_gives_what_it_gives_on_files(project, source, out):
    """Both ways of masking a file's rows are compared in DuckDB, so the import is tested too."""
    rules, tables = {}, []
    (project / "files").mkdir()
    with source.connect() as connection:
        for number, (kind, values, masks) in enumerate(it for it in SUITES if "char" not in it[0]):
            columns = "".join(f", cast(val as {kind}) as c{at}" for at in range(len(masks)))
            rows = "(select unnest($1) as val, generate_subscripts($1, 1) as n)"
            connection.execute(
                f"create table t{number} as select n, nullif(n % 5, 3) as grp{columns} from {rows}", [[*values, None]]
            )
            connection.execute(f"copy t{number} to '{project / 'files'}/t{number}.parquet'")
            rules |= {f"t{number}.c{at}": mask for at, mask in enumerate(masks)}
            tables.append(f"t{number}")
    project.rules(rules)
    project.run("copy", source, out)
    project.run("copy", "files", "imported.duckdb")
    with out.connect(read_only=True) as one, DuckFile(project / "imported.duckdb").connect(read_only=True) as other:
        for table in tables:
            query = f"select cast(columns(*) as varchar), typeof(columns(*)) from {table} order by {table}.n"
            assert one.sql(query).fetchall() == other.sql(query).fetchall() != []


def test_duckdb_s_own_types_take_masks(project, source, out):
    source.run("""create table t as select
        '2024-05-06 07:08:09.123456789'::timestamp_ns as ns, '2024-05-06'::timestamp_s as s, 255::utinyint as u,
        1234::hugeint as h, [['a', null], null] as deep, ['a', 'b']::text[2] as fixed, interval 1 day as gap, 'Ab' as own""")
    masks = {"ns": {"truncate": "month"}, "s": {"truncate": "year"}, "u": {"bucket": 10}, "h": {"bucket": 100}}
    masks |= {
        "deep": "hash",
        "fixed": "redact",
        "gap": {"constant": "2 days"},
        "own": {"sql": {"default": "lower(val)"}},
    }
    project.masks(**masks)
    project.run("copy", source, out)
    assert out.types("t") == source.types("t")
    expected = ["2024-05-01 00:00:00", "2024-01-01 00:00:00", "250", "1200", f"[[{hashed('a')}, NULL], NULL]"]
    assert out.texts("t") == [(*expected, "[***MASKED***, ***MASKED***]", "2 days", "ab")]


@pytest.mark.parametrize(
    ("table", "rules", "cause"),
    [
        ("t (a text unique)", {"t.a": "email"}, "can give two rows the same value"),
        ('t ("A b" text); create unique index i on t ("A b")', {"t.A b": "redact"}, "the index `i` forbids"),
        ("t (a text not null)", {"t.a": "nullify"}, "it is NOT NULL"),
        ("t (a text, g as (upper(a)))", {"t.g": "hash"}, "it is generated from `a`"),
        ("t (a struct(b text))", {"t.a": "hash"}, "does not fit the type struct"),
        (
            "p (d date, n int not null, primary key (d, n)); create table t (d date, n int, m int, foreign key (d, m) references p)",
            {"*.d": {"shift": {"days": 9, "by": "n"}}},
            "would be masked by another `by`",
        ),
        ("t (a text); insert into t values ('CANARY')", {"t.a": {"sql": {"default": "val::int"}}}, "Conversion Error"),
        (
            "t (a text); insert into t values ('$CANARY')",
            {"t.a": {"sql": {"default": "'{}'::json->>val"}}},
            "may quote",
        ),
        ("t (a enum('CANARY'))", {"t.a": {"sql": {"default": "abs(val)"}}}, "No function matches"),
        (
            "t (a text); insert into t values ('CANARY')",
            {"t.a": {"json": {"paths": {"$.a": "hash"}}}},
            "`a` is not a valid",
        ),
        (
            "t (a text unique); insert into t values ('CANARY1'), ('CANARY2')",
            {"t.a": {"sql": {"default": "left(val, 6)"}}},
            "breaks a unique constraint",
        ),
    ],
)
def test_a_refusal_leaves_nothing_and_quotes_nothing(project, source, out, table, rules, cause):
    source.run(f"create table {table}")
    project.rules(rules)
    error = refusal(project, source, out)
    assert cause in error and "CANARY" not in error


def test_a_failure_late_in_an_export_is_no_short_file(project, source):
    source.run("create table t as select case when range < 300000 then '1' else 'CANARY' end as a from range(300001)")
    project.masks(a={"sql": {"default": "val::int"}})
    error = refusal(project, source, "files", "--format", "csv")
    assert "DuckDB failed" in error and "CANARY" not in error


def test_only_an_earlier_copy_is_replaced_and_none_is_masked_twice(project, source, out):
    source.run(ONE + "create view v as from t")
    project.rules({"t.mail": "hash"})
    project.run("copy", source, out, "--dry-run")
    assert not out.path.exists()
    project.run("copy", source, out)
    assert "holds an earlier copy" in refusal(project, source, out)
    assert "is the source itself" in refusal(project, out, "./dev.duckdb", "--replace")
    assert "no copy wrote: `main.t`, `main.v`" in refusal(project, out, source, "--replace")
    project.run("copy", out, "again.duckdb")
    project.run("copy", "again.duckdb", "files")
    project.run("copy", "files", out, "--replace")
    project.run("copy", out, "t.csv")
    assert (project / "t.csv").read_text() == f"id,mail\n1,{hashed('a@example.com')}\n"

    with out.connect() as connection:
        connection.execute("create table mine as from t; create macro own() as 1")
        assert "another program has it open" in project.run("copy", source, out, "--replace", status=2).stderr
    assert "no copy wrote: `main.mine`, `macro main.own`" in refusal(project, source, out, "--replace")
    assert "loses `main.mine`" in project.run("copy", source, out, "--replace", "--destroy", "dev").stderr
    assert out.column("show tables") == ["t", "v"]


def test_tables_may_use_macros_types_and_the_database_s_name(project, source, out):
    source.run("""
        create macro five() as 5; create type plan as enum ('a', 'b'); create sequence s;
        create table t (
            id integer default nextval('shop.main.s'), n integer default five() check (n >= five()), g as (n + five()),
            p plan check (p <> 'a'::plan), mail text collate nocase
        );
        insert into t (mail) values ('A@x'), ('a@x')""")
    project.rules({"t.mail": "hash"})
    assert re.search(r"(?m)^ g .*recomputed", project.run("copy", source, out, "--columns").stdout)
    out.run("insert into t default values")
    assert out.rows("select id, g, mail from t") == [(1, 10, hashed("a@x")), (2, 10, hashed("a@x")), (3, 10, None)]


def test_a_macro_keeps_no_label_of_a_masked_enum(project, source, out):
    with duckdb.connect(source.path, config=CONFIG | {"storage_compatibility_version": "v1.5.0"}) as connection:
        connection.execute("""create type who as enum ('CANARY'); create table t (mail who);
            create macro loud(x who) as upper(x); create macro plus(x integer) as x + 1""")
    project.rules({"t.mail": "hash"})
    project.run("copy", source, out)
    assert b"CANARY" not in out.path.read_bytes() and out.rows("select plus(1), loud('a')") == [(2, "A")]


@pytest.mark.parametrize("mask", ["hash", "email"])
def test_no_object_spells_out_a_value(project, source, out, mask):
    source.run("""
        create type who as enum ('zqlabel'); create sequence s;
        create table t (
            id integer, mail text default 'zqdefault' check (mail not in ('zqceo')), name text, w who, born date default '1985-03-04',
            is_ann as (lower(mail) = 'zqann@example.com'), note text default 'For Zqann Smith', plan text default 'free',
            check (mail like '%@%'), check (name <> '' and plan in ('free', 'paid'))
        );
        insert into t (id, mail, name, w, note) values (1, 'zqann@example.com', 'Zqann Smith', 'zqlabel', null);
        create index i on t ((mail = 'zqindex')); create view v as select id, name as who from t where mail = 'zqann@example.com';
        create view a as select id, 'zqlabel'::who as label from v where who <> 'zqrenamed';
        create macro m(x, y := 'zqann@example.com', z := [1.5]) as x = y, (x, y, z, u) as 'Zqann Smith';
        create macro rows_of() as table from t where name = 'zqmacro';
        comment on table t is 'Such as Zqann Smith'; comment on column t.mail is 'Like zqleft@example.com';
        comment on column t.name is 'In full'; comment on view v is 'zqann@example.com'; comment on index i is 'Zqann Smith';
        comment on macro m is 'Zqann Smith'; comment on sequence s is 'Zqann Smith'; comment on type who is 'zqlabel'""")
    project.rules({"t.mail": mask, "t.name": "redact", "t.w": "redact", "t.born": {"truncate": "year"}})
    warnings = project.run("copy", source, out).stderr
    assert not re.findall(rb"(?i)zq[a-z]{3}\w*|1985-03-04", out.path.read_bytes() + warnings.encode())
    assert "not copied" not in warnings
    assert out.rows("select id, is_ann, m(mail) from a join t using (id)") == [(1, True, True)] * (mask == "hash")
    assert out.column("select comment from duckdb_columns() where table_name = 't' and column_name = 'name'") == [
        "In full"
    ]
    checks = "".join(out.column("select constraint_text from duckdb_constraints()"))
    assert ("%@%" in checks, hashed("zqceo") in checks, "paid" in checks) == (mask == "email", mask == "hash", True)


def test_renamed_tables_and_indexes_that_need_an_enum(project, source, out):
    source.run("""
        create type kind as enum ('a', 'b'); create type plan as enum ('free'); create macro one(x := 1) as x;
        create table u (id integer primary key, k kind, p plan, code text); insert into u values (1, 'a', 'free', 'free');
        create index by_code on u (enum_code(k)); create index as_plan on u ((code::plan)); create index plain on u (code);
        create table o (u integer references u); insert into o values (1); alter table o rename to orders;
        create table n (id integer primary key, up integer references n); insert into n values (1, null);
        insert into n values (2, 1); alter table n rename to nodes""")
    tags = {"key": "permute", "text": "hash"}
    project.policy(tags=tags, columns={"*": {"id": "key"}, "u": {"k": "text", "code": "text", "p": "clear"}})
    warnings = project.run("copy", source, out).stderr
    assert "`index main.as_plan`, `index main.by_code`" in warnings
    assert out.column("select index_name from duckdb_indexes()") == ["plain"]
    assert out.rows("select one(), n.up = 1 from orders o join u on o.u = u.id join nodes n on n.up = u.id") == [
        (1, False)
    ]
    assert len(out.rows("from duckdb_constraints() where constraint_type = 'FOREIGN KEY'")) == 2


def test_nanoseconds_leave_as_text(project, source, postgres):
    fine, coarse = "2024-05-06 07:08:09.123456789", "2024-05-06 07:08:09.123456"
    source.run(f"create table t as select '{fine}'::timestamp_ns as fine, '{coarse}'::timestamp_ns as coarse")
    project.rules()
    copy = postgres.new_name()
    project.run("copy", source, "t.parquet")
    project.run("copy", source, copy)
    assert copy.rows("select fine, coarse::text, pg_typeof(coarse) = 'timestamp'::regtype from main.t") == [
        (fine, coarse, True)
    ]
    assert source.rows(f"select fine::text, coarse::text from '{project / 't.parquet'}'") == [(fine, coarse)]


def test_fewer_rows(project, source, out):
    source.run(SHOP + ONE + "insert into t values (2, 'b@example.com')")
    project.rules({"t.mail": "hash"}, copy={"empty": ["users"], "subset": {"t": "mail like 'b@%'"}})
    warnings = project.run("copy", source, out).stderr
    assert "`raw.notes.author`" in warnings and out.column("select distinct author from raw.notes") == [None]
    assert out.rows("select (select count(*) from raw.users), (select count(*) from raw.notes), id from t") == [
        (0, 3, 2)
    ]
    assert "`main.above`, `raw.mails`" in project.run("copy", source, out, "--only", "t", "--replace").stderr
    source.run("create table raw.keys (owner integer not null references raw.users)")
    assert "add `raw.keys` to `copy.empty`" in refusal(project, source, out, "--replace")
    project.rules({"t.mail": "hash"}, copy={"empty": ["public.users"]})
    assert "did you mean `raw.users`?" in project.run("copy", source, out, "--replace", status=2).stderr


TYPED = r"""create table t as select * from (values
    (1, 'a@example.com', '', -1.50::decimal(6, 2), 1e30::double, true, '0044-03-15 (BC)'::date, '12:34:56.5'::time,
    '2024-01-02 03:04:05.678'::timestamp, '2024-01-02 03:04:05+09'::timestamptz, '123e4567-e89b-12d3-a456-426614174000'::uuid,
    '\x00\xFFa'::blob, '{"a": 1}'::json),
    (2, null, e'"\\.\n,', null, 'nan', null, '-infinity', null, '-infinity', 'infinity', null, null, null)
) as _(id, mail, note, price, big, flag, born, clock, seen, zoned, uid, bytes, doc)"""


def test_through_files_and_back(project, source, out):
    source.run(TYPED)
    project.rules({"t.mail": "hash"})
    project.run("copy", source, out)
    for kind in ["parquet", "csv"]:
        project.run("copy", source, f"{kind}[1]", "--format", kind)
        back = DuckFile(project / f"a=[{kind}]*/back.duckdb")
        project.run("copy", f"{kind}[1]", back)
        assert (back.types("t"), back.texts("t")) == (source.types("t"), out.texts("t"))


def test_to_and_from_postgres(project, source, out, postgres):
    source.run(TYPED)
    project.rules({"*.mail": "hash"})
    database = postgres.new_name()
    project.run("copy", source, database)
    assert database.rows("select mail, born::text, bytes from main.t where id = 1") == [
        (hashed("a@example.com"), "0044-03-15 BC", b"\x00\xffa")
    ]
    project.run("copy", database, out)
    project.run("copy", source, "direct.duckdb")
    assert (out.types("t"), out.texts("t")) == (source.types("t"), DuckFile(project / "direct.duckdb").texts("t"))
    database.rows(r"""create table extra as select mail, 1.250::numeric as n, 'NaN'::numeric as odd,
        array['a b', null, 'NULL', 'it''s', '"\', ''] as words, array[1.5] as ns, array[[1], [2]] as deep
        from main.t where id = 1""")
    project.run("copy", database, out, "--replace")
    assert out.types("public.extra") == [
        "VARCHAR",
        "DECIMAL(38,3)",
        "VARCHAR",
        "VARCHAR[]",
        "DECIMAL(38,1)[]",
        "VARCHAR",
    ]
    words = ["a b", None, "NULL", "it's", '"\\', ""]
    assert out.rows("select id, words from t join public.extra using (mail)") == [(1, words)]


def test_from_another_warehouse(project, out, warehouse):
    warehouse.run("copy", "prd", out)
    assert out.rows("select name, mail from raw.customers where id = 1") == [("***MASKED***", hashed(MAIL))]


def test_scan_init_and_fake(project, source, out):
    project.run(
        "fake",
        "--out",
        source,
        "--table",
        "raw.people",
        "--rows",
        300,
        "--columns",
        "x=en.email,born=en.birth_date,age",
    )
    assert source.types("raw.people")[:2] == ["VARCHAR", "DATE"]
    assert "exists" in project.run("fake", "--out", source, "--table", "raw.PEOPLE", status=2).stderr
    source.run("create table bytes as select encode(x) as a, {b: encode(x)} as c from raw.people")
    project.run("init", source)
    found = json.loads(project.run("scan", source, "--json", status=None).stdout)["columns"]
    assert [it["tag"] != "clear" for it in found if it["column"] in ("x", "born", "a", "c")] == [True] * 4
    project.run("check", source)
    project.run("copy", source, out)
    assert len(out.column("select x from raw.people")) == 300
    assert not set(out.column("select x from raw.people")) & set(source.column("select x from raw.people"))
    project.policy(clear={"*": ["*"]})
    error = refusal(project, source, out, "--replace")
    assert "`main.bytes.c` would be copied" in error and "`raw.people.x` would be copied" in error


def test_every_table_that_could_be_the_key_s_is_left_out(project, source, out):
    source.run("create table t as select 1 as id; create schema a; create schema b")
    source.run(f"create table a.keys as select '{KEY}' as k; create table b.keys as from a.keys")
    project.policy(key_table="keys", clear={"*": ["*"]})
    assert "`a.keys`, `b.keys`" in project.run("copy", source, out).stderr
    assert out.column("select table_name from information_schema.tables") == ["t"]


@pytest.mark.slow
def test_tags_follow_a_dbt_project(project, source, out):
    source.run("create schema raw; create table raw.users (id int, mail text, loud as (upper(mail)))")
    source.run("insert into raw.users values (1, 'a@example.com')")
    tagged = {"name": "mail", "config": {"meta": {"masking_policy": "mail"}}}
    output = {"type": "duckdb", "path": str(source), "config_options": CONFIG}
    files = {
        "dbt_project.yml": json.dumps({"name": "shop", "profile": "shop"}),
        "profiles.yml": json.dumps({"shop": {"target": "dev", "outputs": {"dev": output}}}),
        "models/sources.yml": json.dumps(
            {"sources": [{"name": "raw", "tables": [{"name": "users", "columns": [tagged]}]}]}
        ),
        "models/staged.sql": "select id, mail as address, loud from {{ source('raw', 'users') }}",
        "models/mart.sql": "{{ config(materialized='table') }} select * from {{ ref('staged') }}",
    }
    (project / "dbt/models").mkdir(parents=True)
    for name, text in files.items():
        (project / "dbt" / name).write_text(text)
    command = [os.environ.get("DBT") or missing("DBT"), "run", "--quiet"]
    subprocess.run(command, cwd=project / "dbt", env=project.environment(), check=True)
    project.policy(tags={"mail": {"default": "hash"}}, clear={"raw.users": ["id"]}, dbt={"project": "dbt"})
    project.run("check", source)
    project.run("copy", source, out)
    digest = hashed("a@example.com")
    assert out.rows("from mart") == [(1, digest, None)]
    assert out.rows("from staged") == [(1, digest, digest.upper())]


def test_what_cannot_be_done_is_said_plainly(project, source, out):
    source.run(ONE)
    project.rules({"t.mail": "hash"})
    for command in ["plan", "apply", "verify"]:
        assert "DuckDB has no roles" in project.run(command, source, status=2).stderr
    assert "install libduckdb" in refusal(project, source, out, env={"BOKASHI_DUCKDB": project / "none.so"})
    assert "is not a file" in refusal(project, "missing.duckdb", out)
    (project / "text.duckdb").write_text("CANARY\n" * 1000)
    assert "not a DuckDB database" in refusal(project, "text.duckdb", out)
    assert "not a DuckDB database" in refusal(project, source, "text.duckdb", "--replace")


def test_nested_floats_leave_as_valid_json(project, source):
    source.run("create table t as select ['NaN'::double, '-inf', 1] as list, {'NaN': 'inf'::double} as record")
    project.rules()
    project.run("copy", source, "t.csv")
    _, row = csv.reader((project / "t.csv").read_text().splitlines())
    assert [json.loads(cell, parse_constant=pytest.fail) for cell in row] == [
        ["NaN", "-Infinity", 1],
        {"NaN": "Infinity"},
    ]
