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


ANN, KEEP = "ann@example.com", {"rest": "keep"}


def write(project, paths, documents, **options):
    project.masks(d={"json": {"paths": paths, **options}})
    with open(project / "t.csv", "w", newline="") as file:
        csv.writer(file).writerows([["d"], *([json.dumps(it)] for it in documents)])


def masked(project, paths, *documents, **options):
    write(project, paths, documents, **options)
    project.run("copy", "t.csv", "out.csv", "--replace")
    with open(project / "out.csv", newline="") as file:
        return [json.loads(row["d"]) for row in csv.DictReader(file)]


def test_keys_that_are_data_are_masked_and_fields_names_are_not(project):
    data = [ANN, "090-1234-5678", "Ann Okonkwo", "ann.okonkwo", "priya_dubois", "東海林太郎", "山田様の電話", "@priya"]
    data += ["user_123456", "1980-04-12", "123e4567-e89b-12d3-a456-426614174000", "10.0.0.1", "Иван Петров"]
    fields = ["id", "createdAt", "address_line_2", "Postal Code", "date of birth", "@type", "$ref", "http.method"]
    fields += ["content-type", "price", "誕生日", "電話番号", "メールアドレス", "prénom", "0", "2024", ""]
    hidden = {M if at == 0 else f"{M}#{at + 1}": None for at in range(len(data))}
    document = {"plan": "a", "shared": dict.fromkeys(data, True), **dict.fromkeys(fields, 1)}
    assert masked(project, {"$.plan": "keep"}, document) == [{"plan": "a", "shared": hidden, **dict.fromkeys(fields)}]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ({"$.m": "hash"}, {hashed(ANN): hashed("1"), hashed("a-12345"): hashed("2"), "jq": hashed("3")}),
        ({"$.m": "keep"}, {M: 1, "a-12345": 2, "jq": 3}),
        ({"$.m": "keep", "$.m.*~": "hash"}, {hashed(ANN): 1, hashed("a-12345"): 2, hashed("jq"): 3}),
        ({"$.m": "keep", "$..*~": "redact"}, {M: 1, f"{M}#2": 2, f"{M}#3": 3}),
        ({"$.m.*~": "keep"}, {ANN: None, "a-12345": None, "jq": None}),
        ({"$.m['a-12345']": "keep"}, {M: None, "a-12345": 2, "jq": None}),
    ],
)
def test_keys_follow_their_path(project, paths, expected):
    members = {ANN: 1, "a-12345": 2, "jq": 3}
    assert masked(project, paths, {"m": members}, {"m": [members]}) == [{"m": expected}, {"m": [expected]}]


def test_paths_reach_into_a_document_that_is_stored_as_a_string(project):
    inner, harmless = json.dumps({"mail": ANN, "n": 1}), '{"plan": "a"}'
    documents = [inner, json.dumps(inner), {"body": inner}, {"mail": None, "body": json.dumps({ANN: 1})}]
    documents += [{"body": harmless, "note": "[draft"}, {"body": inner[:-3]}, {"body": str({"mail": ANN})}]
    expected = json.dumps({"mail": hashed(ANN), "n": 1}, separators=",:")
    assert masked(project, {"$.mail": "hash", "$.body.mail": "hash"}, *documents, **KEEP) == [
        expected,
        json.dumps(expected),
        {"body": expected},
        {"mail": None, "body": f'{{"{M}":1}}'},
        {"body": harmless, "note": "[draft"},
        {"body": None},
        {"body": None},
    ]


@pytest.mark.parametrize(
    ("paths", "document", "kept"),
    [
        ({"$.mial": "hash"}, {"mail": "x"}, "$.mail"),
        ({"$.contact": "hash"}, {"to": [ANN]}, "$.to"),
        ({"$.fullname": "redact", "$.a": "hash"}, {"a": 1, "full_name": "Okonkwo"}, "$.full_name"),
        ({"$.adress": "redact"}, {"address": {"city": "Oslo"}}, "$.address.city"),
        ({"$.u": "keep", "$.u.nmae": "redact"}, {"u": {"name": "Okonkwo"}}, "$.u.name"),
        ({"$.c.mail": "hash"}, {"c": [{"mail": ANN}, ANN]}, "$.c"),
        ({"$.mial": "hash"}, json.dumps({ANN: {"mail": "x"}}), "$.*.mail"),
    ],
)
def test_a_misspelt_path_stops_the_copy_until_the_value_has_one(project, paths, document, kept):
    write(project, paths, [document], **KEEP)
    error = project.run("copy", "t.csv", "out.csv", status=2).stderr
    assert f"`{kept}` would stay raw" in error and ANN not in error and not (project / "out.csv").exists()
    masked(project, {**paths, kept: "keep"}, document, **KEEP)


@pytest.mark.parametrize(
    ("paths", "document", "kept"),
    [
        ({"$.usr.name": "redact", "$.a": "hash"}, {"a": 1, "user": {"name": "Okonkwo"}}, "$.user.name"),
        ({"$.client": "redact"}, {"c07": "Ngozi Okonkwo"}, "$.c07"),
    ],
)
def test_a_path_that_no_row_has_fails_the_copy_if_it_may_mean_another(project, paths, document, kept):
    write(project, paths, [document] * 3, **KEEP)
    result = project.run("copy", "t.csv", "out.csv", status=2)
    assert f"`{kept}` would stay raw" in result.stderr and not (project / "out.csv").exists()


def test_a_rare_path_stops_nothing(project):
    paths, common = {"$.mail": "hash", "$.name": "redact"}, {"mail": ANN, "at": "2024-01-05 09:30", "note": "all well"}
    write(project, paths, [common], **KEEP)
    assert "warning: the tag `d`: the path `$.name` matches nothing" in project.run("copy", "t.csv", "a.csv").stderr
    write(project, paths, [{**common, "product": {"name": "Blue widget"}}] * 20_000 + [{"name": "Ann"}], **KEEP)
    assert project.run("copy", "t.csv", "b.csv").stderr == ""


def test_bad_paths_and_documents_are_errors(project):
    (project / "t.csv").write_text("d\n{secret\n")
    project.masks(d={"json": {"paths": {"a.b": "hash"}}})
    assert "not a JSON path" in project.run("copy", "t.csv", "out.csv", status=2).stderr
    project.masks(d={"json": {"paths": {"$.a": "keep"}, **KEEP}})
    assert "keeps every value" in project.run("copy", "t.csv", "out.csv", status=2).stderr
    project.masks(d={"json": {"paths": {"$.a": "hash"}}})
    error = project.run("copy", "t.csv", "out.csv", status=2).stderr
    assert "line 2: the value of `d` is not a valid JSON" in error and "secret" not in error
    assert "only inside bokashi" in project.run("sql", "d", "--dialect", "postgres", status=2).stderr
