"""`scramble`, `template`, `when`, and the fakes that stand in for an application's own values."""

import csv
import ipaddress
import random
import re
import uuid

import pytest

CLASSES = ["0-9", "a-z", "A-Z", "ぁ-ゖ", "ァ-ヺ", "一-龥"]


def masked(project, mask, values, **others):
    with (project / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["c", *others], *zip(values, *others.values(), strict=True)])
    project.masks(c=mask)
    project.run("copy", "t.csv", "out.csv", "--replace", "--header-row", 1)
    with (project / "out.csv").open(newline="") as file:
        return [row["c"] for row in csv.DictReader(file)]


def shape(text):
    return [next((it for it in CLASSES if re.match(f"[{it}]", c)), c) for c in text]


def test_scramble_keeps_each_shape_and_keeps_values_apart(project):
    chance = random.Random(20)
    texts = sorted(
        {"".join(chance.choices("abcXYZ019あんアン山田-@. ", k=chance.randint(1, 70))).strip() for _ in range(400)}
    )
    texts = [it for it in texts if it]
    result = masked(project, "scramble", texts)
    assert list(map(shape, result)) == list(map(shape, texts)) and len(set(result)) == len(texts)
    assert not [it for it, new in zip(texts, result, strict=True) if it == new and len(it) > 8]
    every = [f"{n:03}" for n in range(1000)]
    result = masked(project, "scramble", every)
    assert sorted(result) == every and sum(map(str.__eq__, every, result)) < 10


def test_scramble_is_frozen(project):
    values = ["AB-1234", "ok", "山田 たろう", "0123456789" * 5]
    assert masked(project, "scramble", values) == [
        "GE-8801",
        "jg",
        "訓驒 とおで",
        "60348516096490559827049308599667274879144156933582",
    ]


def test_a_scrambled_uuid_is_another_uuid(project):
    uuids = [str(uuid.UUID(int=random.Random(n).getrandbits(128))) for n in range(50)]
    assert len({str(uuid.UUID(it)) for it in masked(project, "scramble", uuids)} - set(uuids)) == 50


def test_scramble_keeps_the_ends_that_it_is_told_to(project):
    long, short = masked(project, {"scramble": {"first": 3, "last": 2}}, ["090-1234-5678", "12345"])
    assert re.fullmatch(r"090-\d{4}-\d\d78", long) and "1234" not in long and short != "12345"


def test_an_ending_stays_only_on_the_values_that_have_it(project):
    own, bare, foreign = masked(
        project, {"scramble": {"ending": ":acme.chat"}}, ["@priya:acme.chat", "priya", "@bob:x.io"]
    )
    assert own == f"@{bare}:acme.chat" and bare != "priya" and "bob" not in foreign and "x.io" not in foreign


def test_a_template_is_keyed_by_the_value(project):
    result = masked(project, {"template": "@{hash:12}:{digits:4} {fake:en.given_name}"}, ["a", "b", "a"])
    assert (
        all(re.fullmatch(r"@[0-9a-f]{12}:\d{4} [A-Z]\w+", it) for it in result) and result[0] == result[2] != result[1]
    )


def test_when_chooses_by_the_row_and_null_is_false(project):
    mask = {"when": {"if": "staff is true or consent = 'yes'", "then": "keep", "else": "redact"}}
    result = masked(project, mask, "abxy", staff=["true", "false", "false", ""], consent=["", "yes", "no", ""])
    assert result == ["a", "b", "***MASKED***", "***MASKED***"]
    project.masks(c={"when": {"if": "stuff", "then": "keep", "else": "redact"}})
    assert "stuff" in project.run("copy", "t.csv", "other.csv", status=2).stderr


def test_when_gives_the_same_on_every_route(project, postgres):
    source = postgres.create("""create table t (c text, age int, consent text); create table u (c text);
        insert into t values ('a', 9, 'yes'), ('b', 20, 'yes'), ('c', 30, null); insert into u values ('d')""")
    mask = {"when": {"if": "age >= 18 and consent in ('yes')", "then": "keep", "else": "nullify"}}
    project.rules({"t.c": mask, "u.c": mask})
    assert project.copy(source).values("select c from t union all select c from u") == [None, "b", None, None]
    project.run("copy", source, "out", "--format", "csv")
    assert (project / "out/public.t.csv").read_text().split()[1:] == [",9,yes", "b,20,yes", ",30,"]


@pytest.mark.parametrize("language", ["en", "ja"])
def test_the_fakes_for_an_application(project, language):
    def fakes(kind, values=tuple(f"v{n}" for n in range(200))):
        return masked(project, {"fake": f"{language}.{kind}"}, values)

    names = fakes("username")
    assert len(set(names)) == 200 and all(re.fullmatch(r"[a-z][a-z0-9_]+", it) for it in names)
    assert not any(ipaddress.ip_address(it).is_global for it in fakes("ip"))
    assert all(re.match(r"https://[\w.]*example\.\w+/", it) for it in fakes("url"))
    assert all(re.fullmatch(r".+\.\w{3,4}", it) for it in fakes("file_name"))
    short, long = fakes("text", ["x" * 30, "x" * 600])
    assert len(short) < 100 and 400 < len(long) < 800


def test_when_is_refused_where_it_would_break_a_reference(project):
    (project / "in").mkdir()
    (project / "in/users.csv").write_text("mail,staff\na@corp.org,true\n")
    (project / "in/logs.csv").write_text("mail\na@corp.org\n")
    for condition, status in [("staff", 2), ("mail like '%@corp.org'", 0)]:
        mask = {"when": {"if": condition, "then": "keep", "else": "hash"}}
        project.rules({"*.mail": mask}, references={"logs.mail": "users.mail"})
        assert ("without `when`" in project.run("copy", "in", "out", status=status).stderr) == bool(status)
