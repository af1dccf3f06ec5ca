"""`verify`, with each kind of leak planted."""

import re
import subprocess

import pytest
from governed import DENIED, MAIL
from support import ROOT, module, shared_data

CUSTOMERS = "raw.customers"
ELSEWHERE = "create schema lab; grant usage on schema lab to public;"
DEFINER = (
    "create function lab.peek() returns text language sql security definer as 'select min(mail) from raw.customers';"
)

# What a superuser plants, the query that then leaks, and the finding.
LEAKS = {
    "grant": ("grant select on raw.customers to stranger", "stranger", CUSTOMERS, ("grant", "stranger", CUSTOMERS)),
    "own role": ("grant select on raw.customers to bi", "dev", CUSTOMERS, ("not_denied", "dev", CUSTOMERS)),
    "column": ("grant select (mail) on raw.customers to stranger", "stranger", CUSTOMERS, ("grant", "stranger", CUSTOMERS)),
    "public": ("grant select on raw.customers to public", "guest", CUSTOMERS, ("grant", "PUBLIC", CUSTOMERS)),
    "read all": ("grant pg_read_all_data to stranger", "stranger", CUSTOMERS, ("reads_everything", "stranger", "pg_read_all_data")),
    "read all, by way of another": ("create role middle in role pg_read_all_data role bi", "bi", CUSTOMERS, ("reads_everything", "bi", "pg_read_all_data")),
    "member": ("grant pii_dev to stranger", "stranger", "raw_masked.customers", ("member", "stranger", "pii_dev")),
    "tier": ("grant pii to bi", "bi", "raw_masked.customers", ("raw_value", "bi", "raw_masked.customers")),
    "owner": ("alter table raw.customers owner to stranger; grant stranger to guest", "guest", CUSTOMERS, ("privileged", "guest", "stranger")),
    "edited view": ("create or replace view raw_masked.customers as table raw.customers", "guest", "raw_masked.customers", ("raw_value", "guest", "raw_masked.customers")),
    "view elsewhere": (ELSEWHERE + "create view lab.v as select lower(mail) as mail from raw.customers; grant select on lab.v to stranger", "stranger", "lab.v", ("view", "stranger", "lab.v")),
    "view of a view": (ELSEWHERE + "create view lab.a as table raw.customers; create view lab.b as table lab.a; grant select on lab.b to bi", "bi", "lab.b", ("view", "bi", "lab.b")),
    "materialized masks": (ELSEWHERE + "create materialized view lab.m as table raw_masked.customers; grant select on lab.m to bi", "bi", "lab.m", ("view", "bi", "lab.m")),
    "view beside the masked": ("create view raw_masked.extra as table raw.customers; grant select on raw_masked.extra to bi", "bi", "raw_masked.extra", ("view", "bi", "raw_masked.extra")),
    "child table": (ELSEWHERE + f"create table lab.child () inherits (raw.customers); insert into lab.child (mail) values ('{MAIL}'); grant select on lab.child to bi", "bi", "lab.child", ("grant", "bi", "lab.child")),
    "function": (ELSEWHERE + DEFINER, "guest", "lab.peek() as mail", ("function", "PUBLIC", "lab.peek")),
    "function for one": (ELSEWHERE + DEFINER + "revoke all on function lab.peek from public; grant execute on function lab.peek to bi", "dev", "lab.peek() as mail", ("function", "dev", "lab.peek")),
}  # fmt: skip


@pytest.mark.parametrize("leak", LEAKS)
@pytest.mark.every_version
def test_a_planted_leak_is_real_and_is_found(shop, leak):
    plant, role, source, finding = LEAKS[leak]
    shop.apply()
    shop.admin.rows(f"create role stranger; grant usage on schema raw to stranger; {plant}")
    assert shop.ask(role, f"select min(mail) from {source}") == MAIL
    assert finding in shop.findings()


def test_a_grant_on_a_partition_in_any_schema_is_found(shop):
    shop.owner.rows(
        ELSEWHERE
        + "create table raw.visits (id int, mail text) partition by list (id); create table lab.visits_1 partition of raw.visits default"
    )
    shop.columns["raw.visits"] = {"id": "clear", "mail": "mail"}
    shop.apply()
    shop.owner.rows("grant select on lab.visits_1 to bi")
    assert shop.findings() == {("partition", "bi", "lab.visits_1")}


@pytest.mark.parametrize("scope", ["", "in schema raw"])
@pytest.mark.every_version
def test_default_privileges_are_found(shop, scope):
    shop.apply()
    shop.owner.rows(f"alter default privileges {scope} grant select on tables to public")
    assert {(kind, role) for kind, role, _ in shop.findings()} == {("default_privilege", "PUBLIC")}


def test_a_readable_key_a_wrong_mask_and_lost_access_are_found(shop):
    shop.apply()
    shop.owner.rows("grant select on bokashi.key to alice; revoke insert on raw.orders from app")
    shop.tags["name"]["weak"] = {"partial": {"last": 1}}
    assert shop.findings() > {
        ("key", "alice", "bokashi.key"),
        ("lost_access", "app", "raw.orders"),
        ("wrong_value", "dev", "raw_masked.customers"),
    }


@pytest.mark.every_version
def test_harmless_objects_are_no_findings(shop):
    shop.apply()
    shop.owner.rows(
        ELSEWHERE
        + DEFINER
        + """revoke all on function lab.peek from public; grant execute on function lab.peek to pii;
        create view lab.ranks as select id, rank from raw.customers; create view lab.own with (security_invoker) as table raw.customers;
        create role stranger; grant select on lab.ranks, lab.own, raw.orders to stranger; grant select (rank) on raw.customers to stranger"""
    )
    assert shop.findings() == set()


@pytest.mark.every_version
def test_what_cannot_be_checked_is_never_passed(shop):
    shop.admin.rows("create role outsider")
    shop.roles["outsider"] = {"external": True, "tier": "weak", "read": ["raw.*"]}
    shop.owner.rows("truncate raw.orders; update raw.customers set birthday = null")
    shop.apply()
    before = shop.state()
    report = shop.json("verify", "shop", status=1)
    assert shop.state() == before
    unchecked = {it["subject"]: it["fails"] for it in report["not_checked"]}
    assert unchecked == {"raw.orders": False, "raw.customers.birthday": False, "role outsider": True}
    results = {it["role"]: it["result"] for it in report["roles"]}
    assert (results["outsider"], results["bi"], results["pii"]) == ("not checked", "partly checked", "passed")
    assert {it["role"] for it in report["privileged"]} == {"postgres", "keeper"}
    assert "grant it to `keeper`" in shop.run("verify", "shop", "--accept", "role outsider", status=1).stdout
    shop.admin.rows("grant outsider to keeper")
    assert "it is empty" in shop.run("verify", "shop", "--strict").stdout


def test_a_column_whose_mask_cannot_be_computed_fails_until_it_is_accepted(shop):
    shop.apply()
    shop.admin.rows("create role auditor login in role pii_dev, app")
    shop.roles["pii_dev"]["members"].append("auditor")
    shop.roles["app"]["members"] = ["auditor"]
    shop.policy["targets"]["shop"] = str(shop.admin.used_by("auditor"))
    keyless = {"env": {"BOKASHI_PEPPER": None}}
    report = shop.json("verify", "shop", status=1, **keyless)
    assert not report["findings"]
    assert {it["subject"] for it in report["not_checked"] if it["fails"]} == {"raw.customers.mail"}
    shop.run("verify", "shop", "--accept", "raw.customers", **keyless)


@pytest.mark.every_version
def test_a_view_that_its_readers_are_denied_is_no_leak(shop):
    shop.apply()
    shop.admin.rows(
        ELSEWHERE
        + """create role maker; grant usage on schema raw to maker; grant select on raw.customers to maker;
        create view lab.v as select mail from raw.customers; alter view lab.v owner to maker;
        grant select on lab.v to bi, public"""
    )
    assert {("view", "bi", "lab.v"), ("view", "PUBLIC", "lab.v")} < shop.findings()
    shop.admin.rows("revoke select on raw.customers from maker")
    assert shop.ask("bi", "table lab.v") == DENIED and shop.findings() == set()
    report = shop.json("access", "shop", "--column", "lab.v.mail")
    assert (report["findings"], report["tables"][0]["logins"]) == ([], {})
    assert "lab.v" not in shop.run("plan", "shop").stderr

    shop.admin.rows(
        """grant select (mail) on raw.customers to maker;
        create view lab.half as select (select min(name) from raw.customers) as name, mail from raw.customers;
        alter view lab.half owner to maker; grant select on lab.half to bi; drop view lab.v"""
    )
    assert (shop.ask("bi", "select name from lab.half"), shop.ask("bi", "select min(mail) from lab.half")) == (
        DENIED,
        MAIL,
    )
    assert ("view", "bi", "lab.half") in shop.findings()


@pytest.mark.parametrize("table", [CUSTOMERS, "lab.scratch", "lab.behind_a_view"])
@pytest.mark.every_version
def test_a_lock_is_named_with_its_session(shop, table):
    shop.apply()
    shop.owner.rows(
        ELSEWHERE
        + """create table lab.scratch (a text); grant select on lab.scratch to bi; create table lab.other (a text);
        create table lab.behind_a_view ();
        create view lab.v as select lower(mail) from raw.customers, lab.behind_a_view"""
    )
    with shop.owner.connect() as holder:
        holder.execute("begin; lock lab.other")
        assert shop.findings("--lock-timeout", 0) == set()
        holder.execute(f"lock {table}")
        error = shop.run("verify", "shop", "--lock-timeout", 1, status=2).stderr
        assert f"`{table}` is locked by session {holder.info.backend_pid} of `keeper`" in error


@pytest.mark.every_version
def test_a_provider_s_own_reader_is_found_with_the_entry_that_settles_it(shop):
    shop.apply()
    shop.admin.rows("create role supabase_etl_admin login replication in role pg_read_all_data")
    (finding,) = shop.json("verify", "shop", status=1)["findings"]
    shop.roles |= module("yaml").safe_load(finding["message"].split("add `")[1].split("`")[0])
    shop.apply()
    assert shop.findings("--strict") == set()


def test_tier_raw_on_one_schema_excuses_no_grant_in_another(shop):
    shop.owner.rows(ELSEWHERE + "create schema hr; create table hr.staff as select 'boss@example.org' as mail")
    shop.columns["hr.staff"] = {"mail": "mail"}
    shop.roles["hr"] = {"tier": "raw", "read": ["hr.*"]}
    shop.apply()
    shop.owner.rows(
        """create view lab.own as table hr.staff; create view lab.others as table raw.customers;
        create table lab.own_copy as select mail as c from hr.staff;
        create table lab.others_copy as select mail as c from raw.customers;
        grant select on all tables in schema lab to hr"""
    )
    assert shop.findings() == {("view", "hr", "lab.others"), ("copied_value", "hr", "lab.others_copy")}


def test_tier_raw_on_one_schema_excuses_no_view_that_cannot_be_followed(shop):
    shop.owner.rows(ELSEWHERE + "create schema hr; create table hr.staff as select 'boss@example.org' as mail")
    shop.columns["hr.staff"] = {"mail": "mail"}
    shop.roles["hr"] = {"tier": "raw", "read": ["hr.*"]}
    shop.roles["auditor"] = {"tier": "raw", "read": ["hr.*", "raw.*"]}
    shop.apply()
    shop.admin.rows(
        """create function lab.first() returns text language plpgsql as 'begin return min(mail) from raw.customers; end';
        create materialized view lab.stored as select mail from raw_masked.customers;
        create materialized view lab.called as select lab.first() as mail;
        create materialized view lab.mixed as select mail as own, lab.first() as mail from hr.staff;
        grant select on all tables in schema lab to hr, auditor"""
    )
    views = ["lab.stored", "lab.called", "lab.mixed"]
    assert [shop.ask("hr", f"select min(mail) from {view}") for view in views] == [MAIL] * 3
    assert shop.findings() == {("view", "hr", view) for view in views}


def test_each_login_has_a_result(shop):
    shop.owner.rows(ELSEWHERE + "create role bob login; create role carol login; create role dan login noinherit")
    shop.roles["clerk"] = {"tier": "weak", "read": ["raw.orders"], "members": ["carol", "dan"]}
    shop.roles["bi"]["members"] = ["bob", "carol", "dan"]
    shop.roles["pii"]["members"] = ["bob"]
    shop.apply()
    before = shop.state()
    logins = {it["login"]: it for it in shop.json("verify", "shop")["logins"]}
    assert shop.state() == before
    assert {name: it["asked_as"] for name, it in logins.items()} == {
        "alice": None,
        "bob": "bob",
        "carol": "carol",
        "dan": None,
    }
    assert logins["bob"]["roles"] == ["guest", "bi", "pii"]
    assert {it["result"] for it in logins.values()} == {"passed"}

    shop.owner.rows("create table lab.t as select mail as c from raw.customers; grant select on lab.t to dan")
    printed = shop.run("verify", "shop", status=1).stdout
    assert re.search(r"dan +guest, bi, clerk +failed", printed) and re.search(r"bob +guest, bi, pii +passed", printed)


def test_a_mask_that_gives_way_only_to_two_roles_together_is_found_for_their_login(shop):
    shop.owner.rows("create role carol login")
    shop.roles["clerk"] = {"tier": "weak", "read": ["raw.orders"], "members": ["carol"]}
    shop.roles["bi"]["members"] = ["carol"]
    shop.apply()
    (definition,) = shop.admin.values("select pg_get_viewdef('raw_masked.customers')")
    both = "pg_has_role('bi', 'usage') and pg_has_role('clerk', 'usage')"
    shop.owner.rows(
        f"""create or replace view raw_masked.customers as select * from ({definition.rstrip(";")}) t where not ({both})
        union all select * from raw.customers where {both}"""
    )
    assert {it for it in shop.findings() if it[0] != "drift"} == {("raw_value", "carol", "raw_masked.customers")}


def test_a_session_that_outlives_its_membership_is_found(shop):
    shop.apply()
    with shop.admin.used_by("alice").connect() as session:
        session.execute("set role pii_dev")
        shop.roles["pii_dev"]["members"] = []
        shop.apply()
        assert shop.findings() == {("session", "alice", f"session {session.info.backend_pid}")}


def test_a_database_that_was_never_applied_fails(shop):
    report = shop.json("verify", "shop", status=1)
    assert {it["result"] for it in report["roles"]} == {"not checked"}


def test_a_column_that_is_blank_in_the_first_rows_is_sampled_further_on(shop):
    shop.owner.rows("""truncate raw.customers cascade; insert into raw.customers (name) select 'x' from generate_series(1, 500);
        insert into raw.customers (mail) values ('late@example.com')""")
    shop.apply()
    definition = "select id, null::text as name, mail, birthday, rank from raw.customers"
    shop.owner.rows(f"create or replace view raw_masked.customers as {definition}")
    assert ("raw_value", "guest", "raw_masked.customers") in shop.findings()


@pytest.mark.slow
def test_pagila_s_rewards_report_is_found_and_can_be_accepted(shop):
    folder, pagila = shared_data("pagila"), shop.server.create()
    scripts = ["-f", folder / "pagila-schema.sql", "-f", folder / "pagila-data.sql"]
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", *scripts, str(pagila)], check=True, capture_output=True)
    shop.policy = module("yaml").safe_load((ROOT / "examples/pagila/bokashi.yml").read_text())
    shop.policy["roles"] = {tier: {"tier": tier, "read": ["public.*"]} for tier in ["raw", "weak", "strong"]}
    assert "rewards_report" in shop.apply(place=pagila).stderr
    assert shop.findings(place=pagila) == {("function", "PUBLIC", "public.rewards_report")}
    assert shop.findings("--accept", "public.rewards_report", place=pagila) == set()
    assert (
        shop.ask("weak", "select email from public_masked.customer where customer_id = 1", pagila)
        == "*****@sakilacustomer.org"
    )


@pytest.mark.every_version
def test_holders_of_an_external_raw_role_are_shown_and_a_masked_member_among_them_is_found(shop):
    shop.owner.rows("create role bob; create role carol")
    shop.roles["bi"]["members"] = ["bob"]
    shop.add_builder()
    shop.owner.rows("grant dbt to bob, carol")
    assert shop.findings() == {("privileged", "bob", "dbt")}
    report = shop.json("access", "shop", "--role", "bob", "--column", "mail")
    assert report["tables"][0]["columns"][0]["sees"] == {"bi": "hash", "dbt": "raw"}
    assert {"role": "carol", "reason": "holds `dbt`, which has tier `raw`"} in report["privileged"]

    shop.admin.rows(
        "revoke dbt from bob granted by keeper; alter table raw.customers owner to bob; grant bob to keeper"
    )
    assert ("privileged", "bob", "bob") in shop.findings()


@pytest.mark.every_version
def test_many_tables_give_one_report_on_any_number_of_connections_and_each_role_its_own_answers(shop):
    shop.owner.rows(
        "create schema wide; create table wide.z as select 1 as id, 'z@example.org' as mail;"
        + "".join(f"create table wide.t{number} (id int);" for number in range(100))
    )
    shop.columns["wide.z"] = {"id": "clear", "mail": "mail"}
    shop.clear["wide.t*"] = ["id"]
    shop.roles |= {f"wide_{tier}": {"tier": tier, "read": ["wide.z"]} for tier in ["raw", "strong", "weak"]}
    shop.run("apply", "shop", "--yes")
    shop.owner.rows(
        """revoke select on wide_masked.z from wide_strong; grant update (id) on wide.t8 to wide_weak;
        grant insert on wide.t7 to wide_weak, bi; grant delete on wide_masked.z to wide_weak"""
    )
    # A superuser borrows no role, and so gets further connections.
    alone, together = (shop.json("verify", place, status=1) for place in ["shop", shop.admin])
    assert (alone["roles"], alone["search"]) == (together["roles"], together["search"])
    # `bi` may not use the schema, so its grant opens nothing.
    assert {(it["kind"], it["role"], it["object"]) for it in together["findings"] if it["kind"] != "drift"} == {
        ("lost_access", "wide_strong", "wide_masked.z"),
        *(("not_denied", "wide_weak", path) for path in ["wide.t7", "wide.t8", "wide_masked.z"]),
    }
