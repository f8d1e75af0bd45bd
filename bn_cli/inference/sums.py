"""The queries that only sum: the probability of the evidence, marginals, and joints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from bn_cli.backends.backend import INSTALLED
from bn_cli.backends.table import Table
from bn_cli.errors import ImpossibleEvidence, OutOfReach
from bn_cli.inference.problem import Problem
from bn_cli.model import Array, Evidence, Network, Scope
from bn_cli.options import Options
from bn_cli.results import Beliefs, JointEntry, Probability, Stats

MOST_JOINT_ENTRIES = 2**20


@dataclass
class _Sums:
    stats: Stats
    log10_terms: list[float]
    distributions: dict[Scope, Array] = field(default_factory=dict)  # over the possible states


def _sum(problem: Problem) -> _Sums:
    plans = problem.plans()
    sums = _Sums(problem.stats(plans), [problem.simplified.log10_constant])
    for part, plan in zip(problem.parts, plans, strict=True):
        with problem.running(part, plan) as run:
            if not list(run.slices()):
                raise ImpossibleEvidence
            root = run.tables[plan.program.root]
            if root.scope:
                sums.distributions[root.scope] = root.normalised()
                root = problem.backend.contract(root, Table((), np.ones(())), ())
            sums.log10_terms.append(float(root.log10_weights()))
            for variable, slot in plan.program.beliefs.items():
                sums.distributions[(variable,)] = run.tables[slot].normalised()
    return sums


def pr(network: Network, evidence: Evidence, options: Options) -> Probability:
    try:
        sums = _sum(Problem(network, evidence, options))
    except ImpossibleEvidence:
        return Probability(log10_pr=-math.inf, stats=Stats(backend=options.backend or INSTALLED[0]))
    return Probability(log10_pr=math.fsum(sums.log10_terms), stats=sums.stats)


def bel(network: Network, evidence: Evidence, asked: Sequence[int], options: Options) -> Beliefs:
    problem = Problem(network, evidence, options, asked=asked)
    sums = _sum(problem)
    marginals = {}
    for index in asked:
        variable = network.variables[index]
        probabilities = _over_all_states(problem, (index,), sums.distributions.get((index,)))
        marginals[variable.name] = dict(zip(variable.states, probabilities.tolist(), strict=True))
    return Beliefs(marginals=marginals, log10_pr=math.fsum(sums.log10_terms), stats=sums.stats)


def joint(network: Network, evidence: Evidence, asked: Scope, options: Options) -> Beliefs:
    variables = [network.variables[index] for index in asked]
    if math.prod([len(variable.states) for variable in variables]) > MOST_JOINT_ENTRIES or len(asked) > 64:
        raise OutOfReach(f"a joint may have {MOST_JOINT_ENTRIES:,} entries; ask for fewer variables, or try map --top")
    problem = Problem(network, evidence, options, kept=asked)
    sums = _sum(problem)
    table = _over_all_states(problem, asked, next(iter(sums.distributions.values()), None))
    names = [variable.name for variable in variables]
    rows = zip(product(*[variable.states for variable in variables]), table.ravel().tolist(), strict=True)
    marginals = {
        variable.name: dict(
            zip(
                variable.states,
                np.moveaxis(table, axis, 0).reshape(len(variable.states), -1).sum(axis=1).tolist(),
                strict=True,
            )
        )
        for axis, variable in enumerate(variables)
    }
    return Beliefs(
        joint=tuple([JointEntry(dict(zip(names, states, strict=True)), probability) for states, probability in rows]),
        marginals=marginals,
        log10_pr=math.fsum(sums.log10_terms),
        stats=sums.stats,
    )


def _over_all_states(problem: Problem, scope: Scope, distribution: Array | None) -> Array:
    """With zeros for the states that simplifying removed. None is the distribution of variables that are all fixed."""
    shape = tuple([problem.network.sizes[variable] for variable in scope])
    if distribution is not None and distribution.shape == shape:
        return distribution
    simplified = problem.simplified
    possible = [simplified.states.get(variable) or [simplified.fixed[variable]] for variable in scope]
    table = np.zeros(shape)
    table[np.ix_(*possible)] = 1.0 if distribution is None else distribution.reshape(list(map(len, possible)))
    return table
