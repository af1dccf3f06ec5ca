"""A copy holds every value and object of its source, no raw value, and arrives whole or not at all."""

import csv
import gzip
import itertools
import json
import random
import threading

import pytest
from mysql_server import run
from support import hashed

MAIL = "hanako@planted.jp"
ODD = r"""
create table odd (id bigint unsigned auto_increment primary key, big bigint unsigned, f float, d double, n decimal(65,30),
  z int(5) zerofill, b1 bit(1), b64 bit(64), y year, day date, at datetime(6), ts timestamp(3) null, span time(2),
  e enum('1','a''b','c\\d','男'), s set('x','y'), j json, g geometry, bin binary(3), lob blob,
  sj varchar(9) character set cp932, euc varchar(9) character set ujis, sjis text character set sjis,
  l1 char(4) character set latin1, txt text, hidden int invisible, `a ``?:'b` int, twice int as (z * 2) stored,
  key by_day (day desc, txt(3)), fulltext key words (txt), constraint sane check (z < 99999)) comment 'it''s \\ odd';
insert into odd (id, big, f, d, n, z, b1, b64, y, day, at, ts, span, e, s, j, g, bin, lob, sj, euc, sjis, l1, txt, hidden) values
  (0, 18446744073709551615, 16777216, 0.1e0 + 0.2e0, 12345678901234567890123456789012345.000000000000000000000000000001, 42, 1,
   18446744073709551615, 0, '0000-00-00', '1988-04-00 01:02:03.5', '0000-00-00', '-838:59:59', '1', 'x,y', '{"a": [1, "𠮷"]}',
   st_geomfromtext('point(1 2)'), x'ff00', x'5c27000d0a1aff', x'ed40fa5c5c', x'a4a2f5a1', x'815f5cf040', x'e981', '𠮷\\ ''\r\n\0 ', 7),
  (5, 1, 3.4028234e38, 5e-324, -1, 0, 0, 5, 2155, '2023-02-31', '9999-12-31 23:59:59.999999', '2024-03-10 02:30:00.25', '01:02:03',
   'c\\d', '', 'null', null, '', '', '髙橋', '', 'ソ表', '', '', null),
  (6, null, 1.2345678, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null);
alter table odd auto_increment = 100;
create table plain (n int, unique key (n)) engine = MyISAM; insert into plain values (1), (null), (null);
create table parts (n int primary key) partition by range (n) (partition low values less than (5), partition high values less than maxvalue);
insert into parts values (1), (9);
create table many (id int primary key, odd_id bigint unsigned, code char(8), unique key (code), constraint to_odd foreign key (odd_id) references odd (id) on delete cascade);
insert into many with recursive n (i) as (select 0 union all select i + 1 from n where i < 79) select a.i * 80 + b.i, 5, a.i * 80 + b.i from n a, n b;
analyze table many"""
SHOP = f"""
create table users (id int unsigned auto_increment primary key, mail varchar(80) not null default '{MAIL}' comment 'such as {MAIL}',
  born date not null default '0000-00-00', boss enum('Priya Okonkwo', 'Will Young'), unique key (mail)) auto_increment = 7654321;
create table log (id int auto_increment primary key, user_id int unsigned, foreign key (user_id) references users (id));
create table years (born date) partition by range columns (born) (partition old values less than ('1988-04-12'), partition new values less than (maxvalue));
insert into users values (1, '{MAIL}', '1988-04-12', 'Priya Okonkwo'), (2, 'Taro@planted.jp', '1975-00-00', null);
create function domain_of(address text) returns text deterministic return substring_index(address, "@", -1);
create view b_staff as select id, mail from shop.users where mail = '{MAIL}';
create view a_domains as select shop.domain_of(mail) as name from b_staff;
create view spy as select * from other.secrets;
create view on_spy as select * from spy;
create trigger second after insert on shop.users for each row insert into shop.log (user_id) values (new.id);
create trigger first after insert on users for each row precedes second set @seen = 'a;;b';
create trigger outward after delete on users for each row insert into other.secrets values (old.mail);
create procedure wipe() begin
  # Ask {MAIL}
  delete from `shop`.`log`; update shop.users as shop set shop.born = '2000-01-01' where shop.mail <> "{MAIL}";
  set @q = 'delete from shop.years'; prepare q from @q; execute q;
end"""
SHOP_RULES = {
    "users.mail": "hash",
    "users.id": "permute",
    "log.user_id": "permute",
    "users.born": {"truncate": "year"},
    "years.born": {"truncate": "year"},
    "users.boss": "redact",
}


def copied(project, source, route):
    """The copy, and what the command said."""
    if route == "database":
        copy = source.server.new_name()
        return copy, project.run("copy", source, copy).stderr
    said = project.run("copy", source, "out.sql.gz").stderr
    project.run("verify", "out.sql.gz", "--source", source)
    return source.server.restore(gzip.decompress((project / "out.sql.gz").read_bytes())), said


@pytest.mark.parametrize("route", ["database", "dump"])
def test_every_value_and_key_arrives_as_it_is(project, mysql, route):
    source = mysql.create(ODD)
    project.rules()
    found = copied(project, source, route)[0].dump()
    del found["bokashi_copy"], found["rows of bokashi_copy"]
    for name, expected in source.dump().items():
        if isinstance(expected, str):
            found[name] = found[name].replace(" COMMENT='[bokashi copy]'", "").replace(" [bokashi copy]", "")
            # MySQL spells out a character set where it was given one.
            found[name], expected = (it.replace("CHARACTER SET utf8mb4 ", "") for it in (found[name], expected))
        assert found.pop(name) == expected
    assert not found


@pytest.mark.parametrize("route", ["database", "dump"])
def test_the_structure_has_no_raw_value_and_no_way_back(project, mysql, route):
    other = mysql.create("create table secrets (mail text)", "other")
    source = mysql.create(SHOP, "shop")
    source.rows("insert into years values ('1988-04-12')")
    before = source.dump()
    project.rules(SHOP_RULES)
    copy, said = copied(project, source, route)
    assert all(it in said for it in ["view spy", "view on_spy", "trigger outward", "partitions of years", "users.boss"])
    text = str(copy.dump())
    assert not any(it in text for it in ["planted", "Okonkwo", "1988-04-12", "7654321", "other"])
    assert sorted(copy.rows("select mail, cast(born as char), boss from users")) == sorted(
        [(hashed(MAIL), "1988-01-01", "***MASKED***"), (hashed("Taro@planted.jp"), "0000-00-00", None)]
    )
    assert copy.values("select name from a_domains") == [hashed(MAIL)]
    assert "masked again" not in project.run("copy", copy, mysql.new_name()).stderr
    copy.rows("set sql_mode = ''; insert into users (mail) values ('new')")
    assert copy.values("select count(*) from log") == [1]
    order = (
        "select trigger_name from information_schema.triggers where trigger_schema = database() order by action_order"
    )
    assert copy.values(order) == ["first", "second"]
    rights = "select security_type from information_schema.{0}s where {1}_schema = database()"
    assert copy.values(f"{rights.format('view', 'table')} union {rights.format('routine', 'routine')}") == ["INVOKER"]
    project.run("verify", copy, "--source", source)
    project.run("copy", source, copy, "--replace")
    copy.rows(f"update users set mail = '{MAIL}' limit 1")
    assert "masked again" in project.run("copy", copy, mysql.new_name()).stderr
    copy.rows("call wipe()")
    assert copy.values("select count(*) from years") == [0]
    assert source.dump() == before and not other.rows("select * from secrets")


def test_a_failure_leaves_the_destination_as_it_was(project, mysql):
    source = mysql.create("""create table t (id int primary key, name varchar(40) character set latin1, code char(2) unique);
        insert into t values (1, 'Priya Okonkwo', 'zq'); create view v as select id from t;
        create trigger stamp before insert on t for each row set @x = 1""")
    copy = mysql.new_name()
    (project / "good.sql").write_text(
        f"insert into {copy.name}.t (id) values (2);\nDELIMITER //\ncreate procedure p() begin do 1; end//\n"
    )
    (project / "bad.sql").write_text("insert into t (id) values (3); insert into t (id, code) values (4, 'zq');")
    copies = {name: {"from": str(source), "to": str(copy), "after": [f"{name}.sql"]} for name in ["good", "bad"]}
    project.rules({"t.name": "hash"}, copies=copies)
    project.run("copy", "good")
    project.run("copy", "good", "--replace")
    assert copy.values("select id from v order by id") == [1, 2]
    before, databases = copy.dump(), mysql.databases()

    def refusal(*arguments):
        error = project.run("copy", *arguments, "--replace", status=2).stderr
        assert (copy.dump(), mysql.databases()) == (before, databases) and "zq" not in error
        return error

    assert "bad.sql" in refusal("bad")
    assert "source itself" in refusal(copy, str(copy).replace("127.0.0.1", "localhost"), "--destroy", copy.name)
    project.rules({"t.name": {"fake": "ja.name"}})
    assert "character set" in refusal(source, copy)
    project.rules({"t.name": "hash"})
    # The name of a constraint is the database's, so only the RENAME finds this one, when the views have gone already.
    source.rows("create table u (id int, constraint taken foreign key (id) references t (id))")
    copy.rows("create table mine (id int primary key, up int, constraint taken foreign key (up) references mine (id))")
    before = copy.dump()
    refusal(source, copy)
    copy.rows("drop table mine; create table mine (id int, foreign key (id) references t (id))")
    before = copy.dump()
    assert "mine" in refusal(source, copy)
    copy.rows("drop table mine, t; create table t (id int)")
    before = copy.dump()
    assert "no copy wrote" in refusal(source, copy)


def test_collations_that_would_part_or_merge_keys(project, mysql):
    source = mysql.create("""create table a (k varchar(40) primary key); insert into a values ('ann');
        create table b (k varchar(40), foreign key (k) references a (k)); insert into b values ('Ann')""")
    project.rules({"a.k": "hash", "b.k": "hash"})
    assert "only by its collation" in project.refusal(source)
    project.rules({"a.k": {"hash": {"fold": True}}, "b.k": {"hash": {"fold": True}}})
    assert project.copy(source).values("select count(*) from a join b using (k)") == [1]
    # Scrambled, some will differ only as は and ば do.
    words = ",".join(f"('{a}{b}')" for a, b in itertools.product("あいうかきくさしすたちつはひふへほまみむ", repeat=2))
    source = mysql.create(
        f"create table a (k char(2) collate utf8mb4_unicode_ci primary key); insert into a values {words}"
    )
    project.rules({"a.k": "scramble"})
    assert "two rows are equal in the key" in project.refusal(source)
    assert "two rows are equal in the key" in project.run("copy", source, "out.sql", status=2).stderr
    source.rows("alter table a modify k char(2) collate utf8mb4_bin")
    assert copied(project, source, "dump")[0].values("select count(*) from a") == [400]


def test_tables_are_read_at_one_moment(project, mysql):
    source = mysql.create("create table a (n int); create table b (n int); create table c (n int) engine = MyISAM")
    project.rules()
    is_done = threading.Event()

    def write():
        with source.connect() as connection:
            while not is_done.is_set():
                run(
                    connection,
                    "begin; insert into a values (1); insert into b values (1); commit; insert into c values (1)",
                )

    writer = threading.Thread(target=write)
    writer.start()
    try:
        copy = project.copy(source)
    finally:
        is_done.set()
        writer.join()
    a, b, c = (copy.values(f"select count(*) from {it}")[0] for it in "abc")
    assert a == b > 0 and a - c in (0, 1)


def test_other_engines_get_every_digit(project, mysql):
    source = mysql.create(ODD)
    project.rules()
    assert "`?`" in project.run("copy", source, "out", "--format", "csv", status=2).stderr
    source.rows("update odd set euc = 'あ', sjis = 'ソ'")
    project.run("copy", source, "out", "--format", "parquet")
    project.run("copy", source, "text", "--format", "csv")
    first, second, third = csv.DictReader((project / f"text/{source.name}.odd.csv").open(newline=""))
    names = ["big", "f", "d", "z", "b1", "b64", "y", "day", "ts", "span", "bin", "hidden"]
    assert " ".join(first[it] for it in names) == (
        r"18446744073709551615 16777216 0.30000000000000004 42 true 18446744073709551615 0 0000-00-00 0000-00-00 00:00:00 -838:59:59 \xff0000 7"
    )
    assert (second["sj"], second["ts"], third["f"]) == ("髙橋", "2024-03-10 02:30:00.25+00", "1.2345678")


def test_rows_alone_and_random_texts(project, mysql):
    tables = "create table t (id int primary key, txt text, lob blob, ts timestamp null, b bit(9)); create table u (id int, foreign key (id) references t (id))"
    source, copy, draw = mysql.create(tables), mysql.create(tables), random.Random(1)
    texts = ["".join(draw.choices("\\'\"`?:\n\r\0\x1a%_,();xN𠮷あ ", k=draw.randrange(9))) for _ in range(300)]
    rows = [
        f"({n}, x'{it.encode().hex()}', x'{draw.randbytes(n % 5).hex()}', '2020-01-01', {n})"
        for n, it in enumerate(texts)
    ]
    source.rows(f"insert into t values {','.join(rows)}; insert into u values (1)")
    project.rules()
    project.run("copy", source, copy, "--rows-only")
    assert copy.dump() == source.dump()
    assert copied(project, source, "dump")[0].dump()["rows of t"] == source.dump()["rows of t"]
    assert "--destroy" in project.run("copy", source, copy, "--rows-only", status=2).stderr
    project.rules(copy={"subset": {"t": "id > 1"}})
    project.run("copy", source, copy, "--rows-only", "--only", "t", "--replace", "--destroy", copy.name, status=2)
    assert copy.dump() == source.dump()


def test_from_made_up_people_to_a_proved_copy(project, mysql):
    source = mysql.new_name()
    project.run("fake", "--out", source, "--rows", "300", "--table", "people")
    assert "exists" in project.run("fake", "--out", source, "--table", "people", status=2).stderr
    project.run("init", source)
    project.run("check", source)
    copy = project.copy(source)
    project.run("verify", copy, "--source", source)
    project.run("check", copy)
    assert copy.values("select count(*) from people") == [300]
    assert not set(copy.values("select mail from people")) & set(source.values("select mail from people"))


def test_the_masks_give_the_same_bytes(project, mysql):
    database = mysql.create()
    report = json.loads(project.run("conform", database, "--json", status=None).stdout)
    assert (report["differences"], report["errors"]) == ([], []) and report["results"] > 2400
    assert {it["type"] for it in report["not_checked"]} == {"text", "timestamptz", "text[]", "integer[]", "date[]"}
    sql = project.run("conform", "--dialect", "mysql", "--sql", "--type", "date", "--type", "char(6)").stdout
    assert database.rows(sql)[0][0].startswith("OK: all")
