"""Measures the recall and precision of `scan` by names alone, on the SaaS schemas that ethyca/fides labels.

The rules have been fitted to these schemas, so others will score lower.
Check out commit 8d478b2470 of fides, which has all 70 schemas.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from common import BOKASHI

DATASETS = "data/saas/dataset"
# Other categories under `user`, such as its IDs and behaviour, count neither for nor against.
PERSONAL = tuple(
    f"user.{category}"
    for category in [
        "account",
        "authorization",
        "biometric",
        "contact",
        "credentials",
        "demographic",
        "device",
        "financial",
        "government",
        "health",
        "location",
        "name",
    ]
)

# Each table's columns, and whether each is personal.
Labels = dict[str, dict[str, bool]]


def leaves(fields: list[dict[str, Any]], parent: str = "") -> Iterator[tuple[str, list[str]]]:
    """Each field's name and categories. A nested one is named after its parent too, as a loader flattens it."""
    for field in fields:
        if field.get("fields"):
            yield from leaves(field["fields"], f"{field['name']}_")
        else:
            yield f"{parent}{field['name']}", field.get("data_categories") or []


def read_labels(paths: list[Path]) -> Labels:
    labels: Labels = {}
    for path in paths:
        service = path.stem.replace("_dataset", "").replace(".", "_")
        for collection in yaml.safe_load(path.read_text())["dataset"][0]["collections"] or []:
            columns = labels.setdefault(f"{service}.{collection['name']}", {})
            for name, categories in leaves(collection["fields"] or []):
                is_personal = any(it.startswith(PERSONAL) for it in categories)
                is_harmless = bool(categories) and not any(it.startswith("user") for it in categories)
                if (is_personal or is_harmless) and name.lower() not in map(str.lower, columns):
                    columns[name] = is_personal
    return {table: columns for table, columns in labels.items() if columns}


def scan(labels: Labels) -> set[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        for table, columns in labels.items():
            with (Path(folder) / f"{table}.csv").open("w", newline="") as file:
                csv.writer(file).writerow(columns)
        command = [BOKASHI, "scan", ".", "--json", "--header-row", "1"]
        output = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
    return {(it["table"], it["column"]) for it in json.loads(output)["columns"] if it["kind"]}


def report(title: str, labels: Labels, lists_errors: bool) -> None:
    personal = {(table, name) for table, columns in labels.items() for name in columns if columns[name]}
    found = scan(labels)
    right = len(found & personal)
    print(f"{title}: {sum(map(len, labels.values()))} columns, {len(personal)} personal")
    print(f"  recall {right / max(len(personal), 1):.1%}, precision {right / max(len(found), 1):.1%}")
    if lists_errors:
        for name, errors in {"missed": personal - found, "wrong": found - personal}.items():
            print(f"  {name}: {' '.join(sorted('.'.join(it) for it in errors))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fides", type=Path, help=f"a checkout of ethyca/fides, or its folder {DATASETS}")
    parser.add_argument("--errors", action="store_true", help="list the columns that are missed or wrongly found")
    options = parser.parse_args()
    folder = options.fides / DATASETS if (options.fides / DATASETS).is_dir() else options.fides
    paths = sorted(folder.glob("*.yml"))
    if not paths:
        parser.error(f"{folder} holds no .yml file")
    report(f"{len(paths)} schemas", read_labels(paths), options.errors)


if __name__ == "__main__":
    main()
