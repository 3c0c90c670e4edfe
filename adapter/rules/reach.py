"""Whether a condition could hold while each channel stays within a range, by interval arithmetic.

It errs only towards yes, and says yes to all that it does not follow, such as a window.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise, product

from adapter.rules.operators import ARITHMETIC, COMPARISONS

Range = tuple[float, ...]
"""The lowest and the highest value; empty where there is none."""

_MARGIN = 0.1


def around(value: float | None) -> Range:
    return () if value is None else (value - _MARGIN * abs(value), value + _MARGIN * abs(value))


class _Unbounded(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Reach:
    tree: ast.expr
    channels: Mapping[str, str]
    """By their spelling in the tree."""
    limits: Mapping[str, float]

    def may_hold(self, range_of: Callable[[str], Range]) -> bool:
        return self._may_be(True, self.tree, range_of)

    def _may_be(self, truth: bool, node: ast.expr, range_of: Callable[[str], Range]) -> bool:
        match node:
            case ast.BoolOp(op, parts):
                one_decides = truth == isinstance(op, ast.Or)
                return (any if one_decides else all)(self._may_be(truth, part, range_of) for part in parts)
            case ast.UnaryOp(ast.Not(), part):
                return self._may_be(not truth, part, range_of)
            case ast.Compare(first, ops, others) if not any(isinstance(op, ast.Eq | ast.NotEq) for op in ops):
                try:
                    ranges = [self._range(number, range_of) for number in (first, *others)]
                except _Unbounded:
                    return True
                return (all if truth else any)(
                    any(COMPARISONS[type(op)](*ends) == truth for ends in product(*sides))
                    for op, sides in zip(ops, pairwise(ranges), strict=True)
                )
        return True

    def _range(self, node: ast.expr, range_of: Callable[[str], Range]) -> Range:
        match node:
            case ast.Constant(int() | float() as number):
                return number, number
            case ast.Name(name):
                return (self.limits[name],) * 2 if name in self.limits else range_of(self.channels[name])
            case ast.UnaryOp(ast.USub(), operand):
                return tuple(-end for end in reversed(self._range(operand, range_of)))
            case ast.BinOp(left, op, right):
                firsts, seconds = self._range(left, range_of), self._range(right, range_of)
                if not (isinstance(op, ast.Div) and seconds and seconds[0] <= 0 <= seconds[1]):
                    corners = [ARITHMETIC[type(op)](*ends) or 0 for ends in product(firsts, seconds)]
                    return (min(corners), max(corners)) if corners else ()
        raise _Unbounded
