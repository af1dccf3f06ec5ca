"""The operators' page, as a person meets it in Chromium."""

import contextlib
import os
import re

WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
# Whether the page scrolls sideways, and the texts that are squeezed to a few characters a line.
LAYOUT = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), squeezed = [];
    while (walker.nextNode()) {
        const range = new Range(), text = walker.currentNode.data.trim();
        range.selectNodeContents(walker.currentNode);
        const lines = new Set([...range.getClientRects()].map((it) => Math.round(it.top))).size;
        if (lines > 1 && text.length / lines < 4) squeezed.push(text);
    }
    return [document.documentElement.scrollWidth > innerWidth, squeezed];
}"""


def sign_in(page, user, password=None):
    page.wait_for_selector("[name=user]:focus")
    for text, key in [(user, "Tab"), (password or f"{user}-pass", "Enter")]:
        page.keyboard.type(text)
        page.keyboard.press(key)
    page.wait_for_selector("h1:focus")


@contextlib.contextmanager
def opened(browser, origin, locale, user, **options):
    """Signs in by keyboard. The page must ask for nothing elsewhere, and raise no error."""
    context, faults = browser.new_context(locale=locale, timezone_id="Asia/Tokyo", viewport=WIDE, **options), []
    context.on("request", lambda it: it.url.startswith((f"{origin}/", "data:")) or faults.append(it.url))
    context.on("weberror", lambda it: faults.append(it.error))
    context.set_default_timeout(20_000)
    page = context.new_page()
    page.goto(origin)
    sign_in(page, user)
    try:
        yield page
    finally:
        context.close()
        assert faults == []


def tab_to(page, selector, key="Tab"):
    for _ in range(20):
        page.keyboard.press(key)
        if page.locator(f"{selector}:focus").count():
            return
    raise AssertionError(f"the keyboard does not reach {selector}")


def press(page, selector, key="Tab"):
    tab_to(page, selector, key)
    page.keyboard.press("Enter")


def state(page):
    """Of the file, once the server has answered."""
    found = page.wait_for_selector("#outcome:not([data-state=checking], [data-state=loading])")
    return found.get_attribute("data-state")


def drop(page, name, content):
    transfer = page.evaluate_handle(
        """([name, bytes]) => {
            const it = new DataTransfer(); it.items.add(new File([new Uint8Array(bytes)], name)); return it }""",
        [name, list(content if isinstance(content, bytes) else content.encode())],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})
    return state(page)


def texts(page, selector):
    return [" ".join(it.split()) for it in page.locator(selector).all_inner_texts()]


def inspect(page, name):
    """Checks the words and the layout at both sizes. With SCREENSHOTS, it also leaves pictures in that folder."""
    language, text = page.get_attribute("html", "lang"), page.inner_text("main")
    assert not re.search(r"`|--\w|undefined|null|NaN|\{\w+\}", text), text
    assert language == "en" or not re.search("[a-z] [a-z]+ [a-z]", text), text
    for size in [NARROW, WIDE]:
        page.set_viewport_size(size)
        assert page.evaluate(LAYOUT) == [False, []]
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{language}-{size['width']}.png", full_page=True)
