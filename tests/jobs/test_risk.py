"""`verify --source` says who can still be singled out, and `min_group` blanks the rare rows until nobody can."""

import json
import random
from collections import Counter

import places
import pytest
from places import PLACES, Csv

DICE = random.Random(1)
COLUMNS = ["id integer", "mail varchar", "born date", "zip varchar", "sex varchar", "plan varchar"]
PEOPLE = [
    (
        n,
        f"user{n}@planted.org",
        f"{1970 + int(DICE.expovariate(0.3))}-{DICE.randint(1, 12):02}-{DICE.randint(1, 28):02}",
        DICE.choice([None, *(f"{100 + int(DICE.expovariate(0.7))}-{DICE.randrange(10_000):04}" for _ in range(20))]),
        DICE.choices("FMX", [20, 20, 1])[0],
        DICE.choice(["free", "pro"]),
    )
    for n in range(1, 201)
]
MASKS = {"people.mail": "hash", "people.born": {"truncate": "year"}, "people.zip": {"partial": {"first": 3}}}


@pytest.fixture
def filled(request, monkeypatch):
    monkeypatch.setitem(places.TABLES, "people", (COLUMNS, PEOPLE))

    def fill(kind):
        place = PLACES[kind](request)
        place.fill()
        return place

    return fill


def groups(rows):
    return Counter(tuple(row[2:5]) for row in rows)


def risk(project, copy, source, *options, status=0):
    result = project.run("verify", copy.url, "--source", source.url, "--json", *options, status=status)
    (only,) = json.loads(result.stdout)["risks"]
    return only


def test_the_figures_and_the_best_coarsening(request, project, filled):
    source, copy = filled("csv"), Csv(request)
    project.rules({"people.mail": "hash", "people.zip": MASKS["people.zip"]})
    project.run("copy", source.url, copy.url)
    found, sizes = risk(project, copy, source, "--html", "report.html"), groups(copy.rows("people"))
    assert (found["quasi_identifiers"], found["named"], found["rows"]) == (["born", "zip", "sex"], False, 200)
    assert (found["groups"], found["singled_out"]) == (len(sizes), list(sizes.values()).count(1))
    advice = found["coarsening"]
    assert (advice["column"], advice["mask"]) == ("born", "{truncate: year}")
    text = project.run("verify", copy.url, "--source", source.url).stdout
    for shown in [text, (project / "report.html").read_text()]:
        assert f"{found['singled_out']} ({found['singled_out'] / 2:.1f}%)" in shown and "{truncate: year}" in shown

    project.rules(MASKS)
    project.run("copy", source.url, copy.url, "--replace")
    assert risk(project, copy, source)["singled_out"] == advice["singled_out"] > 0
    project.rules(MASKS, copy={"min_group": 5})
    assert risk(project, copy, source, status=1)["fails"]
    project.rules(MASKS, copy={"quasi_identifiers": {"people": ["plan"]}})
    assert risk(project, copy, source)["smallest_group"] == min(Counter(it[5] for it in PEOPLE).values())
    for named, error in [({"people": ["bron"]}, "did you mean `born`"), ({"peple": ["born"]}, "did you mean `people`")]:
        project.rules(MASKS, copy={"min_group": 5, "quasi_identifiers": named})
        assert error in project.run("copy", source.url, "other", status=2).stderr


@pytest.mark.parametrize(
    "kind", ["csv", "postgres", *(pytest.param(it, marks=pytest.mark.slow) for it in ["parquet", "sqlite", "duckdb"])]
)
def test_min_group_holds_among_the_rows_that_are_copied(request, project, postgres, filled, kind):
    source, plain, copy, again = filled(kind), Csv(request), PLACES[kind](request), Csv(request)
    settings = {"subset": {"people": "id <= 150"}}
    project.rules(MASKS, copy=settings)
    project.run("copy", source.url, plain.url, *plain.options)
    project.rules(MASKS, copy={**settings, "min_group": 5})
    report = json.loads(project.run("copy", source.url, copy.url, *copy.options, "--json").stdout)
    before, after = ({row[0]: row for row in it.rows("people")} for it in [plain, copy])
    assert min(groups(before.values()).values()) == 1 and min(groups(after.values()).values()) >= 5
    assert all(new in (old, None) for id in before for old, new in zip(before[id], after[id], strict=True))
    changed = [id for id in before if before[id] != after[id]]
    rare = [id for id, row in before.items() if groups(before.values())[tuple(row[2:5])] < 5]
    (blanked,) = (it["blanked"] for it in report["tables"] if it["quasi_identifiers"])
    assert set(rare) <= set(changed) and len(changed) == blanked < len(rare) + 5
    # Most of them keep some of their columns.
    assert sum(after[id][4] is not None for id in changed) > len(changed) / 2
    assert risk(project, copy, source)["smallest_group"] >= 5
    assert "masked again" not in project.run("copy", copy.url, again.url, *again.options).stderr
    assert again.rows("people") == copy.rows("people")


def test_required_columns_partitions_and_what_cannot_be_blanked(project, postgres):
    source = postgres.create("""create type sex as enum ('f', 'm');
        create table t (id int primary key, age int not null, sex sex) partition by range (id);
        create table low partition of t for values from (0) to (10);
        create table high (sex sex, age int not null, id int not null);
        alter table t attach partition high for values from (10) to (99);
        insert into t select n, 30, 'f' from generate_series(1, 19) n; insert into t values (20, 97, 'm')""")
    project.rules(copy={"min_group": 3})
    copy = project.copy(source)
    assert Counter(copy.values("select concat(age, sex) from t")) == {"30f": 17, "0": 3}
    project.run("verify", copy, "--source", source)
    project.rules({"t.age": {"sql": "val"}}, copy={"min_group": 3})
    assert "column `age`: `min_group` cannot blank it" in project.refusal(source)


@pytest.mark.slow
def test_a_warehouse_is_measured_and_refuses_min_group(request, project):
    source, copy = PLACES["snowflake"](request), PLACES["snowflake"](request)
    source.fill()
    project.rules({"people.mail": "hash"}, **source.settings)
    project.run("copy", source.url, copy.url, env=source.environment)
    output = project.run("verify", copy.url, "--source", source.url, "--json", env=source.environment).stdout
    assert [(it["rows"], it["singled_out"]) for it in json.loads(output)["risks"]] == [(3, 3)]
    project.rules({"people.mail": "hash"}, copy={"min_group": 5}, **source.settings)
    assert "`min_group` cannot run" in project.run("copy", source.url, "out", status=2, env=source.environment).stderr
