"""The one path from a query on a network to its results."""

from collections import deque
from collections.abc import Iterator, Mapping
from importlib import import_module

from bn_cli.core.budget import Budget
from bn_cli.core.network import Network
from bn_cli.core.options import Options
from bn_cli.core.query import FURTHER, Kind, Query
from bn_cli.core.result import Result
from bn_cli.engines.answer import NO_CASES
from bn_cli.engines.problem import Unbatchable
from bn_cli.errors import ImpossibleEvidence
from bn_cli.queries.base import Inference
from bn_cli.queries.bel import Posteriors
from bn_cli.queries.explanations import Explanations
from bn_cli.queries.pr import EvidenceProbability

QUERIES: Mapping[Kind, type[Inference]] = {
    "pr": EvidenceProbability,
    "bel": Posteriors,
    "mpe": Explanations,
    "map": Explanations,
}


def plan(network: Network, query: Query, options: Options, budget: Budget) -> Inference:
    """For a query with `observing`. Raises Unbatchable unless one plan suits all its cases."""
    if query.kind not in QUERIES or network.decisions:
        raise Unbatchable
    return QUERIES[query.kind](network, query, options, budget)


def results(network: Network, query: Query, options: Options, budget: Budget) -> Iterator[Result]:
    """Each better than the last; without `approximate`, just one. Raises ImpossibleEvidence or OutOfReach."""
    if network.decisions and query.kind != "meu":
        from bn_cli.queries.causes import decided

        network, query = decided(network, query)
    if query.kind in FURTHER:
        budget.require_start()
        yield import_module(f"bn_cli.queries.{query.kind}").answer(network, query, options, budget)
        return
    for (result,) in QUERIES[query.kind](network, query, options, budget).results(NO_CASES, budget):
        if result is None:
            raise ImpossibleEvidence
        yield result


def answer(network: Network, query: Query, options: Options, budget: Budget) -> Result:
    """The last of the `results`."""
    return deque(results(network, query, options, budget), maxlen=1)[0]
