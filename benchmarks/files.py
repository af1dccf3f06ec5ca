"""Times a masked copy of a CSV, a JSON Lines and a Parquet file beside DuckDB and Polars doing the same masks.

The peers leave their output in the page cache. So bokashi is timed twice: under eatmydata, which makes it do the same,
and as it really runs, forcing the output to disk.
"""

import argparse
import functools
import json
import os
import sys
import tempfile
from pathlib import Path

import duckdb
import yaml
from common import BOKASHI, KEY, POLICY, fresh, masked_query, race, table_query

# Prints nothing, and is timed from outside like the others.
DUCKDB = "import duckdb, sys; duckdb.connect(config={'autoinstall_known_extensions': False}).execute(sys.argv[1])"
FORMATS = ["csv", "jsonl", "parquet"]


def reader(path: Path) -> str:
    if path.suffix == ".jsonl":
        return f"read_ndjson('{path}')"
    # Reading CSV as text spares DuckDB the parsing of types, and keeps leading zeros.
    return f"read_parquet('{path}')" if path.suffix == ".parquet" else f"read_csv('{path}', all_varchar = true)"


def fingerprint(path: Path) -> object:
    return duckdb.execute(f"select count(*), sum(hash(t)) from {reader(path)} as t").fetchone()


def policy_without_watch(folder: Path) -> Path:
    """A column whose mask is `keep` is copied like a clear one, but is not watched."""
    policy = yaml.safe_load(POLICY.read_text())
    policy["tags"]["kept"] = {"default": "keep"}
    policy["columns"]["user_info"] |= dict.fromkeys(policy.pop("clear")["user_info"], "kept")
    (folder / "unwatched.yml").write_text(json.dumps(policy))
    return folder / "unwatched.yml"


def compare(source: Path, runs: int) -> None:
    ours, duck, bear, other = (source.with_stem(name) for name in ("ours", "duck", "bear", "other"))
    polars: list[str | Path] = [os.environ["POLARS_PYTHON"], Path(__file__).with_name("polars_peer.py")]
    unwatched = policy_without_watch(source.parent)
    commands: dict[str, tuple[Path, list[str | Path]]] = {
        "DuckDB": (duck, [sys.executable, "-c", DUCKDB, f"copy ({masked_query(reader(source))}) to '{duck}'"]),
        "Polars": (bear, [*polars, source, bear, KEY]),
        "bokashi": (ours, ["eatmydata", BOKASHI, "copy", source, ours, "--policy", POLICY]),
        "bokashi, no watch": (other, ["eatmydata", BOKASHI, "copy", source, other, "--policy", unwatched]),
        "cp": (other, ["cp", source, other]),
        "bokashi, to disk": (other, [BOKASHI, "copy", source, other, "--policy", POLICY]),
        "cp, to disk": (other, ["sh", "-c", 'cp "$0" "$1" && sync --data "$1"', source, other]),
    }
    results = race({name: functools.partial(fresh, *command) for name, command in commands.items()}, runs)
    if len({fingerprint(output) for output in (ours, duck, bear)}) > 1:
        raise SystemExit("bokashi and a peer wrote different rows")
    print(f"\n{source.name}, {source.stat().st_size / 1e6:.0f} MB; all three wrote the same rows")
    for name, result in results.items():
        speed = results["DuckDB"].seconds / result.seconds
        print(f"  {name:18} {result.seconds:6.3f} s {result.megabytes:6.0f} MB {speed:5.1f}x DuckDB")


def alone(source: Path) -> None:
    ours = source.with_stem("ours")
    result = fresh(ours, [BOKASHI, "copy", source, ours, "--policy", POLICY])
    print(f"{source.name}, one run: {result.seconds:.2f} s, {result.megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--alone", action="store_true", help="run only bokashi, once, to see its memory")
    options = parser.parse_args()
    duckdb.execute("set enable_progress_bar = false")
    print(f"{options.rows:,} rows, DuckDB {duckdb.__version__}, {os.cpu_count()} cores, median of {options.runs}")
    for extension in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, f"user_info.{extension}")
            duckdb.execute(f"copy ({table_query(options.rows)}) to '{source}'")
            if options.alone:
                alone(source)
            else:
                compare(source, options.runs)


if __name__ == "__main__":
    main()
