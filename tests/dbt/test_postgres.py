"""The package's hooks, run by the real dbt on PostgreSQL with no bokashi at hand."""

import pytest
from governed import DENIED, MAIL
from support import hashed
from transformed import PACKAGE, WEAK_MAIL, assert_sound, masked, polling

WITH_MAIL = {
    "staging.stg_customers": "email",
    "mart.dim_customers": "email",
    "mart.receipts": "email",
    "mart.contacts_v1": "email",
    "mart.contacts_v2": "email",
    "history.plan_history": "mail",
}


ONLY_WARNING = "NULL below tier `raw`, since personal data may go into them: `mart.dim_customers.street_code`"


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


def test_row_security_that_is_turned_on_after_a_build_closes_the_masked_view(mart):
    mart.start()
    mart.admin.rows("alter table mart.dim_customers enable row level security")
    with pytest.raises(Exception, match="the table now has row security"):
        mart.ask("analyst", "select count(*) from mart_masked.dim_customers")
