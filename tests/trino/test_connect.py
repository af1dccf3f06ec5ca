"""Signing in to a real coordinator, and the protocol's retries against a scripted one."""

import contextlib
import http.server
import json
import threading
import time
from urllib.parse import quote

import pytest
from support import module
from trino_cluster import PASSWORD, TOKEN_KEY


@pytest.fixture
def scan(project, trino):
    def scan(user="tester@", host="localhost", options=None, status=0, **env):
        options = f"sslrootcert={trino.authority}" if options is None else options
        url = f"trino://{user}{host}:{trino.tls_port}/tpch/tiny?{options}"
        result = project.run("scan", url, "--only", "region", status=status, env=env)
        assert "word" not in (result.stdout + result.stderr).replace("password", "")
        return result.stderr

    return scan


def token(key):
    return module("jwt").encode({"sub": "tester", "exp": int(time.time()) + 3600}, key, "HS256")


def test_a_password_or_a_token_signs_in_over_tls(scan):
    scan(f"tester:{quote(PASSWORD, safe='')}@")
    scan("", TRINO_ACCESS_TOKEN=token(TOKEN_KEY))


def test_wrong_credentials_and_certificates_are_refused(scan):
    assert "401" in scan(status=2)
    assert "401" in scan(TRINO_PASSWORD="wrong word", status=2)
    assert "401" in scan(TRINO_ACCESS_TOKEN=token(TOKEN_KEY[::-1]), status=2)
    assert "certificate" in scan(options="", TRINO_PASSWORD=PASSWORD, status=2)
    assert "certificate" in scan(host="127.0.0.1", TRINO_PASSWORD=PASSWORD, status=2)
    assert "only over TLS" in scan(options="ssl=false", TRINO_PASSWORD=PASSWORD, status=2)


@contextlib.contextmanager
def scripted(*replies):
    """Each reply is a status with its headers, a page, a body, or None to hang up. Gives the URL and the requests."""
    replies, requests = list(replies), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append((self.command, self.path, time.monotonic()))
            if (reply := replies.pop(0)) is None:
                return
            (status, headers), page = (reply, {}) if isinstance(reply, tuple) else ((200, {}), reply)
            body = page if isinstance(page, str) else json.dumps({"id": "q1", "stats": {"totalSplits": 0}, **page})
            body = body.replace("HERE", self.headers["Host"])
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST = do_DELETE = reply

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"trino://127.0.0.1:{server.server_port}/c/s", requests
        finally:
            server.shutdown()


def test_busy_gateways_and_lost_pages_are_tried_again(project):
    last = {"error": {"message": "the end", "errorName": "SYNTAX_ERROR", "errorType": "USER_ERROR"}}
    replies = [(503, {}), {"nextUri": "http://HERE/1"}, (502, {}), None, (504, {}), (429, {"Retry-After": 1}), last]
    with scripted(*replies) as (url, requests):
        assert "the end" in project.run("scan", url, status=2).stderr
    assert [it[:2] for it in requests] == [("POST", "/v1/statement")] * 2 + [("GET", "/1")] * 5
    assert requests[-1][2] - requests[-2][2] >= 1


def test_an_empty_answer_is_asked_for_again_and_a_foreign_one_cancels_the_query(project):
    with scripted("", {"nextUri": "http://HERE/1"}, "", "<html>", (204, {})) as (url, requests):
        assert "not Trino's" in project.run("scan", url, status=2).stderr
    assert [it[0] for it in requests] == ["POST", "POST", "GET", "GET", "DELETE"]


def test_any_other_status_ends_the_query(project):
    with scripted({"nextUri": "http://HERE/1"}, (500, {}), (204, {})) as (url, requests):
        assert "HTTP 500" in project.run("scan", url, status=2).stderr
    assert [it[:2] for it in requests[1:]] == [("GET", "/1"), ("DELETE", "/1")]


def test_no_request_goes_to_another_address(project):
    with scripted() as (other, strayed):
        elsewhere = other.replace("trino:", "http:")
        for reply, cause in [({"nextUri": elsewhere}, "another address"), ((307, {"Location": elsewhere}), "307")]:
            with scripted(reply) as (url, _):
                assert cause in project.run("scan", url, status=2).stderr
    assert strayed == []
