from itertools import combinations
from random import Random

import numpy as np
import pytest
from enumeration import grid

from bn_cli.ordering import decomposition
from bn_cli.ordering.graph import Graph, induced_width
from bn_cli.ordering.greedy import HEURISTICS, min_fill
from bn_cli.planning.task import Task

needs_goatd = pytest.mark.skipif(not decomposition.AVAILABLE, reason="goatd has no wheel for this platform")


def random_scopes(rng, count):
    return [tuple(rng.sample(range(count), rng.randint(1, 3))) for _ in range(count + 5)] + [(v,) for v in range(count)]


def eliminations(graph, order):
    """The graph before each elimination, by the definition."""
    near = {variable: set(others) for variable, others in graph.neighbours.items()}
    for variable in order:
        yield variable, near
        clique = near.pop(variable)
        for member in clique:
            near[member] = (near[member] | clique) - {member, variable}


@pytest.mark.parametrize("name", HEURISTICS)
def test_each_choice_has_the_least_score(name):
    rng = Random(0)
    for _ in range(40):
        sizes = {variable: rng.randint(2, 5) for variable in range(16)}
        graph = Graph.of(random_scopes(rng, 16), sizes, frozenset(rng.sample(range(16), 13)))
        order = HEURISTICS[name](graph, lambda: None)
        assert sorted(order) == sorted(graph.free)
        for variable, near in eliminations(graph, order):
            missing = {v: [(a, b) for a, b in combinations(near[v], 2) if b not in near[a]] for v in near}
            scores = {
                "min-fill": {v: len(missing[v]) for v in near},
                "weighted-min-fill": {v: sum(sizes[a] * sizes[b] for a, b in missing[v]) for v in near},
                "min-degree": {v: len(near[v]) for v in near},
            }[name]
            assert scores[variable] == min(scores[v] for v in near if v in graph.free)


def test_width_is_the_most_neighbours_at_elimination():
    rng = Random(1)
    for _ in range(50):
        scopes, order = random_scopes(rng, 14), rng.sample(range(14), 14)
        graph = Graph.of(scopes, dict.fromkeys(range(14), 2), frozenset(range(14)))
        assert induced_width(scopes, order) == max(len(near[v]) for v, near in eliminations(graph, order))


def test_a_long_chain_and_a_large_star_have_width_one():
    for scopes in ([(v, v + 1) for v in range(30_000)], [(0, v + 1) for v in range(30_000)]):
        graph = Graph.of(scopes, dict.fromkeys(range(30_001), 2), frozenset(range(30_001)))
        assert induced_width(scopes, min_fill(graph, lambda: None)) == 1


@needs_goatd
@pytest.mark.parametrize("twins", [False, True])
def test_decompositions_order_just_the_free_variables(twins):
    rng = Random(2)
    for _ in range(10):
        sizes = {variable: rng.randint(2, 9) for variable in range(20)}
        for graph in Task(random_scopes(rng, 20), sizes, frozenset(rng.sample(range(20), 6))).graphs:
            assert sorted(decomposition.decomposed_order(graph, 0.002, 0, twins)) == sorted(graph.free)


@needs_goatd
def test_a_decomposition_beats_min_fill_on_a_grid():
    scopes = [factor.scope for factor in grid(np.random.default_rng(0), 16).factors]
    graph = Graph.of(scopes, dict.fromkeys(range(256), 2), frozenset(range(256)))
    found = decomposition.decomposed_order(graph, 0.3, 0, twins=False)
    assert induced_width(scopes, found) < induced_width(scopes, min_fill(graph, lambda: None))
