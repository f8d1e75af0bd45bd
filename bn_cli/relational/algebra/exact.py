"""Real numbers that are built from fractions and exponentials, to be compared exactly and evaluated to any precision.

Each is known by its residue modulo a prime of 126 bits, where exp is a power of one fixed residue. Equal numbers have
equal residues, and by the lemma of Schwartz and Zippel unequal ones almost never do.
"""

import operator
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from bn_cli.relational.algebra.precise import log_add, precisely

PRIME = 0x24CE4774C3A302C75F50369D67C4E7B7

_ORDER = PRIME // 2  # also a prime, so exponents may be fractions
_EULER = pow(0x1D2F6B8A94C7305E61B9F3A7C58D0E43, 2, PRIME)


class Exact:
    __slots__ = ("operands", "operation", "residue", "signed")

    def __init__(self, residue: int, operation: str, operands: tuple[Any, ...], signed: bool = False) -> None:
        self.residue, self.operation, self.operands = residue, operation, operands
        self.signed = signed  # whether evaluating it may subtract

    @staticmethod
    def of(number: Fraction) -> "Exact":
        return Exact(_reduced(number, PRIME), "fraction", (number,), number < 0)

    @staticmethod
    @lru_cache(maxsize=1024)
    def exp(exponent: Fraction) -> "Exact":
        return Exact(pow(_EULER, _reduced(exponent, _ORDER), PRIME), "exp", (exponent,))

    def _joined(self, other: "Exact", operation: str, residue: int) -> "Exact":
        residue %= PRIME
        if residue < 2:
            return ONE if residue else ZERO
        return Exact(residue, operation, (self, other), self.signed or other.signed)

    def __add__(self, other: "Exact") -> "Exact":
        return self._joined(other, "add", self.residue + other.residue) if self.residue else other

    def __mul__(self, other: "Exact") -> "Exact":
        if self.is_one or other.is_one:
            return other if self.is_one else self
        return self._joined(other, "mul", self.residue * other.residue)

    def __truediv__(self, other: "Exact") -> "Exact":
        return self if other.is_one else self._joined(other, "truediv", self.residue * pow(other.residue, -1, PRIME))

    @property
    def is_one(self) -> bool:
        return self.residue == 1

    def __bool__(self) -> bool:
        return self.residue != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Exact) and self.residue == other.residue

    def __hash__(self) -> int:
        return hash(self.residue)


def _reduced(number: Fraction, modulus: int) -> int:
    return number.numerator * pow(number.denominator, -1, modulus) % modulus


ZERO, ONE, MINUS_ONE = (Exact.of(Fraction(number)) for number in (0, 1, -1))


def _evaluator(operations: Mapping[str, Callable[..., Any]]) -> Callable[[Exact], Any]:
    values: dict[Exact, Any] = {}

    def value(number: Exact) -> Any:
        pending = [number]
        while pending:
            if (last := pending[-1]) in values:
                pending.pop()
            elif last.operation in ("fraction", "exp"):
                values[last] = operations[last.operation](*last.operands)
            elif missing := [operand for operand in last.operands if operand not in values]:
                pending += missing
            else:
                values[last] = operations[last.operation](*map(values.get, last.operands))
        return values[number]

    return value


def evaluator(kind: Any) -> Callable[[Exact], Any]:
    """A function from exact numbers to those of a type that has `exp`, such as decimals."""

    def fraction(number: Fraction) -> Any:
        return kind(number.numerator) / kind(number.denominator)

    leaves = {"fraction": fraction, "exp": lambda exponent: fraction(exponent).exp()}
    return _evaluator(leaves | {name: getattr(operator, name) for name in ("add", "mul", "truediv")})


def log_evaluator() -> Callable[[Exact], Decimal]:
    """A function from numbers that are not signed to their logarithms, which never overflow."""

    def decimal(number: Fraction) -> Decimal:
        return Decimal(number.numerator) / number.denominator

    leaves = {"fraction": lambda number: decimal(number).ln(), "exp": decimal}
    return precisely(_evaluator({**leaves, "add": log_add, "mul": operator.add, "truediv": operator.sub}))
