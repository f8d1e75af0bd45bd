"""Counts as auxiliary variables.

One variable for a count of n would need n tables of n² entries. A few digits with carries keep every table tiny.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from math import prod

import numpy as np

from bn_cli.model import Array
from bn_cli.options import Options
from bn_cli.relational import logic
from bn_cli.relational.counts import Count
from bn_cli.relational.ground.circuit import Circuit
from bn_cli.relational.logic import BOOLEAN, FALSE, TRUE, Atom, Formula, Integers, Not
from bn_cli.relational.polynomial import Polynomial

_MOST_BASE = 32
_ALWAYS_DIRECT = 64  # entries of a table over the counted atoms themselves
_NEVER_DIRECT = 2**20


@dataclass(frozen=True)
class _Number:
    """An offset, plus the digits' states times their place values, plus one for each formula that holds."""

    offset: int
    truths: tuple[Formula, ...] = ()
    digits: tuple[tuple[Atom, int], ...] = ()

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        tested = (atom for truth in self.truths for atom in logic.atoms_of(truth))
        return (*(atom for atom, _ in self.digits), *dict.fromkeys(tested))

    def values(self, states: Mapping[Atom, Integers]) -> Integers:
        digits = sum(states[atom] * place for atom, place in self.digits)
        return np.asarray(self.offset + digits + sum(1 * logic.holds(truth, states) for truth in self.truths))


@dataclass(frozen=True)
class Reading:
    """Some counts, as functions of a few atoms."""

    numbers: Mapping[str, _Number]

    @property
    def atoms(self) -> list[Atom]:
        return list(dict.fromkeys(atom for number in self.numbers.values() for atom in number.atoms))

    def values(self, states: Mapping[Atom, Integers]) -> dict[str, Integers]:
        return {symbol: number.values(states) for symbol, number in self.numbers.items()}

    def log_weights(self, polynomials: Sequence[Polynomial], states: Mapping[Atom, Integers]) -> list[Array]:
        counts = self.values(states)
        doubles = {symbol: values.astype(float) for symbol, values in counts.items()}
        whole = {symbol: values.astype(object) for symbol, values in counts.items()}
        return [np.where(one.broken.value(whole, int) == 0, one.finite.value(doubles), -np.inf) for one in polynomials]


class Counters:
    """Everything that reads a count shares its counter."""

    def __init__(self, circuit: Circuit, sizes: Mapping[str, int], known: Mapping[Atom, int], options: Options) -> None:
        self._circuit = circuit
        self._sizes = sizes
        self._known = known
        self._options = options
        self._direct: dict[Count, _Number] = {}
        self._counted: dict[Count, _Number] = {}

    def reading(self, counts: Mapping[str, Count]) -> Reading:
        """From the counted atoms themselves, if they have fewer joint states than the counts."""
        direct = Reading({symbol: self._spelt_out(count) for symbol, count in counts.items()})
        most = min(max(prod(len(one.truths) + 1 for one in direct.numbers.values()), _ALWAYS_DIRECT), _NEVER_DIRECT)
        few = all(len(one.atoms) <= most.bit_length() for one in direct.numbers.values())
        if few and logic.entries_of(direct.atoms) <= most:
            return direct
        return Reading({symbol: self._counter(count) for symbol, count in counts.items()})

    def _spelt_out(self, count: Count) -> _Number:
        if count.formula is True:
            return _Number(self._sizes[count.variables[0].population])
        if count not in self._direct:
            everyone = product(*(logic.members(variable.population, self._sizes) for variable in count.variables))
            formulae = [
                logic.rewrite(count.formula, dict(zip(count.variables, chosen, strict=True)), self._known, self._sizes)
                for chosen in everyone
            ]
            unsettled = tuple(formula for formula in formulae if not isinstance(formula, bool))
            self._direct[count] = _Number(sum(formula is True for formula in formulae), unsettled)
        return self._direct[count]

    def _counter(self, count: Count) -> _Number:
        if count not in self._counted:
            direct = self._spelt_out(count)
            most = len(direct.truths)
            places = next(places for places in range(1, 9) if _MOST_BASE**places > most)
            base = next(base for base in range(2, _MOST_BASE + 1) if base**places > most)
            digits: list[Atom] = []
            for seen, formula in enumerate(direct.truths, 1):
                self._options.report("Grounding")
                self._increment(digits, self._circuit.literal(formula), seen, base)
            self._counted[count] = _Number(direct.offset, (), tuple((one, base**at) for at, one in enumerate(digits)))
        return self._counted[count]

    def _increment(self, digits: list[Atom], literal: Formula, most: int, base: int) -> None:
        """Add one to the digits if the literal holds. Afterwards they are worth at most `most`."""
        (carry,), when = logic.atoms_of(literal), FALSE if isinstance(literal, Not) else TRUE
        for at in range(most.bit_length()):
            inputs = [*digits[at : at + 1], carry]
            before = len(digits[at].predicate.states) if at < len(digits) else None
            after = min(most // base**at + 1, base)
            digits[at : at + 1] = [self._circuit.define(inputs, _next_digit(before, after, when), _numerals(after))]
            if most < base ** (at + 1):
                return
            carry, when = self._circuit.define(inputs, _next_carry(base, when), BOOLEAN), TRUE


@lru_cache(maxsize=_MOST_BASE)
def _numerals(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


@lru_cache(maxsize=256)
def _next_digit(before: int | None, after: int, when: int) -> Array:
    step = (np.arange(2) == when).astype(np.int64)
    return np.asarray(np.eye(after)[(step if before is None else np.arange(before)[:, None] + step) % after])


@lru_cache(maxsize=256)
def _next_carry(base: int, when: int) -> Array:
    overflows = (np.arange(base)[:, None] == base - 1) & (np.arange(2) == when)
    return np.eye(2)[np.where(overflows, TRUE, FALSE)]
