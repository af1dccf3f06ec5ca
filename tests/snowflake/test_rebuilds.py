"""What a rebuild, a rename or an emptied key must not do to masks, filters and copies."""

import pytest
from snowflake_account import DENIED, MAIL
from support import hashed

REBUILD = "create or replace table x_prd.raw.customers copy grants as select * from x_prd.raw.customers"
IF_GOLD = {"when": {"if": "rank = 'gold'", "then": "keep", "else": "hash"}}


@pytest.fixture
def golden(warehouse):
    usable = {"warehouses": warehouse.roles["x_guest"]["warehouses"], "granted_to": ["x_keeper"]}
    warehouse.roles["x_gold"] = {"tier": "raw", "read": ["raw.*"], "rows": {"raw.customers": "rank = 'gold'"}, **usable}
    return warehouse


def readers(warehouse, relation="table x_dev.raw.customers"):
    grants = warehouse.sql(f"show grants on {relation}", "x_keeper")
    return {it["grantee_name"] for it in grants if it["privilege"] == "SELECT"}


@pytest.mark.parametrize("tier", ["raw", "strong"])
def test_a_copy_of_a_rebuilt_table_goes_to_nobody_whom_the_guard_holds_back(golden, tier):
    golden.apply()
    golden.load(REBUILD)
    assert "X_GOLD, who sees less" in golden.copy("--tier", tier).stderr
    assert not readers(golden) & {"X_GOLD", "X_GUEST"}


def test_a_filtered_role_that_owns_a_table_does_not_read_a_rebuilt_one(golden):
    golden.load("create schema x_prd.lab")
    golden.roles["x_gold"]["create"] = ["lab"]
    golden.apply()
    golden.sql("create table x_prd.lab.own (id int)", "x_gold")
    golden.clear["lab.own"] = ["id"]
    golden.apply()
    golden.load(REBUILD)
    assert golden.ask("x_gold", "select max(mail) from x_prd.raw.customers") is None


def test_a_copy_stops_where_the_guard_would_give_it_nulls(golden):
    golden.roles["x_keeper"].update(tier="raw", read=["raw.*"], inherits=[])
    golden.apply()
    golden.load(REBUILD)
    golden.sql("revoke role x_loader from role x_keeper; grant role x_gold to role x_keeper")
    assert "is new or rebuilt" in golden.copy(status=2).stderr


def test_an_emptied_key_stops_apply_and_copy(warehouse):
    warehouse.apply()
    warehouse.sql("delete from x_gov.home_private.key", "x_keeper")
    unset = {"BOKASHI_KEY": None, "BOKASHI_PEPPER": None}
    assert "does not hold their key" in warehouse.apply(env=unset, status=2).stderr
    assert "has been emptied" in warehouse.copy(env=unset, status=2).stderr
    warehouse.apply()
    assert warehouse.mail("x_bi") == hashed(MAIL)


def test_a_condition_reads_the_column_that_has_its_name_now_and_can_become_a_filter(golden):
    filtered = golden.roles.pop("x_gold")
    golden.tags["mail"]["strong"] = IF_GOLD
    golden.apply()
    golden.load("""alter table x_prd.raw.customers rename column rank to rank_old;
        alter table x_prd.raw.customers add column rank varchar; update x_prd.raw.customers set rank = 'silver'""")
    golden.clear["raw.customers"].append("rank_old")
    golden.apply()
    assert golden.mail("x_bi") == hashed(MAIL)
    golden.tags["mail"]["strong"], golden.roles["x_gold"] = "hash", filtered
    golden.apply("--allow-widening")
    assert (golden.mail("x_bi"), golden.plan()) == (hashed(MAIL), [])
    golden.tags["mail"]["strong"] = IF_GOLD
    del golden.roles["x_gold"]
    assert "while the row filter does" in golden.refusal("--allow-widening")


def test_a_table_without_a_condition_s_column_shares_no_policy_with_one_that_has_it(warehouse):
    warehouse.load(f"create table x_prd.raw.a (email varchar(80)); insert into x_prd.raw.a values ('{MAIL}')")
    warehouse.columns["raw.a"] = {"email": "mail"}
    warehouse.tags["mail"]["strong"] = {"when": {"if": "mail like '%.jp'", "then": "keep", "else": "hash"}}
    warehouse.apply()
    assert (warehouse.mail("x_bi"), warehouse.ask("x_bi", "select email from x_prd.raw.a")) == (MAIL, hashed(MAIL))


def test_the_ways_round_a_filter_are_refused(golden):
    golden.load("""create view x_prd.raw.v as select id, mail as rank from x_prd.raw.customers;
        create schema x_prd.acl; create table x_prd.acl.ranks (rank varchar)""")
    rows = golden.roles["x_gold"]["rows"]
    rows["raw.v"] = "rank not like '%.jp'"
    assert "would test masked values of `rank`" in golden.refusal()
    rows.update({"raw.v": "id = 1", "raw.customers": "rank in (select rank from acl.ranks)"})
    golden.apply()
    golden.sql("grant usage on schema x_prd.acl to role public")
    assert "a schema that PUBLIC or a filtered role may use" in golden.refusal()
    golden.sql("revoke usage on schema x_prd.acl from role public")
    golden.load("""create dynamic table x_prd.raw.latest target_lag = '1 hour' warehouse = wh
        as select id from x_prd.raw.customers""")
    golden.clear["raw.latest"] = ["id"]
    assert "would read all rows of `RAW.LATEST`" in golden.refusal()


def test_a_view_of_a_copy_shows_no_more_than_its_readers_may_see(warehouse):
    warehouse.load("""create view x_prd.raw.pay as select yen as pay from x_prd.raw.orders;
        create view x_prd.raw.both as select c.mail from x_prd.raw.customers c join x_prd.raw.orders o on o.customer_id = c.id""")
    warehouse.tags["pay"], warehouse.columns["raw.pay"] = {"weak": "nullify", "strong": "nullify"}, {"pay": "pay"}
    warehouse.apply()
    assert "tags or policies of their own: `RAW.PAY`" in warehouse.copy().stderr
    assert "X_GUEST" in readers(warehouse, "view x_dev.raw.both")
    warehouse.copy("--replace", "--tier", "weak", "--only", "customers")
    assert warehouse.ask("x_keeper", "select mail from x_dev.raw.both") == DENIED


def test_a_procedure_does_not_grant_what_has_been_revoked_and_the_command_runs_the_same_copy(warehouse):
    warehouse.sql("create database x_dev", "x_keeper")
    warehouse.policy["copies"] = {"test": {"from": "x_prd.raw", "to": "x_dev.raw", "operators": ["x_bi"]}}
    warehouse.apply()
    warehouse.roles["x_guest"]["read"] = ["raw.orders"]
    warehouse.apply("--revoke-only")
    warehouse.sql("call x_gov.home.copy_test()", "x_bi")
    assert (readers(warehouse), readers(warehouse, "table x_dev.raw.orders")) == (set(), {"X_GUEST"})
    warehouse.run("copy", "test", "--replace")
    warehouse.run("verify", "test")
