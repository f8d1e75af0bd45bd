"""What the further questions and a trace return, apart so that the everyday queries need not import it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np

from bn_cli.core.network import States, Variable
from bn_cli.core.result import Assignment, Result, Rows


def _conditions(given: Assignment) -> str:
    return ", ".join([f"{name}={state}" for name, state in given.items()])


@dataclass(frozen=True, kw_only=True)
class Impacts(Result):
    marginals: dict[str, dict[str, float]]  # of the target
    without: dict[str, dict[str, float]]  # its posterior with one finding withdrawn, the most moved first
    conflict: float

    columns, totals = ("finding", "shift", "state", "probability", "without"), ("conflict",)

    def rows(self) -> Rows:
        (posterior,) = self.marginals.values()
        for finding, without in self.without.items():
            shift = sum([abs(posterior[state] - chance) for state, chance in without.items()]) / 2
            yield from ((finding, shift, state, posterior[state], chance) for state, chance in without.items())

    def highlights(self) -> Rows:
        """For each finding, the state that it raises most."""
        for _, states in groupby(self.rows(), lambda row: row[0]):
            yield max(states, key=lambda row: cast(float, row[3]) - cast(float, row[4]))


@dataclass(frozen=True, kw_only=True)
class Information(Result):
    bits: dict[str, float]  # what each candidate tells of the target, the most first
    entropy: float  # of the target, in bits, which is the most that any could tell

    columns, totals = ("variable", "bits"), ("entropy",)

    def rows(self) -> Rows:
        return iter(self.bits.items())


@dataclass(frozen=True)
class Parameter:
    variable: str
    state: str
    given: Assignment
    value: float
    derivative: float


@dataclass(frozen=True, kw_only=True)
class Sensitivity(Result):
    probability: float
    parameters: tuple[Parameter, ...]

    columns, totals = ("variable", "state", "given", "value", "derivative"), ("probability",)

    def rows(self) -> Rows:
        return ((one.variable, one.state, _conditions(one.given), one.value, one.derivative) for one in self.parameters)


@dataclass(frozen=True)
class Rule:
    given: Assignment
    choice: str


@dataclass(frozen=True, kw_only=True)
class Strategy(Result):
    utility: float
    policy: dict[str, tuple[Rule, ...]]  # in the order in which the decisions are made
    options: dict[str, dict[str, float]]  # the expected utility of each option of the first decision

    columns, totals = ("decision", "given", "choice", "option", "expected_utility"), ("utility",)

    def rows(self) -> Rows:
        for decision, rules in self.policy.items():
            yield from ((decision, _conditions(rule.given), rule.choice, None, None) for rule in rules)
        for decision, utilities in self.options.items():
            yield from ((decision, None, None, *pair) for pair in utilities.items())


REPORTS: dict[str, type[Result]] = {
    "explain": Impacts,
    "next": Information,
    "sensitivity": Sensitivity,
    "meu": Strategy,
}


@dataclass(frozen=True, kw_only=True)
class Samples(Result):
    """Iterates over assignments. They are drawn as they are read, and every reading gives the same ones."""

    variables: tuple[Variable, ...]
    blocks: Callable[[], Iterator[States]]  # each has a row for each variable, and a column for each sample

    def spelt(self, labels: Sequence[Sequence[str]]) -> Iterator[Iterator[tuple[str, ...]]]:
        """The samples of each block, given a label for each state of each variable."""
        spellings = [np.array(states, dtype=object) for states in labels]
        for block in self.blocks():
            yield zip(
                *[names.take(states).tolist() for names, states in zip(spellings, block, strict=True)], strict=True
            )

    def table(self) -> Rows:
        yield [variable.name for variable in self.variables]
        for block in self.spelt([variable.states for variable in self.variables]):
            yield from block

    def __iter__(self) -> Iterator[dict[str, object]]:
        names = list(map(str, next(rows := self.table())))
        return (dict(zip(names, row, strict=True)) for row in rows)


class Bucket(NamedTuple):
    variable: str
    maximised: bool
    tables: tuple[str, ...]
    message: str
    log10_entries: tuple[float, ...]  # of a small message, its last variable fastest
    receiver: str | None  # the bucket that the message goes to; None for the answer
    slices: dict[str, tuple[float, ...]]  # `log10_entries` under each assignment to the conditioned variables
    joins_slices: bool  # the variables are conditioned ones, and `slices` has the product of the tables


class Pick(NamedTuple):
    """One step of the pass back, which picks the best states."""

    choice: str
    given: str  # the earlier picks that its bucket's tables depend on
    log10_weights: tuple[float, ...]  # of each option, if there are few


class Trace(NamedTuple):
    """The elimination of one connected part of a network."""

    buckets: tuple[Bucket, ...]
    barren: tuple[str, ...]
    conditioned: tuple[str, ...]
    picks: tuple[Pick, ...]
