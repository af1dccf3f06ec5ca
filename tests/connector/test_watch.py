"""A copy stops when a clear column holds what is certainly personal, wherever the rows come from."""

import json

import pytest
from places import PLACES, Csv
from support import module

MAIL = "hanako@example.jp"
POLICY = {"clear": {"people": ["id", "mail", "born", "yen", "note"], "orders": ["id", "person_id"], "log": ["line"]}}
PERSONAL = [
    f"write to {MAIL.upper()}",
    "paid by 4111 1111 1111 1111",
    "番号は１２３４－５６７８－９０１８です",
    "ghp_16C7e42F292c6912E7710c838347Ae178B4a",
]


@pytest.mark.parametrize("kind", PLACES)
def test_on_every_engine_and_route(request, project, postgres, kind):
    source = PLACES[kind](request)
    source.fill()
    for destination in [PLACES[kind](request), Csv(request)]:
        arguments = ["copy", source.url, destination.url, *destination.options, "--json"]
        project.policy(**POLICY, **source.settings)
        output = project.run(*arguments, status=2, env=source.environment).stdout
        errors = [it for it in json.loads(output)["problems"] if it["severity"] == "error"]
        assert [it["code"] for it in errors] == ["looks_personal"] and "mail`" in errors[0]["message"].lower()
        assert MAIL not in output and destination.is_empty()
    clear = {**POLICY["clear"], "people": ["id", "born", "yen", "note"]}
    project.policy(tags={"known": "keep"}, columns={"people": {"mail": "known"}}, clear=clear, **source.settings)
    project.run(*arguments, env=source.environment)
    assert destination.rows("people")[0][1] == MAIL


@pytest.mark.parametrize("cell", PERSONAL)
def test_one_late_row_is_enough(project, postgres, cell):
    cells = ["fine"] * 60_000 + [cell, "fine"]
    (project / "t.csv").write_text("\n".join(["c", *cells]))
    module("pyarrow.parquet").write_table(module("pyarrow").table({"c": cells}), project / "t.parquet")
    database = postgres.create(f"""create table t as select 'fine' as c from generate_series(1, 60000);
        insert into t values ('{cell}')""")
    project.policy(clear={"t": ["c"]})
    for source, copy in [("t.csv", "out.csv"), ("t.parquet", "out.csv"), (database, "out.csv")]:
        assert "t.c`" in project.run("copy", source, copy, status=2).stderr
        assert not (project / copy).exists()
    assert "t.c`" in project.refusal(database)
    project.policy(unclassified="keep")
    assert "would be copied as it is, and holds" in project.run("copy", "t.csv", "out.csv").stderr


def test_the_values_of_a_tagged_column_stop_it_too(project):
    logins = [f"@priya{n}:acme.chat" for n in range(30)]
    (project / "in").mkdir()
    (project / "in/users.csv").write_text("\n".join(["login", *logins]))
    (project / "in/log.csv").write_text("\n".join(["line", *(f"{it} signed in" for it in logins)]))
    project.policy(tags={"login": "hash"}, columns={"users": {"login": "login"}}, clear={"log": ["line"]})
    error = project.run("copy", "in", "out", status=2).stderr
    assert "log.line`" in error and "users.login`" in error and "priya" not in error


@pytest.mark.parametrize("rows", [30, 3000])
def test_a_clear_column_that_is_named_for_a_masked_id_stops_the_copy(project, rows):
    def copy(first, status, **orders):
        (project / "in").mkdir(exist_ok=True)
        (project / "in/customers.csv").write_text("id\n" + "".join(f"{it}\n" for it in range(1, rows)))
        (project / "in/orders.csv").write_text("Customer ID\n" + "".join(f"{first + it}\n" for it in range(20)))
        rules = {"columns": {"customers": {"id": "id"}}, "clear": {"orders": ["*"]}}
        rules["columns"] |= {"orders": orders} if orders else {}
        project.policy(tags={"id": {"default": "permute"}}, **rules)
        return project.run("copy", "in", "out", "--replace", status=status).stderr

    assert "holds values of `customers.id`" in copy(rows - 20, status=2)
    assert not (project / "out").exists()
    copy(rows - 20, status=0, **{"Customer ID": "id"})
    if rows == 30:
        copy(500, status=0)
