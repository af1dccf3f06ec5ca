"""What `verify` finds in a governed Snowflake database, and what it never passes."""


def test_planted_grants_members_procedures_and_key_readers_are_found(warehouse):
    warehouse.apply()
    warehouse.sql("""create role x_stranger; grant role x_pii to role x_stranger; grant usage on function x_gov.home.bokashi_key() to role x_bi;
        grant insert on table x_prd.raw.orders to role x_dev; revoke select on table x_prd.raw.orders from role x_guest""")
    warehouse.load("""create procedure x_prd.raw.peek() returns varchar language javascript execute as owner as $$return 1$$;
        grant usage on procedure x_prd.raw.peek() to role x_guest""")
    assert warehouse.findings() > {
        ("member", "X_STRANGER", "X_PII"),
        ("key", "X_BI", "X_GOV.HOME.BOKASHI_KEY"),
        ("not_denied", "X_DEV", "RAW.ORDERS"),
        ("lost_access", "X_BI", "RAW.ORDERS"),
        ("function", "X_GUEST", "RAW.PEEK"),
    }
    warehouse.apply()
    assert warehouse.findings("--accept", "RAW.PEEK") == set()


def test_what_cannot_be_checked_is_never_passed(warehouse):
    warehouse.roles["x_lonely"] = {"tier": "weak", "read": ["raw.orders"]}
    warehouse.roles["x_idle"] = {"read": ["raw.orders"], "granted_to": ["x_keeper"]}
    warehouse.apply()
    report = warehouse.json("verify", "prd", status=1)
    assert {(it["subject"], *it["roles"]) for it in report["not_checked"]} == {
        ("role X_LONELY", "X_LONELY"),
        ("RAW.ORDERS", "X_IDLE"),
    }


def test_tables_without_a_key_and_blank_first_rows_are_sampled_alike(warehouse):
    rows = ", ".join(f"({'null' if n < 30 else repr(f'{n * 7 % 50}@example.com')}, {n // 10})" for n in range(50))
    warehouse.load(f"create table x_prd.raw.log (mail varchar, kind int); insert into x_prd.raw.log values {rows}")
    warehouse.columns["raw.log"] = {"mail": "mail", "kind": "clear"}
    warehouse.apply()
    assert warehouse.findings("--strict", "--rows", 5) == set()


def test_a_view_that_could_not_be_read_is_not_passed_over_as_broken(warehouse):
    def time_out(statement):
        if statement.startswith("describe view"):
            raise warehouse.account.error("000630", "Statement reached its statement or warehouse timeout")

    warehouse.apply()
    warehouse.load("create view x_prd.raw.odd as select 'a@example.com' as mail")
    warehouse.server.before = time_out
    assert "RAW.ODD" in warehouse.run("verify", "prd", status=2).stderr


def test_a_raw_role_s_procedure_in_another_database_is_found(warehouse):
    warehouse.apply()
    warehouse.load("""create database x_dev; create schema x_dev.s;
        create procedure x_dev.s.peek() returns varchar language javascript execute as owner as $$return 1$$; grant usage on procedure x_dev.s.peek() to role x_dev""")
    assert warehouse.findings() == {("function", "X_DEV", "X_DEV.S.PEEK")}
