"""What Snowflake remembers of statements: their texts, their results and what they read."""

import json
import re

from . import errors
from .datatypes import plain
from .results import Result, listing
from .session import Rights, Session
from .template import Hole

ACCESS_HISTORY = ("SNOWFLAKE", "ACCOUNT_USAGE", "ACCESS_HISTORY")


def answer(session: Session, rights: Rights, hole: Hole) -> Result | None:
    if hole.name == ACCESS_HISTORY:
        return accesses(rights)
    if hole.name[-2:] == ("INFORMATION_SCHEMA", "QUERY_HISTORY_BY_SESSION"):
        limit = int(re.sub(r"\D", "", hole.arguments[0]))
        rows = [{"QUERY_ID": query_id, "QUERY_TEXT": text} for query_id, text, _ in session.queries]
        return listing("QUERY_ID, QUERY_TEXT", rows[-limit:])
    if hole.name == ("RESULT_SCAN",):
        # sql-reference/functions/result_scan: it goes by the user, and checks no role.
        for query_id, _, result in session.queries:
            if hole.constants == (("0", query_id),):
                names = [f"COLUMN_{number}" for number, _ in enumerate(result.names)]
                return Result(names, [plain("VARCHAR")] * len(names), result.wire_rows())
        raise errors.SqlError("000709", "Statement not found")
    if hole.name == ("GET_QUERY_OPERATOR_STATS",):
        return listing("OPERATOR_ATTRIBUTES:VARIANT", [{"OPERATOR_ATTRIBUTES": "{}"}])
    return None


def accesses(rights: Rights) -> Result:
    # sql-reference/account-usage/access_history. The real one is up to three hours late.
    catalog = rights.catalog
    if catalog.edition == "standard" or not rights.touches(catalog.viewer):
        raise errors.missing("SCHEMA", "SNOWFLAKE.ACCOUNT_USAGE")
    rows = [
        {
            "QUERY_START_TIME": moment.isoformat(),
            "USER_NAME": user,
            "BASE_OBJECTS_ACCESSED": json.dumps(
                [{"objectDomain": "Table", "objectName": table, "columns": [{"columnName": it} for it in columns]}]
            ),
        }
        for moment, user, table, columns in catalog.accesses
    ]
    return listing("QUERY_START_TIME:TIMESTAMP_LTZ, USER_NAME, BASE_OBJECTS_ACCESSED:ARRAY", rows)
