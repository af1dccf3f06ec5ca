"""Times a second copy of 50 tables, of which one has changed, beside the first copy."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
import duckdb
from common import BOKASHI, PEPPER, POLICY, Measurement, parse_options, race, run, table_query

NAMES = [f"t{number:02}" for number in range(50)]
USER, SECRET, BUCKET = "benchmark", "the secret of the benchmark", "lake"


class Disk:
    def __init__(self, folder: Path) -> None:
        self.root = str(folder)

    def put(self, name: str, file: Path) -> None:
        Path(self.root, name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, Path(self.root, name))

    def get(self, name: str) -> bytes:
        return Path(self.root, name).read_bytes()


class Bucket:
    def __init__(self, client: Any) -> None:
        self.root, self.client = f"s3://{BUCKET}", client
        client.create_bucket(Bucket=BUCKET)

    def put(self, name: str, file: Path) -> None:
        self.client.put_object(Bucket=BUCKET, Key=name, Body=file.read_bytes())

    def get(self, name: str) -> bytes:
        return bytes(self.client.get_object(Bucket=BUCKET, Key=name)["Body"].read())


def is_ready(endpoint: str) -> bool:
    with contextlib.suppress(OSError):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"{endpoint}/minio/health/cluster").close()
        return True
    return False


@contextlib.contextmanager
def minio(folder: Path) -> Iterator[Bucket]:
    """Also points bokashi at it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {f"MINIO_{it}": "off" for it in ["UPDATE", "BROWSER", "CALLHOME_ENABLE"]}
    settings |= {"HOME": str(folder), "MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": SECRET}
    command = [os.environ["MINIO"], "server", "--quiet", "--address", address, str(folder / "store")]
    endpoint = f"http://{address}"
    with subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(endpoint):
                if server.poll() is not None:
                    raise SystemExit("MinIO did not start")
                time.sleep(0.05)
            for name in [it for it in os.environ if it.startswith("AWS_")]:
                del os.environ[name]
            os.environ.update(AWS_ACCESS_KEY_ID=USER, AWS_SECRET_ACCESS_KEY=SECRET, AWS_ENDPOINT_URL=endpoint)
            os.environ.update(AWS_EC2_METADATA_DISABLED="true")
            keys = {"aws_access_key_id": USER, "aws_secret_access_key": SECRET}
            yield Bucket(boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", **keys))
        finally:
            server.kill()


def write_policy(folder: Path) -> Path:
    """The usual one, with its table's rules for each of these."""
    lines = POLICY.read_text().split("loads:")[0].splitlines(keepends=True)
    each = (line.replace("user_info", name) for line in lines for name in (NAMES if "user_info" in line else [""]))
    (folder / "bokashi.yml").write_text("".join(each))
    return folder / "bokashi.yml"


def write_tables(folder: Path, rows: int) -> None:
    """One more is what the first table changes to."""
    each = rows // len(NAMES)
    duckdb.execute(f"set enable_progress_bar = false; create table people as {table_query(rows + each)}")
    for number, name in enumerate([*NAMES, "changed"]):
        for extension in ("csv", "parquet"):
            rows_of_table = f"from people where id >= {number * each} and id < {(number + 1) * each}"
            duckdb.execute(f"copy ({rows_of_table}) to '{folder / name}.{extension}'")
    duckdb.execute("drop table people")


def compare(label: str, place: Disk | Bucket, folder: Path, extension: str, runs: int) -> None:
    source, changing = f"{place.root}/{extension}", f"{extension}/{NAMES[0]}.{extension}"
    for name in NAMES:
        place.put(f"{extension}/{name}.{extension}", folder / f"{name}.{extension}")
    policy, copies = write_policy(folder), [""]

    def command() -> list[str | Path]:
        return [BOKASHI, "copy", source, f"{place.root}/{copies[-1]}", "--replace", "--policy", policy]

    def copy(first_table: str) -> Measurement:
        place.put(changing, folder / f"{first_table}.{extension}")
        os.sync()
        return run(command())

    def first() -> Measurement:
        copies.append(f"{extension}-copy{len(copies)}")
        return copy(NAMES[0])

    results = race({"first copy": first, "one changed": lambda: copy("changed")}, runs)
    place.put(changing, folder / f"{NAMES[0]}.{extension}")
    last_two = [f"{it}/{NAMES[0]}.{extension}" for it in copies[-2:]]
    environment = {**os.environ, "BOKASHI_PEPPER": PEPPER}
    report = json.loads(subprocess.run([*command(), "--json"], env=environment, capture_output=True, check=True).stdout)
    if [it["table"] for it in report["tables"] if it["unchanged"]] != NAMES[1:] or len(
        set(map(place.get, last_two))
    ) < 2:
        raise SystemExit("the refresh did not write just the changed table")
    megabytes = sum((folder / f"{name}.{extension}").stat().st_size for name in NAMES) / 1e6
    print(f"\n{label}: {len(NAMES)} tables, {megabytes:.0f} MB")
    for name, result in results.items():
        print(f"  {name:12} {result.seconds:6.2f} s {result.megabytes:6.0f} MB")
    share = results["one changed"].seconds / results["first copy"].seconds
    print(f"  the refresh takes {share:.2f} of the first copy's time")


def main() -> None:
    options = parse_options(__doc__, rows=1_500_000)
    print(f"{options.rows:,} rows, {os.cpu_count()} cores, median of {options.runs}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_tables(folder, options.rows)
        for label, extension in [("CSV on the disk", "csv"), ("Parquet on the disk", "parquet")]:
            compare(label, Disk(folder / "disk"), folder, extension, options.runs)
            shutil.rmtree(folder / "disk")
        with minio(folder) as bucket:
            compare("Parquet from S3 to S3, on MinIO", bucket, folder, "parquet", options.runs)


if __name__ == "__main__":
    main()
