from typing import Any

import click

from bn_cli import api
from bn_cli.cli import arguments
from bn_cli.cli.arguments import LIMITS, MODEL, OBSERVATIONS, RELATIONAL
from bn_cli.cli.messages import note_all
from bn_cli.cli.output import destination
from bn_cli.cli.progress import watched
from bn_cli.cli.request import Request
from bn_cli.cli.writers.json import write_object
from bn_cli.errors import InputError
from bn_cli.transform.export import FORMATS, export, format_for


@arguments.command("convert", MODEL, OBSERVATIONS, RELATIONAL, LIMITS)
@click.argument("out", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--to", type=click.Choice(FORMATS), help="Default: what the extension of OUT says.")
@click.option("--bayes", is_flag=True, help="Head a UAI file BAYES, not MARKOV.")
@click.option("--observations", type=click.Path(dir_okay=False), help="Write the observations here, as JSON evidence.")
@click.option("--drop-observations", is_flag=True, help="Leave the observations out.")
def command(
    out: str, to: str | None, bayes: bool, observations: str | None, drop_observations: bool, **given: Any
) -> None:
    """Write a model as UAI, BIF, Hugin, GeNIe or XMLBIF.

    A relational model is grounded. OUT may end in .gz, or be - for standard output.

    \b
      bn convert example:seasons seasons.xdsl
      bn convert example:smokers smokers.uai --size 5
    """
    to = format_for(out, to)
    if bayes and to != "uai":
        raise InputError("--bayes is for UAI files")
    request = Request(output=out, writes=[observations], **given)
    with watched(request.budget) as budget:
        network, evidence = api.ground(request.model, request.observations, request.options, budget)
    if request.question("pr").likelihoods and (bayes or to != "uai" or observations or drop_observations):
        raise InputError("a set of states becomes one more table of a MARKOV .uai file, and can go nowhere else")
    held = {} if observations or drop_observations else evidence
    if held and (bayes or to != "uai"):
        raise InputError(
            f"this format cannot hold the model's {len(held):,} observations; "
            "--observations FILE writes them for --evidence-file, and --drop-observations leaves them out"
        )
    if observations and len(network.named(evidence)) < len(evidence):
        raise InputError("an observed count is no observation of a variable; only a MARKOV .uai file can hold it")
    with destination(out) as file, destination(observations) as beside:
        notes = export(file, network, to, held, bayes, request.budget)
        if observations:  # UAI has no names
            write_object(
                beside, {str(v): str(s) for v, s in evidence.items()} if to == "uai" else network.named(evidence)
            )
    note_all(notes)
