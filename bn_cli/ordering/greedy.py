"""Greedy orders: always eliminate the variable that looks cheapest now."""

import heapq
from collections.abc import Callable, Mapping
from random import Random
from typing import Protocol, TypeAlias

from bn_cli.ordering.graph import Graph, Sizes

Poll: TypeAlias = Callable[[], None]  # called often, and raises to stop the work

# No plan with such a bucket will ever run, and keeping the fill up to date costs the square of its width.
_HOPELESS_DEGREE = 250
_POLL_EVERY = 2000  # neighbours visited


class Heuristic(Protocol):
    def __call__(self, graph: Graph, poll: Poll, noise: Random | None = None) -> list[int]: ...


class _FillCounter:
    """A graph under elimination. A missing edge weighs the product of the weights of its ends."""

    def __init__(self, graph: Graph, weights: Mapping[int, int] | None) -> None:
        self.neighbours = {variable: set(near) for variable, near in graph.neighbours.items()}
        self._weights = weights or dict.fromkeys(self.neighbours, 1)
        weight = self._weights.__getitem__
        self._total: Callable[[set[int]], int] = (lambda group: sum(map(weight, group))) if weights else len
        # The weight of each variable's neighbours, and of the edges that are missing between them.
        self.around = {variable: self._total(near) for variable, near in self.neighbours.items()}
        self.fill = {
            variable: sum(
                [
                    weight(other) * (self.around[variable] - weight(other) - self._total(near & self.neighbours[other]))
                    for other in near
                ]
            )
            // 2
            for variable, near in self.neighbours.items()
        }

    def eliminate(self, variable: int) -> set[int]:
        """Returns the variables whose fill has changed."""
        neighbours, fill, around, weights = self.neighbours, self.fill, self.around, self._weights
        clique = neighbours[variable]
        changed = set(clique)
        for first in clique if fill[variable] else ():
            for second in clique - neighbours[first] - {first}:
                common = neighbours[first] & neighbours[second]
                edge, shared = weights[first] * weights[second], self._total(common)
                for witness in common:
                    fill[witness] -= edge
                changed |= common
                for end, other in ((first, second), (second, first)):
                    fill[end] += weights[other] * (around[end] - shared)
                    around[end] += weights[other]
                    neighbours[end].add(other)
        for member in clique:
            neighbours[member].remove(variable)
            around[member] -= weights[variable]
            fill[member] -= weights[variable] * (around[member] - around[variable] + weights[member])
        del neighbours[variable]
        return changed


def _greedy(
    graph: Graph, counter: _FillCounter, ranks: tuple[Sizes, Sizes], poll: Poll, noise: Random | None
) -> list[int]:
    """By the first of the `ranks`, and among equals by the second. The `counter` keeps them up to date."""
    (first, second), neighbours, spread = ranks, counter.neighbours, noise.uniform(0, 0.3) if noise else 0.0

    def entry(variable: int) -> tuple[float, float, int]:
        if noise:
            return first[variable] * (1 + spread * noise.random()), noise.random(), variable
        return first[variable], second[variable], variable

    current = {variable: entry(variable) for variable in sorted(graph.free)}
    heap = sorted(current.values())
    order: list[int] = []
    unpolled = 0
    while current:
        best = heapq.heappop(heap)
        variable = best[2]
        if current.get(variable) is not best:
            continue
        if len(neighbours[variable]) > _HOPELESS_DEGREE:
            return order + sorted(current, key=lambda left: len(neighbours[left]))
        order.append(variable)
        del current[variable]
        for other in counter.eliminate(variable):
            unpolled += 1
            if other in current:
                current[other] = entry(other)
                heapq.heappush(heap, current[other])
        if unpolled > _POLL_EVERY:
            poll()
            unpolled = 0
    return order


def min_fill(graph: Graph, poll: Poll, noise: Random | None = None) -> list[int]:
    """Add the fewest edges."""
    counter = _FillCounter(graph, None)
    return _greedy(graph, counter, (counter.fill, counter.around), poll, noise)


def weighted_min_fill(graph: Graph, poll: Poll, noise: Random | None = None) -> list[int]:
    """Add the lightest edges, an edge weighing the product of the sizes of its ends."""
    counter = _FillCounter(graph, None if graph.is_uniform() else graph.sizes)
    return _greedy(graph, counter, (counter.fill, counter.around), poll, noise)


def min_degree(graph: Graph, poll: Poll, noise: Random | None = None) -> list[int]:
    """Have the fewest neighbours."""
    counter = _FillCounter(graph, None)
    return _greedy(graph, counter, (counter.around, graph.sizes), poll, noise)


HEURISTICS: Mapping[str, Heuristic] = {
    "min-fill": min_fill,
    "weighted-min-fill": weighted_min_fill,
    "min-degree": min_degree,
}
