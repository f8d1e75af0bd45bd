"""Truncated power series in several variables. A coefficient is a number of any kind, or an array of them."""

from collections.abc import Callable, Iterable, Sequence
from operator import add, le
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from bn_cli.relational.algebra.exact import MINUS_ONE, ONE, ZERO

Exponents: TypeAlias = tuple[int, ...]
Numbers: TypeAlias = NDArray[Any]


class _Multipliable(Protocol):
    def __mul__(self, other: Self, /) -> Self: ...


_Base = TypeVar("_Base", bound=_Multipliable)


class Series:
    """Powers beyond the `degrees` are dropped. Only series with exact coefficients can be inverted."""

    __slots__ = ("degrees", "terms")

    def __init__(self, degrees: Exponents, terms: Iterable[tuple[Exponents, Any]] = ()) -> None:
        totals: dict[Exponents, Any] = {}
        for exponents, coefficient in terms:
            totals[exponents] = totals[exponents] + coefficient if exponents in totals else coefficient
        self.degrees = degrees
        self.terms = {exponents: total for exponents, total in totals.items() if total is not ZERO}

    @property
    def origin(self) -> Exponents:
        return (0,) * len(self.degrees)

    def constant(self, number: Any) -> "Series":
        """A series in the same variables."""
        return Series(self.degrees, [(self.origin, number)])

    def mapped(self, change: Callable[[Any], Any]) -> "Series":
        return Series(self.degrees, zip(self.terms, map(change, self.terms.values()), strict=True))

    def coefficient(self, start: int, exponents: Sequence[int]) -> "Series":
        """The coefficient of these powers of the variables from position `start` on: a series in the others."""
        stop, wanted, zeros = start + len(exponents), tuple(exponents), (0,) * len(exponents)
        terms = (
            (key[:start] + zeros + key[stop:], one) for key, one in self.terms.items() if key[start:stop] == wanted
        )
        return Series(self.degrees, terms)

    def swapped(self, width: int) -> "Series":
        """The series with its first so many variables in the place of the next so many, and the reverse."""
        return Series(self.degrees, ((swapped(key, width), one) for key, one in self.terms.items()))

    def __add__(self, other: "Series") -> "Series":
        return Series(self.degrees, [*self.terms.items(), *other.terms.items()])

    def __mul__(self, other: Any) -> "Series":
        if not isinstance(other, Series):
            return self.mapped(lambda coefficient: coefficient * other)
        products = (
            (exponents, one * another)
            for mine, one in self.terms.items()
            for theirs, another in other.terms.items()
            if all(map(le, exponents := tuple(map(add, mine, theirs)), self.degrees))
        )
        return Series(self.degrees, products)

    def __truediv__(self, number: Any) -> "Series":
        return self.mapped(lambda coefficient: coefficient / number)

    def __pow__(self, exponent: int) -> "Series":
        return power(self, exponent)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Series) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    @property
    def is_one(self) -> bool:
        return [*self.terms] == [self.origin] and self.terms[self.origin].is_one

    def _split(self) -> tuple[Any, "Series"]:
        """The constant term, or None, and the other terms."""
        return self.terms.get(self.origin), Series(self.degrees, (term for term in self.terms.items() if any(term[0])))

    def inverse(self) -> "Series":
        """The reciprocal, by the geometric series. There must be a constant term."""
        first, rest = self._split()
        total = term = self.constant(ONE / first)
        while term := term * rest * (MINUS_ONE / first):
            total += term
        return total

    def powers(self, exponents: Numbers, poll: Callable[[], None]) -> "Series":
        """The series to each of many powers, by the binomial theorem. That takes no longer for a huge power."""
        first, rest = self._split()
        total, term, binomials = self.constant(powers(first, exponents)), rest, np.ones(1, dtype=object)
        for taken in range(1, min(int(exponents.max()), sum(self.degrees)) + 1):
            if not term:
                break
            poll()
            binomials = binomials * (exponents - taken + 1).astype(object) // taken
            ways = binomials * powers(first, np.maximum(exponents - taken, 0))
            total, term = total + self.constant(ways) * term, term * rest
        return total


def swapped(exponents: Exponents, width: int) -> Exponents:
    return exponents[width : 2 * width] + exponents[:width] + exponents[2 * width :]


def power(base: _Base, exponent: int) -> _Base:
    """A power of one or more, by squaring."""
    if exponent == 1:
        return base
    half = power(base * base, exponent // 2)
    return half * base if exponent % 2 else half


def powers(base: Any, exponents: Numbers) -> Numbers:
    """Powers of a number, of an array of them, or of None for zero. Anything to the power of zero is one."""
    if base is None:
        return np.asarray((exponents == 0).astype(int), dtype=object)
    if np.size(base) > 1:
        return _by_squaring(base, exponents)
    # In rising order each power is the last one times a small power, and few of those differ.
    distinct, places = np.unique(exponents, return_inverse=True)
    gaps, steps = np.unique(np.diff(distinct, prepend=0), return_inverse=True)
    return np.asarray(np.multiply.accumulate(_by_squaring(np.ravel(base), gaps)[steps])[places])


def _by_squaring(bases: Numbers, exponents: Numbers) -> Numbers:
    """Not by `**`, which has no value for a decimal zero to the power of zero, or for a ball around zero."""
    total = np.ones(max(len(bases), len(exponents)), dtype=object)
    for bit in range(int(exponents.max()).bit_length()):
        bases = bases * bases if bit else bases
        np.multiply(total, bases, out=total, where=(exponents >> bit) & 1 == 1)
    return total
