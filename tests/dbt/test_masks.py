"""The package's masks are those of the binary, in a model and in a masked view."""

import json

import pytest
from dbt_project import DbtProject
from governed import MAIL
from support import KEY, hashed, module
from syntax import syntax_errors
from transformed import EXAMPLE, PACKAGE, Transformed, example_in
from vectors import CASES, SUITES

DIALECTS = ["snowflake", "postgres", "duckdb", "trino", "athena", "bigquery", "redshift", "databricks"]
AWKWARD = "{{ 1 }}{% endmacro %}{# {{{ \x01value"
RENDER = """
{% macro render() %}
  {% set policy, all = fromjson(bokashi.policy_json()), {} %}
  {% for dialect in var('dialects') %}
    {% set templates, sql = fromjson(bokashi[dialect ~ '_masks_json']()), [] %}
    {% for type in var('types') %}
      {% do sql.append(bokashi.filled(templates, policy.tags['t' ~ loop.index0].masks.strong, type, 'integer', 'VALUE', 'BY', policy['keys'][dialect])) %}
    {% endfor %}
    {% do sql.append(bokashi[dialect ~ '__mask']('(mail)', policy.tags.mail.masks.strong, 'varchar(80)', '', 'text')) %}
    {% do all.update({dialect: sql}) %}
  {% endfor %}
  {% do print('RENDERED ' ~ tojson(all)) %}
{% endmacro %}"""


@pytest.mark.slow
def test_every_dialect_renders_what_the_sql_command_prints(project):
    cases = [(kind, mask) for kind, _, mask in CASES if mask != "keep"]
    cases += [("text", {"constant": AWKWARD}), ("date", {"sql": "nullif(val, val)"}), ("varchar(6)", "hash")]
    tags = {
        f"t{at}": {"default": mask, **({"type": kind} if "decimal" in kind else {})}
        for at, (kind, mask) in enumerate(cases)
    }
    project.policy(tags={**tags, "mail": "hash"})
    project.run("dbt", "package", "package")
    dbt = DbtProject(project / "p")
    dbt.write(
        "dbt_project.yml",
        {"name": "p", "profile": "p", "vars": {"dialects": DIALECTS, "types": [kind for kind, _ in cases]}},
    )
    dbt.profile("p", dev={"type": "duckdb", "path": ":memory:"})
    dbt.write("macros/render.sql", RENDER)
    dbt.install(bokashi=project / "package", dbt_privacy=project / "package/dbt_privacy")
    rendered = json.loads(dbt.run("run-operation", "render").split("RENDERED ")[1].splitlines()[0])

    for dialect in DIALECTS:
        *found, dispatched = rendered[dialect]
        value, by = {
            "snowflake": ('"VAL"', '"GRP"'),
            "bigquery": ("`val`", "`grp`"),
            "databricks": ("`val`", "`grp`"),
        }.get(dialect, ('"val"', '"grp"'))
        for at, (kind, mask) in enumerate(cases):
            printed = project.run(
                "sql", f"t{at}", "--dialect", dialect, "--type", kind, "--by-type", "integer", status=None
            ).stdout
            assert (found[at] or "") == printed.rstrip("\n").replace(value, "VALUE").replace(by, "BY"), (
                dialect,
                kind,
                mask,
            )
        assert syntax_errors(dialect, f"select {dispatched} as masked from t\n") == []


def test_on_duckdb_the_project_builds_with_the_macro_its_override_and_the_guard(project):
    def query(sql):
        with module("duckdb").connect(project / "shop.duckdb") as connection:
            return connection.execute(sql).fetchall()

    query(
        (EXAMPLE / "lake.sql").read_text() + f"create schema bokashi; create table bokashi.key as select '{KEY}' as k"
    )
    dbt, policy = example_in(project)
    (dbt / "dbt_packages/bokashi").unlink()
    dbt.profile("shop", dev={"type": "duckdb", "path": str(project / "shop.duckdb"), "schema": "mart", "threads": 4})
    project.policy(**policy)
    assert "first pass `--macros-only`" in project.run("dbt", "package", PACKAGE, status=2).stderr
    project.run("dbt", "package", PACKAGE, "--macros-only")
    dbt.run("deps")
    dbt.run("build")
    assert query("select email_hash from mart.audience where id = 1") == [(hashed(MAIL),)]

    dbt.write("macros/mine.sql", "{% macro duckdb__mask(value, mask, type, by, by_type) %}'mine'{% endmacro %}")
    dbt.write("models/mart/plans.sql", "select 1 as id")
    assert "plans would replace the view" in dbt.run("run", "-s", "audience plans", status=1)
    assert query("select distinct email_hash from mart.audience") == [("mine",)]
    dbt.run("docs", "generate")
    assert "mart.audience.email_hash  mail, masked" in project.run("lineage", "--column", "email_hash").stdout


@pytest.mark.slow
def test_a_hook_s_view_gives_each_type_what_the_evaluator_does(project, server_for_roles, request):
    request.addfinalizer(server_for_roles.empty)
    mart = Transformed(project, server_for_roles)
    mart.admin.rows(
        "create extension citext; create type mood as enum ('calm', 'cross'); create domain short as varchar(9) check (value <> 'x')"
    )
    others = [
        ("citext", ["Ann@Example.com"], ["hash", "email"]),
        ("mood", ["cross"], ["redact", {"constant": "cross"}, "nullify"]),
        ("short", ["abcdef"], ["redact"]),
        ("inet", ["192.0.2.1"], [{"constant": "0.0.0.0"}]),
        ("numeric", ["-1.5", "NaN"], [{"bucket": 10}]),
        ("varchar(9)[]", [["a@b.jp"]], ["email"]),
        ("text", ["abc"], [{"sql": "left(val, 1)"}, {"constant": AWKWARD}]),
    ]
    mart.policy["columns"] = {}
    for number, (kind, values, masks) in enumerate(SUITES + others):
        table, masks = f"typed_{number}", [mask for mask in masks if mask != "sha1"]
        names = [f"値'\\{at}" for at in range(len(masks))]
        with mart.owner.connect() as connection:
            connection.execute(
                f"create table lake.{table} (grp integer, {', '.join(f'{chr(34)}{name}{chr(34)} {kind}' for name in names)})"
            )
            cast = f"%s::text{'[]' * kind.endswith(']')}::{kind}"
            rows = [(at % 3, *[value] * len(names)) for at, value in enumerate([None, *values[:60]])]
            connection.cursor().executemany(f"insert into lake.{table} values (%s{f', {cast}' * len(names)})", rows)
        mart.tags.update({f"{table}_{at}": {"default": mask} for at, mask in enumerate(masks)})
        mart.policy["columns"][f"lake.{table}"] = {
            "grp": "clear",
            **{name: f"{table}_{at}" for at, name in enumerate(names)},
        }
        mart.dbt.write(f"models/mart/{table}.sql", f"select * from lake.{table}")
    assert "bokashi:" not in mart.start()
    assert mart.plan() == []
    report = mart.json("verify", "shop", "--rows", "100")
    assert report["findings"] == [] and all(role["columns"] > len(CASES) for role in report["roles"])
