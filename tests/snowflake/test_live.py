"""Roles, grants and masking policies on Snowflake."""

import random
import re

import pytest
from random_roles import TABLES, VALUES, draw_roles, expected, said
from snowflake_account import DENIED, MAIL
from support import KEY, PEPPER, ROOT, hashed

RELEASED = ROOT / "tests/fixtures/released/governed/snowflake.sql"
NO_KEY = {"BOKASHI_PEPPER": None}
ROW = "select name, mail, to_varchar(birthday, 'YYYY-MM-DD'), rank from x_prd.{}.customers where id = 1"
BY_ROLE = {
    "x_pii": ["見本 花子", MAIL, "1988-04-12", "gold"],
    "x_dev": ["見****", "*****@example.jp", "1988-01-01", "gold"],
    "x_bi": ["***MASKED***", hashed(MAIL), None, "gold"],
    "x_guest": [None, None, None, "gold"],
}
OPEN_POLICY = "create masking policy x_prd.raw.theirs as (val varchar) returns varchar -> val"


def test_one_select_gives_each_tier_its_own_values(warehouse):
    assert "+ give X_GUEST to X_BI  [widens access]" in warehouse.run("plan", "prd", "--check", status=1).stdout
    warehouse.apply()
    assert {role: warehouse.ask(role, ROW.format("raw")) for role in BY_ROLE} == BY_ROLE
    assert warehouse.plan() == [] and warehouse.findings("--strict") == set()
    tags = warehouse.sql(
        "select * from table(x_prd.information_schema.tag_references_all_columns('x_prd.raw.customers', 'table'))",
        "x_keeper",
    )
    assert {it["column_name"]: it["tag_value"] for it in tags if it["tag_name"] == "BOKASHI_CLASS"} == {
        "ID": "clear",
        "NAME": "name",
        "MAIL": "mail",
        "BIRTHDAY": "birthday",
        "RANK": "clear",
    }
    (table,) = warehouse.json("access", "prd", "--column", "mail", "--role", "x_bi")["tables"]
    assert table["columns"][0]["sees"] == {"X_BI": "hash"}


@pytest.mark.standard
def test_standard_edition_gets_secure_views(warehouse):
    warehouse.load(
        "create view x_prd.raw.contacts as select id, upper(mail) as mail, substr(mail, 2) as tail from x_prd.raw.customers"
    )
    warehouse.apply()
    assert {role: warehouse.ask(role, ROW.format("raw_masked")) for role in BY_ROLE} == BY_ROLE
    assert [
        warehouse.ask("x_dev", f"select max(mail) from x_prd.{it}")
        for it in ["raw.customers", "raw.contacts", "raw_masked.contacts"]
    ] == [DENIED, DENIED, "*****@EXAMPLE.JP"]
    assert warehouse.ask("x_dev", "select max(tail) from x_prd.raw_masked.contacts") is None
    assert warehouse.findings("--strict") == set()

    warehouse.sql(
        "create or replace view x_prd.raw_masked.customers copy grants as select * from x_prd.raw.customers", "x_keeper"
    )
    warehouse.sql("grant select on table x_prd.raw.customers to role public")
    assert warehouse.findings() > {("raw_value", "X_BI", "RAW_MASKED.CUSTOMERS"), ("grant", "PUBLIC", "RAW.CUSTOMERS")}
    warehouse.apply()
    assert warehouse.mail("x_bi", "x_prd.raw_masked.customers") == hashed(MAIL)


@pytest.mark.standard
@pytest.mark.stand_in
def test_standard_edition_is_named_when_the_policy_does_not_say_so(warehouse):
    del warehouse.policy["snowflake"]["edition"]
    assert "edition: standard" in warehouse.refusal()


def test_new_and_rebuilt_tables_and_columns_stay_hidden_until_they_are_classified(warehouse):
    warehouse.apply()
    warehouse.load("""create table x_prd.raw.leads as select id, mail from x_prd.raw.customers;
        alter table x_prd.raw.orders add column mail varchar; update x_prd.raw.orders set mail = 'order@example.com';
        create or replace table x_prd.raw.customers copy grants as select * from x_prd.raw.customers""")
    for table in ["leads", "orders", "customers"]:
        assert warehouse.ask("x_dev", f"select count(*), max(mail) from x_prd.raw.{table}") == ["2", None]
    assert "no rule covers `MAIL` in `RAW.ORDERS`" in warehouse.refusal()
    warehouse.columns["*"] = {"mail": "mail", "id": "clear"}
    assert "classify RAW.CUSTOMERS, which is new here, or was rebuilt" in warehouse.plan()
    warehouse.apply()
    assert [warehouse.mail("x_bi", f"x_prd.raw.{it}") for it in ["leads", "customers"]] == [hashed(MAIL)] * 2


def test_a_view_has_its_tables_masks_and_is_not_masked_twice(warehouse):
    warehouse.load("""create schema x_prd.other; create table x_prd.other.people as select id, mail from x_prd.raw.customers;
        create view x_prd.raw.contacts as select id, mail from x_prd.raw.customers; create view x_prd.raw.outside as select * from x_prd.other.people""")
    warehouse.columns["*"] = {"mail": "mail", "id": "clear"}
    warehouse.apply()
    assert [warehouse.mail("x_bi", f"x_prd.raw.{it}") for it in ["contacts", "outside"]] == [hashed(MAIL)] * 2
    assert warehouse.findings() == set()
    warehouse.sql("grant select on table x_prd.other.people to role x_bi")
    assert warehouse.findings() == {("grant", "X_BI", "OTHER.PEOPLE")}


def test_a_column_of_a_type_with_no_policy_is_never_readable(warehouse):
    warehouse.apply()
    warehouse.load(
        "create table x_prd.raw.faces (id int, face vector(float, 3)); create view x_prd.raw.seen as select * from x_prd.raw.faces"
    )
    warehouse.tags["face"] = "nullify"
    warehouse.columns["raw.faces"] = {"id": "clear", "face": "face"}
    assert "VECTOR" in warehouse.apply().stderr
    warehouse.load("create table x_prd.raw.later (face vector(float, 3))")
    assert [warehouse.ask("x_dev", f"select count(*) from x_prd.raw.{it}") for it in ["faces", "seen", "later"]] == [
        DENIED
    ] * 3
    assert warehouse.ask("x_pii", "select count(*) from x_prd.raw.faces") == "0"


@pytest.mark.parametrize("how", ["set masking policy x_prd.raw.theirs", "set tag x_prd.raw.secret = 'yes'"])
def test_others_policies_stay_until_they_are_adopted(warehouse, how):
    warehouse.sql(
        f"""{OPEN_POLICY}; create tag x_prd.raw.secret; alter tag x_prd.raw.secret set masking policy x_prd.raw.theirs;
        alter table x_prd.raw.customers modify column mail {how}""",
        "x_keeper",
    )
    if "tag" in how:
        assert "unguarded: [RAW]" in warehouse.refusal()
        warehouse.policy["snowflake"]["unguarded"] = ["raw"]
    assert "has the masking policy X_PRD.RAW.THEIRS" in warehouse.run("plan", "prd").stderr
    warehouse.apply()
    assert (warehouse.mail("x_bi"), warehouse.mail("x_pii")) == (DENIED, MAIL)
    assert warehouse.findings() == {("unmaskable", "", "RAW.CUSTOMERS")}

    assert "unset" not in warehouse.run("plan", "prd", "--adopt", "--sql").stdout
    assert "in place of `X_PRD.RAW.THEIRS on MAIL`" in warehouse.apply("--adopt").stdout
    assert warehouse.mail("x_bi") == hashed(MAIL) and warehouse.findings() == set()


def test_a_policy_that_is_swapped_or_edited_is_found_and_never_stays_readable(warehouse):
    warehouse.apply()
    (name,) = [
        it["name"] for it in warehouse.sql("show masking policies in schema x_gov.home") if "_NAME_" in it["name"]
    ]
    warehouse.sql(f"alter masking policy x_gov.home.{name} set body -> val", "x_keeper")
    assert ("raw_value", "X_GUEST", "RAW.CUSTOMERS") in warehouse.findings()
    assert warehouse.plan() == [f"restore the masking policy {name}"]
    warehouse.sql(
        f"{OPEN_POLICY}; alter table x_prd.raw.customers modify column mail set masking policy x_prd.raw.theirs force",
        "x_keeper",
    )
    warehouse.apply()
    assert warehouse.mail("x_dev") == DENIED


def test_planted_grants_members_procedures_and_key_readers_are_found(warehouse):
    warehouse.apply()
    warehouse.sql("""create role x_stranger; grant role x_pii to role x_stranger; grant usage on function x_gov.home.bokashi_key() to role x_bi;
        grant insert on table x_prd.raw.orders to role x_dev; revoke select on table x_prd.raw.orders from role x_guest""")
    warehouse.load("""create procedure x_prd.raw.peek() returns varchar language javascript execute as owner as $$return 1$$;
        grant usage on procedure x_prd.raw.peek() to role x_guest""")
    assert warehouse.findings() > {
        ("member", "X_STRANGER", "X_PII"),
        ("key", "X_BI", "X_GOV.HOME.BOKASHI_KEY"),
        ("not_denied", "X_DEV", "RAW.ORDERS"),
        ("lost_access", "X_BI", "RAW.ORDERS"),
        ("function", "X_GUEST", "RAW.PEEK"),
    }
    warehouse.apply()
    assert warehouse.findings("--accept", "RAW.PEEK") == set()


def test_what_cannot_be_checked_is_never_passed(warehouse):
    warehouse.roles["x_lonely"] = {"tier": "weak", "read": ["raw.orders"]}
    warehouse.roles["x_idle"] = {"read": ["raw.orders"], "granted_to": ["x_keeper"]}
    warehouse.apply()
    report = warehouse.json("verify", "prd", status=1)
    assert {(it["subject"], *it["roles"]) for it in report["not_checked"]} == {
        ("role X_LONELY", "X_LONELY"),
        ("RAW.ORDERS", "X_IDLE"),
    }


def test_tables_without_a_key_and_blank_first_rows_are_sampled_alike(warehouse):
    rows = ", ".join(f"({'null' if n < 30 else repr(f'{n * 7 % 50}@example.com')}, {n // 10})" for n in range(50))
    warehouse.load(f"create table x_prd.raw.log (mail varchar, kind int); insert into x_prd.raw.log values {rows}")
    warehouse.columns["raw.log"] = {"mail": "mail", "kind": "clear"}
    warehouse.apply()
    assert warehouse.findings("--strict", "--rows", 5) == set()


TYPED = {
    "code": ("varchar(12)", "'ab-1234'", {"partial": {"last": 2}}),
    "price": ("number(8, 2)", "1234.56", {"bucket": 100}),
    "ratio": ("float", "0.1", "redact"),
    "seen": ("timestamp_tz", "to_timestamp_tz('2024-12-31 20:00:00 +09:00')", {"truncate": "month"}),
    "noted": ("timestamp_ntz", "'2024-02-29 01:02:03.456'::timestamp_ntz", {"truncate": "day"}),
    "born": ("date", "'2000-02-29'::date", {"shift": {"days": 30, "by": "code"}}),
    "flag": ("boolean", "true", "redact"),
    "document": ("variant", """parse_json('{"a": 1}')""", "nullify"),
    "photo": ("binary", "to_binary('abcd', 'HEX')", "redact"),
    "memo": ("varchar", "'secret'", {"sql": {"snowflake": "left(val, 2)"}}),
}


def test_each_type_gets_a_policy_that_agrees_with_the_native_evaluator(warehouse):
    warehouse.load(f"""create table x_prd.raw."顧客 'a""b" ({", ".join(f"{name} {ty}" for name, (ty, _, _) in TYPED.items())});
        insert into x_prd.raw."顧客 'a""b" select {", ".join(value for _, value, _ in TYPED.values())}""")
    warehouse.tags.update({f"of_{name}": {"default": mask} for name, (_, _, mask) in TYPED.items()})
    warehouse.columns["raw.顧客*"] = {name: f"of_{name}" for name in TYPED}
    warehouse.apply()
    assert warehouse.ask("x_bi", """select code, memo from x_prd.raw."顧客 'a""b" """) == ["****34", "se"]
    assert warehouse.findings("--strict") == set()


def test_weakening_needs_its_flag_and_removals_revoke(warehouse):
    warehouse.apply()
    warehouse.columns["raw.customers"]["mail"] = "clear"
    assert "RAW.CUSTOMERS.MAIL" in warehouse.refusal()
    warehouse.apply("--allow-widening")
    assert warehouse.mail("x_guest") == MAIL
    assert not [it for it in warehouse.sql("show masking policies in schema x_gov.home") if "_MAIL_" in it["name"]]

    for key in ["roles", "columns", "clear"]:
        warehouse.policy[key] = {}
    warehouse.apply("--allow-widening")
    assert {it["name"] for it in warehouse.sql("show roles") if "X_" in it["name"]} == {"X_KEEPER", "X_LOADER"}
    assert warehouse.ask("x_loader", ROW.format("raw")) == BY_ROLE["x_pii"]


def test_someone_s_clone_keeps_its_masks(warehouse):
    warehouse.apply()
    warehouse.load("create schema x_prd.lab; create table x_prd.lab.mine clone x_prd.raw.customers")
    assert warehouse.plan() == []


def test_write_create_and_a_shadowed_future_grant(warehouse):
    warehouse.sql("create role x_reader; grant select on future tables in database x_prd to role x_reader")
    warehouse.roles["x_app"] = {"tier": "raw", "write": ["raw.*"], "create": ["raw"], "inherits": ["x_guest"]}
    assert "`X_READER` will get nothing on future tables in RAW" in warehouse.apply().stderr
    warehouse.sql("insert into x_prd.raw.orders values (3, 1, 1); create table x_prd.raw.made (n int)", "x_app")
    assert warehouse.ask("x_dev", "delete from x_prd.raw.orders") == DENIED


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


def test_dev_and_prod_in_one_account(warehouse):
    warehouse.apply()
    warehouse.policy["targets"]["dev"] = {"url": warehouse.url("x_dev"), "holds": "weak", "role_prefix": "dev_"}
    warehouse.run("copy", "prd", "dev")
    warehouse.apply(place="dev")
    assert (warehouse.mail("dev_x_bi", "x_dev.raw.customers"), warehouse.mail("dev_x_pii")) == (
        "*****@example.jp",
        DENIED,
    )
    assert warehouse.plan() == [] and warehouse.findings(place="dev") == set()
    warehouse.policy["targets"] = {"dev": {**warehouse.policy["targets"]["dev"], "url": warehouse.url("x_prd")}}
    assert "check the target's URL" in warehouse.run("plan", "dev", status=2).stderr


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


@pytest.mark.stand_in
def test_a_broken_view_is_named_and_one_of_no_table_needs_rules(warehouse):
    def fail(statement):
        if statement.startswith("describe view"):
            raise warehouse.account.error("002037", "Failure during expansion of view")

    warehouse.load("create view x_prd.raw.odd as select 'a@example.com' as mail")
    assert "no rule covers `MAIL` in `RAW.ODD`" in warehouse.refusal()
    warehouse.server.before = fail
    assert "RAW.ODD" in warehouse.apply().stderr


def test_a_view_that_could_not_be_read_is_not_passed_over_as_broken(warehouse):
    def time_out(statement):
        if statement.startswith("describe view"):
            raise warehouse.account.error("000630", "Statement reached its statement or warehouse timeout")

    warehouse.apply()
    warehouse.load("create view x_prd.raw.odd as select 'a@example.com' as mail")
    warehouse.server.before = time_out
    assert "RAW.ODD" in warehouse.run("verify", "prd", status=2).stderr


def test_a_policy_without_roles_is_refused_since_it_would_mask_nothing(warehouse):
    del warehouse.policy["roles"]
    assert "no column would be masked" in warehouse.refusal()


def test_one_copied_schema_does_not_make_its_database_a_copy(warehouse):
    warehouse.run("copy", warehouse.url("x_prd/raw"), warehouse.url("x_prd/lab"))
    assert "holds" not in warehouse.run("plan", "prd").stderr
    warehouse.policy["targets"]["prd"] = {"url": warehouse.url("x_prd"), "holds": "strong"}
    assert "taken on trust" in warehouse.run("plan", "prd").stderr


def test_a_raw_role_s_procedure_in_another_database_is_found(warehouse):
    warehouse.apply()
    warehouse.load("""create database x_dev; create schema x_dev.s;
        create procedure x_dev.s.peek() returns varchar language javascript execute as owner as $$return 1$$; grant usage on procedure x_dev.s.peek() to role x_dev""")
    assert warehouse.findings() == {("function", "X_DEV", "X_DEV.S.PEEK")}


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
        None,
    ]
    assert warehouse.mail("x_desk", "x_prd.hr.mails") == "*****@example.jp"


def test_an_owner_whose_tier_misses_its_own_tables_is_refused(warehouse):
    warehouse.roles["x_loader"]["read"] = ["raw.orders"]
    assert "would store masked values" in warehouse.refusal()


@pytest.mark.parametrize("schema", ["raw", pytest.param("raw_masked", marks=pytest.mark.standard)])
def test_access_is_taken_away_and_masks_are_remembered_whatever_became_of_the_tables(warehouse, schema):
    warehouse.sql("create role x_anna")
    warehouse.roles["x_pii"]["granted_to"] = ["x_anna"]
    warehouse.apply()
    table = f"x_prd.{schema}.customers"
    warehouse.load("alter table x_prd.raw.orders add column note varchar")
    warehouse.roles["x_pii"]["granted_to"], warehouse.tags["mail"]["weak"] = [], "hash"
    assert "take X_PII from X_ANNA" in warehouse.refusal()
    assert [warehouse.mail(role, table) for role in ["x_anna", "x_dev", "x_pii"]] == [DENIED, hashed(MAIL), MAIL]

    warehouse.clear["raw.orders"].append("note")
    warehouse.columns["raw.customers"]["name"] = "clear"
    rebuild = f"create or replace table {table} as select * from {table}"
    warehouse.load(rebuild) if schema == "raw" else warehouse.sql(f"drop view {table}", "x_keeper")
    assert f"the masks of `{schema.upper()}.CUSTOMERS.NAME`" in warehouse.refusal()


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
    assert "[widens access" not in warehouse.apply(env=NO_KEY).stdout
    look()
    masked = warehouse.mail("x_bi")
    assert list(dict.fromkeys(seen)) == [(MAIL, MAIL, "*****@example.jp"), (masked, MAIL, "*****@example.jp")]


def test_the_keys_that_are_only_for_postgresql_are_refused_by_name(warehouse):
    warehouse.policy.update(masked_schemas={"RAW": "SAFE"}, range_scans=["raw.*"])
    error = warehouse.refusal()
    assert "`masked_schemas` is only" in error and "`range_scans` is only" in error
