"""What ten times the files, rules, columns or cell size costs. Each ratio should be about 10, or less."""

import argparse
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from common import BOKASHI, Measurement, fresh, race

TAGS = {"mail": {"weak": "email", "strong": "hash"}}
ROLES = {"analyst": {"tier": "strong", "read": ["*"]}}
JSON_BYTES = 600


def write(folder: Path, files: dict[str, str], **policy: object) -> None:
    (folder / "in").mkdir()
    for name, text in files.items():
        (folder / "in" / name).write_text(text)
    (folder / "bokashi.yml").write_text(json.dumps({"version": 1, "tags": TAGS, "roles": ROLES, **policy}, indent=1))


def tables(folder: Path, names: list[str], patterns: list[str], tagged: str = "mail") -> None:
    files = {f"{name}.csv": "id,mail\n1,a@example.com\n" for name in names}
    write(folder, files, columns=dict.fromkeys(patterns, {tagged: "mail"}), clear=dict.fromkeys(patterns, ["id"]))


def numbered(form: str, count: int) -> list[str]:
    return [form.format(number) for number in range(count)]


def columns(folder: Path, count: int, written: str = "c{}") -> None:
    text = f"{','.join(numbered('c{}', count))}\n{','.join(['a@example.com'] * count)}\n"
    write(folder, {"t.csv": text}, columns={"t": dict.fromkeys(numbered(written, count), "mail")})


def unknown_tags(folder: Path, count: int) -> None:
    rules = dict(zip(numbered("c{}", count), numbered("kind_{}", count), strict=True))
    write(folder, {}, tags=dict.fromkeys(numbered("tag_{}", count), "hash"), columns={"t": rules})


def document(folder: Path, text: str) -> None:
    cell = text.replace('"', '""')
    tags = {"doc": {"default": {"json": {"paths": {"$.mail": "hash"}}}}}
    write(folder, {"t.csv": f'doc\n"{cell}"\n'}, tags=tags, columns={"t": {"doc": "doc"}})


def json_array(folder: Path, count: int) -> None:
    document(folder, f"[{','.join('1' * (count * JSON_BYTES // 2))}]")


def json_object(folder: Path, count: int) -> None:
    document(folder, "{" + ",".join(numbered('"k{:07}":1', count * JSON_BYTES // 15)) + "}")


@dataclass
class Case:
    prepare: Callable[[Path, int], None]
    commands: list[str]
    status: int = 0


CASES = {
    "files with exact rules": Case(
        lambda folder, n: tables(folder, numbered("t{}", n), numbered("t{}", n)), ["check", "copy", "access"]
    ),
    "schemas with one table": Case(
        lambda folder, n: tables(folder, numbered("s{}.t", n), numbered("s{}.t", n)), ["check", "access"]
    ),
    "wildcard rules": Case(lambda folder, n: tables(folder, numbered("t{}_x", n), numbered("t{}_*", n)), ["check"]),
    "rules for absent tables": Case(
        lambda folder, n: tables(folder, numbered("t{}", n), numbered("t{}", n) + numbered("other{}", n)), ["check"]
    ),
    "exactly named columns": Case(columns, ["check", "copy", "access"]),
    "misspelt columns": Case(lambda folder, n: columns(folder, n, "d{}"), ["check"], status=1),
    "unknown tags": Case(unknown_tags, ["check"], status=1),
    "bytes of a JSON array": Case(json_array, ["copy"]),
    "bytes of a JSON object": Case(json_object, ["copy"]),
}


def measure(case: Case, size: int, runs: int) -> dict[str, Measurement]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        case.prepare(folder, size)
        places: dict[str, list[str | Path]] = {
            "check": [folder / "in"],
            "copy": [folder / "in", folder / "out"],
            "access": [],
        }

        def contender(command: str) -> Callable[[], Measurement]:
            arguments: list[str | Path] = [BOKASHI, command, *places[command], "--policy", folder / "bokashi.yml"]
            return lambda: fresh(folder / "out", arguments, case.status)

        return race({command: contender(command) for command in case.commands}, runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--size", type=int, default=1000, help=f"the smaller count; a cell has {JSON_BYTES} bytes for each"
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    options = parser.parse_args()
    print("| Ten times the | Command | Seconds | Ratio | MB | Ratio |\n|---|---|---|---|---|---|")
    for name, case in CASES.items():
        if options.only in name:
            smaller, larger = (measure(case, size, options.runs) for size in (options.size, 10 * options.size))
            for command in case.commands:
                small, large = smaller[command], larger[command]
                seconds = f"{small.seconds:.2f} to {large.seconds:.2f} | {large.seconds / small.seconds:.1f}"
                memory = f"{small.megabytes:.0f} to {large.megabytes:.0f} | {large.megabytes / small.megabytes:.1f}"
                print(f"| {name} | {command} | {seconds} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
