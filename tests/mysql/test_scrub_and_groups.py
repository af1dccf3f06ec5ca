"""`scrub` and `min_group` hold on every way out of MySQL."""

import csv
import gzip
from collections import Counter

import pytest
from support import hashed

MAIL = "Priya.Okonkwo@planted.jp"
TABLES = """create table people (id int primary key, name varchar(40), mail varchar(80), born date not null,
    sex char(1) not null, age tinyint unsigned);
  create table tickets (id int primary key, body text, title tinytext)"""
ROWS = f"""insert into people with recursive n (i) as (select 1 union all select i + 1 from n where i < 12)
    select i, null, null, if(i < 9, '1980-02-03', '1975-00-00'), 'F', 41 from n;
  insert into people values (13, 'Priya Okonkwo', '{MAIL}', '1931-05-06', 'X', 93), (14, '見本 花子', null, '1932-05-06', 'X', 92);
  insert into tickets values (1, 'PRIYA OKONKWO 👩‍👩‍👧 is {MAIL}', repeat('a@b.co é ', 25)), (2, '見本様より', ''), (3, null, null)"""
MASKS = {
    "people.name": "nullify",
    "people.mail": "hash",
    "people.born": {"truncate": "year"},
    "people.age": {"bucket": 10},
    "tickets.body": "scrub",
    "tickets.title": "scrub",
}


def tables_of_copy(project, source, route):
    """The rows of `people` and `tickets`, as text."""
    server, names = source.server, ["people", "tickets"]
    copy = {"database": server.new_name(), "dump": "out.sql.gz", "files": "out/"}.get(route) or server.create(TABLES)
    project.run("copy", source, copy, *{"rows": ["--rows-only"], "files": ["--format", "csv"]}.get(route, []))
    project.run("verify", copy, "--source", source)
    if route == "files":
        paths = [next((project / "out").rglob(f"*{name}.csv")) for name in names]
        return [list(csv.reader(path.read_text().splitlines()))[1:] for path in paths]
    if route == "dump":
        copy = server.restore(gzip.decompress((project / copy).read_bytes()))
    tables = [copy.rows(f"select * from {name} order by id") for name in names]
    return [[["" if it is None else str(it) for it in row] for row in rows] for rows in tables]


@pytest.mark.parametrize(
    "route", ["database", *(pytest.param(it, marks=pytest.mark.slow) for it in ["rows", "dump", "files"])]
)
def test_both_hold_in_a_subset(project, mysql, route):
    project.rules(MASKS, copy={"min_group": 3, "subset": {"people": "id <= 13"}})
    people, tickets = tables_of_copy(project, mysql.create(f"{TABLES}; {ROWS}"), route)
    groups = Counter(tuple(row[3:]) for row in people)
    assert len(people) == 13 and len(groups) == 3 and min(groups.values()) >= 3 and "1931" not in str(people)
    # The address gets the digest that its own row has, although its collation ignores case.
    assert people[-1][2] == hashed(MAIL)
    assert [row[1] for row in tickets] == [f"[name] 👩‍👩‍👧 is {hashed(MAIL)}", "[name]様より", ""]
    if route != "files":
        assert tickets[0][2] == ("[email] é " * 25).encode()[:255].decode()


def test_what_they_would_get_wrong_is_refused(project, mysql):
    tables = """create table notes (body text character set sjis);
      create table people (age int, seen timestamp not null, sex enum('F', 'M') not null, job text)"""
    source = mysql.create(f"""{tables}; insert into notes values (x'82a0f040');
      insert into people values (30, '2020-01-01', 'F', 'cook')""")
    project.rules({"notes.body": "scrub"})
    assert "would become `?`" in project.refusal(source)
    project.rules(copy={"min_group": 2, "quasi_identifiers": {"people": ["seen"]}})
    assert "column `seen`: `min_group` cannot blank it" in project.refusal(source)
    project.rules(copy={"min_group": 2})
    error = project.run("copy", source, mysql.create(tables), "--rows-only", "--only", "people", status=2).stderr
    assert "column `sex`: `min_group` cannot blank it" in error


def test_a_quasi_identifier_that_is_clear_is_still_watched(project, mysql):
    source = mysql.create("""create table t (id int primary key, job text);
      insert into t with recursive n (i) as (select 0 union all select i + 1 from n where i < 199)
        select a.i * 200 + b.i, if(a.i < 199, 'cook', concat('cook', b.i div 2, '@planted.jp')) from n a, n b""")
    project.rules(copy={"min_group": 2, "quasi_identifiers": {"t": ["job"]}})
    assert "t.job` would be copied as it is" in project.refusal(source)


def test_scrub_is_no_live_mask(project, mysql):
    source = mysql.create("create table t (id int, body text); create user ann@localhost", "shop")
    roles = {"analyst": {"tier": "strong", "read": ["shop.*"], "members": ["ann"]}}
    for mask in ["scrub", {"when": {"if": "id = 1", "then": "scrub", "else": "redact"}}]:
        project.rules({"t.body": mask}, roles=roles)
        assert "`scrub`" in project.run("apply", source, "--yes", status=2).stderr
    assert mysql.databases() == {"shop"}
