"""`copy NAME`: each of the policy's copies has its own tier, rows, key and closing SQL."""

import pytest
from duckdb_file import DuckFile
from sqlite_file import SqliteFile
from support import hashed

SHOP = """create table users (id int primary key, mail text); create table log (id int);
    insert into users values (1, 'a@example.jp'), (2, 'b@example.jp'); insert into log values (1)"""
RULES = {
    "tags": {"mail": {"weak": "email", "strong": "hash"}},
    "columns": {"users": {"mail": "mail"}},
    "clear": {"users": ["id"], "log": ["id"]},
}


@pytest.fixture(params=["postgres", "sqlite", "duckdb"])
def places(request, project, postgres):
    if request.param == "postgres":
        return postgres.create(SHOP), postgres.new_name()
    kind = SqliteFile if request.param == "sqlite" else DuckFile
    return kind(project / f"prod.{request.param}", SHOP), kind(project / f"dev.{request.param}")


def rows(place, sql):
    return place.run(sql) if isinstance(place, DuckFile) else place.rows(sql)


def test_after_runs_before_the_copy_is_published(project, places):
    source, copy = places
    dev = {"from": str(source), "to": str(copy), "tier": "weak", "subset": {"users": "id = 2"}, "after": ["admin.sql"]}
    project.policy(**RULES, copies={"dev": dev})
    (project / "admin.sql").write_text("insert into users values (9, 'admin');\ndelete from log;\n")
    project.run("copy", "dev")
    expected = [(2, "*****@example.jp"), (9, "admin")]
    assert rows(copy, "select * from users order by id") == expected and not rows(copy, "select * from log")

    (project / "admin.sql").write_text("delete from users;\nselect nothing from nowhere;\n")
    assert "admin.sql" in project.run("copy", "dev", "--replace", status=2).stderr
    assert rows(copy, "select * from users order by id") == expected


def test_copies_with_their_own_keys_cannot_be_joined(project):
    SqliteFile(project / "prod.sqlite", SHOP)
    vendor = {"from": "prod.sqlite", "only": ["users"], "own_key": True}
    project.policy(**RULES, copies={name: {**vendor, "to": f"{name}.csv"} for name in ["one", "other"]})
    texts = []
    for name in ["one", "other", "one"]:
        project.run("copy", name, "--replace")
        texts.append((project / f"{name}.csv").read_text())
    assert texts[0] == texts[2] != texts[1] and hashed("a@example.jp") not in "".join(texts)
    assert "`one`" in project.run("copy", "onee", status=2).stderr


def test_output_is_a_summary_unless_the_columns_are_asked_for(project):
    SqliteFile(project / "prod.sqlite", SHOP)
    project.policy(**RULES)
    assert "hash" not in project.run("copy", "prod.sqlite", "a.sqlite").stdout
    assert "hash" in project.run("copy", "prod.sqlite", "b.sqlite", "--columns").stdout


def test_an_export_holds_only_the_tables_that_it_names(project, postgres):
    source = postgres.create(f"{SHOP}; alter table log add foreign key (id) references users")
    project.policy(**RULES, copies={"vendor": {"from": str(source), "to": "out", "only": ["log"]}})
    assert "stayed whole" not in project.run("copy", "vendor").stdout
    assert [it.name for it in (project / "out").glob("*.parquet")] == ["public.log.parquet"]
