"""The package's hooks, run by the real dbt-snowflake against the stand-in."""

import contextlib
import csv

import pytest
from snowflake_account import DENIED, MAIL, spelt_out
from support import hashed, module
from transformed import EXAMPLE, PACKAGE, example_in

pytestmark = pytest.mark.stand_in
WEAK_MAIL = "*****@example.jp"
RELATIONS = ["staging.stg_customers", "staging.staff", "history.plan_history"]
RELATIONS += [
    f"mart.{name}" for name in ["dim_customers", "plans", "receipts", "audience", "contacts_v1", "contacts_v2"]
]
RAW_VALUES = [MAIL, "taro@example.com", "花子", "一郎", "100-0001", "'0001'"]


class Mart:
    """examples/dbt in the database x_prd, where dbt has the role x_dbt."""

    def __init__(self, warehouse):
        self.warehouse, self.server, self.run = warehouse, warehouse.server, warehouse.run
        warehouse.load("drop schema x_prd.raw")
        lake = (EXAMPLE / "lake.sql").read_text().replace(" lake", " x_prd.lake").strip().rstrip(";")
        warehouse.load(lake.replace("timestamp", "timestamp_ntz"))
        warehouse.sql("create role x_dbt; grant role x_dbt to role x_keeper; grant role x_dbt to user admin")
        self.dbt, example = example_in(warehouse.project)
        self.dbt.write("dbt_project.yml", (self.dbt / "dbt_project.yml").read_text().split("dispatch:")[0])
        self.dbt.profile("shop", prd=self.output("x_prd"), dev=self.output("x_dev"))
        warehouses = {"warehouses": ["wh"]}
        warehouse.policy |= {key: example[key] for key in ["dbt", "tags", "clear"]} | {"columns": {}}
        warehouse.policy["roles"] = {
            "x_bi": example["roles"]["bi"] | warehouses,
            "x_analyst": example["roles"]["analyst"] | {"inherits": ["x_bi"]},
            "x_pii": {"tier": "raw", "inherits": ["x_analyst"], "read": ["lake.*"]},
            "x_dbt": example["roles"]["dbt"] | warehouses,
            "x_keeper": {"external": True, "inherits": ["x_pii"]},
            "x_loader": {"external": True, "tier": "raw"},
        }
        warehouse.sql("grant usage on warehouse wh to role x_dbt; grant usage on database x_prd to role x_dbt")
        self.run("dbt", "package", PACKAGE, "--macros-only")

    def output(self, database):
        address = {"account": "a", "host": "127.0.0.1", "port": self.server.port, "protocol": "http"}
        login = {"user": "admin", "password": "secret", "role": spelt_out("x_dbt"), "warehouse": "wh"}
        return {
            "type": "snowflake",
            **address,
            **login,
            "database": spelt_out(database),
            "schema": "mart",
            "threads": 4,
        }

    def package(self):
        self.dbt.run("compile")
        self.run("dbt", "package", PACKAGE, "--place", "prd")

    def start(self):
        self.package()
        self.warehouse.apply()
        return self.dbt.run("build")

    def edit(self, name, old, new):
        text = (self.dbt / name).read_text()
        assert old in text
        self.dbt.write(name, text.replace(old, new))

    def cell(self, role, table, column):
        return self.warehouse.ask(role, f"select {column} from x_prd.{table} order by id limit 1")

    @contextlib.contextmanager
    def watched(self, fails_at=None):
        """Reads everything as a masked role between each two statements, as if dbt had been stopped there."""
        leaks, states = [], []

        def look(after):
            states.append(after)
            for table in RELATIONS:
                with contextlib.suppress(self.warehouse.account.error):
                    rows = str(self.warehouse.sql(f"select * from x_prd.{table}", "x_analyst"))
                    leaks.extend((table, after) for value in RAW_VALUES if value in rows)

        def before(statement):
            for previous in self.server.history[-2:-1]:
                if not previous.lstrip().lower().startswith(("show", "select", "desc")):
                    look(previous)
            if fails_at and fails_at in statement:
                raise module("snowflake_stand_in").SqlError("000604", "SQL execution canceled")

        self.server.before = before
        yield states
        self.server.before = None
        look("the end")
        assert leaks == []


@pytest.fixture
def mart(warehouse):
    yield Mart(warehouse)
    # The rest is dbt's own SQL, which is not under test.
    warehouse.server.history[:] = [
        it for it in warehouse.server.history if '"app": "dbt"' not in it or '"BOKASHI_' in it
    ]


def test_no_statement_of_a_build_shows_a_raw_value_and_the_plan_stays_empty(mart):
    warehouse = mart.warehouse
    with mart.watched() as states:
        assert "bokashi:" not in mart.start()
        assert warehouse.plan() == []
        mart.edit("dbt_project.yml", "  shop:\n", "  +copy_grants: true\n  shop:\n")
        warehouse.load("insert into x_prd.lake.orders values (4, 1, 100)")
        mart.dbt.run("build")
    assert len(states) > 60
    assert warehouse.plan() == [] and warehouse.findings() == set()
    assert len(warehouse.json("check", "prd")["problems"]) == 1

    for table in ["staging.stg_customers", "mart.dim_customers", "mart.receipts", "mart.contacts_v2"]:
        assert [mart.cell(role, table, "email") for role in ["x_pii", "x_analyst"]] == [MAIL, WEAK_MAIL], table
    assert mart.cell("x_bi", "mart.dim_customers", "email, street_code, birthday, yen") == [
        hashed(MAIL),
        None,
        "6574",
        "5280",
    ]
    assert mart.cell("x_bi", "mart.audience", "email_hash") == hashed(MAIL)
    assert warehouse.ask("x_bi", "select last_email from x_prd.mart.plans where plan = 'gold'") == hashed(MAIL)
    assert mart.cell("x_bi", "staging.staff", "id") == DENIED


@pytest.mark.slow
def test_a_changed_model_stops_before_its_rows_arrive_and_a_failed_hook_shows_nothing(mart):
    mart.start()
    mart.edit("models/staging/stg_customers.sql", "birthday, plan,", "birthday, mail as plan,")
    mart.warehouse.load("insert into x_prd.lake.orders values (4, 1, 100)")
    assert "is left as it was, because `stg_customers` has changed" in mart.dbt.run("build", status=1)
    assert mart.cell("x_analyst", "mart.dim_customers", "plan, yen") == ["gold", "5180"]

    mart.package()
    with mart.watched(fails_at='DIM_CUSTOMERS" modify column "EMAIL"'):
        mart.dbt.run("build", status=1)
    assert mart.cell("x_analyst", "mart.dim_customers", "id, plan") == DENIED
    with mart.watched():
        assert "bokashi:" not in mart.dbt.run("build")
    assert mart.warehouse.ask("x_analyst", "select plan from x_prd.mart.receipts where id = 4") == WEAK_MAIL
    assert mart.warehouse.plan() == []

    mart.edit("models/staging/stg_customers.sql", "mail as plan", "plan")
    mart.dbt.write("models/mart/plans_sold.sql", "select id, plan from {{ ref('receipts') }}")
    mart.package()
    with mart.watched():
        assert "its earlier rows may hold other data" in mart.dbt.run("build", status=1)
    assert "its parent `receipts` holds rows that" in mart.dbt.run("run", "-s", "plans_sold", status=1)
    assert mart.warehouse.ask("x_analyst", "select plan from x_prd.mart.receipts where id = 4") == WEAK_MAIL
    mart.dbt.run("compile")
    assert "`MART.RECEIPTS.PLAN`: held back below tier `raw`" in mart.warehouse.apply().stderr
    mart.run("copy", "prd", "out", "--format", "csv")
    *_, last = csv.DictReader((mart.warehouse.project / "out/mart.receipts.csv").read_text().splitlines())
    assert last["plan"] == last["email"] == hashed(MAIL)


@pytest.mark.slow
def test_a_new_tag_reaches_the_rows_that_earlier_code_wrote(mart):
    mart.start()
    mart.edit("models/mart/receipts.sql", "o.yen,", "0 as yen,")
    mart.package()
    mart.dbt.run("run", "-s", "receipts")
    policy = mart.warehouse.policy
    policy["clear"]["lake.orders"].remove("yen")
    policy["tags"]["amount"] = "nullify"
    policy["columns"] = {"lake.orders": {"yen": "amount"}}
    mart.package()
    mart.warehouse.apply()
    assert mart.warehouse.ask("x_analyst", "select count(yen) from x_prd.mart.receipts") == "0"
    assert "its earlier rows may hold other data in YEN" in mart.dbt.run("run", "-s", "receipts", status=1)


@pytest.mark.slow
def test_an_operator_s_copy_stops_at_a_column_that_was_rebuilt_with_another_tag(mart):
    warehouse = mart.warehouse
    warehouse.sql("create database x_dev", "x_keeper")
    warehouse.policy["copies"] = {
        "test": {"from": "x_prd.mart", "to": "x_dev.mart", "tier": "weak", "operators": ["x_bi"]}
    }
    mart.dbt.write(
        "models/mart/moved.sql",
        "{{ config(materialized='table') }} select postal_code as c from {{ ref('stg_customers') }}",
    )
    mart.start()
    warehouse.apply()
    assert "Tables copied" in warehouse.ask("x_bi", "call x_gov.home.copy_test()")
    mart.edit("models/mart/moved.sql", "postal_code", "name")
    mart.package()
    mart.dbt.run("run", "-s", "moved")
    with pytest.raises(warehouse.account.error, match="the column C has got the tag"):
        warehouse.sql("call x_gov.home.copy_test()", "x_bi")


@pytest.mark.slow
def test_a_project_moves_from_its_own_policies_with_no_bare_moment(mart):
    """The steps of docs/dbt-snow-mask.md, with a fake as one of the masks."""
    warehouse = mart.warehouse
    warehouse.sql(
        """create masking policy x_prd.lake.pii_mail as (val varchar) returns varchar -> null;
        alter table x_prd.lake.user_info modify column mail set masking policy x_prd.lake.pii_mail""",
        "x_keeper",
    )
    warehouse.policy["tags"]["name"] = {"default": {"fake": "ja.name"}}
    mart.package()
    assert "unset" not in str(warehouse.json("plan", "prd", "--adopt")["sql"])
    assert "in place of `X_PRD.LAKE.PII_MAIL on MAIL`" in warehouse.apply("--adopt").stdout
    mart.dbt.run("build")
    name, mail = mart.cell("x_bi", "mart.dim_customers", "name, email")
    assert mail == hashed(MAIL) and name not in (None, mart.cell("x_pii", "mart.dim_customers", "name"))
    warehouse.sql("drop masking policy x_prd.lake.pii_mail", "x_keeper")
    assert warehouse.plan() == [] and warehouse.findings() == set()


@pytest.mark.slow
def test_the_guard_keeps_a_table_and_its_grants_from_a_view_of_its_name(mart):
    warehouse = mart.warehouse
    mart.package()
    warehouse.apply()
    warehouse.sql("create table x_prd.mart.plans (id int)", "x_dbt")
    warehouse.sql("create table x_prd.mart.audience (id int)", "x_keeper")
    warehouse.sql(
        "create role x_intern; grant select on table x_prd.mart.plans to role x_intern; grant select on table x_prd.mart.audience to role x_dbt"
    )
    errors = mart.run("check", "prd", status=1).stderr
    assert "would replace the table `MART.PLANS` with a view. The grants to `X_PII`, `X_INTERN` are at stake" in errors
    assert "would replace the table `MART.AUDIENCE`, which dbt did not build (`X_KEEPER` owns it)" in errors
    output = mart.dbt.run("build", status=1)
    assert spelt_out("with a view. These grants are at stake: SELECT to X_PII, SELECT to X_INTERN") in output
    assert spelt_out("which dbt did not build (X_KEEPER owns it)") in output
    assert {"PLANS", "AUDIENCE"} <= set(warehouse.tables("x_prd.mart"))


@pytest.mark.slow
def test_on_a_masked_copy_the_hooks_only_grant(mart):
    warehouse = mart.warehouse
    mart.start()
    warehouse.policy["targets"]["dev"] = {"url": warehouse.url("x_dev"), "holds": "strong", "role_prefix": "x_dev_"}
    warehouse.policy["roles"]["x_bi"]["read"] = ["mart.dim_customers"]
    mart.run("copy", "prd", "dev")
    assert warehouse.ask("x_keeper", "select email, street_code from x_dev.mart.dim_customers where id = 1") == [
        hashed(MAIL),
        None,
    ]
    warehouse.apply(place="dev")
    assert warehouse.plan("dev") == []
    mart.run("copy", "prd", "dev", "--replace")
    warehouse.apply(place="dev")
    start = len(mart.server.history)
    mart.dbt.run("build", "--target", "dev", "--full-refresh")
    assert not [it for it in mart.server.history[start:] if "masking polic" in it]
    assert warehouse.plan("dev") == []
    assert warehouse.ask("x_dev_x_bi", "select email from x_dev.mart.dim_customers where id = 1") == hashed(MAIL)


@pytest.mark.standard
@pytest.mark.slow
def test_standard_edition_keeps_its_secure_views_and_stops_a_model_that_changed_since_apply(mart):
    mart.start()
    mart.warehouse.apply()
    mart.dbt.run("build")
    assert mart.warehouse.plan() == []
    assert [
        mart.cell("x_analyst", table, "email") for table in ["mart_masked.dim_customers", "mart.dim_customers"]
    ] == [WEAK_MAIL, DENIED]
    mart.edit("models/staging/stg_customers.sql", "birthday, plan,", "birthday, mail as plan,")
    mart.package()
    assert "`stg_customers` has changed since the last `bokashi apply`" in mart.dbt.run("build", status=1)
    assert mart.cell("x_analyst", "mart_masked.dim_customers", "plan") == "gold"
    mart.edit("models/staging/stg_customers.sql", "mail as plan", "plan")
    mart.dbt.write(
        "models/mart/receipts.sql", "{{ config(materialized='incremental') }} select 1 as id, 'none' as email"
    )
    mart.dbt.run("compile")
    assert "`MART.RECEIPTS.EMAIL` more than the manifest does" in mart.run("copy", "prd", "out", status=2).stderr


def test_a_rebuilt_model_gets_its_row_filter_again_before_any_value_shows(mart):
    warehouse, seen = mart.warehouse, set()
    rows = {"mart.dim_customers": "plan = 'gold'"}
    warehouse.policy["roles"]["x_gold"] = {
        "tier": "raw",
        "read": list(rows),
        "rows": rows,
        "warehouses": ["wh"],
        "granted_to": ["x_keeper"],
    }
    mart.edit("dbt_project.yml", "  shop:\n", "  +copy_grants: true\n  shop:\n")
    mart.start()
    query = "select count(*), count(email) from x_prd.mart.dim_customers"
    assert warehouse.ask("x_gold", query) == DENIED
    mart.package()
    warehouse.apply()
    mart.server.before = lambda _: seen.add(warehouse.ask("x_gold", query.replace("count(*), ", "")))
    mart.dbt.run("build", "--full-refresh")
    mart.server.before = None
    assert warehouse.ask("x_gold", query) == ["1", "1"] and seen <= {"0", "1", DENIED}
    assert warehouse.plan() == [] and warehouse.findings() == set()
    mart.edit("dbt_project.yml", "  +copy_grants: true\n", "  +copy_grants: true\n  +copy_tags: true\n")
    assert "`copy_tags` would keep its columns readable" in mart.dbt.run("run", status=1)
