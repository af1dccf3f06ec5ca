"""Times a masked copy within Trino beside an unmasked CREATE TABLE AS, on the tests' cluster of two nodes."""

import importlib
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from common import BOKASHI, POLICY, Measurement, parse_options, race, run, table_query

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
trino_cluster = importlib.import_module("trino_cluster")


def compare(folder: Path, arguments: list[object], rows: int, runs: int) -> None:
    cluster, data, policy = trino_cluster.Cluster(*arguments), folder / f"rows_{rows}", folder / "bokashi.yml"
    policy.write_text(f"{POLICY.read_text()}key_table: pg.bokashi.key\n")
    run([BOKASHI, "key", "init", str(cluster.postgres), "--policy", policy])
    query = f"select * replace (created_at::timestamp_ms as created_at) from ({table_query(rows)})"
    duckdb.execute(f"copy ({query}) to '{data}' (format parquet, per_thread_output, parquet_version v1)")
    types = {name: kind.removesuffix("_MS") for name, kind, *_ in duckdb.execute(f"describe {query}").fetchall()}
    source = cluster.create(
        f"create table user_info ({', '.join(map(' '.join, types.items()))})"
        f" with (format = 'parquet', external_location = '{data.as_uri()}')",
        catalog="hive",
    )

    def into_iceberg(is_masked: bool) -> Measurement:
        destination, started = cluster.create(catalog="lake"), time.perf_counter()
        if is_masked:
            result = run([BOKASHI, "copy", str(source), str(destination), "--policy", policy])
        else:
            destination.rows(f"create table user_info as select * from {source.sql}.user_info")
            result = Measurement(time.perf_counter() - started, 0)
        if destination.rows("select count(*) from user_info") != [[rows]]:
            raise SystemExit("rows are missing")
        destination.rows("drop table user_info")
        return result

    own, peer = race({"bokashi": lambda: into_iceberg(True), "plain": lambda: into_iceberg(False)}, runs).values()
    times = f"bokashi {own.seconds:.1f} s, {own.megabytes:.0f} MB; CREATE TABLE AS {peer.seconds:.1f} s"
    print(f"{rows:,} rows: {times}; {own.seconds / peer.seconds:.2f}x", flush=True)


def main() -> None:
    options = parse_options(__doc__, rows=20_000_000)
    duckdb.execute("set enable_progress_bar = false")
    with tempfile.TemporaryDirectory() as name, trino_cluster.running(Path(name), "-Xmx6g") as arguments:
        for rows in [options.rows // 10, options.rows]:
            compare(Path(name), arguments, rows, options.runs)


if __name__ == "__main__":
    main()
