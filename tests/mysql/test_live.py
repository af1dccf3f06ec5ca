"""Each login gets its tier through the masked views, and nothing more by any other way."""

import contextlib
import itertools
import json
import threading

import pytest
from mysql_server import Database, run
from support import KEY, hashed, module

MAIL, BORN = "hanako@planted.jp", "1988-04-12"
SHOP = f"""create table users (id int primary key, mail varchar(40) character set cp932, born date, seen timestamp null,
    code bigint unsigned, name varchar(40), is_staff boolean, region varchar(9), rep varchar(9), j json);
  insert into users values (1, '{MAIL}', '{BORN}', '2020-12-31 20:00:00', 77123, '見本 花子', 0, 'east', 'rita', '{{"a": 1}}'),
    (2, 'taro@planted.jp', '1975-11-00', null, null, 'Will Young', 1, 'EAST', 'RITA', null);
  create table items (id int primary key, title text); insert into items values (1, 'tea');
  create view mails as select id, mail from users;
  create user ann@localhost, bob@localhost, eve@localhost, rita@localhost, bi@localhost;
  grant select on shop.* to bi@localhost"""
TAGS = {
    "mail": {"weak": "email", "strong": "hash"},
    "born": {"default": {"shift": {"days": 30, "by": "id"}}},
    "seen": {"default": {"truncate": "year"}},
    "code": {"default": "permute"},
    "name": {"default": {"when": {"if": "is_staff", "then": "keep", "else": {"fake": "ja.name"}}}},
    "j": {"default": "redact"},
}
ROLES = {
    "analyst": {"tier": "strong", "read": ["shop.*"], "members": ["ann", "bob"]},
    "pii": {"tier": "raw", "members": ["bob"]},
    "stock": {"write": ["shop.items"]},
    "bi": {"external": True, "tier": "weak", "sees": {"code": "raw"}, "read": ["shop.users"]},
    "east": {"tier": "strong", "read": ["shop.users"], "rows": {"shop.users": "region = 'east'"}, "members": ["eve"]},
    "rep": {"tier": "weak", "read": ["shop.users"], "rows": {"shop.users": "rep = current_user"}, "members": ["rita"]},
}
UNFILTERED = {name: ROLES[name] for name in ["analyst", "pii", "bi"]}


class Shop:
    def __init__(self, project, server):
        self.project, self.server, self.database = project, server, server.create(SHOP, "shop")
        self.policy()

    def policy(self, roles=ROLES, **tags):
        clear = {"users": ["id", "is_staff", "region", "rep"], "items": ["id", "title"]}
        self.project.policy(tags={**TAGS, **tags}, columns={"users": {it: it for it in TAGS}}, clear=clear, roles=roles)

    def run(self, command, *options, **more):
        return self.project.run(command, self.database, *options, **more)

    def plan(self):
        return json.loads(self.run("plan", "--json", status=None).stdout)

    def mails(self, user, table="shop_masked.users"):
        """`None` if it is refused."""
        with contextlib.suppress(module("pymysql").OperationalError, module("pymysql").ProgrammingError):
            return Database(self.server, None, user).values(f"select mail from {table} order by id")


@pytest.fixture
def shop(project, mysql):
    return Shop(project, mysql)


def test_from_apply_to_remove(shop):
    accounts = shop.server.accounts()
    shop.run("apply", "--yes")
    assert shop.plan()["changes"] == []
    hashes = [hashed(MAIL), hashed("taro@planted.jp")]
    assert [shop.mails(it) for it in ["ann", "bob", "bi", "eve", "rita"]] == [
        hashes,
        [MAIL, "taro@planted.jp"],
        ["*****@planted.jp"] * 2,
        hashes[:1],
        ["*****@planted.jp"],
    ]
    assert shop.mails("ann", "shop_masked.mails") == hashes
    assert [shop.mails(it, "shop.users") for it in ["ann", "bi", "eve"]] == [None] * 3
    before = shop.server.accounts()
    report = json.loads(shop.run("verify", "--json").stdout)
    assert [it["result"] for it in report["roles"] if it["role"] != "pii"] == ["passed"] * 5
    assert shop.server.accounts() == before
    assert shop.project.run("key", "export", shop.database).stdout.strip() == KEY
    assert "ann" in shop.run("access").stdout and "apply" in shop.run("audit").stdout

    # A second account of a name must not inherit the first one's tier.
    shop.database.rows("create user bob@'%'; grant analyst to bob@'%'")
    assert shop.mails("bob") == hashes
    shop.database.rows("""grant select on users to analyst; alter table users add secret text;
        create or replace view shop_masked.mails as select id, mail from users""")
    assert "secret" in shop.run("apply", "--yes", status=2).stderr and shop.mails("ann", "shop.users") is None
    shop.database.rows("alter table users drop secret")
    assert "raw values" in shop.run("verify", status=1).stdout
    shop.run("apply", "--yes")
    shop.run("verify")
    shop.policy(mail={"default": "keep"})
    assert "weaken" in shop.run("apply", "--yes", status=2).stderr

    shop.run("remove", "--yes")
    assert sorted(shop.server.accounts()) == sorted([*accounts, ("bob", "%")])
    assert shop.server.databases() == {"shop", "bokashi"} and shop.mails("bi", "shop.users")[0] == MAIL


@pytest.mark.parametrize("roles", [UNFILTERED, ROLES], ids=["unfiltered", "filtered"])
def test_plans_errors_and_warnings_show_a_reader_nothing(shop, roles):
    shop.policy(roles)
    shop.run("apply", "--yes")
    reader, said = Database(shop.server, "shop_masked", "eve" if "east" in roles else "ann"), []

    def ask(connection, sql):
        try:
            said.append(run(connection, sql))
        except module("pymysql").MySQLError as error:
            said.append(error)
        said.append(run(connection, "show warnings"))
        return said[-2]

    with reader.connect() as one, reader.connect() as other:
        run(one, "set optimizer_trace = 'enabled=on', sql_mode = 'TRADITIONAL', time_zone = '-12:00'")
        for sql in ["select * from bokashi.`key`", "show create view users", "explain select * from users"]:
            assert isinstance(ask(one, sql), Exception)
        assert str(run(one, "select seen from users where id = 1")[0][0]) == "2019-12-31 12:00:00"
        for sql in [
            "select * from users",
            "select ~0 + length(mail) from users where id = 1",
            "select /*+ merge(users) */ 1 from users where id = 1 and mail + 0 = code and cast(name as date)",
            "select trace from information_schema.optimizer_trace",
            "select 1 from users where region + 0 = 1",
            "select view_definition from information_schema.views",
        ]:
            ask(one, sql)
        assert "east" not in roles or "EAST" not in str(said)
        # A query that waits for this lock is still running when it is explained. MariaDB answers between two rows.
        run(other, "do get_lock('pause', 0)")
        numbers = f"(select 0 as n {''.join(f' union select {it}' for it in range(30))}) as numbers"
        query = f"select get_lock('pause', 1) from users join {numbers} on concat(mail, born, code, n) <> 'x' where id = 1 and mail <> 'y'"
        thread = threading.Thread(target=run, args=(one, query))
        thread.start()
        while not run(other, "select 1 from information_schema.processlist where state = 'User lock'"):
            assert thread.is_alive()
        assert "numbers" in str(ask(other, f"explain format = json for connection {one.thread_id()}"))
        run(other, "do release_lock('pause')")
        thread.join()
    assert not [it for it in ["planted", BORN, "1975", "77123", "見本 花子", KEY[:16]] if it in str(said)]


def test_a_stop_after_any_statement_shows_nothing_new(shop):
    shop.project.run("key", "init", shop.database)
    shop.policy({"analyst": ROLES["analyst"], "pii": {"tier": "raw", "members": ["ann"]}})
    shop.run("apply", "--yes")
    shop.policy()
    for statement in shop.plan()["sql"]:
        shop.database.rows(statement)
        assert len(shop.mails("eve") or []) <= 1 and len(shop.mails("rita") or []) <= 1
        assert not [it for it in ["ann", "eve", "rita"] if MAIL in (shop.mails(it) or [])]
    assert shop.plan()["changes"] == []


def test_a_member_gets_its_default_role_after_a_stop_just_before_that(shop):
    shop.project.run("key", "init", shop.database)
    shop.policy({"analyst": {**ROLES["analyst"], "members": ["ann"]}})
    done = itertools.takewhile(lambda it: not it.startswith("set default role"), shop.plan()["sql"])
    shop.database.rows(";".join(done))
    shop.run("apply", "--yes")
    assert shop.mails("ann")[0] == hashed(MAIL) and shop.plan()["changes"] == []


def test_what_mysql_cannot_do_is_refused_by_name(shop):
    analyst = ROLES["analyst"]
    for roles, tags, cause in [
        (
            {"analyst": analyst, "pii": {"tier": "raw", "on_request": {"from": ["analyst"], "max": "1h"}}},
            {},
            "`on_request`",
        ),
        ({"analyst": {**analyst, "tier": "raw", "create": ["shop"]}}, {}, "`create`"),
        (ROLES, {"mail": {"default": {"sql": "left(val, 1)"}}}, "`sql` mask"),
        (ROLES, {"mail": {"default": {"when": {"if": "name = 1", "then": "keep", "else": "hash"}}}}, "different types"),
    ]:
        shop.policy(roles, **tags)
        assert cause in shop.run("apply", "--yes", status=2).stderr
        assert shop.server.databases() == {"shop"}
    shop.policy()
    (shop.project / "drop.sql").write_text("drop table items")
    assert "`--migrate`" in shop.run("apply", "--yes", "--migrate", "drop.sql", status=2).stderr
    policy = json.loads((shop.project / "bokashi.yml").read_text())
    (shop.project / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    (shop.project / "target").mkdir()
    version = "https://schemas.getdbt.com/dbt/manifest/v12.json"
    metadata = {"dbt_schema_version": version, "adapter_type": "postgres", "project_name": "shop"}
    manifest = {"metadata": metadata, "nodes": {}, "sources": {}}
    (shop.project / "target/manifest.json").write_text(json.dumps(manifest))
    for key, value in [("masked_schemas", {"shop": "safe"}), ("range_scans", ["users"]), ("dbt", {"project": "."})]:
        shop.project.policy(**policy, **{key: value})
        assert f"`{key}`" in shop.run("apply", "--yes", status=2).stderr
        assert shop.server.databases() == {"shop"}


def test_an_administrator_who_is_not_root_governs_a_target_and_its_copy(project, mysql, request):
    shop = Shop(project, mysql)
    mysql.rows(f"""create user keeper@localhost; grant select on mysql.* to keeper@localhost;
        grant create user{"" if mysql.is_mariadb else ", role_admin"} on *.* to keeper@localhost;
        grant {"update" if mysql.is_mariadb else "select"} on mysql.* to keeper@localhost;
        grant all on `shop%`.* to keeper@localhost with grant option; grant all on `bokashi%`.* to keeper@localhost""")
    url = str(shop.database.used_by("keeper"))
    targets = {
        "prod": {"url": url},
        "dev": {"url": url.replace("mysql", "mariadb") + "_dev", "holds": "strong", "role_prefix": "dev_"},
    }
    policy = json.loads((project / "bokashi.yml").read_text())
    policy["clear"]["mails"] = ["id"]
    project.policy(**{**policy, "targets": targets, "roles": {"analyst": {**ROLES["analyst"], "read": ["*.*"]}}})
    assert "no table" not in project.run("copy", "prod", "dev").stderr
    if not mysql.is_mariadb:
        assert "log_bin_trust_function_creators" in project.run("apply", "--yes", "prod", status=2).stderr
        assert mysql.databases() == {"shop", "shop_dev"}
    mysql.rows("set global log_bin_trust_function_creators = 1")
    request.addfinalizer(lambda: mysql.rows("set global log_bin_trust_function_creators = 0"))
    for target in targets:
        for command in [["check"], ["apply", "--yes"], ["verify"]]:
            project.run(*command, target)
    assert shop.mails("ann")[0] == hashed(MAIL)


def test_a_member_whose_own_grant_gets_round_the_masks_is_refused(shop):
    shop.policy(UNFILTERED)
    for grant in ["select on shop.*", "select on `sh%`.*", "select on *.*", "alter on shop.*"]:
        shop.server.rows(f"grant {grant} to ann@localhost")
        assert "`ann` is below tier `raw`" in shop.run("apply", "--yes", status=2).stderr
        assert shop.server.databases() == {"shop"}
        shop.server.rows(f"revoke {grant} from ann@localhost")
    shop.run("apply", "--yes")


def test_a_new_column_is_not_shown_and_apply_follows_no_moved_name(shop):
    shop.policy(UNFILTERED)
    shop.run("apply", "--yes")
    shop.database.rows("alter table users add secret text")
    assert shop.mails("ann") == ([hashed(MAIL), hashed("taro@planted.jp")] if shop.server.is_mariadb else None)
    assert "secret" not in str(Database(shop.server, "shop_masked", "ann").rows("show columns from users"))
    shop.database.rows("alter table users drop secret, rename column name to rep, rename column rep to name")
    assert "`rep` now stands" in shop.run("apply", "--yes", "--allow-widening", status=2).stderr
    assert shop.mails("ann") is shop.mails("ann", "shop_masked.mails") is None
    shop.database.rows("alter table users rename column name to rep, rename column rep to name")
    shop.database.rows("alter table users modify id int after j")
    shop.database.rows("drop view shop_masked.users")
    shop.run("apply", "--yes")
    assert shop.mails("ann")[0] == hashed(MAIL)


def test_verify_finds_a_way_round_the_masks_in_another_database(shop):
    shop.policy(UNFILTERED)
    shop.run("apply", "--yes")
    shop.server.create(
        """create sql security invoker view inner_one as select u.mail from shop.users as u;
        create view outer_one as select * from inner_one; create view harmless as select id from shop.users;
        create view masked as select mail from shop_masked.users; create procedure p() select * from shop.users;
        create procedure q() do 1; grant select, execute on reports.* to ann@localhost""",
        "reports",
    )
    assert MAIL in shop.mails("ann", "reports.outer_one join (select 1 as id) as one")
    findings = json.loads(shop.run("verify", "--json", status=1).stdout)["findings"]
    assert sorted((it["role"], it["object"]) for it in findings) == [("ann", "reports.outer_one"), ("ann", "reports.p")]


def test_the_general_log_never_records_the_key(shop):
    root = shop.database
    root.rows("set global log_output = 'TABLE'; truncate mysql.general_log; set global general_log = on")
    try:
        shop.run("apply", "--yes")
    finally:
        root.rows("set global general_log = off")
    logged = str(root.values("select argument from mysql.general_log"))
    assert "shop_masked" in logged and KEY not in logged and KEY.encode().hex() not in logged.lower()
    assert shop.mails("ann") == [hashed(MAIL), hashed("taro@planted.jp")]
