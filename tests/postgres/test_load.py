"""`load` merges wholly or not at all, and tells an operator nothing of the rows that are there."""

import hashlib
import json
import random
import time

import pytest
from governed import DENIED, MAIL
from inbox import HEADER
from support import module

WEEK = (
    f"{HEADER}{MAIL},見本 花子,1988-04-12,platinum\ntaro@example.com,例示 太郎,1975/11/30,silver\nnew@example.jp,新,,\n"
)


@pytest.mark.every_version
def test_a_load_merges_once_and_keeps_masks_and_grants(inbox, shop):
    shop.apply()
    path, structure = inbox.put(WEEK), shop.admin.dump("--schema-only")
    everything = shop.admin.dump()
    assert inbox.counts("--dry-run") == [3, 1, 1, 1]
    assert shop.admin.dump() == everything

    printed = shop.run("load", "people", "shop").stdout
    assert printed == "inbox/No.1_a.csv\nLoaded 3 rows into raw.customers: 1 inserted, 1 updated, 1 unchanged.\n"
    assert inbox.rows()[::2] == [(MAIL, "見本 花子", "1988-04-12", "platinum"), ("new@example.jp", "新", None, None)]
    versions = inbox.rows("select xmin::text from raw.customers")
    assert inbox.counts() == [3, 0, 0, 3]
    assert inbox.rows("select xmin::text from raw.customers") == versions

    assert shop.admin.dump("--schema-only") == structure
    assert (shop.plan(), shop.findings("--strict"), shop.mail("dev")) == ([], set(), "*****@example.jp")
    assert inbox.history() == [("keeper", [path.name], True, 3, 1, 1), ("keeper", [path.name], True, 3, 0, 0)]
    digests = inbox.rows("select distinct digests from bokashi_loads.history")
    assert digests == [([hashlib.sha256(path.read_bytes()).hexdigest()],)]


@pytest.mark.every_version
def test_an_operator_loads_without_reading_or_learning_what_is_there(inbox, shop):
    inbox.put(WEEK)
    assert "run `bokashi apply`" in inbox.error(place=inbox.operator, status=2)
    shop.apply()
    assert inbox.counts("--dry-run", place=inbox.operator) == [3, None, None, None]
    assert inbox.counts(place=inbox.operator) == [3, None, None, None]
    assert inbox.history() == [("kei", ["No.1_a.csv"], True, 3, 1, 1)]
    for table in ["raw.customers", "raw_masked.customers", "bokashi_loads.history", "bokashi.key"]:
        assert shop.ask("kei", f"select count(*) from {table}") == DENIED
    (entry,) = shop.ask("kei", """select bokashi_loads.people('{"action": "history"}')""")
    assert entry["counts"] is None
    assert "may not run" in inbox.error(place=shop.admin.used_by("alice"), status=2)
    assert "new@example.jp" not in shop.server.log()

    inbox.rules["operators"] = ["ops", "pii_dev"]
    shop.apply()
    assert inbox.counts(place=shop.admin.used_by("alice")) == [3, 0, 0, 3]
    inbox.rules["operators"] = []
    del shop.roles["ops"]
    shop.apply()
    assert "ops" not in shop.role_names()
    del shop.policy["loads"]
    assert "drop the function of the load people" in shop.plan()
    shop.apply()
    assert len(inbox.history()) == 2


@pytest.mark.every_version
def test_a_server_s_error_shows_no_row_that_was_there(inbox, shop):
    shop.owner.rows("""alter table raw.customers add constraint senior check (rank <> 'none' or birthday < '1950-01-01');
        create function raw.tell() returns trigger language plpgsql as $$ begin raise notice '%', old;
            if new.rank = 'loud' then raise exception '%', old; end if; return new; end $$;
        create trigger tell before update on raw.customers for each row execute function raw.tell()""")
    shop.apply()
    logged = len(shop.server.log())
    for rank, cause, place in [
        ("none", "rule `senior`", "shop"),
        ("loud", "P0001", "shop"),
        ("a", "only some", inbox.operator),
    ]:
        inbox.put(f"mail,rank\nnew@example.jp,x\n{MAIL},{rank}\n")
        error = inbox.error(place=place)
        assert cause in error
        assert "花子" not in error + shop.server.log()[logged:]
    assert [it[2] for it in inbox.history()] == [False] * 3


@pytest.mark.every_version
def test_the_function_runs_nothing_of_its_caller_s(inbox, shop):
    shop.apply()
    request = json.dumps({"action": "merge", "columns": ["mail"], "mode": "commit"})
    with inbox.operator.connect() as connection:
        connection.execute("create temporary view bokashi_rows as select 1::bigint as place, current_user::text as c1")
        assert connection.execute("select bokashi_loads.people(%s)", [request]).fetchone() == ({"refused": "42P01"},)
    assert len(inbox.rows()) == 2


def test_drift_in_a_load_is_found_and_mended(inbox, shop):
    shop.apply()
    function = "function bokashi_loads.people(jsonb)"
    shop.owner.rows(f"grant execute on {function} to bi; grant usage on schema bokashi_loads to bi")
    assert ("function", "bi", "bokashi_loads.people") in shop.findings()
    shop.owner.rows(f"alter {function} reset search_path; grant select on bokashi_loads.history to ops")
    assert len(shop.plan()) == 4
    shop.apply()
    assert shop.findings() == set()
    inbox.rules["key"] = ["name"]
    inbox.put(WEEK)
    assert "run `bokashi apply`" in inbox.error(status=2)


def test_every_bad_row_is_named_and_nothing_is_loaded_or_purged(inbox):
    inbox.shop.owner.rows("create type raw.size as enum ('S', 'M')")
    inbox.table("id int, code varchar(3), day date not null, size raw.size, yen int check (yen >= 0)", purge=True)
    lines = ['1,"a\nb",2024-01-01,S,1', "x,abcd,,XL,9999999999", "", "2,a", "1,b,2024-01-01,S,1", "3,a,1/2/2024,,"]
    inbox.put("\n".join(["id,code,day,size,yen", *lines, "4,a,2024-01-01,M,-1", ",a,2024-01-01,,"]))
    assert inbox.flaws() == [
        (4, "id", "the value is not a valid integer"),
        (4, "code", "the value is longer than 3 characters"),
        (4, "day", "the value is missing"),
        (4, "size", "the value is none of `S`, `M`"),
        (4, "yen", "the value does not fit the type integer"),
        (6, None, "the row has 2 cells and the header has 5"),
        (7, None, "line 2 has the same key and other values"),
        (8, "day", "the date is ambiguous: day or month could come first"),
        (9, "yen", "the row breaks the table's rule `t_yen_check`"),
        (10, "id", "the value is missing"),
    ]
    assert inbox.history() == [("keeper", ["No.1_a.csv"], False, 7, None, None)]

    good = "".join(f"{n},2024-01-01\n" for n in range(150_000))
    inbox.put(f"id,day\n{good}7,2024-01-02\n" + "x,2024-01-01\n" * 500)
    report = inbox.refusal()
    assert [it["line"] for it in report["bad_rows"]] == list(range(150_002, 150_102))
    assert report["bad_rows"][0]["cause"].startswith("line 9 has")
    assert "only the first 100" in report["problems"][-1]["message"]


@pytest.mark.every_version
def test_rows_that_clash_on_a_unique_index_are_named_before_any_is_written(inbox):
    inbox.table(
        "id int, code text unique, mail text, a int, b int, is_gone bool, check (a < b)", columns={"コード": "code"}
    )
    inbox.shop.owner.rows(
        "create unique index on raw.t (lower(mail)); create unique index on raw.t (a, b) include (id) where not is_gone"
    )
    header = "id,コード,mail,a,b,is_gone\n"
    sound = "1,x,m,1,2,false\n1,x,m,1,2,false\n2,,,1,2,true\n3,,,1,,false\n4,,,1,,false\n"
    inbox.put(f"{header}{sound}5,x,,,,\n6,,M,,,\n7,,,1,2,false\n8,,,2,1,\n")
    assert [(line, column, cause.split(", which")[0]) for line, column, cause in inbox.flaws()] == [
        (7, "コード", "line 2 has the same `コード`"),
        (8, "mail", "line 2 has the same `mail`"),
        (9, None, "line 2 has the same `a`, `b`"),
        (10, None, "the row breaks the table's rule `t_check` on `a`, `b`"),
    ]
    inbox.put(header + sound)
    assert inbox.counts() == [5, 4, 0, 1]


@pytest.mark.every_version
def test_types_that_only_the_server_reads(inbox):
    inbox.shop.admin.rows("create extension citext; create domain raw.even as int check (value % 2 = 0)")
    inbox.table("id citext, ip inet, tags text[], doc json, n raw.even, twice int generated always as (n * 2) stored")
    inbox.put("id,ip,tags,doc,n\nA,nowhere,{a},{},2\nB,::1,{a,{},3\n")
    assert [it[:2] for it in inbox.flaws()] == [(2, "ip"), (3, "tags"), (3, "n")]
    inbox.put('id,ip,tags,doc,n,twice\nAb,::1,"{a,b}","{""a"": 1}",2,0\n')
    assert inbox.counts() == [1, 1, 0, 0]
    inbox.put('id,ip,tags,doc,n\naB,::1,"{a,b}","{""a"":1}",2\n')
    assert inbox.counts() == [1, 0, 0, 1]
    inbox.put("id,n\nx,2\nX,4\n")
    assert inbox.flaws() == [(3, None, "line 2 has the same key and other values")]


@pytest.mark.parametrize("role", ["dev", "bi"])
def test_a_file_exported_through_the_masks_is_refused(inbox, shop, role):
    shop.apply()
    for column in ["mail", "name"]:
        value = shop.ask(role, f"select {column} from raw_masked.customers where id = 1")
        cells = {"mail": "a@example.jp", "name": "a", column: value}
        inbox.put(f"mail,name\nb@example.jp,b\n{cells['mail']},{cells['name']}\n")
        assert inbox.flaws(place=inbox.operator) == [(3, column, "the value is a masked one")]


def test_other_tools_digests_and_a_recorded_copy_are_refused(inbox, shop):
    inbox.put(f"mail,rank\n{hashlib.sha256(b'x').hexdigest()},***MASKED***\n")
    assert [it[1] for it in inbox.flaws()] == ["mail", "rank"]

    inbox.put(WEEK, "raw.customers.csv")
    shop.clear["raw.customers"] = ["rank"]
    shop.run("copy", "inbox/raw.customers.csv", "masked.csv")
    assert "masked" in inbox.error("masked.csv")


def test_a_masked_copy_takes_no_load_and_no_load_s_objects(inbox, shop):
    shop.apply()
    inbox.put(WEEK)
    dev = shop.project.copy(shop.admin)
    assert dev.values("select count(*) from pg_namespace where nspname = 'bokashi_loads'") == [0]
    assert "is a copy at tier `strong`" in inbox.error(place=dev, status=2)
    shop.policy["targets"]["dev"] = {"url": str(dev), "holds": "strong"}
    assert "holds tier `strong`" in inbox.error(place="dev", status=2)


def test_without_a_key_only_new_rows_are_added(inbox):
    inbox.table("n serial, a text, b numeric, c json", key=[])
    inbox.put('a,b,c\nx,1.0,\nx,1.00,\n,2,{}\n"",2,{}\n')
    assert inbox.counts() == [4, 4, 0, 0]
    assert inbox.counts() == [4, 0, 0, 4]
    assert inbox.rows("select n, a from raw.t order by n") == [(1, "x"), (2, "x"), (3, None), (4, "")]


def test_new_rows_keep_the_file_s_order(inbox):
    inbox.table("n serial, id int, note text")
    ids = random.Random(7).sample(range(8000), 8000)
    for given in [ids[::2], ids]:
        inbox.put("id,note\n" + "".join(f"{it},{'x' * (it % 900)}\n" for it in given))
        inbox.load()
    assert [it for (it,) in inbox.rows("select id from raw.t order by n")] == ids[::2] + ids[1::2]


@pytest.mark.parametrize(
    ("kind", "one", "same"), [("money", "1", "1.00"), ("numeric", "1.0", "1"), ("int[]", "{1}", "{ 1}")]
)
def test_a_key_repeats_however_it_is_spelt(inbox, kind, one, same):
    inbox.table(f"id {kind}, day int, n int", key=["id", "day"])
    inbox.put(f"id,day,n\n{one},1,1\n{one},2,1\n{same},1,2\n")
    assert inbox.flaws() == [(4, None, "line 2 has the same key and other values")]


def test_purge_takes_only_matching_files_and_only_after_the_commit(inbox, shop):
    inbox.rules["purge"] = True
    assert "no file matches `inbox/No.1_*`" in inbox.error()
    files = [
        inbox.put(f"mail\n{n}@example.jp\n", name) for n, name in enumerate(["No.1_a.csv", "NO.1_B.CSV", "No.2_a.csv"])
    ]
    inbox.load("--dry-run")
    assert [it["purged"] for it in inbox.load(files[2])["files"]] == [False]
    assert all(it.exists() for it in files)
    assert inbox.counts() == [2, 2, 0, 0]
    assert [it.exists() for it in files] == [False, False, True]


def test_a_file_that_holds_more_than_was_loaded_is_not_purged(inbox):
    inbox.rules["purge"] = True
    book = module("openpyxl").Workbook()
    for sheet, rows in [(book.active, [["mail"], ["a@example.jp"]]), (book.create_sheet(), [["メール"], ["b"]])]:
        for row in rows:
            sheet.append(row)
    book.save(inbox.folder / "No.1_a.xlsx")
    assert [it["purged"] for it in inbox.load()["files"]] == [False]
    book.active.append(["=A2"])
    book.save(inbox.folder / "No.1_a.xlsx")
    assert "a formula has no saved value" in inbox.error()
    files = [
        inbox.put(f"{above}\nmail,name,rank\nc@example.jp,c,c\n", f"No.1_{n}.csv")
        for n, above in enumerate(["x,,y", "List"])
    ]
    assert [it["purged"] for it in inbox.load(*files)["files"]] == [False, True]


def test_what_spreadsheets_do_to_values_is_undone_or_refused(inbox):
    inbox.table("id int generated always as identity, code text, tel text", key=["code"])
    inbox.put("code,tel\na,#N/A\nb,1.23457E+11\n")
    assert [it[:2] for it in inbox.flaws()] == [(2, "tel"), (3, "tel")]
    inbox.put('id,code,tel\n1,a,="007"\nid,code,tel\n1, a\u3000,007\n')
    assert inbox.counts() == [2, 1, 0, 1]
    inbox.put("code\nb\n")
    inbox.load()
    assert inbox.rows("select * from raw.t order by id") == [(1, "a", "007"), (2, "b", None)]


def test_no_row_is_loaded_under_a_tag_that_is_not_applied_yet(inbox, shop):
    shop.apply()
    inbox.put(WEEK)
    assert inbox.load()["problems"] == []
    shop.columns["raw.customers"]["rank"], shop.clear["raw.customers"] = "name", ["id"]
    assert "does not have the masks of `rank`" in inbox.error()


def waiting(shop, count):
    deadline = time.monotonic() + 60
    while shop.admin.values("select count(distinct pid) from pg_locks where not granted") != [count]:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_loads_at_once_end_as_if_in_turn_and_a_file_that_changed_is_kept(inbox, shop):
    inbox.table("id int, n int", purge=True)
    shop.apply()
    files = [inbox.put("id,n\n" + "".join(f"{row},{n}\n" for row in range(500)), f"No.1_{n}.csv") for n in range(3)]
    with shop.admin.connect() as holder, holder.transaction():
        holder.execute("lock table raw.t in share mode")
        loads = [shop.project.start("load", "people", "shop", file, "--json") for file in files]
        waiting(shop, 3)
        files[0].write_text("id,n\n1000,1\n")
    reports = [json.loads(load.communicate()[0]) for load in loads]
    assert sorted((it["inserted"], it["updated"]) for it in reports) == [(0, 500), (0, 500), (500, 0)]
    assert inbox.rows("select count(*), count(distinct n) from raw.t") == [(500, 1)]
    assert [it.exists() for it in files] == [True, False, False]


def test_a_killed_load_leaves_nothing(inbox, shop):
    inbox.table("id int", purge=True)
    shop.apply()
    inbox.put("id\n1\n")
    with shop.admin.connect() as holder, holder.transaction():
        holder.execute("lock table bokashi_loads.history")
        load = shop.project.start("load", "people", "shop")
        waiting(shop, 1)
        load.kill()
        load.communicate()
    assert inbox.counts() == [1, 1, 0, 0]


def test_create_makes_a_classified_table_that_is_closed_until_apply(inbox, shop):
    shop.owner.rows("alter default privileges grant select on tables to alice")
    inbox.rules.update(table="raw.Leads", create=True, columns={"メール": "mail"})
    shop.columns["raw.leads"] = {"mail": "mail", "tel": "name"}
    inbox.put(
        'メール,Tel,zip,n,yen,day,at,ok,card,none\na@example.jp,9012345678,0600001,-1,"1,200.5",R6.1.2,2024/1/2 3:04,TRUE,4111111111111111,\n'
    )
    assert "no rule covers `zip`" in inbox.error()
    shop.clear["raw.leads"] = ["zip", "n", "yen", "day", "at", "ok", "card", "none"]
    assert inbox.refusal("--dry-run", status=0)["created"]
    assert inbox.counts() == [1, 1, 0, 0]
    types = "select format_type(atttypid, -1) from pg_attribute where attrelid = 'raw.leads'::regclass and attnum > 0 order by attnum"
    assert ", ".join(shop.admin.values(types)) == (
        "text, text, text, bigint, numeric, date, timestamp without time zone, boolean, text, text"
    )
    assert not shop.admin.values("select has_table_privilege('alice', 'raw.leads', 'select')")[0]
    shop.owner.rows("alter default privileges revoke select on tables from alice")
    shop.apply()
    assert shop.ask("dev", "select mail || zip from raw_masked.leads") == "*****@example.jp0600001"
    assert inbox.counts(place=inbox.operator) == [1, None, None, None]


def test_a_file_as_people_save_it_gives_the_clean_file_s_rows(inbox):
    columns = {"番号": "id", "日付": "business_date", "金額": "yen", "備考": None}
    inbox.table("id int, business_date date, yen numeric(9, 1), name text", columns=columns)
    inbox.put("id,business_date,yen,name\n1,2024-02-01,1200.5,髙橋\n")
    assert inbox.counts() == [1, 1, 0, 0]
    for text, rules in [
        ('\ufeffNAME,Yen,Business Date,ID\r\n髙橋,"1,200.50",2024/2/1,1\r\n,,,\r\n\r\n', {}),
        ("週次一覧\n\n番号\t日付\t金額\tname\t備考\n１\t令和6年2月1日\t1200.5円\t髙橋\tx\n", {"encoding": "cp932"}),
        ("id;business_date;yen;name\n1;01/02/2024;1.200,5;髙橋\n", {"date_format": "DD/MM/YYYY"}),
        ("id,business_date,yen,name\n1,2/1/24 0:00,$1200.5,髙橋\n", {"date_format": "%m/%d/%y"}),
    ]:
        inbox.rules.update({"encoding": "utf-8", **rules})
        inbox.put(text.encode(inbox.rules["encoding"]))
        assert inbox.counts() == [1, 0, 0, 1], text

    day, book = module("datetime").date(2024, 2, 1), module("openpyxl").Workbook()
    for row in [["番号", "日付", "金額", "name"], [1, day, 1200.5, "髙橋"]]:
        book.active.append(row)
    book.create_sheet("notes").append(["Read me"])
    book.save(inbox.folder / "a.xlsx")
    table = module("pyarrow").table({"id": [1], "business_date": [day], "yen": [1200.5], "name": ["髙橋"]})
    module("pyarrow.parquet").write_table(table, inbox.folder / "a.parquet")
    assert inbox.counts("inbox/a.xlsx", "inbox/a.parquet") == [2, 0, 0, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mail,name,rnak\na,b,c\n", "no column `rnak`; did you mean `rank`?"),
        ("name,rank\nb,c\n", "the header lacks `mail`"),
        ("mail,Rank,r_ank\na,b,c\n", "two headers stand for the column `rank`"),
        ("花子,gold\n太郎,silver\n", "the header does not fit the table"),
        ("mail,name\na,髙橋\n".encode("cp932"), "line 2: these bytes are not text"),
        ('mail,name\na,"b\n', "line 2: a quote opens here"),
        ("mail,name\na,b\0\n", "NUL"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(inbox, text, message):
    inbox.put(text)
    error = inbox.error()
    assert message in error
    assert "花子" not in error


def test_a_time_without_a_zone_is_the_database_s(inbox, shop):
    inbox.table("id int, at timestamptz")
    shop.admin.rows(f"alter database {shop.admin.name} set timezone = 'Asia/Tokyo'")
    inbox.put("id,at\n1,2024/1/2 9:00\n2,2024-01-02T00:00:00Z\n")
    inbox.load()
    assert inbox.rows("select distinct (at at time zone 'UTC')::text from raw.t") == [("2024-01-02 00:00:00",)]


def test_random_files_leave_what_a_dictionary_would(inbox):
    name = 'a"%s; $1'
    inbox.table('id int, "{}" text'.format(name.replace('"', '""')))
    draw, expected = random.Random(7), {}
    texts = [None, "", "\\N", "\\.", "a\tb", "a\r\nb", "'; --", '"', "髙"]
    quoted = {text: "" if text is None else '"{}"'.format(text.replace('"', '""')) for text in [*texts, name]}
    for _ in range(10):
        rows = {key: draw.choice(texts) for key in draw.sample(range(30), 12)}
        lines = [f"{key},{quoted[text]}\n" for key, text in rows.items()]
        inbox.put("".join([f"id,{quoted[name]}\n", *lines, *lines[:3]]))
        new = len(rows.keys() - expected.keys())
        changed = sum(expected.get(key, text) != text for key, text in rows.items())
        assert inbox.counts("--dry-run") == inbox.counts() == [15, new, changed, 15 - new - changed]
        expected.update(rows)
        assert dict(inbox.rows("select * from raw.t")) == expected
