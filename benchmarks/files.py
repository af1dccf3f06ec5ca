"""Times a masked copy of a CSV, a JSON Lines and a Parquet file beside DuckDB doing the same masks in SQL."""

import os
import sys
import tempfile
from pathlib import Path

import duckdb
from common import BOKASHI, POLICY, Measurement, masked_query, parse_options, race, run, table_query

# Prints nothing, and is timed from outside like the others.
DUCKDB = "import duckdb, sys; duckdb.connect(config={'autoinstall_known_extensions': False}).execute(sys.argv[1])"


def reader(path: Path) -> str:
    if path.suffix == ".jsonl":
        return f"read_ndjson('{path}')"
    # Reading CSV as text spares DuckDB the parsing of types, and keeps leading zeros.
    return f"read_csv('{path}', all_varchar = true)" if path.suffix == ".csv" else f"read_parquet('{path}')"


def fingerprint(path: Path) -> object:
    return duckdb.execute(f"select count(*), sum(hash(t)) from {reader(path)} as t").fetchone()


def fresh(output: Path, command: list[str | Path]) -> Measurement:
    """No run pays for removing, or for flushing, what another wrote."""
    output.unlink(missing_ok=True)
    os.sync()
    return run(command)


def compare(folder: Path, extension: str, rows: int, runs: int) -> None:
    source, ours, theirs, plain = (folder / f"{name}.{extension}" for name in ("user_info", "ours", "theirs", "plain"))
    duckdb.execute(f"copy ({table_query(rows)}) to '{source}'")
    statement = f"copy ({masked_query(reader(source))}) to '{theirs}'"
    results = race(
        {
            "bokashi": lambda: fresh(ours, [BOKASHI, "copy", source, ours, "--policy", POLICY]),
            "DuckDB": lambda: fresh(theirs, [sys.executable, "-c", DUCKDB, statement]),
            "cp": lambda: fresh(plain, ["cp", source, plain]),
        },
        runs,
    )
    if fingerprint(ours) != fingerprint(theirs):
        raise SystemExit("bokashi and DuckDB wrote different rows")
    print(f"\n{extension}: {rows:,} rows, {source.stat().st_size / 1e6:.0f} MB; both wrote the same rows")
    for name, result in results.items():
        print(f"  {name:8} {result.seconds:6.2f} s {result.megabytes:6.0f} MB")
    print(f"  bokashi is {results['DuckDB'].seconds / results['bokashi'].seconds:.1f}x as fast as DuckDB")


def alone(folder: Path, extension: str, rows: int) -> None:
    source, ours = folder / f"user_info.{extension}", folder / f"ours.{extension}"
    duckdb.execute(f"copy ({table_query(rows)}) to '{source}'")
    result = fresh(ours, [BOKASHI, "copy", source, ours, "--policy", POLICY])
    print(f"{extension}: {rows:,} rows, one run: {result.seconds:.2f} s, {result.megabytes:.0f} MB")


def main() -> None:
    options = parse_options(__doc__)
    duckdb.execute("set enable_progress_bar = false")
    print(f"DuckDB {duckdb.__version__}, {os.cpu_count()} cores, median of {options.runs}")
    for extension in ("csv", "jsonl", "parquet"):
        with tempfile.TemporaryDirectory() as folder:
            if options.alone:
                alone(Path(folder), extension, options.rows)
            else:
                compare(Path(folder), extension, options.rows, options.runs)


if __name__ == "__main__":
    main()
