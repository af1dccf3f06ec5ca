"""Reading a dbt project, and its lineage. The manifests are written here, or are public ones."""

import gzip
import json
import os
import time

import pytest
from manifest import USERS, Manifest, tagged
from support import ROOT, hashed, shared_data


@pytest.fixture
def manifest(project):
    return Manifest(project)


def test_a_derived_column_keeps_its_mask_only_where_that_still_hides_it(manifest):
    masked = "/*bokashi:mask {} strong mail*/ 1 /*bokashi:end*/".format
    columns = {
        "lower(trim(mail))": "tagged mail",
        "coalesce(mail, id)": "tagged mail",
        "max(postal)": "tagged postal",
        "substr(postal, 4)": "derived postal",
        "string_agg(mail, ',')": "derived mail",
        "coalesce(mail, name)": "derived mail",
        "count(distinct mail)": "clear clear",
        "id + 1": "clear clear",
        masked("mail"): "masked mail",
        masked("postal"): "derived mail",
        "lookup(id)": "unknown None",
    }
    manifest.model("m", f"select {', '.join(f'{sql} as c{at}' for at, sql in enumerate(columns))} from {USERS}")
    assert list(manifest.classes().values()) == list(columns.values())
    assert "it is unknown what goes into `c10` in `mart.m`: it calls `lookup`" in manifest.errors()

    manifest.policy["dbt"]["functions"] = ["look*"]
    manifest.policy["columns"] = {"mart.*": {"*": "clear", "c4": "mail"}, "mart.m": {"c3": "name", "c5": "clear"}}
    found = manifest.classes()
    assert [found[name] for name in ["c0", "c3", "c4", "c5", "c10"]] == [
        "tagged mail",
        "tagged name",
        "derived mail",
        "clear clear",
        "clear clear",
    ]
    manifest.run("check")


def test_a_mask_that_reads_another_column_needs_that_column(manifest):
    manifest.policy["tags"]["mail"] = {"default": {"shift": {"days": 9, "by": "id"}}}
    manifest.model("m", f"select mail from {USERS}")
    manifest.model("n", f"select id, mail from {USERS}")
    assert (manifest.classes()["mail"], manifest.classes("mart.n")["mail"]) == ("derived mail", "tagged mail")


@pytest.mark.parametrize("version", [7, 12])
def test_tags_come_from_meta_config_and_column_tags_and_pass_through_ephemerals(manifest, version):
    manifest.version, manifest.policy["clear"] = version, {}
    manifest.columns = {
        "ID": tagged("clear"),
        '"mail"': {"meta": {"masking_policy": "name"}, "config": tagged("MAIL")},
        "name": {"config": tagged("name"), "meta": None},
        "postal": {"tags": ["nightly", "postal~zip"]},
    }
    manifest.model("e", f"select id as code, mail from {USERS}", kind="ephemeral", columns={"code": tagged("name")})
    manifest.model("m", "with __dbt__cte__e as (select 1) select * from __dbt__cte__e", parents=["model.p.e"])
    assert manifest.classes("raw.users") == {
        "id": "clear clear",
        "mail": "tagged mail",
        "name": "tagged name",
        "postal": "tagged postal",
    }
    assert manifest.classes() == {"code": "tagged name", "mail": "tagged mail"}
    assert "mart.m.mail       mail    mart.e.mail <- raw.users.mail" in manifest.run("lineage").stdout


def test_names_that_do_not_exist_are_errors_where_they_could_leak(manifest):
    manifest.columns["bloodtpe"] = {}
    manifest.catalog["source.p.raw.users"].append("bloodtype")
    manifest.policy["clear"]["raw.users"].append("bloodtype")
    assert (
        "warning: the column `bloodtpe` of the source `raw.users` does not exist\n  help: did you mean `bloodtype`?"
        in manifest.run("check").stderr
    )

    manifest.macros["macro.p.x"] = {"name": "create_masking_policy__secret"}
    columns = {"emial": tagged("mail"), "email": tagged("mial"), "a": {"tags": ["postl"]}, "b": {"tags": ["secret"]}}
    columns |= {"c": {"tags": ["mail", "name"]}, "c.part": tagged("mail"), "d": tagged(["mail"])}
    manifest.model("m", f"select mail as email, 1 as a, 1 as b, 1 as c, 1 as d from {USERS}", columns=columns)
    manifest.policy["clear"]["raw.users"].append("name")
    errors = manifest.errors()
    for expected in [
        "error: the column `emial` of the model `m` does not exist\n  help: did you mean `email`?",
        "unknown tag `mial`\n  help: did you mean `mail`?",
        "unknown tag `postl`",
        "unknown tag `secret`",
        "it is both `mail` and `name`",
        "a nested field takes no tag; tag `c`",
        "`masking_policy` is not a name",
        "`raw.users.name` is `name` in the dbt project, and also `clear`",
    ]:
        assert expected in errors
    assert (
        "unknown tag" in manifest.run("dbt", "package", "out", status=2).stderr
        and not (manifest.project / "out").exists()
    )


def test_an_unclassified_source_is_named_once_and_a_table_outside_the_project_is_one_too(manifest):
    manifest.catalog["source.p.raw.users"].append("phone")
    manifest.model("m", f"select phone, tel from {USERS}, shop.lake.calls")
    manifest.model("n", "select phone as p from shop.mart.m", parents=["model.p.m"])
    errors = manifest.errors()
    assert "no rule covers `phone` in `raw.users`" in errors and "`mart.n`" not in errors
    assert "no rule covers `tel` in `lake.calls`, from which `mart.m` is made" in errors
    assert manifest.classes("mart.n") == {"p": "unclassified None"}


def test_without_a_catalog_named_columns_are_followed_and_a_bare_star_is_not(manifest):
    manifest.catalog = {}
    manifest.model("m", f"with s as (select * from {USERS}) select id, mail as email from s")
    manifest.run("check")
    manifest.model("all", f"select * from {USERS}")
    manifest.model("py", "def model(dbt, session): pass", language="python", columns={"score": {}})
    errors = manifest.errors()
    assert "the columns of `mart.all` are unknown: it takes all those of `raw.users`" in errors
    assert "what goes into `score` in `mart.py`: it is not written in SQL" in errors


def test_a_snapshot_s_own_columns_and_a_model_that_reads_itself(manifest):
    config = {
        "materialized": "snapshot",
        "unique_key": "mail",
        "updated_at": "id",
        "snapshot_meta_column_names": {"dbt_valid_to": "until"},
    }
    manifest.model("s", f"select id, mail from {USERS} -- all", resource_type="snapshot", config=config)
    found = manifest.classes("mart.s")
    assert (found["dbt_scd_id"], found["until"]) == ("derived mail", "clear clear")
    manifest.model(
        "m",
        f"select id, mail, 1 as old from {USERS} union all select id, mail, mail from shop.mart.m",
        kind="incremental",
    )
    assert manifest.classes() == {"id": "clear clear", "mail": "tagged mail", "old": "tagged mail"}


def test_a_stale_uncompiled_or_foreign_manifest_is_refused(manifest, project):
    def refusal():
        return project.run("lineage", status=2).stderr

    manifest.model("m", f"select id from {USERS}")
    manifest.write()
    (project / "p/models/m.sql").write_bytes(f"\ufeffselect id from {USERS}\r\n".encode())
    project.run("check")
    for name in ["m.sql", "new.sql", "schema.yml"]:
        (project / "p/models" / name).write_text("select mail as id")
        os.utime(project / "p/models" / name, (time.time() + 5,) * 2)
    assert "is stale: `models/m.sql`, `models/new.sql`, `models/schema.yml` changed since" in refusal()

    path = project / "p/target/manifest.json"
    for text, cause in [
        ('{"a": "pepper', "not whole JSON"),
        ('{"metadata": {}}', "another kind of file"),
        ("[" * 99_999, "at line 1"),
    ]:
        path.write_text(text)
        assert cause in refusal() and "pepper" not in refusal()
    manifest.version = 6
    manifest.write()
    assert "its format is v6, and this release reads v7 to v12" in refusal()
    uncompiled = shared_data("dbt-manifests/jaffle-v12-duckdb-uncompiled/manifest.json.gz")
    assert "has no compiled SQL for `customers`" in project.run("lineage", "--manifest", uncompiled, status=2).stderr


def test_a_target_has_its_own_manifest_and_files_have_the_tags_of_their_namesakes(manifest, project):
    manifest.model("m", f"select id, mail as contact, left(name, 1) as initial from {USERS}")
    (project / "data").mkdir()
    (project / "data/m.csv").write_text("id,contact,initial\n1,a@example.com,山\n")
    manifest.policy["targets"] = {"export": {"url": "data", "manifest": "other.json"}}
    assert "cannot read the manifest" in manifest.run("copy", "export", "out", status=2).stderr
    manifest.write("other.json")
    project.run("copy", "export", "out")
    assert (project / "out/m.csv").read_text() == f"id,contact,initial\n1,{hashed('a@example.com')},\n"


def test_tables_that_dbt_left_or_built_elsewhere_are_never_copied_raw(manifest, postgres):
    manifest.model("m", f"select mail as contact from {USERS}")
    failures = {"resource_type": "test", "schema": "audit"}
    manifest.model("unique_mail", f"select mail as unique_field, count(*) as n from {USERS}", **failures)
    source = postgres.create("create schema raw; create schema audit; create schema sandbox")
    source.rows(
        """create table raw.users as select 1 as id, 'a@example.com' as mail, 'a' as name, '1' as postal;
        create table sandbox.m as select mail as contact from raw.users;
        create table sandbox.m__dbt_backup as table sandbox.m;
        create table audit.unique_mail as select mail as unique_field, 2 as n from raw.users"""
    )
    manifest.policy["unclassified"] = "keep"
    manifest.write()
    copy = manifest.project.copy(source)
    assert copy.rows("table sandbox.m") + copy.rows("table audit.unique_mail") == [
        (hashed("a@example.com"),),
        (hashed("a@example.com"), 2),
    ]
    assert "a@example.com" not in str(copy.dump())


def test_a_package_s_documented_column_may_be_missing_unless_it_has_a_tag(manifest):
    for package in ["p", "other"]:
        manifest.model(package, f"select id from {USERS}", package_name=package, columns={"gone": {}})
    printed = manifest.run("check").stderr
    assert "`gone` of the model `p` does not exist" in printed and "`other`" not in printed
    manifest.nodes["model.p.other"]["columns"] = {"gone": tagged("mail")}
    assert "`gone` of the model `other` does not exist" in manifest.errors()


def test_check_finds_nodes_without_hooks(manifest):
    hooks = {
        "pre-hook": [{"sql": "{{ bokashi.before_build() }}"}],
        "post-hook": [{"sql": "{{ bokashi.after_build() }}"}],
    }
    manifest.policy["roles"] = {"bi": {"read": ["mart.*"]}}
    manifest.model("bare", f"select id from {USERS}")
    assert "warning: a build would drop the masks and grants of every node" in manifest.run("check").stderr
    manifest.model("hooked", f"select id from {USERS}", config={"materialized": "view", **hooks})
    assert "error: a build would drop the masks and grants of `bare`" in manifest.errors()


def test_the_package_prints_its_wiring_and_keeps_out_of_other_folders(manifest, project):
    printed = manifest.run("dbt", "package", "p/packages/bokashi").stdout
    assert '- local: "packages/bokashi"' in printed and "search_order: [p, bokashi, dbt]" in printed
    sources = {path.name for path in (project / "p/packages/bokashi").rglob("*.sql") if path.parent.name != "generated"}
    assert sources == {path.name for path in (ROOT / "crates/dbt/package").rglob("*.sql")}
    assert "holds other files than the package" in manifest.run("dbt", "package", "p", status=2).stderr


@pytest.mark.parametrize("name", ["jaffle-v12-duckdb", "salesforce-v11-snowflake", "zendesk-v12-postgres"])
def test_public_projects_resolve(project, name):
    folder = shared_data("dbt-manifests") / name
    report = json.loads(project.run("lineage", "--manifest", folder / "manifest.json.gz", "--json").stdout)
    resolved = {(it["node"], it["column"].lower()) for it in report["columns"] if not it["unknown"]}
    catalog = json.loads(gzip.decompress((folder / "catalog.json.gz").read_bytes()))["nodes"]
    built = [
        (id, column.lower()) for id, node in catalog.items() if id.startswith("model.") for column in node["columns"]
    ]
    assert len(resolved.intersection(built)) >= 0.98 * len(built) > 50
