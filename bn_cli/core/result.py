"""What the queries return, by name. The field names are those of the JSON output."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bn_cli.core.network import Array, Variable
from bn_cli.errors import InputError

Assignment: TypeAlias = dict[str, str]
Rows: TypeAlias = Iterator[Sequence[object]]  # of a table, the headings first

APPROXIMATION_COLUMNS = ("exact", "log10_lower", "log10_upper")


def headings(names: Iterable[str], taken: Iterable[str], kind: str) -> list[str]:
    """The user's names as headings: one that another column has gets its `kind` in front, as in `variable status`."""
    used, distinct = set(taken), []
    for name in names:
        while name in used:
            name = f"{kind} {name}"
        used.add(name)
        distinct.append(name)
    return distinct


def conditions(given: Assignment) -> str:
    return ", ".join([f"{name}={state}" for name, state in given.items()])


def data_frame(rows: Rows, index: object = None) -> Any:
    try:
        pandas = import_module("pandas")
    except ImportError:
        raise InputError("a data frame needs pandas, which is not installed") from None
    return pandas.DataFrame(columns=list(next(rows)), data=list(rows), index=index)


@dataclass(frozen=True)
class Stats:
    """How an answer was found."""

    width: int = 0  # the adjusted induced width of the order that ran, without the conditioned variables
    conditioned: tuple[str, ...] = ()
    backend: str = "numpy"
    engine: str = "elimination"  # as in `engines.table`
    semantics: str | None = None  # of a relational model


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """Every answer. The logarithm of zero is minus infinity here, and null in JSON.

    A kind of result needs no code in the writers if it has `columns`, `rows` and `totals`.
    """

    columns: ClassVar[tuple[str, ...]] = ()
    totals: ClassVar[tuple[str, ...]] = ()  # the fields that hold one number for the whole result

    exact: bool = True
    stats: Stats
    log10_lower: float | None = None  # guaranteed bounds, when an approximation was allowed
    log10_upper: float | None = None
    notes: tuple[str, ...] = ()

    def rows(self) -> Rows:
        """A cell that does not apply is None."""
        return iter(())

    def highlights(self) -> Rows:
        """The rows that people are shown."""
        return self.rows()

    def table(self) -> Rows:
        """As in the CSV output."""
        yield *self.columns, *self.totals
        totals = [getattr(self, name) for name in self.totals]
        yield from ((*row, *totals) for row in list(self.rows()) or [[None] * len(self.columns)])

    def to_frame(self) -> Any:
        """The `table`, as a DataFrame of pandas."""
        return data_frame(self.table())


@dataclass(frozen=True, kw_only=True)
class Probability(Result):
    """The answer of pr."""

    log10_pr: float
    log10_z: float | None = None  # of a Markov logic network

    totals = ("log10_pr",)


@dataclass(frozen=True)
class JointEntry:
    """One assignment of a joint."""

    assignment: Assignment
    probability: float


@dataclass(frozen=True, kw_only=True)
class Beliefs(Result):
    """The answer of bel."""

    marginals: dict[str, dict[str, float]]
    log10_pr: float | None = None  # left out where it would take a second query
    joint: tuple[JointEntry, ...] | None = None

    def table(self) -> Rows:
        if self.joint is None:
            yield "variable", "state", "probability"
            yield from ((name, *pair) for name, marginal in self.marginals.items() for pair in marginal.items())
        else:
            yield *headings(self.marginals, ["probability", *APPROXIMATION_COLUMNS], "variable"), "probability"
            yield from ((*entry.assignment.values(), entry.probability) for entry in self.joint)

    def likeliest_first(self) -> Self:
        marginals = {name: dict(sorted(one.items(), key=lambda pair: -pair[1])) for name, one in self.marginals.items()}
        joint = self.joint and tuple(sorted(self.joint, key=lambda entry: -entry.probability))
        return replace(self, marginals=marginals, joint=joint)


@dataclass(frozen=True)
class Hypothesis:
    """One of the best assignments."""

    assignment: Assignment
    log10_value: float


@dataclass(frozen=True, kw_only=True)
class Explanation(Result):
    """The answer of mpe or map."""

    assignment: Assignment
    log10_value: float  # the weight of the assignment together with the evidence
    log10_pr: float | None = None  # of the evidence alone, where it was within reach
    value_is_bound: bool | None = None  # true where even that weight was out of reach, and this is a lower bound
    top: tuple[Hypothesis, ...] | None = None

    @property
    def ranking(self) -> tuple[Hypothesis, ...]:
        """The `top`, or else just the best."""
        return self.top or (Hypothesis(self.assignment, self.log10_value),)

    def posterior(self, hypothesis: Hypothesis | None = None) -> float | None:
        """Of the best assignment, or another of the `ranking`, given the evidence; None where that is not known."""
        if self.log10_pr is None or self.value_is_bound:
            return None
        return math.pow(10, min((hypothesis or self).log10_value - self.log10_pr, 0))

    def table(self) -> Rows:
        ours = "log10_value", "posterior"
        yield *headings(self.assignment, [*ours, *APPROXIMATION_COLUMNS], "variable"), *ours
        yield from ((*one.assignment.values(), one.log10_value, self.posterior(one)) for one in self.ranking)


def status(result: Result | None) -> str:
    """Of one case among many."""
    is_zero = isinstance(result, Probability) and result.log10_pr == -math.inf
    return "impossible" if result is None or is_zero else "ok"


class Marginals(Sequence[Result | None]):
    """What bel or pr finds for many possible cases, as arrays. A writer that takes those never pays for the dicts."""

    def __init__(
        self,
        log10_prs: Array,
        by_variable: dict[Variable, Array],  # cases by states
        listed: NDArray[np.bool_],  # cases by variables; a result leaves out the others, which its case observes
        stats: Stats,
        by_name: Callable[[], Sequence[Result | None]],
    ) -> None:
        self.log10_prs, self.by_variable, self.listed, self.stats = log10_prs, by_variable, listed, stats
        self._by_name = by_name

    @cached_property
    def _results(self) -> Sequence[Result | None]:
        return self._by_name()

    def __len__(self) -> int:
        return len(self.log10_prs)

    def __getitem__(self, at: Any) -> Any:
        return self._results[at]

    def __iter__(self) -> Iterator[Result | None]:
        return iter(self._results)
