"""`conform` passes on engines that are right, and names each result of one that has been made wrong."""

import hashlib
import json
import re

import pytest
from support import KEY, ROOT, module
from vectors import BUILT_IN

DIALECTS = ["snowflake", "postgres", "duckdb", "trino", "athena", "bigquery", "redshift", "databricks"]
TEST_KEY = hashlib.sha256(b"bokashi's public test pepper").hexdigest()
RESULTS = sum((len(suite["values"]) + 1) * len(suite["masks"]) for suite in BUILT_IN)


def script(project, dialect, *options):
    return project.run("conform", "--dialect", dialect, "--sql", *options).stdout


def conform(project, *arguments, status=0):
    return json.loads(project.run("conform", *arguments, "--json", status=status).stdout)


@pytest.fixture
def duck():
    with module("duckdb").connect(config={"autoinstall_known_extensions": False}) as connection:
        yield connection.execute("set timezone = 'America/St_Johns'")


def test_the_vectors_cover_each_mask_that_has_sql_and_each_documented_type():
    page = (ROOT / "docs/masks.md").read_text()
    documented = set(re.findall(r"(?m)(?:^\| |^\| `sha256`, )`\{?(\w+)", page.split("\n## ")[0]))
    covered = {mask if isinstance(mask, str) else next(iter(mask)) for suite in BUILT_IN for mask in suite["masks"]}
    assert covered == (documented | {"sha1"}) - {"json", "scramble", "scrub", "when", "sql"}
    types = set(re.findall(r"`([a-z]+)", page.split("## Types")[1].split("synonyms")[0]))
    assert {re.match("[a-z]+", suite["type"].replace("bytea", "binary"))[0] for suite in BUILT_IN} == types


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_query_fits_a_console_and_holds_only_the_test_key(project, dialect):
    sql = script(project, dialect)
    assert len(sql.encode()) < (262_144 if dialect == "athena" else 1_000_000)
    assert TEST_KEY in sql and KEY not in sql
    assert script(project, dialect) == sql


def test_the_query_passes_on_duckdb(project, duck):
    assert [row[0] for row in duck.execute(script(project, "duckdb")).fetchall()] == [
        f"OK: all {RESULTS} results are the same"
    ]


def test_the_query_lists_what_a_wrong_duckdb_gives(project, duck):
    duck.execute(
        "create macro sha1(x) as case x when 'a' then upper(system.sha1(x)) when '@' then null else system.sha1(x) end"
    )
    verdict, *rows = duck.execute(script(project, "duckdb", "--type", "text")).fetchall()
    assert re.fullmatch(r"FAILED: 2 of \d+ results differ", verdict[0])
    a, at = (hashlib.sha1(text).hexdigest() for text in (b"a", b"@"))
    assert [(*row[:4], *row[5:]) for row in rows] == [
        ("differs", "text", "sha1", "a", a, a.upper()),
        ("differs", "text", "sha1", "@", at, None),
    ]


def test_each_type_s_comparison_notices_a_mask_that_does_nothing(project, duck):
    broken, count = re.subn(r"(?m)^when 0 then .*$", "when 0 then val", script(project, "duckdb"))
    assert count == len(BUILT_IN)
    # The first mask of text is `keep`, and the test above has that type.
    assert len({row[1] for row in duck.execute(broken).fetchall()[1:]}) == len(BUILT_IN) - 1


def test_postgres_passes_for_a_role_that_may_do_nothing(project, postgres):
    database, role = postgres.create(), postgres.role()
    database.rows(f"revoke temp on database {database.name} from public")
    database.rows(f"alter role {role} set default_transaction_read_only = on")
    project.policy(targets={"prod": re.sub("//[^@]*@", f"//{role}@", str(database))})
    report = conform(project, "prod")
    assert (report["differences"], report["errors"]) == ([], [])
    assert report["not_checked"] == [{"type": "text", "mask": "sha1", "reason": "postgres has no built-in SHA-1"}]
    assert report["results"] == RESULTS - len(BUILT_IN[0]["values"]) - 1

    with database.connect() as connection:
        connection.execute("set timezone = 'America/St_Johns'; set datestyle = 'German, DMY'; set jit = off")
        rows = connection.execute(script(project, "postgres")).fetchall()
    assert [row[0] for row in rows] == [f"OK: all {report['results']} results are the same"]


def test_a_wrong_result_and_an_error_on_postgres_are_findings(project, postgres):
    database = postgres.create("""
        create or replace function pg_catalog.strpos(text, text) returns integer language sql
            as $$ select case when $1 = 'taro@example.com' then 16 else position($2 in $1) end $$;
        alter function pg_catalog.translate(text, text, text) rename to lost""")
    report = conform(project, database, "--type", "text", status=1)
    wrong = {
        "input": "taro@example.com",
        "by": None,
        "expected": "*****@example.com",
        "actual": "*****@",
    }
    assert report["differences"] == [{"type": "text", "mask": "email", **wrong}]
    (error,) = report["errors"]
    assert error["mask"] == "hash(fold)" and "translate" in error["reason"]
    text = project.run("conform", database, "--type", "text", status=1).stdout
    assert 'email on text: "taro@example.com" gives "*****@", not "*****@example.com"' in text
    assert "and 1 mask failed" in text


@pytest.fixture
def history(warehouse):
    """What the stand-in is sent from now on. sqlfluff is spared it, and parses its shape in the slow suite."""
    sent = warehouse.server.history if warehouse.server else []
    sent.clear()
    yield sent
    sent.clear()


def test_snowflake_passes_and_is_only_read(warehouse, history):
    # The stand-in takes minutes to plan the subqueries of `permute` and `fake`. The printed query has none.
    kinds = ["char(6)", "decimal(6,2)", "double", "real", "uuid", "binary", "date[]"] if warehouse.server else []
    report = warehouse.json("conform", "prd", *(f"--type={kind}" for kind in kinds))
    assert (report["differences"], report["errors"]) == ([], []) and report["results"] > 150
    assert {it["type"] for it in report["not_checked"]} >= {"real", "date[]"}
    assert [it for it in history if not it.startswith(("with bokashi_test_key", "use ", "select "))] == []


@pytest.mark.slow
def test_the_query_passes_on_snowflake(warehouse, history):
    (row,) = warehouse.account.sql(script(warehouse.project, "snowflake"))
    assert row["VERDICT"].startswith("OK: all")


@pytest.mark.stand_in
def test_a_session_that_can_run_nothing_is_not_a_finding(warehouse, history, monkeypatch):
    def refuse(*_, **__):
        raise warehouse.account.error("000606", "No active warehouse selected in the current session.")

    with monkeypatch.context() as patch:
        patch.setattr(module("snowflake_stand_in.store").Store, "query", lambda _, sql: refuse())
        assert "warehouse" in warehouse.run("conform", "prd", "--type", "boolean", status=2).stderr


def test_what_cannot_be_checked_is_refused(project):
    for arguments, message in [
        ([], "PLACE"),
        (["--sql"], "--dialect"),
        (["--dialect", "trino"], "--sql"),
        (["a.csv", "--dialect", "trino", "--sql"], "cannot be used with"),
        (["a.csv"], "runs masks as SQL"),
        (["--dialect", "trino", "--sql", "--type", "varchar(9)"], "use one of text, varchar(6)"),
        (["--dialect", "databricks", "--sql", "--type", "time"], "nothing to check: databricks has no time type"),
    ]:
        assert message in project.run("conform", *arguments, status=2).stderr
