"""One table with a load into it, on PostgreSQL or in a DuckDB file."""

import json

import pytest
from duckdb_file import DuckFile


class Target:
    """Its owner loads, and has run no `apply`."""

    def __init__(self, project, server):
        self.project = project
        self.place = server.create() if server else DuckFile(project / "shop.duckdb", "select 1")
        self.sql = self.place.rows if server else self.place.run
        self.is_postgres, self.masks, self.rules = bool(server), {}, {"table": "t", "key": ["id"]}

    def run(self, *arguments, **options):
        self.project.rules({f"t.{name}": mask for name, mask in self.masks.items()}, loads={"rows": self.rules})
        return self.project.run(*arguments, **options)

    def rows(self):
        return self.sql("select * from t order by 1")

    def load(self, content, status=0, **options):
        """The content is a file's name, or CSV."""
        if "\n" in content:
            (self.project / "in.csv").write_text(content)
        file = "in.csv" if "\n" in content else content
        return json.loads(self.run("load", "rows", self.place, file, "--json", status=status, **options).stdout)

    def flaws(self, content, **options):
        before = self.rows()
        report = self.load(content, status=1, **options)
        assert self.rows() == before and report["loaded"] is False
        return [(it["line"], it["column"], it["cause"]) for it in report["bad_rows"]]

    def export(self, tier="strong", **options):
        """The text of a copy, which has lost its record on the way."""
        self.run("copy", self.place, tier, "--format", "csv", "--tier", tier, "--replace", **options)
        (file,) = (self.project / tier).glob("*t.csv")
        return file.read_text()


@pytest.fixture(params=["postgres", "duckdb"])
def target(project, request, postgres):
    return Target(project, postgres if request.param == "postgres" else None)
