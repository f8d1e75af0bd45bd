"""What is known of a query, by position; and how answers for several parts or cases join."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import Array, Scope, States

NO_CASES = np.empty((1, 0), dtype=np.intp)  # a single query: one case, which observes nothing of its own


class Answer(NamedTuple):
    """Every array has the cases as its first axis. A single query is one case."""

    log10_values: Array  # cases by ranks: a sum, or the best assignments' weights, best first. Zero weights pad
    distributions: Mapping[Scope, Array] = {}  # those of an impossible case mean nothing
    states: Mapping[int, States] = {}  # of each maximised variable, cases by ranks
    bounds: tuple[float, float] | None = None  # on log10 of the sum or maximum; None if the answer is exact
    valued: bool = True  # false if `log10_values` is an estimate, or only a lower bound on an assignment's weight
    engine: str = "elimination"
    width: int = 0
    conditioned: tuple[str, ...] = ()  # by name, as the variables may be those of a rewriting

    @staticmethod
    def of(log10_value: float, assignment: Mapping[int, int] = {}) -> "Answer":
        states = np.fromiter(assignment.values(), np.intp, len(assignment)).reshape(-1, 1, 1)
        return Answer(np.array([[log10_value]]), states=dict(zip(assignment, states, strict=True)))

    @staticmethod
    def impossible(cases: int = 1) -> "Answer":
        return Answer(np.full((cases, 1), -np.inf))

    def times(self, log10_factor: float) -> "Answer":
        """For the same tables and a constant."""
        if not log10_factor:
            return self
        bounds = self.bounds and (self.bounds[0] + log10_factor, self.bounds[1] + log10_factor)
        return self._replace(log10_values=self.log10_values + log10_factor, bounds=bounds)

    @property
    def log10_value(self) -> float:
        """The sum or the maximum of the first case."""
        return float(self.log10_values[0, 0])

    @property
    def assignment(self) -> dict[int, int]:
        """The best of the first case."""
        return {variable: int(states[0, 0]) for variable, states in self.states.items()}


class Method(Protocol):
    """A way to answer a query: for a single case, for a batch, in bulk, or through a rewriting."""

    predicted_seconds: float  # by no clock

    def answers(self, cases: States, budget: Budget) -> Iterator[Answer]:
        """Each is better than the last, and covers all the `cases`. States are those of the whole network."""


def stacked(answers: Sequence[Answer]) -> Answer:
    """The cases of several exact answers, as those of one."""
    if len(answers) == 1:
        return answers[0]
    ranks = max([one.log10_values.shape[1] for one in answers])  # an answer for impossible cases has only one

    def by_rank(arrays: Sequence[Any]) -> Any:
        return np.vstack([np.broadcast_to(array, (len(array), ranks)) for array in arrays])

    last = answers[-1]
    return last._replace(
        log10_values=by_rank([one.log10_values for one in answers]),
        distributions={scope: np.vstack([one.distributions[scope] for one in answers]) for scope in last.distributions},
        states={variable: by_rank([one.states[variable] for one in answers]) for variable in last.states},
        width=max([one.width for one in answers]),
    )


def combined(answers: Sequence[Answer], top: int) -> Answer:
    """The answer for the product of parts that share no variable. The last one names the engine."""
    if len(answers) == 1:
        return answers[0]
    if any(answer.log10_value == -math.inf and not answer.bounds for answer in answers):
        return Answer.impossible()._replace(engine=answers[-1].engine)
    if top == 1:
        values = np.array([[math.fsum([answer.log10_value for answer in answers])]])
        states = {variable: states for answer in answers for variable, states in answer.states.items()}
    else:
        values, states = _best_combinations(answers, top)
    lower, upper = zip(*[answer.bounds or (answer.log10_value,) * 2 for answer in answers], strict=True)
    return Answer(
        values,
        {scope: table for answer in answers for scope, table in answer.distributions.items()},
        states,
        (math.fsum(lower), math.fsum(upper)) if any(answer.bounds for answer in answers) else None,
        all(answer.valued for answer in answers),
        answers[-1].engine,
        max([answer.width for answer in answers]),
        tuple([variable for answer in answers for variable in answer.conditioned]),
    )


def _best_combinations(answers: Sequence[Answer], top: int) -> tuple[Array, dict[int, States]]:
    from bn_cli.runtime.traceback import Beam

    beam = Beam(np.zeros((1, 1)), top)
    for answer in answers:
        # The i-th best so far with the j-th best of this part has i * j - 1 pairs ahead of it.
        counts = np.minimum(top // np.arange(1, beam.values.shape[1] + 1), answer.log10_values.shape[1])
        parents = np.repeat(np.arange(len(counts)), counts)
        ranks = np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents]
        beam.extend(beam.values[:, parents] + answer.log10_values[:, ranks], parents, ranks)
    chosen = zip(answers, beam.choices(), strict=True)
    return beam.values, {v: states[0][ranks] for answer, ranks in chosen for v, states in answer.states.items()}
