"""What the operators' page asks of its server."""

import time

import pytest
from operators import GOOD, serving
from page_client import reasons


@pytest.fixture
def inbox(staffed):
    return staffed


def test_each_login_has_its_own_loads_and_counts(inbox):
    with serving(inbox) as client:
        for user, loads, updated in [("bob", [], None), ("kei", ["people"], None), ("alice", ["orders", "people"], 0)]:
            assert client.sign_in(user) == 200
            assert [it["name"] for it in client.ask("/api/loads")[1]["loads"]] == loads
            status, answer = client.upload(GOOD.encode())
            assert (status, answer.get("report", {}).get("updated")) == (200 if loads else 403, updated)
        history = client.ask("/api/loads")[1]["loads"][1]["history"]
        assert [(it["who"], it["counts"]["inserted"]) for it in history] == [("alice", 0), ("kei", 1)]
        inbox.shop.server.rows("alter role alice nologin")
        status, answer = client.upload(GOOD.encode())
        assert (status, reasons(answer), client.ask("/api/session")[0]) == (401, ["sign_in_outdated"], 401)


def test_a_masked_copy_that_has_lost_its_record_is_refused(inbox):
    shop = inbox.shop
    shop.tags["name"], inbox.rules["key"] = {"default": {"fake": "ja.name"}}, ["id"]
    shop.apply("--allow-widening")
    shop.run("copy", "shop", "copy", "--format", "csv")
    rows = [line.split(",")[:2] for line in (shop.project / "copy/raw.customers.csv").read_text().splitlines()]
    before = inbox.rows()
    with serving(inbox) as client:
        client.sign_in("kei")
        answer = client.upload("".join(f"{number},{name}\n" for number, name in rows).encode())[1]
    assert answer["problems"][-1]["message"].startswith("the file holds masks")
    assert (answer["report"]["loaded"], inbox.rows()) == (False, before)


def test_the_server_lends_nobody_its_credentials(inbox):
    home = inbox.shop.project
    (home / ".pgpass").write_text("*:*:*:*:kei-pass\n")
    (home / ".pgpass").chmod(0o600)
    place = str(inbox.operator).replace("kei@", "kei:kei-pass@")
    with serving(inbox, place=place, PGPASSWORD="kei-pass", PGUSER="kei", PGOPTIONS="-c nonsense=1") as client:
        tries = [("kei", ""), ("kei", "wrong"), ("", "kei-pass"), ("keeper", "any"), ("nobody", "any")]
        assert [client.sign_in(*it) for it in tries] == [401] * 5
        assert client.sign_in("kei") == 200


def test_sign_in_is_throttled_and_sessions_end(inbox):
    with serving(inbox, "--idle-timeout", "2") as client:
        database = f"alter database {inbox.shop.admin.name} allow_connections"
        inbox.shop.server.rows(f"{database} false")
        assert [client.sign_in("kei") for _ in range(6)] == [502] * 6
        inbox.shop.server.rows(f"{database} true")
        assert [client.sign_in("bob", "wrong") for _ in range(6)] == [401] * 5 + [429]
        assert [client.sign_in("bob"), client.sign_in("kei")] == [429, 200]
        client.ask("/api/sign-out", b"")
        closed = ["loads", "session", "elevations", "audit", "audit/access"]
        assert [client.ask(f"/api/{it}")[0] for it in closed] == [401] * 5
        client.sign_in("kei")
        time.sleep(2.1)
        assert client.ask("/api/loads")[0] == 401


def test_other_sites_get_nothing(inbox):
    with serving(inbox, "--url", "https://load.example.jp") as client:
        assert client.sign_in("kei", Origin="http://other.example") == 403
        assert client.sign_in("kei", Origin="https://load.example.jp", Host="load.example.jp") == 200
        assert client.response.getheader("Set-Cookie").endswith("; HttpOnly; SameSite=Strict; Secure")
        changes = [
            {"Host": "other.example"},
            {"Origin": "null"},
            {"Origin": None},
            {"Cookie": None},
            {"X-Bokashi-Token": None},
        ]
        assert [client.upload(b"mail\na\n", **it)[0] for it in changes] == [403, 403, 403, 401, 401]
        assert client.ask("/", Host="other.example")[0] == 403
        assert "frame-ancestors 'none'" in client.response.getheader("Content-Security-Policy")
    assert inbox.history() == []


def test_uploads_have_a_limit_and_a_plain_name(inbox):
    with serving(inbox, "--max-upload", "1") as client:
        client.sign_in("kei")
        assert client.upload(b"", **{"Content-Length": "1000001"})[0] == 413
        assert client.upload(iter([b"mail\n", b"a" * 999_996]))[0] == 413
        assert [client.upload(b"", file=it)[0] for it in ["../a.csv", "..", "", "a\n.csv"]] == [400] * 4
        status, answer = client.upload(b"MZ", file="a.exe")
        assert (status, answer["problems"][0]["message"]) == (200, "a.exe is not a kind of file that can be read")


def test_a_file_is_shown_as_it_was_read_and_its_faults_go_by_its_own_headers(inbox):
    inbox.rules |= {"columns": {"メールアドレス": "mail", "番号": "id", "備考": None}, "date_format": "DD/MM/YYYY"}
    with serving(inbox) as client:
        client.sign_in("kei")
        dated = "メールアドレス,birthday,備考\n" + "".join(f"{n}@example.jp,01/02/2000,{'x' * 99}\n" for n in range(9))
        for choices, day in [({}, "2000-02-01"), ({"date_order": "mdy"}, "2000-01-02")]:
            (sheet,) = client.preview(dated, **choices)["previews"]
            assert [it["line"] for it in sheet["rows"]] == [2, 3, 4, 5, 6]
            assert [(it["text"][-10:], it["value"]) for it in sheet["rows"][0]["cells"]] == [
                ("example.jp", None),
                ("01/02/2000", day),
                ("xxxxxxxxx…", None),
            ]
        assert [it["fills"] for it in sheet["columns"]] == ["mail", "birthday", None]
        assert [reasons(client.preview(dated, **it)) for it in [{"encoding": "x"}, {"date_order": "x"}]] == [
            ["invalid_argument"]
        ] * 2

        answer = client.preview("name,rank\na,b\n")
        assert answer["problems"][0]["reason"] == {"name": "missing_headers", "columns": ["メールアドレス"]}
        assert reasons(client.upload(b"mail,name\n")[1]) == ["no_rows"]
        (clash,) = client.preview("番号,mail\n7,a@example.jp\n7,b@example.jp\n")["row_problems"]
        assert (clash["line"], clash["column"], clash["reason"]["first"]["line"]) == (3, "番号", 2)
        answer = client.upload("番号,mail,name,birthday,rank\n1,a@example.jp,,,\n".encode())[1]
        assert answer["problems"][0]["reason"] == {"name": "not_unique", "columns": ["番号"]}
        assert "@example" not in str([answer, clash, client.ask("/api/session")])

        inbox.shop.owner.rows("alter table raw.customers rename to clients")
        assert reasons(client.preview(GOOD)) == ["no_such_table"]
    assert "kei  there is no table `raw.customers`" in client.log


def test_the_database_decides_on_elevations_and_on_the_trail(inbox):
    def answer(user, path, **fields):
        client.sign_in(user)
        status, body = client.post(f"/api/elevations{path}", **fields)
        return body["elevations"][0]["state"] if status == 200 else reasons(body)[0]

    wish = {"role": "urgent", "seconds": 3600, "reason": "it's 調査"}
    with serving(inbox) as client:
        changes = [{"seconds": 7201}, {"reason": "\u3000"}, {"role": "pii"}, {}]
        assert [answer("kei", "", **wish | it) for it in changes] == [
            *["duration_out_of_range", "needs_reason", "not_lent", "pending"]
        ]
        assert [answer("bob", "", **wish), answer("bob", "/1/end")] == ["may_not_ask", "may_not_end"]
        assert client.ask("/api/elevations") == (200, {"elevations": []})
        assert [answer(it, "/1/approve") for it in ["kei", "olive", "alice", "alice"]] == [
            *["may_not_approve", "may_not_approve", "active", "not_pending"]
        ]
        status, refusal = client.ask("/api/audit")
        assert (status, reasons(refusal)) == (403, ["may_not_read_trail"])
        assert client.ask("/api/audit/access")[1] == {"may_read": False}
        assert answer("olive", "/1/end") == "ended"
        events = client.ask("/api/audit?since=1d&kind=elevation")[1]["events"]
        assert [it["login"] for it in events] == ["olive", "alice", "kei"]
        assert client.ask("/api/audit?login=ALI")[1]["count"] == 1
