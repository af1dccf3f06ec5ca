"""MERGE, with one UPDATE and one INSERT at most. It follows sql-reference/sql/merge."""

from . import data, errors
from .catalog import Column
from .datatypes import plain
from .lexer import Reader, spell
from .results import Result, listing
from .rewrite import ROW_ID, Rewriter
from .session import Session


def merge(session: Session, reader: Reader) -> Result:
    rewriter, store = Rewriter(session), session.store
    table = rewriter.target = data.writable(rewriter, reader.name())
    reader.take("AS")
    alias = spell(table.name if reader.sees("USING") else reader.identifier())
    reader.expect("USING")
    target, source = f"{table} as {alias}", reader.text("ON")
    reader.expect("ON")
    matches = reader.text("WHEN")

    def assignment() -> tuple[Column, str]:
        column = table.column(reader.name()[-1])
        reader.expect("=")
        return column, reader.text(",", "WHEN MATCHED", "WHEN NOT MATCHED")

    def selected(values: list[str]) -> str:
        return ", ".join(f"{value} as {spell(f'stand-in {n}')}" for n, value in enumerate(values))

    changes: dict[Column, str] = {}
    added: list[Column] = []
    # Both are worked out before either takes effect.
    while not reader.done:
        is_matched = reader.expect("WHEN MATCHED", "WHEN NOT MATCHED") == "WHEN MATCHED"
        condition = reader.text("THEN") if reader.take("AND") else "true"
        reader.expect("THEN UPDATE SET" if is_matched else "THEN INSERT")
        rewriter.rights.need(table, "UPDATE" if is_matched else "INSERT")
        if is_matched:
            changes = dict(reader.several(assignment))
            values = selected([f"{alias}.{spell(ROW_ID)}", *changes.values()])
            query = f"select {values} from {target} join {source} on {matches} where {condition}"
        else:
            added = [table.column(name) for name in reader.bracketed(reader.identifier)]
            reader.expect("VALUES")
            values = selected(reader.bracketed(lambda: reader.text(",", ")")))
            is_new = f"not exists (select 1 from {target} where {matches})"
            query = f"select {values} from {source} where {is_new} and ({condition})"
        store.run(f"create or replace temp table {'changed' if is_matched else 'added'} as {rewriter.query(query)}")

    updated = inserted = 0
    if added:
        data.stage(store, added, "select * from added")
    if changes:
        row = Column(ROW_ID, plain("NUMBER"))
        data.stage(store, [row, *changes], "select * from changed")
        if store.run(f"select 1 from incoming group by {row.stored} having count(*) > 1"):
            raise errors.SqlError("100090", "Duplicate row detected during DML action")
        updated = data.assign(store, table, row, list(changes))
    if added:
        inserted = data.fill(store, table, added, "select * from added")
    counts = {"number of rows inserted": inserted, "number of rows updated": updated}
    return listing(", ".join(f"{name}:NUMBER" for name in counts), [counts])
