"""The result files of the UAI competitions: the name of the task, then a line for each case."""

from collections.abc import Iterable, Iterator
from typing import IO, cast

from bn_cli.cli.writers.csv import spelt
from bn_cli.cli.writers.layout import Case, Cases, Layout
from bn_cli.core.network import Network
from bn_cli.core.result import Beliefs, Explanation, Marginals, Probability, Result

_TASK_NAMES = {"pr": "PR", "bel": "MAR", "mpe": "MPE", "map": "MMAP"}


def write(out: IO[str], layout: Layout, stream: Iterable[Cases], task_name: str | None = None) -> None:
    out.write(f"{task_name or _TASK_NAMES[layout.question.kind]}\n")
    sizes = cast(Network, layout.model).sizes
    for cases in stream:
        if isinstance(found := cases.results, Marginals) and len(found.by_variable) == len(sizes):
            line = " ".join([str(len(sizes)), *[f"{size} %s" for size in sizes]]) + "\n"
            rows = zip(*map(spelt, found.by_variable.values()), strict=True)
            out.write("".join(map(line.__mod__, rows)).replace(",", " "))
        else:
            out.writelines(" ".join(map(repr, _numbers(layout, case))) + "\n" for case in cases.each())


def inexactness(result: Result) -> list[str]:
    """A note, since this format has no place to say it."""
    bounds = "" if result.log10_upper is None else f"; log10 lies in [{result.log10_lower}, {result.log10_upper}]"
    return [] if result.exact else [f"this answer is not exact{bounds}"]


def _numbers(layout: Layout, case: Case) -> Iterator[float]:
    network = cast(Network, layout.model)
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
                marginal = result.marginals.get(variable.name) or {observed[variable.name]: 1.0}
                yield from (marginal.get(state, 0.0) for state in variable.states)
        case Explanation() if layout.question.kind == "map":
            yield len(result.assignment)
            for pair in network.evidence(result.assignment.items()).items():
                yield from pair
        case Explanation():
            states = network.evidence((layout.observed(case) | result.assignment).items())
            yield len(states)
            yield from (states[index] for index in range(len(states)))
