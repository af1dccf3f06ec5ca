"""The account that the Snowflake tests run on: the stand-in, or the real one that BOKASHI_TEST_SNOWFLAKE names.

Tests begin every account-wide name with `x_`. That stands for `bokashi_test_`, and nothing else is touched.
"""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest
from support import hashed, module
from syntax import unparsed_snowflake

DENIED = "denied"
MAIL = "hanako@example.jp"
NO_KEY = {"BOKASHI_PEPPER": None}
ROW = "select name, mail, to_varchar(birthday, 'YYYY-MM-DD'), rank from x_prd.{}.customers where id = 1"
BY_ROLE = {
    "x_pii": ["見本 花子", MAIL, "1988-04-12", "gold"],
    "x_dev": ["見****", "*****@example.jp", "1988-01-01", "gold"],
    "x_bi": ["***MASKED***", hashed(MAIL), None, "gold"],
    "x_guest": [None, None, None, "gold"],
}
DATABASES = ["x_prd", "x_dev", "x_gov"]
SETUP = """
    create role x_keeper; create role x_loader; grant role x_loader to role x_keeper;
    grant role x_keeper to user {user};
    grant manage grants, create role, create database on account to role x_keeper;
    grant usage on warehouse {warehouse} to role x_keeper; grant usage on warehouse {warehouse} to role x_loader;
    grant create database on account to role x_loader"""
POLICY_RIGHTS = "grant apply masking policy, apply row access policy, apply tag on account to role x_keeper"
TABLES = """
    create database x_prd; create schema x_prd.raw;
    create table x_prd.raw.customers (id int not null, name varchar, mail varchar(80), birthday date, rank varchar);
    create table x_prd.raw.orders (id int, customer_id int, yen number(10, 2));
    insert into x_prd.raw.customers values (1, '見本 花子', 'hanako@example.jp', '1988-04-12', 'gold'),
        (2, '例示 太郎', 'taro@example.com', '1975-11-30', 'silver');
    insert into x_prd.raw.orders values (1, 1, 4200), (2, 2, 980.5)"""


GROUPS = tomllib.loads((Path(__file__).parents[2] / "crates/snowflake/src/doctor/probes.toml").read_text())["groups"]
PROBES = [probe for group in GROUPS for probe in group["probes"]]


def spelt_out(text):
    return re.sub(r"(?<![A-Za-z0-9])[xX]_", lambda it: "bokashi_test_" if it[0] == "x_" else "BOKASHI_TEST_", str(text))


def shortened(text):
    return text.replace("bokashi_test_", "x_").replace("BOKASHI_TEST_", "X_")


class StandIn:
    user, warehouse = "ADMIN", "WH"

    def __init__(self, server, folder):
        self.server, self.error, self.sql = server, module("snowflake_stand_in").SqlError, server.sql
        self.connection = (
            f'account = "a"\nuser = "admin"\nwarehouse = "wh"\nrole = "{spelt_out("x_keeper")}"\n'
            f'protocol = "http"\nhost = "127.0.0.1"\nport = {server.port}\n'
        )
        (folder / "connections.toml").write_text(f'[test]\n{self.connection}password = "secret"\n')
        self.name, self.environment = "test", {"SNOWFLAKE_HOME": folder}
        self.put = server.put


class Real:
    def __init__(self, name):
        connector = module("snowflake.connector")
        self.name, self.error = name, connector.ProgrammingError
        self.cursor = connector.connect(connection_name=name).cursor(connector.DictCursor)
        self.cursor.execute("use secondary roles none")
        self.user, self.warehouse = self.sql("select current_user() u, current_warehouse() w")[0].values()
        role = {f"SNOWFLAKE_CONNECTIONS_{name.upper()}_ROLE": spelt_out("X_KEEPER")}
        self.environment = {"HOME": Path.home(), **role}

    def sql(self, statement, role="ACCOUNTADMIN"):
        self.cursor.execute("use role accountadmin")
        if role != "ACCOUNTADMIN":
            self.cursor.execute(f'grant role "{role}" to user "{self.user}"')
        try:
            self.cursor.execute(f'use role "{role}"')
            rows = self.cursor.execute(statement).fetchall()
        finally:
            self.cursor.execute("use role accountadmin")
            if role not in ("ACCOUNTADMIN", spelt_out("X_KEEPER")):
                self.cursor.execute(f'revoke role "{role}" from user "{self.user}"')
        return [{name: None if value is None else str(value) for name, value in row.items()} for row in rows]

    def put(self, stage, path, content, role):
        with tempfile.TemporaryDirectory() as folder:
            directory, _, name = path.rpartition("/")
            (Path(folder) / name).write_bytes(content)
            self.sql(
                f"put 'file://{folder}/{name}' '@{stage}/{directory}' auto_compress = false overwrite = true", role
            )

    def clean(self):
        roles = [row["name"] for row in self.sql("show roles") if spelt_out("X_") in row["name"]]
        for role in roles:
            self.sql(f'grant role "{role}" to role accountadmin')
        for database in DATABASES:
            self.sql(spelt_out(f"drop database if exists {database}"))
        for role in roles:
            self.sql(f'drop role "{role}"')


@contextlib.contextmanager
def opened(project, edition, needs_stand_in):
    name = os.environ.get("BOKASHI_TEST_SNOWFLAKE")
    if not name or needs_stand_in:
        module("fakesnow")
        with module("snowflake_stand_in").running(edition) as server:
            yield StandIn(server, project.folder)
            refused = unparsed_snowflake(server.history)
            assert not refused, "\n".join(refused)
        return
    if os.environ.get("PYTEST_XDIST_WORKER"):
        pytest.fail("tests on a real account share its names: pass -n0")
    account = Real(name)
    account.clean()
    try:
        yield account
    finally:
        account.clean()


class Warehouse:
    """A database that x_loader owns, and a policy for it that x_keeper applies."""

    def __init__(self, project, account, edition):
        self.project, self.account = project, account
        self.server = getattr(account, "server", None)
        self.sql(SETUP.format(user=f'"{account.user}"', warehouse=f'"{account.warehouse}"'))
        self.sql(POLICY_RIGHTS if edition == "enterprise" else "select 1")
        self.sql("create database x_gov; create schema x_gov.home", "x_keeper")
        # As on an account where an earlier `apply` has run them, which spares each test their time.
        self.note_probes([probe["name"] for probe in PROBES])
        self.load(TABLES)
        self.policy = {
            "snowflake": {"home": "x_gov.home", "edition": edition},
            "targets": {"prd": self.url("x_prd")},
            "tags": {
                "name": {"weak": {"partial": {"first": 1}}, "strong": "redact"},
                "mail": {"weak": "email", "strong": "hash"},
                "birthday": {"weak": {"truncate": "year"}},
            },
            "columns": {"raw.customers": {"name": "name", "mail": "mail", "birthday": "birthday"}},
            "clear": {"raw.customers": ["id", "rank"], "raw.orders": ["id", "customer_id", "yen"]},
            "roles": {
                "x_guest": {"read": ["raw.*"], "warehouses": [f"`{account.warehouse}`"]},
                "x_bi": {"tier": "strong", "inherits": ["x_guest"]},
                "x_dev": {"tier": "weak", "inherits": ["x_bi"]},
                "x_pii": {"tier": "raw", "inherits": ["x_dev"]},
                "x_keeper": {"external": True, "inherits": ["x_pii"]},
                "x_loader": {"external": True, "tier": "raw"},
            },
        }
        self.roles, self.tags = self.policy["roles"], self.policy["tags"]
        self.columns, self.clear = self.policy["columns"], self.policy["clear"]

    def note_probes(self, passed):
        mark = f"bokashi probes passed: {json.dumps(passed)}"
        self.sql(f"create or replace schema x_gov.home_private comment = '{mark}'", "x_keeper")

    def url(self, path):
        return f"snowflake://{self.account.name}/{path}"

    def sql(self, script, role="accountadmin"):
        """The rows of the last statement."""
        for statement in re.split(r";\s", spelt_out(script)):
            rows = self.account.sql(statement, role=spelt_out(role).upper())
        return [{name.lower(): value and shortened(value) for name, value in row.items()} for row in rows]

    def take_raw(self, *roles):
        """By hand, wherever they have it."""
        for role in roles:
            for grant in self.sql(f"show grants to role {role}"):
                if grant["granted_on"] == "ROLE" and grant["name"].startswith("BOKASHI_X_PRD_RAW"):
                    self.sql(f"revoke role {grant['name']} from role {role}")

    def load(self, script):
        return self.sql(script, "x_loader")

    def ask(self, role, query):
        """The first row, or its only cell, or DENIED."""
        try:
            row = list(self.sql(query, role)[0].values())
        except self.account.error as error:
            assert re.search("not authorized|Insufficient privileges", str(error)), error
            return DENIED
        return row[0] if len(row) == 1 else row

    def mail(self, role, table="x_prd.raw.customers"):
        return self.ask(role, f"select mail from {table} where id = 1")

    def run(self, *arguments, env=None, **options):
        """With the policy as it is by now."""
        self.project.policy(**json.loads(spelt_out(json.dumps(self.policy, ensure_ascii=False))))
        result = self.project.run(
            *map(spelt_out, arguments), env={**self.account.environment, **(env or {})}, **options
        )
        return subprocess.CompletedProcess(
            arguments, result.returncode, shortened(result.stdout), shortened(result.stderr)
        )

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def plan(self, place="prd", **options):
        return [change["description"] for change in self.json("plan", place, **options)["changes"]]

    def apply(self, *options, place="prd", **settings):
        """It reads the state back, and fails unless nothing is left to do."""
        return self.run("apply", place, "--yes", *options, **settings)

    def refusal(self, *options):
        return self.run("apply", "prd", "--yes", *options, status=2).stderr

    def findings(self, *options, place="prd"):
        result = self.run("verify", place, "--json", *options, status=None)
        assert MAIL not in result.stdout + result.stderr and result.returncode in (0, 1), result.stderr
        found = {(it["kind"], it["role"], it["object"]) for it in json.loads(result.stdout)["findings"]}
        assert result.returncode == bool(found), result.stdout
        return found

    def copy(self, *options, **settings):
        return self.run("copy", self.url("x_prd/raw"), self.url("x_dev/raw"), *options, **settings)

    def tables(self, schema="x_dev.raw"):
        return sorted(row["name"] for row in self.sql(f"show tables in schema {schema}"))
