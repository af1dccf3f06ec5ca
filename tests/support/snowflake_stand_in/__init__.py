"""A stand-in for a Snowflake account, for tests that have no real one.

Rows live in fakesnow. This package adds the driver protocol, privileges, tags, policies and procedures.
A comment on each rule names the page under https://docs.snowflake.com/en/ that it follows, or says
"unconfirmed". The docs list few error codes, so most of those are unconfirmed too.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .account import Account
from .errors import SqlError
from .server import Server

__all__ = ["Account", "SqlError", "running"]


@contextmanager
def running(edition: str = "enterprise") -> Iterator[Account]:
    """A fresh account that answers on `account.port` of 127.0.0.1."""
    account = Account(edition)
    with Server(account) as server:
        account.port = server.server_port
        thread = threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True)
        thread.start()
        try:
            yield account
        finally:
            server.shutdown()
            thread.join()
            account.close()
