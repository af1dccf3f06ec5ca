"""`plan` and `apply`: consent, drift, locks and the key."""

import hashlib
import threading
import time

import pytest
from governed import DENIED, MAIL
from support import KEY, PEPPER, hashed, module

NO_KEY = {"BOKASHI_PEPPER": None}


def test_plan_changes_nothing_and_check_exits_1_on_drift(shop):
    before = shop.state()
    text = shop.run("plan", "shop").stdout
    assert (
        "+ give pii_dev to alice  [widens access]" in text
        and "+ create the role bi\n" in text
        and 'create role "bi" nologin;' in text
    )
    shop.run("plan", "shop", "--check", status=1)
    assert shop.state() == before
    shop.apply()
    assert "No changes" in shop.run("plan", "shop", "--check").stdout
    assert "No changes" in shop.run("plan", shop.owner, "--check").stdout


def test_apply_asks_first(shop):
    before = shop.state()
    assert "--yes" in shop.run("apply", "shop", status=2).stderr
    assert "give pii_dev to alice" in shop.run("apply", "shop", answer="n\n", status=2).stderr
    assert shop.state() == before
    shop.run("apply", "shop", answer="y\n")
    assert shop.plan() == []


def test_what_was_agreed_to_is_what_is_applied(shop):
    shop.project.policy(**shop.policy)
    process = shop.project.start("apply", "shop")
    while not process.stderr.readline().startswith("+ give pii_dev"):
        assert process.poll() is None
    shop.owner.rows("create view raw.late as select id from raw.orders")
    assert "changed while you read" in process.communicate("y\n")[1]
    assert "bi" not in shop.role_names()


@pytest.mark.parametrize("change", ["weaker", "cleared", "all cleared"])
def test_weakening_a_mask_needs_its_own_flag(shop, change):
    shop.apply()
    if change == "weaker":
        shop.tags["mail"]["strong"] = "email"
    else:
        shop.columns["raw.customers"].update(
            dict.fromkeys(["mail"] if change == "cleared" else ["name", "mail", "birthday"], "clear")
        )
    assert "weakens a mask" in shop.run("plan", "shop").stdout
    assert "--allow-widening" in shop.refusal()
    shop.apply("--allow-widening")
    assert shop.mail("bi") == ("*****@example.jp" if change == "weaker" else MAIL)


def test_a_higher_tier_is_marked_and_a_stronger_mask_is_not(shop):
    shop.apply()
    shop.tags["mail"]["weak"] = "hash"
    assert [change["widens"] for change in shop.json("plan", "shop")["changes"]] == [False]
    shop.apply()
    shop.roles["guest"]["tier"] = "weak"
    plan = shop.run("plan", "shop").stdout
    assert " to guest (tier weak on raw.*)  [widens access]" in plan
    assert "bi: strong -> weak in raw.customers  [gains]" in plan


@pytest.mark.every_version
def test_a_rebuild_from_table_to_view_and_back_is_drift_that_apply_mends(shop):
    dbt, old = shop.add_builder(), None
    shop.columns["mart.people"] = {"id": "clear", "mail": "mail"}
    for kind in ["table", "view", "materialized view", "table"]:
        dbt.rows(
            f"{f'drop {old} mart.people cascade;' if old else ''} create {kind} mart.people as select id, mail from raw.customers"
        )
        old = kind
        plan = shop.run("plan", "shop", "--check", status=1).stdout
        assert "create the masked view mart_masked.people" in plan and "grant SELECT on mart_masked.people" in plan
        assert ("lost_access", "bi", "mart_masked.people") in shop.findings()
        shop.apply()
        assert (shop.mail("bi", "mart_masked.people"), shop.mail("alice", "mart.people")) == (hashed(MAIL), MAIL)


def test_a_table_that_was_swapped_in_by_renames_gets_its_view_back(shop):
    shop.apply()
    shop.owner.rows("""create table raw.next as select id, customer_id, yen + 1 as yen from raw.orders; create schema attic;
        alter table raw.orders set schema attic; alter table raw.next rename to orders""")
    shop.apply()
    assert shop.ask("bi", "select max(yen) from raw_masked.orders") == 4201


@pytest.mark.every_version
def test_a_view_that_was_edited_is_restored_and_one_revoked_table_is_reported_alone(shop):
    shop.apply()
    shop.owner.rows("revoke select on raw_masked.orders from guest")
    assert shop.plan() == ["grant SELECT on raw_masked.orders to guest"]
    shop.owner.rows("create or replace view raw_masked.customers as table raw.customers")
    assert "restore the masked view raw_masked.customers" in shop.plan()[0]
    shop.apply()
    assert shop.mail("bi") == hashed(MAIL)


@pytest.mark.every_version
def test_a_renamed_column_makes_the_view_anew_unless_something_is_built_on_it(shop):
    shop.apply()
    shop.owner.rows(
        "alter table raw.customers rename rank to grade; create view public.report as select id from raw_masked.customers"
    )
    shop.clear["raw.customers"] = ["id", "grade"]
    assert "other objects are built on it" in shop.refusal()
    shop.owner.rows("drop view public.report")
    shop.apply()
    assert shop.ask("bi", "select grade from raw_masked.customers where id = 1") == "gold"


@pytest.mark.parametrize(
    ("rename", "table", "column"), [("mail to contact", "customers", "contact"), ("to buyers", "buyers", "mail")]
)
def test_a_mask_is_compared_across_a_rename(shop, rename, table, column):
    shop.apply()
    shop.owner.rows(f"alter table raw.customers rename {rename}")
    tags = {name: tag for name, tag in shop.columns.pop("raw.customers").items() if name != "mail"}
    shop.clear[f"raw.{table}"] = shop.clear.pop("raw.customers")
    shop.columns[f"raw.{table}"] = tags | {column: "clear"}
    assert f"the masks of `raw_masked.{table}.{column}`, so" in shop.refusal()
    shop.columns[f"raw.{table}"][column] = "mail"
    shop.apply()
    assert shop.ask("bi", f"select {column} from raw_masked.{table} where id = 1") == hashed(MAIL)


def test_a_failing_statement_changes_nothing(shop):
    shop.tags["name"]["weak"] = {"sql": {"default": "no_such_function(val)"}}
    assert "no_such_function" in shop.refusal()


def test_a_schema_of_the_views_name_that_someone_else_made_is_not_taken(shop):
    shop.owner.rows("create schema raw_masked")
    assert "did not create it" in shop.refusal()


def test_tables_of_an_owner_out_of_reach_are_named(shop):
    shop.admin.rows("create role other; alter table raw.orders owner to other")
    assert 'grant "other" to "keeper"' in shop.refusal()


def test_a_lock_that_is_held_too_long_ends_the_apply(shop):
    shop.apply()
    shop.tags["mail"]["weak"] = "hash"
    with shop.admin.connect() as reader, reader.transaction():
        reader.execute("select from raw_masked.customers")
        error = shop.refusal("--lock-timeout", 1)
        assert "--lock-timeout" in error and f"session {reader.info.backend_pid} of `postgres`" in error


def test_applies_at_once_take_turns(shop):
    shop.project.policy(**shop.policy)
    processes = [shop.project.start("apply", "shop", "--yes", "--lock-timeout", 60, env=NO_KEY) for _ in range(4)]
    outputs = [process.communicate() for process in processes]
    assert sorted("No changes" in stdout for stdout, _ in outputs) == [False, True, True, True], outputs
    assert [process.returncode for process in processes] == [0] * 4
    shop.run("verify", "shop", "--strict", env=NO_KEY)


def test_a_reader_who_polls_throughout_never_sees_a_raw_value(shop):
    shop.apply()
    seen, done, errors = [], threading.Event(), module("psycopg").errors

    def poll():
        with shop.admin.connect() as connection:
            connection.execute("set session authorization dev")
            while not done.is_set():
                for table in ["raw_masked.customers", "raw.customers"]:
                    try:
                        seen.append(connection.execute(f"select mail from {table} where id = 1").fetchone()[0])
                    except errors.Error as error:
                        seen.append((table, type(error)))

    reader = threading.Thread(target=poll)
    reader.start()
    try:
        for turn in range(6):
            shop.tags["mail"]["weak"] = ["hash", "email"][turn % 2]
            shop.roles["dev"]["tier"] = ["strong", "weak", "weak"][turn % 3]
            shop.owner.rows(f"alter table raw.customers rename {shop.clear['raw.customers'][1]} to rank_{turn}")
            shop.clear["raw.customers"][1] = f"rank_{turn}"
            shop.apply("--allow-widening")
    finally:
        done.set()
        reader.join()
    assert set(seen) == {hashed(MAIL), "*****@example.jp", ("raw.customers", errors.InsufficientPrivilege)}


@pytest.mark.every_version
def test_the_key_is_in_no_output_definition_or_log_and_no_role_can_read_it(shop):
    said = [shop.run("plan", "shop"), shop.apply(), shop.run("verify", "shop"), shop.run("key", "fingerprint", "shop")]
    plan = shop.ask("bi", "explain (verbose, analyze, format json) select * from raw_masked.customers")
    text = str([said, plan, shop.admin.dump("--schema-only"), shop.server.log()])
    assert KEY not in text and PEPPER not in text
    assert {shop.ask(role, "select k from bokashi.key") for role in [*shop.roles, "alice"]} == {DENIED}
    assert shop.admin.values("select count(*) from pg_proc where oid >= 16384 and prosrc ~ 'key'") == [0]


def test_key_init_export_and_rotate(shop):
    assert "key init" in shop.run("key", "export", "shop", status=2).stderr
    first = shop.json("key", "init", "shop", env=NO_KEY)
    again = shop.json("key", "init", "shop", env=NO_KEY)
    assert (first["created"], again["created"], first["fingerprint"]) == (True, False, again["fingerprint"])
    assert "differs" in shop.refusal()
    shop.run("key", "fingerprint", "shop", status=1)

    drawn = shop.run("key", "export", "shop", env=NO_KEY).stdout.strip()
    shop.run("apply", "shop", "--yes", env={**NO_KEY, "BOKASHI_KEY": drawn})
    assert shop.mail("bi") == hashlib.sha256((drawn + MAIL).encode()).hexdigest()[:32]
    assert "add `--yes`" in shop.run("key", "rotate", "shop", status=2).stderr
    assert shop.json("key", "rotate", "shop", "--yes")["previous"] == first["fingerprint"]
    assert (shop.mail("bi"), shop.plan()) == (hashed(MAIL), [])
    assert "stored already" in shop.run("key", "rotate", "shop", status=2).stderr
    assert "key" in shop.run("key", "export", shop.admin.used_by("alice"), status=2).stderr


def test_the_printed_key_table_works(shop):
    shop.owner.rows(shop.run("key", "sql", "--dialect", "postgres").stdout)
    shop.apply()
    assert shop.mail("bi") == hashed(MAIL)


def test_a_lost_key_is_not_replaced_in_passing(shop):
    shop.run("apply", "shop", "--yes", env=NO_KEY)
    shop.policy["key_table"] = "vault.key"
    assert "does not hold their key" in shop.run("apply", "shop", "--yes", env=NO_KEY, status=2).stderr


@pytest.mark.every_version
def test_a_key_table_that_a_builder_could_reach_is_refused(shop):
    shop.policy["key_table"] = "public.key"
    shop.add_builder().rows("create table mart.people as select mail from raw.customers")
    shop.columns["mart.people"] = {"mail": "mail"}
    assert "a schema of its own" in shop.refusal()


def test_reordering_or_renaming_tiers_cannot_hide_a_weaker_mask(shop):
    shop.apply()
    shop.policy["tiers"] = ["strong", "weak"]
    assert "--allow-widening" in shop.refusal()
    shop.policy["tiers"], shop.roles["bi"]["tier"] = ["weak", "other"], "other"
    shop.tags.update(name={"weak": shop.tags["name"]["weak"]}, mail={"weak": "email", "other": "keep"})
    assert "raw_masked.customers.mail" in shop.refusal()


@pytest.mark.every_version
def test_the_script_does_what_apply_does(shop):
    assert "key init" in shop.run("plan", "shop", "--sql", env=NO_KEY, status=2).stderr
    shop.run("key", "init", "shop")
    shop.owner.rows(shop.run("plan", "shop", "--sql").stdout)
    assert (shop.plan(), shop.mail("bi")) == ([], hashed(MAIL))


@pytest.mark.parametrize("dropped", ["view raw_masked.customers", "schema raw_masked cascade"])
@pytest.mark.parametrize("change", ["kept", "cleared"])
def test_a_mask_whose_view_was_dropped_is_still_compared(shop, dropped, change):
    shop.apply()
    shop.owner.rows(f"drop {dropped}")
    if change == "kept":
        shop.tags["mail"]["strong"] = "keep"
    else:
        shop.columns["raw.customers"]["mail"] = "clear"
    assert "the masks of `raw_masked.customers.mail`" in shop.refusal()
    shop.apply("--allow-widening")
    assert shop.mail("bi") == MAIL


@pytest.mark.every_version
def test_a_reader_who_holds_one_view_and_asks_for_another_is_never_deadlocked(shop):
    shop.owner.rows("create table raw.leads as select id, mail from raw.customers")
    shop.columns["raw.leads"] = {"id": "clear", "mail": "mail"}
    shop.apply()
    shop.tags["mail"]["weak"] = "hash"
    shop.project.policy(**shop.policy)
    with shop.admin.connect() as reader:
        with reader.transaction():
            reader.execute("select from raw_masked.leads")
            process = shop.project.start("apply", "shop", "--yes", "--lock-timeout", 60)
            # The server checks only once, so after that long it is the reader who would be aborted.
            waiting = (
                "select count(*) from pg_locks where not granted and waitstart < clock_timestamp() - interval '1.2s'"
            )
            while shop.admin.values(waiting) == [0]:
                assert process.poll() is None
                time.sleep(0.05)
            reader.execute("select from raw_masked.customers")
        assert (process.communicate(), process.returncode)[1] == 0
    assert shop.mail("dev") == hashed(MAIL)


def test_a_table_that_needs_no_masks_gets_no_view_to_block_its_loader(shop):
    shop.owner.rows("create schema feed; create table feed.events (id int)")
    shop.clear["feed.events"], shop.roles["app"]["read"] = ["id"], ["feed.*"]
    shop.apply()
    shop.owner.rows("alter table feed.events alter id type bigint")
    assert shop.ask("app", "select count(*) from feed.events") == 0
    shop.owner.rows("drop table feed.events")


def test_someone_s_scratch_schema_needs_no_rules_and_is_not_taken_over_for_one(shop):
    shop.apply()
    shop.admin.rows(f"""create schema lab authorization alice; grant usage, create on schema lab to bi; set role alice;
        create table lab.notes as select 1 as n; create table lab.mine as select 1 as id, '{MAIL}' as mail;
        grant select on lab.notes to bi; reset role; grant alice to keeper""")
    assert "not checked, since no role or rule" in shop.run("check", "shop").stderr
    shop.clear["lab.notes"] = ["n"]
    assert shop.plan() == []
    shop.columns["lab.mine"] = {"id": "clear", "mail": "mail"}
    shop.owner.rows("grant select on lab.mine to bi")
    shop.apply()
    assert (shop.ask("bi", "select n from lab.notes"), shop.mail("bi", "lab.mine")) == (1, DENIED)
    shop.owner.rows("create table raw.later (note text)")
    assert "no rule covers `note`" in shop.run("check", "shop", status=None).stderr
