"""A catalog of the shared Trino cluster that one test at a time may govern."""

import contextlib
import fcntl
import json
import time
from urllib.parse import quote, urlencode

from postgres_server import unique
from trino_cluster import PASSWORD, RULES, QueryFailed

MAY_IMPERSONATE = {"impersonation": [{"original_user": "tester", "new_user": ".*"}]}


class Vault:
    def __init__(self, project, cluster, key_table):
        self.project, self.cluster, self.key_table, self.catalog = project, cluster, key_table, "vault"
        self.schemas = []

    @classmethod
    @contextlib.contextmanager
    def opened(cls, project, cluster, key_table):
        vault = cls(project, cluster, key_table)
        with (cluster.rules.parent / "vault.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            cluster.rules.with_name("rules.json.trail").unlink(missing_ok=True)
            vault.write_rules({**RULES, **MAY_IMPERSONATE})
            try:
                yield vault
            finally:
                vault.write_rules(RULES)
                for schema in vault.schemas:
                    cluster.rows(f"drop schema if exists {schema} cascade")

    def rules(self):
        return json.loads(self.cluster.rules.read_text())

    def write_rules(self, rules):
        """Returns once the cluster has them, which a rule for a user of a new name shows."""
        user, aside = unique("u"), self.cluster.rules.with_name("rules.new")
        last = len(rules["tables"]) - 1
        tables = [*rules["tables"][:last], {"user": user, "privileges": []}, *rules["tables"][last:]]
        aside.write_text(json.dumps({**rules, "tables": tables}))
        aside.replace(self.cluster.rules)
        deadline = time.monotonic() + 60
        while not self.refusal(user, "explain (type validate) select * from tpch.tiny.region"):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def url(self, **settings):
        """Other tests change the catalogs that are called separate, so that listing them could fail."""
        settings = {"rules": self.cluster.rules, "separate": "lake,hive,delta", **settings}
        query = urlencode({"sslrootcert": self.cluster.authority, **settings})
        return f"trino://tester:{quote(PASSWORD, safe='')}@localhost:{self.cluster.tls_port}/{self.catalog}?{query}"

    def create(self, schema, *statements):
        self.schemas.append(f"{self.catalog}.{schema}")
        self.rows("tester", f"create schema {schema}")
        for statement in statements:
            self.rows("tester", statement)

    def policy(self, settings=(), **keys):
        self.project.policy(**{"targets": {"prd": self.url(**dict(settings))}, "key_table": self.key_table, **keys})

    def run(self, command, *options, **more):
        return self.project.run(command, "prd", *options, **more)

    def json(self, command, *options, status=0):
        return json.loads(self.run(command, "--json", *options, status=status).stdout)

    def rows(self, user, sql):
        return self.cluster.rows(sql, {"X-Trino-User": user, "X-Trino-Catalog": self.catalog})

    def refusal(self, user, sql):
        """The error's message, or None if the query runs."""
        try:
            self.rows(user, sql)
        except QueryFailed as failure:
            return str(failure)
        return None
