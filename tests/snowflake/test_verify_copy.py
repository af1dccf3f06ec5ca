"""`verify` of a large copy compares inside the warehouse, and fetches few rows."""

import pytest

ROWS = 40_000
PLANTS = {
    "in_text": "'Asked PERSON 31337 OKONKWO to call back'",
    "in_japanese": "'見本花子様より入電'",
    "in_json": """'{"to": ["User20001@Planted.org"]}'""",
    "in_url": "'https://x.test/?u=user12345%40planted.org'",
    "in_wide_digits": "'tel ０９０８１２３４５６２'",
    "in_long_text": "repeat('lorem ipsum ', 300) || 'user777@planted.org'",
}


@pytest.mark.stand_in
@pytest.mark.slow
def test_values_are_found_in_any_spelling_and_few_rows_leave(warehouse):
    numbers = f"(select row_number() over (order by 1) as n from table(generator(rowcount => {ROWS})))"
    warehouse.load(f"""create table x_prd.raw.people as select n as id, 'Person ' || n || ' Okonkwo' as name,
            'user' || n || '@planted.org' as mail, dateadd(day, n * 29, '1900-01-01'::date) as birthday from {numbers};
        insert into x_prd.raw.people values (0, '090-8123-4562', null, null)""")
    warehouse.columns["raw.people"], warehouse.clear["raw.people"] = warehouse.columns["raw.customers"], ["id"]
    warehouse.copy()
    arguments = ["verify", warehouse.url("x_dev/raw"), "--source", warehouse.url("x_prd/raw")]
    report = warehouse.json(*arguments)
    assert report["finds"] == [] and str(ROWS + 1) in str(report["tables"])

    columns = ", ".join(f"iff(id = 23456, {cell}, 'note ' || id) as {name}" for name, cell in PLANTS.items())
    warehouse.sql(
        f"""create table x_dev.raw.notes as select {columns}, birthday as days from x_prd.raw.people;
        create view x_dev.raw.mine as select id from x_dev.raw.people where mail = 'user39999@planted.org'""",
        "x_keeper",
    )
    receive, fetched = warehouse.server.receive, []

    def count(session, statement, binds=()):
        result = receive(session, statement, binds)
        fetched.append(len(result.rows))
        return result

    warehouse.server.receive = count
    finds = {it["place"].lower().split(".")[-1] for it in warehouse.json(*arguments, status=1)["finds"]}
    assert finds == {*PLANTS, "days", "mine"} and max(fetched) < ROWS / 2
    warehouse.sql(
        r"""drop table x_dev.raw.notes; drop view x_dev.raw.mine; create table x_dev.raw.notes as
        select iff(id = 9, '["user31000\\u0040planted.org"]', 'note ' || id) as escaped from x_prd.raw.people""",
        "x_keeper",
    )
    assert [it["place"].lower().split(".")[-1] for it in warehouse.json(*arguments, status=1)["finds"]] == ["escaped"]
    warehouse.server.history[:] = [it for it in warehouse.server.history if "planted" not in it]


def test_a_role_that_sees_the_source_masked_proves_nothing(warehouse):
    warehouse.copy()
    warehouse.roles["x_keeper"]["inherits"], warehouse.roles["x_loader"]["tier"] = [], "weak"
    warehouse.apply()
    result = warehouse.run("verify", warehouse.url("x_dev/raw"), "--source", warehouse.url("x_prd/raw"), status=2)
    assert "lacks tier `raw`" in result.stderr


def test_a_copy_that_hides_rows_from_the_role_proves_nothing(warehouse):
    warehouse.copy()
    warehouse.sql(
        """create row access policy x_dev.raw.no_rows as (id number) returns boolean -> false;
        alter table x_dev.raw.customers add row access policy x_dev.raw.no_rows on (id)""",
        "x_keeper",
    )
    result = warehouse.run("verify", warehouse.url("x_dev/raw"), "--source", warehouse.url("x_prd/raw"), status=2)
    assert "hides rows from" in result.stderr
