"""Generalised arc consistency (Mackworth, 1977): the states that the zeros of the tables still allow."""

from collections import defaultdict, deque
from collections.abc import Iterable

import numpy as np

from bn_cli.core.network import Factor, States


def narrowed_domains(factors: Iterable[Factor]) -> dict[int, States] | None:
    """The possible states of each variable that loses some. None if one loses all.

    A state goes when some table is zero wherever the state holds, which may take others with it.
    """
    constraints = [(factor.scope, support) for factor in factors if not (support := factor.support()).all()]
    holders = defaultdict(list)
    for index, (scope, _) in enumerate(constraints):
        for variable in scope:
            holders[variable].append(index)
    narrowed: dict[int, States] = {}
    pending, queued = deque(range(len(constraints))), set(range(len(constraints)))
    while pending:
        scope, support = constraints[index := pending.popleft()]
        for axis, variable in enumerate(scope):
            if variable in narrowed:
                support = support.take(narrowed[variable], axis)
        if not (count := np.count_nonzero(support)):
            return None
        for axis, variable in enumerate(scope):
            if (support.size - count) * support.shape[axis] < support.size:
                continue  # too few zeros to cover a state
            supported = support.any(axis=(*range(axis), *range(axis + 1, support.ndim)))
            if not supported.all():
                narrowed[variable] = narrowed.get(variable, np.arange(support.shape[axis]))[supported]
                pending += [holder for holder in holders[variable] if holder not in queued]
                queued.update(holders[variable])
        queued.remove(index)
    return narrowed
