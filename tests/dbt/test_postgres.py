"""The package's hooks, run by the real dbt on PostgreSQL with no bokashi at hand."""

import csv

import pytest
from governed import DENIED, MAIL
from support import hashed
from transformed import PACKAGE, WEAK_MAIL, assert_sound, polling

WITH_MAIL = {
    "staging.stg_customers": "email",
    "mart.dim_customers": "email",
    "mart.receipts": "email",
    "mart.contacts_v1": "email",
    "mart.contacts_v2": "email",
    "history.plan_history": "mail",
}
ONLY_WARNING = "NULL below tier `raw`, since personal data may go into them: `mart.dim_customers.street_code`"


def masked(table):
    return table.replace(".", "_masked.")


def test_apply_replaces_a_view_whose_email_mask_is_of_an_earlier_release(mart):
    mart.start()
    view = "mart_masked.dim_customers"
    [comment] = mart.admin.values(f"select obj_description('{view}'::regclass)")
    mart.admin.rows(f"comment on view {view} is $${comment.replace(' revision:4', '')}$$")
    assert [view in change for change in mart.plan()] == [True]
    mart.apply()


@pytest.mark.every_version
def test_every_kind_of_node_is_masked_from_its_first_build_and_through_rebuilds(mart):
    mart.dbt.write(
        "models/mart/frozen.sql",
        "{{ config(materialized='materialized_view') }} select id, email from {{ ref('customers') }}",
    )
    mart.package()
    assert "pending, since dbt has not built them here: `history.plan_history`, `mart.audience`" in mart.apply().stderr
    assert "bokashi:" not in mart.dbt.run("build")
    assert_sound(mart)
    for place in [[], ["shop"]]:
        assert [it["message"] for it in mart.json("check", *place)["problems"]] == [ONLY_WARNING]

    for table, column in {**WITH_MAIL, "mart.frozen": "email"}.items():
        assert mart.row("analyst", masked(table), f"id, {column}")[column] == WEAK_MAIL, table
        assert mart.row("pii", masked(table), f"id, {column}")[column] == MAIL, table
        assert mart.row("analyst", table) == DENIED, table
    expected = {
        "name": "***MASKED***",
        "email": hashed(MAIL),
        "postal_code": None,
        "birthday": "1988-01-01",
        "street_code": None,
        "yen": 5180,
    }
    assert expected.items() <= mart.row("bi", "mart_masked.dim_customers").items()
    assert mart.row("analyst", "mart_masked.dim_customers", "id, postal_code, street_code") == {
        "id": 1,
        "postal_code": "100-****",
        "street_code": None,
    }
    assert mart.row("bi", "mart_masked.plans") == {
        "plan": "free",
        "customers": 1,
        "last_email": hashed("taro@example.com"),
    }
    assert mart.row("analyst", "staging_masked.staff") == {"id": 1, "name": "架****", "team": "support"}
    assert mart.row("bi", "mart_masked.audience")["email_hash"] == hashed(MAIL)
    assert mart.row("bi", "staging_masked.staff") == DENIED

    # Default privileges would open each new table, and a view on a masked view must outlive the build.
    mart.owner.rows(
        "create role outsider; grant usage on schema mart to outsider; create view lake.mine as select id from mart_masked.dim_customers"
    )
    mart.builder.rows("alter default privileges grant select on tables to outsider")
    slow = "select min({}), pg_sleep(0.05) is null from {}"
    lasting = [
        slow.format("email", masked(table)) for table in ["mart.dim_customers", "mart.receipts", "mart.contacts_v1"]
    ]
    lasting += [slow.format("name", "staging_masked.staff"), slow.format("mail", "history_masked.plan_history")]
    cascading = [slow.format("last_email", "mart_masked.plans"), slow.format("email", "mart_masked.frozen")]
    with (
        polling(mart, "analyst", lasting + cascading) as seen,
        polling(mart, "outsider", ["table mart.dim_customers"]) as outside,
    ):
        assert 'revoked the grants on "' in mart.dbt.run("build")
        mart.dbt.run("build", "--full-refresh")
    assert [len(seen[query]) for query in lasting] == [1] * len(lasting), seen
    assert all("Deadlock" not in str(seen[query]) for query in cascading), seen
    assert outside == {"table mart.dim_customers": {"InsufficientPrivilege"}}
    assert mart.owner.values("select count(*) from lake.mine") == [2]
    mart.builder.rows("alter default privileges revoke select on tables from outsider")
    mart.owner.rows("drop view lake.mine")
    assert_sound(mart)


def test_comments_and_white_space_change_nothing_and_views_on_a_view_model_stay(mart):
    mart.dbt.write("macros/pick.sql", "{% macro pick() %}plan{% endmacro %}")
    mart.edit("models/staging/stg_customers.sql", "plan,", "{{ pick() }},")
    mart.start()
    mart.edit("models/staging/stg_customers.sql", "select id,", "-- Each one's mail.\r\nselect\n\tid /* 名前 */ ,")
    mart.edit("models/mart/plans.sql", "select", '/* It\'s {"a": 1} **\n mail, /* 古い */ name, */ select')
    mart.owner.rows("create view lake.mine as select max(customers) from mart_masked.plans")
    mart.edit("models/staging/spending.sql", "group by", "{# once #}  group by")
    mart.edit("snapshots/plan_history.sql", "select id,", "select id, -- the key\n")
    mart.edit("macros/pick.sql", "%}plan{%", "-%} plan /* or mail? */ {%-")
    mart.run("check")
    mart.owner.rows("insert into lake.orders values (4, 1, 100)")
    assert "bokashi:" not in mart.dbt.run("build")
    assert mart.owner.values("table lake.mine") == [1]
    mart.owner.rows("drop view lake.mine")
    assert mart.row("analyst", "mart_masked.dim_customers", "id, yen, email") == {
        "id": 1,
        "yen": 5280,
        "email": WEAK_MAIL,
    }
    mart.run("check", "shop")
    assert_sound(mart)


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


@pytest.mark.slow
def test_a_failed_hook_changes_nothing(mart):
    mart.start()
    before = mart.admin.dump()
    mart.dbt.write(
        "macros/fail.sql", "{% macro postgres__after_build() %}{% do run_query('select 1 / 0') %}{% endmacro %}"
    )
    with polling(mart, "analyst", ["select email from mart_masked.dim_customers where id = 1"]) as seen:
        assert "division by zero" in mart.dbt.run("run", "-s", "customers", status=1)
    assert mart.admin.dump() == before and list(seen.values()) == [{str((WEAK_MAIL,))}]


@pytest.mark.slow
def test_an_incremental_table_keeps_its_masks_while_dbt_changes_its_columns(mart):
    model = "{{ config(materialized='incremental', on_schema_change='sync_all_columns') }} select id, mail, %s from {{ source('lake', 'customers') }}"
    mart.dbt.write("models/mart/growing.sql", model % "plan")
    mart.start()
    mart.admin.rows(
        "drop view staging.stg_customers, lake_masked.user_info cascade; alter table lake.user_info alter mail type varchar(200)"
    )
    mart.dbt.write("models/mart/growing.sql", model % "birthday")
    mart.dbt.run("compile")
    mart.run("dbt", "package", PACKAGE, "--place", "shop")
    query = "select min(mail), pg_sleep(0.05) is null from mart_masked.growing where id = 1"
    with polling(mart, "analyst", [query]) as seen:
        mart.dbt.run("build")
    assert seen[query] == {str((WEAK_MAIL, False))}
    assert mart.ask("analyst", "select max(birthday)::text from mart_masked.growing") == "1988-01-01"
    mart.apply()
    assert mart.findings() == set()


def test_rows_that_earlier_code_wrote_do_not_reach_their_children(mart):
    source = "from {{ source('lake', 'customers') }}"
    parents = {
        "staging/kept": ("incremental", "{% if is_incremental() %} where false {% endif %}"),
        "mart/skipped": ("table", ""),
        "mart/stored": ("materialized_view", ""),
    }

    def write(column):
        for path, (kind, rest) in parents.items():
            config = f"{{{{ config(materialized='{kind}') }}}}"
            mart.dbt.write(f"models/{path}.sql", f"{config} select id, {column} as c {source} {rest}")
            name = path.split("/")[1]
            mart.dbt.write(f"models/mart/{name}_child.sql", f"select id, c from {{{{ ref('{name}') }}}}")

    def seen():
        tables = ["kept_child", "skipped_child", "stored", "stored_child"]
        return [mart.ask("analyst", f"select max(c) from mart_masked.{it} where id = 1") for it in tables]

    write("mail")
    mart.start()
    assert seen() == [WEAK_MAIL] * 4
    write("plan")
    mart.package()
    output = mart.dbt.run("run", "-s", "kept+", "skipped_child", "stored+", status=1)
    assert "its parent `skipped` holds rows that earlier code wrote" in output
    assert seen() == [WEAK_MAIL] * 4
    mart.dbt.run("run", "-s", "kept+", "skipped+", "stored+", "--full-refresh")
    plan = mart.admin.values("select plan from lake.user_info where id = 1")
    assert seen() == plan * 4


def test_a_model_that_no_role_reads_remembers_what_it_was_built_of(mart):
    model = (
        "{{ config(materialized='table', schema='inner') }} select id, %s as c from {{ source('lake', 'customers') }}"
    )
    mart.roles["dbt"]["create"].append("inner")
    mart.dbt.write("models/unread.sql", model % "mail")
    mart.package()
    mart.apply()
    mart.dbt.run("run", "-s", "unread")
    mart.dbt.write("models/unread.sql", model % "plan")
    mart.package()
    assert "the source masks `inner.unread.c` more" in mart.run("copy", "shop", "dev", status=2).stderr
    mart.roles["bi"]["read"].append("inner.*")
    assert "would see more of `inner.unread.c`" in mart.refusal("--allow-widening")


@pytest.mark.slow
def test_earlier_rows_never_get_another_tag_s_masks(mart):
    # No role has the tier `weak`, at which alone the two tags differ.
    mart.roles["analyst"]["tier"] = "strong"
    mart.tags["postal"]["strong"] = "hash"
    mart.roles["dbt"]["create"].append("inner")

    def write(column):
        for name, schema in [("seen", "mart"), ("unread", "inner")]:
            config = f"{{{{ config(materialized='incremental', schema='{schema}') }}}}"
            mart.dbt.write(
                f"models/{name}.sql", f"{config} select id, {column} as c from {{{{ source('lake', 'customers') }}}}"
            )
        mart.package()

    def copy(status):
        return mart.run("copy", "shop", "out", "--tier", "weak", "--replace", status=status).stderr

    write("mail")
    mart.apply()
    mart.dbt.run("run", "-s", "seen", "unread")
    write("postal_code")
    refusal = "the source masks `inner.unread.c`, `mart.seen.c` more than the manifest does"
    assert refusal in copy(2)
    assert "its earlier rows may hold other data" in mart.dbt.run("run", "-s", "seen", "unread", status=1)
    mart.package()
    assert refusal in copy(2)
    mart.dbt.run("run", "-s", "seen", "unread", "--full-refresh")
    mart.package()
    # Another mask for the same tag says nothing against the rows.
    mart.tags["postal"]["strong"] = "keep"
    copy(0)


@pytest.mark.slow
def test_a_new_tag_reaches_the_rows_that_earlier_code_wrote(mart):
    mart.start()
    mart.edit("models/mart/receipts.sql", "o.yen,", "0 as yen,")
    mart.build("-s", "receipts")
    mart.clear["lake.orders"].remove("yen")
    mart.tags["amount"] = "nullify"
    mart.policy["columns"] = {"lake.orders": {"yen": "amount"}}
    mart.package()
    assert "`mart.receipts.yen`: held back below tier `raw`" in mart.apply().stderr
    assert mart.ask("bi", "select count(yen) from mart_masked.receipts") == 0
    mart.run("copy", "shop", "out", "--only", "mart.receipts", "--format", "csv")
    assert {row["yen"] for row in csv.DictReader((mart.project / "out/mart.receipts.csv").open())} == {""}
    assert "its earlier rows may hold other data in yen" in mart.dbt.run("run", "-s", "receipts", status=1)
    mart.dbt.run("run", "-s", "receipts", "--full-refresh")
    assert mart.ask("bi", "select max(yen) from mart_masked.receipts") == 0


@pytest.mark.slow
def test_a_snapshot_s_held_column_returns_with_its_earlier_tag(mart):
    mart.start()
    mart.edit("snapshots/plan_history.sql", "id, mail,", "id, plan as mail,")
    mart.package()
    assert "Tag them for what those rows hold" in mart.dbt.run("snapshot", status=1)
    column = {"name": "mail", "config": {"meta": {"masking_policy": "mail"}}}
    mart.dbt.write("snapshots/held.yml", {"snapshots": [{"name": "plan_history", "columns": [column]}]})
    mart.package()
    assert "bokashi:" not in mart.dbt.run("snapshot")
    assert mart.row("analyst", "history_masked.plan_history", "id, mail")["mail"] == WEAK_MAIL


@pytest.mark.slow
def test_a_full_refresh_s_own_branch_is_masked_and_fakes_reach_the_hooks(mart):
    source = "from {{ source('lake', 'customers') }}"
    branches = "{% if is_incremental() %} plan {% else %} mail {% endif %}"
    config = "{{ config(materialized='incremental') }}"
    mart.dbt.write("models/mart/branched.sql", f"{config} select id, name, {branches} as c {source}")
    mart.tags["name"] = {"default": {"fake": "ja.name"}}
    mart.package()
    mart.apply()
    assert "a full refresh runs other SQL" in mart.run("check", "shop", status=1).stderr
    assert "a full refresh runs other SQL" in mart.dbt.run("run", "-s", "branched", status=1)
    mart.build("-s", "branched")
    # Now dbt compiles the branch with the clear column.
    mart.package()
    mart.run("check", "shop")
    for options in [[], ["--full-refresh"]]:
        mart.dbt.run("run", "-s", "branched", *options)
    raw, seen = mart.row("pii", "mart_masked.branched"), mart.row("bi", "mart_masked.branched")
    assert (raw["c"], seen["c"], seen["id"]) == (MAIL, hashed(MAIL), 1)
    mart.dbt.run("compile")
    assert seen["name"] not in (None, raw["name"]) and mart.findings() == set()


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


def test_on_a_masked_copy_the_same_package_only_grants(mart):
    keyed = "select {{ bokashi.mask('mail', tag='mail') }} as h from {{ source('lake', 'customers') }}"
    mart.dbt.write("models/mart/keyed.sql", "{{ config(materialized='view') }}" + keyed)
    mart.start()
    assert "mart.keyed, which is built on a masked view or the key" in mart.run("copy", "shop", "dev").stderr
    assert mart.dev.rows("select email, street_code from mart.dim_customers where id = 1") == [(hashed(MAIL), None)]
    mart.apply(place="dev")
    mart.dbt.run("build", "--target", "dev", "--full-refresh")
    assert mart.plan("dev") == [] and mart.plan() == []
    assert mart.row("dev_bi", "mart.dim_customers", database=mart.dev)["email"] == hashed(MAIL)
    assert mart.row("dev_bi", "mart.audience", database=mart.dev)["email_hash"] == hashed(MAIL)
    assert mart.row("dev_bi", "staging.staff", database=mart.dev) == mart.row("dev_bi", "mart_masked.plans") == DENIED
    assert mart.dev.values("select nspname from pg_namespace where nspname ~ 'masked|bokashi'") == ["bokashi_audit"]
    written = "".join(path.read_text() for path in (mart.project / PACKAGE).rglob("*.*"))
    assert mart.admin.name not in written and mart.dev.name not in written
    mart.dev.rows("create table mart.mine ()")
    assert "what no copy wrote: `table mart.mine`\n" in mart.run("copy", "shop", "dev", "--replace", status=2).stderr
    mart.dev.rows("drop table mart.mine")
    mart.run("copy", "shop", "dev", "--replace")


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
