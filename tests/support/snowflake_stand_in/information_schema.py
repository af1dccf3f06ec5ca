"""The views of sql-reference/info-schema. They show only what the role has a privilege on."""

from collections.abc import Iterator

from .catalog import Grant, Relation, Thing
from .results import Result, Row, listing
from .session import MANAGE, Rights

PLACE = ("TABLE_CATALOG", "TABLE_SCHEMA", "TABLE_NAME")


def in_sight(rights: Rights, database: Thing) -> Iterator[Relation]:
    # MANAGE GRANTS adds nothing here.
    return (thing for thing in database.walk() if isinstance(thing, Relation) and rights.touches(thing))


def tables(rights: Rights, database: Thing) -> Result:
    def row(table: Relation) -> Row:
        stored = {"TABLE_TYPE": "BASE TABLE", "ROW_COUNT": table.rows} if table.kind == "TABLE" else {}
        return {
            **dict(zip(PLACE, table.path, strict=True)),
            "TABLE_OWNER": table.owner and table.owner.name,
            "COMMENT": table.comment,
            "TABLE_TYPE": table.kind,
            **stored,
        }

    names = f"{', '.join(PLACE)}, TABLE_OWNER, TABLE_TYPE, ROW_COUNT:NUMBER, COMMENT"
    return listing(names, map(row, in_sight(rights, database)))


def columns(rights: Rights, database: Thing) -> Result:
    sizes = {
        "VARCHAR": ["CHARACTER_MAXIMUM_LENGTH"],
        "NUMBER": ["NUMERIC_PRECISION", "NUMERIC_SCALE"],
        "TIME": ["DATETIME_PRECISION"],
    }
    rows = [
        {
            **dict(zip(PLACE, table.path, strict=True)),
            **dict(zip(sizes.get(column.type.family.partition("STAMP")[0], []), column.type.sizes, strict=False)),
            "COLUMN_NAME": column.name,
            "ORDINAL_POSITION": position,
            "DATA_TYPE": "TEXT" if column.type.family == "VARCHAR" else column.type.family,
            "IS_NULLABLE": "YES" if column.nullable else "NO",
            "KIND": "COLUMN",
        }
        for table in in_sight(rights, database)
        for position, column in enumerate(table.columns, 1)
    ]
    numbers = ", ".join(f"{name}:NUMBER" for names in (["ORDINAL_POSITION"], *sizes.values()) for name in names)
    return listing(f"{', '.join(PLACE)}, COLUMN_NAME, DATA_TYPE, IS_NULLABLE, KIND, {numbers}", rows)


def object_privileges(rights: Rights, database: Thing) -> Result:
    rows = [
        {
            **dict(zip(("OBJECT_CATALOG", "OBJECT_SCHEMA", "OBJECT_NAME"), table.path, strict=True)),
            "OBJECT_TYPE": table.granted_as,
            "GRANTEE": grant.grantee.name,
            "GRANTED_TO": grant.grantee.kind.replace(" ", "_"),
            "PRIVILEGE_TYPE": grant.privilege,
            "IS_GRANTABLE": "YES" if grant.option else "NO",
        }
        for table in in_sight(rights, database)
        if table.owner and (rights.owns(table) or rights.may(MANAGE))
        for grant in (Grant("OWNERSHIP", table.owner, option=True), *table.grants)
    ]
    names = "OBJECT_CATALOG, OBJECT_SCHEMA, OBJECT_NAME, OBJECT_TYPE, GRANTEE, GRANTED_TO, PRIVILEGE_TYPE, IS_GRANTABLE"
    return listing(names, rows)


VIEWS = {"TABLES": tables, "COLUMNS": columns, "OBJECT_PRIVILEGES": object_privileges}
