"""Creates and alters tables and views."""

from collections.abc import Callable
from dataclasses import replace

from . import data, errors, governance, masking
from .catalog import POLICIES, Attachment, Code, Column, ForeignKey, Relation, key, storage_name
from .datatypes import FAMILIES, Type, read_type
from .lexer import Name, Reader
from .lifecycle import Creation, unlink
from .results import Result, status
from .rewrite import Rewriter, Scope
from .session import Session
from .template import translate

Action = Callable[[Session, Reader, Relation], None]
# The type of a column that takes it from a query.
UNTYPED = Type("")
CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "UNIQUE", "FOREIGN KEY")


class Definition:
    """Reads a column list. What names other columns waits for `resolve`."""

    def __init__(self, session: Session, reader: Reader, relation: Relation) -> None:
        self.rights, self.reader, self.relation = session.rights(), reader, relation
        self.session = session
        self.masks: list[tuple[Column, Code, list[str]]] = []
        self.keys: list[tuple[str, list[str]]] = []
        self.references: list[tuple[str, list[str], Name, list[str]]] = []

    def item(self) -> None:
        if self.relation.kind == "TABLE" and any(map(self.reader.sees, CONSTRAINTS)):
            self.constraint(None)
        else:
            self.relation.columns.append(self.column())

    def constraint(self, column: Column | None) -> None:
        reader = self.reader
        name = reader.identifier() if reader.take("CONSTRAINT") else f"SYS_CONSTRAINT_{storage_name()}"
        kind = "FOREIGN KEY" if column and reader.sees("REFERENCES") else reader.expect(*CONSTRAINTS[1:])
        names = [column.name] if column else reader.bracketed(reader.identifier)
        if kind == "FOREIGN KEY":
            reader.expect("REFERENCES")
            table = reader.name()
            self.references.append(
                (name, names, table, reader.bracketed(reader.identifier) if reader.sees("(") else [])
            )
        else:
            self.keys.append((kind, names))

    def column(self) -> Column:
        reader, relation = self.reader, self.relation
        column = Column(reader.identifier(), UNTYPED)
        if relation.kind == "TABLE" and any(map(reader.sees, FAMILIES)):
            column.type = read_type(reader)
        while True:
            if reader.take("NOT NULL"):
                column.nullable = False
            elif reader.take("DEFAULT"):
                column.default = reader.text(",", ")", "NOT NULL", "COMMENT", "WITH", "MASKING", *CONSTRAINTS)
            elif reader.take("AUTOINCREMENT"):
                # As DESCRIBE shows it. No numbers are drawn, so each insert must give one.
                column.default = "IDENTITY START 1 INCREMENT 1 NOORDER"
            elif reader.take("COMMENT"):
                column.comment = reader.string()
            elif reader.take_any(["WITH MASKING POLICY", "MASKING POLICY"]):
                policy = governance.read_policy(self.rights, reader, "MASKING POLICY", relation)
                names = reader.bracketed(reader.identifier) if reader.take("USING") else [column.name]
                self.masks.append((column, policy, names))
            elif reader.take_any(["WITH TAG", "TAG"]):
                column.tags.update(reader.bracketed(lambda: governance.read_assignment(self.rights, reader, relation)))
            elif any(map(reader.sees, (*CONSTRAINTS, "REFERENCES"))):
                self.constraint(column)
            else:
                return column

    def options(self, creation: Creation) -> None:
        reader, relation = self.reader, self.relation
        while True:
            if reader.take("COPY GRANTS"):
                creation.copy_grants = True
            elif reader.take("COPY TAGS"):
                creation.copy_tags = True
            elif "DYNAMIC" in relation.traits and reader.take_any(["TARGET_LAG =", "WAREHOUSE ="]):
                reader.value("string", "word")
            elif reader.sees("COMMENT ="):
                relation.comment = reader.comment()
            elif reader.take("WITH TAG"):
                relation.tags.update(
                    reader.bracketed(lambda: governance.read_assignment(self.rights, reader, relation))
                )
            else:
                return

    def take_columns(self, found: list[Column]) -> None:
        """Gives the columns the names and types that they lack from those of a query."""
        columns = self.relation.columns = self.relation.columns or found
        if len(columns) != len(found):
            raise errors.compilation("002026", "Invalid column definition list")
        for column, source in zip(columns, found, strict=True):
            column.type = source.type if column.type is UNTYPED else column.type

    def resolve(self) -> None:
        relation = self.relation
        names = [column.name for column in relation.columns]
        if not names or any(column.type is UNTYPED for column in relation.columns):
            raise errors.compilation("002040", "A column has no data type, or an unsupported one.")
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise errors.compilation("002025", f"duplicate column name '{twice}'")
        for column, policy, arguments in self.masks:
            column.mask = governance.attach(relation, policy, arguments)
        for kind, members in self.keys:
            for column in map(relation.column, members):
                column.primary |= kind == "PRIMARY KEY"
                column.unique |= kind == "UNIQUE"
                # sql-reference/sql/desc-table shows a primary key as NOT NULL.
                column.nullable &= not column.primary
        for name, members, path, targets in self.references:
            table = relation if path == relation.path[-len(path) :] else self.rights.relation(path)
            self.rights.need(table, "REFERENCES")
            keys = [table.column(target) for target in targets] or [c for c in table.columns if c.primary]
            # sql-reference/sql/create-table-constraint
            if len(keys) != len(members) or not all(column.primary or column.unique for column in keys):
                raise errors.compilation("002012", f"Table '{table.name}' has no matching primary or unique key.")
            relation.foreign_keys.append(ForeignKey(name, [relation.column(n) for n in members], table, keys))
        governance.check_relation(self.session, relation)


def create_table(creation: Creation) -> Result:
    session, reader, table = creation.session, creation.reader, creation.draft(Relation)
    definition = Definition(session, reader, table)
    if how := reader.take_any(["CLONE", "LIKE"]):
        return clone(creation, definition, with_rows=how == "CLONE")
    if reader.sees("("):
        reader.bracketed(definition.item)
    definition.options(creation)
    query = reader.text() if reader.take("AS") else None
    # A dynamic table is filled once here, and never refreshed.
    table.text = reader.sql

    def build() -> None:
        # user-guide/security-column-intro: CREATE TABLE AS stores what the role sees, and no policies.
        rewriter = Rewriter(session)
        sql = query and rewriter.query(query)
        if query and sql:
            session.need_warehouse()
            definition.take_columns(rewriter.columns(query, sql))
        definition.resolve()
        columns = ", ".join(f"{column.stored} {column.type.stored}" for column in table.columns)
        session.store.run(f"create table {table.stored} ({columns})")
        if sql:
            data.fill(session.store, table, table.columns, sql)

    return creation.finish(table, build)


def clone(creation: Creation, definition: Definition, *, with_rows: bool) -> Result:
    # sql-reference/sql/create-clone, user-guide/object-clone: SELECT is enough. The rows are raw, and the
    # table's own policies, tags and comment come along.
    session, table = creation.session, definition.relation
    name = creation.reader.name()
    definition.rights.find("TABLE", name)
    source = definition.rights.readable(name)
    # user-guide/tables-hybrid-clone
    if with_rows and "HYBRID" in source.traits:
        raise errors.unsupported("cloning a hybrid table without its database")
    # user-guide/tables-temp-transient, "Comparison of Table Types"
    if with_rows and source.traits and not table.traits:
        raise errors.compilation("002120", "A transient or temporary table cannot be cloned to a permanent table.")
    twins = {column: replace(column, tags=dict(column.tags)) for column in source.columns}

    def carried(attachment: Attachment | None) -> Attachment | None:
        return attachment and Attachment(attachment.policy, [twins[column] for column in attachment.columns])

    for twin in twins.values():
        twin.mask = carried(twin.mask)
    # user-guide/security-row-intro: LIKE leaves the row access policy behind.
    table.columns, table.row_access = list(twins.values()), carried(source.row_access) if with_rows else None
    table.tags, table.comment, table.rows = dict(source.tags), source.comment, source.rows if with_rows else 0
    table.foreign_keys = [replace(fk, columns=[twins[c] for c in fk.columns]) for fk in source.foreign_keys]
    definition.options(creation)

    def build() -> None:
        session.store.run(f"create table {table.stored} as select * from {source.stored} where {with_rows}")

    return creation.finish(table, build, source)


def create_view(creation: Creation) -> Result:
    session, reader, view = creation.session, creation.reader, creation.draft(Relation)
    definition = Definition(session, reader, view)
    if reader.sees("("):
        reader.bracketed(definition.item)
    definition.options(creation)
    reader.expect("AS")
    view.query, view.text = reader.text(), reader.sql

    def build() -> None:
        rewriter = Rewriter(session, dry=True)
        sql = rewriter.query(view.query, Scope(replace(rewriter.rights, namespace=view.path[:2])))
        definition.take_columns(rewriter.columns(view.query, sql))
        definition.resolve()
        view.sources = rewriter.sources
        if view.kind == "MATERIALIZED VIEW":
            check_materialized(view)

    return creation.finish(view, build)


def create_stream(creation: Creation) -> Result:
    """It shows all its table's rows, and not their changes."""
    stream = creation.draft(Relation)
    creation.reader.expect("ON TABLE")
    table = creation.session.rights().readable(creation.reader.name())
    stream.columns, stream.query = [Column(it.name, it.type) for it in table.columns], f"select * from {table}"
    return creation.finish(stream)


def check_materialized(view: Relation) -> None:
    # user-guide/views-materialized
    if [source.kind for source in view.sources] != ["TABLE"]:
        raise errors.compilation("002212", "Invalid materialized view definition. It must read one table.")
    # user-guide/security-column-intro, user-guide/tag-based-masking-policies
    names = translate(view.query).names
    for attachment in masking.attachments(view.sources[0]):
        is_direct_mask = attachment.policy.kind == "MASKING POLICY" and not attachment.tag
        if not is_direct_mask or names is None or attachment.columns[0].name in names:
            raise errors.unsupported(f"CREATE ON {attachment.policy.kind} COLUMN")


def alter(kind: str, session: Session, reader: Reader) -> Result:
    rights = session.rights()
    overrides = ["APPLY TAG", *(f"APPLY {policy}" for policy in POLICIES)]
    if_present = reader.take("IF EXISTS")
    name = reader.name()
    if if_present and not rights.lookup(kind, name, *overrides):
        return status()
    relation = rights.find(kind, name, *overrides).to(Relation)
    if reader.take_any(["MODIFY", "ALTER"]):
        # sql-reference/sql/alter-table-event-table has no clause for columns.
        if "EVENT" in relation.traits:
            raise reader.unexpected()
        return governance.modify_columns(session, reader, relation)
    if reader.sees("SET TAG") or reader.sees("UNSET TAG"):
        return governance.alter_tags(session, reader, relation)
    if reader.sees("ADD ROW ACCESS") or reader.sees("DROP ROW ACCESS"):
        return governance.alter_row_access(session, reader, relation)
    # sql-reference/sql/alter-table
    rights.need(relation)
    actions: dict[str, Action] = {"RENAME TO": rename, "SET COMMENT =": set_comment}
    if kind == "TABLE":
        actions |= {"SWAP WITH": swap, "ADD": add, "RENAME COLUMN": rename_column, "DROP COLUMN": drop_column}
    actions[reader.expect(*actions)](session, reader, relation)
    return status()


def set_comment(session: Session, reader: Reader, relation: Relation) -> None:
    comment = reader.string()
    reader.end()
    relation.comment = comment


def link(session: Session, relation: Relation) -> None:
    assert relation.parent
    if "TEMPORARY" in relation.traits:
        session.temporaries[relation.parent, relation.key] = relation
    else:
        relation.parent.add(relation)


def rename(session: Session, reader: Reader, relation: Relation) -> None:
    rights, name = session.rights(), reader.name()
    reader.end()
    place, slot = rights.container(relation.kind, name), key(relation.kind, name[-1])
    if "TEMPORARY" not in relation.traits:
        rights.need(place, f"CREATE {relation.kind}")
    if slot in place.children or (place, slot) in session.temporaries:
        raise errors.exists(name[-1])
    unlink(session, relation)
    relation.parent, relation.name = place, name[-1]
    link(session, relation)


def swap(session: Session, reader: Reader, table: Relation) -> None:
    # sql-reference/sql/alter-table: two renames, so grants and policies stay with the object.
    rights = session.rights()
    other = rights.find("TABLE", reader.name()).to(Relation)
    reader.end()
    rights.need(other)
    if ("TEMPORARY" in table.traits) != ("TEMPORARY" in other.traits):
        raise errors.unsupported("swapping a temporary table with one that is not")
    table.parent, table.name, other.parent, other.name = other.parent, other.name, table.parent, table.name
    link(session, table)
    link(session, other)


def add(session: Session, reader: Reader, table: Relation) -> None:
    draft = replace(table, columns=list(table.columns), foreign_keys=list(table.foreign_keys))
    definition = Definition(session, reader, draft)
    reader.take("COLUMN")
    definition.item()
    reader.end()
    definition.resolve()
    for column in draft.columns[len(table.columns) :]:
        if table.rows and not column.nullable and column.default is None:
            raise errors.compilation(
                "002038", f"Non-nullable column '{column.name}' cannot be added without a default."
            )
        session.store.run(f"alter table {table.stored} add column {column.stored} {column.type.stored}")
        session.store.run(f"update {table.stored} set {column.stored} = {data.default(column)}")
    table.columns = draft.columns
    table.foreign_keys = [replace(fk, table=table) if fk.table is draft else fk for fk in draft.foreign_keys]


def rename_column(session: Session, reader: Reader, table: Relation) -> None:
    column = table.column(reader.identifier())
    reader.expect("TO")
    name = reader.identifier()
    reader.end()
    if any(other.name == name for other in table.columns):
        raise errors.exists(name)
    column.name = name


def drop_column(session: Session, reader: Reader, table: Relation) -> None:
    column = table.column(reader.identifier())
    reader.end()
    # user-guide/security-row-intro; unconfirmed for a conditional column.
    if any(column in masking.conditions(a) for a in masking.attachments(table) if not a.tag):
        raise errors.compilation("003553", f"Column '{column.name}' cannot be dropped, as a policy reads it.")
    if len(table.columns) == 1:
        raise errors.compilation("002038", "cannot drop the only column of a table")
    table.columns.remove(column)
    table.foreign_keys = [fk for fk in table.foreign_keys if column not in fk.columns]
