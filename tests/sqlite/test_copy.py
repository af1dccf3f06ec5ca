"""SQLite files, as Python's own SQLite sees them."""

import json
import sqlite3

import pytest
from sqlite_file import SqliteFile
from support import hashed, module

MAIL, NAME = "hanako@example.jp", "Okonkwo"
APPLICATION = f"""
    pragma page_size = 8192; pragma user_version = 7; pragma journal_mode = wal;
    create table users (
        id integer primary key autoincrement, mail text not null unique on conflict ignore, name text,
        domain text generated always as (substr(mail, instr(mail, '@'))) stored, plan text check (plan in ('free', 'paid')));
    create table posts (id integer primary key, user_id references users, body text) ;
    create table tags (post_id int, tag text, primary key (post_id, tag)) without rowid, strict;
    create table audit (what text);
    create index by_name on users (lower(name)) where name is not null;
    create view paid as select id, mail from users where plan = 'paid';
    create virtual table people using fts5(mail, name, content = 'users', content_rowid = 'id');
    create virtual table notes using fts5(note);
    create virtual table older using fts4(content="users", name);
    create virtual table words using fts5vocab(notes, row);
    create virtual table areas using rtree(id, west, east);
    create trigger noted after insert on users begin
        insert into audit values ('added'); insert into people (rowid, mail, name) values (new.id, new.mail, new.name); end;
    insert into users (mail, name, plan) values ('{MAIL}', '{NAME}', 'paid'), ('taro@example.com', 'Taro', 'free'), ('gone@example.com', 'Gone', 'free');
    delete from users where id = 3;
    insert into posts values (1, 1, 'hello'); insert into tags values (1, 'news'); insert into areas values (1, 2, 3);
    insert into notes (rowid, note) values (5, 'call {NAME}'); insert into older (older) values ('rebuild');
    analyze"""


def copied(project, sql, rules, *options, **keys):
    source, copy = SqliteFile(project / "app.db", sql), SqliteFile(project / "dev.sqlite3")
    project.rules(rules, **keys)
    return source, copy, project.run("copy", source, copy, *options).stderr


def test_an_application_keeps_its_structure_and_no_raw_byte(project):
    source, copy, _ = copied(
        project, APPLICATION, {"users.mail": "hash", "users.name": "redact", "notes.note": "redact"}
    )
    assert copy.schema() == source.schema()
    assert not [
        it for it in [b"hanako", b"example", NAME.encode(), NAME.lower().encode()] if it in copy.path.read_bytes()
    ]
    assert [copy.column(f"pragma {it}") for it in ["integrity_check", "page_size", "user_version", "journal_mode"]] == [
        ["ok"],
        [8192],
        [7],
        ["wal"],
    ]
    assert copy.rows("select * from paid") == [(1, hashed(MAIL))]
    assert copy.column(f"select rowid from people where people match '{hashed(MAIL)}'") == [1]
    assert copy.column("select rowid from notes") == [5] and copy.rows("select * from areas") == [(1, 2, 3)]
    assert copy.column("select count(*) from audit") == [3]
    copy.run("insert into users (mail) values ('new')")
    assert copy.column("select max(id) from users") == copy.column("select count(*) from audit") == [4]


def test_rows_in_the_write_ahead_log_are_copied_and_an_open_copy_is_not_replaced(project):
    source, copy, _ = copied(project, "pragma journal_mode = wal; create table t (n)", {})
    with source.connect() as writer:
        writer.execute("insert into t values (1)")
        with copy.connect() as application:
            application.execute("select * from t")
            assert "close the program" in project.run("copy", source, copy, "--replace", status=2).stderr
        project.run("copy", source, copy, "--replace")
    assert copy.rows("select * from t") == [(1,)]


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_clear_values_keep_their_kinds(project, encoding):
    values = "(1), (1.5), ('007'), (x'00ff'), (null), (''), (9e999), (-9223372036854775808), ('a' || char(0) || '山')"
    values += ", (cast(x'82a0' as text))" * (encoding == "UTF-8")
    source, copy, _ = copied(
        project, f"pragma encoding = '{encoding}'; create table t (v); insert into t values {values}", {}
    )
    query = "select typeof(v), hex(v) from t"
    assert copy.rows(query) == source.rows(query) and copy.column("pragma encoding") == [encoding]


def test_masked_values_keep_their_kinds_and_spellings(project):
    _, copy, _ = copied(
        project,
        """create table t (n, at datetime, day text, mail text collate nocase);
        insert into t values (12345, '2024-05-06T07:08:09Z', '2024-05-06', 'Ann@Example.com'), (null, '2024-05-06 07:08:09', null, null)""",
        {"t.n": "permute", "t.at": {"truncate": "month"}, "t.day": {"truncate": "year"}, "t.mail": "hash"},
    )
    assert copy.rows("select typeof(n), n <> 12345, at, day, mail from t") == [
        ("integer", 1, "2024-05-01T00:00:00Z", "2024-01-01", hashed("ann@example.com")),
        ("null", None, "2024-05-01 00:00:00", None, None),
    ]


def test_masked_dates_keep_an_application_s_spelling(project):
    values = (
        "('1990/04/05'), (19900405), ('1990年04月05日'), (639316800), (639316800000), (julianday('1990-04-05 01:00'))"
    )
    _, copy, _ = copied(
        project, f"create table t (at datetime); insert into t values {values}", {"t.at": {"truncate": "year"}}
    )
    assert copy.column("select at from t") == [
        "1990/01/01",
        19900101,
        "1990年01月01日",
        631152000,
        631152000000,
        2447892.5,
    ]


def test_hidden_numbers_and_search_settings_stay(project):
    source, copy, _ = copied(
        project,
        """create table notes_content (body text); insert into notes_content (rowid, body) values (7, 'hello');
        create virtual table notes using fts5(body, content = 'notes_content');
        insert into notes (notes, rank) values ('rank', 'bm25(10.0)');
        create virtual table words using fts4(word, languageid="lid"); insert into words (word, lid) values ('hej', 3)""",
        {},
    )
    for query in ["select rowid, * from notes_content", "select * from notes_config", "select word, lid from words"]:
        assert copy.rows(query) == source.rows(query)
    assert copy.column("select rowid from notes('hello')") == [7]


def test_digests_stay_text_and_still_join(project):
    _, copy, _ = copied(
        project,
        """create table parents (code string(9) collate rtrim primary key); create table children (code text references parents);
        with n(i) as (select 1 union all select i + 1 from n where i < 500) insert into parents select 'c' || i from n;
        insert into children values ('c1  ')""",
        {"parents.code": {"hash": {"length": 8}}},
    )
    assert copy.column("select distinct typeof(code) from parents") == ["text"]
    assert copy.rows("pragma foreign_key_check") == []


def test_a_table_that_needs_its_application_s_collation_is_refused_by_a_dry_run(project):
    with SqliteFile(project / "app.db").connect() as connection:
        connection.create_collation("LOCALIZED", lambda one, other: 0)
        connection.execute("create table t (word text collate LOCALIZED)")
    project.rules()
    assert "no such collation" in project.run("copy", "app.db", "dev.db", "--dry-run", status=2).stderr


def test_raw_values_that_triggers_insert_and_views_test_are_replaced(project):
    _, copy, _ = copied(
        project,
        f"""create table users (name text, card integer, secret blob); create table log (n);
        insert into users values ('{NAME}', 4417123, x'c0ffee1234');
        create trigger seeded after insert on log begin insert into users values ('{NAME}', 4417123, null); end;
        create view one as select sum(name = "{NAME}") as "{NAME}" from users where card is not 4417123 or secret = x'C0FFEE1234'""",
        {"users.name": "redact", "users.card": "permute", "users.secret": "nullify"},
    )
    assert not [it for it in [NAME.lower(), "4417123", "c0ffee"] if it in str(copy.schema()).lower()]
    assert len(copy.rows("select * from one")) == 1


def test_raw_values_in_statements_are_replaced_however_they_are_quoted(project):
    _, copy, warnings = copied(
        project,
        f"""create table `the users` ([e mail] text default "{MAIL}" check ([e mail] like '%@%'), -- such as {MAIL}
            name text default {NAME}, zip text check (length(zip) = 7), n int check (n > 0));
        insert into `the users` values ('{MAIL}', '{NAME}', '1500001', 1);
        create view boss as select n as "The Number" from `the users` where `e mail` = "{MAIL}" order by "The Number";
        create index own on `the users` (n) where name = '{NAME}';
        create trigger kept before delete on `the users` when old.[e mail] = '{MAIL}' begin select raise(abort, 'no'); end""",
        {"the users.e mail": "hash", "the users.name": "redact", "the users.zip": "hash"},
    )
    assert MAIL.encode() not in copy.path.read_bytes() and NAME.encode() not in copy.path.read_bytes()
    assert "CHECKs" in warnings and copy.column("pragma integrity_check") == ["ok"]
    assert copy.column("select * from boss") == [1]
    for statement in ["delete from `the users`", "update `the users` set n = 0"]:
        with pytest.raises(sqlite3.IntegrityError):
            copy.run(statement)


def test_what_only_an_extension_can_read_is_left_out_with_its_own_tables(project):
    sql = f"""create table t (n); create table vectors_chunks (text); insert into vectors_chunks values ('{NAME}');
        pragma writable_schema = on;
        insert into sqlite_schema values ('table', 'vectors', 'vectors', 0, 'CREATE VIRTUAL TABLE vectors USING vec0(v)')"""
    _, copy, warnings = copied(project, sql, {})
    assert "vectors_chunks" in warnings and list(copy.schema()) == ["t"]


def test_only_and_empty_keep_references_whole(project):
    source = SqliteFile(
        project / "app.db",
        """create table users (id integer primary key); create table posts (user_id references users, n int);
        create table likes (user_id not null references users); create table log (n int);
        insert into users values (1); insert into posts values (1, 2); insert into likes values (1); insert into log values (1), (2)""",
    )
    project.rules(copy={"subset": {"log": "n > 1"}})
    assert "--only main.users" in project.run("copy", source, "dev.db", "--only", "likes", status=2).stderr
    project.run("copy", source, "dev.db", "--only", "posts", "--only", "log")
    copy = SqliteFile(project / "dev.db")
    assert [copy.rows(f"select * from {it}") for it in ["users", "posts", "log"]] == [[], [(None, 2)], [(2,)]]


def test_a_column_keeps_its_type_elsewhere_only_if_every_value_has_it(project, postgres):
    source = SqliteFile(
        project / "app.db",
        """create table parents (id integer primary key);
        create table t (n integer, mixed integer, ok boolean, day date, at datetime, zoned datetime, epoch datetime,
            yen decimal(5, 2), fine decimal(5, 2), data blob, doc json, lost int references parents, bytes, word text);
        insert into t values (1, 'n/a', 1, '2024-02-29', '2024-02-29 01:02:03.5', '2024-02-29T01:02:03+09:00', 1700000000,
            1.25, 1.125, x'00ff', '{"a": 1}', 9, x'01', 'a'); insert into t (word) values (x'02')""",
    )
    project.rules()
    destination = postgres.new_name()
    warnings = project.run("copy", source, destination).stderr
    assert all(f"t.{it} (" in warnings for it in ["mixed", "epoch", "fine", "word"]) and "t(lost)" in warnings
    assert destination.values("select t::text from main.t where n = 1") == [
        r'(1,n/a,t,2024-02-29,"2024-02-29 01:02:03.5","2024-02-28 16:02:03+00",1700000000,1.25,1.125,"\\x00ff","{""a"": 1}",9,"\\x01",a)'
    ]
    source.run("update t set mixed = cast(x'82a0' as text)")
    assert "not UTF-8" in project.run("copy", source, "out", status=2).stderr


def test_other_engines_values_arrive_whole(project, postgres):
    source = postgres.create("""create table t (ok boolean, big numeric(20, 2), f float8, data bytea, at timestamptz, tags int[], doc json);
        insert into t values (true, 123456789012345678.91, 'NaN', '\\x00ff', '2024-01-02 03:04:05+00', '{1,NULL}', '1.0');
        create schema sales; create table sales.t (n int)""")
    project.rules()
    assert "public.t.big" in project.run("copy", source, "dev.db").stderr
    copy = SqliteFile(project / "dev.db")
    assert copy.rows("select * from t") == [
        (1, "123456789012345678.91", "NaN", b"\0\xff", "2024-01-02 03:04:05+00:00", "[1,null]", "1.0")
    ]
    assert copy.rows("select * from sales_t") == []


def test_a_changed_copy_is_masked_again(project):
    _, copy, _ = copied(project, f"create table t (mail text); insert into t values ('{MAIL}')", {"t.mail": "hash"})
    copy.run(f"insert into t values ('{MAIL}')")
    assert "masked again" in project.run("copy", copy, "third.db").stderr
    assert MAIL.encode() not in (project / "third.db").read_bytes()


def test_fake_init_scan_check_and_copy(project):
    project.run("fake", "--out", "app.sqlite", "--rows", 300, "--seed", 1)
    assert "exists" in project.run("fake", "--out", "app.sqlite", status=2).stderr
    project.run("init", "app.sqlite")
    tags = {it["column"]: it["tag"] for it in json.loads(project.run("scan", "app.sqlite", "--json").stdout)["columns"]}
    assert "clear" not in [tags[it] for it in ["name", "mail", "birth_day", "tel_number", "address"]]
    project.run("check", "app.sqlite")
    project.run("copy", "app.sqlite", "dev.sqlite")
    raw, masked = (
        set(SqliteFile(project / it).column("select mail from user_info")) for it in ["app.sqlite", "dev.sqlite"]
    )
    assert len(masked) == len(raw) > 250 and not raw & masked
    assert "has no roles" in project.run("plan", "app.sqlite", status=2).stderr


def test_other_things_named_db(project):
    project.rules()
    module("duckdb").connect(project / "duck.db").execute("create table t (n int)").close()
    assert ".duckdb" in project.run("copy", "duck.db", "out", status=2).stderr
    SqliteFile(project / "app.db", "create table t (n int)")
    assert "not a SQLite database" in project.run("copy", "app.db", "duck.db", "--replace", status=2).stderr
    assert "the source itself" in project.run("copy", "app.db", "./app.db", "--replace", status=2).stderr
    (project / "sales.db").mkdir()
    (project / "sales.db/t.csv").write_text("id,total\n1,2\n")
    project.run("copy", "sales.db", "copy.db/")
    assert (project / "copy.db/t.csv").read_text() == "id,total\n1,2\n"
