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
        sales.apply("--allow-widening")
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


def test_a_prepared_statement_in_an_open_transaction_loses_its_rows_and_its_tier(sales):
    sales.roles["east"]["members"] = ["anna"]
    sales.apply()
    with sales.admin.used_by("anna").connect() as anna, anna.transaction():
        query = "select array(select mail from mart_masked.sales where id = 1)"
        assert [anna.execute(query, prepare=True).fetchone() for _ in range(2)] == [([MAIL],)] * 2
        sales.roles["east"]["members"] = []
        sales.run("apply", "shop", "--yes", "--revoke-only")
        assert anna.execute(query, prepare=True).fetchone() == ([hashed(MAIL)],)


def test_a_rebuilt_mapping_table_is_picked_up_and_whoever_may_write_it_is_reported(sales):
    sales.apply()
    sales.owner.rows("alter table acl.regions rename to old; create table acl.regions (like acl.old)")
    sales.apply()
    assert (ids(sales, "ben"), sales.plan()) == ([2], [])
    sales.owner.rows("grant insert on acl.regions to ben")
    assert "`ben` can give itself rows" in sales.run("verify", "shop", "--strict", status=1).stdout


def test_a_rename_does_not_lift_a_filter_in_passing(sales):
    sales.roles.clear()
    sales.roles["east"] = {"tier": "strong", "read": ["mart.*"], "rows": {"mart.s*": "region = 'east'"}}
    sales.owner.rows("create table mart.stock as select 'east' as region")
    sales.apply()
    sales.owner.rows("alter table mart.sales rename to deals")
    assert "mart_masked.deals (its row filter)" in sales.refusal()


@pytest.mark.parametrize(("tier", "named"), [("strong", "mart_masked"), ("raw", "mart")])
def test_nor_does_detaching_a_partition(sales, tier, named):
    sales.owner.rows("""create table mart.visits (id int, region text) partition by list (region);
        create table mart.rest partition of mart.visits default; insert into mart.visits values (1, 'east'), (2, 'west')""")
    sales.roles.clear()
    sales.roles["east"] = {"tier": tier, "read": ["mart.*"], "rows": {"mart.visits": "region = 'east'"}}
    sales.apply()
    sales.owner.rows("alter table mart.visits detach partition mart.rest")
    assert f"{named}.rest (its row filter)" in sales.refusal()
    sales.roles["east"]["rows"]["mart.rest"] = "region = 'east'"
    sales.apply()
    assert ids(sales, "east", "mart_masked.rest") == [1]


def test_a_table_with_two_parents_has_the_filter_of_each(sales):
    sales.owner.rows("""create table mart.dated (day date); create table mart.both () inherits (mart.dated, mart.sales);
        insert into mart.both (id, region) values (8, 'east'), (9, 'west')""")
    sales.roles.clear()
    sales.roles["east"] = {"read": ["mart.both", "mart.sales"], "rows": {"mart.sales": "region = 'east'"}}
    sales.apply()
    assert ids(sales, "east", "mart_masked.both") == [8]


def test_a_role_whose_view_someone_else_s_filter_would_empty_is_refused(sales):
    sales.apply()
    sales.owner.rows("create view acl.totals as select sum(yen) from mart_masked.sales")
    sales.roles["boss"] = {"read": ["acl.totals"]}
    assert "would get no rows there" in sales.refusal()


def test_a_partition_tells_no_more_than_its_table(sales):
    sales.owner.rows(f"""create table mart.notes (id int, mail text) partition by list (mail);
        create table mart.notes_1 partition of mart.notes default; insert into mart.notes values (1, '{MAIL}')""")
    sales.roles.clear()
    sales.roles["bi"] = {"tier": "strong", "read": ["mart.*", "!mart.notes_1"]}
    assert "yet reads its rows in `mart.notes`" in sales.refusal()
    sales.roles["bi"] = {"tier": "strong", "read": ["mart.notes", "mart.notes_1"], "members": ["anna"]}
    sales.roles["clerk"] = {"tier": "raw", "read": ["mart.*", "!mart.notes"], "members": ["anna"]}
    sales.apply()
    assert sales.mail("anna", "mart_masked.notes_1") == hashed(MAIL)
    sales.owner.rows("alter table mart.notes enable row level security")
    assert "would learn each row's partition" in sales.refusal()
