"""The table functions that report on the catalog."""

import json
from collections.abc import Iterator

from . import errors, history, information_schema, masking
from .catalog import POLICIES, Attachment, Code, Column, Relation, Tag, Thing
from .lexer import parse_name, spell
from .results import Result, Row, listing
from .session import Rights, Session
from .template import Hole, translate

APPLY_POLICIES = tuple(f"APPLY {kind}" for kind in POLICIES)
POLICY_COLUMNS = """POLICY_DB, POLICY_SCHEMA, POLICY_NAME, POLICY_KIND, REF_DATABASE_NAME, REF_SCHEMA_NAME,
    REF_ENTITY_NAME, REF_ENTITY_DOMAIN, REF_COLUMN_NAME, REF_ARG_COLUMN_NAMES, TAG_DATABASE, TAG_SCHEMA, TAG_NAME,
    POLICY_STATUS"""
TAG_COLUMNS = """TAG_DATABASE, TAG_SCHEMA, TAG_NAME, TAG_VALUE, APPLY_METHOD, LEVEL, OBJECT_DATABASE, OBJECT_SCHEMA,
    OBJECT_NAME, DOMAIN, COLUMN_NAME"""
OBJECT_COLUMNS = """DATABASE_NAME, SCHEMA_NAME, OBJECT_NAME, REFERENCED_DATABASE_NAME, REFERENCED_SCHEMA_NAME,
    REFERENCED_OBJECT_NAME, REFERENCED_OBJECT_TYPE"""


def named(columns: str, thing: Thing | None) -> dict[str, object]:
    return dict(zip(columns.split(), thing.path, strict=True)) if thing else {}


def invalid(hole: Hole) -> errors.SqlError:
    return errors.compilation("002141", f"Unknown function, view or arguments: {spell(*hole.name)}")


def answer(session: Session, rights: Rights, hole: Hole) -> Result:
    given = dict(hole.constants)
    if found := history.answer(session, rights, hole):
        return found
    if len(given) != len(hole.arguments):
        raise invalid(hole)
    if hole.name == ("GET_OBJECT_REFERENCES",) and set(given) == {"DATABASE_NAME", "SCHEMA_NAME", "OBJECT_NAME"}:
        name = ".".join(given[part] for part in ("DATABASE_NAME", "SCHEMA_NAME", "OBJECT_NAME"))
        return object_references(rights, rights.readable(parse_name(name)))
    if hole.name[-2:-1] != ("INFORMATION_SCHEMA",):
        raise invalid(hole)
    database = rights.container("SCHEMA", hole.name[:-1])
    # Unconfirmed: users report this of INFORMATION_SCHEMA's functions, and the docs are silent.
    if session.caller and hole.kind == "table function":
        message = "Requested information on the current user is not accessible in stored procedure."
        raise errors.SqlError("090234", f"Stored procedure execution error: {message}")
    match hole.kind, hole.name[-1], sorted(given):
        case "table", view, [] if view in information_schema.VIEWS:
            return information_schema.VIEWS[view](rights, database)
        case "table function", "POLICY_REFERENCES", ["POLICY_NAME"] | ["REF_ENTITY_DOMAIN", "REF_ENTITY_NAME"]:
            return policy_references(rights, given)
        # sql-reference/functions/tag_references_all_columns: the domain is TABLE for views too.
        case "table function", "TAG_REFERENCES_ALL_COLUMNS", ["0", "1"] if given["1"].upper() == "TABLE":
            relation = rights.relation(parse_name(given["0"]))
            return listing(TAG_COLUMNS, (row for c in relation.columns for row in tag_rows(relation, "COLUMN", c)))
        # sql-reference/functions/tag_references
        case "table function", "TAG_REFERENCES", ["0", "1"] if given["1"].upper() in ("DATABASE", "SCHEMA", "TABLE"):
            domain, path = given["1"].upper(), parse_name(given["0"])
            thing = rights.relation(path) if domain == "TABLE" else rights.find(domain, path)
            return listing(TAG_COLUMNS, tag_rows(thing, domain))
    raise invalid(hole)


def tag_rows(thing: Thing, domain: str, column: Column | None = None) -> Iterator[Row]:
    for tag, (value, level) in masking.tags_on(thing, column).items():
        yield {
            **named("TAG_DATABASE TAG_SCHEMA TAG_NAME", tag),
            **dict(zip(("OBJECT_DATABASE", "OBJECT_SCHEMA"), thing.path[:-1], strict=False)),
            "OBJECT_NAME": thing.name,
            "TAG_VALUE": value,
            "APPLY_METHOD": "MANUAL" if level == domain else "INHERITED",
            "LEVEL": level,
            "DOMAIN": domain,
            "COLUMN_NAME": column and column.name,
        }


def policy_references(rights: Rights, given: dict[str, str]) -> Result:
    # sql-reference/functions/policy_references
    policy = None
    if "POLICY_NAME" in given:
        name = parse_name(given["POLICY_NAME"])
        policy = rights.lookup(POLICIES[1], name, APPLY_POLICIES[1]) or rights.find(
            POLICIES[0], name, APPLY_POLICIES[0]
        )
        things = list(rights.catalog.walk())
    elif (domain := given["REF_ENTITY_DOMAIN"].upper()) in ("TABLE", "VIEW", "TAG"):
        things = [rights.find(domain, parse_name(given["REF_ENTITY_NAME"]), *APPLY_POLICIES)]
    else:
        raise errors.compilation("002004", f"Unknown domain: {domain}.")
    found: list[tuple[Thing, Attachment]] = []
    for thing in things:
        if isinstance(thing, Relation):
            found += [(thing, attachment) for attachment in masking.attachments(thing)]
        elif isinstance(thing, Tag):
            found += [(thing, Attachment(code, [])) for code in thing.all_policies()]
    shown = [
        policy_row(thing, attachment)
        for thing, attachment in found
        if policy in (None, attachment.policy) and may_list(rights, thing, attachment.policy)
    ]
    if found and not shown and not policy and rights.owns(things[0]) and not rights.may(*APPLY_POLICIES):
        raise errors.denied(things[0].kind, things[0].name)
    return listing(POLICY_COLUMNS, shown)


def may_list(rights: Rights, thing: Thing, policy: Code) -> bool:
    return rights.may(f"APPLY {policy.kind}") or (rights.has(policy, "APPLY") and rights.owns(thing))


def policy_row(thing: Thing, attachment: Attachment) -> Row:
    names = [column.name for column in attachment.columns]
    is_mask = attachment.policy.kind == "MASKING POLICY"
    return {
        **named("POLICY_DB POLICY_SCHEMA POLICY_NAME", attachment.policy),
        **named("REF_DATABASE_NAME REF_SCHEMA_NAME REF_ENTITY_NAME", thing),
        **named("TAG_DATABASE TAG_SCHEMA TAG_NAME", attachment.tag),
        "POLICY_KIND": attachment.policy.kind.replace(" ", "_"),
        "REF_ENTITY_DOMAIN": thing.kind.replace(" ", "_"),
        "REF_COLUMN_NAME": names[0] if is_mask and names else None,
        # The page says NULL for every masking policy. The list's spelling is unconfirmed.
        "REF_ARG_COLUMN_NAMES": None if is_mask else f"[ {json.dumps(names, ensure_ascii=False)[1:-1]} ]",
        "POLICY_STATUS": attachment.status,
    }


def object_references(rights: Rights, view: Relation) -> Result:
    # sql-reference/functions/get_object_references: the whole chain. It fails on a secure view of
    # another owner, and on any function or materialized view.
    if view.kind != "VIEW":
        raise errors.missing("VIEW", str(view))
    chain = [view]
    for link in chain:
        if link.kind == "MATERIALIZED VIEW":
            raise errors.unsupported("GET_OBJECT_REFERENCES on a materialized view")
        if link.kind == "VIEW":
            if "SECURE" in link.traits:
                rights.need(link)
            owner = Rights.of_owner(rights.catalog, link)
            for hole in translate(link.query).holes:
                if hole.kind == "table":
                    source = owner.readable(hole.name)
                    # The same page: it passes over a stream without a word.
                    chain += [] if source in chain or source.kind == "STREAM" else [source]
                elif not hole.name[0].startswith(("CURRENT_", "IS_ROLE_IN_SESSION")) or len(hole.name) > 1:
                    raise errors.unsupported("GET_OBJECT_REFERENCES on a view that calls a function")
    rows = [
        named("DATABASE_NAME SCHEMA_NAME OBJECT_NAME", view)
        | named("REFERENCED_DATABASE_NAME REFERENCED_SCHEMA_NAME REFERENCED_OBJECT_NAME", link)
        | {"REFERENCED_OBJECT_TYPE": link.kind}
        for link in chain[1:]
    ]
    return listing(OBJECT_COLUMNS, rows)
