"""Contraction trees: an order, broken into products of two tables."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from math import prod
from operator import mul
from typing import NamedTuple

from bn_cli.ordering.graph import Sizes
from bn_cli.planning import cost
from bn_cli.planning.task import Task

_PARTNERS_TRIED = 8


class Node(NamedTuple):
    """The product of the children, reduced to `scope`. A leaf is one of the task's tables.

    A conditioned variable stays in the scopes above its tables, which so tell what each slice must redo.
    """

    scope: frozenset[int]
    children: tuple[int, ...] = ()
    maximise: bool = False


def entries(scope: Iterable[int], sizes: Sizes) -> float:
    return float(min(prod(map(sizes.__getitem__, scope)), cost.LARGEST))


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """The products that an order gives for a task."""

    task: Task
    order: Sequence[int]
    nodes: Sequence[Node]  # the leaves, then children before parents, the root last

    @cached_property
    def sizes(self) -> list[float]:
        """The entries of each node, in one slice."""
        sizes = self.task.slice_sizes
        return [entries(node.scope, sizes) for node in self.nodes]

    @property
    def largest(self) -> float:
        """Of the tables that the steps make."""
        return max(self.sizes[len(self.task.scopes) :])

    @cached_property
    def slices(self) -> list[float]:
        """How many slices there are under the first so many loops."""
        counts = accumulate([self.task.sizes[variable] for variable in self.task.loops], mul, initial=1)
        return [float(min(count, cost.LARGEST)) for count in counts]

    @cached_property
    def width(self) -> int:
        return self.task.width(self.order)

    def repeats(self, scope: frozenset[int]) -> float:
        """How often a step over these variables runs: once for each turn of the innermost loop that it needs."""
        loops = self.task.loops
        return self.slices[next((level for level in range(len(loops), 0, -1) if loops[level - 1] in scope), 0)]

    def reach(self, node: Node) -> frozenset[int]:
        """The variables of the product that a step reduces."""
        return node.scope.union(*[self.nodes[child].scope for child in node.children])

    @cached_property
    def step_seconds(self) -> list[float]:
        """The arithmetic of each node, over all slices."""
        task, sizes = self.task, self.sizes
        seconds = [0.0] * len(task.scopes)
        for index in range(len(seconds), len(self.nodes)):
            node = self.nodes[index]
            reach = self.reach(node)
            read = sum([sizes[child] for child in node.children])
            once = cost.arithmetic_seconds(entries(reach, task.slice_sizes), read, sizes[index], task.keeps_tables)
            seconds.append(once * self.repeats(reach) if task.conditioned else once)
        return seconds

    @cached_property
    def seconds(self) -> float:
        """The part of the run time that a better tree can save."""
        return sum(self.step_seconds) * (cost.BACKWARD_FACTOR if self.task.has_adjoints else 1)

    @property
    def bytes_at_most(self) -> float:
        """If no table were ever freed. That takes no compiling to know."""
        return 8 * sum(self.sizes[len(self.task.scopes) :]) * (cost.BACKWARD_FACTOR if self.task.has_adjoints else 1)


def build_tree(task: Task, order: Sequence[int], textbook: bool = False) -> Tree:
    """A variable goes as soon as one table has it; but by the `textbook`, only at the end of its own bucket."""
    order = [variable for variable in order if variable in task.free]
    builder = _Builder(task, order, textbook)
    for variable in order:
        if variable not in task.maximised:
            builder.eliminate(variable)
    if summed := {variable for variable in task.conditioned if variable not in task.maximised}:
        builder.add_slices(summed)
    for variable in order:
        if variable in task.maximised:
            builder.eliminate(variable)
    builder.finish()
    return Tree(task, order, builder.nodes)


def conditioned_tree(tree: Tree, variable: int, textbook: bool = False) -> Tree:
    """The same products, with the variable left in them to the end."""
    task = tree.task.conditioned_on(variable)
    if task.maximised and variable not in task.maximised:  # its slices must meet before the maximising starts
        return build_tree(task, tree.order, textbook)
    nodes = list(tree.nodes)
    # A root that eliminates earlier variables of this kind eliminates this one too.
    has_root = any((other in task.maximised) == bool(task.maximised) for other in tree.task.conditioned)
    for index, node in enumerate(nodes[: len(nodes) - has_root]):
        if any(variable in nodes[child].scope for child in node.children):
            nodes[index] = node._replace(scope=node.scope | {variable})
    if not has_root:
        nodes.append(Node(nodes[-1].scope - {variable}, (len(nodes) - 1,), bool(task.maximised)))
    return Tree(task, [other for other in tree.order if other != variable], nodes)


def with_fewer_loops(tree: Tree, loops: int) -> Tree:
    """The same products, in which only the outer loops remain. The variables of the others go as soon as they can."""
    task = replace(tree.task, conditioned=tree.task.loops[:loops])
    order = [*tree.order, *reversed(tree.task.loops[loops:])]
    builder = _Builder(task, order, textbook=False)
    for node in tree.nodes[len(task.scopes) :]:
        builder.add(node.children, tree.reach(node) - node.scope, node.maximise)
    return Tree(task, order, builder.nodes)


class _Builder:
    def __init__(self, task: Task, order: Sequence[int], textbook: bool) -> None:
        self.nodes = [Node(frozenset(scope)) for scope in task.scopes]
        self._task = task
        self._sizes = task.slice_sizes
        self._holders: dict[int, set[int]] = {variable: set() for variable in task.sizes}
        for index, scope in enumerate(task.scopes):
            for variable in scope:
                self._holders[variable].add(index)
        self._unused = set(range(len(self.nodes)))
        early = frozenset(() if textbook else order)
        self._early = {False: early - task.maximised, True: early & task.maximised}

    def eliminate(self, variable: int) -> None:
        if self._holders[variable]:
            self._multiply(self._holders[variable], {variable}, variable in self._task.maximised)

    def add_slices(self, summed: set[int]) -> None:
        """Where the slices of a sum meet: one table of all that depends on them, and then a step of its own."""
        task = self._task
        dependent = {index for index in self._unused if not (task.maximised and summed.isdisjoint(self._scope(index)))}
        self.add((self._fold(dependent, False),), summed, False)

    def finish(self) -> None:
        conditioned = self._task.maximised.intersection(self._task.conditioned)
        root = self._fold(self._unused, bool(self._task.maximised))
        if conditioned or not self.nodes[root].children:
            self.add((root,), conditioned, bool(self._task.maximised))

    def _scope(self, index: int) -> frozenset[int]:
        return self.nodes[index].scope

    def _fold(self, tables: Collection[int], maximise: bool) -> int:
        """Multiply the tables of the outer loops first, so that the inner loops need not repeat it."""
        level = {variable: depth for depth, variable in enumerate(self._task.loops, 1)}
        product, *others = sorted(tables, key=lambda i: (max([level.get(v, 0) for v in self._scope(i)], default=0), i))
        for other in others:
            product = self.add((product, other), (), maximise)
        return product

    def _multiply(self, tables: Collection[int], eliminated: set[int], maximise: bool) -> None:
        """Smallest first, each with the partner that makes the smallest product."""
        if len(tables) <= 2:
            self.add(tuple(sorted(tables)), eliminated, maximise)
            return
        heap = sorted([(entries(self._scope(index), self._sizes), index) for index in tables])
        while len(heap) > 2:
            _, first = heapq.heappop(heap)
            scope = self._scope(first)
            tried = [heapq.heappop(heap) for _ in range(min(_PARTNERS_TRIED, len(heap)))]
            partner = min(tried, key=lambda entry: entries(scope | self._scope(entry[1]), self._sizes))
            tried.remove(partner)
            product = self.add((first, partner[1]), (), maximise)
            for entry in (*tried, (entries(self._scope(product), self._sizes), product)):
                heapq.heappush(heap, entry)
        self.add((heap[0][1], heap[1][1]), eliminated, maximise)

    def add(self, children: tuple[int, ...], eliminated: Collection[int], maximise: bool) -> int:
        """A step that also eliminates the variables that no other table has, unless it goes by the textbook."""
        index, early = len(self.nodes), self._early[maximise]
        scope = []
        for variable in self._scope(children[0]) | self._scope(children[-1]):
            holders = self._holders[variable]
            holders.difference_update(children)
            if variable not in eliminated and (holders or variable not in early):
                holders.add(index)
                scope.append(variable)
        self._unused.difference_update(children)
        self._unused.add(index)
        self.nodes.append(Node(frozenset(scope), children, maximise))
        return index
