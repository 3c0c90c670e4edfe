"""The condition language. Python's parser reads the text, and only the forms named here become functions of ours.

The text is never executed. A condition is true, false or None (unknown); a number is a float or None. One walk of the
tree gives each part two functions: one of the present values, and one of the ranges in which the values may move.
"""

import ast
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, TypeVar, cast

from adapter.core.catalogue import Catalogue
from adapter.core.errors import suggest
from adapter.core.times import DAY, SECOND, parse_duration
from adapter.rules.operators import ARITHMETIC, COMPARISONS, Range, may_compare, result_range
from adapter.rules.signals import Signals, WindowKey
from adapter.rules.windows import HIGHEST, WAVEFORM_WINDOWS, WINDOWS

MAX_LENGTH = 500
MAX_PARTS = 100
MAX_NUMBER = 1e9

T = TypeVar("T")
Test = Callable[[Signals, int], bool | None]
Number = Callable[[Signals, int], float | None]
Ranges = Callable[[str], Range]
"""Gives the range of a channel."""
Band = tuple[float, float]
NO_BAND: Band = (math.inf, -math.inf)

_SPANNED = (*WINDOWS, HIGHEST)
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!=", "\N{MINUS SIGN}": "-"})
_STRAY = re.compile(r"""[^\w ()<>=!+\-*/.,'"]""")
_QUOTED = re.compile(r"""('[^']*'|"[^"]*")""")
_LONE_EQUALS = re.compile(r"(?<![<>=!])=(?![<>=])")
_BARE_DURATION = re.compile(r", ?([\d.]+ ?[a-z]+) ?\)")


@dataclass(slots=True)
class Reads:
    """The channels, windows and thresholds that a condition uses."""

    channels: dict[str, Band] = field(default_factory=dict)
    """Each with its band: the open interval in which no new value of it can make the condition true."""
    windows: list[tuple[str, WindowKey]] = field(default_factory=list)
    thresholds: list[tuple[str, float]] = field(default_factory=list)
    asks_missing: bool = False

    def narrow(self, channel: str, band: Band) -> None:
        low, high = self.channels.get(channel, band)
        self.channels[channel] = max(low, band[0]), min(high, band[1])

    @classmethod
    def of_all(cls, parts: Iterable["Reads"]) -> "Reads":
        whole = cls()
        for part in parts:
            for channel, band in part.channels.items():
                whole.narrow(channel, band)
            whole.windows += part.windows
            whole.thresholds += part.thresholds
            whole.asks_missing |= part.asks_missing
        return whole


@dataclass(frozen=True, slots=True)
class Condition:
    test: Test
    reads: Reads
    may_hold: Callable[[Ranges], bool] = lambda ranges: True
    """Whether it could be true while each channel stays in its range. It errs only towards yes."""


class _Term(NamedTuple):
    """A numeric part of a condition. `range` gives None where no bounds are known, as for a window."""

    value: Number
    range: Callable[[Ranges], Range | None] = lambda ranges: None


def compile_condition(text: str, catalogue: Catalogue, limits: Mapping[str, float]) -> Condition:
    """Compile the text of a `when` or `unless`. Raises ValueError with the cause."""
    condition = _Compiler(catalogue, limits).condition(_parse(text))
    if not condition.reads.channels:
        raise ValueError("it reads no channel")
    return condition


def channel_named(spelling: str, catalogue: Catalogue, other_names: Iterable[str] = ()) -> str:
    if channel := catalogue.find(spelling):
        return channel.name
    raise ValueError(f"unknown channel {spelling!r}{suggest(spelling, [*catalogue, *other_names])}")


def any_of(tests: Sequence[Test]) -> Test:
    return _decided_by(True, tests)


def negation(test: Test) -> Test:
    return lambda signals, now: None if (truth := test(signals, now)) is None else not truth


def _decided_by(decisive: bool, tests: Sequence[Test]) -> Test:
    """Join tests. One true part decides an `or`, and one false part an `and`, even if others are unknown."""

    def test(signals: Signals, now: int) -> bool | None:
        result: bool | None = not decisive
        for part in tests:
            truth = part(signals, now)
            if truth is decisive:
                return decisive
            if truth is None:
                result = None
        return result

    return tests[0] if len(tests) == 1 else test


def _if_known(function: Callable[[float, float], T], left: Number, right: Number) -> Callable[[Signals, int], T | None]:
    def apply(signals: Signals, now: int) -> T | None:
        if (first := left(signals, now)) is None or (second := right(signals, now)) is None:
            return None
        return function(first, second)

    return apply


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    pieces = _QUOTED.split(" ".join(text.split()))
    text = "".join(repr(piece[1:-1]) if index % 2 else _normalised(piece) for index, piece in enumerate(pieces))
    try:
        tree = ast.parse(text, mode="eval")
    except SyntaxError:
        raise ValueError(f'cannot read {text!r}; write a condition such as "spo2 < 90 and hr <= 50"') from None
    if sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > MAX_PARTS:
        raise ValueError(f"it has more than {MAX_PARTS} parts")
    if any(isinstance(node, ast.Tuple) for node in ast.walk(tree)):
        raise ValueError("a comma is out of place; write decimals with a point, and join conditions with and, or")
    return tree.body


def _normalised(text: str) -> str:
    """A piece of a condition outside quotes, as Python spells it."""
    text = _LONE_EQUALS.sub("==", text.lower().translate(_SIGNS))
    if stray := _STRAY.search(text):
        raise ValueError(f"{stray[0]!r} has no meaning here; write numbers without units, and use and, or, not")
    return _BARE_DURATION.sub(r", '\1')", text)


class _Compiler:
    def __init__(self, catalogue: Catalogue, limits: Mapping[str, float]) -> None:
        self._catalogue = catalogue
        self._limits = limits
        self.reads = Reads()

    def condition(self, node: ast.expr, negated: bool = False) -> Condition:
        """Compile one part. Under an odd number of `not`s it is `negated`, and `may_hold` asks if it may be false."""
        match node:
            case ast.BoolOp(ast.And(), [ast.Compare(ast.Name(name), [_], [limit]) as first, *others]) if (
                not negated and name not in self._limits and self._constant(limit) is not None
            ):
                # Inside its band the first part is false, whatever the other parts say of the same channel.
                conditions, channel = [self.condition(first)], self._channel(name)
                band = self.reads.channels[channel]
                conditions += map(self.condition, others)
                self.reads.channels[channel] = band
                return self._join(False, conditions, negated)
            case ast.BoolOp(op, parts):
                return self._join(isinstance(op, ast.Or), [self.condition(part, negated) for part in parts], negated)
            case ast.UnaryOp(ast.Not(), part):
                inner = self.condition(part, not negated)
                return Condition(negation(inner.test), self.reads, inner.may_hold)
            case ast.Compare(
                ast.Name(name), [ast.Eq() | ast.NotEq() as sign], [ast.Constant(str() as text)]
            ) | ast.Compare(ast.Constant(str() as text), [ast.Eq() | ast.NotEq() as sign], [ast.Name(name)]):
                return self._text_comparison(self._channel(name), text, isinstance(sign, ast.Eq))
            case ast.Compare(first, ops, others) if all(type(op) in COMPARISONS for op in ops):
                pairs = zip(ops, pairwise([first, *others]), strict=True)
                return self._join(False, [self._comparison(a, op, b, negated) for op, (a, b) in pairs], negated)
            case ast.Call(ast.Name("missing"), [ast.Name(name)], []):
                channel = self._channel(name)
                self.reads.narrow(channel, NO_BAND)
                self.reads.asks_missing = True
                return Condition(lambda signals, now: signals[channel].missing(now), self.reads)
        self._number(node)  # a mistake inside it is the better message
        raise ValueError(f"{ast.unparse(node)!r} is a number; compare it with something")

    def _join(self, is_or: bool, parts: Sequence[Condition], negated: bool) -> Condition:
        test, combine = _decided_by(is_or, [part.test for part in parts]), any if is_or != negated else all
        return Condition(test, self.reads, lambda ranges: combine(part.may_hold(ranges) for part in parts))

    def _text_comparison(self, name: str, text: str, equal: bool) -> Condition:
        channel = self._catalogue[name]
        if channel.value_type == "number":
            raise ValueError(f"{name} is a number; compare it with a number without quotes")
        if channel.value_type == "coded":
            if not (answer := channel.find_answer(text)):
                raise ValueError(f"{name} is never {text!r}; it is {', '.join(it.value for it in channel.answers)}")
            text = answer.value
        wanted = text.strip().casefold()
        self.reads.narrow(name, NO_BAND)

        def test(signals: Signals, now: int) -> bool | None:
            value = signals[name].read(now)
            return None if value is None else (str(value).casefold() == wanted) == equal

        return Condition(test, self.reads)

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr, negated: bool) -> Condition:
        band_of_left = band_of_right = NO_BAND
        if not isinstance(op, ast.Eq | ast.NotEq):
            true_if_left_is_low = isinstance(op, ast.Lt | ast.LtE) != negated
            band_of_left = self._threshold(left, right, true_if_left_is_low)
            band_of_right = self._threshold(right, left, not true_if_left_is_low)
        a, b = self._number(left, band_of_left), self._number(right, band_of_right)
        test = _if_known(COMPARISONS[type(op)], a.value, b.value)
        return Condition(
            test, self.reads, lambda ranges: may_compare(op, a.range(ranges), b.range(ranges), not negated)
        )

    def _threshold(self, node: ast.expr, other: ast.expr, true_if_low: bool) -> Band:
        """The values that leave a comparison untrue, if `node` is a bare channel and `other` a constant."""
        limit = self._constant(other)
        if limit is None or not isinstance(node, ast.Name) or node.id in self._limits:
            return NO_BAND
        self.reads.thresholds.append((self._channel(node.id), limit))
        return (limit, math.inf) if true_if_low else (-math.inf, limit)

    def _constant(self, node: ast.expr) -> float | None:
        match node:
            case ast.Constant(int() | float() as number):
                if abs(number) > MAX_NUMBER:
                    raise ValueError(f"a number is larger than {MAX_NUMBER:.0f}")
                return float(number)
            case ast.Name(name):
                return self._limits.get(name)
            case ast.UnaryOp(ast.USub(), operand) if (positive := self._constant(operand)) is not None:
                return -positive
        return None

    def _number(self, node: ast.expr, band: Band = NO_BAND) -> _Term:
        if (constant := self._constant(node)) is not None:
            return _Term(lambda signals, now: constant, lambda ranges: (constant, constant))
        match node:
            case ast.Name(name):
                return self._value(self._channel(name), band)
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                a, b = self._number(left), self._number(right)
                result = _if_known(ARITHMETIC[type(op)], a.value, b.value)
                return _Term(result, lambda ranges: result_range(op, a.range(ranges), b.range(ranges)))
            case ast.UnaryOp(ast.USub(), operand):
                return self._number(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
            case ast.Call(ast.Name("abs"), [operand], []):
                number = self._number(operand).value
                return _Term(lambda signals, now: None if (value := number(signals, now)) is None else abs(value))
            case ast.Call(ast.Name(function), [ast.Name(name), ast.Constant(span)], []) if function in _SPANNED:
                return _Term(self._window(function, self._channel(name), parse_duration(span)))
            case ast.Call(ast.Name(function)):
                raise ValueError(_misuse_of(function))
        raise ValueError(f"{ast.unparse(node)!r} is not allowed here; use channels, numbers, + - * / and functions")

    def _value(self, channel: str, band: Band) -> _Term:
        if self._catalogue[channel].kind == "waveform":
            raise ValueError(f"{channel} is a waveform; read it through a window, such as max({channel}, 15s)")
        self._require_number(channel)
        self.reads.narrow(channel, band)
        return _Term(cast(Number, lambda signals, now: signals[channel].read(now)), lambda ranges: ranges(channel))

    def _require_number(self, name: str) -> None:
        if (channel := self._catalogue[name]).value_type != "number":
            example = channel.answers[0].value if channel.answers else "text"
            raise ValueError(f"{name} is not a number; compare it by == or !=, as in {name} == {example!r}")

    def _window(self, function: str, channel: str, span_ms: int) -> Number:
        if self._catalogue[channel].kind == "waveform" and function not in WAVEFORM_WINDOWS:
            raise ValueError(f"{channel} is a waveform, which has only {', '.join(WAVEFORM_WINDOWS)}")
        if not SECOND <= span_ms <= DAY:
            raise ValueError("a window is between 1s and 24h long")
        self._require_number(channel)
        key = function, span_ms
        self.reads.narrow(channel, NO_BAND)
        self.reads.windows.append((channel, key))
        if function == HIGHEST:
            return lambda signals, now: signals[channel].read_highest(span_ms, now)
        return lambda signals, now: signals[channel].read_window(key, now)

    def _channel(self, name: str) -> str:
        return channel_named(name, self._catalogue, self._limits)


def _misuse_of(function: str) -> str:
    usage = {name: f"{name}(hr, 30s)" for name in _SPANNED} | {"abs": "abs(hr - pulse)", "missing": "missing(hr)"}
    if function not in usage:
        return f"unknown function {function!r}{suggest(function, usage)}"
    return f"write {function} as in {usage[function]}{'' if function == 'missing' else ' > 15'}"
