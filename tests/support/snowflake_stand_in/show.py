"""SHOW and DESCRIBE. Each follows sql-reference/sql/show-<objects> or desc-<object>."""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import errors
from .catalog import POLICIES, RELATIONS, Code, Grant, Relation, Thing, User
from .grants import read_object
from .lexer import Reader, spell
from .results import Result, Row, listing
from .session import MANAGE, Rights, Session

MOST_ROWS = 10_000
CREATED = "created_on:TIMESTAMP_LTZ"
COMMON = f"{CREATED}, name, database_name, schema_name, owner, comment, owner_role_type"
FLAGS = ("is_external", "is_event", "is_hybrid", "is_iceberg", "is_dynamic")
ROUTINE = f"{CREATED}, name, schema_name, catalog_name, is_builtin, arguments, description, is_secure"
GRANTS = f"{CREATED}, privilege, granted_on, name, granted_to, grantee_name, grant_option, granted_by"
INHERITANCE = "is_inherited, inherited_from, inherited_from_database, inherited_from_schema"
KEYS = f"""{CREATED}, pk_database_name, pk_schema_name, pk_table_name, pk_column_name, fk_database_name,
    fk_schema_name, fk_table_name, fk_column_name, key_sequence:NUMBER, update_rule, delete_rule, fk_name, pk_name"""


def yes(flag: object) -> str:
    return "Y" if flag else "N"


def true(flag: object) -> str:
    return "true" if flag else "false"


def common(thing: Thing) -> dict[str, object]:
    return {
        **dict(zip(("database_name", "schema_name"), thing.path[:-1], strict=False)),
        "created_on": thing.created,
        "name": thing.name,
        "kind": thing.kind.replace(" ", "_"),
        "owner": thing.owner.name if thing.owner else "",
        "owner_role_type": thing.owner.kind.replace(" ", "_") if thing.owner else "",
        "comment": thing.comment or "",
    }


def table_row(rights: Rights, thing: Thing) -> Row:
    rows = thing.to(Relation).rows
    kind = next(iter(thing.traits & {"TRANSIENT", "TEMPORARY"}), "TABLE")
    flags = {flag: yes(flag.removeprefix("is_").upper() in thing.traits) for flag in FLAGS}
    return {"kind": kind, "rows": rows, "bytes": rows * 512, "retention_time": "1", **flags}


def view_row(rights: Rights, thing: Thing) -> Row:
    view, is_secure = thing.to(Relation), "SECURE" in thing.traits
    source = view.sources[0].path if view.sources else ()
    return {
        # user-guide/views-secure: only its owner reads a secure view's text.
        "text": "" if is_secure and not rights.owns(view) else view.text,
        "is_secure": true(is_secure),
        "is_materialized": true(view.kind != "VIEW"),
        **dict(zip(("source_database_name", "source_schema_name", "source_table_name"), source, strict=False)),
    }


def object_row(rights: Rights, thing: Thing) -> Row:
    return {"kind": "TABLE" if thing.kind == "TABLE" else "VIEW", **dict.fromkeys(FLAGS, "N")}


def routine_row(rights: Rights, thing: Thing) -> Row:
    code = thing.to(Code)
    return {
        "catalog_name": code.path[0],
        "is_builtin": "N",
        "arguments": f"{code.name}{code.signature} RETURN {code.returns.base}",
        "description": code.comment or f"user-defined {code.kind.lower()}",
        "is_secure": yes("SECURE" in code.traits),
        "is_memoizable": yes("MEMOIZABLE" in code.traits),
    }


def user_row(rights: Rights, thing: Thing) -> Row:
    user = thing.to(User)
    if not (rights.owns(user) or rights.may(MANAGE)):
        return dict.fromkeys(("created_on", "owner", "comment"))
    return {"login_name": user.name.upper(), "disabled": "false", "default_role": user.default_role}


def container_row(rights: Rights, thing: Thing) -> Row:
    return {"options": ", ".join(sorted(thing.traits))}


def policy_row(rights: Rights, thing: Thing) -> Row:
    return {"options": '{"EXEMPT_OTHER_POLICIES": "TRUE"}' if "EXEMPT" in thing.traits else ""}


@dataclass
class Listed:
    kinds: tuple[str, ...]
    columns: str
    row: Callable[[Rights, Thing], Row] = lambda rights, thing: {}
    # "FROM" takes LIMIT and FROM, "LIMIT" takes only that, and "" neither.
    paging: str = "FROM"
    # A privilege on the account that shows them all.
    revealed_by: str = MANAGE
    trait: str | None = None


LISTED = {
    "DATABASES": Listed(("DATABASE",), f"{CREATED}, name, owner, comment, options", container_row),
    "SCHEMAS": Listed(("SCHEMA",), f"{CREATED}, name, database_name, owner, comment, options", container_row),
    "TERSE SCHEMAS": Listed(("SCHEMA",), f"{CREATED}, name, kind, database_name"),
    "OBJECTS": Listed(RELATIONS, f"{COMMON}, kind, {', '.join(FLAGS)}", object_row),
    "TABLES": Listed(
        ("TABLE",), f"{COMMON}, kind, rows:NUMBER, bytes:NUMBER, retention_time, {', '.join(FLAGS)}", table_row
    ),
    "DYNAMIC TABLES": Listed(
        ("TABLE",), f"{COMMON}, text", lambda rights, thing: {"text": thing.to(Relation).text}, trait="DYNAMIC"
    ),
    "VIEWS": Listed(("VIEW", "MATERIALIZED VIEW"), f"{COMMON}, kind, text, is_secure, is_materialized", view_row),
    "MATERIALIZED VIEWS": Listed(
        ("MATERIALIZED VIEW",),
        f"{COMMON}, text, is_secure, source_database_name, source_schema_name, source_table_name",
        view_row,
        paging="",
    ),
    "STREAMS": Listed(("STREAM",), COMMON),
    "ROLES": Listed(("ROLE",), f"{CREATED}, name, owner, comment"),
    "USERS": Listed(("USER",), f"{CREATED}, name, login_name, disabled, default_role, owner, comment", user_row),
    "WAREHOUSES": Listed(("WAREHOUSE",), f"{CREATED}, name, owner, comment", paging=""),
    # These three pages mention LIMIT only in their notes, and FROM nowhere.
    "MASKING POLICIES": Listed(POLICIES[:1], f"{COMMON}, kind, options", policy_row, "LIMIT", "APPLY MASKING POLICY"),
    "ROW ACCESS POLICIES": Listed(POLICIES[1:], f"{COMMON}, kind", policy_row, "LIMIT", "APPLY ROW ACCESS POLICY"),
    "TAGS": Listed(("TAG",), f"{COMMON}, allowed_values", paging="LIMIT", revealed_by="APPLY TAG"),
    "STAGES": Listed(("STAGE",), f"{COMMON}, type", lambda rights, thing: {"type": "INTERNAL"}, paging=""),
    "USER FUNCTIONS": Listed(("FUNCTION",), f"{ROUTINE}, is_memoizable", routine_row, paging=""),
    "USER PROCEDURES": Listed(("PROCEDURE",), ROUTINE, routine_row, paging=""),
}


def show(session: Session, reader: Reader, limit: int) -> Result:
    rights = session.rights()
    if reader.take("PARAMETERS LIKE"):
        name = reader.string().upper()
        reader.expect("IN ACCOUNT")
        found = [{"key": key, "value": value} for key, value in session.catalog.parameters.items() if key == name]
        return listing("key, value, default, level, description, type", found)
    what = reader.expect(
        *LISTED, "GRANTS ON", "GRANTS TO", "GRANTS OF", "FUTURE GRANTS", "INHERITED GRANTS", "IMPORTED KEYS"
    )
    if what in LISTED:
        result = objects(session, reader, LISTED[what], limit)
    elif what == "IMPORTED KEYS":
        result = listing(KEYS, imported_keys(rights, read_place(rights, reader)))
    elif what == "FUTURE GRANTS":
        result = future_grants(read_place(rights, reader))
    elif what == "INHERITED GRANTS":
        result = inherited_grants(read_place(rights, reader))
    else:
        result = grants(rights, what[-2:], read_object(rights, reader))
    reader.end()
    # The order of columns changes between releases, so a client has to go by their names.
    order = list(range(len(result.names)))
    random.Random(what).shuffle(order)
    rows = [[row[n] for n in order] for row in result.rows]
    return Result([result.names[n] for n in order], [result.types[n] for n in order], rows)


def read_place(rights: Rights, reader: Reader) -> Thing:
    kind = reader.expect("IN ACCOUNT", "IN DATABASE", "IN SCHEMA", "IN")[3:]
    if kind:
        return rights.catalog if kind == "ACCOUNT" else rights.find(kind, reader.name(), MANAGE)
    # dbt-snowflake lists objects so, and takes this error to mean that the schema is missing.
    if schema := rights.lookup("SCHEMA", reader.name(), MANAGE):
        return schema
    raise errors.compilation("002043", "Object does not exist, or operation cannot be performed.")


def objects(session: Session, reader: Reader, listed: Listed, limit: int) -> Result:
    rights, kind = session.rights(), listed.kinds[0]
    session.catalog.need_enterprise(kind)
    pattern = reader.string() if reader.take("LIKE") else "%"
    like = re.compile(re.escape(pattern).replace("%", ".*").replace("_", "."), re.IGNORECASE | re.DOTALL)
    is_global = kind in ("DATABASE", "ROLE", "USER", "WAREHOUSE")
    place = session.catalog if is_global else read_place(rights, reader)
    temporary = [thing for thing in session.temporaries.values() if place in thing.lineage()]
    # Anyone sees every user's name, and the tags of a schema that they can use.
    sees_all = (
        kind == "USER" or rights.may(MANAGE, listed.revealed_by) or (kind == "TAG" and rights.has(place, "USAGE"))
    )
    things = [
        thing
        for thing in (*place.walk(), *temporary)
        if thing.kind in listed.kinds and like.fullmatch(thing.name) and (sees_all or rights.touches(thing))
    ]
    things = [thing for thing in things if not listed.trait or listed.trait in thing.traits]
    things.sort(key=lambda thing: thing.path)
    if listed.paging and reader.take("LIMIT"):
        asked = reader.number()
        if asked > MOST_ROWS:
            raise errors.compilation("002001", f'page size "{asked}" must be at most {MOST_ROWS}.')
        limit = min(limit, asked)
        if listed.paging == "FROM" and reader.take("FROM"):
            after = reader.string()
            things = [thing for thing in things if thing.name > after]
    elif listed.paging and len(things) > limit:
        raise errors.SqlError("090153", f"The result set size exceeded the max number of rows({limit}) for SHOW.")
    # sql-reference/sql/show-user-procedures: what cannot be paged is cut without a word.
    things = things[: limit if listed.paging else MOST_ROWS]
    return listing(listed.columns, ({**common(thing), **listed.row(rights, thing)} for thing in things))


def imported_keys(rights: Rights, place: Thing) -> Iterator[Row]:
    # Unconfirmed: the columns are those that drivers read.
    for table in place.walk():
        for key in table.foreign_keys if isinstance(table, Relation) and rights.sees(table) else []:
            for number, (column, target) in enumerate(zip(key.columns, key.targets, strict=True), 1):
                sides = {"fk": (*table.path, column.name), "pk": (*key.table.path, target.name)}
                yield {
                    f"{side}_{level}_name": part
                    for side, path in sides.items()
                    for level, part in zip(("database", "schema", "table", "column"), path, strict=True)
                } | {
                    "created_on": table.created,
                    "key_sequence": number,
                    "update_rule": "NO ACTION",
                    "delete_rule": "NO ACTION",
                    "fk_name": key.name,
                    "pk_name": f"SYS_CONSTRAINT_{key.table.stored}",
                }


def grant_row(thing: Thing, grant: Grant) -> Row:
    # Unconfirmed: which names are quoted, and that a share's name starts with its account's.
    grantee, container = grant.grantee, grant.container
    places = ("inherited_from_database", "inherited_from_schema")
    return {
        "is_inherited": true(container),
        "inherited_from": container.kind if container else "",
        **dict(zip(places, map(spell, container.path if container else ()), strict=False)),
        "expires_on": grant.expires,
        "created_on": thing.created,
        "privilege": grant.privilege,
        "granted_on": thing.granted_as.replace(" ", "_"),
        "name": str(thing),
        "role": str(thing),
        "granted_to": grantee.kind.replace(" ", "_"),
        "grantee_name": f"{grantee.parent}.{grantee}" if grantee.kind == "SHARE" else str(grantee),
        "grant_option": true(grant.option),
        "granted_by": str(grant.grantor or ""),
        "granted_by_role_type": grant.grantor.kind.replace(" ", "_") if grant.grantor else "",
    }


def with_ownership(thing: Thing) -> list[Grant]:
    # sql-reference/sql/show-grants: the owner of a managed access schema is listed with MANAGE GRANTS.
    implied = ["OWNERSHIP", MANAGE] if "MANAGED ACCESS" in thing.traits else ["OWNERSHIP"]
    return [Grant(it, thing.owner, thing.owner, True) for it in implied if thing.owner] + thing.all_grants()


def grants(rights: Rights, preposition: str, subject: Thing) -> Result:
    if preposition == "ON":
        # Unconfirmed: without MANAGE GRANTS, the account shows only the grants to roles in sight.
        shown = [g for g in with_ownership(subject) if subject is not rights.catalog or rights.sees(g.grantee)]
        return listing(f"{GRANTS}, {INHERITANCE}, granted_by_role_type", (grant_row(subject, grant) for grant in shown))
    if preposition == "OF" and subject.kind.endswith("ROLE"):
        rows = [grant_row(subject, grant) for grant in subject.grants]
        return listing(f"{CREATED}, role, granted_to, grantee_name, granted_by, expires_on:TIMESTAMP_LTZ", rows)
    if preposition == "OF" or subject.kind not in ("ROLE", "DATABASE ROLE", "USER", "SHARE"):
        raise errors.syntax(subject.kind)
    rows = [
        grant_row(thing, grant)
        for thing in rights.catalog.walk()
        for grant in with_ownership(thing)
        if grant.grantee is subject and rights.sees(thing) and thing.name != "INFORMATION_SCHEMA"
    ]
    return listing(f"{GRANTS}, role" if subject.kind == "USER" else f"{GRANTS}, {INHERITANCE}", rows)


def future_grants(place: Thing) -> Result:
    rows = []
    for kind, some in place.future.items():
        on = kind.replace(" ", "_")
        for grant in some:
            row = grant_row(place, grant)
            rows.append({**row, "grant_on": on, "name": f"{place}.<{on}>", "grant_to": row["granted_to"]})
    return listing(f"{CREATED}, privilege, grant_on, name, grant_to, grantee_name, grant_option", rows)


def inherited_grants(place: Thing) -> Result:
    rows = [
        {**grant_row(container, grant), "granted_on": kind.replace(" ", "_"), "name": ""}
        for container in place.walk()
        for kind, some in container.inherited.items()
        for grant in some
    ]
    return listing(f"{GRANTS}, {INHERITANCE}", rows)


def describe(session: Session, reader: Reader) -> Result:
    rights, kind = session.rights(), reader.expect("TABLE", "VIEW", *POLICIES)
    name = reader.name()
    reader.end()
    if kind in POLICIES:
        policy = rights.find(kind, name, f"APPLY {kind}").to(Code)
        signature = ", ".join(f"{spell(argument)} {of.base}" for argument, of in policy.arguments.items())
        row = {"name": policy.name, "signature": f"({signature})", "return_type": str(policy.returns)}
        return listing("name, signature, return_type, body", [row | {"body": policy.body}])
    # user-guide/security-access-control-privileges: these two allow DESCRIBE on any table or view.
    relation = rights.relation(name, *(f"APPLY {policy}" for policy in POLICIES))
    rows = [
        {
            "name": column.name,
            "type": str(column.type),
            "kind": "COLUMN",
            "null?": yes(column.nullable),
            "default": column.default,
            "primary key": yes(column.primary),
            "unique key": yes(column.unique),
            "comment": column.comment,
            # sql-reference/sql/desc-table: a tag's policy does not show here.
            "policy name": str(column.mask.policy) if column.mask else None,
        }
        for column in relation.columns
    ]
    columns = "name, type, kind, null?, default, primary key, unique key, check, expression, comment, policy name"
    return listing(f"{columns}, privacy domain", rows)
