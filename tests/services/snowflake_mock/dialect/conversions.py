"""Rewrites casts, TO_ and TRY_TO_ functions, time zone conversions and division."""

from sqlglot import Expr, exp

from snowflake_mock import errors
from snowflake_mock.dialect import datetimes, types
from snowflake_mock.dialect.types import SqlType

_TARGETS = {
    **dict.fromkeys(["TO_NUMBER", "TO_DECIMAL", "TO_NUMERIC"], "NUMBER"),
    **dict.fromkeys(["TO_CHAR", "TO_VARCHAR"], "TEXT"),
    **{f"TO_{name}": name for name in ("BOOLEAN", "DATE", "TIME")},
    **{f"TO_TIMESTAMP_{zone}": f"TIMESTAMP_{zone}" for zone in ("NTZ", "TZ", "LTZ")},
    "TO_TIMESTAMP": "TIMESTAMP_NTZ",
    "TO_DOUBLE": "FLOAT",
}
_TARGETS |= {f"TRY_{name}": target for name, target in _TARGETS.items() if target != "TEXT"}
_TARGETS |= {"DATE": "DATE", "TIME": "TIME"}
FUNCTION_NAMES = frozenset(_TARGETS)

_WALL_CLOCK = ("DATE", "TIME", "TIMESTAMP_NTZ")
_ZONED = ("TIMESTAMP_TZ", "TIMESTAMP_LTZ")


def target_of(node: Expr | None) -> SqlType | None:
    """The type that `node` converts its operand to, if it is a conversion."""
    if isinstance(node, exp.Cast):
        return types.declared(node.to)
    if isinstance(node, exp.Anonymous) and node.name.upper() in _TARGETS:
        return SqlType(_TARGETS[node.name.upper()])
    return None


def rewrite(node: Expr) -> Expr:
    """Expects the node's children to be rewritten already, and its parent not yet."""
    if target := target_of(node):
        return _conversion(node, _as_consumed(node, target))
    if isinstance(node, exp.ConvertTimezone):
        return _convert_timezone(node)
    if isinstance(node, exp.Div):
        return _call("_quotient", node.copy(), node.left, node.right)
    aggregate = node.this if isinstance(node, exp.Window) else node
    if isinstance(aggregate, exp.Avg) and not (node is aggregate and isinstance(node.parent, exp.Window)):
        operand = (
            aggregate.this.expressions[0] if isinstance(aggregate.this, exp.Distinct) else aggregate.this
        )
        model: Expr = exp.Max(this=operand.copy())
        if node is not aggregate:
            model = exp.Window(this=model, over="OVER")
        return _call("_quotient", node.copy(), model, exp.Literal.number(1))
    return node


def convert(operand: Expr, target: SqlType, form: str = "AUTO", safe: bool = False) -> Expr:
    if target.name == "TEXT":
        return _to_text(operand, target, safe)
    if target.duckdb == "JSON":
        return _cast(_call("to_json", operand), target)
    if target.name == "BINARY":
        return _cast(_call("unhex", operand), target)
    if target.name == "NUMBER":
        form = f"{target.precision},{target.scale}"
    reading = [exp.Literal.string(target.name), exp.Literal.string(form)]
    # `_read` takes only text, so that TRY_ on another type fails as it does in Snowflake.
    if safe or operand.is_string:
        zone = _call("current_setting", exp.Literal.string("TimeZone"))
        return _cast(_call("_read", operand, *reading, zone, exp.Boolean(this=not safe)), target)
    known = operand.unnest().meta.get("type")
    if known and known.is_temporal:
        return _cast(operand, target)
    return _cast(_call("_convert", operand, _cast(exp.Null(), target), *reading), target)


def _conversion(node: Expr, target: SqlType) -> Expr:
    if isinstance(node, exp.Cast):
        return convert(node.this, target, safe=isinstance(node, exp.TryCast))
    operand, *rest = node.expressions
    safe = node.name.upper().startswith("TRY_")
    if not rest:
        return convert(operand, target, safe=safe)
    if target.name == "NUMBER" and len(rest) <= 2 and all(size.is_int for size in rest):
        return convert(operand, types.number(*(int(size.name) for size in rest)), safe=safe)
    if target.name.startswith("TIMESTAMP") and len(rest) == 1 and rest[0].is_int and not safe:
        return convert(operand, target, f"{datetimes.EPOCH_FORMAT}{rest[0].name}")
    if len(rest) == 1 and rest[0].is_string:
        if target.is_temporal:
            return convert(operand, target, rest[0].name, safe)
        if target.name == "NUMBER" and not safe and set(rest[0].name) == {"X"} and len(rest[0].name) <= 16:
            prefixed = exp.DPipe(this=exp.Literal.string("0x"), expression=exp.paren(operand))
            return _cast(exp.Cast(this=prefixed, to=exp.DataType.build("UBIGINT", dialect="duckdb")), target)
        if target.name == "TEXT":
            form = exp.Literal.string(datetimes.strftime_format(rest[0].name))
            return _cast(_call("strftime", operand, form), target)
    raise errors.not_implemented(f"these arguments of {node.name.upper()}")


def _to_text(operand: Expr, target: SqlType, safe: bool) -> Expr:
    text = _call("_text", operand)
    if target.length < types.DEFAULT_TEXT_LENGTH:
        size = exp.Literal.number(target.length)
        text = exp.If(this=_call("length", text) <= size, true=text) if safe else _call("_fits", text, size)
    return _cast(text, target)


def _consumer(node: Expr) -> Expr | None:
    parent = node.parent
    while isinstance(parent, exp.Paren | exp.Alias):
        parent = parent.parent
    return parent


def _as_consumed(node: Expr, target: SqlType) -> SqlType:
    """DuckDB keeps no offset, so text bound for TIMESTAMP_TZ and then a wall clock is read as the latter."""
    outer = target_of(_consumer(node))
    if target.name == "TIMESTAMP_TZ" and outer and outer.name in _WALL_CLOCK:
        return SqlType("TIMESTAMP_NTZ")
    return target


def _convert_timezone(node: exp.ConvertTimezone) -> Expr:
    moment, source = node.args["timestamp"], node.args.get("source_tz")
    if source:
        instant = _call("timezone", source, convert(moment, SqlType("TIMESTAMP_NTZ")))
    else:
        instant = convert(moment, SqlType("TIMESTAMP_TZ"))
        if _wants_instant(_consumer(node)):
            return instant
    return _cast(_call("timezone", node.args["target_tz"], instant), SqlType("TIMESTAMP_NTZ"))


def _wants_instant(consumer: Expr | None) -> bool:
    """Without an offset to carry, the result is either the instant or the target zone's wall clock."""
    if target := target_of(consumer):
        return target.name in _ZONED
    if isinstance(consumer, exp.ConvertTimezone):
        return not consumer.args.get("source_tz")
    if isinstance(consumer, exp.Select):
        return consumer.parent is None
    return isinstance(consumer, exp.Predicate)


def _call(name: str, *arguments: Expr) -> Expr:
    return exp.Anonymous(this=name, expressions=[argument.copy() for argument in arguments])


def _cast(operand: Expr, target: SqlType) -> Expr:
    cast = exp.Cast(this=operand, to=exp.DataType.build(target.duckdb, dialect="duckdb"))
    cast.meta["type"] = target
    return cast
