"""The operators' page, as its script talks to it."""

import contextlib
import http.client
import json
import re
from urllib.parse import urlencode


class Client:
    def __init__(self, address):
        self.address, self.headers = address, {"Origin": f"http://{address}"}

    def ask(self, path, body=None, **headers):
        """The status, and the answer."""
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            sent = {name: value for name, value in {**self.headers, **headers}.items() if value}
            connection.request("GET" if body is None else "POST", path, body, sent)
            self.response = connection.getresponse()
            text = self.response.read().decode()
        return self.response.status, json.loads(text) if text.startswith("{") else text

    def sign_in(self, user, password=None, passcode=None, **headers):
        body = json.dumps(
            {"user": user, "password": f"{user}-pass" if password is None else password, "passcode": passcode}
        )
        status, answer = self.ask("/api/sign-in", body, **{"Content-Type": "application/json", **headers})
        if status == 200:
            self.headers["Cookie"] = self.response.getheader("Set-Cookie").split(";")[0]
            self.headers["X-Bokashi-Token"] = answer["token"]
        return status

    def post(self, path, **fields):
        return self.ask(path, json.dumps(fields), **{"Content-Type": "application/json"})

    def upload(self, body, load="people", file="a.csv", **headers):
        return self.ask(f"/api/upload?{urlencode({'load': load, 'file': file, 'commit': 'true'})}", body, **headers)

    def preview(self, text, load="people", **choices):
        return self.ask(f"/api/upload?{urlencode({'load': load, 'file': 'a.csv', **choices})}", text.encode())[1]


def reasons(answer):
    """Of each error, the name by which the page finds its words."""
    errors = [it for it in answer.get("row_problems", []) + answer["problems"] if it["is_error"]]
    return [it["reason"]["name"] if it["reason"] else it["code"] for it in errors]


@contextlib.contextmanager
def served(project, place, *options, **env):
    """Afterwards the client has the server's `log`."""
    (project / "uploads").mkdir(exist_ok=True)
    process = project.start("serve", place, "--port", "0", *options, env={"TMPDIR": project / "uploads", **env})
    try:
        client = Client(re.search(r"Listening on (127\.0\.0\.1:\d+)", process.stderr.readline())[1])
        yield client
    finally:
        process.terminate()
        output, log = process.communicate()
    client.log = log
    assert (process.returncode, output) == (0, "Stopped.\n")
    assert "@example" not in log and "-pass" not in log and "internal fault" not in log
    assert not list((project / "uploads").iterdir())
