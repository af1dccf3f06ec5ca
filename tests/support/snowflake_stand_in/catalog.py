"""Every object of the account, in one tree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TypeVar
from uuid import uuid4

from . import errors
from .datatypes import Type
from .lexer import Name, spell

RELATIONS = ("TABLE", "VIEW", "MATERIALIZED VIEW")
ROUTINES = ("FUNCTION", "PROCEDURE")
POLICIES = ("MASKING POLICY", "ROW ACCESS POLICY")
# The number of parts in each kind's full name.
DEPTHS = (
    dict.fromkeys(("ROLE", "USER", "WAREHOUSE", "SHARE", "DATABASE"), 1)
    | dict.fromkeys(("SCHEMA", "DATABASE ROLE"), 2)
    | dict.fromkeys((*RELATIONS, *ROUTINES, *POLICIES, "TAG", "STAGE", "SEQUENCE", "STREAM", "STREAMLIT"), 3)
)
# user-guide/security-access-control-overview
SYSTEM_ROLES = {
    "ACCOUNTADMIN": ["APPLY MASKING POLICY", "APPLY ROW ACCESS POLICY", "APPLY TAG", "CREATE SHARE", "MONITOR USAGE"],
    "SECURITYADMIN": ["MANAGE GRANTS"],
    "USERADMIN": ["CREATE ROLE", "CREATE USER"],
    "SYSADMIN": ["CREATE DATABASE", "CREATE WAREHOUSE"],
    "PUBLIC": [],
}
HIERARCHY = {"USERADMIN": "SECURITYADMIN", "SECURITYADMIN": "ACCOUNTADMIN", "SYSADMIN": "ACCOUNTADMIN"}

Key = tuple[str, str]
T = TypeVar("T", bound="Thing")


def key(kind: str, name: str) -> Key:
    """Tables, views and streams share their names."""
    return ("TABLE" if kind in (*RELATIONS, "STREAM") else kind, name)


def storage_name() -> str:
    return f"s{uuid4().hex[:12]}"


@dataclass
class Grant:
    """A privilege on the object that lists it. Holding a role is USAGE on that role."""

    privilege: str
    grantee: Thing
    grantor: Thing | None = None
    option: bool = False
    expires: datetime | None = None
    # For an inherited grant: the schema, database or account on all of whose objects it was given.
    container: Thing | None = None


@dataclass(eq=False, repr=False)
class Thing:
    kind: str
    name: str
    parent: Thing | None = None
    owner: Thing | None = None
    comment: str | None = None
    # Words of its CREATE statement, such as SECURE or TRANSIENT.
    traits: set[str] = field(default_factory=set)
    grants: list[Grant] = field(default_factory=list)
    future: dict[str, list[Grant]] = field(default_factory=dict)
    inherited: dict[str, list[Grant]] = field(default_factory=dict)
    tags: dict[Tag, str] = field(default_factory=dict)
    children: dict[Key, Thing] = field(default_factory=dict)
    created: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __str__(self) -> str:
        return spell(*self.path) if self.parent else self.name

    @property
    def key(self) -> Key:
        return key(self.kind, self.name)

    @property
    def path(self) -> Name:
        return (*self.parent.path, self.name) if self.parent else ()

    @property
    def granted_as(self) -> str:
        """Its kind in a grant on all or future objects."""
        return next((f"{trait} TABLE" for trait in self.traits & {"DYNAMIC", "EXTERNAL", "EVENT"}), self.kind)

    def all_grants(self) -> list[Grant]:
        # user-guide/inherited-grants-intro
        grants, place = self.grants, self.parent
        while place:
            grants = grants + place.inherited.get(self.granted_as, []) if place.inherited else grants
            place = place.parent
        return grants

    def lineage(self) -> list[Thing]:
        """This object, then each one around it."""
        return [self, *self.parent.lineage()] if self.parent else [self]

    def add(self, child: T) -> T:
        child.parent = self
        self.children[child.key] = child
        return child

    def walk(self) -> Iterator[Thing]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def all(self, *kinds: str) -> list[Thing]:
        return [child for child in self.children.values() if child.kind in kinds]

    def to(self, kind: type[T]) -> T:
        assert isinstance(self, kind)
        return self


@dataclass(eq=False, repr=False)
class User(Thing):
    password: str | None = None
    tokens: set[str] = field(default_factory=set)
    # Those of the tokens that are restricted to one role.
    pinned_tokens: set[str] = field(default_factory=set)
    # Its second factor. Each serves once.
    passcodes: set[str] | None = None
    public_key: str | None = None
    default_role: str | None = None
    default_warehouse: str | None = None


@dataclass(eq=False, repr=False)
class Code(Thing):
    """A policy, function or procedure."""

    arguments: dict[str, Type] = field(default_factory=dict)
    # How many of the last arguments are NULL unless they are given.
    optional: int = 0
    returns: Type = Type("BOOLEAN")
    body: str = ""

    def __str__(self) -> str:
        return spell(*self.path) + self.signature

    @property
    def signature(self) -> str:
        return f"({', '.join(kind.base for kind in self.arguments.values())})" if self.kind in ROUTINES else ""

    @property
    def key(self) -> Key:
        return (self.kind, self.name + self.signature)


@dataclass(eq=False, repr=False)
class Tag(Thing):
    # Its masking policies, by data type.
    policies: dict[str, Code] = field(default_factory=dict)
    row_policy: Code | None = None

    def all_policies(self) -> list[Code]:
        return [*self.policies.values(), *filter(None, [self.row_policy])]


@dataclass(eq=False, repr=False)
class Stage(Thing):
    files: dict[str, bytes] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Counter(Thing):
    """A sequence."""

    last: int = 0


@dataclass
class Attachment:
    """A policy on a table or column, with the columns for its arguments."""

    policy: Code
    columns: list[Column]
    tag: Tag | None = None
    status: str = "ACTIVE"


@dataclass(eq=False, repr=False)
class Column:
    name: str
    type: Type
    nullable: bool = True
    default: str | None = None
    comment: str | None = None
    primary: bool = False
    unique: bool = False
    mask: Attachment | None = None
    tags: dict[Tag, str] = field(default_factory=dict)
    stored: str = field(default_factory=storage_name)


@dataclass
class ForeignKey:
    name: str
    columns: list[Column]
    table: Relation
    targets: list[Column]


@dataclass(eq=False, repr=False)
class Relation(Thing):
    columns: list[Column] = field(default_factory=list)
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    row_access: Attachment | None = None
    stored: str = field(default_factory=storage_name)
    rows: int = 0
    # The path and the checksum of each file that COPY has put in it.
    loaded: set[tuple[str, str]] = field(default_factory=set)
    # For a view: its query, its whole CREATE statement, and what it read when it was made.
    query: str = ""
    text: str = ""
    sources: list[Relation] = field(default_factory=list)

    def column(self, name: str) -> Column:
        for column in self.columns:
            if column.name == name:
                return column
        raise errors.no_column(spell(name))


class Catalog(Thing):
    """The account itself."""

    def __init__(self, edition: str) -> None:
        if edition not in ("enterprise", "standard"):
            raise ValueError(f"unknown edition {edition!r}")
        super().__init__("ACCOUNT", "STAND_IN")
        self.edition = edition
        # sql-reference/parameters
        self.parameters = {"ALLOW_BIND_VALUES_ACCESS": "true", "QUOTED_IDENTIFIERS_IGNORE_CASE": "false"}
        # Where no source says what Snowflake does, a test can name the worse answer. Each use explains its own.
        self.quirks: set[str] = set()
        # How far a test has put the clock forward.
        self.ahead = timedelta()
        self.has_timed_grants = False
        # For ACCESS_HISTORY: the moment, the user, the table, and its columns that were read.
        self.accesses: list[tuple[datetime, str, str, list[str]]] = []
        for name, privileges in SYSTEM_ROLES.items():
            role = self.add(Thing("ROLE", name))
            self.grants += [Grant(privilege, role, option=True) for privilege in privileges]
        for name, above in HIERARCHY.items():
            self.role(name).grants.append(Grant("USAGE", self.role(above)))
        top = self.role("ACCOUNTADMIN")
        self.add(Thing("WAREHOUSE", "WH", owner=self.role("SYSADMIN")))
        admin = self.add(User("USER", "ADMIN", owner=top, password="secret", default_role=top.name))
        top.grants.append(Grant("USAGE", admin))
        # sql-reference/snowflake-db-roles
        self.viewer = self.add(Thing("DATABASE", "SNOWFLAKE", owner=top)).add(
            Thing("DATABASE ROLE", "GOVERNANCE_VIEWER", owner=top)
        )

    def now(self) -> datetime:
        return datetime.now(UTC) + self.ahead

    def end_expired_grants(self) -> None:
        # sql-reference/sql/grant-role: the next statement lacks the role, and SHOW GRANTS omits it.
        for role in self.all("ROLE") if self.has_timed_grants else []:
            role.grants = [grant for grant in role.grants if not grant.expires or grant.expires > self.now()]

    def role(self, name: str) -> Thing:
        if ("ROLE", name) not in self.children:
            raise errors.missing("ROLE", name)
        return self.children["ROLE", name]

    def relations(self) -> list[Relation]:
        return [thing for thing in self.walk() if isinstance(thing, Relation)]

    def held_by(self, holder: Thing) -> set[Thing]:
        """A role or user, with every role below it. Everyone holds PUBLIC."""
        roles = self.all("ROLE") + [role for database in self.all("DATABASE") for role in database.all("DATABASE ROLE")]
        held = {holder, self.role("PUBLIC")}
        while more := {role for role in roles if role not in held and any(g.grantee in held for g in role.grants)}:
            held |= more
        return held

    def need_enterprise(self, kind: str) -> None:
        # user-guide/intro-editions
        if self.edition == "standard" and kind in (*POLICIES, "MATERIALIZED VIEW"):
            raise errors.unsupported(kind)
