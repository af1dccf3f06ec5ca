"""`scrub` replaces the personal data in prose, by the source's own values and by their shapes, and keeps the rest."""

import csv
import itertools
import json

import places
import pytest
from places import PLACES, Csv
from sqlite_file import SqliteFile
from support import hashed, module

PEOPLE = [
    ["id", "name", "kana", "login", "mail", "phone", "address", "born"],
    [1, "Priya Okonkwo", "", "priya.okonkwo", "Priya@planted.org", "+44 7700 900123", "7 Cold Harbour, Leeds", ""],
    [2, "Will Young", "", "support", "will@planted.org", "(415) 867-5309", "", "1975-11-30"],
    [3, "御手洗 紗季", "ミタライ サキ", "", "", "090-8123-4567", "東京都港区芝浦3-12-8", "1988-04-12"],
    [4, "José O'Brien", "", "", "", "", "", ""],
    [5, "Chidi Okonkwo", "", "", "", "", "", ""],
    [6, "髙梨宗介", "", "", "", "", "", ""],
    [7, "上原 未来", "", "", "", "", "", ""],
    [8, "Sølvi Weißłak", "", "", "", "", "", ""],
    [9, "April Weeks", "", "", "", "", "", ""],
]
MASKS = {
    "name": {"fake": {"kind": "en.name", "by": "id"}},
    "kana": {"fake": "ja.name_kana"},
    "login": {"fake": "en.username"},
    "mail": "hash",
    "phone": {"fake": "en.phone"},
    "address": {"fake": "en.address"},
    "born": {"truncate": "year"},
}
# `{name1}` is what the copy has in that column of that row, and `{given1}` and `{family1}` are its halves.
KNOWN = {
    "PRIYA OKONKWO, priya  okonkwo, Ｐｒｉｙａ　Ｏｋｏｎｋｗｏ or PriyaOkonkwo": "{name1}, {name1}, {name1} or {name1}",
    "Okonkwo, Priya and Priya N. Okonkwo": "{family1}, {given1} and {given1} N. {family1}",
    "Chidi Okonkwo rang. Ms Okonkwo's order is late.": "{name5} rang. Ms {family5}'s order is late.",
    "Will Young will see the young team. Will it help?": "{name2} will see the young team. {given2} it help?",
    "Will you ask support? We will. Young people do.": None,
    "young asked for it, so I checked with WILL": "{family2} asked for it, so I checked with {given2}",
    "hi will, ask Young": "hi {given2}, ask {family2}",
    "young, will or mr weeks, as april asked": "{family2}, {given2} or mr {family9}, as {given9} asked",
    "according to young, it is late": "according to {family2}, it is late",
    "SOLVI WEISSLAK or sølvi weißłak": "{name8} or {name8}",
    "jose obrien, or Mr O’Brien": "{name4}, or Mr {family4}",
    "priya.okonkwo is <PRIYA@planted.org>, not jo.priya@planted.org": "{login1} is <{mail1}>, not [email]",
    "07700 900123, +447700900123, 4158675309, (415) 867-5309": "{phone1}, {phone1}, {phone2}, {phone2}",
    "電話は０９０ー８１２３ー４５６７か+81 90 8123 4567です": "電話は{phone3}か{phone3}です",
    "本日御手洗紗季様より。御手洗さんは不在": "本日{name3}様より。{family3}さんは不在",
    "ﾐﾀﾗｲｻｷ、みたらい さき": "{kana3}、{kana3}",
    "高梨様と担当高梨": "{family6}様と担当{family6}",
    "以上原因は未来の話。上原は不在": "以上原因は未来の話。{family7}は不在",
    "東京都港区芝浦三丁目へ。東京都港区芝浦3丁目12番8号へ": "[address]へ。{address3}へ",
    "to 7 cold harbour, leeds": "to {address1}",
    "Nov 30th, 1975 or 昭和63年4月12日, not 1988-04-13": "{born2} or {born3}, not 1988-04-13",
    r'{"who": "\u5fa1\u624b\u6d17\u7d17\u5b63\nPriya&nbsp;Okonkwo"}': r'{{"who": "{name3}\n{name1}"}}',
    "see https://x.test/?q=Priya%20Okonkwo&page=2, or https://x.test/help.": "see [url], or https://x.test/help.",
}
SHAPED = {
    "mail a.b+c@other.example.co.jp or icon@2x.png": "mail [email] or icon@2x.png",
    "+33 6 12 34 56 78, 030 12345678, 03(1234)5678, 212.555.0187": "[phone], [phone], [phone], [phone]",
    "4111 1111 1111 1111 but order 4111 1111 1111 1112": "[card_number] but order 4111 1111 1111 1112",
    "GB29 NWBK 6016 1331 9268 19 EUR and GB28NWBK60161331926819": "[bank_account] EUR and GB28NWBK60161331926819",
    "番号は１２３４－５６７８－９０１８、SSN 078-05-1120": "番号は[id_number]、SSN [id_number]",
    "from 203.0.113.9 and 2001:db8::8a2e:370 in 1.2.3.4.5": "from [ip_address] and [ip_address] in 1.2.3.4.5",
    "ghp_16C7e42F292c6912E7710c838347Ae178B4a, password: hunter2!": "[credential], password: [credential]",
    "-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY----- ok": "[credential] ok",
    "https://x.test/reset?token=8f3a9c2e expired": "[url] expired",
    "at 221 Baker Street, Apt 4, Springfield, IL 62704 today": "at [address] today",
    "〒530-0001 大阪府大阪市北区梅田1丁目2-3 梅田ビル501に送付": "[postal_code] [address]に送付",
    "Dr. Kyle Kuefer said so. Ask Kuefer. Dear Zofia,": "Dr. [name] said so. Ask [name]. Dear [name],",
    "J. Kevin Kuefer is in San Francisco": "[name]. [name] is in San Francisco",
    "佐伯様五十鈴様 権兵衛くん": "[name]様[name]様 [name]くん",
    "pg://bob:s3cret@db/x pwd='pa ss' cvv 123": "pg://[credential]@db/x pwd='[credential]' cvv [credential]",
    "先日五十鈴川様とジョンソンさんから": "先日[name]様と[name]さんから",
    "born 3 May 1961, passport X1234567": "born [birth_date], passport [id_number]",
    "口座番号 1234567": "口座番号 [bank_account]",
    "Dear Customer, the password is wrong. Order 20240105-17 of $1,234.50 ships 2024-01-05 09:30:00 (v10.2.1).": None,
    "お客様の仕様と同様に、皆様へ担当者様から。横浜市では3-4日かかる様子です。お疲れ様です": None,
}


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def desk(project):
    write(project / "in/people.csv", PEOPLE)
    write(project / "in/tickets.csv", [["id", "body"], *enumerate([*KNOWN, *SHAPED])])
    columns = {"people": {column: column for column in MASKS}, "tickets": {"body": "ticket"}}
    tags = {name: {"default": mask} for name, mask in {**MASKS, "ticket": "scrub"}.items()}
    return lambda **keys: project.policy(tags=tags, columns=columns, clear={"*": ["id"]}, **keys)


def test_each_mention_becomes_what_its_own_column_has(project, desk):
    desk()
    project.run("copy", "in", "out")
    fakes = {}
    for row in read(project / "out/people.csv"):
        row["given"], row["family"] = row["name"].split()
        fakes.update({column + row["id"]: value for column, value in row.items()})
    expected = [text if it is None else it.format(**fakes) for text, it in {**KNOWN, **SHAPED}.items()]
    wrong = [
        it
        for it in zip([it["body"] for it in read(project / "out/tickets.csv")], expected, strict=True)
        if it[0] != it[1]
    ]
    assert not wrong, "\n".join(map(str, wrong))

    project.run("verify", "out", "--source", "in")
    project.run("copy", "out", "again")
    assert read(project / "again/tickets.csv") == read(project / "out/tickets.csv")
    names = [(it, "people.name") for it in ["Priya Okonkwo", "to OKONKWO and", "O'Brien", "本日御手洗様"]]
    for planted, source in [*names, ("09081234567", "people.phone")]:
        write(project / "out/tickets.csv", [["id", "body"], [1, f"{fakes['name2']} rang {planted} back"]])
        assert source in project.run("verify", "out", "--source", "in", status=1).stdout


def test_people_who_are_left_out_are_still_known(project, desk):
    desk()
    project.run("copy", "in", "whole")
    project.run("copy", "in", "only", "--only", "tickets")
    assert not (project / "only/people.csv").exists()
    for name, settings in {"subset": {"subset": {"people": "id = 4"}}, "empty": {"empty": ["people"]}}.items():
        desk(copy=settings)
        project.run("copy", "in", name)
    for name in ["only", "subset", "empty"]:
        assert read(project / f"{name}/tickets.csv") == read(project / "whole/tickets.csv")


def test_a_fake_that_is_another_customers_name_is_no_find(project):
    project.run("fake", "--rows", 600, "--out", "people.csv", "--columns", "name=en.name,氏名=ja.name,tel=ja.mobile")
    rows = [[*it.values(), f"{it['name']} ({it['tel']}) rang. {it['氏名']}様へ"] for it in read(project / "people.csv")]
    write(project / "t.csv", [["name", "氏名", "tel", "body"], *rows])
    project.masks(name={"fake": "en.name"}, 氏名={"fake": "ja.name"}, tel="scramble", body="scrub")
    project.run("copy", "t.csv", "out.csv")
    copied = read(project / "out.csv")
    assert {it["name"] for it in copied} & {it[0] for it in rows}
    assert [it["body"] for it in copied] == [f"{it['name']} ({it['tel']}) rang. {it['氏名']}様へ" for it in copied]
    project.run("verify", "out.csv", "--source", "t.csv")


def test_a_lone_name_is_a_find_unless_chance_explains_it(project):
    def verify(names, texts, status):
        write(project / "in/people.csv", [["name"], *([it] for it in names)])
        write(project / "in/notes.csv", [["body"], *([it] for it in texts)])
        project.run("copy", "in", "out", "--replace")
        assert "Okonkwo" not in project.run("verify", "out", "--source", "in", status=status).stdout

    few = ["Priya Okonkwo", "Will Young", "Ines Boston", "Al Smith", "Yan Quillon", "御手洗 紗季"]
    many = [f"Ann Qu{''.join(it)}" for it in itertools.product("aeiou", "bdklmnrst", "aeiou", "bdklmnrst")]
    project.rules({"people.name": {"constant": "Zed Quillon"}})
    verify(few, ["Ms Young said so", "Mr Smith rang", "shipped to Boston today", "Dr Seuss wrote it", "お客様へ"], 0)
    for text in ["Ms Okonkwo's order", "Okonkwo rang", "本日御手洗様より"]:
        verify(few, [text, "Dr Seuss wrote it"], 1)
    verify(few + many, ["Ms Okonkwo's order", "Dr Seuss wrote it"], 0)
    verify(few + many, [f"Ms {it.split()[1]} rang" for it in many[:4]], 1)
    project.rules({"people.name": {"constant": "Zed Quillon"}, "notes.body": "scrub"})
    verify(few + many, ["Ms Okonkwo's order", "shipped to Boston today", "本日御手洗様より", *many], 0)


@pytest.mark.parametrize(
    "kind", [it if it in ("postgres", "sqlite") else pytest.param(it, marks=pytest.mark.slow) for it in PLACES]
)
def test_on_every_engine_and_route(request, project, postgres, monkeypatch, kind):
    monkeypatch.setitem(places.TABLES, "log", (["line varchar"], [("見本花子様 <TARO@example.com> signed in",)]))
    source = PLACES[kind](request)
    source.fill()
    project.rules({"people.mail": "hash", "people.note": {"constant": "X"}, "log.line": "scrub"}, **source.settings)
    for destination in [PLACES[kind](request), Csv(request)]:
        arguments = ["copy", source.url, destination.url, *destination.options]
        if kind == "snowflake" or (kind == "trino" and type(destination) is not Csv):
            assert "`scrub` mask cannot run inside" in project.run(*arguments, status=2, env=source.environment).stderr
            assert destination.is_empty()
        else:
            project.run(*arguments, env=source.environment)
            assert destination.rows("log") == [[f"X様 <{hashed('taro@example.com')}> signed in"]]


def test_documents_arrays_halves_and_conditions_in_postgres(project, postgres):
    source = postgres.create("""create table people (first_name text, last_name text, aliases text[], doc jsonb);
        insert into people values ('Mark', 'Brown', '{"Zed Quill"}',
            '{"contact": {"full_name": "Ines Varga"}, "theme": "dark blue"}');
        create table notes (is_open bool, body text default '', short varchar(12), lines text[], doc jsonb);
        insert into notes values (true, 'mark brown, Zed Quill and Ines Varga like dark blue', 'Mr Brown 090',
            '{"Mark Brown", null}', '{"text": "for Mark Brown", "n": 5, "ok": true, "a@b.example": 1}');
        insert into notes values (false, 'Mark Brown', '', null, null)""")
    masks = {
        "people.first_name": {"constant": "Given"},
        "people.last_name": {"constant": "Familyname"},
        "people.aliases": {"constant": "Alias"},
        "people.doc": {"json": {"paths": {"$..full_name": {"constant": "Contact"}}}},
        "notes.body": {"when": {"if": "is_open", "then": "scrub", "else": "redact"}},
        "notes.short": "scrub",
        "notes.lines": "scrub",
        "notes.doc": {"json": {"paths": {"$": "scrub"}}},
    }
    project.rules(masks)
    copy = project.copy(source, "--only", "notes")
    with copy.connect() as connection:
        assert connection.execute("select body, short, lines, doc from notes").fetchall() == [
            (
                "Given Familyname, Alias and Contact like dark blue",
                "Mr Familynam",
                ["Given Familyname", None],
                {"text": "for Given Familyname", "n": 5, "ok": True, "[email]": 1},
            ),
            ("***MASKED***", "", None, None),
        ]
    project.rules({**masks, "notes.doc": "scrub"})
    assert '{json: {paths: {"$": scrub}}}' in project.refusal(source)
    project.rules({"notes.short": "scrub"}, roles={"scrub_reader": {"tier": "strong", "read": ["public.notes"]}})
    assert "`scrub` mask runs only inside bokashi" in project.run("plan", source, status=2).stderr


def test_a_table_that_the_role_cannot_read_stops_it(project, postgres):
    role = postgres.role()
    source = postgres.create(
        f"create table people (name text); create table notes (body text); grant select on notes to {role}"
    )
    project.rules({"people.name": "redact", "notes.body": "scrub"})
    error = project.run("copy", source.used_by(role), "out", "--only", "notes", status=2).stderr
    assert "may not read all of `public.people`" in error and not (project / "out").exists()


def test_json_lines_and_a_condition_in_parquet(project):
    row = {"name": "Priya Okonkwo", "open": True, "body": "Okonkwo rang"}
    (project / "t.jsonl").write_text(json.dumps({**row, "body": {"lines": [row["body"], 7]}}))
    module("pyarrow.parquet").write_table(module("pyarrow").Table.from_pylist([row]), project / "t.parquet")
    project.masks(name="nullify", body={"when": {"if": "open", "then": "scrub", "else": "nullify"}})
    for source, body in {"t.jsonl": {"lines": ["[name] rang", 7]}, "t.parquet": "[name] rang"}.items():
        assert json.loads(project.run("copy", source, "-", "--format", "jsonl").stdout)["body"] == body


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("printf('%.*c', 17000000, ' ')", "at most 16 MiB"),
        ("cast('Priya Okonkwo' as blob)", "it is binary"),
        (f"cast(x'{'御手洗紗季様より'.encode('cp932').hex()}' as text)", "another encoding"),
    ],
)
def test_a_cell_in_which_a_name_could_hide_stops_it(project, cell, cause):
    SqliteFile(project / "in.sqlite", f"create table t (body text); insert into t values ({cell})")
    project.masks(body="scrub")
    error = project.run("copy", "in.sqlite", "out.sqlite", status=2).stderr
    assert cause in error and "`body`" in error and not (project / "out.sqlite").exists()


def test_a_model_that_cannot_be_opened_stops_even_a_dry_run(project):
    write(project / "t.csv", [["body"], ["text"]])
    project.masks(body={"scrub": {"model": "./nowhere"}})
    assert "the model `./nowhere`" in project.run("copy", "t.csv", "out.csv", "--dry-run", status=2).stderr


def test_init_offers_it_and_never_chooses_it(project):
    write(project / "t.csv", [["id", "notes"], *([n, f"the parcel number {n} came back to us"] for n in range(20))])
    project.run("init", "t.csv")
    (line,) = (it for it in (project / "bokashi.yml").read_text().splitlines() if "en.text" in it)
    assert "scrub" in line.split("#")[1] and "scrub" not in line.split("#")[0]
