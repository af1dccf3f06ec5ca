"""Jobs that are killed at random moments. The place is as before or as after, and the next run succeeds.

`--kills N` sets how many times each is killed.
"""

import contextlib
import gzip
import json
import random
import shutil
import time

import pytest
from duckdb_file import DuckFile
from governed import DENIED, MAIL
from inbox import HEADER
from mysql_server import Database
from sqlite_file import SqliteFile
from support import hashed, module

ROWS = 5000


@pytest.fixture
def kills(request, project):
    """Times a whole run. Then, again and again: resets, kills a run, lets the test look, and runs to the end."""

    def kills(arguments, reset, is_needed=lambda: True, env=None):
        reset()
        started = time.monotonic()
        project.run(*arguments, env=env)
        whole, moments, left = time.monotonic() - started, random.Random(1), request.config.getoption("kills")
        while left:
            reset()
            process = project.start(*arguments, env=env)
            time.sleep(moments.uniform(0, whole))
            process.kill()
            process.communicate()
            assert process.returncode in (0, -9)
            # A run that ended first does not count, and was quicker than the one that was timed.
            left, whole = (left - 1, whole) if process.returncode else (left, whole * 0.95)
            yield "killed"
            if is_needed():
                project.run(*arguments, env=env)
            yield "done"

    return kills


def settle(server):
    """Waits until the server has noticed that its client is gone."""
    while server.rows("select 1 from pg_stat_activity where application_name in ('bokashi', 'pg_dump')"):
        time.sleep(0.005)


def settle_mysql(server):
    """The tests' own connections come through the socket, and so have no port."""
    while server.rows("select 1 from information_schema.processlist where host like '%:%'"):
        time.sleep(0.005)


def kill_copies_to_a_file(project, kills, source, name, read):
    """`read` gives all of a file's content, in a form that is the same for equal copies."""
    path, arguments = project / "dev" / name, ["copy", source, f"dev/{name}", "--replace"]
    project.rules({"*.mail": "redact"})
    project.run(*arguments)
    old = path.read_bytes()
    project.rules({"*.mail": "hash"})
    project.run(*arguments)
    whole, files = read(path), sorted(path.parent.iterdir())
    assert str(whole).count(hashed(MAIL)) == ROWS

    for moment in kills(arguments, lambda: path.write_bytes(old)):
        assert not any(MAIL.encode() in it.read_bytes() for it in path.parent.rglob("*") if it.is_file())
        assert (moment == "killed" and path.read_bytes() == old) or read(path) == whole
        assert moment == "killed" or sorted(path.parent.iterdir()) == files


ONE_TABLE = "create table a (id int primary key, mail text); insert into a values " + ",".join(
    f"({n}, '{MAIL}')" for n in range(ROWS)
)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.xlsx"])
def test_a_copy_to_json_lines_or_a_workbook(project, kills, name):
    def read(path):
        if name == "a.xlsx":
            return list(module("openpyxl").load_workbook(path).active.values)
        return gzip.decompress(path.read_bytes()) if name.endswith(".gz") else path.read_bytes()

    (project / "a.jsonl").write_text((json.dumps({"id": 1, "mail": MAIL}) + "\n") * ROWS)
    kill_copies_to_a_file(project, kills, "a.jsonl", name, read)


@pytest.mark.slow
@pytest.mark.parametrize("kind, name", [(SqliteFile, "shop.sqlite"), (DuckFile, "shop.duckdb")])
def test_a_copy_of_a_database_file(project, kills, kind, name):
    source = kind(project / name, f"{ONE_TABLE}; create view v as select * from a")
    kill_copies_to_a_file(project, kills, source, name, lambda path: kind(path).rows("select * from v order by id"))
    assert source.rows("select mail, count(*) from a group by mail") == [(MAIL, ROWS)]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["postgres", "mariadb"])
def test_a_copy_to_a_dump(project, kills, engine, request, postgres_programs):
    def read(path):
        lines = path.read_text().splitlines()
        return [line for line in lines if hashed(MAIL) in line], len(lines), lines[-1]

    kill_copies_to_a_file(project, kills, request.getfixturevalue(engine).create(ONE_TABLE), "shop.sql", read)


def test_a_copy_to_files(project, kills):
    source = "id,mail\n" + f"1,{MAIL}\n" * ROWS * 4
    masked = source.replace(MAIL, hashed(MAIL))
    (project / "in").mkdir()
    for name in "ab":
        (project / f"in/{name}.csv").write_text(source)
    project.rules({"*.mail": "hash"})

    def reset():
        shutil.rmtree(project / "dev", ignore_errors=True)
        (project / "dev/out").mkdir(parents=True)
        for name in "ab":
            (project / f"dev/out/{name}.csv").write_text("old")

    for moment in kills(["copy", "in", "dev/out", "--replace"], reset):
        everything = [path for path in (project / "dev").rglob("*") if path.is_file()]
        assert not any(MAIL.encode() in path.read_bytes() for path in everything)
        texts = {(project / f"dev/out/{name}.csv").read_text() for name in "ab"}
        assert texts in ({"old"}, {masked}) if moment == "killed" else (texts, len(everything)) == ({masked}, 3)
    assert (project / "in/a.csv").read_text() == source


@pytest.mark.slow
def test_a_copy_to_a_bucket(project, bucket, kills):
    """It may also be cut short. Then it is marked, has no old file beside a new one, and has lost no old one."""
    source = "id,mail\n" + f"1,{MAIL}\n" * ROWS
    masked = source.replace(MAIL, hashed(MAIL)).encode()
    bucket.put({f"in/{name}.csv": source for name in "ab"})
    project.rules({"*.mail": "hash"})

    def reset():
        bucket.put({f"out/{name}.csv": "old" for name in "ab"})

    for moment in kills(["copy", bucket / "in", bucket / "out", "--replace"], reset, env=bucket.environment):
        found = bucket.objects("out/")
        texts = [found.get(f"{name}.csv") for name in "ab"]
        assert not any(MAIL.encode() in data for data in found.values())
        if ".bokashi-incomplete" in found:
            assert moment == "killed" and not {b"old", masked} <= set(texts)
            assert [data for key, data in found.items() if key.endswith(".old")] == [b"old"] * 2
        else:
            assert (
                texts in ([b"old"] * 2, [masked] * 2)
                if moment == "killed"
                else (texts, len(found)) == ([masked] * 2, 3)
            )


@pytest.mark.parametrize(
    "own_objects", ["", "create schema mine; create table mine.notes ()"], ids=["swap", "in place"]
)
def test_a_copy_of_a_database(project, postgres, kills, own_objects):
    tables = (
        f"create table {name} (id int primary key, mail text);"
        f"insert into {name} select n, '{MAIL}' from generate_series(1, {ROWS}) as n;"
        for name in "ab"
    )
    source = postgres.create("".join(tables))
    project.rules({"*.mail": "hash"})
    destination = project.copy(source)
    destination.rows(own_objects or "select")
    databases = postgres.databases()
    mails = "select mail, count(*) from (table a union all table b) as both_tables group by mail"

    def reset():
        destination.rows("update a set mail = 'old'; update b set mail = 'old'")

    for moment in kills(["copy", source, destination, "--replace"], reset):
        settle(postgres)
        allowed = [hashed(MAIL), "old"] if moment == "killed" else [hashed(MAIL)]
        assert destination.rows(mails) in [[(mail, 2 * ROWS)] for mail in allowed]
        assert destination.values("select to_regclass('mine.notes') is not null") == [bool(own_objects)]
        assert moment == "killed" or postgres.databases() == databases
    assert source.rows(mails) == [(MAIL, 2 * ROWS)]


@pytest.mark.slow
def test_a_copy_of_a_mysql_database(project, mysql, kills):
    """Its tables are all old or all new. It is marked for as long as its other objects may be missing."""
    rows = ",".join(f"({n}, '{MAIL}')" for n in range(ROWS))
    tables = "".join(
        f"create table {it} (id int primary key, mail text); insert into {it} values {rows};" for it in "ab"
    )
    source = mysql.create(f"""{tables} create view v as select * from a; create procedure p() do 1;
        create trigger t before insert on a for each row call p()""")
    project.rules({"*.mail": "hash"})
    destination = project.copy(source)
    destination.rows("create table mine (n int); insert into mine values (1)")
    databases, whole = mysql.databases(), destination.dump()
    mails = "select mail, count(*) from (select * from a union all select * from b) as both_tables group by mail"

    def reset():
        destination.rows("update a set mail = 'old'; update b set mail = 'old'")

    for moment in kills(["copy", source, destination, "--replace"], reset):
        settle_mysql(mysql)
        assert destination.rows(mails) in [[(mail, 2 * ROWS)] for mail in [hashed(MAIL), "old"]]
        assert destination.values("select n from mine") == [1]
        assert set(destination.dump()) == set(whole) or "bokashi_copy_incomplete" in destination.dump()
        assert moment == "killed" or (destination.dump(), mysql.databases()) == (whole, databases)
    assert source.rows(mails) == [(MAIL, 2 * ROWS)]


def test_an_apply(shop, kills):
    """From no roles at all, so that it creates roles, the key, views and grants."""
    roles = shop.roles

    def reset():
        shop.policy["roles"] = {}
        shop.run("apply", "shop", "--yes", "--allow-widening")
        shop.policy["roles"] = roles
        shop.project.policy(**shop.policy)

    shop.apply()
    applied = [], shop.role_names()
    reset()
    bare = shop.plan(), shop.role_names()
    for moment in kills(["apply", "shop", "--yes"], reset):
        settle(shop.server)
        state = shop.plan(), shop.role_names()
        assert state == applied or (moment == "killed" and state == bare)
        if state != bare:
            assert (shop.mail("bi"), shop.mail("bi", "raw.customers")) == (hashed(MAIL), DENIED)
    assert shop.mail("postgres", "raw.customers") == MAIL


@pytest.mark.slow
def test_an_apply_on_mysql(project, mysql, kills):
    """Nothing rolls back there, so it may be half done. No step of it shows a raw value."""
    shop, ann = mysql.create(f"{ONE_TABLE}; create user ann@localhost", "shop"), Database(mysql, None, "ann")
    project.rules({"a.mail": "hash"}, roles={"bi": {"tier": "strong", "read": ["shop.*"], "members": ["ann"]}})
    accounts = mysql.accounts()

    def mails(table):
        with contextlib.suppress(module("pymysql").OperationalError, module("pymysql").ProgrammingError):
            return ann.values(f"select distinct mail from {table}")

    def reset():
        project.run("remove", shop, "--yes")
        assert (mysql.accounts(), mysql.databases()) == (accounts, {"shop", "bokashi"})

    project.run("apply", shop, "--yes")
    for moment in kills(["apply", shop, "--yes"], reset):
        settle_mysql(mysql)
        assert mails("shop.a") is None
        assert mails("shop_masked.a") in [[hashed(MAIL)], *[None, [None]] * (moment == "killed")]
        assert moment == "killed" or json.loads(project.run("plan", shop, "--json").stdout)["changes"] == []


@pytest.mark.slow
def test_an_apply_on_trino(vault, kills):
    """The rules file has the earlier mask or the new one, and always the rules that were written by hand."""
    vault.create("crm", f"create table crm.a as select varchar '{MAIL}' as mail")
    by_hand, roles = vault.rules(), {"bi": {"tier": "strong", "read": ["crm.a"], "members": ["bea"]}}

    def policy(mask):
        vault.policy(tags={"mail": mask}, columns={"crm.a": {"mail": "mail"}}, roles=roles)

    def reset():
        policy("hash")
        vault.run("apply", "--yes", "--allow-widening")
        policy("nullify")

    for moment in kills(["apply", "prd", "--yes"], reset):
        assert all(rule in vault.rules()[section] for section, rules in by_hand.items() for rule in rules)
        assert vault.rows("bea", "select mail from crm.a")[0][0] in [None, *[hashed(MAIL)] * (moment == "killed")]
        assert moment == "killed" or vault.json("plan")["changes"] == []


def test_a_load(inbox, kills):
    shop, file = inbox.shop, inbox.folder / "No.1_a.csv"
    inbox.rules["purge"] = True
    shop.apply()
    text = HEADER + f"{MAIL},a,2000-01-02,new\n" + "".join(f"u{n}@example.jp,b,2000-01-02,new\n" for n in range(ROWS))

    def reset():
        shop.owner.rows("truncate raw.customers cascade")
        shop.owner.rows(f"insert into raw.customers (id, mail, rank) values (1, '{MAIL}', 'old')")
        shop.owner.rows("select setval('raw.customers_id_seq', 1)")
        inbox.put(text)

    for moment in kills(["load", "people", inbox.operator], reset, file.exists):
        settle(shop.server)
        state = inbox.rows("select rank, count(*) from raw.customers group by rank"), file.exists()
        loaded, untouched = [("new", ROWS + 1)], [("old", 1)]
        assert state == (loaded, False) or (moment == "killed" and state in [(loaded, True), (untouched, True)])
        assert (shop.mail("bi"), shop.mail("kei", "raw.customers")) == (hashed(MAIL), DENIED)
        # A kill between the answer and the commit looks like a guess, and several of those close the loads.
        if changes := shop.plan():
            assert moment == "killed" and len(changes) == 1 and "rolled back" in changes[0]
            shop.apply()
