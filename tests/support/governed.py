"""The database and policy of examples/roles, owned by a role with CREATEROLE that is no superuser."""

import json

from support import ROOT, module

EXAMPLE = ROOT / "examples/roles"
DENIED = "denied"
MAIL = "hanako@example.jp"


class Shop:
    def __init__(self, project, server):
        self.project, self.server = project, server
        server.rows("create role keeper login createrole")
        self.admin = server.create(options="owner keeper")
        self.owner = self.admin.used_by("keeper")
        self.owner.rows((EXAMPLE / "shop.sql").read_text())
        self.policy = module("yaml").safe_load((EXAMPLE / "bokashi.yml").read_text())
        self.policy["targets"]["shop"] = str(self.owner)
        self.roles, self.tags = self.policy["roles"], self.policy["tags"]
        self.columns, self.clear = self.policy["columns"], self.policy["clear"]

    def run(self, *arguments, **options):
        """With the policy as it is by now."""
        self.project.policy(**self.policy)
        return self.project.run(*arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def plan(self, place="shop"):
        return [change["description"] for change in self.json("plan", place)["changes"]]

    def apply(self, *options, place="shop", **settings):
        result = self.run("apply", place, "--yes", *options, **settings)
        assert self.plan(place) == []
        return result

    def refusal(self, *options):
        """The error of an apply that must change nothing."""
        before = self.state()
        error = self.run("apply", "shop", "--yes", *options, status=2).stderr
        assert self.state() == before
        return error

    def state(self):
        members = "select roleid::regrole::text, member::regrole::text from pg_auth_members order by 1, 2"
        return self.admin.dump(), self.admin.rows(members), self.role_names()

    def role_names(self):
        return set(self.admin.values("select rolname from pg_roles"))

    def findings(self, *options, place="shop"):
        """Each one's kind, role and object."""
        result = self.run("verify", place, "--json", *options, status=None)
        assert MAIL not in result.stdout + result.stderr
        assert result.returncode in (0, 1), result.stderr
        found = {(it["kind"], it["role"], it["object"]) for it in json.loads(result.stdout)["findings"]}
        assert result.returncode == bool(found), result.stderr
        return found

    def ask(self, role, sql, database=None):
        """The statement's first value, or DENIED."""
        with (database or self.admin).connect() as connection:
            connection.execute(f'set session authorization "{role}"')
            try:
                cursor = connection.execute(sql)
            except module("psycopg").errors.InsufficientPrivilege:
                return DENIED
            return cursor.fetchone()[0] if cursor.description else None

    def mail(self, role, table="raw_masked.customers", database=None):
        return self.ask(role, f"select mail from {table} where id = 1", database)

    def add_builder(self, name="dbt", schema="mart"):
        """A login that builds tables in a schema, as dbt's does."""
        self.owner.rows(f"create role {name} login; grant {name} to keeper; create schema {schema}")
        self.roles[name] = {"external": True, "tier": "raw", "read": ["raw.*"], "create": [schema]}
        self.roles["guest"]["read"].append(f"{schema}.*")
        self.apply()
        return self.admin.used_by(name)
