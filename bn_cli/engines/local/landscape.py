"""The weights of all assignments, in flat arrays that local search can evaluate in bulk."""

import math
from functools import cached_property
from itertools import chain
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from bn_cli.core.network import Array, States
from bn_cli.engines.energy import Energy
from bn_cli.ordering.graph import Graph

Mask: TypeAlias = NDArray[np.bool_]


class Landscape:
    """An array over all states has those of each variable from its `first`.

    A zero costs a finite penalty, larger than all other costs together, so that fewer zeros are better than more.
    """

    def __init__(self, energy: Energy) -> None:
        tables = energy.tables
        self.scopes, self.sizes, self.first = list(tables), np.array(energy.sizes), np.cumsum([0, *energy.sizes])
        self.variable_of = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.starts = np.cumsum([0, *[table.size for table in tables.values()]])[:-1]
        self.logs = np.concatenate([table.ravel() for table in tables.values()])
        self._zeros = self.logs == -np.inf
        tops = np.nan_to_num(np.maximum.reduceat(self.logs, self.starts), neginf=0)
        self.logs[self._zeros] = instead = tops[np.searchsorted(self.starts, np.flatnonzero(self._zeros), "right") - 1]
        self.penalty = 1 + float((tops - np.minimum.reduceat(self.logs, self.starts)).sum())
        self.logs[self._zeros] = instead - self.penalty
        # An item for each axis of each table.
        self.owners = np.repeat(np.arange(len(tables)), list(map(len, tables)))
        self.variables = np.fromiter(chain.from_iterable(tables), np.intp)
        self.strides = np.array([math.prod(t.shape[at + 1 :]) for t in tables.values() for at in range(t.ndim)])
        # An item for each state of each axis.
        self._axes = np.repeat(np.arange(len(self.owners)), lengths := self.sizes[self.variables])
        states = np.arange(len(self._axes)) - (np.cumsum(lengths) - lengths)[self._axes]
        self._shifts, self._slots = states * self.strides[self._axes], states + self.first[self.variables[self._axes]]
        self.sweep_work = int(lengths @ np.bincount(self.owners)[self.owners])  # if every variable changes

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.scopes, dict(enumerate(self.sizes.tolist())), frozenset())

    def _positions(self, states: States) -> States:
        return np.asarray(self.starts + np.bincount(self.owners, self.strides * states[self.variables]), np.intp)

    def value(self, states: States) -> float:
        return float(self.logs[self._positions(states)].sum())

    def is_possible(self, states: States) -> bool:
        return not self._zeros[self._positions(states)].any()

    def fields(self, states: States) -> Array:
        """For every state, what is gained if its variable alone takes it."""
        rows = self._positions(states)[self.owners] - self.strides * states[self.variables]
        fields = np.bincount(self._slots, self.logs[rows[self._axes] + self._shifts])
        return np.asarray(fields - fields[self.first[:-1] + states][self.variable_of], float)

    def taken(self, states: States) -> Mask:
        """Which of all states these are."""
        taken = np.zeros(self.first[-1], bool)
        taken[self.first[:-1] + states] = True
        return taken
