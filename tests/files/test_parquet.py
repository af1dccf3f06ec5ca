"""Parquet files from pyarrow and DuckDB, read back by them."""

import base64
import csv
import datetime as dt
import json
import random
import uuid
from decimal import Decimal

import pytest
from duckdb_file import DuckFile
from support import hashed, module

pa, pq, duckdb = module("pyarrow"), module("pyarrow.parquet"), module("duckdb")

EVERY_TYPE = pa.table(
    {
        "zip": ["0010001", "", None],
        "small": pa.array([1, -128, None], pa.int8()),
        "huge": pa.array([0, 2**64 - 1, None], pa.uint64()),
        "price": pa.array([Decimal("1.50"), Decimal("-0.01"), None], pa.decimal128(6, 2)),
        "day": [dt.date(1, 1, 1), dt.date(9999, 12, 31), None],
        "at": pa.array([1, 1_700_000_000_123_456_789, None], pa.timestamp("ns", "Asia/Tokyo")),
        "took": pa.array([1, 2, None], pa.duration("ms")),
        "bytes": [b"\x00\xff", b"", None],
        "id": pa.array([uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes, None], pa.uuid()),
        "kind": pa.array(["a", "b", None]).dictionary_encode(),
        "list": [[1, None], [], None],
        "struct": [{"a": 1, "b": ["x"]}, {"a": None, "b": None}, None],
        "map": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int32())),
        "nothing": pa.nulls(3),
        "mail": ["a@example.com", "", None],
    }
)


def copy(project, table, to="out.parquet", **options):
    pq.write_table(table, project / "t.parquet", **options)
    project.run("copy", "t.parquet", to)
    return project / to


def chunk_bytes(path, column):
    data, metadata = path.read_bytes(), pq.read_metadata(path)
    chunks = [metadata.row_group(group).column(column) for group in range(metadata.num_row_groups)]
    return [
        data[chunk.dictionary_page_offset or chunk.data_page_offset :][: chunk.total_compressed_size]
        for chunk in chunks
    ]


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
@pytest.mark.parametrize("pages", ["1.0", "2.0"])
def test_unmasked_columns_keep_their_types_and_bytes(project, compression, pages):
    project.masks(mail="email")
    out = copy(project, EVERY_TYPE, compression=compression, data_page_version=pages, row_group_size=2)
    source, result = pq.read_table(project / "t.parquet"), pq.read_table(out)
    assert result.schema.equals(source.schema)
    assert result.drop_columns("mail").equals(source.drop_columns("mail"))
    assert result["mail"].to_pylist() == ["*****@example.com", "", None]
    assert chunk_bytes(out, 0) == chunk_bytes(project / "t.parquet", 0)


def test_any_column_can_be_nullified(project):
    project.policy(unclassified="nullify")
    out = pq.read_table(copy(project, EVERY_TYPE))
    assert out.to_pylist() == [dict.fromkeys(EVERY_TYPE.column_names)] * 3


def test_required_columns_become_optional_only_where_they_must(project):
    fields = [("a", pa.string()), ("b", pa.string()), ("c", pa.struct([pa.field("x", pa.int32(), False)]))]
    table = pa.table(
        {"a": ["x"], "b": ["y"], "c": [{"x": 1}]}, pa.schema([pa.field(*field, False) for field in fields])
    )
    project.masks(a="redact", b="nullify", c="nullify")
    out = pq.read_table(copy(project, table))
    assert [field.nullable for field in out.schema] == [False, True, True]
    assert out.to_pylist() == [{"a": "***MASKED***", "b": None, "c": None}]


def test_masked_columns_keep_their_types(project):
    project.masks(
        mail="keep",
        small={"bucket": 100},
        huge={"bucket": 10},
        price="redact",
        at={"truncate": "day"},
        kind="redact",
        id="hash",
        list="permute",
    )
    out = pq.read_table(copy(project, EVERY_TYPE))
    assert out.schema.equals(pq.read_schema(project / "t.parquet"))
    assert out["small"].to_pylist() == [0, -128, None]
    assert out["huge"].to_pylist() == [0, 2**64 - 6, None]
    assert out["at"].cast(pa.int64()).to_pylist() == [0, 1_699_920_000 * 10**9, None]
    assert out["kind"].to_pylist() == ["***MASKED***", "***MASKED***", None]


def test_old_int96_timestamps(project):
    moments = pa.array([dt.datetime(2024, 5, 6, 7), dt.datetime(9999, 12, 31)], pa.timestamp("us"))
    project.masks(masked={"truncate": "year"}, listed={"truncate": "year"})
    table = pa.table({"kept": moments, "masked": moments, "listed": [moments.to_pylist(), None]})
    out = copy(project, table, use_deprecated_int96_timestamps=True)
    result, years = pq.read_table(out, coerce_int96_timestamp_unit="us"), [dt.datetime(it, 1, 1) for it in (2024, 9999)]
    assert result.to_pydict() == {"kept": moments.to_pylist(), "masked": years, "listed": [years, None]}
    assert pq.ParquetFile(out).schema.equals(pq.ParquetFile(project / "t.parquet").schema)
    text = copy(project, table, "out.csv", use_deprecated_int96_timestamps=True).read_text()
    assert '"[""2024-01-01 00:00:00"",""9999-01-01 00:00:00""]"\n9999-12-31 00:00:00,9999-01-01 00:00:00,\n' in text


def test_int96_keeps_its_nanoseconds(project):
    moments = pa.array([1_700_000_000_123_456_789, -1], pa.timestamp("ns"))
    table = pa.table({"id": [1, 2], "kept": moments, "moved": moments})
    project.masks(moved={"shift": {"days": 9, "by": "id"}})
    out = pq.read_table(copy(project, table, use_deprecated_int96_timestamps=True))
    assert [it % 10**9 for it in out["moved"].cast(pa.int64()).to_pylist()] == [123_456_789, 999_999_999]
    lines = copy(project, table, "out.csv", use_deprecated_int96_timestamps=True).read_text().splitlines()
    assert [line.split(",")[1] for line in lines[1:]] == [
        "2023-11-14 22:13:20.123456789",
        "1969-12-31 23:59:59.999999999",
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("interval '14 months 3 days 4.005 seconds'", "14 mons 3 days 4.005 secs"),
        ("['nan'::double, 'inf', 1.5]", '["NaN","inf",1.5]'),
        ("{u: '00000000-0000-0000-0000-000000000001'::uuid}", '{"u":"00000000-0000-0000-0000-000000000001"}'),
        ("map {1: 'a\"b'}", '{"1":"a\\"b"}'),
        ("['infinity'::timestamp, '-infinity']", '["infinity","-infinity"]'),
        ("'-infinity'::date", "-infinity"),
    ],
)
def test_values_as_text(project, value, text):
    duckdb.execute(f"copy (select {value} as v) to '{project / 't.parquet'}'")
    project.masks()
    project.run("copy", "t.parquet", "out.csv")
    assert list(csv.reader((project / "out.csv").read_text().splitlines())) == [["v"], [text]]


def test_a_map_keeps_a_repeated_key_and_fixed_bytes_are_bytes(project):
    project.masks()
    entries = pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int32()))
    out = copy(project, pa.table({"m": entries, "b": pa.array([b"ab"], pa.binary(2))}), "out.csv")
    assert out.read_text() == 'm,b\n"{""k"":1,""k"":2}",\\x6162\n'


def test_a_date_beyond_the_calendar_is_not_called_infinite(project):
    project.masks()
    pq.write_table(pa.table({"day": pa.array([200_000_000], pa.date32())}), project / "t.parquet")
    assert "`day` cannot be written as text" in project.run("copy", "t.parquet", "out.csv", status=2).stderr


def test_what_postgres_cannot_store_is_refused_with_its_place(project, postgres):
    project.masks(mail="hash")
    rows = "id,mail,note\n" + "1,a\0,b\n" * 40_000
    (project / "t.csv").write_text(rows)
    project.run("copy", "t.csv", postgres.new_name())
    (project / "t.csv").write_text(rows + "2,a,b\0\n")
    error = project.run("copy", "t.csv", postgres.new_name(), status=2).stderr
    assert "line 40002: the value of `note` has a NUL character" in error
    for values, cause in [
        (["a"] * 5000 + ["\0"], "a NUL"),
        ([["\\u0000"]] * 5000 + [["\0"]], "a NUL"),
        (pa.array([1000] * 5000 + [1001], pa.timestamp("ns")), "nanoseconds"),
    ]:
        pq.write_table(pa.table({"mail": ["a"] * 5001, "v": values}), project / "t.parquet")
        error = project.run("copy", "t.parquet", postgres.new_name(), status=2).stderr
        assert f"row 5001: the value of `v` has {cause}" in error


@pytest.mark.parametrize("mask", ["hash", "redact", "nullify"])
@pytest.mark.parametrize("dictionary", [True, False])
def test_nothing_of_a_masked_column_survives(project, mask, dictionary):
    field = pa.field("mail", pa.string(), metadata={"example": "secret in a field"})
    table = pa.table(
        {"mail": [f"secret{n % 50}@example.com" for n in range(9000)]}, pa.schema([field], {"note": "secret"})
    )
    project.masks(mail=mask)
    options = {"compression": "none", "use_dictionary": dictionary, "write_page_index": True, "row_group_size": 5000}
    out = copy(project, table, sorting_columns=[pq.SortingColumn(0)], **options)
    assert b"secret" in (project / "t.parquet").read_bytes() and b"secret" not in out.read_bytes()
    assert "secret" not in pq.read_schema(out).to_string(truncate_metadata=False)
    assert not pq.read_metadata(out).row_group(0).sorting_columns
    assert len(set(pq.read_table(out)["mail"].to_pylist())) == (50 if mask == "hash" else 1)


def test_a_dictionary_does_not_show_which_rows_were_equal(project):
    project.masks(name="redact")
    one = copy(project, pa.table({"name": ["a", "b", "a", "c"]}), "one.parquet")
    other = copy(project, pa.table({"name": ["x", "x", "y", "y"]}), "other.parquet")
    assert one.read_bytes() == other.read_bytes()


def test_bloom_filters_stay_only_on_unmasked_columns(project):
    project.masks(mail="hash")
    duckdb.execute(
        f"copy (select 'm' || i % 9 as mail, 'c' || i % 9 as city from range(9000) r(i)) to '{project / 't.parquet'}'"
    )
    project.run("copy", "t.parquet", "out.parquet")
    query = "select bloom_filter_offset is not null from parquet_metadata(?) order by column_id"
    assert duckdb.execute(query, [str(project / "t.parquet")]).fetchall() == [(True,), (True,)]
    assert duckdb.execute(query, [str(project / "out.parquet")]).fetchall() == [(False,), (True,)]
    assert duckdb.execute(f"select count(*) from '{project / 'out.parquet'}' where city = 'c3'").fetchone() == (1000,)


def test_many_row_groups_and_batches_keep_their_rows_together(project):
    rows = range(30_000)
    table = pa.table(
        {
            "id": rows,
            "mail": [f"a@{n // 3}.jp" for n in rows],
            "day": [dt.date(2024, 6, 1)] * len(rows),
            "who": [n % 2 for n in rows],
        }
    )
    project.masks(mail="email", day={"shift": {"days": 300, "by": "who"}})
    out = pq.read_table(copy(project, table, row_group_size=11_000, dictionary_pagesize_limit=9000, data_page_size=999))
    assert out["mail"].to_pylist() == [f"*****@{n // 3}.jp" for n in rows]
    assert out["day"].to_pylist() == out["day"].to_pylist()[:2] * 15_000


def test_parquet_to_csv(project):
    project.masks(mail="email")
    assert copy(project, EVERY_TYPE.drop_columns("took"), "out.csv").read_text().splitlines()[1:] == [
        "0010001,1,0,1.50,0001-01-01,1970-01-01 00:00:00.000000001+00,\\x00ff,00000000-0000-0000-0000-000000000001,a,"
        '"[1,null]","{""a"":1,""b"":[""x""]}","{""k"":1}",,*****@example.com',
        '"",-128,18446744073709551615,-0.01,9999-12-31,2023-11-14 22:13:20.123456789+00,\\x,'
        '00000000-0000-0000-0000-000000000002,b,[],"{""a"":null,""b"":null}",{},,""',
        "," * 13,
    ]


def test_a_table_without_rows(project):
    project.masks(mail="hash")
    out = pq.read_table(copy(project, EVERY_TYPE.slice(0, 0)))
    assert (out.num_rows, out.column_names) == (0, EVERY_TYPE.column_names)


def test_every_misfit_is_refused_before_a_row_moves(project):
    pq.write_table(EVERY_TYPE, project / "t.parquet")
    project.masks(small="permute", price="hash", struct="redact", zip={"truncate": "year"})
    problems = json.loads(project.run("copy", "t.parquet", "out.parquet", "--json", status=2).stdout)["problems"]
    assert [problem["message"] for problem in problems] == [
        "t.parquet: column `zip`: `truncate` does not fit the type text",
        "t.parquet: column `small`: `permute` does not fit the type tinyint",
        "t.parquet: column `price`: `hash` does not fit the type decimal(6,2)",
        "t.parquet: column `struct`: `redact` does not fit the type struct",
    ]
    assert not (project / "out.parquet").exists()


def test_damaged_files_give_an_error_or_a_masked_copy(project):
    project.masks(mail="hash")
    pq.write_table(
        pa.table({"id": range(20), "mail": [f"secret{n}" for n in range(20)]}),
        project / "t.parquet",
        compression="none",
        store_schema=False,
    )
    whole, rng = (project / "t.parquet").read_bytes(), random.Random(1)
    statuses = set()
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        (project / "t.parquet").write_bytes(damaged)
        result = project.run("copy", "t.parquet", "out.parquet", "--replace", status=None)
        assert result.returncode in (0, 2) and "secret" not in result.stderr
        assert result.returncode == 2 or b"secret" not in (project / "out.parquet").read_bytes()
        statuses.add(result.returncode)
    assert statuses == {0, 2}


def edit_footer(path, old, new):
    """Replaces bytes of the footer's Thrift, in which a field is a byte for its type and then twice its number."""
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    assert data[start:].count(old) == 1 and len(old) == len(new)
    path.write_bytes(data[:start] + data[start:].replace(old, new))


@pytest.mark.parametrize("to", ["out.csv", "out.parquet"])
@pytest.mark.parametrize(
    ("old", "new", "is_read"),
    [
        (b"\x16\x0c\x19\x1c", b"\x16\x00\x19\x1c", True),
        (b"\x16\x0c\x19\x1c", b"\x16\x0e\x19\x1c", False),
        (b"\x16\x0c\x26\x08", b"\x16\x00\x26\x08", False),
        (b"\x16\x0c\x26\x08", b"\x16\x0e\x26\x08", False),
    ],
    ids=["a total of 0", "a larger total", "a group of 0", "a larger group"],
)
def test_a_wrong_count_of_rows_loses_none(project, to, old, new, is_read):
    pq.write_table(pa.table({"id": range(6), "mail": ["a@b"] * 6}), project / "t.parquet", store_schema=False)
    edit_footer(project / "t.parquet", old, new)
    project.masks(mail="email")
    result = project.run("copy", "t.parquet", to, status=0 if is_read else 2)
    if is_read:
        assert duckdb.execute(f"from '{project / to}'").fetchall() == [(n, "*****@b") for n in range(6)]
    else:
        assert "another number of rows" in result.stderr


def test_a_dictionary_offset_of_zero_means_none(project):
    pq.write_table(pa.table({"id": [7, 7]}), project / "t.parquet", store_schema=False)
    offset = pq.read_metadata(project / "t.parquet").row_group(0).column(0).data_page_offset
    edit_footer(project / "t.parquet", bytes([0x26, 2 * offset, 0x26, 8]), b"\x26\x08\x26\x00")
    project.masks()
    project.run("copy", "t.parquet", "out.parquet")
    assert pq.read_table(project / "out.parquet").to_pydict() == {"id": [7, 7]}


def test_a_type_of_a_later_parquet_is_copied_as_bytes(project):
    pq.write_table(pa.table({"v": ["a"]}), project / "t.parquet", store_schema=False)
    edit_footer(project / "t.parquet", b"\x25\x00\x4c\x1c\x00\x00", b"\x6c\x0c\xa0\x1f\x00\x00")
    project.masks()
    project.run("copy", "t.parquet", "out.parquet")
    assert pq.read_table(project / "out.parquet").to_pydict() == {"v": [b"a"]}


@pytest.mark.parametrize("rows", [2000, 600_000], ids=["held in memory", "streamed"])
@pytest.mark.parametrize(("column", "damage"), [(0, "header"), (0, "bit"), (1, "bit")])
def test_a_damaged_page_does_not_replace_a_good_copy(project, rows, column, damage):
    project.masks(n="nullify")
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": damage == "bit"}
    good = copy(project, pa.table({"id": range(rows), "n": range(rows)}), **options).read_bytes()
    data = bytearray((project / "t.parquet").read_bytes())
    at = pq.read_metadata(project / "t.parquet").row_group(0).column(column).data_page_offset
    if damage == "header":
        data[at : at + 512] = bytes(512)
    else:
        data[at + 5000] ^= 1
    (project / "t.parquet").write_bytes(data)
    error = project.run("copy", "t.parquet", "out.parquet", "--replace", status=2).stderr
    assert f"column `{['id', 'n'][column]}`" in error and (project / "out.parquet").read_bytes() == good


def test_no_value_travels_in_a_schema_or_an_unused_dictionary_entry(project):
    child = pa.field("n", pa.int64(), metadata={"example": "secret"})
    table = pa.table(
        {
            "kept": pa.array([{"n": 1}], pa.struct([child])),
            "shared_with": [{"users": {"secret@example.com": True}}],
            "by_mail": pa.array([[("secret@example.com", 1)]], pa.map_(pa.string(), pa.int32())),
            "mail": pa.DictionaryArray.from_arrays([0], ["a@example.com", "b@secret.example"]),
        }
    )
    project.masks(shared_with="nullify", by_mail="nullify", mail="email")
    out = copy(project, table, compression="none")
    schema = base64.b64decode(pq.read_metadata(out).metadata[b"ARROW:schema"])
    assert b"secret" not in out.read_bytes() + schema
    assert pq.read_table(out).to_pylist() == [
        {"kept": {"n": 1}, "shared_with": None, "by_mail": None, "mail": "*****@example.com"}
    ]


def test_a_database_s_nanoseconds_are_not_dropped(project):
    DuckFile(project / "db.duckdb", "create table t as select '2024-01-05 09:30:00.123456789'::timestamp_ns as moment")
    project.masks()
    assert "stored as text" in project.run("copy", "db.duckdb", "typed").stderr
    assert pq.read_table(project / "typed/main.t.parquet").to_pylist() == [{"moment": "2024-01-05 09:30:00.123456789"}]
    project.run("copy", "db.duckdb", "out", "--format", "csv")
    assert (project / "out/main.t.csv").read_text() == "moment\n2024-01-05 09:30:00.123456789\n"


@pytest.mark.parametrize("subset", [{}, {"t": "n > 2"}])
def test_many_batches_and_row_groups_come_out_whole_and_in_order(project, subset):
    rows = [{"id": at, "n": at % 7, "mail": f"m{at % 5}@example.com", "list": [at] * (at % 3)} for at in range(90_000)]
    columns = {"tags": {"mail": "hash"}, "columns": {"t": {"mail": "mail"}}, "clear": {"t": ["id", "n", "list"]}}
    project.policy(**columns, copy={"subset": subset})
    written = copy(project, pa.Table.from_pylist(rows), "out.jsonl", row_group_size=40_001, data_page_size=4096)
    expected = [{**row, "mail": hashed(row["mail"])} for row in rows if row["n"] > 2 or not subset]
    assert [json.loads(line) for line in written.read_text().splitlines()] == expected
