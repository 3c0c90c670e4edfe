"""What the signs of the condition language mean."""

import ast
import operator
from collections.abc import Callable

from adapter.rules.windows import DECIMALS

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
