"""`doctor` in its short form. tests/snowflake has the long one."""

import json

import pytest
from places import PLACES

NAMES = {
    "postgres": ["connection", "tables", "masks", "rights", "pg_dump"],
    "mysql": ["connection", "tables", "masks", "rights", "triggers"],
    "duckdb": ["connection", "tables", "masks"],
    "sqlite": ["tables"],
}


def results(project, *arguments, **options):
    report = json.loads(project.run("doctor", *arguments, "--json", **options).stdout)
    return {it["name"]: it["result"] for it in report["checkups"]}


@pytest.mark.parametrize("kind", NAMES)
def test_each_engine_has_its_lines(request, project, postgres, kind):
    place = PLACES[kind](request)
    place.fill()
    assert results(project, place.url) == {
        name: "not_checked" if name == "rights" else "passed" for name in NAMES[kind]
    }


def test_what_is_lacking_fails_its_line(project, shop):
    shop.run("doctor", "shop")
    shop.server.rows("alter role keeper nocreaterole")
    found = results(project, "shop", status=1, env={"BOKASHI_PG_DUMP": "missing"})
    assert [name for name, result in found.items() if result == "failed"] == ["rights", "pg_dump"]
    assert results(project, "missing.csv", status=1) == {"tables": "failed"}
