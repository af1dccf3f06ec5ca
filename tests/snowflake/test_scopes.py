"""On Snowflake, a tier holds only on the tables that its role names."""

import random

import pytest
from random_roles import TABLES, VALUES, draw_roles, expected, said
from snowflake_account import DENIED, MAIL, NO_KEY
from support import ROOT, hashed

RELEASED = ROOT / "tests/fixtures/released/governed/snowflake.sql"


def add_staff(warehouse):
    warehouse.load(f"""create schema x_prd.hr; create table x_prd.hr.staff as select 1 as id, '{MAIL}' as mail;
        create table x_prd.raw.leads as select * from x_prd.hr.staff""")
    warehouse.sql("create role x_anna; create role x_carol; create role x_dan")
    warehouse.columns.update({table: {"id": "clear", "mail": "mail"} for table in ["hr.staff", "raw.leads"]})


@pytest.mark.stand_in
@pytest.mark.parametrize("suffix", ["", pytest.param("_masked", marks=pytest.mark.standard)])
@pytest.mark.parametrize("seed", [0, *(pytest.param(it, marks=pytest.mark.slow) for it in range(1, 4))])
def test_what_access_says_of_a_holder_of_random_roles_is_what_it_reads(warehouse, suffix, seed):
    add_staff(warehouse)
    draw, holders = random.Random(seed), ["x_anna", "x_carol", "x_dan"]
    for _ in range(2):
        roles = draw_roles(draw, [f"x_r{it}" for it in range(6)], [], holders, key="granted_to")
        warehouse.policy["roles"] = {**roles, "x_loader": {"external": True, "tier": "raw"}}
        warehouse.apply("--allow-widening")
        report = warehouse.json("access", "prd")
        held = {it: [name for name in roles if it in roles[name]["granted_to"]] for it in holders}
        for holder, names in (held | {name: [name] for name in roles}).items():
            for table in TABLES:
                value, tier = (
                    warehouse.mail(holder, "x_prd." + table.replace(".", f"{suffix}.")),
                    expected(roles, names, table),
                )
                assert (None if value == DENIED else VALUES.index(value)) == tier, (holder, table, roles)
                assert said(report, holder.upper(), table) == tier, (holder, table, roles)


def test_a_tier_reaches_new_tables_and_those_behind_its_views_but_no_others(warehouse):
    add_staff(warehouse)
    warehouse.load("create view x_prd.hr.mails as select id, mail from x_prd.raw.leads")
    warehouse.roles["x_hr"] = {"tier": "raw", "read": ["hr.*"], "granted_to": ["x_carol"]}
    warehouse.roles["x_hr"]["warehouses"], warehouse.roles["x_bi"]["granted_to"] = (
        warehouse.roles["x_guest"]["warehouses"],
        ["x_carol"],
    )
    assert "would have it on `RAW.LEADS` too" in warehouse.refusal()
    warehouse.roles["x_hr"]["read"].append("raw.leads")
    warehouse.roles["x_desk"] = {**warehouse.roles["x_hr"], "tier": "weak", "read": ["hr.mails"], "granted_to": []}
    warehouse.apply()
    warehouse.load(
        "create table x_prd.hr.later as select * from x_prd.hr.staff; create table x_prd.raw.later as select * from x_prd.hr.staff"
    )
    tables = ["hr.mails", "raw.customers", "hr.later", "raw.later"]
    assert [warehouse.ask("x_carol", f"select mail from x_prd.{it} order by id") for it in tables] == [
        MAIL,
        hashed(MAIL),
        MAIL,
        DENIED,
    ]
    assert warehouse.mail("x_desk", "x_prd.hr.mails") == "*****@example.jp"


def test_an_owner_whose_tier_misses_its_own_tables_is_refused(warehouse):
    warehouse.roles["x_loader"]["read"] = ["raw.orders"]
    assert "would store masked values" in warehouse.refusal()


@pytest.mark.stand_in
def test_an_account_that_an_earlier_release_governed_is_taken_over_with_no_gain_and_no_gap(warehouse):
    """The fixture is what `plan --sql` of c0922bc printed for this policy, without its comments."""
    add_staff(warehouse)
    warehouse.roles["x_hr"] = {"tier": "raw", "read": ["hr.*"], "granted_to": ["x_carol"]}
    warehouse.roles["x_bi"]["granted_to"] = ["x_carol"]
    warehouse.sql(RELEASED.read_text().strip().rstrip(";"), "x_keeper")
    seen = []

    def look(statement="last"):
        if not statement.startswith(("show", "describe", "select", "explain", "use")):
            asked = [("x_carol", "raw.customers"), ("x_carol", "hr.staff"), ("x_dev", "raw.customers")]
            seen.append(tuple(warehouse.mail(role, f"x_prd.{table}") for role, table in asked))

    warehouse.server.before = look
    widening = [it for it in warehouse.apply(env=NO_KEY).stdout.splitlines() if "[widens access" in it]
    # It had these through a masked role, which loses them.
    assert widening == [f"+ grant SELECT on future {it} in RAW to X_PII  [widens access]" for it in ["tables", "views"]]
    look()
    masked = warehouse.mail("x_bi")
    assert list(dict.fromkeys(seen)) == [(MAIL, MAIL, "*****@example.jp"), (masked, MAIL, "*****@example.jp")]
