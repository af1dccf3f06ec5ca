"""The JSON Schema and `check` agree on what a policy looks like."""

import json
import re

import pytest
from support import ROOT, module

jsonschema, yaml = module("jsonschema"), module("yaml")
SCHEMA = json.loads((ROOT / "schema/bokashi.schema.json").read_text())
DOCUMENTED = re.findall(
    r"```yaml\n(version: 1\n.*?)```",
    "".join(page.read_text() for page in sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md")])),
    re.S,
)
MASKS = [
    "scramble",
    "scrub",
    "{scrub: {model: ./ner}}",
    "{scramble: {first: 1, last: 2}}",
    "{template: 'u{hash:8}'}",
    "{when: {if: b, then: keep, else: hash}}",
]
VALID = [
    *(path.read_text() for path in ROOT.glob("examples/*/bokashi.yml")),
    *DOCUMENTED,
    *(f"version: 1\ntags: {{a: {{default: {mask}}}}}" for mask in MASKS),
]
INVALID = [
    "colums: {}",
    "tiers: [raw]",
    "tiers: []",
    "unclassified: maybe",
    "tags: {clear: hash}",
    "tags: {a: hsah}",
    "tags: {a: {weak: truncate}}",
    "tags: {a: {weak: {hash: {length: 33}}}}",
    "tags: {a: {weak: {partial: {frist: 1}}}}",
    "tags: {a: {weak: {shift: {by: id}}}}",
    "tags: {a: {weak: {bucket: 0}}}",
    "tags: {a: {weak: {sql: {oracle: val}}}}",
    "tags: {a: {weak: template}}",
    "tags: {a: {weak: {scramble: {first: -1}}}}",
    "tags: {a: {weak: {when: {if: b, then: keep}}}}",
    "references: {a.b: {when: c}}",
    "copies: {a: {from: x, to: y, own_key: maybe}}",
    "copy: {min_group: 1}",
    "roles: {a: {reads: [t]}}",
    "targets: {a: {holds: weak}}",
    "loads: {a: {files: x.csv}}",
    "loads: {a: {table: t, as: admin}}",
    "copies: {a: {from: x}}",
]


def accepts(project, text):
    (project / "bokashi.yml").write_text(text)
    by_schema = jsonschema.Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(text))
    result = project.run("check", status=None)
    # A page's policy comes without its dbt project.
    return by_schema, result.returncode == 0 or (result.returncode == 2 and "manifest" in result.stderr)


def test_the_binary_prints_a_valid_schema(project):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert json.loads(project.run("schema").stdout) == SCHEMA
    assert DOCUMENTED


@pytest.mark.parametrize("text", VALID, ids=range(len(VALID)))
def test_both_accept(project, text):
    assert accepts(project, text) == (True, True)


@pytest.mark.parametrize("text", INVALID)
def test_both_refuse(project, text):
    assert accepts(project, f"version: 1\n{text}") == (False, False)


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("zzzzzzzz: 1", "properties"),
        ("roles: {a: {zzzzzzzz: 1}}", "properties/roles/additionalProperties/properties"),
        ("loads: {a: {zzzzzzzz: 1}}", "properties/loads/additionalProperties/properties"),
        ("copies: {a: {zzzzzzzz: 1}}", "properties/copies/additionalProperties/properties"),
        ("copy: {zzzzzzzz: 1}", "properties/copy/properties"),
    ],
)
def test_both_know_the_same_keys(project, text, path):
    (project / "bokashi.yml").write_text(f"version: 1\n{text}")
    [problem] = json.loads(project.run("check", "--json", status=1).stdout)["problems"]
    keys = SCHEMA
    for step in path.split("/"):
        keys = keys[step]
    assert set(re.findall(r"`(\w+)`", problem["help"])) == set(keys)
