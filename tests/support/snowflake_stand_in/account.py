"""The account as a test holds it: its statements, its records and its faults."""

import re
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import uuid4

from . import data, governance, grants, lifecycle, merge, objects, routines, show, stages, tables, transactions
from .catalog import POLICIES, RELATIONS, Catalog, User
from .lexer import Reader, bound
from .results import Result, status
from .session import Session, Temporaries
from .store import Store

CREATORS: dict[str, Callable[[lifecycle.Creation], Result]] = {
    **dict.fromkeys(POLICIES, governance.create_policy),
    "TAG": governance.create_tag,
    "TABLE": tables.create_table,
    "VIEW": tables.create_view,
    "MATERIALIZED VIEW": tables.create_view,
    "STREAM": tables.create_stream,
    "FUNCTION": routines.create_function,
    "PROCEDURE": routines.create_procedure,
    "STAGE": stages.create,
    "SEQUENCE": objects.create_sequence,
    "USER": objects.create_user,
}


def create(session: Session, reader: Reader) -> Result:
    creation = lifecycle.Creation.read(session, reader)
    return CREATORS.get(creation.kind, objects.create)(creation)


STATEMENTS: dict[str, Callable[[Session, Reader], Result]] = {
    **{f"ALTER {kind}": partial(tables.alter, kind) for kind in RELATIONS},
    **{f"ALTER {kind}": partial(governance.alter_policy, kind) for kind in POLICIES},
    **{f"ALTER {kind}": partial(objects.alter_container, kind) for kind in ("DATABASE", "SCHEMA")},
    "ALTER DYNAMIC TABLE": partial(tables.alter, "TABLE"),
    "ALTER ACCOUNT": objects.alter_account,
    "ALTER SESSION": objects.alter_session,
    "ALTER TAG": governance.alter_tag,
    "ALTER USER": objects.alter_user,
    "BEGIN": transactions.begin,
    "COMMENT ON": lifecycle.comment,
    "COMMIT": transactions.commit,
    "COPY INTO": stages.copy_into,
    "CREATE": create,
    "DESC": show.describe,
    "DESCRIBE": show.describe,
    "DROP": lifecycle.drop,
    "EXPLAIN": data.explain,
    "GRANT": grants.grant,
    "MERGE INTO": merge.merge,
    "REVOKE": grants.revoke,
    "ROLLBACK": transactions.rollback,
    "TRUNCATE": data.truncate,
    "USE": objects.use,
}
DDL = ("ALTER", "COMMENT", "CREATE", "DROP", "GRANT", "REVOKE")


class Account:
    def __init__(self, edition: str) -> None:
        self.port = 0
        # Every statement that came over HTTP or from a procedure, their bound values, and each login request.
        self.history: list[str] = []
        self.binds: list[str | None] = []
        self.logins: list[dict[str, Any]] = []
        # Called before each statement of `history`; a SqlError from it fails the statement.
        self.before: Callable[[str], object] | None = None
        # Sessions expire after each so many statements over HTTP.
        self.expire_every: int | None = None
        # Only their tokens do after each so many, and can be renewed.
        self.renew_every: int | None = None
        # Is given each request's path and body. It may give an HTTP status, "reset", or "reset afterwards".
        self.fault: Callable[[str, dict[str, Any]], int | str | None] | None = None
        # Whose storage holds the stages: S3, AZURE or GCS.
        self.cloud = "S3"
        # A longer result comes in chunks of so many rows.
        self.inline_rows: int | None = None
        # Each query is first answered "in progress".
        self.in_progress = False
        self.show_limit = show.MOST_ROWS

        self.lock = threading.RLock()
        self.catalog = Catalog(edition)
        self.store = Store()
        # By token. An expired one maps to None.
        self.sessions: dict[str, Session | None] = {}
        # By master token, those that have not ended.
        self.open_sessions: dict[str, Session] = {}
        self.temporaries: Temporaries = {}

    @property
    def users(self) -> dict[str, User]:
        return {user.name: user.to(User) for user in self.catalog.all("USER")}

    def sql(self, statement: str, role: str = "ACCOUNTADMIN") -> list[dict[str, str | None]]:
        """Runs one statement as `role` alone, whose name is exact. It needs no user and no warehouse."""
        with self.lock:
            session = Session(self.catalog, self.store, self.catalog.role(role), temporaries=self.temporaries)
            result = self.execute(session, statement)
        return [dict(zip(result.names, row, strict=True)) for row in result.wire_rows()]

    def put(self, stage: str, path: str, content: bytes, role: str) -> None:
        with self.lock:
            stages.put(Session(self.catalog, self.store, self.catalog.role(role)), stage, path, content)

    def expire_tokens(self) -> None:
        with self.lock:
            self.sessions = dict.fromkeys(self.sessions)

    def expire_sessions(self) -> None:
        with self.lock:
            self.expire_tokens()
            self.open_sessions.clear()

    def advance(self, seconds: float) -> None:
        """Puts the account's clock forward."""
        with self.lock:
            self.catalog.ahead += timedelta(seconds=seconds)
            self.store.run(f"set variable seconds_ahead = {self.catalog.ahead.total_seconds()}")

    def close(self) -> None:
        with self.lock:
            self.store.close()

    def receive(self, session: Session, statement: str, binds: Sequence[str | None] = ()) -> Result:
        self.history.append(statement)
        self.binds += binds
        if self.before:
            self.before(statement)
        result = self.execute(session, bound(statement, binds) if binds else statement)
        if not session.caller:
            session.queries.append((str(uuid4()), statement, result))
        return result

    def execute(self, session: Session, statement: str) -> Result:
        self.catalog.end_expired_grants()
        if match := re.fullmatch(r"select (\S+)\.nextval", statement):
            return objects.next_value(session, match[1])
        reader = Reader(statement)
        if reader.take("CALL SYSTEM$WAIT ("):
            self.advance(reader.number())
            return status()
        if reader.take("EXECUTE IMMEDIATE"):
            return routines.run_block(session, reader, self.execute)
        if any(map(reader.sees, data.STARTS)):
            return data.run(session, reader)
        # sql-reference/transactions: DDL commits the open transaction.
        if any(map(reader.sees, DDL)):
            transactions.commit(session)
        if reader.take("SHOW"):
            return show.show(session, reader, self.show_limit)
        if reader.take("CALL"):
            return routines.call(session, reader, self.receive)
        return STATEMENTS[reader.expect(*STATEMENTS)](session, reader)
