"""The views of a copy within Snowflake."""

from snowflake_account import MAIL
from support import hashed


def views(warehouse, schema="x_dev.raw"):
    return {it["name"]: it["text"] for it in warehouse.sql(f"show views in schema {schema}", "x_keeper")}


def test_views_read_the_copy_and_those_that_cannot_are_named(warehouse):
    warehouse.load(f"""create schema x_prd.hr; create table x_prd.hr.staff (id int); create function x_prd.raw.one() returns int as '1';
        create view x_prd.raw.mails as select id, mail /* such as {MAIL} */ from x_prd.raw.customers where rank = 'gold';
        create secure view x_prd.raw.buyers as select m.id, m.mail from mails as m join raw.orders as o on o.customer_id = m.id;
        create view x_prd.raw.hers as select id from x_prd.raw.customers where name = '見本 花子';
        create view x_prd.raw.staff as select id from x_prd.hr.staff;
        create view x_prd.raw.called as select x_prd.raw.one() as id from x_prd.raw.orders;
        create view x_prd.raw.over_hers as select id from x_prd.raw.hers""")
    warehouse.columns["raw.*"] = {"id": "clear"}
    warehouse.apply()
    warnings = warehouse.copy().stderr
    assert "spell out raw values: `RAW.HERS`" in warnings and all(
        it in warnings for it in ["STAFF", "CALLED", "OVER_HERS"]
    )
    assert sorted(views(warehouse)) == ["BUYERS", "MAILS"] and MAIL not in str(views(warehouse))
    assert warehouse.mail("x_keeper", "x_dev.raw.buyers") == hashed(MAIL)
    assert "X_GUEST" in str(warehouse.sql("show grants on view x_dev.raw.mails", "x_keeper"))
    warehouse.run("verify", warehouse.url("x_dev/raw"), "--source", warehouse.url("x_prd/raw"))

    warehouse.run("copy", warehouse.url("x_prd/raw"), warehouse.url("x_prd/lab"))
    assert warehouse.mail("x_keeper", "x_prd.lab.buyers") == hashed(MAIL)


def test_a_second_copy_drops_its_old_views_and_keeps_others(warehouse):
    warehouse.load("create view x_prd.raw.a as select id from x_prd.raw.orders")
    warehouse.copy()
    warehouse.sql("create view x_dev.raw.b as select 'mine' as id", "x_keeper")
    warehouse.load("drop view x_prd.raw.a; create view x_prd.raw.b as select id from x_prd.raw.orders")
    assert "no copy wrote: `RAW.B`" in warehouse.copy("--replace").stderr
    assert list(views(warehouse)) == ["B"] and warehouse.ask("x_keeper", "select id from x_dev.raw.b") == "mine"
