"""The audit trail."""

import csv
import io
import subprocess
from pathlib import Path

import postgres_server
import pytest
from governed import DENIED, MAIL, Shop
from support import KEY, missing

pytestmark = pytest.mark.every_version


def with_elevation(shop):
    shop.owner.rows("create role anna login")
    shop.roles["bi"]["members"] = ["anna"]
    shop.roles["pii"]["on_request"] = {"from": ["bi"], "max": "1h"}
    shop.apply()


def test_the_trail_has_each_kind_of_event_and_no_secret(shop):
    shop.policy["loads"] = {"orders": {"table": "raw.orders", "files": "orders.csv", "key": ["id"]}}
    with_elevation(shop)
    lease = shop.ask("anna", "select bokashi_access.elevate('pii', '1h', '=cmd()' || chr(27))")
    shop.ask("anna", f"select bokashi_access.end_elevation({lease})")
    (shop.project / "orders.csv").write_text("id,customer_id,yen\n3,1,5\n")
    shop.run("load", "orders", "shop")
    copy = shop.project.copy(shop.admin)
    shop.run("key", "export", "shop")
    shop.roles["bi"]["members"] = []
    shop.run("apply", "shop", "--yes", "--revoke-only")

    events = shop.json("audit", "shop")["events"]
    assert [(it["login"], it["kind"]) for it in events] == [
        *[("keeper", "apply"), *[("anna", "elevation")] * 3],
        *[("keeper", "load"), ("postgres", "copy"), ("keeper", "key"), ("keeper", "apply")],
    ]
    assert events[5]["detail"]["rows"] == {"raw.customers": 2, "raw.orders": 3}
    assert copy.values("select to_regnamespace('bokashi_audit')") == [None]
    text = shop.run("audit", "shop", "--since", "1h").stdout
    assert "    give bi to anna  [widens access]\n" in text and "    take bi from anna\n" in text
    assert "Reads are not recorded" in text and "\x1b" not in text
    sheet = shop.run("audit", "shop", "--csv").stdout
    assert [it["at"] for it in csv.DictReader(io.StringIO(sheet))] == [it["at"] for it in events]
    assert KEY not in sheet and MAIL not in sheet
    assert shop.json("audit", "shop", "--since", events[-1]["at"])["events"] == events[-1:]
    assert "is no time" in shop.run("audit", "shop", "--since", "lately", status=2).stderr


def test_no_governed_role_can_alter_it_and_what_its_owner_does_shows(shop):
    shop.owner.rows("alter default privileges grant all on tables to public")
    shop.apply()
    shop.admin.rows("grant pg_write_all_data to app")
    changes = ["delete from {}", "update {} set login = 'x'", "truncate {}", "insert into {} values (default)"]
    for role, change in [(role, change) for role in ["alice", "app"] for change in changes]:
        assert shop.ask(role, change.format("bokashi_audit.events")) == DENIED
    assert shop.ask("app", "select bokashi_audit.record('apply', 'x', '{}')") == DENIED
    assert (
        shop.ask("alice", "table bokashi_audit.events")
        == shop.ask("keeper", "delete from bokashi_audit.events")
        == DENIED
    )

    shop.owner.rows("alter table bokashi_audit.events disable trigger guard")
    assert "was altered" in shop.run("audit", "shop").stderr
    shop.run("key", "rotate", "shop", "--yes", env={"BOKASHI_PEPPER": None})
    result = shop.run("audit", "shop")
    assert (
        "restored the trail's protection" in result.stdout and "rotated the key" in result.stdout and not result.stderr
    )


def test_pgaudit_s_log_says_who_read_raw_columns(project, postgres_programs):
    libraries = subprocess.run(["pg_config", "--pkglibdir"], capture_output=True, text=True).stdout.strip()
    if not Path(libraries, "pgaudit.so").exists():
        pytest.skip("this version has no pgaudit") if "/usr/" not in libraries else missing("pgaudit")
    settings = ["shared_preload_libraries=pgaudit", "pgaudit.log=read", "pgaudit.log_relation=on", "log_timezone=UTC"]
    settings += ["logging_collector=on", "log_destination=csvlog", "log_filename=server.log"]
    with postgres_server.running(" ".join(f"-c {it}" for it in settings)) as server:
        shop, query = Shop(project, server), f"select mail from raw_masked.customers where mail <> '{MAIL}'"
        with_elevation(shop)
        anna = shop.admin.used_by("anna")
        anna.rows(query)
        anna.rows("select bokashi_access.elevate('pii', '1h', 'a ticket')")
        anna.rows(query)
        shop.admin.used_by("alice").rows(query + "; table raw_masked.orders")
        assert "Add them with --log" in shop.run("audit", "shop").stdout
        result = shop.run("audit", "shop", "--log", server.folder / "data/log/server.csv")
        reads = [
            line.split("  ", 1)[1] for line in result.stdout.splitlines() if "  read  " in line and "keeper" not in line
        ]
        said = "  read  read raw.customers, and could see `name`, `mail`, `birthday` raw"
        assert reads == ["anna" + said, "alice" + said] and MAIL not in result.stdout
        assert "no server log" in shop.run("audit", "shop", "--log", "bokashi.yml", status=2).stderr
