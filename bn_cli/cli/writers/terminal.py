"""The look that all output for people shares."""

from collections.abc import Iterable, Mapping, Sequence
from typing import IO, NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from bn_cli.names import printable

_WIDEST_BAR = 30
_WIDEST_COLUMN = 36  # a longer cell pushes the rest of its row along
_GAP = "  "


class Cell(NamedTuple):
    text: str
    style: str = ""


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


class Page:
    def __init__(self, out: IO[str]) -> None:
        self.console = _Console(file=out, markup=False, highlight=False, emoji=False)

    def line(self, text: str = "", style: str = "") -> None:
        self.console.print(Text(printable(text), style))

    def facts(self, facts: Mapping[str, str]) -> None:
        from rich.table import Table

        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(overflow="fold")
        for name, value in facts.items():
            grid.add_row(printable(name), printable(value))
        for line in self.console.render_lines(grid, pad=False):
            self._print(_without_trailing_blanks(line))

    def table(
        self, header: Sequence[str], rows: Sequence[Sequence[Cell]], bars: Sequence[float | None] | None = None
    ) -> None:
        """A bar from 0 to 1 may end each row. Laid out here: rich's Table takes seconds for a thousand variables."""
        lines = [[Cell(title, "bold") for title in header], *rows]
        lines = [[Cell(printable(text), style) for text, style in line] for line in lines]
        widths = [
            min(max([cell_len(text) for text, _ in column]), _WIDEST_COLUMN) for column in zip(*lines, strict=True)
        ]
        used = sum(widths) + len(_GAP) * len(widths)
        bar_width = min(self.console.width - used, _WIDEST_BAR) if bars and not self.console.options.ascii_only else 0
        rule = ("-" if self.console.options.ascii_only else "─") * (
            used + bar_width if bar_width > 0 else used - len(_GAP)
        )
        segments = []
        for at, line in enumerate(lines):
            row = []
            for (text, style), width in zip(line, widths, strict=True):
                row += [
                    Segment(text, Style.parse(style) if style else None),
                    Segment(" " * (width - cell_len(text)) + _GAP),
                ]
            if at and bars and (share := bars[at - 1]) and bar_width > 0:
                row.append(Segment(_bar(share, bar_width), Style.parse("cyan")))
            segments += _without_trailing_blanks(row)
            if not at:
                segments += [Segment(rule, Style.parse("dim")), Segment.line()]
        self._print(segments)

    def _print(self, segments: Iterable[Segment]) -> None:
        self.console.print(Segments(segments), crop=False)


def _bar(share: float, width: int) -> str:
    whole, eighths = divmod(round(8 * width * share), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def _without_trailing_blanks(line: list[Segment]) -> list[Segment]:
    while line and not line[-1].text.strip():
        line.pop()
    return [*line[:-1], *[Segment(last.text.rstrip(), last.style) for last in line[-1:]], Segment.line()]
