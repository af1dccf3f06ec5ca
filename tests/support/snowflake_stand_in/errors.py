"""Failures, with the codes that Snowflake gives them."""


class SqlError(Exception):
    def __init__(self, code: str = "000603", message: str = "SQL execution internal error.") -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


def compilation(code: str, message: str) -> SqlError:
    return SqlError(code, f"SQL compilation error:\n{message}")


def syntax(found: str) -> SqlError:
    return compilation("001003", f"syntax error: unexpected '{found}'.")


def missing(kind: str, name: str) -> SqlError:
    return compilation("002003", f"{kind.capitalize()} '{name}' does not exist or not authorized.")


def exists(name: str) -> SqlError:
    return compilation("002002", f"Object '{name}' already exists.")


def no_column(name: str) -> SqlError:
    return compilation("000904", f"invalid identifier '{name}'")


def denied(kind: str, name: str) -> SqlError:
    return SqlError(
        "003001", f"SQL access control error:\nInsufficient privileges to operate on {kind.lower()} '{name}'"
    )


def unsupported(feature: str) -> SqlError:
    return SqlError("000002", f"Unsupported feature '{feature}'.")
