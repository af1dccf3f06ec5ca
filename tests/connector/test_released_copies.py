"""Copies that the first release wrote still open."""

import gzip
import json
import re
import shutil
import zlib
from decimal import Decimal

import pytest
from duckdb_file import DuckFile
from support import ROOT, hashed

MASKED = hashed("ann@example.com")
TOKEN = "0cc175b9c0f1b6a831c399e269772661"
SHOP = "create table users (id int, mail text, born date, note text, points int); insert into users values (7, 'b@x')"


@pytest.fixture(autouse=True)
def released(project):
    shutil.copytree(ROOT / "tests/fixtures/released/copies", project.folder, dirs_exist_ok=True)


@pytest.mark.parametrize("folder", ["csv", "parquet"])
def test_files_keep_their_types_and_are_not_masked_again_if_they_show_their_masks(project, postgres, folder):
    dev = postgres.new_name()
    project.rules({"users.mail": "hash", "users.born": {"truncate": "year"}})
    assert project.run("copy", folder, dev).stderr == ""
    key = int((project / "csv/public.users.csv").read_text().splitlines()[1].split(",")[0])
    assert dev.rows("select id, mail, points from users where mail is not null") == [(key, MASKED, Decimal("1.50"))]


@pytest.mark.parametrize("mask", ["redact", "hash", "nullify", "email", "scramble", {"fake": "en.name"}], ids=str)
def test_a_column_that_those_files_hold_raw_is_masked_once_it_is_tagged(project, mask):
    project.rules({"users.note": mask})
    project.run("copy", "csv", "out")
    assert "secret" not in (project / "out/public.users.csv").read_text()


def test_files_whose_masks_leave_no_sign_are_masked_again_unless_they_are_copied_as_they_are(project):
    assert "nothing proves" in project.run("copy", "csv", "again").stderr
    assert "17130" not in (project / "again/public.users.csv").read_text()
    project.run("copy", "csv", "same", "--tier", "raw")
    assert (project / "same/public.users.csv").read_text() == (project / "csv/public.users.csv").read_text()


@pytest.mark.parametrize(
    ("column", "mask", "values"),
    [
        ("session", "hash", [TOKEN]),
        ("username", "hash", [TOKEN]),
        ("amount", {"bucket": 1000}, [*range(0, 3_000_000, 1000), 12345]),
    ],
)
def test_raw_values_that_resemble_masked_ones_are_masked(project, column, mask, values):
    rows = "\n".join([f"id,{column}", *(f"1,{it}" for it in values), ""]).encode()
    (project / "csv/public.users.csv").write_bytes(rows)
    entry = {"tier": "strong", "types": ["integer", "text"], "checksum": [len(rows), zlib.crc32(rows)]}
    (project / "csv/.bokashi-copy.json").write_text(json.dumps({"files": {"public.users.csv": entry}}))
    project.rules({f"users.{column}": mask})
    assert "nothing proves" in project.run("copy", "csv", "out").stderr
    assert f",{values[-1]}\n" not in (project / "out/public.users.csv").read_text()


@pytest.mark.parametrize("folder", ["csv", "parquet"])
def test_a_table_stays_beside_a_new_copy_only_if_it_has_nothing_to_mask(project, postgres, folder):
    source = postgres.create(f"{SHOP}; create table shops (id int)")
    only = ["copy", source, folder, "--replace", "--only", "shops"]
    project.rules({"users.note": "redact"})
    said = project.run(*only, status=2).stderr
    assert "did not record" in said and "(note)" in said
    assert not list((project / folder).glob("*shops*"))
    project.rules()
    project.run(*only)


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
