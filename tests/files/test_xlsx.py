"""Workbooks written by openpyxl."""

import datetime as dt
import re
import zipfile

import pytest
from support import module

openpyxl = module("openpyxl")


def save(project, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(project / "t.xlsx")
    return book


def test_cells_read_as_the_sheet_shows_them(project):
    rows = [
        [None, "顧客一覧 taro@example.com"],
        [],
        [None, " 郵便番号 ", "code", "Mail", "born", "at", "amount", "ok"],
        [None, 600001, "007", "a@example.com", dt.date(1980, 4, 12), dt.datetime(2024, 1, 5, 9, 30), 0.1 + 0.2, True],
        [],
        [None, None, 'two\n"lines"', None, "1992年1月5日", dt.time(9, 5), 123456789012],
    ]
    book = save(project, Sheet1=rows, Sheet2=[])
    book["Sheet1"]["B4"].number_format = "000\\-0000"
    book.save(project / "t.xlsx")
    project.masks(mail="email", born={"truncate": "year"})
    assert "the header is row 3" in project.run("copy", "t.xlsx", "out").stderr
    assert (project / "out/t.csv").read_text() == (
        "郵便番号,code,Mail,born,at,amount,ok\n"
        "060-0001,007,*****@example.com,1980-01-01,2024-01-05 09:30:00,0.3,TRUE\n"
        ',"two\n""lines""",,1992-01-01,09:05:00,123456789012,\n'
    )


def test_each_sheet_is_a_table_and_a_hidden_one_needs_rules_too(project):
    book = save(project, users=[["mail"], ["a@example.com"]], old=[["phone"], ["090"]])
    book["old"].sheet_state = "hidden"
    book.save(project / "t.xlsx")
    project.masks("users", mail="email")
    assert "no rule covers `phone` in `t.old`" in project.run("copy", "t.xlsx", "out", status=2).stderr
    project.run("copy", "t.xlsx", "out", "--only", "users")
    assert [(path.name, path.read_text()) for path in (project / "out").glob("*.csv")] == [
        ("t.users.csv", "mail\n*****@example.com\n")
    ]


def test_workbooks_of_many_sheets_keep_their_own_cells(project):
    (project / "in").mkdir()
    for name in "ab":
        save(project, **{f"s{n}": [["note"], [f"{name}{n}"]] for n in range(5)})
        (project / "t.xlsx").rename(project / f"in/{name}.xlsx")
    project.rules()
    project.run("copy", "in", "out")
    copied = [path.read_text() for path in sorted((project / "out").glob("*.csv"))]
    assert copied == [f"note\n{name}{n}\n" for name in "ab" for n in range(5)]


def test_a_bad_cell_is_named_by_its_row(project):
    save(project, s=[["note", "born"], ["a\nb\nc", "1980-01-01"], [], ["d", "secret"]])
    project.masks(born={"truncate": "year"})
    error = project.run("copy", "t.xlsx", "out.csv", status=2).stderr
    assert "t.xlsx (sheet s): row 4: the value of `born` is not a valid date" in error and "secret" not in error


def test_a_file_that_is_no_workbook(project):
    (project / "t.xlsx").write_text("mail\na@example.com\n")
    project.masks(mail="email")
    assert "t.xlsx: cannot read the file" in project.run("copy", "t.xlsx", "out.csv", status=2).stderr


def test_a_second_sheet_does_not_detach_the_workbook_s_rules(project):
    save(project, main=[["mail"], ["a@example.com"]], notes=[["memo"], ["x"]])
    project.policy(tags={"mail": "email"}, columns={"t": {"mail": "mail"}}, clear={"notes": ["memo"]})
    project.run("copy", "t.xlsx", "out")
    assert (project / "out/t.main.csv").read_text() == "mail\n*****@example.com\n"


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ("><f>1+2</f><v/>", None),
        ("><f>1+2</f><v>0</v>", None),
        ("><f>1+2</f><v>3</v>", "3"),
        (' t="str"><f>""</f><v></v>', '""'),
    ],
    ids=["none", "a writer's zero", "a number", "empty text"],
)
def test_a_formula_needs_its_saved_value(project, saved, expected):
    save(project, s=[["mail", "sum"], ["a@example.com", "=1+2"]])
    with zipfile.ZipFile(project / "t.xlsx") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(project / "t.xlsx", "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, re.sub('<c r="B2">.*?</c>', f'<c r="B2"{saved}</c>', xml))
    project.masks(mail="email")
    result = project.run("copy", "t.xlsx", "out.csv", status=0 if expected else 2)
    if expected:
        assert (project / "out.csv").read_text() == f"mail,sum\n*****@example.com,{expected}\n"
    else:
        assert "a formula has no saved value" in result.stderr


def test_text_does_not_become_a_formula(project):
    harmless = ["+81(0)3-0000", "-5", "- see (a)", "@ann", "=)", "====="]
    project.masks(mail="redact")
    for index, text in enumerate(["x", "=1+2", '=HYPERLINK("x")', "-2+cmd|x", "@SUM(A1)"]):
        book = save(project, s=[["mail", "note"], *(["=A1", it] for it in [*harmless, text])])
        for row in book["s"]:
            for cell in row:
                cell.data_type = "s"
        book.save(project / "t.xlsx")
        error = project.run("copy", "t.xlsx", f"{index}.csv", status=2 if index else 0).stderr
        assert not index or "row 8: the text in `note` would be a formula" in error
    project.run("copy", "t.xlsx", "out.parquet")


@pytest.mark.parametrize(
    ("number_format", "number", "expected"),
    [
        ('"〒"000-0000', 600001, "060-0001"),
        ("00000_ ;@", 123, "00123"),
        ("0##-####-####", 9000000001, "090-0000-0001"),
        ("[<=999]000;[<=9999]000-00;000-0000", 60, "060"),
        ('0"000"', 5, "5"),
        ("0.00", 5, "5"),
        ("yyyy-mm-dd", 9000000001, "9000000001"),
        ("G/標準", 500, "500"),
    ],
)
def test_number_formats_keep_leading_zeros_only(project, number_format, number, expected):
    book = save(project, s=[["code"], [number]])
    book["s"]["A2"].number_format = number_format
    book.save(project / "t.xlsx")
    project.policy(clear={"t": ["code"]})
    project.run("copy", "t.xlsx", "out.csv")
    assert (project / "out.csv").read_text() == f"code\n{expected}\n"
