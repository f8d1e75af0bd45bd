import shutil
import subprocess
from typing import Any, TextIO, cast

import click

from bn_cli import api
from bn_cli.cli import arguments
from bn_cli.cli.arguments import LIMITS, MODEL, OBSERVATIONS, RELATIONAL, for_variables
from bn_cli.cli.output import destination
from bn_cli.cli.progress import watched
from bn_cli.cli.request import Request
from bn_cli.errors import InputError
from bn_cli.formats.models.registry import extension

_PICTURES = ("svg", "png", "pdf")
_MAX_LAID_OUT = 2000  # variables


@arguments.command(
    "draw",
    f"{MODEL} query {OBSERVATIONS} likelihood output {RELATIONAL} {LIMITS} approximate",
    query=for_variables("Draw only the neighbourhood of this variable"),
    output={"help": "A .dot, .svg, .png or .pdf file. Default: print DOT."},
)
@click.option("--around", type=click.IntRange(0), metavar="N", help="How many edges from -q. Default: 1.")
@click.option("--structure", is_flag=True, help="Only the graph, with no posteriors.")
def command(structure: bool, around: int | None, **given: Any) -> None:
    """A picture of a model, with the posterior in each node.

    Anything but DOT needs Graphviz.

    \b
      bn draw example:seasons -e slippery=yes -o seasons.svg
      bn draw alarm.bif -q LVFAILURE --around 2 -o heart.png
    """
    request = Request(**given)
    kind = extension(request.output or "")[1:]
    if kind not in ("", "dot", "gv", *_PICTURES):
        raise InputError(f"cannot draw a .{kind} file; end the name in .dot, .svg, .png or .pdf")
    if kind in _PICTURES and not shutil.which("dot"):
        raise InputError(f"a .{kind} picture needs Graphviz, whose `dot` is not on the PATH; a .dot file does not")
    if around is not None and not request.query:
        raise InputError("--around needs a variable to draw around; name it with -q")
    with watched(request.budget) as budget:
        text = api.draw(
            request.model,
            request.query,
            request.observations,
            around=1 if around is None else around,
            structure=structure,
            likelihoods=request.likelihoods,
            max_variables=_MAX_LAID_OUT if kind in _PICTURES else None,
            options=request.options,
            budget=budget,
        )
        picture = _rendered(text, kind) if kind in _PICTURES else text.encode()
    with destination(request.output) as out:
        cast(TextIO, out).buffer.write(picture)


def _rendered(text: str, kind: str) -> bytes:
    drawn = subprocess.run(["dot", f"-T{kind}"], input=text.encode(), capture_output=True, check=False)
    if drawn.returncode:
        raise InputError(f"Graphviz failed: {drawn.stderr.decode(errors='replace').strip()[:300]}")
    return drawn.stdout
