"""Which masks survive everyday SQL, what may overrule lineage, and what `init` leaves to it."""

import gzip
import json

import pytest
from manifest import USERS, Manifest, tagged
from support import hashed, module, shared_data

yaml = module("yaml")


@pytest.fixture
def manifest(project):
    return Manifest(project)


def test_a_mask_survives_a_change_only_if_it_fits_and_shows_no_more(manifest):
    masks = {
        "card": {"partial": {"last": 4}},
        "born": {"truncate": "year"},
        "seen": {"shift": {"days": 9, "by": "id"}},
        "pay": {"bucket": 1},
        "code": "permute",
    }
    manifest.policy["tags"] |= {name: {"default": mask} for name, mask in masks.items()}
    manifest.columns |= {name: tagged(name) for name in masks}
    manifest.catalog["source.p.raw.users"] += masks
    columns = {
        "mail::text": "tagged mail",
        "cast(nullif(trim(mail), '') as varchar(255))": "tagged mail",
        "mail::varchar(8)": "derived mail",
        "mail::integer": "derived mail",
        "coalesce(lower(mail), 'none')": "tagged mail",
        "case when id > 1 and mail <> '' then mail end": "tagged mail",
        "nullif(name, 'Ann')": "derived name",
        "replace(mail, '-', '')": "tagged mail",
        "replace(postal, '-', '')": "derived postal",
        "postal::varchar(8)": "tagged postal",
        "card::text": "tagged card",
        "card::varchar(12)": "derived card",
        "card::varchar(12)::text": "derived card",
        "cast(born as date)": "tagged born",
        "date_trunc('month', born)::date": "tagged born",
        "born::text": "derived born",
        "seen::date": "tagged seen",
        "date_trunc('month', seen)": "derived seen",
        "coalesce(seen, '2000-01-01')": "derived seen",
        "coalesce(seen, id)": "derived seen",
        "pay::numeric(12, 2)": "tagged pay",
        "pay::integer": "derived pay",
        "code::bigint": "tagged code",
        "code::text": "derived code",
        "/*bokashi:mask mail strong mail%3A%3Atext*/ 1 /*bokashi:end*/": "masked mail",
        "mail is not null": "clear clear",
        "row_number() over (partition by mail order by id)": "clear clear",
        "row_number() over (order by mail)": "derived mail",
    }
    manifest.model("m", f"select id, {', '.join(f'{sql} as c{at}' for at, sql in enumerate(columns))} from {USERS}")
    manifest.model("flag", f"select case when mail like 'a%' then 1 end as a, mail from {USERS}")
    manifest.model("n", "select a is null as a, mail is null as b from shop.mart.flag", parents=["model.p.flag"])
    found = manifest.all_classes()
    assert dict(zip(columns, list(found["mart.m"].values())[1:], strict=True)) == columns
    assert found["mart.n"] == {"a": "derived mail", "b": "clear clear"}


def test_a_view_s_everyday_sql_keeps_its_masks_on_postgres(shop):
    shop.owner.rows(
        """create view raw.tidy as select c.id, nullif(trim(mail), '')::varchar(200) as mail,
            mail is null as lacks_mail, row_number() over (partition by mail order by c.id) as nth, x.host
        from raw.customers c,
            xmltable('/a' passing (xmlparse(document '<a>' || mail || '</a>')) columns host text path '.') as x"""
    )
    shop.roles["viewer"] = {"tier": "strong", "read": ["raw.tidy", "raw.customers"]}
    shop.apply()
    row = shop.ask("viewer", "select to_json(t) from raw_masked.tidy t where id = 1")
    assert row == {"id": 1, "mail": shop.mail("viewer"), "lacks_mail": False, "nth": 1, "host": None}
    assert shop.findings() == set()


def test_only_a_rule_for_one_column_clears_what_is_made_of_a_tagged_one(manifest):
    manifest.model("m", f"select id::text || ':' || name as id, mail is null as b, lookup(id) as c from {USERS}")
    manifest.model("n", "select upper(id) as id, c from shop.mart.m", parents=["model.p.m"])
    manifest.policy["clear"] |= {"mart.m": ["id", "b", "c"], "mart.n": ["id", "c"]}
    errors = manifest.errors()
    assert errors.count("is cleared by a list, yet it is made of `raw.users.name`, which is `name`") == 2
    assert "write `mart.m: {id: clear}` under `columns`" in errors
    assert "is cleared by a list" in manifest.run("dbt", "package", "out", status=2).stderr

    manifest.policy["clear"]["mart.m"].remove("id")
    for table, column in [("mart.*", "id"), ("mart.m", "*")]:
        manifest.policy["columns"] = {table: {column: "clear"}}
        assert "`mart.n.id` is cleared by a list" in manifest.errors()
    manifest.policy["columns"] = {"mart.m": {"id": "clear"}}
    manifest.run("check")
    assert set(manifest.classes("mart.n").values()) == {"clear clear"}


def shop_database(manifest, postgres):
    manifest.columns, manifest.catalog = {}, {}
    manifest.model("m", "select id, mail as contact, x as last_name, mail is null as bare from raw.users")
    manifest.write()
    (manifest.project / "bokashi.yml").unlink()
    return postgres.create(
        """create schema raw; create schema mart; create schema sandbox;
        create table raw.users as select 1 as id, 'a@example.com' as mail, 'Qwfp' as x;
        create table mart.m as select id, mail as contact, x as last_name, mail is null as bare from raw.users;
        create table public.notes as select 1 as id"""
    )


def written(path):
    policy = yaml.safe_load(path.read_text())
    return policy.get("dbt"), policy["columns"], policy["clear"]


def test_init_finds_the_project_and_writes_no_rule_for_its_models(manifest, project, postgres):
    database = shop_database(manifest, postgres)
    rules = {"raw.users": {"mail": "email", "x": "name"}}, {"public.notes": ["id"], "raw.users": ["id"]}
    (project / "governance").mkdir()
    for path, folder in [
        ("p/a.yml", "."),
        ("p/models/a.policy", ".."),
        ("governance/a.yml", "../p"),
        ("bokashi.yml", "p"),
    ]:
        printed = project.run("init", database, "--policy", path).stdout
        assert written(project / path) == ({"project": folder}, *rules)
    assert "Lineage decides 4 more columns" in printed and "it is copied to `mart.m.last_name`" in printed
    project.run("check", database)
    assert project.copy(database).rows("table mart.m") == [(1, hashed("a@example.com"), "***MASKED***", False)]

    project.run("init", database, "--policy", "plain.yml", "--no-dbt")
    assert written(project / "plain.yml")[0] is None and "mart.m" in written(project / "plain.yml")[2]
    project.run("init", postgres.create("create table t (id int)"), "--policy", "governance/other.yml")
    assert written(project / "governance/other.yml")[0] is None


def test_init_stops_rather_than_guess_at_a_project(manifest, project, postgres):
    database = shop_database(manifest, postgres)
    (project / "q").mkdir()
    (project / "q/dbt_project.yml").write_text("name: q\n")
    assert "several dbt projects here: `p`, `q`" in project.run("init", status=2).stderr
    assert "run `dbt compile`; or pass `--no-dbt`" in project.run("init", database, "--dbt", "q", status=2).stderr
    assert not (project / "bokashi.yml").exists()
    project.run("init", database)
    assert written(project / "bokashi.yml")[0] == {"project": "p"}


def test_write_clears_a_namesake_only_where_lineage_does_not_mask_it(manifest, project, postgres):
    database = shop_database(manifest, postgres)
    database.rows("alter table mart.m set schema sandbox")
    project.run("init", database)
    _, columns, clear = written(project / "bokashi.yml")
    assert "sandbox.m" not in columns and clear["sandbox.m"] == ["id", "bare"]
    assert "a@example.com" not in str(project.copy(database).dump())


def test_in_jaffle_shop_a_name_that_joins_a_key_is_not_copied(project, postgres):
    """Its manifest, with PostgreSQL for DuckDB."""
    folder = shared_data("dbt-manifests/jaffle-v12-duckdb")
    compiled = json.loads(gzip.decompress((folder / "manifest.json.gz").read_bytes()))
    compiled["metadata"] |= {"adapter_type": "postgres", "project_id": None}
    model = compiled["nodes"]["model.jaffle_shop.stg_customers"]
    database = postgres.create(
        "create schema main; create schema raw;create table raw.raw_customers as select '1' as id, 'Ann Smith' as name"
    )

    def build():
        sql = model["compiled_code"].replace('"jaffle_shop".', "")
        database.rows(f"drop table if exists main.stg_customers; create table main.stg_customers as {sql}")
        (project / "target/manifest.json").write_text(json.dumps(compiled))

    (project / "target").mkdir()
    (project / "dbt_project.yml").write_text("name: jaffle_shop\n")
    build()
    project.run("init", database)
    assert written(project / "bokashi.yml")[1:] == (
        {"raw.raw_customers": {"name": "name"}},
        {"raw.raw_customers": ["id"]},
    )
    assert project.copy(database).rows("table main.stg_customers") == [("1", "***MASKED***")]
    model["compiled_code"] = model["compiled_code"].replace("id as customer_id", "id || ':' || name as customer_id")
    build()
    assert project.copy(database).rows("table main.stg_customers") == [(None, "***MASKED***")]
