"""A load never puts the masks of stored values in their place, and takes raw files that merely resemble masks."""

import csv
import io
import json
import random

import load_target
import pytest
from governed import MAIL
from support import KEY, module

target = load_target.target

CELL = "the cell is what a mask shows of the stored value"
TWIN = "the row is what the masks show of a stored row"
MAYBE = "the cell may be what `scrub` or `scramble` made of the stored value"
HIDDEN = "the file holds masks of stored values"
UUID = "cast('00000000-0000-0000-0000-00000000000' || n as uuid)"
DOCUMENT = """'{"mail": "u' || n || '@example.jp", "age": 3' || n || ', "born": "1980-02-0' || n || '", "plan": "a"}'"""
# A column's type, its value in the row `n`, and its mask.
MASKED = {
    "phone": ("text", "'090-1111-222' || n", "nullify"),
    "born": ("date", "date '1980-02-03' + n", {"truncate": "year"}),
    "seen": ("timestamptz", "timestamptz '2024-02-03 04:05:06+09'", {"shift": {"days": 30, "by": "id"}}),
    "who": ("varchar(20)", "'見本 花子' || n", {"fake": "ja.name"}),
    "boss": ("integer", "n + 100", "permute"),
    "yen": ("numeric(9, 2)", "n * 1000 + 0.5", {"bucket": 1000}),
    "token": ("uuid", UUID, "hash"),
    "town": ("text", "'town ' || n", {"constant": "somewhere"}),
    "code": ("text", "'code ' || n", {"partial": {"first": 2, "with": "xx"}}),
    "is_vip": ("boolean", "true", "redact"),
    "memo": ("text", "'memo ' || n", {"sql": {"default": "left(val, 2)"}}),
    "doc": ("json", f"cast({DOCUMENT} as json)", {"json": {"paths": {"$.mail": "hash"}, "rest": "keep"}}),
    "ages": ("text", DOCUMENT, {"json": {"paths": {"$.age": {"bucket": 10}, "$.born": {"truncate": "year"}}}}),
}


def fill(target, columns, count):
    """Each column has its type and its value in the row `n`."""
    values = ", ".join(value for _, value in columns.values())
    target.sql(f"create table t ({', '.join(f'{name} {kind}' for name, (kind, _) in columns.items())})")
    target.sql(
        f"insert into t select {values} from (select cast(i as int) as n from generate_series(1, {count}) g(i)) g"
    )


def spelt(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


@pytest.mark.every_version
def test_each_mask_of_a_stored_value_is_refused_even_in_one_cell(target):
    fill(target, {"id": ("integer", "n"), **{name: it[:2] for name, it in MASKED.items()}}, 3)
    target.masks = {name: it[2] for name, it in MASKED.items()}
    raw, masked = (list(csv.reader(io.StringIO(target.export(tier)))) for tier in ["raw", "strong"])
    assert target.load(spelt(raw))["unchanged"] == 3
    assert set(target.flaws(spelt(masked))) == {(line, name, CELL) for line in [2, 3, 4] for name in MASKED}
    raw[2][2] = masked[2][2]
    assert target.flaws(spelt(raw)) == [(3, "born", CELL)]
    # Another row's masks are just other values.
    changed = [masked[0], [masked[1][0], "090", "1970-01-01", *masked[3][3:6], "7", masked[3][7], "a", "b", "t", "c"]]
    changed[1] += [raw[3][12], raw[3][13]]
    assert target.load(spelt(changed))["updated"] == 1


def test_null_is_a_mask_however_it_is_spelt_until_the_policy_lets_it_in(target):
    fill(target, {"id": ("integer", "n"), "phone": ("text", "'090'"), "token": ("uuid", UUID)}, 4)
    target.masks = {"phone": "nullify", "token": "hash"}
    assert target.flaws('id,phone\n1,\n2,""\n3,NULL\n4,\\N\n') == [(line, "phone", CELL) for line in [2, 3, 4, 5]]
    assert target.load("id,token\n4,\n")["updated"] == 1
    target.rules["may_look_masked"] = ["phone", "token"]
    assert target.flaws(target.export()) == [(line, "token", CELL) for line in [2, 3, 4]]
    assert target.load("id,phone\n1,\n")["updated"] == 1


def test_scrubbed_and_scrambled_text_does_not_replace_its_source(target):
    text = "'Priya Okonkwo rang'"
    columns = {"id": "n", "who": "'Priya Okonkwo'", "body": text, "memo": text, "code": "'AB-見本-123' || n"}
    columns |= {"doc": """'{"text": "Okonkwo rang"}'""", "bag": """'{"a": "Secret 1", "b": true}'""", "new": "''"}
    fill(target, {name: ("integer" if name == "id" else "text", it) for name, it in columns.items()}, 1)
    target.masks = {
        "who": {"fake": "en.name"},
        "body": "scrub",
        "memo": {"when": {"if": "id = 1", "then": "scrub", "else": "nullify"}},
        "code": "scramble",
        "doc": {"json": {"paths": {"$.text": "scrub"}}},
        "bag": {"json": {"paths": {"$": "scramble"}}},
        "new": "scrub",
    }
    export = target.export()
    assert "[" not in export
    unsure = {(2, it, MAYBE) for it in ["body", "memo", "code", "doc", "bag"]}
    assert set(target.flaws(export)) == {(2, "who", CELL), *unsure}
    edit = {"id": 1, "code": "AB-1", "bag": '{"a": "Another"}', "new": "Okonkwo left", "body": "Priya Okonkwo rang"}
    assert target.load(spelt([edit, edit.values()]))["updated"] == 1
    assert target.flaws("id,body\n1,solved\n2,new\n") == [(2, "body", MAYBE)]
    target.rules["may_look_masked"] = ["body"]
    assert target.load("id,body\n1,solved\n2,new\n")["updated"] == 1


def test_raw_columns_that_are_empty_or_round_are_loaded(target):
    target.sql("create table t (id integer, phone text, born date)")
    target.masks = {"phone": "nullify", "born": {"truncate": "year"}}
    rows = "id,phone,born\n" + "".join(f"{n},,{1970 + n}-01-01\n" for n in range(25))
    assert [target.load(rows)[it] for it in ["inserted", "unchanged"]] == [25, 25]


@pytest.mark.every_version
@pytest.mark.parametrize(
    ("key", "mask"),
    [
        (("integer", "n"), "permute"),
        (("uuid", UUID), "hash"),
        (("text", "'u' || n || '@example.jp'"), {"fake": "en.email"}),
    ],
)
def test_a_masked_key_adds_no_duplicates(target, key, mask):
    fill(target, {"id": key, "grade": ("text", "'old'")}, 3)
    target.masks = {"id": mask}
    export = target.export()
    for content in [export, export.replace("old", "new")]:
        assert target.flaws(content) == [(line, None, TWIN) for line in [2, 3, 4]]
    assert target.load(target.export("raw").replace("old", "new"))["updated"] == 3


def test_without_a_key_a_masked_export_adds_no_duplicates(target):
    fill(target, {"id": ("integer", "n"), "phone": ("text", "'090'")}, 3)
    target.masks, target.rules["key"] = {"phone": "nullify"}, []
    assert target.flaws(target.export() + "4,080\n") == [(line, None, TWIN) for line in [2, 3, 4]]
    assert target.load("id,phone\n1,090\n4,\n5,\n")["inserted"] == 2


def test_raw_keys_that_equal_permuted_ones_by_chance_are_loaded(target):
    fill(target, {"id": ("integer", "n"), "grade": ("integer", "n % 3")}, 5000)
    target.masks, draw = {"id": "permute"}, random.Random(7)
    for count in [30, 300, 3000]:
        target.load("id,grade\n" + "".join(f"{n},{draw.randrange(3)}\n" for n in draw.sample(range(7000), count)))
    assert {it[2] for it in target.flaws(target.export())} == {TWIN}


def test_a_key_s_tag_and_the_stored_key_are_found_without_apply(target):
    target.sql("create table u (id integer primary key); insert into u values (1), (2), (3)")
    target.sql("create table t (id integer, boss integer references u); insert into t values (1, 2)")
    target.sql(f"create schema bokashi; create table bokashi.key (k text); insert into bokashi.key values ('{KEY}')")
    policy = {"tags": {"u": {"default": "permute"}}, "columns": {"u": {"id": "u"}}, "clear": {"t": ["id"]}}
    target.project.policy(**policy, loads={"rows": target.rules})
    target.run = target.project.run
    assert target.flaws(target.export(), env={"BOKASHI_PEPPER": None})[0][1] == "boss"


def exported(shop, role):
    with shop.admin.connect() as connection:
        connection.execute(f"set session authorization {role}")
        with connection.cursor().copy(
            "copy (select id, birthday, rank from raw_masked.customers) to stdout csv header"
        ) as rows:
            return b"".join(rows)


@pytest.mark.every_version
def test_an_operator_is_refused_and_is_told_no_place(inbox, shop):
    inbox.rules["key"] = ["id"]
    shop.apply()
    for role in ["dev", "guest"]:
        inbox.put(exported(shop, role) + b"3,2000-02-03,new\n")
        assert inbox.flaws() == [(2, "birthday", CELL), (3, "birthday", CELL)]
        report = inbox.refusal(place=inbox.operator)
        assert report["bad_rows"] == [] and report["problems"][-1]["message"].startswith(HIDDEN)
    assert [it[:3:2] for it in inbox.history()] == [("keeper", False), ("kei", False)] * 2
    previews = []
    for year in [1987, 1988]:
        inbox.put(f"id,birthday\n1,{year}-01-01\n")
        previews.append({**inbox.load("--dry-run", place=inbox.operator), "files": None})
    assert previews[0] == previews[1]

    inbox.rules["may_look_masked"] = ["birthday"]
    assert HIDDEN in inbox.error(place=inbox.operator)
    shop.apply()
    assert inbox.load(place=inbox.operator)["loaded"]
    assert KEY not in shop.server.log()


def call(connection, columns, *rows, mode="commit"):
    def ask(**request):
        request = json.dumps({"columns": columns, "attempt": {"files": [], "digests": [], "rows_read": 1}, **request})
        return connection.execute("select bokashi_loads.people(%s)", [request]).fetchone()[0]

    ask(action="stage")
    for row in enumerate(rows):
        connection.execute(f"insert into bokashi_rows values (%s{', %s' * len(columns)})", [row[0], *row[1]])
    return ask(action="merge", mode=mode)


@pytest.mark.every_version
def test_whoever_calls_the_function_skips_no_check_and_cannot_keep_guessing(inbox, shop):
    shop.owner.rows("alter table raw.customers add unique (rank)")
    shop.apply()
    before = inbox.rows()

    def answer(*arguments, commits=False, **options):
        with inbox.operator.connect() as connection, connection.transaction(force_rollback=not commits):
            return call(connection, *arguments, **options)

    assert answer(["mail", "birthday"], [MAIL, "1988-01-01"], commits=True) == {"refused": "masked"}
    assert answer(["mail"], ["*****@example.jp"], commits=True)["flaws"][0]["kind"] == "sign"
    assert inbox.rows() == before and [it[2] for it in inbox.history()] == [False]
    for options in [{"mode": "count"}, {"mode": None}, {}]:
        # The second row breaks a constraint, which would otherwise spare a wrong guess its cost.
        guesses = [[[MAIL, f"{year}-01-01", "gold"], ["b@example.jp", None, "gold"]] for year in [1987, 1988]]
        wrong, right = (answer(["mail", "birthday", "rank"], *rows, **options) for rows in guesses)
        assert wrong == right

    answers = [answer(["mail", "birthday"], [MAIL, f"{year}-01-01"]).get("refused") for year in range(1982, 1990)]
    assert answers == [None] * 5 + ["BK002"] * 3
    inbox.put("mail,birthday\nnew@example.jp,2000-02-03\n")
    assert "rolled back" in inbox.error(place=inbox.operator)
    assert shop.plan() == ["let operators load again, who rolled back 5 loads after their answer"]
    shop.apply()
    assert inbox.load(place=inbox.operator)["loaded"]
    with inbox.operator.connect() as connection, pytest.raises(module("psycopg").errors.InsufficientPrivilege):
        connection.execute("select setval('bokashi_loads.answer_count', 0)")


def test_a_function_that_lacks_the_policy_s_masks_loads_nothing(inbox, shop):
    shop.apply()
    inbox.put(f"mail,rank\n{MAIL},none\n")
    shop.owner.rows("create function public.blur(text) returns text language sql as 'select left($1, 1)'")
    shop.columns["raw.customers"]["rank"], shop.clear["raw.customers"] = "rank", ["id"]
    shop.tags["rank"] = {"default": {"sql": {"default": "blur(val)"}}}
    assert "does not have the masks of `rank`" in inbox.error(place=inbox.operator)
    shop.apply()
    assert "must name the schemas" in inbox.error(place=inbox.operator)
    shop.tags["rank"] = {"default": {"sql": {"default": "public.blur(val)"}}}
    shop.apply("--allow-widening")
    inbox.put(f"mail,rank\n{MAIL},g\n")
    assert HIDDEN in inbox.error(place=inbox.operator)


def test_operators_wait_for_apply_to_see_a_table_that_their_load_has_made(inbox, shop):
    inbox.rules.update(table="raw.leads", create=True)
    shop.columns["raw.leads"] = {"mail": "mail", "birthday": "birthday"}
    shop.apply()
    inbox.put(f"mail,birthday\n{MAIL},1988-04-12\n")
    assert inbox.load(place=inbox.operator)["created"]
    inbox.put(f"mail,birthday\n{MAIL},1988-01-01\n")
    assert inbox.flaws() == [(2, "birthday", CELL)]
    assert "run `bokashi apply`" in inbox.error(place=inbox.operator, status=2)
    with inbox.operator.connect() as connection, connection.transaction():
        assert call(connection, ["mail", "birthday"], [MAIL, None]) == {"refused": "outdated"}
    shop.apply()
    assert HIDDEN in inbox.error(place=inbox.operator)
