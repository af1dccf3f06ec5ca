"""On PostgreSQL, rows that earlier code wrote keep the masks that they need."""

import csv

import pytest
from transformed import PACKAGE, WEAK_MAIL, polling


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
