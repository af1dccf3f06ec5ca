"""What the tests share: the binary, the key, and how to report a missing part."""

import hashlib
import importlib
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BINARY = os.environ.get("BOKASHI", ROOT / "target/debug/bokashi")
PEPPER = "0123456789abcdef-tests"
KEY = hashlib.sha256(PEPPER.encode()).hexdigest()


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing", allow_module_level=True)


def module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        missing(f"the Python package {name}")


def shared_data(name):
    path = ROOT.parent / "shared/data" / name
    if not path.exists():
        missing(f"../shared/data/{name}")
    return path


def cache_folder(name):
    """For work that a run need not do twice. Its workers share it."""
    folder = Path(os.environ["TESTS_CACHE"]) / name
    folder.mkdir(exist_ok=True)
    return folder


def hashed(text):
    return hashlib.sha256((KEY + text).encode()).hexdigest()[:32]


class Project:
    """A folder with a policy, in which the binary runs."""

    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, name):
        return self.folder / name

    def policy(self, **keys):
        (self / "bokashi.yml").write_text(json.dumps({"version": 1, **keys}, ensure_ascii=False))

    def masks(self, table="t", **masks):
        """Gives each named column its mask, and clears the others."""
        self.policy(
            tags={column: {"default": mask} for column, mask in masks.items()},
            columns={table: {"*": "clear", **{column: column for column in masks}}},
        )

    def rules(self, rules=(), **keys):
        """Gives each `table.column` its mask, and clears every other column. Equal masks share a tag."""
        tags, columns = {}, {"*": {"*": "clear"}}
        for name, mask in dict(rules).items():
            table, column = name.rsplit(".", 1)
            tags[json.dumps(mask)] = {"default": mask}
            columns.setdefault(table, {})[column] = json.dumps(mask)
        self.policy(tags=tags, columns=columns, **keys)

    def environment(self, changes=None):
        own = ("PG", "BOKASHI_PEPPER", "BOKASHI_KEY", "BOKASHI_PG_DUMP", "TRINO_", "MYSQL_", "MARIADB_", "AWS_")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        inherited["AWS_EC2_METADATA_DISABLED"] = "true"
        variables = {**inherited, "HOME": self.folder, "BOKASHI_PEPPER": PEPPER, **(changes or {})}
        return {name: str(value) for name, value in variables.items() if value is not None}

    def start(self, *arguments, env=None):
        command = [BINARY, *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment(env), text=True, **pipes)

    def run(self, *arguments, status=0, env=None, answer=""):
        process = self.start(*arguments, env=env)
        stdout, stderr = process.communicate(answer)
        assert status is None or process.returncode == status, stderr + stdout
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def copy(self, source, *options):
        """Copies a database to a new one on its server."""
        destination = source.server.new_name()
        self.run("copy", source, destination, *options)
        return destination

    def refusal(self, source, *options, env=None):
        """The error of a copy that must fail and create nothing."""
        before = source.server.databases()
        error = self.run("copy", source, source.server.new_name(), *options, status=2, env=env).stderr
        assert source.server.databases() == before
        return error
