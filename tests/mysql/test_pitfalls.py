"""What would go wrong without a word: on a shared server, under a narrow login, or while the source changes."""

import threading

import pytest
from mysql_server import Database, run
from support import hashed, module

MAIL = "hanako@planted.jp"
SHOP = f"""create table users (id int primary key, mail varchar(80)); insert into users values (1, '{MAIL}');
  create table log (note text); create procedure note() insert into log values ('added');
  create trigger added after insert on users for each row call note()"""


def test_a_trigger_lends_nobody_the_rights_of_the_login_that_copied(project, mysql):
    source, copy = mysql.create(SHOP, "shop_1"), Database(mysql, "shop__")
    project.rules({"users.mail": "hash"})
    project.run("copy", source, copy)
    mysql.rows("""create user dev@localhost, etl@localhost; grant all on `shop\\_\\_`.* to dev@localhost;
        grant select, trigger on shop_1.* to etl@localhost; grant all on `%etl`.* to etl@localhost""")
    developer = copy.used_by("dev")
    assert developer.values("insert into users values (2, ''); select note from log") == ["added"]
    # MySQL lets only its like drop a routine of root's.
    copy.rows("drop procedure note")
    developer.rows("create procedure note() sql security invoker insert into log select mail from shop_1.users")
    with pytest.raises(module("pymysql").OperationalError, match="denied"):
        developer.rows("insert into users values (3, '')")
    before = mysql.databases(), mysql.accounts()
    places = source.used_by("etl"), Database(mysql, "of_etl", "etl")
    refusal = project.run("copy", *places, "--only", "*", status=2).stderr
    assert "triggers would run as `etl`" in refusal and (mysql.databases(), mysql.accounts()) == before


def test_what_the_login_cannot_see_is_not_left_out_in_silence(project, mysql):
    source = mysql.create(SHOP, "shop")
    mysql.rows("""create user etl@localhost; grant select on shop.users to etl@localhost;
        grant all on other.* to etl@localhost""")
    project.rules({"users.mail": "hash"})
    said = project.run("copy", source.used_by("etl"), "out.sql", status=2).stderr
    assert all(it in said for it in ["any tables", "any triggers", "any functions", "--only '*'"])
    assert "any triggers" in project.run("copy", source.used_by("etl"), "out.sql", "--only", "*").stderr
    routines = "select on mysql.proc" if mysql.is_mariadb else "show_routine on *.*"
    mysql.rows(f"grant select, trigger on `sh%`.* to etl@localhost; grant {routines} to etl@localhost")
    assert "warning" not in project.run("copy", source.used_by("etl"), "out.sql", "--replace").stderr
    assert {"added", "note", "log"} < set(mysql.restore((project / "out.sql").read_bytes()).dump())


def test_a_copy_that_is_killed_before_its_triggers_does_not_pass_for_whole(project, mysql):
    source, other = mysql.create(SHOP), mysql.create("create table other (mail text)")
    project.rules({"*.mail": "hash"})
    copy = project.copy(source)
    whole, databases = copy.dump(), mysql.databases()
    copy.rows("drop trigger added")

    def waiting(statement):
        query = (
            f"select id from information_schema.processlist where state like 'Waiting%lock' and info like '{statement}'"
        )
        while not (found := mysql.rows(query)):
            assert process.poll() is None
        return found[0][0]

    # One reader holds the RENAME up, so that another gets the new table before its trigger can be created.
    with copy.connect() as first, copy.connect() as second:
        run(first, "begin; select * from users")
        process = project.start("copy", source, copy, "--replace")
        waiting("rename table%users%")
        thread = threading.Thread(target=run, args=(second, "begin; select * from users"))
        thread.start()
        waiting("select%")
        run(first, "commit")
        thread.join()
        connection = waiting("create%trigger%")
        process.kill()
        process.communicate()
        mysql.rows(f"kill {connection}")
        while mysql.rows(f"select 1 from information_schema.processlist where id = {connection}"):
            pass
    assert set(copy.dump()) ^ set(whole) == {"added", "bokashi_copy_incomplete", "rows of bokashi_copy_incomplete"}
    for arguments in [
        ["verify", copy, "--source", source],
        ["copy", copy, "out.sql"],
        ["copy", other, copy, "--replace"],
    ]:
        assert "cut short" in project.run(*arguments, status=2).stderr
    project.run("copy", source, copy, "--replace")
    assert (copy.dump(), mysql.databases()) == (whole, databases)


def test_a_join_that_ignores_case_needs_no_foreign_key(project, mysql):
    source = mysql.create("""create table a (k varchar(60) primary key); insert into a values ('ann@x.jp'), ('Bo@x.jp');
        create table b (n int, k varchar(60)); insert into b values (1, 'Bo@x.jp'), (2, 'cy@x.jp'), (3, 'CY@x.jp')""")
    project.rules({"*.k": "hash"})
    assert project.copy(source).values("select k from a join b using (k)") == [hashed("Bo@x.jp")]
    source.rows("insert into b values (4, 'Ann@x.jp')")
    for mask in ["hash", {"fake": "en.email"}]:
        project.rules({"*.k": mask})
        assert "no longer join" in project.refusal(source)
    project.rules({"*.k": {"hash": {"fold": True}}})
    assert project.copy(source).values("select n from a join b using (k) order by n") == [1, 4]
    subset = {"subset": {"a": "k = 'ann@x.jp'"}}
    project.rules({"*.k": {"hash": {"fold": True}}}, references={"b.k": "a.k"}, copy=subset)
    assert 4 in project.copy(source).values("select n from b")


def test_a_dump_is_whole_and_can_be_restored(project, mysql):
    source = mysql.create(f"""create table t (mail varchar(60), `a\nb` varchar(40) character set latin1, unique (mail(1)));
        insert into t values {",".join(f"('{it}{MAIL}', 'Priya')" for it in "abcdefghijklmnopq")};
        create view v as select 1""")
    for rules, cause in [({"t.mail": "hash"}, "key `mail`"), ({"t.a*": {"fake": "ja.name"}}, "latin1")]:
        project.rules({"t.mail": "nullify", **rules})
        assert cause in project.run("copy", source, "out.sql", status=2).stderr
        assert not (project / "out.sql").exists()
    project.rules({"t.mail": "nullify"})
    project.run("copy", source, "out.sql")
    assert "17 rows" in project.run("verify", "out.sql", "--source", source).stdout
    dump = (project / "out.sql").read_text()
    for end in [0, dump.index("NULL,'Priya'"), dump.index("DELIMITER"), len(dump) - 3]:
        (project / "cut.sql").write_text(dump[:end])
        assert "cut off" in project.run("verify", "cut.sql", "--source", source, status=2).stderr


@pytest.mark.slow
def test_the_source_is_never_taken_for_a_copy_s_own_database(project, mysql):
    source = mysql.create("create table t (n int) engine = MyISAM; insert into t values (1)", "bokashi_old_dev")
    project.rules()
    assert "is the source" in project.run("copy", source, Database(mysql, "dev"), status=2).stderr
    assert source.values("select n from t") == [1]


@pytest.mark.slow
def test_names_cannot_change_places_during_a_copy(project, mysql):
    tables = [f"t{n}" for n in range(30)]
    create = "create table {0} (a varchar(40), b varchar(40)); insert into {0} values ('Okonkwo', 'east');"
    source = mysql.create("".join(map(create.format, tables)) + "do 1")
    project.rules({"*.a": "hash"})
    with source.connect() as connection:
        process = project.start("copy", source, "out.sql")
        # By now the copy has read the first table's columns.
        is_reading = "select 1 from information_schema.processlist where info like 'show create table%'"
        while process.poll() is None and not run(connection, is_reading):
            pass
        swap = "alter table t9 rename column a to b, rename column b to a"
        migration = threading.Thread(target=run, args=(connection, swap))
        migration.start()
        assert process.communicate() and process.returncode == 0
        migration.join()
    assert "Okonkwo" not in (project / "out.sql").read_text()
