"""The package's hooks, run by the real dbt on PostgreSQL with no bokashi at hand."""

import contextlib
import threading

import pytest
from governed import DENIED, MAIL
from support import hashed, module
from transformed import PACKAGE, Transformed

WEAK_MAIL = "*****@example.jp"
WITH_MAIL = {
    "staging.stg_customers": "email",
    "mart.dim_customers": "email",
    "mart.receipts": "email",
    "mart.contacts_v1": "email",
    "mart.contacts_v2": "email",
    "history.plan_history": "mail",
}
ONLY_WARNING = "NULL below tier `raw`, since personal data may go into them: `mart.dim_customers.street_code`"


@pytest.fixture
def mart(project, server_for_roles):
    yield Transformed(project, server_for_roles)
    server_for_roles.empty()


def masked(table):
    return table.replace(".", "_masked.")


def assert_sound(mart):
    assert mart.plan() == []
    assert mart.findings("--strict") == set()


@contextlib.contextmanager
def polling(mart, role, queries):
    """Gives the set of what each query answered, or of the names of its errors, while the block ran."""
    seen, done = {query: set() for query in queries}, threading.Event()

    def poll(query):
        with mart.admin.connect() as connection:
            connection.execute(f"set session authorization {role}")
            while not done.wait(0.01):
                try:
                    seen[query].add(str(connection.execute(query, prepare=False).fetchone()))
                except module("psycopg").Error as error:
                    seen[query].add(type(error).__name__)

    threads = [threading.Thread(target=poll, args=(query,)) for query in queries]
    for thread in threads:
        thread.start()
    try:
        yield seen
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert MAIL not in str(seen)


def test_apply_replaces_a_view_whose_email_mask_is_of_an_earlier_release(mart):
    mart.start()
    view = "mart_masked.dim_customers"
    [comment] = mart.admin.values(f"select obj_description('{view}'::regclass)")
    mart.admin.rows(f"comment on view {view} is $${comment.replace(' revision:3', '')}$$")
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


def test_a_changed_model_and_its_children_are_hidden_until_the_package_is_written_again(mart):
    mart.start()
    mart.edit("models/staging/stg_customers.sql", "birthday, plan,", "birthday, mail as plan,")
    mart.owner.rows("insert into lake.orders values (4, 1, 100)")
    assert "is stale: `models/staging/stg_customers.sql` changed since" in mart.run("check", status=2).stderr
    plans = [
        f"select max(plan) from {masked(table)} where id in (1, 4)" for table in ["mart.dim_customers", "mart.receipts"]
    ]
    with polling(mart, "analyst", plans):
        assert "is hidden below tier raw, because `stg_customers` has changed" in mart.dbt.run("build")
    assert set(mart.row("analyst", "mart_masked.dim_customers").values()) == {None}
    assert mart.row("pii", "mart_masked.dim_customers")["plan"] == MAIL
    assert mart.row("analyst", "history_masked.plan_history")["plan"] == "gold"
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
    assert "its earlier rows may hold other data" in mart.dbt.run("build")
    assert [mart.ask("analyst", query) for query in plans] == ["gold", None]
    assert "`mart.receipts.plan`: held back" in mart.apply("--allow-widening").stderr
    assert mart.ask("analyst", plans[1]) is None
    assert (
        "the source masks `mart.receipts.plan` more than the manifest does"
        in mart.run("copy", "shop", "dev", status=2).stderr
    )
    mart.dbt.run("build", "--full-refresh")
    assert_sound(mart)


def test_changes_outside_a_model_s_own_file_make_the_package_stale_too(mart):
    mart.dbt.write("macros/pick.sql", "{% macro pick() %}plan{% endmacro %}")
    mart.dbt.write("models/mart/picked.sql", "select id, {{ pick() }} as picked from {{ source('lake', 'customers') }}")
    mart.dbt.write("models/mart/starred.sql", "select * from {{ source('lake', 'orders') }}")
    source = "source('lake', 'orders')"
    chosen = "select id, mail, {{ var('c', 'plan') }} as c from {{ source('lake', 'customers') }}"
    each = "{% for it in adapter.get_columns_in_relation(" + source + ") %}, {{ it.name }}{% endfor %}"
    mart.dbt.write("models/mart/chosen.sql", chosen)
    mart.dbt.write("models/mart/listed.sql", f"select id, concat(0{each}) as c from {{{{ {source} }}}}")
    assert "bokashi:" not in mart.start()
    mart.edit("macros/pick.sql", "plan", "mail")
    mart.edit("seeds/staff.yml", "columns:", "columns:\n      - { name: team, config: { tags: [name] } }")
    mart.owner.rows("alter table lake.orders add note text default 'call 090-0000-0000'")
    output = mart.dbt.run("build", "--vars", "{c: mail}")
    assert "its SQL names `mail` more often" in output and "its SQL names `note` more often" in output
    assert [mart.row("analyst", f"mart_masked.{it}")["c"] for it in ["chosen", "listed"]] == [None, None]
    assert "the macro `shop.pick` has changed" in output and "`staff` has changed" in output
    assert mart.row("analyst", "mart_masked.picked") == {"id": None, "picked": None}
    assert mart.row("analyst", "staging_masked.staff")["team"] is None
    assert "note of " in output and mart.row("analyst", "mart_masked.starred") == {
        "id": 1,
        "customer_id": 1,
        "yen": 4200,
        "note": None,
    }
    assert mart.row("analyst", "mart.starred", "note") == DENIED


def test_an_old_package_does_not_undo_a_newer_apply(mart):
    mart.start()
    mart.tags["mail"]["weak"] = "redact"
    mart.clear["lake.orders"].remove("yen")
    mart.tags["money"] = "nullify"
    mart.policy["columns"] = {"lake.orders": {"yen": "money"}}
    mart.roles["bi"]["read"] = ["mart.plans"]
    mart.roles["analyst"]["read"].append("mart.*")
    assert "the dbt package is stale" in mart.apply().stderr
    output = mart.dbt.run("build")
    assert "the package and the last `bokashi apply` differ on `yen` of `lake.orders`" in output
    assert mart.row("analyst", "mart_masked.dim_customers")["yen"] is None
    assert mart.row("analyst", "mart_masked.contacts_v1") == {"id": 1, "email": None}
    assert mart.row("bi", "mart_masked.contacts_v1") == DENIED


def test_a_failed_or_partial_build_shows_nothing_and_says_what_it_dropped(mart):
    mart.start()
    before = mart.admin.dump()
    mart.dbt.write(
        "macros/fail.sql", "{% macro postgres__after_build() %}{% do run_query('select 1 / 0') %}{% endmacro %}"
    )
    with polling(mart, "analyst", ["select email from mart_masked.dim_customers where id = 1"]) as seen:
        assert "division by zero" in mart.dbt.run("run", "-s", "customers", status=1)
    assert mart.admin.dump() == before and list(seen.values()) == [{str((WEAK_MAIL,))}]

    (mart.dbt / "macros/fail.sql").unlink()
    output = mart.dbt.run("run", "-s", "customers")
    assert (
        "rebuilding mart.dim_customers drops these views, and this run does not bring them back: mart.plans, mart_masked.plans"
        in output
    )
    assert "has no compiled SQL for" in mart.run("plan", "shop", status=2).stderr

    mart.dbt.write("tests/never.sql", "select id from {{ ref('customers') }}")
    assert "these views are missing after this run, and so are their masked views: mart.plans" in mart.dbt.run(
        "build", "-s", "customers+", status=1
    )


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


def test_rows_that_earlier_code_wrote_stay_hidden_in_their_children(mart):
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
    output = mart.dbt.run("run", "-s", "kept+", "skipped_child", "stored+")
    assert "its parent `skipped` holds rows that earlier code wrote" in output
    assert seen() == [None] * 4
    mart.dbt.run("run", "-s", "kept+", "skipped+", "stored+", "--full-refresh")
    plan = mart.admin.values("select plan from lake.user_info where id = 1")
    assert seen() == plan * 4

    hook = "{{ config(post_hook='grant select on all tables in schema mart to analyst') }}"
    mart.dbt.write("models/mart/generous.sql", f"{hook} select 1 as n")
    assert "has a GRANT on all tables" in mart.dbt.run("run", "-s", "generous", status=1)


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
    assert "its earlier rows may hold other data" in mart.dbt.run("run", "-s", "seen", "unread")
    mart.package()
    assert refusal in copy(2)
    mart.dbt.run("run", "-s", "seen", "unread", "--full-refresh")
    mart.package()
    # Another mask for the same tag says nothing against the rows.
    mart.tags["postal"]["strong"] = "keep"
    copy(0)


@pytest.mark.slow
def test_a_new_tag_names_the_nodes_whose_earlier_rows_it_may_miss(mart):
    mart.start()
    mart.edit("models/mart/receipts.sql", "o.yen,", "0 as yen,")
    mart.clear["lake.orders"].remove("yen")
    mart.tags["amount"] = "nullify"
    mart.policy["columns"] = {"lake.orders": {"yen": "amount"}}
    mart.package()
    assert "but earlier rows stay in `mart.receipts`\n" in mart.apply().stderr
    assert "earlier rows" not in mart.apply().stderr


@pytest.mark.slow
def test_a_snapshot_s_held_column_returns_with_its_earlier_tag(mart):
    mart.start()
    mart.edit("snapshots/plan_history.sql", "id, mail,", "id, plan as mail,")
    mart.package()
    assert "Tag them for what those rows hold" in mart.dbt.run("snapshot")
    assert mart.row("analyst", "history_masked.plan_history")["mail"] is None
    column = {"name": "mail", "config": {"meta": {"masking_policy": "mail"}}}
    mart.dbt.write("snapshots/held.yml", {"snapshots": [{"name": "plan_history", "columns": [column]}]})
    mart.package()
    assert "bokashi:" not in mart.dbt.run("snapshot")
    assert mart.row("analyst", "history_masked.plan_history", "id, mail")["mail"] == WEAK_MAIL


def test_a_full_refresh_s_own_branch_is_hidden_and_fakes_reach_the_hooks(mart):
    source = "from {{ source('lake', 'customers') }}"
    branches = "{% if is_incremental() %} plan {% else %} mail {% endif %}"
    config = "{{ config(materialized='incremental') }}"
    mart.dbt.write("models/mart/branched.sql", f"{config} select id, name, {branches} as c {source}")
    mart.tags["name"] = {"default": {"fake": "ja.name"}}
    mart.package()
    mart.apply()
    mart.dbt.run("run", "-s", "branched")
    # Now dbt compiles the branch with the clear column.
    mart.package()
    assert "a full refresh runs other SQL" in mart.run("check", "shop", status=1).stderr
    mart.dbt.run("run", "-s", "branched", "--full-refresh")
    raw, seen = mart.row("pii", "mart_masked.branched"), mart.row("bi", "mart_masked.branched")
    assert (raw["c"], seen["c"], seen["id"]) == (MAIL, None, 1)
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
    assert mart.dev.values("select nspname from pg_namespace where nspname ~ 'masked|bokashi'") == []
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
    mart.package()
    mart.dbt.write("macros/share.sql", "{% macro share() %}grant select on {{ this }} to outsider{% endmacro %}")
    for name, hook in {"hooked": "grant select on {{ this }} to outsider", "calling": "{{ share() }}"}.items():
        mart.dbt.write(f"models/mart/{name}.sql", f"{{{{ config(post_hook='{hook}') }}}}{select}")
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
    assert '"calling" may hold personal data, and one of its post-hooks has a GRANT' in output
    mart.edit("dbt_project.yml", "[shop, bokashi, dbt]", "[shop, dbt]")
    assert "search_order: [shop, bokashi, dbt]" in mart.dbt.run("seed", status=1)
    assert mart.admin.values("select count(*) from pg_tables where schemaname in ('mart', 'staging')") == [0]
