"""Copies on a real cluster."""

import contextlib
import csv
import http.client
import http.server
import json
import re
import signal
import threading
import time

import pytest
from support import KEY, PEPPER, hashed, module

NO_KEY = {"BOKASHI_PEPPER": None}
PEOPLE = """create table people as select id, cast(mail as varchar) as mail
    from (values (1, 'taro@example.com'), (2, '花子@例え.jp'), (3, null)) t (id, mail)"""
MASKED = [[1, hashed("taro@example.com")], [2, hashed("花子@例え.jp")], [3, None]]


@pytest.fixture(scope="module")
def people(trino):
    return trino.create(PEOPLE)


def masked_rows(schema):
    return schema.rows("select * from people order by id")


def test_postgres_goes_into_iceberg_with_every_column_and_no_key_in_any_query(project, trino, trino_key):
    source, destination = trino.new_name("pg"), trino.new_name("lake")
    trino.postgres.rows(f"""
        create schema {source.name}; set search_path = {source.name};
        create table people (id smallint, mail varchar(40), code char(4), doc jsonb, seen timestamptz(3), host inet, "it's ""x\""" text);
        insert into people values (1, 'taro@example.com', 'ab', '{{"a": 1}}', '2024-01-02 03:04:05.678+09', '10.0.0.1', 'a\\b');
        comment on table people is 'Everyone but taro@example.com';
        create table orders as select 'taro@example.com' as mail from generate_series(1, 3)""")
    clear = {"people": ["id", "code", "doc", "seen", "host", 'it\'s "x"']}
    project.policy(tags={"mail": "hash"}, columns={"*": {"mail": "mail"}}, clear=clear, key_table=trino_key)
    report = json.loads(project.run("copy", source, destination, "--json").stdout)
    assert [(it["destination"], it["rows"]) for it in report["tables"]] == [
        (f"{destination.sql}.orders", 3),
        (f"{destination.sql}.people", 1),
    ]
    assert masked_rows(destination) == [
        [1, hashed("taro@example.com"), "ab", '{"a":1}', "2024-01-01 18:04:05.678000 UTC", "10.0.0.1", "a\\b"]
    ]
    assert destination.rows("select count(*) from people join orders using (mail)") == [[3]]
    assert "COMMENT 'Everyone but ***\nbokashi copy: " in destination.rows("show create table people")[0][0]

    queries = [text for _, text in trino.queries("")]
    assert not any(KEY in text or PEPPER in text for text in queries)
    reading = [text for text in queries if f'from "pg"."{source.name}"."people"' in text]
    assert {text.split()[0] for text in reading} == {"explain", "create", "select"}
    of_mail = [text for text in reading if text.startswith("select") and '"mail"' in text]
    assert of_mail and all("position(" in text for text in of_mail), "only what the comment holds is read"
    (query,) = [text for text in queries if text.startswith("create") and f'"{source.name}"."orders"' in text]
    for form in ["explain", "explain analyze verbose"]:
        plan = trino.rows(f"{form} with {query.partition(' as with ')[2]}")[0][0]
        assert "sha256" in plan and KEY[:16] not in plan


@pytest.mark.parametrize("catalog", ["pg", pytest.param("hive", marks=pytest.mark.slow)])
def test_a_copy_is_replaced_only_when_asked_and_is_never_masked_again(project, trino, trino_key, people, catalog):
    destination, second = trino.new_name(catalog), trino.new_name()
    project.rules({"people.mail": "hash"}, key_table=trino_key)
    project.run("copy", people, destination, env=NO_KEY)
    assert "holds an earlier copy" in project.run("copy", people, destination, status=2).stderr
    assert "without any grants" in project.run("copy", people, destination, "--replace").stderr
    assert destination.tables() == ["people"]
    project.run("copy", destination, second)
    assert masked_rows(destination) == masked_rows(second) == MASKED
    destination.rows("insert into people values (4, 'ann@example.com')")
    assert "masked again" in project.run("copy", destination, second, "--replace").stderr
    assert masked_rows(second)[::3] == [[1, hashed(MASKED[0][1])], [4, hashed("ann@example.com")]]


@contextlib.contextmanager
def gateway(trino, refused):
    """Stands before the coordinator, and refuses the statements that match. Gives how to address a schema there."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if re.search(refused, sent.decode()):
                error = {"message": "not supported", "errorName": "NOT_SUPPORTED", "errorType": "USER_ERROR"}
                status, body = 200, json.dumps({"id": "q", "stats": {"totalSplits": 0}, "error": error}).encode()
            else:
                with contextlib.closing(http.client.HTTPConnection("127.0.0.1", trino.port)) as coordinator:
                    del self.headers["Accept-Encoding"]
                    coordinator.request(self.command, self.path, sent or None, dict(self.headers))
                    response = coordinator.getresponse()
                    status, body = response.status, response.read()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = reply

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield lambda schema: str(schema).replace(f":{trino.port}/", f":{server.server_port}/")
        finally:
            server.shutdown()


@pytest.mark.slow
def test_a_destination_that_cannot_rename_or_comment_gets_its_copy(project, trino, trino_key, people):
    project.rules({"people.mail": "hash"}, key_table=trino_key)
    destination = trino.new_name()
    with gateway(trino, "rename to") as at:
        project.run("copy", at(people), at(destination))
        project.run("copy", at(people), at(destination), "--replace")
    with gateway(trino, "^comment on") as at:
        assert "--destroy memory" in project.run("copy", at(people), at(destination), "--replace").stderr
    with gateway(trino, "^create table") as at:
        error = project.run("copy", at(people), at(destination), "--replace", "--destroy", "memory", status=2).stderr
    assert "cannot write to" in error
    assert (destination.tables(), masked_rows(destination)) == (["people"], MASKED)


@pytest.mark.slow
@pytest.mark.parametrize("catalog", ["delta", "hive"])
def test_a_type_that_the_destination_lacks_is_widened(project, trino, catalog):
    source = trino.create("""create table t as select cast('abcd' as char(4)) as code, json '{"a":1}' as doc,
        uuid '123e4567-e89b-12d3-a456-426614174000' as id, time '12:34:56' as opens,
        timestamp '2020-05-06 07:08:09' as born, array[timestamp '2020-05-06 07:08:09.5'] as seen""")
    destination = trino.new_name(catalog)
    project.rules({"t.born": {"truncate": "year"}})
    project.run("copy", source, destination)
    [[*texts, born, [seen]]] = destination.rows("select * from t")
    assert texts == ["abcd", '{"a":1}', "123e4567-e89b-12d3-a456-426614174000", "12:34:56"]
    assert (born[:23], seen[:23]) == ("2020-01-01 00:00:00.000", "2020-05-06 07:08:09.500")


@pytest.mark.slow
def test_what_may_surprise_is_warned_of(project, trino):
    source = trino.create("create table t as select timestamp '2020-12-31 23:59:59.999999999' as seen")
    project.rules(copy={"empty": ["other.t"]})
    assert f"did you mean `{source.name}.t`?" in project.run("copy", source, trino.new_name(), status=2).stderr
    project.rules(copy={"empty": ["default.t"]})
    assert f"microseconds: `{source.name}.t.seen`" in project.run("copy", source, trino.new_name(), "--dry-run").stderr


@pytest.mark.slow
def test_what_no_copy_wrote_is_kept_unless_it_is_destroyed_by_name(project, trino, trino_key):
    source = trino.create(PEOPLE, "create table gone as select 1 as id", "create view shown as select * from people")
    destination = trino.create("create table people as select 7 as id", "create table own as select 1 as id")
    project.rules({"people.mail": "hash"}, key_table=trino_key)
    assert "what no copy wrote" in project.run("copy", source, destination, "--replace", status=2).stderr
    project.run("copy", source, destination, "--replace", "--destroy", "memory", "--dry-run")
    assert masked_rows(destination) == [[7]]
    assert (
        "not copied: the views" in project.run("copy", source, destination, "--replace", "--destroy", "memory").stderr
    )
    source.rows("drop table gone")
    assert "no longer has them: `gone`" in project.run("copy", source, destination, "--replace").stderr
    assert (destination.tables(), masked_rows(destination)) == (["own", "people"], MASKED)


def test_a_failure_replaces_nothing_and_quotes_no_value(project, trino):
    source = trino.create(PEOPLE, "create table other as select 1 as id")
    destination = trino.new_name()
    project.rules({"people.mail": "redact"})
    project.run("copy", source, destination)
    before = masked_rows(destination)
    project.rules({"people.mail": {"sql": {"default": "cast(cast(val as integer) as varchar)"}}})
    error = project.run("copy", source, destination, "--replace", status=2).stderr
    assert "nothing was replaced" in error and "INVALID_CAST_ARGUMENT" in error
    assert "taro" not in error and "花子" not in error
    assert (destination.tables(), masked_rows(destination)) == (["other", "people"], before)


@pytest.mark.slow
def test_without_a_key_a_run_draws_one_for_all_its_tables_and_drops_it(project, trino):
    source = trino.create(PEOPLE, "create table again as select * from people")
    destination = trino.new_name()
    project.rules({"*.mail": "hash"})
    assert "draws its own" in project.run("copy", source, destination, env=NO_KEY).stderr
    assert destination.rows("select count(*), min(length(mail)) from people join again using (mail)") == [[2, 32]]
    assert masked_rows(destination) != MASKED
    assert trino.rows("show tables from memory.bokashi") == []


@pytest.mark.slow
def test_refusals_come_before_anything_is_created(project, trino, trino_key, people):
    destination = trino.new_name()
    keys = trino.create(f"create table two as select * from (values '{KEY}', '{KEY}') t (k)")
    hidden = trino.create("create table people as select 1 as id, varchar 'a' as mail, 'b' as secret")

    def refusal(source=people, to=destination, mask="hash", env=None, **keys):
        project.rules({"people.mail": mask}, **keys)
        return project.run("copy", source, to, status=2, env=env).stderr

    assert "key_table: CATALOG.bokashi.key" in refusal()
    assert "differs from the one" in refusal(key_table=trino_key, env={"BOKASHI_PEPPER": "another pepper, as long"})
    assert "exactly one key" in refusal(key_table=f"{keys.sql}.two")
    assert "cannot run inside Trino" in refusal(mask={"json": {"paths": {"$.a": "redact"}}})
    assert "is the source" in refusal(to=people, mask="redact")
    assert "Access Denied" in refusal(hidden.url("limited"), destination.url("limited"), "redact")
    assert "`memory`" in refusal(str(people).replace("memory", "memori"))
    project.policy()
    assert "mail" in project.run("copy", people, destination, status=2).stderr
    assert [destination.name] not in trino.rows("show schemas from memory")
    assert "CATALOG?rules=FILE" in project.run("apply", people, status=2).stderr


@pytest.mark.slow
def test_ctrl_c_cancels_the_query_and_leaves_nothing(project, trino):
    destination = trino.new_name()
    project.rules(copy={"subset": {"lineitem": "sha512(to_utf8(comment)) = to_utf8('')"}})
    process = project.start(
        "copy", f"trino://tester@127.0.0.1:{trino.port}/tpch/sf100", destination, "--only", "lineitem"
    )

    def states():
        creating = [it for it in trino.queries(destination.name) if it[1].startswith("create table")]
        return [state for state, text in creating if "lineitem" in text]

    deadline = time.monotonic() + 120
    while states() != ["RUNNING"] and time.monotonic() < deadline:
        assert process.poll() is None, process.communicate()
        time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate(timeout=60)[1]
    assert (process.returncode, states(), destination.tables()) == (2, ["FAILED"], [])


@pytest.mark.slow
def test_a_second_run_goes_on_from_one_that_was_killed(project, trino, people):
    destination = trino.new_name()
    project.rules({"people.mail": "redact"})
    project.run("copy", people, destination)
    destination.rows("create table bokashi_new_1 as select 1 as id")
    project.run("copy", people, destination)
    assert destination.tables() == ["people"]


@pytest.mark.slow
def test_a_wide_table_stays_within_the_limit_on_stages(project, trino, trino_key):
    cells = ", ".join(f"cast('v{n}' as varchar) as c{n}" for n in range(160))
    source, destination = trino.create(f"create table wide as select {cells}"), trino.new_name()
    project.rules({"wide.c*": "hash"}, key_table=trino_key)
    project.run("copy", source, destination)
    assert destination.rows("select * from wide") == [[hashed(f"v{n}") for n in range(160)]]


@pytest.mark.slow
def test_files_get_the_same_bytes_wherever_the_key_is(project, trino, trino_key):
    source = trino.create("""create table t as select
        bigint '41' as id, cast('taro@example.com' as varchar) as mail, date '1990-05-06' as born, cast('ab' as char(4)) as code,
        json '{"mail":"taro@example.com","n":1}' as doc, real '1.2345678' as small, 1e22 as large, decimal '1.50' as price,
        timestamp '2024-01-02 03:04:05.123456 Asia/Tokyo' as seen, x'00ff' as bytes, array[1, null] as list, map(array['a'], array[true]) as pairs""")
    masks = {"t.id": "permute", "t.mail": "hash", "t.born": {"shift": {"days": 30, "by": "id"}}}
    masks["t.doc"] = {"json": {"paths": {"$.mail": "hash"}, "rest": "keep"}}
    project.rules(masks)
    project.run("copy", source, "here")
    project.rules(masks, key_table=trino_key)
    project.run("copy", source, "there", env=NO_KEY)
    project.run("copy", source, "text", "--format", "csv")
    parquet = module("pyarrow.parquet")
    [here], [there] = (
        [parquet.read_table(it) for it in (project / name).rglob("*.parquet")] for name in ["here", "there"]
    )
    assert here.equals(there) and str(here.schema.field("seen").type).startswith("timestamp[us")
    [row] = csv.DictReader(next((project / "text").rglob("*.csv")).read_text().splitlines())
    assert row.pop("id") != "41" and row.pop("born") != "1990-05-06"
    assert json.loads(row.pop("doc")) == {"mail": hashed("taro@example.com"), "n": 1}
    assert float(row.pop("large")) == 1e22
    assert row == {
        "mail": hashed("taro@example.com"),
        "code": "ab",
        "small": "1.2345678",
        "price": "1.50",
        "seen": "2024-01-01 18:04:05.123456+00",
        "bytes": "\\x00ff",
        "list": "[1,null]",
        "pairs": '{"a":true}',
    }


@pytest.mark.slow
def test_an_export_follows_every_page(project, trino):
    project.rules({"lineitem.comment": "hash"})
    project.run("copy", f"trino://tester@127.0.0.1:{trino.port}/tpch/tiny", "out", "--only", "lineitem")
    table = module("pyarrow.parquet").read_table(next((project / "out").rglob("*.parquet")))
    expected = trino.rows("select count(*), sum(orderkey) from tpch.tiny.lineitem")
    assert [[table.num_rows, sum(table["orderkey"].to_pylist())]] == expected


@pytest.mark.slow
def test_fake_people_are_found_by_scan_and_copied_by_the_policy_of_init(project, trino):
    source, destination = trino.new_name(), trino.new_name()
    project.run(
        "fake", "--rows", 50, "--seed", 1, "--out", source, "--columns", "col7=ja.email,born=ja.birth_date,age=age"
    )
    project.run("init", source)
    project.run("copy", source, destination, env=NO_KEY)
    assert destination.rows(
        f"select count(*), count(raw.col7) from user_info left join {source.sql}.user_info raw on raw.col7 = user_info.col7"
    ) == [[50, 0]]
