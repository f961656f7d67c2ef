"""Which way a test of TensorFlow's version goes, so that `run --check` reads only the branch that would run."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda part, whole: part in whole,
    ast.NotIn: lambda part, whole: part not in whole,
}
_VERSION_PARSERS = frozenset({"LooseVersion", "StrictVersion", "Version", "parse", "parse_version"})


def outcome(test: ast.expr, version_in: Callable[[ast.expr], str | None]) -> bool | None:
    """The truth of a test that depends on the version alone. `version_in` gives it for a node that names it."""
    if not any(version_in(node) for node in ast.walk(test) if isinstance(node, ast.expr)):
        return None
    try:
        return bool(_value(test, version_in))
    except (ValueError, TypeError, LookupError, AttributeError):
        return None


def _value(node: ast.expr, version_in: Callable[[ast.expr], str | None]) -> Any:
    def value(part: ast.expr) -> Any:
        return _value(part, version_in)

    match node:
        case ast.Compare(left, [comparison], [right]):
            return _COMPARISONS[type(comparison)](value(left), value(right))
        case ast.BoolOp(ast.And(), parts):
            return all(map(value, parts))
        case ast.BoolOp(ast.Or(), parts):
            return any(map(value, parts))
        case ast.UnaryOp(ast.Not(), operand):
            return not value(operand)
        case ast.Subscript(whole, ast.Slice(lower, upper, None)):
            return value(whole)[lower and value(lower) : upper and value(upper)]
        case ast.Subscript(whole, index):
            return value(whole)[value(index)]
        case ast.Call(ast.Attribute(text, "startswith" | "split" as method), arguments):
            return getattr(value(text), method)(*map(value, arguments))
        case ast.Call(ast.Name("int"), [argument]):
            return int(value(argument))
        case ast.Call(ast.Name(parser) | ast.Attribute(_, parser), [argument]) if parser in _VERSION_PARSERS:
            return [*map(int, re.findall(r"\d+", value(argument))), 0, 0][:3]
    return version_in(node) or ast.literal_eval(node)
