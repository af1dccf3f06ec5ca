"""Random roles over three tables, and what they come to, worked out apart from the product."""

from fnmatch import fnmatch

from support import hashed

MAIL = "hanako@example.jp"
TABLES = ["raw.customers", "raw.leads", "hr.staff"]
PATTERNS = [*TABLES, "raw.*", "hr.*", "*.*s"]
# Most revealing first.
TIERS = ["raw", "weak", "strong", None]
WORDS = ["raw", "email", "hash", "NULL"]
VALUES = [MAIL, "*****@example.jp", hashed(MAIL), None]


def draw_roles(draw, names, externals, holders, key="members"):
    roles = {}
    for name in draw.sample([*names, *externals], k=draw.randint(3, len(names) + len(externals))):
        tier = draw.choice(TIERS)
        roles[name] = {
            "read": draw.sample(PATTERNS, k=draw.choice([0, 1, 1, 1, 2])),
            "inherits": draw.sample(list(roles), k=min(len(roles), draw.choice([0, 0, 1, 2]))),
            **({"tier": tier} if tier else {}),
            **({"external": True} if name in externals else {key: draw.sample(holders, k=draw.randint(0, 3))}),
        }
    return roles


def with_ancestors(roles, names):
    return {*names}.union(*(with_ancestors(roles, roles[name]["inherits"]) for name in names))


def expected(roles, held, table):
    """The position in TIERS of what the held roles see together, or None if they cannot read the table."""

    def patterns(name):
        return [pattern for it in with_ancestors(roles, [name]) for pattern in roles[it]["read"]]

    def reads(name):
        return any(fnmatch(table, pattern) for pattern in patterns(name))

    held = with_ancestors(roles, held)
    tiers = [TIERS.index(roles[name].get("tier")) for name in held if reads(name) or not patterns(name)]
    return min(tiers) if any(map(reads, held)) else None


def said(report, holder, table):
    """Likewise, by the JSON of `access`."""
    (found,) = [it for it in report["tables"] if it["table"].lower() == table]
    (column,) = [it for it in found["columns"] if it["column"].lower() == "mail"]
    word = found["logins"].get(holder, {}).get("sees", {}).get(column["column"]) or column["sees"].get(holder)
    return word and WORDS.index(word)
