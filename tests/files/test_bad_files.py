"""Files that are damaged at random, or past a stated limit, under a cap on memory. `--damages N` tries more."""

import gzip
import io
import json
import random
import struct
import subprocess
import zipfile

import pytest
from manifest import Manifest
from support import BINARY, module

MAIL = "zqcanary@example.jp"
MIB = 1 << 20
CAP = 400 * MIB


def capped(project, *arguments):
    """Past the cap an allocation fails, which ends the process by a signal."""
    command = ["sh", "-c", f'ulimit -d {CAP >> 10}; exec "$@"', "sh", BINARY, *arguments]
    run = subprocess.run(command, cwd=project.folder, env=project.environment(), capture_output=True, timeout=300)
    printed = (run.stdout + run.stderr).decode()
    assert run.returncode in (0, 1, 2) and "internal fault" not in printed and MAIL not in printed, printed[:2000]
    return run.returncode, printed


def refusal(project, *arguments):
    status, printed = capped(project, *arguments)
    assert status != 0 and len(printed) < 10_000
    return printed


def workbook():
    book, out = module("openpyxl").Workbook(), io.BytesIO()
    for row in [["id", "mail"], [1, MAIL], [2.5, MAIL]]:
        book.active.append(row)
    book.save(out)
    with zipfile.ZipFile(out) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(parts):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return out.getvalue()


def damaged(content, rng):
    at, source = rng.randrange(len(content)), rng.randrange(len(content))
    noise = rng.choice(
        [b"", b'"', b"\n", b"\xff" * 4, b"\0", b"9" * 10, rng.randbytes(2), content[source : source + 9]]
    )
    return content[:at] + noise + content[at + rng.choice([0, 1, len(noise), len(noise)]) :]


@pytest.mark.parametrize("kind", ["csv", "csv.gz", "jsonl", "parquet", "xlsx"])
def test_a_damaged_table_is_copied_or_refused(project, request, kind):
    text, parts, rng = f'id,mail\n1,{MAIL}\n2,"{MAIL}"\n'.encode(), workbook(), random.Random(1)
    table, parquet = module("pyarrow").table({"id": [1, None], "mail": [MAIL, MAIL]}), io.BytesIO()
    module("pyarrow.parquet").write_table(table, parquet, compression="none")
    whole = {"csv": text, "csv.gz": gzip.compress(text, mtime=0), "parquet": parquet.getvalue()}
    whole["jsonl"] = f'{{"id": 1, "mail": "{MAIL}"}}\n{{"mail": ["{MAIL}"]}}\n'.encode()
    project.policy(tags={"mail": "hash"}, columns={"t": {"id": "clear", "mail": "mail"}})
    statuses = set()
    for _ in range(request.config.getoption("damages")):
        part = rng.choice(["xl/worksheets/sheet1.xml"] * 3 + ["xl/styles.xml", "xl/workbook.xml"])
        content = damaged(whole[kind], rng) if kind in whole else zipped({**parts, part: damaged(parts[part], rng)})
        (project / f"t.{kind}").write_bytes(content)
        statuses.add(capped(project, "copy", f"t.{kind}", rng.choice(["out.csv", "out.parquet"]), "--replace")[0])
    assert 2 in statuses


def test_a_damaged_manifest_is_read_or_refused(project, request):
    manifest, rng = Manifest(project), random.Random(1)
    sql = 'with u as (select * from "shop"."raw"."users") select id, max(lower(mail)) over (order by id) as m from u'
    code = "{% set a = [] %} select {% if is_incremental() %} id {% else %} {{ f(a) }} {% endif %} as m {# c #} from u"
    statuses = set()
    for _ in range(request.config.getoption("damages")):
        compiled, raw = (damaged(it.encode(), rng).decode(errors="replace") for it in (sql, code))
        manifest.model("m", raw, kind="incremental", compiled_code=compiled)
        manifest.write()
        statuses.add(capped(project, "check")[0])
    assert 1 in statuses


@pytest.mark.parametrize(
    "text, cause",
    [
        (lambda: "#" * (17 * MIB), "larger than 16 MiB"),
        (lambda: "tags: " + "[" * 100_000, "limit"),
        (lambda: "tags:\n" + "- " * 100_000, "limit"),
        (lambda: "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "more than"),
    ],
    ids=["size", "brackets", "lists", "aliases"],
)
def test_a_policy_past_a_limit(project, text, cause):
    (project / "bokashi.yml").write_text(f"version: 1\n{text()}")
    assert cause in refusal(project, "check")


@pytest.mark.slow
def test_a_manifest_past_a_limit(project):
    with (project / "large.json").open("w") as file:
        file.truncate(1025 * MIB)
    (project / "large.json.gz").write_bytes(gzip.compress(bytes(41 * MIB)) * 25)
    for name in ["large.json", "large.json.gz"]:
        assert "larger than 1 GiB" in refusal(project, "lineage", "--manifest", name)

    manifest = Manifest(project)
    manifest.model("deep", "select " + "(" * 100_000 + "mail" + ")" * 100_000 + " as m from raw.users")
    manifest.model("branching", "{% if is_incremental() %}" * 5000, kind="incremental", compiled_code="select 1 as n")
    manifest.write()
    assert refusal(project, "check").count("unknown") >= 2
    nested = json.loads((project / "p/target/manifest.json").read_text())
    nested["nodes"]["model.p.deep"]["config"]["post-hook"] = "HERE"
    (project / "nested.json").write_text(json.dumps(nested).replace('"HERE"', "[" * 100_000 + "]" * 100_000))
    assert "cannot read the manifest" in refusal(project, "lineage", "--manifest", "nested.json")


@pytest.mark.parametrize("flags", [0, 8], ids=["sizes in front", "sizes behind, as streaming writers put them"])
def test_a_workbook_past_a_limit(project, flags):
    content = bytearray(zipped(workbook()))
    entry = content.rindex(b"PK\x01\x02")
    struct.pack_into("<H", content, entry + 8, flags)
    struct.pack_into("<I", content, entry + 24, 1025 * MIB)
    (project / "t.xlsx").write_bytes(content)
    project.rules()
    assert "more than 1 GiB" in refusal(project, "copy", "t.xlsx", "out.csv")


def test_a_workbook_that_hides_its_size(project):
    parts = workbook()
    sheet = parts.pop("xl/worksheets/sheet1.xml").replace(b"<sheetData>", b"<sheetData>" + b" " * CAP)
    content = bytearray(zipped({**parts, "xl/worksheets/sheet1.xml": sheet}))
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 1000)
    (project / "t.xlsx").write_bytes(content)
    project.rules()
    assert "cannot read" in refusal(project, "copy", "t.xlsx", "out.csv")


def test_a_record_past_the_limit(project):
    (project / "t.csv.gz").write_bytes(gzip.compress(b'id\n1\n"') + gzip.compress(b"a" * 10 * MIB) * 200)
    project.rules()
    assert "64 MiB" in refusal(project, "copy", "t.csv.gz", "out.csv")


@pytest.mark.parametrize(
    ("mask", "to"), [("email", "out.parquet"), ("nullify", "out.csv"), ({"partial": {"first": 1}}, "out.csv")]
)
def test_a_long_value_that_a_dictionary_repeats(project, mask, to):
    pa, pq = module("pyarrow"), module("pyarrow.parquet")
    mail = pa.DictionaryArray.from_arrays([0] * 500, ["a" * MIB + "@example.com"])
    pq.write_table(pa.table({"id": range(500), "mail": mail}), project / "t.parquet")
    project.masks(mail=mask)
    status, printed = capped(project, "copy", "t.parquet", to)
    assert status == 0 and "500 rows" in printed


def test_a_parquet_row_past_the_limit(project):
    pa, pq = module("pyarrow"), module("pyarrow.parquet")
    options = {"compression": "zstd", "write_statistics": False, "use_dictionary": False}
    pq.write_table(pa.table({"blob": [bytes(257 * MIB)]}), project / "t.parquet", **options)
    project.policy(clear={"t": ["blob"]})
    assert "256 MiB" in refusal(project, "copy", "t.parquet", "out.csv")
    assert capped(project, "copy", "t.parquet", "out.parquet")[0] == 0
