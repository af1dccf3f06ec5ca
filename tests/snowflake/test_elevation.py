"""Roles that are lent for a while, the audit trail, and leaving."""

import pytest
from page_client import reasons, served
from snowflake_account import DENIED, MAIL, spelt_out
from support import KEY, hashed, module

pytestmark = pytest.mark.stand_in


@pytest.fixture
def office(warehouse):
    warehouse.sql("create user anna password = 'secret'; create user sam password = 'secret'")
    warehouse.roles["x_bi"]["members"] = ["anna"]
    warehouse.roles["x_security"] = {"members": ["sam"], "granted_to": ["x_keeper"], "warehouses": ["wh"]}
    warehouse.roles["x_lent"] = {"tier": "raw", "on_request": {"from": ["x_bi"], "max": "8h"}}
    return warehouse


def elevate(office, user, *arguments, status=0):
    role = spelt_out({"anna": "x_bi", "sam": "x_security"}[user])
    env = {"SNOWFLAKE_CONNECTIONS_TEST_USER": user, "SNOWFLAKE_CONNECTIONS_TEST_ROLE": role}
    result = office.json("elevate", office.url("x_prd"), *arguments, status=status, env=env)
    return result["problems"][0]["message"] if status else result["elevations"]


def session_of(office, user, table="x_prd.raw.customers"):
    logins = module("snowflake_stand_in.login").Logins(office.server)
    tokens = logins.open({"LOGIN_NAME": user, "PASSWORD": "secret"}, {"roleName": spelt_out("x_bi"), "warehouse": "wh"})
    session = office.server.sessions[tokens["token"]]
    return lambda: office.server.execute(session, spelt_out(f"select mail from {table} where id = 1")).rows[0][0]


@pytest.mark.parametrize("schema", ["raw", pytest.param("raw_masked", marks=pytest.mark.standard)])
def test_raw_access_ends_by_itself_in_an_open_session(office, schema):
    office.apply()
    mail = session_of(office, "anna", f"x_prd.{schema}.customers")
    assert mail() == hashed(MAIL)
    (request,) = elevate(office, "anna", "x_lent", "--for", "2h", "--reason", "it's 調査")
    assert (request["state"], request["reason"], mail()) == ("active", "it's 調査", MAIL)
    assert office.plan() == [] and "is elevated to `X_LENT`" in office.run("verify", "prd").stdout
    office.server.advance(2 * 3600 + 2)
    assert (mail(), elevate(office, "anna", "--list")[0]["state"]) == (hashed(MAIL), "expired")


def test_approval_limits_and_early_ends(office):
    office.roles["x_lent"]["on_request"]["approvers"] = ["x_security"]
    office.apply()
    mail, asking = session_of(office, "anna"), ["x_lent", "--reason", "a ticket", "--for"]
    assert "at most 8h" in elevate(office, "anna", *asking, "9h", status=2)
    assert "holds no role" in elevate(office, "sam", *asking, "1h", status=2)
    (request,) = elevate(office, "anna", *asking, "1h")
    assert "no such request" in elevate(office, "anna", "--approve", request["id"], status=2) and mail() == hashed(MAIL)
    assert elevate(office, "sam", "--approve", request["id"])[0]["approved_by"] == "SAM" and mail() == MAIL
    assert elevate(office, "sam", "--end", request["id"])[0]["state"] == "ended" and mail() == hashed(MAIL)
    kinds = [(it["kind"], it["login"]) for it in office.json("audit", "prd")["events"]]
    assert kinds == [("apply", "ADMIN"), ("elevation", "ANNA"), ("elevation", "SAM"), ("elevation", "SAM")]


def test_a_lent_role_goes_with_the_right_to_ask_and_cannot_be_made_to_stay(office):
    office.apply()
    elevate(office, "anna", "x_lent", "--for", "1h", "--reason", "a ticket")
    office.sql("grant role x_lent to user anna")
    assert ("member", "user ANNA", "X_LENT") in office.findings()
    office.apply()
    assert office.sql("show grants of role x_lent") == []
    elevate(office, "anna", "x_lent", "--for", "1h", "--reason", "a ticket")
    office.roles["x_bi"]["members"] = []
    office.apply("--revoke-only")
    assert office.sql("show grants of role x_lent") == []


def test_audit_has_each_job_and_the_reads_of_raw_columns(desk, office):
    office.apply()
    office.copy()
    office.run("key", "export", "prd")
    desk.put("email,business_date,flag\nnew@example.jp,2024-01-01,go\n")
    desk.call()
    result = office.run("audit", "prd")
    assert "governance_viewer" in result.stdout + result.stderr
    office.sql("grant database role snowflake.governance_viewer to role x_keeper")
    mail = session_of(office, "anna")
    mail()
    elevate(office, "anna", "x_lent", "--for", "1h", "--reason", "a ticket")
    mail()
    events = office.json("audit", "prd", "--since", "1d")["events"]
    assert [it["kind"] for it in events if it["kind"] != "read"] == [
        "apply",
        "copy",
        "key",
        "load",
        "elevation",
        "elevation",
    ]
    (read,) = [it for it in events if it["kind"] == "read" and it["login"] == "ANNA"]
    assert "RAW.CUSTOMERS" in read["summary"] and "`MAIL`" in read["summary"] and "NAME" not in read["summary"]
    assert not [it for it in [MAIL, KEY] if it in str(events)]
    env = {"SNOWFLAKE_CONNECTIONS_TEST_ROLE": spelt_out("x_ops")}
    assert "may not read the audit trail" in office.run("audit", "prd", env=env, status=2).stderr


@pytest.mark.parametrize("edition", ["enterprise", pytest.param("standard", marks=pytest.mark.standard)])
def test_remove_leaves_the_account_as_it_was_found(desk, office, edition):
    office.sql("""create role x_dash; grant usage on database x_prd to role x_dash; grant usage on schema x_prd.raw to role x_dash;
        grant select, insert on table x_prd.raw.orders to role x_dash""")
    office.roles["x_dash"] = {"external": True, "read": ["raw.customers"], "rows": {"raw.customers": "id = 1"}}

    def state():
        shown = [
            "grants on table x_prd.raw.orders",
            "grants on table x_prd.raw.customers",
            "grants on schema x_prd.raw",
        ]
        grants = [{(it["privilege"], it["grantee_name"]) for it in office.sql(f"show {what}")} for what in shown]
        lists = ["roles", "views in database x_prd", "user procedures in schema x_gov.home"]
        return grants, [[it["name"] for it in office.sql(f"show {what}")] for what in lists]

    before = state()
    office.apply()
    assert office.ask("x_dash", "select 1 from x_prd.raw.orders") == DENIED
    office.run("remove", "prd", "--yes")
    assert state() == before and office.ask("x_loader", "select count(mail) from x_prd.raw.customers") == "2"
    assert office.json("audit", "prd")["events"][-1]["kind"] == "remove"


def test_a_grant_that_outlasts_the_right_to_ask_is_listed_and_can_be_ended(office):
    office.roles["x_lent"]["on_request"]["approvers"] = ["x_security"]
    office.apply()
    mail, (request,) = session_of(office, "anna"), elevate(office, "anna", "x_lent", "--for", "2h", "--reason", "why")
    elevate(office, "sam", "--approve", request["id"])
    assert mail() == MAIL
    office.sql("revoke role x_bi from user anna")
    assert elevate(office, "sam", "--list")[0]["state"] == "active"
    elevate(office, "sam", "--end", request["id"])
    assert "ANNA" not in str(office.sql("show grants of role x_lent"))


def test_the_page_lends_roles_and_shows_the_trail_by_each_user_s_own_rights(office):
    office.roles["x_lent"]["on_request"]["approvers"] = ["x_security"]
    office.apply()
    office.sql("create user bob password = 'secret'; create user olive password = 'secret'")
    office.sql("grant role x_keeper to user olive")
    mail, wish = session_of(office, "anna"), {"role": spelt_out("x_lent"), "seconds": 3600, "reason": "it's 調査"}

    def answer(user, path, **fields):
        assert client.sign_in(user, "secret") == 200
        status, body = client.post(f"/api/elevations{path}", **fields)
        return body["elevations"][0]["state"] if status == 200 else reasons(body)[0]

    with served(office.project, "prd", **office.account.environment) as client:
        assert [answer(it, "", **wish) for it in ["bob", "sam", "anna"]] == ["may_not_ask", "may_not_ask", "pending"]
        (request,) = client.ask("/api/elevations")[1]["elevations"]
        assert [answer(it, f"/{request['id']}/approve") for it in ["anna", "sam"]] == ["may_not_approve", "active"]
        assert (mail(), answer("anna", f"/{request['id']}/end"), mail()) == (MAIL, "ended", hashed(MAIL))
        assert client.ask("/api/audit/access")[1] == {"may_read": False}
        assert reasons(client.ask("/api/audit")[1]) == ["may_not_read_trail"]
        client.sign_in("olive", "secret")
        assert client.ask("/api/audit/access")[1] == {"may_read": True}
        trail = client.ask("/api/audit?kind=elevation")[1]
        assert ([it["login"] for it in trail["events"]], trail["problems"]) == (["ANNA", "SAM", "ANNA"], [])
        # A load that follows must have its one role alone.
        assert not [it for it in office.server.sessions.values() if it.user.name == "OLIVE" and it.secondary]
