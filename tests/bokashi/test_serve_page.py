"""The operators' page in Chromium."""

import io

import pytest
from browser import driven
from governed import MAIL
from inbox import HEADER
from operators import GOOD, serving
from page_user import drop, inspect, opened, press, sign_in, state, tab_to, texts
from support import module

MARKUP = "<img src=x onerror=alert(1)>"
PEOPLE = f"""メールアドレス,氏名,生年月日,ランク,備考
{MAIL},見本 花子,04/12/1988,platinum,電話で確認済み
sato@example.jp,佐藤 一郎,01/02/1990,gold,
suzuki@example.jp,鈴木 二葉,11/03/1979,silver,紹介
"""
HEADERS = {"メールアドレス": "mail", "氏名": "name", "生年月日": "birthday", "ランク": "rank", "備考": None}


@pytest.fixture(scope="module")
def browser():
    with driven() as browser:
        yield browser


def workbook(**sheets):
    book, file = module("openpyxl").Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("locale", ["ja-JP", pytest.param("en-GB", marks=pytest.mark.slow)])
def test_an_operator_sees_how_a_file_is_read_and_loads_it_by_keyboard(staffed, browser, locale):
    staffed.rules |= {"columns": HEADERS, "encoding": "cp932"}
    is_japanese = locale == "ja-JP"
    with serving(staffed) as client, opened(browser, f"http://{client.address}", locale, "kei") as page:
        rows = [[f"{n}@example.jp", "a", "13月1日", None] for n in range(60)] + [[None, "b", None, None]]
        rows += [["*****@example.jp", "c", None, None], [MAIL, "d", None, None], [MAIL, "e", None, None]]
        assert drop(page, "顧客.xlsx", workbook(名簿=[list(HEADERS)[:4], *rows], メモ=[["説明"]])) == "refused"
        japanese = [
            "列「生年月日」 / 2〜61 行目",
            "列「メールアドレス」 / 62 行目",
            "64 行目と 65 行目",
            "シート「メモ」",
        ]
        english = [
            "Column “生年月日” · Rows 2–61",
            "Column “メールアドレス” · Row 62",
            "Rows 64 and 65",
            "Sheet “メモ”",
        ]
        places = texts(page, "#problems .where")
        assert len(places) == 5 and all(
            map(str.endswith, places[:2] + places[3:], japanese if is_japanese else english)
        )
        assert page.is_hidden("#commit") and page.is_hidden("#encoding")
        inspect(page, "problems")

        with page.expect_file_chooser() as chooser:
            press(page, "#file", "Shift+Tab")
        chooser.value.set_files(staffed.put(PEOPLE, "顧客名簿_2024年12月.csv"))
        page.wait_for_selector("#encoding")
        for select, keys, outcome in [("#encoding", 1, "refused"), ("#date-order", 2, "ready")]:
            assert state(page) == "refused" and len(texts(page, "#problems .is-error")) == 1
            tab_to(page, select)
            for _ in range(keys):
                page.keyboard.press("ArrowDown")
            assert state(page) == outcome
        day = "1988年4月12日" if is_japanese else "12 April 1988"
        assert texts(page, "#previews td")[:3] == [MAIL, "見本 花子", f"04/12/1988 → {day}"]
        assert texts(page, "#facts dd")[1:] == ["raw.customers", "3"] and staffed.history() == []
        inspect(page, "preview")

        press(page, "#commit")
        page.wait_for_selector("#history")
        assert state(page) == "loaded" and texts(page, "#history td")[1:3] == ["kei", "顧客名簿_2024年12月.csv"]
        inspect(page, "loaded")
    assert [it[1:3] for it in staffed.rows()][2:] == [("佐藤 一郎", "1990-01-02"), ("鈴木 二葉", "1979-11-03")]


def test_a_reload_a_second_tab_and_a_new_password_lose_nothing(staffed, browser):
    with serving(staffed) as client, opened(browser, f"http://{client.address}", "en-GB", "alice") as page:
        assert page.input_value("#load") == ""
        page.select_option("#load", "people")
        drop(page, f"{MARKUP}.csv", f"mail,name,<b>x\na,{MARKUP},c\n")
        assert "no column for “<b>x”" in page.inner_text("#problems") and MARKUP in texts(page, "#previews td")
        assert page.locator("img, b").count() == 0

        other = page.context.new_page()
        other.goto(f"http://{client.address}")
        sign_in(other, "kei")
        other.close()
        assert drop(page, f"{MARKUP}.csv", GOOD) == "ready" and texts(page, "#facts dd")[2:] == ["2", "1", "1", "0"]
        with staffed.shop.admin.connect() as holder:
            holder.execute("begin; lock table raw.customers in share mode")
            page.click("#commit")
            waiting = "select 1 from pg_locks where not granted"
            assert any(staffed.rows(waiting) or page.wait_for_timeout(50) for _ in range(400))
            page.reload()
            page.wait_for_selector("h1:focus")
            assert (page.inner_text("#verdict"), page.input_value("#load")) == ("Loading…", "people")
        page.wait_for_selector("#history")
        assert state(page) == "loaded" and f"{MARKUP}.csv" in texts(page, "#history td")
        assert page.locator("img, b").count() == 0

        staffed.shop.server.rows("alter role alice password 'another'")
        page.reload()
        page.wait_for_selector("#sign-in")
        assert "password may have changed" in page.inner_text("#alerts")
        inspect(page, "sign-in")
        sign_in(page, "alice", "another")
        assert page.input_value("#load") == "people" and page.is_visible("#history")


@pytest.mark.slow
@pytest.mark.parametrize("locale", ["ja-JP", "en-GB"])
def test_an_elevation_is_asked_for_approved_ended_and_audited_by_keyboard(staffed, browser, locale):
    def become(user):
        press(page, "#sign-out", "Shift+Tab")
        sign_in(page, user)

    def mail():
        return staffed.operator.rows("select mail from raw_masked.customers where id = 1")[0][0]

    reason = f"問い合わせ 123 の返金を確認するため{MARKUP[:4]}>"
    with serving(staffed) as client, opened(browser, f"http://{client.address}", locale, "kei") as page:
        assert page.is_hidden("#to-audit")
        press(page, "#to-elevation", "Shift+Tab")
        page.wait_for_selector("#no-requests")
        tab_to(page, "#reason")
        page.keyboard.insert_text(reason)
        page.keyboard.press("Enter")
        page.wait_for_selector("#elevation-news:focus")
        assert len(texts(page, "#requests button")) == 1 and mail() != MAIL

        become("alice")
        page.wait_for_selector("#requests")
        assert reason in texts(page, "#requests td")
        inspect(page, "elevation")
        for is_raw in [True, False]:
            press(page, "#requests button")
            page.wait_for_selector("#elevation-news:focus")
            assert (mail() == MAIL) == is_raw

        staffed.put(GOOD)
        staffed.load()
        staffed.shop.run("key", "export", "shop")
        become("olive")
        press(page, "#to-audit", "Shift+Tab")
        page.wait_for_selector("#events")
        assert texts(page, "#events td:nth-child(2)") == ["keeper", "keeper", "alice", "alice", "kei", "keeper"]
        assert reason in page.inner_text("#events") and page.locator("img").count() == 0
        inspect(page, "audit")


@pytest.mark.slow
@pytest.mark.parametrize("locale", ["ja-JP", "en-GB"])
def test_each_way_to_fail_has_its_own_sentence(staffed, browser, locale):
    def said(name, content):
        assert drop(page, name, content) == "refused"
        inspect(page, "refused")
        return texts(page, "#problems .is-error > span:not(.where)")

    staffed.shop.owner.rows("alter table raw.customers add check (rank <> 'tin')")
    contents = [
        *[GOOD.encode("cp932"), "", HEADER, "mail,rnak,name\na,b,c\n", "name,rank\na,b\n", 'mail,name\n"a'],
        *["mail,name\na\n", "mail,rank\na,tin\n", "mail,id\na,x\n", "mail,id\na,7\nb,7\n", "mail,mail\na,b\n"],
        "mail,birthday\na,29323\nb,2024/1/5 9:30\n合計,\n",
    ]
    files = [*[("a.csv", it) for it in contents], ("a.xlsx", workbook(a=[["mail"], ["#N/A"]])), ("a.xlsx", "x")]
    with serving(staffed) as client, opened(browser, f"http://{client.address}", locale, "kei") as page:
        sentences = [it for file in [*files, ("a.exe", "MZ")] for it in said(*file)]
        assert said("a.xlsx", workbook(a=[])) == said("a.csv", "")
        staffed.shop.owner.rows("alter table raw.customers rename to clients")
        sentences += said("a.csv", GOOD)
        staffed.shop.server.rows(f"alter database {staffed.shop.admin.name} allow_connections false")
        sentences += said("a.csv", GOOD)
        page.reload()
        page.wait_for_selector("#retry:focus")
        assert page.is_visible("#sign-out") and sentences[-1] in page.inner_text("#alerts")
    assert len(set(sentences)) == len(sentences) == 19
