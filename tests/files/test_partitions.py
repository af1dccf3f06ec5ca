"""Partitioned folders, as pyarrow and DuckDB write and read them."""

import pytest
from duckdb_file import DuckFile
from support import hashed, module

pa, pq = module("pyarrow"), module("pyarrow.parquet")
ROWS = [
    {"id": 1, "tags": ["a"], "city": "東京/港区", "mail": "ann+1@example.com"},
    {"id": 2, "tags": [], "city": "Leeds", "mail": "b=b@example.com"},
    {"id": 3, "tags": None, "city": "Leeds", "mail": None},
]
MASKED = [{**row, "mail": row["mail"] and hashed(row["mail"])} for row in ROWS]


@pytest.fixture(params=["pyarrow", "duckdb"])
def lake(project, request):
    table, folder = pa.Table.from_pylist(ROWS), project / "lake/users"
    folder.parent.mkdir()
    if request.param == "pyarrow":
        pq.write_to_dataset(table, folder, partition_cols=["city", "mail"])
    else:
        module("duckdb").from_arrow(table).write_parquet(str(folder), partition_by=["city", "mail"])
    project.policy(tags={"mail": "hash"}, columns={"users": {"mail": "mail"}}, clear={"users": ["id", "tags", "city"]})
    return folder.parent


def test_a_partitioned_table_stays_one_and_no_folder_names_an_address(project, lake):
    project.run("copy", lake, "out")
    assert not [path for path in (project / "out").rglob("*") if "example" in path.name]
    read = module("pyarrow.dataset").dataset(project / "out/users", partitioning="hive")
    assert read.to_table().sort_by("id").to_pylist() == MASKED


def test_partitions_become_columns_in_a_database(project, postgres, lake):
    for copy in [postgres.new_name(), DuckFile(project / "dev.duckdb")]:
        project.run("copy", lake, copy)
        assert copy.rows("select id, tags, city, mail from users order by id") == [tuple(it.values()) for it in MASKED]


def test_init_sees_one_table_with_its_partitions(project, lake):
    project.run("init", lake, "--policy", "new.yml")
    project.run("copy", lake, "out", "--policy", "new.yml", "--tier", "strong")
    assert "part" not in (project / "new.yml").read_text().split("\ncolumns:")[1]
    assert not [path for path in (project / "out").rglob("*") if "ann" in path.name]


@pytest.mark.parametrize("change", ["key", "min_group", "subset", "overwritten", "unrecorded"])
def test_a_partition_that_stays_must_have_been_written_like_the_new_one(project, change):
    policy = {"tags": {"who": "hash"}, "columns": {"events": {"who": "who"}}, "clear": {"events": ["id", "age", "day"]}}
    project.policy(**policy)
    for day in [1, 2]:
        (project / f"day{day}/events/day={day}").mkdir(parents=True)
        (project / f"day{day}/events/day={day}/part-0.csv").write_text("id,age,who\n1,31,ann\n")
        project.run("copy", f"day{day}", "out", "--replace")
    kept = (project / "out/events/day=2/part-0.csv").read_text()
    if change == "min_group":
        project.policy(**policy, copy={"min_group": 2, "quasi_identifiers": {"events": ["age"]}})
    elif change == "subset":
        project.policy(**policy, copy={"subset": {"events": "age > 40"}})
    elif change != "key":
        raw = project / f"out/events/day={1 if change == 'overwritten' else 3}/part-0.csv"
        raw.parent.mkdir(exist_ok=True)
        raw.write_text("id,age,who\n1,31,ann\n")
    env = {"BOKASHI_PEPPER": "another pepper, as long as the first"} if change == "key" else None
    said = project.run("copy", "day2", "out", "--replace", env=env, status=2).stderr
    assert "these partitions would stay" in said
    assert (project / "out/events/day=2/part-0.csv").read_text() == kept
