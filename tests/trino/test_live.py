"""Live masks and row filters, through the rules file of a real cluster."""

import copy
import json

import pytest
from support import KEY, hashed, module
from trino_cluster import RULES, TOKEN_KEY
from trino_vault import MAY_IMPERSONATE

USERS = """create table crm.users as select * from (values
    (1, varchar 'ann@example.jp', varchar '090-1111-2222', varchar 'east', true, date '2024-01-05'),
    (2, 'bob@example.jp', '090-3333-4444', 'west', false, date '2024-06-05'),
    (3, 'cat@example.jp', '090-5555-6666', 'north', true, date '2025-01-05')
) as t (id, mail, phone, region, consent, joined)"""
AREAS = "create table crm.areas as select varchar 'a.n+n' as login, varchar 'west' as region"
READ = "select id, mail, phone from crm.users order by id"
# As a regular expression, this name would match others.
ANN = "a.n+n"
POLICY = {
    "tags": {
        "mail": {"weak": {"when": {"if": "consent", "then": "keep", "else": "email"}}, "strong": "hash"},
        "phone": "redact",
    },
    "columns": {"crm.users": {"mail": "mail", "phone": "phone"}},
    "clear": {"crm.users": ["id", "region", "consent", "joined"], "crm.areas": ["login", "region"]},
    "roles": {
        "bi": {"tier": "strong", "read": ["crm.*", "!crm.areas"], "members": ["bea"]},
        "east": {
            "tier": "weak",
            "read": ["crm.users"],
            "rows": {"crm.users": "region like 'e%' and joined < '2025-01-01'"},
            "members": [ANN],
        },
        "rep": {
            "tier": "strong",
            "sees": {"phone": "raw"},
            "read": ["crm.users"],
            "rows": {"crm.users": "region in (select region from crm.areas where login = current_user)"},
            "members": [ANN],
        },
        "etl": {"external": True, "tier": "raw", "write": ["crm.*"], "create": ["crm"]},
    },
}
MASKED = [[at + 1, hashed(f"{name}@example.jp"), "***MASKED***"] for at, name in enumerate(["ann", "bob", "cat"])]
CLOSED = "columns at the last bokashi apply"


def policy(**roles):
    return {**copy.deepcopy(POLICY), "roles": {**copy.deepcopy(POLICY["roles"]), **roles}}


def only_bi(**more):
    return {**policy(), "roles": {"bi": {"tier": "strong", "read": ["crm.users"], "members": ["bea"]}}, **more}


def kinds(report):
    return {(finding["kind"], finding["object"]) for finding in report["findings"]}


def test_each_login_gets_its_masks_and_rows_and_nothing_new(vault):
    vault.create("crm", USERS, AREAS)
    by_hand = vault.rules()
    vault.policy(**POLICY)
    applied = vault.run("apply", "--yes")
    assert "vault_again.crm" in applied.stderr
    assert KEY not in applied.stdout + vault.cluster.rules.read_text()

    assert vault.rows("bea", READ) == MASKED
    assert vault.rows(ANN, READ) == [[1, "ann@example.jp", "090-1111-2222"], [2, "*****@example.jp", "090-3333-4444"]]
    assert vault.rows("bea", "select count(*) from tpch.tiny.region") == [[5]]
    for user, table in [
        ("bea", "crm.areas"),
        ("bea", "vault_again.crm.users"),
        ("bea", 'crm."users$files"'),
        ("bea", "pg.bokashi.key"),
        ("axnn", "crm.users"),
        ("axnn", "vault_again.crm.users"),
    ]:
        assert "Access Denied" in vault.refusal(user, f"select * from {table}"), (user, table)

    report = vault.json("verify", "--strict")
    assert {it["role"]: it["result"] for it in report["roles"]} == dict.fromkeys(POLICY["roles"], "passed")
    assert {it["login"]: it["asked_as"] for it in report["logins"]} == {ANN: ANN, "bea": "bea", "etl": None}

    vault.rows("etl", "alter table crm.users add column salary integer")
    vault.rows("etl", "create table crm.leads as select mail from crm.users")
    assert CLOSED in vault.refusal("bea", "select id from crm.users")
    assert "Access Denied" in vault.refusal("bea", "select * from crm.leads")

    vault.run("remove", "--yes")
    left = vault.rules()
    assert left["tables"].pop(0)["schema"] == "bokashi"
    assert {section: left[section] for section in by_hand} == by_hand and "bokashi)" not in json.dumps(left)
    assert "Access Denied" in vault.refusal("bea", "select * from pg.bokashi.key")
    assert vault.rows("axnn", "select count(*) from crm.users") == [[3]]


@pytest.mark.slow
def test_a_changed_table_stays_closed_until_it_is_classified(vault):
    nested = "create table crm.shops as select 1 as id, cast(row('Kyoto') as row(city varchar)) as place"
    vault.create("crm", USERS, nested, 'create view crm.contacts as select id, mail as "Mail" from crm.users')
    rules = only_bi(clear={"crm.users": ["id", "region", "consent", "joined"], "crm.shops": ["id", "place"]})
    rules["roles"]["bi"]["read"] = ["crm.*"]
    vault.policy(**rules)
    vault.run("apply", "--yes")
    assert vault.rows("bea", "select * from crm.contacts order by id") == [row[:2] for row in MASKED]
    assert vault.rows("bea", "select place.city from crm.shops") == [["Kyoto"]]

    vault.rows("tester", 'create or replace view crm.contacts as select id, mail as "MAIL" from crm.users')
    assert vault.rows("bea", "select * from crm.contacts") == []
    vault.rows("tester", "alter table crm.shops add column place.owner varchar")
    vault.rows("tester", "insert into crm.shops select 2, row('Nara', 'ann')")
    for query in ["select * from crm.shops", "select id from crm.shops where cast(place.owner as integer) = 1"]:
        refusal = vault.refusal("bea", query)
        assert "ann" not in (refusal or "") and (refusal or vault.rows("bea", query) == [])
    vault.rows("tester", "drop table crm.shops")

    vault.rows("tester", "alter table crm.users add column salary integer")
    vault.rows("tester", "update crm.users set salary = 7654321")
    for query in [READ, "show stats for crm.users", "explain select * from crm.users"]:
        assert CLOSED in vault.refusal("bea", query)
    assert "salary" in vault.run("apply", "--yes", status=2).stderr
    assert CLOSED in vault.refusal("bea", READ)
    vault.policy(**rules, unclassified="nullify")
    vault.run("apply", "--yes")
    assert vault.rows("bea", "select distinct salary from crm.users") == [[None]]
    assert "7654321" not in str(vault.rows("bea", "show stats for crm.users"))
    assert vault.rows("bea", "select * from crm.contacts order by id") == [row[:2] for row in MASKED]

    # An earlier version has a column that the table has since lost.
    [[version]] = vault.rows("tester", 'select max_by(snapshot_id, committed_at) from crm."users$snapshots"')
    vault.rows("tester", "alter table crm.users drop column salary")
    vault.rows("tester", "delete from crm.users where id = 3")
    vault.run("apply", "--yes")
    assert vault.rows("bea", READ) == MASKED[:2]
    assert CLOSED in vault.refusal("bea", f"select * from crm.users for version as of {version}")

    vault.rows("tester", "drop table crm.users")
    vault.rows("tester", USERS.replace("region, consent", "address, consent"))
    assert "region" in vault.refusal("bea", "select * from crm.users")


@pytest.mark.slow
def test_a_swap_of_two_names_closes_a_table(vault):
    vault.create("crm", USERS)
    vault.policy(**only_bi(clear={"crm.users": ["id", "region", "consent", "joined"]}))
    vault.run("apply", "--yes")
    assert vault.rows("bea", READ) == MASKED
    for old, new in [("mail", "aside"), ("region", "mail"), ("aside", "region")]:
        vault.rows("tester", f"alter table crm.users rename column {old} to {new}")
    assert "crm.users.region" in vault.run("apply", "--yes", status=2).stderr
    for query in ["select region from crm.users", "select id from crm.users where cast(region as integer) = 1"]:
        assert vault.rows("bea", query) == []
    assert "example.jp" not in str(vault.rows("bea", "show stats for crm.users"))


@pytest.mark.slow
def test_members_whose_names_are_not_ascii(vault):
    vault.create("crm", USERS, AREAS, "insert into crm.areas values ('花子', 'north')")
    rules = policy()
    rules["roles"]["bi"]["members"], rules["roles"]["rep"]["members"] = ["José"], ["花子"]
    rules["roles"]["経理"] = {"external": True, "tier": "weak", "read": ["crm.users"]}
    vault.policy(**rules)
    vault.run("apply", "--yes")
    report = vault.json("verify", "--strict")
    assert {it["login"]: it["result"] for it in report["logins"]}.items() >= {
        "José": "passed",
        "花子": "passed",
    }.items()
    assert vault.rows("José", READ) == MASKED

    # Only a token can carry this name.
    url = f"trino://localhost:{vault.cluster.tls_port}/vault/crm?sslrootcert={vault.cluster.authority}"
    token = module("jwt").encode({"sub": "花子"}, TOKEN_KEY, "HS256")
    vault.project.policy(clear={"crm.users": ["id", "mail", "phone", "region", "consent", "joined"]})
    vault.project.run("copy", url, "seen.csv", "--only", "users", env={"TRINO_ACCESS_TOKEN": token})
    assert (vault.project / "seen.csv").read_text().splitlines()[1:] == [
        f"3,{hashed('cat@example.jp')},090-5555-6666,north,true,2025-01-05"
    ]


@pytest.mark.slow
def test_no_other_way_leads_to_raw_values_or_the_key(vault):
    vault.create("crm", USERS, AREAS)
    vault.create("scratch")
    generous = {
        "functions": [{"privileges": ["EXECUTE", "GRANT_EXECUTE"]}],
        "procedures": [{"privileges": ["EXECUTE"]}],
        "impersonation": [*MAY_IMPERSONATE["impersonation"], {"original_user": "bea|proxy", "new_user": ".*"}],
        "authorization": [{"original_user": "bea", "new_user": ".*"}],
    }
    vault.write_rules({**RULES, **generous})
    vault.policy(**POLICY)
    assert "`bea|proxy` act as" in vault.run("apply", "--yes").stderr

    elsewhere = vault.cluster.create()
    vault.schemas.append(elsewhere.sql)
    vault.rows("bea", f"create view {elsewhere.sql}.mine as select * from vault.crm.users")
    for user, query in [
        ("bea", "select * from table(pg.system.query('select k from bokashi.key'))"),
        ("stranger", "select * from table(pg.system.query('select k from bokashi.key'))"),
        ("stranger", "select * from pg.bokashi.key"),
        ("bea", "call vault.system.unregister_table('crm', 'users')"),
        ("bea", "call vault_again.system.register_table('scratch', 't', 'file:///nowhere')"),
        ("bea", 'select "$path" from crm.users'),
        *(("bea", f'select * from crm."users${it}"') for it in ["partitions", "manifests"]),
        ("bea", "create table scratch.t as select 1 as a"),
        ("bea", "alter schema crm rename to other"),
        ("bea", "alter table crm.users rename to crm.other"),
        ("bea", f"alter view {elsewhere.sql}.mine set authorization etl"),
        ("stranger", "alter schema vault_again.crm rename to other"),
    ]:
        assert "Access Denied" in (vault.refusal(user, query) or ""), query
    for user in ["bea", "stranger"]:
        assert "@" not in vault.refusal(user, "alter table crm.users execute optimize where cast(mail as integer) = 1")
    assert vault.rows("bea", f"select id, mail, phone from {elsewhere.sql}.mine order by id") == MASKED
    vault.rows("bea", f"drop view {elsewhere.sql}.mine")

    vault.rows("etl", "select id from crm.users where mail = 'cat@example.jp'")
    shadow = "with function to_utf8(x varchar) returns varbinary return cast(fail(x) as varbinary) "
    seen = [
        vault.rows("bea", query)
        for query in [
            *(f"explain {it} select * from crm.users" for it in ["", "(type io)", "analyze verbose"]),
            "show stats for crm.users",
            "select query from system.runtime.queries",
            shadow + READ,
        ]
    ]
    seen.append(vault.refusal("bea", "select cast(mail as integer) from crm.users"))
    assert KEY not in str(seen) and "@example.jp" not in str(seen)
    assert vault.rows(ANN, "select count(*) from crm.users where if(id = 3, fail(phone), true)") == [[2]]
    assert "2025" not in str(vault.rows(ANN, "show stats for crm.users"))

    as_etl = {"X-Trino-User": "etl", "X-Trino-Original-User": "bea"}
    with pytest.raises(Exception, match="impersonate|403"):
        vault.cluster.rows("select * from vault.crm.users", as_etl)

    vault.rows("etl", f"create view {elsewhere.sql}.open as select mail from vault.crm.users")
    found = {("impersonation", "bea|proxy"), ("impersonation", "bea"), ("view", f"{elsewhere.sql}.open")}
    assert kinds(vault.json("verify", status=1)) == found


@pytest.mark.slow
def test_plans_say_what_widens_and_notice_edits(vault):
    vault.create("crm", USERS)
    rules = only_bi(clear={"crm.users": ["id", "region", "consent", "joined"]})
    vault.policy(**rules)
    assert "bea: no access -> strong in crm.users" in vault.run("plan").stdout
    assert "not supported on Trino" in vault.run("plan", "--sql", status=2).stderr
    vault.run("apply", "--yes")
    assert "No changes" in vault.run("plan", "--check").stdout
    assert "bea" in vault.run("access", "--column", "users.mail").stdout
    assert [it["kind"] for it in vault.json("audit")["events"]] == ["apply"]

    for weaker in [
        {**rules, "tags": {"mail": "email", "phone": "redact"}},
        {**rules, "settings": {"admins": "tester,bea2"}},
        {**rules, "settings": {"separate": "lake,hive,delta,vault_again"}},
    ]:
        vault.policy(**weaker)
        assert "--allow-widening" in vault.run("apply", "--yes", status=2).stderr
    assert vault.rows("bea", READ) == MASKED
    vault.policy(**{**rules, "tags": {"mail": "email", "phone": "redact"}})
    vault.run("apply", "--yes", "--allow-widening")
    assert vault.rows("bea", READ)[0][1] == "*****@example.jp"

    edited = vault.rules()
    edited["tables"].insert(0, {"user": "bea", "privileges": ["SELECT"]})
    vault.write_rules(edited)
    found = vault.json("verify", status=1)["findings"]
    assert {("raw_value", "bea"), ("drift", "")} == {(it["kind"], it["role"]) for it in found}
    assert "restore bokashi's rules" in vault.run("apply", "--yes").stdout
    assert vault.rows("bea", READ)[0][1] == "*****@example.jp"
    assert {"user": "bea", "privileges": ["SELECT"]} in vault.rules()["tables"]

    vault.write_rules({name: it for name, it in vault.rules().items() if name != "impersonation"})
    gaps = vault.json("verify", status=1)["not_checked"]
    assert {it["subject"] for it in gaps if "may not impersonate" in it["reason"]} == {"role bi", "login bea"}

    # A member who leaves loses access, although a column without a rule stops the rest.
    vault.rows("tester", "alter table crm.users add column note varchar")
    rules["roles"]["bi"]["members"] = []
    vault.policy(**rules)
    assert "take bi from bea" in vault.run("apply", "--yes", status=2).stderr
    assert "Access Denied" in vault.refusal("bea", READ)


@pytest.mark.slow
def test_a_lost_record_or_a_former_key_opens_nothing(vault):
    vault.create("crm", USERS)
    vault.schemas.append("memory.keys")
    rules, no_key = only_bi(clear={"crm.users": ["id", "region", "consent", "joined"]}), {"BOKASHI_PEPPER": None}
    for key_table in ["memory.keys.old", "memory.keys.new"]:
        vault.policy(**rules, key_table=key_table)
        vault.run("apply", "--yes", env=no_key)
    assert "Access Denied" in vault.refusal("bea", "select * from memory.keys.old")
    assert "No changes" in vault.run("plan", "--check", env=no_key).stdout

    def lose_record():
        edited = vault.rules()
        vault.write_rules({**edited, "tables": [it for it in edited["tables"] if it.get("table") != "vault"]})

    lose_record()
    other = vault.url().replace("/vault?", "/delta?")
    assert "lost bokashi's record for `vault`" in vault.project.run("remove", other, "--yes", status=2).stderr
    vault.policy(**only_bi(clear={"crm.users": ["id"]}), key_table=key_table)
    vault.run("apply", "--yes", env=no_key, status=2)
    assert "Access Denied" in vault.refusal("stranger", READ)
    vault.policy(**rules, key_table=key_table)
    assert "lost bokashi's record" in vault.run("apply", "--yes", "--revoke-only", env=no_key, status=2).stderr
    assert "restore bokashi's rules" in vault.run("apply", "--yes", "--allow-widening", env=no_key).stdout
    assert "@" not in str(vault.rows("bea", READ))
    lose_record()
    vault.run("remove", "--yes", env=no_key)
    assert "bokashi)" not in vault.cluster.rules.read_text()
    assert "Access Denied" in vault.refusal("bea", "select * from memory.keys.new")


@pytest.mark.slow
def test_what_trino_cannot_give_is_refused_by_name(vault, project):
    parted = "create table crm.visits (id integer, mail varchar) with (partitioning = array['truncate(mail, 3)'])"
    vault.create("crm", USERS, AREAS, parted)
    before = vault.cluster.rules.read_text()
    base = only_bi(
        clear={**POLICY["clear"], "crm.visits": ["id"]}, columns={**POLICY["columns"], "visits": {"mail": "mail"}}
    )
    bi = base["roles"]["bi"]

    def refusal(roles=(), **keys):
        vault.policy(**{**base, "roles": {"bi": bi, **dict(roles)}, **keys})
        return vault.run("apply", "--yes", status=2).stderr

    errors = refusal(
        {
            "pii": {"tier": "raw", "on_request": {"from": ["bi"], "max": "1h"}},
            "a": {"warehouses": ["w"], "granted_to": ["staff"], "members": ["tester"]},
            "b": {"tier": "raw", "create": ["crm"]},
            "c": {"tier": "weak", "read": ["crm.visits"], "write": ["crm.areas"]},
        },
        tags={"mail": "hash", "phone": "scramble"},
    )
    for text in [
        "`on_request`",
        "`warehouses`",
        "`granted_to`",
        "no rule binds an admin",
        "add `crm.*` to its `write`",
    ]:
        assert text in errors
    assert all(it in errors for it in ["partitioned by `mail`", "`scramble` mask cannot", "refuses writes under masks"])
    assert "do not fit" in refusal(tags={"mail": {"default": {"sql": "no_such(val)"}}, "phone": "redact"})
    assert "do not fit" in refusal({"bi": {**bi, "rows": {"crm.users": "region = 1"}}})
    assert "`holds`" in refusal(targets={"prd": {"url": vault.url(), "holds": "strong"}})
    assert "only in a query's text" in refusal(key_table="bokashi.key")
    assert vault.cluster.rules.read_text() == before

    unread = project / "rules.json"
    for text, error in [("{", "no JSON object"), ('{"tables": 1}', "not a list"), ("{}", "has not picked it up")]:
        unread.write_text(text)
        assert error in refusal(settings={"rules": "rules.json", "wait": "1s"})
    assert "has not picked it up" in vault.run("plan", "--check", status=1).stderr
    assert "has not picked it up" in vault.run("apply", "--yes", "--revoke-only", status=2).stderr


@pytest.mark.slow
def test_a_condition_s_moment_is_in_utc_whatever_the_reader_s_zone(vault):
    moments = "timestamp '2024-12-31 23:00:00.000000 UTC', timestamp '2025-01-01 01:00:00.000000 UTC'"
    vault.create("crm", f'create table crm."来店 (a|b)" as select * from (values {moments}) as t ("日時")')
    role = {"read": ["crm.*"], "rows": {"crm.*": "日時 < '2025-01-01'"}, "members": ["bea"]}
    vault.policy(clear={"crm.*": ["日時"]}, roles={"受付": role})
    vault.run("apply", "--yes")
    for zone in ["Asia/Tokyo", "America/Lima"]:
        as_bea = {"X-Trino-User": "bea", "X-Trino-Time-Zone": zone}
        assert vault.cluster.rows('select count(*) from vault.crm."来店 (a|b)"', as_bea) == [[1]]
    vault.run("verify", "--strict")


@pytest.mark.slow
@pytest.mark.parametrize("catalog", ["hive", "delta", "pg"])
def test_other_connectors_with_a_drawn_key_and_many_rows(vault, catalog):
    vault.catalog = catalog
    orders = "create table crm.orders as select orderkey, custkey, clerk, orderdate, totalprice, comment from tpch.tiny.orders"
    vault.create("crm", orders)
    vault.schemas.append("memory.keys")
    tags = {
        "custkey": "permute",
        "clerk": {"default": {"fake": "en.name"}},
        "orderdate": {"default": {"shift": {"days": 30, "by": "custkey"}}},
        "comment": {"default": {"sql": "cast(cast(val as integer) as varchar)"}},
    }
    vault.policy(
        settings={"separate": "lake,hive,delta,vault,vault_again"},
        key_table="memory.keys.key",
        tags=tags,
        columns={"crm.orders": {"*": "clear", **{name: name for name in tags}}},
        roles={"bi": {"tier": "strong", "read": ["crm.*"], "members": ["bea"]}},
    )
    no_key = {"BOKASHI_PEPPER": None}
    # Anyone may create tables on this cluster, and Hive's can have any location.
    assert ("lay a table over" in vault.run("apply", "--yes", env=no_key).stderr) == (catalog == "hive")
    report = json.loads(vault.run("verify", "--json", "--accept", "hive", env=no_key).stdout)
    assert [(it["result"], it["columns"]) for it in report["roles"]] == [("passed", 6)]
    assert vault.rows("bea", "select count(comment), count_if(clerk like 'Clerk#%') from crm.orders") == [[0, 0]]
    assert "Access Denied" in vault.refusal("bea", "select * from memory.keys.key")
    vault.rows("tester", "drop table crm.orders")
    vault.rows("tester", orders.replace("comment", "comment, orderstatus") + " limit 1")
    assert CLOSED in vault.refusal("bea", "select * from crm.orders")
