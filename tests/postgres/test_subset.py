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
        ({"empty": ["customer"]}, [], [[1, 2, 3], [], [1, 2, 3, 4], [1, 2, 3]]),
        ({}, ["--only", "purchase"], [[1, 2], [1, 2], [1, 2, 3, 4], []]),
        ({"subset": {"region": "id = 2"}}, ["--only", "audit"], [[2], [2], [2], [2, 3]]),
    ],
)
@pytest.mark.every_version
def test_children_go_and_parents_come(project, postgres, settings, options, expected):
    project.rules(copy=settings)
    assert ids(project.copy(postgres.create(SHOP), *options)) == expected


def test_a_row_stays_with_any_of_its_parents(project, postgres):
    source = postgres.create("""
        create table users(id int primary key); insert into users values (1), (2), (3), (4);
        create table orders(id int primary key, user_id int not null references users, approved_by int references users);
        insert into orders values (1, 2, 1), (2, 1, null), (3, 3, 1);
        create table items(id int, order_id int not null references orders); insert into items values (1, 1), (2, 2);
        create table applications(id int primary key, owner_id int not null references users);
        insert into applications values (1, 4), (2, 3);
        create table tokens(id int, resource_owner_id int references users, application_id int not null references applications);
        insert into tokens values (1, 2, 1), (2, 3, 1), (3, 1, 2), (4, null, 2)""")
    project.rules(copy={"subset": {"users": "id = 2"}})
    assert ids(project.copy(source), "users orders items applications tokens") == [[1, 2, 4], [1], [1], [1], [1]]


def test_an_emptied_table_takes_along_only_the_rows_that_need_it(project, postgres):
    source = postgres.create("""
        create table files(id int primary key); insert into files values (1);
        create table thumbs(id int primary key, file int not null references files); insert into thumbs values (1, 1);
        create table links(id int, file int references files, url text, check (num_nonnulls(file, url) = 1));
        insert into links values (1, 1, null), (2, null, 'u');
        create table logs(id int primary key) partition by list (id); create table old partition of logs for values in (1);
        create table new partition of logs default; insert into logs values (1), (2);
        create table users(id int, photo int references files, thumb int references thumbs, log int references logs);
        insert into users values (1, 1, 1, 1), (2, null, null, 2)""")
    project.rules(copy={"empty": ["files", "old"]})
    copy = postgres.new_name()
    assert "`public.users.photo`" in project.run("copy", source, copy).stderr
    assert copy.rows("table users") == [(1, None, None, None), (2, None, None, 2)]
    assert ids(copy, "thumbs links logs") == [[], [2], [2]]


@pytest.mark.parametrize("options", ["superuser", "in role pg_read_all_data"])
@pytest.mark.every_version
def test_the_user_s_own_sql_leaves_no_value_in_the_server_s_log(project, postgres, options):
    source = postgres.create("create table t(id int, mail text); insert into t values (1, 'zq' || 'canary'); analyze")
    source, start = source.used_by(postgres.role(options)), len(postgres.log())
    eager = {
        "PGOPTIONS": "-c parallel_setup_cost=0 -c min_parallel_table_scan_size=0 -c parallel_leader_participation=0"
    }
    for rules, settings in [({}, {"subset": {"t": "mail::int = 1"}}), ({"t.mail": {"sql": "val::int"}}, {})]:
        project.rules(rules, copy=settings)
        for error in [project.refusal(source, env=eager), project.run("copy", source, "t.csv", status=2).stderr]:
            assert "22P02" in error and "zqcanary" not in error
    assert "zqcanary" not in postgres.log()[start:]
    project.rules({"t.mail": {"sql": "left(t.mail, 1)"}}, copy={"subset": {"t": "mail like 'z%'"}})
    assert project.copy(source).rows("table t") == [(1, "z")]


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

    wanted, dropped = {("a", n) for n in numbers if not n % 3}, {("a", n) for n in numbers if n % 3}
    for reached in [wanted] * len(rows) + [dropped] * len(rows):
        reached |= {row for row in rows if row[0] != "a" and parents[row] & reached} - wanted
    kept = set(rows) - dropped
    for _ in rows:
        kept = kept.union(*(parents[row] for row in kept))
    project.rules(copy={"subset": {"a": "id % 3 = 0"}})
    assert ids(project.copy(postgres.create(";".join(sql))), "a b c") == [
        [n for n in numbers if (table, n) in kept] for table in tables
    ]


def test_an_inheriting_table_s_foreign_key_is_not_its_sibling_s(project, postgres):
    source = postgres.create("""
        create table a(id int primary key); create table note(id int not null);
        create table on_a(foreign key (id) references a) inherits (note); create table other() inherits (note);
        insert into a values (1); insert into on_a values (1); insert into other values (1)""")
    project.rules(copy={"empty": ["a"]})
    assert ids(project.copy(source), "on_a other") == [[], [1]]
