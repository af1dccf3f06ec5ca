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


# Snowflake has these forms and sqlfluff 4.5 lacks them, so each is parsed as its nearest relative.
GAPS = {
    r" exempt_other_policies = true$": "",
    r"^(alter tag \S+ set masking policy) \S+ force$": r"\1 p",
    r"^drop masking policy": "drop table",
    r"^(grant|revoke) apply on tag ": r"\1 apply on masking policy ",
    r"^comment on role (\S+) is": r"alter role \1 set comment =",
    r"^show grants on (?:function|procedure) (\S+)\(\w*\)": r"show grants on table \1",
    r"^show grants on stage ": "show grants on table ",
    r'^use secondary roles ".*': "use secondary roles all",
    r"\(\?\)": "('bound')",
    r"^show (?:imported keys|tags|user procedures) in": "show tables in",
}
NAMES_AND_TEXTS = re.compile(r"""(?s)\$\$.*\$\$|'(?:[^'\\]|\\.)*'|"[^"]*"|\d+""")


def unparsed_snowflake(statements):
    """Those that it refuses. Statements that differ only in their names and texts are parsed once."""
    refused, parsed = [], cache_folder("parsed")
    shapes = {NAMES_AND_TEXTS.sub("?", it): it for it in dict.fromkeys(statements)}
    for shape, statement in shapes.items():
        record = parsed / hashlib.sha256(shape.encode()).hexdigest()
        # The dialects' own test gives it `permute`, which takes it longest.
        if not record.exists() and "permute:" not in statement:
            for gap, relative in GAPS.items():
                statement = re.sub(gap, relative, statement)
            if syntax_errors("snowflake", statement + ";\n"):
                refused.append(statement[:300])
            else:
                record.touch()
    return refused
