"""Times masked and filtered views beside the table, `plan` beside `pg_dump --schema-only`, `verify` and `access`."""

import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psycopg
from common import BOKASHI, KEY, POLICY, masks, option_parser, race, run
from playwright.sync_api import sync_playwright
from postgres import create_prod, psql, server

LOOKUP, HASHED_SCAN = "select * from {} u where id = 123456", "select max(mail) from {} u"
QUERIES = {
    "key lookup": LOOKUP,
    "key lookup, prepared": LOOKUP,
    "key join, 100 rows": "select u.* from lab.picks join {} u using (id)",
    "scan of clear columns": "select gender, avg(age), sum(points) from {} u group by 1",
    "scan of a hashed column": HASHED_SCAN,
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
VIEW = "public_masked.user_info"
SCHEMAS = 10
ON_MANY_TABLES = ["plan", "verify", "access"]


def milliseconds(connection: psycopg.Connection, query: str, is_prepared: bool) -> float:
    started = time.perf_counter()
    connection.execute(query.encode(), prepare=is_prepared).fetchall()
    return (time.perf_counter() - started) * 1000


def medians(sides: list[tuple[psycopg.Connection, str]], runs: int, is_prepared: bool = False) -> list[float]:
    times = [[milliseconds(connection, query, is_prepared) for connection, query in sides] for _ in range(runs + 1)]
    return [statistics.median(side) for side in zip(*times[1:], strict=True)]


def queries(url: str, folder: Path, parts: list[str], rows: int, runs: int) -> None:
    create_prod(url, folder, rows)
    picks = f"create table lab.picks as select i * {rows // 101}::bigint as id from generate_series(1, 100) i"
    opening = ["grant usage on schema lab to public", "grant select on lab.picks to public"]
    psql(f"{url}/prod", "create schema lab", picks, *opening, "vacuum analyze")
    policy, by_hand = folder / "queries.yml", f"(select * from user_info where {FILTER})"
    masked, no_masks = POLICY.read_text(), "version: 1\ntiers: [masked]\nclear: { user_info: ['*'] }\n"

    def compare(title: str, text: str, role: str, table: str) -> None:
        policy.write_text(text)
        run([BOKASHI, "apply", f"{url}/prod", "--yes", "--allow-widening", "--policy", policy])
        print(f"  {title}")
        compare_queries(f"{url}/prod", role, table, runs)

    if "masked" in parts:
        compare("masked view, beside the table", masked + QUERY_ROLES, "reader", "user_info")
        compare_with_limits(f"{url}/prod", runs)
    if "filtered" in parts:
        for title, text in {
            "masked and filtered view, beside the filter by hand": masked + FILTERED_ROLES,
            "filtered view without masks, beside the filter by hand": no_masks + FILTERED_ROLES,
            "the same under range_scans": no_masks + FILTERED_ROLES + "range_scans: [user_info]\n",
        }.items():
            compare(title, text, "older", by_hand)


def compare_queries(url: str, role: str, source: str, runs: int) -> None:
    with psycopg.connect(url) as owner, psycopg.connect(url, options=f"-c role={role}") as reader:
        for name, query in QUERIES.items():
            on_table, on_view = query.format(source), query.format(VIEW)
            is_indexed = "user_info_pkey" in str(reader.execute(f"explain {on_view}".encode()).fetchall())
            turns = runs * (100 if is_indexed else 1)
            table, view = medians([(owner, on_table), (reader, on_view)], turns, name.endswith("prepared"))
            print(f"  {name:24} table {table:8.2f} ms, view {view:8.2f} ms, {view / table:5.2f}x, index: {is_indexed}")


def compare_with_limits(url: str, runs: int) -> None:
    """The limits ask nothing about their reader, and have the key as a literal or not at all."""
    digest = "encode(sha256(convert_to({}, 'UTF8')), 'hex')"
    with psycopg.connect(url) as owner, psycopg.connect(url, options="-c role=reader") as reader:
        columns = [column.name for column in owner.execute(b"table user_info limit 0").description or []]
        selected = ", ".join(f"{masks(digest).get(name, name)} as {name}" for name in columns)
        owner.execute(f"create temporary view bare as select {selected} from user_info".encode())
        for name, is_prepared in [("key lookup", False), ("key lookup, prepared", True)]:
            sides = [(owner, LOOKUP.format("user_info")), (owner, LOOKUP.format("bare")), (reader, LOOKUP.format(VIEW))]
            table, bare, view = medians(sides, runs * 100, is_prepared)
            print(f"  {name:24} bare masks {bare:.2f} ms, {bare / table:.2f}x the table; view {view / bare:.2f}x that")
        scans = [f"select max({digest.format(text)}) from user_info" for text in ["mail", f"'{KEY}' || mail"]]
        bare, keyed, view = medians([*((owner, scan) for scan in scans), (reader, HASHED_SCAN.format(VIEW))], runs)
        print(
            f"  scan of a hashed column  bare sha256 {bare:.0f} ms, with the key {keyed:.0f} ms, view {view:.0f} ms;"
            f" {view / bare:.2f}x and {view / keyed:.2f}x"
        )


def access_page(policy: Path) -> None:
    file = policy.with_suffix(".html")
    written = run([BOKASHI, "access", "wide", "--html", file, "--policy", policy])
    print(
        f"  access --html {written.seconds:.2f} s, {written.megabytes:.0f} MB, for {file.stat().st_size / 1e6:.1f} MB"
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps: dict[str, Callable[[], object]] = {
            "opening": lambda: page.goto(file.as_uri()),
            "who sees a column": lambda: page.fill("#words", "s0.t0.mail"),
            "what a role sees": lambda: page.fill("#words", "r1"),
        }
        for title, step in steps.items():
            start = time.perf_counter()
            step()
            page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
            seconds = time.perf_counter() - start
            print(f"    {title}: {seconds:.2f} s, {page.locator('#answer tbody tr').count()} rows")


def many_tables(url: str, folder: Path, parts: list[str], tables: int, role_count: int, runs: int) -> None:
    """Half of the tables have tags. Each role reads one schema, and five read them all."""
    name = f"wide{tables}"
    database, policy = f"{url}/{name}", folder / f"{name}.yml"
    psql(f"{url}/postgres", f"create database {name}")
    with psycopg.connect(database, autocommit=True) as connection:
        for number in range(tables):
            schema, personal = f"s{number // 2 % SCHEMAS}", ["mail text, name text", "code text, note text"][number % 2]
            # `verify` would rightly find the tagged values in a clear column.
            texts = ["i || '@example.com', 'n' || i", "'c' || i, 'note ' || i"][number % 2]
            create = f"""create schema if not exists {schema};
                create table {schema}.t{number} (id int primary key, {personal}, amount int, day date);
                insert into {schema}.t{number} select i, {texts}, i, '2020-01-01'
                from generate_series(1, 30) i"""
            connection.execute(create.encode())
    roles = {
        f"r{number}": {
            "tier": ["weak", "strong", "raw"][number % 3],
            "read": ["s*.*" if number < 5 else f"s{number % SCHEMAS}.*"],
        }
        for number in range(role_count)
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
        if "plan" not in parts:
            return
        ours, dump = race(dict(contenders), runs).values()
        print(
            f"  {tables} tables, plan {state}: {ours.seconds:.2f} s, {ours.megabytes:.0f} MB;"
            f" pg_dump {dump.seconds:.2f} s; {ours.seconds / dump.seconds:.2f}x"
        )

    compare("before apply")
    applied = run([BOKASHI, "apply", "wide", "--yes", "--policy", policy])
    compare("after apply")
    if "verify" in parts:
        verified = run([BOKASHI, "verify", "wide", "--strict", "--policy", policy])
        times = f"apply {applied.seconds:.2f} s; verify {verified.seconds:.2f} s, {verified.megabytes:.0f} MB"
        print(f"  {tables} tables, {times}; {verified.seconds / applied.seconds:.2f}x")
    if "access" in parts:
        access_page(policy)


def main() -> None:
    parser = option_parser(__doc__, parts=["masked", "filtered", *ON_MANY_TABLES])
    parser.add_argument("--tables", type=int, nargs="+", default=[500, 1000, 2000], help="for the last three parts")
    parser.add_argument("--roles", type=int, default=50, help="for the same parts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, server(Path(name)) as url:
        print(f"PostgreSQL {psql(f'{url}/postgres', 'show server_version').split()[0]}, {options.rows:,} rows")
        if {"masked", "filtered"} & set(options.parts):
            queries(url, Path(name), options.parts, options.rows, options.runs)
        for tables in options.tables if set(ON_MANY_TABLES) & set(options.parts) else []:
            many_tables(url, Path(name), options.parts, tables, options.roles, options.runs)


if __name__ == "__main__":
    main()
