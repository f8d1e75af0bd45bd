"""Slicing, or cutset conditioning: choosing variables to enumerate, until a plan keeps to the limits."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from bn_cli.core.network import Array
from bn_cli.planning import cost
from bn_cli.planning.tree import Tree

_CANDIDATES = 48
_PRICE = 2.0  # even a loop that costs nothing now repeats whatever later loops put inside it

Excess = Sequence[tuple[Collection[int], float]]  # scopes, each with its share of what must shrink


def total(excess: Excess) -> float:
    return sum([load for _, load in excess])


def excess_width(tree: Tree, max_width: int) -> Excess:
    buckets = tree.task.buckets(tree.order)
    return [(bucket, 2.0 ** min(len(bucket) - max_width, 300) - 2) for bucket in buckets if len(bucket) > max_width + 1]


def excess_memory(tree: Tree) -> Excess:
    """Mostly the largest tables: a run holds a few at a time, or with checkpoints about the root of this sum."""
    first = len(tree.task.scopes)
    return [(node.scope, size**2) for node, size in zip(tree.nodes[first:], tree.sizes[first:], strict=True)]


def condition_further(tree: Tree, excess: Callable[[Tree], Excess], rebuild: Callable[[int], Tree]) -> Tree | None:
    """Condition on the variable that removes the most of the excess for the work it adds. None if there is none."""
    task = tree.task
    loads = excess(tree)
    whole = total(loads)
    shares: Counter[int] = Counter()
    for scope, load in loads:
        shares.update({variable: load / whole for variable in scope if variable in task.free})
    candidates = [variable for variable, _ in shares.most_common(_CANDIDATES)]
    if not candidates:
        return None
    before = _seconds(tree)

    def score(variable: int, excess_left: float, seconds: float) -> float:
        price = max(math.log(seconds / before), 0) + _PRICE * math.log(task.sizes[variable])
        return -math.log(max(excess_left, 1e-9)) / price

    scores = {
        variable: score(variable, 1 - shares[variable] * (1 - 1 / task.sizes[variable]), seconds)
        for variable, seconds in zip(candidates, _seconds_if_conditioned(tree, candidates), strict=True)
    }
    # Slices of a sum must meet in a table before any maximising, which the estimate cannot see: so try both kinds.
    finalists = {variable in task.maximised: variable for variable in sorted(scores, key=scores.__getitem__)}
    return max(
        map(rebuild, finalists.values()),
        key=lambda rebuilt: score(rebuilt.task.conditioned[-1], total(excess(rebuilt)) / whole, _seconds(rebuilt)),
    )


def _step_costs(tree: Tree) -> tuple[list[frozenset[int]], Array, Array]:
    reaches = [tree.reach(node) for node in tree.nodes]
    return reaches, np.array(tree.step_seconds), np.array([tree.repeats(reach) for reach in reaches])


def _seconds(tree: Tree) -> float:
    _, arithmetic, repeats = _step_costs(tree)
    return float(arithmetic.sum() + cost.PER_STEP * repeats.sum())


def _seconds_if_conditioned(tree: Tree, candidates: Sequence[int]) -> list[float]:
    """A new innermost loop shrinks the steps that have its variable, and repeats all the steps above them."""
    reaches, arithmetic, repeats = _step_costs(tree)
    has = np.array([[variable in reach for variable in candidates] for reach in reaches])
    depends = has.copy()
    for index, node in enumerate(tree.nodes):
        for child in node.children:
            depends[index] |= depends[child]
    sizes = np.array([tree.task.sizes[variable] for variable in candidates])
    once = (arithmetic / repeats)[:, None] / np.where(has, sizes, 1) + cost.PER_STEP
    return list((once * np.where(depends, tree.slices[-1] * sizes, repeats[:, None])).sum(axis=0))
