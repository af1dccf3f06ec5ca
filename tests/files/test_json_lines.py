"""JSON Lines, in and out."""

import gzip
import json
import random

import pytest
from support import hashed, module

MAIL = "hanako@example.jp"


def copied(project, text, *options, to="out.jsonl"):
    (project / "t.jsonl").write_bytes(text.encode())
    project.run("copy", "t.jsonl", to, "--replace", *options)
    return (project / to).read_bytes().decode() if to.endswith(".jsonl") else project / to


def refusal(project, text):
    (project / "t.jsonl").write_bytes(text if isinstance(text, bytes) else text.encode())
    error = project.run("copy", "t.jsonl", "out.jsonl", status=2).stderr
    assert not (project / "out.jsonl").exists() and "hanako" not in error
    return error


def test_only_the_masked_values_change(project):
    project.masks(mail="hash", age={"bucket": 10}, card="hash")
    source = (
        f'{{"id": 1.10, "mail" : "{MAIL}", "age": 47, "big": 123456789012345678901234567890}}\r\n\n'
        '{"age":"38","m\\u0061il":"hanako\\u0040example.jp","card":4111,"note":"\\u898b"}\n'
        '{"mail": null}\n{}'
    )
    assert copied(project, "\ufeff" + source) == (
        f'{{"id": 1.10, "mail" : "{hashed(MAIL)}", "age": 40, "big": 123456789012345678901234567890}}\r\n'
        f'{{"age":"30","m\\u0061il":"{hashed(MAIL)}","card":"{hashed("4111")}","note":"\\u898b"}}\n'
        '{"mail": null}\n{}'
    )
    project.run("verify", "out.jsonl", "--source", "t.jsonl")


def test_a_key_on_the_last_line_needs_a_rule(project):
    project.policy(clear={"t": ["id"]})
    assert "no rule covers `late`" in refusal(project, '{"id": 1}\n' * 100_000 + f'{{"id": 2, "late": "{MAIL}"}}')


def test_a_mask_reaches_every_leaf_of_an_array_or_object(project):
    project.masks(mail="email", doc={"json": {"paths": {"$.to": "hash"}, "rest": "keep"}})
    rows = [{"mail": [MAIL, "b@x.org"], "doc": {"to": MAIL, "n": 1}}, {"mail": {"home": MAIL}}, {"mail": MAIL}]
    starred = "*****@example.jp"
    assert [json.loads(it) for it in copied(project, "\n".join(map(json.dumps, rows))).splitlines()] == [
        {"mail": [starred, "*****@x.org"], "doc": {"to": hashed(MAIL), "n": 1}},
        {"mail": {"home": starred}},
        {"mail": starred},
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f'{{"id": 1}}\n"{MAIL}"', "line 2: this is not a JSON object"),
        (f'[\n{{"mail": "{MAIL}"}}\n]', "jq -c"),
        (f'{{\n"mail": "{MAIL}"\n}}', "line 1: the object does not end on this line"),
        ('{"id": 1}\n' * 50_000 + f'{{"mail": {MAIL}}}', "line 50001: this is not valid JSON"),
        (f'{{"id": 1}}{{"mail": "{MAIL}"}}', "line 1: this is not valid JSON"),
        (f'{{"mail": "{MAIL}", "mail": "x"}}', "one key twice"),
        ('{"mail": "hanako\\ud800"}', "half of a surrogate pair"),
        ('{"mail": "見本"}'.encode("cp932"), "--encoding cp932"),
        ("\n", "the file is empty"),
        (f'{{"mail": "x", "{MAIL}": 1}}', "key 2 looks like data"),
        ('{"mail": "x", "090-1234-5678": 1}', "key 2 looks like data"),
        ('{"mail": "x", "doc": {"to": "hanako\\u0040gmail.com"}}', "would be copied as it is"),
        ('{"mail": "x", "note": "to hanako\\u0040gmail.com"}\n' * 20, "would be copied as it is"),
        ("".join(f'{{"k{n}": 1}}\n' for n in range(10_001)), "more than 10000 different keys"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_refused_by_its_cause(project, text, said):
    project.masks(mail="hash")
    assert said in refusal(project, text)


def test_values_keep_their_types_through_parquet_and_sqlite(project):
    project.masks(card="hash", age={"bucket": 10})
    rows = [
        {"id": 1, "ok": True, "tags": ["a"], "zip": "007", "card": 4111, "age": 47, "share": 0.1 + 0.2},
        {"id": 2, "ok": None, "tags": None, "zip": "a\nb", "card": None, "age": None, "share": 2},
    ]
    masked = [{**rows[0], "card": hashed("4111"), "age": 40}, rows[1]]
    source = "\n".join(map(json.dumps, rows))
    table = module("pyarrow.parquet").read_table(copied(project, source, to="t.parquet"))
    assert [{**it, "tags": it["tags"] and json.loads(it["tags"])} for it in table.to_pylist()] == masked
    copied(project, source, to="t.sqlite")
    project.masks()
    for place in ["t.parquet", "t.sqlite"]:
        project.run("copy", place, "back.jsonl.gz", "--replace")
        lines = gzip.decompress((project / "back.jsonl.gz").read_bytes()).splitlines()
        assert [json.loads(it) for it in lines] == masked


def test_spark_s_parts_are_one_table(project):
    (project / "in/t").mkdir(parents=True)
    (project / "in/t/part-00000.json").write_text('{"id": 1}\n')
    (project / "in/t/part-00001.json").write_text(f'{{"mail": "{MAIL}"}}\n')
    project.masks(mail="hash")
    project.run("copy", "in", "out")
    assert (project / "out/t/part-00001.json").read_text() == f'{{"mail": "{hashed(MAIL)}"}}\n'
    assert project.run("copy", "in", "-").stdout.startswith('{"id":1,"mail":null}')
    project.run("copy", "in", "t.csv")
    assert (project / "t.csv").read_text() == f"id,mail\n1,\n,{hashed(MAIL)}\n"


def test_random_objects_keep_all_that_is_not_masked(project):
    draw = random.Random(23)

    def text():
        return "".join(draw.choices('ab"\\\n見😀\u2028,{', k=draw.randrange(1, 6)))

    def value(depth):
        kinds = [text, lambda: draw.randrange(10**5), draw.random, lambda: None, lambda: draw.random() < 0.5]
        return draw.choice(kinds + [lambda: [value(0)], lambda: {"k": value(0)}] * depth)()

    def row():
        return {
            key: text() if key == "m" else value(1) for key in draw.sample(["a", "é", 'q"', "m"], draw.randrange(5))
        }

    rows = [row() for _ in range(20_000)]
    project.masks(m="hash")
    lines = copied(project, "".join(json.dumps(it, ensure_ascii=draw.random() < 0.5) + "\n" for it in rows)).split("\n")
    masked = [[(key, hashed(it) if key == "m" else it) for key, it in row.items()] for row in rows]
    assert [list(json.loads(it).items()) for it in lines[:-1]] == masked


def test_a_number_is_read_as_json_spells_it(project):
    project.masks(v={"bucket": 10}, n={"when": {"if": "v < 5", "then": "keep", "else": "hash"}})
    lines = copied(project, '{"v": 1.234, "n": 5}\n{"v ": "1.234,5"}', "--decimal-mark", "comma").splitlines()
    assert [[float(it) for it in json.loads(line).values()] for line in lines] == [[0, 5], [1230]]


def test_a_subset_that_lost_an_optional_key_is_copied_again(project):
    rules = {"tags": {"mail": "hash", "born": {"weak": "keep", "strong": "nullify"}}, "clear": {"t": ["id"]}}
    project.policy(**rules, columns={"t": {"mail": "mail", "born": "born"}}, copy={"subset": {"t": "id = 1"}})
    (project / "t.jsonl").write_text(f'{{"id": 1}}\n{{"id": 2, "mail": "{MAIL}", "born": "1990-01-02"}}\n')
    project.run("copy", "t.jsonl", "one/", "--tier", "weak")
    assert "masked again" not in project.run("copy", "one", "two", "--tier", "weak").stderr
    assert (project / "two/t.jsonl").read_text() == '{"id": 1}\n'
    project.run("verify", "two", "--source", "t.jsonl")
