"""A throwaway Trino cluster on loopback: a coordinator, and a worker that does all the work.

Its catalogs are `lake` (Iceberg), `delta`, `hive`, `memory`, `tpch` and `pg`, which is a PostgreSQL server of its own.
The tests of live masks govern `vault` (Iceberg), whose tables `vault_again` shows too.
"""

import base64
import contextlib
import fcntl
import hashlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import postgres_server
from postgres_server import unique
from support import missing

PASSWORD = "p@ss:word/clé"
TOKEN_KEY = b"signs the tokens of the tests, and nothing else"
PLUGINS = ["delta-lake", "hive", "iceberg", "memory", "password-authenticators", "postgresql", "tpch"]
# `limited` may not read any column named `secret`, nor the key.
RULES = {
    "tables": [
        {"user": "limited", "schema": "bokashi", "privileges": []},
        {"user": "limited", "privileges": ["SELECT"], "columns": [{"name": "secret", "allow": False}]},
        {"privileges": ["SELECT", "INSERT", "DELETE", "UPDATE", "OWNERSHIP", "GRANT_SELECT"]},
    ]
}


class QueryFailed(Exception):
    pass


class Schema:
    """It prints as its URL, and may not exist yet."""

    def __init__(self, cluster, catalog, name):
        self.cluster, self.catalog, self.name = cluster, catalog, name
        self.sql = f"{catalog}.{name}"

    def __str__(self):
        return self.url()

    def url(self, user="tester"):
        return f"trino://{user}@127.0.0.1:{self.cluster.port}/{self.catalog}/{self.name}"

    def rows(self, sql):
        return self.cluster.rows(sql, {"X-Trino-Catalog": self.catalog, "X-Trino-Schema": self.name})

    def tables(self):
        query = f"select table_name from {self.catalog}.information_schema.tables where table_schema = '{self.name}'"
        return sorted(name for (name,) in self.cluster.rows(query))


class Cluster:
    def __init__(self, folder, port, tls_port, postgres_folder, postgres_port):
        self.port, self.tls_port, self.authority = port, tls_port, Path(folder) / "ca.crt"
        self.rules = Path(folder) / "rules.json"
        self.postgres = postgres_server.Database(
            postgres_server.Server(Path(postgres_folder), postgres_port), "postgres"
        )

    def rows(self, sql, headers=()):
        headers = {
            "X-Trino-User": "tester",
            "X-Trino-Time-Zone": "UTC",
            "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME",
            **dict(headers),
        }
        url, body, rows = f"http://127.0.0.1:{self.port}/v1/statement", sql.encode(), []
        while url:
            with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as response:
                page = json.load(response)
            if "error" in page:
                raise QueryFailed(page["error"].get("message"))
            url, body, rows = page.get("nextUri"), None, rows + page.get("data", [])
        return rows

    def new_name(self, catalog="memory"):
        return Schema(self, catalog, unique("s"))

    def create(self, *statements, catalog="memory"):
        schema = self.new_name(catalog)
        self.rows(f"create schema {schema.sql}")
        for statement in statements:
            schema.rows(statement)
        return schema

    def queries(self, naming):
        """The state and the text of each query of bokashi's that holds this text."""
        every = self.rows("select state, query from system.runtime.queries where source = 'bokashi' order by created")
        return [(state, text) for state, text in every if naming in text]


def installation():
    prefix = Path(os.environ.get("TRINO_PREFIX", "missing"))
    if not (prefix / "opt/trino-server").exists():
        missing("TRINO_PREFIX, the folder of conda-forge's trino-server,")
    return prefix


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def write(path, properties):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))


def sign_in_settings(folder, port):
    """TLS by a private authority, with a password for `tester`, or a token."""
    key = "req -x509 -days 2 -newkey rsa:2048 -nodes"
    for command in [
        f"{key} -keyout ca.key -out ca.crt -subj /CN=authority",
        f"{key} -keyout server.key -out server.crt -subj /CN=localhost -CA ca.crt -CAkey ca.key"
        " -addext basicConstraints=CA:false -addext subjectAltName=DNS:localhost",
    ]:
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    (folder / "server.pem").write_text((folder / "server.key").read_text() + (folder / "server.crt").read_text())
    digest = hashlib.pbkdf2_hmac("sha1", PASSWORD.encode(), b"salt", 1000)
    (folder / "passwords").write_text(f"tester:1000:{b'salt'.hex()}:{digest.hex()}\n")
    (folder / "token.key").write_bytes(base64.b64encode(TOKEN_KEY))
    (folder / "rules.json").write_text(json.dumps(RULES))
    etc = folder / "coordinator/etc"
    passwords = {"password-authenticator.name": "file", "file.password-file": folder / "passwords"}
    write(etc / "password-authenticator.properties", passwords)
    write(
        etc / "access-control.properties",
        {
            "access-control.name": "file",
            "security.config-file": folder / "rules.json",
            "security.refresh-period": "200ms",
        },
    )
    return {
        "http-server.https.enabled": "true",
        "http-server.https.port": port,
        "http-server.https.keystore.path": folder / "server.pem",
        "http-server.authentication.type": "PASSWORD,JWT",
        "http-server.authentication.jwt.key-file": folder / "token.key",
        "http-server.authentication.allow-insecure-over-http": "true",
    }


@contextlib.contextmanager
def node(folder, name, settings, catalogs, java_options):
    for catalog, properties in catalogs.items():
        write(folder / name / f"etc/catalog/{catalog}.properties", properties)
    loopback = dict.fromkeys(["node.bind-ip", "node.internal-address", "node.external-address"], "127.0.0.1")
    write(folder / name / "etc/config.properties", {"node.id": name, **loopback, **settings})
    options = "-XX:+UseG1GC -Djdk.attach.allowAttachSelf=true -Dfile.encoding=UTF-8 -Dconfig=etc/config.properties"
    # A zone that would expose any dependence on it.
    command = [installation() / "bin/java", *f"{options} {java_options} -Duser.timezone=America/St_Johns".split()]
    command += ["-cp", installation() / "opt/trino-server/lib/*", "io.trino.server.TrinoServer"]
    with (folder / name / "log").open("w") as log:
        environment = {**os.environ, "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
        process = subprocess.Popen(command, cwd=folder / name, stdout=log, stderr=log, env=environment)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def running(folder, java_options="-Xmx1500m -XX:TieredStopAtLevel=1"):
    """Gives the arguments of a `Cluster`."""
    (folder / "plugin").mkdir()
    for plugin in PLUGINS:
        (folder / "plugin" / plugin).symlink_to(installation() / "opt/trino-server/plugin" / plugin)
    port, tls_port, worker_port = free_port(), free_port(), free_port()
    common = {
        "node.environment": "test",
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{port}",
        "plugin.dir": folder / "plugin",
        "internal-communication.shared-secret": "between the two nodes",
        "query.max-history": 10000,
    }
    coordinator = {"http-server.http.port": port, "node-scheduler.include-coordinator": "false"}
    coordinator |= sign_in_settings(folder, tls_port)
    worker = {"coordinator": "false", "http-server.http.port": worker_port}
    with postgres_server.running() as postgres, contextlib.ExitStack() as stack:
        url, stored = f"jdbc:postgresql://127.0.0.1:{postgres.port}/postgres", "hive.metastore.catalog.dir"
        catalogs = {
            "lake": {"connector.name": "iceberg", "iceberg.catalog.type": "TESTING_FILE_METASTORE"},
            "hive": {"connector.name": "hive", "hive.metastore": "file", "hive.security": "allow-all"},
            "delta": {"connector.name": "delta_lake", "hive.metastore": "file"},
            "memory": {"connector.name": "memory"},
            "tpch": {"connector.name": "tpch"},
            "pg": {"connector.name": "postgresql", "connection-url": url, "connection-user": "postgres"},
        }
        catalogs["vault"] = dict(catalogs["lake"])
        for name in ["lake", "hive", "delta", "vault"]:
            catalogs[name][stored] = (folder / name).as_uri()
        catalogs["vault_again"] = catalogs["vault"]
        nodes = {
            name: stack.enter_context(node(folder, name, common | settings, catalogs, java_options))
            for name, settings in {"coordinator": coordinator, "worker": worker}.items()
        }
        arguments = [str(folder), port, tls_port, str(postgres.folder), postgres.port]
        deadline = time.monotonic() + 600
        while not has_worker(Cluster(*arguments)):
            for name, process in nodes.items():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Trino's {name} did not start:\n{(folder / name / 'log').read_text()[-4000:]}")
            time.sleep(1)
        yield arguments


def has_worker(cluster):
    try:
        return cluster.rows("select count(*) from tpch.tiny.region") == [[5]]
    except (OSError, QueryFailed):
        return False


def shared(folder, owner):
    """The one cluster of all pytest's workers. It ends with the process `owner`."""
    installation()
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "log").exists():
            with (folder / "log").open("w") as log:
                command = [sys.executable, __file__, folder, str(owner)]
                keeper = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log)
            (folder / "arguments").write_bytes(keeper.stdout.readline())
    arguments = (folder / "arguments").read_text()
    assert arguments, (folder / "log").read_text()
    return Cluster(*json.loads(arguments))


if __name__ == "__main__":
    with running(Path(sys.argv[1])) as arguments, contextlib.suppress(ProcessLookupError):
        print(json.dumps(arguments), flush=True)
        while True:
            os.kill(int(sys.argv[2]), 0)
            time.sleep(0.5)
