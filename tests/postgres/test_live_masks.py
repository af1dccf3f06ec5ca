"""What each role gets from the masked views."""

import datetime
import random

import pytest
from governed import DENIED, MAIL
from support import KEY, hashed, module


@pytest.mark.every_version
def test_one_select_gives_each_tier_its_own_values(shop):
    shop.apply()
    query = "select array[name, mail, birthday::text, rank] from raw_masked.customers where id = 1"
    assert {role: shop.ask(role, query) for role in ["alice", "dev", "bi", "guest", "pii"]} == {
        "alice": ["見本 花子", MAIL, "1988-04-12", "gold"],
        "dev": ["見****", "*****@example.jp", "1988-01-01", "gold"],
        "bi": ["***MASKED***", hashed(MAIL), None, "gold"],
        "guest": [None, None, None, "gold"],
        "pii": DENIED,
    }
    assert shop.findings("--strict") == set()


@pytest.mark.every_version
def test_only_the_raw_tier_reads_a_table_s_tagged_columns_and_nobody_writes_through_a_view(shop):
    shop.apply()
    assert shop.mail("alice", "raw.customers") == MAIL
    for role in ["dev", "bi", "guest"]:
        assert shop.ask(role, "select id from raw.customers where mail <> ''") == DENIED
        assert shop.ask(role, "select count(*) from pg_stats where attname = 'mail'") == 0
    assert shop.ask("app", "delete from raw_masked.orders") == DENIED


def test_a_later_column_stays_closed_until_it_is_classified(shop):
    shop.apply()
    shop.owner.rows(
        "alter table raw.orders add note text default 'private'; alter table raw.customers add phone text default '090'"
    )
    assert shop.ask("bi", "select sum(yen) from raw.orders") == 5180
    assert shop.ask("bi", "select note from raw.orders") == DENIED
    assert "phone" not in shop.ask("bi", "select to_json(c) from raw_masked.customers c")
    assert "`note`" in shop.refusal()

    shop.policy["unclassified"] = "nullify"
    shop.apply()
    assert shop.ask("dev", "select phone from raw_masked.customers") is None
    assert shop.ask("dev", "select note from raw.orders") == DENIED

    shop.columns["raw.orders"] = {"note": "name"}
    shop.apply("--allow-widening")
    assert shop.ask("bi", "select note from raw_masked.orders") == "***MASKED***"
    assert shop.ask("bi", "select note from raw.orders") == DENIED
    assert shop.findings() == set()


TYPED = {
    "code": ("varchar(12)", "'ab-1234'", {"partial": {"last": 2}}),
    "padded": ("char(8)", "'abc'", {"partial": {"first": 1}}),
    "token": ("uuid", "'00000000-0000-4000-8000-000000000001'", "hash"),
    "big": ("bigint", "-5000000000", "permute"),
    "small": ("smallint", "32767", "permute"),
    "price": ("numeric(8,2)", "1234.56", {"bucket": 100}),
    "ratio": ("double precision", "0.25", "redact"),
    "seen": ("timestamptz(3)", "'2024-12-31 20:00:00.123+00'", {"truncate": "year"}),
    "born": ("date", "'2000-02-29'", {"shift": {"days": 30, "by": "id"}}),
    "mails": ("varchar(40)[]", "array['a@example.com', null, '']", "hash"),
    "flag": ("boolean", "true", "redact"),
    "address": ("inet", "'192.0.2.1'", {"constant": "0.0.0.0"}),
    "mood": ("raw.mood", "'sad'", "redact"),
    "document": ("jsonb", "'{\"a\": 1}'", "nullify"),
    "photo": ("bytea", "'abc'", "redact"),
    "login": ("citext", "'Taro'", "hash"),
    "memo": ("text", "'secret'", {"sql": {"default": "left(val, 2)"}}),
}


@pytest.mark.every_version
def test_views_keep_the_table_s_types_and_agree_with_a_masked_copy(shop):
    shop.admin.rows("create extension citext")
    shop.owner.rows(f"""create type raw.mood as enum ('ok', 'sad');
        create table raw.typed (id int, {", ".join(f"{name} {ty}" for name, (ty, _, _) in TYPED.items())});
        insert into raw.typed values (1, {", ".join(value for _, value, _ in TYPED.values())}); insert into raw.typed (id) values (2)""")
    shop.admin.rows(f"alter database {shop.admin.name} set timezone = 'Asia/Tokyo'")
    shop.tags.update({f"of_{name}": {"default": mask} for name, (_, _, mask) in TYPED.items()})
    shop.columns["raw.typed"] = {"id": "clear", **{name: f"of_{name}" for name in TYPED}}
    shop.apply()
    types = "select attname, format_type(atttypid, atttypmod) from pg_attribute where attrelid = '{}.typed'::regclass and attnum > 0 order by attnum"
    assert shop.admin.rows(types.format("raw_masked")) == shop.admin.rows(types.format("raw"))
    assert shop.findings("--strict") == set()

    copy = shop.server.new_name()
    shop.run("copy", "shop", copy)
    rows = "set timezone = 'UTC'; select t::text from {}.typed t order by id"
    assert shop.admin.values("set role bi;" + rows.format("raw_masked")) == copy.values(rows.format("raw"))


def test_a_domain_s_check_cannot_fail_a_masked_read(shop):
    shop.owner.rows("""create domain raw.address as text not null check (value like '%@%');
        create table raw.leads (id int, mail raw.address); insert into raw.leads values (1, 'a@example.com')""")
    shop.columns["raw.leads"] = {"id": "clear", "mail": "mail"}
    shop.apply()
    assert [shop.mail(role, "raw_masked.leads") for role in ["bi", "guest"]] == [hashed("a@example.com"), None]


@pytest.mark.parametrize(
    ("mask", "cause"),
    [("sha1", "sha1"), ({"truncate": "year"}, "truncate"), ({"json": {"paths": {"$.a": "hash"}}}, "json")],
)
def test_a_mask_that_a_view_cannot_apply_is_refused(shop, mask, cause):
    shop.tags["mail"]["weak"] = mask
    error = shop.refusal()
    assert "raw.customers" in error and cause in error


@pytest.mark.every_version
def test_derived_columns_keep_a_mask_only_through_a_plain_copy(shop):
    shop.owner.rows("""
        alter table raw.customers add domain text generated always as (split_part(mail, '@', 1)) stored;
        create view raw.contacts as select id, mail as address, substr(mail, 2) as tail, rank as grade from raw.customers;
        create view raw.deeper as select id, address as mail from raw.contacts;
        create view raw.whole as select id, to_json(c) as document from raw.customers c;
        create materialized view raw.stored as select id, mail from raw.customers;
        create function raw.look(int) returns text language plpgsql stable as 'begin return (select mail from raw.customers where id = $1); end';
        create view raw.hidden as select id, raw.look(id) as mail from raw.orders;
        create view raw.totals as select customer_id, sum(yen) as yen from raw.orders group by 1""")
    shop.policy["unclassified"] = "keep"
    shop.apply()
    assert shop.ask("bi", "select array[address, tail, grade] from raw_masked.contacts where id = 1") == [
        hashed(MAIL),
        None,
        "gold",
    ]
    assert shop.mail("bi", "raw_masked.deeper") == shop.mail("bi", "raw_masked.stored") == hashed(MAIL)
    for query in ["domain from raw_masked.customers", "document from raw_masked.whole", "mail from raw_masked.hidden"]:
        assert shop.ask("dev", f"select {query}") is None
    for view in ["contacts", "deeper", "whole", "stored", "hidden"]:
        assert shop.ask("dev", f"select * from raw.{view}") == DENIED
    assert shop.ask("guest", "select max(yen) from raw.totals") == 4200
    assert shop.ask("alice", "select tail from raw_masked.contacts where id = 1") == MAIL[1:]

    shop.columns["raw.contacts"] = {"tail": "name"}
    shop.apply("--allow-widening")
    assert shop.ask("bi", "select tail from raw_masked.contacts") == "***MASKED***"
    assert shop.findings() == set()


@pytest.mark.every_version
def test_partitions_are_closed_and_can_still_be_dropped(shop):
    shop.owner.rows("""create table raw.visits (id int, mail text) partition by list (id);
        create table raw.visits_1 partition of raw.visits for values in (1); insert into raw.visits values (1, 'v@example.com')""")
    shop.columns["raw.visits"] = {"id": "clear", "mail": "mail"}
    shop.apply()
    assert (shop.mail("dev", "raw_masked.visits"), shop.mail("dev", "raw.visits_1")) == ("*****@example.com", DENIED)
    shop.owner.rows("drop table raw.visits_1")
    assert shop.plan() == []


@pytest.mark.every_version
def test_row_security_is_never_bypassed_by_a_masked_view(shop):
    shop.owner.rows(
        "alter table raw.orders enable row level security; create policy cheap on raw.orders using (yen < 1000)"
    )
    shop.apply()
    assert shop.ask("bi", "select count(*) from raw.orders") == 1
    assert shop.admin.values("select to_regclass('raw_masked.orders')") == [None]
    shop.owner.rows("alter table raw.customers enable row level security")
    with pytest.raises(Exception, match="the table now has row security: run bokashi apply"):
        shop.ask("bi", "select count(*) from raw_masked.customers")
    shop.apply()
    assert shop.ask("bi", "select count(*) from raw_masked.customers") == 0


def test_a_view_that_a_raw_reader_shares_stays_masked(shop):
    shop.apply()
    shop.admin.rows("create schema own authorization alice; grant usage on schema own to public")
    shop.admin.used_by("alice").rows(
        "create view own.shared as select id, mail from raw_masked.customers; grant select on own.shared to bi"
    )
    assert shop.mail("bi", "own.shared") == hashed(MAIL)
    assert shop.findings() == set()


@pytest.mark.every_version
def test_a_key_lookup_and_a_key_join_use_the_table_s_index(shop):
    shop.owner.rows(
        "insert into raw.customers (mail) select i || '@example.com' from generate_series(1, 5000) i; analyze"
    )
    shop.apply()
    for query in [
        "raw_masked.customers c where id = 7",
        "raw_masked.orders o join raw_masked.customers c on c.id = customer_id",
    ]:
        assert "customers_pkey" in str(shop.ask("bi", f"explain (format json) select mail from {query}"))


@pytest.mark.every_version
def test_the_builder_owns_the_views_of_its_tables_and_cannot_read_the_key(shop):
    dbt = shop.add_builder()
    dbt.rows("create table mart.people as select id, mail from raw.customers")
    shop.columns["mart.people"] = {"id": "clear", "mail": "mail"}
    shop.apply()
    assert shop.admin.values("select viewowner from pg_views where schemaname = 'mart_masked'") == ["dbt"]
    assert shop.mail("bi", "mart_masked.people") == hashed(MAIL)
    assert shop.ask("dbt", "select k from bokashi.key") == DENIED
    assert shop.findings() == set()

    del shop.roles["dbt"]
    shop.apply()
    assert shop.mail("bi", "mart_masked.people") == hashed(MAIL)
    assert shop.mail("dbt", "raw.customers") == DENIED


def test_odd_names_stay_names(shop):
    shop.owner.rows("""create schema "顧客 DB"; create table "顧客 DB"."a""b; drop" ("メール$$" text, "Select'\\" int);
        insert into "顧客 DB"."a""b; drop" values ('x@example.jp', 1)""")
    shop.columns["顧客 DB.*"] = {"メール*": "mail", "select*": "clear"}
    shop.roles["分析 'Team'"] = {"tier": "weak", "read": ["顧客 DB.*"]}
    shop.apply()
    assert shop.ask("分析 'Team'", 'select "メール$$" from "顧客 DB_masked"."a""b; drop"') == "*****@example.jp"
    assert shop.findings("--strict") == set()


def test_a_copy_leaves_out_the_views_and_the_key_and_masks_with_that_key(shop):
    shop.apply()
    shop.owner.rows("create view public.on_masks as select mail from raw_masked.customers")
    copy = shop.server.new_name()
    warnings = shop.run("copy", "shop", copy, env={"BOKASHI_PEPPER": None}).stderr
    assert all(name in warnings for name in ["raw_masked", "bokashi", "on_masks"])
    dump = "\n".join(copy.dump())
    assert not [text for text in ["raw_masked", KEY, MAIL] if text in dump]
    assert copy.values("select mail from raw.customers where id = 1") == [shop.mail("bi")]


@pytest.mark.parametrize("seed", range(3))
def test_random_values_are_masked_as_the_native_evaluator_masks_them(shop, seed):
    draw = random.Random(seed)
    alphabet = "ab@@ .'\\\"%_見本𠮷é\u3000\n\t１Ａ"

    def text():
        return draw.choice([None, "".join(draw.choices(alphabet, k=draw.randrange(12)))])

    shop.owner.rows("alter table raw.customers drop constraint customers_mail_key")
    rows = [(text(), text(), datetime.date.fromordinal(draw.randrange(1, 3_652_059))) for _ in range(300)]
    with shop.owner.connect() as connection:
        connection.cursor().executemany("insert into raw.customers (name, mail, birthday) values (%s, %s, %s)", rows)
    shop.tags["name"] = {
        "weak": {"partial": {"first": seed, "last": 2}},
        "strong": {"hash": {"fold": True, "length": 16}},
    }
    shop.tags["birthday"]["strong"] = {"shift": {"days": 400, "by": "mail"}}
    shop.apply()
    assert shop.findings("--strict", "--rows", 1000) == set()


@pytest.mark.every_version
def test_a_function_s_body_decides_whether_it_may_read_a_table(shop):
    shop.owner.rows("""
        create function raw.mail_of(int) returns text immutable language sql as 'select mail from raw.customers where id = $1';
        create function raw.indirect(int) returns text immutable language sql return raw.mail_of($1);
        create function raw.taxed(int) returns int language sql as 'select $1 * 11 / 10';
        create materialized view raw.stored as select id, raw.indirect(customer_id) as mail from raw.orders;
        alter table raw.orders add mail text generated always as (raw.mail_of(customer_id)) stored;
        create view raw.prices as select id, raw.taxed(yen) as yen from raw.orders;
        create view raw.sizes as select relname, pg_relation_size(oid) as bytes from pg_class""")
    shop.apply()
    assert [shop.mail("dev", table) for table in ["raw_masked.stored", "raw_masked.orders", "raw.stored"]] == [
        None,
        None,
        DENIED,
    ]
    assert shop.ask("dev", "select max(yen) from raw.prices") == 4620
    assert shop.ask("dev", "select count(relname) > 0 from raw.sizes")


def test_views_of_withheld_columns_are_withheld_and_a_cleared_copy_is_pointed_out(shop):
    shop.owner.rows("""alter table raw.customers add phone text default '090';
        create view raw.phones as select id, phone, mail as label from raw.customers""")
    shop.policy["unclassified"] = "nullify"
    shop.clear["raw.phones"] = ["label", "ph*"]
    assert "`raw.phones.label` is cleared by a list" in shop.refusal()
    shop.columns["raw.phones"], shop.clear["raw.phones"] = {"label": "clear"}, ["ph*"]
    assert "`raw.phones.label` is cleared, yet it is a plain copy" in shop.apply().stderr
    assert shop.ask("dev", "select phone from raw_masked.phones") is None


@pytest.mark.every_version
def test_a_sql_mask_that_raises_gives_null_and_no_message(shop):
    shop.owner.rows("""create table public.ranks as select 'gold' as rank, 'A' as code;
        create function public.picky(text) returns text language plpgsql as $$begin raise '%', $1 using errcode = '42000'; end$$""")
    shop.tags["mail"] = {
        "weak": {"sql": {"default": "case when id = 1 then val::int::text else left(val, 2) end"}},
        "strong": {"sql": {"default": "picky(val)"}},
    }
    shop.tags["rank"] = {"default": {"sql": {"default": "(select code from ranks r where r.rank = val)"}}}
    shop.clear["raw.customers"].remove("rank")
    shop.columns["raw.customers"]["rank"] = "rank"
    shop.apply()
    query = "select array_agg(array[mail, rank] order by id) from raw_masked.customers"
    assert shop.ask("dev", query) == [[None, "A"], ["ta", None]]
    with pytest.raises(module("psycopg").Error, match="cannot run as bi") as error:
        shop.mail("bi")
    assert MAIL not in str(error.value)
    assert shop.admin.values("select has_schema_privilege('dev', 'bokashi_masks', 'usage')") == [False]

    shop.tags["rank"]["default"]["sql"]["default"] = "(select val from ranks where pg_has_role('pii', 'usage'))"
    assert "asks who reads" in shop.refusal("--allow-widening")
    shop.tags.update(mail="nullify", rank="nullify")
    shop.apply()
    assert shop.admin.values("select to_regnamespace('bokashi_masks')") == [None]


@pytest.mark.every_version
def test_a_sql_mask_s_notices_do_not_reach_its_reader(shop):
    shop.owner.rows(
        "create function public.noisy(text) returns text language plpgsql as $$begin raise warning '%', $1; return 'x'; end$$"
    )
    shop.tags["mail"]["strong"] = {"sql": {"default": "noisy(val)"}}
    shop.apply()
    notices = []
    with shop.admin.connect() as reader:
        reader.add_notice_handler(lambda it: notices.append(it.message_primary))
        reader.execute("set role bi")
        assert reader.execute("select min(mail) from raw_masked.customers").fetchone() == ("x",)
    assert notices == []


def test_text_masks_read_a_column_with_a_nondeterministic_collation(shop):
    shop.owner.rows(f"""create collation raw.loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        create table raw.leads (id int, mail text collate raw.loose, others text[] collate raw.loose, name text collate raw.loose);
        insert into raw.leads values (1, '{MAIL}', array['{MAIL}'], 'Ann Smith')""")
    shop.columns["raw.leads"] = {"id": "clear", "mail": "mail", "others": "mail", "name": "name"}
    shop.tags["name"]["strong"] = {"hash": {"fold": True}}
    shop.apply()
    query = "select array[mail, others[1], name] from raw_masked.leads"
    assert shop.ask("dev", query) == ["*****@example.jp", "*****@example.jp", "A****"]
    assert shop.ask("alice", f"select id from raw_masked.leads where mail = '{MAIL.upper()}'") == 1
    assert shop.findings("--strict") == set()


@pytest.mark.parametrize(("mask", "value"), [("redact", "***MASKED***"), ("hash", hashed(MAIL))])
def test_an_enum_s_mask_is_never_one_of_its_labels_and_is_the_copy_s(shop, mask, value):
    shop.owner.rows(f"""create type raw.who as enum ('ann@example.com', '{MAIL}');
        create table raw.leads (id int, mail raw.who, others raw.who[]); insert into raw.leads values (1, '{MAIL}', '{{{MAIL}}}')""")
    shop.tags["who"] = {"default": mask}
    shop.columns["raw.leads"] = {"id": "clear", "mail": "who", "others": "who"}
    shop.run("check", "shop")
    assert "every login can list the labels" in shop.apply().stderr
    query = "select array[mail::text, others[1]::text] from raw{}.leads"
    assert [shop.ask(role, query.format("_masked")) for role in ["bi", "alice"]] == [[value] * 2, [MAIL] * 2]
    copy = shop.server.new_name()
    shop.run("copy", "shop", copy)
    assert copy.values(query.format("")) == [[value] * 2]
