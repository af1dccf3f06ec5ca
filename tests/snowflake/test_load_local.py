"""Loads of local files into Snowflake, from the command line and from the operators' page."""

import pytest
from desk import AFTER, BEFORE, HEADER, NEW, WEEK
from page_client import reasons, served

pytestmark = pytest.mark.stand_in


def counts(report):
    return [report[it] for it in ["rows_read", "inserted", "updated", "unchanged"]]


def has_bound_rows(desk):
    return any("@example" in it for it in desk.server.binds if it)


@pytest.mark.parametrize("cloud", ["S3", "AZURE", "GCS"])
def test_rows_go_up_encrypted_and_are_in_no_history(desk, warehouse, cloud):
    warehouse.apply()
    desk.server.cloud, odd = cloud, "'\\?$$\n\"x"
    file = desk.file(f'{WEEK}"{odd.replace(chr(34), chr(34) * 2)}",2024-01-01,""\n')
    assert counts(desk.json(file, role="x_ops")) == [4, None, None, None]
    assert desk.rows() == [[odd, "2024-01-01", ""], *AFTER] and not has_bound_rows(desk)


def test_a_few_rows_go_as_a_bound_value_where_that_is_safe(desk, warehouse):
    warehouse.apply()
    warehouse.sql("alter account set allow_bind_values_access = false")
    file, bad = desk.file(WEEK), desk.file(f"{WEEK}x,never,go\n{NEW},2024-12-02,go\n", "bad.csv")
    assert counts(desk.json(file, "--dry-run")) == [3, 1, 1, 1]
    assert [it["line"] for it in desk.json(bad, role="x_ops", status=1)["bad_rows"]] == [5, 6] and desk.rows() == BEFORE
    desk.run(file, role="x_ops")
    assert desk.rows() == AFTER and desk.history("outcome, inserted") == [["refused", None], ["loaded", "1"]]
    assert has_bound_rows(desk) and not [it for it in desk.server.history if it.startswith("put ")]


def test_a_large_file_goes_in_bulk_and_outlasts_its_token_but_not_its_session(desk, warehouse):
    warehouse.apply()
    file = desk.file(HEADER + "".join(f"{n:028}@example.jp,2024-01-01,go\n" for n in range(18_000)))
    desk.break_at("copy into", desk.server.expire_sessions)
    assert "once a session expires" in desk.run(file, status=1).stderr and desk.rows() == BEFORE
    desk.break_at("copy into", desk.server.expire_tokens)
    assert counts(desk.json(file, "--allow-bind-history")) == [18_000, 18_000, 0, 0] and not has_bound_rows(desk)


def test_a_load_s_timezone_holds_for_the_command_and_the_call_alike(desk, warehouse):
    warehouse.load("create table x_prd.raw.visits (id int, seen timestamp_tz)")
    warehouse.clear["raw.visits"] = ["id", "seen"]
    desk.rules |= {"table": "raw.visits", "key": ["id"], "timezone": "Asia/Tokyo"}
    warehouse.apply()
    desk.run(desk.file("id,seen\n1,2024-01-05 09:00\n2,2024-01-05 09:00Z\n"))
    desk.put("id,seen\n3,2024-01-05 09:00\n")
    desk.call()
    hours = desk.rows("id, to_varchar(convert_timezone('UTC', seen), 'YYYY-MM-DD HH24')", "x_prd.raw.visits")
    assert [it[1][-2:] for it in hours] == ["00", "09", "00"]


def test_a_setting_that_would_blind_the_procedure_s_checks_stops_it(desk, warehouse):
    warehouse.load('alter table x_prd.raw.optout add column "note" varchar')
    warehouse.clear["raw.optout"].append("`note`")
    ask = desk.session()
    desk.put(WEEK)
    ask("alter session set rows_per_resultset = 1")
    with pytest.raises(warehouse.account.error, match="ROWS_PER_RESULTSET"):
        ask("call x_gov.home.load_optout()")
    warehouse.sql("alter account set quoted_identifiers_ignore_case = true")
    assert "QUOTED_IDENTIFIERS_IGNORE_CASE" in desk.error() and desk.rows() == BEFORE


def test_the_page_works_with_each_operator_s_own_sign_in(desk, warehouse):
    warehouse.sql("create user hanako password = 'hanako-pass'; create user bob password = 'bob-pass'")
    warehouse.roles["x_ops"]["members"], desk.server.users["HANAKO"].passcodes = ["hanako"], {"123456"}
    warehouse.apply()
    desk.server.logins.clear()
    with served(warehouse.project, "prd", **warehouse.account.environment) as client:
        assert client.ask("/api/sign-in") == (200, {"takes_passcode": True})
        assert [client.sign_in("admin", "wrong"), client.sign_in("hanako"), client.sign_in("bob")] == [401, 401, 200]
        assert (client.ask("/api/loads")[1]["loads"], client.upload(WEEK.encode(), "optout")[0]) == ([], 403)
        assert client.sign_in("hanako", passcode="123456") == 200
        answer = client.upload(f"{WEEK}x,never,go\n".encode(), "optout")[1]
        assert [it["line"] for it in answer["report"]["bad_rows"]] == [5] and reasons(answer) == ["not_a_date"]
        assert counts(client.upload(WEEK.encode(), "optout")[1]["report"]) == [3, None, None, None]
        (load,) = client.ask("/api/loads")[1]["loads"]
        assert [(it["who"], it["is_loaded"], it["counts"]) for it in load["history"]] == [
            ("HANAKO", True, None),
            ("HANAKO", False, None),
        ]
    assert desk.rows() == AFTER and not has_bound_rows(desk)
    assert "secret" not in str(desk.server.logins) and not (warehouse.project / ".cache").exists()
