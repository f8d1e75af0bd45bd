"""The moves of local search in NumPy, for installs without a compiler. They change `states` in place."""

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import Array, Scope, States, aligned
from bn_cli.engines.local.landscape import Landscape, Mask
from bn_cli.planning.tree import entries


class Moves:
    def __init__(self, landscape: Landscape, budget: Budget) -> None:
        self._landscape, self._budget, self._rng = landscape, budget, np.random.default_rng(0)
        tables = zip(landscape.scopes, np.split(landscape.logs, landscape.starts[1:]), strict=True)
        self._tables = [(scope, logs.reshape(landscape.sizes[list(scope)])) for scope, logs in tables]

    def anneal(self, states: States, fields: Array, temperatures: Array, /) -> None:
        """At each temperature all variables draw a state. Of those that would change, one in each table may."""
        land = self._landscape
        for temperature in temperatures:
            self._budget.poll("Searching")
            noisy = land.fields(states) + temperature * self._rng.gumbel(size=len(fields))
            drawn = np.lexsort((-noisy, land.variable_of))[land.first[:-1]] - land.first[:-1]
            priorities, highest = self._rng.random(len(states)) * (drawn != states), np.zeros(len(land.scopes))
            np.maximum.at(highest, land.owners, priorities[land.variables])
            outranked = land.variables[priorities[land.variables] < highest[land.owners]]
            drawn[outranked] = states[outranked]
            states[:] = drawn

    def solve_block(self, states: States, bias: Array, summed: Mask, max_entries: float, /) -> None:
        """Bucket elimination over the states whose bias is finite. Where a bucket is too large, variables drop out."""
        biases = np.split(bias, self._landscape.first[1:-1])
        allowed = [np.flatnonzero(row > -np.inf) for row in biases]
        sizes = {variable: len(options) for variable, options in enumerate(allowed)}
        free = {variable for variable, size in sizes.items() if size > 1}
        chosen = [int(options.searchsorted(state)) for options, state in zip(allowed, states, strict=True)]
        neighbours, noise = self._landscape.graph.neighbours, self._rng.uniform(1, 2, len(states))
        holders: dict[int, list[tuple[Scope, Array]]] = {v: [((v,), biases[v][allowed[v]])] for v in free}
        for scope, logs in self._tables:
            if not free.isdisjoint(scope):
                table = scope, logs[np.ix_(*[allowed[variable] for variable in scope])]
                for variable in free.intersection(scope):
                    holders[variable].append(table)
        eliminated: dict[int, tuple[Scope, Array]] = {}
        for variable in sorted(free, key=lambda v: (not summed[v], len(neighbours[v] & free) * noise[v])):
            self._budget.poll("Searching")
            if variable not in free:
                continue
            free.remove(variable)
            bucket = [table for table in holders[variable] if eliminated.keys().isdisjoint(table[0])]
            others = sorted(
                {v for scope, _ in bucket for v in scope if v in free}, key=lambda v: (not summed[v], noise[v])
            )
            while others and entries([variable, *others], sizes) > max_entries:
                free.remove(others.pop())
            axes, product = (variable, *others), np.zeros(())
            for scope, logs in bucket:
                sliced = logs[tuple([slice(None) if v in axes else chosen[v] for v in scope])]
                product = product + aligned(sliced, [v for v in scope if v in axes], axes)
            eliminated[variable] = axes[1:], product
            message = axes[1:], np.logaddexp.reduce(product) if summed[variable] else product.max(axis=0)
            for other in others:
                holders[other].append(message)
        for variable, (scope, product) in reversed(eliminated.items()):
            chosen[variable] = int(product.T[tuple([chosen[v] for v in reversed(scope)])].argmax())
            states[variable] = allowed[variable][chosen[variable]]
