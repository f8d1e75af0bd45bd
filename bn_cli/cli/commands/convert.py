from typing import Any

import click

from bn_cli.cli import parameters
from bn_cli.cli.messages import note_all
from bn_cli.cli.output import destination
from bn_cli.cli.progress import watched
from bn_cli.cli.request import Request
from bn_cli.errors import InputError
from bn_cli.formats.registry import extension
from bn_cli.formats.writing import write_bif, write_uai


@click.command("convert")
@parameters.model
@click.argument("out", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--to", type=click.Choice(["uai", "bif"]), help="Default: what the extension of OUT says.")
@click.option("--bayes", is_flag=True, help="Head a UAI file BAYES, not MARKOV.")
@parameters.observations
@parameters.relational
def command(out: str, to: str | None, bayes: bool, **arguments: Any) -> None:
    """Write a model as UAI or BIF.

    A relational model is grounded. OUT may end in .gz, or be - for standard output.

    \b
      bn convert example:seasons seasons.uai
      bn convert example:smokers smokers.uai --size 5
    """
    to = to or extension(out)[1:]
    if to not in ("uai", "bif"):
        raise InputError(f"cannot tell the format from {out}; end it in .uai or .bif, or give --to")
    if bayes and to != "uai":
        raise InputError("--bayes is for UAI files")
    request = Request(arguments | {"output": out})
    with watched(request.options) as options:
        network, evidence = request.whole_network(options)
    with destination(out) as file:
        notes = write_uai(file, network, evidence, bayes) if to == "uai" else write_bif(file, network, evidence)
    if helpers := sum([variable.auxiliary for variable in network.variables]):
        notes.append(f"{helpers:,} of the variables are counters that grounding added")
    note_all(notes)
