"""Raw values in a database's structure. Each starts with `zq`, and none arrives."""

import pytest
from support import hashed

pytestmark = pytest.mark.every_version
ANN, BOB = "zqann@example.com", "zqbob@example.com"


def copied(project, source, *options):
    """A copy in which no raw value stands, and its warnings."""
    copy, start = source.server.new_name(), len(source.server.log())
    result = project.run("copy", source, copy, *options, env={"PGOPTIONS": "-c log_statement=all"})
    dump = "\n".join(copy.dump())
    assert not [line for line in (dump + result.stdout + result.stderr).lower().splitlines() if "zq" in line]
    # The source is asked for its partitions by their names.
    assert "zq" not in source.server.log()[start:].lower() or source.rows("select 1 from pg_partitioned_table")
    return copy, result.stderr


EVERYWHERE = f"""
    create domain address as text default 'zqdomain' check (value <> 'zqbanned');
    create table users(
        id int primary key, mail text not null default 'zqdefault' check (mail <> 'zqceo'), name address, nicks text[] default '{{zqnick}}',
        born date default '1985-03-04', doc jsonb, note text default '{ANN}',
        is_ann bool generated always as (lower(mail) = '{ANN}') stored, exclude (id with =) where (name = 'zqexcluded'));
    insert into users values (1, '{ANN}', 'Zqann Smith', '{{zqa}}', '1985-03-04', '{{"to": ["Zqdoc Leaf"]}}', null),
        (2, '{BOB}', 'Zqokonkwo', null, null, null, null);
    alter table users add constraint later check (name not in ('zqx', 'zqy')) not valid;
    create table staff() inherits (users); alter table staff alter mail set default 'zqstaff';
    create unique index on users((1)) where name <> 'Zqann Smith'; create index on users((mail = '{BOB}'));
    create statistics s on (mail = 'zqstatistics') from users;
    create view ann as select id, mail as address, name as who from users where mail in ('{ANN}', 'zqgone');
    create view above as select id from ann a where a.who <> 'zqrenamed' and address ~ '^zqann@example\\.com$|.';
    create materialized view labelled as select id, case mail when '{BOB}' then 'boss' else 'Zqann Smith' end as label
        from users where born is distinct from '1985-03-04' or doc @> '{{"to": ["Zqdoc Leaf"]}}' or name like 'Zqokonkwo%';
    alter table users enable row level security; create policy p on users using (mail <> '{BOB}') with check (name = 'zqpolicy');
    create function f() returns trigger language plpgsql as $$begin -- Zqokonkwo's rule
        if new.name = 'zqtrigger' then raise 'ask {ANN}'; end if; return new; end$$;
    create trigger t before insert on users for each row when (new.mail <> 'zqwhen') execute function f('{BOB}');
    create function g(who text default '{BOB}') returns bigint return (select count(*) from users where mail = who);
    create rule r as on delete to users where old.mail = 'zqrule' do instead nothing;
    create publication pub for table users where (mail <> 'zqpublished');
    comment on table users is 'Such as Zqann Smith, born 1985-03-04'; comment on column users.mail is 'Like zqleft@example.com';
    comment on schema public is 'Zqokonkwo and {BOB.upper()} own it'; comment on constraint later on users is 'Not zqbanned'"""


@pytest.mark.parametrize("mask", ["hash", "email"])
def test_no_object_spells_out_a_value(project, postgres, mask):
    masks = {"mail": mask, "name": "redact", "nicks": "redact", "born": {"truncate": "year"}, "doc": "nullify"}
    project.rules({f"{table}.{column}": it for column, it in masks.items() for table in ["users", "staff"]})
    source = postgres.create(EVERYWHERE)
    copy, warnings = copied(project, source)
    assert "1985-03-04" not in "".join(copy.dump())
    assert "`view ann`" in warnings and "`domain address`" in warnings
    objects = """select (select count(*) from pg_class where oid >= 16384), (select count(*) from pg_constraint),
        (select count(*) from pg_attrdef), (select count(*) from pg_description)"""
    assert copy.rows(objects) == source.rows(objects)
    assert copy.values("select obj_description('users'::regclass)") == ["Such as ***, born ***"]
    assert copy.values("insert into users(id) values (3) returning mail") == [
        hashed("zqdefault") if mask == "hash" else "*****"
    ]
    if mask == "hash":
        assert copy.rows("select id, is_ann, g() from above join users using (id)") == [(1, True, 1)]
        assert copy.values("select label from labelled where id = 2") == ["boss"]
    assert project.copy(source, "--tier", "raw").dump() == source.dump()


def test_harmless_structure_arrives_whole(project, postgres):
    source = postgres.create(r"""
        create type status as enum ('active', 'On Hold'); create type sex as enum ('female', 'male');
        create domain address as text check (value ~ '^[^@]+@[a-z]+\.com$');
        create table users(
            id int primary key, mail address check (mail like '%@%' and length(mail) <= 254), name text default '' check (name <> ''),
            age int default 0 check (age between 0 and 150), sex sex default 'male', born date check (born >= '1900-01-01'),
            status status default 'active', plan text default 'Free Plan' check (plan in ('Free Plan', 'active')),
            joined timestamptz default now() - interval '1 day', zone text);
        insert into users(id, mail, name, age, born, zone) values
            (1, 'ann@example.com', 'active', 100, '1900-01-01', 'Asia/Tokyo'), (2, 'b@example.com', 'Free Plan', 18, '2000-06-15', 'the'),
            (3, 'c@example.com', 'Name', 3, null, null);
        create table products(name text); create index on users(id) where status = 'active' and mail is not null;
        create view v as select coalesce(u.name, 'nobody') as who, joined at time zone 'Asia/Tokyo' as at, 'active' as word
            from users u, products p where p.name = 'Widget' and age >= 100 and born < '2000-06-15' and mail not like '%@example.com';
        comment on table users is 'Name and plan of the users; ask dba@example.org'; comment on column users.mail is 'For signing in'""")
    masks = {"mail": "email", "name": "redact", "age": {"bucket": 10}, "sex": "redact", "born": {"truncate": "year"}}
    project.rules({f"users.{column}": mask for column, mask in {**masks, "zone": "nullify", "plan": "keep"}.items()})
    copy = postgres.new_name()
    assert "raw values" not in project.run("copy", source, copy).stderr
    assert copy.dump("--schema-only") == source.dump("--schema-only")


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        ("hash", [hashed(ANN), hashed(BOB)]),
        ("email", ["*****@example.com"] * 2),
        ("redact", ["***MASKED***"] * 2),
        ("nullify", [None, None]),
        ({"constant": "nobody"}, ["nobody"] * 2),
        ({"sql": "'nobody'"}, ["nobody"] * 2),
    ],
)
def test_an_enum_s_labels_are_values(project, postgres, mask, expected):
    source = postgres.create(f"""
        create type who as enum ('{ANN}', '{BOB}', 'zqunused', 'nobody', 'shared'); create type pair as (w who);
        create type inside as enum ('zqinside'); create type crate as (i inside[]); create type spare as enum ('zqc@example.com', 'ok');
        create table users(id int, mail who default '{BOB}' check (mail <> 'zqunused'), box crate, twin pair);
        insert into users values (1, '{ANN}', row('{{zqinside}}'), row('shared')), (2, '{BOB}', null, null);
        create unique index on users((1)) where mail = '{ANN}'; comment on type who is 'Also zqunused';
        create view v as select '{{zqunused}}'::who[] as listed from users where mail > '{ANN}';
        create function f() returns bigint language sql as $$select count(*) from public.users where mail = '{BOB}'$$""")
    project.rules({"users.mail": mask, "users.box": "nullify"})
    copy, _ = copied(project, source)
    assert copy.values("select mail::text from users order by id") == expected
    assert copy.rows("select (twin).w::text, f(), 'ok'::spare from users where id = 1") == [
        ("shared", mask == "hash", "ok")
    ]
    project.run("copy", source, "users.csv")
    assert "zq" not in (project / "users.csv").read_text()


@pytest.mark.parametrize("mask", ["hash", "email", {"sql": "'x' || length(val)"}])
def test_lists_of_values_and_the_names_made_from_them(project, postgres, mask):
    source = postgres.create(f"""
        create table users(
            id int check (id > 0), mail text not null default 'zqdefault' check (mail <> 'zqceo'), primary key (id, mail)
        ) partition by list (mail);
        create table users_zqann_example_com partition of users for values in ('{ANN}', 'zqgone');
        create table "{BOB}" partition of users for values in ('{BOB}') partition by range (id);
        create table zqbob_low partition of "{BOB}" for values from (0) to (10);
        create table users_p3 partition of users for values in ('zqcy@other.org');
        create index on users(mail); create index zqown on users_zqann_example_com(id); grant select on "{BOB}" to public;
        comment on index zqown is 'Of users_zqann_example_com'; create view v as select id from users_zqann_example_com where id > 0;
        insert into users values (1, '{ANN}'), (2, '{BOB}'), (3, 'zqcy@other.org');
        create table orders(id int, mail text, foreign key (id, mail) references users); insert into orders values (2, '{BOB}');
        create function f() returns trigger language plpgsql as 'begin return new; end';
        create trigger t before insert on users for each row execute function f(); alter table users_p3 disable trigger t;
        create unique index on users(id, mail, id)""")
    if mask == "email":
        source.rows("alter table users drop constraint users_pkey cascade; drop index users_id_mail_id1_idx")
    project.rules({"*.mail": mask})
    copy, warnings = copied(project, source)
    assert "`public.users`" in warnings
    assert copy.values("select id from users order by 1") == [1, 2, 3]
    assert copy.values("select bool_and(indisvalid) from pg_index") == [True]
    if mask == "hash":
        assert copy.rows("select v.id, p.mail from v, users_p3 p") == [(1, hashed("zqcy@other.org"))]


def test_ranges_stay_unless_they_are_someone_s(project, postgres):
    days = "".join(
        f"create table d{n} partition of days for values from ('2024-03-0{n}') to ('2024-03-0{n + 1}');"
        for n in range(2, 6)
    )
    source = postgres.create(f"""
        create table names(name text) partition by range (name); create table early partition of names for values from ('a') to ('m');
        create table zqlate partition of names for values from ('zqokonkwo') to (maxvalue); insert into names values ('bob'), ('zqokonkwo');
        create table lowered(name text) partition by list (lower(name)); create table zql partition of lowered for values in ('zqeve');
        insert into lowered values ('ZQeve');
        create table days(day date) partition by range (day); {days} insert into days values ('2024-03-03');
        create table ids(id int primary key) partition by range (id); create table low partition of ids for values from (1) to (101);
        create table n48213 partition of ids for values from (48213) to (48214); insert into ids values (1), (2), (48213)""")
    project.rules({"*.name": "hash", "days.day": {"truncate": "year"}, "ids.id": "permute"})
    copy, _ = copied(project, source)
    assert "48213" not in "".join(copy.dump())
    for table in ["names", "lowered", "days", "ids"]:
        assert copy.rows(f"select count(*) from {table}") == source.rows(f"select count(*) from {table}")
    bounds = (
        "select pg_get_expr(relpartbound, oid) from pg_class where relname in ('early', 'd2', 'd5', 'low') order by 1"
    )
    assert copy.values(bounds) == source.values(bounds)


def test_tables_that_give_no_rows_keep_their_secrets_too(project, postgres):
    source = postgres.create(f"""
        create type who as enum ('{ANN}'); create type level as enum ('info');
        create table audit(who who, mail text default '{BOB}', level level default 'info', name text default 'zqname');
        insert into audit(name) values ('Zqann Smith'); comment on table audit is 'Mostly Zqann Smith'""")
    project.policy(tags={"name": "hash"}, columns={"audit": {"name": "name"}}, copy={"empty": ["audit"]})
    copy, _ = copied(project, source)
    assert copy.values("insert into audit default values returning level") == ["info"]


def test_no_way_out_leads_back_to_raw_rows(project, postgres):
    (postgres.folder / "staff.csv").write_text(f"{ANN}\n")
    source = postgres.create(f"""
        create extension file_fdw; create extension dblink; create server files foreign data wrapper file_fdw;
        create foreign table staff(mail text) server files options (filename '{postgres.folder}/staff.csv');
        create foreign table made(mail text) server files options (program 'echo {BOB}');
        create view v as select dblink_exec('dbname=hr password=zqone user=u', 'select'), 'postgres://u:zqtwo@h/d' as url,
            'password=%s' as form""")
    project.rules({"*.mail": "hash"})
    copy, warnings = copied(project, source)
    assert copy.values("table staff union table made") == [] and "`view v`" in warnings
    assert "dbname=hr password=withheld user=u" in copy.values("select pg_get_viewdef('v')")[0]
