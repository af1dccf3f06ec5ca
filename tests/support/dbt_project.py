"""A dbt project in a folder, run by the real dbt."""

import functools
import json
import os
import subprocess
import threading
from pathlib import Path

from support import cache_folder, missing

OFFLINE = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}
RELAY = """#!/bin/sh
printf '%s\\0' "$BOKASHI_DBT_BUILD" "$DBT_TARGET_PATH" "$@" > '{requests}'
{{ read -r status; cat; }} < '{replies}'
exit "$status"
"""


@functools.cache
def server(program):
    """It ends with its input, and so with this process."""
    # dbt searches all its variables for secrets with each line that it logs.
    variables = {**OFFLINE, "PATH": os.environ["PATH"], "HOME": str(cache_folder("home")), "PYTHONUTF8": "1"}
    python = Path(program).resolve().with_name("python")
    command = [python, "-P", Path(__file__).with_name("dbt_server.py")]
    return subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def postgres_output(database, schema, threads=4):
    address = {"host": "127.0.0.1", "port": database.server.port, "dbname": database.name}
    return {"type": "postgres", **address, "user": database.user, "password": "", "schema": schema, "threads": threads}


class DbtProject:
    def __init__(self, folder):
        self.folder = folder
        self.program = os.environ.get("DBT") or missing("DBT, the path of dbt,")

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, content):
        """Text as it is, and anything else as JSON, which is YAML too."""
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(content if isinstance(content, str) else json.dumps(content, ensure_ascii=False))

    def profile(self, name, **outputs):
        """The first output is the default target."""
        self.write("profiles.yml", {name: {"target": next(iter(outputs)), "outputs": outputs}})

    def install(self, **packages):
        """Links each package's folder, as `dbt deps` does for a local one."""
        (self / "dbt_packages").mkdir(parents=True, exist_ok=True)
        for name, folder in packages.items():
            (self / "dbt_packages" / name).symlink_to(folder)

    def build_with(self, project, place, *arguments, status=0):
        """What `bokashi dbt build` printed. The program that it calls hands each call to the process that is warm."""
        requests, replies, program = (project / name for name in ["dbt.in", "dbt.out", "dbt.sh"])
        if not program.exists():
            os.mkfifo(requests)
            os.mkfifo(replies)
            program.write_text(RELAY.format(requests=requests, replies=replies))
            program.chmod(0o700)

        def serve():
            while words := requests.read_text().split("\0")[:-1]:
                variables = {"BOKASHI_DBT_BUILD": words[0], "DBT_TARGET_PATH": words[1]}
                found, printed = self.call(words[2:], variables)
                replies.write_text(f"{found}\n{printed}")

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            options = ["--dbt", program, *(["--place", place] if place else [])]
            result = project.run("dbt", "build", *options, "--", *arguments, status=status)
        finally:
            requests.write_text("")
            thread.join()
        return result.stdout + result.stderr

    def run(self, *arguments, status=0, env=None):
        """What dbt printed."""
        found, printed = self.call(arguments, env)
        assert status is None or found == status, printed
        return printed

    def call(self, arguments, env):
        process = server(self.program)
        call = {
            "arguments": ["--no-use-colors", "--log-level-file=none", *map(str, arguments)],
            "folder": str(self.folder),
            "variables": {"HOME": str(self.folder), **(env or {})},
        }
        print(json.dumps(call), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())
