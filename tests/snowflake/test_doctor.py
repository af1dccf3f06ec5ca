"""`doctor` on Snowflake, and the probes of the first `apply`."""

import json

import pytest
from snowflake_account import DENIED, MAIL, PROBES
from support import KEY, hashed


def doctor(warehouse, status=0):
    checkups = warehouse.json("doctor", "prd", status=status)["checkups"]
    return {it["name"]: it for it in checkups}


def failed(checkups):
    return {name: it["found"] for name, it in checkups.items() if it["result"] == "failed"}


def everything(warehouse):
    return [str(warehouse.sql(f"show {it}")) for it in ["databases", "roles", "schemas in database x_gov"]]


def test_every_probe_passes_and_nothing_is_left_or_shown(warehouse):
    before, checkups = everything(warehouse), doctor(warehouse)
    assert {name for name, it in checkups.items() if it["result"] != "passed"} == {"access_history"}, checkups
    assert set(checkups) > {it["name"] for it in PROBES} and everything(warehouse) == before
    assert not [it for it in [MAIL, "見本", KEY, "secret"] if it in json.dumps(checkups, ensure_ascii=False)]


@pytest.mark.stand_in
def test_a_failed_line_says_what_follows_and_the_remedy(warehouse):
    warehouse.server.catalog.quirks |= {"policies round", "plans show results", "no timed grants"}
    warehouse.sql("revoke create database, manage grants on account from role x_keeper")
    warehouse.sql("grant usage on warehouse wh to role public")
    result = warehouse.run("doctor", "prd", status=1)
    lines = result.stdout.splitlines()
    at = [at for at, line in enumerate(lines) if line.startswith("FAIL")]
    names = {"account_privileges", "guard_keeps_decimals", "key_stays_out_of_plans", "grants_expire"}
    assert {lines[it].split("(")[-1][:-1] for it in at} == names, result.stdout
    assert all([line.split()[0] for line in lines[it + 1 : it + 4]] == ["found:", "so:", "remedy:"] for it in at)
    assert "it gave 1.00, and not 1.25" in result.stdout and "DOCTOR" not in str(everything(warehouse))


@pytest.mark.standard
@pytest.mark.stand_in
def test_standard_edition_is_found_out(warehouse):
    del warehouse.policy["snowflake"]["edition"]
    checkups = doctor(warehouse, status=1)
    assert list(failed(checkups)) == ["edition"] and checkups["keyed_masks_are_right"]["result"] == "passed"


@pytest.mark.stand_in
def test_a_place_that_cannot_be_reached_is_one_line(warehouse):
    warehouse.server.users["ADMIN"].password = "another"
    assert list(doctor(warehouse, status=1)) == ["connection"]


@pytest.mark.stand_in
def test_the_first_apply_governs_nothing_until_its_probes_pass(warehouse):
    warehouse.note_probes([])
    warehouse.server.catalog.quirks |= {"policies round", "plans show results"}
    error = warehouse.refusal()
    assert "`guard_keeps_decimals` failed" in error and "`key_stays_out_of_plans` failed" in error
    assert warehouse.ask("accountadmin", "show grants of role x_bi") == DENIED and warehouse.mail("x_loader") == MAIL

    warehouse.server.catalog.quirks.remove("policies round")
    warehouse.policy["snowflake"]["waived_probes"] = ["key_stays_out_of_plan"]
    assert "did you mean `key_stays_out_of_plans`" in warehouse.refusal()
    warehouse.policy["snowflake"]["waived_probes"] = ["key_stays_out_of_plans"]
    warehouse.apply()
    assert warehouse.mail("x_bi") == hashed(MAIL)

    warehouse.server.history.clear()
    warehouse.roles["x_new"] = {"read": ["raw.orders"]}
    warehouse.apply()
    assert "DOCTOR" not in str(warehouse.server.history)
    warehouse.server.catalog.quirks.add("no timed grants")
    warehouse.roles["x_pii"]["on_request"] = {"from": ["x_bi"], "max": "1h"}
    assert "`grants_expire` failed" in warehouse.refusal()


@pytest.mark.stand_in
def test_a_sql_mask_is_set_only_where_its_errors_quote_no_value(warehouse):
    warehouse.note_probes([it["name"] for it in PROBES if not it["name"].endswith("hide_errors")])
    warehouse.tags["mail"]["strong"] = {"sql": "to_varchar(cast(val as number))"}
    warehouse.server.catalog.quirks.add("errors show values")
    assert "`policies_hide_errors` failed" in warehouse.refusal()
    warehouse.server.catalog.quirks.clear()
    warehouse.apply()


def test_an_empty_schema_that_the_role_may_not_use_is_named_before_apply_begins(warehouse):
    warehouse.sql("create schema x_prd.later", "x_loader")
    warehouse.sql("grant ownership on schema x_prd.later to role accountadmin")
    warehouse.roles["x_guest"]["read"].append("later.*")
    assert "needs USAGE on the schema `LATER`" in warehouse.refusal()
    assert "needs USAGE on the schema `LATER`" in str(failed(doctor(warehouse, status=1)))
    assert warehouse.ask("accountadmin", "show grants of role x_bi") == DENIED
