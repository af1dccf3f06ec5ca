"""The functions and the history that an earlier release installed.

fixtures/released/loads.sql is pg_dump's text for the schema `bokashi_loads`, after c0922bc had applied the policy of
`Inbox`, loaded one file and refused another.
"""

import pytest
from governed import MAIL
from support import ROOT

EARLIER = [("kei", ["No.1_a.csv"], True, 1, 0, 0), ("keeper", ["No.1_a.csv"], False, 1, None, None)]


@pytest.fixture
def released(inbox, shop):
    shop.apply()
    shop.owner.rows("drop schema bokashi_loads cascade")
    shop.owner.rows((ROOT / "tests/fixtures/released/loads.sql").read_text())
    inbox.put(f"mail,birthday\n{MAIL},1988-01-01\n")


@pytest.mark.every_version
def test_one_apply_brings_the_checks_and_keeps_the_history(inbox, shop, released):
    assert "run `bokashi apply`" in inbox.error(place=inbox.operator, status=2)
    shop.apply()
    assert inbox.history() == EARLIER
    assert "holds masks of stored values" in inbox.error(place=inbox.operator)
    inbox.put(f"mail,birthday\n{MAIL},1988-04-13\n")
    assert inbox.load(place=inbox.operator)["loaded"]
    assert len(shop.ask("kei", """select bokashi_loads.people('{"action": "history"}')""")) == 4


def test_their_owner_needs_no_apply(inbox, shop, released):
    assert [it[:2] for it in inbox.flaws()] == [(2, "birthday")]
    assert inbox.history()[:2] == EARLIER
    assert "run `bokashi apply`" in inbox.error(place=inbox.operator, status=2)
