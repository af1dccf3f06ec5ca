"""A migration that gives a name to other data closes the masked views, until `apply` has looked."""

import json
import subprocess

from mysql_server import Database, run
from support import hashed, module

MAIL = "hanako@planted.jp"
TABLES = f"""create table t (id int primary key, note varchar(40), mail varchar(40)); insert into t values (1, 'tea', '{MAIL}');
  create view v as select id, note from t; create user ann@localhost"""
SWAP = "rename column note to mail, rename column mail to note"
SWAPPED_BACK = "change mail note varchar(40) after id, change note mail varchar(40) after note"
REUSE = "alter table t drop note; alter table t rename column mail to note; alter table t add mail varchar(40)"
CUT_OVER = "rename table t to old, ghost to t"
MIGRATIONS = [
    f"alter table t {SWAP}",
    "alter table t change note mail varchar(40), change mail note varchar(40)",
    "alter table t rename column note to old, rename column mail to note; alter table t add mail varchar(40)",
    REUSE.replace("(40)", "(80)"),
    f"create table ghost like t; insert into ghost select * from t; alter table ghost {SWAP}; {CUT_OVER}",
]
# Only the time of the last ALTER TABLE tells of these, and MariaDB keeps none.
TRACELESS = [
    REUSE,
    f"alter table t {SWAPPED_BACK}",
    f"create table ghost like t; insert into ghost select id, mail, note from t; {CUT_OVER}",
]
# A condition must meet no row before the guard does: its warning quotes the value, and an empty answer tells of it too.
QUERIES = [
    "execute kept",
    "select note from v",
    "select 1 from t where id = 1 and note + 0",
    "select 1 from t where id = 1 and note = 'a guess'",
    "select 1 from (select 1 as n) as one left join t on id = n and note + 0",
]


def govern(project, database, **role):
    role = {"tier": "strong", "read": ["shop.*"], "members": ["ann"], **role}
    project.rules({"t.mail": "hash"}, roles={"analyst": role})
    project.run("apply", database, "--yes")
    return Database(database.server, "shop_masked", "ann")


def is_closed(connection, query):
    try:
        run(connection, query)
    except module("pymysql").MySQLError as refusal:
        said = str([refusal, run(connection, "show warnings")])
        return MAIL not in said and ("`bokashi apply`" in said or "more than 1 row" in said)
    return False


def test_names_that_pass_to_other_data(project, mysql):
    shop = mysql.create(TABLES, "shop")
    for migration in MIGRATIONS + TRACELESS * (not mysql.is_mariadb):
        with govern(project, shop).connect() as reader:
            run(reader, "set time_zone = '-03:30', sql_mode = 'ANSI', group_concat_max_len = 4")
            run(reader, "prepare kept from 'select * from t'")
            assert run(reader, "execute kept") == [(1, "tea", hashed(MAIL))]
            shop.rows(migration)
            for query in QUERIES:
                assert is_closed(reader, query), (migration, query)
        shop.rows("drop table if exists t, old; drop view shop_masked.t;" + TABLES.partition("\n")[0])


def test_an_open_transaction_a_view_beneath_and_a_mapping_table(project, mysql):
    mapping = (
        "create table areas (login varchar(9), boss varchar(9), id int); insert into areas values ('ann', 'bo', 1)"
    )
    shop = mysql.create(f"{TABLES}; {mapping}", "shop")
    with govern(project, shop).connect() as reader:
        # Its snapshot covers MySQL's catalog too.
        run(reader, "begin; select * from areas")
        shop.rows(f"alter table t {SWAP}")
        assert is_closed(reader, "select note from t")
        run(reader, "commit")
        project.run("verify", shop, status=1)
        assert "`note` now stands" in project.run("apply", shop, "--yes", status=2).stderr
        shop.rows(f"alter table t {SWAP}")
        govern(project, shop)
        assert run(reader, "select note from v") == [("tea",)]
        shop.rows("create or replace view v as select id, mail as note from t")
        assert is_closed(reader, "select note from v")
    rows = {"shop.t": "id in (select id from shop.areas where login = current_user)"}
    with govern(project, shop, read=["shop.t"], rows=rows).connect() as reader:
        assert run(reader, "select id from t") == [(1,)]
        shop.rows("alter table areas rename column login to boss, rename column boss to login")
        assert is_closed(reader, "select id from t")


def test_a_table_without_personal_data_is_guarded_too(project, mysql):
    shop = mysql.create(f"{TABLES}; create table items (id int primary key, title text)", "shop")
    with govern(project, shop).connect() as reader:
        shop.rows(f"alter table items add mail text; insert into items values (1, 'tea', '{MAIL}')")
        shop.rows("alter table items rename column title to mail, rename column mail to title")
        assert is_closed(reader, "select 1 from (select 1 as n) as one left join items on id = n and title + 0")


def test_the_guard_fits_every_type_and_leaves_a_key_its_index(project, mysql):
    types = "bit(1) bit(9) year date datetime(3) timestamp time json point enum('a') set('x') binary(4) blob float"
    types = [*types.split(), "decimal(1, 1)", "char(1) character set ucs2", "text character set cp932", "int invisible"]
    columns = "".join(f", add c{at} {ty} null" for at, ty in enumerate(types + ["vector(3)"] * (not mysql.is_mariadb)))
    rows = ",".join(f"({n})" for n in range(2, 500))
    shop = mysql.create(f"{TABLES}; alter table t add is_same int {columns}; insert into t (id) values {rows}", "shop")
    project.rules({"t.mail": "hash"}, roles={"analyst": {"tier": "strong", "read": ["shop.*"], "members": ["ann"]}})
    project.run("key", "init", shop)
    client = [mysql.client, "--no-defaults", f"--socket={mysql.folder}/socket", "--user=root"]
    subprocess.run(client, input=project.run("plan", shop, "--sql").stdout, text=True, check=True)
    assert json.loads(project.run("plan", shop, "--json").stdout)["changes"] == []

    def rows_read(connection):
        return sum(int(count) for _, count in run(connection, "show session status like 'Handler_read%next'"))

    with Database(mysql, "shop_masked", "ann").connect() as reader:
        run(reader, "select id from t where id = 1")
        before = rows_read(reader)
        assert run(reader, "select mail from t where id = 1") == [(hashed(MAIL),)]
        assert run(reader, "show warnings") == [] and rows_read(reader) - before < 400
    functions = "select routine_name from information_schema.routines where routine_schema = 'bokashi'"
    for (name,) in mysql.rows(functions):
        mysql.rows(f"drop function bokashi.{name}")
    govern(project, shop)
    shop.rows("alter table t add more int")
    assert govern(project, shop).values("select mail from t where id = 1") == [hashed(MAIL)]
    assert len(mysql.rows(functions)) == (0 if mysql.is_mariadb else 2)
    project.run("remove", shop, "--yes")
    assert mysql.rows(functions) == []
