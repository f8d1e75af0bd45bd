"""Products of powers, written as their logarithms: polynomials in which each monomial has one symbol for a weight.

A weight is a number, a series in the tracked counts, or a function of the counts of the cells. Only numbers are known
not to be zero, so only their exponents may be negative. The other symbols of a monomial are counts and sizes.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cache
from math import prod
from typing import Any, NamedTuple

from bn_cli.relational.algebra.exact import ONE, Exact, log_evaluator
from bn_cli.relational.algebra.polynomial import BROKEN, DENOMINATOR, Monomial, Polynomial
from bn_cli.relational.algebra.scored import Scored
from bn_cli.relational.algebra.series import Exponents, Series, power
from bn_cli.relational.lifted.matchings import Demand, Residuals
from bn_cli.relational.model.logic import Predicate

# These signs, and that of a weight of zero, sort before any name. So a monomial starts with its weight.
NUMBER, _SERIES, _FUNCTION = "$", "%", "&"


@dataclass(frozen=True)
class Function:
    inputs: tuple[Polynomial, ...]


class Total(Function):
    """The sum of the products."""


class Margin(Function):
    """One, or zero where the count is negative."""


@dataclass(frozen=True)
class Softmax(Function):
    """The share of one product in the sum of all: the probability of a state."""

    predicate: Predicate
    state: int


@dataclass(frozen=True)
class Coefficient(Function):
    """The part of an individual's product in which its own counts have these exponents."""

    exponents: Exponents
    choice: object  # for a most probable world


@dataclass(frozen=True)
class Matching(Function):
    """The weight of the ways to meet the demands, given how many individuals have each."""

    demands: tuple[Demand, ...]
    residuals: Residuals


class Product(NamedTuple):
    numbers: Polynomial
    exponents: dict[str, Polynomial]  # of the other weights


def _product(polynomial: Polynomial) -> Product:
    others: dict[str, list[tuple[Monomial, Decimal]]] = {}
    for monomial, coefficient in polynomial.terms.items():
        if not is_number(monomial):
            others.setdefault(monomial[0], []).append((monomial[1:], coefficient))
    return Product(polynomial.where(is_number), {symbol: Polynomial(terms) for symbol, terms in others.items()})


def is_number(monomial: Monomial) -> bool:
    return bool(monomial) and monomial[0].startswith(NUMBER)


class Weights:
    """Gives each weight a symbol, the same for equal ones. For a maximum, numbers are `Scored` instead of `Exact`."""

    def __init__(self, degrees: Exponents, maximises: bool) -> None:
        self.maximises = maximises
        self.numbers: dict[str, Any] = {}
        self.series: dict[str, Series] = {BROKEN: Series(degrees)}
        self.functions: dict[str, Function] = {}
        self._symbols: dict[object, str] = {}
        self._log = log_evaluator()
        self.one = self.constant(ONE)
        self.product, self.logarithm = cache(_product), cache(self._logarithm)

    def constant(self, number: Exact) -> Series:
        zero = self.series[BROKEN]
        return zero.constant(Scored.exp(self._log(number)) if self.maximises else number) if number else zero

    def _symbol(self, weight: Any, sign: str, meanings: dict[str, Any]) -> Polynomial:
        if (symbol := self._symbols.get(weight)) not in meanings:
            symbol = self._symbols.setdefault(weight, f"{sign}{len(self._symbols)}")
            meanings[symbol] = weight
        return Polynomial.of(symbol)

    def of(self, weight: Series | Function) -> Polynomial:
        if isinstance(weight, Function):
            return self._symbol(weight, _FUNCTION, self.functions)
        if not weight:
            return Polynomial.of(BROKEN)
        number = weight.terms[min(weight.terms)]
        scale = Polynomial() if number.is_one else self._symbol(number, NUMBER, self.numbers)
        return scale + self._symbol(weight / number, _SERIES, self.series) if any(max(weight.terms)) else scale

    def exp(self, log_weight: Polynomial) -> Polynomial:
        """The product whose logarithm has these decimal coefficients."""
        factors = (
            self.of(self.constant(Exact.exp(Fraction(coefficient)))) * Polynomial([(monomial, Decimal(1))])
            for monomial, coefficient in log_weight.finite.terms.items()
        )
        return Polynomial.sum([*factors, log_weight - log_weight.finite])

    def _logarithm(self, numbers: Polynomial) -> Polynomial:
        """The reverse, for a product of numbers that are not signed."""
        log = Scored.log if self.maximises else self._log
        return Polynomial((key[1:], times * log(self.numbers[key[0]])) for key, times in numbers.terms.items())

    def value(self, product: Polynomial) -> Series | None:
        """The value of a product, if it depends on no count."""
        total = self.one
        for (symbol, *counts), times in product.terms.items():
            if counts or symbol in self.functions or (times < 0 and symbol in self.series):
                return None
            factor = power(self.numbers.get(symbol) or self.series[symbol], abs(round(times)))
            total = total * factor if times > 0 else total / factor
        return total

    def simplified(self, product: Polynomial, denominator: int = 1) -> Polynomial:
        """The product without the numbers that cancel, of those whose exponents have this denominator."""
        powers: dict[Monomial, list[tuple[Any, Decimal]]] = {}
        for monomial, times in product.where(is_number).terms.items():
            powers.setdefault(monomial[1:], []).append((self.numbers[monomial[0]], times))
        idle = {counts for counts, factors in powers.items() if len(factors) > 1 and self._cancel(factors, denominator)}
        return product.where(lambda monomial: not (is_number(monomial) and monomial[1:] in idle)) if idle else product

    def _cancel(self, factors: Sequence[tuple[Any, Decimal]], denominator: int) -> bool:
        if not any(number.signed for number, _ in factors):  # an even power would hide a sign
            factors = [(number, times * denominator) for number, times in factors]
        sides: tuple[list[Any], list[Any]] = [], []
        for number, times in factors:
            if round(times * DENOMINATOR) % DENOMINATOR:
                return False
            sides[times < 0].append(power(number, abs(round(times))))
        one = self.one.terms[self.one.origin]
        return bool(prod(sides[0], start=one) == prod(sides[1], start=one))

    def is_idle(self, polynomial: Polynomial) -> bool:
        """Whether a product is one, or a count is zero, whatever the counts are."""
        return not (polynomial and self.simplified(polynomial, DENOMINATOR))

    def substituted(self, replacements: Mapping[str, Polynomial]) -> "Weights":
        """The same weights, with other polynomials in the inputs of the functions."""
        other = copy(self)
        other.functions = {
            symbol: replace(one, inputs=tuple(each.substituted(replacements) for each in one.inputs))
            for symbol, one in self.functions.items()
        }
        return other

    def reads(self, product: Polynomial) -> set[str]:
        """Its symbols, and those in the inputs of its functions."""
        inputs = (
            each for symbol in product.symbols if symbol in self.functions for each in self.functions[symbol].inputs
        )
        return set(product.symbols).union(*map(self.reads, inputs))
