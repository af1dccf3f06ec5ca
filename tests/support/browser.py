"""Headless Chromium."""

import contextlib
import html
import json
import os
import re
import shutil
import subprocess

from support import missing, module

QUIET = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync"""


def in_browser(page, script):
    """Opens the page, and gives the value of the script."""
    browser = shutil.which("chromium") or missing("chromium")
    page.write_text(f"{page.read_text()}<script>document.title = JSON.stringify((() => {{ {script} }})())</script>")
    flags = [*QUIET.split(), f"--user-data-dir={page.parent / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    document = subprocess.run(
        [browser, *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, check=True, timeout=120
    ).stdout
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", document)[1]))


@contextlib.contextmanager
def driven():
    """The same Chromium, for Playwright to click and type in."""
    program = shutil.which("chromium") or missing("chromium")
    with module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET.split()[1:])
        yield browser
        browser.close()
