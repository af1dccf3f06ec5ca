"""Times the copies that people make most: with `init`'s policy, with `scramble`, gzipped, and of many small tables.

Each is compared with the plain copy of benchmarks/files.py, and includes forcing the output to disk.
"""

import functools
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import yaml
from common import BOKASHI, POLICY, fresh, masked_query, parse_options, race, run, table_query
from files import DUCKDB, reader

TABLES = 500


def saved(path: Path, policy: dict[str, Any]) -> Path:
    path.write_text(json.dumps(policy))
    return path


def compare(folder: Path, rows: int, runs: int) -> None:
    plain, packed, many = folder / "user_info.csv", folder / "user_info.csv.gz", folder / "many"
    many.mkdir()
    for source in (plain, packed):
        duckdb.execute(f"copy ({table_query(rows)}) to '{source}'")
    header, *lines = plain.read_text().splitlines(keepends=True)
    for table in range(TABLES):
        (many / f"t{table}.csv").write_text(header + "".join(lines[table::TABLES]))

    run([BOKASHI, "init", plain, "--policy", folder / "init.yml"])
    policy = yaml.safe_load(POLICY.read_text())
    scrambled = saved(folder / "scramble.yml", policy | {"tags": policy["tags"] | {"digest": {"default": "scramble"}}})
    rules = {key: {f"t{it}": policy[key]["user_info"] for it in range(TABLES)} for key in ("columns", "clear")}
    for_all = saved(folder / "many.yml", policy | rules | {"loads": {}})

    def copy(source: Path, name: str, policy: Path) -> tuple[Path, list[str | Path]]:
        return folder / name, [BOKASHI, "copy", source, folder / name, "--policy", policy]

    duck = folder / "duck.csv.gz"
    commands: dict[str, tuple[Path, list[str | Path]]] = {
        "the benchmark's masks": copy(plain, "out.csv", POLICY),
        "the policy of init": copy(plain, "out.csv", folder / "init.yml"),
        "scramble in place of hash": copy(plain, "out.csv", scrambled),
        f"in {TABLES} tables": copy(many, "out", for_all),
        "gzip in and out": copy(packed, "out.csv.gz", POLICY),
        "gzip, by DuckDB": (duck, [sys.executable, "-c", DUCKDB, f"copy ({masked_query(reader(packed))}) to '{duck}'"]),
    }
    results = race({name: functools.partial(fresh, *command) for name, command in commands.items()}, runs)
    print(f"{rows:,} rows of CSV, {plain.stat().st_size / 1e6:.0f} MB, median of {runs}")
    for name, result in results.items():
        ratio = result.seconds / results["the benchmark's masks"].seconds
        print(f"  {name:26} {result.seconds:6.2f} s {result.megabytes:6.0f} MB {ratio:5.1f}x")


def main() -> None:
    options = parse_options(__doc__, rows=500_000)
    duckdb.execute("set enable_progress_bar = false")
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), options.rows, options.runs)


if __name__ == "__main__":
    main()
