"""`verify COPY --source PLACE` finds the source's tagged values wherever the copy holds them, and prints none."""

import json

import pytest
from places import PEOPLE, PLACES, Csv, Sqlite
from sqlite_file import SqliteFile

POLICY = {
    "tags": {"mail": "hash"},
    "columns": {"people": {"mail": "mail"}},
    "clear": {"people": ["id", "born", "yen", "note"], "orders": ["id", "person_id"], "log": ["line"]},
}
MAIL = PEOPLE[0][1]
PLACES_OF_DEV = {"from": "prod.sqlite", "to": "dev.sqlite"}
NAMES = ["Priya Okonkwo", "見本 花子", "Will Young"]
USERS = (
    "create table users (id int, name text, mail text, tel text); create table notes (id int, body text);"
    + "".join(
        f"insert into users values ({n}, '{name}', 'user{n}@planted.org', '090-8123-456{n}');"
        for n, name in enumerate(NAMES)
    )
)


@pytest.mark.parametrize("kind", PLACES)
def test_every_place_as_the_source_and_as_the_copy(request, project, postgres, kind):
    place, other = PLACES[kind](request), Sqlite(request)
    place.fill()
    other.fill()
    project.policy(**POLICY, **place.settings)
    for source, copy in [(place, Csv(request)), (other, PLACES[kind](request))]:
        project.run("copy", source.url, copy.url, *copy.options, env=place.environment)
        project.run("verify", copy.url, "--source", source.url, env=place.environment)
    for source, copy in [(place, other), (other, place)]:
        result = project.run("verify", copy.url, "--source", source.url, "--json", status=1, env=place.environment)
        assert [(it["place"].lower().split(".")[-1], it["values"]) for it in json.loads(result.stdout)["finds"]] == [
            ("mail", 3)
        ]
        assert MAIL not in result.stdout + result.stderr


@pytest.fixture
def copy(project):
    SqliteFile(project / "prod.sqlite", USERS)
    project.rules({"users.name": {"fake": "en.name"}, "users.mail": "hash", "users.tel": "scramble"})
    project.run("copy", "prod.sqlite", "dev.sqlite")
    return SqliteFile(project / "dev.sqlite")


@pytest.mark.parametrize(
    "plant",
    [
        "insert into notes values (1, 'Asked PRIYA OKONKWO to call back')",
        "insert into notes values (1, '見本花子様より入電')",
        """insert into notes values (1, '{"to": ["User1@Planted.org"]}')""",
        r"""insert into notes values (1, '{"who": "\u898b\u672c \u82b1\u5b50"}')""",
        "insert into notes values (1, 'https://x.test/?u=user1%40planted.org')",
        "insert into notes values (1, 'tel ０９０８１２３４５６２')",
        "insert into notes values (1, cast('x user2@planted.org' as blob))",
        "create view mine as select * from users where mail = 'user2@planted.org'",
        'create table "priya_okonkwo" (id int)',
        "create table later (x text); insert into later values ('user0@planted.org')",
    ],
)
def test_a_value_is_found_in_any_place_and_spelling(project, copy, plant):
    copy.run(plant)
    result = project.run("verify", copy, "--source", "prod.sqlite", "--html", "report.html", status=1)
    shown = (result.stdout + result.stderr + (project / "report.html").read_text()).lower()
    assert "users." in shown and not [it for it in ["okonkwo", "planted", "花子", "8123"] if it in shown]


def test_common_words_and_chance_fakes_are_no_finds(project, copy):
    copy.run("insert into notes values (1, 'We will ask the young team')")
    project.run("verify", copy, "--source", "prod.sqlite")
    columns = "name=en.name,given=en.given_name,born=en.birth_date,氏名=ja.name,zip=ja.postal_code"
    project.run("fake", "--rows", 5000, "--out", "t.csv", "--columns", columns)
    project.masks(**{name: {"fake": kind} for name, kind in (it.split("=") for it in columns.split(","))})
    project.run("copy", "t.csv", "out.csv")
    project.run("verify", "out.csv", "--source", "t.csv")


def test_the_report_tells_what_was_done_and_keeps_names_as_text(project):
    (project / "t.csv").write_text(f"<script>x,mail\n1,{MAIL}\n")
    project.masks(mail="hash")
    project.run("copy", "t.csv", "out.csv")
    project.run("verify", "out.csv", "--source", "t.csv", "--html", "report.html")
    page = (project / "report.html").read_text()
    assert "&lt;script&gt;x" in page.replace("&#60;", "&lt;").replace("&#62;", "&gt;") and "<script>x" not in page
    assert "hash" in page and MAIL not in page


def test_rows_that_a_condition_masks_are_hunted_and_those_that_it_keeps_are_not(project):
    SqliteFile(project / "prod.sqlite", USERS)
    mask = {"when": {"if": "id = 0", "then": "keep", "else": "hash"}}
    project.rules({"users.mail": mask, "users.name": "keep", "users.tel": "keep"}, copies={"dev": PLACES_OF_DEV})
    project.run("copy", "dev")
    project.run("verify", "dev")
    SqliteFile(project / "dev.sqlite", "update users set mail = 'user1@planted.org' where id = 1")
    assert "users.mail" in project.run("verify", "dev", status=1).stdout


def test_a_source_in_another_encoding(project):
    (project / "t.csv").write_text("id,氏名\n1,見本 花子\n", encoding="cp932")
    project.masks(氏名="redact")
    project.run("copy", "t.csv", "out.csv", "--encoding", "cp932")
    project.run("verify", "out.csv", "--source", "t.csv", "--encoding", "cp932")
    (project / "bad.csv").write_text("id,氏名\n1,見本 花子\n")
    project.run("verify", "bad.csv", "--source", "t.csv", "--encoding", "cp932", status=1)


@pytest.mark.parametrize("text", ["see Ann Oyelaran today", "御手洗紗季様へ", "by kwame_kowalczyk"])
def test_logins_and_names_that_the_source_keeps_in_two_halves(project, text):
    (project / "t.csv").write_text("first_name,last_name,login,x\nAnn,Oyelaran,kwame_kowalczyk,\n紗季,御手洗,saki,\n")
    project.masks(first_name="redact", last_name="redact", login="hash")
    project.run("copy", "t.csv", "out.csv")
    project.run("verify", "out.csv", "--source", "t.csv")
    (project / "out.csv").write_text((project / "out.csv").read_text().replace(",\n", f",{text}\n", 1))
    assert "out.x" in project.run("verify", "out.csv", "--source", "t.csv", status=1).stdout
