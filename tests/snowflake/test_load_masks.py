"""A load on Snowflake never puts the masks of stored values in their place."""

import pytest
from desk import CALL
from snowflake_account import DENIED

TABLE = "x_prd.raw.contacts"
HIDDEN = "the files hold masks of stored values"
OUTPUTS = "id, phone, to_varchar(born, 'YYYY-MM-DD'), to_varchar(seen, 'YYYY-MM-DD')"
HEADER = "id,phone,born,seen\n"


@pytest.fixture
def contacts(desk, warehouse):
    rows = ", ".join(f"({n}, '090-{n}', '198{n}-02-03', '2024-02-0{n}')" for n in [1, 2, 3])
    warehouse.load(
        f"create table {TABLE} (id int, phone varchar, born date, seen date); insert into {TABLE} values {rows}"
    )
    warehouse.tags |= {"phone": {"default": "nullify"}, "seen": {"default": {"shift": {"days": 30}}}}
    warehouse.columns["raw.contacts"] = {"phone": "phone", "born": "birthday", "seen": "seen"}
    warehouse.clear["raw.contacts"] = ["id"]
    desk.rules |= {"table": "raw.contacts", "key": ["id"]}

    def export(role):
        rows = warehouse.sql(f"select {OUTPUTS} from {TABLE} order by id", role)
        return HEADER + "".join(",".join(cell or "" for cell in row.values()) + "\n" for row in rows)

    return export


@pytest.mark.stand_in
def test_an_export_is_refused_and_only_tier_raw_is_told_where(desk, warehouse, contacts):
    warehouse.apply()
    before, export = contacts("x_pii"), contacts("x_dev") + "4,080,2000-02-03,\n"
    desk.put(export)
    assert HIDDEN in desk.error() and desk.staged() == ["No.1_week.csv"]
    assert desk.history("outcome") == [["refused"]]
    assert desk.json("--dry-run", role="x_ops")["ok"]
    places = [(line, column) for line in [2, 3, 4] for column in ["BORN", "PHONE", "SEEN"]]
    for arguments in [["--dry-run"], [desk.file(export), "--allow-bind-history"]]:
        assert [(it["line"], it["column"].upper()) for it in desk.json(*arguments, status=1)["bad_rows"]] == places
    report = desk.json("week.csv", "--allow-bind-history", role="x_ops", status=1)
    assert report["bad_rows"] == [] and HIDDEN in report["problems"][0]["message"]
    assert contacts("x_pii") == before

    desk.put(HEADER + "".join(f"{n},,{1970 + n}-01-01,\n" for n in range(4, 29)))
    assert desk.call().endswith("Rows read: 25.")
    desk.rules["may_look_masked"] = ["phone"]
    warehouse.apply()
    desk.put("id,phone\n1,\n")
    desk.call()
    assert contacts("x_pii").splitlines()[1] == "1,,1981-02-03,2024-02-01"


@pytest.mark.stand_in
@pytest.mark.parametrize("key", [["id", "seen"], []])
def test_a_masked_key_adds_no_duplicates(desk, warehouse, contacts, key):
    desk.rules["key"] = key
    warehouse.apply()
    desk.put(contacts("x_bi"))
    assert HIDDEN in desk.error()
    desk.put(contacts("x_pii") + "4,,2000-01-01,2024-02-04\n")
    assert desk.call().endswith("Rows read: 4.")


@pytest.mark.stand_in
def test_a_caller_s_load_finds_keyed_masks_without_the_key(desk, warehouse, contacts):
    warehouse.roles["x_access"] = {"tier": "raw", "write": ["raw.contacts"], "members": ["x_hanako", "x_keeper"]}
    warehouse.roles["x_access"]["warehouses"] = warehouse.roles["x_guest"]["warehouses"]
    desk.rules |= {"as": "caller", "secondary_role": "x_access"}
    hanako = desk.session()
    assert warehouse.plan() == [] and warehouse.findings() == set()
    desk.put(f"id,seen\n1,{contacts('x_bi').splitlines()[1].split(',')[3]}\n")
    with pytest.raises(warehouse.account.error, match="line 2, column SEEN: it is what a mask shows"):
        hanako(CALL)
    desk.put("id,seen\n1,2020-01-01\n")
    assert "Updated: 1." in hanako(CALL)
    assert warehouse.ask("x_access", "select k from x_gov.home_private.key") == DENIED
    del warehouse.policy["loads"]
    warehouse.apply()
    assert not warehouse.sql("show user procedures in schema x_gov.home")


@pytest.mark.stand_in
def test_a_procedure_that_is_behind_the_policy_loads_nothing(desk, warehouse, contacts):
    warehouse.apply()
    desk.put(contacts("x_pii"))
    warehouse.tags["phone"] = {"default": {"constant": "none"}}
    assert "does not have the masks of `PHONE`" in desk.run(status=2).stderr


@pytest.mark.stand_in
def test_a_call_that_fails_after_its_commit_claims_nothing(desk, warehouse, contacts, monkeypatch):
    warehouse.apply()
    desk.put("id\n4\n")
    execute = desk.server.execute

    def time_out(session, statement):
        result = execute(session, statement)
        if statement.startswith("call") and "isDry" in statement:
            raise warehouse.account.error("000630", "Statement reached its statement or warehouse timeout")
        return result

    monkeypatch.setattr(desk.server, "execute", time_out)
    result = desk.run(status=1)
    assert result.stdout == "The rows may have been loaded.\n" and "look at the history" in result.stderr
    assert desk.history("outcome") == [["loaded"]]


@pytest.mark.stand_in
def test_scrubbed_text_does_not_replace_its_source(desk, warehouse, contacts):
    warehouse.policy["tiers"] = ["text", "weak", "strong"]
    warehouse.tags["phone"] = {"text": "scrub", "weak": "redact", "strong": "redact"}
    warehouse.apply()
    desk.put("id,phone\n1,Watson rang\n")
    assert HIDDEN in desk.error()
    desk.put("id,phone\n1,090-1\n4,Watson rang\n")
    assert desk.call().endswith("Rows read: 2.")
