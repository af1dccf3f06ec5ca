"""Measures the precision and recall of `scan` beside piicatcher's detectors, on the same names and values."""

import csv
import importlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import yaml
from common import BOKASHI
from faker import Faker
from postgres import psql, server

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared/data"
PEER = ["piicatcher==0.21.2", "commonregex-improved==1.0.2"]
PAGILA = {
    "actor": "first_name last_name",
    "customer": "first_name last_name email",
    "staff": "first_name last_name email username password picture",
    "address": "address address2 postal_code phone",
}
# The usual kinds are names, emails, phones, addresses, postal codes, birth dates, numbers that a state or a card issuer
# gives a person, IP addresses and credentials. These of DfE's personal columns hold none of them (model-labelled).
UNUSUAL = {
    "free text": "comment reason_comment release_comment recommendation_assessor_note review_note review_decision_note"
    " assessor_feedback failure_reason_assessor_feedback safeguarding_concern_reasons subject filename",
    "bundles of data": "filter_params trs_match trs_data additional_dttp_data searchable onelogin_idv_return_codes",
    "a system's own IDs": "onelogin_uid teacher_auth_one_login_uid dfe_sign_in_uid provider_trainee_id",
    "traits": "payroll_gender gender_digit ethnic_group ethnic_background additional_ethnic_background occupation",
    "facts about a document": "passport_expiry_date passport_country_of_issue_code",
}

# Each table's columns and their values; and the columns that are personal.
Tables = dict[str, dict[str, list[str]]]
Columns = set[tuple[str, str]]


def dfe() -> tuple[Tables, Columns]:
    tables: Tables = {}
    personal: Columns = set()
    for path in sorted(DATA.glob("pii-labels-dfe/*/analytics*.yml")):
        (listed,) = yaml.safe_load(path.read_text()).values() if "blocklist" not in path.name else [{}]
        for table, columns in listed.items():
            name = f"{path.parent.name.split('-')[0]}.{table.strip(':')}"
            tables.setdefault(name, {}).update({column: [] for column in columns or []})
            personal.update((name, column) for column in columns or [] if "hidden" in path.name)
    return {name: columns for name, columns in tables.items() if columns}, personal


def pagila() -> tuple[Tables, Columns]:
    with tempfile.TemporaryDirectory() as folder, server(Path(folder)) as url:
        psql(f"{url}/postgres", *(f"\\i {DATA}/pagila/pagila-{part}.sql" for part in ["schema", "data"]))
        listing = "select relname from pg_class where relnamespace = 'public'::regnamespace and relkind in ('r', 'p')"
        tables: Tables = {}
        for name in psql(f"{url}/postgres", f"{listing} and not relispartition").split():
            text = psql(f"{url}/postgres", f"copy (table {name} limit 200) to stdout (format csv, header)")
            tables[name] = {
                column: list(values) for column, *values in zip(*csv.reader(text.splitlines()), strict=True)
            }
    return tables, {(table, column) for table, columns in PAGILA.items() for column in columns.split()}


def japanese() -> tuple[Tables, Columns]:
    labelled, fake = yaml.safe_load(Path(__file__).with_name("japanese_columns.yml").read_text()), Faker("ja_JP")
    Faker.seed(1)
    tables: Tables = {}
    for table, columns in [*labelled["personal"].items(), *labelled["harmless"].items()]:
        made = {name: [fake.parse(fake.bothify(template)) for _ in range(200)] for name, template in columns.items()}
        tables.setdefault(table, {}).update(made)
    return tables, {(table, column) for table, columns in labelled["personal"].items() for column in columns}


def by_bokashi(tables: Tables) -> tuple[Columns, Columns]:
    """All that it finds, and what it is sure of."""
    with tempfile.TemporaryDirectory() as folder:
        for name, columns in tables.items():
            with (Path(folder) / f"{name}.csv").open("w", newline="") as file:
                csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
        output = subprocess.run([BOKASHI, "scan", ".", "--json"], cwd=folder, check=True, stdout=subprocess.PIPE).stdout
    found = [it for it in json.loads(output)["columns"] if it["kind"]]
    return {(it["table"], it["column"]) for it in found}, {
        (it["table"], it["column"]) for it in found if not it["review"]
    }


def piicatcher() -> Callable[[str, list[str]], bool]:
    """Its detectors alone. Its catalog does not install on a current Python, and plays no part in detection."""
    folder = ROOT / "target/tools/piicatcher"
    if not folder.exists():
        options = ["--quiet", "--no-deps", "--ignore-requires-python", f"--target={folder}"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *PEER], check=True)
    sys.path.append(str(folder))
    for name in ["catalogue", "tqdm", "dbcat", "dbcat.catalog", "dbcat.catalog.models", "piicatcher.generators"]:
        sys.modules[name] = MagicMock()
    sys.modules["dbcat.catalog.pii_types"] = MagicMock(
        PiiType=type("PiiType", (), {"__init_subclass__": classmethod(lambda *_, **__: None)})
    )
    scanner = importlib.import_module("piicatcher.scanner")
    names, data = scanner.ColumnNameRegexDetector(), scanner.DatumRegexDetector()

    def detects(name: str, values: list[str]) -> bool:
        column = SimpleNamespace(name=name)
        # It samples ten values, and only of text columns.
        texts = (
            [] if all(it.replace(".", "").isdigit() or it[:4].isdigit() and it[4:5] == "-" for it in values) else values
        )
        return bool(names.detect(column) or any(data.detect(column, it) for it in texts[:10]))

    return detects


def report(title: str, columns: int, personal: Columns, finds: dict[str, Columns]) -> None:
    print(f"{title}: {columns} columns, {len(personal)} personal")
    for name, found in finds.items():
        right = len(found & personal)
        print(f"  {name:14} recall {right / len(personal):6.1%}, precision {right / max(len(found), 1):6.1%}")
    if "--errors" in sys.argv:
        for name, errors in {"missed": personal - finds["bokashi"], "wrong": finds["bokashi"] - personal}.items():
            print(f"  {name}: {' '.join(sorted('.'.join(it) for it in errors))}")


def main() -> None:
    detects = piicatcher()
    for title, (tables, personal) in {"DfE": dfe(), "Pagila": pagila(), "Japanese": japanese()}.items():
        every, sure = by_bokashi(tables)
        peer = {
            (table, name)
            for table, columns in tables.items()
            for name, values in columns.items()
            if detects(name, values)
        }
        size = sum(map(len, tables.values()))
        finds = {"bokashi": every, "bokashi, sure": sure, "piicatcher": peer}
        report(title, size, personal, finds)
        if title == "DfE":
            # Every harmless column stays, so each false alarm still counts, whatever its kind.
            others = {it for it in personal if it[1] in " ".join(UNUSUAL.values()).split()}
            usual = {name: found - others for name, found in finds.items()}
            report("DfE, usual kinds", size - len(others), personal - others, usual)


if __name__ == "__main__":
    main()
