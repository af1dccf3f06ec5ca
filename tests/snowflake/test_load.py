"""Loads on Snowflake: what `apply` installs, the operator's CALL, and `bokashi load`."""

import json

import pytest
from desk import AFTER, BEFORE, CALL, HEADER, HISTORY, NEW, STAGE, TABLE, WEEK
from snowflake_account import DENIED, MAIL, spelt_out
from support import hashed


def test_an_operator_uploads_and_calls(desk, warehouse):
    warehouse.apply()
    assert warehouse.plan() == [] and warehouse.findings("--strict") == set()
    assert "no file with rows matches @inbox/No.1_*.csv" in desk.error()
    for _ in range(2):
        desk.put(WEEK)
        assert desk.call() == "Loaded No.1_week.csv. Rows read: 3."
        assert desk.rows() == AFTER
    assert desk.history() == [["no files", None, None, None, None], ["loaded", *"3111"], ["loaded", *"3003"]]
    assert desk.history("files")[1] == ['["No.1_week.csv"]']
    assert [warehouse.ask("x_ops", f"select 1 from {it}") for it in (TABLE, HISTORY)] == [DENIED] * 2
    assert warehouse.ask("x_dev", f"select 1 from {HISTORY}") == DENIED
    assert warehouse.ask("x_bi", f"select email from {TABLE} where business_date = '2024-12-02'") == hashed(NEW)
    assert warehouse.plan() == []


@pytest.mark.standard
def test_standard_edition(desk, warehouse):
    warehouse.apply()
    desk.put(WEEK)
    desk.call()
    assert desk.rows() == AFTER and warehouse.plan() == []


def test_rights_go_with_the_policy_and_files_and_history_stay(desk, warehouse):
    def held():
        return {(it["privilege"], it["granted_on"]) for it in warehouse.sql("show grants to role x_ops")}

    warehouse.apply()
    usage = {("USAGE", it) for it in ("WAREHOUSE", "DATABASE", "SCHEMA", "PROCEDURE")}
    assert held() == usage | {("READ", "STAGE"), ("WRITE", "STAGE")}
    warehouse.sql(f"grant read on stage {STAGE} to role x_bi; grant select on table {HISTORY} to role x_bi")
    assert len(warehouse.plan()) == 2
    desk.rules["operators"] = []
    warehouse.apply()
    assert held() == {("USAGE", "WAREHOUSE")}
    desk.rules["operators"] = ["x_ops"]
    warehouse.apply()
    del warehouse.policy["loads"]
    warehouse.apply()
    assert held() == {("USAGE", "WAREHOUSE")} and not warehouse.sql("show user procedures in schema x_gov.home")
    assert warehouse.sql("show stages in schema x_gov.home") and desk.history() == []


@pytest.mark.stand_in
def test_a_stage_of_one_s_own_keeps_its_other_grants(desk, warehouse):
    warehouse.load("create stage x_prd.raw.drop_off; grant read on stage x_prd.raw.drop_off to role sysadmin")
    desk.rules["files"] = "@raw.drop_off/in/*.tsv"
    warehouse.apply()
    desk.server.put(spelt_out("x_prd.raw.drop_off"), "in/A.TSV", WEEK.replace(",", "\t").encode(), spelt_out("X_OPS"))
    assert desk.call() == "Loaded in/A.TSV. Rows read: 3."
    del warehouse.policy["loads"]
    warehouse.apply()
    grants = warehouse.sql("show grants on stage x_prd.raw.drop_off")
    assert {it["grantee_name"] for it in grants} == {"X_LOADER", "SYSADMIN"}


def test_another_database_needs_names_of_its_own(desk, warehouse):
    warehouse.apply()
    warehouse.load(f"create database x_dev; create schema x_dev.raw; create table x_dev.raw.optout like {TABLE}")
    warehouse.policy["targets"]["dev"] = {"url": warehouse.url("x_dev")}
    assert "its procedure or its stage belongs to" in warehouse.run("plan", "dev", status=2).stderr
    warehouse.policy["targets"]["dev"]["role_prefix"] = "dev_"
    assert all(name in "".join(warehouse.plan("dev")) for name in ("LOAD_DEV_OPTOUT", "DEV_INBOX"))


def test_what_apply_refuses(desk, warehouse):
    warehouse.policy["loads"]["other"] = {**desk.rules, "operators": ["x_bi"]}
    assert "could read each other's files" in warehouse.refusal()
    del warehouse.policy["loads"]["other"]
    for files, words in {
        "@a.b.c/x.csv": "another database",
        "@inbox": "names no files",
        "@inbox/*.xlsx": "CSV",
    }.items():
        desk.rules["files"] = files
        assert words in warehouse.refusal()
    desk.rules |= {"files": "@inbox/*.csv", "as": "caller", "secondary_role": "x_dev"}
    assert "tier `raw`" in warehouse.refusal()
    desk.rules["secondary_role"] = "x_pii"
    assert "write" in warehouse.refusal()


def test_a_masked_copy_gets_no_load(desk, warehouse):
    warehouse.apply()
    warehouse.copy()
    warehouse.policy["targets"]["dev"] = {"url": warehouse.url("x_dev"), "holds": "strong", "role_prefix": "dev_"}
    assert not [it for it in warehouse.plan("dev") if "LOAD_" in it or "LOADS" in it or "INBOX" in it]


def test_without_a_key_only_new_rows_are_added(desk, warehouse):
    del desk.rules["key"]
    desk.rules["date_format"] = "DD/MM/YYYY"
    warehouse.apply()
    for _ in range(2):
        desk.put(f"{HEADER}{MAIL},01/12/2024,go\n{NEW},,\n{NEW},,\n")
        desk.call()
        assert desk.rows() == [BEFORE[0], *[[NEW, None, None]] * 2, BEFORE[1]]


@pytest.mark.stand_in
def test_a_failure_after_the_merge_rolls_it_back(desk, warehouse):
    warehouse.apply()
    desk.put(WEEK)
    for start in ("merge into", 'insert into "X_GOV"."HOME"."BOKASHI_LOADS', "commit"):
        desk.break_at(start)
        assert "Snowflake raised error 100038" in desk.error()
        assert desk.rows() == BEFORE and desk.staged() == ["No.1_week.csv"]
    assert desk.history("outcome") == [["failed"]] * 3 and not desk.server.temporaries


@pytest.mark.stand_in
def test_a_file_that_is_replaced_meanwhile_is_not_purged(desk, warehouse):
    warehouse.apply()
    desk.put(WEEK)
    desk.put(WEEK, "No.1_z.csv")
    desk.break_at("commit", lambda: desk.put(f"{HEADER}late@example.jp,2024-12-03,go\n"))
    assert desk.call().endswith("changed meanwhile or not removable: No.1_week.csv.")
    assert desk.staged() == ["No.1_week.csv"]


def test_it_stops_unless_it_sees_every_row_raw(desk, warehouse):
    warehouse.apply()
    desk.put(WEEK)
    warehouse.sql(
        "create row access policy x_gov.home.few as (f varchar) returns boolean -> is_role_in_session('SYSADMIN'); "
        "create masking policy x_gov.home.theirs as (v varchar) returns varchar -> '?'",
        "x_keeper",
    )
    for harm, cure, words in [
        ("add row access policy x_gov.home.few on (flag)", "drop row access policy x_gov.home.few", "hides rows"),
        (
            "modify column flag set masking policy x_gov.home.theirs",
            "modify column flag unset masking policy",
            "has got a masking policy",
        ),
    ]:
        warehouse.sql(f"alter table {TABLE} {harm}", "x_keeper")
        assert words in desk.error()
        warehouse.sql(f"alter table {TABLE} {cure}", "x_keeper")
    warehouse.load(f"alter table {TABLE} add column phone varchar")
    desk.put(f"email,business_date,phone\n{NEW},2024-12-02,03\n")
    assert "PHONE is new since bokashi apply" in desk.error()
    warehouse.take_raw("x_pii", "x_loader")
    assert "lacks tier `raw`" in desk.error()


@pytest.mark.stand_in
def test_a_caller_s_own_tables_are_not_taken_for_the_load_s(desk, warehouse):
    warehouse.apply()
    desk.put(WEEK)
    sent = "BOKASHI_SENT_" + "0" * 32
    for name in (sent, "bokashi_loads_x_prd"):
        table = f"x_gov.home.{name}"
        warehouse.sql(f"create temporary table {table} (a int); grant all on table {table} to role x_keeper", "x_ops")
    assert "hides BOKASHI_LOADS_X_PRD" in desk.error()
    request = json.dumps({"action": "add", "batches": sent, "width": 1, "rows": []})
    assert "are gone" in warehouse.ask("x_ops", CALL.replace("()", f"('{request}')"))


@pytest.mark.stand_in
def test_the_caller_s_secondary_role_lifts_the_masks_for_the_load_alone(desk, warehouse):
    warehouse.roles["x_ops"] |= {"tier": "strong", "read": ["raw.optout"]}
    warehouse.roles["x_access"] = {"tier": "raw", "write": ["raw.optout"], "members": ["x_hanako"]}
    desk.rules |= {"as": "caller", "secondary_role": "x_access"}
    hanako = desk.session()
    assert warehouse.plan() == []
    desk.put(WEEK)
    assert hanako(CALL) == "Loaded No.1_week.csv. Rows read: 3. Inserted: 1. Updated: 1. Unchanged: 1."
    assert desk.rows() == AFTER and desk.staged() == []
    assert desk.history("loaded_by, outcome") == [["X_HANAKO", "loaded"]]
    first = f"select email from {TABLE} where business_date = '2024-12-02'"
    assert hanako(first) == hashed(NEW)
    with pytest.raises(warehouse.account.error, match="no file"):
        hanako(CALL)
    assert hanako(first) == hashed(NEW)
    desk.put(WEEK)
    warehouse.take_raw("x_access")
    with pytest.raises(warehouse.account.error, match="lacks tier"):
        hanako(CALL)
    warehouse.sql("revoke role x_access from user x_hanako")
    with pytest.raises(warehouse.account.error, match="which this user must hold"):
        hanako(CALL)


def test_a_short_year(desk, warehouse):
    desk.rules["date_format"] = "YY.MM.DD"
    warehouse.apply()
    desk.put(f"{HEADER}u0@example.jp,70.01.01,go\n")
    desk.call()
    assert ["u0@example.jp", "1970-01-01", "go"] in desk.rows()


def counts(report):
    return [report[it] for it in ("rows_read", "inserted", "updated", "unchanged")]


def test_the_command_loads_the_stage_and_counts_only_for_tier_raw(desk, warehouse):
    assert "run `bokashi apply`" in desk.run(status=2).stderr
    warehouse.apply()
    assert "no file with rows matches" in desk.run(status=1).stderr
    desk.put(WEEK + "x,never,go\n")
    (flaw,) = desk.json(status=1)["bad_rows"]
    assert (flaw["file"], flaw["line"], flaw["column"]) == ("No.1_week.csv", 5, "BUSINESS_DATE")
    desk.put(WEEK)
    assert counts(desk.json("--dry-run")) == [3, 1, 1, 1]
    assert counts(desk.json("--dry-run", role="x_ops")) == [3, None, None, None]
    assert desk.rows() == BEFORE and len(desk.history()) == 2
    report = desk.json(role="x_ops")
    assert counts(report) == [3, None, None, None] and report["loaded"] and report["files"][0]["purged"]
    assert desk.rows() == AFTER
    assert "that `X_DEV` may run" in desk.run(role="x_dev", status=2).stderr
    desk.rules["purge"] = False
    assert "as the policy does" in desk.run(status=2).stderr


@pytest.mark.stand_in
@pytest.mark.parametrize("is_staged", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_new_table_is_classified_and_closed_before_it_has_a_row(desk, warehouse, is_staged):
    def load(content, **options):
        desk.put(content)
        return desk.run(*[] if is_staged else [desk.file(content), "--allow-bind-history"], **options)

    table, header = "x_prd.raw.shops", "email,zip,yen,rate,day"
    desk.rules |= {"table": "raw.shops", "key": ["email"], "create": True}
    warehouse.columns["raw.shops"] = {"email": "mail"}
    warehouse.clear["raw.shops"] = ["zip", "yen", "rate", "day"]
    warehouse.apply()
    rows = f'{MAIL},0600001,"1,200",0.5,2024/1/5\n{NEW},1000001,7,2,2024/1/6\n'
    desk.put(f"{header}\n{rows}")
    assert "make the first load with bokashi load" in desk.error()
    assert "PHONE" in load(f"{header},phone\n{MAIL},1,1,1,2024/1/5,03\n", status=1).stderr
    assert "@example" not in load(rows, status=1).stderr
    desk.break_at("merge into")
    load(f"{header}\n{rows}", status=1)
    assert warehouse.tables("x_prd.raw") == ["CUSTOMERS", "OPTOUT", "ORDERS"]
    assert "2 inserted" in load(f"{header}\n{rows}").stdout
    assert warehouse.ask("x_dev", f"select 1 from {table}") == DENIED
    types = [it["type"].split("(")[0] for it in warehouse.sql(f"describe table {table}", "x_keeper")]
    assert types == ["VARCHAR", "VARCHAR", "NUMBER", "NUMBER", "DATE"]
    assert "2 unchanged" in load(f"{header}\n{rows}").stdout
    warehouse.apply()
    assert warehouse.ask("x_dev", f"select email, zip from {table} where yen = 1200") == ["*****@example.jp", "0600001"]
    desk.put(f"{header}\n{rows}")
    assert desk.call().endswith("Rows read: 2.")


def test_without_a_key_equal_rows_are_counted_within_their_file(desk, warehouse):
    del desk.rules["key"]
    warehouse.apply()
    rows = {"No.1_a.csv": 2, "No.1_b.csv": 3}
    for name, count in rows.items():
        desk.put(HEADER + f"{NEW},,\n" * count, name)
    desk.call()
    assert desk.rows().count([NEW, None, None]) == 3
    files = [desk.file(HEADER + f"{NEW},,\n" * (count + 2), name) for name, count in rows.items()]
    for options in [["--dry-run"], []]:
        assert desk.json(*files, "--allow-bind-history", *options)["inserted"] == 2
    assert desk.rows().count([NEW, None, None]) == 5


def test_a_staged_row_of_data_names_no_columns(desk, warehouse):
    desk.rules |= {"table": "raw.shops", "key": [], "create": True}
    warehouse.columns["raw.shops"] = {"a*": "mail", "*": "mail"}
    warehouse.apply()
    desk.put("Ann Okonkwo,Tokyo\nBo Adeyemi,Osaka\n")
    error = desk.run(status=1).stderr
    assert "no header names a column" in error and "okonkwo" not in error.lower()
    assert "SHOPS" not in warehouse.tables("x_prd.raw")
