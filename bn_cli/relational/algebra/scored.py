"""The max-product semiring, in numbers that remember which choices gave them."""

from collections.abc import Iterator
from decimal import Decimal
from math import inf
from typing import Any, NamedTuple, TypeAlias

from bn_cli.relational.algebra.precise import log_add, precisely

_DIGITS = 45  # after the point


class Note(NamedTuple):
    """A choice, the powers of the variables that it brings to a series, and the choices within it."""

    choice: Any
    exponents: tuple[int, ...]
    within: "Trace"


Trace: TypeAlias = "Note | list[Trace] | None"


class Scored:
    """A sum is the greater of its terms. So a whole number above zero, as a count of equal terms, stands for one."""

    __slots__ = ("score", "trace")
    signed = False

    def __init__(self, score: float, trace: Trace = None) -> None:
        self.score = score  # the logarithm as a whole number, so that equal products are equal; or minus infinity
        self.trace = trace

    @staticmethod
    @precisely
    def exp(logarithm: Decimal) -> "Scored":
        return Scored(round(logarithm.scaleb(_DIGITS)) if logarithm.is_finite() else -inf)

    @precisely
    def log(self) -> Decimal:
        return Decimal(self.score).scaleb(-_DIGITS)

    @precisely
    def true_sum(self, other: "Scored") -> "Scored":
        return Scored.exp(log_add(self.log(), other.log()))

    def __add__(self, other: "Scored | int") -> "Scored":
        other = _scored(other)
        return self if self.score >= other.score else other

    def __mul__(self, other: "Scored | int") -> "Scored":
        if not isinstance(other, Scored | int):
            return NotImplemented
        other = _scored(other)
        both = self.trace and other.trace
        return Scored(self.score + other.score, [self.trace, other.trace] if both else self.trace or other.trace)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: "Scored") -> "Scored":
        return Scored(self.score - other.score, self.trace)

    @property
    def is_one(self) -> bool:
        return self.score == 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scored) and self.score == other.score

    def __hash__(self) -> int:
        return hash(self.score)

    def noting(self, choice: object, exponents: tuple[int, ...] = ()) -> "Scored":
        return Scored(self.score, Note(choice, exponents, self.trace))


def _scored(number: Scored | int) -> Scored:
    return number if isinstance(number, Scored) else Scored(0 if number else -inf)


def notes(trace: Trace) -> Iterator[Note]:
    """The outermost notes, in the order of the factors."""
    pending = [trace]
    while pending:
        if isinstance(trace := pending.pop(), Note):
            yield trace
        elif trace:
            pending += reversed(trace)
