"""The operators' page, over HTTP and in Chromium."""

import contextlib
import os
import re
import time

import postgres_server
import pytest
from browser import driven
from governed import MAIL, Shop
from inbox import HEADER, Inbox
from page_client import served

HBA = "local all all trust\nhost all kei,alice,bob 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"
GOOD = f"{HEADER}{MAIL},見本 花子,1988/4/12,platinum\nnew@example.jp,新,,\n"
BAD = f"{HEADER}*****@example.jp,a,,\nb@example.jp,b,13月1日,\n,c,1/2/2000,\nd@example.jp,d\n"


@pytest.fixture(scope="module")
def server():
    with postgres_server.running(files={"pg_hba.conf": HBA}) as server:
        yield server


@pytest.fixture
def inbox(project, server):
    inbox = Inbox(Shop(project, server))
    server.rows(
        "create role bob login;" + "".join(f"alter role {it} password '{it}-pass';" for it in ["kei", "alice", "bob"])
    )
    inbox.rules["operators"].append("pii_dev")
    inbox.shop.policy["loads"]["orders"] = {"table": "raw.orders", "key": "id", "operators": "pii_dev"}
    inbox.shop.apply()
    (project / "uploads").mkdir()
    yield inbox
    server.empty()


def serving(inbox, *options, place="shop", **env):
    return served(inbox.shop.project, place, *options, **env)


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
        assert client.upload(GOOD.encode())[0] == 502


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
        assert [client.sign_in("bob", "wrong") for _ in range(6)] == [401] * 5 + [429]
        assert [client.sign_in("bob"), client.sign_in("kei")] == [429, 200]
        client.ask("/api/sign-out", b"")
        assert client.ask("/api/loads")[0] == 401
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


@pytest.fixture(scope="module")
def browser():
    with driven() as browser:
        yield browser


@contextlib.contextmanager
def opened(browser, client, locale, user):
    """Signs in by keyboard. The page must ask for nothing elsewhere, and raise no error."""
    context = browser.new_context(locale=locale, timezone_id="Asia/Tokyo", viewport={"width": 900, "height": 700})
    page, faults, origin = context.new_page(), [], f"http://{client.address}/"
    page.on("request", lambda it: it.url.startswith((origin, "data:")) or faults.append(it.url))
    page.on("pageerror", lambda it: faults.append(it))
    page.goto(origin)
    page.wait_for_selector("[name=user]:focus")
    for text, key in [(user, "Tab"), (f"{user}-pass", "Enter")]:
        page.keyboard.type(text)
        page.keyboard.press(key)
    page.wait_for_selector("#load:focus")
    yield page
    context.close()
    assert faults == []


def drop(page, name, content):
    transfer = page.evaluate_handle(
        """([name, bytes]) => {
            const it = new DataTransfer(); it.items.add(new File([new Uint8Array(bytes)], name)); return it }""",
        [name, list(content if isinstance(content, bytes) else content.encode())],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})
    page.wait_for_selector("#outcome:not(.busy)")


def picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def test_an_operator_loads_a_file_by_keyboard_in_japanese(inbox, browser):
    with serving(inbox) as client, opened(browser, client, "ja-JP", "kei") as page:
        for text in [
            GOOD.encode("cp932"),
            "mail,rnak,name\n",
            "name\n",
            'mail,name\n"a',
            "一覧\nmail,name\na,b\na,c\n",
            "mail,birthday\na,29323\nb,2024/1/5 9:30\n合計,\n",
            BAD,
        ]:
            drop(page, "No.1_顧客.csv", text)
            assert page.inner_text("#verdict").startswith("取り込めません")
            assert not re.search("[a-z] [a-z]", page.inner_text("#outcome"))
        assert page.locator("#bad-rows tbody td:first-child").all_inner_texts() == ["2", "3", "4", "4", "5"]
        assert page.is_hidden("#commit")
        picture(page, "problems")

        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Shift+Tab")
            page.keyboard.press("Enter")
        chooser.value.set_files(inbox.put(GOOD, "No.1_顧客.csv"))
        page.wait_for_selector("#outcome.ready:focus")
        assert (page.inner_text("#counts").split(), inbox.history()) == (["読み込んだ行", "2"], [])
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        page.wait_for_selector("#history")
        assert page.inner_text("#verdict") == "取り込みました"
        assert page.locator("#history tbody td").all_inner_texts()[1:] == ["kei", "No.1_顧客.csv", "成功", "2"]
        picture(page, "loaded")
    assert [it[3] for it in inbox.rows()] == ["platinum", "silver", None]


def test_names_and_headers_stay_text_and_a_raw_reader_sees_the_counts(inbox, browser):
    markup = "<img src=x onerror=alert(1)>"
    with serving(inbox) as client, opened(browser, client, "en-GB", "alice") as page:
        page.select_option("#load", "people")
        drop(page, f"{markup}.csv", "mail,name,<b>x\na,b,c\n")
        assert f"{markup}.csv: the table has no column `<b>x`" in page.inner_text("#problems")
        drop(page, f"{markup}.csv", GOOD)
        page.click("#commit")
        page.wait_for_selector("#history")
        assert markup in page.inner_text("#history")
        assert page.locator("img, b").count() == 0

        drop(page, "No.1_customers.csv", f"{GOOD}late@example.jp,a,,gold\n".replace("platinum", "gold"))
        assert page.locator("#counts dd").all_inner_texts() == ["3", "1", "1", "1"]
        picture(page, "preview")
        page.click("#sign-out")
        page.wait_for_selector("#sign-in")
        assert page.is_hidden("#work")
