"""Headless Chromium."""

import contextlib
import shutil

from support import missing, module

QUIET = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync"""
WIDE, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 750}
MARKUP = "<img src=x></script><!--'顧客"

# The graph's lines, and those of them that have a point inside a box.
LINES = """() => {
    const boxes = [...document.querySelectorAll(".graph rect")].map((it) => {
        const { e: x, f: y } = it.parentNode.transform.baseVal[0].matrix;
        return { x, y, right: x + it.width.baseVal.value, bottom: y + it.height.baseVal.value };
    });
    const isInside = ({ x, y }) => boxes.some((it) => x > it.x + 1 && x < it.right - 1 && y >= it.y && y <= it.bottom);
    const isHidden = (line) => {
        const steps = Array.from({ length: line.getTotalLength() / 40 }, (_, step) => 40 * step);
        return steps.some((at) => isInside(line.getPointAtLength(at)));
    };
    const lines = [...document.querySelectorAll(".graph .line")];
    return [lines.length, lines.filter(isHidden).length];
}"""


@contextlib.contextmanager
def driven():
    """The same Chromium, for Playwright to click and type in."""
    program = shutil.which("chromium") or missing("chromium")
    with module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET.split()[1:])
        yield browser
        browser.close()


@contextlib.contextmanager
def report(browser, path, viewport=WIDE):
    """A report's page, which must load nothing, raise no error and never be wider than its window."""
    page, faults = browser.new_page(viewport=viewport), []
    page.on("request", lambda it: it.url.startswith(path.as_uri()) or it.is_navigation_request() or faults.append(it))
    page.on("pageerror", lambda it: faults.append(it))
    page.goto(path.as_uri())
    yield page
    assert page.evaluate("[document.images.length, document.documentElement.scrollWidth <= innerWidth]") == [0, True]
    assert faults == []
    page.close()


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def is_on_screen(page, selector):
    box, window = page.locator(selector).first.bounding_box(), page.viewport_size
    return 0 <= box["x"] < window["width"] - 50 and 0 <= box["y"] <= window["height"] - box["height"]
