"""Reads a statement word by word."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from . import errors

Name = tuple[str, ...]
T = TypeVar("T")

TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n]*|//[^\n]*|/\*.*?\*/)
    |(?P<raw>\$\$.*?\$\$)
    |(?P<string>'(?:[^'\\]|\\.|'')*')
    |(?P<quoted>"(?:[^"]|"")+")
    |(?P<word>[A-Za-z_][A-Za-z0-9_$]*)
    |(?P<number>\d+)
    |(?P<mark>->|=>|[-+*/%=<>!|:;,.()\[\]{}$?^~&@])""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
ESCAPE = re.compile(r"''|\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[0-7]{3}|.)", re.DOTALL)
CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "0": "\0"}


class Token(NamedTuple):
    kind: str
    value: str
    start: int
    end: int


def unescape(match: re.Match[str]) -> str:
    # sql-reference/data-types-text: a backslash before any other character is dropped.
    tail = match[0][1:]
    if len(tail) == 1:
        return CONTROLS.get(tail, tail)
    return chr(int(tail[1:], 16) if tail[0] in "ux" else int(tail, 8))


def tokenize(sql: str) -> list[Token]:
    tokens, at = [], 0
    while at < len(sql):
        match = TOKEN.match(sql, at)
        if not match:
            raise errors.syntax(sql[at])
        kind, value = str(match.lastgroup), match[0]
        # sql-reference/identifiers-syntax
        if kind == "word":
            value = value.upper()
        elif kind == "quoted":
            value = value[1:-1].replace('""', '"')
        elif kind == "raw":
            kind, value = "string", value[2:-2]
        elif kind == "string":
            value = ESCAPE.sub(unescape, value[1:-1]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if kind in ("word", "quoted") and len(value) > 255:
            raise errors.compilation("001003", f"Object name '{value}' exceeds maximum length limit of 255 characters.")
        if kind != "space":
            tokens.append(Token(kind, value, at, match.end()))
        at = match.end()
    return tokens


def bound(sql: str, values: Sequence[str | None]) -> str:
    """With a constant for each `?` (sql-reference/bind-variables)."""
    marks = [token for token in tokenize(sql) if token[:2] == ("mark", "?")]
    if len(marks) != len(values):
        raise errors.compilation("002049", "Bind variable ? not set.")
    for mark, value in reversed(list(zip(marks, values, strict=True))):
        constant = "null" if value is None else "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"
        sql = sql[: mark.start] + constant + sql[mark.end :]
    return sql


def spell(*name: str) -> str:
    """A name as Snowflake prints it: quoted only where it has to be."""
    return ".".join(
        part if re.fullmatch(r"[A-Z_][A-Z0-9_$]*", part) else '"' + part.replace('"', '""') + '"' for part in name
    )


def parse_name(text: str) -> Name:
    reader = Reader(text)
    name = reader.name()
    reader.end()
    return name


class Reader:
    def __init__(self, sql: str) -> None:
        self.sql = sql
        self.tokens = tokenize(sql)
        self.at = 0
        if self.tokens and self.tokens[-1][:2] == ("mark", ";"):
            self.tokens.pop()
        if count := sum(token[:2] == ("mark", ";") for token in self.tokens):
            message = f"Actual statement count {count + 1} did not match the desired statement count 1."
            raise errors.SqlError("000008", message)

    @property
    def done(self) -> bool:
        return self.at == len(self.tokens)

    def unexpected(self) -> errors.SqlError:
        return errors.syntax("<EOF>" if self.done else self.tokens[self.at].value)

    def sees(self, words: str) -> bool:
        wanted = words.split()
        ahead = self.tokens[self.at : self.at + len(wanted)]
        return [token.value for token in ahead if token.kind in ("word", "mark")] == wanted

    def take(self, words: str) -> bool:
        found = self.sees(words)
        self.at += len(words.split()) if found else 0
        return found

    def take_any(self, choices: Iterable[str]) -> str | None:
        return next((words for words in sorted(choices, key=len, reverse=True) if self.take(words)), None)

    def expect(self, *choices: str) -> str:
        found = self.take_any(choices)
        if found is None:
            raise self.unexpected()
        return found

    def end(self) -> None:
        if not self.done:
            raise self.unexpected()

    def value(self, *kinds: str) -> str:
        if self.done or self.tokens[self.at].kind not in kinds:
            raise self.unexpected()
        self.at += 1
        return self.tokens[self.at - 1].value

    def string(self) -> str:
        return self.value("string")

    def number(self) -> int:
        return int(self.value("number"))

    def identifier(self) -> str:
        return self.value("word", "quoted")

    def name(self) -> Name:
        parts = [self.identifier()]
        while self.take("."):
            parts.append(self.identifier())
        return tuple(parts)

    def comment(self) -> str | None:
        return self.string() if self.take("COMMENT =") else None

    def several(self, read: Callable[[], T]) -> list[T]:
        items = [read()]
        while self.take(","):
            items.append(read())
        return items

    def bracketed(self, read: Callable[[], T], *, or_none: bool = False) -> list[T]:
        self.expect("(")
        items = [] if or_none and self.sees(")") else self.several(read)
        self.expect(")")
        return items

    def text(self, *stops: str) -> str:
        """The source up to the end, or to the first of `stops` outside brackets."""
        first, depth = self.at, 0
        starts = {stop.split()[0] for stop in stops}
        while not self.done:
            token = self.tokens[self.at]
            if depth == 0 and self.at > first and token.value in starts and any(map(self.sees, stops)):
                break
            if token.kind == "mark":
                depth += (token.value in "([{") - (token.value in ")]}")
            self.at += 1
        if self.at == first:
            raise self.unexpected()
        return self.sql[self.tokens[first].start : self.tokens[self.at - 1].end]
