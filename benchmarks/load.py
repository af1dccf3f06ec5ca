"""Times `load` beside a hand-written `\\copy` and upsert in psql."""

import os
import tempfile
from functools import partial
from pathlib import Path

import duckdb
from common import BOKASHI, POLICY, Measurement, parse_options, race, run, table_query
from postgres import DIGEST, TABLE, psql, server

# What the table holds of the file beforehand. Of the rows that are there, every second differs.
CASES = {"Empty table": "false", "Half there, a quarter changed": "id % 2 = 0", "All there, none changed": "true"}


def by_hand(url: str, file: Path) -> list[str | Path]:
    names = file.open().readline().strip().split(",")[1:]
    old, new = (", ".join(f"{side}.{name}" for name in names) for side in ["t", "excluded"])
    statements = [
        "create temporary table staged (like user_info)",
        f"\\copy staged from '{file}' (format csv, header)",
        f"insert into user_info as t select * from staged on conflict (id) do update"
        f" set ({', '.join(names)}) = ({new}) where ({old}) is distinct from ({new})",
    ]
    return ["psql", "-Xq1", "-v", "ON_ERROR_STOP=1", *(f"--command={it}" for it in statements), url]


def main() -> None:
    options = parse_options(__doc__, rows=1_000_000)
    with tempfile.TemporaryDirectory() as name, server(Path(name)) as base:
        file, url = Path(name) / "rows.csv", f"{base}/postgres"
        duckdb.execute(f"set enable_progress_bar = false; copy ({table_query(options.rows)}) to '{file}'")
        psql(
            url, TABLE, f"\\copy user_info from '{file}' (format csv, header)", "create table wanted as table user_info"
        )
        expected = psql(url, DIGEST)

        def fresh(case: str, command: list[str | Path]) -> Measurement:
            psql(url, "drop table user_info", f"create table user_info as select * from wanted where {CASES[case]}")
            if case.startswith("Half"):
                psql(url, "update user_info set points = -1 where id % 4 = 0")
            psql(url, "alter table user_info add primary key (id)", "vacuum analyze user_info", "checkpoint")
            os.sync()
            result = run(command)
            if psql(url, DIGEST) != expected:
                raise SystemExit("the table differs from the file")
            return result

        commands: dict[str, list[str | Path]] = {
            "bokashi": [BOKASHI, "load", "users", url, file, "--policy", POLICY],
            "psql": by_hand(url, file),
        }
        print(
            f"PostgreSQL {psql(url, 'show server_version').split()[0]}, {os.cpu_count()} cores, {options.rows:,} rows"
        )
        for case in CASES:
            contenders = {contender: partial(fresh, case, command) for contender, command in commands.items()}
            if options.alone:
                print(f"  {case}: {contenders['bokashi']().megabytes:.0f} MB")
                continue
            own, peer = race(contenders, options.runs).values()
            ratio = own.seconds / peer.seconds
            print(f"  {case}: {own.seconds:.2f} s, {own.megabytes:.0f} MB; psql {peer.seconds:.2f} s; {ratio:.2f}x")


if __name__ == "__main__":
    main()
