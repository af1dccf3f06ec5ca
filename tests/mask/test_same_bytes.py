"""Each mask gives the same result natively, on a PostgreSQL server and on DuckDB."""

import csv

import pytest
from support import KEY, module
from vectors import CASES, case_id

duckdb = module("duckdb")
# Sessions that would expose any dependence on the zone or the style of dates.
ZONE = "America/St_Johns"


@pytest.fixture(scope="module")
def duck():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute(
        f"create schema bokashi; create table bokashi.key as select '{KEY}' as k; set timezone = '{ZONE}'"
    )
    return connection


@pytest.fixture(scope="module")
def pg(postgres):
    with postgres.connect() as connection:
        connection.execute(f"create schema bokashi; create table bokashi.key as select '{KEY}'::text as k")
        connection.execute(
            f"set timezone = '{ZONE}'; set datestyle = 'German, DMY'; set standard_conforming_strings = off"
        )
        yield connection
        connection.execute("drop schema bokashi cascade")


def rows_of(values):
    return [(n, None if n % 7 == 6 else n % 5 - 2, value) for n, value in enumerate([*values, None])]


def comparable(expression, kind):
    """DuckDB SQL for a value's text, so that types and NaN compare, and a CHAR's padding does not."""
    text = f"cast({expression} as varchar)"
    return f"rtrim({text}, ' ')" if kind.startswith("char") else text


def native(project, duck, kind, values, mask):
    """Through Parquet, which is typed. It has no widths, so those go through CSV and a tag's `type`."""
    duck.execute(f"create or replace table t (n integer, grp integer, val {kind})")
    duck.executemany("insert into t values (?, ?, ?)", rows_of(values))
    has_width = "char" in kind
    tag = {"default": mask, **({"type": kind} if has_width else {})}
    project.policy(tags={"tag": tag}, columns={"t": {"val": "tag", "*": "clear"}})
    extension = "csv" if has_width else "parquet"
    duck.execute(f"copy t to '{project / 't'}.{extension}'")
    project.run("copy", f"t.{extension}", "out.parquet")
    query = f"select {comparable('val', kind)} from '{project / 'out.parquet'}'"
    return [value for (value,) in duck.execute(query).fetchall()]


def expression(project, dialect, kind):
    return project.run("sql", "tag", "--dialect", dialect, "--type", kind, "--by-type", "integer").stdout


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_duckdb(project, duck, case):
    kind = case[0]
    expected = native(project, duck, *case)
    sql = expression(project, "duckdb", kind)
    assert [
        value for (value,) in duck.execute(f"select {comparable(sql, kind)} from t order by n").fetchall()
    ] == expected
    assert duck.execute(f"select typeof({sql}) = typeof(val) from t").fetchone() == (True,)
    assert KEY not in sql


@pytest.mark.parametrize("case", [case for case in CASES if case[2] != "sha1"], ids=case_id)
@pytest.mark.every_version
def test_postgres(project, duck, pg, case):
    kind, values, _ = case
    expected = native(project, duck, *case)
    column_type = "jsonb" if kind == "json" else kind
    pg.execute(f"drop table if exists t, masked; create temp table t (n integer, grp integer, val {column_type})")
    pg.cursor().executemany(
        f"insert into t values (%s, %s, %s::text{'[]' * kind.endswith(']')}::{column_type})", rows_of(values)
    )
    pg.execute(f"create temp table masked as select n, {expression(project, 'postgres', kind)} as val from t")

    types = "select atttypid, atttypmod from pg_attribute where attrelid = %s::regclass and attname = 'val'"
    assert pg.execute(types, ["masked"]).fetchone() == pg.execute(types, ["t"]).fetchone()
    with pg.transaction():
        pg.execute("set local datestyle = iso; set local timezone = utc; set local bytea_output = escape")
        rows = pg.execute(f"select val::text{'[]' * kind.endswith(']')} from masked order by n").fetchall()
    respelt = f"select {comparable(f'cast(? as {kind})', kind)}"
    assert [duck.execute(respelt, row).fetchone()[0] for row in rows] == expected


@pytest.mark.parametrize("case", [case for case in CASES if case[0] in ("text", "bigint", "decimal(6,2)")], ids=case_id)
def test_csv_cells_give_what_typed_columns_give(project, duck, case):
    kind, _, mask = case
    expected = native(project, duck, *case)
    project.policy(tags={"tag": {"default": mask, "type": kind}}, columns={"t": {"val": "tag", "*": "clear"}})
    duck.execute(f"copy t to '{project / 't.csv'}'")
    project.run("copy", "t.csv", "out.csv")
    with open(project / "out.csv", newline="") as file:
        assert [row["val"] for row in csv.DictReader(file)] == [value or "" for value in expected]


@pytest.mark.parametrize("mask", ["hash", "permute", {"shift": {"days": 30}}], ids=str)
def test_an_empty_key_table_gives_null(project, duck, pg, mask):
    kind, value = {"hash": ("text", "a"), "permute": ("bigint", "1")}.get(str(mask), ("date", "2024-01-05"))
    project.policy(tags={"tag": {"default": mask}}, key_table="no_key")
    for dialect, connection in [("duckdb", duck), ("postgres", pg)]:
        connection.execute("create temp table if not exists no_key (k text)")
        query = f"select {expression(project, dialect, kind)} from (select cast('{value}' as {kind}) as val) as one"
        assert connection.execute(query).fetchall() == [(None,)]


def test_the_sql_mask_runs_on_a_column_with_an_awkward_name(project, duck, pg):
    sql = {"default": "left(val, 2) || ' val' -- val", "duckdb": "upper(VAL)"}
    project.policy(tags={"tag": {"default": {"sql": sql}}})
    for dialect, connection, expected in [("duckdb", duck, "ABCD"), ("postgres", pg, "ab val")]:
        mask = project.run("sql", "tag", "--dialect", dialect, "--column", 'a"; 氏名').stdout.strip()
        assert connection.execute(f"""select {mask} from (select 'abcd' as "a""; 氏名") as one""").fetchall() == [
            (expected,)
        ]
