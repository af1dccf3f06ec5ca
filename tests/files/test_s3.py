"""Objects in a real S3 server: the same results as in a folder, and what only a store can get wrong."""

import gzip
import io
import json
import random
import signal
import threading

import pytest
from duckdb_file import DuckFile
from s3_server import DROP, SECRET
from support import hashed, module

MAIL = "hanako@example.jp"
CSV = f"id,mail\n1,{MAIL}\n"
MASKED = CSV.replace(MAIL, hashed(MAIL)).encode()
RECORD, MARKER = ".bokashi-copy.json", ".bokashi-incomplete"
DENIED = 403, f"<Error><Code>AccessDenied</Code><Message>{SECRET}</Message></Error>"


@pytest.fixture
def run(project, bucket):
    """Gives all that was printed, which must hold no secret and no value."""
    project.rules({"*.mail": "hash"})

    def run(*arguments, env=None, **options):
        result = project.run(*arguments, env={**bucket.environment, **(env or {})}, **options)
        assert not any(it in result.stdout + result.stderr for it in [SECRET, "hanako"])
        return result.stdout + result.stderr

    return run


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def parquet(columns, **options):
    data = io.BytesIO()
    module("pyarrow.parquet").write_table(module("pyarrow").table(columns), data, **options)
    return data.getvalue()


def workbook():
    book, data = module("openpyxl").Workbook(), io.BytesIO()
    book.active.append(["id", "mail"])
    book.active.append([1, MAIL])
    book.save(data)
    return data.getvalue()


def long_csv(megabytes):
    return "id,mail,note\n" + "".join(f"{n},{MAIL},{'x' * 1000}\n" for n in range(megabytes * 1000))


def test_every_format_gives_the_bytes_that_a_folder_gives(project, bucket, run):
    noise = random.Random(1)
    blobs = [noise.randbytes(3000) for _ in range(2000)]
    source = {
        "plain.csv": CSV.encode(),
        "long.csv": long_csv(9).encode(),
        "顧客 100%+#/a b.tsv.gz": gzip.compress(CSV.replace(",", "\t").encode()),
        "lines.jsonl": json.dumps({"mail": MAIL}).encode(),
        "book.xlsx": workbook(),
        "wide.parquet": parquet({"mail": [MAIL] * 2000, "blob": blobs}, use_dictionary=False),
        f"hive/mail={MAIL}/part-0.parquet": parquet({"id": [1]}),
        "hive/_SUCCESS": b"",
        "parts/part-0.csv": CSV.encode(),
        "parts/part-1.csv": CSV.encode(),
    }
    for name, data in source.items():
        (project / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (project / "in" / name).write_bytes(data)
    bucket.put({f"in/{name}": data for name, data in source.items()})
    bucket.put({f"in/{it}": b"" for it in ["", "parts/", "empty/", "spark.parquet/", "_scratch/"]})
    bucket.put({"inbox/other.csv": CSV})
    run("copy", "in", "out")
    # Nothing may be written here, even for a moment.
    said = run("copy", bucket / "in", bucket / "out", env={"TMPDIR": "/nonexistent"})
    assert "left out" not in said
    stored, local = bucket.objects("out/"), files_in(project / "out")
    for files in (stored, local):
        files[RECORD] = {name: {**it, "seal": None} for name, it in json.loads(files[RECORD])["files"].items()}
    assert stored == local and not bucket.uploads()
    run("verify", bucket / "out/hive", "--source", bucket / "in/hive")
    assert "masked again" not in run("copy", bucket / "out/", "back", "--only", "plain")
    assert (project / "back/plain.csv").read_bytes() == MASKED
    assert "masked again" not in run("copy", bucket / "out/parts/part-1.csv", bucket / "one.csv")
    bucket.put({"out/plain.csv": CSV})
    run("copy", bucket / "out/plain.csv", bucket / "one.csv", "--replace")
    assert bucket.objects("one.")["csv"] == MASKED


@pytest.mark.slow
def test_a_new_user_s_commands(project, bucket, run):
    (project / "bokashi.yml").unlink()
    people = bucket / "raw/people.parquet"
    run("fake", "--rows", "50", "--out", people)
    assert "exists" in run("fake", "--out", people, status=2)
    run("init", bucket / "raw")
    run("check", bucket / "raw")
    run("scan", people)
    with (project / "bokashi.yml").open("a") as policy:
        policy.write(f"targets:\n  lake: {bucket / 'raw'}\n  dev: {{url: '{bucket / 'dev/'}', holds: strong}}\n")
        policy.write(f"copies:\n  vendor: {{from: lake, to: '{bucket / 'dev/vendor.xlsx'}'}}\n")
    run("copy", "vendor")
    run("verify", "vendor")
    assert module("openpyxl").load_workbook(io.BytesIO(bucket.objects("dev/")["vendor.xlsx"])).active.max_row == 51
    assert "shows more" in run("copy", "lake", bucket / "dev/deep/x.csv", "--tier", "weak", status=2)
    for to in [bucket / "raw.xlsx", "-"]:
        assert "temporary file" in run("copy", "lake", to, "--tier", "raw", status=2)


def test_the_rules_of_folders_hold(bucket, run):
    bucket.put({"in/a.csv": CSV, "in/b.csv": CSV, "mine/a.tsv": "mine", "mine/note.txt": "mine", "shell/": ""})
    assert "is the source, or inside it" in run("copy", f"s3://{bucket.name}", bucket / "out", "--only", "b", status=2)
    bucket.put({f"named/{MAIL}/a.csv": CSV, "delta/_delta_log/0.json": "{}", "delta/d=1/part-0.csv": CSV})
    bucket.put({"hollow/a.csv": "", "marked/a.csv/": ""})
    before = bucket.objects()
    for source, to, options, said in [
        ("in", "in/", ["--replace"], "is the source, or inside it"),
        ("in/", "in/masked", [], "is the source, or inside it"),
        ("in/a.csv", "in", ["--replace"], "is the source, or inside it"),
        ("in/a.csv", "in/b.csv", [], "exists already"),
        ("in", "mine", [], "exists already"),
        ("in", "mine", ["--replace"], "no copy is known to have written them: `a.tsv`"),
        ("named", "out", [], "holds an email address"),
        ("delta/d=1", "out", [], "Delta Lake"),
        ("hollow", "out", [], "the file is empty"),
        ("in", "marked", ["--replace"], "a.csv is in the way"),
        ("i", "out", [], "no such object or prefix"),
        ("in", "out/../in", [], "`..`"),
        ("in//a.csv", "out", [], "an empty part"),
        ("in", "dev.sql.gz", [], ".sql.gz file cannot be read or written in a bucket"),
    ]:
        assert said in run("copy", bucket / source, bucket / to, *options, status=2)
    assert bucket.objects() == before and not bucket.uploads()

    run("copy", bucket / "in", bucket / "shell", "--tier", "weak")
    assert "show more" in run("copy", bucket / "in", bucket / "shell", "--replace", "--only", "a", status=2)
    bucket.put({"shell/note.txt": "mine"})
    run("copy", bucket / "in", bucket / "shell", "--replace", "--format", "jsonl")
    found = bucket.objects("shell/")
    assert set(found) - {""} == {RECORD, "a.jsonl", "b.jsonl", "note.txt"}
    assert list(json.loads(found[RECORD])["files"]) == ["a.jsonl", "b.jsonl"]


def test_what_keeps_it_from_the_store_is_named(bucket, run):
    bucket.put({"in/a.csv": CSV})
    no_keys = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None, "AWS_EC2_METADATA_DISABLED": "true"}
    for url, env, said in [
        (f"s3://tests:{SECRET}@{bucket.name}/in", {}, "has credentials"),
        (bucket / f"in?secret={SECRET}", {}, "has credentials"),
        ("s3:///in", {}, "names no bucket"),
        (f"s3:/{bucket.name}/in", {}, "not a place"),
        (f"arn:aws:s3:::{bucket.name}/in", {}, "not a place"),
        (f"s3a://{bucket.name}/in", {}, "start it with s3://"),
        ("s3://missing/in", {}, "has no such bucket"),
        ("s3://a/in", {}, "has no such bucket"),
        (bucket / "in", {"AWS_SECRET_ACCESS_KEY": SECRET + "x"}, "refused the credentials"),
        (bucket / "in", {"AWS_ACCESS_KEY_ID": "tests\r"}, "a character that cannot be sent"),
        (bucket / "in", {"AWS_ENDPOINT_URL": bucket.environment["AWS_ENDPOINT_URL"] + " "}, "cannot be sent"),
        (bucket / "in", no_keys, "no credentials for S3: no key is set"),
        (bucket / "in", {"AWS_ENDPOINT_URL": f"http://tests:{SECRET}@127.0.0.1"}, "not a server's URL"),
    ]:
        assert said in run("copy", url, "out", env=env, status=2)
    run("copy", bucket / "in/a.csv", "a.csv")
    assert "has no such bucket" in run("copy", "a.csv", "s3://missing/a.csv", "--dry-run", status=2)

    def listing(key):
        entry = f"<Key>{key}</Key><Size>9</Size><LastModified>2024-01-01T00:00:00Z</LastModified>"
        return 200, f"<ListBucketResult><Contents>{entry}</Contents></ListBucketResult>"

    for answer, said in [
        (DROP, "the connection to 127.0.0.1"),
        (DENIED, "allow s3:ListBucket"),
        ((301, ""), "another region"),
        ((200, "<html"), "does not answer as S3 does"),
        (listing(f"in/../../{MAIL}.csv"), "a key there has an empty part"),
        (listing("in//a.csv"), "a key there has an empty part"),
    ]:
        with bucket.relay(lambda _, answer=answer: answer) as env:
            assert said in run("copy", bucket / "in/", "out", env=env, status=2)
    # What cannot be seen may exist, and so is not overwritten.
    with bucket.relay(lambda line: DENIED if line.startswith(("HEAD", "GET")) else None) as env:
        assert "denied" in run("copy", "a.csv", bucket / "in/a.csv", env=env, status=2)
    with bucket.relay(lambda line: None if "/in/" in line.replace("%2F", "/").replace("=", "/") else DENIED) as env:
        run("copy", bucket / "in", "confined", env=env)
    assert bucket.objects() == {"in/a.csv": CSV.encode()}


def test_a_failure_while_rows_move_leaves_nothing(project, bucket, run):
    long = long_csv(3)
    bucket.put({"in/a.csv": CSV, "in/b.csv": long, "out/a.csv": "old"})
    copy = ["copy", bucket / "in", bucket / "out", "--replace"]

    def overwrite(line):
        if "b.csv bytes=2" in line:
            bucket.put({"in/b.csv": long.replace("xx", "yy")})

    for hook, said in [
        (overwrite, "b.csv: it changed while it was read"),
        (lambda line: DROP if "b.csv bytes=2" in line else None, "the connection to"),
        (lambda line: DENIED if "b.csv?partNumber" in line else None, "b.csv: access is denied"),
        (lambda line: DENIED if line.startswith("DELETE") else None, "allow s3:DeleteObject"),
    ]:
        with bucket.relay(hook) as env:
            assert said in run(*copy, env=env, status=2)
        assert (bucket.objects("out/"), bucket.uploads()) == ({"a.csv": b"old"}, [])

    started = threading.Event()

    def interrupt(line):
        if "b.csv?uploads" in line and started.wait():
            process.send_signal(signal.SIGTERM)

    with bucket.relay(interrupt) as env:
        process = project.start(*copy, env=env)
        started.set()
        assert "interrupted" in process.communicate()[1]
    assert (bucket.objects("out/"), bucket.uploads()) == ({"a.csv": b"old"}, [])


def test_a_failure_among_the_last_steps_loses_nothing(bucket, run):
    bucket.put({"in/a.csv": CSV, "in/t/part-0.csv": CSV, "in/t/_SUCCESS": ""})
    copy = ["copy", bucket / "in", bucket / "out", "--replace"]
    run(*copy, "--format", "tsv")
    bucket.put({"out/a.csv": "old"})
    before = bucket.objects("out/")
    for method, end in [("PUT", "a.csv.old"), ("POST", "part-0.csv?uploadId"), ("PUT", RECORD)]:
        with bucket.relay(lambda it, method=method, end=end: DENIED if method in it and end in it else None) as env:
            assert "cut short" not in run(*copy, env=env, status=2)
        assert (bucket.objects("out/"), bucket.uploads()) == (before, [])

    is_down = threading.Event()

    def go_down(line):
        if line.startswith("POST") and "part-0.csv?uploadId" in line:
            is_down.set()
        return DROP if is_down.is_set() else None

    with bucket.relay(go_down) as env:
        assert "was cut short" in run(*copy, env=env, status=2)
    found = bucket.objects("out/")
    assert MARKER in found and "t/_SUCCESS" not in found and "out/t/part-0.csv" in bucket.uploads()
    kept = {key.split("/", 1)[1].removesuffix(".old"): data for key, data in found.items() if key.endswith(".old")}
    assert {**kept, RECORD: found[RECORD]} == before
    assert "had these too: `t`" in run(*copy, "--only", "a")
    bucket.put({"out/t/part-0.csv": MASKED})
    assert all("was cut short" in run("copy", bucket / it, "back", status=2) for it in ["out", "out/t"])
    run(*copy)
    found = bucket.objects("out/")
    assert found == {RECORD: found[RECORD], "a.csv": MASKED, "t/part-0.csv": MASKED, "t/_SUCCESS": b""}


def test_a_copy_whose_files_another_job_overwrites_does_not_pass_for_whole(bucket, run):
    bucket.put({"in/a.csv": CSV, "in/b.csv": CSV})

    def overwrite(line):
        if line.startswith("PUT") and RECORD in line:
            bucket.put({"out/a.csv": "another copy's"})

    with bucket.relay(overwrite) as env:
        assert "another job wrote to the folder" in run("copy", bucket / "in", bucket / "out", env=env, status=2)
    assert MARKER in bucket.objects("out/")


def test_a_load_takes_and_purges_objects(project, bucket, run):
    shop = DuckFile(project / "shop.duckdb", "create table t (id integer, mail text)")
    load = {"table": "main.t", "key": ["id"], "files": bucket / "inbox/No.1_*", "purge": True}
    project.rules({"t.mail": "hash"}, loads={"people": load})
    others = {"inbox/No.2_a.csv": CSV.encode(), "inbox/old/No.1_a.csv": CSV.replace("1,", "3,").encode()}
    bucket.put({"inbox/No.1_why?.csv": CSV.replace("1,", "5,")})
    bucket.put({"inbox/No.1_a.csv": CSV.replace("1,", "2,"), "inbox/No.1_b.xlsx": workbook(), **others})

    def overwrite(line):
        if line.startswith("GET") and "No.1_b.xlsx" in line:
            bucket.put({"inbox/No.1_a.csv": CSV.replace("1,", "4,")})

    with bucket.relay(overwrite) as env:
        assert "changed while it was read" in run("load", "people", shop, env=env, status=1)
    assert run("load", "people", shop).count("(purged)") == 3
    run("load", "people", shop, bucket / "inbox/old/No.1_a.csv")
    assert shop.rows("from t order by id") == [(1, MAIL), (3, MAIL), (4, MAIL), (5, MAIL)]
    assert bucket.objects() == others


def test_a_load_refuses_a_bad_pattern_and_half_a_folder(project, bucket, run):
    shop = DuckFile(project / "shop.duckdb", "create table t (id integer, mail text)")
    bucket.put({"half/a.csv": CSV, "half/t/part-0.csv": CSV, f"half/{MARKER}": '["a", "t"]'})
    for files, said in [
        (bucket / "half/*.csv", "was cut short"),
        (bucket / "half/t/*.csv", "was cut short"),
        (bucket / "half/", "end it with a pattern"),
        (bucket / f"in/*.csv?secret={SECRET}", "has credentials"),
        (f"s3://tests:{SECRET}@{bucket.name}/*/a.csv", "wildcard"),
        (f"s3a://tests:{SECRET}@{bucket.name}/*.csv", "write s3://"),
    ]:
        project.rules({"t.mail": "hash"}, loads={"people": {"table": "main.t", "key": ["id"], "files": files}})
        assert said in run("load", "people", shop, status=2)
    assert shop.rows("from t") == []
