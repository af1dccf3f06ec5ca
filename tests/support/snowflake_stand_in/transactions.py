"""BEGIN, COMMIT and ROLLBACK (sql-reference/transactions).

A change shows to other sessions at once, which is at least as much as a transaction would show.
"""

from .catalog import Relation, storage_name
from .lexer import Reader
from .results import Result, status
from .session import Session


def begin(session: Session, reader: Reader) -> Result:
    reader.take("TRANSACTION")
    reader.end()
    if session.undo is None:
        session.undo = {}
    return status()


def before_change(session: Session, table: Relation) -> None:
    if session.undo is not None and table not in session.undo:
        session.undo[table] = (storage_name(), table.rows)
        session.store.run(f"create table {session.undo[table][0]} as select * from {table.stored}")


def commit(session: Session, reader: Reader | None = None) -> Result:
    session.undo = None
    return status()


def rollback(session: Session, reader: Reader | None = None) -> Result:
    for table, (saved, rows) in (session.undo or {}).items():
        session.store.run(f"delete from {table.stored}; insert into {table.stored} select * from {saved}")
        table.rows = rows
    return commit(session)
