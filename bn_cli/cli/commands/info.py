from typing import IO, Any

import click
import numpy as np

from bn_cli import units
from bn_cli.cli import parameters
from bn_cli.cli.output import destination
from bn_cli.cli.progress import watched
from bn_cli.cli.request import Request
from bn_cli.cli.writers.csv import write_rows
from bn_cli.cli.writers.json import write_object
from bn_cli.inference.order import likely_cost
from bn_cli.model import Network
from bn_cli.results import Cost


@click.command("info")
@parameters.model
@parameters.observations
@parameters.relational
@parameters.time_limit
@parameters.output("table", "json", "csv")
def command(**arguments: Any) -> None:
    """A model's variables, size, width and likely cost.

    The width and the cost are those of bel under the evidence, after simplifying.

    \b
      bn info example:seasons
    """
    request = Request(arguments)
    with destination(request.output) as out:
        with watched(request.options) as options:
            network, evidence = request.whole_network(options)
            cost = likely_cost(network, evidence, options)
        size = {
            "tables": len(network.factors),
            "entries": sum([factor.values.size for factor in network.factors]),
            "zeros": sum([int(np.count_nonzero(~factor.support())) for factor in network.factors]),
        }
        if request.format == "json":
            variables = {variable.name: variable.states for variable in network.variables}
            write_object(out, {"bayesian": network.bayesian, **size, **cost._asdict(), "variables": variables})
        elif request.format == "csv":
            write_rows(
                out, [("variable", "state"), *[(v.name, state) for v in network.variables for state in v.states]]
            )
        else:
            _show(out, network, size, cost)


def _show(out: IO[str], network: Network, size: dict[str, int], cost: Cost) -> None:
    from bn_cli.cli.writers.terminal import Cell, Page

    page = Page(out)
    rows = [[Cell(variable.name, "bold"), Cell(", ".join(variable.states))] for variable in network.variables]
    page.table(["Variable", "States"], rows)
    page.line()
    page.facts(
        {
            "Kind": "Bayesian network" if network.bayesian else "Markov network",
            "Variables": f"{len(network.variables):,}, with up to {max(network.sizes, default=0):,} states",
            "Tables": f"{size['tables']:,}, with {size['entries']:,} entries, {size['zeros']:,} of them zero",
            "Width": str(cost.width),
            "All marginals": f"about {units.duration(cost.seconds)} and {units.size(cost.peak_bytes)}",
        }
    )
