"""Copies with fewer rows. Each has valid foreign keys, or it could not have been made."""

import random

import pytest

SHOP = """
    create table region(id int primary key);
    create table customer(id int primary key, region int references region, vip bool);
    create table purchase(id int primary key, customer int references customer);
    create table audit(id int, purchase int references purchase);
    insert into region values (1), (2), (3);
    insert into customer values (1, 1, true), (2, 2, false), (3, 2, null);
    insert into purchase values (1, 1), (2, 2), (3, null), (4, 1);
    insert into audit values (1, 1), (2, 2), (3, null)"""


def ids(database, tables="region customer purchase audit"):
    return [database.values(f"select id from {table} order by 1") for table in tables.split()]


@pytest.mark.parametrize(
    ("settings", "options", "expected"),
    [
        ({"subset": {"customer": "vip"}}, [], [[1, 2, 3], [1], [1, 3, 4], [1, 3]]),
        ({"subset": {"customer": "customer.vip -- only", "purchase": "id > 1"}}, [], [[1, 2, 3], [1], [3, 4], [3]]),
        ({"empty": ["audit"]}, [], [[1, 2, 3], [1, 2, 3], [1, 2, 3, 4], []]),
        ({"empty": ["customer"]}, [], [[1, 2, 3], [], [3], [3]]),
        ({}, ["--only", "purchase"], [[1, 2], [1, 2], [1, 2, 3, 4], []]),
        ({"subset": {"region": "id = 2"}}, ["--only", "audit"], [[2], [2], [2], [2, 3]]),
    ],
)
@pytest.mark.every_version
def test_children_go_and_parents_come(project, postgres, settings, options, expected):
    project.rules(copy=settings)
    assert ids(project.copy(postgres.create(SHOP), *options)) == expected


def test_only_the_tables_that_give_rows_need_rules(project, postgres):
    source = postgres.create(SHOP)
    project.policy(clear={"customer": ["*"]})
    error = project.refusal(source, "--only", "customer")
    assert "`public.region`" in error and "purchase" not in error


def test_a_pattern_or_filter_that_is_wrong(project, postgres):
    source = postgres.create(SHOP)
    for settings, expected in [
        ({"empty": ["audti"]}, "did you mean `audit`?"),
        ({"subset": {"public.custmer": "vip"}}, "did you mean `public.customer`?"),
        ({"subset": {"customer": "vpi"}}, 'column "vpi" does not exist'),
    ]:
        project.rules(copy=settings)
        assert expected in project.refusal(source)


def test_a_leaf_brings_its_ancestors_but_not_their_other_children(project, postgres):
    source = postgres.create("""
        create table post(id int primary key, org int, slug text, parent int references post, root int references post, unique (org, slug));
        create table link(id int, org int, slug text, foreign key (org, slug) references post(org, slug));
        insert into post values (1, 1, 'a', null, null), (2, 1, 'b', 1, 1), (3, 2, 'a', 2, 1), (4, 2, 'b', 1, 1);
        insert into link values (1, 1, 'a'), (2, 2, 'a'), (3, 2, 'b'), (4, null, 'b')""")
    project.rules({"post.slug": "hash"}, copy={"subset": {"post": "id = 3"}})
    assert ids(project.copy(source), "post link") == [[1, 2, 3], [2, 4]]


@pytest.mark.parametrize("seed", range(5))
def test_random_cycles_match_the_rule(project, postgres, seed):
    rng, tables, numbers = random.Random(seed), ["a", "b", "c"], range(12)
    targets = {table: rng.choices(tables, k=2) for table in tables}
    rows = {(table, n): [rng.choice([None, rng.choice(numbers)]) for _ in "xy"] for table in tables for n in numbers}
    sql = [f"create table {table}(id int primary key, x int, y int)" for table in tables]
    sql += [
        f"insert into {table} values ({n}, {x}, {y})".replace("None", "null") for (table, n), (x, y) in rows.items()
    ]
    sql += [
        f"alter table {table} add foreign key ({name}) references {to}"
        for table in tables
        for name, to in zip("xy", targets[table], strict=True)
    ]
    parents = {
        row: {pair for pair in zip(targets[row[0]], keys, strict=True) if pair[1] is not None}
        for row, keys in rows.items()
    }

    dropped = {("a", n) for n in numbers if n % 3}
    for _ in rows:
        dropped |= {row for row in rows if row[0] != "a" and parents[row] & dropped}
    kept = set(rows) - dropped
    for _ in rows:
        kept = kept.union(*(parents[row] for row in kept))
    project.rules(copy={"subset": {"a": "id % 3 = 0"}})
    assert ids(project.copy(postgres.create(";".join(sql))), "a b c") == [
        [n for n in numbers if (table, n) in kept] for table in tables
    ]


def test_an_inheriting_table_s_foreign_key_is_not_its_sibling_s(project, postgres):
    source = postgres.create("""
        create table a(id int primary key); create table note(id int);
        create table on_a(foreign key (id) references a) inherits (note); create table other() inherits (note);
        insert into a values (1); insert into on_a values (1); insert into other values (1)""")
    project.rules(copy={"empty": ["a"]})
    assert ids(project.copy(source), "on_a other") == [[], [1]]
