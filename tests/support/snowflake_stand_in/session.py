"""Who is asking, and which objects they can name."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from . import errors
from .catalog import DEPTHS, RELATIONS, ROUTINES, Catalog, Key, Relation, Thing, User, key
from .datatypes import read_type
from .lexer import Name, Reader, spell
from .results import Result
from .store import Store

MANAGE = "MANAGE GRANTS"
Temporaries = dict[tuple[Thing, Key], Thing]


def read_name(reader: Reader, kind: str) -> Name:
    """A function's or procedure's name includes the types of its arguments."""
    name = reader.name()
    if kind not in ROUTINES:
        return name
    types = reader.bracketed(lambda: read_type(reader).base, or_none=True)
    return (*name[:-1], f"{name[-1]}({', '.join(types)})")


@dataclass
class Rights:
    catalog: Catalog
    roles: set[Thing]
    namespace: Name = ()
    temporaries: Temporaries = field(default_factory=dict)

    @classmethod
    def of_owner(cls, catalog: Catalog, thing: Thing) -> Rights:
        """For the body of a view, function or policy, whose names resolve in its own schema."""
        assert thing.owner
        return cls(catalog, catalog.held_by(thing.owner), thing.path[:2])

    def owns(self, thing: Thing) -> bool:
        return thing.owner in self.roles

    def has(self, thing: Thing, privilege: str) -> bool:
        return self.owns(thing) or any(g.privilege == privilege and g.grantee in self.roles for g in thing.all_grants())

    def may(self, *privileges: str) -> bool:
        """Whether any of these is held on the account."""
        return any(self.has(self.catalog, privilege) for privilege in privileges)

    def touches(self, thing: Thing) -> bool:
        return thing in self.roles or self.owns(thing) or any(g.grantee in self.roles for g in thing.all_grants())

    def sees(self, thing: Thing) -> bool:
        # sql-reference/sql/show-grants: any privilege on the object, or MANAGE GRANTS.
        return self.touches(thing) or self.may(MANAGE)

    def need(self, thing: Thing, privilege: str = "OWNERSHIP") -> None:
        if not self.has(thing, privilege):
            raise errors.denied(thing.kind, thing.name)

    def container(self, kind: str, name: Name, *overrides: str) -> Thing:
        """The account, database or schema in which `name` would be."""
        self.catalog.need_enterprise(kind)
        lacking = DEPTHS[kind] - len(name)
        if lacking < 0:
            raise errors.syntax(".")
        if lacking > len(self.namespace):
            level, code = ("schema", "090106") if self.namespace else ("database", "090105")
            raise errors.SqlError(code, f"This session does not have a current {level}. Use a qualified name.")
        place: Thing = self.catalog
        for level, part in zip(("DATABASE", "SCHEMA"), (*self.namespace[:lacking], *name[:-1]), strict=False):
            inner = place.children.get((level, part))
            # sql-reference/sql/create-masking-policy and others: any privilege on each parent will do.
            if not inner or not (self.sees(inner) if MANAGE in overrides else self.touches(inner)):
                raise errors.missing(level, spell(*place.path, part))
            place = inner
        return place

    def lookup(self, kind: str, name: Name, *overrides: str) -> Thing | None:
        """The object, given a privilege on it or one of `overrides` on the account."""
        place = self.container(kind, name, *overrides)
        # user-guide/tables-temp-transient: a temporary table hides another of its name.
        thing = self.temporaries.get((place, key(kind, name[-1]))) or place.children.get(key(kind, name[-1]))
        return thing if thing and (self.touches(thing) or self.may(*overrides)) else None

    def find(self, kind: str, name: Name, *overrides: str) -> Thing:
        thing = self.lookup(kind, name, *overrides)
        if not thing:
            raise errors.missing(kind, ".".join(name) if kind in ROUTINES else spell(*name))
        if kind in RELATIONS and not thing.kind.endswith(kind):
            message = f"Object found is of type '{thing.kind}', not specified type '{kind}'."
            raise errors.compilation("002203", message)
        return thing

    def relation(self, name: Name, *overrides: str) -> Relation:
        """A table or a view."""
        thing = self.lookup("TABLE", name, *overrides)
        if not thing:
            raise errors.missing("OBJECT", spell(*name))
        return thing.to(Relation)

    def readable(self, name: Name) -> Relation:
        # user-guide/security-access-control-privileges
        relation = self.relation(name)
        if not self.has(relation, "SELECT"):
            raise errors.missing("OBJECT", spell(*name))
        return relation


@dataclass
class Session:
    catalog: Catalog
    store: Store
    role: Thing
    # None for a test's own statements, which may take any role and need no warehouse.
    user: User | None = None
    # True for all of the user's roles.
    secondary: bool | list[Thing] = False
    warehouse: str | None = None
    namespace: Name = ()
    temporaries: Temporaries = field(default_factory=dict)
    # Set inside an owner's-rights procedure.
    caller: Session | None = None
    # In a transaction: where the rows of each changed table were saved, and their count.
    undo: dict[Relation, tuple[str, int]] | None = None
    # Whether its token is restricted to its role.
    is_pinned: bool = False
    rows_per_resultset: int = 0
    # Its latest statements: the id, the text and the result of each.
    queries: deque[tuple[str, str, Result]] = field(default_factory=lambda: deque(maxlen=20))

    def rights(self, *, primary_only: bool = False) -> Rights:
        roles = self.catalog.held_by(self.role)
        if self.user and not self.caller:
            held = self.catalog.held_by(self.user)
            # Unconfirmed: a session loses a role as soon as its user does.
            roles = roles if self.role in held else self.catalog.held_by(self.catalog.role("PUBLIC"))
            # sql-reference/sql/use-secondary-roles
            for role in [] if primary_only else self.secondary_roles():
                roles |= self.catalog.held_by(role)
        return Rights(self.catalog, roles, self.namespace, self.temporaries)

    def secondary_roles(self) -> list[Thing]:
        if not self.user or not self.secondary:
            return []
        held = self.catalog.held_by(self.user)
        return list(held) if self.secondary is True else [role for role in self.secondary if role in held]

    def usable_warehouse(self) -> str | None:
        # developer-guide/stored-procedure/stored-procedures-rights: a procedure has its caller's warehouse.
        if self.caller:
            return self.caller.usable_warehouse()
        warehouse = self.catalog.children.get(("WAREHOUSE", self.warehouse or ""))
        return warehouse.name if warehouse and self.rights().has(warehouse, "USAGE") else None

    def need_warehouse(self) -> None:
        if self.user and not self.usable_warehouse():
            raise errors.SqlError(
                "000606",
                "No active warehouse selected in the current session.  "
                "Select an active warehouse with the 'use warehouse' command.",
            )
