"""SQL functions, and JavaScript procedures that run under node."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import errors
from .catalog import Code
from .datatypes import read_type
from .lexer import Reader
from .lifecycle import Creation
from .results import Result
from .rewrite import Rewriter
from .session import Session, read_name

RUNNER = Path(__file__).with_name("runner.js")


def read_head(creation: Creation) -> Code:
    code, reader = creation.draft(Code), creation.reader
    code.arguments = dict(reader.bracketed(lambda: (reader.identifier(), read_type(reader)), or_none=True))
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
    if code.arguments or code.returns.family != "VARCHAR":
        raise errors.unsupported("a procedure with arguments or a result other than text, in the stand-in")
    return creation.finish(code)


def call(session: Session, reader: Reader, execute: Callable[[Session, str], Result]) -> Result:
    name = read_name(reader, "PROCEDURE")
    reader.end()
    found = session.rights().lookup("PROCEDURE", name)
    if not found:
        raise errors.compilation("002141", f"Unknown user-defined function {'.'.join(name).removesuffix('()')}")
    code = found.to(Code)
    # Unconfirmed for a procedure that reads no table.
    session.need_warehouse()
    # developer-guide/stored-procedure/stored-procedures-rights: the owner's roles, in the procedure's schema.
    if "CALLER" not in code.traits:
        assert code.owner
        session = replace(session, role=code.owner, secondary=False, namespace=code.path[:2], caller=session)
    outcome = run_script(code.body, lambda sql: execute(session, sql))
    if "thrown" in outcome:
        raise errors.SqlError("100132", f"JavaScript execution error: Uncaught {outcome['thrown']} in {code.name}")
    return Result([code.name], [code.returns], [[outcome["returned"]]])


def run_script(body: str, execute: Callable[[str], Result]) -> dict[str, Any]:
    """Talks with runner.js, one JSON message a line."""
    pipe = subprocess.PIPE
    with subprocess.Popen(["node", RUNNER], stdin=pipe, stdout=pipe, encoding="utf-8") as node:
        assert node.stdin and node.stdout
        reply: dict[str, Any] = {"body": body}
        while True:
            print(json.dumps(reply), file=node.stdin, flush=True)
            message: dict[str, Any] = json.loads(node.stdout.readline())
            if "sql" not in message:
                return message
            try:
                result = execute(message["sql"])
                reply = {"names": result.names, "types": [t.family for t in result.types], "rows": result.wire_rows()}
            except errors.SqlError as error:
                reply = {"code": int(error.code), "message": error.message}
