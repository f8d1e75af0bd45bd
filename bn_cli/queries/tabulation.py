"""The results of many cases as one table, whose columns the query fixes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import chain, islice, product
from typing import Any, get_type_hints

from bn_cli.core.network import UNOBSERVED, Network, Scope, States, Variable
from bn_cli.core.query import FURTHER, Query
from bn_cli.core.result import Beliefs, Explanation, Result, data_frame, headings, status
from bn_cli.queries.bel import joint_states


@dataclass(frozen=True)
class Tabulation:
    network: Network  # the variables that the cases speak of
    query: Query

    @cached_property
    def _shown(self) -> Scope:
        """By default these have the observed variables too, which differ from case to case."""
        if self.query.kind not in ("bel", "mpe", "map"):
            return ()
        every = self.network.unobserved({decision.variable: 0 for decision in self.network.decisions})
        return every if self.query.targets is None else self.query.targets

    @cached_property
    def variables(self) -> list[Variable]:
        return [self.network.variables[variable] for variable in self._shown]

    @cached_property
    def _states(self) -> list[Sequence[str]]:
        if self.query.joint:
            return joint_states(self.network, self._shown, self.query.evidence)
        return [variable.states for variable in self.variables]

    @cached_property
    def headings(self) -> list[str]:
        if self.query.kind in FURTHER:
            result = get_type_hints(import_module(f"bn_cli.queries.{self.query.kind}").answer)["return"]
            return [*result.columns, *result.totals]
        if self.query.kind in ("mpe", "map"):
            return ["log10_value", "log10_pr", *[variable.name for variable in self.variables], "posterior"]
        states = [[f"{v.name}={state}" for state in some] for v, some in zip(self.variables, self._states, strict=True)]
        return ["log10_pr", *(map(",".join, product(*states)) if self.query.joint else chain(*states))]

    @cached_property
    def _columns(self) -> list[Variable]:
        return [self.network.variables[variable] for variable in self.query.observing]

    def observed(self, states: States) -> dict[str, str]:
        own = zip(self._columns, states.tolist(), strict=True)
        return self.network.named(self.query.evidence) | {v.name: v.states[at] for v, at in own if at != UNOBSERVED}

    def rows(self, result: Result | None, states: States) -> Sequence[Sequence[object]]:
        """One for a case; or one for each of its best assignments, or of the rows of a report."""
        observed = self.observed(states) if self.query.targets is None and self.variables else {}
        match result:
            case Beliefs(joint=None):
                return [[result.log10_pr, *chain(*[marginal(v, result.marginals, observed) for v in self.variables])]]
            case Beliefs(joint=tuple(entries)):
                chances = iter([entry.probability for entry in entries])  # of the columns that the case allows
                pairs = zip(self.variables, self._states, strict=True)
                allowed = [[observed.get(v.name, state) == state for state in some] for v, some in pairs]
                return [[result.log10_pr, *[next(chances) if all(agree) else 0.0 for agree in product(*allowed)]]]
            case Explanation():
                names = [variable.name for variable in self.variables]
                ranked = [(one, map((observed | one.assignment).get, names)) for one in result.ranking]
                return [[one.log10_value, result.log10_pr, *cells, result.posterior(one)] for one, cells in ranked]
            case Result():
                return list(islice(result.table(), 1, None))
        return [[None] * len(self.headings)]

    def frame(self, chunks: Iterable[tuple[States, Sequence[Result | None]]], index: Any) -> Any:
        """A DataFrame, in which each row has the label of its case in `index`, or else its position."""
        rows: list[Sequence[object]] = [["status", *headings(self.headings, ["status"], "variable")]]
        positions: list[int] = []
        for position, (states, result) in enumerate(chain.from_iterable(zip(*one, strict=True) for one in chunks)):
            rows += (lines := [[status(result), *cells] for cells in self.rows(result, states)])
            positions += [position] * len(lines)
        return data_frame(iter(rows), positions if index is None else index[positions])


def marginal(variable: Variable, marginals: dict[str, dict[str, float]], observed: dict[str, str]) -> list[float]:
    """A variable's posterior, which a result leaves out where it is observed."""
    if variable.name in marginals:
        return list(map(marginals[variable.name].__getitem__, variable.states))
    return [float(state == observed[variable.name]) for state in variable.states]
