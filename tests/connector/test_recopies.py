"""A copy of a copy passes through only on proof that no raw value has joined it."""

import pytest
from duckdb_file import DuckFile
from snowflake_account import MAIL
from support import hashed

ANN, BOB = "ann@example.com", "bob@example.com"
SHOP = f"""create table users (id int, mail text, note text); create table orders (mail text);
    insert into users values (1, '{ANN}', 'a secret'); insert into orders values ('{ANN}')"""
JOINED = "select mail from users join orders using (mail)"
CHANGES = [
    f"insert into users (id, mail) values (2, '{BOB}')",
    f"insert into orders values ('{BOB}')",
    f"create table leads as select '{BOB}'::text as mail",
]


@pytest.fixture
def shop(project, postgres):
    project.rules({"*.mail": "hash"})
    return postgres.create(SHOP)


@pytest.mark.every_version
@pytest.mark.parametrize("in_place", [False, True])
def test_an_unchanged_database_is_not_masked_again(project, shop, in_place):
    shop.rows(f"insert into users select n, '{BOB}', repeat('x', 500) from generate_series(2, 3000) n")
    dev = shop.server.create("create schema mine") if in_place else shop.server.new_name()
    assert ("in one transaction" in project.run("copy", shop, dev, "--replace").stderr) == in_place
    dev.rows("delete from users where id = 2")
    dev.rows("vacuum (full, freeze) users")
    assert project.copy(dev).values(JOINED) == [hashed(ANN)]


@pytest.mark.parametrize(
    "change",
    [
        *CHANGES,
        f"insert into users (id, mail) values (2, 'x'); update users set mail = '{BOB}' where id = 2",
        f"alter table users rename mail to old; alter table users add mail text default '{BOB}'; "
        "alter table users alter mail drop default; truncate orders; insert into orders select mail from users",
    ],
)
def test_a_database_that_changed_is_masked_again_with_its_joins(project, shop, change):
    dev, third = project.copy(shop), shop.server.new_name()
    dev.rows(change)
    assert "masked again, every table alike" in project.run("copy", dev, third).stderr
    assert third.values(JOINED) == [hashed(mail) for mail in dev.values(JOINED)] != []
    assert BOB not in "".join(third.dump())


def test_a_weaker_copy_cannot_give_a_stronger_one(project, shop):
    assert "never masked again" in project.refusal(project.copy(shop, "--tier", "weak"))


def test_a_column_that_was_tagged_after_the_copy_is_masked(project, shop):
    dev = project.copy(shop)
    project.rules({"*.mail": "hash", "users.note": "redact"})
    assert project.copy(dev).values("select note from users") == ["***MASKED***"]


def test_the_proof_survives_a_round_through_every_local_place(project, shop):
    duck, last = DuckFile(project / "dev.duckdb"), shop.server.new_name()
    project.rules({"*.mail": "hash"}, copy={"subset": {"users": f"mail = '{ANN}'"}})
    places = [shop, project.copy(shop), "parquet", duck, "second.duckdb", shop.server.new_name(), "files", last]
    for source, destination in zip(places[1:], places[2:], strict=False):
        assert "masked again" not in project.run("copy", source, destination).stderr
    assert last.values(JOINED) == [hashed(ANN)]


def test_a_new_condition_is_applied_to_a_copy_or_refused(project, shop):
    shop.rows(CHANGES[0])
    dev = project.copy(shop)
    project.rules({"*.mail": "hash"}, copy={"subset": {"users": "id = 2"}})
    assert project.copy(dev).values("select mail from users") == [hashed(BOB)]
    project.rules({"*.mail": "hash"}, copy={"subset": {"users": "MAIL not like 'bob@%'"}})
    assert "reads `mail`, which the source holds masked" in project.refusal(dev)


@pytest.mark.parametrize("change", CHANGES)
def test_a_duckdb_file_that_changed_is_masked_again(project, change):
    project.rules({"*.mail": "hash"})
    dev, third = DuckFile(project / "dev.duckdb"), DuckFile(project / "third.duckdb")
    project.run("copy", DuckFile(project / "shop.duckdb", SHOP), dev)
    dev.run(change)
    project.run("copy", dev, third)
    assert third.column(JOINED) == [hashed(hashed(ANN))] and BOB.encode() not in third.path.read_bytes()


def test_a_snowflake_copy_is_masked_again_once_it_changes(project, warehouse):
    def mails():
        warehouse.run("copy", warehouse.url("x_dev/raw"), "out.csv", "--only", "customers", "--replace")
        return (project / "out.csv").read_text()

    warehouse.copy()
    assert hashed(MAIL) in mails()
    warehouse.sql(f"update x_dev.raw.customers set mail = '{BOB}' where mail = '{hashed(MAIL)}'", "x_keeper")
    assert hashed(BOB) in mails()


def test_a_snowflake_copy_leaves_no_table_that_shows_more(warehouse):
    warehouse.copy("--tier", "raw")
    error = warehouse.copy("--replace", "--only", "orders", status=2).stderr
    assert "show more than this tier: `RAW.CUSTOMERS`" in error


def test_what_people_added_to_a_copy_is_scrubbed_or_filtered_in_the_next(project, postgres):
    source = postgres.create("""create table users (id int, mail text, plan text); create table orders (tenant int);
        insert into users values (1, 'ann@example.com', 'free'); insert into orders values (1), (2);
        create view boss as select id from users where mail = 'ann@example.com'""")
    project.rules({"users.mail": "hash"}, copy={"subset": {"orders": "tenant = 1"}})
    first = project.copy(source)
    first.rows("""create view theirs as select id from users where mail = 'bob@example.com'; insert into orders values (2);
        comment on column users.mail is 'such as bob@example.com'""")
    second = project.copy(first)
    assert "bob@" not in second.dump()
    assert second.values("select id from boss") == second.values("select tenant from orders") == [1]

    first.rows(
        "alter table users rename mail to old; alter table users rename plan to mail; alter table users rename old to plan"
    )
    assert project.copy(first).values("select mail from users") == [hashed("free")]


def test_a_partial_copy_can_be_copied_with_its_own_policy(project):
    (project / "in/audit").mkdir(parents=True)
    (project / "in/users.csv").write_text("id,mail\n1,ann@example.com\n")
    (project / "in/audit/log.csv").write_text("id,line\n1,x\n")
    project.rules({"users.mail": "hash"}, copy={"empty": ["audit.*"]})
    assert "a folder is no schema" in project.run("copy", "in", "out", status=2).stderr
    project.rules({"users.mail": "hash"}, copy={"empty": ["log"]})
    project.run("copy", "in", "out", "--only", "users")
    project.run("copy", "out", "again")
    assert hashed("ann@example.com") in (project / "again/users.csv").read_text()
