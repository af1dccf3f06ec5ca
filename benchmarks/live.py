"""Times queries through a masked view beside the table, `plan` beside `pg_dump --schema-only`, and `verify`."""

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
    "key lookup": "select * from {} where id = 123456",
    "key join, 100 rows": "select u.* from picks join {} u using (id)",
    "scan of clear columns": "select gender, avg(age), sum(points) from {} group by 1",
    "scan of a hashed column": "select max(mail) from {}",
}
# Each further pattern on a table is one more role that its masked view asks about.
QUERY_ROLES = """roles:
  reader: { tier: masked, read: [public.user_info] }
  everywhere: { tier: masked, read: [public.*] }
  desk: { tier: raw, read: [public.user_*] }
  pii: { tier: raw }
"""
ROLES = 50
SCHEMAS = 10


def milliseconds(connection: psycopg.Connection, query: str) -> float:
    started = time.perf_counter()
    connection.execute(query.encode(), prepare=False).fetchall()
    return (time.perf_counter() - started) * 1000


def queries(url: str, folder: Path, rows: int, runs: int) -> None:
    create_prod(url, folder, rows)
    policy = folder / "queries.yml"
    policy.write_text(POLICY.read_text() + QUERY_ROLES)
    run([BOKASHI, "apply", f"{url}/prod", "--yes", "--policy", policy])
    picks = f"create table picks as select i * {rows // 101}::bigint as id from generate_series(1, 100) i"
    psql(f"{url}/prod", picks, "grant select on picks to reader", "vacuum analyze")
    with psycopg.connect(f"{url}/prod") as owner, psycopg.connect(f"{url}/prod", options="-c role=reader") as reader:
        for name, query in QUERIES.items():
            on_table, on_view = query.format("user_info"), query.format("public_masked.user_info")
            turns = range(runs * (100 if name.startswith("key") else 1) + 1)
            times = [(milliseconds(owner, on_table), milliseconds(reader, on_view)) for _ in turns][1:]
            table, view = (statistics.median(side) for side in zip(*times, strict=True))
            is_indexed = "user_info_pkey" in str(reader.execute(f"explain {on_view}".encode()).fetchall())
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
