"""A rough forecast of the time that a sum over counts takes."""

from collections import defaultdict
from functools import lru_cache
from math import comb

from bn_cli.relational.algebra.polynomial import Polynomial
from bn_cli.relational.lifted.stages import Schedule
from bn_cli.relational.lifted.weights import Coefficient, Matching, Softmax, Total, Weights

_SECONDS_IN_DOUBLES, _SECONDS_IN_SERIES = 1.5e-9, 1.5e-7  # for one operation on one number
_OPERATIONS_PER_MOVE = 200  # of a matching


def seconds(schedule: Schedule) -> float:
    weights, in_series, total = schedule.sum.weights, schedule.sum.needs_series, 0.0
    for stage in schedule.stages:
        monomials, others = _size(stage.product, weights)
        if in_series:
            total += stage.rows * (len(stage.steps) + monomials / 4 + others * comb(schedule.coefficients + 1, 2))
        else:
            total += stage.rows * (8 * len(stage.steps) + 3 * monomials + 40 * others + (30 if stage.kept else 0))
    for function in weights.functions.values():
        if isinstance(function, Matching):
            total += min(_moves(function, schedule), 10**100) * _OPERATIONS_PER_MOVE
    return total * (_SECONDS_IN_SERIES if in_series else _SECONDS_IN_DOUBLES)


@lru_cache(maxsize=512)
def _size(product: Polynomial, weights: Weights) -> tuple[int, int]:
    """How many monomials the exponents of its numbers have, and how many other weights it has, with theirs."""
    numbers, exponents = weights.product(product)
    sizes = [(len({monomial[1:] for monomial in numbers.terms}), len(exponents))]
    for function in map(weights.functions.get, exponents):
        if isinstance(function, Total | Softmax | Coefficient):
            sizes += [_size(one, weights) for one in function.inputs]
    return sum(monomials for monomials, _ in sizes), sum(others for _, others in sizes)


def _moves(matching: Matching, schedule: Schedule) -> int:
    """About how many: one for each state, but between dense kinds one for each pair of states."""
    most = defaultdict(int, (item for stage in schedule.stages for item in stage.most.items()), **schedule.sizes)
    members = {one: count.magnitude(most) for one, count in zip(matching.demands, matching.inputs, strict=True)}
    crowded = [demand.kind for demand, number in members.items() if number > 1]
    dense = sum((kind, kind) in matching.residuals.dense for kind in set(crowded))
    everyone = round(max(members.values()))
    return comb(everyone + len(crowded), everyone) * comb(everyone + dense, everyone)
