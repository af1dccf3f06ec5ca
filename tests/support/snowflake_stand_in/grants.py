"""GRANT and REVOKE (sql-reference/sql/grant-privilege, sql-reference/sql/revoke-privilege)."""

from dataclasses import dataclass
from datetime import datetime

from . import errors
from .catalog import DEPTHS, POLICIES, RELATIONS, ROUTINES, SYSTEM_ROLES, Grant, Thing
from .lexer import Reader
from .results import Result, status
from .session import MANAGE, Rights, Session, read_name

IN_SCHEMA = (
    *RELATIONS,
    *ROUTINES,
    *POLICIES,
    "TAG",
    "STAGE",
    "FILE FORMAT",
    "SEQUENCE",
    "STREAM",
    "TASK",
    "PIPE",
    "STREAMLIT",
)
SPECIAL_TABLES = ("DYNAMIC TABLE", "EXTERNAL TABLE", "EVENT TABLE")
# user-guide/security-access-control-privileges
PRIVILEGES = {
    "ACCOUNT": [*(privilege for held in SYSTEM_ROLES.values() for privilege in held), "EXECUTE TASK"],
    "WAREHOUSE": ["USAGE", "OPERATE", "MONITOR", "MODIFY"],
    "DATABASE": ["USAGE", "MONITOR", "MODIFY", "CREATE SCHEMA", "CREATE DATABASE ROLE", MANAGE],
    "SCHEMA": ["USAGE", "MONITOR", "MODIFY", *(f"CREATE {kind}" for kind in IN_SCHEMA)],
    "TABLE": ["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES", "EVOLVE SCHEMA", "APPLYBUDGET"],
    "VIEW": ["SELECT", "REFERENCES"],
    "MATERIALIZED VIEW": ["SELECT", "REFERENCES"],
    **{kind: ["SELECT"] for kind in SPECIAL_TABLES},
    "STREAMLIT": ["USAGE"],
    "FUNCTION": ["USAGE"],
    "PROCEDURE": ["USAGE"],
    "MASKING POLICY": ["APPLY"],
    "ROW ACCESS POLICY": ["APPLY"],
    "TAG": ["APPLY", "READ"],
    "STAGE": ["READ", "WRITE"],
}
KNOWN = {"OWNERSHIP", "ALL", "ALL PRIVILEGES", *(privilege for some in PRIVILEGES.values() for privilege in some)}
PLURALS = {f"{kind}S": kind for kind in ("SCHEMA", "STAGE", *RELATIONS, *SPECIAL_TABLES, *ROUTINES)}


@dataclass
class Statement:
    privileges: list[str]
    things: list[Thing]
    grantee: Thing
    # For ON FUTURE: the kind of object. `things` is then the one schema or database.
    future: str | None = None


def read_object(rights: Rights, reader: Reader) -> Thing:
    if reader.take("ACCOUNT"):
        return rights.catalog
    kind = reader.expect(*DEPTHS, *SPECIAL_TABLES)
    kind = "TABLE" if kind in SPECIAL_TABLES else kind
    return rights.find(kind, read_name(reader, kind), MANAGE)


def read_grantee(rights: Rights, reader: Reader, preposition: str) -> Thing:
    reader.expect(preposition)
    kind = reader.take_any(["ROLE", "DATABASE ROLE", "SHARE", "USER"]) or "ROLE"
    name = reader.name()
    # Unconfirmed: a grantee need not be visible to the grantor.
    grantee = rights.container(kind, name, MANAGE).children.get((kind, name[-1]))
    if not grantee:
        raise errors.missing(kind, name[-1])
    return grantee


def read(rights: Rights, reader: Reader, preposition: str) -> Statement:
    if kind := reader.take_any(["ROLE", "DATABASE ROLE"]):
        role = rights.find(kind, reader.name(), MANAGE)
        return Statement(["USAGE"], [role], read_grantee(rights, reader, preposition))
    privileges = reader.several(lambda: reader.expect(*KNOWN))
    reader.expect("ON")
    if bulk := reader.take_any(["FUTURE", "ALL"]):
        kind = PLURALS[reader.expect(*PLURALS)]
        level = reader.expect("IN SCHEMA", "IN DATABASE")[3:]
        things = [rights.find(level, reader.name(), MANAGE)]
        if bulk == "ALL":
            things = [
                thing for thing in things[0].walk() if thing.granted_as == kind and thing.owner and rights.sees(thing)
            ]
    else:
        things = [read_object(rights, reader)]
        kind = things[0].kind
    allowed = PRIVILEGES.get(kind, [])
    if privileges in (["ALL"], ["ALL PRIVILEGES"]):
        privileges = allowed
    elif privileges != ["OWNERSHIP"] and (wrong := [p for p in privileges if p not in allowed]):
        raise errors.compilation("003008", f"Invalid object type '{kind}' for privilege '{wrong[0]}'.")
    return Statement(privileges, things, read_grantee(rights, reader, preposition), kind if bulk == "FUTURE" else None)


def controls(rights: Rights, thing: Thing) -> bool:
    # user-guide/security-access-control-configure: in a managed access schema, its owner grants.
    is_managed = thing.parent is not None and "MANAGED ACCESS" in thing.parent.traits
    return rights.may(MANAGE) or rights.owns(thing.parent if is_managed and thing.parent else thing)


def grantor(session: Session, rights: Rights, thing: Thing, privilege: str) -> Thing:
    # sql-reference/sql/show-grants: the owner, else a holder of the grant option; MANAGE GRANTS acts as the owner.
    holders = [g.grantee for g in thing.grants if g.privilege == privilege and g.option and g.grantee in rights.roles]
    if holders and not rights.owns(thing):
        return holders[0]
    if not controls(rights, thing):
        raise errors.denied(thing.kind, thing.name)
    return thing.owner or session.role


def future_grants(rights: Rights, statement: Statement) -> list[Grant]:
    place = statement.things[0]
    if not (rights.may(MANAGE) or ("MANAGED ACCESS" in place.traits and rights.owns(place))):
        raise errors.denied(place.kind, place.name)
    if statement.grantee.kind in ("SHARE", "USER"):
        raise errors.unsupported(f"future grants to a {statement.grantee.kind.lower()}")
    return place.future.setdefault(str(statement.future), [])


def check_grantee(rights: Rights, thing: Thing, privilege: str, grantee: Thing) -> None:
    # sql-reference/sql/grant-role
    if thing.kind.endswith("ROLE") and privilege == "USAGE" and grantee in rights.catalog.held_by(thing):
        is_public = grantee.name == "PUBLIC" and thing is not grantee
        if not is_public:
            raise errors.SqlError("003014", f"Granting role '{thing}' to '{grantee}' would create a cycle.")
    if grantee.kind == "DATABASE ROLE" and grantee.parent not in thing.lineage():
        raise errors.compilation("003008", "A database role takes privileges only in its own database.")
    # sql-reference/sql/grant-privilege-share
    if grantee.kind == "SHARE":
        if thing.kind.endswith("VIEW") and "SECURE" not in thing.traits:
            raise errors.SqlError("090838", "A view can only be shared if it is created as a SECURE view.")
        if privilege not in ("USAGE", "SELECT") or thing.kind in ("ROLE", "WAREHOUSE", "PROCEDURE"):
            raise errors.unsupported(f"granting {privilege} on a {thing.kind.lower()} to a share")
    # sql-reference/sql/grant-privilege-user
    if grantee.kind == "USER" and privilege.startswith(("CREATE", "OWNERSHIP")):
        raise errors.unsupported(f"granting {privilege} to a user")


def check_stage(thing: Thing, grantee: Thing, gained: list[str], lost: list[str]) -> None:
    # sql-reference/sql/grant-privilege: on an internal stage, nobody holds WRITE without READ.
    held = {grant.privilege for grant in thing.grants if grant.grantee is grantee}.union(gained).difference(lost)
    if thing.kind == "STAGE" and held == {"WRITE"}:
        raise errors.SqlError("003038", "Privilege order violation: READ must be held as long as WRITE is.")


def record(grants: list[Grant], new: Grant) -> None:
    for old in grants:
        if (old.privilege, old.grantee, old.grantor) == (new.privilege, new.grantee, new.grantor):
            old.option |= new.option
            # sql-reference/sql/grant-role: the longer life wins, and a plain grant makes it permanent.
            old.expires = old.expires and new.expires and max(old.expires, new.expires)
            return
    grants.append(new)


def change_inherited(rights: Rights, reader: Reader, preposition: str) -> Result:
    # user-guide/inherited-grants-intro
    privileges = reader.several(lambda: reader.expect(*KNOWN))
    reader.expect("ON ALL")
    kind = PLURALS[reader.expect(*PLURALS)]
    reader.expect("IN")
    place, grantee = read_object(rights, reader), read_grantee(rights, reader, preposition)
    reader.end()
    rights.need(rights.catalog, MANAGE)
    others = [g for g in place.inherited.get(kind, []) if g.grantee is not grantee or g.privilege not in privileges]
    given = [Grant(privilege, grantee, container=place) for privilege in privileges if preposition == "TO"]
    place.inherited[kind] = others + given
    return status()


def read_expiry(rights: Rights, reader: Reader, statement: Statement) -> datetime | None:
    # sql-reference/sql/grant-role
    if not reader.take("UNTIL"):
        return None
    if (statement.things[0].kind, statement.grantee.kind) != ("ROLE", "USER"):
        raise errors.compilation("004903", "Only an account role, and only to a user, can be granted for a time.")
    rights.catalog.has_timed_grants = True
    # A preview feature may be off.
    if "no timed grants" in rights.catalog.quirks:
        raise errors.syntax("UNTIL")
    return datetime.fromisoformat(reader.string())


def grant(session: Session, reader: Reader) -> Result:
    rights = session.rights()
    if reader.take("INHERITED"):
        return change_inherited(rights, reader, "TO")
    statement = read(rights, reader, "TO")
    expires = read_expiry(rights, reader, statement)
    if statement.privileges == ["OWNERSHIP"] and not statement.future:
        return transfer(rights, reader, statement)
    option = reader.take("WITH GRANT OPTION")
    reader.end()
    planned = []
    for thing in statement.things:
        check_stage(thing, statement.grantee, statement.privileges, [])
        for privilege in statement.privileges:
            check_grantee(rights, thing, privilege, statement.grantee)
            if statement.future:
                planned.append((future_grants(rights, statement), Grant(privilege, statement.grantee, None, option)))
            else:
                by = grantor(session, rights, thing, privilege)
                planned.append((thing.grants, Grant(privilege, statement.grantee, by, option, expires)))
    for grants, new in planned:
        record(grants, new)
    return status()


def transfer(rights: Rights, reader: Reader, statement: Statement) -> Result:
    # sql-reference/sql/grant-ownership
    choice = reader.take_any(["COPY CURRENT GRANTS", "REVOKE CURRENT GRANTS"]) or ""
    reader.end()
    owner = statement.grantee
    for thing in statement.things:
        check_grantee(rights, thing, "OWNERSHIP", owner)
        may_copy = rights.may(MANAGE) or owner in rights.roles
        if not thing.owner or not controls(rights, thing) or (choice.startswith("COPY") and not may_copy):
            raise errors.denied(thing.kind, thing.name)
        if thing.grants and not choice and thing.kind != "ROLE":
            message = f"Dependent grant of privilege '{thing.grants[0].privilege}' on securable '{thing}' exists."
            raise errors.SqlError("003036", f"SQL execution error: {message}")
    for thing in statement.things:
        kept = [] if choice.startswith("REVOKE") and thing.kind != "ROLE" else thing.grants
        thing.owner, thing.grants = owner, []
        for old in kept:
            record(thing.grants, Grant(old.privilege, old.grantee, owner, old.option))
    return status()


def revoke(session: Session, reader: Reader) -> Result:
    rights = session.rights()
    if reader.take("INHERITED"):
        return change_inherited(rights, reader, "FROM")
    statement = read(rights, reader, "FROM")
    cascade = reader.take_any(["CASCADE", "RESTRICT"]) == "CASCADE"
    reader.end()

    def is_named(grant: Grant) -> bool:
        return grant.privilege in statement.privileges and grant.grantee is statement.grantee

    if statement.future:
        grants = future_grants(rights, statement)
        grants[:] = [grant for grant in grants if not is_named(grant)]
        return status()
    if statement.privileges == ["OWNERSHIP"]:
        raise errors.compilation("003008", "OWNERSHIP can only be transferred.")
    planned = []
    for thing in statement.things:
        check_stage(thing, statement.grantee, [], statement.privileges)
        # sql-reference/sql/show-grants: a grant with no grantor is the system's, and stays.
        going = [grant for grant in thing.grants if is_named(grant) and grant.grantor]
        if thing.kind == "ROLE" and not controls(rights, thing):
            raise errors.denied(thing.kind, thing.name)
        # Only what an active role granted is revoked, and the statement succeeds either way.
        going = [grant for grant in going if rights.may(MANAGE) or grant.grantor in rights.roles]
        for gone in going:
            passed_on = gone.option and gone.grantee is not thing.owner
            dependents = [
                g for g in thing.grants if passed_on and (g.privilege, g.grantor) == (gone.privilege, gone.grantee)
            ]
            if dependents and not cascade:
                message = f"Dependent grant of privilege '{gone.privilege}' on securable '{thing}' exists."
                raise errors.SqlError("003036", f"SQL execution error: {message} It must be revoked first.")
            going += [grant for grant in dependents if grant not in going]
        planned.append((thing, going))
    for thing, going in planned:
        thing.grants = [grant for grant in thing.grants if grant not in going]
    return status()
