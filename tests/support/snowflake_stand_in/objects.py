"""Databases, schemas, roles, users, warehouses and shares; and USE."""

from . import errors, governance, timeouts
from .catalog import Counter, Grant, Thing, User
from .lexer import Reader, parse_name
from .lifecycle import Creation
from .results import Result, listing, status
from .session import MANAGE, Session


def create(creation: Creation) -> Result:
    thing, reader = creation.draft(Thing), creation.reader
    if thing.kind == "SCHEMA" and reader.take("WITH MANAGED ACCESS"):
        thing.traits.add("MANAGED ACCESS")
    thing.comment = reader.comment()
    # sql-reference/sql/create-database: it comes with these two schemas.
    if thing.kind == "DATABASE":
        thing.add(Thing("SCHEMA", "PUBLIC", owner=thing.owner, traits=set(thing.traits)))
        views = thing.add(Thing("SCHEMA", "INFORMATION_SCHEMA"))
        views.grants.append(Grant("USAGE", creation.session.catalog.role("PUBLIC")))
    result = creation.finish(thing)
    # sql-reference/sql/create-database-role: it gets USAGE on its database.
    if thing.kind == "DATABASE ROLE" and thing in creation.place.children.values():
        creation.place.grants.append(Grant("USAGE", thing))
    # sql-reference/sql/create-schema, sql-reference/sql/create-database: it becomes the current one.
    if thing.kind in ("DATABASE", "SCHEMA") and thing in creation.place.children.values():
        creation.session.namespace = (*thing.path, "PUBLIC")[:2]
    return result


def create_sequence(creation: Creation) -> Result:
    creation.reader.take("ORDER")
    return creation.finish(creation.draft(Counter))


def next_value(session: Session, name: str) -> Result:
    counter = session.rights().find("SEQUENCE", parse_name(name)).to(Counter)
    counter.last += 1
    return listing("NEXTVAL:NUMBER", [{"NEXTVAL": counter.last}])


def read_properties(reader: Reader) -> dict[str, str]:
    fields = {"PASSWORD": "password", "RSA_PUBLIC_KEY": "public_key", "COMMENT": "comment"}
    names = {"DEFAULT_ROLE": "default_role", "DEFAULT_WAREHOUSE": "default_warehouse"}
    found = {}
    while not reader.done:
        word = reader.expect(*fields, *names)
        reader.expect("=")
        if word in fields:
            found[fields[word]] = reader.string()
        else:
            is_text = not reader.done and reader.tokens[reader.at].kind == "string"
            found[names[word]] = parse_name(reader.string())[0] if is_text else reader.identifier()
    return found


def create_user(creation: Creation) -> Result:
    user = creation.draft(User)
    vars(user).update(read_properties(creation.reader))
    return creation.finish(user)


def alter_user(session: Session, reader: Reader) -> Result:
    rights = session.rights()
    user = rights.find("USER", reader.name(), MANAGE)
    rights.need(user)
    reader.expect("SET")
    vars(user).update(read_properties(reader))
    return status()


def alter_container(kind: str, session: Session, reader: Reader) -> Result:
    thing = session.rights().find(kind, reader.name(), "APPLY TAG")
    return governance.alter_tags(session, reader, thing)


def alter_account(session: Session, reader: Reader) -> Result:
    if session.role.name != "ACCOUNTADMIN":
        raise errors.denied("ACCOUNT", session.catalog.name)
    reader.expect("SET")
    name = reader.expect(*session.catalog.parameters)
    reader.expect("=")
    session.catalog.parameters[name] = reader.expect("TRUE", "FALSE").lower()
    return status()


def alter_session(session: Session, reader: Reader) -> Result:
    # sql-reference/sql/alter-session. Every session here is in UTC.
    if reader.take("SET ROWS_PER_RESULTSET ="):
        session.rows_per_resultset = reader.number()
    elif not timeouts.read_setting(reader):
        reader.expect("UNSET TIMEZONE", "SET USE_CACHED_RESULT = FALSE", "UNSET USE_CACHED_RESULT")
    reader.end()
    return status()


def use_secondary_roles(session: Session, reader: Reader) -> Result:
    # sql-reference/sql/use-secondary-roles: each role that is named must have been granted to the user.
    choice = reader.take_any(["ALL", "NONE"])
    roles = [] if choice else [session.catalog.role(name) for name in reader.several(reader.identifier)]
    reader.end()
    for role in roles:
        if not session.user or role not in session.catalog.held_by(session.user):
            message = f"Requested role '{role.name}' is not assigned to the executing user."
            raise errors.SqlError("003013", f"SQL access control error:\n{message}")
    session.secondary = roles or choice == "ALL"
    return status()


def use(session: Session, reader: Reader) -> Result:
    # developer-guide/stored-procedure/stored-procedures-rights
    if session.caller:
        raise errors.SqlError("090236", "Stored procedure execution error: Unsupported statement type 'USE'.")
    # user-guide/programmatic-access-tokens. The code is as public scripts quote it.
    if session.is_pinned and (reader.sees("ROLE") or reader.sees("SECONDARY ROLES")):
        raise errors.SqlError("003107", "SQL execution error: Current session is restricted. USE ROLE not allowed.")
    if reader.take("SECONDARY ROLES"):
        return use_secondary_roles(session, reader)
    kind = reader.expect("ROLE", "WAREHOUSE", "DATABASE", "SCHEMA")
    name = reader.name()
    reader.end()
    rights = session.rights()
    thing = session.catalog.children.get((kind, ".".join(name))) if kind == "ROLE" else rights.lookup(kind, name)
    if not thing or (kind == "WAREHOUSE" and not rights.has(thing, "USAGE")):
        raise errors.compilation("002043", "Object does not exist, or operation cannot be performed.")
    if kind == "ROLE":
        # sql-reference/sql/use-role
        if session.user and thing not in session.catalog.held_by(session.user):
            message = f"Requested role '{thing.name}' is not assigned to the executing user."
            raise errors.SqlError("003013", f"SQL access control error:\n{message}")
        session.role = thing
    elif kind == "WAREHOUSE":
        session.warehouse = thing.name
    else:
        session.namespace = (*thing.path, "PUBLIC")[:2]
    return status()
