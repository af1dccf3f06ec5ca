"""The vectors on relatives of the engines that cannot run here. Only scripts/test-slow runs this file."""

import re

import pytest
from pyspark.sql import SparkSession
from support import Project
from syntax import syntax_errors
from vectors import BUILT_IN
from zetasql.api import CatalogBuilder, PreparedQuery
from zetasql.types import AnalyzerOptions, LanguageOptions, ProductMode, ZetaSQLBuiltinFunctionOptions

LACKS = {"bigquery": ["real"], "databricks": ["time"]}


def script(folder, dialect, *options):
    return Project(folder).run("conform", "--dialect", dialect, "--sql", *options).stdout


@pytest.fixture(scope="module")
def bigquery():
    """ZetaSQL is the reference evaluator of BigQuery's language. Its default zone is US Pacific."""
    language = LanguageOptions.maximum_features()
    language.product_mode = ProductMode.PRODUCT_EXTERNAL
    catalog = CatalogBuilder("db").with_builtin_functions(ZetaSQLBuiltinFunctionOptions(language_options=language))
    catalog, options = catalog.build(), AnalyzerOptions(language_options=language)

    def rows(sql):
        with PreparedQuery.builder().set_sql(sql).set_analyzer_options(options).set_catalog(catalog).prepare() as query:
            return [[cell.string_value for cell in row.cell] for row in query.execute().content.table_data.row]

    return rows


@pytest.fixture(scope="module")
def databricks(tmp_path_factory):
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "America/St_Johns",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
            yield lambda sql: [list(row) for row in spark.sql(sql).collect()]


def check(rows):
    assert len(rows) == 1 and rows[0][0].startswith("OK: all"), "\n".join(map(str, rows[:40]))


@pytest.mark.parametrize("dialect", LACKS)
def test_the_whole_query(request, tmp_path, dialect):
    check(request.getfixturevalue(dialect)(script(tmp_path, dialect)))


@pytest.mark.parametrize(
    "dialect, kind", [(dialect, it["type"]) for dialect in LACKS for it in BUILT_IN if it["type"] not in LACKS[dialect]]
)
def test_each_type_reading_the_key_as_a_view_does(request, tmp_path, dialect, kind):
    check(request.getfixturevalue(dialect)(script(tmp_path, dialect, "--type", kind)))


@pytest.mark.parametrize("dialect", LACKS)
def test_a_mask_that_does_nothing_is_noticed(request, tmp_path, dialect):
    kinds = ["char(6)", "timestamptz", "uuid", "json", "binary", "date[]"]
    sql = script(tmp_path, dialect, *(f"--type={kind}" for kind in kinds))
    verdict, *rows = request.getfixturevalue(dialect)(re.sub(r"(?m)^when 0 then .*$", "when 0 then val", sql))
    assert verdict[0].startswith("FAILED") and {row[1] for row in rows} == set(kinds)


@pytest.mark.parametrize("dialect", ["snowflake", "redshift", "athena"])
def test_the_query_parses_where_nothing_can_run_it(tmp_path, dialect):
    # The masks themselves take minutes, and the usual tests parse them.
    sql = re.sub(r"(?m)^when (\d+) then .*$", r"when \1 then val", script(tmp_path, dialect))
    # So do the rows, which are all of a kind.
    sql = re.sub(r"(?m)^(\(([4-9]|\d\d), .*\),|union all select ([4-9]|\d\d), .*(?<! typed)(?<! applied))\n", "", sql)
    assert syntax_errors(dialect, sql) == []
