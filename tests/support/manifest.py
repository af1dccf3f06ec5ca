"""A dbt project whose manifest the test writes itself."""

import hashlib
import json

TAGS = {"mail": "hash", "name": "redact", "postal": {"default": {"partial": {"first": 3}}}}
USERS = '"shop"."raw"."users"'


def tagged(tag):
    return {"meta": {"masking_policy": tag}}


class Manifest:
    """A project with the source raw.users, whose files match its manifest."""

    def __init__(self, project):
        self.project, self.nodes, self.macros, self.version = project, {}, {}, 12
        self.columns = {"mail": tagged("mail"), "name": tagged("name"), "postal": tagged("postal")}
        self.catalog = {"source.p.raw.users": ["id", "mail", "name", "postal"]}
        self.policy = {"dbt": {"project": "p"}, "tags": dict(TAGS), "clear": {"raw.users": ["id"]}}
        (project / "p/models").mkdir(parents=True)
        (project / "p/target").mkdir()
        (project / "p/dbt_project.yml").write_text("name: p\n")

    def model(self, name, sql, parents=("source.p.raw.users",), kind="table", **fields):
        node = {
            "resource_type": "model",
            "package_name": "p",
            "name": name,
            "alias": name,
            "database": "shop",
            "schema": "mart",
        }
        code = {"raw_code": sql, "compiled_code": sql, "original_file_path": f"models/{name}.sql"}
        self.nodes[f"model.p.{name}"] = (
            node | code | {"config": {"materialized": kind}, "depends_on": {"nodes": list(parents)}} | fields
        )
        (self.project / f"p/models/{name}.sql").write_text(sql + "\n")

    def write(self, name="p/target/manifest.json"):
        source = {
            "resource_type": "source",
            "name": "users",
            "database": "shop",
            "schema": "raw",
            "columns": self.columns,
        }
        address = f"https://schemas.getdbt.com/dbt/manifest/v{self.version}.json"
        metadata = {
            "dbt_schema_version": address,
            "adapter_type": "postgres",
            "project_id": hashlib.md5(b"p").hexdigest(),
        }
        listed = {
            id: {"columns": {name: {"index": at} for at, name in enumerate(names)}}
            for id, names in self.catalog.items()
        }
        (self.project / name).with_name("catalog.json").write_text(json.dumps({"nodes": {}, "sources": listed}))
        manifest = {
            "metadata": metadata,
            "nodes": self.nodes,
            "sources": {"source.p.raw.users": source},
            "macros": self.macros,
        }
        (self.project / name).write_text(json.dumps(manifest))
        self.project.policy(**self.policy)

    def run(self, *arguments, **options):
        self.write()
        return self.project.run(*arguments, **options)

    def errors(self):
        return self.run("check", status=1).stderr

    def all_classes(self):
        """By table, and then by column."""
        tables = {}
        for it in json.loads(self.run("lineage", "--json").stdout)["columns"]:
            tables.setdefault(it["table"], {})[it["column"]] = f"{it['status']} {it['tag']}"
        return tables

    def classes(self, table="mart.m"):
        return self.all_classes()[table]
