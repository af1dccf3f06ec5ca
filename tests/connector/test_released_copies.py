"""Copies that the first release wrote still open."""

import gzip
import re
import shutil
from decimal import Decimal

import pytest
from duckdb_file import DuckFile
from support import ROOT, hashed

MASKED = hashed("ann@example.com")
SHOP = "create table users (id int, mail text, born date, note text, points int); insert into users values (7, 'b@x')"


@pytest.fixture(autouse=True)
def released(project):
    shutil.copytree(ROOT / "tests/fixtures/released/copies", project.folder, dirs_exist_ok=True)


@pytest.mark.parametrize("folder", ["csv", "parquet"])
def test_files_keep_their_types_and_are_not_masked_again(project, postgres, folder):
    dev = postgres.new_name()
    assert project.run("copy", folder, dev).stderr == ""
    key = int((project / "csv/public.users.csv").read_text().splitlines()[1].split(",")[0])
    assert dev.rows("select id, mail, points from users where mail is not null") == [(key, MASKED, Decimal("1.50"))]


@pytest.mark.parametrize("mask", ["redact", "hash", "nullify", "email"])
def test_a_column_that_those_files_hold_raw_is_masked_once_it_is_tagged(project, mask):
    project.rules({"users.note": mask})
    project.run("copy", "csv", "out")
    assert "secret" not in (project / "out/public.users.csv").read_text()


def test_files_are_replaced_in_another_format(project, postgres):
    project.run("copy", postgres.create(SHOP), "csv", "--replace")
    assert [path.name for path in (project / "csv").glob("public.*")] == ["public.users.parquet"]


def test_a_duckdb_file_is_masked_again_and_can_be_replaced(project):
    dev, third = DuckFile(project / "dev.duckdb"), DuckFile(project / "third.duckdb")
    dev.path.write_bytes(gzip.decompress((project / "dev.duckdb.gz").read_bytes()))
    assert "nothing proves" in project.run("copy", dev, third).stderr
    assert third.column("select mail from public.users order by mail") == [hashed(MASKED), None]
    project.run("copy", "csv", dev, "--replace")


def test_a_database_is_masked_again_and_can_be_replaced(project, postgres):
    dev = postgres.create()
    # The record names the objects by their OIDs, which a dump does not keep.
    script = re.sub(r'"oids":\[\d+,\d+\]', '"oids":[16384,4294967295]', (project / "dev.sql").read_text())
    dev.rows(script.replace("DATABASE dev", f"DATABASE {dev.name}"))
    assert project.copy(dev).values("select mail from users order by mail") == [hashed(MASKED), None]
    project.run("copy", postgres.create(SHOP), dev, "--replace")
    assert dev.values("select mail from users") == [hashed("b@x")]
