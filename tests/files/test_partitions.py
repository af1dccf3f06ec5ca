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
