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


# Each table's rows for `draw_teams`: id, region, rep, consent.
ROWS = [(1, "east", "anna", True), (2, "west", "carol", False), (3, None, "anna", None)]
CONDITIONS = {
    "all": lambda row, reader: True,
    "region = 'east'": lambda row, reader: row[1] == "east",
    "not region in ('east')": lambda row, reader: row[1] == "west",
    "rep = current_user or id > 2": lambda row, reader: row[2] == reader or row[0] > 2,
    "id in (select id from acl.given where login = current_user)": lambda row, reader: (row[0], reader) == (2, "anna"),
}


def draw_teams(draw, roles):
    """Adds `sees` and `rows`. A role that inherits gets no `rows`, since its parents' would defeat most."""
    for role in roles.values():
        tiers = TIERS[: TIERS.index(role.get("tier"))]
        role["sees"] = {tag: draw.choice(tiers) for tag in ["mail", "phone"] if tiers and draw.random() < 0.4}
        if role["read"] and not role["inherits"]:
            role["rows"] = {
                it: draw.choice(list(CONDITIONS)) for it in draw.sample(["raw.*", *TABLES], k=draw.randint(0, 3))
            }
    return roles


def expected_rows(roles, held, table, reader):
    """The ids that the held roles read together."""
    readers = [roles[it] for it in with_ancestors(roles, held) if any(fnmatch(table, it) for it in roles[it]["read"])]
    entries = [role.get("rows", {}) for role in readers]
    conditions = [it.get(table) or it.get(table.split(".")[0] + ".*", "all") for it in entries]
    return [row[0] for row in ROWS if any(CONDITIONS[it](row, reader) for it in conditions)]


def expected_of_tag(roles, held, table, tag):
    """As `expected`, for the columns with the tag."""
    return expected(
        {name: it | {"tier": it["sees"].get(tag, it.get("tier"))} for name, it in roles.items()}, held, table
    )
