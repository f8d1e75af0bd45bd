"""Looking for a cheap tree, for as long as looking can pay."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count, cycle
from queue import SimpleQueue
from random import Random
from threading import Event, Thread

from bn_cli.core.budget import Budget
from bn_cli.core.options import Options
from bn_cli.errors import InputError
from bn_cli.ordering.greedy import HEURISTICS, Heuristic, min_fill, weighted_min_fill
from bn_cli.planning.reconfiguration import reconfigured
from bn_cli.planning.task import Task
from bn_cli.planning.tree import Tree, build_tree

_WORTH_THE_CLOCK = 0.2  # predicted seconds; below this nothing depends on timing, so every run gives the same bytes
_WORTH_NOISE = 1.0  # predicted seconds, from which the best tree is reconfigured once more, at random
_NOISE_GAINS = 2.0  # a factor; where that is not enough, bounds have more use for the time
_SHARE = 0.5  # of the predicted run time
_SHARE_OF_LIMIT = 0.3
_MAX_SECONDS = 20.0
_HOPELESS = 1e4  # times the limit: no search gains so much after its first seconds
_SECONDS_IF_HOPELESS = 3.0
_FIRST_ROUND = 0.03  # of goatd, which may take twice what it is given
_LONGEST_ROUND = 1.0
_CONTENDER = 10.0  # an order this much worse than the best is not worth reconfiguring


class Search:
    """Starts from one greedy order, or from a given one, which ends the search. An order always gives one tree."""

    def __init__(
        self, task: Task, options: Options, budget: Budget, order: Sequence[int] | None = None, effort: float = 1
    ) -> None:
        self._task, self._options, self.budget, self._effort = task, options, budget, effort
        self._settled = order is not None or options.heuristic is not None
        self._reconfigured = False
        self._plain_seconds = math.inf  # the best before reconfiguration
        self._first, self._heuristic = order, _named(options.heuristic or "weighted-min-fill")

    @cached_property
    def best(self) -> Tree:
        """The first one is made when it is first read."""
        order = _greedy_order(self._task, self._heuristic, self.budget) if self._first is None else self._first
        return reconfigured(self._plain(order), self._options, self.budget, effort=self._effort)

    def finish(self, seconds: float | None = None) -> Tree:
        for _ in self.improve(seconds):
            pass
        return self.best

    def improve(self, seconds: float | None = None) -> Iterator[None]:
        """Yields after each order. Goes on for `seconds`, or for a share of the time that the best tree predicts."""
        is_costly = self.best.seconds > _WORTH_THE_CLOCK
        options, budget = self._options, self.budget
        started, time_left = budget.clock(), budget.seconds_left()

        def seconds_left() -> float:
            most = _MAX_SECONDS if self.best.seconds < _HOPELESS * time_left else _SECONDS_IF_HOPELESS
            allowed = min(_SHARE * self.best.seconds, _SHARE_OF_LIMIT * time_left, most) if seconds is None else seconds
            return started + allowed - budget.clock()

        if not self._settled and (is_costly if seconds is None else seconds > _FIRST_ROUND):
            for order in candidates(self._task, budget, seconds_left):
                if (plain := self._plain(order)).seconds < _CONTENDER * self._plain_seconds:
                    rival = reconfigured(plain, options, budget, effort=self._effort)
                    self.best = min(self.best, rival, key=lambda tree: tree.seconds)
                yield
        within_reach = (_NOISE_GAINS if options.approximate else _HOPELESS) * time_left
        if not self._reconfigured and _WORTH_NOISE < self.best.seconds < within_reach:
            self.best = reconfigured(self.best, options, budget, Random(0), effort=self._effort)
        self._settled = self._reconfigured = True

    def _plain(self, order: Sequence[int]) -> Tree:
        tree = build_tree(self._task, order, textbook=bool(self._options.trace))
        self._plain_seconds = min(self._plain_seconds, tree.seconds)
        return tree


def _named(heuristic: str) -> Heuristic:
    if heuristic not in HEURISTICS:
        raise InputError(f"unknown heuristic {heuristic!r}; the heuristics are {', '.join(HEURISTICS)}")
    return HEURISTICS[heuristic]


def _greedy_order(task: Task, heuristic: Heuristic, budget: Budget, noise: Random | None = None) -> list[int]:
    return [variable for graph in task.graphs for variable in heuristic(graph, lambda: budget.poll("Ordering"), noise)]


def candidates(task: Task, budget: Budget, seconds_left: Callable[[], float]) -> Iterator[list[int]]:
    """Noisy greedy orders and tree decompositions. Those need no interpreter lock, so they get any second thread."""
    from bn_cli.ordering import decomposition

    uniform = all(graph.is_uniform() for graph in task.graphs)
    found: SimpleQueue[list[int]] = SimpleQueue()
    finished, seeds = Event(), count()

    def decompose() -> None:
        seed = next(seeds)
        length = min(_FIRST_ROUND * 1.5 ** min(seed, 20), _LONGEST_ROUND, max(seconds_left() / 2, _FIRST_ROUND))
        twins, share = not uniform and seed % 3 != 1, length / len(task.graphs)
        found.put([v for graph in task.graphs for v in decomposition.decomposed_order(graph, share, seed, twins)])

    def decompose_until_finished() -> None:
        decompose()
        while not finished.is_set() and seconds_left() >= _FIRST_ROUND:
            decompose()

    if decomposition.AVAILABLE and budget.threads > 1:
        Thread(target=decompose_until_finished, daemon=True).start()
    noise, next_turn = Random(0), 0.0
    try:
        for heuristic in cycle((min_fill, weighted_min_fill)):
            yield _greedy_order(task, heuristic, budget, noise)
            if decomposition.AVAILABLE and budget.threads == 1 and (started := budget.clock()) >= next_turn:
                decompose()
                next_turn = 2 * budget.clock() - started  # so that it has half of the time
            while not found.empty():
                yield found.get()
            budget.poll("Ordering")
            if seconds_left() <= 0:
                return
    finally:
        finished.set()
