"""Measures the recall and precision of `scan` by names alone, on schemas that other projects have labelled.

A source is a checkout of ethyca/fides, one of its datasets, or a checkout of a service of the UK Department for
Education. It can also be a JSON file of your own labels: {"table": {"column": "personal" or "harmless"}}. The rules
have been fitted to the 70 SaaS schemas in commit 8d478b2470 of fides.
"""

import argparse
import csv
import json
import re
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
            # Older datasets have `user.provided.identifiable.name` for `user.name`.
            categories = [re.sub(r"\.\w+\.identifiable\.", ".", it) for it in field.get("data_categories") or []]
            yield f"{parent}{field['name']}", categories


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


def read_dfe_labels(service: Path) -> Labels:
    """Hidden columns are personal, and those that it exports as they are count as harmless."""

    def listed(name: str) -> set[tuple[str, str]]:
        path = service / f"config/analytics{name}.yml"
        tables = (yaml.safe_load(path.read_text()) or {}).values() if path.exists() else []
        return {(table, column) for it in tables for table in it or {} for column in it[table] or []}

    labels: Labels = {}
    hidden = listed("_hidden_pii")
    for table, column in sorted(hidden | (listed("") - listed("_pii"))):
        labels.setdefault(f"{service.name}.{table.strip(':')}", {})[column] = (table, column) in hidden
    return labels


def read_own_labels(path: Path) -> Labels:
    """A column with any other label counts neither for nor against."""
    labels = {
        table: {name: label == "personal" for name, label in columns.items() if label in ("personal", "harmless")}
        for table, columns in json.loads(path.read_text()).items()
    }
    return {table: columns for table, columns in labels.items() if columns}


def labels_in(source: Path) -> Labels:
    if source.suffix == ".json":
        return read_own_labels(source)
    if (source / "config/analytics.yml").exists():
        return read_dfe_labels(source)
    folder = source / DATASETS if (source / DATASETS).is_dir() else source
    return read_labels([source] if source.is_file() else sorted(folder.glob("*.yml")))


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
    parser.add_argument("sources", type=Path, nargs="+", help="checkouts, datasets of fides, or JSON files")
    parser.add_argument("--errors", action="store_true", help="list the columns that are missed or wrongly found")
    options = parser.parse_args()
    labels = {table: columns for source in options.sources for table, columns in labels_in(source).items()}
    if not labels:
        parser.error("no labelled schema was found there")
    report(f"{len(labels)} tables", labels, options.errors)


if __name__ == "__main__":
    main()
