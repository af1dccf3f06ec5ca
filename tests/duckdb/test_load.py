"""Loads into a DuckDB file."""

import json
import random

import pytest
from duckdb_file import DuckFile

TABLE = """
create sequence ids; create type grade as enum ('gold', 'it''s');
create table t (
    id integer primary key default nextval('ids'), mail text collate nocase, born date, g grade,
    n integer check (n > 0), tags integer[], code text unique, loud as (upper(mail))
);
insert into t (mail, n, code) values ('a@example.com', 1, 'CANARY'), ('b@example.com', 2, 'b');
create table child (parent integer references t); insert into child values (1), (2);
"""
HISTORY = "select files, is_loaded, rows_read, inserted, updated from bokashi_loads.history order by rowid"


@pytest.fixture
def shop(project):
    return DuckFile(project / "shop.duckdb")


def load(project, content, *options, status=0, place="shop.duckdb", **rules):
    project.rules({"t.mail": "email"}, loads={"people": {"table": "main.t", "key": ["mail"], **rules}})
    (project / "in.csv").write_text(content)
    return json.loads(project.run("load", "people", place, "in.csv", "--json", *options, status=status).stdout)


def counts(report):
    return [report[it] for it in ["rows_read", "inserted", "updated", "unchanged"]]


def test_rows_are_merged_by_their_key(project, shop):
    shop.run(TABLE)
    rows = (
        'mail,n,code,born,g\nA@example.com,5,CANARY,,\nb@example.com,2,b,,\nc@example.com,3,"""\\\n",2024/1/2,it\'s\n'
    )
    before = shop.path.read_bytes()
    assert counts(load(project, rows, "--dry-run")) == [3, 1, 1, 1]
    assert shop.path.read_bytes() == before
    assert counts(load(project, rows)) == [3, 1, 1, 1]
    assert counts(load(project, rows + "b@example.com,2,b,,\n")) == [4, 0, 0, 4]
    assert shop.rows("select id, mail, n, code, born::text, g from t order by id") == [
        (1, "a@example.com", 5, "CANARY", None, None),
        (2, "b@example.com", 2, "b", None, None),
        (3, "c@example.com", 3, '"\\\n', "2024-01-02", "it's"),
    ]
    assert shop.rows(HISTORY) == [(["in.csv"], True, 3, 1, 1), (["in.csv"], True, 4, 0, 0)]


def test_scrubbed_text_does_not_replace_its_source(project, shop):
    shop.run("create table t (id integer, body text); insert into t values (1, 'write to a@example.com')")
    project.rules({"t.body": "scrub"}, loads={"notes": {"table": "main.t", "key": ["id"]}})
    (project / "in.csv").write_text("id,body\n1,write to [email]\n")
    assert "masked" in project.run("load", "notes", "shop.duckdb", "in.csv", "--json", status=1).stdout
    assert shop.rows("select body from t") == [("write to a@example.com",)]


def test_a_bad_row_stops_everything(project, shop):
    shop.run(TABLE)
    before = shop.texts("t")

    def flaws(content):
        return [(it["line"], it["column"], it["cause"]) for it in load(project, content, status=1)["bad_rows"]]

    assert flaws("mail,n,g\nc@x,0,\nd@x,1,\nd@x,2,\n*****@x,1,\ne@x,1,tin\n") == [
        (2, "n", "the row breaks the table's rule `t_n_check`"),
        (4, None, "line 3 has the same key and other values"),
        (5, "mail", "the value is a masked one"),
        (6, "g", "the value is none of `gold`, `it's`"),
    ]
    for cell in ["[x]", "[1.5]"]:
        assert flaws(f"mail,tags\nc@x,[1.0]\nd@x,{cell}\n") == [(3, "tags", "the value is not a valid integer[]")]
    report = json.dumps(load(project, "mail,n,code\nb@example.com,9,b\nc@x,1,CANARY\n", status=1))
    assert "breaks a unique constraint" in report and "CANARY" not in report
    assert shop.texts("t") == before
    assert [it[1] for it in shop.rows(HISTORY)] == [False] * 4


def test_a_few_bad_cells_are_found_among_many_empty_ones(project, shop):
    shop.run("create table t (mail text, tags integer[], span interval)")
    draw = random.Random(0)
    cells = [draw.choices(["", "[1]", "[123456789.0]", "[x]", "[1.5]"], [200, 200, 200, 1, 1])[0] for _ in range(7000)]
    rows = "".join(f"{n}@x,{cell},{draw.choice(['', '1 day'])}\n" for n, cell in enumerate(cells))
    flaws = load(project, f"mail,tags,span\n{rows}", status=1)["bad_rows"]
    assert [it["line"] for it in flaws] == [n for n, cell in enumerate(cells, 2) if cell in ("[x]", "[1.5]")]


def test_a_first_load_makes_the_file_and_a_copy_takes_none(project, shop):
    rows = "mail,zip,price,born\n" + "".join(f"{n}@example.com,00{n},{n}.25,2024-01-02\n" for n in range(20000))
    assert counts(load(project, rows, "--dry-run", create=True)) == [20000, 20000, 0, 0]
    assert not shop.path.exists()
    assert "The table is new.\n" in project.run("load", "people", shop, "in.csv").stdout
    assert shop.types("t") == ["VARCHAR", "VARCHAR", "DECIMAL(38,2)", "DATE"]
    assert shop.texts("t")[-1] == ("19999@example.com", "0019999", "19999.25", "2024-01-02")
    assert counts(load(project, "mail,zip\n1@example.com,001\nnew@x,\nnew@x,\n", key=[])) == [3, 1, 0, 2]
    project.rules({"t.mail": "hash"})
    project.run("copy", shop, "dev.duckdb")
    assert "is a copy at tier" in json.dumps(load(project, rows, place="dev.duckdb", status=2))


def test_sequences_go_on_past_the_numbers_of_a_file(project, shop):
    shop.run("""create sequence up; create sequence down increment by -5 start -1;
        create table t (id bigint default nextval('up'), n integer default nextval('down'), mail text)""")
    load(project, "id,n,mail\n1,-11,a@example.com\n7,3,b@example.com\n9000000000000,-2,c@example.com\n")
    load(project, "id,mail\n2,d@example.com\n")
    load(project, "mail\ne@example.com\n")
    assert shop.rows("select id, n from t where mail > 'd' order by mail") == [(2, -16), (8, -21)]
