"""The functions that rewritten SQL calls. Text is read in Python, since DuckDB's casts accept more."""

import re
from datetime import UTC
from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation
from functools import lru_cache
from zoneinfo import ZoneInfo

import duckdb
from duckdb.func import FunctionNullHandling
from duckdb.sqltypes import BOOLEAN, VARCHAR
from fakesnow import macros

from snowflake_mock.dialect import datetimes

_NUMERAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "on", "1"], "true") | dict.fromkeys(
    ["false", "f", "no", "n", "off", "0"], "false"
)

_MACROS = r"""
CREATE MACRO _text(x) AS CASE typeof(x)
    WHEN 'TIMESTAMP' THEN strftime(x::VARCHAR::TIMESTAMP, '%Y-%m-%d %H:%M:%S.%g')
    WHEN 'JSON' THEN x::VARCHAR ->> '$'
    WHEN 'DOUBLE' THEN regexp_replace(x::VARCHAR, '\.0$', '')
    ELSE x::VARCHAR END;
CREATE MACRO _octets(x VARCHAR) AS strlen(x), (x BLOB) AS octet_length(x);
CREATE MACRO _fits(x, size) AS
    CASE WHEN length(x) > size THEN error('String ''' || x || ''' is too long') ELSE x END;
CREATE MACRO _convert(x, model, kind, form) AS CASE
    WHEN typeof(x) IN ('VARCHAR', 'JSON') OR (regexp_matches(kind, '^(DATE|TIME)') AND
                                              NOT regexp_matches(typeof(x), '^(DATE|TIME)'))
    THEN cast_to_type(_read(_text(x), kind, form, current_setting('TimeZone'), true), model)
    ELSE cast_to_type(x, model) END;
-- Dividing exact numbers gives an exact number with six more decimals, where DuckDB gives a double.
CREATE MACRO _quotient(result, dividend, divisor) AS
    cast_to_type(result, dividend * 0::DECIMAL(38, 6) + round(divisor, 0));
"""


def install(duck: duckdb.DuckDBPyConnection) -> None:
    duck.create_function(
        "_read",
        _read,
        [VARCHAR, VARCHAR, VARCHAR, VARCHAR, BOOLEAN],
        VARCHAR,
        null_handling=FunctionNullHandling.SPECIAL,
    )
    duck.execute(_MACROS)
    duck.execute(macros.creation_sql("memory"))


def _read(text: str | None, kind: str, form: str, zone: str, strict: bool) -> str | None:
    """Respells `text` so that DuckDB's cast cannot misread it. A NUMBER's `form` is `precision,scale`."""
    if text is None:
        return None
    value = _respell(text, kind, form, zone)
    if value is None and strict:
        label = "Numeric value" if kind in ("NUMBER", "FLOAT") else kind.split("_")[0].capitalize()
        raise ValueError(f"{label} '{text}' is not recognized")
    return value


@lru_cache(maxsize=65_536)
def _respell(text: str, kind: str, form: str, zone: str) -> str | None:
    word = text.strip().lower()
    if kind == "BOOLEAN":
        return _BOOLEANS.get(word)
    if kind == "FLOAT":
        return word if _NUMERAL.fullmatch(word) or re.fullmatch(r"nan|[+-]?inf(inity)?", word) else None
    if kind == "NUMBER":
        return _number(word, *map(int, form.split(","))) if _NUMERAL.fullmatch(word) else None
    moment = datetimes.read(text, form, time_only=kind == "TIME")
    if moment is None:
        return None
    if kind == "DATE":
        return moment.date().isoformat()
    if kind == "TIME":
        return moment.time().isoformat()
    if kind == "TIMESTAMP_NTZ":
        return moment.replace(tzinfo=None).isoformat()
    moment = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone))
    try:
        return moment.astimezone(UTC).isoformat()
    except OverflowError:
        return None


def _number(numeral: str, precision: int, scale: int) -> str | None:
    try:
        rounded = Decimal(numeral).quantize(Decimal(10) ** -scale, ROUND_HALF_UP, Context(prec=precision))
    except InvalidOperation:
        return None
    return f"{rounded:f}"
