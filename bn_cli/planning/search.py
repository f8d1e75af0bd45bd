"""Looking for a cheap tree, for as long as looking can pay."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count, cycle
from queue import SimpleQueue
from random import Random
from threading import Event, Thread

from bn_cli.options import Options
from bn_cli.ordering.greedy import HEURISTICS, Heuristic, min_fill, weighted_min_fill
from bn_cli.planning.subtrees import improved
from bn_cli.planning.task import Task
from bn_cli.planning.tree import Tree, build_tree

_WORTH_THE_CLOCK = 0.2  # predicted seconds; below this nothing depends on timing, so every run gives the same bytes
_SHARE = 0.6  # of the predicted run time
_SHARE_OF_LIMIT = 0.3
_MOST_SECONDS = 20.0
_FIRST_ROUND = 0.03  # of goatd, which may take twice what it is given
_LONGEST_ROUND = 1.0
_CONTENDER = 10.0  # an order this much worse than the best is not worth re-solving


def ordered_tree(task: Task, order: Sequence[int], options: Options) -> Tree:
    """The one tree that belongs to an order."""
    return _finished(build_tree(task, order, textbook=bool(options.trace)), options)


def _finished(tree: Tree, options: Options) -> Tree:
    return tree if options.trace else improved(tree, _poll(options), options.max_width)


def greedy_order(task: Task, heuristic: Heuristic, options: Options, noise: Random | None = None) -> list[int]:
    return [variable for graph in task.graphs for variable in heuristic(graph, _poll(options), noise)]


def _poll(options: Options) -> Callable[[], None]:
    return lambda: options.report("Ordering")


def find_tree(task: Task, options: Options, seconds: float | None = None) -> Tree:
    """Searches for `seconds`, or by default for a share of the run time that the best tree so far predicts."""
    if options.heuristic:
        return ordered_tree(task, greedy_order(task, HEURISTICS[options.heuristic], options), options)
    started = time.monotonic()
    most = min(_MOST_SECONDS, _SHARE_OF_LIMIT * options.seconds_left())
    contest = _Contest(task, greedy_order(task, weighted_min_fill, options), options)

    def seconds_left() -> float:
        allowed = min(_SHARE * contest.best.seconds, most) if seconds is None else seconds
        return started + allowed - time.monotonic()

    if seconds or (seconds is None and contest.best.seconds > _WORTH_THE_CLOCK):
        started = time.monotonic()
        for order in _candidates(task, options, seconds_left):
            contest.enter(order)
    return contest.best


class _Contest:
    """Orders, judged by the cost of their trees."""

    def __init__(self, task: Task, order: Sequence[int], options: Options) -> None:
        self._task, self._options = task, options
        plain = build_tree(task, order, textbook=bool(options.trace))
        self._plain_seconds = plain.seconds
        self.best = _finished(plain, options)

    def enter(self, order: Sequence[int]) -> None:
        plain = build_tree(self._task, order, textbook=bool(self._options.trace))
        if plain.seconds < _CONTENDER * self._plain_seconds:
            self._plain_seconds = min(self._plain_seconds, plain.seconds)
            self.best = min(self.best, _finished(plain, self._options), key=lambda tree: tree.seconds)


def _candidates(task: Task, options: Options, seconds_left: Callable[[], float]) -> Iterator[list[int]]:
    """Tree decompositions, from a thread that needs no interpreter lock; and while it works, noisy greedy orders."""
    from bn_cli.ordering import decomposition

    uniform = all(graph.is_uniform() for graph in task.graphs)
    found: SimpleQueue[list[int]] = SimpleQueue()
    finished = Event()

    def decompose() -> None:
        for seed in count():
            length = min(_FIRST_ROUND * 1.5 ** min(seed, 20), _LONGEST_ROUND, max(seconds_left() / 2, _FIRST_ROUND))
            twins = not uniform and seed % 3 != 1
            share = length / len(task.graphs)
            found.put([v for graph in task.graphs for v in decomposition.decomposed_order(graph, share, seed, twins)])
            if finished.is_set() or seconds_left() < _FIRST_ROUND:
                return

    if decomposition.AVAILABLE:
        Thread(target=decompose, daemon=True).start()
    noise = Random(0)
    try:
        for heuristic in cycle((min_fill, weighted_min_fill)):
            yield greedy_order(task, heuristic, options, noise)
            while not found.empty():
                yield found.get()
            options.report("Ordering")
            if seconds_left() <= 0:
                return
    finally:
        finished.set()
