"""A session's limit on its statements. It is read, and no statement here runs long enough to meet it."""

from .lexer import Reader


def read_setting(reader: Reader) -> bool:
    """Whether the ALTER SESSION was about that limit."""
    # sql-reference/parameters#statement-timeout-in-seconds
    if reader.take("SET STATEMENT_TIMEOUT_IN_SECONDS ="):
        reader.number()
        return True
    return reader.take("UNSET STATEMENT_TIMEOUT_IN_SECONDS")
