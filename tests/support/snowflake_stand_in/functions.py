"""The functions that fakesnow lacks or evaluates differently. Each follows sql-reference/functions/<name>."""

import re
from collections.abc import Callable

from . import errors

# A macro repeats its argument's expression, so `list_transform` names a value that may be costly.
MACROS = r"""
create macro sf_fit(x, width) as list_transform([x], lambda v: case when length(v) > width
    then error('100078 String ''' || v || ''' is too long and would be truncated') else v end)[1];
create macro sf_now() as now() + to_seconds(coalesce(getvariable('seconds_ahead'), 0));
create macro sf_divide(a, b) as case when b = 0 then error('100051 Division by zero') else a / b end;
create macro sf_whole_quotient(a, b) as case when b <> 0 and b = trunc(b) and a % b = 0
    then a::hugeint // b::hugeint else round(sf_divide(a, b))::hugeint end;
create macro sf_from_hex(x, digits) as list_transform([x], lambda v: case when length(v) > digits
    then error('100140 Can''t parse ''' || v || ''' as number') else ('0x' || v)::ubigint::decimal(38, 0) end)[1];
create macro sf_text(x) as case typeof(x) when 'BLOB' then hex(try_cast(x as blob))
    when 'DOUBLE' then regexp_replace(x::varchar, '\.0$', '')
    when 'JSON' then x::varchar::json ->> '$' else x::varchar end;
create macro sf_scientific(x, digits, blanked) as list_transform([printf('%+.' || digits || 'e', x)], lambda v:
    case when not isfinite(x) then repeat('#', digits + 10)
    else rpad(rtrim(split_part(v, 'e', 1), blanked), digits + 3, ' ')
        || rpad('E' || split_part(v, 'e', 2)::int, 7, ' ') end)[1];
"""
# sql-reference/date-time-input-output. DuckDB keeps microseconds, and no offset.
ELEMENTS = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S", "TZH:TZM": "+00:00"}
ELEMENTS |= {"FF9": "%f000", "FF6": "%f", "FF3": "%g"}
ELEMENT = re.compile("|".join(ELEMENTS))
DAYS_OR_MORE = ("year", "quarter", "month", "week", "day")


def literal(text: str | None) -> str:
    if text is None:
        return "null::varchar"
    return "('" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "')"


def word(sql: str) -> str:
    """The content of an argument that is a constant or a keyword."""
    return sql.strip("()'\"")


def time_format(form: str) -> str:
    if re.search(r"[^-/:. T]", ELEMENT.sub("", form)):
        raise errors.unsupported(f"the format {form}, in the stand-in")
    return ELEMENT.sub(lambda match: ELEMENTS[match[0]], form)


def to_char(x: str, form: str | None = None) -> str:
    if form is None:
        return f"sf_text({x})"
    form = word(form).upper()
    if form == "HEX":
        return f"hex({x})"
    # sql-reference/sql-format-models: 9 prints a trailing zero as a space, EE is padded with spaces, FM drops
    # both, and NaN and infinity overflow. The exact look of the overflow is unconfirmed.
    if match := re.fullmatch(r"(FM)?S[09]\.(9+|0+)EE", form):
        sql = f"sf_scientific(cast({x} as double), {len(match[2])}, '{'0' if '9' in match[2] else ''}')"
        return f"replace({sql}, ' ', '')" if match[1] else sql
    if not re.search("YYYY|MM|DD", form):
        x = f"date '1970-01-01' + cast({x} as time)"
    return f"strftime({x}, '{time_format(form)}')"


def to_number(x: str, *rest: str) -> str:
    if rest and re.fullmatch("X{1,16}", word(rest[0])):
        return f"sf_from_hex({x}, {len(word(rest[0]))})"
    if not all(size.isdigit() for size in rest):
        raise errors.unsupported(f"the format {rest[0]}, in the stand-in")
    return f"cast({x} as decimal({', '.join((*rest, *('38', '0')[len(rest) :]))}))"


def to_timestamp_tz(x: str, form: str | None = None) -> str:
    if form and not time_format(word(form)).startswith("%Y-%m-%d"):
        raise errors.unsupported(f"the format {form}, in the stand-in")
    return rf"cast(regexp_replace(cast({x} as varchar), ' ([-+]\d\d:?\d\d)$', '\1') as timestamptz)"


def dateadd(unit: str, count: str, x: str) -> str:
    unit = word(unit).lower().removesuffix("s")
    x = f"cast({x} as timestamp)" if x.startswith("'") else x
    moved = f"({x}) + interval (cast({count} as integer)) {unit}"
    return f"cast_to_type({moved}, {x})" if unit in DAYS_OR_MORE else f"({moved})"


def convert_timezone(*arguments: str) -> str:
    if len(arguments) == 3:
        source, target, wall_clock = arguments
        return f"timezone({target}, timezone({source}, cast({wall_clock} as timestamp)))"
    zone, x = arguments
    # DuckDB keeps no offset, so only in UTC does the result have the wall clock that it should.
    return f"timezone({zone}, cast({x} as timestamptz))" if zone == "'UTC'" else f"cast({x} as timestamptz)"


def unnamed(argument: str) -> str:
    return re.sub(r"^\S+ => ", "", argument)


def sha2(x: str, bits: str = "256") -> str:
    if bits != "256":
        raise errors.unsupported(f"SHA2 of {bits} bits, in the stand-in")
    return f"sha256({x})"


def substr(x: str, start: str, length: str | None = None) -> str:
    if not start.isdigit() or start == "0":
        start = f"coalesce(nullif(cast({start} as bigint), 0), 0 * cast({start} as bigint) + 1)"
    if length and not length.isdigit():
        length = f"(cast({length} as bigint) * (({length}) > 0)::int)"
    return f"substr(cast({x} as varchar), {start}{', ' + length if length else ''})"


def of_all(template: str) -> Callable[..., str]:
    return lambda *arguments: template.format(", ".join(arguments))


def trimmer(name: str) -> Callable[..., str]:
    return lambda x, characters="' '": f"{name}(cast({x} as varchar), {characters})"


def try_to(stored: str) -> Callable[..., str]:
    """Only with a format that starts like ISO 8601's, which is what DuckDB reads."""

    def convert(x: str, form: str) -> str:
        if not time_format(word(form)).startswith(("%Y-%m-%d", "%H:%M:%S")):
            raise errors.unsupported(f"the format {form}, in the stand-in")
        return rf"try_cast(regexp_replace({x}, ' ([-+]\d\d:\d\d)$', '\1') as {stored})"

    return convert


def posix(pattern: str) -> str:
    # sql-reference/functions-regexp: POSIX has no lazy quantifiers, no flags and no groups that do not capture.
    if re.search(r"(?<!\\)(\(\?|[*+}]\?)|\\x\{", pattern):
        raise errors.SqlError("100048", f"Invalid regular expression: {pattern}")
    return pattern


def regexp_like(x: str, pattern: str, flags: str = "'c'") -> str:
    return f"regexp_full_match({x}, {posix(pattern)}, {flags})"


FUNCTIONS: dict[str, Callable[..., str]] = {
    "ARRAY_CAT": lambda a, b: f"to_json(list_concat(to_json({a})::json[], to_json({b})::json[]))",
    "ARRAY_CONSTRUCT_COMPACT": of_all("to_json(list_filter([{}], lambda v: v is not null))"),
    "ARRAY_GENERATE_RANGE": lambda start, stop: f"to_json(range({start}, {stop}))",
    "CONVERT_TIMEZONE": convert_timezone,
    "DATEADD": dateadd,
    "DATE_TRUNC": lambda unit, x: f"cast_to_type(date_trunc('{word(unit)}', {x}), {x})",
    # Bytes of the right length that nobody can predict; nothing here decrypts.
    "ENCRYPT": lambda x, passphrase: f"unhex(sha256(uuid() || {x}) || sha256(uuid() || {passphrase}))",
    "FLATTEN": lambda x: f'(select unnest(cast({unnamed(x)} as json[])) as "VALUE")',
    "GENERATOR": lambda count: f"(select unnest(range({unnamed(count)})))",
    "GET": lambda x, index: f"({x} ->> {index})",
    "HASH": of_all("((hash({}) >> 1)::bigint - 4611686018427387904)"),
    # Snowflake does not say which function it uses, only that the order of rows does not count.
    "HASH_AGG": of_all("coalesce(sum(hash({})) % 9223372036854775807, 0)::bigint"),
    "LTRIM": trimmer("ltrim"),
    "REGEXP_LIKE": regexp_like,
    "REGEXP_REPLACE": lambda x, pattern, new="''": f"regexp_replace({x}, {posix(pattern)}, {new}, 'g')",
    "REGEXP_SUBSTR_ALL": lambda x, pattern: f"to_json(regexp_extract_all({x}, {posix(pattern)}))",
    "RTRIM": trimmer("rtrim"),
    "SHA2": sha2,
    "SUBSTR": substr,
    "TO_CHAR": to_char,
    "TO_DECIMAL": to_number,
    "TO_NUMBER": to_number,
    "TO_TIMESTAMP_NTZ": lambda x: f"cast({x} as timestamp)",
    "TO_TIMESTAMP_TZ": to_timestamp_tz,
    "TO_VARCHAR": to_char,
    "TRIM": trimmer("trim"),
    "TRY_HEX_DECODE_STRING": lambda x: f"try(decode(unhex({x})))",
    "TRY_TO_BINARY": lambda x, form: f"try(unhex({x}))",
    "TRY_TO_DATE": try_to("date"),
    "TRY_TO_DECIMAL": lambda x, precision="38", scale="0": f"try_cast({x} as decimal({precision}, {scale}))",
    "TRY_TO_DOUBLE": lambda x: f"try_cast({x} as double)",
    "TRY_TO_TIME": try_to("time"),
    "TRY_TO_TIMESTAMP_NTZ": try_to("timestamp"),
    "TRY_TO_TIMESTAMP_TZ": try_to("timestamptz"),
}
