"""Runs translated SQL in fakesnow's database."""

import re
from typing import Any

import duckdb
from fakesnow.instance import FakeSnow

from . import errors
from .datatypes import from_stored
from .functions import MACROS
from .results import Result
from .template import unquote


class Store:
    def __init__(self) -> None:
        self.fake = FakeSnow()
        # Connecting makes the database, with the macros that fakesnow's rewrites call.
        self.fake.connect("STORE", "MAIN").close()
        self.duck = self.fake.duck_conn
        self.duck.execute(f"use STORE.MAIN; set threads = 1; set max_expression_depth = 100000; {MACROS}")

    def close(self) -> None:
        self.duck.close()

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        try:
            return self.duck.execute(sql).fetchall()
        except duckdb.Error as error:
            raise translate(error) from None

    def query(self, sql: str) -> Result:
        rows = self.run(sql)
        columns = self.duck.description
        return Result([unquote(c[0]) for c in columns], [from_stored(str(c[1])) for c in columns], rows)

    def describe(self, sql: str) -> Result:
        """A query's columns, without running it."""
        columns = self.run(f"describe {sql}")
        return Result([unquote(c[0]) for c in columns], [from_stored(c[1]) for c in columns], [])


def translate(error: duckdb.Error) -> errors.SqlError:
    text = str(error).partition(": ")[2]
    if match := re.match(r"(\d{6}) (.*)", text, re.DOTALL):
        # Raised by one of the macros.
        return errors.SqlError(match[1], match[2])
    text = text.partition("\n")[0]
    if match := re.search(r'(?:Referenced column|column named) "(.*?)"(?: |$)', text):
        return errors.no_column(unquote(match[1]))
    if isinstance(error, duckdb.ParserException):
        return errors.compilation("001003", text)
    if isinstance(error, duckdb.BinderException | duckdb.CatalogException):
        return errors.compilation("001044", text)
    if isinstance(error, duckdb.OutOfRangeException) or "out of range" in text or "Could not cast value" in text:
        return errors.SqlError("100046", f"Number out of representable range: {text}")
    return errors.SqlError("100038", text)
