"""Times a masked copy of a PostgreSQL database beside an unmasked `pg_dump | psql` and binary COPY."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
from common import BOKASHI, POLICY, Measurement, parse_options, race, run, table_query

TABLE = """create table user_info (
    id bigint, name text, name_kana text, age integer, mail text, birth_day date, gender text, blood_type text,
    phone text, postal_code text, address text, company text, my_number text, points integer, created_at timestamp)"""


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
    psql(f"{url}/prod", "begin", TABLE, load, "alter table user_info add primary key (id)", "commit", "analyze")
    file.unlink()


def main() -> None:
    options = parse_options(__doc__)
    with tempfile.TemporaryDirectory() as name, server(Path(name)) as url:
        create_prod(url, Path(name), options.rows)

        def fresh(command: list[str | Path]) -> Measurement:
            """Each contender creates the destination, and pays for nothing that another left."""
            psql(f"{url}/postgres", "drop database if exists dev", "checkpoint")
            os.sync()
            result = run(command)
            if int(psql(f"{url}/dev", "select count(*) from user_info")) != options.rows:
                raise SystemExit("rows are missing")
            return result

        pipe = f"psql -Xqc 'create database dev' {url}/postgres && pg_dump {url}/prod | psql -Xq {url}/dev"
        binary = (
            f"psql -Xqc 'create database dev' {url}/postgres"
            f" && psql -Xqc 'copy user_info to stdout (format binary)' {url}/prod | psql -Xq1 -c '{TABLE}' {url}/dev"
            " -c 'copy user_info from stdin (format binary, freeze)' -c 'alter table user_info add primary key (id)'"
        )
        contenders = {
            "bokashi": lambda: fresh([BOKASHI, "copy", f"{url}/prod", f"{url}/dev", "--policy", POLICY]),
            "pg_dump | psql": lambda: fresh(["bash", "-o", "pipefail", "-c", pipe]),
            "binary COPY": lambda: fresh(["bash", "-o", "pipefail", "-c", binary]),
        }
        results = {"bokashi": contenders["bokashi"]()} if options.alone else race(contenders, options.runs)
        version = psql(f"{url}/postgres", "show server_version").split()[0]
        print(f"PostgreSQL {version}, {os.cpu_count()} cores, {options.rows:,} rows")
        for contender, result in results.items():
            print(f"  {contender:15} {result.seconds:6.2f} s {result.megabytes:6.0f} MB")
        if not options.alone:
            print(
                f"  bokashi takes {results['bokashi'].seconds / results['pg_dump | psql'].seconds:.2f}x the dump's time"
            )


if __name__ == "__main__":
    main()
