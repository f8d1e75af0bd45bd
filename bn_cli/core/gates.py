"""Conditional distributions in a compact form, whose size is linear in the parents."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bn_cli.core import units
from bn_cli.core.network import MAX_TABLE_ENTRIES, Array, Scope, States
from bn_cli.errors import OutOfReach

ANY = -1  # in the label of a row, every state of that parent
MAX_NARROW = 2**14  # entries


@dataclass(frozen=True, eq=False)
class Gate(ABC):
    """Stands in a network where a `Factor` would. The child is the last variable of the scope."""

    scope: Scope
    shape: tuple[int, ...]

    logarithmic = False

    @property
    def size(self) -> int:
        """The entries of the full table."""
        return math.prod(self.shape)

    @cached_property
    def values(self) -> Array:
        """The full table, for those who cannot use the compact form."""
        if self.size > MAX_TABLE_ENTRIES or len(self.shape) > 64:
            parents, entries = len(self.scope) - 1, units.amount(self.size)
            raise OutOfReach(
                f"this needs the full table of a gate with {parents:,} parents, which has {entries} entries"
            )
        return self._expanded()

    def support(self) -> NDArray[np.bool_]:
        return self.values > 0

    @abstractmethod
    def _expanded(self) -> Array: ...


def is_wide(table: object) -> bool:
    """Whether it is a gate that is never shown or written as its full table."""
    return isinstance(table, Gate) and table.size > MAX_NARROW


@dataclass(frozen=True, eq=False)
class NoisyMax(Gate):
    """Each parent, and the leak, proposes a state on its own; the child takes the strongest, which is listed first."""

    causes: tuple[Array, ...]  # for each parent, its states by the states that it proposes
    leak: Array

    def _expanded(self) -> Array:
        table = self.leak
        for cause in self.causes:
            table = strongest(table[..., None, :], cause)
        return table


def strongest(first: Array, second: Array) -> Array:
    """The distribution of the stronger of two independent proposals, over the last axis.

    By sums of products, where a difference of cumulative products would lose the small probabilities.
    """
    return first * (second + _weaker(second)) + _weaker(first) * second


def _weaker(distributions: Array) -> Array:
    """For each state, the probability of any later one."""
    later = np.zeros(distributions.shape)
    later[..., :-1] = distributions[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return later


@dataclass(frozen=True, eq=False)
class DefaultTable(Gate):
    """A few listed rows, no two of which overlap, and one distribution for all the others."""

    labels: States  # rows by parents: a state, or ANY
    rows: Array  # rows by the child's states
    default: Array

    def _expanded(self) -> Array:
        table = np.empty(self.shape)
        table[...] = self.default
        for label, row in zip(self.labels.tolist(), self.rows, strict=True):
            table[tuple([slice(None) if state == ANY else state for state in label])] = row
        return table
