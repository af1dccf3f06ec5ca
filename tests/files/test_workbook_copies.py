"""Workbooks as a destination, read back by openpyxl."""

import datetime as dt
import sqlite3
from decimal import Decimal

import pytest
from support import hashed, module

openpyxl = module("openpyxl")


def sheets(path):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}


def test_text_stays_text_and_what_excel_would_change_becomes_text(project):
    pyarrow = module("pyarrow")
    columns = {
        "=note": ["=SUM(A1)", "007"],
        "id": [123456789012345, 1234567890123456],
        "yen": [Decimal("0.00"), Decimal("-12.50")],
        "day": [dt.date(2024, 1, 5), dt.date(1899, 1, 1)],
        "ok": [True, None],
        "mail": ["a@example.com", None],
    }
    module("pyarrow.parquet").write_table(pyarrow.table(columns), project / "t.parquet")
    project.masks(mail="hash")
    project.run("copy", "t.parquet", "t.xlsx")
    assert sheets(project / "t.xlsx")["Sheet1"] == [
        tuple(columns),
        ("=SUM(A1)", 123456789012345, 0, dt.datetime(2024, 1, 5), True, hashed("a@example.com")),
        ("007", "1234567890123456", -12.5, "1899-01-01", None, None),
    ]
    assert {cell.data_type for cell in openpyxl.load_workbook(project / "t.xlsx").active["A"]} == {"s"}
    project.run("verify", "t.xlsx", "--source", "t.parquet")


def test_each_table_is_a_sheet_with_a_name_that_excel_takes(project):
    with sqlite3.connect(project / "shop.sqlite") as shop:
        for name in ["a/b", "history", "x" * 40, "x" * 41]:
            shop.execute(f"create table \"{name}\" as select 'a@example.com' as mail")
    project.masks("*", mail="hash")
    project.run("copy", "shop.sqlite", "shop.xlsx")
    rows = [("mail",), (hashed("a@example.com"),)]
    assert sheets(project / "shop.xlsx") == dict.fromkeys(["a_b", "history (2)", "x" * 30, "x" * 26 + " (2)"], rows)
    project.run("copy", "shop.xlsx", "again.xlsx")
    assert list(sheets(project / "again.xlsx")) == list(sheets(project / "shop.xlsx"))
    assert list(sheets(project / "again.xlsx").values()) == [rows] * 4


def test_a_later_copy_removes_an_earlier_one_s_workbook(project):
    (project / "t.csv").write_text("id,mail\n1,a@example.com\n")
    project.masks(mail="hash")
    project.run("copy", "t.csv", "out/", "--format", "xlsx", "--tier", "raw")
    project.run("copy", "t.csv", "out/", "--replace")
    assert [it.name for it in (project / "out").glob("t.*")] == ["t.csv"]


@pytest.mark.slow
def test_what_a_sheet_cannot_hold_is_refused_and_nothing_is_written(project):
    project.masks()
    for text, said in [("id\n" + "\n" * (1 << 20), "at most 1048575 rows"), ("id\n" + "見" * 32_768, "one of `id`")]:
        (project / "t.csv").write_text(text)
        assert said in project.run("copy", "t.csv", "t.xlsx", status=2).stderr and not (project / "t.xlsx").exists()


def test_a_raw_workbook_of_several_sheets_stops_a_masked_copy_beside_it(project):
    (project / "in").mkdir()
    for name in "ab":
        (project / f"in/{name}.csv").write_text("id,mail\n1,a@example.com\n")
    project.masks("*", mail="hash")
    project.run("copy", "in", "out/all.xlsx", "--tier", "raw")
    assert "show more than this tier" in project.run("copy", "in", "out", "--replace", status=2).stderr
