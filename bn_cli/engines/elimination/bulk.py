"""Bucket elimination of the narrow components of a large network, a whole block of buckets at a time.

It reads the network's columns where they lie: evidence only moves a table's origin. All arithmetic is on natural
logarithms, so no range is lost.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.columns import Tables, bounds
from bn_cli.core.gates import Gate
from bn_cli.core.network import UNOBSERVED, Array, Factor, Network, Scope, States
from bn_cli.core.query import Query
from bn_cli.engines.answer import Answer, Method
from bn_cli.engines.problem import Demand
from bn_cli.planning import cost
from bn_cli.planning.rounds import INDEX, MAX_BITS, Axes, Block, plan_rounds

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

_BYTES_PER_AXIS = 250  # while the first round is planned
_BYTES_PER_STATE = 250  # of an answer by name, its writing included
_ROUNDING = 1e-16  # for each table; so a probability of one comes out as one
_LOWEST = np.finfo(float).min  # subtracted in place of the logarithm of zero


class Bulk:
    """Takes each component that rounds of small buckets eliminate entirely, and leaves the others as they are."""

    def __init__(self, network: Network, query: Query, demand: Demand, budget: Budget) -> None:
        self._network, self._query, self._demand = network, query, demand
        sizes = np.array(network.sizes, INDEX)
        self._observed = np.where(sizes == 1, 0, UNOBSERVED).astype(INDEX)
        self._observed[list(query.evidence)] = list(query.evidence.values())
        self._maximised, barred, self._taken = np.zeros((3, len(sizes)), bool)
        self._maximised[list(demand.maximised)] = barred[list(demand.kept)] = True

        self._tables, self._others = _by_columns(network, query)
        barred[[variable for other in self._others for variable in other.scope]] = True
        budget.require(_BYTES_PER_AXIS * len(self._tables.members), f"planning for {len(self._tables):,} tables")
        self._origins, table, axes = _given(self._tables, sizes, self._observed)
        is_large = (np.bincount(table, np.log2(sizes[axes.variable])) > MAX_BITS + 1e-9)[table]
        barred[axes.variable[is_large]] = True
        end = len(self._tables.values)
        small = axes.where(~is_large) if is_large.any() else axes
        blocks = plan_rounds(small, sizes, self._maximised, barred, end, lambda: budget.poll("Ordering"))
        self._blocks: list[Block] = []
        for block in reversed(list(blocks)):
            finished = self._taken[block.variables[0]] = self._taken[block.variables[1:]].all(axis=0)
            self._blocks += [block] if finished.any() else []
        self._blocks.reverse()
        self._is_constant = np.bincount(table, minlength=len(self._tables)) == 0
        self._is_left = np.bincount(table, ~self._taken[axes.variable], len(self._tables)) > 0
        self._entries = max([end, *[block.messages.stop for block in self._blocks]])

        self._log10_value, self._firsts = 0.0, bounds(sizes)
        self._best, self._marginals = np.zeros(len(sizes), np.intp), np.zeros(self._firsts[-1])

    @property
    def tables_taken(self) -> int:
        return len(self._tables) - int(self._is_left.sum())

    @property
    def width(self) -> int:
        return max([len(block.shape) - 1 for block in self._blocks], default=0)

    @property
    def seconds(self) -> float:
        return cost.PER_BULK_ENTRY * sum([math.prod(block.shape) * len(block.origins) for block in self._blocks])

    @property
    def peak_bytes(self) -> int:
        """The logarithms and the posteriors of all tables, a few copies of the largest block, and the answer."""
        largest = max([math.prod(block.shape) * len(block.origins) for block in self._blocks], default=0)
        answered = len(self._demand.maximised) + (len(self._marginals) if self._demand.asked else 0)
        return 8 * (2 * self._entries + 4 * largest) + _BYTES_PER_STATE * answered

    def rest(self) -> tuple[Network, Query, Demand]:
        """What is left to answer. The variables that were taken are in no table there, and count as observed."""
        factors = (*[self._tables[at] for at in np.flatnonzero(self._is_left).tolist()], *self._others)
        asked, maximised = self._untaken(self._demand.asked), self._untaken(self._demand.maximised)
        demand = self._demand._replace(asked=asked, maximised=maximised)
        if not factors and demand == Demand() and (self._taken | (self._observed != UNOBSERVED)).all():
            return Network((), ()), Query(self._query.kind), demand
        evidence = dict.fromkeys(np.flatnonzero(self._taken).tolist(), 0) | dict(self._query.evidence)
        return replace(self._network, factors=factors), replace(self._query, evidence=evidence, likelihoods=()), demand

    def _untaken(self, variables: Scope) -> Scope:
        return tuple(np.array(variables, np.intp)[~self._taken[list(variables)]].tolist())

    def solve(self, budget: Budget) -> float:
        """Returns log10 of the sum or maximum over what was taken."""
        logs = np.zeros(self._entries)
        with np.errstate(divide="ignore"):
            np.log(self._tables.values, out=logs[: len(self._tables.values)])
            shifts = [logs[self._origins[self._is_constant]].sum()]
            total = math.fsum(shifts + [self._eliminate(block, logs, budget) for block in self._blocks])
        self._log10_value = total / math.log(10) if abs(total) > _ROUNDING * len(self._tables) else 0.0
        if self._demand.maximised:
            self._choose_states(logs, budget)
        elif self._demand.asked:
            self._find_marginals(logs, budget)
        return self._log10_value

    def joined(self, rest: Answer) -> Answer:
        """An answer for the `rest`, with what `solve` found."""

        def marginal(scope: Scope) -> Array:
            return self._marginals[None, self._firsts[scope[0]] : self._firsts[scope[0] + 1]]

        return rest.times(self._log10_value)._replace(
            distributions=_Completed(rest.distributions, lambda: zip(self._demand.asked, strict=True), marginal)
            if self._demand.asked
            else rest.distributions,
            states=_Completed(rest.states, self._demand.maximised.__iter__, self._best[:, None, None].__getitem__),
            width=max(rest.width, self.width),
        )

    def _eliminate(self, block: Block, logs: Array, budget: Budget) -> float:
        """Writes the messages, each with a largest entry of one, and returns the logarithm that this takes out."""
        budget.poll("Eliminating")
        weights, top = _relative(_products(block, logs[_entries(block)]))
        messages = top if self._maximised[block.variables[0, 0]] else top + np.log(weights.sum(axis=0))
        shifts = messages.max(axis=0)
        logs[block.messages] = (messages - np.maximum(shifts, _LOWEST)).ravel()
        return float(shifts[self._taken[block.variables[0]]].sum())

    def _find_marginals(self, logs: Array, budget: Budget) -> None:
        """A bucket's posterior is its conditional times the posterior of its message's variables."""
        posteriors = np.zeros(len(logs))
        for block in reversed(self._blocks):
            budget.poll("Eliminating")
            entries, count = _entries(block), len(block.counts)
            weights, _ = _relative(_products(block, logs[entries]))
            above = posteriors[block.messages].reshape(-1, count) if len(block.shape) > 1 else 1.0
            beliefs = weights * (above / np.maximum(weights.sum(axis=0), 1))
            np.add.at(posteriors, entries.ravel(), np.repeat(beliefs.reshape(-1, count), block.counts, 1).ravel())
            places = self._firsts[block.variables[0]] + np.arange(block.shape[0])[:, None]
            with np.errstate(invalid="ignore"):  # 0 / 0, where the evidence is impossible or the component is left
                self._marginals[places] = (marginals := beliefs.sum(axis=1)) / marginals.sum(axis=0)

    def _choose_states(self, logs: Array, budget: Budget) -> None:
        for block in reversed(self._blocks):
            budget.poll("Eliminating")
            if self._maximised[block.variables[0, 0]]:
                known = np.repeat(self._best[block.variables[1:]], block.counts, axis=1)
                entries = block.origins + (known * block.strides[1:]).sum(axis=0)
                options = logs[entries + np.arange(block.shape[0])[:, None] * block.strides[0]]
                self._best[block.variables[0]] = _products(block, options).argmax(axis=0)[0]


class InBulk:
    """A method that eliminates what a `Bulk` has taken, and leaves its rest to another."""

    def __init__(self, bulk: Bulk, rest: Method) -> None:
        self.bulk, self.rest, self.predicted_seconds = bulk, rest, rest.predicted_seconds

    def answers(self, cases: States, budget: Budget) -> Iterator[Answer]:
        is_possible = self.bulk.solve(budget) > -math.inf
        return map(self.bulk.joined, self.rest.answers(cases, budget) if is_possible else [Answer.impossible()])


@dataclass(frozen=True, eq=False)
class _Completed(Mapping[_Key, _Value]):
    """The `known` values, and the others made when they are read: an array for each variable would be large."""

    known: Mapping[_Key, _Value]
    all_keys: Callable[[], Iterator[_Key]]
    other: Callable[[_Key], _Value]

    def __getitem__(self, key: _Key) -> _Value:
        return self.known[key] if key in self.known else self.other(key)

    def __iter__(self) -> Iterator[_Key]:
        return self.all_keys()

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _by_columns(network: Network, query: Query) -> tuple[Tables, list[Factor | Gate]]:
    """The tables of plain numbers, and the others."""
    if isinstance(network.factors, Tables) and not query.likelihoods:
        return network.factors, []
    plain, others = list[Factor](), list[Factor | Gate]()
    for factor in (*network.factors, *query.likelihoods):
        if isinstance(factor, Factor) and not factor.logarithmic and factor.values.size <= 4**MAX_BITS:
            plain.append(factor)
        else:
            others.append(factor)
    return Tables.of(plain, network.sizes), others


def _given(tables: Tables, sizes: States, states: States) -> tuple[States, States, Axes]:
    """The origin of each table under the evidence; and the axes that are not observed, each with its table."""
    lengths = np.diff(tables.starts)
    table = np.repeat(np.arange(len(tables), dtype=INDEX), lengths)
    strides = np.ones(len(table), INDEX)
    for faster_axes in range(1, lengths.max(initial=0)):
        faster = tables.starts[1:][lengths > faster_axes] - faster_axes
        strides[faster - 1] = strides[faster] * sizes[tables.members[faster]]
    observed = states[tables.members]
    origins = tables.offsets[:-1].astype(np.intp)
    np.add.at(origins, table, strides * np.maximum(observed, 0))
    is_free = observed == UNOBSERVED
    return origins, table[is_free], Axes(origins[table], tables.members.astype(INDEX), strides).where(is_free)


def _entries(block: Block) -> States:
    """Where each entry of a bucket lies in each of its inputs: entries by inputs."""
    entries = block.origins
    for size, strides in zip(block.shape[::-1], block.strides[::-1], strict=True):
        entries = (np.arange(size)[:, None, None] * strides + entries).reshape(-1, len(strides))
    return entries


def _products(block: Block, inputs: Array) -> Array:
    """States of the eliminated variable, by those of the others, by buckets."""
    totals = np.add.reduceat(inputs, np.cumsum(block.counts) - block.counts, axis=1)
    return totals.reshape(block.shape[0], -1, len(block.counts))


def _relative(logs: Array) -> tuple[Array, Array]:
    """The weights over the largest along the first axis, and the logarithm of that."""
    top = logs.max(axis=0)
    return np.exp(logs - np.maximum(top, _LOWEST)), top
