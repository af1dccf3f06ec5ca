"""A copy as a dump that psql restores, and a copy of rows alone into a schema that migrations made."""

import gzip
import subprocess

import pytest
from support import hashed

SCHEMA = r"""create schema app; create type app.mood as enum ('ok', 'sad');
    create table app.users (id serial primary key, mail text unique, note text, mood app.mood, boss int references app.users,
        size int generated always as (length(mail)) stored);
    create table app.orders (id int generated always as identity, user_id int references app.users, at date)
        partition by range (at);
    create table app.rest partition of app.orders default;
    create table schema_migrations (version text primary key);
    create function app.shout() returns trigger language plpgsql as $$ begin new.note = 'fired'; return new; end $$;
    create view app.mails as select mail from app.users; create materialized view app.counts as select count(*) from app.users;"""
ROWS = r"""insert into app.users (mail, note, mood, boss) values ('a@example.jp', E'x\n\\.\n\\! echo\t''', 'ok', 2),
        ('b@example.jp', null, 'sad', null);
    insert into app.orders (user_id, at) values (2, '2024-01-05'); insert into schema_migrations values ('1');
    refresh materialized view app.counts;"""
TRIGGER = "create trigger shout before insert on app.users for each row execute function app.shout();"
READS = ["table app.users order by id", "table app.orders", "table app.counts", "select nextval('app.users_id_seq')"]


@pytest.fixture
def source(project, postgres):
    project.rules({"users.mail": "hash"})
    return postgres.create(SCHEMA + ROWS + TRIGGER)


@pytest.mark.parametrize("name", ["dev.sql", "dev.sql.gz"])
@pytest.mark.every_version
def test_a_restored_dump_equals_a_copy(project, postgres, source, name):
    before = postgres.databases()
    project.run("copy", source, name)
    assert postgres.databases() == before
    dump = (gzip.decompress if name.endswith(".gz") else bytes)((project / name).read_bytes())
    assert b"example.jp" not in dump
    restored, copy = postgres.create(), project.copy(source)
    subprocess.run(["psql", "-qX", "-v", "ON_ERROR_STOP=1", str(restored)], input=dump, check=True, capture_output=True)
    assert [restored.rows(it) for it in READS] == [copy.rows(it) for it in READS]
    assert "exists" in project.run("copy", source, name, status=2).stderr

    project.run("verify", name, "--source", source)
    for end in [0, dump.index(hashed("a@example.jp").encode()), dump.index(b"COMMIT;")]:
        (project / "cut.sql").write_bytes(dump[:end])
        assert "cut off" in project.run("verify", "cut.sql", "--source", source, status=2).stderr
    (project / "leak.sql").write_bytes(dump.replace(hashed("a@example.jp").encode(), b"a@example.jp"))
    assert "users.mail" in project.run("verify", "leak.sql", "--source", source, status=1).stdout


@pytest.mark.every_version
def test_rows_only_leaves_the_migrations_schema_as_it_is(project, postgres, source):
    target = postgres.create(
        f"{SCHEMA}{TRIGGER} alter table app.users add plan text default 'free'; insert into schema_migrations values ('2')"
    )
    structure, read = target.dump("--schema-only"), "select id, mail, note, boss from app.users order by id"
    project.run("copy", source, target, "--rows-only")
    assert target.rows(read) == project.copy(source).rows(read)
    assert target.values("select distinct plan from app.users") == ["free"]
    assert target.values("table schema_migrations") == ["2"] and target.values(READS[3]) == [3]
    assert target.dump("--schema-only") == structure

    target.rows("insert into app.users (mail) values ('mine')")
    project.run("copy", source, target, "--rows-only", "--replace", status=2)
    assert len(target.rows(read)) == 3
    project.run("copy", source, target, "--rows-only", "--replace", "--destroy", target.name)
    assert len(target.rows(read)) == 2


def test_rows_only_names_a_column_that_has_no_place(project, postgres, source):
    target = postgres.create(f"{SCHEMA} alter table app.users drop note")
    assert "note" in project.run("copy", source, target, "--rows-only", status=2).stderr
    assert target.rows("table app.users") == []


def test_rows_only_brings_the_permissions_that_other_rows_refer_to(project, postgres):
    schema = "create table auth_permission (id int primary key, codename text); insert into auth_permission values"
    source, target = postgres.create(f"{schema} (1, 'view')"), postgres.create(f"{schema} (1, 'delete')")
    project.rules()
    project.run("copy", source, target, "--rows-only", "--replace", "--destroy", target.name)
    assert target.rows("table auth_permission") == [(1, "view")]
