"""Rounds of ever larger mini-buckets. Each gives an upper bound, and assignments for a lower one."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.engines.answer import Answer
from bn_cli.engines.cutset import cutset_bound
from bn_cli.engines.minibucket.bound import MiniBucketPass
from bn_cli.engines.minibucket.partition import Partition
from bn_cli.engines.minibucket.sampling import draw
from bn_cli.engines.problem import Subproblem
from bn_cli.engines.protocol import AT_ONCE, Finding, Incumbent
from bn_cli.planning import cost

_FIRST_SIZES = (2**18, 2**16, 2**13, 2**8)  # entries of a mini-bucket
_GROWTHS = (32, 8, 4, 2)
_CUTSET_GROWTH = 64  # over the size of a mini-bucket: elimination does far more in the same time
_FIRST_ROUND = 4  # ordering, messages and draws, against the handling of the model's tables
_SLOW_ORDER = 0.3  # seconds
_DRAWS, _DRAWS_COMPLETED = 512, 3


def solve(subproblem: Subproblem, incumbent: Incumbent, budget: Budget) -> Iterator[Finding]:
    """Ends when no larger round fits the memory or the time."""
    part, rng = subproblem.part, np.random.default_rng(0)
    if maximised := part.task.maximised:  # whose first answer needs no bound
        yield Finding(next_turn=_FIRST_ROUND * cost.PER_MINI_BUCKET_TABLE * len(part.leaves))
    started = budget.clock()
    # The first, greedy order: a narrower one has more buckets near its width, which suits no mini-buckets.
    order = subproblem.order()
    if budget.clock() - started > _SLOW_ORDER:
        yield Finding()  # if that order is all that elimination needed, it answers first
    count = 1 if maximised else max(min(_DRAWS, 2**21 // sum(part.task.sizes.values())), 2)
    size, slowness = 0, 1.0  # of the last round, against its estimate
    while partition := _next_partition(subproblem, order, size, slowness, budget):
        if size:
            yield Finding(next_turn=slowness * partition.seconds)
            if not _is_affordable(partition, slowness, budget):
                continue
        started, size = budget.clock(), partition.max_entries
        buckets = MiniBucketPass(part, partition, subproblem.problem.options.backend, budget)
        upper, draws = buckets.log10_upper, draw(buckets, count, rng)
        del buckets  # whose memory the others may need
        took, starts = budget.clock() - started, draws.heaviest(_DRAWS_COMPLETED)
        slowness, best = took / partition.seconds, starts[0] if starts[0].log10_value > -math.inf else None
        if partition.is_exact:
            answer = Answer.of(upper, {variable: starts[0].assignment[variable] for variable in maximised})
            yield Finding(answer._replace(width=partition.width))
            return
        if maximised:
            yield Finding(candidate=best, log10_upper=upper)
            continue
        yield Finding(candidate=best, log10_upper=upper, estimate=draws.estimate(partition.width), next_turn=AT_ONCE)
        for start in starts if best else starts[:1]:
            # A draw that met a zero is mended with what is known to be possible.
            states = start.assignment | (incumbent.best.assignment if start.log10_value == -math.inf else {})
            lower = cutset_bound(subproblem, states, size * _CUTSET_GROWTH, max(took, 0.05), budget)
            yield Finding(candidate=lower, next_turn=AT_ONCE)


def _is_affordable(partition: Partition, slowness: float, budget: Budget) -> bool:
    return 1.3 * slowness * partition.seconds < budget.seconds_left() and budget.fits(partition.peak_bytes)


def _next_partition(
    subproblem: Subproblem, order: Sequence[int], last_size: int, slowness: float, budget: Budget
) -> Partition | None:
    """The first round is as large as comes almost free."""
    for size in [last_size * growth for growth in _GROWTHS] if last_size else _FIRST_SIZES:
        budget.poll("Bounding")
        partition = Partition(subproblem.part.task, order, size)
        if last_size:
            if _is_affordable(partition, slowness, budget):
                return partition
        elif (partition.is_cheap or size == _FIRST_SIZES[-1]) and budget.fits(partition.peak_bytes):
            return partition
    return None
