"""Raw access that ends by itself."""

import time

import pytest
from governed import DENIED, MAIL
from support import hashed, module

pytestmark = pytest.mark.every_version
QUERY = "select mail from raw_masked.customers where id = 1"


@pytest.fixture
def desk(shop):
    shop.owner.rows("create role anna login; create role ben login noinherit; create role sam login")
    shop.roles.clear()
    shop.roles.update(
        support={"tier": "strong", "read": ["raw.customers"], "members": ["anna", "ben"]},
        security={"members": ["sam", "anna"]},
        pii={"tier": "raw", "on_request": {"from": ["support"], "max": "8h"}},
    )
    return shop


def elevate(shop, login, *arguments, status=0):
    result = shop.json("elevate", shop.admin.used_by(login), *arguments, status=status)
    return result["problems"][0] if status else result["elevations"]


def test_a_lease_counts_once_it_is_committed_and_ends_on_time_inside_an_open_transaction(desk):
    assert "(may have pii for up to 8h, without approval)  [widens access]" in desk.run("plan", "shop").stdout
    desk.apply()
    with desk.admin.used_by("anna").connect() as anna:
        with anna.transaction(force_rollback=True):
            anna.execute("select bokashi_access.elevate('pii', '1h', 'off the record')")
            assert anna.execute(QUERY).fetchone() == (hashed(MAIL),)
        anna.execute("select bokashi_access.elevate('pii', '1.5s', 'a ticket')")
        anna.execute("begin isolation level repeatable read")
        assert anna.execute(QUERY, prepare=True).fetchone() == (MAIL,)
        assert (desk.mail("support"), desk.mail("anna", "raw.customers")) == (hashed(MAIL), DENIED)
        time.sleep(1.5)
        assert anna.execute(QUERY, prepare=True).fetchone() == (hashed(MAIL),)
    assert [it["state"] for it in elevate(desk, "anna", "--list")] == ["expired"]


def test_a_lease_can_be_ended_early_even_inside_an_open_transaction(desk):
    desk.apply()
    (lease,) = elevate(desk, "ben", "pii", "--for", "2h", "--reason", "it's 調査")
    assert (lease["state"], lease["reason"], lease["seconds"]) == ("active", "it's 調査", 7200)
    report = desk.json("verify", "shop", "--strict")
    assert any(it["role"] == "ben" and "is elevated to `pii`" in it["reason"] for it in report["privileged"])
    with desk.admin.used_by("ben").connect() as ben:
        ben.execute("set role support; begin isolation level repeatable read")
        assert ben.execute(QUERY).fetchone() == (MAIL,)
        assert elevate(desk, "anna", "--end", lease["id"], status=2)["code"] == "permission_denied"
        assert elevate(desk, "keeper", "--end", lease["id"])[0]["ended_by"] == "keeper"
        assert ben.execute(QUERY).fetchone() == (hashed(MAIL),)


def test_someone_else_must_approve_and_a_lease_goes_with_the_right_to_ask(desk):
    desk.roles["pii"]["on_request"]["approvers"] = ["security"]
    desk.apply()
    assert "may also have `pii` for up to 8h, if `security` approves" in desk.run("access", "shop").stdout
    (request,) = elevate(desk, "anna", "pii", "--for", "1h", "--reason", "a ticket")
    assert (request["state"], desk.mail("anna"), elevate(desk, "ben", "--list")) == ("pending", hashed(MAIL), [])
    assert "someone else" in elevate(desk, "anna", "--approve", request["id"], status=2)["message"]
    assert "no request" in elevate(desk, "ben", "--approve", request["id"], status=2)["message"]
    assert elevate(desk, "sam", "--approve", request["id"])[0]["approved_by"] == "sam"
    assert (desk.mail("anna"), desk.mail("sam")) == (MAIL, DENIED)
    del desk.roles["pii"]["on_request"]
    desk.run("apply", "shop", "--yes", "--revoke-only")
    assert desk.mail("anna") == hashed(MAIL)
    desk.apply()
    assert desk.admin.values("select to_regnamespace('bokashi_access')") == [None]


def test_a_request_beyond_the_terms_is_refused_and_nobody_can_write_a_lease(desk):
    desk.apply()
    too_long = elevate(desk, "anna", "pii", "--for", "9h", "--reason", "x", status=2)
    assert ("at most 08:00:00" in too_long["message"], too_long["line"]) == (True, 1)
    assert "holds no role" in elevate(desk, "sam", "pii", "--for", "1h", "--reason", "x", status=2)["message"]
    for arguments in ["'pii', '1 month', 'x'", "'pii', null, 'x'", "'pii', '1h', ' '", "'support', '1h', 'x'"]:
        with pytest.raises(module("psycopg").errors.InvalidParameterValue):
            desk.ask("anna", f"select bokashi_access.elevate({arguments})")
    desk.admin.rows("grant pg_write_all_data to anna")
    assert (
        desk.ask("anna", "insert into bokashi_access.leases values (1, 'anna', 'pii', 'support', 'infinity')") == DENIED
    )
    desk.owner.rows("grant select on bokashi_access.requests to anna")
    assert desk.plan() == ["update the functions by which logins are elevated"]
    desk.apply()
    assert desk.project.copy(desk.admin).values("select to_regnamespace('bokashi_access')") == [None]


def test_a_role_on_request_lends_the_tables_that_it_reads(desk):
    desk.roles["pii"]["read"] = ["raw.orders"]
    desk.apply()
    count = "select count(*) from raw_masked.orders"
    assert (desk.ask("anna", count), desk.ask("sam", count), desk.findings("--strict")) == (0, DENIED, set())
    elevate(desk, "anna", "pii", "--for", "1h", "--reason", "x")
    assert (desk.ask("anna", count), desk.mail("anna")) == (2, hashed(MAIL))


@pytest.mark.parametrize(("answer", "kind"), [("true", "raw_value"), ("false", "wrong_value")])
def test_verify_tries_a_lease_and_an_expired_one(desk, answer, kind):
    desk.apply()
    desk.owner.rows(f"""create or replace function bokashi_access.lends(reader name, carriers name[])
        returns boolean language sql as 'select {answer}'""")
    assert (kind, "support", "raw_masked.customers") in desk.findings()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"on_request": {"from": ["support"], "max": "1h", "approvers": ["securty"]}}, "did you mean `security`"),
        ({"on_request": {"from": ["support"], "max": "1h", "approvers": []}}, "this list is empty"),
        ({"on_request": {"from": ["support"], "max": "8"}}, "expected a length of time"),
        ({"write": ["raw.*"]}, "only reading can be lent"),
        ({"members": ["support"]}, "`support` has it all the time"),
    ],
)
def test_terms_that_would_not_hold_are_refused_with_their_line(desk, change, said):
    desk.roles["pii"].update(change)
    error = desk.run("plan", "shop", status=2).stderr
    assert said in error and "bokashi.yml:1:" in error


def test_a_lease_does_not_come_back_with_the_role_that_asked(desk):
    desk.apply()
    elevate(desk, "anna", "pii", "--for", "1h", "--reason", "a ticket")
    for members in [["ben"], ["anna", "ben"]]:
        desk.roles["support"]["members"] = members
        desk.apply()
    assert (desk.mail("anna"), elevate(desk, "anna", "--list")[0]["state"]) == (hashed(MAIL), "ended")
    assert "of anna" in desk.run("audit", "shop").stdout


def test_a_tier_that_would_hold_beyond_its_role_s_rows_is_not_lent(desk):
    desk.roles["pii"].update(read=["raw.customers"], rows={"raw.customers": "rank = 'gold'"})
    assert "its tier would hold beyond its `rows`" in desk.refusal()
