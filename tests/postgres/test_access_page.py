"""`access --html`, in a browser."""

import pytest
from browser import LINES, MARKUP, PHONE, driven, is_on_screen, report, texts


@pytest.fixture(scope="module")
def browser():
    with driven() as browser:
        yield browser


def opened(browser, shop, *arguments, **options):
    shop.run("access", *arguments, "--html", "access.html")
    return report(browser, shop.project / "access.html", **options)


def answer(page, words):
    """The rows of the answer to a search, each as its cells."""
    page.fill("#words", words)
    cells = "(rows) => rows.map((row) => [...row.cells].map((it) => it.innerText.trim().replace(/\\s+/g, ' ')))"
    return page.eval_on_selector_all("#answer tbody tr", cells)


def seen(page, words):
    return {who: sees for who, sees, *_ in answer(page, words)}


def test_who_sees_a_column_and_what_a_person_sees_each_with_its_true_reason(browser, shop):
    shop.owner.rows("create role ben login; create role cho login; create role team; grant team to cho")
    shop.owner.rows(f'alter table raw.orders add "{MARKUP}" text')
    shop.clear["raw.orders"].append("*img*")
    shop.roles["pii"]["on_request"] = {"from": ["desk"], "max": "2h", "approvers": ["app"]}
    shop.roles["desk"] = {"tier": "strong", "sees": {"name": "raw"}, "read": ["raw.customers"], "members": ["ben"]}
    shop.roles["desk"]["rows"] = {"raw.customers": "rank = 'gold'"}
    shop.roles["bi"]["members"] = ["team"]
    shop.apply()
    with opened(browser, shop, "shop") as page:
        assert "The database matches the policy" in page.inner_text("#notice")
        gold, rows = "only where rank = 'gold'", answer(page, "ＣＵＳＴＯＭＥＲＳ mail")
        lifts = "pii has tier raw, on all that its holder reads."
        reading = "Reads the table: alice → pii_dev → dev → bi → guest"
        assert rows[0] == ["alice", "raw", f"{lifts} Path: alice → pii_dev → pii {reading}", "all"]
        asking, standing = [row[1:] for row in rows if row[0] == "ben"]
        assert asking[::2] == ["on request: raw", gold] and standing[::2] == ["masked: hash", gold]
        assert "May ask for pii for up to 2h, if app approves. Path: ben → desk → asks for pii" in asking[1]
        assert "cho → a group on the server → bi" in next(row[2] for row in rows if row[0] == "cho")
        assert "1 login and 2 roles can see it raw. 1 login and 1 role can see it raw on" in page.inner_text("#answer")
        assert is_on_screen(page, "#answer tbody tr")

        first = answer(page, "ben")[0]
        assert first[:2] == ["raw", "raw.customers: name"] and "desk sees the tag name at tier raw" in first[2]
        assert "sees 1 personal column raw, and 2 masked or as NULL. On request, it can see 2 more" in page.inner_text(
            "#answer"
        )
        assert texts(page, ".graph :is(.chosen, a.lit) text:first-of-type") == ["ben", "desk", "pii"]
        assert page.locator(".line.lit").count() == 2 and page.evaluate(LINES) == [9, 0]

        page.select_option("#show", "raw")
        page.fill("#words", "customers")
        page.press("#words", "ArrowDown")
        page.press("#words", "Enter")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        page.wait_for_selector("#answer h2:has-text('login')")
        page.go_back()
        page.goto("about:blank")
        page.go_back()
        assert page.inner_text("#answer h2").startswith("raw.customers.mail") and page.input_value("#show") == "raw"
        assert len(texts(page, "#matches a")) == 3

        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        paper = page.inner_text("#appendix")
        assert MARKUP in paper and "rank = 'gold'" in paper and "on request: raw" in paper
        assert [it for it in shop.roles if it not in page.inner_text(".listing")] == []

    shop.owner.rows("grant usage on schema raw to public; grant select (birthday) on raw.customers to public")
    with opened(browser, shop, "shop", "--role", "cho", viewport=PHONE) as page:
        assert answer(page, "birthday")[0][:3] == ["cho", "raw", "Outside the policy, through a grant to PUBLIC."]
        assert "PUBLIC" in page.inner_text("#answer .box") and "exception" in page.inner_text("#notice")
        assert "bi has tier strong" in answer(page, "customers.mail")[0][2]
        assert seen(page, "<img")["cho"] == "clear" and MARKUP in page.inner_text("#answer h2")
        assert is_on_screen(page, "#answer tbody td")


def test_without_a_place_what_is_unknown_reads_so(browser, shop):
    shop.policy["targets"] |= {"other": "postgres:///other", "dev": {"url": "postgres:///dev", "holds": "weak"}}
    shop.policy["dbt"] = {"project": "transform"}
    shop.columns["*.*"] = {"*email": "mail"}
    shop.roles["desk"] = {"tier": "raw", "read": ["mart.customers"], "targets": ["shop"], "members": ["dan"]}
    shop.roles["trainee"] = {"read": ["raw.*"], "targets": ["dev"]}
    shop.roles["bi"]["members"], shop.roles["pii"] = ["bob"], {"tier": "raw", "targets": ["shop"], "members": ["bob"]}
    with opened(browser, shop) as page:
        assert "At least" in page.inner_text("#answer") and "dbt project" in page.text_content("#notice")
        wildcard = seen(page, "*email")
        assert (wildcard["desk role"], wildcard["bi role"]) == ("up to raw", "up to masked: hash")
        assert [row[2] for row in answer(page, "*email") if row[0] == "dan"] == ["desk has tier raw. Path: dan → desk"]
        mail = seen(page, "raw.customers.mail")
        expected = [None, "copy", "masked: hash", "unknown"]
        assert [mail.get(it) for it in ["desk role", "trainee role", "bi role", "bob"]] == expected
        assert seen(page, "mart.customers other")["desk role"] == "unknown"


def test_columns_without_a_rule_and_an_unproved_copy_read_as_unknown(browser, shop):
    shop.owner.rows("alter table raw.orders add note text")
    shop.policy["unclassified"] = "keep"
    with opened(browser, shop, "shop") as page:
        assert (seen(page, "orders.note")["bi role"], seen(page, "orders.yen")["bi role"]) == ("unknown", "clear")
        assert "Some answers are unknown" in page.inner_text("#notice")
    shop.policy["targets"]["shop"] = {"url": str(shop.owner), "holds": "strong"}
    with opened(browser, shop, "shop") as page:
        assert set(seen(page, "customers.mail").values()) == {"unknown"}
        assert "No copy wrote" in page.text_content("#notice")
