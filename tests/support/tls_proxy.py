"""nginx with TLS on loopback, set up as docs/serve.md says."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import time

from support import ROOT, missing

CERTIFICATE = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem
    -days 2 -subj /CN=localhost -addext subjectAltName=DNS:localhost"""
FOLDERS = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until_listening(process, port):
    while True:
        assert process.poll() is None
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)


@contextlib.contextmanager
def running(folder, port, upstream, **settings):
    """`settings` replace the values of the guide's directives."""
    program = shutil.which(os.environ.get("NGINX", "nginx")) or missing("nginx")
    folder.mkdir()
    subprocess.run(CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
    server = re.search("```nginx\n(.*?)```", (ROOT / "docs/serve.md").read_text(), re.S)[1]
    own = {"ssl_certificate": "cert.pem", "ssl_certificate_key": "key.pem", "server_name": "localhost"}
    for name, value in {
        "listen": f"127.0.0.1:{port} ssl",
        "proxy_pass": f"http://{upstream}",
        **own,
        **settings,
    }.items():
        server, count = re.subn(rf"\b{name} [^;]+;", f"{name} {value};", server)
        assert count == 1, name
    paths = "".join(f"{it}_temp_path {it};" for it in FOLDERS)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {paths} {server} }}"
    )
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "log"]) as process:
        try:
            wait_until_listening(process, port)
            yield
        finally:
            process.kill()
