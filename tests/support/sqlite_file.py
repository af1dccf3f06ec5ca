"""A SQLite file, which Python's own SQLite writes and reads."""

import contextlib
import os
import sqlite3


class SqliteFile(os.PathLike):
    def __init__(self, path, sql=None):
        self.path = path
        if sql is not None:
            self.run(sql)

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def connect(self):
        return contextlib.closing(sqlite3.connect(self.path, isolation_level=None))

    def run(self, script):
        with self.connect() as connection:
            connection.executescript(script)

    def rows(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()

    def column(self, sql):
        return [value for (value,) in self.rows(sql)]

    def schema(self):
        return dict(self.rows("select name, sql from sqlite_schema where tbl_name <> 'bokashi_copy'"))
