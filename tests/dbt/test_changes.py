"""On PostgreSQL, the hooks stop a node whose code has changed, or that would go round the masks."""

import pytest
from governed import DENIED
from transformed import PACKAGE, WEAK_MAIL, assert_sound, masked, polling


@pytest.mark.slow
def test_a_changed_model_stops_with_its_earlier_rows_until_the_package_is_written_again(mart):
    mart.start()
    mart.edit("models/staging/stg_customers.sql", "birthday, plan,", "birthday, mail as plan,")
    mart.owner.rows("insert into lake.orders values (4, 1, 100)")
    assert "is stale: `models/staging/stg_customers.sql` changed since" in mart.run("check", status=2).stderr
    plans = [
        f"select max(plan) from {masked(table)} where id in (1, 4)" for table in ["mart.dim_customers", "mart.receipts"]
    ]
    with polling(mart, "analyst", plans) as seen:
        assert "is left as it was, because `stg_customers` has changed" in mart.dbt.run("build", status=1)
        assert "`stg_customers` has changed" in mart.dbt.run("run", "-s", "customers", status=1)
    assert list(seen.values()) == [{str(("gold",))}] * 2
    assert mart.row("analyst", "mart_masked.dim_customers")["yen"] == 5180
    mart.dbt.run("compile")
    assert (
        "the dbt package is stale: `customers`, `plans`, `receipts`, `stg_customers` changed"
        in mart.run("check", status=1).stderr
    )

    mart.run("dbt", "package", PACKAGE, "--place", "shop")
    assert "bokashi:" not in mart.dbt.run("build")
    assert mart.ask("analyst", plans[0]) == mart.ask("analyst", plans[1].replace("1, 4", "4")) == WEAK_MAIL
    assert_sound(mart)

    # The incremental table keeps the mail that it stored there, whatever its SQL says by now.
    mart.edit("models/staging/stg_customers.sql", "mail as plan", "plan")
    mart.package()
    assert "its earlier rows may hold other data" in mart.dbt.run("build", status=1)
    assert [mart.ask("analyst", query) for query in plans] == ["gold", WEAK_MAIL]
    mart.dbt.run("compile")
    assert "`mart.receipts.plan`: held back" in mart.apply("--allow-widening").stderr
    assert mart.ask("analyst", plans[1]) == WEAK_MAIL
    assert (
        "the source masks `mart.receipts.plan` more than the manifest does"
        in mart.run("copy", "shop", "dev", status=2).stderr
    )
    mart.dbt.run("build", "--full-refresh")
    assert_sound(mart)


def test_changes_outside_a_model_s_own_file_stop_it_too(mart):
    customers, orders = "{{ source('lake', 'customers') }}", "{{ source('lake', 'orders') }}"
    each = "{% for it in adapter.get_columns_in_relation(source('lake', 'orders')) %}, {{ it.name }}{% endfor %}"
    incremental = "{{ config(materialized='incremental') }}"
    models = {
        "picked": f"select id, {{{{ pick() }}}} as c from {customers}",
        "chosen": f"select id, mail, {{{{ var('c', 'plan') }}}} as c from {customers}",
        "swapped": f"select id, plan as c, mail from {customers} union select 0, {{{{ var('pair', 'plan, mail') }}}} from {customers}",
        "spelt": f"{incremental} select id, {{{{ 'mail' if var('c', '') else 'plan' }}}} as c from {customers}"
        " {% if is_incremental() %} where id > 0 {% endif %}",
        "listed": f"select id, concat(0{each}) as c from {orders}",
        "whole": f"with t as (select * from {orders}) select id, to_jsonb(t)::text as c from t",
    }
    harmless = {
        "starred": f"select * from {orders}",
        "filtered": f"select id, mail, '{{{{ run_started_at }}}}' as c from {customers}"
        " {% if var('c', '') %} where id in (select 1) limit 5 {% endif %}",
        "plain": "select {{ 'id + 1' if var('c', '') else 'id' }} as c from {{ ref('numbers') }}",
        "numbers": "select 1 as id",
    }
    mart.dbt.write("macros/pick.sql", "{% macro pick() %}plan{% endmacro %}")
    for name, sql in (models | harmless).items():
        mart.dbt.write(f"models/mart/{name}.sql", sql)
    assert "bokashi:" not in mart.start()
    before = [mart.ask("analyst", f"select array_agg(c order by c) from mart_masked.{name}") for name in models]

    mart.edit("macros/pick.sql", "plan", "mail")
    mart.edit("seeds/staff.yml", "columns:", "columns:\n      - { name: team, config: { tags: [name] } }")
    mart.owner.rows("alter table lake.orders add note text default 'call 090-0000-0000'")
    output = mart.dbt.run("build", "--vars", "{c: mail, pair: 'mail, plan'}", status=1)
    assert f"ERROR={len(models) + 1} SKIP=0" in output
    assert '"chosen" is left as it was, because it compiled to SQL that the package has not seen' in output
    assert '"whole" is left as it was, because `lake.orders` has gained the column `note`' in output
    assert "the macro `shop.pick` has changed" in output and "`staff` has changed" in output
    assert [mart.ask("analyst", f"select array_agg(c order by c) from mart_masked.{it}") for it in models] == before
    assert "note of " in output and mart.row("analyst", "mart_masked.starred") == {
        "id": 1,
        "customer_id": 1,
        "yen": 4200,
        "note": None,
    }
    assert mart.row("analyst", "mart.starred", "note") == DENIED
    assert mart.ask("analyst", "select array_agg(mail) from mart_masked.filtered") == [WEAK_MAIL]
    assert mart.ask("analyst", "table mart_masked.plain") == 2


def test_an_old_package_does_not_undo_a_newer_apply(mart):
    mart.start()
    mart.tags["mail"]["weak"] = "redact"
    mart.clear["lake.orders"].remove("yen")
    mart.tags["money"] = "nullify"
    mart.policy["columns"] = {"lake.orders": {"yen": "money"}}
    mart.roles["bi"]["read"] = ["mart.plans"]
    mart.roles["analyst"]["read"].append("mart.*")
    assert "the dbt package is stale" in mart.apply().stderr
    output = mart.dbt.run("run", "-s", "receipts", "contacts", status=1)
    assert "the package and the last `bokashi apply` differ on `yen` of `lake.orders`" in output
    assert "the package and the database differ on it" in output
    assert mart.row("analyst", "mart_masked.dim_customers")["yen"] is None
    assert mart.row("analyst", "mart_masked.contacts_v1") == {"id": 1, "email": "***MASKED***"}
    assert mart.row("bi", "mart_masked.contacts_v1") == DENIED


def test_a_view_no_longer_replaces_a_table_of_its_name(mart):
    """Someone builds a view's model as a table for one role, and the nightly run makes it a view again."""

    def build_as_table(*options):
        mart.edit("models/mart/totals.sql", "'view'", "'table'")
        mart.dbt.run("run", "-s", "totals", *options)
        mart.builder.rows("grant select on mart.totals to intern")
        mart.edit("models/mart/totals.sql", "'table'", "'view'")

    mart.dbt.write(
        "models/mart/totals.sql",
        "{{ config(materialized='view') }} select sum(yen) as yen from {{ source('lake', 'orders') }}",
    )
    mart.package()
    mart.apply()
    mart.owner.rows("create role intern; grant usage on schema mart to intern")
    hooked = (mart.dbt / "dbt_project.yml").read_text()
    mart.dbt.write("dbt_project.yml", "\n".join(line for line in hooked.splitlines() if "hook" not in line))
    build_as_table()
    assert mart.ask("intern", "table mart.totals") == 6680
    mart.dbt.run("run", "-s", "totals")
    assert mart.ask("intern", "table mart.totals") == DENIED

    build_as_table()
    mart.dbt.write("dbt_project.yml", hooked)
    mart.dbt.run("seed")
    mart.builder.rows("create table mart.contacts_v1 as select 'by hand' as note")
    output = mart.dbt.run("build", status=1)
    assert '"mart"."totals" with a view. These grants are at stake: SELECT to intern. Nothing was dropped' in output
    assert '"mart"."contacts_v1", which dbt did not build (dbt owns it)' in output
    assert mart.ask("intern", "table mart.totals") == 6680 and mart.builder.values("table mart.contacts_v1") == [
        "by hand"
    ]
    mart.dbt.run("compile")
    errors = mart.run("check", "shop", status=1).stderr
    assert (
        "the model `totals` would replace the table `mart.totals` with a view. The grants to `intern` are at stake"
        in errors
    )
    assert "the model `contacts.v1` would replace the table `mart.contacts_v1`, which dbt did not build" in errors

    mart.edit(
        "models/mart/models.yml", "latest_version", "config: { meta: { bokashi_replace: true } }\n    latest_version"
    )
    mart.dbt.run("build", "--vars", "{bokashi_replace: [totals]}")
    assert_sound(mart)


def test_a_build_that_would_go_round_the_masks_is_stopped(mart):
    select = " select id, mail from {{ source('lake', 'customers') }}"
    mart.owner.rows("create role outsider")
    mart.dbt.write("models/mart/shared.sql", "{{ config(grants={'select': ['bi']}) }} select 1 as one")
    mart.dbt.write("models/mart/granted.sql", "{{ config(grants={'select': ['outsider']}) }}" + select)
    hooks = {"hooked": "grant select on {{ this }} to outsider", "calling": "{{ share() }}"}
    for name in hooks:
        mart.dbt.write(f"models/mart/{name}.sql", select)
    mart.package()
    mart.dbt.write("macros/share.sql", "{% macro share() %}grant select on {{ this }} to outsider{% endmacro %}")
    hooked = [{"name": name, "config": {"post_hook": hook}} for name, hook in hooks.items()]
    mart.dbt.write("models/mart/hooked.yml", {"models": hooked})
    mart.owner.rows("create schema mart; grant all on schema mart to dbt")
    assert "no policy with `dbt` and `roles` was applied" in mart.dbt.run("run", "-s", "hooked", status=1)
    mart.dbt.run("compile")
    assert (
        "both the policy and `grants` of the model `shared` decide what `bi` may do"
        in mart.run("check", status=1).stderr
    )
    assert "a GRANT in the macro `share`" in mart.run("dbt", "package", PACKAGE, status=2).stderr
    mart.apply()
    output = mart.dbt.run("run", "-s", "shared granted hooked calling", status=1)
    assert "decide what bi may do" in output and "would show to outsider" in output and "ERROR=4" in output
    assert '"calling" is left as it was, because it has a hook that the package does not know' in output
    project = (mart.dbt / "dbt_project.yml").read_text()
    granting = "grant select on all tables in schema mart to outsider"
    for hook in [granting, "{% if execute %}{{ share() }}{% endif %}", '{{ var("last", "") }}']:
        mart.dbt.write("dbt_project.yml", f"{project}on-run-end: '{hook}'")
        assert "run by `on-run-end` of `shop`, could go round the masks" in mart.dbt.run("build", status=2)
    mart.dbt.write("dbt_project.yml", project)
    mart.edit("dbt_project.yml", "[shop, bokashi, dbt]", "[shop, dbt]")
    assert "search_order: [shop, bokashi, dbt]" in mart.dbt.run("seed", status=1)
    assert mart.admin.values("select count(*) from pg_tables where schemaname in ('mart', 'staging')") == [0]


@pytest.mark.slow
def test_a_harmless_variable_at_the_end_of_a_run_passes_and_one_with_a_grant_does_not(mart):
    mart.owner.rows("create role outsider")
    project = (mart.dbt / "dbt_project.yml").read_text() + """on-run-end: '{{ var("last", "select 1") }}'"""
    mart.dbt.write("dbt_project.yml", project)
    mart.start()
    granting = ["--vars", "{last: grant select on mart.dim_customers to outsider}"]
    assert "a GRANT, run by `on-run-end` of `shop`" in mart.build(*granting, status=2)
    assert mart.admin.values("select has_table_privilege('outsider', 'mart.dim_customers', 'select')") == [False]


@pytest.mark.slow
def test_a_model_with_a_latest_version_pointer_is_stopped(mart):
    """dbt 1.12 makes that view without hooks. Earlier ones pass the setting on, and know no flag for it."""
    models, project = "models/mart/models.yml", (mart.dbt / "dbt_project.yml").read_text()
    mart.edit(models, "latest_version:", "config: { latest_version_pointer: { enabled: true } }\n    latest_version:")
    mart.package()
    mart.apply()
    output = mart.dbt.run("run", "-s", "+contacts", status=1)
    assert '"contacts_v2" is left as it was, because dbt would make its latest-version pointer' in output
    mart.dbt.write("dbt_project.yml", project + "flags: { latest_version_pointer_enabled_by_default: true }")
    mart.edit(models, "enabled: true", "alias: contacts")
    assert ("dbt=1.11" in output) != ("latest-version pointer" in mart.dbt.run("run", "-s", "contacts", status=None))
    mart.edit(models, "alias: contacts", "enabled: false")
    mart.dbt.run("run", "-s", "contacts")
    assert mart.admin.values("select to_regclass('mart.contacts')") == [None]
