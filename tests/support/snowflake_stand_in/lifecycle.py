"""What CREATE, DROP and COMMENT do alike for every kind of object."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from . import errors, masking
from .catalog import DEPTHS, RELATIONS, ROUTINES, Code, Grant, Relation, Tag, Thing
from .lexer import Reader
from .results import Result, status
from .session import Session, read_name

T = TypeVar("T", bound=Thing)
TRAITS = {
    "TRANSIENT": ("DATABASE", "SCHEMA", "TABLE"),
    "TEMPORARY": ("TABLE", "VIEW", "STAGE"),
    **dict.fromkeys(("HYBRID", "DYNAMIC", "EXTERNAL", "EVENT"), ("TABLE",)),
    "SECURE": ("VIEW", "MATERIALIZED VIEW", *ROUTINES),
}


@dataclass
class Creation:
    """A CREATE statement, read as far as the object's name."""

    session: Session
    reader: Reader
    kind: str
    name: str
    place: Thing
    traits: set[str]
    or_replace: bool
    if_absent: bool
    copy_grants: bool = False
    copy_tags: bool = False

    @classmethod
    def read(cls, session: Session, reader: Reader) -> "Creation":
        or_replace = reader.take("OR REPLACE")
        trait = "TEMPORARY" if reader.take("TEMP") else reader.take_any(TRAITS)
        kind = reader.expect(*(TRAITS[trait] if trait else DEPTHS))
        if_absent = reader.take("IF NOT EXISTS")
        if or_replace and if_absent:
            raise errors.compilation("001003", "options IF NOT EXISTS and OR REPLACE are incompatible.")
        name = reader.name()
        # sql-reference/sql/use-secondary-roles: only the primary role counts for CREATE.
        rights = session.rights(primary_only=True)
        place = rights.container(kind, name)
        # user-guide/tables-temp-transient: a temporary table needs no CREATE TABLE.
        if trait != "TEMPORARY":
            rights.need(place, f"CREATE {kind}")
        traits = {trait} if trait else place.traits & {"TRANSIENT"} if kind in TRAITS["TRANSIENT"] else set()
        return cls(session, reader, kind, name[-1], place, traits, or_replace, if_absent)

    def draft(self, kind: type[T]) -> T:
        return kind(self.kind, self.name, self.place, self.session.role, traits=self.traits)

    def finish(self, thing: Thing, build: Callable[[], None] = lambda: None, model: Thing | None = None) -> Result:
        """Puts `thing` in the catalog once `build` has succeeded. `model` is what it was cloned from."""
        self.reader.end()
        session, is_temporary = self.session, "TEMPORARY" in self.traits
        old = session.temporaries.get((self.place, thing.key)) if is_temporary else self.place.children.get(thing.key)
        if old and self.if_absent:
            return status(f"{self.name} already exists, statement succeeded.")
        if old and not (self.or_replace and old.kind == thing.kind):
            raise errors.exists(str(old))
        if old:
            check_removal(session, old)
        build()
        # sql-reference/sql/create-clone: COPY GRANTS takes those of what is replaced, else of the source,
        # and then no future grants apply.
        if self.copy_grants and (source := old or model):
            thing.grants = [replace(grant, grantor=thing.owner) for grant in source.grants]
        elif not is_temporary:
            grant_future(thing)
        if self.copy_tags and old:
            copy_tags(old.to(Relation), thing.to(Relation))
        if old:
            remove(session, old)
        if is_temporary:
            session.temporaries[self.place, thing.key] = thing
        else:
            self.place.add(thing)
        return status(f"{self.kind.capitalize()} {self.name} successfully created.")


def copy_tags(old: Relation, new: Relation) -> None:
    # sql-reference/sql/create-table: those of the replaced table and its columns come along, and win.
    new.tags |= old.tags
    by_name = {column.name: column.tags for column in old.columns}
    for column in new.columns:
        column.tags |= by_name.get(column.name, {})


def grant_future(thing: Thing) -> None:
    # user-guide/security-access-control-configure: a schema's future grants, to any role, cancel the database's.
    kind = thing.granted_as
    grants = next((place.future[kind] for place in thing.lineage() if place.future.get(kind)), [])
    thing.owner = next((grant.grantee for grant in grants if grant.privilege == "OWNERSHIP"), thing.owner)
    thing.grants += [Grant(g.privilege, g.grantee, thing.owner, g.option) for g in grants if g.privilege != "OWNERSHIP"]


def check_removal(session: Session, thing: Thing) -> None:
    session.rights().need(thing)
    if thing is session.role:
        raise errors.SqlError("003107", f"The current primary role {thing} cannot be dropped.")
    # sql-reference/sql/alter-tag
    if isinstance(thing, Tag) and thing.all_policies():
        raise errors.compilation("003531", f"Tag {thing.name} cannot be dropped, as it has policies.")
    # user-guide/security-column-intro, "Limitations": no policy may go while something that stays uses it.
    going = set(thing.walk())
    for other in session.catalog.walk():
        used: list[Code] = []
        if isinstance(other, Tag):
            used = other.all_policies()
        elif isinstance(other, Relation):
            used = [attachment.policy for attachment in masking.attachments(other)]
        if other not in going and (policy := next((policy for policy in used if policy in going), None)):
            message = f"Policy {policy.name} cannot be dropped/replaced as it is associated with one or more entities."
            raise errors.compilation("003531", message)


def unlink(session: Session, thing: Thing) -> None:
    assert thing.parent
    if "TEMPORARY" in thing.traits:
        del session.temporaries[thing.parent, thing.key]
    else:
        del thing.parent.children[thing.key]


def remove(session: Session, thing: Thing) -> None:
    unlink(session, thing)
    going = set(thing.walk())
    for other in session.catalog.walk():
        # sql-reference/sql/drop-role: what it owned passes to the role that drops it, and what it granted goes.
        if other.owner in going:
            other.owner = session.role
        for grants in (other.grants, *other.future.values(), *other.inherited.values()):
            grants[:] = [grant for grant in grants if grant.grantee not in going and grant.grantor not in going]
        columns = other.columns if isinstance(other, Relation) else []
        for tags in (other.tags, *(column.tags for column in columns)):
            for tag in [tag for tag in tags if tag in going]:
                del tags[tag]
        if isinstance(other, Relation):
            other.foreign_keys = [key for key in other.foreign_keys if key.table not in going]


def drop(session: Session, reader: Reader) -> Result:
    kind = reader.expect(*DEPTHS)
    if_present = reader.take("IF EXISTS")
    name = read_name(reader, kind)
    if kind in ("DATABASE", "SCHEMA", *RELATIONS):
        reader.take("CASCADE")
    reader.end()
    rights = session.rights()
    overrides = ["MANAGE GRANTS"] if DEPTHS[kind] == 1 else []
    if if_present and not rights.lookup(kind, name, *overrides):
        return status(f"Drop statement executed successfully ({name[-1]} already dropped).")
    thing = rights.find(kind, name, *overrides)
    check_removal(session, thing)
    remove(session, thing)
    return status(f"{thing.name} successfully dropped.")


def comment(session: Session, reader: Reader) -> Result:
    # sql-reference/sql/comment. That it takes ownership is unconfirmed.
    rights, kind = session.rights(), reader.expect("COLUMN", *DEPTHS)
    name = read_name(reader, kind)
    reader.expect("IS")
    text = reader.string()
    reader.end()
    thing = rights.relation(name[:-1]) if kind == "COLUMN" else rights.find(kind, name)
    rights.need(thing)
    if kind == "COLUMN":
        thing.to(Relation).column(name[-1]).comment = text
    else:
        thing.comment = text
    return status()
