"""Masks by team: `sees`, and `!` in table patterns."""

import re

import pytest
from governed import DENIED, MAIL
from support import hashed

pytestmark = pytest.mark.every_version
NAME, HIDDEN = "見本 花子", "***MASKED***"


@pytest.fixture
def teams(shop):
    shop.owner.rows(f"""create role anna login; create role ben login;
        create table raw.payroll (id int, mail text) partition by list (id); create table raw.bonus (id int)
        partition by list (id); create table raw.bonus_1 partition of raw.bonus default;
        create table raw.payroll_1 partition of raw.payroll default; insert into raw.payroll values (1, '{MAIL}')""")
    shop.columns.update({"raw.payroll": {"id": "clear", "mail": "mail"}, "raw.bonus": {"id": "clear"}})
    shop.roles.clear()
    shop.roles.update(
        support={"tier": "strong", "sees": {"mail": "raw"}, "read": ["raw.*", "!raw.payroll", "!raw.bonus"]},
        marketing={"tier": "strong", "sees": {"name": "raw"}, "read": ["raw.*"], "members": ["anna"]},
    )
    shop.roles["support"]["members"] = ["anna", "ben"]
    return shop


def person(shop, role):
    return shop.ask(role, "select array[name, mail] from raw_masked.customers where id = 1")


def test_each_team_reads_its_own_tag_and_someone_in_both_reads_both(teams):
    assert "ben: no access -> strong (mail: raw) in raw.customers  [gains]" in teams.run("plan", "shop").stdout
    teams.apply()
    seen = [person(teams, it) for it in ["support", "marketing", "anna"]]
    assert seen == [[HIDDEN, MAIL], [NAME, hashed(MAIL)], [NAME, MAIL]]
    # `sees` holds only on what its own role reads.
    assert [teams.mail(it, "raw_masked.payroll") for it in ["ben", "anna"]] == [DENIED, hashed(MAIL)]
    assert teams.ask("ben", "select count(*) from raw.bonus_1") == teams.mail("ben", "raw.customers") == DENIED
    text = teams.run("access", "shop", "--column", "raw.customers.mail").stdout
    assert re.search(r"anna +raw +\w+ +raw \(support sees mail\)", text)
    assert re.search(r"support +raw", teams.run("access", "--column", "raw.customers.mail").stdout)
    assert teams.findings("--strict") == set()

    (carrier,) = [it for it in teams.role_names() if "_sees_" in it and person(teams, it) == DENIED][:1]
    teams.owner.rows(f"grant {carrier} to support, marketing")
    assert "raw_value" in {kind for kind, _, _ in teams.findings()}


def test_a_tag_is_taken_from_a_team_even_when_apply_stops(teams):
    teams.apply()
    del teams.roles["support"]["sees"]
    assert "ben: strong (mail: raw) -> strong in raw.customers\n" in teams.run("plan", "shop").stdout
    teams.owner.rows("alter table raw.customers add note text")
    teams.run("apply", "shop", "--yes", status=2)
    assert person(teams, "ben") == [HIDDEN, hashed(MAIL)]


def test_a_new_tag_with_the_same_masks_widens_if_a_team_sees_it(teams):
    teams.tags["fax"] = teams.tags["mail"]
    teams.columns["raw.customers"]["mail"] = "fax"
    teams.apply()
    teams.columns["raw.customers"]["mail"] = "mail"
    assert "would weaken or remove the masks of `raw_masked.customers.mail`" in teams.refusal()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"sees": {"mial": "raw"}}, "did you mean `mail`"),
        ({"tier": "raw", "sees": {"mail": "strong"}}, "`sees` cannot hide `mail`"),
        ({"read": ["raw.*", "!raw.payrol"]}, "did you mean `raw.payroll`"),
        ({"read": ["raw.orders", "!raw.payroll"]}, "takes nothing from the other patterns"),
        ({"inherits": ["marketing"]}, "leaves out `raw.payroll`, yet reads it through `marketing`"),
    ],
)
def test_what_would_not_hold_is_refused_with_its_line(teams, change, said):
    teams.roles["support"].update(change)
    error = teams.run("plan", "shop", status=2).stderr
    assert said in error and "bokashi.yml:1:" in error
