"""Sum-product messages on a graph of regions, many at once."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import Array, Scope, States, aligned
from bn_cli.engines.energy import Energy
from bn_cli.engines.propagation.regions import RegionGraph, Separator
from bn_cli.errors import ImpossibleEvidence

_FLOOR = -200.0  # of the log of a message, so that every belief can recover
_MAX_LAYERS = 300
_BYTES_PER_ENTRY = 120  # of a region, with the positions for its links
_UNDAMPED_SWEEPS, _DAMPING = 3, 0.3


class _Layer(NamedTuple):
    """Separators that share no region. A link joins one of them to one of its regions."""

    entries: States  # of the regions, link after link, as positions in the beliefs
    cells: States  # for each of those, its place in the messages, which go link after link
    shared: States  # for each place in the messages, the entry of the separator
    starts: States  # of each link in the messages
    lengths: States
    messages: Array  # to the regions


class Beliefs:
    """The logs of all regions' beliefs, in one array that leaves out the zeros."""

    def __init__(self, energy: Energy, graph: RegionGraph, budget: Budget) -> None:
        entries = sum([math.prod([energy.sizes[v] for v in region.scope]) for region in graph.regions])
        budget.require(_BYTES_PER_ENTRY * entries, "belief propagation")
        self._sizes, self._graph, self._budget, self._sweeps = energy.sizes, graph, budget, 0
        tables, logs, self._kept = list(energy.tables.items()), [], list[States]()
        for scope, positions in graph.regions:
            budget.poll("Propagating")
            views = sorted([aligned(tables[at][1], tables[at][0], scope) for at in positions], key=np.size)
            product = np.broadcast_to(reduce(np.add, views, np.zeros(())), [self._sizes[v] for v in scope]).ravel()
            self._kept.append(kept := np.flatnonzero(product > -np.inf))
            logs.append(product[kept])
        self._lengths = np.array(list(map(len, logs)))
        if not self._lengths.all():
            raise ImpossibleEvidence
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._potentials = np.concatenate(logs)
        self._logs = _normalised(self._potentials, self._starts, self._lengths)
        self._layers = list(map(self._layer, _layered(graph)))

    @cached_property
    def _readout(self) -> _Layer:
        """Each variable is read from the smallest region that holds it."""
        holders = {v: at for at in np.argsort(-self._lengths).tolist() for v in self._graph.regions[at].scope}
        return self._layer([Separator((variable,), [holders[variable]]) for variable in range(len(holders))])

    def _layer(self, separators: Sequence[Separator]) -> _Layer:
        """Only entries of a separator that some region allows get a place, unless it is a variable to be read out."""
        entries, cells, shared, lengths, place, first = [], [], [], [], 0, 0
        for scope, regions in separators:
            self._budget.poll("Propagating")
            projections = [self._projection(self._graph.regions[at].scope, scope)[self._kept[at]] for at in regions]
            used = np.full(math.prod([self._sizes[variable] for variable in scope]), len(scope) == 1)
            used[np.concatenate(projections)] = True
            ranks = used.cumsum()
            size = int(ranks[-1])
            for region, projection in zip(regions, projections, strict=True):
                entries.append(np.arange(self._starts[region], self._starts[region] + self._lengths[region]))
                cells.append(ranks[projection] + (place - 1))
                shared.append(np.arange(first, first + size))
                lengths.append(size)
                place += size
            first += size
        starts = np.cumsum(lengths) - lengths
        positions = np.concatenate(entries), np.concatenate(cells), np.concatenate(shared)
        return _Layer(*positions, starts, np.array(lengths), np.zeros(place))

    def _projection(self, scope: Scope, onto: Scope) -> States:
        shape = [self._sizes[variable] for variable in onto]
        projection = np.empty([self._sizes[variable] for variable in scope], np.intp)
        projection[...] = aligned(np.arange(math.prod(shape)).reshape(shape), onto, scope)
        return projection.ravel()

    def _sums(self, layer: _Layer, logs: Array) -> Array:
        return np.asarray(np.bincount(layer.cells, np.exp(logs), len(layer.messages)) + 1e-300, float)

    def sweep(self) -> Self:
        """Forwards and back through the layers."""
        damping, self._sweeps = _DAMPING if self._sweeps >= _UNDAMPED_SWEEPS else 0, self._sweeps + 1
        for layer in (*self._layers, *self._layers[-2::-1]):
            self._budget.poll("Propagating")
            logs = self._logs[layer.entries]
            sums = self._sums(layer, logs)
            incoming = np.log(sums) - layer.messages
            outgoing = np.bincount(layer.shared, incoming)[layer.shared] - incoming
            outgoing -= np.maximum.reduceat(outgoing, layer.starts).repeat(layer.lengths)
            change = (1 - damping) * (np.maximum(outgoing, _FLOOR) - layer.messages)
            layer.messages[:] += change
            after = np.log(sums) + change
            change -= np.maximum.reduceat(after, layer.starts).repeat(layer.lengths)
            self._logs[layer.entries] = logs + change[layer.cells]
        self._logs = _normalised(self._logs, self._starts, self._lengths)
        return self

    def marginals(self) -> Array:
        """Over all states of all variables."""
        return self._sums(self._readout, self._logs[self._readout.entries])

    def log_sum(self) -> float:
        """The Bethe estimate, in the form that is stationary in the messages (Yedidia, Freeman and Weiss, 2005)."""
        logs = self._potentials.copy()
        for layer in self._layers:
            logs[layer.entries] += layer.messages[layer.cells]
        total = float((logs - _normalised(logs, self._starts, self._lengths))[self._starts].sum())
        for layer in self._layers:
            degrees = np.bincount(layer.shared)
            beliefs = np.bincount(layer.shared, layer.messages) / (degrees - 1)
            starts = np.unique(layer.shared[layer.starts])
            lengths = np.diff(starts, append=len(beliefs))
            total -= float(((degrees - 1) * (beliefs - _normalised(beliefs, starts, lengths)))[starts].sum())
        return total


def _layered(graph: RegionGraph) -> list[list[Separator]]:
    """Each separator comes after the earlier ones of its regions; but a long chain wraps round to the first layer."""
    layers, taken = defaultdict(list), [[-1] for _ in graph.regions]
    for separator in graph.separators:
        depth = max([taken[region][-1] + 1 for region in separator.regions]) % _MAX_LAYERS
        while any(depth in taken[region] for region in separator.regions):
            depth += 1
        layers[depth].append(separator)
        for region in separator.regions:
            taken[region].append(depth)
    return [layers[depth] for depth in sorted(layers)]


def _normalised(logs: Array, starts: States, lengths: States) -> Array:
    """Each stretch, so that it sums to one."""
    logs = logs - np.maximum.reduceat(logs, starts).repeat(lengths)
    return np.asarray(logs - np.log(np.add.reduceat(np.exp(logs), starts)).repeat(lengths))
