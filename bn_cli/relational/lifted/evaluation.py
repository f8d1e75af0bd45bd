"""The value of a product at many rows of counts, in whichever arithmetic a subclass supplies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from bn_cli.relational.algebra.polynomial import BROKEN, Polynomial
from bn_cli.relational.lifted.stages import Rows, Stage
from bn_cli.relational.lifted.tables import no_value
from bn_cli.relational.lifted.weights import Function, Margin, Softmax, Total, Weights

_Value = TypeVar("_Value")
_Powers: TypeAlias = dict[str, Any]  # the exponents of weights that may be zero

# A weight's exponent, with what it gains from a power of a function that holds it. As a polynomial it cannot overflow.
_WITH_INNER = Polynomial.of("own") + Polynomial.of("each") * Polynomial.of("times")


class Evaluation(ABC, Generic[_Value]):
    def __init__(self, weights: Weights, sizes: Mapping[str, int]) -> None:
        self.weights, self.sizes = weights, sizes
        self.at({})

    @abstractmethod
    def numbers(self, product: Polynomial) -> _Value: ...

    @abstractmethod
    def series(self, symbol: str) -> _Value: ...

    @abstractmethod
    def ways(self, stage: Stage) -> _Value:
        """The stage's share of the multinomial coefficients."""

    @abstractmethod
    def times(self, one: _Value, other: _Value, exponents: Any = 1) -> _Value:
        """One value times a power of the other. An exponent is negative only in a term that counts for nothing."""

    @abstractmethod
    def add(self, one: _Value, other: _Value) -> _Value: ...

    @abstractmethod
    def share(self, one: _Value, every: Sequence[_Value]) -> _Value:
        """The ratio to the true sum, even where `add` takes the greater."""

    def individual(self, function: Function) -> _Value:
        """The value of a function of individuals' own counts, which is one where none are tracked."""
        return self.numbers(Polynomial())

    def at(self, rows: Rows) -> None:
        self.counts: dict[str, Any] = {**self.sizes, **rows}
        self._known: dict[str, tuple[_Value, _Powers]] = {}

    def terms(self, stage: Stage, rows: Rows) -> _Value:
        self.at(rows)
        value = self.value(stage.product)
        return value if self.weights.maximises else self.times(value, self.ways(stage))

    def value(self, product: Polynomial) -> _Value:
        return self._multiplied(*self._split(product))

    def _split(self, product: Polynomial) -> tuple[_Value, _Powers]:
        numbers, exponents = self.weights.product(product)
        powers = {symbol: exponent.whole(self.counts) for symbol, exponent in exponents.items()}
        for symbol in exponents:
            for other, each in self._weight(symbol)[1].items():
                powers[other] = _WITH_INNER.whole({"own": powers.get(other, 0), "each": each, "times": powers[symbol]})
        return self.numbers(numbers), powers

    def _multiplied(self, value: _Value, powers: _Powers) -> _Value:
        for symbol, exponents in powers.items():
            if np.any(exponents):
                value = self.times(value, self._weight(symbol)[0], exponents)
        return value

    def _options(self, products: Sequence[Polynomial]) -> tuple[list[_Value], _Powers]:
        """The values with their common powers factored out, and those powers. So no weight of zero is divided by."""
        splits = list(map(self._split, products))
        symbols = dict.fromkeys(symbol for _, powers in splits for symbol in powers)
        least = {one: reduce(np.minimum, [np.asarray(powers.get(one, 0)) for _, powers in splits]) for one in symbols}
        rest = ((value, {one: powers.get(one, 0) - least[one] for one in symbols}) for value, powers in splits)
        return [self._multiplied(*one) for one in rest], {one: each for one, each in least.items() if np.any(each)}

    def _weight(self, symbol: str) -> tuple[_Value, _Powers]:
        """A weight that may be zero, as a value times some powers."""
        if symbol not in self._known:
            shared: _Powers = {}
            match function := self.weights.functions.get(symbol):
                case None:
                    value = self.series(symbol)
                case Total(inputs):
                    options, shared = self._options(inputs)
                    value = reduce(self.add, options)
                case Softmax(inputs, predicate, state):
                    options, cancelled = self._options(inputs)
                    if BROKEN in cancelled:
                        raise no_value(predicate)
                    value = self.share(options[state], options)
                case Margin((margin,)):
                    broken = np.where(margin.whole(self.counts) < 0, 1, 0)
                    value = self._multiplied(self.numbers(Polynomial()), {BROKEN: broken})
                case _:
                    value = self.individual(function)
            self._known[symbol] = value, shared
        return self._known[symbol]
