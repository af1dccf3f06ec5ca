"""What a login sees with all its roles, and that `access` and `plan` say just that."""

import contextlib
import random
import re

import pytest
from governed import DENIED, MAIL
from random_roles import (
    ROWS,
    TABLES,
    TIERS,
    VALUES,
    draw_roles,
    draw_teams,
    expected,
    expected_of_tag,
    expected_rows,
    said,
)
from support import hashed, module

pytestmark = pytest.mark.every_version


@pytest.fixture
def firm(shop):
    shop.owner.rows(f"""create schema hr; create role anna login; create role carol login;
        create table hr.staff as select 1 as id, '{MAIL}' as mail; create table raw.leads as table hr.staff""")
    shop.columns.update({table: {"id": "clear", "mail": "mail"} for table in ["hr.staff", "raw.leads"]})
    shop.roles.clear()
    shop.roles.update(
        bi={"tier": "strong", "read": ["raw.*"], "members": ["anna", "carol"]},
        hr={"tier": "raw", "read": ["hr.*"], "members": ["carol"]},
        pii={"tier": "raw", "members": ["anna"]},
    )
    return shop


def test_a_raw_role_for_other_tables_lifts_nothing_and_one_that_reads_nothing_lifts_all(firm):
    plan = firm.run("plan", "shop").stdout
    assert "carol: no access -> strong in raw.customers, raw.leads  [gains]" in plan
    assert "anna: no access -> raw in raw.customers, raw.leads  [gains]" in plan
    firm.apply()
    assert [firm.mail("carol"), firm.mail("carol", "hr_masked.staff"), firm.mail("anna")] == [hashed(MAIL), MAIL, MAIL]
    text = firm.run("access", "shop", "--column", "raw.customers.mail").stdout
    assert re.search(r"anna +raw +bi +raw \(from pii\)", text) and re.search(r"carol +masked: hash +bi +strong", text)
    assert "anna (sees raw), carol" in text
    assert re.search(r"raw.customers.mail +mail +raw\n", firm.run("access", "shop", "--role", "anna").stdout)

    firm.tags["mail"]["strong"] = "email"
    assert "carol: mail hash -> email in raw.customers, raw.leads  [gains]" in firm.run("plan", "shop").stdout


def test_a_tier_on_a_view_reaches_the_masked_view_behind_it_unless_that_shows_someone_more(firm):
    firm.apply()
    firm.owner.rows("create view hr.mails as select id, mail from raw_masked.customers")
    assert "`carol` has tier `raw` on the view `hr.mails`, and so would have it on `raw.customers`" in firm.refusal()
    firm.roles["hr"].update(members=[], tier="weak")
    firm.apply()
    assert (firm.mail("hr", "hr.mails"), firm.mail("carol")) == ("*****@example.jp", hashed(MAIL))
    (table,) = firm.json("access", "shop", "--column", "hr.mails.mail")["tables"]
    assert table["columns"][0]["sees"] == {"hr": "as its tables"}


def best_read(firm, holder, table):
    """The position in TIERS of the most that it gets from the table or its view, as itself or as any role."""
    seen, errors = [], module("psycopg").errors
    with firm.admin.connect() as connection:
        settable = f"select rolname from pg_roles where pg_has_role('{holder}', oid, 'member') and oid >= 16384"
        for (role,) in connection.execute(settable).fetchall():
            connection.execute(f'set role "{role}"')
            for name in [table, table.replace(".", "_masked.")]:
                with contextlib.suppress(errors.InsufficientPrivilege, errors.UndefinedTable):
                    seen.append(VALUES.index(connection.execute(f"select mail from {name} where id = 1").fetchone()[0]))
    return min(seen, default=None)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(it, marks=pytest.mark.slow) for it in range(2, 20))])
def test_what_access_and_plan_say_of_a_login_is_what_it_reads(firm, seed):
    draw, logins = random.Random(seed), ["anna", "carol", "aloof", "teamed", "outer", "favoured"]
    firm.owner.rows("""create role e1; create role e2; create role team; create role aloof login noinherit;
        create role teamed login in role team; create role "outer" login in role e1, e2; create role favoured login;
        grant usage on schema hr to favoured; grant select (id, mail) on hr.staff to favoured""")
    before = {(login, table): best_read(firm, login, table) for login in logins for table in TABLES}
    for _ in range(6):
        holders = ["anna", "carol", "aloof", "team", "favoured"]
        roles = firm.policy["roles"] = draw_roles(draw, ["r1", "r2", "r3", "r4", "r5"], ["e1", "e2"], holders)
        shifts = firm.json("plan", "shop")["logins"]
        firm.apply("--allow-widening")
        report = firm.json("access", "shop")
        held = {it: [name for name in roles if it in roles[name].get("members", [])] for it in holders}
        held |= {"teamed": held["team"], "outer": [it for it in ["e1", "e2"] if it in roles]}
        held |= {name: [name] for name in roles}
        for holder, table in [(holder, table) for holder in [*logins, *roles] for table in TABLES]:
            # A login that does not inherit has one role at a time.
            sessions = [[it] for it in held[holder]] if holder == "aloof" else [held[holder]]
            tier = min({expected(roles, it, table) for it in sessions} - {None}, default=None)
            tier = 0 if (holder, table) == ("favoured", "hr.staff") else tier
            case = (holder, table, roles)
            assert best_read(firm, holder, table) == tier, case
            assert not held[holder] or said(report, holder, table) == tier, case
            if holder in logins:
                ends = [None if it is None else TIERS[it] or "NULL" for it in [before[holder, table], tier]]
                planned = [[it["from"], it["to"]] for it in shifts.get(holder, []) if table in it["tables"]]
                assert [it for it in planned if it[0] != it[1]] == [ends] * (ends[0] != ends[1]), case
                before[holder, table] = tier


@pytest.mark.parametrize("seed", [0, *(pytest.param(it, marks=pytest.mark.slow) for it in range(1, 12))])
def test_random_policies_with_sees_rows_and_when_give_each_reader_what_they_say(firm, seed):
    draw, logins = random.Random(seed), ["anna", "carol", "dora"]
    firm.owner.rows("""create role dora login; create schema acl; create table acl.given as select 2 as id, 'anna' as login;
        drop table raw.customers, raw.orders, raw.leads, hr.staff""")
    with firm.owner.connect() as connection:
        for table, key in zip(TABLES, ["primary key", "", "primary key"], strict=True):
            columns = f"id int {key}, region text, rep text, consent boolean, mail text, phone text"
            connection.execute(f"create table {table} ({columns})")
            connection.cursor().executemany(f"insert into {table} values (%s, %s, %s, %s, '{MAIL}', '090')", ROWS)
    firm.tags["phone"] = {"weak": {"when": {"if": "consent", "then": "keep", "else": "redact"}}, "strong": "redact"}
    firm.policy.update(columns={"*": {"*": "clear", "mail": "mail", "phone": "phone"}}, clear={})

    def row(id, mail, phone):
        is_kept = TIERS[phone] == "raw" or (TIERS[phone] == "weak" and ROWS[id - 1][3])
        return [id, VALUES[mail], "090" if is_kept else TIERS[phone] and "***MASKED***"]

    for _ in range(5):
        roles = firm.policy["roles"] = draw_teams(draw, draw_roles(draw, ["r1", "r2", "r3", "r4", "r5"], [], logins))
        firm.apply("--allow-widening")
        report = firm.json("access", "shop")
        held = {it: [name for name in roles if it in roles[name]["members"]] for it in logins}
        held |= {name: [name] for name in roles}
        for holder, table in [(holder, table) for holder in held for table in TABLES]:
            mail, phone = (expected_of_tag(roles, held[holder], table, tag) for tag in ["mail", "phone"])
            view, case = table.replace(".", "_masked."), (holder, table, roles)
            assert not held[holder] or said(report, holder, table) == mail, case
            if mail is None:
                assert best_read(firm, holder, table) is None, case
                continue
            ids = expected_rows(roles, held[holder], table, holder)
            seen = firm.ask(holder, f"select array(select json_build_array(id, mail, phone) from {view} order by id)")
            assert seen == [row(id, mail, phone) for id in ids], case
            assert len(ids) == len(ROWS) or firm.ask(holder, f"select count(*) from {table}") == DENIED, case
        assert firm.findings("--strict") == set(), roles


def test_an_external_role_that_would_not_inherit_its_tier_is_refused(firm):
    firm.owner.rows("create role aloof noinherit")
    firm.roles["aloof"] = {"external": True, "tier": "weak", "read": ["raw.*"]}
    assert "NOINHERIT" in firm.refusal()


def test_a_role_that_only_writes_lifts_nothing(firm):
    firm.roles["feeder"] = {"tier": "raw", "privileges": {"hr.staff": ["insert"]}, "members": ["carol"]}
    firm.apply()
    assert (firm.ask("feeder", "insert into hr.staff values (2, 'x')"), firm.mail("carol")) == (None, hashed(MAIL))
    assert firm.mail("feeder", "hr.staff") == DENIED
