"""The operators of the condition language: on values, and on ranges of values (interval arithmetic)."""

import ast
import operator
from collections.abc import Callable
from itertools import product

from adapter.core.model import Value
from adapter.rules.windows import DECIMALS

Range = tuple[float, ...]
"""The lowest and the highest value; empty where there is no value."""
_MARGIN = 0.1

ARITHMETIC: dict[type[ast.AST], Callable[[float, float], float | None]] = {
    ast.Add: lambda left, right: round(left + right, DECIMALS),
    ast.Sub: lambda left, right: round(left - right, DECIMALS),
    ast.Mult: lambda left, right: round(left * right, DECIMALS),
    ast.Div: lambda left, right: round(left / right, DECIMALS) if right else None,
}
COMPARISONS: dict[type[ast.AST], Callable[[float, float], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def around(value: Value | None) -> Range:
    """The range within a tenth of a number."""
    return (
        () if value is None or isinstance(value, str) else (value - _MARGIN * abs(value), value + _MARGIN * abs(value))
    )


def result_range(op: ast.operator, left: Range | None, right: Range | None) -> Range | None:
    """The range of `left op right`. None stands for a range that has no known bounds."""
    if left is None or right is None or (isinstance(op, ast.Div) and right and right[0] <= 0 <= right[1]):
        return None
    corners = [ARITHMETIC[type(op)](*ends) or 0 for ends in product(left, right)]
    return (min(corners), max(corners)) if corners else ()


def may_compare(op: ast.cmpop, left: Range | None, right: Range | None, truth: bool) -> bool:
    """Whether `left op right` could be `truth` for some values in the ranges. In doubt, yes."""
    if left is None or right is None or isinstance(op, ast.Eq | ast.NotEq):
        return True
    return any(COMPARISONS[type(op)](*ends) == truth for ends in product(left, right))
