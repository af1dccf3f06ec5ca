"""`lineage --html`, in a browser."""

import pytest
from browser import LINES, MARKUP, PHONE, driven, is_on_screen, report, texts
from manifest import USERS, Manifest
from support import shared_data

DRAWN = ".graph .column text:first-of-type"


@pytest.fixture(scope="module")
def browser():
    with driven() as browser:
        yield browser


def test_a_column_s_paths_come_into_view_and_the_filters_find_what_is_derived_or_unresolved(browser, project):
    manifest = Manifest(project)
    manifest.model("a", f'select id, mail as "{MARKUP}", name || postal as label from {USERS}')
    joined = f"select a.label || u.name as line from shop.mart.a a join {USERS} u using (id)"
    manifest.model("b" * 60, joined, parents=["model.p.a", "source.p.raw.users"])
    manifest.model("c", f"select own_function(id) as odd from {USERS}")
    manifest.run("lineage", "--html", "lineage.html")
    with report(browser, project / "lineage.html", PHONE) as page:
        assert sorted(texts(page, DRAWN)) == [MARKUP, "label", "line", "mail", "name", "odd", "postal"]
        page.fill("#words", "postal")
        assert [it.split()[0] for it in texts(page, "#matches a")] == ["postal", "label", "line"]
        page.click("#matches a >> nth=2")
        page.wait_for_selector(".chosen")
        assert is_on_screen(page, ".chosen") and page.evaluate(LINES) == [4, 0]
        page.click("text=Show all personal data")
        page.wait_for_selector(".chosen", state="detached")
        assert len(texts(page, DRAWN)) == 6
        page.select_option("#show", "unresolved")
        page.goto("about:blank")
        page.go_back()
        assert texts(page, "#matches a") == ["odd unknown mart.c"] and "own_function" in page.inner_text("#answer")


@pytest.mark.parametrize("step", [100, pytest.param(1, marks=pytest.mark.slow)])
def test_no_line_of_a_public_project_passes_behind_a_table(browser, project, step):
    manifest = shared_data("dbt-manifests") / "zendesk-v12-postgres/manifest.json.gz"
    project.run("lineage", "--manifest", manifest, "--html", "lineage.html")
    with report(browser, project / "lineage.html") as page:
        lines, hidden = page.evaluate(LINES)
        assert lines > 100 and hidden == 0
        each = f"""columns.filter((_, at) => at % {step} === 0)
            .map((it) => (fill(byId("answer"), columnAnswer(it)), ({LINES})()))"""
        lines, hidden = map(sum, zip(*page.evaluate(each), strict=True))
        assert lines > 100 and hidden == 0
        # A larger project comes without a layout.
        page.evaluate("data.layout = null, fill(byId('answer'), drawMany(new Set(columns))), 0")
        lines, hidden = page.evaluate(LINES)
        assert lines > 100 and hidden == 0
        page.select_option("#show", "personal")
        assert "No column has a tag" in page.inner_text("#answer")
