"""MinIO on loopback, and a relay in front of it that fails on cue."""

import contextlib
import http.client
import http.server
import itertools
import os
import socket
import subprocess
import threading
import time

from support import missing, module

USER, SECRET = "tests", "s3-secret-of-the-tests"
NUMBERS = itertools.count()
# What a relay's hook returns to close the connection without an answer.
DROP = "drop"


class Bucket:
    def __init__(self, server, name):
        self.server, self.client, self.name = server, server.client, name
        self.environment = server.environment(server.port)

    def __truediv__(self, key):
        return f"s3://{self.name}/{key}"

    def put(self, objects):
        for key, data in objects.items():
            self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def objects(self, prefix=""):
        """By their keys after the prefix. One that goes meanwhile is left out."""
        found = {}
        for it in self.client.list_objects_v2(Bucket=self.name, Prefix=prefix).get("Contents", []):
            with contextlib.suppress(self.client.exceptions.NoSuchKey):
                found[it["Key"][len(prefix) :]] = self.client.get_object(Bucket=self.name, Key=it["Key"])["Body"].read()
        return found

    def uploads(self):
        """MinIO lists those of all buckets, unless it is given an object's whole key."""

        def keys(**options):
            return [
                it["Key"] for it in self.client.list_multipart_uploads(Bucket=self.name, **options).get("Uploads", [])
            ]

        return [found for key in set(keys()) for found in keys(Prefix=key)]

    @contextlib.contextmanager
    def relay(self, hook):
        """Gives the binary's environment. `hook` sees each request's line.

        It returns None to let the request pass, DROP, or the status and the body of an answer.
        """
        port = self.server.port

        class Handler(http.server.BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                verdict = hook(f"{self.command} {self.path} {self.headers.get('Range', '')}".strip())
                if verdict == DROP:
                    return
                if verdict:
                    status, data, headers = verdict[0], verdict[1].encode(), [("Content-Length", len(verdict[1]))]
                else:
                    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                        connection.request(self.command, self.path, body, dict(self.headers))
                        answer = connection.getresponse()
                        status, data, headers = answer.status, answer.read(), answer.getheaders()
                with contextlib.suppress(ConnectionError):
                    self.send_response_only(status)
                    for name, value in headers:
                        if name.lower() != "transfer-encoding":
                            self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(data if self.command != "HEAD" else b"")

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

        class Relay(http.server.ThreadingHTTPServer):
            request_queue_size = 64

        with Relay(("127.0.0.1", 0), Handler) as relay:
            threading.Thread(target=relay.serve_forever, args=[0.01]).start()
            try:
                yield self.server.environment(relay.server_port)
            finally:
                relay.shutdown()


class Server:
    def __init__(self, port):
        self.port = port
        self.client = module("boto3").client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{port}",
            aws_access_key_id=USER,
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
        )

    def environment(self, port):
        keys = {"AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": SECRET}
        return {**keys, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_MAX_ATTEMPTS": 2}

    def new_bucket(self):
        name = f"bucket-{next(NUMBERS)}"
        self.client.create_bucket(Bucket=name)
        return Bucket(self, name)


def is_ready(port):
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200


@contextlib.contextmanager
def running(folder):
    program = os.environ.get("MINIO", "")
    if not os.path.exists(program):
        missing("MINIO, the path of MinIO's server,")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    switches = {f"MINIO_{it}": "off" for it in ["UPDATE", "BROWSER", "CALLHOME_ENABLE"]}
    environment = {"HOME": folder, "MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": SECRET, **switches}
    command = [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            server, deadline = Server(port), time.monotonic() + 60
            while not is_ready(port):
                assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.02)
            yield server
        finally:
            process.kill()
