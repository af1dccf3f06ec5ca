"""sqlfluff parses the SQL for engines that the tests do not run. It proves syntax, not results."""

import pytest
from syntax import syntax_errors
from vectors import SUITES

DIALECTS = ["snowflake", "trino", "athena", "bigquery", "redshift", "databricks"]
# The SQL for the other sizes differs only in its numbers.
TYPES = [suite for suite in SUITES if suite[0] not in ("integer", "bigint", "decimal(38,0)", "real", "char(6)")]


def is_unsupported(dialect, kind, mask):
    is_keyed = any(name in str(mask) for name in ("hash", "permute", "shift", "fake"))
    if kind.endswith("[]") and mask != "nullify":
        return dialect in ("snowflake", "redshift") or (dialect == "databricks" and is_keyed)
    return dialect == "databricks" and kind == "time"


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("suite", TYPES, ids=lambda suite: suite[0])
def test_sql_parses_or_is_refused(project, dialect, suite):
    kind, _, masks = suite
    for mask in masks:
        project.policy(tags={"tag": {"default": mask}})
        refused = is_unsupported(dialect, kind, mask)
        result = project.run("sql", "tag", "--dialect", dialect, "--type", kind, status=2 if refused else 0)
        if refused:
            assert f"{dialect} has no" in result.stderr and result.stdout == ""
        else:
            assert syntax_errors(dialect, f"select {result.stdout} as masked from t\n") == [], mask


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_parser_notices_broken_sql(dialect):
    assert syntax_errors(dialect, "select case when then end as masked from t\n")


@pytest.mark.parametrize("mask, kind", [("permute", "bigint"), ({"fake": "ja.address"}, "text"), ("hash", "text[]")])
def test_bigquery_reads_the_key_once_and_outside_any_array(project, mask, kind):
    project.policy(tags={"tag": {"default": mask}})
    sql = project.run("sql", "tag", "--dialect", "bigquery", "--type", kind).stdout
    assert sql.count("`bokashi`.`key`") == 1 and sql.startswith("with(bokashi_key as (select ")


def test_postgres_refuses_sha1(project):
    project.policy(tags={"tag": {"default": "sha1"}})
    assert "postgres has no built-in SHA-1" in project.run("sql", "tag", "--dialect", "postgres", status=2).stderr
