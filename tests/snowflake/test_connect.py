"""Signing in, and the driver's protocol: expiry, pages and chunks."""

import base64
import csv
import json
import subprocess
import sys

import pytest
from snowflake_account import MAIL
from support import hashed, module, shared_data

pytestmark = pytest.mark.stand_in


def signs_in(warehouse, settings, env=None, status=0):
    (warehouse.project / "connections.toml").write_text(f"[test]\n{warehouse.account.connection}{settings}\n")
    return warehouse.run("check", "prd", env=env, status=status)


@pytest.mark.parametrize("passphrase", [None, "open sesame"])
def test_key_pair(warehouse, passphrase):
    formats = module("cryptography.hazmat.primitives.serialization")
    key = module("cryptography.hazmat.primitives.asymmetric.rsa").generate_private_key(65537, 2048)
    encryption = formats.BestAvailableEncryption(passphrase.encode()) if passphrase else formats.NoEncryption()
    (warehouse.project / "key.p8").write_bytes(
        key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, encryption)
    )
    settings, env = (
        'authenticator = "SNOWFLAKE_JWT"\nprivate_key_file = "~/key.p8"',
        {"PRIVATE_KEY_PASSPHRASE": passphrase},
    )
    assert "authentication rejected" in signs_in(warehouse, settings, env, status=2).stderr
    public = key.public_key().public_bytes(formats.Encoding.DER, formats.PublicFormat.SubjectPublicKeyInfo)
    warehouse.server.sql(f"alter user admin set rsa_public_key = '{base64.b64encode(public).decode()}'")
    signs_in(warehouse, settings, env)


@pytest.mark.parametrize("authenticator", ["PROGRAMMATIC_ACCESS_TOKEN", "oauth"])
def test_token(warehouse, authenticator):
    settings = f'authenticator = "{authenticator}"\ntoken_file_path = "token"'
    (warehouse.project / "token").write_text("a-secret-token\n")
    assert "a-secret-token" not in signs_in(warehouse, settings, status=2).stderr
    warehouse.server.users["ADMIN"].tokens.add("a-secret-token")
    signs_in(warehouse, settings)


def test_a_key_by_snowflake_s_own_recipe_and_an_account_with_its_region(warehouse):
    recipe = """openssl genrsa 2048 | openssl pkcs8 -topk8 -v2 des3 -inform PEM -passout pass:sesame -out key.p8
        openssl rsa -in key.p8 -passin pass:sesame -pubout"""
    public = subprocess.run(
        recipe, shell=True, cwd=warehouse.project.folder, check=True, capture_output=True, text=True
    )
    warehouse.server.users["ADMIN"].public_key = public.stdout
    env = {"SNOWFLAKE_CONNECTIONS_TEST_ACCOUNT": "xy12345.ap-northeast-1.aws", "PRIVATE_KEY_PASSPHRASE": "sesame"}
    signs_in(warehouse, 'private_key_file = "key.p8"', env)
    assert warehouse.server.logins[-1]["data"]["ACCOUNT_NAME"] == "xy12345"
    wrong = signs_in(warehouse, 'private_key_file = "key.p8"', env | {"PRIVATE_KEY_PASSPHRASE": "hunter2"}, status=2)
    assert "passphrase" in wrong.stderr and "hunter2" not in wrong.stderr


@pytest.mark.parametrize("authenticator", ["externalbrowser", "oauth_authorization_code"])
def test_the_browser_opens_once_for_several_commands(warehouse, authenticator):
    browser, visits = warehouse.project / "browser", warehouse.project / "visits"
    browser.write_text(
        f"#!{sys.executable}\nimport sys, urllib.request as r\nopen({str(visits)!r}, 'a').write('.')\n"
        "r.build_opener(r.ProxyHandler({})).open(sys.argv[1]).read()\n"
    )
    browser.chmod(0o755)
    settings, env = f'authenticator = "{authenticator}"', {"BROWSER": browser}
    signs_in(warehouse, settings, env)
    warehouse.copy(env=env)
    (token,) = (warehouse.project / ".cache/bokashi/snowflake").iterdir()
    assert (visits.read_text(), len(warehouse.server.logins), token.stat().st_mode & 0o777) == (".", 2, 0o600)
    token.write_text("stale")
    signs_in(warehouse, settings, env)
    signs_in(warehouse, f"{settings}\nclient_store_temporary_credential = false", env)
    assert visits.read_text() == "..."


def test_a_passcode_serves_several_commands_and_sessions(warehouse):
    warehouse.server.users["ADMIN"].passcodes = {"123456"}
    assert "`passcode`" in signs_in(warehouse, 'password = "secret"', status=2).stderr
    warehouse.server.expire_every = 7
    for _ in range(2):
        signs_in(warehouse, 'password = "secret"\npasscode = "123456"')
    assert [it["data"].get("PASSCODE") for it in warehouse.server.logins].count("123456") == 1


def test_programs_sign_in_by_oauth_or_as_a_workload(warehouse):
    signs_in(warehouse, 'authenticator = "oauth_client_credentials"\noauth_client_id = "a"\noauth_client_secret = "b"')
    warehouse.server.users["ADMIN"].tokens.add("of-the-platform")
    settings = 'authenticator = "workload_identity"\ntoken = "of-the-platform"\nworkload_identity_provider = '
    signs_in(warehouse, f'{settings}"OIDC"')
    assert "token_file_path" in signs_in(warehouse, f'{settings}"AWS"', status=2).stderr


def test_a_token_that_is_restricted_to_one_role_is_named_as_the_cause(warehouse):
    user = warehouse.server.users["ADMIN"]
    user.tokens = user.pinned_tokens = {"pinned"}
    signs_in(warehouse, 'authenticator = "programmatic_access_token"\ntoken = "pinned"')
    warehouse.apply()
    result = warehouse.run("verify", "prd", status=None)
    assert result.returncode and "restricted to one role" in result.stdout + result.stderr


def test_the_default_connection_and_the_cli_s_file(warehouse):
    (warehouse.project / "connections.toml").unlink()
    (warehouse.project / "config.toml").write_text(
        f'default_connection_name = "mine"\n[connections.mine]\n{warehouse.account.connection}'
    )
    assert "no `password`" in warehouse.run("check", "snowflake:///x_prd", status=2).stderr
    warehouse.run("check", "snowflake:///x_prd", env={"SNOWFLAKE_CONNECTIONS_MINE_PASSWORD": "secret"})
    assert "did you mean `mine`" in warehouse.run("check", "snowflake://mien/x_prd", status=2).stderr


def test_no_error_shows_a_password(warehouse):
    errors = [
        signs_in(warehouse, "password = hunter2", status=2).stderr,
        signs_in(warehouse, 'password = "hunter2"', status=2).stderr,
        warehouse.run("check", "snowflake://me:hunter2@account/db", status=2).stderr,
    ]
    assert "line 9" in errors[0] and "hunter2" not in "".join(errors)


def test_sessions_that_expire_keep_their_role(warehouse):
    warehouse.server.expire_every = 40
    warehouse.apply()
    assert warehouse.findings("--strict") == set()
    warehouse.copy()
    assert warehouse.mail("x_keeper", "x_dev.raw.customers") == hashed(MAIL) and len(warehouse.server.logins) > 6


def test_a_token_that_expires_is_renewed_and_the_session_ends_with_the_command(warehouse):
    warehouse.server.renew_every, warehouse.server.in_progress = 25, True
    warehouse.copy()
    assert warehouse.mail("x_keeper", "x_dev.raw.customers") == hashed(MAIL)
    assert (len(warehouse.server.logins), warehouse.server.open_sessions) == (1, {})
    assert len([it for it in warehouse.server.history if it.startswith("insert overwrite") and "CUSTOMERS" in it]) == 1


def test_a_passing_failure_is_retried_where_that_is_safe(warehouse):
    faults = iter([503, None, 429, None, "reset", None, "reset afterwards", 500, 502])
    warehouse.server.fault = lambda path, body: next(faults, None)
    warehouse.copy()
    assert next(faults, "all met") == "all met"

    warehouse.server.fault = lambda path, body: 503 if " swap with " in body.get("sqlText", "") else None
    assert "HTTP 503" in warehouse.copy("--replace", status=2).stderr
    for status in [404, 503]:
        warehouse.server.fault = lambda path, body, status=status: status
        assert f"HTTP {status}" in warehouse.run("check", "prd", status=2).stderr


def test_results_that_come_late_and_in_chunks(warehouse):
    warehouse.load(f"insert into x_prd.raw.orders values {', '.join(f'({n}, 1, 1)' for n in range(3, 101))}")
    warehouse.server.inline_rows, warehouse.server.in_progress = 3, True
    warehouse.run("copy", "prd", "out", "--format", "csv", "--only", "orders")
    with (warehouse.project / "out/raw.orders.csv").open() as file:
        assert sorted(int(row["id"]) for row in csv.DictReader(file)) == list(range(1, 101))


def test_show_is_read_past_10000_rows(warehouse):
    for number in range(10_000):
        warehouse.server.catalog.add(module("snowflake_stand_in.catalog").Thing("ROLE", f"A{number}"))
    # It would refuse the external roles, whose names come after these, if it did not see them.
    warehouse.run("plan", "prd")
    assert [it for it in warehouse.server.history if it.startswith("show roles limit 10000 from")]


def test_recorded_replies_are_understood(warehouse, monkeypatch):
    folder, server = shared_data("snowflake"), module("snowflake_stand_in.server")

    def recorded(name):
        mapping = json.loads((folder / f"wire/{name}.json").read_text())
        return mapping.get("mappings", [mapping])[0]["response"]["jsonBody"]

    def answer(self, path, parameters, authorization, body):
        if "login" in path:
            return recorded(login)
        reply = recorded("select_1")
        with (folder / "show_grants_on_account.csv").open() as file:
            tables = {
                "select current_role": [["ROLE", "WAREHOUSE"], ["TEST_ROLE", None]],
                "show tags": [["name"]],
                "show grants on account": list(csv.reader(file)),
            }
        for start, (names, *rows) in tables.items():
            if body.get("sqlText", "").startswith(start):
                column = {**reply["data"]["rowtype"][0], "type": "text"}
                reply["data"].update(
                    rowtype=[{**column, "name": name} for name in names],
                    rowset=rows,
                    returned=len(rows),
                    total=len(rows),
                )
        return reply

    monkeypatch.setattr(server.Server, "answer", answer)
    login = "login_pat_invalid"
    assert recorded(login)["message"] in warehouse.run("check", "prd", status=2).stderr
    login = "login_ok"
    assert "`TEST_ROLE` needs" in warehouse.run("plan", "prd", status=2).stderr
