"""dbt-trino builds in a catalog that has live masks."""

import pytest
from dbt_project import DbtProject
from support import hashed

HOOKS = {"+pre-hook": "{{ bokashi.before_build() }}", "+post-hook": "{{ bokashi.after_build() }}"}
USERS = "create table src.users as select 1 as id, varchar 'ann@example.jp' as mail, varchar 'free' as plan"
HASH = hashed("ann@example.jp")


@pytest.mark.slow
def test_a_masked_reader_never_sees_a_new_or_rebuilt_model_raw(vault, project):
    vault.create("src", USERS)
    vault.schemas.append("vault.mart")
    vault.policy(
        dbt={"project": "p"},
        tags={"mail": "hash"},
        columns={"src.users": {"mail": "mail"}},
        clear={"src.users": ["id", "plan"]},
        roles={
            "bi": {"tier": "strong", "read": ["mart.*"], "members": ["bea"]},
            "dbt": {"external": True, "tier": "raw", "read": ["src.*"], "write": ["mart.*"], "create": ["mart"]},
        },
    )
    dbt = DbtProject(project / "p")
    output = {"type": "trino", "method": "none", "user": "dbt", "host": "127.0.0.1", "port": vault.cluster.port}
    dbt.profile("p", dev={**output, "database": "vault", "schema": "mart", "threads": 2})
    dbt.write("dbt_project.yml", {"name": "p", "profile": "p", "models": HOOKS})
    dbt.write("packages.yml", {"packages": [{"local": "bokashi"}]})
    dbt.write("models/sources.yml", {"sources": [{"name": "src", "tables": [{"name": "users"}]}]})
    project.run("dbt", "package", "p/bokashi", "--macros-only")
    dbt.install(bokashi=dbt / "bokashi")

    def model(name, columns, kind="table"):
        source = "{{ source('src', 'users') }}"
        dbt.write(f"models/{name}.sql", f"{{{{ config(materialized='{kind}') }}}} select {columns} from {source}")

    def apply(*options):
        dbt.run("compile")
        return vault.run("apply", "--yes", *options).stderr

    def seen(name):
        return vault.rows("bea", f"select * from mart.{name}")

    model("people", "id, mail, plan as note")
    model("log", "id, mail as note", "incremental")
    dbt.write("models/names.sql", "select id, mail as Address from {{ ref('people') }}")
    dbt.run("compile")
    assert "nothing would mask" in dbt.build_with(project, "prd", status=1)
    apply()
    assert "closed below tier raw" in dbt.build_with(project, "prd")
    assert "Access Denied" in vault.refusal("bea", "select * from mart.people")
    apply()
    assert (seen("people"), seen("names")) == ([[1, HASH, "free"]], [[1, HASH]])

    # A night's build needs no bokashi, and readers keep their access.
    assert "closed below tier raw" not in dbt.run("build")
    assert (seen("people"), seen("names"), seen("log")) == ([[1, HASH, "free"]], [[1, HASH]], [[1, HASH]] * 2)
    vault.run("verify")

    # Personal data comes under a name that was clear, and a clear value under one that was masked.
    model("people", "id, plan as mail, mail as note")
    assert "changed since the last `bokashi apply`" in dbt.build_with(project, "prd", status=1)
    assert seen("people") == [[1, HASH, "free"]]
    assert "held back" in apply("--allow-widening")
    assert (seen("people"), seen("names")) == ([[1, None, hashed("free")]], [[1, None]])
    dbt.build_with(project, "prd")
    assert seen("people") == [[1, None, HASH]]
    apply("--allow-widening")
    assert (seen("people"), seen("names")) == ([[1, "free", HASH]], [[1, "free"]])

    # A new column closes its model, and earlier rows keep theirs hidden.
    model("people", "id, plan as mail, mail as note, upper(mail) as loud")
    model("log", "id, plan as note", "incremental")
    apply("--allow-widening")
    assert "earlier rows may hold other data in note" in dbt.build_with(project, "prd", status=1)
    assert "columns at the last bokashi apply" in vault.refusal("bea", "select * from mart.people")
    apply("--allow-widening")
    assert "ANN@" not in str(seen("people")) and {note for _, note in seen("log")} == {None}
