"""SELECT, INSERT, UPDATE, DELETE, TRUNCATE and EXPLAIN."""

from sqlglot import exp

from . import errors, transactions
from .catalog import Column, Relation
from .datatypes import plain
from .functions import literal, to_timestamp_tz
from .lexer import Name, Reader, spell
from .results import Result, counted, listing, status
from .rewrite import ROW_ID, Rewriter
from .session import Session
from .store import Store
from .template import parse, translate

STARTS = ("SELECT", "WITH", "(", "INSERT", "UPDATE", "DELETE")


def run(session: Session, reader: Reader) -> Result:
    return execute(Rewriter(session), reader)


def explain(session: Session, reader: Reader) -> Result:
    # sql-reference/sql/explain: it compiles, needs no warehouse, and refuses INFORMATION_SCHEMA.
    # No source says that a memoizable function's result stays out of the plan.
    if reader.take("USING TEXT") and "plans show results" in session.catalog.quirks:
        return listing("content", [{"content": Rewriter(session).query(reader.text())}])
    rewriter = Rewriter(session, dry=True)
    execute(rewriter, reader)
    if rewriter.reads_metadata:
        raise errors.SqlError("003001", "EXPLAIN command has insufficient privilege on object INFORMATION_SCHEMA")
    return listing("step:NUMBER, id:NUMBER, operation, objects", [{"operation": "GlobalStats"}])


def execute(rewriter: Rewriter, reader: Reader) -> Result:
    if reader.take("INSERT"):
        return insert(rewriter, reader)
    if reader.take("UPDATE"):
        return update(rewriter, reader)
    if reader.take("DELETE FROM"):
        return delete(rewriter, reader)
    sql = rewriter.query(reader.text())
    if rewriter.dry:
        return rewriter.session.store.describe(sql)
    if rewriter.reads_rows:
        rewriter.session.need_warehouse()
    try:
        return rewriter.session.store.query(sql)
    except errors.SqlError as error:
        # release-notes/bcr-bundles/un-bundled/bcr-1858 says that it may be redacted, and that its code stays.
        is_redacted = rewriter.is_in_secure_object and "errors show values" not in rewriter.session.catalog.quirks
        raise (
            errors.SqlError(error.code, "Error in secure object") if is_redacted and error.code[0] == "1" else error
        ) from None


def writable(rewriter: Rewriter, name: Name, *privileges: str) -> Relation:
    table = rewriter.rights.relation(name)
    if table.kind != "TABLE":
        raise errors.compilation("002203", f"The target of this statement must be a table, and '{table}' is a view.")
    for privilege in privileges:
        rewriter.rights.need(table, privilege)
    if not rewriter.dry:
        rewriter.session.need_warehouse()
        transactions.before_change(rewriter.session, table)
    return table


def insert(rewriter: Rewriter, reader: Reader) -> Result:
    # sql-reference/sql/insert: OVERWRITE needs DELETE too.
    overwrite = reader.take("OVERWRITE")
    reader.expect("INTO")
    table = writable(rewriter, reader.name(), "INSERT", *(["DELETE"] if overwrite else []))
    has_names = reader.sees("(") and not reader.sees("( SELECT") and not reader.sees("( WITH")
    columns = [table.column(name) for name in reader.bracketed(reader.identifier)] if has_names else table.columns
    is_values = reader.sees("VALUES")
    text = reader.text()
    if is_values:
        # sql-reference/sql/insert: no subquery, aggregate or semi-structured value. UUID_STRING is unconfirmed.
        text = f"select * from ({text})"
        refused = (exp.Query, exp.AggFunc, exp.Window, exp.ParseJSON, exp.Array, exp.Struct, exp.Uuid)
        if found := parse(text).find(exp.Values).find(*refused):
            raise errors.compilation("002014", f"Invalid expression [{found.sql('snowflake')}] in VALUES clause")
    sql = rewriter.query(text)
    store = rewriter.session.store
    if rewriter.dry:
        check_shape(store.describe(sql), columns)
        return status()
    return counted("inserted", fill(store, table, columns, sql, overwrite=overwrite))


def check_shape(shape: Result, columns: list[Column]) -> None:
    if len(shape.names) != len(columns):
        message = f"Insert value list does not match column list expecting {len(columns)} but got {len(shape.names)}"
        raise errors.compilation("002020", message)


def stage(store: Store, columns: list[Column], sql: str) -> None:
    """Puts a query's rows in the table `incoming`, and checks that they fit `columns`."""
    store.run(f"create or replace temp table arrived as {sql}")
    shape = store.describe("select * from arrived")
    check_shape(shape, columns)
    source = f"arrived as a ({', '.join(column.stored for column in columns)})"
    for column, found in zip(columns, shape.types, strict=True):
        # sql-reference/data-type-conversion: text does not become semi-structured by itself.
        is_text = column.type.stored == "JSON" and found.family == "VARCHAR"
        if is_text and store.run(f"select 1 from {source} where {column.stored} is not null limit 1"):
            message = f"expecting {column.type} but got {found} for column {column.name}"
            raise errors.compilation("002023", f"Expression type does not match column data type, {message}")
    values = ", ".join(f"{fitted(column, column.stored)} as {column.stored}" for column in columns)
    store.run(f"create or replace temp table incoming as select {values} from {source}")


def fitted(column: Column, value: str) -> str:
    is_zoned = column.type.family in ("TIMESTAMP_TZ", "TIMESTAMP_LTZ")
    sql = to_timestamp_tz(value) if is_zoned else f"cast({value} as {column.type.stored})"
    if column.type.family == "VARCHAR":
        sql = f"sf_fit({sql}, {column.type.sizes[0]})"
    # sql-reference/constraints-overview: NOT NULL is the one constraint that is enforced.
    refusal = literal(f"100072 NULL result in a non-nullable column {column.name}")
    return sql if column.nullable else f"case when {value} is null then error({refusal}) else {sql} end"


def default(column: Column) -> str:
    template = translate(column.default or "null")
    if template.holes:
        raise errors.unsupported(f"the default {column.default}, in the stand-in")
    return fitted(column, f"({template.sql})")


def fill(store: Store, table: Relation, columns: list[Column], sql: str, *, overwrite: bool = False) -> int:
    stage(store, columns, sql)
    if others := [f"{default(column)} as {column.stored}" for column in table.columns if column not in columns]:
        store.run(f"create or replace temp table incoming as select *, {', '.join(others)} from incoming")
    if overwrite:
        store.run(f"delete from {table.stored}")
    count: int = store.run(f"insert into {table.stored} by name select * from incoming")[0][0]
    table.rows = count if overwrite else table.rows + count
    return count


def matching(rewriter: Rewriter, reader: Reader, table: Relation, values: list[str]) -> str:
    """A query for the rows that the WHERE clause picks, which sees masked values as any query does."""
    where = f" where {reader.text()}" if reader.take("WHERE") else ""
    reader.end()
    rewriter.target = table
    outputs = ", ".join(f"{value} as {spell(f'stand-in {n}')}" for n, value in enumerate([spell(ROW_ID), *values]))
    sql = rewriter.query(f"select {outputs} from {table}{where}")
    rewriter.session.store.describe(sql)
    return sql


def update(rewriter: Rewriter, reader: Reader) -> Result:
    table = writable(rewriter, reader.name(), "UPDATE")
    reader.expect("SET")

    def assignment() -> tuple[Column, str]:
        column = table.column(reader.identifier())
        reader.expect("=")
        return column, reader.text(",", "WHERE")

    changes = dict(reader.several(assignment))
    sql = matching(rewriter, reader, table, list(changes.values()))
    if rewriter.dry:
        return status()
    store, row = rewriter.session.store, Column(ROW_ID, plain("NUMBER"))
    stage(store, [row, *changes], sql)
    return counted("updated", assign(store, table, row, list(changes)))


def assign(store: Store, table: Relation, row: Column, columns: list[Column]) -> int:
    """Sets the columns from the rows that are staged."""
    sets = ", ".join(f"{column.stored} = incoming.{column.stored}" for column in columns)
    changed = store.run(f"update {table.stored} as t set {sets} from incoming where t.rowid = incoming.{row.stored}")
    return int(changed[0][0])


def delete(rewriter: Rewriter, reader: Reader) -> Result:
    table = writable(rewriter, reader.name(), "DELETE")
    sql = matching(rewriter, reader, table, [])
    if rewriter.dry:
        return status()
    count = rewriter.session.store.run(f"delete from {table.stored} where rowid in ({sql})")[0][0]
    table.rows -= count
    return counted("deleted", count)


def truncate(session: Session, reader: Reader) -> Result:
    reader.take("TABLE")
    table = writable(Rewriter(session, dry=True), reader.name(), "TRUNCATE")
    reader.end()
    session.store.run(f"delete from {table.stored}")
    table.rows = 0
    return status()
