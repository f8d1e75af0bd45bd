"""Orders from the tree decompositions of goatd. Nothing else knows of that package."""

import importlib.util
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, product

from bn_cli.ordering.graph import Graph

AVAILABLE = importlib.util.find_spec("goatd") is not None


def decomposed_order(graph: Graph, seconds: float, seed: int, twins: bool) -> list[int]:
    """goatd ignores domain sizes; with `twins`, a variable with k states is shown to it as log2 k vertices."""
    import goatd

    components = list(graph.components())
    owners = [
        variable
        for variable in sorted(graph.neighbours)
        for _ in range(max(round(math.log2(graph.sizes[variable])), 1) if twins else 1)
    ]
    vertices = defaultdict(list)
    for vertex, variable in enumerate(owners):
        vertices[variable].append(vertex)
    # Eliminating a component joins all that it touches, so one bag must hold those.
    joined = {pair for _, boundary in components for pair in combinations(sorted(boundary), 2)}
    joined |= {(first, second) for first, near in graph.neighbours.items() for second in near if first < second}
    edges = [edge for first, second in sorted(joined) for edge in product(vertices[first], vertices[second])]
    edges += [edge for copies in vertices.values() for edge in combinations(copies, 2)]
    found = goatd.decompose(goatd.Graph(len(owners), edges), seed=seed, budget_ms=max(round(seconds * 1000), 1))
    bags = [{owners[vertex] for vertex in bag} for bag in found.bags]
    return _leaves_first(bags, found.edges, components, graph)


def _leaves_first(
    bags: Sequence[set[int]],
    links: Sequence[tuple[int, int]],
    components: Sequence[tuple[set[int], set[int]]],
    graph: Graph,
) -> list[int]:
    adjacent, holding = defaultdict(list), defaultdict(set)
    for first, second in links:
        adjacent[first].append(second)
        adjacent[second].append(first)
    for index, bag in enumerate(bags):
        for variable in bag:
            holding[variable].add(index)
    order: list[int] = []
    for members, boundary in components:
        unvisited = set().union(*[holding[variable] for variable in members])
        # With the largest bag at the root, conditioning on its variables repeats little else.
        root = max(
            (index for index in unvisited if boundary <= bags[index]),
            key=lambda index: math.prod([graph.sizes[variable] for variable in bags[index]]),
        )
        unvisited.remove(root)
        queue = [root]
        for index in queue:
            queue += [other for other in adjacent[index] if other in unvisited]
            unvisited.difference_update(adjacent[index])
        order += reversed(dict.fromkeys(variable for index in queue for variable in sorted(bags[index] & members)))
    return order
