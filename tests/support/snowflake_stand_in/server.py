"""The protocol of Snowflake's drivers, with results in JSON."""

import gzip
import json
import re
import sys
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import uuid4

from .account import Account
from .datatypes import Type
from .errors import SqlError, unsupported
from .login import Logins
from .results import Result
from .session import Session
from .storage import Storage

Json = dict[str, Any]
CHUNK_KEY = "x-amz-server-side-encryption-customer-key"


def success(data: Json | None, code: str | None = None) -> Json:
    return {"success": True, "code": code, "message": None, "data": data}


def failure(error: SqlError, data: Json | None = None) -> Json:
    return {"success": False, "code": error.code, "message": error.message, "data": data}


def row_type(name: str, kind: Type) -> Json:
    precision, scale, length = None, None, None
    if kind.family == "NUMBER":
        precision, scale = kind.sizes
    elif kind.family.startswith("TIME"):
        precision, scale = 0, 9
    elif kind.family in ("VARCHAR", "BINARY"):
        length = kind.sizes[0]
    family = {"NUMBER": "fixed", "FLOAT": "real", "VARCHAR": "text"}.get(kind.family, kind.family.lower())
    sizes = {"precision": precision, "scale": scale, "length": length, "byteLength": length}
    return {"name": name, "type": family, "nullable": True, **sizes}


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, account: Account) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.account = account
        self.logins = Logins(account)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.statements = 0
        # By path: what waits to be fetched.
        self.answers: dict[str, Json] = {}
        self.chunks: dict[str, bytes] = {}
        self.redirects: dict[str, str] = {}
        self.chunk_key = uuid4().hex
        self.storage = Storage(f"127.0.0.1:{self.server_port}")
        # The answers whose connection was reset, by their request's id. Such a request is not run twice.
        self.undelivered: dict[str | None, Json | None] = {}

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def session(self, authorization: str) -> Session:
        match = re.fullmatch(r'Snowflake Token="(.*)"', authorization)
        if not match or match[1] not in self.account.sessions:
            raise SqlError("390104", "User must login again to access the service.")
        session = self.account.sessions[match[1]]
        if not session:
            raise SqlError("390112", "Your session has expired. Please login again.")
        return session

    def answer(self, path: str, parameters: dict[str, str], authorization: str, body: Json) -> Json | None:
        if path == "/session/v1/login-request":
            self.account.logins.append(body)
            return success({**self.logins.open(body["data"], parameters), "validityInSeconds": 3600, "parameters": []})
        if path == "/session/token-request":
            return success(self.logins.renew(authorization.split('"')[1]))
        if path == "/session" and parameters.get("delete") == "true":
            ending, sessions = self.session(authorization), self.account.open_sessions
            self.account.open_sessions = {master: it for master, it in sessions.items() if it is not ending}
            return success(None)
        if path == "/oauth/token-request":
            return self.logins.exchange(body)
        if path == "/session/authenticator-request":
            token, proof = self.logins.begin_in_browser(body["data"]["LOGIN_NAME"])
            page, port = f"/sso/{uuid4()}", int(body["data"]["BROWSER_MODE_REDIRECT_PORT"])
            self.redirects[page] = f"http://localhost:{port}/?token={token}"
            return success({"ssoUrl": self.url + page, "proofKey": proof})
        if path == "/queries/v1/query-request":
            return self.query(self.session(authorization), body)
        if path == "/queries/v1/abort-request" or path in self.answers:
            self.session(authorization)
            return self.answers.get(path, success(None))
        return None

    def query(self, session: Session, body: Json) -> Json:
        account, query_id = self.account, str(uuid4())
        try:
            bindings = [binding for _, binding in sorted((body.get("bindings") or {}).items(), key=lambda b: int(b[0]))]
            if any(binding["type"] != "TEXT" for binding in bindings):
                raise unsupported("bind variables other than text, in the stand-in")
            binds = [binding["value"] for binding in bindings]
            if body["sqlText"].startswith("put "):
                account.history.append(body["sqlText"])
                answer = success(self.storage.begin(session, body["sqlText"], account.cloud))
            else:
                answer = success(self.result(query_id, account.receive(session, body["sqlText"], binds)))
        except SqlError as error:
            state = "02000" if error.code == "002043" else "42000"
            answer = failure(error, {"queryId": query_id, "errorCode": error.code, "sqlState": state})
        except Exception:
            answer = failure(
                SqlError("000603", f"The stand-in broke:\n{traceback.format_exc()}"), {"queryId": query_id}
            )
        self.statements += 1
        if account.expire_every and self.statements % account.expire_every == 0:
            account.expire_sessions()
        if account.renew_every and self.statements % account.renew_every == 0:
            account.expire_tokens()
        if not account.in_progress:
            return answer
        path = f"/queries/{query_id}/result"
        self.answers[path] = answer
        return success({"queryId": query_id, "getResultUrl": path}, "333334")

    def result(self, query_id: str, result: Result) -> Json:
        rows = result.wire_rows()
        size = self.account.inline_rows or len(rows) or 1
        chunks = []
        for start in range(size, len(rows), size):
            # A chunk is a list of rows without its outer brackets.
            some, path = rows[start : start + size], f"/chunks/{query_id}/{start}"
            text = json.dumps(some, ensure_ascii=False)[1:-1].encode()
            packed = self.chunks[path] = gzip.compress(text)
            sizes = {"rowCount": len(some), "uncompressedSize": len(text), "compressedSize": len(packed)}
            chunks.append({"url": self.url + path, **sizes})
        return {
            "queryId": query_id,
            "queryResultFormat": "json",
            "rowtype": [row_type(name, kind) for name, kind in zip(result.names, result.types, strict=True)],
            "rowset": rows[:size],
            "returned": len(rows[:size]),
            "total": len(rows),
            **({"chunks": chunks, "chunkHeaders": {CHUNK_KEY: self.chunk_key}} if chunks else {}),
        }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    # Headers and body go out in one write, and no part of a long one waits 40 ms.
    wbufsize = 1 << 16
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def reply(self, status: int, body: bytes = b"", **headers: str) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content_Length": str(len(body))}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        if self.path.startswith("/oauth/authorize?"):
            asked = dict(parse_qsl(urlsplit(self.path).query))
            given = urlencode({"code": asked["code_challenge"], "state": asked["state"]})
            self.reply(302, Location=f"{asked['redirect_uri']}/?{given}")
        elif self.path in self.server.redirects:
            self.reply(302, Location=self.server.redirects[self.path])
        elif self.path not in self.server.chunks:
            self.do_POST()
        elif self.headers.get(CHUNK_KEY) == self.server.chunk_key:
            self.reply(200, self.server.chunks[self.path], Content_Encoding="gzip")
        else:
            self.reply(403)

    def do_PUT(self) -> None:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.account.lock:
            self.reply(self.server.storage.receive(self.path, dict(self.headers), content), ETag='"1"')

    def read_body(self) -> Json:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Type") == "application/x-www-form-urlencoded":
            return dict(parse_qsl(raw.decode()))
        return dict(
            json.loads((gzip.decompress(raw) if self.headers.get("Content-Encoding") == "gzip" else raw) or b"{}")
        )

    def do_POST(self) -> None:
        server, url, body = self.server, urlsplit(self.path), self.read_body()
        parameters, answer = dict(parse_qsl(url.query)), None
        with server.account.lock:
            fault = server.account.fault and server.account.fault(url.path, body)
            if parameters.get("requestId", "") in server.undelivered:
                answer = server.undelivered[parameters["requestId"]]
            elif fault in (None, "reset afterwards"):
                try:
                    answer = server.answer(url.path, parameters, self.headers.get("Authorization", ""), body)
                except SqlError as error:
                    answer = failure(error)
            if fault == "reset afterwards":
                server.undelivered[parameters.get("requestId")] = answer
        if isinstance(fault, str):
            self.close_connection = True
        elif isinstance(fault, int):
            self.reply(fault, Retry_After="0")
        elif answer is None:
            self.reply(404)
        else:
            self.reply(200, json.dumps(answer, ensure_ascii=False).encode(), Content_Type="application/json")
