"""A database that an earlier release governed is taken over by one `apply`."""

import threading

import pytest
from governed import MAIL
from postgres_server import Database
from support import ROOT, hashed, module

RELEASED = ROOT / "tests/fixtures/released/governed"
VIEWS = ["mart_masked.customers", "hr_masked.staff", "dash.mails", "mart.customers"]
DENIED, HASH = "denied", hashed(MAIL)
BEFORE = {
    "anna": [MAIL, DENIED, MAIL, DENIED],
    "carol": [MAIL, MAIL, MAIL, DENIED],
    "dan": [HASH, DENIED, HASH, DENIED],
    "eve": [HASH, HASH, HASH, DENIED],
}
AFTER = BEFORE | {"carol": [HASH, MAIL, HASH, DENIED], "eve": [HASH, None, HASH, DENIED]}


@pytest.fixture
def released(project, server_for_roles):
    server_for_roles.rows((RELEASED / "roles.sql").read_text())
    server_for_roles.rows("create database released owner keeper")
    database = Database(server_for_roles, "released")
    with database.connect() as connection:
        # The dump holds the key, for which other tests search this server's log.
        connection.execute("set log_statement = none")
        connection.execute((RELEASED / "database.sql").read_text())
    (project / "bokashi.yml").write_text((RELEASED / "bokashi.yml").read_text())
    yield database
    server_for_roles.empty()


def mails(connection):
    def read(view):
        try:
            return connection.execute(f"select mail from {view}").fetchone()[0]
        except module("psycopg").errors.InsufficientPrivilege:
            return DENIED

    return [read(view) for view in VIEWS]


def test_readers_who_poll_see_what_they_saw_and_then_what_they_should(project, released):
    seen, started, done = {login: [] for login in BEFORE}, threading.Barrier(len(BEFORE) + 1), threading.Event()

    def poll(login):
        with released.used_by(login).connect() as connection:
            seen[login].append(mails(connection))
            started.wait()
            while not done.wait(0.002):
                seen[login].append(mails(connection))
            seen[login].append(mails(connection))

    readers = [threading.Thread(target=poll, args=[login]) for login in BEFORE]
    for reader in readers:
        reader.start()
    try:
        started.wait(30)
        report = project.run("apply", released.used_by("keeper"), "--yes").stdout
    finally:
        done.set()
        for reader in readers:
            reader.join()
    # Readers get the clear columns in the tables too, which they have in the views already.
    widening = [line for line in report.splitlines() if "[widens access" in line]
    assert all(line.startswith(("+ grant SELECT (id) on ", "+ grant USAGE on schema ")) for line in widening)
    assert "[gains]" not in report
    assert "carol: raw -> strong in " in report and "eve: strong -> NULL in hr.staff" in report
    for login, rounds in seen.items():
        assert (rounds[0], rounds[-1]) == (BEFORE[login], AFTER[login])
        assert all(cell in ends for it in rounds for cell, *ends in zip(it, BEFORE[login], AFTER[login], strict=True))
    project.run("plan", released.used_by("keeper"), "--check")
    assert released.used_by("carol").values("select floor from dash.rooms") == [3]
    assert released.used_by("dan").values("select code from mart_masked.customers") == ["12"]
    assert released.values("select to_regclass('hr_masked.desks')") == [None]


def test_a_member_is_revoked_before_the_takeover_and_nobody_else_goes_blank(project, released):
    policy = project / "bokashi.yml"
    policy.write_text(policy.read_text().replace("members: [anna] }", "members: [] }"))
    project.run("apply", released.used_by("keeper"), "--yes", "--revoke-only")
    for login in BEFORE:
        with released.used_by(login).connect() as connection:
            assert mails(connection) == BEFORE["dan" if login == "anna" else login]
