"""Each way to install bokashi gives a binary that works outside the checkout. Only scripts/test-slow runs this file."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb
import pytest
from support import PEPPER, ROOT

# Unoptimised, and with the dependencies that are built already.
INSTALL = ["cargo", "install", "--debug", "--target-dir", ROOT / "target"]


def run(*command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "BOKASHI_DUCKDB"}
    environment["BOKASHI_PEPPER"] = PEPPER
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def mails_in(path):
    return [row["mail"] for row in csv.DictReader(path.read_text().splitlines())]


def from_git(folder):
    run(*INSTALL, "--locked", "--git", ROOT.as_uri(), "bokashi", "--root", folder, folder=folder)


def from_packages(folder):
    """With the internal crates' packages in place of a registry's."""
    run("cargo", "package", "--workspace", "--no-verify", "--allow-dirty", "--target-dir", folder, folder=ROOT)
    crates = {}
    for package in folder.glob("package/*.crate"):
        with tarfile.open(package) as archive:
            archive.extractall(folder / "sources", filter="data")
        crates[package.stem.rsplit("-", 1)[0]] = folder / "sources" / package.stem
    own = crates.pop("bokashi")
    patches = [f"--config=patch.crates-io.{name}.path='{path}'" for name, path in crates.items()]
    run(*INSTALL, "--locked", "--path", own, *patches, "--root", folder, folder=folder)
    shutil.rmtree(folder / "sources")


def from_wheel(folder):
    run(ROOT / "scripts/wheel-duckdb", folder=ROOT)
    try:
        run(Path(sys.executable).with_name("maturin"), "build", "--locked", "--out", folder / "dist", folder=ROOT)
    finally:
        shutil.rmtree(ROOT / "bokashi.data")
    run(sys.executable, "-m", "venv", folder, folder=folder)
    run(folder / "bin/pip", "install", "--no-index", *folder.glob("dist/*.whl"), folder=folder)


@pytest.mark.parametrize("install", [from_git, from_packages, from_wheel])
def test_it_runs_the_main_job(tmp_path, install):
    install(tmp_path)
    work = tmp_path / "work"
    work.mkdir()

    def bokashi(*arguments):
        return run(tmp_path / "bin/bokashi", *arguments, folder=work)

    bokashi("fake", "--rows", "20", "--out", "people.csv")
    bokashi("init", "people.csv")
    bokashi("copy", "people.csv", "masked.csv")
    raw, masked = (mails_in(work / name) for name in ["people.csv", "masked.csv"])
    assert len(masked) == 20 and not set(raw) & set(masked)
    assert "properties" in json.loads(bokashi("schema"))
    bokashi("dbt", "package", "package", "--macros-only")
    assert (work / "package/macros/hooks.sql").exists()
    if install is from_wheel:
        # The Python package writes the newest storage format, and the macro needs that release's catalog.
        with duckdb.connect(work / "shop.duckdb") as shop:
            shop.execute(f"create table people as from read_csv('{work / 'people.csv'}', all_varchar = true)")
            shop.execute("create macro plus(x, y := 2) as x + y")
        bokashi("copy", "shop.duckdb", "dev.duckdb")
        with duckdb.connect(work / "dev.duckdb") as dev:
            assert dev.sql("select mail, plus(1) from people").fetchall() == [(mail, 3) for mail in masked]
