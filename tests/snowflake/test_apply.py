"""`apply` on Snowflake: its script, its key, what it refuses, and that it may stop anywhere."""

import re

import pytest
from snowflake_account import BY_ROLE, DENIED, MAIL, NO_KEY, ROW
from support import KEY, PEPPER, hashed


def test_a_role_that_cannot_see_every_policy_is_refused(warehouse):
    warehouse.sql("revoke apply masking policy on account from role x_keeper")
    assert "needs `APPLY MASKING POLICY`" in warehouse.run("plan", "prd", status=2).stderr


def test_a_materialized_view_is_never_broken(warehouse):
    warehouse.load("create materialized view x_prd.raw.kept as select id from x_prd.raw.customers")
    warehouse.clear["raw.kept"] = ["id"]
    assert "while a materialized view is built on it" in warehouse.refusal()


def test_the_script_does_what_apply_does(warehouse):
    assert "key init" in warehouse.run("plan", "prd", "--sql", status=2).stderr
    script = warehouse.run("plan", "prd", "--sql", env=NO_KEY).stdout
    warehouse.sql(re.sub(r"(?m)^--.*", "", script).strip().rstrip(";"), "x_keeper")
    assert warehouse.run("plan", "prd", "--sql", "--check", env=NO_KEY).stdout.startswith("-- No changes")


def sights(warehouse, roles):
    """Each role's cells that are not NULL."""
    rows = {role: warehouse.ask(role, ROW.format("raw")) for role in roles}
    return {(role, cell) for role, row in rows.items() if row != DENIED for cell in row if cell}


def first_apply(warehouse):
    warehouse.sql("grant usage on database x_prd to role x_late; grant usage on schema x_prd.raw to role x_late")


def swap_masks_and_tiers(warehouse):
    """Name and mail trade tags whose masks also change, and one role gains a tier as it loses the table."""
    warehouse.roles["x_late"]["read"] = ["raw.*"]
    warehouse.columns["raw.customers"].update(name="one", mail="two")
    warehouse.tags.update(one={"weak": "keep"}, two={})
    warehouse.apply()
    warehouse.columns["raw.customers"].update(name="two", mail="one")
    warehouse.tags.update(one={}, two={"weak": "keep"})
    warehouse.roles["x_late"].update(tier="raw", read=["raw.orders"])


def adopt(warehouse):
    warehouse.sql(
        """create masking policy x_prd.raw.theirs as (val varchar) returns varchar -> null;
        alter table x_prd.raw.customers modify column mail set masking policy x_prd.raw.theirs""",
        "x_keeper",
    )
    warehouse.sql("grant select on table x_prd.raw.customers to role x_late")
    warehouse.roles["x_late"]["read"] = ["raw.*"]
    first_apply(warehouse)


@pytest.mark.stand_in
@pytest.mark.parametrize("prepare", [first_apply, swap_masks_and_tiers, adopt])
def test_stopping_after_any_statement_exposes_nothing_new(warehouse, prepare):
    warehouse.sql("create role x_late")
    warehouse.roles["x_late"] = {"external": True}
    prepare(warehouse)
    prefixes = []

    def look(statement="last"):
        if not statement.startswith(("show", "describe", "select", "explain", "use")):
            roles = {it["name"].lower() for it in warehouse.sql("show roles")} & {*BY_ROLE, "x_late"}
            prefixes.append((statement, sights(warehouse, roles)))

    warehouse.server.before = look
    warehouse.apply("--allow-widening", "--adopt")
    look()
    allowed = prefixes[0][1] | prefixes[-1][1]
    assert len(prefixes) > 10 and prefixes[0][1] != prefixes[-1][1]
    assert [
        (before, seen - allowed)
        for (before, _), (_, seen) in zip(prefixes, prefixes[1:], strict=False)
        if seen - allowed
    ] == []


@pytest.mark.stand_in
def test_an_apply_that_stops_anywhere_is_finished_by_the_next(warehouse):
    """Each run is stopped after its first few statements."""
    count = 0

    def fail(statement):
        nonlocal count
        is_change = "APPLY_LOCK" not in statement and not statement.startswith(
            ("show", "describe", "select", "explain", "use")
        )
        count += is_change
        if count > 9 and is_change:
            raise warehouse.account.error("000630", "Statement reached its statement or warehouse timeout")

    warehouse.server.before = fail
    for _ in range(20):
        count = 0
        result = warehouse.run("apply", "prd", "--yes", status=None)
        if result.returncode == 0:
            break
        assert "stopped after" in result.stderr
    assert result.returncode == 0
    assert {role: warehouse.ask(role, ROW.format("raw")) for role in BY_ROLE} == BY_ROLE


@pytest.mark.stand_in
def test_the_key_is_drawn_in_the_server_or_sent_so_that_history_lacks_it(warehouse):
    warehouse.apply(env=NO_KEY)
    drawn = warehouse.run("key", "export", "prd", env=NO_KEY).stdout.strip()
    assert "differs" in warehouse.refusal()
    warehouse.run("key", "rotate", "prd", "--yes")
    assert warehouse.mail("x_bi") == hashed(MAIL) and warehouse.findings() == set()
    history = "".join(warehouse.server.history)
    assert not [secret for secret in [drawn, KEY, KEY[:8], PEPPER] if secret in history]
    assert "account_usage" not in history.lower() and "KEY" not in warehouse.tables("x_gov.home")
    assert {
        warehouse.ask(role, query)
        for role in BY_ROLE
        for query in ["select k from x_gov.home_private.key", "select x_gov.home.bokashi_key()"]
    } == {DENIED}


def test_a_home_that_future_grants_would_open_is_refused(warehouse):
    warehouse.sql("grant select on future tables in database x_gov to role x_loader")
    assert "would let `X_LOADER` read the key" in warehouse.refusal()
    assert warehouse.tables("x_gov.home") == []


def test_a_policy_without_roles_is_refused_since_it_would_mask_nothing(warehouse):
    del warehouse.policy["roles"]
    assert "no column would be masked" in warehouse.refusal()


def test_the_keys_that_are_only_for_postgresql_are_refused_by_name(warehouse):
    warehouse.policy.update(masked_schemas={"RAW": "SAFE"}, range_scans=["raw.*"])
    error = warehouse.refusal()
    assert "`masked_schemas` is only" in error and "`range_scans` is only" in error


def test_the_plan_names_a_role_outside_the_policy_that_will_read_null(warehouse):
    warehouse.sql("create role x_old; grant select on table x_prd.raw.customers to role x_old")
    warehouse.sql("grant select on table x_prd.raw.orders to role x_old")
    (broken,) = warehouse.json("plan", "prd")["breaks"]
    assert broken["who"] == ["X_OLD"] and "`NAME`, `MAIL`, `BIRTHDAY` of" in broken["message"]
