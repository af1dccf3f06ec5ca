"""Times masked and filtered views beside the table, `plan` beside `pg_dump --schema-only`, and `verify`."""

import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import psycopg
from common import BOKASHI, POLICY, parse_options, race, run
from postgres import create_prod, psql, server

QUERIES = {
    "key lookup": "select * from {} u where id = 123456",
    "key join, 100 rows": "select u.* from lab.picks join {} u using (id)",
    "scan of clear columns": "select gender, avg(age), sum(points) from {} u group by 1",
    "scan of a hashed column": "select max(mail) from {} u",
}
# Each further pattern on a table is one more role that its masked view asks about.
QUERY_ROLES = """roles:
  reader: { tier: masked, read: [public.user_info] }
  everywhere: { tier: masked, read: [public.*] }
  desk: { tier: raw, read: [public.user_*] }
  pii: { tier: raw }
"""
FILTER = "age >= 40"
FILTERED_ROLES = f"""roles:
  older: {{ tier: masked, read: [public.user_info], rows: {{ public.user_info: "{FILTER}" }} }}
  reader: {{ tier: masked, read: [public.user_info] }}
"""
ROLES = 50
SCHEMAS = 10


def milliseconds(connection: psycopg.Connection, query: str) -> float:
    started = time.perf_counter()
    connection.execute(query.encode(), prepare=False).fetchall()
    return (time.perf_counter() - started) * 1000


def queries(url: str, folder: Path, rows: int, runs: int) -> None:
    create_prod(url, folder, rows)
    picks = f"create table lab.picks as select i * {rows // 101}::bigint as id from generate_series(1, 100) i"
    opening = ["grant usage on schema lab to public", "grant select on lab.picks to public"]
    psql(f"{url}/prod", "create schema lab", picks, *opening, "vacuum analyze")
    policy, by_hand = folder / "queries.yml", f"(select * from user_info where {FILTER})"
    masks, no_masks = POLICY.read_text(), "version: 1\ntiers: [masked]\nclear: { user_info: ['*'] }\n"
    for title, text, role, table in [
        ("masked view, beside the table", masks + QUERY_ROLES, "reader", "user_info"),
        ("masked and filtered view, beside the filter by hand", masks + FILTERED_ROLES, "older", by_hand),
        ("filtered view without masks, beside the filter by hand", no_masks + FILTERED_ROLES, "older", by_hand),
        ("the same under range_scans", no_masks + FILTERED_ROLES + "range_scans: [user_info]\n", "older", by_hand),
    ]:
        policy.write_text(text)
        run([BOKASHI, "apply", f"{url}/prod", "--yes", "--allow-widening", "--policy", policy])
        print(f"  {title}")
        compare_queries(f"{url}/prod", role, table, runs)


def compare_queries(url: str, role: str, source: str, runs: int) -> None:
    with psycopg.connect(url) as owner, psycopg.connect(url, options=f"-c role={role}") as reader:
        for name, query in QUERIES.items():
            on_table, on_view = query.format(source), query.format("public_masked.user_info")
            is_indexed = "user_info_pkey" in str(reader.execute(f"explain {on_view}".encode()).fetchall())
            turns = range(runs * (100 if is_indexed else 1) + 1)
            times = [(milliseconds(owner, on_table), milliseconds(reader, on_view)) for _ in turns][1:]
            table, view = (statistics.median(side) for side in zip(*times, strict=True))
            print(f"  {name:24} table {table:8.2f} ms, view {view:8.2f} ms, {view / table:5.2f}x, index: {is_indexed}")


def many_tables(url: str, folder: Path, tables: int, runs: int) -> None:
    """Half of the tables have tags. Each role reads one schema, and five read them all."""
    name = f"wide{tables}"
    database, policy = f"{url}/{name}", folder / f"{name}.yml"
    psql(f"{url}/postgres", f"create database {name}")
    with psycopg.connect(database, autocommit=True) as connection:
        for number in range(tables):
            schema, personal = f"s{number // 2 % SCHEMAS}", ["mail text, name text", "code text, note text"][number % 2]
            create = f"""create schema if not exists {schema};
                create table {schema}.t{number} (id int primary key, {personal}, amount int, day date);
                insert into {schema}.t{number} select i, i || '@example.com', 'n' || i, i, '2020-01-01'
                from generate_series(1, 30) i"""
            connection.execute(create.encode())
    roles = {
        f"r{number}": {
            "tier": ["weak", "strong", "raw"][number % 3],
            "read": ["s*.*" if number < 5 else f"s{number % SCHEMAS}.*"],
        }
        for number in range(ROLES)
    }
    rules = {
        "version": 1,
        "targets": {"wide": {"url": database, "role_prefix": f"{name}_"}},
        "tags": {"mail": {"weak": "email", "strong": "hash"}, "name": "redact"},
        "columns": {"*": {"mail": "mail", "name": "name"}},
        "clear": {"*": ["id", "code", "note", "amount", "day"]},
        "roles": roles,
    }
    policy.write_text(json.dumps(rules))
    plan = partial(run, [BOKASHI, "plan", "wide", "--policy", policy])
    contenders = {"plan": plan, "dump": partial(run, ["pg_dump", "--schema-only", "--file=/dev/null", database])}

    def compare(state: str) -> None:
        psql(database, "vacuum analyze")
        ours, dump = race(dict(contenders), runs).values()
        print(
            f"  {tables} tables, plan {state}: {ours.seconds:.2f} s, {ours.megabytes:.0f} MB;"
            f" pg_dump {dump.seconds:.2f} s; {ours.seconds / dump.seconds:.2f}x"
        )

    compare("before apply")
    applied = run([BOKASHI, "apply", "wide", "--yes", "--policy", policy])
    compare("after apply")
    verified = run([BOKASHI, "verify", "wide", "--strict", "--policy", policy])
    each = verified.seconds / tables * 1000
    print(f"  {tables} tables, apply {applied.seconds:.2f} s; verify {verified.seconds:.2f} s, {each:.1f} ms a table")


def main() -> None:
    options = parse_options(__doc__)
    with tempfile.TemporaryDirectory() as name, server(Path(name)) as url:
        print(f"PostgreSQL {psql(f'{url}/postgres', 'show server_version').split()[0]}, {options.rows:,} rows")
        queries(url, Path(name), options.rows, options.runs)
        for tables in [500, 1000, 2000]:
            many_tables(url, Path(name), tables, options.runs)


if __name__ == "__main__":
    main()
