"""How a load on Snowflake reads the files in its stage."""

import gzip

import pytest
from desk import AFTER, BEFORE, HEADER, NEW, WEEK
from snowflake_account import MAIL
from support import hashed


@pytest.mark.stand_in
def test_headers_titles_and_several_files(desk, warehouse):
    desk.rules |= {"columns": {"メールアドレス": "email", "備考 '$$\\": None}, "encoding": "shift_jis"}
    warehouse.apply()
    first = f'配信停止一覧\r\n\r\nFLAG,備考 \'$$\\,メールアドレス,Business_Date,,\r\nstop,"a,\r\nb\\",{MAIL},令和6年12月1日,,\r\n,,,,,\r\n'
    desk.put(first.encode("shift_jis"), "No.1_it's.csv")
    desk.put(gzip.compress(WEEK.encode()), "No.1_b.csv.gz")
    others = ["No.2_a.csv", "Nox1_a.csv", "old/No.1_a.csv"]
    for name in others:
        desk.put(f"{HEADER}other@example.jp,2024-01-01,go\n", name)
    assert desk.call() == "Loaded No.1_b.csv.gz, No.1_it's.csv. Rows read: 4."
    assert desk.rows() == AFTER and desk.staged() == others


@pytest.mark.stand_in
def test_every_bad_row_is_named_and_nothing_moves(desk, warehouse):
    warehouse.apply()
    bad = {
        "a@example.jp,2024-02-30,go": "column BUSINESS_DATE: it is not a date",
        "b@example.jp,01/02/2024,go": "column BUSINESS_DATE: the date could be day first or month first",
        "c@example.jp,2024-01-01,longer": "column FLAG: it is longer than the column's 4 characters",
        ",2024-01-01,go": "column EMAIL: the value is missing",
        "*****@example.jp,2024-01-01,go": "column EMAIL: it looks masked",
        f"{hashed(MAIL)},2024-01-01,go": "column EMAIL: it looks masked",
        "d@example.jp,2024-01-01": "it has fewer cells",
        "e@example.jp,2024-01-01,go,,,x": "it has a cell that is under no header",
        f"{NEW},2024年12月2日,go": "line 3 of No.1_week.csv has the same key",
    }
    desk.put(WEEK + "\n".join(bad))
    lines = desk.error().splitlines()[1:]
    for number, (line, words) in enumerate(zip(lines, bad.values(), strict=True), 5):
        assert line.startswith(f"No.1_week.csv, line {number}") and words in line
    assert desk.rows() == BEFORE and desk.staged() == ["No.1_week.csv"]
    assert desk.history() == [["refused", "12", None, None, None]]
    for content, words in {
        HEADER + "a@example.jp,never,go\n" * 130: "and 30 more",
        "email,business_date,flga\n": "line 1, column flga: the table has no such column",
        "email,flag\n": "column BUSINESS_DATE: the header lacks this column",
        "email,EMAIL,business_date\n": "an earlier header fills EMAIL too",
        f"{NEW},2024-12-02,stop\n{WEEK}": "line 1: no header names a column",
        f"{NEW},2024-12-02,flag\n": "column 1: the table has no such column",
        f'{WEEK}"{NEW}"x,2024-01-01,go\n': "line 5: it is not CSV",
        f"{WEEK}a,2024-01-01,go{',' * 40}x\n": "cells or more",
    }.items():
        desk.put(content)
        assert words in desk.error()
    assert desk.rows() == BEFORE


@pytest.mark.stand_in
def test_spaces_around_a_key_and_an_export_s_formula_are_dropped(desk, warehouse):
    warehouse.apply()
    desk.put(f'{HEADER} {MAIL}\u3000,2024-12-01,="007"\n"=""{NEW}\t""",="2024-12-02", a \n\u3000,,\n')
    assert desk.call().endswith("Rows read: 2.")
    assert desk.rows() == [[MAIL, "2024-12-01", "007"], [NEW, "2024-12-02", " a "], BEFORE[1]]
    desk.put(WEEK.replace(",", ", "))
    desk.call()
    assert desk.rows() == AFTER


@pytest.mark.stand_in
def test_a_repeated_header_is_no_row(desk, warehouse):
    warehouse.load("create table x_prd.raw.notes (code varchar, note varchar)")
    warehouse.clear["raw.notes"] = ["code", "note"]
    desk.rules |= {"table": "raw.notes", "key": ["code"]}
    warehouse.apply()
    desk.put("code,note\n1,a\nnote,code\nb,2\n")
    assert "line 3: it is a header in another order" in desk.error()
    desk.put('code,note\n1,a\ncode,note\n2,note\n\ufeff"code","note"\ncode,\n')
    assert desk.call().endswith("Rows read: 3.")
    assert desk.rows("code, note", "x_prd.raw.notes") == [["1", "a"], ["2", "note"], ["code", None]]


@pytest.mark.stand_in
def test_cells_that_a_spreadsheet_or_a_mask_has_damaged(desk, warehouse):
    warehouse.load("create table x_prd.raw.notes (code varchar, amount float)")
    warehouse.clear["raw.notes"] = ["code", "amount"]
    desk.rules |= {"table": "raw.notes", "key": []}
    warehouse.apply()
    bad = {
        "#N/A,1": "CODE: it is a spreadsheet's error",
        " #DIV/0!,1": "CODE: it is a spreadsheet's error",
        "1.23457E+11,1": "CODE: it is a spreadsheet's error",
        "a,#NAME?": "AMOUNT: it is a spreadsheet's error",
        "***MASKED***\u3000,1": "CODE: it looks masked",
        '="*****@example.jp",1': "CODE: it looks masked",
    }
    desk.put("code,amount\n" + "\n".join(bad))
    for line, words in zip(desk.error().splitlines()[1:], bad.values(), strict=True):
        assert words in line
    desk.put('code,amount\n#1,1.23457E+11\n="1.2E+10",1\n')
    desk.call()
    assert desk.rows("code, cast(amount as int)", "x_prd.raw.notes") == [["#1", "123457000000"], ["1.2E+10", "1"]]


@pytest.mark.stand_in
def test_a_row_above_the_header_is_neither_purged_nor_quoted(desk, warehouse):
    warehouse.apply()
    for row in ("Jiro,2024-12-02", "Jiro,email", f"{NEW},email,flag"):
        desk.put(f"{row}\n{WEEK}")
        error = desk.error()
        assert "line 1" in error and "Jiro" not in error
        assert desk.rows() == BEFORE and desk.staged() == ["No.1_week.csv"]


@pytest.mark.stand_in
def test_a_pattern_for_gzipped_tsv(desk, warehouse):
    desk.rules["files"] = "@inbox/*.tsv.gz"
    warehouse.apply()
    desk.put(gzip.compress(WEEK.replace(",", "\t").encode()), "week.tsv.gz")
    desk.call()
    assert desk.rows() == AFTER


def test_an_identity_column_is_never_updated(desk, warehouse):
    table = "x_prd.raw.notes"
    warehouse.load(
        f"create table {table} (id int autoincrement, code varchar, note varchar); "
        f"insert into {table} values (1, 'a', 'old')"
    )
    warehouse.clear["raw.notes"] = ["id", "code", "note"]
    desk.rules |= {"table": "raw.notes", "key": ["code"]}
    warehouse.apply()
    desk.put("id,code,note\n7,a,new\n8,b,new\n")
    desk.call()
    assert desk.rows("id, code, note", table) == [["1", "a", "new"], ["8", "b", "new"]]


@pytest.mark.stand_in
def test_totals_mixed_marks_and_rounding(desk, warehouse):
    warehouse.load("create table x_prd.raw.shops (name varchar, yen number(9, 1), day date)")
    warehouse.clear["raw.shops"] = ["name", "yen", "day"]
    desk.rules |= {"table": "raw.shops", "key": []}
    warehouse.apply()
    shops = 'name,yen,day\na,"1,234",29323\nb,"0,5",\nTOTAL,3,\n※税込\n,4,\n'
    desk.put(shops)
    causes = ["could set off decimals", "as a spreadsheet stores a date", "a total or a note", "a note", "the last row"]
    for line, words in zip(desk.error().splitlines()[1:], causes, strict=True):
        assert words in line
    desk.rules |= {"totals": "skip", "may_round": ["yen", "day"]}
    warehouse.apply()
    desk.put("name,yen,day\na,0.25,2024-01-05 23:30\n合計,0.25,\n")
    desk.call()
    assert desk.rows("name, yen, to_varchar(day, 'YYYY-MM-DD')", "x_prd.raw.shops") == [["a", "0.3", "2024-01-05"]]


SPELLINGS = {
    "date": {
        "２０２４／１／５": "2024-01-05",
        "20240105": "2024-01-05",
        "2024年1月5日(金)": "2024-01-05",
        "令和元年5月1日": "2019-05-01",
        "H31.4.30": "2019-04-30",
        "5.1.2024": "2024-01-05",
        "1/25/2024": "2024-01-25",
        "25/1/2024": "2024-01-25",
        "Fri, 5th Jan 2024": "2024-01-05",
        "January 5, 2024": "2024-01-05",
        "2024/1/5 0:00": "2024-01-05",
        "13/13/2024": None,
        "5 Foo 2024": None,
        "##2024#1#5#": None,
        "45296": None,
        "2024-01-05 23:30": None,
    },
    "timestamp_ntz": {
        "2024-01-05T09:08:07.25": "2024-01-05 09:08:07.250",
        "1/25/2024 12:05 AM": "2024-01-25 00:05:00.000",
        "2024年1月5日 13時5分": "2024-01-05 13:05:00.000",
        "2024-01-05 09:00+09": None,
        "2024-01-05 25:00": None,
        "2024-01-05 noon": None,
    },
    "timestamp_tz": {
        "2024-01-05 09:00 JST": "2024-01-05 00:00:00.000",
        "2024-01-05 1:00-0530": "2024-01-05 06:30:00.000",
    },
    "timestamp_ntz(0)": {"2024-01-05 09:08:07.5": None},
    "number(20, 0)": {"1.23457E+11": None},
    "time": {"1:05 pm": "13:05:00", "13:05 pm": None, "1:61": None},
    "number(8, 2)": {
        "¥1,234": "1234.00",
        "１２，３４５円": "12345.00",
        "▲1,234.5": "-1234.50",
        "(12)": "-12.00",
        "1.234,5": "1234.50",
        "1 234": "1234.00",
        "0,5": "0.50",
        "1.500": "1.50",
        "1.005": None,
        "1,23,456": None,
        "1.234.567": None,
        "123.456,78": "123456.78",
        "1234567": None,
        "1.200E+03": "1200.00",
        "1.2345E+01": None,
        "--1": None,
    },
    "float": {"1.5E3": "1500", "9007199254740993": None, "x": None},
    "boolean": {"Yes": "true", "0": "false", "maybe": None},
    "binary": {"\\x0aFF": "0AFF", "0a": None},
    "variant": {"[1]": "[1]", "{": None},
}


@pytest.mark.parametrize("is_staged", [True, False])
def test_dates_and_numbers_as_spreadsheets_write_them(desk, warehouse, is_staged):
    """A staged file is read by the procedure's JavaScript, and a local one by Rust. Both must agree on each case."""
    names = [f"c{at}" for at in range(len(SPELLINGS))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, SPELLINGS, strict=True))
    warehouse.load(f"create table x_prd.raw.kinds (id int, {columns})")
    warehouse.clear["raw.kinds"] = ["id", *names]
    desk.rules |= {"table": "raw.kinds", "key": ["id"], "decimal_mark": "point"}
    warehouse.apply()
    cases = [(at, *case) for at, kind in enumerate(SPELLINGS.values()) for case in kind.items()]

    def load(cases, status):
        cells = [[f'"{text}"' if n == at else "" for n in range(len(names))] for at, text, _ in cases]
        text = "\n".join([",".join(["id", *names]), *(",".join([str(n), *row]) for n, row in enumerate(cells))])
        desk.put(text)
        return desk.json(*[] if is_staged else [desk.file(text)], status=status)["bad_rows"]

    refused = [(cases[it["line"] - 2][1], it["column"].lower()) for it in load(cases, 1)]
    assert refused == [(text, names[at]) for at, text, value in cases if value is None]
    sound = [case for case in cases if case[2]]
    load(sound, 0)
    moment = "'YYYY-MM-DD HH24:MI:SS.FF3'"
    texts = ["c0, 'YYYY-MM-DD'", f"c1, {moment}", f"convert_timezone('UTC', c2), {moment}", "c5, 'HH24:MI:SS'"]
    outputs = ", ".join(f"to_varchar({it})" for it in texts + names[6:])
    assert [it[1] for it in desk.rows(f"id, coalesce({outputs})", "x_prd.raw.kinds")] == [it[2] for it in sound]
