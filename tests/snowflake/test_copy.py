"""Copies within Snowflake, out of it, and by self-service."""

import csv
import shutil

import pytest
from snowflake_account import DENIED, MAIL
from support import hashed, missing, module

COPIED = "x_dev.raw.customers"
THEIRS = """create function x_prd.raw.mask_udf(val string) returns varchar as $$ sha1(val) $$;
    create masking policy x_prd.raw.mask as (val string) returns string -> case when current_role() = '{}' then mask_udf(val) else val end;
    create tag x_prd.raw.secret; alter tag x_prd.raw.secret set masking policy x_prd.raw.mask"""


def three_rows(warehouse, name_type="varchar"):
    warehouse.load(f"""create table x_prd.raw.tbl (id int, name {name_type}, etc varchar);
        insert into x_prd.raw.tbl values (1, 'ほげほげ', 'etc'), (2, 'ぴよぴよ', 'hosts'), (3, null, null)""")
    warehouse.tags["pii"] = "hash"
    warehouse.columns["raw.tbl"] = {"*": "clear"}


def copied_names(warehouse):
    return [row["name"] for row in warehouse.sql("select name from x_dev.raw.tbl order by id", "x_keeper")]


def test_clear_tables_are_cloned_and_the_others_built_with_their_grants_and_owner(warehouse):
    warehouse.apply()
    report = warehouse.json("copy", warehouse.url("x_prd/raw"), warehouse.url("x_dev"), "--dry-run")
    assert {it["table"]: it["cloned"] for it in report["tables"]} == {"RAW.CUSTOMERS": False, "RAW.ORDERS": True}
    warehouse.copy()
    assert warehouse.tables() == ["CUSTOMERS", "ORDERS"]
    assert warehouse.mail("x_keeper", COPIED) == warehouse.mail("x_bi") == hashed(MAIL)
    for table in ["customers", "orders"]:
        grants = [
            {
                (it["privilege"], it["grantee_name"])
                for it in warehouse.sql(f"show grants on table {db}.raw.{table}", "x_keeper")
            }
            for db in ["x_prd", "x_dev"]
        ]
        assert grants[0] == grants[1] == {("OWNERSHIP", "X_LOADER"), ("SELECT", "X_GUEST")}
    described = [
        [(it["name"], it["type"], it["null?"]) for it in warehouse.sql(f"describe table {it}", "x_keeper")]
        for it in ["x_prd.raw.customers", COPIED]
    ]
    assert described[0] == described[1]


@pytest.mark.standard
def test_a_copy_on_standard_edition_draws_and_keeps_a_key(warehouse):
    assert "draws one" in warehouse.copy(env={"BOKASHI_PEPPER": None}).stderr
    first = warehouse.mail("x_keeper", COPIED)
    warehouse.copy("--replace", env={"BOKASHI_PEPPER": None})
    assert warehouse.mail("x_keeper", COPIED) == first != hashed(MAIL) and len(first) == 32


def test_a_column_that_was_tagged_a_second_ago_is_masked(warehouse):
    three_rows(warehouse)
    warehouse.copy()
    assert copied_names(warehouse) == ["ほげほげ", "ぴよぴよ", None]
    warehouse.sql(
        "create tag x_prd.raw.pii; alter table x_prd.raw.tbl modify column name set tag x_prd.raw.pii = 'true'",
        "x_keeper",
    )
    warehouse.copy("--replace")
    assert copied_names(warehouse) == [hashed("ほげほげ"), hashed("ぴよぴよ"), None]


def test_a_digest_too_wide_for_its_column_is_refused_up_front_with_the_fix(warehouse):
    three_rows(warehouse, "varchar(10)")
    warehouse.columns["raw.tbl"]["name"] = "pii"
    assert "length: 10" in warehouse.copy(status=2).stderr
    assert warehouse.ask("accountadmin", "show schemas in database x_dev") == DENIED
    warehouse.tags["pii"] = {"default": {"hash": {"length": 10}}}
    warehouse.copy()
    assert copied_names(warehouse)[0] == hashed("ほげほげ")[:10]


@pytest.mark.parametrize("how", ["set masking policy x_prd.raw.mask", "set tag x_prd.raw.secret = 'true'"])
def test_others_masks_are_honoured(warehouse, how):
    three_rows(warehouse)
    warehouse.sql(f"{THEIRS.format('X_KEEPER')}; alter table x_prd.raw.tbl modify column name {how}", "x_keeper")
    assert "Snowflake masks it with X_PRD.RAW.MASK" in warehouse.copy(status=2).stderr
    warehouse.columns["raw.tbl"]["name"] = "pii"
    assert "cannot be shown to see `NAME` raw" in warehouse.copy(status=2).stderr
    warehouse.sql(
        "alter masking policy x_prd.raw.mask set body -> case when current_role() = 'READER' then mask_udf(val) else val end",
        "x_keeper",
    )
    warehouse.copy()
    assert copied_names(warehouse)[0] == hashed("ほげほげ")


def test_a_role_that_sees_masks_or_not_every_row_is_refused(warehouse):
    warehouse.sql(
        """create row access policy x_prd.raw.few as (id number) returns boolean -> id = 1;
        alter table x_prd.raw.orders add row access policy x_prd.raw.few on (id)""",
        "x_keeper",
    )
    assert "hides rows from `X_KEEPER`" in warehouse.copy(status=2).stderr
    warehouse.roles["x_keeper"]["inherits"], warehouse.policy["snowflake"]["unguarded"] = [], ["raw"]
    warehouse.roles["x_loader"]["tier"] = "weak"
    warehouse.apply()
    assert "lacks tier `raw`" in warehouse.copy("--only", "customers", status=2).stderr


def test_a_row_access_policy_comes_along(warehouse):
    warehouse.sql(
        """create row access policy x_prd.raw.few as (id number) returns boolean -> id = 1 or is_role_in_session('X_KEEPER');
        alter table x_prd.raw.orders add row access policy x_prd.raw.few on (id)""",
        "x_keeper",
    )
    assert "clone" not in warehouse.copy().stdout
    warehouse.sql("grant usage on database x_dev to role x_loader; grant usage on schema x_dev.raw to role x_loader")
    assert [warehouse.ask(role, "select count(*) from x_dev.raw.orders") for role in ["x_keeper", "x_loader"]] == [
        "2",
        "1",
    ]


def test_replace_replaces_only_what_a_copy_wrote(warehouse):
    warehouse.copy()
    assert "--replace" in warehouse.copy(status=2).stderr
    warehouse.sql("create table x_dev.raw.mine clone x_dev.raw.orders", "x_keeper")
    warehouse.load("drop table x_prd.raw.orders")
    assert "RAW.ORDERS" in warehouse.copy("--replace").stderr
    assert warehouse.tables() == ["CUSTOMERS", "MINE"]

    back = ["copy", warehouse.url("x_dev/raw"), warehouse.url("x_prd/raw"), "--only", "customers", "--replace"]
    assert "no copy wrote: `RAW.CUSTOMERS`" in warehouse.run(*back, status=2).stderr
    assert "is the source" in warehouse.run("copy", "prd", "prd", status=2).stderr
    warehouse.run(*back, "--destroy", "x_prd")
    assert warehouse.mail("x_keeper") == hashed(MAIL)


def test_someone_s_clone_of_a_copied_table_is_not_a_copy(warehouse):
    warehouse.copy()
    warehouse.sql("create schema x_dev.mine; create table x_dev.mine.orders clone x_dev.raw.orders", "x_keeper")
    assert (
        "no copy wrote"
        in warehouse.run("copy", warehouse.url("x_prd/raw"), warehouse.url("x_dev/mine"), "--replace", status=2).stderr
    )


def test_a_role_whose_tier_shows_less_than_the_copy_gets_no_grant_on_it(warehouse):
    warehouse.roles["x_analyst"] = {"tier": "weak", "read": ["raw.customers"]}
    warehouse.apply()
    assert "SELECT to X_GUEST, who sees less" in warehouse.copy("--tier", "weak").stderr
    assert {it["grantee_name"] for it in warehouse.sql(f"show grants on table {COPIED}", "x_keeper")} == {
        "X_LOADER",
        "X_ANALYST",
    }


def test_empty_and_subset(warehouse):
    warehouse.policy["copy"] = {"empty": ["orders"], "subset": {"raw.customers": "rank = 'gold' -- few"}}
    warehouse.copy()
    assert [warehouse.ask("x_keeper", f"select count(*) from x_dev.raw.{it}") for it in ["customers", "orders"]] == [
        "1",
        "0",
    ]


def test_tags_flow_along_foreign_keys_and_permute_keeps_the_join(warehouse):
    warehouse.load("""create table x_prd.raw.parent (id int, primary key (id)); insert into x_prd.raw.parent values (7);
        create table x_prd.raw.child (parent_id int, foreign key (parent_id) references x_prd.raw.parent (id)); insert into x_prd.raw.child values (7)""")
    warehouse.tags["key"] = "permute"
    warehouse.columns["parent"] = {"id": "key"}
    warehouse.copy()
    (warehouse.project / "parent.csv").write_text("id\n7\n")
    warehouse.run("copy", "parent.csv", "native.csv")
    joined = warehouse.ask("x_keeper", "select id from x_dev.raw.parent join x_dev.raw.child on id = parent_id")
    assert joined == (warehouse.project / "native.csv").read_text().split()[1] != "7"


def failing(warehouse, text, code="100078"):
    def fail(statement):
        if all(word in statement for word in text.split()):
            raise warehouse.account.error(code, f"String '{MAIL}' is too long and would be truncated")

    warehouse.server.before = fail


@pytest.mark.stand_in
def test_a_failure_names_its_table_and_a_rerun_finishes(warehouse):
    warehouse.copy("--tier", "weak")
    warehouse.load("delete from x_prd.raw.orders")
    failing(warehouse, "insert CUSTOMERS")
    error = warehouse.copy("--replace", status=2).stderr
    assert "RAW.CUSTOMERS" in error and MAIL not in error
    assert (
        warehouse.tables() == ["CUSTOMERS", "ORDERS"]
        and warehouse.ask("x_keeper", "select count(*) from x_dev.raw.orders") == "2"
    )

    failing(warehouse, "swap CUSTOMERS")
    assert "cannot swap in RAW.CUSTOMERS" in warehouse.copy("--replace", status=2).stderr
    assert warehouse.mail("x_keeper", COPIED) == "*****@example.jp"
    warehouse.server.before = None
    warehouse.copy()
    assert (warehouse.tables(), warehouse.mail("x_keeper", COPIED)) == (["CUSTOMERS", "ORDERS"], hashed(MAIL))
    assert not [
        it
        for it in warehouse.server.history
        if (it.startswith("update") and "APPLY_LOCK" not in it) or ("clone" in it and "CUSTOMERS" in it)
    ]


@pytest.mark.stand_in
def test_a_column_that_appears_during_the_copy_is_not_cloned(warehouse):
    warehouse.server.before = lambda it: (
        " clone " in it and warehouse.load("alter table x_prd.raw.orders add column mail varchar")
    )
    assert "changed during the copy" in warehouse.copy(status=2).stderr
    assert warehouse.tables() == []


def self_service(warehouse):
    shutil.which("node") or missing("node")
    warehouse.sql("create database x_dev", "x_keeper")
    warehouse.policy["copies"] = {
        "test": {"from": "x_prd.raw", "to": "x_dev.raw", "tier": "strong", "operators": ["x_bi"]}
    }
    warehouse.apply()
    return lambda role="x_bi": warehouse.ask(role, "call x_gov.home.copy_test()")


def raised(warehouse):
    with pytest.raises(warehouse.account.error) as caught:
        warehouse.sql("call x_gov.home.copy_test()", "x_bi")
    return str(caught.value)


def test_an_operator_refreshes_the_copy_without_seeing_raw_data(warehouse):
    three_rows(warehouse)
    warehouse.columns["raw.tbl"]["name"] = "pii"
    call = self_service(warehouse)
    assert (call("x_guest"), call(), call()) == (DENIED, "Tables copied: 3", "Tables copied: 3")
    assert warehouse.tables() == ["CUSTOMERS", "ORDERS", "TBL"] and warehouse.mail("x_keeper", COPIED) == hashed(MAIL)
    assert copied_names(warehouse) == [hashed("ほげほげ"), hashed("ぴよぴよ"), None]
    assert warehouse.plan() == [] and warehouse.findings() == set()
    warehouse.copy("--replace")

    del warehouse.policy["copies"]
    warehouse.apply()
    assert warehouse.sql("show user procedures in schema x_gov.home") == []


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ("alter table x_prd.raw.orders add column mail varchar", "the column MAIL is new"),
        ("create table x_prd.raw.leads (mail varchar)", "the table LEADS is new"),
        (
            "create tag x_prd.raw.name; alter table x_prd.raw.orders modify column yen set tag x_prd.raw.name = 'y'",
            "YEN has got the tag NAME",
        ),
        (
            f"{THEIRS.format('')}; alter table x_prd.raw.customers modify column rank set masking policy x_prd.raw.mask",
            "RANK has got a masking policy",
        ),
        (
            "create row access policy x_prd.raw.few as (id number) returns boolean -> id = 1; alter table x_prd.raw.orders add row access policy x_prd.raw.few on (id)",
            "hides rows",
        ),
        ("create schema x_dev.raw; create table x_dev.raw.orders (mine int)", "no copy wrote"),
    ],
)
def test_the_procedure_raises_when_its_plan_no_longer_holds(warehouse, change, refusal):
    self_service(warehouse)
    warehouse.sql(change, "x_keeper")
    assert refusal in raised(warehouse)
    assert warehouse.mail("x_keeper", COPIED) == DENIED


def test_the_procedure_leaves_no_copy_of_a_renamed_table_that_shows_what_is_now_masked(warehouse):
    three_rows(warehouse)
    call = self_service(warehouse)
    assert call() == "Tables copied: 3"
    warehouse.sql("alter table x_prd.raw.tbl rename to x_prd.raw.members", "x_keeper")
    warehouse.columns["raw.members"] = {**warehouse.columns.pop("raw.tbl"), "name": "pii"}
    warehouse.apply()
    assert "left TBL, which shows the column NAME" in raised(warehouse)


@pytest.mark.stand_in
def test_the_procedure_raises_a_failure_without_its_value(warehouse):
    self_service(warehouse)
    failing(warehouse, "insert CUSTOMERS")
    error = raised(warehouse)
    assert "RAW.CUSTOMERS" in error and MAIL not in error and warehouse.tables() == []


@pytest.mark.stand_in
def test_a_long_plan_lies_where_operators_cannot_read_it_and_each_call_is_on_record(warehouse):
    warehouse.load("; ".join(f"create table x_prd.raw.t{n} as select * from x_prd.raw.customers" for n in range(14)))
    warehouse.columns["raw.t*"], warehouse.clear["raw.t*"] = warehouse.columns["raw.customers"], ["id", "rank"]
    assert self_service(warehouse)() == "Tables copied: 16"
    *_, created = [it for it in warehouse.server.history if it.startswith("create or replace procedure")]
    assert len(created) < 32_000 and warehouse.ask("x_bi", "select 1 from x_gov.home_private.procedure_plans") == DENIED
    assert warehouse.plan() == [] and warehouse.json("audit", "prd")["events"][-1]["kind"] == "copy"


def test_weakening_a_mask_that_only_a_procedure_uses_needs_its_flag(warehouse):
    warehouse.policy["tiers"] = ["weak", "strong", "test"]
    warehouse.policy["copies"] = {"test": {"from": "x_prd.raw", "to": "x_dev.raw"}}
    warehouse.apply()
    warehouse.tags["mail"]["test"] = "email"
    assert "RAW.CUSTOMERS.MAIL" in warehouse.refusal()


def typed_table(warehouse):
    warehouse.load("""create table x_prd.raw.typed (f float, b boolean, t timestamp_ntz, z timestamp_tz, v variant, x binary, e varchar, n varchar);
        insert into x_prd.raw.typed select 0.1::float / 3, true, '2024-02-29 01:02:03.456'::timestamp_ntz,
            to_timestamp_tz('2024-01-01 09:00:00 +09:00'), parse_json('{"a": 1}'), to_binary('abcd', 'HEX'), '', null""")
    warehouse.clear["typed"] = ["*"]


def test_out_to_files(warehouse):
    typed_table(warehouse)
    warehouse.run("copy", "prd", "csv", "--format", "csv")
    warehouse.run("copy", "prd", "parquet")
    with (warehouse.project / "csv/raw.customers.csv").open() as file:
        assert min(csv.DictReader(file), key=lambda row: row["id"]) == {
            "id": "1",
            "name": "***MASKED***",
            "mail": hashed(MAIL),
            "birthday": "",
            "rank": "gold",
        }
    (row,) = module("pyarrow.parquet").read_table(warehouse.project / "parquet/raw.typed.parquet").to_pylist()
    assert [row["f"], row["b"], str(row["t"]), str(row["z"]), row["x"], row["e"], row["n"]] == [
        0.1 / 3,
        True,
        "2024-02-29 01:02:03.456000",
        "2024-01-01 00:00:00+00:00",
        b"\xab\xcd",
        "",
        None,
    ]


def test_out_to_postgres(warehouse, postgres):
    typed_table(warehouse)
    database = postgres.new_name()
    warehouse.run("copy", "prd", database)
    assert database.values("select mail from raw.customers where id = 1") == [hashed(MAIL)]
    assert database.rows("select f, v, x, e, n, z = '2024-01-01Z' from raw.typed") == [
        (0.1 / 3, {"a": 1}, b"\xab\xcd", "", None, True)
    ]


def test_check_and_what_cannot_be_copied(warehouse):
    warehouse.run("check", "prd")
    warehouse.tags["name"] = {"default": {"json": {"paths": {"$.a": "hash"}}}}
    assert "cannot run inside Snowflake" in warehouse.run("check", "prd", status=1).stderr
    assert "did you mean `RAW`" in warehouse.run("copy", warehouse.url("x_prd/rwa"), "out", status=2).stderr


def test_defaults_and_comments_lose_their_raw_values(warehouse):
    warehouse.load("""create table x_prd.raw.tbl (name varchar default 'Ann Okonkwo' comment 'as in Priya Dubois',
        state varchar default 'Open') comment = 'Ask Priya Dubois first'; insert into x_prd.raw.tbl values ('Priya Dubois', 'x')""")
    warehouse.tags["pii"] = "hash"
    warehouse.columns["raw.tbl"] = {"name": "pii", "state": "clear"}
    assert "the default of NAME" in warehouse.copy().stderr
    described = str(
        [warehouse.sql(it, "x_keeper") for it in ["describe table x_dev.raw.tbl", "show tables in schema x_dev.raw"]]
    )
    assert (
        "Okonkwo" not in described and "Priya" not in described and "Ask *** first" in described and "Open" in described
    )
