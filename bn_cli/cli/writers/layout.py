"""What a writer gets: cases with their results, and what they have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import IO, TYPE_CHECKING, NamedTuple, Protocol, cast

import numpy as np

from bn_cli.api import Model
from bn_cli.core.network import Network, States
from bn_cli.core.query import Question
from bn_cli.core.result import Result

if TYPE_CHECKING:
    from bn_cli.core.reports import Samples
    from bn_cli.queries.tabulation import Tabulation


class Case(NamedTuple):
    number: int  # from 1
    result: Result | None  # None if its evidence is impossible
    states: States  # its own evidence: one for each of the query's `observing`
    kept: Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class Cases:
    """Some consecutive cases, by columns. A single query is one case."""

    results: Sequence[Result | None]
    first: int = 1
    states: States = field(default_factory=lambda: np.empty((1, 0), np.intp))
    kept: Sequence[Sequence[str]] = ()  # the cells of each kept column

    def __iter__(self) -> Iterator[Case]:
        kept = zip(*self.kept, strict=True) if self.kept else repeat(())
        return map(Case, count(self.first), self.results, self.states, kept)


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """What a writer knows before the first result."""

    model: Model
    question: Question  # with its sets of states as likelihoods
    approximate: bool
    batch: "Tabulation | None" = None  # None for a single query
    kept_names: Sequence[str] = ()
    widths: list[int] = field(default_factory=list)  # of the columns so far, in the table format

    def samples(self, cases: Cases) -> "Samples | None":
        return cast("Samples", cases.results[0]) if self.question.kind == "sample" else None

    def observed(self, case: Case) -> dict[str, str]:
        """All the evidence of a case, a relational model's own included."""
        model = self.model
        if self.batch:
            return self.batch.observed(case.states)
        if isinstance(model, Network):
            return model.named({**model.interventions, **model.evidence(self.question.evidence)})
        own = {model.atom_name(atom): atom.predicate.states[state] for atom, state in model.observations.items()}
        return own | dict(self.question.evidence)


class Writer(Protocol):
    """A module of this package, named for its format."""

    def write(self, out: IO[str], layout: Layout, cases: Cases) -> None:
        """Gets the cases in order, some at a time; or once, none at all."""
