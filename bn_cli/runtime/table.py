"""Tables that neither overflow nor underflow."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from bn_cli.core.network import Array, Factor, Scope, States

LINEAR_RANGE = 940  # bits between the largest product and the smallest, within which doubles lose nothing
_NARROW_RANGE = 300  # logs that come back within this range are worth turning into plain numbers again
_NEAR_ONE = 20


@dataclass(slots=True)
class Table:
    """Weights of `values * 2**scale`; or, when they lie too far apart for that, of `2**(values + scale)`.

    Before scaling, every weight that is not zero lies between `2**bottom` and `2**top`. So each step can
    tell beforehand whether plain arithmetic is safe, and a zero is always a true zero.
    """

    scope: Scope
    values: Array
    scale: float = 0.0
    logarithmic: bool = False
    top: float = 0.0
    bottom: float = 0.0

    @staticmethod
    def one() -> "Table":
        return Table((), np.ones(()))

    @staticmethod
    def of(factor: Factor) -> "Table":
        if factor.logarithmic:
            return Table.of_logs(factor.scope, np.asarray(factor.values / math.log(2)))
        table = Table.measured(factor.scope, factor.values, 0.0, False, *extent(factor.values, False))
        if table.top - table.bottom > LINEAR_RANGE:
            return Table.of_logs(table.scope, table.log2_values())
        if table.is_zero or abs(table.top) <= _NEAR_ONE:
            return table
        shift = math.floor(table.top)
        values = np.asarray(np.ldexp(table.values, -shift))
        return Table(table.scope, values, shift, False, table.top - shift, table.bottom - shift)

    @staticmethod
    def of_logs(scope: Scope, log2_values: Array) -> "Table":
        """Takes the array over."""
        return Table(scope, log2_values, 0.0, True, *extent(log2_values, True)).narrowed()

    @staticmethod
    def measured(scope: Scope, values: Array, scale: float, logarithmic: bool, top: float, bottom: float) -> "Table":
        """`top` and `bottom` are entries of `values`."""
        if logarithmic:
            return Table(scope, values, scale, True, top, bottom)
        if top == 0:
            return Table(scope, values, scale, False, -math.inf, math.inf)
        return Table(scope, values, scale, False, math.log2(top), math.log2(bottom))

    @property
    def is_zero(self) -> bool:
        return self.top == -math.inf

    def narrowed(self) -> "Table":
        """As plain numbers if the range allows. Reuses this table's memory."""
        if not (self.logarithmic and 0 <= self.top - self.bottom < _NARROW_RANGE):
            return self
        with np.nditer(self.values, ["external_loop", "buffered"], ("readwrite",), buffersize=2**15) as blocks:
            for block in cast(Iterable[Array], blocks):
                # exp2 takes a slow path for minus infinity.
                block[...] = np.exp2(np.maximum(block - self.top, -_NARROW_RANGE)) * (block > -np.inf)
        return Table(self.scope, self.values, self.scale + self.top, False, 0.0, self.bottom - self.top)

    def given(self, assignment: Mapping[int, int]) -> "Table":
        """A view without the axes of the assigned variables."""
        view = Factor(self.scope, self.values).given(assignment)
        return Table(view.scope, view.values, self.scale, self.logarithmic, self.top, self.bottom)

    def gathered(self, states: Mapping[int, States], axis: int) -> "Table":
        """Like `given`, for many assignments side by side along a new first axis."""
        if not (known := [at for at, variable in enumerate(self.scope) if variable in states]):
            return self
        others = [at for at, variable in enumerate(self.scope) if variable not in states]
        values = self.values.transpose(known + others)[tuple([states[self.scope[at]] for at in known])]
        scope = (axis, *[self.scope[at] for at in others])
        return Table(scope, values, self.scale, self.logarithmic, self.top, self.bottom)

    def copy(self, into: Array | None = None) -> "Table":
        values = np.empty(self.values.shape) if into is None else into
        values[...] = self.values
        return Table(self.scope, values, self.scale, self.logarithmic, self.top, self.bottom)

    def log2_values(self, at: Mapping[int, States] | None = None) -> Array:
        """Without the scale. `at` gathers entries, by an array of states for each variable; the arrays broadcast."""
        values = (
            self.values if at is None else np.asarray(self.values[tuple([at[variable] for variable in self.scope])])
        )
        if self.logarithmic:
            return values
        with np.errstate(divide="ignore"):
            return np.asarray(np.log2(values))

    def log10_weight(self) -> float:
        """The one weight of a table with no axes."""
        value = float(self.values)
        log2 = value if self.logarithmic else math.log2(value) if value else -math.inf
        return (log2 + self.scale) * math.log10(2)

    def log10_weights(self) -> Array:
        return np.asarray((self.log2_values() + self.scale) * math.log10(2))

    def normalised(self, axes: tuple[int, ...] | None = None) -> Array:
        """Summing to one over `axes`, by default all. The weights there must not all be zero."""
        values = np.exp2(self.values - self.values.max(axes, keepdims=True)) if self.logarithmic else self.values
        return np.asarray(values / values.sum(axes, keepdims=True))

    def power(self, exponent: float) -> "Table":
        if exponent == 1:
            return self
        top, bottom = self.top * exponent, self.bottom * exponent
        if self.logarithmic or top > _NEAR_ONE or bottom < -LINEAR_RANGE:
            logs = np.asarray(self.log2_values() * exponent)
            return Table(self.scope, logs, self.scale * exponent, True, top, bottom).narrowed()
        return Table(self.scope, np.asarray(self.values**exponent), self.scale * exponent, False, top, bottom)

    def plus(self, other: "Table") -> "Table":
        """The sum of two tables of one scope, in this one's memory. Spoils both."""
        if other.is_zero:
            return self
        if self.is_zero:
            return other.copy(self.values)
        scale = math.floor(max(self.scale + self.top, other.scale + other.top))
        bottom = min(self.scale + self.bottom, other.scale + other.bottom) - scale
        top = float(np.logaddexp2(self.scale + self.top - scale, other.scale + other.top - scale))
        logarithmic = self.logarithmic or other.logarithmic or top - bottom > LINEAR_RANGE
        for term in (self, other):
            term._rescale(scale, logarithmic)
        (np.logaddexp2 if logarithmic else np.add)(self.values, other.values, out=self.values)
        return Table(self.scope, self.values, scale, logarithmic, top, bottom)

    def _rescale(self, scale: float, logarithmic: bool) -> None:
        if logarithmic and not self.logarithmic:
            with np.errstate(divide="ignore"):
                np.log2(self.values, out=self.values)
        if self.scale == scale:
            return
        if logarithmic:
            self.values += self.scale - scale
        else:
            self.values *= 2.0 ** (self.scale - scale)


def extent(values: Array, logarithmic: bool) -> tuple[float, float]:
    """The largest entry, and the smallest that does not stand for zero."""
    zero = -math.inf if logarithmic else 0.0
    if values.size <= 64:  # quicker in Python
        entries = [entry for entry in values.ravel().tolist() if entry > zero]
        return (max(entries), min(entries)) if entries else (zero, math.inf)
    return float(values.max()), float(np.where(values > zero, values, math.inf).min())
