"""JSON Lines and workbooks, to and from the databases."""

import json

import pytest
from duckdb_file import DuckFile
from support import hashed, module

MAIL = "hanako@example.jp"
ROWS = [
    {"id": 1, "mail": MAIL, "ok": True, "zip": "007", "share": 0.1, "tags": ["a", "見"], "note": '=1+1 "x"\n\\'},
    {"id": 2**60, "mail": None, "ok": None, "zip": "1", "share": 2.5, "tags": {"k": 1}, "note": None},
]
TYPED = "create table t (id bigint primary key, mail text, born date, yen decimal(10, 2), ok boolean, tags integer[])"


@pytest.fixture(params=["duckdb", "postgres"])
def database(request, project):
    """Makes one, from SQL if there is any."""
    if request.param == "duckdb":
        return lambda name, sql=None: DuckFile(project / f"{name}.duckdb", sql)
    server = request.getfixturevalue("postgres")
    return lambda _, sql=None: server.create(sql) if sql else server.new_name()


def lines(path):
    return [json.loads(it) for it in path.read_text().splitlines()]


def cells(path):
    return list(module("openpyxl").load_workbook(path).active.values)


@pytest.mark.slow
def test_json_lines_come_back_as_they_were(project, postgres, database):
    project.masks(mail="hash")
    (project / "t.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    place = database("one")
    project.run("copy", "t.jsonl", place)
    assert place.rows("select id + 1, not ok, zip from t order by id") == [(2, False, "007"), (2**60 + 1, None, "1")]
    project.run("copy", place, "back.jsonl")
    assert lines(project / "back.jsonl") == [{**ROWS[0], "mail": hashed(MAIL)}, ROWS[1]]


def test_a_table_passes_through_either_format(project, postgres, database):
    project.rules({"*.mail": "hash"})
    rows = f"(1, '{MAIL}', '1988-04-12', 4200.50, true, array[1, 2]), ({2**60}, null, null, null, null, null)"
    source = database("source", f"{TYPED}; insert into t values {rows}")
    for format in ["jsonl", "xlsx"]:
        project.run("copy", source, f"{format}/", "--format", format)
        place = database(format)
        project.run("copy", format, place)
        found = place.rows(
            "select id, mail, cast(born as text), cast(yen as text), ok, cast(tags as text) from t order by 1"
        )
        assert found[0][:5] == (1, hashed(MAIL), "1988-04-12", "4200.50", True) and found[1] == (2**60, *[None] * 5)
        assert found[0][5].replace(" ", "")[1:-1] == "1,2"
    assert cells(next((project / "xlsx").glob("*.xlsx")))[2][0] == str(2**60)


def test_arrays_and_documents_come_back_from_json_lines(project, postgres):
    project.rules()
    source = postgres.create(r"""
        create table t (words text[], grid integer[], doc jsonb, docs jsonb[], at timestamptz, b bytea);
        insert into t values
            (array['a,"b\', null, 'NULL', ''], '{{1,2},{3,4}}', '"{\"a\": 1}"', '{[1],"\"x\""}', now(), '\x00ff'),
            ('{}', null, '"7"', '{}', null, ''),
            (null, '{5}', '{"a": [1]}', null, 'infinity', null)""")
    project.run("copy", source, "lines/", "--format", "jsonl")
    for format in ["csv", "parquet"]:
        project.run("copy", "lines", format, "--format", format)
        project.run("copy", format, f"via_{format}", "--format", "jsonl")
    for folder in ["lines", "via_csv", "via_parquet"]:
        copy = postgres.new_name()
        project.run("copy", folder, copy)
        assert copy.values("select t::text from t order by 1") == source.values("select t::text from t order by 1")


def test_json_lines_are_loaded(project, inbox):
    rows = [{"mail": "a@example.jp", "rank": "gold"}, {"mail": "b@example.jp"}]
    (project / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    inbox.shop.apply()
    inbox.shop.run("load", "people", inbox.operator, "in.jsonl")
    found = inbox.rows("select mail, rank from raw.customers where mail like '_@example.jp' order by 1")
    assert found == [("a@example.jp", "gold"), ("b@example.jp", None)]


def test_json_lines_create_a_table_and_name_a_bad_line(project):
    project.rules({"t.mail": "hash"}, loads={"people": {"table": "main.t", "key": ["id"], "create": True}})
    (project / "in.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    project.run("load", "people", "shop.duckdb", "in.jsonl")
    found = DuckFile(project / "shop.duckdb").rows("select id, mail, zip, note, tags from t order by id")
    # A load takes a number of more than 15 digits for a code.
    assert [(int(it[0]), *it[1:4], json.loads(it[4])) for it in found] == [
        tuple(row[it] for it in ["id", "mail", "zip", "note", "tags"]) for row in ROWS
    ]
    (project / "in.jsonl").write_text('{"id": 5, "share": 1}\n\n{"id": 6, "share": "CANARY"}')
    error = project.run("load", "people", "shop.duckdb", "in.jsonl", status=None).stderr
    assert "line 3" in error and "CANARY" not in error
