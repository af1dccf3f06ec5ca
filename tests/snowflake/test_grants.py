"""Snowflake's kinds of grant and of object, and what must hold beside each."""

import pytest
from snowflake_account import DENIED, MAIL
from support import hashed

pytestmark = pytest.mark.stand_in


def powers(warehouse):
    return {it["role"]: it["reason"] for it in warehouse.json("verify", "prd", status=None)["privileged"]}


@pytest.mark.parametrize("container", ["schema x_gov.home_private", "database x_gov", "account"])
def test_no_key_is_stored_where_an_inherited_grant_would_open_it(warehouse, container):
    warehouse.sql(f"grant inherited select on all tables in {container} to role x_loader")
    for command in [["key", "init", "prd"], ["apply", "prd", "--yes"]]:
        assert "revoke inherited select on all tables in" in warehouse.run(*command, status=2).stderr
    assert "KEY" not in warehouse.tables("x_gov.home_private")


@pytest.mark.standard
def test_an_inherited_grant_is_never_taken_for_revoked_or_copied(warehouse):
    warehouse.apply()
    warehouse.sql("grant inherited select on all tables in schema x_prd.raw to role x_guest")
    assert ("grant", "X_GUEST", "RAW.CUSTOMERS") in warehouse.findings()
    assert 'revoke inherited select on all tables in schema "X_PRD"."RAW" from role X_GUEST' in warehouse.refusal()
    warehouse.copy()
    assert "X_GUEST" not in str(warehouse.sql("show grants on table x_dev.raw.customers", "x_keeper"))


def test_those_who_can_get_round_the_masks_are_listed(warehouse):
    warehouse.apply()
    warehouse.sql("""create role x_tagger; grant apply tag on account to role x_tagger;
        create role x_steward; grant manage grants on database x_prd to role x_steward""")
    assert "APPLY TAG" in powers(warehouse)["X_TAGGER"] and "MANAGE GRANTS" in powers(warehouse)["X_STEWARD"]


def test_a_raw_role_s_app_is_found(warehouse):
    warehouse.apply()
    warehouse.load("create streamlit x_prd.raw.board; grant usage on streamlit x_prd.raw.board to role x_pii")
    assert warehouse.findings() == set()
    warehouse.load("grant usage on streamlit x_prd.raw.board to role x_dev")
    assert warehouse.findings() == {("function", "X_DEV", "RAW.BOARD")}


def test_a_plan_that_shows_the_key_is_found(warehouse):
    warehouse.apply()
    warehouse.server.catalog.quirks.add("plans show results")
    assert ("key", "X_BI", "RAW.CUSTOMERS") in warehouse.findings()


def test_an_operator_s_temporary_table_does_not_change_the_key(desk, warehouse):
    warehouse.roles["x_ops"]["inherits"] = ["x_bi"]
    ask = desk.session()
    ask("create temporary table x_gov.home.key as select repeat('0', 64) as k")
    assert ask("select mail from x_prd.raw.customers where id = 1") == hashed(MAIL)
    with pytest.raises(warehouse.account.error, match="not authorized"):
        ask("create temporary table x_gov.home_private.key (k varchar)")


def test_an_operator_who_can_monitor_the_warehouse_is_found(desk, warehouse):
    warehouse.apply()
    assert warehouse.findings() == set()
    warehouse.sql("grant monitor on warehouse wh to role public")
    assert ("query_history", "X_OPS") in {it[:2] for it in warehouse.findings()}


@pytest.mark.standard
def test_future_grants_on_other_kinds_are_seen(desk, warehouse):
    for kind, privilege, what in [
        ("stages", "read", "read the loads' files"),
        ("procedures", "usage", "run the loads"),
    ]:
        warehouse.sql(f"grant {privilege} on future {kind} in database x_gov to role x_loader")
        assert what in warehouse.refusal()
        warehouse.sql(f"revoke {privilege} on future {kind} in database x_gov from role x_loader")
    warehouse.apply()
    for kind in ["dynamic tables", "external tables", "materialized views"]:
        warehouse.sql(f"grant select on future {kind} in schema x_prd.raw to role x_guest")
        assert [it for it in warehouse.findings() if it[1] == "X_GUEST" and kind in it[2]]


def test_the_guard_hides_newer_types_and_does_without_those_that_the_account_lacks(warehouse):
    warehouse.apply()
    warehouse.load("""alter table x_prd.raw.orders add column ip ipaddress default '192.0.2.1';
        alter table x_prd.raw.orders add column visit uuid default 'a'""")
    assert warehouse.ask("x_dev", "select count(*), max(ip), max(visit) from x_prd.raw.orders") == ["2", None, None]
    warehouse.tags["ip"], warehouse.columns["raw.orders"] = "nullify", {"ip": "ip", "visit": "ip"}
    warehouse.apply()
    assert [warehouse.ask(role, "select ip from x_prd.raw.orders") for role in ["x_dev", "x_pii"]] == [
        None,
        "192.0.2.1",
    ]
    assert warehouse.plan() == []


def test_a_loader_keeps_the_privileges_that_the_policy_cannot_give(warehouse):
    warehouse.sql("create role x_piper; grant usage, create stage, create pipe on schema x_prd.raw to role x_piper")
    warehouse.load("create schema x_prd.managed with managed access; create table x_prd.managed.t (id int)")
    warehouse.roles["x_piper"] = {"external": True, "tier": "raw", "create": ["raw"], "read": ["managed.*"]}
    warehouse.clear["managed.t"] = ["id"]
    warehouse.apply()
    held = {
        it["privilege"] for it in warehouse.sql("show grants on schema x_prd.raw") if it["grantee_name"] == "X_PIPER"
    }
    assert held == {"USAGE", "CREATE STAGE", "CREATE PIPE", "CREATE TABLE", "CREATE VIEW"} and warehouse.plan() == []


def test_others_policies_in_a_database_out_of_sight_stop_nothing(warehouse):
    warehouse.sql("""create database x_dev; create schema x_dev.s; grant usage on database x_prd to role accountadmin;
        grant usage on schema x_prd.raw to role accountadmin;
        create masking policy x_dev.s.theirs as (val varchar) returns varchar -> null;
        alter table x_prd.raw.customers modify column rank set masking policy x_dev.s.theirs""")
    warehouse.policy["snowflake"]["unguarded"] = ["raw"]
    for command in ["scan", "plan"]:
        assert "may not describe" in warehouse.run(command, "prd", status=None).stderr
    warehouse.apply()


def test_init_needs_no_privilege_on_the_account_and_copy_does(warehouse):
    warehouse.sql("revoke apply masking policy on account from role x_keeper")
    result = warehouse.run("init", warehouse.url("x_prd"), "--policy", "new.yml")
    assert (
        "warning: masking policies are left out" in result.stderr
        and "MAIL" in (warehouse.project / "new.yml").read_text().upper()
    )
    assert "error: the role `X_KEEPER` needs" in warehouse.copy(status=2).stderr


def test_tables_of_other_kinds(warehouse):
    warehouse.load("""create external table x_prd.raw.outside (id int); create hybrid table x_prd.raw.carts (id int, primary key (id));
        insert into x_prd.raw.carts values (1); create schema x_prd.logs; create event table x_prd.logs.events (id int)""")
    warehouse.clear |= {table: ["id"] for table in ["raw.outside", "raw.carts", "logs.events"]}
    warehouse.roles["x_guest"]["read"].append("logs.*")
    assert "the event table `LOGS.EVENTS`" in warehouse.refusal()
    warehouse.policy["snowflake"]["unguarded"] = ["logs"]
    warehouse.apply()
    assert warehouse.ask("x_guest", "select count(*) from x_prd.raw.outside") == "0"
    warehouse.copy()
    assert warehouse.ask("x_keeper", "select id from x_dev.raw.carts") == "1"


def test_plan_names_the_dynamic_tables_and_shares_that_masks_change(warehouse):
    warehouse.sql("""create role x_report; grant create database on account to role x_report; create share x_partner;
        grant usage on database x_prd to role x_report; grant usage on schema x_prd.raw to role x_report;
        grant select on table x_prd.raw.customers to role x_report; grant select on table x_prd.raw.customers to share x_partner""")
    warehouse.sql(
        "create database x_dev; create dynamic table x_dev.public.mails target_lag = '1 hour' warehouse = wh as select mail from x_prd.raw.customers",
        "x_report",
    )
    warnings = warehouse.run("plan", "prd").stderr
    assert (
        "`X_DEV.PUBLIC.MAILS` reads `RAW.CUSTOMERS` as `X_REPORT`" in warnings
        and "a share's consumers get NULL" in warnings
    )


def test_two_applies_do_not_run_at_once_and_a_killed_one_s_lock_lapses(warehouse):
    def pause(path, body):
        if body.get("sqlText", "").startswith("create role") and not paused:
            paused.append(warehouse.sql("select holder from x_gov.home_private.apply_lock", "x_keeper")[0]["holder"])

    paused, warehouse.server.fault = [], pause
    warehouse.apply()
    assert paused[0] and warehouse.ask("x_keeper", "select holder from x_gov.home_private.apply_lock") is None
    # As it stood while that run held it.
    held = f"holder = '{paused[0]}', login = 'ANNA', lapses_at = dateadd(second, 60, current_timestamp())"
    warehouse.sql(f"update x_gov.home_private.apply_lock set {held}", "x_keeper")
    warehouse.roles["x_new"] = {"read": ["raw.orders"]}
    assert "by `ANNA`, is changing this account" in warehouse.refusal("--lock-timeout", "1")
    assert warehouse.ask("accountadmin", "show grants of role x_new") == DENIED
    warehouse.server.advance(61)
    warehouse.apply()


def test_a_plan_for_a_thousand_tables_takes_at_most_200_statements(warehouse):
    warehouse.load("; ".join(f"create schema x_prd.s{schema}" for schema in range(10)))
    # The policies and roles of a governed database take statements too.
    warehouse.apply()
    for schema in range(10):
        warehouse.load("; ".join(f"create table x_prd.s{schema}.t{n} (id int, mail varchar(80))" for n in range(100)))
    warehouse.columns["s*.*"], warehouse.roles["x_guest"]["read"] = {"id": "clear", "mail": "mail"}, ["*.*"]
    warehouse.server.history.clear()
    changes = warehouse.plan()
    assert len([it for it in changes if it.startswith("classify")]) == 1000
    assert len(warehouse.server.history) <= 200, len(warehouse.server.history)


def test_many_tables_are_governed_as_few_are(warehouse):
    warehouse.load(
        "; ".join(f"create table x_prd.raw.t{n} as select id, mail from x_prd.raw.customers" for n in range(22))
    )
    warehouse.columns["raw.t*"] = {"id": "clear", "mail": "mail"}
    warehouse.apply()
    assert warehouse.mail("x_bi", "x_prd.raw.t21") == hashed(MAIL)
    warehouse.sql("grant insert on table x_prd.raw.t7 to role x_dev")
    warehouse.load("alter table x_prd.raw.t3 add column note varchar")
    assert "`NOTE` in `RAW.T3`" in warehouse.run("plan", "prd", status=2).stderr
    warehouse.load("alter table x_prd.raw.t3 drop column note")
    assert [it for it in warehouse.plan() if "INSERT" in it and "T7" in it] == warehouse.plan() != []
