"""What a dbt build on PostgreSQL does to the views that others have built, and to those who read them meanwhile."""

import pytest
from governed import DENIED, MAIL
from transformed import WEAK_MAIL, assert_sound, polling

CUSTOMERS = "models/mart/customers.sql"
FROZEN = "{{ config(materialized='materialized_view') }} select id, yen from {{ ref('customers') }}"
DASHBOARDS = {
    "on_view": "select max(customers) from mart_masked.plans",
    "on_table": "select sum(yen) from mart_masked.dim_customers",
    "on_frozen": "select sum(yen) from mart_masked.frozen",
    "on_seed": "select count(*) from staging_masked.staff",
    "on_incremental": "select sum(yen) from mart_masked.receipts",
}


def add_dashboards(mart, dashboards, owner="analyst"):
    mart.admin.rows(f"create schema board authorization {owner}")
    for name, query in dashboards.items():
        mart.ask(owner, f"create view board.{name} as {query}")


def shown(mart, names):
    return [mart.ask("pii", f"table board.{name}") for name in names]


def leftovers(mart):
    return mart.admin.values("select relname from pg_class where relname ~ '__dbt_' and relkind in ('r', 'v', 'm')")


@pytest.mark.every_version
@pytest.mark.slow
def test_dashboards_outlive_every_rebuild_and_their_readers_see_no_error(mart):
    mart.dbt.write("models/mart/frozen.sql", FROZEN)
    mart.start()
    add_dashboards(mart, DASHBOARDS)
    mart.owner.rows("insert into lake.orders values (4, 1, 100)")
    slow = [f"select count(*), pg_sleep(0.03) is null from board.{name}" for name in DASHBOARDS]
    # Each is one transaction, which keeps its locks.
    both = ["select count(*) from mart_masked.plans", "select count(*) from mart_masked.dim_customers"]
    slow += [f"{one}; select pg_sleep(0.03); {other}" for one, other in [both, both[::-1]]]
    with polling(mart, "analyst", slow) as seen:
        for options in [[], ["--full-refresh"]]:
            assert "bokashi:" not in mart.dbt.run("build", *options)
    assert [len(answers) for answers in seen.values()] == [1] * len(slow), seen
    assert shown(mart, DASHBOARDS) == [1, 6780, 6780, 2, 6780] and leftovers(mart) == []
    assert_sound(mart)

    # A view model that is not selected reads the new rows.
    mart.owner.rows("update lake.user_info set plan = 'gold'")
    assert "bokashi:" not in mart.dbt.run("run", "-s", "stg_customers", "customers")
    assert shown(mart, ["on_view"]) == [2] and leftovers(mart) == []


@pytest.mark.slow
def test_a_view_that_does_not_fit_keeps_its_earlier_rows_until_it_is_built(mart):
    mart.dbt.write("models/mart/frozen.sql", FROZEN)
    mart.dbt.write("models/mart/top.sql", "select max(customers) as customers from {{ ref('plans') }}")
    mart.start()
    add_dashboards(mart, DASHBOARDS)
    mart.owner.rows("update lake.user_info set plan = 'gold'; insert into lake.orders values (4, 1, 100)")
    mart.edit(CUSTOMERS, "c.*,", "c.id, c.email, c.plan as kind, c.postal_code,")
    mart.edit("models/mart/plans.sql", "select plan,", "select kind as plan,")
    mart.edit("models/mart/plans.sql", "by plan", "by 1")
    mart.package()
    mart.ask("analyst", "drop view board.on_table")
    output = mart.dbt.run("run", "-s", "customers", status=1)
    assert "these views do not fit the new mart.dim_customers, and would be dropped: mart.frozen" in output
    assert "would be dropped: mart.plans" in mart.dbt.run("run", "-s", "customers", "frozen", status=1)

    mart.dbt.write("tests/never.sql", "select id from {{ ref('customers') }}")
    output = mart.dbt.run("build", "-s", "customers+", status=1)
    assert "these views go on showing earlier rows until they are built: mart.frozen, mart.plans" in output
    assert shown(mart, ["on_view", "on_frozen"]) == [1, 6680]
    assert [mart.ask("analyst", f"select id from mart.{name}") for name in leftovers(mart)] == [DENIED]
    assert "its parent `plans` holds rows that earlier code wrote" in mart.dbt.run("run", "-s", "top", status=1)

    (mart.dbt / "tests/never.sql").unlink()
    assert "bokashi:" not in mart.dbt.run("build")
    assert shown(mart, ["on_view", "on_frozen"]) == [2, 6780] and leftovers(mart) == []
    assert_sound(mart)


def test_a_view_is_not_handed_a_column_that_has_become_personal(mart):
    mart.start()
    mart.edit(CUSTOMERS, "c.*,", "c.id, c.email, c.email as plan, c.postal_code,")
    mart.package()
    with polling(mart, "analyst", ["select max(plan) from mart_masked.plans"]):
        output = mart.dbt.run("run", "-s", "customers", status=1)
        assert "has become personal, and these views would show it: mart.plans" in output
        mart.dbt.run("run", "-s", "customers+")
    assert mart.ask("analyst", "select min(plan) from mart_masked.plans") in (WEAK_MAIL, "*****@example.com")
    assert mart.ask("pii", "select min(plan) from mart_masked.plans") == MAIL


@pytest.mark.every_version
def test_others_views_on_the_relation_itself_stay_too(mart):
    settings = "indexes=[{'columns': ['yen']}], post_hook='alter table {{ this }} add primary key (id)'"
    mart.edit(CUSTOMERS, "'dim_customers')", f"'dim_customers', {settings})")
    mart.start()
    direct = {
        "table_itself": "select sum(yen) from mart.dim_customers",
        "view_itself": "select max(customers) from mart.plans",
    }
    add_dashboards(mart, direct, "pii")
    mart.owner.rows("update lake.user_info set plan = 'gold'; insert into lake.orders values (4, 1, 100)")
    mart.edit(CUSTOMERS, "s.yen", "s.yen, c.email as contact")
    mart.package()
    assert "bokashi:" not in mart.dbt.run("build")
    assert shown(mart, direct) == [6780, 2] and leftovers(mart) == []
    assert mart.row("analyst", "mart_masked.dim_customers")["contact"] == WEAK_MAIL
    assert mart.row("analyst", "mart.dim_customers", "contact") == DENIED
    assert mart.admin.values("select count(*) from pg_indexes where tablename = 'dim_customers'") == [2]
    assert mart.plan() == []

    mart.edit(CUSTOMERS, " s.orders,", "")
    mart.package()
    assert "would be dropped: board.table_itself" in mart.dbt.run("run", "-s", "customers+", status=1)
    mart.dbt.run("run", "-s", "customers+", "--vars", "{bokashi_drop_views: [customers, plans]}")
    assert mart.admin.values("select viewname from pg_views where schemaname = 'board'") == []


def test_dbt_widens_no_column_under_a_dashboard(mart):
    model = "{{ config(materialized='incremental') }} select id, plan::varchar({{ var('n', 10) }}) as plan from {{ source('lake', 'customers') }}"
    mart.dbt.write("models/mart/growing.sql", model)
    mart.package()
    mart.apply()
    mart.dbt.run("run", "-s", "growing")
    add_dashboards(mart, {"total": "select count(*) from mart_masked.growing"})
    widening = ["run", "-s", "growing", "--vars", "{n: 20}"]
    assert "would drop these views: board.total" in mart.dbt.run(*widening, status=1)
    assert shown(mart, ["total"]) == [2]
    mart.ask("analyst", "drop view board.total")
    mart.dbt.run(*widening)
    assert mart.ask("analyst", "select count(*) from mart_masked.growing") == 4
