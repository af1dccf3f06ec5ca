"""A second copy leaves alone what has not changed, and gives what a first copy would."""

import gzip
import io
import itertools
import json
import os
import random
import shutil
import subprocess
import time
import zlib

import pytest
from s3_server import DROP
from support import BINARY, ROOT, hashed, module

RECORD, MARKER = ".bokashi-copy.json", ".bokashi-incomplete"
OTHER_KEY = {"BOKASHI_PEPPER": "another pepper of the tests"}
CSV = "id,mail\n1,ann@example.jp\n"


class Disk:
    """It writes in place, and keeps a file's time."""

    def __init__(self, project):
        self.folder, self.environment = project.folder, {}

    def __truediv__(self, name):
        return name

    def put(self, files):
        for name, data in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data if isinstance(data, bytes) else data.encode())
            os.utime(path, (1e9, 1e9))

    def objects(self, prefix):
        files = filter(os.path.isfile, (self.folder / prefix).rglob("*"))
        return {str(path.relative_to(self.folder / prefix)): path.read_bytes() for path in files}


def remove(place, name):
    (place.folder / name).unlink() if isinstance(place, Disk) else place.client.delete_object(
        Bucket=place.name, Key=name
    )


def identities(place):
    """They differ once a file is written again."""
    names = set(place.objects("out/")) - {RECORD}
    if isinstance(place, Disk):
        return {name: (place.folder / "out" / name).stat().st_ino for name in names}
    listed = place.client.list_objects_v2(Bucket=place.name, Prefix="out/")["Contents"]
    return {it["Key"][4:]: it["LastModified"] for it in listed if it["Key"][4:] in names}


@pytest.fixture(params=["disk", "bucket"])
def place(request, project):
    return Disk(project) if request.param == "disk" else request.getfixturevalue("bucket")


@pytest.fixture
def disk(project):
    project.rules({"*.mail": "hash"})
    return Disk(project)


def refresh(project, place, *options, env=None):
    """Gives the names of the tables that were left alone."""
    command = ["copy", place / "in", place / "out", "--replace", "--json", *options]
    report = json.loads(project.run(*command, env={**place.environment, **(env or {})}).stdout)
    return " ".join(it["table"] for it in report["tables"] if it["unchanged"])


def parquet(rows):
    data = io.BytesIO()
    module("pyarrow.parquet").write_table(module("pyarrow").Table.from_pylist(rows), data, compression="none")
    return data.getvalue()


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [rows[0], *(it.values() for it in rows)]).encode()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def test_only_what_changed_is_written(project, place):
    project.rules({"*.mail": "hash"})
    parts = {"in/p/day=1/part-0.csv": CSV, "in/p/day=2/part-0.csv": CSV, "in/p/_SUCCESS": ""}
    place.put({"in/a.csv": CSV, "in/b.csv": CSV, "in/c.parquet": parquet([{"mail": "bob@example.jp"}]), **parts})
    assert refresh(project, place) == ""
    before = identities(place)
    place.put({"in/b.csv": CSV.replace("ann", "eve")})
    said = project.run("copy", place / "in", place / "out", "--replace", env=place.environment).stdout
    assert "left alone:\n  a (1 row)\n  c (1 row)\n  p (2 rows)\n" in said
    assert "Copied 1 table (1 row) at tier strong, and left 3 tables (4 rows) alone." in said
    assert [name for name, identity in identities(place).items() if before[name] != identity] == ["b.csv"]
    written = place.objects("out/")
    assert hashed("eve@example.jp").encode() in written["b.csv"]
    project.run("verify", place / "out", "--source", place / "in", env=place.environment)

    # A raw file of the same size, whose entry someone has corrected.
    raw, record = CSV.encode().ljust(len(written["a.csv"]), b"\n"), json.loads(written[RECORD])
    record["files"]["a.csv"]["checksum"][1] = zlib.crc32(raw)
    place.put({"out/a.csv": raw, f"out/{RECORD}": json.dumps(record)})
    remove(place, "out/p/day=2/part-0.csv")
    assert refresh(project, place) == "b c"
    assert place.objects("out/") == written
    assert refresh(project, place, env=OTHER_KEY) == ""
    seals = [json.loads(it[RECORD])["files"]["b.csv"]["seal"] for it in (written, place.objects("out/"))]
    assert all(seals[0][digest] != seals[1][digest] for digest in ["recipe", "inputs", "company", "proof"])


def test_without_proof_every_table_is_copied(project, disk):
    disk.put({"in/a.csv": CSV, "in/b.csv": CSV})
    project.rules({"*.mail": "redact"})
    assert refresh(project, disk, env={"BOKASHI_PEPPER": None}) == ""
    assert b"seal" not in disk.objects("out/")[RECORD]
    assert [refresh(project, disk), refresh(project, disk)] == ["", "a b"]
    disk.put({f"out/{MARKER}": ""})
    assert refresh(project, disk) == "" and not (project / "out" / MARKER).exists()
    (project / "out/a.csv").rename(project / "elsewhere.csv")
    (project / "out/a.csv").symlink_to("../elsewhere.csv")
    assert refresh(project, disk) == "b" and not (project / "out/a.csv").is_symlink()
    project.run("copy", "in/a.csv", "one/a.csv")
    assert b"seal" not in disk.objects("one/")[RECORD]

    shutil.rmtree(project / "out")
    shutil.copytree(ROOT / "tests/fixtures/released/copies/csv", project / "out")
    disk.put({f"in/{name}": CSV for name in disk.objects("out/") if name != RECORD})
    assert refresh(project, disk) == ""


def test_the_watch_compares_changed_tables_with_unchanged_ones(project, disk):
    project.rules({"users.code": "hash"})
    disk.put({"in/users.csv": "id,code\n1,XK-4471-QZ\n", "in/notes.csv": "id,note\n1,see RM-9082-TW\n"})
    refresh(project, disk)
    before = disk.objects("in/")
    for name, text in [("users", "id,code\n1,RM-9082-TW\n"), ("notes", "id,note\n1,see XK-4471-QZ\n")]:
        disk.put({**{f"in/{it}": data for it, data in before.items()}, f"in/{name}.csv": text})
        assert "values of `users.code`" in project.run("copy", "in", "out", "--replace", status=2).stderr
    # Each is then unchanged, and yet they have never met.
    refresh(project, disk, "--only", "notes")
    assert "values of `users.code`" in project.run("copy", "in", "out", "--replace", status=2).stderr


def test_a_file_that_changes_during_the_copy_proves_nothing(project, disk, bucket):
    disk.put({"in/a.csv": CSV, "in/b.csv": CSV})
    copy = ["copy", "in", bucket / "out", "--replace"]

    def change_for_a_moment(line):
        if "b.csv?" in line:
            disk.put({"in/b.csv": CSV.replace("ann", "eve") if "?uploads" in line else CSV})

    with bucket.relay(change_for_a_moment) as env:
        project.run(*copy, env=env)
    assert hashed("eve@example.jp").encode() in bucket.objects("out/")["b.csv"]
    assert "left 1 table" in project.run(*copy, env=bucket.environment).stdout
    before = bucket.objects("out/")
    assert before["b.csv"] == before["a.csv"]

    disk.put({"in/b.csv": CSV.replace("ann", "bob")})
    with bucket.relay(lambda line: bucket.put({"out/a.csv": CSV}) if "b.csv?uploads" in line else None) as env:
        assert "a.csv changed during the copy" in project.run(*copy, env=env, status=2).stderr
    assert bucket.objects("out/") == {**before, "a.csv": CSV.encode()}


class Shop:
    """Tables of every format, and a policy in which they depend on each other in every way."""

    NAMES = ("Ann Okonkwo", "Eve Okonkwo", "Bob Lindqvi", "Kim Lindqvi")
    WRITERS = (
        ("users.csv", as_csv),
        ("orders.parquet", parquet),
        ("tickets.csv.gz", lambda rows: gzip.compress(as_csv(rows), compresslevel=0, mtime=0)),
        ("events.jsonl", as_lines),
        ("visits.jsonl", as_lines),
        ("log/day=1/part-0.csv", as_csv),
        ("log/day=2/part-0.csv", as_csv),
        ("shops.csv", as_csv),
    )
    SETTINGS = (
        ("mail", ["hash", {"hash": {"length": 12}}, "email"]),
        ("name", [{"fake": "en.name"}, "redact"]),
        ("day", ["keep", "hash"]),
        ("subset", [{}, {"users": "id < 4"}, {"users": "town = 'Aa'"}]),
        ("min_group", [{}, {"min_group": 2}, {"min_group": 3}]),
        ("empty", [[], ["shops"]]),
        ("references", [{}, {"orders.user_id": "users.id"}]),
        ("own_key", [False, True]),
        ("key", [{}, OTHER_KEY]),
        ("tier", ["strong", "weak", "raw"]),
        ("options", [[], ["--date-order", "mdy"], ["--format", "tsv"], ["--format", "parquet"]]),
    )

    def __init__(self, project, place, draw):
        self.project, self.place, self.draw = project, place, draw
        self.settings = {name: draw.choice(choices[:2]) for name, choices in self.SETTINGS}
        self.tables = {name: [self.row(name, id) for id in range(6)] for name, _ in self.WRITERS}
        place.put({f"in/{name}": write(self.tables[name]) for name, write in self.WRITERS})

    def row(self, file, id):
        """Whatever is drawn, it has the same size."""
        pick = self.draw.choice
        mail, name = f"user{pick(range(10))}@example.jp", pick(self.NAMES)
        columns = {
            "users": {"mail": mail, "name": name, "town": pick(["Aa", "Bb", "Cc"])},
            "orders": {"user_id": pick(range(6)), "mail": mail},
            "tickets": {"body": f"spoke to {name} about it"},
            "events": {"detail": {pick(["phone", "phone", "grade"]): "a"}},
            "visits": {"detail": {"grade": pick("abc")}},
            "log": {"mail": mail, "seen": pick(range(10))},
            "shops": {"phone": f"03-5550-01{pick(range(10, 99))}"},
        }
        return {"id": id, **columns[file.split(".")[0].split("/")[0]]}

    def edit_source(self):
        name, write = self.draw.choice(self.WRITERS)
        for id in self.draw.sample(range(6), 3):
            self.tables[name][id] = self.row(name, id)
        self.place.put({f"in/{name}": write(self.tables[name])})

    def edit_settings(self):
        name, choices = self.draw.choice(self.SETTINGS)
        self.settings[name] = self.draw.choice([it for it in choices if it != self.settings[name]])

    def edit_copy(self):
        files = self.place.objects("out/")
        name = self.draw.choice(sorted(set(files) - {RECORD}))
        data, record = bytearray(files[name]), json.loads(files[RECORD])
        data[self.draw.randrange(len(data))] ^= 1
        record["files"][name].get("seal", {"findings": {}})["findings"]["rows"] = 99
        changes = self.draw.choice([{name: bytes(data)}, {name: CSV}, {RECORD: json.dumps(record)}, {}])
        self.place.put({f"out/{it}": data for it, data in changes.items()})
        if not changes:
            remove(self.place, f"out/{name}")

    def copy(self, to):
        """Gives the tables that were left alone, and all else that the copy said and wrote."""
        it = self.settings
        masks = {name: it[name] for name in ["mail", "name", "day"]}
        masks |= {"body": "scrub", "detail": {"json": {"paths": {"$.phone": "redact"}, "rest": "keep"}}}
        groups = {**it["min_group"], "quasi_identifiers": {"users": ["town"]}} if it["min_group"] else {}
        copy = {name: it[name] for name in ["tier", "own_key", "subset", "empty"]}
        self.project.policy(
            tags={name: {"default": mask} for name, mask in masks.items()},
            columns={"*": {name: name for name in masks}},
            clear={"*": ["id", "user_id", "town", "seen"], "shops": ["phone"]},
            references=it["references"],
            copies={"it": {"from": self.place / "in", "to": self.place / to, **copy, **groups}},
        )
        environment = {**self.place.environment, **it["key"]}
        result = self.project.run("copy", "it", "--replace", "--json", *it["options"], status=None, env=environment)
        said = json.loads(result.stdout.replace(self.place / to + "/", "TO/"))
        unchanged = {table["table"] for table in said.get("tables", []) if table.pop("unchanged")}
        return unchanged, result.returncode, [said, result.stderr], self.place.objects(f"{to}/")


def check_random_edits(project, place, seed, steps):
    draw = random.Random(seed)
    shop, left_alone = Shop(project, place, draw), set()
    assert shop.copy("out")[1] == 0
    for step in range(steps):
        # A copy in another format refuses to remove a file that someone has edited.
        edits = draw.choice(
            [["source"], ["source"], ["settings"], ["source", "settings"], ["source", "copy"], ["copy"], []]
        )
        for edit in edits:
            getattr(shop, f"edit_{edit}")()
        before = place.objects("out/")
        unchanged, status, said, files = shop.copy("out")
        _, fresh_status, fresh_said, fresh_files = shop.copy(f"fresh{step}")
        assert (status, said) == (fresh_status, fresh_said), (step, edits)
        if status == 0 and not isinstance(place, Disk):
            # An object's seal covers its URL.
            for it in (files, fresh_files):
                it[RECORD] = {name: {**entry, "seal": None} for name, entry in json.loads(it[RECORD])["files"].items()}
        assert files == (fresh_files if status == 0 else before), (step, edits)
        left_alone |= unchanged
    return left_alone


def test_after_random_edits_a_refresh_equals_a_fresh_copy(project):
    assert len(check_random_edits(project, Disk(project), seed=0, steps=10)) > 4


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 4))
def test_after_many_random_edits_too(project, place, seed):
    assert check_random_edits(project, place, seed, steps=40 if isinstance(place, Disk) else 15)


@pytest.mark.slow
def test_each_setting_and_each_table_reaches_what_depends_on_it(project):
    disk = Disk(project)
    shop, numbers = Shop(project, disk, random.Random(0)), itertools.count()
    shop.settings = {name: choices[0] for name, choices in Shop.SETTINGS}
    everything = {"users", "orders", "tickets", "events", "visits", "log", "shops"}
    shop.copy("out")

    def copied():
        unchanged, *result = shop.copy("out")
        assert result == list(shop.copy(f"fresh{next(numbers)}")[1:]) and result[0] == 0
        return everything - unchanged

    for name, value, expected in [
        ("name", "redact", {"users", "tickets"}),
        ("day", "hash", {"log", "tickets"}),
        ("subset", {"users": "town = 'Aa'"}, {"users", "tickets"}),
        ("references", {"orders.user_id": "users.id"}, {"users", "orders"}),
        ("min_group", {"min_group": 2}, everything),
        ("own_key", True, everything),
        ("options", ["--date-order", "mdy"], everything),
    ]:
        shop.settings[name] = value
        assert copied() == expected, name
    assert copied() == set()
    for name, expected in [
        ("shops.csv", {"shops"}),
        ("users.csv", {"users", "orders", "tickets"}),
        ("visits.jsonl", {"visits", "events", "tickets"}),
    ]:
        shop.tables[name].reverse()
        disk.put({f"in/{name}": dict(Shop.WRITERS)[name](shop.tables[name])})
        assert copied() == expected, name


@pytest.mark.slow
def test_another_build_copies_everything(project, disk):
    disk.put({"in/a.csv": CSV})
    refresh(project, disk)
    other = shutil.copy(BINARY, project / "other")
    for is_same in (True, False):
        result = subprocess.run(
            [other, "copy", "in", "out", "--replace"],
            cwd=project.folder,
            env=project.environment(),
            capture_output=True,
            check=True,
        )
        assert (b"alone" in result.stdout) == is_same
        with open(other, "ab") as program:
            program.write(b"\0")
    os.remove(other)


@pytest.mark.slow
def test_a_refresh_that_is_cut_short_loses_nothing(project, disk, bucket):
    def version(number):
        text = "id,mail\n" + f"1,user{number}@example.jp\n" * 3000
        return {"in/b.csv": text, "in/c.csv": text}

    disk.put({"in/a.csv": CSV, **version(0)})
    started = time.monotonic()
    refresh(project, disk)
    seconds, draw = time.monotonic() - started, random.Random(0)
    for number in range(1, 21):
        before = disk.objects("out/")
        disk.put(version(number))
        with project.start("copy", "in", "out", "--replace") as process:
            time.sleep(draw.uniform(0.5, 1.1) * seconds)
            process.kill()
        found = {name: data for name, data in disk.objects("out/").items() if ".bokashi-partial" not in name}
        assert "a" in refresh(project, disk)
        assert found in (before, disk.objects("out/"))

    copy = ["copy", "in", bucket / "out", "--replace"]
    project.run(*copy, env=bucket.environment)
    disk.put(version(20) | {"in/b.csv": CSV})

    def lose_b(line):
        return DROP if "b.csv?uploadId" in line or (line.startswith("PUT") and line.endswith("out/b.csv")) else None

    with bucket.relay(lose_b) as env:
        assert "cut short" in project.run(*copy, env=env, status=2).stderr
    assert bucket.objects("out/")["c.csv"] == disk.objects("out/")["c.csv"]
    project.run(*copy, env=bucket.environment)
    assert set(bucket.objects("out/")) == {RECORD, "a.csv", "b.csv", "c.csv"}
