"""Rows by role."""

import re

import pytest
from governed import DENIED, MAIL
from support import hashed

pytestmark = pytest.mark.every_version
MAPPED = "region in (select region from acl.regions where login = current_user)"


@pytest.fixture
def sales(shop):
    shop.owner.rows(f"""create role anna login; create role ben login; create schema mart; create schema acl;
        create table mart.sales (id int primary key, region text, rep text, mail text, yen int);
        insert into mart.sales values (1, 'east', 'anna', '{MAIL}', 10), (2, 'west', 'ben', 'b@example.com', 0),
            (3, 'north', 'anna', null, 30), (4, null, null, null, 40);
        create table mart.products as select 1 as id;
        create table acl.regions (login text, region text); insert into acl.regions values ('ben', 'north')""")
    shop.columns["mart.*"] = {"*": "clear", "mail": "mail"}
    shop.roles.clear()
    shop.roles.update(
        bi={"tier": "strong", "read": ["mart.*"]},
        east={"tier": "raw", "read": ["mart.*"], "rows": {"mart.*": "region = 'east'", "mart.products": "all"}},
        rep={"tier": "strong", "read": ["mart.sales"], "rows": {"mart.sales": "rep = current_user"}},
        mapped={"read": ["mart.sales"], "rows": {"mart.sales": MAPPED}, "members": ["ben"]},
    )
    shop.roles["rep"]["members"] = ["anna", "ben"]
    return shop


def ids(shop, role, table="mart_masked.sales"):
    return shop.ask(role, f"select array(select id from {table} order by 1)")


@pytest.mark.parametrize("range_scans", [[], ["mart.*"]])
def test_each_login_reads_the_union_of_its_roles_rows_and_no_function_or_error_sees_another(sales, range_scans):
    sales.policy["range_scans"] = range_scans
    assert "anna: no access -> strong where rep = current_user in mart.sales" in sales.run("plan", "shop").stdout
    sales.apply()
    assert [ids(sales, it) for it in ["bi", "east", "anna", "ben", "rep"]] == [[1, 2, 3, 4], [1], [1, 3], [2, 3], []]
    assert [sales.mail(it, "mart_masked.sales") for it in ["east", "anna"]] == [MAIL, hashed(MAIL)]
    assert (ids(sales, "east", "mart.sales"), ids(sales, "east", "mart.products")) == (DENIED, [1])

    with sales.admin.used_by("anna").connect() as anna:
        told = []
        anna.add_notice_handler(lambda it: told.append(it.message_primary))
        anna.execute("""create function pg_temp.tell(int) returns boolean language plpgsql strict cost 0.0001
            as $$ begin raise notice '%', $1; return true; end $$""")
        anna.execute("select from mart_masked.sales where pg_temp.tell(id) and 1 / yen >= 0")
        assert sorted(told) == ["1", "3"]
        sales.owner.rows("analyze mart.sales")
        assert not anna.execute("select from pg_stats where tablename = 'sales'").fetchall()

    assert re.search(r"mart.sales +east +region = 'east'", sales.run("access", "shop").stdout)
    assert sales.findings("--strict") == set()


def test_a_lookup_and_a_join_on_the_key_use_its_index_and_ranges_do_where_the_policy_asks(sales):
    sales.owner.rows("""insert into mart.sales select i, 'east' from generate_series(5, 20000) i;
        create table picks as select generate_series(1, 5) as id; grant select on picks to public; analyze""")

    def is_indexed(query):
        return "sales_pkey" in str(sales.ask("east", f"explain (format json) select * from mart_masked.sales {query}"))

    sales.apply()
    assert is_indexed("where id = 7") and is_indexed("join picks using (id)")
    sales.policy["range_scans"] = ["mart.sales"]
    sales.apply()
    assert is_indexed("where id = 7") and is_indexed("where id < 7")


def test_plan_marks_just_the_changes_that_give_rows(sales):
    def widens():
        report = sales.json("plan", "shop")
        gaining = {role for role, shifts in report["roles"].items() if any(it["widens"] for it in shifts)}
        sales.apply()
        return any(it["widens"] for it in report["changes"]), gaining

    for role in ["rep", "mapped"]:
        del sales.roles[role]
    rows = sales.roles["east"].pop("rows")
    sales.apply()
    sales.roles["east"]["rows"] = rows
    assert widens() == (False, set())
    rows["mart.*"] = "region <> 'west'"
    assert widens() == (True, {"east"})
    del sales.roles["east"]["rows"]
    assert widens() == (True, {"east"})


def test_a_new_filter_takes_the_other_rows_away_even_when_apply_stops(sales):
    sales.apply()
    sales.roles["bi"]["rows"] = {"mart.sales": "yen > 20"}
    sales.columns["mart.*"] = {"id": "clear", "mail": "mail"}
    sales.run("apply", "shop", "--yes", status=2)
    assert (ids(sales, "bi"), ids(sales, "bi", "mart.sales")) == ([], DENIED)


def test_what_is_made_from_a_filtered_table_needs_an_entry_and_its_partitions_have_its_filter(sales):
    sales.owner.rows("""create view mart.totals as select count(*) as n from mart.sales;
        create table mart.visits (id int, region text) partition by list (region);
        create table mart.visits_rest partition of mart.visits default;
        insert into mart.visits values (1, 'east'), (2, 'west')""")
    sales.roles["east"]["rows"] = rows = {"mart.sales": "region = 'east'", "mart.visits": "region = 'east'"}
    assert "`east` would read all rows of `mart.totals`" in sales.refusal()
    rows["mart.totals"] = "all"
    sales.apply()
    assert (ids(sales, "east", "mart_masked.visits"), ids(sales, "east", "mart.visits_rest")) == ([1], DENIED)


def test_verify_finds_hidden_rows_and_the_ways_to_them(sales):
    sales.apply()
    sales.owner.rows("create view acl.peek as select id, yen from mart.sales; grant select on acl.peek to anna")
    assert sales.findings() == {("rows", "anna", "acl.peek")}
    (everything,) = sales.admin.values(
        """select roleid::regrole::text from pg_auth_members
        where member = 'bi'::regrole and roleid::regrole::text like '%rows%'"""
    )
    sales.owner.rows(f"grant {everything} to ben")
    assert ("hidden_row", "ben", "mart_masked.sales") in sales.findings()


def test_a_table_s_own_row_security_binds_each_reader_of_its_masked_view_at_once(sales):
    sales.owner.rows("""alter table mart.sales enable row level security;
        create policy of_anna on mart.sales to anna using (yen > 20);
        create policy own on mart.sales using (rep = current_user and yen < 20)""")
    sales.roles["bi"]["members"] = ["anna"]
    sales.apply()
    assert [ids(sales, it) for it in ["anna", "ben", "bi"]] == [[1, 3, 4], [2], []]
    assert (sales.mail("anna", "mart_masked.sales"), sales.mail("anna", "mart.sales")) == (hashed(MAIL), DENIED)
    sales.owner.rows("drop policy own on mart.sales")
    assert (ids(sales, "anna"), sales.findings("--strict")) == ([3, 4], set())
    sales.owner.rows("alter table mart.sales force row level security")
    assert "forced policies that name roles" in sales.run("plan", "shop", status=2).stderr


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"rows": {"mart.sales": "lower(region) = 'x'"}}, "conditions do not have"),
        ({"rows": {"mart.sales": "id in (select id from mart.products limit 1)"}}, "conditions do not have"),
        ({"rows": {"mart.sales": "regoin = 'x'"}}, "did you mean `region`"),
        ({"rows": {"mart.sales": "yen = 'much'"}}, "does not fit the types of `mart.sales`"),
        ({"rows": {"mart.sales": "id in (select id from acl.regions)"}}, "`acl.regions` has no column `id`"),
        ({"rows": {"mart.*": "region = 'x'"}}, "add `mart.products: all`"),
        ({"rows": {"mart.slaes": "region = 'x'"}}, "did you mean `mart.sales`"),
        ({"rows": {"mart.s*": "id = 1", "mart.*s": "all"}}, "neither is more specific"),
        ({"read": []}, "reads nothing"),
        ({"inherits": ["bi"]}, "yet reads all its rows through `bi`"),
        ({"write": ["mart.sales"]}, "would reach them all"),
        ({"rows": {"mart.sales": MAPPED}, "privileges": {"acl.*": ["insert"]}}, "could give itself rows"),
    ],
)
def test_a_filter_that_would_not_hold_is_refused_with_its_line(sales, change, said):
    sales.roles["east"].update(change)
    error = sales.run("plan", "shop", status=2).stderr
    assert said in error and "bokashi.yml:1:" in error
