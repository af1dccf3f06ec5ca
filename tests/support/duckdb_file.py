"""A DuckDB file, which Python's DuckDB writes and reads, and the binary opens through its own library."""

import os

from support import missing, module

duckdb = module("duckdb")
# Python's release may be newer than the library, which must be able to read what it writes.
CONFIG = {"storage_compatibility_version": "v1.2.0", "autoinstall_known_extensions": False, "threads": 1}


class DuckFile(os.PathLike):
    def __init__(self, path, sql=None):
        if not os.environ.get("BOKASHI_DUCKDB"):
            missing("BOKASHI_DUCKDB, the path of libduckdb,")
        self.path = path
        if sql is not None:
            self.run(sql)

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def connect(self, read_only=False):
        return duckdb.connect(self.path, read_only=read_only, config=CONFIG)

    def run(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()

    def rows(self, sql):
        with self.connect(read_only=True) as connection:
            return connection.execute(f"set timezone = 'UTC'; {sql}").fetchall()

    def column(self, sql):
        return [value for (value,) in self.rows(sql)]

    def texts(self, table):
        return self.rows(f"select cast(columns(*) as varchar) from {table}")

    def types(self, table):
        return self.column(f"select column_type from (describe {table})")
