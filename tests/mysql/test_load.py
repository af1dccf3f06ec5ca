"""A load merges whole files or nothing, and names each bad row without its value."""

import json

from support import hashed

TABLE = """create table t (id int unsigned primary key, mail varchar(40) unique, name varchar(9) character set latin1,
    kind enum('a', 'b'), is_on tinyint(1), at timestamp null, yen decimal(6, 2), f float, seen datetime default current_timestamp,
    constraint positive check (yen >= 0))"""
HEADER = "id,mail,name,kind,is_on,at,yen,f\n"
ROWS = "1,ann@planted.jp,Ann,a,true,2024-01-01 09:00:00,1.50,1.2345678\n2,bo@planted.jp,Bo,b,0,2024-01-01T00:00:00Z,,\n"


def load(project, database, text, *options, status=0):
    (project / "in.csv").write_text(text)
    output = project.run("load", "t", database, "in.csv", "--json", *options, status=status).stdout
    assert "planted" not in output
    return json.loads(output)


def counts(report):
    return [report[it] for it in ["inserted", "updated", "unchanged"]]


def test_a_merge_by_key(project, mysql):
    database = mysql.create(TABLE)
    project.rules({"t.mail": "hash"}, loads={"t": {"table": "t", "key": "id"}})
    assert counts(load(project, database, HEADER + ROWS, "--dry-run")) == [2, 0, 0]
    assert database.values("show tables") == ["t"]
    assert counts(load(project, database, HEADER + ROWS)) == [2, 0, 0]
    assert counts(load(project, database, HEADER + ROWS.replace("Bo", "BO").replace("678", "679"))) == [0, 2, 0]
    assert database.rows("select unix_timestamp(at), is_on, seen > now() - interval 1 hour from t") == [
        (1704067200, 1, 1),
        (1704067200, 0, 1),
    ]
    before = database.dump()["rows of t"]
    for row, line, cause in [
        ("4,,髙橋,,,,,", 3, "latin1"),
        ("4,,,,,1960-01-01 00:00:00,,", 3, "timestamp"),
        ("-4,,,,,,,", 3, "does not fit"),
        ("4,,,c,,,,", 3, "none of"),
        ("4,,,,,,-1,", 3, "positive"),
        ("3,,other,,,,,", 3, "line 2"),
        (f"1,{hashed('ann@planted.jp')},,,,,,", 3, "mask"),
        ("4,ANN@planted.jp,,,,,,", None, "two rows are equal"),
    ]:
        report = load(project, database, f"{HEADER}3,,,,,,,\n{row}\n", status=1)
        assert cause in str(report["problems"]) and [it["line"] for it in report["bad_rows"]] == [line] * bool(line)
        assert database.dump()["rows of t"] == before
    assert database.values("select is_loaded from bokashi_loads order by id") == [1, 1] + [0] * 8


def test_a_new_table_without_a_key_and_a_masked_export(project, mysql):
    database = mysql.create()
    project.rules({"t.id": "permute"}, loads={"t": {"table": f"{database.name}.t", "create": True}})
    rows = "id,note\n" + "".join(f"{n},a\n" for n in [1, 1, 2, 3, 4])
    assert counts(load(project, database, rows)) == [5, 0, 0]
    assert counts(load(project, database, rows + "1,a\n1,A\n")) == [2, 0, 5]
    project.run("copy", database, "out", "--format", "csv")
    assert load(project, database, (project / f"out/{database.name}.t.csv").read_text(), status=1)["bad_rows"]
    assert database.values("select count(*) from t") == [7]
    project.rules(loads={"t": {"table": "t", "operators": ["desk"]}}, roles={"desk": {}})
    assert "`operators`" in str(load(project, database, rows, status=2)["problems"])


def test_scrubbed_text_does_not_replace_its_source(project, mysql):
    database = mysql.create("create table t (id int, body text); insert into t values (1, 'Okonkwo rang'), (2, null)")
    rows, rules = "id,body\n1,Watson rang\n2,new\n", {"table": "t", "key": "id"}
    project.rules({"t.body": "scrub"}, loads={"t": rules})
    assert [(it["line"], it["column"]) for it in load(project, database, rows, status=1)["bad_rows"]] == [(2, "body")]
    project.rules({"t.body": "scrub"}, loads={"t": {**rules, "may_look_masked": ["body"]}})
    assert counts(load(project, database, rows)) == [0, 2, 0]
