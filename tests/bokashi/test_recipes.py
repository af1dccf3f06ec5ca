"""Each recipe of docs/recipes.md, from the page's own policy, SQL and commands."""

import csv
import os
import re
import subprocess
from pathlib import Path

import pytest
from support import BINARY, ROOT, module

START, *SECTIONS = (ROOT / "docs/recipes.md").read_text().split("\n## ")
RECIPES = dict(section.split("\n", 1) for section in SECTIONS)
SHOP = """
create table users (
    id serial primary key, name text not null, email text not null unique check (email like '%@%'),
    password_hash text not null, is_staff boolean not null
);
create table orders (id serial primary key, user_id int not null references users, ship_to text, total numeric);
insert into users (name, email, password_hash, is_staff)
select 'Ngozi Lindqvist' || n, 'person' || n || '@corp.example', md5(n::text), n <= 3 from generate_series(1, 400) n;
insert into orders (user_id, ship_to, total)
select 1 + n % 400, n || ' Quince Wharf, Springfield', n from generate_series(1, 800) n;
"""
RAW_EMAILS = "select id from users where email like '%@corp.example' order by id"


def blocks(text, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


@pytest.fixture
def server(server_for_roles):
    yield server_for_roles
    server_for_roles.empty()


@pytest.fixture
def dev(server):
    return server.create()


@pytest.fixture
def follow(project, server, dev):
    """Adds a recipe's keys to the page's first policy, and runs its commands."""
    (project / "bin").mkdir()
    (project / "bin/bokashi").symlink_to(Path(BINARY).resolve())
    path = f"{project / 'bin'}:{os.environ['PATH']}"
    environment = project.environment({"PATH": path, "PROD_URL": server.create(SHOP), "DEV_URL": dev})

    def run(title):
        recipe = RECIPES[title]
        policy, *changes = map(module("yaml").safe_load, blocks(START + recipe, "yaml"))
        for change in changes:
            for key, entries in change.items():
                policy[key].update(entries)
        project.policy(**policy)
        (project / "seed.sql").write_text("".join(blocks(recipe, "sql")))
        command = ["bash", "-eo", "pipefail", "-c", "".join(blocks(recipe, "sh"))]
        result = subprocess.run(command, cwd=project.folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def test_a_nightly_refresh_gives_the_same_stand_ins_each_night(project, follow, dev):
    follow("A nightly refresh")
    first = dev.rows("select * from users order by id")
    dev.rows("delete from orders")
    follow("A nightly refresh")
    assert len(first) == 400 and dev.rows("select * from users order by id") == first
    assert dev.values("select count(*) from orders") == [800] and dev.values(RAW_EMAILS) == []
    assert "no tagged value was found" in (project / "report.html").read_text()


def test_only_staff_keep_their_addresses(follow, dev):
    follow("Staff accounts")
    assert dev.values(RAW_EMAILS) == [1, 2, 3]


def test_the_known_password_opens_every_account(follow, dev):
    follow("A known password")
    dev.rows("create extension pgcrypto")
    hashes = "(select distinct password_hash as it from users) as hashes"
    assert dev.values(f"select crypt('letmein', it) = it from {hashes}") == [True]
    assert dev.values("select is_staff from users where email = 'admin@example.com'") == [True]


def test_the_dump_has_a_twentieth_of_the_users_with_their_orders(follow, dev):
    follow("5% for a laptop")
    [(users, orders)] = dev.rows("select (select count(*) from users), (select count(*) from orders)")
    assert 10 <= users <= 30 and orders == 2 * users
    assert dev.values(RAW_EMAILS) == []


def test_the_vendor_s_stand_ins_are_not_the_developers(project, follow, dev):
    follow("A vendor's export")
    follow("A nightly refresh")
    with (project / "exports/vendor/public.orders.csv").open() as file:
        sent = {row["ship_to"] for row in csv.DictReader(file)}
    assert len(sent) > 700 and not any("Quince" in address for address in sent)
    assert sent.isdisjoint(dev.values("select ship_to from orders"))
