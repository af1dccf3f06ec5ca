"""Snowflake's column types, and the DuckDB types that hold them (sql-reference/intro-summary-data-types)."""

import re
from dataclasses import dataclass

from . import errors
from .lexer import Reader

SYNONYMS = {
    "VARCHAR": "VARCHAR,STRING,TEXT,CHAR,CHARACTER,NCHAR,NVARCHAR,CHAR VARYING",
    "NUMBER": "NUMBER,DECIMAL,NUMERIC,INT,INTEGER,BIGINT,SMALLINT,TINYINT,BYTEINT",
    "FLOAT": "FLOAT,FLOAT4,FLOAT8,DOUBLE,DOUBLE PRECISION,REAL",
    "BINARY": "BINARY,VARBINARY",
    "TIMESTAMP_NTZ": "TIMESTAMP_NTZ,TIMESTAMPNTZ,TIMESTAMP,DATETIME",
    "TIMESTAMP_LTZ": "TIMESTAMP_LTZ,TIMESTAMPLTZ",
    "TIMESTAMP_TZ": "TIMESTAMP_TZ,TIMESTAMPTZ",
}
STORED = {
    "VARCHAR": "VARCHAR",
    "NUMBER": "DECIMAL",
    "FLOAT": "DOUBLE",
    "BOOLEAN": "BOOLEAN",
    "DATE": "DATE",
    "TIME": "TIME",
    "TIMESTAMP_NTZ": "TIMESTAMP",
    "TIMESTAMP_TZ": "TIMESTAMP WITH TIME ZONE",
    "TIMESTAMP_LTZ": "TIMESTAMP WITH TIME ZONE",
    "BINARY": "BLOB",
    "VARIANT": "JSON",
    "OBJECT": "JSON",
    "ARRAY": "JSON",
    "GEOGRAPHY": "VARCHAR",
    "GEOMETRY": "VARCHAR",
    # FILE, PERIOD and DECFLOAT are left out, as an account may lack them.
    "UUID": "VARCHAR",
    "IPADDRESS": "VARCHAR",
    "VECTOR": "FLOAT[]",
}
FAMILIES = {name: family for family in STORED for name in SYNONYMS.get(family, family).split(",")}
SIZES: dict[str, tuple[int, ...]] = {"VARCHAR": (16777216,), "NUMBER": (38, 0), "BINARY": (8388608,)}
SIZES |= {family: (9,) for family in STORED if family.startswith("TIME")}


@dataclass(frozen=True)
class Type:
    family: str
    sizes: tuple[int, ...] = ()
    element: str = ""

    def __str__(self) -> str:
        if self.element:
            return f"VECTOR({self.element}, {self.sizes[0]})"
        return self.family + (f"({','.join(map(str, self.sizes))})" if self.sizes else "")

    @property
    def base(self) -> str:
        """What a policy's signature has to match. That a vector's size counts is unconfirmed."""
        return str(self) if self.element else self.family

    @property
    def stored(self) -> str:
        if self.element:
            return f"{'FLOAT' if self.element == 'FLOAT' else 'INTEGER'}[{self.sizes[0]}]"
        return f"DECIMAL({self.sizes[0]},{self.sizes[1]})" if self.family == "NUMBER" else STORED[self.family]

    def is_like(self, other: "Type") -> bool:
        """Whether the two are of one kind, as far as DuckDB can tell."""
        return STORED[self.family] == STORED[other.family]


def plain(family: str) -> Type:
    return Type(family, SIZES.get(family, ()))


def read_type(reader: Reader) -> Type:
    name = reader.take_any(FAMILIES)
    if name is None:
        raise errors.compilation("002040", f"Unsupported data type '{reader.identifier()}'.")
    family = FAMILIES[name]
    if family == "VECTOR":
        reader.expect("(")
        element = reader.expect("FLOAT ,", "INT ,")[:-2]
        size = reader.number()
        reader.expect(")")
        return Type(family, (size,), element)
    usual = (1,) if name in ("CHAR", "CHARACTER", "NCHAR") else SIZES.get(family, ())
    sizes = tuple(reader.bracketed(reader.number)) if usual and reader.sees("(") else ()
    sizes += usual[len(sizes) :]
    if len(sizes) > len(usual) or (family == "NUMBER" and not sizes[1] <= sizes[0] <= 38):
        raise errors.compilation("002040", f"Invalid size of data type '{name}'.")
    return Type(family, sizes)


def from_stored(stored: str) -> Type:
    if match := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", stored):
        return Type("NUMBER", (int(match[1]), int(match[2])))
    if match := re.fullmatch(r"(FLOAT|INTEGER)\[(\d+)\]", stored):
        return Type("VECTOR", (int(match[2]),), match[1].removesuffix("EGER"))
    if stored.endswith(("INT", "INTEGER")):
        return plain("NUMBER")
    if stored.endswith("[]"):
        return plain("ARRAY")
    stored = {"FLOAT": "DOUBLE", "TIMESTAMP_NS": "TIMESTAMP"}.get(stored, stored)
    return plain(next((family for family in STORED if STORED[family] == stored), "VARCHAR"))
