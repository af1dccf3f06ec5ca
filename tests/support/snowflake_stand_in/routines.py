"""SQL functions, and JavaScript procedures that run under node."""

import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import errors, transactions
from .catalog import Code
from .datatypes import Type, read_type
from .lexer import Reader, tokenize
from .lifecycle import Creation
from .results import Result
from .rewrite import Rewriter
from .session import Session

RUNNER = Path(__file__).with_name("runner.js")
Binds = Sequence[str | None]


def read_head(creation: Creation) -> Code:
    code, reader = creation.draft(Code), creation.reader

    def argument() -> tuple[str, Type]:
        named = reader.identifier(), read_type(reader)
        # developer-guide/udf-stored-procedure-arguments
        code.optional += reader.take("DEFAULT NULL")
        return named

    code.arguments = dict(reader.bracketed(argument, or_none=True))
    creation.copy_grants = reader.take("COPY GRANTS")
    reader.expect("RETURNS")
    code.returns = read_type(reader)
    reader.take("NOT NULL")
    return code


def create_function(creation: Creation) -> Result:
    # sql-reference/sql/create-function. It lists IF NOT EXISTS for other languages only; for SQL it is unconfirmed.
    code, reader = read_head(creation), creation.reader
    reader.take("LANGUAGE SQL")
    reader.take_any(["VOLATILE", "IMMUTABLE"])
    if reader.take("MEMOIZABLE"):
        code.traits.add("MEMOIZABLE")
    code.comment = reader.comment()
    reader.expect("AS")
    code.body = reader.string()
    return creation.finish(code, lambda: Rewriter(creation.session, dry=True).check_body(code))


def create_procedure(creation: Creation) -> Result:
    # sql-reference/sql/create-procedure
    code, reader = read_head(creation), creation.reader
    reader.expect("LANGUAGE JAVASCRIPT")
    code.comment = reader.comment()
    if reader.take_any(["EXECUTE AS OWNER", "EXECUTE AS CALLER"]) == "EXECUTE AS CALLER":
        code.traits.add("CALLER")
    reader.expect("AS")
    code.body = reader.string()
    if any(kind.family != "VARCHAR" for kind in (code.returns, *code.arguments.values())):
        raise errors.unsupported("a procedure with an argument or a result other than text, in the stand-in")
    return creation.finish(code)


def call(session: Session, reader: Reader, execute: Callable[[Session, str, Binds], Result]) -> Result:
    name, rights = reader.name(), session.rights()
    values = reader.bracketed(lambda: None if reader.take("NULL") else reader.string(), or_none=True)
    reader.end()
    for code in (thing.to(Code) for thing in rights.container("PROCEDURE", name).all("PROCEDURE")):
        lacking = len(code.arguments) - len(values)
        if code.name == name[-1] and 0 <= lacking <= code.optional and rights.has(code, "USAGE"):
            break
    else:
        raise errors.compilation("002141", f"Unknown user-defined function {'.'.join(name)}")
    # Unconfirmed for a procedure that reads no table.
    session.need_warehouse()
    # developer-guide/stored-procedure/stored-procedures-rights: the owner's roles, in the procedure's schema.
    if "CALLER" not in code.traits:
        assert code.owner
        session = replace(session, role=code.owner, secondary=False, namespace=code.path[:2], caller=session)
    arguments, outer = dict(zip(code.arguments, values + [None] * lacking, strict=True)), session.undo
    outcome = run_script(code.body, arguments, lambda sql, binds: inside(session, sql, binds, execute))
    # sql-reference/transactions: one that a procedure leaves open is rolled back, and that is an error.
    if session.undo is not None and session.undo is not outer:
        transactions.rollback(session)
        raise errors.SqlError("090237", "Scoped transaction started in stored procedure is incomplete.")
    if "thrown" in outcome:
        raise errors.SqlError("100132", f"JavaScript execution error: Uncaught {outcome['thrown']} in {code.name}")
    return Result([code.name], [code.returns], [[outcome["returned"]]])


def inside(session: Session, sql: str, binds: Binds, execute: Callable[[Session, str, Binds], Result]) -> Result:
    # developer-guide/stored-procedure/stored-procedures-rights: the first is the account's, the second the caller's.
    if session.caller and session.catalog.parameters["QUOTED_IDENTIFIERS_IGNORE_CASE"] == "true":
        for token in reversed([token for token in tokenize(sql) if token.kind == "quoted"]):
            sql = sql[: token.start] + sql[token.start : token.end].upper() + sql[token.end :]
    result = execute(session, sql, binds)
    return replace(result, rows=result.rows[: session.rows_per_resultset or None])


def run_script(body: str, arguments: dict[str, str | None], execute: Callable[[str, Binds], Result]) -> dict[str, Any]:
    """Talks with runner.js, one JSON message a line."""
    pipe = subprocess.PIPE
    with subprocess.Popen(["node", RUNNER], stdin=pipe, stdout=pipe, encoding="utf-8") as node:
        assert node.stdin and node.stdout
        reply: dict[str, Any] = {"body": body, "given": arguments}
        while True:
            print(json.dumps(reply), file=node.stdin, flush=True)
            message: dict[str, Any] = json.loads(node.stdout.readline())
            if "sql" not in message:
                return message
            try:
                result = execute(message["sql"], message["binds"])
                reply = {"names": result.names, "types": [t.family for t in result.types], "rows": result.wire_rows()}
            except errors.SqlError as error:
                reply = {"code": int(error.code), "message": error.message}


def run_block(session: Session, reader: Reader, execute: Callable[[Session, str], Result]) -> Result:
    """Of Snowflake Scripting, only `begin …; exception when statement_error then …; end`."""
    block = reader.string()
    reader.end()
    ends = [token.start for token in tokenize(block) if token[:2] == ("mark", ";")]
    *steps, handler, last = (
        block[start + 1 : end].strip() for start, end in zip([-1, *ends], [*ends, None], strict=True)
    )
    catching = "exception when statement_error then "
    if not (steps and steps[0].startswith("begin ") and handler.startswith(catching) and last == "end"):
        raise errors.unsupported("this block, in the stand-in")
    try:
        for step in steps:
            execute(session, step.removeprefix("begin "))
    except errors.SqlError:
        execute(session, handler.removeprefix(catching))
    return Result(["anonymous block"], [Type("VARCHAR", (1,))], [[None]])
