"""What the commands that ask do alike: ask within the limits, and write a stream of results, of one case or many."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from typing import cast

from bn_cli import api
from bn_cli.cli.messages import note_all
from bn_cli.cli.output import destination
from bn_cli.cli.progress import Bar, time_limit
from bn_cli.cli.request import Request
from bn_cli.cli.writers.layout import Cases, Layout, Writer
from bn_cli.core.budget import Budget
from bn_cli.core.query import Kind
from bn_cli.core.result import Beliefs, Marginals, Result
from bn_cli.errors import ImpossibleEvidence, InputError

_MAX_NOTES = 20  # different ones, on standard error


def answer(kind: Kind, request: Request) -> Cases:
    """Returns the last cases that it wrote."""
    writer, given = cast(Writer, import_module(f"bn_cli.cli.writers.{request.format}")), request.arguments
    total, impossible, cases = 0, 0, Cases([])
    noted: set[str] = set()
    with destination(given.output) as out, time_limit(request.budget), Bar() as bar:
        if request.format == "uai" and request.network("--format uai").decisions:
            raise InputError("--format uai has no place for the decisions of an influence diagram")
        # A bar would tear a trace, or rows that stream to the same terminal.
        tears = request.options.trace or ((request.has_cases or kind == "sample") and out.isatty())
        layout, stream = _ask(kind, request, request.budget if tears else bar.showing(request.budget))
        score = None
        if given.truth is not None:
            from bn_cli.cli.scoring import Score

            score = Score(layout, given.truth, given.missing)
        for cases in stream:
            if out.isatty() or not request.has_cases:
                bar.clear()
            total += len(cases.results)
            if not isinstance(cases.results, Marginals):  # which are all possible and exact, and have no notes
                _note(cases, layout, noted, says_inexact=request.format == "uai")
                impossible += sum([result is None for result in cases.results])
            if score:
                score.add(cases)
            writer.write(out, layout, _likeliest_first(cases) if given.sort else cases)
            out.flush()
        if not total:
            writer.write(out, layout, cases)
        if score:
            bar.clear()
            score.show(out if request.format == "table" and not given.output else sys.stderr)
    if impossible:
        raise ImpossibleEvidence(f"the evidence is impossible in {impossible:,} of {total:,} cases")
    return cases


def _ask(kind: Kind, request: Request, budget: Budget) -> tuple[Layout, Iterable[Cases]]:
    layout = Layout(request.model, api.plain(request.model, request.question(kind)), request.options.approximate)
    if not request.has_cases:
        return layout, [Cases([api.ask(request.model, layout.question, request.options, budget)])]
    from bn_cli.cli.batches import answer_cases

    return answer_cases(layout, request, budget)


def _likeliest_first(cases: Cases) -> Cases:
    return replace(cases, results=[one.likeliest_first() if isinstance(one, Beliefs) else one for one in cases.results])


def _note(cases: Cases, layout: Layout, noted: set[str], says_inexact: bool) -> None:
    """Each different note once, with the first row that has it."""
    for number, result in enumerate(cases.results, cases.first):
        if result and (result.notes or not result.exact) and len(noted) < _MAX_NOTES:
            notes = [*result.notes, *(inexactness(result) if says_inexact else ())]
            note_all([f"row {number}: {note}" if layout.batch else note for note in notes if note not in noted])
            noted.update(notes)


def inexactness(result: Result) -> list[str]:
    """A note for the one format that has no place to say it."""
    bounds = "" if result.log10_upper is None else f"; log10 lies in [{result.log10_lower}, {result.log10_upper}]"
    return [] if result.exact else [f"this answer is not exact{bounds}"]
