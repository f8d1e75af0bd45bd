"""Assignments drawn from mini-buckets, many side by side."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from bn_cli.core.network import Array, States
from bn_cli.engines.minibucket.bound import MiniBucketPass
from bn_cli.engines.protocol import Candidate, Estimate, Trust
from bn_cli.runtime.table import Table

_ENOUGH_DRAWS = 8  # effective ones, from which their estimate is better than belief propagation's


class Draws(NamedTuple):
    states: dict[int, States]  # a column for each variable
    log2_weights: Array  # in the model
    log2_chances: Array  # of being drawn

    def estimate(self, width: int) -> Estimate:
        """By importance sampling, and trusted by Kish's effective sample size."""
        ratios = self.log2_weights - self.log2_chances
        total, squares = np.logaddexp2.reduce(ratios), np.logaddexp2.reduce(2 * ratios)
        trust = Trust.SAMPLED if 2 * total > squares + math.log2(_ENOUGH_DRAWS) else Trust.ROUGH
        return Estimate(trust, float(total - math.log2(len(ratios))) * math.log10(2), width)

    def heaviest(self, count: int) -> list[Candidate]:
        """Best first. Some may have met a zero."""
        return [
            Candidate(
                float(self.log2_weights[at]) * math.log10(2), {v: int(self.states[v][at, 0]) for v in self.states}
            )
            for at in np.argsort(-self.log2_weights)[:count]
        ]


def draw(buckets: MiniBucketPass, count: int, rng: np.random.Generator) -> Draws:
    """A maximised variable takes its best state. A summed one is sampled from the mixture of its mini-buckets."""
    states: dict[int, States] = {}
    log2_chances, draws = np.zeros(count), np.arange(count)
    for variable, mini_buckets in reversed(buckets.partition.buckets.items()):
        buckets.backend.machine.poll()
        shape = count, buckets.task.sizes[variable]
        states[variable] = np.arange(shape[1])
        scores = np.array([_scores(buckets.contents(mini_bucket), states, shape) for mini_bucket in mini_buckets])
        total = scores.sum(axis=0)
        if variable in buckets.task.maximised:
            states[variable] = total.argmax(axis=1, keepdims=True)
            continue
        # A state that any mini-bucket rules out has no weight. At a dead end no state has, and any will do.
        allowed = np.where(total > -np.inf, scores * len(mini_buckets), -np.inf)
        allowed[:, total.max(axis=1) == -np.inf] = 0
        chances = np.exp2(allowed - allowed.max(axis=2, keepdims=True))
        mixture = (chances / chances.sum(axis=2, keepdims=True)).mean(axis=0)
        running = mixture.cumsum(axis=1)
        states[variable] = (running <= rng.random((count, 1)) * running[:, -1:]).sum(axis=1, keepdims=True)
        log2_chances += np.log2(mixture[draws, states[variable][:, 0]])
    leaves = [buckets.tables[slot] for slot in range(len(buckets.task.scopes))]
    return Draws(states, _scores(leaves, states, (count, 1))[:, 0], log2_chances)


def _scores(tables: Iterable[Table], states: Mapping[int, States], shape: tuple[int, int]) -> Array:
    total = np.zeros(shape)
    for table in tables:
        total += table.log2_values(states) + table.scale
    return total
