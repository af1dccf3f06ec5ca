"""Subsets follow the policy's references on every engine, and a percentage picks the same rows each time."""

import pytest
from places import PLACES, Csv
from sqlite_file import SqliteFile

POLICY = {
    "tags": {"mail": "hash"},
    "columns": {"people": {"mail": "mail"}},
    "clear": {"people": ["id", "born", "yen", "note"], "orders": ["id", "person_id"], "log": ["line"]},
    "references": {"orders.person_id": "people.id"},
}


@pytest.mark.parametrize("kind", PLACES)
def test_rows_go_with_the_rows_that_they_refer_to(request, project, postgres, kind):
    source = PLACES[kind](request)
    source.fill()
    for destination, subset, people, orders in [
        (PLACES[kind](request), {"people": "id < 3"}, ["1", "2"], ["10"]),
        (Csv(request), {"people": "id = 3"}, ["3"], ["11"]),
        (Csv(request), {"people": "id = 1 or 0%"}, ["1"], ["10"]),
        (Csv(request), {"people": "100%"}, ["1", "2", "3"], ["10", "11"]),
    ]:
        project.policy(**POLICY, **source.settings, copy={"subset": subset})
        project.run("copy", source.url, destination.url, *destination.options, env=source.environment)
        assert [[row[0] for row in destination.rows(it)] for it in ["people", "orders"]] == [people, orders]


MANY = """create table users (id integer primary key); create table leads (mail text);
    create table files (id integer primary key, record_id integer, record_type text);
    insert into users with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000) select i from n;
    insert into files select id, id, case id % 2 when 0 then 'User' else 'Post' end from users;
    insert into leads values ('x')"""


@pytest.mark.parametrize("engine", ["postgres", "sqlite"])
def test_a_percentage_keeps_its_rows_as_the_table_grows(project, postgres, engine):
    is_file = engine == "sqlite"
    source = SqliteFile(project / "a.sqlite", MANY) if is_file else postgres.create(MANY)
    references = {"files.record_id": {"to": "users.id", "when": "record_type = 'User'"}}
    project.rules({"leads.mail": "hash"}, references=references, copy={"subset": {"users": "5%"}})
    picked = []
    for night in range(2):
        copy = SqliteFile(project / f"{night}.sqlite") if is_file else postgres.new_name()
        output = project.run("copy", source, copy)
        assert "leads" in output.stdout + output.stderr
        picked.append({it for (it,) in copy.rows("select id from users where id > 0")})
        source.rows(f"insert into users values ({-night})")
    assert picked[0] == picked[1] and 60 < len(picked[0]) < 140
    files = {it for (it,) in copy.rows("select id from files")}
    assert files == {it for it in range(1, 2001) if it % 2 or it in picked[0]}


def test_a_warehouse_follows_the_keys_that_it_only_records(request, project):
    source, copy = PLACES["snowflake"](request), Csv(request)
    source.fill()
    source.sql("alter table people add primary key (id)")
    source.sql(f"alter table orders add foreign key (person_id) references {source.schema}.people (id)")
    project.policy(**{**POLICY, "references": {}}, **source.settings, copy={"subset": {"people": "id = 3"}})
    project.run("copy", source.url, copy.url, *copy.options, env=source.environment)
    assert copy.rows("orders") == [["11", "3"]]
