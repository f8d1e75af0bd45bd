"""From a query's demand to its answers: the one way in to the engines."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from operator import countOf
from typing import TYPE_CHECKING, Protocol

from bn_cli.core.budget import Budget
from bn_cli.core.network import Network, States
from bn_cli.core.options import Options
from bn_cli.core.query import Query
from bn_cli.core.result import Stats
from bn_cli.engines.answer import Answer
from bn_cli.engines.problem import Demand, Problem, Unbatchable
from bn_cli.engines.single import Single
from bn_cli.engines.table import ELIMINATION, check_choice
from bn_cli.runtime.backend import backend_name

if TYPE_CHECKING:
    from bn_cli.engines.elimination.bulk import Bulk

_WORTH_BULK = 300  # tables
_WORTH_A_TRY = 2000  # tables, where there are too many axes for a forest and the try may well fail
_WORTH_REWRITING = 0.01  # predicted seconds, and as much again for each 200 tables
_CROWDED, _DENSE = 32, 16  # a network is dense if so many tables hold each of so many variables
_MANY_LINKS, _MANY_LOOPS = 500, 100  # and tangled if its gates unfold into so many links, with so many loops
_VERY_MANY_LOOPS = 1000


class Method(Protocol):
    """A way to answer a problem: for a single case, for a batch, or through a rewriting."""

    predicted_seconds: float  # by no clock

    def answers(self, cases: States, budget: Budget) -> Iterator[Answer]:
        """Each is better than the last, and covers all the `cases`. States are those of the whole network."""


class Solver:
    """Answers a single query, or raises Unbatchable unless one plan suits all cases of one with `observing`."""

    def __init__(self, network: Network, query: Query, demand: Demand, options: Options, budget: Budget) -> None:
        by_slices = options.condition or options.max_width is not None
        if query.observing and (by_slices or options.trace or options.engine not in (None, ELIMINATION)):
            raise Unbatchable
        self._backend = backend_name(options.backend)
        self._bulk = _bulk(network, query, demand, options, budget)
        if self._bulk:
            network, query, demand = self._bulk.rest()
        self._problem = Problem(network, query, demand, options, budget)
        if options.engine:
            check_choice(options.engine, self._problem.demand.goal(self._problem.simplified.states), options)
        self._method = method(self._problem, budget)
        self.predicted_seconds = self._method.predicted_seconds

    def answers(self, cases: States, budget: Budget) -> Iterator[Answer]:
        if not self._bulk:
            return self._method.answers(cases, budget)
        is_possible = self._bulk.solve(budget) > -math.inf
        rest = self._method.answers(cases, budget) if is_possible else [self._problem.restored(Answer.impossible())]
        return map(self._bulk.joined, rest)

    def stats(self, answer: Answer) -> Stats:
        return Stats(answer.width, answer.conditioned, self._backend, answer.engine)


def method(problem: Problem, budget: Budget) -> Method:
    """Looking for structure takes time, so it waits until a first order proves costly, unless that would itself be."""
    options, scopes = problem.options, [factor.scope for factor in problem.simplified.factors.values()]
    if problem.has_order or options.condition or options.trace or options.engine not in (None, ELIMINATION):
        return _as_it_stands(problem, budget)
    tables_of = Counter(chain.from_iterable(scopes)).values()
    is_tangled = _is_tangled(problem, tables_of)
    is_dense = not is_tangled and sum([tables >= _CROWDED for tables in tables_of]) >= _DENSE
    plain = None if is_dense or is_tangled else _if_batchable(problem, budget)
    if plain and plain.predicted_seconds <= _WORTH_REWRITING * (1 + len(scopes) / 200):
        return plain
    from bn_cli.engines.rewritten import rebuilt, smaller

    if is_dense and (shrunk := smaller(problem, method, budget)):
        return shrunk
    gated = rebuilt(problem, method, budget)
    if gated and is_tangled and gated.is_quicker_than_ordering:
        return gated
    if is_dense or is_tangled:
        plain = _if_batchable(problem, budget)
    if gated and (not plain or gated.predicted_seconds < plain.predicted_seconds):
        return gated
    if not is_dense and (shrunk := smaller(problem, method, budget)):
        return shrunk
    if not plain:
        raise Unbatchable
    return plain


def _is_tangled(problem: Problem, tables_of: Collection[int]) -> bool:
    """Whether it looks like long chains that cross, given the number of tables that hold each variable."""
    loops = sum(tables_of) - len(problem.simplified.factors) - len(tables_of)
    if problem.links >= _MANY_LINKS:
        return loops >= _MANY_LOOPS
    # Where a file writes the chains out, a variable of two tables is only likely to be a link.
    return loops >= _VERY_MANY_LOOPS and 2 * countOf(tables_of, 2) > len(tables_of)


def _as_it_stands(problem: Problem, budget: Budget) -> Method:
    if not problem.query.observing:
        return Single(problem, budget)
    from bn_cli.engines.elimination.batch import Batch

    return Batch(problem, budget)


def _if_batchable(problem: Problem, budget: Budget) -> Method | None:
    with suppress(Unbatchable):
        return _as_it_stands(problem, budget)
    return None


def _bulk(network: Network, query: Query, demand: Demand, options: Options, budget: Budget) -> "Bulk | None":
    """For the narrow components of a large network, unless the user says how to eliminate."""
    is_directed = options.directs_elimination or options.heuristic or options.engine
    if len(network.factors) < _WORTH_BULK or query.observing or demand.top > 1 or is_directed:
        return None
    if len(network.factors) < _WORTH_A_TRY and sum([len(one.scope) for one in network.factors]) > 2 * len(
        network.factors
    ):
        return None
    from bn_cli.engines.elimination.bulk import Bulk

    bulk = Bulk(network, query, demand, budget)
    return bulk if bulk.tables_taken >= _WORTH_BULK and budget.fits(bulk.peak_bytes) else None
