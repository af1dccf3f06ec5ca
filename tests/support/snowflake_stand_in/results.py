"""A statement's answer, and its values as the JSON result format spells them."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from .datatypes import Type, plain

Row = Mapping[str, object]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass
class Result:
    names: list[str]
    types: list[Type]
    rows: Sequence[Sequence[object]]

    def wire_rows(self) -> list[list[str | None]]:
        return [[wire(value, kind) for value, kind in zip(row, self.types, strict=True)] for row in self.rows]


def listing(columns: str, rows: Iterable[Row]) -> Result:
    """`columns` holds names between commas, each with `:TYPE` unless it is text."""
    parts = [column.strip().partition(":") for column in columns.split(",")]
    names = [name for name, _, _ in parts]
    types = [plain(family or "VARCHAR") for _, _, family in parts]
    return Result(names, types, [[row.get(name) for name in names] for row in rows])


def status(message: str = "Statement executed successfully.") -> Result:
    return listing("status", [{"status": message}])


def counted(verb: str, count: int) -> Result:
    return Result([f"number of rows {verb}"], [plain("NUMBER")], [[count]])


def wire(value: object, kind: Type) -> str | None:
    match value:
        case None:
            return None
        case bool():
            return "1" if value else "0"
        case float():
            return "NaN" if math.isnan(value) else repr(value).removesuffix(".0")
        case Decimal():
            return format(value, "f")
        case bytes():
            return value.hex().upper()
        case datetime():
            micros = ((value if value.tzinfo else value.replace(tzinfo=UTC)) - EPOCH) // timedelta(microseconds=1)
            # The suffix is the zone's offset in minutes, plus 1440.
            return f"{Decimal(micros).scaleb(-6):.9f}" + (" 1440" if kind.family == "TIMESTAMP_TZ" else "")
        case date():
            return str((value - EPOCH.date()).days)
        case time():
            return f"{value.hour * 3600 + value.minute * 60 + value.second}.{value.microsecond:06}000"
        case list() | tuple():
            return json.dumps(value, default=str, separators=(",", ":"))
    return str(value)
