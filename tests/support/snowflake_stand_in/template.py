"""Translates a query or expression to DuckDB's SQL, leaving holes for whatever depends on the session.

A mask can have 100 KB of SQL, so each text is translated once. For the same reason, and because some of
them are wrong for masks (TRIM loses its characters, NUMBER becomes BIGINT), only a choice of fakesnow's
rewrites runs, in one pass.
"""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from uuid import uuid4

import sqlglot
from fakesnow import transforms
from sqlglot import exp
from sqlglot.dialects.snowflake import Snowflake
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.parsers.snowflake import SnowflakeParser

from . import errors
from .datatypes import Type, plain, read_type
from .functions import FUNCTIONS, literal
from .lexer import Name, Reader, tokenize

# Masks nest deeply, and sqlglot recurses.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 50_000))

MARK = f"hole_{uuid4().hex[:8]}_"
HOLE = re.compile(MARK + r"(\d+)_")
CONTEXT = {
    exp.CurrentRole: "CURRENT_ROLE",
    exp.CurrentSecondaryRoles: "CURRENT_SECONDARY_ROLES",
    exp.CurrentUser: "CURRENT_USER",
    exp.CurrentWarehouse: "CURRENT_WAREHOUSE",
}
BORROWED: list[Callable[[Any], Any]] = [
    transforms.try_parse_json,
    transforms.split,
    transforms.indices_to_json_extract,
    transforms.json_extract_precedence,
    transforms.regex_replace,
    transforms.regex_substr,
    transforms.to_date,
    transforms.to_timestamp,
    transforms.to_variant,
    transforms.object_construct,
    transforms.array_size,
    transforms.datediff_string_literal_timestamp_cast,
    transforms.values_columns,
    transforms.hex_string,
]


class Parser(SnowflakeParser):
    """Leaves the calls that `functions` translates as they were written."""

    FUNCTIONS = {name: f for name, f in SnowflakeParser.FUNCTIONS.items() if name not in FUNCTIONS}
    FUNCTION_PARSERS = {name: f for name, f in SnowflakeParser.FUNCTION_PARSERS.items() if name not in FUNCTIONS}


@dataclass(frozen=True)
class Hole:
    kind: str  # "table", "table function", "call" or "argument"
    name: Name
    arguments: tuple[str, ...] = ()
    # The arguments that are text constants, by keyword or by position.
    constants: tuple[tuple[str, str], ...] = ()


@dataclass
class Template:
    sql: str = ""
    is_query: bool = False
    holes: list[Hole] = field(default_factory=list)
    # Every name in the text; None if `*` may reach any column.
    names: set[str] | None = None
    # For output columns: the type that one is cast to, or the column that it repeats.
    origins: dict[str, Type | str] = field(default_factory=dict)


def encode(name: str) -> str:
    """DuckDB ignores the case of names, so lower-case letters get a mark."""
    return re.sub(r"[a-z^]", r"^\g<0>", name)


def quote(name: str) -> str:
    return '"' + encode(name).replace('"', '""') + '"'


def unquote(name: str) -> str:
    return re.sub(r"\^(.)", r"\1", name)


def parse(text: str) -> Any:
    # sqlglot keeps the backslash of an unknown escape, so it gets the strings with none.
    pieces, at = [], 0
    for token in tokenize(text):
        source = text[token.start : token.end]
        # sqlglot lacks this type, which is text here.
        if token[:2] == ("word", "IPADDRESS"):
            source = "VARCHAR"
        if token.kind == "string":
            source = "'" + token.value.replace("\\", "\\\\").replace("'", "\\'") + "'"
        pieces.append(source if token.start == at else " " + source)
        at = token.end
    sql, dialect = "".join(pieces), Snowflake()
    try:
        trees = Parser(dialect=dialect).parse(dialect.tokenize(sql), sql)
    except SqlglotError as error:
        raise errors.compilation("001003", f"syntax error: {str(error).splitlines()[0]}") from None
    if len(trees) != 1 or not isinstance(trees[0], exp.Query | exp.Condition | exp.Values):
        raise errors.syntax(text[:40])
    return trees[0]


@lru_cache(maxsize=4096)
def translate(text: str, arguments: Name = ()) -> Template:
    """`arguments` are those of the policy or function whose body `text` is."""
    try:
        return Translator(arguments).run(parse(text))
    except (SqlglotError, NotImplementedError) as error:
        raise errors.unsupported(f"{error}, in the stand-in") from None


def declared(cast: Any) -> Type:
    # sqlglot calls a bare ARRAY an array of some element type.
    return plain("ARRAY") if cast.to.is_type("array") else read_type(Reader(cast.to.sql("snowflake")))


class Translator:
    def __init__(self, arguments: Name) -> None:
        self.arguments = arguments
        self.template = Template()
        self.holes: dict[Hole, int] = {}
        self.common_tables: set[str] = set()
        self.generator = sqlglot.Dialect.get_or_raise("duckdb").generator(unsupported_level=ErrorLevel.RAISE)

    def run(self, tree: Any) -> Template:
        template = self.template
        template.is_query = isinstance(tree, exp.Query)
        for output in list(tree.selects) if template.is_query else []:
            if not isinstance(output, exp.Alias | exp.Column | exp.Star):
                alias = exp.Alias(alias=exp.to_identifier(output.sql("snowflake").upper()[:255], quoted=True))
                output.replace(alias)
                alias.set("this", output)
        root = exp.Paren(this=tree)
        nodes: list[Any] = list(root.walk())[1:]
        names = set()
        for node in nodes:
            if isinstance(node, exp.Identifier):
                name = node.name if node.quoted else node.name.upper()
                names.add(name)
                node.set("this", encode(name))
                node.set("quoted", True)
        if not any(isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count) for node in nodes):
            template.names = names
        self.common_tables = {node.alias for node in nodes if isinstance(node, exp.CTE)}
        for output in tree.selects if template.is_query else []:
            value = output.unalias().unnest()
            if isinstance(value, exp.Cast | exp.Column):
                origin = declared(value) if isinstance(value, exp.Cast) else unquote(value.name)
                template.origins[unquote(output.alias_or_name)] = origin
        for node in reversed(nodes):
            new = self.rewrite(node)
            if new is not node:
                node.replace(exp.Var(this=new) if isinstance(new, str) else new)
        template.sql = self.sql(root.this)
        template.holes = list(self.holes)
        return template

    def sql(self, node: Any) -> str:
        return self.generator.generate(node, copy=False)

    def hole(self, hole: Hole) -> str:
        return f"{MARK}{self.holes.setdefault(hole, len(self.holes))}_"

    def rewrite(self, node: Any) -> Any:
        """A node, or finished SQL, to stand for one whose children are rewritten already."""
        if isinstance(node, exp.Literal):
            return literal(node.name) if "\0" in node.name else node
        if isinstance(node, exp.Column):
            if not node.table and unquote(node.name) in self.arguments:
                return self.hole(Hole("argument", (unquote(node.name),)))
            node.set("db", None)
            node.set("catalog", None)
        elif isinstance(node, exp.Table):
            if node.db or node.name not in self.common_tables:
                name = tuple(unquote(part.name) for part in node.parts)
                node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
                node.set("this", exp.Var(this=self.hole(Hole("table", name))))
                node.set("db", None)
                node.set("catalog", None)
        elif isinstance(node, exp.TableSample) and node.args.get("size"):
            # sql-reference/constructs/sample: a fixed size gives that many rows, or all if there are fewer.
            node.set("method", exp.var("RESERVOIR"))
        elif isinstance(node, exp.TableFromRows):
            if isinstance(node.this, exp.Var) and node.this.name.startswith("(select unnest"):
                return node.this.name
            if isinstance(node.this, exp.Var):
                return exp.Table(this=node.this, alias=node.args.get("alias"))
        elif isinstance(node, exp.Dot) and isinstance(node.expression, exp.Anonymous):
            return self.call(node, [unquote(part.name) for part in node.this.find_all(exp.Identifier, bfs=False)])
        elif isinstance(node, exp.Anonymous):
            return node if isinstance(node.parent, exp.Dot) else self.call(node, [])
        elif type(node) in CONTEXT:
            return self.hole(Hole("call", (CONTEXT[type(node)],)))
        elif isinstance(node, exp.CurrentTimestamp):
            return "sf_now()"
        elif isinstance(node, exp.Cast):
            return self.cast(node)
        elif isinstance(node, exp.Array):
            return f"json_array({', '.join(map(self.sql, node.expressions))})"
        elif isinstance(node, exp.Div):
            # DuckDB divides in floating point, which is not exact for 64 bits.
            is_whole = isinstance(node.parent, exp.Cast) and re.match(r"NUMBER.*,0\)", str(declared(node.parent)))
            return f"{'sf_whole_quotient' if is_whole else 'sf_divide'}({self.sql(node.left)}, {self.sql(node.right)})"
        elif isinstance(node, exp.Func | exp.Bracket | exp.Values | exp.HexString):
            for transform in BORROWED:
                if (new := transform(node)) is not node:
                    return new
        return node

    def call(self, node: Any, qualifiers: list[str]) -> str:
        call = node.expression if qualifiers else node
        name = unquote(call.name) if isinstance(call.this, exp.Identifier) else call.name.upper()
        constants = []
        for position, argument in enumerate(call.expressions):
            is_named = isinstance(argument, exp.Kwarg)
            value = argument.expression if is_named else argument
            if value.is_string:
                constants.append((argument.this.name.upper() if is_named else str(position), value.name))
        arguments = tuple(self.sql(argument) for argument in call.expressions)
        if not qualifiers and name in FUNCTIONS:
            try:
                return FUNCTIONS[name](*arguments)
            except TypeError:
                raise errors.compilation("000939", f"wrong number of arguments for function {name}") from None
        kind = "table function" if isinstance(node.parent, exp.TableFromRows) else "call"
        return self.hole(Hole(kind, (*qualifiers, name), arguments, tuple(constants)))

    def cast(self, node: Any) -> str:
        to, value = declared(node), self.sql(node.this)
        if isinstance(node.this.unnest(), exp.JSONExtract) and to.stored != "JSON":
            value = f"({value} ->> '$')"
        if (
            isinstance(node.this, exp.Column)
            and node.this.table
            and node.this.name == "VALUE"
            and to.family == "VARCHAR"
        ):
            value = f"sf_text({value})"
        if to.stored == "JSON":
            return f"to_json({value})"
        if to.family in ("TIMESTAMP_TZ", "TIMESTAMP_LTZ") and node.this.is_string:
            return FUNCTIONS["TO_TIMESTAMP_TZ"](value)
        sql = f"{'try_cast' if isinstance(node, exp.TryCast) else 'cast'}({value} as {to.stored})"
        # sql-reference/functions/cast: a text that is too long is an error, and is not cut.
        return f"sf_fit({sql}, {to.sizes[0]})" if to.family == "VARCHAR" and to != plain("VARCHAR") else sql
