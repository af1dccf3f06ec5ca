"""Headless Firefox, by WebDriver. Playwright drives only a build of its own."""

import contextlib
import http.client
import json
import os
import shutil
import subprocess

from support import missing
from tls_proxy import free_port, wait_until_listening

TAB, ENTER = "\ue004", "\ue007"
QUIET = {
    # Without names it can reach nothing but the tests' own addresses.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "toolkit.telemetry.enabled": False,
}


class Firefox:
    def __init__(self, port, log):
        self.port, self.log, self.session, self.lines_seen = port, log, "/session", 0

    def ask(self, path, method="POST", **fields):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, self.session + path, json.dumps(fields) if method == "POST" else None)
            response = connection.getresponse()
            value = json.load(response)["value"]
        assert response.status == 200, value
        return value

    def open(self, url):
        self.ask("/url", url=url)

    def find(self, selector):
        """Waits for it, and gives its path."""
        (element,) = self.ask("/element", using="css selector", value=selector).values()
        return f"/element/{element}"

    def type(self, selector, text):
        self.ask(f"{self.find(selector)}/value", text=text)

    def click(self, selector):
        self.ask(f"{self.find(selector)}/click")

    def text(self, selector):
        return self.ask(f"{self.find(selector)}/text", "GET")

    def script_errors(self):
        """Those since the last call, of pages and not of the browser itself."""
        lines = self.log.read_text().splitlines()
        errors, self.lines_seen = (
            [it for it in lines[self.lines_seen :] if it.startswith("JavaScript error: ")],
            len(lines),
        )
        return [it for it in errors if it.removeprefix("JavaScript error: ").startswith(("file:", "http"))]


@contextlib.contextmanager
def driven(folder, language):
    program = shutil.which("firefox-esr") or shutil.which("firefox") or missing("Firefox")
    driver = shutil.which(os.environ.get("GECKODRIVER", "geckodriver")) or missing("geckodriver")
    firefox = Firefox(free_port(), folder / "firefox.log")
    command = [driver, "--host=127.0.0.1", f"--port={firefox.port}", "--websocket-port=0", f"--profile-root={folder}"]
    # With this variable Firefox stops rather than connect beyond this machine.
    env = {**os.environ, "HOME": str(folder), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    preferences = {**QUIET, "intl.accept_languages": language, "browser.dom.window.dump.enabled": True}
    options = {"binary": program, "args": ["-headless", "-width=1280", "-height=800"], "prefs": preferences}
    wishes = {"moz:firefoxOptions": options, "timeouts": {"implicit": 30_000}}
    with firefox.log.open("w") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as process:
        try:
            wait_until_listening(process, firefox.port)
            firefox.session += "/" + firefox.ask("", capabilities={"alwaysMatch": wishes})["sessionId"]
            try:
                yield firefox
            finally:
                firefox.ask("", "DELETE")
        finally:
            process.terminate()
