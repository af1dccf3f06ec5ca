"""Times a masked copy of a PostgreSQL database beside binary COPY, `pg_dump | psql`, pgcopydb and pg_anon."""

import argparse
import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
from common import BOKASHI, POLICY, Measurement, masks, option_parser, race, run, table_query

TABLE = """create table user_info (
    id bigint, name text, name_kana text, age integer, mail text, birth_day date, gender text, blood_type text,
    phone text, postal_code text, address text, company text, my_number text, points integer, created_at timestamp)"""
DIGEST = "select count(*), sum(hashtext(t::text)) from user_info as t"
KEY = "alter table user_info add primary key (id)"
INDEXES = [KEY, "create index on user_info (mail)", "create index on user_info (company, created_at)"]
CORES = os.cpu_count() or 1
PEERS = ["dump", "pgcopydb", "pg_anon"]


@contextlib.contextmanager
def server(folder: Path) -> Iterator[str]:
    """A server with default settings, fsync included. Gives its URL without a database."""
    owner = "nobody" if os.geteuid() == 0 else None
    if owner:
        shutil.chown(folder, owner)

    def as_owner(command: str) -> None:
        subprocess.run(command, shell=True, user=owner, cwd=folder, check=True, capture_output=True)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    as_owner("initdb -D data -U postgres -A trust -E UTF8 --locale=C")
    as_owner(f"pg_ctl -D data -l log -w -o '-p {port} -k . -c listen_addresses=127.0.0.1' start")
    try:
        yield f"postgres://postgres@127.0.0.1:{port}"
    finally:
        as_owner("pg_ctl -D data -m immediate stop")


def psql(url: str, *statements: str) -> str:
    commands = [f"--command={statement}" for statement in statements]
    return subprocess.run(
        ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", *commands, url], check=True, capture_output=True, text=True
    ).stdout


def create_prod(url: str, folder: Path, rows: int) -> None:
    file = folder / "rows.csv"
    duckdb.execute(f"set enable_progress_bar = false; copy ({table_query(rows)}) to '{file}'")
    psql(f"{url}/postgres", "create database prod")
    load = f"\\copy user_info from '{file}' (format csv, header, freeze)"
    psql(f"{url}/prod", "begin", TABLE, load, KEY, "commit", "analyze")
    file.unlink()


def by_pg_anon(url: str, folder: Path) -> str:
    """A shell command that dumps with the same masks, and restores."""
    fields = masks("encode(sha256(convert_to({}, 'UTF8')), 'hex')")
    rules = {"dictionary": [{"schema": "public", "table": "user_info", "fields": fields}]}
    (folder / "rules.py").write_text(repr(rules))
    program, server = os.environ["PG_ANON"], f"--db-host=127.0.0.1 --db-port={url.rsplit(':')[-1]} --db-user=postgres"
    return (
        f"cd {folder} && psql -Xqc 'create database dev' {url}/postgres && {program} init {server} --db-name=prod"
        f" && {program} dump {server} --db-name=prod"
        f" --prepared-sens-dict-file={folder}/rules.py --output-dir={folder}/dump --clear-output-dir"
        f" && {program} restore {server} --db-name=dev --input-dir={folder}/dump"
    )


def create_many(url: str, folder: Path, tables: list[str], rows: int) -> None:
    """Each table has the same `rows` customers, a primary key and two more indexes."""
    file = folder / "rows.csv"
    duckdb.execute(f"set enable_progress_bar = false; copy ({table_query(rows)}) to '{file}'")
    psql(f"{url}/postgres", "create database many")
    steps = ["begin", TABLE, f"\\copy user_info from '{file}' (format csv, header, freeze)", *INDEXES, "commit"]
    psql(f"{url}/many", *(step.replace("user_info", table) for table in tables for step in steps), "analyze")
    file.unlink()


def binary_copy(url: str) -> str:
    """A shell command for the least that a copy of the one table can do."""
    return (
        f"psql -Xqc 'copy user_info to stdout (format binary)' {url}/prod | psql -Xq1 -c '{TABLE}' {url}/dev"
        f" -c 'copy user_info from stdin (format binary, freeze)' -c '{KEY}'"
    )


def binary_copies(url: str, folder: Path, tables: list[str]) -> str:
    """The same for many: each core has a reader and a writer, which know the structure and wait for no commit."""
    commands = []
    for core in range(CORES):
        reads, writes = [], ["set synchronous_commit = off;"]
        for table in tables[core::CORES]:
            os.mkfifo(pipe := folder / f"{table}.pipe")
            reads.append(f"\\copy {table} to '{pipe}' (format binary)")
            create, *indexes = (f"{step};".replace("user_info", table) for step in [TABLE, *INDEXES])
            writes += ["begin;", create, f"\\copy {table} from '{pipe}' (format binary, freeze)", *indexes, "commit;"]
        for database, lines in [("many", reads), ("dev", writes)]:
            (script := folder / f"{database}{core}.sql").write_text("\n".join(lines))
            commands.append(f"psql -Xq -f {script} {url}/{database} &")
    return f"{{ {' '.join(commands)} wait; }}"


def compare(url: str, folder: Path, tables: list[str], options: argparse.Namespace) -> None:
    is_one, rows = len(tables) == 1, options.rows // len(tables) * len(tables)
    source, policy = f"{url}/{'prod' if is_one else 'many'}", folder / "bokashi.yml"
    lines = POLICY.read_text().split("loads:")[0].splitlines(keepends=True)
    policy.write_text("".join(dict.fromkeys(line.replace("user_info", table) for line in lines for table in tables)))

    def fresh(command: list[str | Path]) -> Measurement:
        """Each contender creates the destination, and pays for nothing that another left."""
        psql(f"{url}/postgres", "drop database if exists dev", "checkpoint")
        os.sync()
        result = run(command)
        indexes = "select count(*) from pg_indexes where tablename like 'user_info%'"
        found, *counts = psql(f"{url}/dev", indexes, *(f"select count(*) from {table}" for table in tables)).split()
        if sum(map(int, counts)) != rows or [found] != psql(source, indexes).split():
            raise SystemExit("rows or indexes are missing")
        return result

    def unmasked(command: str) -> Measurement:
        return fresh(["bash", "-o", "pipefail", "-c", f"psql -Xqc 'create database dev' {url}/postgres && {command}"])

    peers = {
        "dump": f"pg_dump {source} | psql -Xq {url}/dev",
        "pgcopydb": f"pgcopydb clone --source {source} --target {url}/dev --dir {folder}/pgcopydb --restart"
        f" --table-jobs {CORES} --index-jobs {CORES}",
    }
    contenders = {
        "bokashi": partial(fresh, [BOKASHI, "copy", source, f"{url}/dev", "--policy", policy]),
        "binary COPY": partial(unmasked, binary_copy(url) if is_one else binary_copies(url, folder, tables)),
        **{name: partial(unmasked, command) for name, command in peers.items() if name in options.peers},
    }
    results = {"bokashi": contenders["bokashi"]()} if options.alone else race(contenders, options.runs)
    if is_one and "pg_anon" in options.peers and not options.alone:
        contenders["bokashi"]()
        expected = psql(f"{url}/dev", DIGEST)
        results["pg_anon, once"] = fresh(["bash", "-c", by_pg_anon(url, folder)])
        if psql(f"{url}/dev", DIGEST) != expected:
            raise SystemExit("bokashi and pg_anon wrote different rows")
    print(f"{rows:,} rows in {'one table' if is_one else f'{len(tables)} tables'}")
    for contender, result in results.items():
        bases = [name for name in ["binary COPY", "dump"] if name in results]
        ratios = ",".join(f" {result.seconds / results[name].seconds:5.2f}x {name}" for name in bases)
        print(f"  {contender:15} {result.seconds:6.2f} s {result.megabytes:6.0f} MB {ratios}", flush=True)


def main() -> None:
    parser = option_parser(__doc__, parts=["one", "many"])
    parser.add_argument("--tables", type=int, default=200, help="how many share the rows in the part `many`")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="besides binary COPY")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, server(Path(name)) as url:
        print(f"PostgreSQL {psql(f'{url}/postgres', 'show server_version').split()[0]}, {CORES} cores")
        if "one" in options.parts:
            create_prod(url, Path(name), options.rows)
            compare(url, Path(name), ["user_info"], options)
        if "many" in options.parts:
            tables = [f"user_info_{number}" for number in range(options.tables)]
            create_many(url, Path(name), tables, options.rows // len(tables))
            compare(url, Path(name), tables, options)


if __name__ == "__main__":
    main()
