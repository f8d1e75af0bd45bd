"""The queries that maximise: mpe over every unobserved variable, and map over some."""

import heapq
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from bn_cli.errors import ImpossibleEvidence, OutOfReach
from bn_cli.inference.decode import best_assignments
from bn_cli.inference.problem import Part, Problem
from bn_cli.inference.sums import pr
from bn_cli.model import Evidence, Network
from bn_cli.options import Options
from bn_cli.planning.plan import Plan
from bn_cli.results import Explanation, Hypothesis

_SECONDS_FOR_THE_POSTERIOR = 2.0


class Candidate(NamedTuple):
    """An assignment to one part, linked to an assignment to the parts before it."""

    log10_value: float
    assignment: dict[int, int]
    rest: "Candidate | None" = None


def mpe(network: Network, evidence: Evidence, options: Options, top: int | None = None) -> Explanation:
    unobserved = [variable for variable in range(len(network.variables)) if variable not in evidence]
    return marginal_map(network, evidence, unobserved, options, top)


def marginal_map(
    network: Network, evidence: Evidence, query: Sequence[int], options: Options, top: int | None = None
) -> Explanation:
    problem = Problem(network, evidence, options, maximised=query)
    plans = problem.plans()
    best = [Candidate(problem.simplified.log10_constant, {})]
    for part, plan in zip(problem.parts, plans, strict=True):
        best = _combined(best, _best_of_part(problem, part, plan, top or 1), top or 1)
    hypotheses = tuple([_hypothesis(problem, query, candidate) for candidate in best])
    return Explanation(
        assignment=hypotheses[0].assignment,
        log10_value=hypotheses[0].log10_value,
        log10_pr=_log10_pr(network, evidence, options) if network.bayesian else None,
        top=hypotheses if top else None,
        stats=problem.stats(plans),
    )


def _best_of_part(problem: Problem, part: Part, plan: Plan, most: int) -> list[Candidate]:
    best: list[Candidate] = []

    def to_beat() -> float:
        return best[-1].log10_value if len(best) == most else -math.inf

    with problem.running(part, plan) as run:
        for _ in run.slices():
            if run.tables[plan.program.root].log10_weights() <= to_beat():
                continue
            found = []
            for value, assignment in best_assignments(run, most):
                if value <= to_beat():
                    break
                found.append(Candidate(value, assignment))
            best = sorted(best + found, key=lambda candidate: -candidate.log10_value)[:most]
    if not best:
        raise ImpossibleEvidence
    return best


def _combined(earlier: Sequence[Candidate], part: Sequence[Candidate], most: int) -> list[Candidate]:
    """The i-th best of one with the j-th best of the other has i * j - 1 pairs ahead of it."""
    pairs = (
        Candidate(first.log10_value + second.log10_value, second.assignment, first)
        for rank, first in enumerate(earlier, 1)
        for second in part[: most // rank]
    )
    return heapq.nlargest(most, pairs, key=lambda candidate: candidate.log10_value)


def _hypothesis(problem: Problem, query: Sequence[int], candidate: Candidate) -> Hypothesis:
    states = dict(problem.simplified.fixed)
    link: Candidate | None = candidate
    while link:
        states.update({variable: problem.simplified.states[variable][at] for variable, at in link.assignment.items()})
        link = link.rest
    return Hypothesis(problem.network.named({variable: states[variable] for variable in query}), candidate.log10_value)


def _log10_pr(network: Network, evidence: Evidence, options: Options) -> float | None:
    """What turns a weight into a posterior, if it takes no longer than the query itself did."""
    now = time.monotonic()
    allowed = min(max(now - options.started, _SECONDS_FOR_THE_POSTERIOR), options.seconds_left() - 0.5)
    brief = replace(options, order=None, trace=None, cluster=None, approximate=False, started=now, time_limit=allowed)
    try:
        return pr(network, evidence, brief).log10_pr
    except OutOfReach:
        return None
