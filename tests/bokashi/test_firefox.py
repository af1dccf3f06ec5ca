"""Each of the pages in Firefox."""

import pytest
from firefox import ENTER, TAB, driven
from manifest import USERS, Manifest
from operators import GOOD, serving
from support import Project

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with driven(tmp_path_factory.mktemp("firefox"), "ja") as firefox:
        yield firefox


def test_an_operator_loads_a_file_and_asks_for_a_role_and_the_owner_finds_both(staffed, firefox):
    with serving(staffed) as client:
        firefox.open(f"http://{client.address}/")
        firefox.type("[name=user]:focus", "kei")
        firefox.type("[name=password]", f"kei-pass{ENTER}")
        firefox.find("#choice:not([hidden])")
        firefox.type("#file", str(staffed.put(GOOD.encode("cp932"), "顧客.csv")))
        assert "この文字コードでは読み取れません" in firefox.text("[data-state=refused] #problems")
        firefox.click("#encoding [value=cp932]")
        assert "見本 花子" in firefox.text("[data-state=ready] #previews")
        firefox.type("#commit", ENTER)
        assert "顧客.csv" in firefox.text("#history:not([hidden])")

        firefox.click("#to-elevation")
        firefox.find("#no-requests:not([hidden])")
        firefox.type("#reason", f"調査{ENTER}")
        assert "承認待ち" in firefox.text("#requests:not([hidden])")
        firefox.click("#sign-out")
        firefox.type("#sign-in:not([hidden]) [name=user]", f"olive{TAB}olive-pass{ENTER}")
        firefox.click("#views:not([hidden]) #to-audit")
        trail = firefox.text("#events:not([hidden])")
        assert "理由: 調査" in trail and "「顧客.csv」を「people」に取り込みました" in trail
        firefox.open("about:blank")
    assert firefox.script_errors() == [] and len(staffed.rows()) == 3


def test_the_reports_run_without_a_script_error(staffed, firefox, tmp_path_factory):
    manifest = Manifest(Project(tmp_path_factory.mktemp("dbt")))
    manifest.model("m", f"select id, mail, left(name, 1) as initial from {USERS}")
    manifest.run("lineage", "--html", "lineage.html")
    staffed.shop.run("access", "shop", "--html", "access.html")
    for page, name in [
        (staffed.shop.project / "access.html", "customers"),
        (manifest.project / "lineage.html", "mail"),
    ]:
        firefox.open(page.as_uri())
        firefox.type("input[type=search]", name)
        assert name in firefox.text("body")
    assert firefox.script_errors() == []

    # An error would have been seen.
    (manifest.project / "broken.html").write_text("<script>nothing()</script>")
    firefox.open((manifest.project / "broken.html").as_uri())
    assert len(firefox.script_errors()) == 1
