"""A throwaway PostgreSQL server on loopback, and databases on it."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from support import missing, module


def unique(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:8]}"


class Database:
    """A name on a server. It prints as its URL, and may not exist yet."""

    def __init__(self, server, name, user="postgres"):
        self.server, self.name, self.user = server, name, user

    def __str__(self):
        return self.server.url(self.name, self.user)

    def used_by(self, user):
        return Database(self.server, self.name, user)

    def connect(self):
        return self.server.connect(self.name, self.user)

    def rows(self, sql):
        with self.connect() as connection:
            cursor = connection.execute(sql)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else None

    def values(self, sql):
        return [value for (value,) in self.rows(sql)]

    def exists(self):
        return self.name in self.server.databases()

    def dump(self, *options):
        text = subprocess.run(["pg_dump", *options, str(self)], check=True, capture_output=True, text=True).stdout
        # These lines hold a random key.
        return [line for line in text.splitlines() if not line.startswith(("\\restrict", "\\unrestrict"))]


class Server:
    def __init__(self, folder, port):
        self.folder, self.port = folder, port

    def url(self, database="postgres", user="postgres"):
        return f"postgres://{user}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres", user="postgres"):
        return module("psycopg").connect(
            host=str(self.folder), port=self.port, dbname=database, user=user, autocommit=True
        )

    def rows(self, sql):
        return Database(self, "postgres").rows(sql)

    def databases(self):
        return {name for (name,) in self.rows("select datname from pg_database")}

    def new_name(self):
        return Database(self, unique("db"))

    def create(self, sql=None, options=""):
        database = self.new_name()
        self.rows(f"create database {database.name} {options}")
        if sql:
            database.rows(sql)
        return database

    def role(self, options=""):
        name = unique("role")
        self.rows(f"create role {name} login {options}")
        return name

    def empty(self):
        for name in self.databases() - {"postgres", "template0", "template1"}:
            self.rows(f'drop database "{name}" with (force)')
        roles = "select oid::regrole::text from pg_roles where oid >= 16384 order by oid desc"
        # A role cannot go before those that it granted.
        while names := [name for (name,) in self.rows(roles)]:
            with self.connect() as connection:
                for name in names:
                    with contextlib.suppress(module("psycopg").errors.DependentObjectsStillExist):
                        connection.execute(f"drop role {name}")
            assert len(self.rows(roles)) < len(names)

    def log(self):
        return (self.folder / "log").read_text()


@contextlib.contextmanager
def scratch():
    """A folder, a free port, and the options that run a program there. Servers refuse to run as root."""
    owner = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        if owner:
            shutil.chown(name, owner)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        yield Path(name), port, {"user": owner, "cwd": name, "umask": 0o077}


@contextlib.contextmanager
def running(settings="", files=(), standby_of=None):
    """`files` are written into the data folder, by name."""
    if not shutil.which("initdb"):
        missing("PostgreSQL's initdb")
    with scratch() as (folder, port, there):

        def run(*command, text=None):
            subprocess.run(command, input=text, text=True, check=True, capture_output=True, **there)

        if standby_of:
            run("pg_basebackup", "-D", "data", "-d", standby_of.url(), "-R", "-c", "fast", "--no-sync")
        else:
            run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        for file, text in dict(files).items():
            run("tee", f"data/{file}", text=text)
        options = f"-p {port} -k {folder} -c listen_addresses=127.0.0.1 -c fsync=off {settings}"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")
        try:
            yield Server(folder, port)
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@contextlib.contextmanager
def pooling(server, users=("postgres",)):
    """PgBouncer in transaction mode, with one connection to the server for each database and user."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer") or missing("PgBouncer")
    with scratch() as (folder, port, there):
        (folder / "users").write_text("".join(f'"{user}" ""\n' for user in users))
        (folder / "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir = {folder}\nlogfile = log\nauth_type = trust\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 1\nquery_wait_timeout = 20\n"
        )
        with subprocess.Popen([program, "-q", "pool.ini"], **there) as process:
            try:
                while not (folder / f".s.PGSQL.{port}").exists():
                    assert process.poll() is None
                    time.sleep(0.02)
                yield Server(folder, port)
            finally:
                process.kill()
