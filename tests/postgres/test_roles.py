"""Roles, members and grants."""

import random

import pytest
from governed import DENIED, MAIL
from support import hashed

pytestmark = pytest.mark.every_version


def test_read_expands_to_the_database_the_schema_and_the_relation(shop):
    shop.owner.rows(f"revoke all on database {shop.owner.name} from public; create role bob login")
    shop.roles["bi"]["members"] = ["bob"]
    shop.apply()
    assert shop.admin.used_by("bob").values("select mail from raw_masked.customers where id = 1") == [hashed(MAIL)]


def test_write_includes_sequences_and_needs_the_raw_tier_beside_tags(shop):
    shop.roles["clerk"] = {"write": ["raw.orders"]}
    shop.apply()
    assert shop.ask("app", "insert into raw.customers (name) values ('x') returning id") == 3
    assert shop.ask("clerk", "insert into raw.orders (yen) values (1) returning id") == 3
    assert shop.ask("clerk", "update raw.orders set yen = 2 where id = 3 returning yen") == 2
    assert shop.ask("clerk", "truncate raw.orders") == shop.ask("dev", "delete from raw.orders") == DENIED
    assert shop.findings() == set()
    shop.roles["clerk"]["write"] = ["raw.*"]
    assert "needs tier `raw`" in shop.refusal()


def test_create_and_other_privileges(shop):
    shop.owner.rows("create schema lab")
    shop.roles["maker"] = {"create": ["lab"], "privileges": {"raw.orders": ["truncate"]}}
    shop.apply()
    assert [
        shop.ask("maker", sql) for sql in ["create table lab.t ()", "truncate raw.orders", "create table raw.t ()"]
    ] == [None, None, DENIED]
    shop.roles["maker"]["privileges"] = {"raw.orders": ["truncat"]}
    assert "TRUNCATE" in shop.refusal()


def test_taking_out_a_member_a_role_or_a_tag_revokes_it(shop):
    shop.apply()
    shop.roles["pii_dev"]["members"] = []
    shop.apply()
    assert shop.mail("alice") == DENIED

    del shop.roles["app"], shop.roles["dev"]["tier"]
    shop.apply()
    assert not {"app", f"bokashi_{shop.admin.name}_weak"} & shop.role_names()
    assert shop.mail("dev") == hashed(MAIL)

    del shop.columns["raw.customers"]["name"]
    shop.policy["unclassified"] = "nullify"
    shop.apply()
    assert shop.ask("bi", "select name from raw_masked.customers") is None

    shop.roles.clear()
    shop.apply()
    assert {name for name in shop.role_names() if not name.startswith("pg_")} == {"postgres", "keeper", "alice"}
    assert shop.admin.values("select to_regnamespace('raw_masked')") == [None]


def test_a_removed_role_that_owns_something_loses_its_rights_and_stays(shop):
    shop.apply()
    shop.admin.rows("create schema lab; create table lab.t (); alter table lab.t owner to app")
    del shop.roles["app"]
    assert "cannot be dropped" in shop.apply().stderr
    assert shop.mail("app", "raw.customers") == shop.mail("app") == DENIED


def test_an_existing_role_must_be_external_and_keeps_its_members_and_other_grants(shop):
    shop.owner.rows("""create role legacy; create role carol in role legacy; create schema other; create table other.t as select 1 as n;
        grant usage on schema other, raw to legacy; grant select on other.t, raw.customers to legacy""")
    shop.roles["legacy"] = {"tier": "weak", "read": ["raw.*"]}
    assert "external: true" in shop.refusal()
    shop.roles["legacy"]["external"] = True
    shop.apply()
    assert (shop.mail("carol"), shop.mail("carol", "raw.customers")) == ("*****@example.jp", DENIED)

    del shop.roles["legacy"]
    shop.apply()
    assert (shop.mail("carol"), shop.ask("carol", "select n from other.t")) == (DENIED, 1)


@pytest.mark.parametrize(
    ("role", "advice"),
    [
        ({"members": ["alicee"]}, "did you mean `alice`"),
        ({"external": True}, "does not exist"),
        ({"read": ["rwa.*"]}, "did you mean `raw`"),
        ({"read": ["raw.custmers"]}, "raw.customers"),
        ({"read": ["raw"]}, "`raw.*`"),
    ],
)
def test_a_misspelling_is_refused_with_advice(shop, role, advice):
    shop.roles["extra"] = role
    assert advice in shop.refusal()


def test_other_roles_schemas_and_databases_are_left_alone(shop):
    shop.apply()
    elsewhere = shop.server.create("create table t as select 1 as n; grant select on t to bi")
    shop.owner.rows("""create role stranger; create schema other; create table other.t as select 1 as n;
        grant usage on schema other, raw to bi, stranger; grant select on other.t to bi; grant select on raw.orders, raw.customers to stranger""")
    assert "`stranger` can read" in shop.apply().stderr
    assert shop.ask("bi", "select n from t", elsewhere) == shop.ask("bi", "select n from other.t") == 1
    assert shop.mail("stranger", "raw.customers") == MAIL


def test_grants_and_members_that_were_added_by_hand_are_taken_back(shop):
    shop.apply()
    shop.owner.rows("""create role mallory; grant pii to mallory; grant pii_dev to alice with admin option; grant select on raw_masked.customers to public;
        grant select on raw.customers to dev with grant option; grant usage on schema raw to dev, mallory""")
    shop.admin.rows("set role dev; grant select on raw.customers to bi")
    shop.apply()
    assert [shop.mail(role, "raw.customers") for role in ["dev", "bi", "mallory", "alice"]] == [
        DENIED,
        DENIED,
        DENIED,
        MAIL,
    ]
    assert shop.ask("alice", "grant pii_dev to mallory") == DENIED
    assert shop.findings() == set()


def test_a_membership_that_a_superuser_gave_is_revoked_or_named(shop):
    shop.apply()
    shop.admin.rows("grant pii to bi")
    result = shop.run("apply", "shop", "--yes", status=None)
    if int(shop.admin.values("show server_version_num")[0]) < 160000:
        assert (result.returncode, shop.mail("bi")) == (0, hashed(MAIL))
    else:
        assert result.returncode == 2 and "take pii from bi, since `postgres` gave it" in result.stderr


def test_default_privileges_to_a_governed_role_are_revoked_and_a_stranger_s_never_reach_views_or_key(shop):
    shop.owner.rows(
        "create role stranger; alter default privileges grant select on tables to stranger; alter default privileges grant usage on schemas to stranger"
    )
    assert "default privileges let `stranger`" in shop.apply().stderr
    assert shop.mail("stranger") == shop.ask("stranger", "select k from bokashi.key") == DENIED
    shop.owner.rows(
        "alter default privileges in schema raw grant select on tables to bi; create table raw.late (id int, mail text)"
    )
    shop.columns["raw.late"] = {"id": "clear", "mail": "mail"}
    assert "revoke SELECT on keeper's new tables in raw from bi" in shop.plan()
    shop.apply()
    assert shop.mail("bi", "raw.late") == DENIED


def test_dev_and_prod_on_one_server_do_not_touch_each_other(shop):
    shop.owner.rows("create role bob; create role etl; grant etl to keeper")
    shop.roles["etl"] = {"external": True, "tier": "strong", "read": ["raw.*"]}
    shop.roles["builder"] = {"targets": ["dev"], "write": ["raw.*"], "members": ["bob"]}
    dev = shop.server.create(options="owner keeper")
    shop.policy["targets"]["dev"] = {"url": str(dev.used_by("keeper")), "holds": "weak"}
    shop.apply()
    assert "builder" not in shop.role_names()
    shop.owner.rows("alter table raw.customers drop constraint customers_mail_key")
    shop.run("copy", "shop", "dev")
    assert "role_prefix" in shop.run("apply", "dev", "--yes", status=2).stderr

    before = shop.admin.dump()
    shop.policy["targets"]["dev"]["role_prefix"] = "dev_"
    shop.roles["etl"]["tier"] = "raw"
    shop.apply(place="dev")
    shop.roles["etl"]["tier"] = "strong"
    assert shop.admin.dump() == before and shop.plan() == []
    assert (shop.mail("etl"), shop.mail("bob"), shop.mail("bob", "raw.customers")) == (hashed(MAIL), DENIED, DENIED)
    assert shop.mail("bob", "raw.customers", dev) == "*****@example.jp"
    assert shop.mail("bi", "raw.customers", dev) == DENIED
    assert dev.values("select to_regnamespace('raw_masked')") == [None]
    assert shop.findings() == shop.findings(place="dev") == set()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_any_policy_can_follow_any_other(shop, seed):
    """The expected answers are worked out here, apart from the product."""
    draw, tiers = random.Random(seed), ["raw", "weak", "strong", None]
    mails = dict(zip(tiers, [MAIL, "*****@example.jp", hashed(MAIL), None], strict=True))
    shop.owner.rows("create role e1; create role e2")
    for _ in range(4):
        shop.roles.clear()
        effective = {}
        for name in draw.sample(["r1", "r2", "r3", "r4", "e1", "e2"], k=draw.randint(2, 6)):
            tier, reads = draw.choice(tiers), draw.sample(["raw.customers", "raw.orders"], k=draw.randint(0, 2))
            parents = draw.sample(list(effective), k=draw.randint(0, min(2, len(effective))))
            shop.roles[name] = {
                "read": reads,
                "inherits": parents,
                "external": name[0] == "e",
                **({"tier": tier} if tier else {}),
            }
            reads = set(reads).union(*(effective[it][1] for it in parents))
            # A tier holds on what its own role reads, or everywhere if that is nothing.
            own = tier if "raw.customers" in reads or not reads else None
            effective[name] = (min([own, *(effective[it][0] for it in parents)], key=tiers.index), reads)
        shop.apply("--allow-widening")
        for name in {"e1", "e2", *effective}:
            tier, reads = effective.get(name, (None, ()))
            sees = "raw.customers" in reads
            assert shop.mail(name, "raw.customers") == (MAIL if sees and tier == "raw" else DENIED)
            assert shop.ask(name, "select max(yen) from raw.orders") == (4200 if "raw.orders" in reads else DENIED)
            if shop.admin.values("select to_regclass('raw_masked.customers')") != [None]:
                assert shop.mail(name) == (mails[tier] if sees else DENIED)
        assert shop.findings(place=shop.admin) == set()


def test_a_builder_of_the_policy_s_own_can_be_removed(shop):
    shop.owner.rows("create schema mart")
    shop.roles["builder"] = {"tier": "raw", "read": ["raw.*"], "create": ["mart"], "members": ["keeper"]}
    shop.roles["bi"]["read"] = ["mart.*"]
    shop.apply()
    shop.ask("builder", "create table mart.people as select id, mail from raw.customers")
    shop.columns["mart.people"] = {"id": "clear", "mail": "mail"}
    shop.apply()
    del shop.roles["builder"]
    assert "cannot be dropped" in shop.run("apply", "shop", "--yes", status=None).stderr
    assert shop.mail("builder", "raw.customers") == DENIED


def test_a_masked_copy_s_target_that_names_the_raw_database_is_refused(shop):
    shop.apply()
    shop.policy["targets"]["shop"] = {"url": str(shop.owner), "holds": "weak", "role_prefix": "dev_"}
    assert "check the target's URL" in shop.refusal("--allow-widening")


def test_holds_must_be_backed_by_a_copy_s_record(shop):
    shop.policy["targets"]["shop"] = {"url": str(shop.owner), "holds": "strong"}
    assert "`copy` did not write `raw.customers`" in shop.refusal()
    shop.run("plan", "shop", "--sql", status=2)

    dev = shop.server.create(options="owner keeper")
    shop.policy["targets"] = {"shop": str(shop.owner), "dev": {"url": str(dev.used_by("keeper")), "holds": "strong"}}
    shop.run("copy", "shop", "dev")
    dev.used_by("keeper").rows("create table raw.trial (n int)")
    shop.apply(place="dev")
    dev.used_by("keeper").rows(f"""alter table raw.customers rename to old;
        create table raw.customers as table raw.old; update raw.customers set mail = '{MAIL}'""")
    assert "`copy` did not write `raw.customers`" in shop.run("apply", "dev", "--yes", status=2).stderr
    assert shop.mail("bi", "raw.customers", dev) == DENIED
