"""Every source against every destination: the same rows, and the same refusals."""

import json

import pytest
from places import PEOPLE, PLACES, Csv, Mysql, Postgres, Snowflake, Sqlite, Trino
from support import hashed

WAREHOUSES = {"trino", "snowflake"}
# Each of these meets every other place in the slow tests.
SLOW = {*WAREHOUSES, "mysql", "s3"}
QUICK = {("postgres", "trino"), ("postgres", "snowflake"), ("snowflake", "sqlite")}
QUICK |= {("mysql", "mysql"), ("postgres", "mysql"), ("mysql", "parquet"), ("postgres", "s3")}
ROUTES = [
    pytest.param((one, other), id=f"{one}-{other}", marks=[pytest.mark.slow] * (not is_quick))
    for one in PLACES
    for other in PLACES
    for is_quick in [(one, other) in QUICK or not SLOW & {one, other}]
]
POLICY = {
    "tags": {"mail": {"default": "hash"}, "born": {"weak": "keep", "strong": {"truncate": "year"}}},
    "columns": {"people": {"mail": "mail", "born": "born"}},
    "clear": {"people": ["id", "yen", "note"], "orders": ["id", "person_id"], "log": ["line"]},
    "copy": {"empty": ["log"]},
}
MASKED = [
    ["1", hashed(PEOPLE[0][1]), "1988-01-01", "4200.5", PEOPLE[0][4]],
    ["2", hashed(PEOPLE[1][1]), "1975-01-01", "-0.25", PEOPLE[1][4]],
    ["3", hashed(PEOPLE[2][1]), None, None, None],
]
# The changes to the policy, the options, and what the refusal says.
REFUSALS = [
    ({"copy": {"empty": ["lgo"]}}, [], "`lgo` of `copy.empty` matches no table"),
    ({"copy": {"subset": {"poeple": "id = 1"}}}, [], "`poeple` of `copy.subset` matches no table"),
    ({}, ["--only", "poeple"], "`poeple` of `--only` matches no table"),
    ({"clear": {"people": ["id", "yen"], "orders": ["id", "person_id"]}}, [], "note"),
    ({"columns": {}, "clear": {"*": ["*"]}}, [], "would be copied as it is, and holds email addresses"),
    ({"tags": {**POLICY["tags"], "born": {"default": {"shift": {"days": 9, "by": "di"}}}}}, [], "`by: di`"),
    ({}, ["--replace", "--destroy", "another"], "does not name the destination's database"),
]


class Route:
    def __init__(self, request, names):
        self.request, self.project = request, request.getfixturevalue("project")
        self.source, self.destination = (PLACES[name](request) for name in names)
        self.source.fill()

    def copy(self, *options, places=None, status=0, **changes):
        source, destination = places or (self.source, self.destination)
        self.project.policy(**{**POLICY, **destination.settings, **source.settings, **changes})
        arguments = ["copy", source.url, destination.url, *destination.options, *options, "--json"]
        result = self.project.run(*arguments, status=status, env={**source.environment, **destination.environment})
        assert not any(mail in result.stdout + result.stderr for _, mail, *_ in PEOPLE)
        return json.loads(result.stdout)

    def refusal(self, *options, **changes):
        problems = self.copy(*options, status=2, **changes)["problems"]
        return " ".join(it["message"] for it in problems if it["severity"] == "error")


@pytest.fixture(params=ROUTES)
def route(request, postgres):
    return Route(request, request.param)


def test_a_copy(route):
    source, destination = route.source, route.destination
    for changes, options, cause in REFUSALS:
        assert cause.lower() in route.refusal(*options, **changes).lower()
    assert "shows more" in route.refusal(
        "--tier", "weak", targets={"dev": {"url": str(destination.url), "holds": "strong"}}
    )
    assert [it["rows"] for it in route.copy("--dry-run")["tables"]] == [None] * 3
    assert destination.is_empty()

    assert [it["rows"] for it in route.copy()["tables"]] == [0, 2, 3]
    assert [destination.rows(it) for it in ["people", "orders", "log"]] == [MASKED, [["10", "1"], ["11", "3"]], []]
    assert route.refusal()
    route.copy("--replace")

    again = Csv(route.request)
    assert not any("masked again" in it["message"] for it in route.copy(places=(destination, again))["problems"])
    assert again.rows("people") == MASKED

    if source.has_keys and destination.has_keys:
        for statement, constraint in [
            ("insert into people (id, mail) values (1, 'new')", "unique|primary key|duplicate"),
            (f"insert into people (id, mail) values (4, '{MASKED[0][1]}')", "unique|duplicate"),
            ("insert into people (id) values (4)", "not.null|default value"),
            ("insert into orders values (12, 9)", "foreign key"),
        ]:
            with pytest.raises(Exception, match=f"(?i){constraint}"):
                destination.sql(statement)

    if not isinstance(destination, Csv):
        taken = type(destination)(route.request)
        taken.fill()
        taken.settings = destination.settings
        # PostgreSQL takes another engine's schema beside its own.
        is_beside = isinstance(taken, Postgres) and isinstance(source, Mysql | Sqlite | Trino | Snowflake)
        route.copy("--replace", places=(source, taken), status=0 if is_beside else 2)
        assert taken.rows("people")[0][1] == PEOPLE[0][1]


@pytest.mark.parametrize("engine", sorted(WAREHOUSES))
def test_raw_values_never_stand_in_a_statement(request, engine):
    route = Route(request, ["sqlite", engine])
    assert "query history" in route.refusal("--tier", "raw")
    assert route.destination.is_empty()


@pytest.mark.parametrize(
    "names",
    [("csv", "csv"), ("csv", "parquet"), ("csv", "mysql"), ("sqlite", "trino"), ("sqlite", "snowflake")],
    ids="-".join,
)
def test_a_table_that_stays_beside_a_copy_shows_no_more_than_the_policy_now_allows(request, names):
    route = Route(request, names)
    route.copy()
    only = ["--replace", "--only", "log"]
    route.copy(*only)
    tagged = {
        "columns": {"people": {"mail": "mail", "born": "born", "note": "mail"}},
        "clear": {**POLICY["clear"], "people": ["id", "yen"]},
    }
    stricter = {"tags": {**POLICY["tags"], "born": {"default": "nullify"}}}
    for changes, column in [(tagged, "(note)"), (stricter, "(born)")]:
        said = route.refusal(*only, **changes).lower()
        assert "the policy has changed for them" in said and column in said
    assert route.destination.rows("people") == MASKED
    route.copy("--replace", **tagged)
    route.copy(*only, **tagged)


@pytest.mark.parametrize("kind", ["csv", "mysql"])
def test_a_renamed_table_leaves_no_earlier_copy_that_shows_what_is_now_masked(request, kind):
    route = Route(request, [kind, kind])
    route.copy()
    if kind == "csv":
        route.source.path("people").rename(route.source.url / "members.csv")
    else:
        route.source.sql("rename table people to members")
    renamed = {
        "columns": {"members": {"mail": "mail", "born": "born", "note": "mail"}},
        "clear": {"members": ["id", "yen"], "orders": ["id", "person_id"], "log": ["line"]},
    }
    assert "(note)" in route.refusal("--replace", "--only", "members", **renamed)


def test_a_table_that_stays_has_the_same_key_and_min_group(request):
    route = Route(request, ["csv", "csv"])
    ids = {
        "tags": {**POLICY["tags"], "person": {"default": "permute"}},
        "columns": {"people": {**POLICY["columns"]["people"], "id": "person"}, "orders": {"person_id": "person"}},
        "clear": {"people": ["yen", "note"], "orders": ["id"], "log": ["line"]},
    }
    route.copy(**ids)
    again = ["copy", route.source.url, route.destination.url, "--replace", "--only"]
    other = {"BOKASHI_PEPPER": "another pepper, which is long enough"}
    assert "with another key" in route.project.run(*again, "orders", env=other, status=2).stderr
    route.project.run(*again, "log", env=other)
    assert "(min_group)" in route.refusal("--replace", "--only", "orders", **ids, copy={"min_group": 2})


@pytest.mark.parametrize("kind", ["csv", "mysql"])
def test_a_table_that_left_a_named_copy_does_not_go_out_with_it(request, kind):
    route = Route(request, ["csv", kind])

    def run(only, status=0):
        entry = {"from": str(route.source.url), "to": str(route.destination.url), "only": only}
        route.project.policy(**POLICY, copies={"vendor": entry})
        return route.project.run("copy", "vendor", "--replace", status=status).stderr

    run(["people"])
    run(["people", "orders"])
    said = run(["people"], status=2)
    assert "the copy `vendor` no longer includes them" in said and "orders" in said
