"""Arithmetic to sixty digits. log Z grows as n² or faster, and an answer is the difference of two of them."""

import decimal
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, wraps
from math import factorial
from typing import ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Decimals: TypeAlias = NDArray[np.object_]

ZERO, ONE, LOG_ZERO = Decimal(0), Decimal(1), Decimal("-Infinity")  # LOG_ZERO is the log of zero
MAX_LOG_WEIGHT = 1e48  # of a world; the difference of two such keeps ten decimals

_NEGLIGIBLE = Decimal("1e-45")  # what rounding leaves of terms that cancel
_CONTEXT = decimal.Context(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
_BELOW_THE_LAST_DIGIT = -140
_HALF_LOG_TWO_PI = Decimal("0.918938533204672741780329736405617639861397473637783412817")

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def precisely(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @wraps(function)
    def within_context(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        with decimal.localcontext(_CONTEXT):
            return function(*arguments, **keywords)

    return within_context


def as_written(number: float) -> Decimal:
    """0.1 as one tenth, so that weights which cancel on paper cancel here."""
    return Decimal(repr(float(number)))


def net(one: Decimal, other: Decimal) -> Decimal:
    """The sum, or zero where they cancel. A weight that is tiny by itself stays, as it may have many instances."""
    total = one + other
    return ZERO if abs(total) <= _NEGLIGIBLE * min(abs(other), ONE) else total


@lru_cache(maxsize=2**14)
def _softplus(exponent: Decimal) -> Decimal:
    return _CONTEXT.ln(_CONTEXT.add(ONE, _CONTEXT.exp(exponent)))


def log_add(one: Decimal, other: Decimal) -> Decimal:
    low, high = sorted((one, other))
    if low == LOG_ZERO or low - high < _BELOW_THE_LAST_DIGIT:
        return high
    return high + _softplus(low - high)


@lru_cache(maxsize=2**12)
def log_factorial(number: int) -> Decimal:
    """log n! to 1e-19, where a double has lost its sixth decimal by a billion."""
    if number < 200:
        return Decimal(factorial(number)).ln()
    large = Decimal(number)
    series = 1 / (12 * large) - 1 / (360 * large**3) + 1 / (1260 * large**5)
    return (large + Decimal("0.5")) * large.ln() - large + _HALF_LOG_TWO_PI + series
