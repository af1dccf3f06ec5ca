"""A shop with a load into its customers, and an operator who may not read them."""

import json

HEADER = "mail,name,birthday,rank\n"
ROWS = "select mail, name, birthday::text, rank from raw.customers order by id"


class Inbox:
    def __init__(self, shop):
        self.shop, self.folder = shop, shop.project / "inbox"
        self.folder.mkdir()
        shop.owner.rows("create role kei login")
        shop.roles["ops"] = {"members": ["kei"]}
        self.rules = {"table": "raw.customers", "files": "inbox/No.1_*", "key": ["mail"], "operators": ["ops"]}
        shop.policy["loads"] = {"people": self.rules}
        self.operator = shop.admin.used_by("kei")

    def table(self, definition, key=("id",), **rules):
        """Points the load at a new table of clear columns."""
        self.shop.owner.rows(f"create table raw.t ({definition})")
        self.shop.clear["raw.t"] = ["*"]
        self.rules.update(table="raw.t", key=list(key), **rules)

    def put(self, content, name="No.1_a.csv"):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, *options, place="shop", status=0):
        return json.loads(self.shop.run("load", "people", place, "--json", *options, status=status).stdout)

    def counts(self, *options, **settings):
        report = self.load(*options, **settings)
        return [report[it] for it in ["rows_read", "inserted", "updated", "unchanged"]]

    def refusal(self, *options, status=1, **settings):
        """The report of a load that must leave the tables and the files alone."""
        before = self.shop.admin.dump("--schema=raw", "--exclude-table-data=raw.*_seq"), set(self.folder.iterdir())
        report = self.load(*options, status=status, **settings)
        assert (
            self.shop.admin.dump("--schema=raw", "--exclude-table-data=raw.*_seq"),
            set(self.folder.iterdir()),
        ) == before
        return report

    def error(self, *options, **settings):
        problems = self.refusal(*options, **settings)["problems"]
        return " ".join(f"{it['message']}; {it['help']}" for it in problems if it["severity"] == "error")

    def flaws(self, **settings):
        return [(it["line"], it["column"], it["cause"]) for it in self.refusal(**settings)["bad_rows"]]

    def rows(self, sql=ROWS):
        return self.shop.admin.rows(sql)

    def history(self):
        return self.rows(
            "select who, files, is_loaded, rows_read, inserted, updated from bokashi_loads.history order by at"
        )
