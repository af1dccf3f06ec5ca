"""Internal stages, and COPY INTO from their CSV and JSON files (sql-reference/sql/copy-into-table)."""

import csv
import gzip
import hashlib
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from . import data, errors
from .catalog import Column, Relation, Stage
from .datatypes import plain
from .lexer import Reader, parse_name, tokenize
from .lifecycle import Creation
from .results import Result, Row, listing, status
from .rewrite import Rewriter
from .session import Session
from .template import quote, translate

Options = dict[str, Any]
FORMAT: Options = {
    "TYPE": "CSV",
    "FIELD_DELIMITER": ",",
    "FIELD_OPTIONALLY_ENCLOSED_BY": "NONE",
    "ESCAPE_UNENCLOSED_FIELD": "\\",
    "EMPTY_FIELD_AS_NULL": "TRUE",
    "NULL_IF": ["\\N"],
    "SKIP_BLANK_LINES": "FALSE",
    "ENCODING": "UTF8",
    "COMPRESSION": "AUTO",
}
COPY: Options = {"FILES": None, "PATTERN": ".*", "ON_ERROR": "ABORT_STATEMENT", "PURGE": "FALSE", "FORCE": "FALSE"}
# The page lists Shift_JIS, and not Windows' additions to it.
CODECS = {"UTF8": "utf-8-sig", "SHIFTJIS": "shift_jis", "EUCJP": "euc_jp", "UTF16LE": "utf-16", "WINDOWS1252": "cp1252"}
# user-guide/querying-metadata
METADATA = {
    "METADATA$FILENAME": "VARCHAR",
    "METADATA$FILE_CONTENT_KEY": "VARCHAR",
    "METADATA$FILE_ROW_NUMBER": "NUMBER",
}
LOADED = (
    "file, status, rows_parsed:NUMBER, rows_loaded:NUMBER, errors_seen:NUMBER, first_error, first_error_line:NUMBER"
)


def create(creation: Creation) -> Result:
    stage = creation.draft(Stage)
    stage.comment = creation.reader.comment()
    return creation.finish(stage)


def put(session: Session, stage_name: str, path: str, content: bytes) -> None:
    # sql-reference/sql/put
    rights = session.rights()
    stage = rights.find("STAGE", parse_name(stage_name)).to(Stage)
    rights.need(stage, "WRITE")
    stage.files[path] = content


def read_options(reader: Reader, defaults: Options) -> Options:
    options = dict(defaults)
    while name := reader.take_any(defaults):
        reader.expect("=")
        if name == "FILE_FORMAT":
            reader.expect("(")
            options[name] = read_options(reader, FORMAT)
            reader.expect(")")
        else:
            is_list = reader.sees("(")
            options[name] = reader.bracketed(reader.string, or_none=True) if is_list else reader.value("string", "word")
    return options


def records(content: bytes, form: Options) -> Iterator[list[str | None] | str]:
    """Each record's fields, or what is wrong with it. Like the server's, such a message quotes the record."""
    content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    if form["TYPE"] == "JSON":
        for line in content.splitlines():
            yield [json.dumps(json.loads(line))]
        return
    text = io.StringIO(content.decode(CODECS[form["ENCODING"]], "replace"), newline="")
    enclosure, escape = form["FIELD_OPTIONALLY_ENCLOSED_BY"], form["ESCAPE_UNENCLOSED_FIELD"]
    lines = csv.reader(
        text,
        delimiter=form["FIELD_DELIMITER"],
        quotechar=None if enclosure == "NONE" else enclosure,
        quoting=csv.QUOTE_NONE if enclosure == "NONE" else csv.QUOTE_MINIMAL,
        escapechar=None if escape == "NONE" else escape,
        strict=True,
    )
    nulls = form["NULL_IF"] + [""] * (form["EMPTY_FIELD_AS_NULL"] == "TRUE")
    try:
        for fields in lines:
            if "\ufffd" in "".join(fields):
                yield f"Invalid UTF8 detected in string '{','.join(fields)}'"
            elif fields:
                yield [None if field in nulls else field for field in fields]
            elif form["SKIP_BLANK_LINES"] == "FALSE":
                yield "End of record reached while expected to parse column"
    except csv.Error:
        yield f"Found character instead of field delimiter near '{text.getvalue()[-40:]}'"


def chosen(stage: Stage, options: Options) -> list[str]:
    if options["FILES"] is None:
        # The pattern is held against the whole location. What precedes the path there is unconfirmed.
        return [path for path in sorted(stage.files) if re.fullmatch(options["PATTERN"], f"stages/0a1b/{path}")]
    if absent := [path for path in options["FILES"] if path not in stage.files]:
        raise errors.SqlError("100112", f"Remote file '{absent[0]}' was not found.")
    return list(options["FILES"])


def read_stage(session: Session, reader: Reader, privilege: str) -> Stage:
    rights = session.rights()
    stage = rights.find("STAGE", reader.name() if reader.take("@") else parse_name(reader.string().removeprefix("@")))
    rights.need(stage, privilege)
    return stage.to(Stage)


def unload(session: Session, reader: Reader) -> Result:
    # sql-reference/sql/copy-into-location, for one plain CSV file.
    stage = read_stage(session, reader, "WRITE")
    reader.expect("/")
    name = reader.text("FROM")
    reader.expect("FROM")
    result = data.run(session, Reader(reader.text("FILE_FORMAT")))
    read_options(reader, {"FILE_FORMAT": FORMAT, "SINGLE": "FALSE"})
    reader.end()
    stage.files[name] = "".join(",".join(cell or "" for cell in row) + "\n" for row in result.wire_rows()).encode()
    return status()


def copy_into(session: Session, reader: Reader) -> Result:
    """Only the form with a SELECT, for which a record may have any number of fields."""
    if reader.sees("@"):
        return unload(session, reader)
    rewriter = Rewriter(session)
    table = data.writable(rewriter, reader.name(), "INSERT")
    reader.expect("FROM ( SELECT")
    outputs = reader.text("FROM")
    reader.expect("FROM")
    stage = read_stage(session, reader, "READ")
    reader.expect(")")
    options = read_options(reader, COPY | {"FILE_FORMAT": FORMAT})
    reader.end()

    report: list[Row] = []
    rows: list[list[object]] = []
    keys = {path: hashlib.md5(stage.files[path]).hexdigest() for path in chosen(stage, options)}
    keys = {path: key for path, key in keys.items() if options["FORCE"] == "TRUE" or (path, key) not in table.loaded}
    for path, key in keys.items():
        parsed = list(enumerate(records(stage.files[path], options["FILE_FORMAT"]), 1))
        faults = [(line, fault) for line, fault in parsed if isinstance(fault, str)]
        if faults and options["ON_ERROR"] != "CONTINUE":
            raise errors.SqlError("100069", faults[0][1])
        rows += [[path, key, line, *fields] for line, fields in parsed if not isinstance(fields, str)]
        outcome = "LOAD_FAILED" if faults and len(faults) == len(parsed) else "PARTIALLY_LOADED" if faults else "LOADED"
        counts = {"rows_parsed": len(parsed), "rows_loaded": len(parsed) - len(faults), "errors_seen": len(faults)}
        first = dict(zip(("first_error_line", "first_error"), faults[0], strict=True)) if faults else {}
        report.append({"file": f"{stage.name.lower()}/{path}", "status": outcome, **counts, **first})
    if not report:
        return status("Copy executed with 0 files processed.")
    insert(session, table, outputs, rows)
    table.loaded |= set(keys.items())
    # A purge that fails says nothing.
    if options["PURGE"] == "TRUE" and rewriter.rights.has(stage, "WRITE"):
        for path in keys:
            del stage.files[path]
    return listing(LOADED, report)


def insert(session: Session, table: Relation, outputs: str, rows: list[list[object]]) -> None:
    tokens = tokenize(outputs)
    marks = [(mark, number) for mark, number in zip(tokens, tokens[1:], strict=False) if mark[:2] == ("mark", "$")]
    for mark, number in reversed(marks):
        outputs = f"{outputs[: mark.start]}FIELD_{number.value}{outputs[number.end :]}"
    count = max((int(number.value) for _, number in marks), default=0)
    columns = [Column(name, plain(family)) for name, family in METADATA.items()]
    columns += [Column(f"FIELD_{n + 1}", plain("VARCHAR")) for n in range(count)]
    store = session.store
    store.run(f"create or replace temp table parsed ({', '.join(f'{quote(c.name)} {c.type.stored}' for c in columns)})")
    if rows:
        padded = [(row + [None] * count)[: len(columns)] for row in rows]
        cells = ", ".join(f"row ->> {n}" for n in range(len(columns)))
        store.duck.execute(
            f"insert into parsed select {cells} from (select unnest(?::json::json[]) as row)", [json.dumps(padded)]
        )
    data.fill(store, table, table.columns, f"{translate(f'select {outputs}').sql} from parsed")
