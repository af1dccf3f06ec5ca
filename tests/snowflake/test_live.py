"""Roles, grants and masking policies on Snowflake."""

import pytest
from snowflake_account import BY_ROLE, DENIED, MAIL, ROW
from support import hashed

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
    for table, seen in {"leads": DENIED, "orders": ["2", None], "customers": ["0", None]}.items():
        assert warehouse.ask("x_dev", f"select count(*), max(mail) from x_prd.raw.{table}") == seen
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
def test_a_broken_view_is_named_and_one_of_no_table_needs_rules(warehouse):
    def fail(statement):
        if statement.startswith("describe view"):
            raise warehouse.account.error("002037", "Failure during expansion of view")

    warehouse.load("create view x_prd.raw.odd as select 'a@example.com' as mail")
    assert "no rule covers `MAIL` in `RAW.ODD`" in warehouse.refusal()
    warehouse.server.before = fail
    assert "RAW.ODD" in warehouse.apply().stderr


def test_one_copied_schema_does_not_make_its_database_a_copy(warehouse):
    warehouse.run("copy", warehouse.url("x_prd/raw"), warehouse.url("x_prd/lab"))
    assert "holds" not in warehouse.run("plan", "prd").stderr
    warehouse.policy["targets"]["prd"] = {"url": warehouse.url("x_prd"), "holds": "strong"}
    assert "taken on trust" in warehouse.run("plan", "prd").stderr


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
