"""The look that all output for people shares."""

import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import islice, repeat, zip_longest
from typing import IO, NamedTuple, TypeAlias

import click

from bn_cli.core.names import printable

_WIDEST_BAR = 30
_WIDEST_COLUMN = 60  # in a file or a pipe, where a longer cell pushes the rest of its row along
_LONGEST_WORD = 16
_LINES_AT_ONCE = 2000
_GAP = "  "


class Cell(NamedTuple):
    text: str
    style: str = ""  # any of bold, dim and a colour


Row: TypeAlias = Sequence[Cell | str]


class Page:
    """Laid out here: rich's Table takes seconds for a thousand variables, and its import a fifth of a small query."""

    def __init__(self, out: IO[str]) -> None:
        self.width = shutil.get_terminal_size().columns
        self.is_ascii = not (getattr(out, "encoding", None) or "utf-8").lower().startswith("utf")
        self._out = out
        self._is_terminal = out in (sys.stdout, sys.stderr) and (out.isatty() or bool(os.environ.get("FORCE_COLOR")))
        self._has_colour = self._is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._is_blank = True
        self._widths: list[int] = []  # of the last table

    def gap(self) -> None:
        """An empty line, unless nothing is above it."""
        if not self._is_blank:
            self.line()

    def line(self, text: str = "", style: str = "") -> None:
        self.write([self.styled(line, style) for line in _wrapped(printable(text), self.width)])

    def facts(self, facts: Mapping[str, str]) -> None:
        width = max([_length(printable(name)) for name in facts], default=0)
        for name, value in facts.items():
            lines = _wrapped(printable(value), max(self.width - width - len(_GAP), _LONGEST_WORD))
            labels = [self._padded(Cell(name, "bold"), width), *[" " * width + _GAP] * len(lines)]
            self.write(map(str.__add__, labels, lines))

    def table(
        self, header: Sequence[str], rows: Sequence[Row], bars: Sequence[float | None] = (), goes_on: bool = False
    ) -> None:
        """A bar from 0 to 1 may end each row. If the last table `goes_on`, only wider columns get a new header."""
        columns = [[row[at] for row in rows] for at in range(len(header))]
        texts = [
            {printable(_cell(cell).text) for cell in {*cells, title}}
            for title, cells in zip(header, columns, strict=True)
        ]
        above = self._widths if goes_on else []
        widths = self._widths = self._fitted(texts, above)
        used = sum(widths) + len(_GAP) * len(widths)
        bar_width = max(min(self.width - used, _WIDEST_BAR), 0) if bars and not self.is_ascii else 0
        if widths != above:
            if above:
                self.gap()
            titles = [self._padded(Cell(title, "bold"), width) for title, width in zip(header, widths, strict=True)]
            rule = ("-" if self.is_ascii else "─") * (used + bar_width if bar_width else used - len(_GAP))
            self.write([_joined([*titles, ""], widths), self.styled(rule, "dim")])
        padded = [map(cache(partial(self._padded, width=w)), cells) for cells, w in zip(columns, widths, strict=True)]
        bar = cache(lambda eighths: self.styled("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip(), "cyan"))
        ends = (bar(round(8 * bar_width * (share or 0))) for share in bars) if bars else repeat("", len(rows))
        self.write(map(_joined, zip(*padded, ends, strict=True), repeat(widths)))

    def styled(self, text: str, style: str) -> str:
        if not (self._has_colour and text and (words := set(style.split()))):
            return text
        colour = min(words - {"bold", "dim"}, default=None)
        return click.style(text, fg=colour, bold="bold" in words or None, dim="dim" in words or None)

    def write(self, lines: Iterable[str]) -> None:
        """Lines that are laid out and printable already."""
        rest = map(str.rstrip, lines)
        while some := list(islice(rest, _LINES_AT_ONCE)):
            self._out.write("\n".join(some) + "\n")
            self._is_blank = not some[-1]
        self._out.flush()

    def _fitted(self, columns: Sequence[set[str]], least: Sequence[int]) -> list[int]:
        """On a terminal the widest columns give way until the table fits, but no number or short word is broken."""
        widths = [max(width, *map(_length, texts)) for texts, width in zip(columns, least or repeat(0), strict=False)]
        if not self._is_terminal:
            return [min(width, _WIDEST_COLUMN) for width in widths]
        if sum(widths) <= (room := self.width - len(_GAP) * (len(widths) - 1)):
            return widths
        words = [max([_length(word) for text in texts for word in text.split()], default=0) for texts in columns]
        for most in range(self.width, 0, -1):
            widths = [
                min(width, max(most, min(word, _LONGEST_WORD))) for width, word in zip(widths, words, strict=True)
            ]
            if sum(widths) <= room:
                break
        return widths

    def _padded(self, cell: Cell | str, width: int) -> str:
        """On a terminal, a long cell has several lines."""
        text, style = _cell(cell)
        lines = _wrapped(printable(text), width) if self._is_terminal else [printable(text)]
        return "\n".join([self.styled(line, style) + " " * (width - _length(line)) + _GAP for line in lines])


def _cell(cell: Cell | str) -> Cell:
    return Cell(cell) if isinstance(cell, str) else cell


def _joined(cells: Sequence[str], widths: Sequence[int]) -> str:
    """A row from its padded cells and its bar."""
    if "\n" not in (line := "".join(cells)):
        return line
    blanks = [*[" " * width + _GAP for width in widths], ""]
    lines = zip_longest(*[cell.split("\n") for cell in cells])
    return "\n".join(["".join([a or b for a, b in zip(parts, blanks, strict=True)]).rstrip() for parts in lines])


def _length(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrapped(text: str, width: int) -> list[str]:
    if _length(text) <= width:
        return [text]
    from rich import get_console
    from rich.text import Text

    return [line.plain.rstrip() for line in Text(text).wrap(get_console(), width, overflow="fold")]
