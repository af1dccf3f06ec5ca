"""sqlfluff's word on SQL that no real engine runs in the tests."""

import functools
import hashlib
import re
import sys

from support import cache_folder, module

# The rounds of `permute` nest deeply, and the parser recurses.
sys.setrecursionlimit(50_000)


@functools.cache
def linter(dialect):
    sqlfluff = module("sqlfluff.core")
    settings = {"dialect": dialect, "templater": "raw", "max_parse_depth": 0, "max_parse_nodes": 0}
    return sqlfluff.Linter(config=sqlfluff.FluffConfig(overrides=settings))


def syntax_errors(dialect, sql):
    return [violation.desc() for violation in linter(dialect).parse_string(sql).violations]


# sqlfluff 4.5 lacks these statements, so nothing checks their syntax but the stand-in.
UNCHECKED = re.compile(
    r"alter tag \S+ (un)?set (masking|row access) policy |drop masking policy |(grant|revoke) apply on tag "
    r"|comment on role "
    r'|show grants on (function|procedure|stage) |use secondary roles "|show (imported keys|tags|user procedures) in '
    r"|show (inherited grants|row access policies|dynamic tables) in |show user procedures like "
    r"|revoke inherited |grant role \S+ to user \S+ until "
)
# It lacks these parts too, but can check the rest of their statements.
UNCHECKED_PARTS = {
    r"\sexempt_other_policies = true$": "",
    r"\(\?\)": "('bound')",
    r" as \(\) returns boolean": " as (v date) returns boolean",
    "IPADDRESS": "VARCHAR",
    "on event table": "on table",
}
NAMES_AND_TEXTS = re.compile(r"""(?s)\$\$.*\$\$|'(?:[^'\\]|\\.)*'|"[^"]*"|\d+""")


def unparsed_snowflake(statements):
    """Those that it refuses. Statements that differ only in their names and texts are parsed once."""
    refused, parsed = [], cache_folder("parsed")
    shapes = {NAMES_AND_TEXTS.sub("?", it): it for it in dict.fromkeys(statements)}
    for shape, statement in shapes.items():
        record = parsed / hashlib.sha256(shape.encode()).hexdigest()
        # The dialects' own test gives it `permute`, which takes it longest.
        if not record.exists() and "permute:" not in statement and not UNCHECKED.match(statement):
            for part, substitute in UNCHECKED_PARTS.items():
                statement = re.sub(part, substitute, statement)
            if syntax_errors("snowflake", statement + ";\n"):
                refused.append(statement[:300])
            else:
                record.touch()
    return refused
