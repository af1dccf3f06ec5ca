"""A load stores what the person meant, or stops, and claims no outcome that it does not know."""

import contextlib
import json
import socket
import threading
from datetime import date
from decimal import Decimal

import load_target
import pytest
from support import module

target = load_target.target

TOTAL = "the row looks like a total or a note"
DIGITS = "the value has more digits than the column keeps"


def test_totals_notes_and_units_are_no_rows(target):
    target.sql("create table t (id text, n integer, town text)")
    shops = "渋谷,1,東京\nTotal,2,Paris\n"
    report = f"id,n,town\n,(個),\n{shops}東京 小計,3,\n合計,3,\n\n※税込,,\n"
    assert target.flaws(report) == [(line, None, TOTAL) for line in [2, 5, 6, 8]]
    target.rules["totals"] = "skip"
    assert "(4 in all)" in target.load(report)["problems"][0]["message"]
    assert sorted(it[0] for it in target.rows()) == ["Total", "渋谷"]
    target.rules["key"] = []
    target.sql("drop schema bokashi_loads cascade")
    assert target.flaws(f"id,n,town\n{shops},3,\n") == [(4, None, "the last row looks like a total")]
    target.rules["totals"] = "load"
    assert target.load("id,n,town\n合計,3,\na,1,\n,4,\n")["inserted"] == 3


def test_a_new_table_s_types_come_from_its_rows_alone(target):
    target.rules.update(table="public.t" if target.is_postgres else "main.t", create=True, totals="skip")
    target.load("id,day\n1,2024-01-05\nid,day\n2,2024-01-06\n合計,\n")
    assert target.rows() == [(1, date(2024, 1, 5)), (2, date(2024, 1, 6))]


@pytest.mark.parametrize("mask", ["*", "a*"])
def test_a_first_row_of_data_names_no_columns(target, mask):
    target.rules.update(table="public.t" if target.is_postgres else "main.t", create=True, key=[])
    target.masks = {mask: "redact"}
    report = str(target.load("Ann Okonkwo,Tokyo\nBo Adeyemi,Osaka\n", status=1))
    assert "no header" in report and "Okonkwo" not in report
    target.rules["columns"] = {"Attendee": "attendee"}
    assert target.load("Attendee,Venue\nBo Adeyemi,Osaka\n")["inserted"] == 1


def test_without_a_key_the_table_has_a_row_as_often_as_any_file(target):
    target.sql("create table t (item text, yen integer)")
    target.rules["key"] = []

    def inserted(*contents, options=()):
        for at, content in enumerate(contents):
            (target.project / f"{at}.csv").write_text(f"item,yen\n{content}")
        files = [f"{at}.csv" for at in range(len(contents))]
        return json.loads(target.run("load", "rows", target.place, *files, "--json", *options).stdout)["inserted"]

    tea, gift = "tea,100\n", "gift,\n"
    assert inserted(tea + gift + tea, tea + gift + tea) == 3
    assert [inserted(tea + gift + tea), inserted(tea)] == [0, 0]
    for options in [["--dry-run"], []]:
        assert inserted(tea * 3, "", gift * 3 + tea, options=options) == 3
    assert target.rows() == [("gift", None)] * 3 + [("tea", 100)] * 3


def test_a_unique_constraint_makes_equal_rows_one(target):
    target.sql("create table t (code text unique, yen integer)")
    target.rules["key"] = []
    assert [target.load("code,yen\na,1\na,1\n,2\n,2\n")["inserted"] for _ in range(2)] == [3, 0]
    assert target.rows() == [("a", 1), (None, 2), (None, 2)]


def test_no_value_loses_its_time_or_its_digits_unless_the_policy_says_so(target):
    # A column's type, a value that it keeps, and one that it does not.
    cases = {
        "day": ("date", "2024/1/5 0:00", "2024-01-05 23:30"),
        "seen": ("timestamp(0)", "2024-01-05 23:30:01.000", "2024-01-05 23:30:01.4"),
        "stamp": ("timestamptz", "2024-01-05 23:30:01.123456Z", "2024-01-05 23:30:01.1234561Z"),
        "clock": ("time", "23:30:01.5", "23:30:01.0000001"),
        "n": ("integer", "1.200E+03", "2.5"),
        "yen": ("numeric(9, 2)", "1.200E+03", "-0.125"),
        "lat": ("real", "0.1", "16777217"),
        "big": ("double precision", "0.333333333333333333", "9007199254740993"),
        "days": ("date[]", "{2024-01-05}", "{2024-01-05 23:30}"),
        "yens": ("numeric(5, 1)[]", "{1.50}", "{1.55}"),
    }
    if target.is_postgres:
        cases |= {"wide": ("numeric(50, 1)", "1.50", "1.55"), "cash": ("money", "1.50", "1.505")}
    target.sql(f"create table t (id integer, {', '.join(f'{name} {it[0]}' for name, it in cases.items())})")

    def file(at):
        text = f"id,{','.join(cases)}\n{at},{','.join(it[at] for it in cases.values())}\n"
        return text if target.is_postgres else text.translate(str.maketrans("{}", "[]"))

    target.load(file(1))
    flaws = target.flaws(file(2))
    assert [it[1] for it in flaws] == list(cases)
    assert {it[2] for it in flaws} == {DIGITS, "the date has a time of day, which the column would drop"}
    target.rules["may_round"] = list(cases)
    target.load(file(2))
    day = date(2024, 1, 5)
    assert target.sql("select day, n, yen from t order by id") == [(day, 1200, 1200), (day, 3, Decimal("-0.13"))]


def test_what_a_spreadsheet_did_to_a_value_is_named(target):
    target.sql("create table t (id integer, day date, yen numeric(20, 2), rate numeric(9, 3))")
    flaws = target.flaws('id,day,yen,rate\n1,29323,1.23457E+11,"1,234"\n1.2e3,,,"0,5"\n')
    assert [(it[1], it[2].split(",")[0].split(":")[0]) for it in flaws] == [
        ("day", "the value is a number"),
        ("yen", "the value is a spreadsheet's error"),
        ("rate", "the number is ambiguous"),
        ("id", "the value is a spreadsheet's error"),
    ]


def test_what_a_workbook_hides_is_not_loaded(target):
    target.sql("create table t (id integer, yen numeric(9, 3))")
    target.rules["decimal_mark"] = "comma"
    book = module("openpyxl").Workbook()
    now, before = book.active, book.create_sheet("R&D 先月")
    for sheet, rows in [(now, [[1, 1.234], [2, "2,5"], [], [3, 3]]), (before, [[4, 4]])]:
        for row in [["id", "yen"], *rows]:
            sheet.append(row)
    before.sheet_state = "hidden"
    now.row_dimensions[4].hidden = now.row_dimensions[5].hidden = True
    book.save(target.project / "in.xlsx")
    assert target.flaws("in.xlsx") == [(5, None, "the row is hidden, or filtered out")]
    now.row_dimensions[5].hidden = False
    book.save(target.project / "in.xlsx")
    assert target.load("in.xlsx")["problems"][0]["message"] == "in.xlsx (sheet R&D 先月) is left out: it is hidden"
    assert target.rows() == [(1, Decimal("1.234")), (2, Decimal("2.5")), (3, 3)]
    now.delete_rows(1, 5)
    book.save(target.project / "in.xlsx")
    assert "every sheet that has values is hidden" in target.load("in.xlsx", status=1)["problems"][0]["message"]


def test_a_thousand_columns(target):
    names = [f"c{n}" for n in range(999)]
    target.sql(f"create table t (id integer, {', '.join(f'{name} smallint' for name in names)})")
    target.masks = {name: {"bucket": 10} for name in names[::10]}
    rows = [f"id,{','.join(names)}\n1{f',{n}' * 999}\n" for n in [11, 12, 10]]
    assert [target.load(rows[0])["inserted"], target.load(rows[1])["updated"]] == [1, 1]
    assert len(target.flaws(rows[2])) == 100


@contextlib.contextmanager
def cut_at_commit(server, lets_it_through, stays_down):
    """A port that leads to the server, and drops the connection at a bare COMMIT."""
    listener, is_cut = socket.create_server(("127.0.0.1", 0)), threading.Event()

    def carry(client, upstream, has_committed, is_request):
        with contextlib.suppress(OSError):
            while data := (client if is_request else upstream).recv(65536):
                if is_request and data.endswith(b"commit\0"):
                    has_committed.set()
                if has_committed.is_set() and not (is_request and lets_it_through):
                    is_cut.set()
                    break
                (upstream if is_request else client).sendall(data)
        for end in [client, upstream]:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def accept():
        with contextlib.suppress(OSError):
            while client := listener.accept()[0]:
                if is_cut.is_set() and stays_down:
                    client.close()
                    continue
                ends = client, socket.create_connection(("127.0.0.1", server.port)), threading.Event()
                for is_request in [True, False]:
                    threading.Thread(target=carry, args=(*ends, is_request), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
    assert is_cut.is_set()


@pytest.mark.parametrize(
    ("arrives", "stays_down", "loaded"), [(True, False, True), (False, False, False), (True, True, None)]
)
def test_a_lost_answer_to_the_commit_is_asked_for_again(inbox, shop, arrives, stays_down, loaded):
    inbox.rules["purge"] = True
    shop.apply()
    file = inbox.put("mail\nnew@example.jp\n")
    with cut_at_commit(shop.server, arrives, stays_down) as port:
        place = str(inbox.operator).replace(f":{shop.server.port}/", f":{port}/")
        report = inbox.load(place=place, status=0 if loaded else 1)
    assert (report["loaded"], len(inbox.rows()), file.exists()) == (loaded, 2 + arrives, not loaded)
    assert ("it is not known whether" in str(report["problems"])) == (loaded is None)
    assert [it[2] for it in inbox.history()] == [arrives]
