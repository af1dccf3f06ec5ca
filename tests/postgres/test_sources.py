"""What `pg_dump | psql` copies with the same rights, connections and server."""

import subprocess

import postgres_server
import pytest
from postgres_server import Database
from support import hashed

pytestmark = pytest.mark.every_version
SHOP = """
    create table users(id serial primary key, mail text unique); insert into users(mail) values ('a@x'), ('b@x');
    create table orders(id int primary key, buyer int references users); insert into orders values (1, 2);
    create index on orders(buyer); create function one() returns int return 1; create view v as table users;"""
MASKED = [hashed("a@x"), hashed("b@x")]


@pytest.fixture(autouse=True)
def policy(project):
    project.rules({"*.mail": "hash"})


def mails(database):
    return database.used_by("postgres").values("select mail from public.users order by id")


def in_bytes(database, sql):
    """Runs it with no conversion of its text."""
    command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", f"{database}?client_encoding=SQL_ASCII"]
    return subprocess.run(command, input=sql, check=True, capture_output=True).stdout


def test_a_standby(project, postgres_programs):
    with postgres_server.running() as primary:
        shop = primary.create(f"{SHOP} create unlogged table cache(id serial); insert into cache default values")
        with postgres_server.running(standby_of=primary) as standby:
            source, copy = Database(standby, shop.name), primary.new_name()
            project.rules({"*.mail": "hash"}, copy={"subset": {"users": "id > 0"}})
            assert "the unlogged table public.cache" in project.run("copy", source, copy).stderr
            assert mails(copy) == MASKED and copy.dump("--schema-only") == shop.dump("--schema-only")
            project.run("copy", source, "files")
            project.run("scan", source, status=0)
            error = project.run("copy", source, shop, "--replace", "--destroy", shop.name, status=2).stderr
            assert "a standby of the destination" in error
            assert "read-only" in project.run("copy", copy, source, "--dry-run", status=2).stderr


def test_a_reader_with_one_connection(project, postgres):
    project.rules({"users.mail": "hash"}, copy={"subset": {"users": "id > 0"}})
    shop = postgres.create(SHOP)
    source = shop.used_by(postgres.role("connection limit 1 in role pg_read_all_data"))
    copy = project.copy(source)
    assert mails(copy) == MASKED and copy.dump("--schema-only") == shop.dump("--schema-only")
    project.run("copy", source, "files")
    project.run("scan", source)


@pytest.mark.parametrize(("limit", "is_reader_too"), [(1, False), (2, False), (2, True), (3, True), (4, True)])
def test_a_writer_with_few_connections(project, postgres, limit, is_reader_too):
    role = postgres.role(f"createdb connection limit {limit} in role pg_read_all_data")
    source, copy = postgres.create(SHOP).used_by(role if is_reader_too else "postgres"), postgres.new_name()
    for _ in range(2):
        project.run("copy", source, copy.used_by(role), "--replace")
        assert mails(copy) == MASKED
    assert not [name for name in postgres.databases() if name.startswith("bokashi_")]


@pytest.mark.parametrize(
    ("encoding", "odd", "known", "spelt"),
    [
        ("SQL_ASCII", b"Orl\xe9ans \x95\\ \xf4\x8f\xbc\x80", "山é".encode(), "山é"),
        ("LATIN1", b"Orl\xe9ans", b"\xe9\xdf", "éß"),
        ("WIN1252", b"\x81", b"\x80\xe9", "€é"),
        # A user-defined character and the second code of a sign; then one character of each plane.
        ("EUC_JP", b"\xf5\xa1\xad\xf0", b"\xbb\xb3\x8e\xb1\x8f\xb0\xa1", "山ｱ丂"),
    ],
)
def test_other_encodings_keep_their_bytes(project, postgres, encoding, odd, known, spelt):
    source = postgres.create(options=f"encoding '{encoding}' template template0")
    sql = b"""create type town as enum ('ODD'); create table t(mail text, part text, note text default 'ODD', town town);
        comment on table t is 'ODD'; create table "KNOWN"(mail text); insert into "KNOWN" values ('ODD too');
        insert into t values ('KNOWN', 'KNOWN and more', 'ODD', 'ODD')"""
    in_bytes(source, sql.replace(b"ODD", odd).replace(b"KNOWN", known))
    project.rules({"*.mail": "hash", "t.part": {"partial": {"first": len(spelt)}}})
    copy = project.copy(source)
    expected = [hashed(spelt).encode(), known + b"****", odd, odd, odd]
    assert in_bytes(copy, b"select *, obj_description(tableoid) from t") == b"|".join(expected) + b"\n"
    project.run("scan", source)
    project.run("copy", source, "known.csv", "--only", spelt)

    in_utf8 = postgres.create()
    outcomes = [project.run("copy", source, to, status=None) for to in ["files", in_utf8]]
    if encoding == "LATIN1":
        assert in_utf8.values("select note from t") == ["Orléans"] and outcomes[0].returncode == 0
    else:
        assert "`note` holds bytes of" in outcomes[0].stderr and "copy to a new database" in outcomes[1].stderr
        assert [it.returncode for it in outcomes] == [2, 2]


def test_bytes_of_no_known_encoding_can_be_converted_by_a_mask(project, postgres):
    source = postgres.create(options="encoding 'SQL_ASCII' template template0")
    in_bytes(source, b"create table t(town text); insert into t values ('Orl\xe9ans')")
    sql = "convert_from(convert(convert_to(val, 'SQL_ASCII'), 'LATIN1', 'UTF8'), 'SQL_ASCII')"
    project.rules({"t.town": {"sql": sql}})
    project.run("copy", source, "t.csv")
    assert (project / "t.csv").read_text() == "town\nOrléans\n"


def test_icu_and_keys_that_ignore_case(project, postgres):
    source = postgres.create(
        """create collation loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
        create table users(id int, mail text collate loose primary key);
        create table profiles(mail text collate loose primary key references users);
        create table posts(mail text collate loose references profiles);
        insert into users values (1, 'a@x'), (2, 'b@x'); insert into profiles values ('A@x'), ('B@x');
        insert into posts values ('á@X'), ('b@x'), (null)""",
        options="locale_provider icu icu_locale 'sv' template template0",
    )
    project.rules({"*.mail": "hash"}, copy={"subset": {"users": "id = 1"}})
    copy = project.copy(source)
    assert copy.values("table posts") == [hashed("a@x"), None]
    assert copy.values("select 'z' < 'ä'") == [True]
    project.run("scan", source)


HOSTILE = {
    "default_transaction_read_only": "on",
    "default_transaction_isolation": "serializable",
    "statement_timeout": "200",
    "idle_in_transaction_session_timeout": "20",
    "lock_timeout": "1",
    "datestyle": "'SQL, DMY'",
    "intervalstyle": "sql_standard",
    "timezone": "'Asia/Tokyo'",
    "standard_conforming_strings": "off",
    "search_path": "''",
    "bytea_output": "escape",
    "extra_float_digits": "-9",
    "xmloption": "document",
    "array_nulls": "off",
    "quote_all_identifiers": "on",
    "transform_null_equals": "on",
    "client_encoding": "latin1",
}


@pytest.mark.parametrize("holder", ["database", "role"])
def test_settings_of_the_source(project, postgres, holder):
    source = postgres.create(rf"""{SHOP}
        create table t(d date, i interval, b bytea, f float8, x xml, a text[], s text default 'a\b', acl aclitem,
            at timestamptz, check (at::date = d) not valid);
        set timezone = 'Asia/Tokyo';
        insert into t values ('2024-03-02', '-1 day 2 hours', '\x00ff5c', 0.1::float8 + 0.2, 'a<b/>', '{{NULL,"NULL"}}',
            '山\n', null, '2024-03-02 01:00');
        alter table t validate constraint t_check; create materialized view days as select at::date from t""")
    reader, expected = postgres.role("in role pg_read_all_data"), source.dump("--exclude-table-data=users")
    target = f"database {source.name}" if holder == "database" else f"role {reader}"
    postgres.rows(";".join(f"alter {target} set {name} = {value}" for name, value in HOSTILE.items()))
    copy = project.copy(source.used_by(reader))
    assert "in one transaction" not in project.run("copy", source.used_by(reader), copy, "--replace").stderr
    if holder == "database":
        assert copy.rows("select current_setting('timezone'), current_setting('transaction_read_only')") == [
            ("Asia/Tokyo", "off")
        ]
    postgres.rows(f"alter database {copy.name} reset all")
    assert copy.dump("--exclude-table-data=users") == expected and mails(copy) == MASKED
    assert copy.values("select at::text from days") == ["2024-03-02"]
    project.run("copy", source.used_by(reader), "t.csv", "--only", "t")
    assert (project / "t.csv").read_text().splitlines()[1] == (
        r'2024-03-02,-1 days +02:00:00,\x00ff5c,0.30000000000000004,a<b/>,"{NULL,""NULL""}",山\n,,2024-03-01 16:00:00+00'
    )


def test_functions_that_read_other_tables(project, postgres):
    source = postgres.create("""
        create table z_kinds(kind text, label text); insert into z_kinds values ('a', 'A');
        create view kinds as table z_kinds;
        create function is_kind(text) returns bool language sql stable as 'select exists (select from kinds where kind = $1)';
        create function label(text) returns text language sql immutable as 'select label from public.z_kinds where kind = $1';
        create domain kind as text check (is_kind(value));
        create table m(kind text check (is_kind(kind)), label text generated always as (label(kind)) stored);
        insert into m select 'a' from generate_series(1, 2000);
        create function in_m(k text) returns bool language plpgsql as $$begin return exists (select from m where kind = k); end$$;
        create table b(kind text check (in_m(kind)), kinds kind[]); insert into b select 'a', '{a}' from generate_series(1, 4000);
        create function found(k text) returns bool language plpgsql
            as $$declare it bool; begin execute 'select true from z_' || 'kinds' into it; return it is true; end$$;
        create table a(kind kind check (found(kind))); insert into a select 'a' from generate_series(1, 8000);
        create unique index on z_kinds(label(kind))""")
    project.rules()
    assert project.copy(source).dump() == source.dump()


def test_what_only_a_superuser_may_create_is_named_and_left_out(project, postgres):
    source = postgres.create(f"""{SHOP}
        create function e() returns event_trigger language plpgsql as 'begin end';
        create event trigger watch on ddl_command_end execute function e(); alter event trigger watch disable;
        comment on event trigger watch is 'W'; create publication everything for all tables;
        create publication by_schema for tables in schema public; create publication few for table users;
        create extension pg_stat_statements; create extension pg_buffercache""")
    writer = postgres.role("createdb")
    for copy in [postgres.new_name(), postgres.create(options=f"owner {writer} connection limit 9")]:
        warnings = project.run("copy", source, copy.used_by(writer)).stderr
        for name in [
            "event trigger `watch`",
            "publication `everything`",
            "by_schema",
            "extension `pg_stat_statements`",
        ]:
            assert name in warnings
        assert mails(copy) == MASKED
        assert copy.rows("select pubname, tablename from pg_publication_tables") == [("few", "users")]


def test_what_would_fail_after_the_rows_is_refused_before_them(project, postgres):
    source = postgres.create(f"{SHOP} create publication p")
    copy = postgres.create("create publication p")
    start = len(postgres.log())
    error = project.run("copy", source, copy, "--replace", status=2, env={"PGOPTIONS": "-c log_statement=all"}).stderr
    assert "rename the one that the destination has" in error and "from stdin" not in postgres.log()[start:]


def test_odd_shapes(project, postgres):
    source = postgres.create("""
        create schema "a ""b"".c"; create table "a ""b"".c"."x
        -- Name: y; Type: ACL; $$ %s \\"("t" int, "child" text, "a
        b" text); create table nothing(); insert into nothing select from generate_series(1, 3);
        create table p(id int primary key); create table c(id int); insert into c values (7), (-1);
        alter table c add foreign key (id) references p not valid, add check (id > 0) not valid;
        create domain d as int; create table u(n d); insert into u values (-1); alter domain d add check (value > 0) not valid;
        create table regs(c regclass, t regtype, p regprocedure, n regnamespace, f regconfig, r regrole, v int2vector);
        insert into regs values ('p', 'd', 'lower(text)', 'public', 'english', 'postgres', '1 2');
        create materialized view z as table c; create materialized view a as table z; create unique index on a(id);
        create view grouped as select id from p group by id; create materialized view late as table grouped;
        create cast (d as text) with inout; create unlogged table fast as select 1""")
    project.rules()
    copy = project.copy(source)
    assert copy.dump() == source.dump()
    with copy.connect():
        project.run("copy", source, copy, "--replace")
    assert copy.dump() == source.dump()
    for kind in ["csv", "parquet"]:
        project.run("copy", source, kind, "--format", kind, "--only", "regs", "--only", "nothing")
        back = postgres.new_name()
        project.run("copy", kind, back)
        assert back.rows("select c, t from regs") == [("p", "d")]


def test_large_objects_go_by_their_column_s_tag(project, postgres):
    source = postgres.create("""create table docs(id int, body oid); select lo_from_bytea(0, 'loose');
        insert into docs values (1, lo_from_bytea(0, convert_to(repeat('ab', 600000), 'UTF8'))), (2, lo_from_bytea(0, ''))""")
    assert "`public.docs.body` name large objects" in project.refusal(source, "--dry-run")
    contents = "select md5(lo_get(body)) from docs order by id"
    count = "select count(*) from pg_largeobject_metadata"
    copy = project.copy(source, "--tier", "raw")
    assert copy.values(count) == [3]
    project.rules({"docs.body": "keep"})
    with copy.connect():
        assert "large objects (1)" in project.run("copy", source, copy, "--replace").stderr
    assert copy.values(contents) == source.values(contents) and copy.values(count) == [2]
    project.rules({"docs.body": "nullify"})
    assert "in one transaction" not in project.run("copy", source, copy, "--replace").stderr
    assert copy.values(count) == [0]


@pytest.mark.slow
def test_a_transaction_pool_keeps_its_settings(project, server_for_roles):
    server = server_for_roles
    shop, copy = server.create(SHOP), server.create()
    project.policy(
        tags={"mail": "hash"},
        columns={"users": {"mail": "mail"}},
        clear={"users": ["id"], "orders": ["*"]},
        loads={"people": {"files": "users.csv", "table": "public.users", "key": ["id"]}},
        roles={"bi": {"tier": "strong", "read": ["public.users"]}},
    )
    (project / "users.csv").write_text("id,mail\n3,c@example.com\n")
    state = """select array(select name from pg_settings where source = 'session' and name <> 'application_name'),
        array(select name from pg_prepared_statements), array(select objid from pg_locks where locktype = 'advisory')"""
    with postgres_server.pooling(server) as pool:
        source, destination = Database(pool, shop.name), Database(pool, copy.name)
        states = [source.rows(state), destination.rows(state)]
        for arguments in [
            ["check", source],
            ["scan", source],
            ["copy", source, "files"],
            ["copy", source, destination],
            ["copy", source, destination, "--replace"],
            ["conform", source, "--type", "uuid"],
            ["plan", source],
            ["apply", source, "--yes"],
            ["verify", source],
            ["load", "people", source],
            ["access", source],
            ["key", "fingerprint", source],
            ["fake", "--out", source, "--table", "made.people", "--rows", 3],
        ]:
            project.run(*arguments)
            assert [source.rows(state), destination.rows(state)] == states, arguments
        assert mails(copy) == MASKED
    server.empty()
