"""The `json` mask in files."""

import csv
import json

import pytest
from support import hashed, module

pa, pq = module("pyarrow"), module("pyarrow.parquet")
M = "***MASKED***"


@pytest.mark.parametrize(
    ("paths", "document", "expected"),
    [
        ({"$.a": "hash"}, {"A": "x", "b": 1.5}, {"A": hashed("x"), "b": 1.5}),
        ({"$.a": "hash"}, {"a": 90}, {"a": hashed("90")}),
        ({"$.c[*].e": "redact"}, {"c": {"e": "x"}}, {"c": {"e": M}}),
        ({"$.c.e": "redact"}, {"c": [[{"e": "x"}], {"f": "y"}]}, {"c": [[{"e": M}], {"f": "y"}]}),
        (
            {"$.c": "redact", "$.c.id": "keep"},
            {"c": {"id": 1, "n": [7, True, "x", ""]}},
            {"c": {"id": 1, "n": [0, False, M, ""]}},
        ),
        (
            {"$..tel": "nullify"},
            {"tel": 1, "a": [{"b": {"tel": 2, "x": 3}}]},
            {"tel": None, "a": [{"b": {"tel": None, "x": 3}}]},
        ),
        ({"$['a b'][1]": {"bucket": 10}}, {"a b": [15, 15]}, {"a b": [15, 10]}),
        ({"$.*": {"truncate": "year"}}, {"誕生日": "1980年4月12日"}, {"誕生日": "1980-01-01"}),
        ({"$": "email"}, "a@x", "*****@x"),
    ],
)
def test_paths_in_csv_and_parquet(project, paths, document, expected):
    project.masks(d={"json": {"paths": paths, "rest": "keep"}})
    pq.write_table(pa.table({"d": [json.dumps(document), None, ""]}), project / "t.parquet")
    project.run("copy", "t.parquet", "out.parquet")
    masked = pq.read_table(project / "out.parquet")["d"].to_pylist()
    assert [json.loads(masked[0]), *masked[1:]] == [expected, None, ""]
    project.run("copy", "t.parquet", "t.csv", "--tier", "raw")
    project.run("copy", "t.csv", "out.csv")
    with open(project / "out.csv", newline="") as file:
        assert next(csv.DictReader(file))["d"] == masked[0]


def test_bad_paths_and_documents_are_errors(project):
    (project / "t.csv").write_text("d\n{secret\n")
    project.masks(d={"json": {"paths": {"a.b": "hash"}}})
    assert "not a JSON path" in project.run("copy", "t.csv", "out.csv", status=2).stderr
    project.masks(d={"json": {"paths": {"$.a": "hash"}}})
    error = project.run("copy", "t.csv", "out.csv", status=2).stderr
    assert "line 2: the value of `d` is not a valid JSON" in error and "secret" not in error
    assert "only inside bokashi" in project.run("sql", "d", "--dialect", "postgres", status=2).stderr
