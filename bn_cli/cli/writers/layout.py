"""What a writer gets: a stream of cases with their results, and what they have in common."""

from collections.abc import Iterator, Sequence
from itertools import count, repeat
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from bn_cli.asking import Model
from bn_cli.core.network import Network, States
from bn_cli.core.query import Question
from bn_cli.core.result import Result

if TYPE_CHECKING:
    from bn_cli.queries.sample import Samples
    from bn_cli.queries.tabulation import Tabulation


class Case(NamedTuple):
    number: int  # from 1
    result: Result | None  # None if its evidence is impossible
    states: States  # its own evidence: one for each of the query's `observing`
    kept: Sequence[str]


class Cases(NamedTuple):
    """Some consecutive cases, by columns. A single query is one case."""

    results: Sequence[Result | None]
    first: int = 1
    states: States = np.empty((1, 0), np.intp)
    kept: Sequence[Sequence[str]] = ()  # the cells of each kept column

    def each(self) -> Iterator[Case]:
        kept = zip(*self.kept, strict=True) if self.kept else repeat(())
        return map(Case, count(self.first), self.results, self.states, kept)


class Layout(NamedTuple):
    """What a writer knows before the first result."""

    model: Model
    question: Question  # with its sets of states as likelihoods
    approximate: bool
    batch: "Tabulation | None" = None  # None for a single query
    kept_names: Sequence[str] = ()

    def samples(self, result: Result | None) -> "Samples | None":
        return cast("Samples", result) if self.question.kind == "sample" else None

    def observed(self, case: Case) -> dict[str, str]:
        """All the evidence of a case, a relational model's own included."""
        model = self.model
        if self.batch:
            return self.batch.observed(case.states)
        if isinstance(model, Network):
            return model.named({**model.interventions, **model.evidence(self.question.evidence)})
        own = {model.atom_name(atom): atom.predicate.states[state] for atom, state in model.observations.items()}
        return own | dict(self.question.evidence)
