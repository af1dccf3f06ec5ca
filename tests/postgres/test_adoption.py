"""Taking over a database that people already use."""

import json

import pytest
from governed import DENIED, MAIL
from support import hashed
from transformed import polling

pytestmark = pytest.mark.every_version


@pytest.fixture
def used(shop):
    shop.owner.rows("""create role dash; create role grafana login in role dash; create role boss login; grant dash to keeper;
        grant usage on schema raw to dash; grant select on raw.customers to dash with grant option;
        grant select, insert on raw.orders to dash; create schema reports authorization dash; set role dash;
        create view reports.mails as select id, mail from raw.customers; create view reports.top as table reports.mails;
        create view reports.ranks as select id, rank from raw.customers;
        grant usage on schema reports to boss; grant select on all tables in schema reports to boss""")
    shop.roles.clear()
    shop.roles["dash"] = {"external": True, "tier": "strong", "read": ["raw.*"]}
    return shop


def test_plan_says_what_will_stop_working_and_the_rest_goes_on(used):
    breaks = {it["object"]: it for it in used.json("plan", "shop")["breaks"]}
    assert {name: it["who"] for name, it in breaks.items()} == {
        **{name: ["dash", "grafana"] for name in ["raw.customers", "raw.orders"]},
        **{name: ["boss", "dash", "grafana"] for name in ["reports.mails", "reports.top"]},
    }
    text = used.run("plan", "shop").stdout
    assert "for dash, grafana: INSERT on `raw.orders`" in text
    assert (
        "`select *` and `name`, `mail`, `birthday` on `raw.customers`; `raw_masked.customers` takes its place" in text
    )
    used.apply()
    assert [used.ask("boss", f"select min(id) from reports.{it}") for it in ["ranks", "mails", "top"]] == [
        1,
        DENIED,
        DENIED,
    ]
    assert used.ask("grafana", "select rank from raw.customers where id = 1") == "gold"
    assert used.ask("grafana", "select id from raw.customers where mail <> ''") == DENIED


def test_unqualified_names_find_the_masked_views_unless_the_login_writes_there(used):
    used.owner.rows(f"""create role writer login; alter database {used.admin.name} set search_path = "$user", raw;
        alter role grafana set search_path = "A, b", raw""")
    used.roles["feeder"] = {"tier": "strong", "read": ["raw.*"], "write": ["raw.orders"], "members": ["writer"]}
    used.apply()
    grafana = used.admin.used_by("grafana")
    assert grafana.values("select mail from customers where id = 1") == [hashed(MAIL)]
    assert grafana.values("show search_path") == ['"A, b", raw_masked, raw']
    used.admin.used_by("writer").rows("insert into orders (yen) values (1)")
    used.roles.clear()
    used.apply("--allow-widening")
    assert grafana.values("show search_path") == ['"A, b", raw']


def test_the_views_take_a_chosen_schema_and_their_tables_descriptions(used):
    used.owner.rows("""comment on table raw.customers is E'顧客\\nbokashi masks: {}\\nOne row each';
        comment on column raw.customers.mail is 'Their address'""")
    used.apply()
    used.policy["masked_schemas"] = {"raw": "reports"}
    assert "`reports` exists, and bokashi did not create it" in used.refusal()
    used.policy["masked_schemas"] = {"raw": "marts"}
    used.apply()
    assert (used.mail("grafana", "marts.customers"), used.admin.values("select to_regnamespace('raw_masked')")) == (
        hashed(MAIL),
        [None],
    )
    used.owner.rows("comment on column raw.customers.mail is 'Their mail'")
    assert used.plan() == ["give marts.customers the descriptions of its table"]
    assert "drift" not in {kind for kind, _, _ in used.findings()}
    used.apply()
    described = "select array[obj_description(oid), col_description(oid, 3)] from pg_class where oid = 'marts.customers'::regclass"
    of_view, of_mail = used.ask("grafana", described)
    assert of_view.startswith('顧客\nOne row each\nbokashi masks: {"') and of_mail == "Their mail"
    used.tags["mail"]["strong"] = "keep"
    assert "would weaken" in used.refusal()


def migrate(shop, script, *options, status=0):
    (shop.project / "change.sql").write_text(script)
    return shop.run("apply", "shop", "--yes", "--migrate", "change.sql", *options, status=status)


def test_a_migration_and_the_masks_that_follow_it_are_one_transaction(shop):
    shop.apply()
    shop.owner.rows("create view public.yen as select yen from raw_masked.orders")
    del shop.columns["raw.customers"]["name"]
    with polling(shop, "bi", ["select mail from raw_masked.customers where id = 1"]) as seen:
        migrate(shop, "alter table raw.customers alter mail type text, drop name; -- orders")
    assert list(seen.values()) == [{str((hashed(MAIL),))}]
    assert (shop.plan(), shop.ask("keeper", "select count(*) from public.yen")) == ([], 2)

    before = shop.state()
    shop.clear["raw.customers"].append("contact")
    del shop.columns["raw.customers"]["mail"], shop.columns["raw.customers"]["birthday"]
    for script, said in [
        ("alter table raw.customers drop birthday; alter table raw.customers rename mail to contact", "would weaken"),
        ("alter table raw.customers add note text", "note"),
        ("alter table raw.customers drop birthday; commit", "no BEGIN or COMMIT"),
    ]:
        assert said in migrate(shop, script, status=2).stderr
        assert shop.state() == before


def test_the_views_take_the_tables_names_with_no_moment_between(shop):
    shop.policy = json.loads(json.dumps(shop.policy).replace("raw.", "lake.")) | {"masked_schemas": {"lake": "raw"}}
    assert "rename it to `lake`" in shop.run("plan", "shop", status=2).stderr
    migrate(shop, "alter schema raw rename to lake")
    assert shop.mail("bi", "raw.customers") == hashed(MAIL)


def test_the_comment_for_a_pull_request_says_who_gains_and_loses_what(shop):
    shop.owner.rows('create role "@all`<b>" login')
    shop.apply()
    assert shop.run("plan", "shop", "--markdown").stdout.startswith("**bokashi plan:** `no changes to ")
    shop.roles["pii_dev"]["members"] = []
    shop.roles["bi"]["members"] = ["@all`<b>"]
    shop.roles["pii"]["on_request"] = {"from": ["dev"], "max": "1h"}
    _, *parts = shop.run("plan", "shop", "--markdown", "--check", status=1).stdout.split("\n\n")
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert list(sections)[:3] == ["**Gains**", "**May be elevated, or approve**", "**Loses**"]
    assert sections["**Gains**"].startswith("- `@all<b>: no access -> strong in raw.customers`\n")
    assert "- `alice: raw -> no access in raw.customers`" in sections["**Loses**"]
    shop.apply()
    shop.roles["dev"]["members"] = ["@all`<b>"]
    assert "**May be elevated, or approve**\n\n- `give dev to @all<b>`" in shop.run("plan", "shop", "--markdown").stdout


def test_remove_leaves_the_grants_and_roles_as_they_were_found(used):
    used.owner.rows("""alter default privileges in schema raw grant select on tables to dash;
        set role dash; grant select (id) on raw.customers to boss""")
    rights = """select array(select distinct concat_ws(' ', name, grantee::regrole, privilege_type, is_grantable) from (
        select relname::text, relacl from pg_class where relnamespace = 'raw'::regnamespace
        union all select attname, attacl from pg_attribute union all select nspname, nspacl from pg_namespace where nspname = 'raw'
        union all select 'future', defaclacl from pg_default_acl union all select datname, datacl from pg_database
        ) as lists(name, acl), aclexplode(nullif(acl, '{}')) where grantee not in (0, 'keeper'::regrole) order by 1)"""
    before = used.admin.values(rights), used.role_names()
    used.roles["few"] = {"read": ["raw.*"], "rows": {"raw.*": "id = 1"}, "members": ["boss"]}
    used.roles["pii"] = {"tier": "raw", "on_request": {"from": ["few"], "max": "1h"}}
    used.policy.update(masked_schemas={"raw": "marts"}, loads={"orders": {"table": "raw.orders", "key": ["id"]}})
    used.apply()
    used.roles["dash"]["read"] = ["raw.orders"]
    used.apply()
    used.owner.rows("create view public.mine as table marts.orders")
    assert "`marts.orders`" in used.run("remove", "shop", "--yes", status=2).stderr
    used.owner.rows("drop view public.mine")
    assert "give INSERT on raw.orders back to dash" in used.run("remove", "shop", answer="n\n", status=2).stderr
    used.run("remove", "shop", "--yes")
    assert (used.admin.values(rights), used.role_names()) == before
    assert (used.mail("boss", "reports.mails"), used.admin.values("select count(*) from pg_db_role_setting")) == (
        MAIL,
        [0],
    )
    schemas = used.admin.values("select nspname from pg_namespace where nspname ~ 'bokashi|marts' order by 1")
    assert schemas == ["bokashi", "bokashi_audit", "bokashi_loads"]
    assert "governs nothing" in used.run("remove", "shop").stdout


def test_a_migration_that_reads_an_emptied_view_fails_and_takes_only_members_away(shop):
    shop.owner.rows("create role anna login")
    shop.roles["bi"]["members"] = ["anna"]
    shop.apply()
    shop.roles["bi"].update(members=[], read=["raw.orders"])
    error = migrate(shop, "create table public.kept as table raw_masked.customers", status=2).stderr
    assert "reads the masked view of a table that it names" in error
    assert (shop.mail("bi"), shop.mail("anna")) == (hashed(MAIL), DENIED)


@pytest.mark.parametrize(
    ("script", "column"),
    [
        ("rename mail to old; alter table raw.customers add mail text", "old"),
        ("drop note; alter table raw.customers rename fax to note; alter table raw.customers add fax text", "note"),
    ],
)
def test_a_column_whose_name_goes_to_a_new_one_keeps_its_mask(shop, script, column):
    shop.owner.rows("alter table raw.customers add note text, add fax text")
    shop.columns["raw.c*"] = {"fax": "mail"}
    shop.clear["raw.c*"] = ["note", "ol*"]
    shop.apply()
    error = migrate(shop, f"alter table raw.customers {script}", status=2).stderr
    assert f"would weaken or remove the masks of `raw_masked.customers.{column}`" in error


def test_remove_follows_a_renamed_table_names_a_dropped_one_and_leaves_no_functions(used):
    used.tags["mail"]["strong"] = {"sql": "left(val, 1)"}
    used.apply()
    used.owner.rows("alter table raw.orders rename to sales; drop table raw.customers cascade")
    assert "raw.customers to dash" in used.run("remove", "shop", "--yes").stderr
    assert used.admin.values("select has_table_privilege('dash', 'raw.sales', 'insert')") == [True]
    assert not used.admin.values("select 1 from pg_namespace where nspname = 'bokashi_masks'")


def test_remove_gives_back_a_table_that_was_tagged_later_in_a_schema_that_no_role_reads(used):
    used.owner.rows(f"""create schema side; create table side.a (mail text); create table side.b as select '{MAIL}' as mail;
        grant usage on schema side to dash; grant select on side.b to dash""")
    used.columns["side.a"] = {"mail": "mail"}
    used.clear["side.b"] = ["mail"]
    used.apply()
    del used.clear["side.b"]
    used.columns["side.b"] = {"mail": "mail"}
    used.apply()
    assert used.ask("grafana", "select mail from side.b") == DENIED
    used.run("remove", "shop", "--yes")
    assert used.ask("grafana", "select mail from side.b") == MAIL


def test_sequences_the_right_to_create_and_views_with_their_reader_s_rights_stop_too(used):
    used.owner.rows("""create sequence raw.numbers; grant usage on sequence raw.numbers to dash; grant create on schema raw to dash;
        create view public.own with (security_invoker) as select mail from raw.customers; grant select on public.own to dash""")
    breaks = {it["object"]: it["who"] for it in used.json("plan", "shop")["breaks"]}
    assert [breaks.get(it) for it in ["sequence raw.numbers", "schema raw", "public.own"]] == [["dash", "grafana"]] * 3
