"""Fills a template's holes: each table becomes a subquery with its policies, each function its body."""

import json
from dataclasses import dataclass, field, replace

from . import errors, history, masking, references
from .catalog import POLICIES, Attachment, Code, Column, Relation, Tag, Thing, storage_name
from .datatypes import Type
from .functions import literal
from .lexer import parse_name, spell
from .results import Result
from .session import Rights, Session
from .template import HOLE, Hole, Template, quote, translate

# A column of the table that an UPDATE or DELETE reads.
ROW_ID = "stand-in row"


@dataclass
class Scope:
    rights: Rights
    # The views, policies and functions whose bodies are being expanded, outermost first.
    inside: tuple[Thing, ...] = ()
    arguments: dict[str, str] = field(default_factory=dict)
    # In a policy: the tags of the column that it masks, or of the table that it filters.
    tags: dict[Tag, tuple[str, str]] | None = None


class Rewriter:
    """Serves one statement."""

    def __init__(self, session: Session, *, dry: bool = False) -> None:
        self.session = session
        self.rights = session.rights()
        # Set when the statement is only compiled.
        self.dry = dry
        # The table that an UPDATE or DELETE changes.
        self.target: Relation | None = None
        self.reads_rows = False
        self.reads_metadata = False
        # Whether it has entered a masking policy or a secure object that its role does not own.
        self.is_in_secure_object = False
        # What the statement itself names.
        self.sources: list[Relation] = []

    def query(self, text: str, scope: Scope | None = None) -> str:
        template = translate(text)
        if not template.is_query:
            raise errors.syntax(text[:40])
        return self.fill(template, scope or Scope(self.rights))

    def columns(self, text: str, sql: str) -> list[Column]:
        """The columns of a query, with the declared types that DuckDB does not keep."""
        shape, origins = self.session.store.describe(sql), translate(text).origins
        known = {column.name: column.type for source in reversed(self.sources) for column in source.columns}
        columns = []
        for name, found in zip(shape.names, shape.types, strict=True):
            origin = origins.get(name, name if translate(text).names is None else "")
            kind = origin if isinstance(origin, Type) else known.get(origin, found)
            columns.append(Column(name, kind if kind.is_like(found) else found))
        return columns

    def fill(self, template: Template, scope: Scope) -> str:
        filled: list[str] = []

        def complete(sql: str) -> str:
            return HOLE.sub(lambda match: filled[int(match[1])], sql)

        for hole in template.holes:
            if hole.kind == "argument":
                filled.append(scope.arguments[hole.name[0]])
            elif hole.kind == "call":
                filled.append(self.call(hole, [complete(argument) for argument in hole.arguments], scope))
            elif (
                hole.kind == "table function"
                or hole.name[-2:-1] == ("INFORMATION_SCHEMA",)
                or hole.name == history.ACCESS_HISTORY
            ):
                self.reads_rows = self.reads_metadata = True
                filled.append(inline(references.answer(self.session, scope.rights, hole)))
            else:
                filled.append(self.table(hole, template.names, scope))
        return complete(template.sql)

    def enter(self, thing: Thing, scope: Scope) -> Scope:
        if thing in scope.inside:
            raise errors.compilation("002037", f"'{thing}' refers to itself.")
        rights = Rights.of_owner(self.session.catalog, thing)
        is_secure = thing.kind == "MASKING POLICY" or "SECURE" in thing.traits
        self.is_in_secure_object |= is_secure and thing.owner not in self.rights.roles
        # user-guide/tables-temp-transient makes no exception for a function's body.
        if thing.kind == "FUNCTION":
            rights.temporaries = self.session.temporaries
            rights.roles |= {it.owner for it in rights.temporaries.values() if it.owner}
        return Scope(rights, (*scope.inside, thing))

    def table(self, hole: Hole, names: set[str] | None, scope: Scope) -> str:
        self.reads_rows = True
        is_target = bool(self.target and not scope.inside and scope.rights.relation(hole.name) is self.target)
        relation = scope.rights.relation(hole.name) if is_target else scope.rights.readable(hole.name)
        if not scope.inside:
            self.sources.append(relation)
        # user-guide/tag-based-masking-policies, "Limitations"
        is_lookup = any(thing.kind in POLICIES for thing in scope.inside)
        if is_lookup and any(attachment.tag for attachment in masking.attachments(relation)):
            raise errors.unsupported(f"tag-based masking on the mapping table {relation}")
        if relation.kind == "TABLE" and self.session.user and not self.dry:
            read = [column.name for column in relation.columns if names is None or column.name in names]
            self.session.catalog.accesses.append(
                (self.session.catalog.now(), self.session.user.name, str(relation), read)
            )
        alias = storage_name()
        outputs = [
            f"{self.masked(relation, column, alias, scope)} as {quote(column.name)}"
            for column in relation.columns
            if names is None or column.name in names
        ]
        if is_target:
            outputs.append(f"{alias}.rowid as {quote(ROW_ID)}")
        source = f"{relation.stored} as {alias}" if relation.kind == "TABLE" else self.view(relation, alias, scope)
        # user-guide/security-row-intro: rows are filtered first, by their raw values.
        filters = [self.apply(relation, it, alias, scope) for it in masking.filters_on(relation)]
        where = f" where {' and '.join(filters)}" if filters else ""
        return f"(select {', '.join(outputs) or '1'} from {source}{where})"

    def view(self, view: Relation, alias: str, scope: Scope) -> str:
        # user-guide/views-introduction: it reads with its owner's rights, and finds its tables by name.
        try:
            sql = self.query(view.query, self.enter(view, scope))
            count = len(view.columns)
            if translate(view.query).names is None:
                count = len(self.session.store.describe(sql).names)
        except errors.SqlError as error:
            raise errors.compilation(
                "002037", f"Failure during expansion of view '{view.name}': {error.message}"
            ) from None
        if count != len(view.columns):
            message = f"View definition for '{view}' declared {len(view.columns)} column(s), but its query has {count}."
            raise errors.compilation("002057", message)
        return f"({sql}) as {alias} ({', '.join(column.stored for column in view.columns)})"

    def masked(self, relation: Relation, column: Column, alias: str, scope: Scope) -> str:
        # user-guide/security-column-intro: wherever the column is used, and a table's policy before a view's.
        masks = masking.masks_on(relation, column)
        if not masks:
            return f"{alias}.{column.stored}"
        sql = self.apply(relation, masks[0], alias, scope)
        # release-notes/bcr-bundles/2024_04/bcr-1355: extra scale is cut, extra precision fails, text may be longer.
        if column.type.family == "NUMBER":
            # No source shows that the scale of the policy's RETURNS does not count.
            if "policies round" in self.session.catalog.quirks:
                sql = f"round({sql}, {masks[0].policy.returns.sizes[1]})"
            sql = f"trunc({sql}, {column.type.sizes[1]})"
        return f"cast({sql} as {column.type.stored})"

    def apply(self, relation: Relation, attachment: Attachment, alias: str, scope: Scope) -> str:
        masking.check(self.session.catalog, relation, attachment)
        values = [f"{alias}.{column.stored}" for column in attachment.columns]
        is_mask = attachment.policy.kind == "MASKING POLICY"
        tags = masking.tags_on(relation, attachment.columns[0] if is_mask else None)
        return self.body(attachment.policy, values, scope, tags)

    def body(self, code: Code, values: list[str], scope: Scope, tags: dict[Tag, tuple[str, str]] | None) -> str:
        inner = replace(self.enter(code, scope), arguments=dict(zip(code.arguments, values, strict=True)), tags=tags)
        return f"({self.fill(translate(code.body, tuple(code.arguments)), inner)})"

    def check_body(self, code: Code) -> None:
        """Compiles a policy or function, as its CREATE or ALTER does."""
        values = [f"cast(null as {kind.stored})" for kind in code.arguments.values()]
        sql = self.body(code, values, Scope(self.rights), {} if code.kind in POLICIES else None)
        found = self.session.store.describe(f"select {sql}").types[0]
        is_null = len(sql) < 1000 and self.session.store.run(f"select typeof({sql})") == [('"NULL"',)]
        if not (found.is_like(code.returns) or is_null or (found.family, code.returns.family) == ("NUMBER", "FLOAT")):
            message = f"Declared return type '{code.returns}' is incompatible with actual return type '{found}'"
            raise errors.compilation("001038", message)

    def call(self, hole: Hole, arguments: list[str], scope: Scope) -> str:
        session = self.session
        match hole.name, arguments:
            case ("CURRENT_ROLE",), []:
                return literal(session.role.name)
            case ("CURRENT_USER",), []:
                return literal(session.user.name if session.user else None)
            case ("CURRENT_SECONDARY_ROLES",), []:
                # sql-reference/functions/current_secondary_roles
                names = ",".join(sorted(role.name for role in session.secondary_roles() if role.kind == "ROLE"))
                return literal(json.dumps({"roles": names, "value": "ALL" if session.secondary is True else names}))
            case ("LAST_QUERY_ID",), []:
                return literal(
                    next((it for it, text, _ in reversed(session.queries) if not text.startswith("use ")), None)
                )
            case ("SYSTEM$GET_TAG",), [_, _, _] if len(hole.constants) == 3:
                return literal(tag_value(scope.rights, *(value for _, value in hole.constants)))
            case ("CURRENT_WAREHOUSE",), []:
                return literal(session.usable_warehouse())
            case ("IS_ROLE_IN_SESSION",), [name]:
                # sql-reference/functions/is_role_in_session: the active roles and those below them, in exact case.
                roles = sorted(role.name for role in self.rights.roles if role.kind == "ROLE")
                if hole.constants:
                    return str(hole.constants[0][1] in roles)
                return f"list_contains([{', '.join(map(literal, roles))}], {name})"
            case ("SYSTEM$GET_TAG_ON_CURRENT_COLUMN" | "SYSTEM$GET_TAG_ON_CURRENT_TABLE" as function,), [_]:
                # sql-reference/functions/system_get_tag_on_current_column and _table. That they give an inherited
                # value is assumed, from user-guide/object-tagging/inheritance.
                if scope.tags is None or not hole.constants:
                    raise errors.unsupported(f"{function} outside a policy")
                tag = scope.rights.find("TAG", parse_name(hole.constants[0][1]), "APPLY TAG").to(Tag)
                value, level = scope.tags.get(tag, (None, None))
                if level == "COLUMN" and function.endswith("TABLE"):
                    raise errors.unsupported(f"{function} for a tag that the column has too")
                return literal(value)
        return self.function(hole, arguments, scope)

    def function(self, hole: Hole, arguments: list[str], scope: Scope) -> str:
        is_named = len(hole.name) + len(scope.rights.namespace) >= 3
        candidates = scope.rights.container("FUNCTION", hole.name).all("FUNCTION") if is_named else []
        # sql-reference/sql/create-masking-policy: the policy's owner needs USAGE, or OWNERSHIP for a conditional one.
        around = scope.inside[-1] if scope.inside else None
        is_conditional = isinstance(around, Code) and around.kind == "MASKING POLICY" and len(around.arguments) > 1
        for code in (candidate.to(Code) for candidate in candidates):
            is_allowed = scope.rights.has(code, "OWNERSHIP" if is_conditional else "USAGE")
            if code.name == hole.name[-1] and len(code.arguments) == len(arguments) and is_allowed:
                break
        else:
            raise errors.compilation("002141", f"Unknown user-defined function {spell(*hole.name)}")
        kinds = code.arguments.values()
        values = [f"cast({value} as {kind.stored})" for value, kind in zip(arguments, kinds, strict=True)]
        sql = f"cast({self.body(code, values, scope, None)} as {code.returns.stored})"
        # DuckDB is slow to plan the hundred subqueries of a mask that reads its key through a function.
        if not arguments and code.returns.family == "VARCHAR" and translate(code.body, ()).is_query:
            return literal(None if self.dry else self.session.store.run(f"select {sql}")[0][0])
        return sql


def tag_value(rights: Rights, tag_name: str, target: str, domain: str) -> str | None:
    # sql-reference/functions/system_get_tag: USAGE on the tag's schema is enough, and an inherited value counts.
    path, name = parse_name(tag_name), parse_name(target)
    tag = rights.container("TAG", path).children.get(("TAG", path[-1]))
    if not isinstance(tag, Tag):
        raise errors.missing("TAG", tag_name)
    relation = rights.relation(name[:3], "APPLY TAG")
    column = relation.column(name[3]) if domain.upper() == "COLUMN" else None
    return masking.tags_on(relation, column).get(tag, (None, None))[0]


def inline(result: Result) -> str:
    rows = [
        ", ".join(f"cast({literal(value)} as {kind.stored})" for value, kind in zip(row, result.types, strict=True))
        for row in result.wire_rows() or [[None] * len(result.names)]
    ]
    names = ", ".join(map(quote, result.names))
    return f"(select * from (values ({'), ('.join(rows)})) as listed ({names}) limit {len(result.rows)})"
