"""One small shop in each kind of place, behind the same few calls."""

import csv
import datetime as dt
import itertools
from decimal import Decimal

from duckdb_file import DuckFile
from snowflake_account import spelt_out
from sqlite_file import SqliteFile
from support import module

PEOPLE = [
    (1, "hanako@example.jp", "1988-04-12", "4200.50", "見本 花子"),
    (2, "o'brien@example.org", "1975-11-30", "-0.25", 'a "quote", a \\ and\na second line'),
    (3, "taro@example.com", None, None, None),
]
TABLES = {
    "people": (["id integer", "mail varchar", "born date", "yen decimal(10, 2)", "note varchar"], PEOPLE),
    "orders": (["id integer", "person_id integer"], [(10, 1), (11, 3)]),
    "log": (["line varchar"], [("signed in",)]),
}
KEYS = {
    "people.id": "not null primary key",
    "people.mail": "not null unique",
    "orders.person_id": "references people (id)",
}
NUMBERS = itertools.count()


def statements(with_keys, backslash="\\"):
    def cell(value, column):
        text = "null" if value is None else "'{}'".format(str(value).replace("'", "''").replace("\\", backslash))
        return f"cast({text} as {column.split(' ', 1)[1]})" if with_keys is False else text

    for table, (columns, rows) in TABLES.items():
        declared = [f"{it} {KEYS.get(f'{table}.{it.split()[0]}', '') if with_keys else ''}" for it in columns]
        yield f"create table {table} ({', '.join(declared)})"
        for row in rows:
            yield f"insert into {table} select {', '.join(map(cell, row, columns))}"


class Place:
    """It holds the shop once `fill` has run. `read` gives a table's rows in the engine's own types."""

    options, settings, environment = [], {}, {}
    has_keys = False

    def __init__(self, request):
        self.request, self.project = request, request.getfixturevalue("project")

    def file(self, ending=""):
        return self.project / f"place{next(NUMBERS)}{ending}"

    def rows(self, table):
        def text(value):
            is_amount = isinstance(value, float | Decimal) or str(value).replace(".", "", 1).lstrip("-").isdigit()
            return None if value is None else f"{Decimal(str(value)).normalize():f}" if is_amount else str(value)

        return sorted(([text(value) for value in row] for row in self.read(table)), key=str)


class Csv(Place):
    options = ["--format", "csv"]

    def __init__(self, request):
        super().__init__(request)
        self.url = self.file()

    def fill(self):
        self.url.mkdir()
        for table, (columns, rows) in TABLES.items():
            self.write(self.url / f"{table}.{self.options[1]}", [it.split()[0] for it in columns], rows)

    def write(self, path, names, rows):
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([names, *rows])

    def path(self, table):
        (found,) = self.url.glob(f"*{table}.{self.options[1]}")
        return found

    def read(self, table):
        with self.path(table).open(newline="") as file:
            return [[cell or None for cell in row] for row in csv.reader(file)][1:]

    def is_empty(self):
        return not self.url.exists()


class Parquet(Csv):
    options = ["--format", "parquet"]

    def write(self, path, names, rows):
        pa, read = module("pyarrow"), {"born": dt.date.fromisoformat, "yen": Decimal}
        typed = [
            {name: it and read.get(name, lambda it: it)(it) for name, it in zip(names, row, strict=True)}
            for row in rows
        ]
        module("pyarrow.parquet").write_table(pa.Table.from_pylist(typed), path)

    def read(self, table):
        return [row.values() for row in module("pyarrow.parquet").read_table(self.path(table)).to_pylist()]


class S3(Csv):
    """A prefix of CSV files. They pass through a folder here, to be written and read."""

    def __init__(self, request):
        super().__init__(request)
        self.folder, self.bucket = self.url, request.getfixturevalue("s3").new_bucket()
        self.url, self.environment = self.bucket / "shop", self.bucket.environment

    def fill(self):
        self.folder.mkdir()
        for table, (columns, rows) in TABLES.items():
            self.write(self.folder / "table", [it.split()[0] for it in columns], rows)
            self.bucket.put({f"shop/{table}.csv": (self.folder / "table").read_bytes()})

    def path(self, table):
        (found,) = (data for key, data in self.bucket.objects().items() if key.endswith(f"{table}.csv"))
        self.folder.mkdir(exist_ok=True)
        (self.folder / "table").write_bytes(found)
        return self.folder / "table"

    def is_empty(self):
        return not self.bucket.objects() and not self.bucket.uploads()


class Postgres(Place):
    has_keys = True

    def __init__(self, request):
        super().__init__(request)
        self.url = request.getfixturevalue("postgres").new_name()

    def fill(self):
        self.url = self.url.server.create(";".join(statements(True)))

    def sql(self, statement):
        schema, *_ = self.url.values(
            "select schemaname from pg_tables where tablename = 'people' order by schemaname <> 'public'"
        )
        with self.url.connect() as connection:
            connection.execute(f"set search_path = {schema}")
            result = connection.execute(statement)
            return result.fetchall() if result.description else []

    def read(self, table):
        return self.sql(f"select * from {table}")

    def is_empty(self):
        return not self.url.exists()


class Mysql(Place):
    has_keys = True

    def __init__(self, request):
        super().__init__(request)
        self.url = request.getfixturevalue("mariadb").new_name()

    def fill(self):
        self.url = self.url.server.create(";".join(statements(True, "\\\\")).replace("varchar", "varchar(99)"))

    def sql(self, statement):
        return self.url.rows(statement)

    def read(self, table):
        return self.sql(f"select * from {table}")

    def is_empty(self):
        return not self.url.exists()


class Sqlite(Place):
    has_keys = True

    def __init__(self, request):
        super().__init__(request)
        self.url = SqliteFile(self.file(".sqlite"))

    def fill(self):
        self.url.run(";".join(statements(True)))

    def sql(self, statement):
        with self.url.connect() as connection:
            connection.execute("pragma foreign_keys = on")
            return connection.execute(statement).fetchall()

    def read(self, table):
        return self.sql(f"select * from {table}")

    def is_empty(self):
        return not self.url.path.exists()


class Duckdb(Sqlite):
    def __init__(self, request):
        super().__init__(request)
        self.url = DuckFile(self.file(".duckdb"))

    def sql(self, statement):
        (schema,) = self.url.column("select schema_name from duckdb_tables() where table_name = 'people'")
        return self.url.run(f"set schema = '{schema}'; {statement}")


class Trino(Place):
    def __init__(self, request):
        super().__init__(request)
        self.url = request.getfixturevalue("trino").new_name("memory")

    def fill(self):
        self.url = self.url.cluster.create(*statements(False))
        self.settings = {"key_table": self.request.getfixturevalue("trino_key")}

    def sql(self, statement):
        return self.url.rows(statement)

    def read(self, table):
        return self.sql(f"select * from {table}")

    def is_empty(self):
        return not self.url.tables()


class Snowflake(Place):
    def __init__(self, request):
        super().__init__(request)
        self.warehouse, self.schema = request.getfixturevalue("warehouse"), f"x_dev.s{next(NUMBERS)}"
        self.url, self.environment = (
            spelt_out(self.warehouse.url(self.schema.replace(".", "/"))),
            self.warehouse.account.environment,
        )
        self.settings = {"snowflake": {"home": spelt_out("x_gov.home")}}
        self.warehouse.sql("create database if not exists x_dev", "x_keeper")

    def fill(self):
        self.warehouse.sql(f"create schema {self.schema}", "x_keeper")
        for statement in statements(False, backslash="\\\\"):
            self.sql(statement)

    def sql(self, statement):
        for word in ["table", "into", "from"]:
            statement = statement.replace(f" {word} ", f" {word} {self.schema}.", 1)
        return [row.values() for row in self.warehouse.sql(statement, "x_keeper")]

    def read(self, table):
        # The protocol sends a date as a count of days.
        names = [it.split()[0] for it in TABLES[table][0]]
        return self.sql(f"select {', '.join(f'to_varchar({it}) as {it}' for it in names)} from {table}")

    def is_empty(self):
        schemas = self.warehouse.sql("show schemas in database x_dev", "x_keeper")
        return self.schema.split(".")[1].upper() not in [it["name"] for it in schemas]


PLACES = {kind.__name__.lower(): kind for kind in [Csv, Parquet, S3, Postgres, Mysql, Sqlite, Duckdb, Trino, Snowflake]}
