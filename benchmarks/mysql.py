"""Times a masked copy of a MariaDB database beside an unmasked `mysqldump | mysql`."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
from common import BOKASHI, KEY, POLICY, Measurement, parse_options, race, run, table_query

TABLE = """create table user_info (
    id bigint auto_increment primary key, name varchar(64), name_kana varchar(64), age integer, mail varchar(255),
    birth_day date, gender varchar(8), blood_type varchar(8), phone varchar(32), postal_code varchar(16),
    address varchar(255), company varchar(255), my_number varchar(32), points integer, created_at datetime)"""
INDEXES = "alter table user_info add unique (mail), add index (created_at)"


def client(port: int, program: str = "mariadb") -> list[str]:
    return [program, "--no-defaults", "--host=127.0.0.1", f"--port={port}", "--user=root"]


def sql(port: int, statements: str) -> str:
    command = [*client(port), "--local-infile", "--skip-column-names", f"--execute={statements}"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@contextlib.contextmanager
def server(folder: Path) -> Iterator[int]:
    """A server with default settings, fsync included. Gives its port."""
    options = ["--no-defaults", f"--datadir={folder}/data", *["--user=root"] * (os.geteuid() == 0)]
    install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal", "--skip-test-db"]
    subprocess.run(install, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options += [f"--socket={folder}/socket", f"--port={port}", "--bind-address=127.0.0.1"]
    with subprocess.Popen(
        [shutil.which("mariadbd") or "/usr/sbin/mariadbd", *options], stderr=subprocess.DEVNULL
    ) as it:
        try:
            while subprocess.run([*client(port), "--execute=do 1"], capture_output=True).returncode:
                if it.poll() is not None:
                    raise SystemExit("MariaDB did not start")
                time.sleep(0.1)
            yield port
        finally:
            it.kill()


def create_prod(port: int, folder: Path, rows: int) -> None:
    file = folder / "rows.csv"
    duckdb.execute(f"set enable_progress_bar = false; copy ({table_query(rows)}) to '{file}' (header false)")
    load = f"load data local infile '{file}' into table user_info character set utf8mb4 fields terminated by ','"
    sql(port, "create database prod character set utf8mb4")
    sql(port, f"use prod; set sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; {TABLE}; {load}; analyze table user_info")
    file.unlink()


def main() -> None:
    options = parse_options(__doc__)
    with tempfile.TemporaryDirectory() as name, server(Path(name)) as port:
        create_prod(port, Path(name), options.rows)
        url, restore = f"mysql://root@127.0.0.1:{port}", " ".join(client(port))

        def fresh(command: list[str | Path], mail: str) -> Measurement:
            """Each contender creates the destination, and pays for nothing that another left."""
            sql(port, "drop database if exists dev")
            os.sync()
            result = run(command)
            digest = "select count(*), sum(crc32(concat(id, name_kana, created_at, {}))) from {}.user_info"
            if sql(port, digest.format("mail", "dev")) != sql(port, digest.format(mail, "prod")):
                raise SystemExit("the rows differ")
            return result

        dump = " ".join([*client(port, "mariadb-dump"), "--single-transaction", "prod"])
        pipe = f"{restore} -e 'create database dev' && {dump} | {restore} dev"
        copy: list[str | Path] = [BOKASHI, "copy", f"{url}/prod", f"{url}/dev", "--policy", POLICY]
        contenders = {
            "bokashi": lambda: fresh(copy, f"left(sha2(concat('{KEY}', mail), 256), 32)"),
            "mysqldump | mysql": lambda: fresh(["bash", "-o", "pipefail", "-c", pipe], "mail"),
        }
        print(f"{sql(port, 'select version()')}, {os.cpu_count()} cores, {options.rows:,} rows")
        for title, change in [("a primary key alone", "do 1"), ("with two more indexes", INDEXES)]:
            sql(port, f"use prod; {change}")
            results = {"bokashi": contenders["bokashi"]()} if options.alone else race(contenders, options.runs)
            print(title)
            for contender, it in results.items():
                ratio = "" if options.alone else f"{it.seconds / results['mysqldump | mysql'].seconds:6.2f}x the dump"
                print(f"  {contender:18} {it.seconds:6.2f} s {it.megabytes:6.0f} MB {ratio}")


if __name__ == "__main__":
    main()
