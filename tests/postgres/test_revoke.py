"""Taking access away, whatever else is wrong."""

import pytest
from governed import DENIED, MAIL
from support import hashed, module

pytestmark = pytest.mark.every_version


def unclassified(shop):
    shop.owner.rows("alter table raw.orders add note text")
    return "no rule covers `note`"


def no_manifest(shop):
    shop.policy["dbt"] = {"project": "gone"}
    return "manifest"


def missing_member(shop):
    shop.roles["bi"]["members"] = ["departed"]
    return "does not exist"


def weakening(shop):
    shop.tags["name"]["strong"] = "keep"
    return "--allow-widening"


@pytest.mark.parametrize("block", [unclassified, no_manifest, missing_member, weakening])
def test_members_tiers_patterns_and_roles_go_although_the_rest_of_the_plan_stops(shop, block):
    shop.owner.rows("create role bob login")
    shop.roles["feed"] = {"tier": "raw", "write": ["raw.customers", "raw.orders"]}
    shop.apply()
    cause = block(shop)
    shop.roles["pii_dev"]["members"], shop.roles["dev"]["tier"] = ["bob"], "strong"
    shop.roles["feed"]["write"] = ["raw.orders"]
    del shop.roles["app"]
    error = shop.run("apply", "shop", "--yes", status=2).stderr
    assert cause in error and "done all the same: " in error and "take pii_dev from alice" in error
    assert [shop.mail(role) for role in ["alice", "bob", "app", "feed", "dev"]] == [DENIED] * 4 + [hashed(MAIL)]
    assert {shop.mail(role, "raw.customers") for role in ["alice", "app", "feed"]} == {DENIED}
    assert shop.ask("feed", "insert into raw.orders (yen) values (1) returning yen") == 1
    assert shop.ask("bi", "select name from raw_masked.customers") == "***MASKED***"
    assert shop.json("apply", "shop", "--yes", "--revoke-only")["changes"] == []


def test_revoking_alone_succeeds_and_waits_for_no_reader(shop):
    shop.apply()
    unclassified(shop), no_manifest(shop)
    shop.roles["app"] = {"tier": "weak", "read": ["raw.*"]}
    assert "revoke DELETE, INSERT, SELECT, UPDATE on raw.customers" in shop.run("plan", "shop", "--revoke-only").stdout
    with shop.admin.connect() as reader, reader.transaction():
        # The second is the lock of another `apply`.
        reader.execute("select from raw_masked.customers; select pg_advisory_xact_lock(x'626f6b61736869'::bigint)")
        shop.run("apply", "shop", "--revoke-only", "--lock-timeout", 1, answer="y\n")
    assert (shop.mail("app"), shop.mail("app", "raw.customers")) == ("*****@example.jp", DENIED)


def test_a_plan_that_is_declined_or_misspelt_takes_nothing_away(shop):
    shop.apply()
    shop.roles["guest"]["read"] = ["rwa.*"]
    assert "did you mean `raw`" in shop.refusal()
    shop.roles["guest"]["read"], shop.roles["pii_dev"]["members"] = ["raw.*"], []
    shop.run("apply", "shop", answer="n\ny\n", status=2)
    assert shop.mail("alice") == MAIL


def test_a_new_tag_holds_although_another_column_waits_for_its_rule(shop):
    shop.apply()
    shop.owner.rows("create table raw.later (note text)")
    shop.clear["raw.orders"].remove("yen")
    shop.tags["amount"], shop.columns["raw.orders"] = "nullify", {"yen": "amount"}
    assert "update the masked view raw_masked.orders" in shop.run("apply", "shop", "--yes", status=2).stderr
    assert [shop.ask("dev", f"select yen from {it}.orders") for it in ["raw_masked", "raw"]] == [None, DENIED]


def test_a_session_that_had_set_the_role_is_named_until_it_is_ended(shop):
    shop.apply()
    shop.roles["pii_dev"]["members"] = []
    alice, query = shop.admin.used_by("alice"), "select mail from raw.customers where id = 1"
    with alice.connect() as session:
        session.execute("set role pii_dev")
        pid = session.info.backend_pid
        assert f"session {pid} of `alice`" in shop.apply().stderr
        assert session.execute(query).fetchone() == (MAIL,)
        with alice.connect() as later:
            shop.tags["mail"]["weak"] = "hash"
            shop.apply()
            assert [it["pid"] for it in shop.json("access", "shop")["sessions"]] == [pid]
            report = shop.json("apply", "shop", "--yes", "--revoke-only", "--end-sessions")
            assert (report["sessions"], [it["pid"] for it in report["ended_sessions"]]) == ([], [pid])
            assert later.execute("select 1").fetchone() == (1,)
        with pytest.raises(module("psycopg").OperationalError):
            session.execute(query)
    assert "session" not in shop.run("plan", "shop").stderr
    assert shop.admin.values("select pg_has_role('keeper', 'alice', 'usage')") == [False]
