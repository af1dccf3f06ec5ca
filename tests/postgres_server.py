"""A throwaway PostgreSQL server on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from support import missing, module


class Server:
    def __init__(self, folder, port):
        self.folder, self.port = folder, port

    def url(self, database="postgres", user="postgres"):
        return f"postgres://{user}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres", user="postgres"):
        return module("psycopg").connect(self.url(database, user), autocommit=True)


@contextlib.contextmanager
def running():
    if not shutil.which("initdb"):
        missing("PostgreSQL's initdb")
    # The server refuses to run as root.
    owner = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if owner:
            shutil.chown(folder, owner)

        def run(*command):
            subprocess.run(command, user=owner, cwd=folder, check=True, capture_output=True)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        settings = f"-p {port} -k {folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "-w", "start")
        try:
            yield Server(folder, port)
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")
