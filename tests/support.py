"""What the tests share: the binary, the key, and how to report a missing part."""

import hashlib
import importlib
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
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

    def run(self, *arguments, status=0, env=None):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "BOKASHI_"))}
        result = subprocess.run(
            [BINARY, *map(str, arguments)],
            cwd=self.folder,
            env={**inherited, "BOKASHI_PEPPER": PEPPER, **(env or {})},
            capture_output=True,
            text=True,
        )
        assert status is None or result.returncode == status, result.stderr
        return result
