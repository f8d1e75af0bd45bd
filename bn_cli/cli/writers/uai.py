"""The result files of the UAI competitions: the name of the task, then a line for each case."""

from collections.abc import Iterator
from typing import IO, cast

from bn_cli.cli.writers.csv import spelt_numbers
from bn_cli.cli.writers.layout import Case, Cases, Layout
from bn_cli.core.network import Network
from bn_cli.core.result import Beliefs, Explanation, Marginals, Probability
from bn_cli.queries.tabulation import marginal

_TASK_NAMES = {"pr": "PR", "bel": "MAR", "mpe": "MPE", "map": "MMAP"}


def write(out: IO[str], layout: Layout, cases: Cases, task_name: str | None = None) -> None:
    if cases.first == 1:
        out.write(f"{task_name or _TASK_NAMES[layout.question.kind]}\n")
    found, network = cases.results, cast(Network, layout.model)
    if isinstance(found, Marginals) and len(found.by_variable) == len(network.variables):
        form = " ".join([str(len(network.sizes)), *[f"{size} %s" for size in network.sizes]]) + "\n"
        rows = zip(*map(spelt_numbers, found.by_variable.values()), strict=True)
        out.write("".join(map(form.__mod__, rows)).replace(",", " "))
        return
    out.writelines(" ".join(map(repr, _numbers(layout, case))) + "\n" for case in cases)


def _numbers(layout: Layout, case: Case) -> Iterator[float]:
    network = layout.model
    assert isinstance(network, Network)
    match result := case.result:
        case None:
            yield 0
        case Probability():
            yield result.log10_pr
        case Beliefs():
            yield len(network.variables)
            observed = layout.observed(case)
            for variable in network.variables:
                yield len(variable.states)
                yield from marginal(variable, result.marginals, observed)
        case Explanation() if layout.question.kind == "map":
            yield len(result.assignment)
            for pair in network.evidence(result.assignment.items()).items():
                yield from pair
        case Explanation():
            states = network.evidence((layout.observed(case) | result.assignment).items())
            yield len(states)
            yield from (states[index] for index in range(len(states)))
