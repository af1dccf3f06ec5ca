"""examples/dbt, with a database for it."""

import contextlib
import json
import random
import shutil
import threading

from dbt_project import DbtProject, postgres_output
from governed import MAIL, Shop
from support import ROOT, module

EXAMPLE = ROOT / "examples/dbt"
PACKAGE = "transform/bokashi"
WEAK_MAIL = "*****@example.jp"


def example_in(project):
    """The dbt project, linked to a package that is yet to be written, and the policy."""
    shutil.copytree(
        EXAMPLE / "transform", project / "transform", ignore=shutil.ignore_patterns("bokashi", "dbt_packages")
    )
    dbt = DbtProject(project / "transform")
    dbt.install(bokashi=project / PACKAGE)
    return dbt, module("yaml").safe_load((EXAMPLE / "bokashi.yml").read_text())


class Transformed(Shop):
    """On PostgreSQL, where dbt logs in as a role of its own."""

    def __init__(self, project, server):
        self.project, self.server = project, server
        server.rows("create role keeper login createrole createdb; create role dbt login; grant dbt to keeper")
        self.admin = server.create(options="owner keeper")
        self.owner, self.builder = self.admin.used_by("keeper"), self.admin.used_by("dbt")
        self.owner.rows((EXAMPLE / "lake.sql").read_text())
        self.dev = server.new_name()
        self.dbt, self.policy = example_in(project)
        self.dbt.profile(
            "shop", prd=postgres_output(self.builder, "mart"), dev=postgres_output(self.dev.used_by("dbt"), "mart")
        )
        dev = {**self.policy["targets"]["dev"], "url": str(self.dev.used_by("keeper"))}
        self.policy["targets"] = {"shop": str(self.owner), "dev": dev}
        self.roles, self.tags, self.clear = self.policy["roles"], self.policy["tags"], self.policy["clear"]
        self.run("dbt", "package", PACKAGE, "--macros-only")

    def package(self):
        """Brings the manifest and the package up to date."""
        self.dbt.run("compile")
        return self.run("dbt", "package", PACKAGE, "--place", "shop")

    def start(self):
        self.package()
        self.apply()
        return self.dbt.run("build")

    def build(self, *arguments, status=0):
        """What `bokashi dbt build` printed."""
        self.project.policy(**self.policy)
        return self.dbt.build_with(self.project, "shop", *arguments, status=status)

    def edit(self, name, old, new):
        text = (self.dbt / name).read_text()
        assert old in text
        self.dbt.write(name, text.replace(old, new))

    def row(self, role, table, columns="*", database=None):
        """The first row as a mapping, or DENIED."""
        return self.ask(role, f"select to_json(t) from (select {columns} from {table} order by 1) as t", database)

    def lineage(self, *options):
        columns = json.loads(self.run("lineage", "--json", *options).stdout)["columns"]
        return {f"{it['table']}.{it['column']}": it for it in columns}


def assert_sound(mart):
    assert mart.plan() == []
    assert mart.findings("--strict") == set()


@contextlib.contextmanager
def polling(mart, role, queries):
    """Gives the set of what each query answered, or of the names of its errors, while the block ran."""
    seen, done = {query: set() for query in queries}, threading.Event()

    def poll(query):
        # Readers that keep exactly in step could leave no moment at which a build gets all its locks.
        pauses = random.Random(query)
        with mart.admin.connect() as connection:
            connection.execute(f"set session authorization {role}")
            while not done.wait(pauses.uniform(0, 0.03)):
                try:
                    seen[query].add(str(connection.execute(query, prepare=False).fetchone()))
                except module("psycopg").Error as error:
                    seen[query].add(type(error).__name__)

    threads = [threading.Thread(target=poll, args=(query,)) for query in queries]
    for thread in threads:
        thread.start()
    try:
        yield seen
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert MAIL not in str(seen)


def masked(table):
    return table.replace(".", "_masked.")
