from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import click

from bn_cli import api
from bn_cli.cli import arguments
from bn_cli.cli.arguments import MODEL, OBSERVATIONS, ORDERING, OUTPUT, RELATIONAL, TIME, for_variables
from bn_cli.cli.progress import watched
from bn_cli.cli.request import Request
from bn_cli.cli.writers.document import write
from bn_cli.cli.writers.terminal import Page
from bn_cli.core import units
from bn_cli.errors import InputError
from bn_cli.formats.data.evidence import ORDER_VERSION
from bn_cli.queries.order import Ordering


@arguments.command(
    "order",
    f"{MODEL} query query_file {OBSERVATIONS} {OUTPUT} {RELATIONAL} {ORDERING} time_limit",
    query=for_variables("A variable that goes last, as for map"),
)
@click.option("--search", help="Search for this long.", **TIME)
@click.option("--save", type=click.Path(dir_okay=False), help="Also save the order here, for --order-file.")
@click.option("--steps", is_flag=True, help="Show each variable's neighbours, and the fill edges between them.")
def command(search: float | None, save: str | None, steps: bool, **given: Any) -> None:
    """An elimination order, its widths and its cost.

    It covers the whole network, with nothing pruned. The cost is that of bel, or of map with -q.

    \b
      bn order example:seasons -e sprinkler=on
      bn order model.uai --search 60 --save model.order
      bn bel model.uai --order-file model.order
    """
    request = Request(writes=[save], **given)
    if search and (request.options.order is not None or request.heuristic):
        raise InputError("--search looks for an order; leave out --order, --order-file and --heuristic")
    if search and search >= request.budget.time_limit:
        raise InputError("--search must be shorter than --time-limit, which is 1h by default")
    with watched(request.budget) as budget:
        asked = request.model, request.targets, request.observations
        found = api.order(*asked, search_seconds=search, steps=steps, options=request.options, budget=budget)
        if save:
            write(_Order(found, False), "json", save)
        write(_Order(found, steps), request.format, request.output)


class _Order(NamedTuple):
    found: Ordering
    with_steps: bool

    def record(self) -> object:
        fields = {
            "version": ORDER_VERSION,
            **self.found._asdict(),
            "steps": [one._asdict() for one in self.found.steps],
        }
        return {name: field for name, field in fields.items() if self.with_steps or name != "steps"}

    def rows(self) -> Iterator[Sequence[object]]:
        rows = self._steps() if self.with_steps else [("variable",), *zip(self.found.order)]
        return ((position or "position", *row) for position, row in enumerate(rows))

    def _steps(self) -> list[tuple[str, ...]]:
        steps = [(name, ", ".join(near), ", ".join(map(" - ".join, fill))) for name, near, fill in self.found.steps]
        return [("variable", "neighbours", "fill"), *steps]

    def show(self, page: Page) -> None:
        found, (headings, *steps) = self.found, self._steps()
        if steps:
            page.table([*map(str.capitalize, headings)], steps)
        page.gap()
        page.facts(
            {
                "Order": ", ".join(found.order),
                "Induced width": str(found.induced_width),
                "Adjusted induced width": str(found.adjusted_induced_width),
                "Work": f"2^{found.log2_work:.1f} multiplications, about {units.duration(found.seconds)}",
                "Peak memory": units.size(found.peak_bytes),
            }
        )
