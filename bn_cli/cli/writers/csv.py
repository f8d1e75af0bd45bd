"""CSV that is safe to open in a spreadsheet, and to show on a terminal."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

import click
import numpy as np

from bn_cli.cli.messages import say
from bn_cli.cli.writers.layout import Cases, Layout
from bn_cli.core.names import printable, shorten
from bn_cli.core.network import Array
from bn_cli.core.result import APPROXIMATION_COLUMNS, Marginals, headings, status

if TYPE_CHECKING:
    from bn_cli.queries.tabulation import Tabulation

_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[-+](?!(?:[0-9.]+(?:[eE][-+]?[0-9]+)?)?\s*\Z)")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_LINES_AT_ONCE = 512


def write(out: IO[str], layout: Layout, stream: Iterable[Cases]) -> None:
    bounds = APPROXIMATION_COLUMNS if layout.approximate else ()
    if batch := layout.batch:
        ours = ["status", *bounds, *headings(batch.headings, ["row", "status", *bounds], "variable")]
        write_rows(out, [["row", *headings(layout.kept_names, ["row", *ours], "kept"), *ours]])
    for cases in stream:
        if batch:
            _write_cases(out, batch, bounds, cases)
        elif samples := layout.samples(cases.results[0]):
            write_rows(out, [[variable.name for variable in samples.variables]])
            for rows in samples.spelt([[_text(out, state) for state in one.states] for one in samples.variables]):
                _write_lines(out, rows)
        elif result := cases.results[0]:
            lines, ending = result.table(), [getattr(result, name) for name in bounds]
            write_rows(out, chain([[*next(lines), *bounds]], ([*line, *ending] for line in lines)))


def _write_cases(out: IO[str], batch: "Tabulation", bounds: Sequence[str], cases: Cases) -> None:
    found = cases.results
    if isinstance(found, Marginals) and not bounds and len(found.by_variable) == len(batch.variables):
        numbers = spelt(np.column_stack([found.log10_prs, *found.by_variable.values()]))
        counted = map(str, range(cases.first, cases.first + len(found)))
        kept = [[_text(out, cell) for cell in column] for column in cases.kept]
        _write_lines(out, zip(counted, *kept, ["ok"] * len(found), numbers, strict=True))
        return
    rows = (
        [case.number, *case.kept, status(case.result), *[getattr(case.result, name, None) for name in bounds], *cells]
        for case in cases.each()
        for cells in batch.rows(case.result, case.states)
    )
    write_rows(out, rows)


def write_rows(out: IO[str], rows: Iterable[Iterable[object]]) -> None:
    text = cache(partial(_text, out))
    cells = (
        [text(cell) if isinstance(cell, str) else "" if cell is None else str(cell).lower() for cell in row]
        for row in rows
    )
    _write_lines(out, cells)


def _write_lines(out: IO[str], rows: Iterable[Sequence[str]]) -> None:
    lines = map(",".join, rows)
    while some := list(islice(lines, _LINES_AT_ONCE)):
        out.write("\n".join([line or '""' for line in some]) + "\n")


def _text(out: IO[str], cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula. A signed number is none, nor a sign."""
    if not cell.isprintable() and out.isatty():
        cell = printable(cell)
    if _FORMULA.match(cell) and not (command := click.get_current_context()).params.get("verbatim"):
        if not command.meta.get("apostrophe noted"):
            command.meta["apostrophe noted"] = True
            cause = f"text that a spreadsheet would run as a formula, such as {shorten(cell)}"
            say("note", f"{cause}, has an apostrophe in front; --verbatim leaves that out, for pandas or R")
        cell = f"'{cell}"
    return '"{}"'.format(cell.replace('"', '""')) if _NEEDS_QUOTES.search(cell) else cell


def spelt(rows: Array) -> list[str]:
    """Each row's numbers with commas between, as `repr` spells them, which takes ten times as long."""
    import orjson

    sizes = abs(rows)
    otherwise = ~(sizes < 1e16) | ((sizes >= 1e-9) & (sizes < 1e-4))  # where orjson spells them in another way
    text = orjson.dumps(np.ascontiguousarray(np.where(otherwise, np.nan, rows)), option=orjson.OPT_SERIALIZE_NUMPY)
    return (text[2:-2].decode().replace("null", "%r") % tuple(rows[otherwise].tolist())).split("],[")
