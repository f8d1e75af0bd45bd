"""What bel, mpe, map and pr do alike: ask within the limits, then write the answer."""

from importlib import import_module

from bn_cli import api
from bn_cli.cli.messages import note_all
from bn_cli.cli.output import destination
from bn_cli.cli.progress import watched
from bn_cli.cli.request import Request
from bn_cli.options import Options
from bn_cli.results import Result


def answer(task: str, request: Request) -> None:
    writer = import_module(f"bn_cli.cli.writers.{request.format}")
    with destination(request.output) as out:
        with watched(request.options, bar=not request.options.trace) as options:
            result = ask(task, request, options)
        note_all(result.notes)
        if not result.exact and request.format == "uai":  # the one format with no place to say it
            bounds = f"; log10 lies in [{result.log10_lower}, {result.log10_upper}]" if result.log10_upper else ""
            note_all([f"this answer is not exact{bounds}"])
        writer.write(out, task, result, request)


def ask(task: str, request: Request, options: Options) -> Result:
    model, evidence, likelihoods = request.model, request.evidence, request.likelihoods
    top, joint = request.arguments.get("top"), request.arguments.get("joint", False)
    match task:
        case "bel":
            return api.bel(model, request.query, evidence, joint=joint, likelihoods=likelihoods, options=options)
        case "mpe":
            return api.mpe(model, evidence, top=top, likelihoods=likelihoods, options=options)
        case "map":
            return api.map(model, request.query, evidence, top=top, likelihoods=likelihoods, options=options)
        case _:
            return api.pr(model, evidence, likelihoods=likelihoods, options=options)
