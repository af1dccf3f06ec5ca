"""`scan` and `init`, on files, PostgreSQL and the Snowflake stand-in."""

import json
import subprocess

import pytest
from manifest import Manifest
from support import BINARY, module

yaml = module("yaml")
MAIL = "hanako@example.jp"


def found(project, *arguments, status=0):
    output = project.run("scan", *arguments, "--json", status=status).stdout
    assert MAIL not in output
    return {f"{it['table']}.{it['column']}": it for it in json.loads(output)["columns"]}


def kinds(columns):
    return {name: it["kind"] for name, it in columns.items() if it["kind"]}


def test_names_count_with_their_table_in_any_spelling(project):
    personal = {
        "name": "name",
        "firstName": "name",
        "ｼﾒｲ_氏名": "name",
        "MAIL_ADDRESS": "email",
        "tel2": "phone",
        "郵便番号": "postal_code",
        "juusho": "address",
        "DateOfBirth": "birth_date",
        "last_login_ip": "ip_address",
        "password_hash": "credential",
        "occupation": "sensitive",
        "building_name": "address",
    }
    harmless = [
        "id",
        "address_id",
        "email_verified_at",
        "is_mobile",
        "company_name",
        "商品名",
        "メール配信フラグ",
        "shipped",
        "action_name",
        "building_permits",
    ]
    (project / "in").mkdir()
    (project / "in/customers.csv").write_text(",".join([*personal, *harmless]) + "\n")
    (project / "in/products.csv").write_text("id,name,名前,note\n")
    (project / "in/visits.csv").write_text("id,note\n")
    expected = {f"customers.{name}": kind for name, kind in personal.items()}
    assert kinds(found(project, "in")) == {**expected, "visits.note": "free_text"}


def test_values_give_away_columns_whose_names_say_nothing(project):
    made = {
        "ja.email": "email",
        "ja.phone": "phone",
        "ja.mobile": "phone",
        "ja.address": "address",
        "en.address": "address",
        "ja.postal_code": "postal_code",
        "ja.name": "name",
        "ja.name_kana": "name",
        "en.name": "name",
        "ja.my_number": "id_number",
        "ja.card_number": "card_number",
        "ja.birth_date": "birth_date",
        "ja.company": None,
        "id": None,
    }
    project.run("fake", "--out", "t.csv", "--columns", ",".join(f"col{n}={kind}" for n, kind in enumerate(made)))
    columns = found(project, "t.csv")
    assert [it["kind"] for it in columns.values()] == list(made.values())
    assert found(project, "t.csv") == columns

    cells = {
        "０９０－１２３４－５６７{}": "phone",
        "192.0.2.{}": "ip_address",
        "$2b$12$abcdefghijklmnopqrstuv{}": "credential",
        f'"{{{{""to"": ""{MAIL}"", ""n"": {{}}}}}}"': "free_text",
        "折り返しは03-1234-567{}まで": "free_text",
        "090.3201.203{}": "phone",
        "https://example.jp/?u=taro{}%40example.jp": "free_text",
        "あ" * 3000 + "{}": "free_text",
        "12345678901{}": None,
        "2024-01-0{}": None,
    }
    rows = [",".join(cell.format(n) for cell in cells) for n in range(1, 10)]
    (project / "u.csv").write_text("\n".join([",".join(f"c{n}" for n in range(len(cells))), *rows]))
    assert [it["kind"] for it in found(project, "u.csv").values()] == list(cells.values())


def test_names_and_addresses_are_found_inside_nested_values(project, postgres):
    database = postgres.create("")
    project.run("fake", "--rows", 30, "--out", database, "--table", "p", "--columns", "n=ja.name,e=en.name")
    database.rows("""create table t as select array[n] as a, jsonb_build_object('name', n) as b, row(1, e)::text as c,
        json_build_object('last_name', md5(n)) as d,
        json_build_object('name', 'Blue Widget', 'price', length(n)) as thing from p""")
    columns = kinds(found(project, database, "--only", "t"))
    assert columns == {"public.t.a": "name", "public.t.b": "name", "public.t.c": "name", "public.t.d": "free_text"}
    (project / "t.tsv").write_text("id\tc\n1\t" + json.dumps({"a": "茨城県つくば市研究学園2-52-28"}))
    assert list(kinds(found(project, "t.tsv"))) == ["t.c"]


def test_a_few_numbers_with_right_check_digits_are_found_among_other_values(project):
    cards = ["4111111111111111", "5555555555554444", "3530111333300000"]
    for others, expected in [("INV-{}", {"t.c": "card_number"}), ("41111111111{:04}1", {})]:
        (project / "t.csv").write_text("\n".join(["c", *cards, *map(others.format, range(40))]))
        assert kinds(found(project, "t.csv")) == expected


def test_values_that_a_spreadsheet_respelt_are_still_found(project):
    project.run("fake", "--rows", 30, "--out", "made.csv", "--columns", "a=ja.card_number,b=ja.birth_date")
    lines = ["c1,c2,c3,c4,c5"]
    for line in (project / "made.csv").read_text().splitlines()[1:]:
        card, (year, month, day) = line.split(",")[0], line.split(",")[1].split("-")
        lines.append(f'{card}.0,{card[0]}.{card[1:]}E+15,"{int(card):,}",{day}/{month}/{year},{month}/{day}/{year}')
    (project / "t.csv").write_text("\n".join(lines))
    assert [it["kind"] for it in found(project, "t.csv").values()] == ["card_number"] * 3 + ["birth_date"] * 2


def test_a_file_whose_rows_cannot_be_read_is_not_called_harmless(project):
    (project / "t.csv").write_text(f"Export\nid,c\n1,{MAIL}\n2,{MAIL}\nTotal: 2\n")
    error = project.run("scan", "t.csv", status=2).stderr
    assert "t.csv" in error and "line 2" in error and MAIL not in error
    assert kinds(found(project, "t.csv", "--header-row", 2)) == {"t.c": "email"}


def test_placeholders_do_not_use_up_the_sample(project, postgres):
    values = ["unknown"] * 500 + [f"x{n}@example.jp" for n in range(100)]
    (project / "t.csv").write_text("\n".join(["c", *values]))
    database = postgres.create(f"create table t as select unnest(array{values}) as c")
    assert [*kinds(found(project, "t.csv")).values(), *kinds(found(project, database)).values()] == ["email"] * 2


@pytest.mark.parametrize(
    "text",
    [
        "顧客一覧,担当 山田\n氏名,病歴\n佐藤花子,喘息\n",
        "担当: 山田 太郎 090-1234-5678,出力日 2024/1/5\nid,氏名\n1,佐藤 花子\n",
        "Mary Smith,Leeds\nJohn Brown,York\n",
        "男,東京都港区芝1-2-3\n女,\n",
        "Zq Xv,Leeds\nKw Yj,York\n",
        "zqxv,leeds\nkwyj,york\n",
    ],
)
def test_a_first_row_that_is_no_header_is_neither_shown_nor_written(project, text):
    (project / "t.csv").write_text(text)
    error = project.run("init", "t.csv", status=2).stderr
    assert "--header-row" in error and text.split(",")[0] not in error
    assert not (project / "bokashi.yml").exists()


def test_a_row_of_groups_above_the_header_is_left_out(project):
    (project / "t.csv").write_text("Details,,,Values\nid,day,届け先,金額\n1,2024-01-05,見本荘,1200\n")
    project.run("init", "t.csv")
    project.run("scan", "t.csv")
    project.run("copy", "t.csv", "out.csv")
    assert (project / "out.csv").read_text().startswith("id,day,届け先,金額\n1,")


def test_scan_takes_a_header_that_the_policy_names(project):
    (project / "t.csv").write_text("c1,c2\n氏名,住所\n")
    project.masks(c1="redact", c2="redact")
    project.run("scan", "t.csv")


LAYOUTS = [
    "version: 1 # mine",
    "version: 1\ntags: # kinds\n  mail: redact # kept\n"
    "columns:\n  t:\n    memo: mail # odd\n# end\nclear:\n  t: [id] # seen\n",
    "version: 1\r\ntags: { mail: redact }\r\ncolumns:\r\n    t: { memo: mail }\r\nclear:\r\n    t:\r\n    - id\r\n",
    "version: 1\ntiers: [low]\ntags:\ncolumns: {}\nclear:\n  t: id\n",
    '{"version": 1, "clear": {"u": ["id"]}}',
]


@pytest.mark.parametrize("before", LAYOUTS, ids=range(len(LAYOUTS)))
def test_write_only_adds(project, before):
    (project / "t.csv").write_text(f'id,memo,email,salary,a*b,${{x}},"q: ""#",no\n1,a,{MAIL},1,1,1,1,1\n')
    path = project / "bokashi.yml"
    path.write_bytes(before.encode())
    project.run("scan", "t.csv", "--write")
    after = path.read_bytes().decode()
    rest = iter(after)
    assert all(character in rest for character in before)
    assert "review: its name suggests incomes" in after
    columns = found(project, "t.csv")
    assert (columns["t.email"]["policy"], columns["t.a*b"]["policy"]) == (
        "mail" if "mail" in before else "email",
        "clear",
    )
    assert "Added 0 rules" in project.run("scan", "t.csv", "--write").stdout
    assert path.read_bytes().decode() == after
    project.run("copy", "t.csv", "out.csv")
    assert MAIL not in (project / "out.csv").read_text()


def test_an_anchor_that_would_spread_a_new_rule_stops_the_write(project):
    (project / "in").mkdir()
    (project / "in/products.csv").write_text("id,name\n1,Kettle\n")
    (project / "in/customers.csv").write_text("id,name\n")
    text = "version: 1\nclear:\n  products: &seen [id]\n  customers: *seen\n"
    (project / "bokashi.yml").write_text(text)
    assert "anchors" in project.run("scan", "in", "--write", status=2).stderr
    assert (project / "bokashi.yml").read_text() == text


def test_a_clear_column_that_looks_personal_fails_scan_and_a_copy(project, postgres):
    database = postgres.create(f"""create table c (x text, y text);
        insert into c (y) select '{MAIL}' from generate_series(1, 5000);
        insert into c (x) values ('{MAIL}')""")
    (project / "c.csv").write_text(f"x,y\n,{MAIL}\n")
    project.policy(clear={"c": ["x", "y"]})
    assert kinds(found(project, database, status=1)) == {"public.c.x": "email", "public.c.y": "email"}
    for source, out in [(database, "out"), ("c.csv", "out.csv")]:
        error = project.run("copy", source, out, status=2).stderr
        assert "c.y` would be copied as it is" in error and MAIL not in error
    project.policy(tags={"public": "keep"}, columns={"c": {"*": "public"}})
    found(project, database)
    assert "only names" in project.run("scan", database.used_by(postgres.role())).stderr


def test_init_fits_masks_to_types_widths_and_keys(project, postgres):
    database = postgres.create("""create type sex as enum ('f', 'm');
        create table users (email varchar(20) primary key, my_number bigint unique, "Name" text, name char(2) not null,
            birthday date not null, gender sex not null, ip inet not null, password text not null, tel int,
            lower_email text generated always as (lower(email)) stored);
        create table "a.b" (who varchar(12) references users, at date) partition by range (at);
        create table rest partition of "a.b" default;
        insert into users values ('h@example.jp', 1, 'Hanako', '花子', '1988-04-12', 'm', '192.0.2.1', 'secret',
            5550100);
        insert into "a.b" values ('h@example.jp', null)""")
    project.run("init", database)
    assert "exists" in project.run("init", status=2).stderr
    policy = yaml.safe_load((project / "bokashi.yml").read_text())
    assert policy["clear"] == {"public.`a.b`": ["at"]}
    project.run("check", database)
    copy = project.copy(database)
    assert copy.values('select count(*) from users join "a.b" on who = email') == [1]
    dump = "\n".join(copy.dump("--data-only"))
    assert not [it for it in ["h@example", "Hanako", "花子", "04-12", "192.0.2.1", "secret", "5550100"] if it in dump]


def test_values_that_cannot_be_judged_are_masked_and_marked_for_review(project, postgres):
    database = postgres.create(f"""create table t (id int, a bytea not null, b bytea[], c point);
        insert into t values (1, '{MAIL}', array['{MAIL}'::bytea], '(35.68,139.76)')""")
    for name in ["csv", "parquet"]:
        project.policy(unclassified="keep")
        project.run("copy", database, name, "--format", name)
        assert [found(project, name)[f"public.t.{column}"]["review"] for column in "ab"] == [True, True]
    (project / "bokashi.yml").unlink()
    project.run("init", database)
    text = (project / "bokashi.yml").read_text()
    assert yaml.safe_load(text)["clear"] == {"public.t": ["id"]} and text.count("review: its values are") == 3
    dump = "\n".join(project.copy(database).dump("--data-only"))
    assert MAIL.encode().hex() not in dump and "35.68" not in dump


def test_init_without_a_place_is_a_valid_start(project):
    project.run("init")
    assert project.run("check").stderr == ""
    (project / "users.csv").write_text(f"id,email\n1,{MAIL}\n")
    project.run("scan", "users.csv", "--write")
    project.run("copy", "users.csv", "out.csv", "--tier", "weak")
    assert (project / "out.csv").read_text() == "id,email\n1,*****@example.jp\n"


def test_on_snowflake_init_starts_from_what_is_attached(warehouse):
    warehouse.load(f"""create table x_prd.raw.t (a varchar, b varchar, c varchar, d varchar);
        insert into x_prd.raw.t values ('x', 'y', 'z', '{MAIL}')""")
    for sql in [
        "create masking policy x_prd.raw.hide as (v varchar) returns varchar -> '?'",
        "alter table x_prd.raw.t modify column a set masking policy x_prd.raw.hide",
        "create tag x_prd.raw.pii",
        "alter table x_prd.raw.t modify column b set tag x_prd.raw.pii = 'yes'",
        "create tag x_prd.raw.cost_centre",
        "alter table x_prd.raw.t modify column c set tag x_prd.raw.cost_centre = '7'",
    ]:
        warehouse.sql(sql, "x_keeper")
    warehouse.run("init", warehouse.url("x_prd"), "--policy", "new.yml")
    policy = yaml.safe_load((warehouse.project / "new.yml").read_text())
    assert policy["columns"]["RAW.T"] == {"A": "hide", "B": "pii", "D": "email"}
    assert policy["columns"]["RAW.CUSTOMERS"] == {
        "NAME": "name",
        "MAIL": "email",
        "BIRTHDAY": "birth_date",
        "RANK": "unknown",
    }


def test_a_policy_that_cannot_be_written_whole_is_not_left(project):
    command = ["sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$0" init', BINARY]
    run = subprocess.run(command, cwd=project.folder, env=project.environment(), capture_output=True, text=True)
    assert run.returncode == 2 and "cannot write" in run.stderr and not (project / "bokashi.yml").exists()


def test_write_leaves_a_models_copy_of_a_personal_column_to_lineage(project, postgres):
    database = postgres.create("""create schema raw; create table raw.users as select 1 as id, 500 as salary;
        create schema mart; create table mart.m as select id, salary as x from raw.users""")
    manifest = Manifest(project)
    manifest.columns, manifest.catalog, manifest.policy = {}, {}, {"dbt": {"project": "p"}}
    manifest.model("m", "select id, salary as x from raw.users")
    manifest.write()
    path = project / "p/target/manifest.json"
    path.write_text(path.read_text().replace('"shop"', f'"{database.name}"'))
    project.run("scan", database, "--write")
    columns = json.loads(project.run("scan", database, "--json").stdout)["columns"]
    assert {it["column"]: it["policy"] for it in columns} == {"id": "clear", "salary": "income", "x": "income"}
