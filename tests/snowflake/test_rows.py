"""`sees`, `rows`, `when` and `!` on Snowflake: by policies, and on Standard edition by secure views."""

import pytest
from snowflake_account import DENIED, MAIL
from support import hashed

EDITIONS = pytest.mark.parametrize("schema", ["raw", pytest.param("raw_masked", marks=pytest.mark.standard)])


def add_role(warehouse, name, **rules):
    usable = {"warehouses": warehouse.roles["x_guest"]["warehouses"], "granted_to": ["x_keeper"]}
    warehouse.roles[name] = {"read": ["raw.customers"], **usable, **rules}


def column(warehouse, role, table, name="id"):
    return [row[name] for row in warehouse.sql(f"select id, mail from x_prd.{table} order by id", role)]


@EDITIONS
def test_each_role_gets_its_rows_tags_and_tables(warehouse, schema):
    warehouse.load("""create schema x_prd.acl; create table x_prd.acl.ranks (rank varchar, login varchar);
        insert into x_prd.acl.ranks values ('silver', 'anyone')""")
    add_role(warehouse, "x_gold", tier="raw", rows={"raw.customers": "rank = 'gold'"})
    add_role(
        warehouse,
        "x_mapped",
        tier="strong",
        rows={"raw.customers": "rank in (select rank from acl.ranks where login = 'anyone')"},
    )
    add_role(warehouse, "x_mailer", tier="strong", sees={"mail": "raw"}, read=["raw.*", "!raw.orders"])
    warehouse.roles["x_both"] = {"inherits": ["x_gold", "x_mapped"], "granted_to": ["x_keeper"]}
    warehouse.apply()
    table = f"{schema}.customers"
    roles = ["x_gold", "x_mapped", "x_both", "x_bi"]
    assert [column(warehouse, role, table) for role in roles] == [["1"], ["2"], ["1", "2"], ["1", "2"]]
    assert column(warehouse, "x_loader", "raw.customers") == ["1", "2"]
    assert warehouse.ask("x_mailer", f"select name, mail from x_prd.{table} where id = 1") == ["***MASKED***", MAIL]
    assert warehouse.ask("x_mailer", f"select 1 from x_prd.{schema}.orders") == DENIED
    assert schema == "raw" or warehouse.mail("x_gold") == DENIED
    assert warehouse.plan() == [] and warehouse.findings("--strict") == set()

    warehouse.roles["x_gold"]["rows"] = {"raw.customers": "id = 2"}
    warehouse.apply("--allow-widening")
    assert column(warehouse, "x_gold", table) == ["2"] and warehouse.findings() == set()


@EDITIONS
def test_a_mask_that_depends_on_the_row(warehouse, schema):
    warehouse.tags["mail"]["strong"] = {"when": {"if": "rank = 'gold'", "then": "keep", "else": "hash"}}
    warehouse.apply()
    wanted = [MAIL, hashed("taro@example.com")]
    assert (
        column(warehouse, "x_bi", f"{schema}.customers", "mail") == wanted and warehouse.findings("--strict") == set()
    )
    warehouse.copy()
    assert [
        it["mail"] for it in warehouse.sql("select mail from x_dev.raw.customers order by id", "x_keeper")
    ] == wanted
    warehouse.tags["mail"]["strong"]["when"]["if"] = "name = 1"
    assert "does not fit the types" in warehouse.refusal("--allow-widening")


def test_a_filter_that_is_dropped_or_lost_in_a_rebuild_is_found_and_shows_nothing(warehouse):
    add_role(warehouse, "x_gold", tier="raw", read=["raw.*"], rows={"raw.customers": "rank = 'gold'"})
    warehouse.apply()
    (policy,) = [
        it["name"] for it in warehouse.sql("show row access policies in schema x_gov.home") if "GUARD" not in it["name"]
    ]
    warehouse.sql(f"alter row access policy x_gov.home.{policy} set body -> true", "x_keeper")
    assert [it for it in warehouse.findings() if it[1:] == ("X_GOLD", "RAW.CUSTOMERS")]
    warehouse.apply()
    warehouse.load("create or replace table x_prd.raw.customers copy grants as select * from x_prd.raw.customers")
    assert column(warehouse, "x_gold", "raw.customers", "mail") == []
    warehouse.apply()
    assert column(warehouse, "x_gold", "raw.customers", "mail") == [MAIL]


def test_a_copy_has_all_rows_and_goes_to_no_role_that_is_held_to_some(warehouse):
    add_role(warehouse, "x_gold", tier="strong", rows={"raw.customers": "rank = 'gold'"})
    warehouse.apply()
    assert "SELECT to X_GOLD, who sees less" in warehouse.copy().stderr
    assert warehouse.ask("x_keeper", "select count(*) from x_dev.raw.customers") == "2"
    warehouse.sql(f'grant role x_gold to user "{warehouse.account.user}"')
    warehouse.roles["x_gold"] |= {"tier": "raw", "members": [f"`{warehouse.account.user}`"]}
    warehouse.apply("--allow-widening")
    warehouse.sql("""grant apply masking policy, apply row access policy on account to role x_gold;
        grant usage on database x_gov to role x_gold; grant usage on schema x_gov.home to role x_gold""")
    env = {f"SNOWFLAKE_CONNECTIONS_{warehouse.account.name.upper()}_ROLE": "bokashi_test_gold"}
    warehouse.tags["mail"]["strong"] = "redact"
    assert "only some of this table's rows" in warehouse.run("copy", "prd", "out", env=env, status=2).stderr


@pytest.mark.stand_in
def test_no_statement_of_a_change_of_filters_shows_a_hidden_row(warehouse):
    add_role(warehouse, "x_gold", tier="raw", rows={"raw.customers": "rank = 'gold'"})
    seen = set()

    def look(statement):
        if not statement.startswith(("show", "describe", "select")) and "X_GOLD" in str(warehouse.sql("show roles")):
            seen.add(warehouse.ask("x_gold", "select max(id) from x_prd.raw.customers"))

    warehouse.server.before = look
    warehouse.apply()
    warehouse.roles["x_gold"]["rows"] = {"raw.customers": "id < 2"}
    warehouse.apply("--allow-widening")
    del warehouse.roles["x_gold"]
    warehouse.apply()
    assert "1" in seen and "2" not in seen


def test_what_cannot_be_filtered_is_refused(warehouse):
    add_role(warehouse, "x_gold", rows={"raw.customers": "id in (select customer_id from raw.orders)"})
    assert "is in a governed schema" in warehouse.refusal()
    warehouse.roles["x_gold"]["rows"] = {"raw.customers": "id = 1"}
    warehouse.sql(
        """create row access policy x_prd.raw.few as (id number) returns boolean -> true;
        alter table x_prd.raw.customers add row access policy x_prd.raw.few on (id)""",
        "x_keeper",
    )
    assert "can have only one" in warehouse.refusal()
