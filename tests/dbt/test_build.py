"""`bokashi dbt build`, on a project whose SQL is known only as it runs."""

import json

import pytest
from dbt_project import postgres_output
from governed import DENIED, MAIL
from transformed import PACKAGE, WEAK_MAIL, assert_sound, polling

INCREMENTAL = "{{ config(materialized='incremental', unique_key='id', incremental_strategy='delete+insert') }}"
# A staging model that fills in the columns which its parent lacks, a pivot that looks up its columns only in a run,
# and a history that lists the pivot's columns and carries its own values forward.
MODELS = {
    "staging/events_tmp": "select * from {{ source('lake', 'events') }}",
    "staging/events": """
        {% set found = adapter.get_columns_in_relation(ref('events_tmp')) | map(attribute='name') | list %}
        select {% for it in ['id', 'field', 'value', 'author'] %}
          {{ it if it in found else 'null::text' }} as {{ it }} {{ ',' if not loop.last }}
        {% endfor %} from {{ ref('events_tmp') }}""",
    "staging/days": """{{ config(materialized='ephemeral') }} -- depends_on: {{ ref('events') }}
        {% if execute and flags.WHICH in ('run', 'build') %}
          select generate_series(1, {{ run_query('select max(id) from ' ~ ref('events'))[0][0] }}) as day
        {% else %} select 1 as day {% endif %}""",
    "mart/pivot": INCREMENTAL
    + """
        {% if execute and flags.WHICH in ('run', 'build') %}
          {% set fields = run_query('select distinct field from ' ~ ref('events') ~ ' order by 1').columns[0].values() %}
        {% endif %}
        select id {% for it in fields %}
          , min(case when field = '{{ it }}' then value end) as {{ it }}
          , min(case when field = '{{ it }}' then author end) as {{ it }}_author
        {% endfor %}
        from {{ ref('events') }} join {{ ref('days') }} on day = id::int
        {% if is_incremental() %} where id >= (select max(id) from {{ this }}) {% endif %}
        group by 1""",
    "mart/carried": INCREMENTAL
    + """
        {% set columns = adapter.get_columns_in_relation(ref('pivot')) | map(attribute='name') | reject('eq', 'id') | list %}
        {% if is_incremental() %}
          with earlier as (select * from {{ this }})
          select p.id {% for it in columns %}, coalesce(p.{{ it }}, earlier.{{ it }}) as {{ it }} {% endfor %}
          from {{ ref('pivot') }} as p left join earlier using (id)
        {% else %}
          select id {% for it in columns %}, {{ it }} {% endfor %} from {{ ref('pivot') }}
        {% endif %}""",
}


def add_events(mart):
    mart.owner.rows(
        f"""create table lake.events (id integer, field text, value text, author text);
        insert into lake.events values (1, 'status', 'open', '{MAIL}'), (2, 'status', 'closed', '{MAIL}')"""
    )
    events = "      - { name: events, columns: [{ name: author, config: { tags: [mail] } }] }\n"
    mart.dbt.write("models/sources.yml", (mart.dbt / "models/sources.yml").read_text() + events)
    mart.clear["lake.events"] = ["id", "field", "value"]


@pytest.mark.slow
def test_a_project_whose_sql_shows_only_in_a_run_settles_in_one_command(mart):
    add_events(mart)
    for name, sql in MODELS.items():
        mart.dbt.write(f"models/{name}.sql", sql)
    mart.package()
    mart.apply()
    with polling(mart, "analyst", ["select max(status_author) from mart_masked.carried"]):
        assert "Taking in the SQL that the run gave `pivot`" in mart.build()
    expected = {"id": 1, "status": "open", "status_author": WEAK_MAIL}
    assert mart.row("analyst", "mart_masked.carried") == expected
    assert_sound(mart)

    assert "bokashi:" not in mart.build()
    assert_sound(mart)
    # dbt can now do without bokashi, and `dbt compile` takes nothing away.
    for command in [["build", "-s", "events+"], ["build", "-s", "events+", "--full-refresh"], ["compile"]]:
        assert "bokashi:" not in mart.dbt.run(*command)
    assert mart.row("analyst", "mart_masked.carried") == expected
    mart.run("check", "shop")
    assert_sound(mart)
    written = "".join(path.read_text() for path in (mart.project / PACKAGE).rglob("*.*"))
    assert mart.admin.name not in written


def test_a_new_source_that_is_queried_while_compiling_is_opened_to_dbt_alone(mart):
    mart.start()
    add_events(mart)
    mart.roles["bi"]["read"].append("lake.events")
    count = "run_query('select count(*) from ' ~ source('lake', 'events'))[0][0] if execute"
    mart.dbt.write(
        "models/mart/counted.sql", f"select {{{{ {count} }}}} as n, author from {{{{ source('lake', 'events') }}}}"
    )
    assert "permission denied" in mart.dbt.run("compile", status=2)
    assert "`bokashi dbt build`, if dbt may not yet read a new source" in mart.run("plan", "shop", status=2).stderr
    assert "+ grant SELECT on lake.events to dbt\n" in mart.build("--select", "counted")
    assert mart.row("analyst", "mart_masked.counted") == {"n": 2, "author": WEAK_MAIL}
    assert mart.row("bi", "lake.events", "id") == DENIED
    mart.apply()
    assert_sound(mart)


def test_it_takes_in_a_change_and_stops_on_what_check_finds(mart):
    mart.start()
    mart.edit(
        "models/mart/contacts_v1.sql",
        "id, email",
        "id, email, {{ 'name' if execute and flags.WHICH == 'build' else 'plan' }} as who",
    )
    mart.owner.rows("alter table lake.orders add note text")
    assert "lake.orders" in mart.build(status=2) and "who" not in mart.row("pii", "mart_masked.contacts_v1")
    mart.clear["lake.orders"].append("note")
    mart.dbt.write("tests/never.sql", "select id from {{ ref('receipts') }}")
    printed = mart.build("-s", "contacts", "receipts", status=1)
    assert "Taking in the SQL that the run gave `contacts.v1`" in printed and "`dbt build` failed at `never`" in printed
    assert mart.row("analyst", "mart_masked.contacts_v1")["who"] == "見****"
    assert "failed" in mart.build("--no-such-option", status=1)

    printed = mart.run("dbt", "package", PACKAGE, "--place", "shop").stdout
    assert printed.startswith("Wrote") and "Add to" not in printed
    (mart.dbt / "packages.yml").unlink()
    assert "- local:" in mart.run("dbt", "package", PACKAGE, "--macros-only").stdout
    assert "--macros-only" in mart.build(status=2)


def test_a_missing_dbt_and_options_that_move_its_files_are_named(mart):
    error = json.loads(mart.run("dbt", "build", "--dbt", "no-dbt", "--json", status=2).stdout)["problems"][0]
    assert "cannot run `no-dbt`" in error["message"] and "--dbt" in error["help"]
    assert "the policy decides dbt's `--target-path`" in mart.build("--target-path=out", status=2)


def test_with_autocommit_the_hooks_keep_their_transaction(mart):
    mart.dbt.profile("shop", prd={**postgres_output(mart.builder, "mart"), "autocommit": True})
    flags = "flags: { postgres_skip_autocommit_transaction_statements: true }"
    mart.dbt.write("dbt_project.yml", (mart.dbt / "dbt_project.yml").read_text() + flags)
    mart.start()
    mart.owner.rows(
        "create role outsider; grant usage on schema mart to outsider; insert into lake.orders values (4, 1, 100)"
    )
    mart.builder.rows("alter default privileges grant select on tables to outsider")
    with polling(mart, "outsider", ["table mart.dim_customers"]) as seen:
        mart.dbt.run("build")
    assert list(seen.values()) == [{"InsufficientPrivilege"}]
    assert mart.ask("bi", "select sum(yen) from mart_masked.receipts") == 6780

    before = mart.admin.dump()
    mart.dbt.write(
        "macros/fail.sql", "{% macro postgres__after_build() %}{% do run_query('select 1 / 0') %}{% endmacro %}"
    )
    assert "division by zero" in mart.dbt.run("run", "-s", "customers", status=1)
    assert mart.admin.dump() == before


def test_default_privileges_do_not_show_a_test_s_stored_failures(mart):
    mart.start()
    mart.owner.rows("create role outsider; grant usage on schema mart to outsider")
    mart.builder.rows("alter default privileges grant select on tables to outsider")
    test = "{{ config(store_failures=true, schema='mart', severity='warn') }} select email from {{ ref('customers') }}"
    mart.dbt.write("tests/found.sql", test)
    mart.dbt.run("test")
    assert mart.builder.values("select min(email) from mart.found") == [MAIL]
    assert mart.ask("outsider", "table mart.found") == DENIED


def test_a_microbatch_keeps_its_masks_and_its_dashboard(mart):
    settings = "incremental_strategy='microbatch', unique_key='id', event_time='updated_at', batch_size='day', begin='2026-01-01'"
    model = f"{{{{ config(materialized='incremental', {settings}) }}}} select id, email, updated_at from {{{{ ref('stg_customers') }}}}"
    mart.dbt.write("models/mart/daily.sql", model)
    mart.dbt.write("models/timed.yml", {"models": [{"name": "stg_customers", "config": {"event_time": "updated_at"}}]})
    mart.package()
    mart.apply()
    days = ["-s", "+daily", "--event-time-start", "2026-01-01", "--event-time-end", "2026-01-04"]
    mart.dbt.run("run", *days)
    mart.owner.rows("create view lake.mine as select count(*) from mart_masked.daily")
    with polling(mart, "analyst", ["select min(email) from mart_masked.daily"]):
        for options in [[], ["--full-refresh"]]:
            assert "bokashi:" not in mart.dbt.run("run", *days, *options)
    assert mart.owner.values("table lake.mine") == [2]
    assert mart.row("analyst", "mart_masked.daily")["email"] == WEAK_MAIL
