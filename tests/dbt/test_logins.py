"""dbt's hooks give each login what `apply` would."""

import pytest
from governed import DENIED, MAIL
from support import hashed
from transformed import Transformed

SOURCE = "from {{ source('lake', 'customers') }}"


@pytest.fixture
def mart(project, server_for_roles):
    yield Transformed(project, server_for_roles)
    server_for_roles.empty()


def test_what_the_hooks_build_honours_each_role_s_own_tables_and_every_kind_of_mask(mart):
    mart.owner.rows("""create role carol login; create type lake.who as enum ('Ann Smith');
        create collation lake.loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        create table lake.odd (id int, who lake.who, mail text collate lake.loose, code text);
        insert into lake.odd values (1, 'Ann Smith', 'ann@example.com', 'x1'), (2, null, null, '250')""")
    mart.tags.update(who="redact", code={"default": {"sql": {"default": "val::int / 100"}}})
    mart.policy["columns"] = {"lake.odd": {"id": "clear", "who": "who", "mail": "mail", "code": "code"}}
    mart.roles["bi"]["members"] = ["carol"]
    mart.roles["hr"] = {"tier": "raw", "read": ["inner.*", "mart.own"], "members": ["carol"]}
    mart.roles["dbt"]["create"].append("inner")
    for name in ["odd", "own"]:
        mart.dbt.write(
            f"models/mart/{name}.sql", "{{ config(materialized='table') }} select id, who, mail, code from lake.odd"
        )
    mart.dbt.write("models/counts.sql", f"{{{{ config(materialized='table', schema='inner') }}}} select id {SOURCE}")
    mart.start()
    query = "select array_agg(array[who, mail, code] order by id) from mart_masked.odd"
    assert mart.ask("carol", query) == [["***MASKED***", hashed("ann@example.com"), None], [None, None, "2"]]
    assert mart.mail("analyst", "mart_masked.odd") == "*****@example.com"
    assert [mart.mail("carol", it) for it in ["mart_masked.own", "mart.own", "mart.odd"]] == ["ann@example.com"] * 2 + [
        DENIED
    ]
    assert mart.admin.values("select to_regclass('inner_masked.counts')") == [None]
    assert mart.plan() == []


def test_held_columns_are_released_one_by_one(mart):
    model = "{{ config(materialized='incremental') }} select id, %s as a, %s as b " + SOURCE
    mart.dbt.write("models/mart/kept.sql", model % ("mail", "mail"))
    mart.start()
    mart.dbt.write("models/mart/kept.sql", model % ("plan", "plan"))
    mart.package()
    query = "select array[a, b] from mart_masked.kept where id = 1"
    raw, masked = mart.ask("pii", query), mart.ask("bi", query)
    assert "`mart.kept.a`, `mart.kept.b`: held back" in mart.apply("--allow-widening").stderr
    assert mart.ask("bi", query) == masked != raw
    assert "did you mean `mart.kept.a`" in mart.refusal("--release", "mart.kep.a")
    mart.apply("--release", "mart.kept.a")
    assert mart.ask("bi", query) == [raw[0], masked[1]]


def test_the_hooks_keep_what_each_team_sees_and_conditional_masks(mart):
    mart.tags["mail"]["weak"] = {"when": {"if": "id = 1", "then": "keep", "else": "hash"}}
    mart.roles["support"] = {"tier": "strong", "sees": {"mail": "raw"}, "read": ["mart.*", "!mart.closed"]}
    for name in ["open", "closed"]:
        mart.dbt.write(f"models/mart/{name}.sql", "{{ config(materialized='table') }} select id, mail " + SOURCE)
    mart.start()
    seen = [mart.mail(role, f"mart_masked.{name}") for role in ["support", "bi"] for name in ["open", "closed"]]
    assert seen == [MAIL, DENIED, hashed(MAIL), hashed(MAIL)]
    assert mart.ask("analyst", "select array_agg(id) from mart_masked.open where mail like '%@%'") == [1]
    assert mart.plan() == []
    # Packages of earlier releases look for this key, and stop without it.
    assert not mart.admin.values("""select 1 from pg_shdescription where description like '%"dbt":%'""")


def test_the_hooks_keep_row_filters_and_stop_a_model_that_would_go_round_them(mart):
    table = "{{ config(materialized='table') }} "
    mart.dbt.write("models/mart/allowed.sql", table + "select 1 as id")
    mart.dbt.write("models/mart/seen.sql", table + "select id, mail " + SOURCE + " -- {{ ref('allowed') }}")
    rows = {"mart.seen": "id in (select id from mart.allowed)"}
    mart.roles["few"] = {"tier": "raw", "read": ["mart.seen*"], "rows": rows}
    mart.start()
    mart.dbt.run("build", "--select", "allowed")
    count = "select count(*) from mart_masked.seen"
    assert (mart.ask("few", count), mart.ask("bi", count) > 1, mart.mail("few", "mart.seen")) == (1, True, DENIED)
    mart.dbt.run("compile")
    assert mart.plan() == []
    mart.dbt.write("models/mart/seen_too.sql", table + "select id from {{ ref('seen') }}")
    mart.package()
    assert "the role few would read all its rows" in mart.dbt.run("build", "--select", "seen_too", status=1)


def test_the_hooks_keep_elevation(mart):
    mart.dbt.write("models/mart/lent.sql", "{{ config(materialized='table') }} select id, mail " + SOURCE)
    mart.owner.rows("create role carol login")
    mart.roles["desk"] = {"tier": "strong", "read": ["mart.plans"], "members": ["carol"]}
    mart.roles["pii"] = {"tier": "raw", "read": ["mart.lent"], "on_request": {"from": ["desk"], "max": "1h"}}
    mart.start()
    assert (mart.ask("carol", "select count(*) from mart_masked.lent"), mart.plan()) == (0, [])
    mart.ask("carol", "select bokashi_access.elevate('pii', '1h', 'a ticket')")
    mart.dbt.run("run", "--select", "lent")
    assert mart.mail("carol", "mart_masked.lent") == MAIL


def test_the_hooks_put_views_in_the_chosen_schema_with_their_descriptions(mart):
    docs = "persist_docs={'relation': true, 'columns': true}"
    mart.dbt.write("models/mart/told.sql", f"{{{{ config(materialized='table', {docs}) }}}} select id, mail {SOURCE}")
    mart.dbt.write(
        "models/mart/told.yml",
        "models: [{name: told, description: It's all, columns: [{name: mail, description: Mail}]}]",
    )
    mart.policy["masked_schemas"] = {"mart": "marts"}
    mart.start()
    assert (mart.mail("bi", "marts.told"), mart.ask("bi", "select min(id) from mart.told")) == (hashed(MAIL), 1)
    assert (mart.ask("bi", "select col_description('marts.told'::regclass, 2)"), mart.plan()) == ("Mail", [])
