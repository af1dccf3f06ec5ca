"""The stand-in refuses and masks as the pages that its rules cite say."""

import base64
import gzip
import hashlib
import http.client
import json
import shutil
import time
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
import snowflake_stand_in
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from support import missing

SHOP = """
create database d; create schema d.s; create schema d.home; create role r; grant role r to user admin;
create table d.s.t (id int primary key, email varchar(20), born date);
insert into d.s.t values (1, 'a@example.com', '2000-02-29'), (2, 'b@example.com', null);
grant usage on database d to role r; grant usage on schema d.s to role r; grant select on table d.s.t to role r
"""
HIDE = """
create masking policy d.home.hide as (v varchar) returns varchar ->
    case when is_role_in_session('SYSADMIN') then v else '***' end comment = 'ours'
"""
POLICIES = "select * from table(d.information_schema.policy_references({}))"
ON_TABLE = POLICIES.format("ref_entity_name => 'd.s.t', ref_entity_domain => 'table'")


def run(account, script, role="ACCOUNTADMIN"):
    """The first column of the last statement's rows."""
    results = [account.sql(statement, role) for statement in script.split(";")]
    return [next(iter(row.values())) for row in results[-1]]


def refusal(account, statement, role="ACCOUNTADMIN"):
    with pytest.raises(snowflake_stand_in.SqlError) as caught:
        account.sql(statement, role)
    return caught.value.code


def pick(account, statement, *names, role="ACCOUNTADMIN"):
    return [tuple(row[name] for name in names) for row in account.sql(statement, role)]


@pytest.fixture
def account():
    with snowflake_stand_in.running() as account:
        run(account, SHOP)
        yield account


class Client:
    def __init__(self, account, parameters="", **credentials):
        self.port, self.token = account.port, ""
        data = {"ACCOUNT_NAME": "acme", "LOGIN_NAME": "admin", **(credentials or {"PASSWORD": "secret"})}
        self.login = self.ask(f"/session/v1/login-request?{parameters}", {"data": data})
        self.token = (self.login["data"] or {}).get("token")

    def fetch(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        headers = headers or {"Authorization": f'Snowflake Token="{self.token}"'}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        content = response.read()
        connection.close()
        return response.headers, content

    def ask(self, path, body=None):
        return json.loads(self.fetch(path, body)[1])

    def send(self, sql):
        return self.ask("/queries/v1/query-request", {"sqlText": sql})

    def sql(self, sql):
        """The rows, or the code of the failure."""
        answer = self.send(sql)
        return answer["data"]["rowset"] if answer["success"] else answer["code"]


@pytest.mark.parametrize(
    ("statement", "role", "code"),
    [
        ("vacuum", "ACCOUNTADMIN", "001003"),
        ("select 1; select 2", "ACCOUNTADMIN", "000008"),
        ('select "email" from d.s.t', "R", "000904"),
        ("select * from d.s.t", "PUBLIC", "002003"),
        ("select * from snowflake.account_usage.tag_references", "ACCOUNTADMIN", "002003"),
        ("explain delete from d.s.t", "R", "003001"),
        ("create table d.s.u (a int)", "R", "003001"),
        ("grant select on table d.s.t to role public", "R", "003001"),
        ("grant role accountadmin to role sysadmin", "ACCOUNTADMIN", "003014"),
        ("grant ownership on table d.s.t to role r", "ACCOUNTADMIN", "003036"),
        ("insert into d.s.t (id, email) select 3, sha2('x', 256)", "ACCOUNTADMIN", "100078"),
        ("insert into d.s.t (email) values ('x')", "ACCOUNTADMIN", "100072"),
        ("create masking policy d.s.p as (v date) returns date -> 'x'", "ACCOUNTADMIN", "001038"),
        ("select system$get_tag_on_current_column('d.s.g')", "ACCOUNTADMIN", "000002"),
        ("show tags in schema d.s limit 10 from 'A'", "ACCOUNTADMIN", "001003"),
    ],
)
def test_refusals(account, statement, role, code):
    assert refusal(account, statement, role) == code


def test_grants(account):
    run(account, "create role q; grant select on future tables in database d to role r; create table d.s.a (x int)")
    run(account, "grant insert on future tables in schema d.s to role q; create table d.s.b (x int)")
    assert pick(account, "show tables in schema d.s", "name", role="R") == [("A",), ("T",)]
    assert pick(account, "show future grants in schema d.s", "name", "grantee_name") == [("D.S.<TABLE>", "Q")]
    run(account, "grant select on table d.s.b to role r with grant option")
    run(account, "grant select on table d.s.b to role public", "R")
    assert refusal(account, "revoke select on table d.s.b from role r") == "003036"
    run(account, "revoke select on table d.s.b from role r cascade")
    assert pick(account, "show grants on table d.s.b", "privilege") == [("OWNERSHIP",), ("INSERT",)]
    run(account, "create or replace table d.s.t copy grants as select email from d.s.t")
    assert pick(account, "describe table d.s.t", "type", role="R") == [("VARCHAR(20)",)]


def test_a_dropped_role_takes_its_grants_along(account):
    run(account, "create role q; grant ownership on table d.s.t to role q copy current grants; drop role q")
    assert pick(account, "show grants on table d.s.t", "privilege", "grantee_name") == [("OWNERSHIP", "ACCOUNTADMIN")]


def test_a_mask_follows_filters_views_and_clones(account):
    run(account, f"{HIDE}; alter table d.s.t modify column email set masking policy d.home.hide")
    run(account, "create view d.s.v as select * from t; create table d.s.c clone d.s.t")
    run(account, "grant select on view d.s.v to role r; grant select on all tables in schema d.s to role r")
    for name in "tvc":
        query = f"select count(*) from d.s.{name} where email like 'a@%'"
        assert (run(account, query), run(account, query, "R")) == (["1"], ["0"])
    assert refusal(account, "drop masking policy d.home.hide") == "003531"
    account.sql("create masking policy d.home.other as (v varchar) returns varchar -> v")
    assert refusal(account, "alter table d.s.t modify column email set masking policy d.home.other") == "003549"
    assert refusal(account, "alter table d.s.t modify column born set masking policy d.home.hide") == "003550"
    assert pick(account, ON_TABLE, "POLICY_NAME", "REF_COLUMN_NAME") == [("HIDE", "EMAIL")]
    assert account.sql(ON_TABLE, "R") == []


def test_tags_mask_by_data_type(account):
    run(account, f"{HIDE}; create tag d.home.g; alter tag d.home.g set masking policy d.home.hide")
    run(account, "alter schema d.s set tag d.home.g = 'new'")
    assert account.sql("select * from d.s.t where id = 1", "R") == [{"ID": "1", "EMAIL": "***", "BORN": "11016"}]
    run(account, "alter masking policy d.home.hide set body -> system$get_tag_on_current_column('g')")
    run(account, "alter table d.s.t modify column email set tag d.home.g = 'own', column id set tag d.home.g = 'x'")
    assert run(account, "select distinct email from d.s.t") == ["own"]
    tags = "select * from table(d.information_schema.tag_references_all_columns('d.s.t', 'table'))"
    assert pick(account, tags, "LEVEL") == [("COLUMN",), ("COLUMN",), ("SCHEMA",)]
    run(account, "create tag d.home.h; alter tag d.home.h set masking policy d.home.hide")
    run(account, "alter table d.s.t set tag d.home.h = 'x'")
    assert refusal(account, "select email from d.s.t") == "003554"
    run(account, "alter table d.s.t modify column email set masking policy d.home.hide; select email from d.s.t")
    assert refusal(account, "drop tag d.home.g") == "003531"


def test_policies_that_read_other_columns(account):
    run(account, "create row access policy d.home.own as (n int) returns boolean -> n = 1")
    run(account, "alter table d.s.t add row access policy d.home.own on (id)")
    assert run(account, "select id from d.s.t") == ["1"]
    assert pick(account, "select row_count from d.information_schema.tables", "ROW_COUNT") == [("2",)]
    for name, exempt in (("plain", "false"), ("exempt", "true")):
        run(
            account, f"create masking policy d.home.{name} as (v int) returns int -> 0 exempt_other_policies = {exempt}"
        )
    assert refusal(account, "alter table d.s.t modify column id set masking policy d.home.plain") == "003553"
    assert run(
        account, "alter table d.s.t modify column id set masking policy d.home.exempt; select id from d.s.t"
    ) == ["0"]


def test_a_function_reads_with_its_owners_rights(account):
    run(account, "create table d.home.k as select 'pepper' as k")
    run(account, "create secure function d.home.key() returns varchar memoizable as 'select k from k'")
    run(account, "create masking policy d.home.p as (v varchar) returns varchar -> sha2(key() || v, 256)")
    run(account, "alter table d.s.t modify column email set masking policy d.home.p")
    digest = hashlib.sha256(b"peppera@example.com").hexdigest()
    assert run(account, "select email from d.s.t where id = 1", "R") == [digest]
    run(account, "grant usage on schema d.home to role r; create view d.s.v as select d.home.key() as k")
    assert refusal(account, "select d.home.key()", "R") == "002141"
    chain = "select * from table(get_object_references(database_name => 'd', schema_name => 's', object_name => 'v'))"
    assert refusal(account, chain) == "000002"


def test_tables_change_whole_or_not_at_all(account):
    run(account, 'create transient table d.s."表""" ("a" varchar(2), "A" int default 7)')
    run(account, 'insert into d.s."表""" ("a") values (\'山田\'); alter table d.s."表""" swap with d.s.t')
    assert refusal(account, """insert overwrite into d.s.t select 'long', 1""") == "100078"
    run(account, "update d.s.t set a = a + 1; alter table d.s.t add column b boolean default true")
    assert account.sql("select * from d.s.t") == [{"a": "山田", "A": "8", "B": "1"}]
    assert refusal(account, "select * from d.s.t", "R") == "002003"
    assert refusal(account, "create table d.s.c clone d.s.t") == "002120"
    assert run(account, 'delete from d.s."表""" where id = 2') == ["1"]


def test_standard_edition_has_tags_but_no_policies():
    with snowflake_stand_in.running("standard") as account:
        run(account, f"{SHOP}; create tag d.home.g; alter schema d.s set tag d.home.g = 'x'")
        for statement in (HIDE, "show masking policies in schema d.s", "show materialized views in database d"):
            assert refusal(account, statement) == "000002"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (r"'\d\u0024\'\\'", "d$'\\"),
        ("trim('xa　', 'x') || trim(' b　')", "a　b　"),
        ("substr('𠮷田', 0, 1)", "𠮷"),
        ("to_number('fffffffffffffff', 'XXXXXXXXXXXXXXX') * 100", str((16**15 - 1) * 100)),
        ("cast((9223372036854775807 - mod(9223372036854775807, 3)) / 3 as number(38, 0))", str((2**63 - 1) // 3)),
        ("dateadd(day, 1, date_trunc('month', date '1970-01-20'))", "1"),
        (
            "to_char(convert_timezone('UTC', '2024-01-01 09:00:00.5 +09:00'::timestamp_tz), 'DD HH24:SS.FF9')",
            "01 00:00.500000000",
        ),
        ("to_char('12:34:56'::time, 'HH24:MI:SS.FF9')", "12:34:56.000000000"),
        ("to_char(-0.03125::float, 'S9.9999999999999999EE')", "-3.125             E-2    "),
        ("to_char(10::float, 'FMS0.0000EE')", "+1.0000E1"),
        ("to_varchar(to_binary('0aff', 'HEX'), 'HEX')", "0AFF"),
        ("""to_json(parse_json('{"a": [1]}'))""", '{"a":[1]}'),
        ("[1, 2]::vector(float, 2)", "[1.0,2.0]"),
        ("length(hex_encode(encrypt(uuid_string(), uuid_string())))", "128"),
    ],
)
def test_functions(account, expression, value):
    assert run(account, f"select {expression}") == [value]


def test_a_procedure_runs_as_its_owner(account):
    if not shutil.which("node"):
        missing("node")

    def install(sql):
        body = f"var r = snowflake.execute({{sqlText: {json.dumps(sql)}}}); r.next(); return r.getColumnValue(1) + 1;"
        head = "create or replace procedure d.s.p() copy grants returns varchar language javascript execute as owner"
        account.sql(f"{head} as $${body}$$")

    install("delete from t where is_role_in_session('SYSADMIN')")
    assert refusal(account, "call d.s.p()", "R") == "002141"
    run(account, "grant usage on procedure d.s.p() to role r")
    assert run(account, "call d.s.p()", "R") == ["3"]
    assert account.history == ["delete from t where is_role_in_session('SYSADMIN')"]
    for sql in ("use role r", ON_TABLE):
        install(sql)
        assert refusal(account, "call d.s.p()", "R") == "100132"


def test_rollback_and_ddl_in_a_transaction(account):
    client = Client(account, "warehouse=wh")
    for ending, left in (("rollback", "2"), ("create schema d.other", "1")):
        for statement in ("begin", "delete from d.s.t where id = 1", ending, "rollback"):
            assert client.send(statement)["success"]
        assert run(account, "select count(*) from d.s.t") == [left]


def test_copy_from_a_stage(account):
    run(account, "create stage d.s.inbox; create table d.s.cells (a varchar, b varchar)")
    assert refusal(account, "grant write on stage d.s.inbox to role r") == "003038"
    run(account, "grant read on stage d.s.inbox to role r; grant insert on table d.s.cells to role r")
    account.put("d.s.inbox", "a.csv", b"1,,3\n4\n", "ACCOUNTADMIN")
    copy = "copy into d.s.cells from (select $1, $2 from '@d.s.inbox') purge = true"
    # Without WRITE the purge fails, and only the table's record of its files keeps this one from loading twice.
    assert run(account, copy, "R") == ["inbox/a.csv"]
    assert run(account, copy) == ["Copy executed with 0 files processed."]
    account.sql(f"{copy} force = true file_format = (empty_field_as_null = false)")
    assert pick(account, "select * from d.s.cells", "A", "B") == [("1", None), ("4", None), ("1", ""), ("4", None)]
    assert refusal(account, f"{copy} files = ('a.csv')") == "100112"


def test_sessions(account):
    client = Client(account, "roleName=r&warehouse=wh")
    assert client.sql("select current_role(), is_role_in_session('SYSADMIN') from d.s.t limit 1") == [["R", "1"]]
    assert client.sql("create database e") == "003001"
    client.sql("use secondary roles none")
    assert client.sql("select 1 from d.s.t") == "000606"
    assert client.send("explain select 1 from d.s.t")["success"]
    assert client.send("create temporary table d.s.mine (a int)")["success"]
    assert refusal(account, "describe table d.s.mine") == "002003"
    account.expire_sessions()
    assert client.sql("select 1") == "390112"


def test_results_in_pieces(account):
    client = Client(account)
    account.show_limit = 4
    assert client.sql("show roles") == "090153"
    assert pick(account, "show roles limit 10000 from 'SYSADMIN'", "name") == [("USERADMIN",)]
    account.inline_rows, account.in_progress = 1, True
    first = client.send("select 1 union all select 2 order by 1")
    data = client.ask(first["data"]["getResultUrl"])["data"]
    chunk = client.fetch(urlsplit(data["chunks"][0]["url"]).path, headers=data["chunkHeaders"])[1]
    assert (first["code"], data["rowset"], gzip.decompress(chunk)) == ("333334", [["1"]], b'["2"]')


def test_logins(account):
    run(account, "create role other")
    assert Client(account, "roleName=other").login["code"] == "390186"
    assert not Client(account, PASSWORD="token").token
    account.users["ADMIN"].tokens.add("token")
    assert Client(account, PASSWORD="token").token and Client(account, AUTHENTICATOR="OAUTH", TOKEN="token").token

    key, other = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    der = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    run(account, f"alter user admin set rsa_public_key = '{base64.b64encode(der).decode()}'")
    issuer = f"ACME.ADMIN.SHA256:{base64.b64encode(hashlib.sha256(der).digest()).decode()}"
    claims = {"sub": "ACME.ADMIN", "iss": issuer, "iat": int(time.time()), "exp": int(time.time()) + 60}
    assert Client(account, AUTHENTICATOR="SNOWFLAKE_JWT", TOKEN=jwt.encode(claims, key, "RS256")).token
    assert not Client(account, AUTHENTICATOR="SNOWFLAKE_JWT", TOKEN=jwt.encode(claims, other, "RS256")).token

    client, request = Client(account), {"LOGIN_NAME": "admin", "BROWSER_MODE_REDIRECT_PORT": "1234"}
    challenge = client.ask("/session/authenticator-request", {"data": request})["data"]
    callback = urlsplit(client.fetch(urlsplit(challenge["ssoUrl"]).path)[0]["Location"])
    token = parse_qs(callback.query)["token"][0]
    assert Client(account, AUTHENTICATOR="EXTERNALBROWSER", TOKEN=token, PROOF_KEY=challenge["proofKey"]).token
