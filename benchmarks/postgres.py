"""Times a masked copy of a PostgreSQL database beside an unmasked `pg_dump | psql`, binary COPY, and pg_anon."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
from common import BOKASHI, POLICY, Measurement, masks, parse_options, race, run, table_query

TABLE = """create table user_info (
    id bigint, name text, name_kana text, age integer, mail text, birth_day date, gender text, blood_type text,
    phone text, postal_code text, address text, company text, my_number text, points integer, created_at timestamp)"""
DIGEST = "select count(*), sum(hashtext(t::text)) from user_info as t"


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
        if not options.alone:
            contenders["bokashi"]()
            expected = psql(f"{url}/dev", DIGEST)
            results["pg_anon, once"] = fresh(["bash", "-c", by_pg_anon(url, Path(name))])
            if psql(f"{url}/dev", DIGEST) != expected:
                raise SystemExit("bokashi and pg_anon wrote different rows")
        version = psql(f"{url}/postgres", "show server_version").split()[0]
        print(f"PostgreSQL {version}, {os.cpu_count()} cores, {options.rows:,} rows")
        for contender, result in results.items():
            ratio = "" if options.alone else f"{result.seconds / results['pg_dump | psql'].seconds:6.2f}x the dump"
            print(f"  {contender:15} {result.seconds:6.2f} s {result.megabytes:6.0f} MB {ratio}")


if __name__ == "__main__":
    main()
