"""All or nothing: what a copy replaces, spares and leaves after a failure."""

import time

import postgres_server
import pytest
from support import hashed

USERS = "create table users(id serial primary key, email text); insert into users(email) values ('a@x');"


@pytest.fixture
def source(project, postgres):
    project.rules({"users.email": "hash"})
    return postgres.create(USERS)


@pytest.fixture(params=["swap", "in place"])
def copy(request, project, source):
    """An earlier copy, whose owner may create databases, or may not."""
    owner = source.server.role("createdb" if request.param == "swap" else "")
    database = source.server.create(options=f"owner {owner}").used_by(owner)
    result = project.run("copy", source, database)
    assert ("lacks CREATEDB" in result.stderr) == (request.param == "in place")
    return database


def emails(database):
    return database.values("select email from users order by id")


def leftovers(server):
    return {name for name in server.databases() if name.startswith("bokashi_")}


@pytest.mark.every_version
def test_replace_renews_what_a_copy_wrote(project, source, copy):
    assert "pass `--replace`" in project.run("copy", source, copy, status=2).stderr
    source.rows(
        "create schema s; create type s.e as enum ('a'); create table s.t(a s.e); create function f() returns int return 1;"
        "create table p(id int) partition by range (id); create table p1 partition of p default"
    )
    project.run("copy", source, copy, "--replace")
    source.rows("drop schema s cascade; insert into users(email) values ('b@x')")
    project.run("copy", source, copy, "--replace")
    assert copy.dump("--no-owner") == [
        line.replace("a@x", hashed("a@x")).replace("b@x", hashed("b@x")) for line in source.dump("--no-owner")
    ]
    assert not leftovers(source.server)


def test_developers_own_schemas_stay(project, source, copy):
    copy.rows("create schema mine; create table mine.t as select 1 as a")
    project.run("copy", source, copy, "--replace")
    assert copy.values("table mine.t") == [1]
    copy.rows("create view mine.v as table users")
    assert "view mine.v" in project.run("copy", source, copy, "--replace", status=2).stderr
    assert len(copy.rows("table mine.v")) == 1


@pytest.mark.every_version
def test_developers_publications_keep_their_tables(project, source, copy):
    source.rows("create schema s; create table s.t(a int); create table old(a int)")
    project.run("copy", source, copy, "--replace")
    copy.rows("create publication mine for table users (id) where (id > 0), s.t, old")
    published = "select tablename, attnames, rowfilter from pg_publication_tables where tablename <> 'old' order by 1"
    before = copy.rows(published)
    source.rows("drop table old")
    assert "`mine` has lost a member" in project.run("copy", source, copy, "--replace").stderr
    assert copy.rows(published) == before and len(before) == 2
    copy.used_by("postgres").rows("create publication theirs for tables in schema s")
    assert "publications `theirs`" in project.run("copy", source, copy, "--replace", status=2).stderr
    project.run("copy", source, copy.used_by("postgres"), "--replace")
    assert len(copy.rows(published)) == 3


def test_developers_event_triggers_do_not_vanish_with_the_copy_s_functions(project, source):
    source.rows("create function f() returns event_trigger language plpgsql as 'begin end'")
    copy = project.copy(source)
    copy.rows("create event trigger mine on sql_drop execute function f()")
    assert "event trigger mine" in project.run("copy", source, copy, "--replace", status=2).stderr


def test_anything_else_needs_destroy(project, source, copy):
    copy.rows("create table scratch(a int) partition by list (a); create schema mine")
    assert (
        "what no copy wrote: `table public.scratch`" in project.run("copy", source, copy, "--replace", status=2).stderr
    )
    assert (
        "does not name the destination"
        in project.run("copy", source, copy, "--replace", "--destroy", source.name, status=2).stderr
    )
    project.run("copy", source, copy, "--replace", "--destroy", copy.name)
    assert copy.rows("select to_regclass('scratch'), to_regnamespace('mine')") == [(None, None)]


def test_production_cannot_be_ruined_by_swapped_arguments(project, source):
    copy = project.copy(source)
    assert "--destroy" in project.run("copy", copy, source, "--replace", status=2).stderr
    by_socket = f"postgres:///{source.name}?host={source.server.folder}&port={source.server.port}&user=postgres"
    assert (
        "the destination is the source"
        in project.run("copy", source, by_socket, "--replace", "--destroy", source.name, status=2).stderr
    )
    assert emails(source) == ["a@x"]


def test_a_file_that_changed_after_the_copy_is_masked_again(project, source):
    project.run("copy", source, "files", "--format", "csv")
    project.run("copy", "files", "same")
    (project / "files/public.users.csv").write_text("id,email\n1,a@x\n")
    project.run("copy", "files", "again")
    assert {(project / name / "public.users.csv").read_text() for name in ("same", "again")} == {
        f"id,email\n1,{hashed('a@x')}\n"
    }


@pytest.mark.every_version
def test_plain_files_become_tables(project, postgres):
    (project / "raw.users.csv").write_text('zip,email\n0010001,a@x\n,""\n"\\.",\n')
    project.rules({"users.email": "hash"})
    copy = postgres.new_name()
    project.run("copy", "raw.users.csv", copy)
    assert copy.rows("table raw.users") == [("0010001", hashed("a@x")), (None, ""), ("\\.", None)]


def test_a_broken_check_changes_nothing(project, source, copy):
    before = copy.dump()
    # No trial of some rows can foresee a CHECK that holds only in the source.
    source.rows(f"alter table users add check (current_database() = '{source.name}')")
    assert "violates check constraint" in project.run("copy", source, copy, "--replace", status=2).stderr
    assert copy.dump() == before and not leftovers(source.server)


@pytest.mark.parametrize("failure", ["kill", "lost source", "lost destination"])
def test_an_interrupted_copy_changes_nothing_and_the_next_succeeds(project, source, copy, failure):
    server, before = source.server, copy.dump()
    # The source hands over its row only once this test's lock is free.
    project.rules({"users.email": {"sql": "pg_advisory_xact_lock_shared(1)::text || 'x'"}})
    with source.connect() as gate:
        gate.execute("select pg_advisory_lock(1)")
        process = project.start("copy", source, copy, "--replace")
        while not server.rows("select pid from pg_locks where locktype = 'advisory' and not granted"):
            assert process.poll() is None, process.communicate()
            time.sleep(0.02)
        assert "another copy" in project.run("copy", source, copy, "--replace", status=2).stderr
        if failure == "kill":
            process.kill()
        else:
            direction = "to stdout" if failure == "lost source" else "from stdin"
            server.rows(f"select pg_terminate_backend(pid) from pg_stat_activity where query like 'copy %{direction}%'")
    _, error = process.communicate()
    assert process.returncode == (-9 if failure == "kill" else 2)
    assert failure == "kill" or f"the connection to the {failure.removeprefix('lost ')} was lost" in error
    assert copy.dump() == before
    project.run("copy", source, copy, "--replace")
    assert emails(copy) == ["x"] and not leftovers(server)


@pytest.mark.slow
def test_a_lock_that_outlasts_the_wait_is_named_with_its_session(project, source):
    with source.connect() as holder:
        holder.execute("begin; lock table users")
        error = project.run("copy", source, source.server.new_name(), status=2).stderr
        assert f"`public.users` is locked by session {holder.info.backend_pid}" in error


@pytest.mark.every_version
def test_another_session_forces_the_slower_path(project, source):
    copy = project.copy(source)
    with copy.connect() as developer:
        assert "other sessions are connected" in project.run("copy", source, copy, "--replace").stderr
        assert developer.execute("select count(*) from users").fetchone() == (1,)


@pytest.mark.every_version
def test_another_server_never_sees_raw_values_and_keeps_the_roles_that_it_has(project, source):
    owner, known, unknown = (source.server.role() for _ in range(3))
    source.rows(
        f"alter table users owner to {owner}; grant select on users to {known}, {unknown}; update users set email = 'secret@x'"
    )
    with postgres_server.running("-c log_statement=all") as other:
        other.rows(f"create role {owner}; create role {known}")
        copy = other.new_name()
        assert f'role "{unknown}" does not exist' in project.run("copy", source, copy).stderr
        assert copy.rows(
            f"select tableowner, has_table_privilege('{known}', 'users', 'select') from pg_tables where tablename = 'users'"
        ) == [(owner, True)]
        other.rows("checkpoint")
        stored = b"".join(path.read_bytes() for path in other.folder.rglob("*") if path.is_file())
        assert hashed("secret@x").encode() in stored and b"secret@x" not in stored
