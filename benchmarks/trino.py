"""Times a masked copy within Trino beside CREATE TABLE AS, unmasked and masked by hand, on a cluster of two nodes."""

import importlib
import json
import statistics
import sys
import tempfile
import time
import urllib.request
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
from common import BOKASHI, KEY, POLICY, Measurement, masks, option_parser, race, run, table_query

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
trino_cluster = importlib.import_module("trino_cluster")

WARMING_ROWS = 200_000
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}


def processor_seconds(cluster: Any) -> dict[str, float]:
    """By query, from Trino's own statistics."""
    request = urllib.request.Request(f"http://127.0.0.1:{cluster.port}/v1/query", headers={"X-Trino-User": "tester"})
    with urllib.request.urlopen(request) as response:
        times = {query["queryId"]: query["queryStats"]["totalCpuTime"] for query in json.load(response)}
    units = {query: text.lstrip("0123456789.") for query, text in times.items()}
    return {query: float(text.removesuffix(units[query])) * SECONDS[units[query]] for query, text in times.items()}


def create_source(cluster: Any, folder: Path, rows: int) -> tuple[Any, list[str]]:
    """Gives its schema, and the names of its columns."""
    data = Path(tempfile.mkdtemp(dir=folder))
    query = f"select * replace (created_at::timestamp_ms as created_at) from ({table_query(rows)})"
    duckdb.execute(f"copy ({query}) to '{data}' (format parquet, per_thread_output, parquet_version v1)")
    types = {name: kind.removesuffix("_MS") for name, kind, *_ in duckdb.execute(f"describe {query}").fetchall()}
    create = (
        f"create table user_info ({', '.join(map(' '.join, types.items()))})"
        f" with (format = 'parquet', external_location = '{data.as_uri()}')"
    )
    return cluster.create(create, catalog="hive"), list(types)


def masked_by_hand(columns: list[str]) -> str:
    """The select list, with the key as a literal. Trino has no `left`."""
    masked = {name: sql.replace(f"left({name},", f"substr({name}, 1,") for name, sql in masks("").items()}
    for name in ["mail", "my_number"]:
        masked[name] = f"lower(to_hex(substr(sha256(to_utf8('{KEY}' || {name})), 1, 16)))"
    return ", ".join(f"{masked.get(name, name)} as {name}" for name in columns)


def compare(cluster: Any, policy: Path, rows: int, runs: int) -> list[str]:
    source, columns = create_source(cluster, policy.parent, rows)
    selects = {"unmasked": "*", "masked by hand": masked_by_hand(columns)}
    used: dict[str, list[float]] = {name: [] for name in [*selects, "bokashi"]}

    def into_iceberg(name: str) -> Measurement:
        destination, earlier = cluster.create(catalog="lake"), processor_seconds(cluster)
        started = time.perf_counter()
        if name in selects:
            destination.rows(f"create table user_info as select {selects[name]} from {source.sql}.user_info")
            result = Measurement(time.perf_counter() - started, 0)
        else:
            result = run([BOKASHI, "copy", str(source), str(destination), "--policy", policy])
        used[name].append(sum(it for query, it in processor_seconds(cluster).items() if query not in earlier))
        if destination.rows("select count(*) from user_info") != [[rows]]:
            raise SystemExit("rows are missing")
        destination.rows("drop table user_info")
        return result

    results = race({name: partial(into_iceberg, name) for name in used}, runs, is_warm=True)
    unmasked, by_hand = (results[name].seconds for name in selects)
    return [
        f"  {name:15} {it.seconds:6.1f} s {it.megabytes:3.0f} MB, queries' CPU {statistics.median(used[name]):6.1f} s,"
        f" {it.seconds / unmasked:.2f}x unmasked, {it.seconds / by_hand:.2f}x by hand"
        for name, it in results.items()
    ]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--warm", type=int, default=3, help=f"rounds of {WARMING_ROWS:,} rows, for the JVM's compiler")
    options = parser.parse_args()
    duckdb.execute("set enable_progress_bar = false")
    with tempfile.TemporaryDirectory() as name, trino_cluster.running(Path(name), "-Xmx6g") as arguments:
        cluster, policy = trino_cluster.Cluster(*arguments), Path(name) / "bokashi.yml"
        policy.write_text(f"{POLICY.read_text()}key_table: pg.bokashi.key\n")
        run([BOKASHI, "key", "init", str(cluster.postgres), "--policy", policy])
        if options.warm:
            compare(cluster, policy, WARMING_ROWS, options.warm)
        print(f"{options.rows:,} rows", *compare(cluster, policy, options.rows, options.runs), sep="\n")


if __name__ == "__main__":
    main()
