"""A load on Snowflake, as its operator meets it."""

import json

import pytest
from snowflake_account import MAIL, shortened, spelt_out
from support import module

TABLE = "x_prd.raw.optout"
HISTORY = "x_gov.home.bokashi_loads_x_prd"
STAGE = "x_gov.home.inbox"
CALL = "call x_gov.home.load_optout()"
HEADER = "email,business_date,flag\n"
NEW = "jiro@example.net"
WEEK = f"{HEADER}{MAIL},2024-12-01,stop\n{NEW},2024/12/2,stop\nsame@example.jp,2024-12-01,go\n"
BEFORE = [[MAIL, "2024-12-01", "go"], ["same@example.jp", "2024-12-01", "go"]]
AFTER = [[MAIL, "2024-12-01", "stop"], [NEW, "2024-12-02", "stop"], BEFORE[1]]


class Desk:
    """A masked table, its load, and x_ops, who may not read it."""

    def __init__(self, warehouse):
        self.warehouse, self.server = warehouse, warehouse.server
        warehouse.load(
            f"create table {TABLE} (email varchar(40), business_date date, flag varchar(4)); "
            f"insert into {TABLE} values ('{MAIL}', '2024-12-01', 'go'), ('same@example.jp', '2024-12-01', 'go')"
        )
        warehouse.columns["raw.optout"] = {"email": "mail"}
        warehouse.clear["raw.optout"] = ["business_date", "flag"]
        warehouse.roles["x_ops"] = {"granted_to": ["x_keeper"], "warehouses": [f"`{warehouse.account.warehouse}`"]}
        self.rules = {
            "table": "raw.optout",
            "files": "@inbox/No.1_*.csv",
            "key": ["email", "business_date"],
            "purge": True,
            "operators": ["x_ops"],
        }
        warehouse.policy["loads"] = {"optout": self.rules}

    def put(self, content, name="No.1_week.csv", role="x_ops"):
        content = content.encode() if isinstance(content, str) else content
        self.warehouse.account.put(spelt_out(STAGE), name, content, spelt_out(role).upper())

    def staged(self):
        return sorted(
            self.server.catalog.children["DATABASE", spelt_out("X_GOV")]
            .children["SCHEMA", "HOME"]
            .children["STAGE", "INBOX"]
            .files
        )

    def call(self):
        return self.warehouse.ask("x_ops", CALL)

    def error(self, statement=CALL):
        with pytest.raises(self.warehouse.account.error) as caught:
            self.warehouse.sql(statement, "x_ops")
        assert "@example" not in str(caught.value)
        return shortened(str(caught.value))

    def rows(self, outputs="email, to_varchar(business_date, 'YYYY-MM-DD'), flag", table=TABLE):
        return [list(row.values()) for row in self.warehouse.load(f"select {outputs} from {table} order by 1, 2")]

    def history(self, outputs="outcome, rows_read, inserted, updated, unchanged"):
        found = self.warehouse.sql(f"select {outputs} from {HISTORY} order by loaded_at", "x_pii")
        return [list(row.values()) for row in found]

    def session(self):
        """Hanako's own, with x_ops as her role and no secondary ones."""
        self.warehouse.sql("create user x_hanako password = 'secret'")
        self.warehouse.roles["x_ops"]["members"] = ["x_hanako"]
        self.warehouse.apply()
        login = {"LOGIN_NAME": spelt_out("X_HANAKO"), "PASSWORD": "secret"}
        logins = module("snowflake_stand_in.login").Logins(self.server)
        session = self.server.sessions[logins.open(login, {"roleName": spelt_out("x_ops"), "warehouse": "wh"})["token"]]
        session.secondary = False
        return lambda sql: self.server.execute(session, spelt_out(sql)).wire_rows()[0][0]

    def run(self, *arguments, role="x_keeper", **options):
        self.warehouse.sql(f'grant role {role} to user "{self.warehouse.account.user}"')
        env = {f"SNOWFLAKE_CONNECTIONS_{self.warehouse.account.name.upper()}_ROLE": spelt_out(role)}
        return self.warehouse.run("load", "optout", "prd", *arguments, env=env, **options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def file(self, content, name="week.csv"):
        (self.warehouse.project.folder / name).write_text(content)
        return name

    def break_at(self, start, action=None):
        def before(statement):
            if statement.startswith(spelt_out(start)):
                self.server.before = None
                if not action:
                    raise self.warehouse.account.error("100038", f"Value '{MAIL}' is not recognized")
                action()

        self.server.before = before
