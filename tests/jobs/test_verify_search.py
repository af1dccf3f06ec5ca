"""`verify` looks for raw values in whatever a masked reader can read."""

import pytest
from governed import MAIL

LAB = "create schema lab; grant usage on schema lab to public;"
FOUND = "copied_value"


@pytest.mark.every_version
def test_raw_values_are_found_in_any_relation_column_and_spelling(shop):
    shop.owner.rows("create role bob login; create role team; grant team to bob")
    shop.roles["bi"]["members"] = ["bob"]
    shop.apply()
    shop.admin.rows(
        LAB
        + f"""create table lab.backup as select mail as c1 from raw.customers; grant select on lab.backup to public;
        create table lab.notes as select id, repeat('x ', 4000) || upper(mail) || '.' as body from raw.customers;
        grant select (body) on lab.notes to bi;
        create table lab.hidden as select to_jsonb(c) as doc from raw.customers c;
        create view lab.v as select doc ->> 'name' as n from lab.hidden; grant select on lab.v to dev;
        create materialized view lab.m as select array[doc::text] as a from lab.hidden; grant select on lab.m to team;
        create table lab.own as select convert_to(mail, 'UTF8') as b from raw.customers;
        alter table lab.own owner to bob;
        create view lab.literal as select '{MAIL}' as who; grant select on lab.literal to public;
        update raw.customers set rank = 'ask ' || mail where id = 2"""
    )
    log, before = shop.server.log(), shop.state()
    assert shop.findings() == {
        (FOUND, "PUBLIC", "lab.backup"),
        (FOUND, "bi", "lab.notes"),
        (FOUND, "dev", "lab.v"),
        (FOUND, "bob", "lab.m"),
        (FOUND, "bob", "lab.own"),
        (FOUND, "PUBLIC", "lab.literal"),
        (FOUND, "guest", "raw.customers"),
    }
    printed = shop.run("verify", "shop", status=1).stdout
    assert "`PUBLIC` can read values of `raw.customers.mail` in `c1` of `lab.backup`" in printed
    assert "within a limit of 300 s" in printed and shop.state() == before
    assert not [value for value in [MAIL, "taro@", "見本"] if value in printed + shop.server.log()[len(log) :]]


def test_what_no_masked_reader_gets_or_anyone_could_hold_is_no_finding(shop):
    shop.owner.rows(
        """create table raw.traits as select i as id, i % 2 = 0 as flag, i % 90 as age,
            (array['Tokyo', 'New York', 'Osaka', 'Paris'])[1 + i % 4] as city from generate_series(1, 200) i;
        create table raw.tokens as select mail from raw.customers"""
    )
    shop.tags["trait"] = "nullify"
    shop.columns |= {"raw.traits": {"*": "trait"}, "*": {"mail": "mail"}, "raw.tokens": {"mail": "clear"}}
    shop.apply()
    shop.admin.rows(
        LAB
        + """create table lab.stores as select i as id, i % 2 = 0 as is_open, 'New York' as city
            from generate_series(1, 99) i;
        create view lab.masked as select mail as m, name from raw_masked.customers;
        create table lab.closed as select id, mail as m from raw.customers;
        create view lab.invoker with (security_invoker) as table lab.closed;
        create table lab.filtered as table lab.closed; alter table lab.filtered enable row level security;
        create materialized view lab.unfilled as table lab.closed with no data;
        create view lab.meant as select mail as m from raw.tokens;
        grant select on all tables in schema lab to public; revoke select on lab.closed from public;
        grant select (id) on lab.closed to bi; grant select on lab.closed to pii, app;
        create schema shut; create table shut.t as table lab.closed; grant select on shut.t to public;
        create table lab.saved as select '*****@example.jp' as m; grant select on lab.saved to public"""
    )
    report = shop.json("verify", "shop", "--strict")
    assert report["search"]["relations"] == 7 and report["search"]["values"] == 8


@pytest.mark.every_version
def test_a_large_table_is_sampled_at_both_ends(shop):
    shop.owner.rows(
        "insert into raw.customers (mail) select 'user' || i || '@example.com' from generate_series(1, 9000) i"
    )
    shop.apply()
    shop.owner.rows(
        LAB
        + """create table lab.newest as select mail as m from raw.customers order by id desc limit 1;
        create table lab.log as select 'line ' || i as m from generate_series(1, 9000) i
            union all values ('user1@example.com');
        create table lab.parts (m text) partition by hash (m);
        create table lab.part partition of lab.parts for values with (modulus 1, remainder 0);
        insert into lab.parts select 'line ' || i from generate_series(1, 9000) i;
        grant select on all tables in schema lab to bi"""
    )
    report = shop.json("verify", "shop", "--search-rows", 200, status=1)
    assert {it["object"] for it in report["findings"]} == {"lab.newest", "lab.log"} and not report["not_checked"]
    assert report["search"]["sampled"] == ["lab.log", "lab.part", "lab.parts", "raw.customers"]
    assert shop.findings("--accept", "lab.newest", "--accept", "lab.log") == set()


@pytest.mark.every_version
def test_what_is_too_slow_or_fails_is_not_passed_and_quotes_no_value(shop):
    shop.apply()
    shop.owner.rows(
        LAB
        + """create table lab.closed as select mail as m from raw.customers;
        create view lab.a_slow as select pg_sleep(600)::text as s;
        create view lab.broken as select m::int from lab.closed;
        create view lab.last as table lab.closed; grant select on lab.a_slow, lab.broken, lab.last to bi"""
    )
    log = shop.server.log()
    report = shop.json("verify", "shop", "--search-time", 10, "--accept", "lab.last", status=1)
    assert {it["subject"] for it in report["not_checked"] if it["fails"]} == {"lab.a_slow", "lab.broken"}
    assert [it["object"] for it in report["accepted"]] == ["lab.last"] and not report["findings"]
    assert MAIL not in str(report) + shop.server.log()[len(log) :]


@pytest.mark.every_version
def test_a_view_s_function_cannot_take_the_connected_role(shop):
    shop.apply()
    shop.owner.rows(
        LAB
        + """create function lab.f() returns text language plpgsql as $$begin
            reset role; raise log 'now %', upper(current_user); return 'x'; end$$;
        create view lab.v as select lab.f(); grant select on lab.v to bi; alter view lab.v owner to keeper"""
    )
    shop.columns["lab.v"] = {"f": "clear"}
    shop.run("verify", "shop", status=None)
    assert '"lab"."v" limit' in shop.server.log() and "now KEEPER" not in shop.server.log()


@pytest.mark.parametrize("result", [pytest.param("above the masks", marks=pytest.mark.standard), "failed"])
def test_on_snowflake(warehouse, result):
    warehouse.apply()
    warehouse.load(
        """create schema x_prd.lab; grant usage on schema x_prd.lab to role public;
        create table x_prd.lab.backup as select 'to ' || upper(mail) as c1 from x_prd.raw.customers;
        create table x_prd.lab.closed as select mail as c1 from x_prd.raw.customers;
        create view x_prd.lab.v as select c1 from x_prd.lab.closed;
        create table x_prd.lab.shared as select c1 from x_prd.lab.closed;
        create table x_prd.lab.harmless as select id, rank from x_prd.raw.customers;
        grant select on table x_prd.lab.backup to role public; grant select on view x_prd.lab.v to role x_dev;
        grant select on table x_prd.lab.harmless to role x_guest"""
    )
    warehouse.sql(
        "create role x_team; grant select on table x_prd.lab.shared to role x_team; grant role x_team to role x_bi"
    )
    expected = {(FOUND, "PUBLIC", "LAB.BACKUP"), (FOUND, "X_DEV", "LAB.V"), (FOUND, "X_BI", "LAB.SHARED")}
    assert warehouse.findings() == expected
    report = warehouse.json("verify", "prd", "--search-rows", 1, status=1)
    assert "RAW.CUSTOMERS" in report["search"]["sampled"] and not report["not_checked"]
    # The one user also holds the tables' owner, whom only masks in place bind.
    assert [it["result"] for it in report["logins"]] == [result]
    assert not warehouse.server or not [
        it for it in warehouse.server.history if MAIL in it.lower() and "insert" not in it
    ]
