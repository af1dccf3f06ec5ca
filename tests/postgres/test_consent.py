"""`when` as a live mask."""

import pytest
from governed import MAIL
from support import hashed

pytestmark = pytest.mark.every_version


def when(condition, then="keep", otherwise="hash"):
    return {"when": {"if": condition, "then": then, "else": otherwise}}


@pytest.fixture
def consenting(shop):
    shop.owner.rows(f"""alter table raw.customers add consent boolean; update raw.customers set consent = true where id = 1;
        create table raw.leads as select 1 as id, '{MAIL}' as mail""")
    shop.clear["raw.customers"].append("consent")
    shop.columns["raw.leads"] = {"id": "clear", "mail": "mail"}
    shop.tags["mail"]["strong"] = when("consent")
    return shop


def test_a_row_s_consent_decides_its_mask_from_the_next_query(consenting):
    shop, query = consenting, "select array(select mail from raw_masked.customers order by id)"
    shop.tags["birthday"]["strong"] = when("rank like 'g%' and id < 2", {"truncate": "year"}, "nullify")
    shop.apply()
    assert shop.ask("bi", query) == [MAIL, hashed("taro@example.com")]
    assert shop.ask("bi", query.replace("mail", "birthday::text")) == ["1988-01-01", None]
    assert (shop.mail("bi", "raw_masked.leads"), shop.mail("guest")) == (hashed(MAIL), None)
    seen = [it["columns"][0]["sees"]["bi"] for it in shop.json("access", "shop", "--column", "mail")["tables"]]
    assert seen == ["when(consent: keep, else hash)", "hash"]
    assert shop.findings("--strict") == set()
    shop.owner.rows("update raw.customers set consent = false")
    assert shop.mail("bi") == hashed(MAIL)


@pytest.mark.parametrize("mask", [when("consent or id = 2"), "email"])
def test_a_mask_that_shows_more_of_any_row_is_weaker(consenting, mask):
    consenting.apply()
    consenting.tags["mail"]["strong"] = mask
    assert "would weaken" in consenting.refusal()


@pytest.mark.parametrize(
    ("mask", "said"),
    [
        (when("consnet"), "no table with this tag has the column `consnet`"),
        (when("rank"), "does not fit the types of `raw.customers`"),
        (when("rank = current_user"), "conditions do not have"),
        (when("consent", "scramble"), "scramble"),
    ],
)
def test_a_bad_condition_or_branch_is_refused_with_its_line(consenting, mask, said):
    consenting.tags["mail"]["strong"] = mask
    error = consenting.run("plan", "shop", status=2).stderr
    assert said in error and "bokashi.yml:1:" in error


def test_a_table_without_the_condition_s_column_gets_the_stricter_branch(consenting):
    consenting.tags["mail"]["strong"] = when("not consent", "hash", "keep")
    consenting.apply()
    assert consenting.mail("bi", "raw_masked.leads") == hashed(MAIL)


@pytest.mark.parametrize(
    ("query", "seen"),
    [
        ("select c.id, mail, consent from raw.customers c join raw.leads using (mail)", None),
        ("select c.id, c.mail, consent from raw.customers c left join raw.orders o on o.id = 1", MAIL),
        ("with c as (table raw.customers) select id, mail, consent from c", MAIL),
        ("select id, mail from raw.customers", hashed(MAIL)),
        ("select id, mail, true as consent from raw.customers", None),
        ("select l.id, l.mail, c.consent from raw.leads l join raw.customers c using (id)", None),
        ("select a.id, b.mail, a.consent from raw.customers a join raw.customers b on b.id = a.id + 1", None),
        ("with c as (table raw.customers) select a.id, b.mail, a.consent from c a, c b where b.id = 2", None),
        ("select id, (select mail from raw.customers where id = 2) as mail, consent from raw.customers", None),
        ("select id, lead(mail) over (order by id) as mail, consent from raw.customers", None),
        ("select min(id) as id, max(mail) as mail, consent from raw.customers group by consent", None),
    ],
)
def test_a_view_s_consent_counts_only_if_it_is_that_of_the_value_s_own_row(consenting, query, seen):
    consenting.owner.rows(f"create view raw.seen as {query}")
    consenting.apply()
    assert consenting.mail("bi", "raw_masked.seen") == seen
