"""The operators' page has words, in each language, for all that it can have to say."""

import json
import re

import pytest
from support import ROOT

PAGE = ROOT / "crates/bokashi/src/web/page"
WORDS = {path.stem: json.loads(path.read_text()) for path in (PAGE / "words").glob("*.json")}
# The code whose problems reach the page.
SOURCES = """load/src jobs/src/load jobs/src/live/audit/mod.rs connector/src/load bokashi/src/web/api
    bokashi/src/web/upload.rs files/src/delimited files/src/xlsx.rs postgres/src/load postgres/src/connect/errors.rs
    postgres/src/live/elevation.rs snowflake/src/load snowflake/src/connect/errors.rs snowflake/src/live/elevation.rs"""
# These come only with a reason, or only from `apply`.
NEVER_ALONE = {"ambiguous_value", "value_too_long", "masked_value", "duplicate_key", "doubtful_row", "access_gap"}


def snake(name):
    return re.sub("(?<!^)(?=[A-Z])", "_", name).lower()


def forms(entry):
    if isinstance(entry, str):
        return [entry]
    return [form for part in (entry.values() if isinstance(entry, dict) else entry) for form in forms(part)]


def parameters(entry):
    return set(re.findall(r"\{(\w+)\}", " ".join(forms(entry))))


@pytest.fixture(params=["en", "ja"])
def words(request):
    return WORDS[request.param]


def test_each_reason_has_words_that_use_its_parameters(words):
    body = re.search(r"pub enum Reason \{(.*?)\n\}", (ROOT / "crates/policy/src/reason.rs").read_text(), re.S)[1]
    variants = re.findall(r"^    (\w+)(?: \{(.*?)\})?,$", body, re.M | re.S)
    # The earlier of two rows is shown with the lines.
    wanted = {snake(name): set(re.findall(r"(\w+):", fields)) - {"first"} for name, fields in variants}
    assert {name: parameters(entry) for name, entry in words["reasons"].items()} == wanted


def test_each_code_that_can_reach_the_page_has_words(words):
    places = [ROOT / "crates" / it for it in SOURCES.split()]
    text = "".join(file.read_text() for it in places for file in ([it] if it.suffix else it.rglob("*.rs")))
    assert {snake(it) for it in re.findall(r"\bCode::(\w+)", text)} - NEVER_ALONE - set(words["codes"]) == set()
    assert set(words["codes"]) <= set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/problems.md").read_text(), re.M))
    assert not parameters(list(words["codes"].values()))


def test_the_page_s_own_words_are_all_there(words):
    text = "".join(file.read_text() for file in PAGE.iterdir() if file.is_file())
    assert set(re.findall(r'(?:say\(|data-word=)"(\w+)"', text)) <= set(words["page"])
    assert set(re.findall(r'own\("(\w+)"', text)) <= set(words["own"])
    for section, entries in WORDS["en"].items():
        assert {name: parameters(it) - {"count"} for name, it in words[section].items()} == {
            name: parameters(it) - {"count"} for name, it in entries.items()
        }


def test_the_words_are_an_operator_s(words):
    sentences = [re.sub(r"\{\w+\}", "", it) for it in forms(words)]
    assert [it for it in sentences if re.search(r"`|--\w|[a-z]_[a-z]|bokashi (apply|load)|SQLSTATE", it)] == []
    if words is WORDS["ja"]:
        assert [it for it in sentences if re.search("[a-z] [a-z]", it)] == []
