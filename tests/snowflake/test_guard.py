"""What readers get of a table or a column that `apply` has not seen."""

import pytest
from snowflake_account import DENIED, MAIL, PROBES
from support import hashed

FACE = "cast([1, 2, 3] as vector(float, 3)) as face"
ROW_GUARD = "row_guard_closes_new_tables"


def count(warehouse, role, table="raw.customers"):
    return warehouse.ask(role, f"select count(*) from x_prd.{table}")


def test_a_new_or_rebuilt_table_gives_no_row_whatever_its_columns_types(warehouse):
    warehouse.sql(f"""create role x_outsider; grant usage on database x_prd to role x_outsider;
        grant usage on schema x_prd.raw to role x_outsider; grant usage on warehouse "{warehouse.account.warehouse}" to role x_outsider;
        grant select on future tables in schema x_prd.raw to role x_outsider""")
    warehouse.apply()
    warehouse.load(f"""create table x_prd.raw.faces as select {FACE};
        create or replace table x_prd.raw.orders copy grants as select *, {FACE} from x_prd.raw.orders""")
    roles = ["x_dev", "x_outsider", "x_pii"]
    assert [count(warehouse, role, "raw.faces") for role in roles] == [DENIED, "0", "1"]
    assert [count(warehouse, role, "raw.orders") for role in roles] == ["0", DENIED, "2"]

    warehouse.tags["face"], warehouse.columns["raw.faces"] = "nullify", {"face": "face"}
    warehouse.clear["raw.orders"].append("face")
    assert "VECTOR" in warehouse.apply().stderr
    assert [count(warehouse, role, "raw.faces") for role in roles] == [DENIED, "0", "1"]
    assert count(warehouse, "x_dev", "raw.orders") == "2"

    warehouse.sql('alter schema x_prd.raw unset tag x_gov.home."BOKASHI_GUARD_X_PRD$ROWS"', "x_keeper")
    assert warehouse.plan() == ["hide the new tables and columns of RAW until they are classified"]
    warehouse.apply()
    warehouse.take_raw("x_pii", "x_loader")
    assert "lacks tier `raw`" in warehouse.copy("--only", "faces", "--tier", "raw", status=2).stderr


@pytest.mark.parametrize("schema", ["raw", pytest.param("raw_masked", marks=[pytest.mark.standard, pytest.mark.slow])])
def test_an_added_column_that_no_policy_fits_is_in_no_secure_view_and_closes_its_table_at_the_next_apply(
    warehouse, schema
):
    warehouse.apply()
    warehouse.load("alter table x_prd.raw.orders add column face vector(float, 3)")
    assert "no rule covers `FACE`" in warehouse.refusal()
    row = warehouse.ask("x_dev", f"select * from x_prd.{schema}.orders order by id")
    assert row == DENIED if schema == "raw" else len(row) == 3


def test_no_rebuild_that_keeps_grants_and_classes_shows_a_filtered_role_a_row(warehouse):
    usable = {"warehouses": warehouse.roles["x_guest"]["warehouses"], "granted_to": ["x_keeper"]}
    warehouse.roles["x_gold"] = {"tier": "raw", "read": ["raw.*"], "rows": {"raw.customers": "rank = 'gold'"}, **usable}
    warehouse.load("create schema x_prd.next; create table x_prd.next.customers clone x_prd.raw.customers")
    warehouse.columns["next.customers"] = warehouse.columns["raw.customers"]
    warehouse.clear["next.customers"] = warehouse.clear["raw.customers"]
    warehouse.roles["x_guest"]["read"].append("next.*")
    warehouse.apply()
    table, fill = "x_prd.raw.customers", "select * from x_prd.next.customers"
    warehouse.load(f"create or replace table {table} clone {table} copy grants")
    assert [count(warehouse, "x_gold", it) for it in ["raw.customers", "raw.orders"]] == ["1", "2"]

    warehouse.load(f"""create table x_prd.raw.aside like {table} copy grants; insert into x_prd.raw.aside {fill};
        alter table x_prd.raw.aside swap with {table}; drop table x_prd.raw.aside""")
    assert [count(warehouse, role) for role in ["x_gold", "x_loader"]] == ["0", "2"]
    assert "X_GOLD, who sees less" in warehouse.copy().stderr
    for how in [f"copy grants copy tags as {fill}", "clone x_prd.next.customers copy grants"]:
        warehouse.load(f"create or replace table {table} {how}")
        assert [count(warehouse, role) for role in ["x_gold", "x_loader"]] == ["0", "2"], how
    assert [it for it in warehouse.findings() if it[1:] == ("X_GOLD", "RAW.CUSTOMERS")]
    warehouse.apply()
    assert (count(warehouse, "x_gold"), warehouse.mail("x_bi")) == ("1", hashed(MAIL))


@pytest.mark.slow
@pytest.mark.stand_in
def test_an_account_without_row_policies_on_tags_is_governed_only_once_that_is_accepted(warehouse):
    warehouse.note_probes([it["name"] for it in PROBES if it["name"] != ROW_GUARD])
    warehouse.server.catalog.quirks.add("no row policies on tags")
    assert f"`{ROW_GUARD}` failed" in warehouse.refusal()
    warehouse.policy["snowflake"]["waived_probes"] = [ROW_GUARD]
    warehouse.apply()
    warehouse.load(f"""create table x_prd.raw.faces as select {FACE};
        create or replace table x_prd.raw.customers copy grants as select * from x_prd.raw.customers""")
    assert count(warehouse, "x_dev", "raw.faces") == DENIED
    assert warehouse.ask("x_dev", "select count(*), max(mail) from x_prd.raw.customers") == ["2", None]


def test_a_view_that_joins_a_stream_is_classified_as_a_table_is(warehouse):
    warehouse.load("""create schema x_prd.other; create table x_prd.other.people as select id, mail from x_prd.raw.customers;
        create stream x_prd.other.news on table x_prd.other.people;
        create view x_prd.raw.buyers as select o.id, n.mail from x_prd.raw.orders o join x_prd.other.news n on n.id = o.id""")
    assert "`MAIL` in `RAW.BUYERS`" in warehouse.refusal()
    warehouse.columns["raw.buyers"] = {"id": "clear", "mail": "mail"}
    warehouse.apply()
    assert warehouse.mail("x_bi", "x_prd.raw.buyers") == hashed(MAIL)
