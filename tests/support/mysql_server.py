"""A throwaway MariaDB or MySQL server on loopback, and databases on it."""

import contextlib
import os
import shutil
import subprocess
import time

from postgres_server import scratch, unique
from support import ROOT, missing, module

MYSQL = ROOT / "target/tools/mysql/bin"
OWN = {"information_schema", "mysql", "performance_schema", "sys"}
# A fixture may hold whatever an old application has stored.
LENIENT = "set sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', time_zone = '+00:00'"


class Database:
    """A name on a server. It prints as its URL, and may not exist yet."""

    def __init__(self, server, name, user="root"):
        self.server, self.name, self.user = server, name, user

    def __str__(self):
        return f"mysql://{self.user}@127.0.0.1:{self.server.port}/{self.name}"

    def used_by(self, user):
        return Database(self.server, self.name, user)

    def connect(self):
        return self.server.connect(self.name, self.user)

    def rows(self, sql):
        """Of the last statement."""
        with self.connect() as connection:
            return run(connection, sql)

    def values(self, sql):
        return [value for (value,) in self.rows(sql)]

    def exists(self):
        return self.name in self.server.databases()

    def dump(self):
        """Its statements and the bytes of its rows, by name."""
        with self.connect() as connection:
            run(connection, "set time_zone = '+00:00'")
            lists = [
                "select lower(right(table_type, 5)), table_name from information_schema.tables where table_schema",
                "select lower(routine_type), routine_name from information_schema.routines where routine_schema",
                "select 'trigger', trigger_name from information_schema.triggers where trigger_schema",
            ]
            found = {}
            for kind, name in [it for query in lists for it in run(connection, f"{query} = database()")]:
                shown = run(connection, f"show create {kind} `{name}`")[0]
                found[name] = shown[1 if kind in ("table", "view") else 2]
                if kind == "table":
                    columns = [
                        (it[0].replace("`", "``"), it[1]) for it in run(connection, f"show columns from `{name}`")
                    ]
                    cells = ", ".join(f"cast(`{it}`{' + 0e0' * (ty == 'float')} as binary)" for it, ty in columns)
                    found[f"rows of {name}"] = sorted(run(connection, f"select {cells} from `{name}`"), key=repr)
            return found


def run(connection, sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        rows = cursor.fetchall()
        while cursor.nextset():
            rows = cursor.fetchall()
        return list(rows)


class Server:
    def __init__(self, folder, port, client):
        self.folder, self.port, self.client, self.is_mariadb = folder, port, client, client == "mariadb"

    def connect(self, database=None, user="root"):
        pymysql, (user, _, password) = module("pymysql"), user.partition(":")
        options = {"autocommit": True, "ssl_disabled": True, "client_flag": pymysql.constants.CLIENT.MULTI_STATEMENTS}
        socket = str(self.folder / "socket")
        return pymysql.connect(unix_socket=socket, user=user, password=password, database=database, **options)

    def rows(self, sql):
        return Database(self, None).rows(sql)

    def databases(self):
        return {name for (name,) in self.rows("show databases")} - OWN

    def new_name(self):
        return Database(self, unique("db"))

    def create(self, sql="do 1", name=None):
        database = Database(self, name or unique("db"))
        name = database.name
        self.rows(f"create database {name} character set utf8mb4; use {name}; {LENIENT}; {sql}")
        return database

    def restore(self, script):
        database = self.create()
        command = [self.client, "--no-defaults", f"--socket={self.folder}/socket", "--user=root", database.name]
        result = subprocess.run(command, input=script, capture_output=True)
        assert result.returncode == 0, result.stderr
        return database

    def accounts(self):
        built_in = "user in ('root', 'PUBLIC', '') or user like 'mysql.%' or user = 'mariadb.sys'"
        return self.rows(f"select user, host from mysql.user where not ({built_in})")

    def empty(self):
        accounts = [f"drop user '{user}'@'{host}'" if host else f"drop role {user}" for user, host in self.accounts()]
        databases = [f"drop database `{name.replace('`', '``')}`" for name in self.databases()]
        self.rows(";".join(["set foreign_key_checks = 0", *accounts, *databases]))


@contextlib.contextmanager
def running(kind, *settings):
    """Its own zone is not UTC, so that a time that depends on the session shows."""
    with scratch() as (folder, port, _):
        common = ["--no-defaults", f"--datadir={folder}/data", *["--user=root"] * (os.geteuid() == 0)]
        common += ["--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0", "--innodb-flush-method=nosync"]
        # A server that starts removes the temporary tables in this folder, whoever's they are.
        common += [f"--tmpdir={folder}"]
        if kind == "mariadb":
            program = shutil.which("mariadbd") or shutil.which("/usr/sbin/mariadbd") or missing("MariaDB")
            common += ["--innodb-log-file-size=16M", "--debug-no-sync"]
            install = ["mariadb-install-db", *common, "--auth-root-authentication-method=normal", "--skip-test-db"]
            client = "mariadb"
        else:
            program = shutil.which(MYSQL / "mysqld") or missing("MySQL, which scripts/test-slow installs,")
            common += ["--mysqlx=off"]
            install, client = [program, *common, "--initialize-insecure"], MYSQL / "mysql"
        installed = subprocess.run(install, capture_output=True, text=True)
        assert installed.returncode == 0, installed.stderr
        place = [f"--socket={folder}/socket", f"--port={port}", "--bind-address=127.0.0.1", f"--log-error={folder}/log"]
        command = [program, *common, *place, "--default-time-zone=+09:00", *settings]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                server = Server(folder, port, client)
                while not answers(server):
                    assert process.poll() is None, (folder / "log").read_text()
                    time.sleep(0.05)
                yield server
            finally:
                process.kill()


def answers(server):
    with contextlib.suppress(module("pymysql").OperationalError):
        return server.rows("select 1")
