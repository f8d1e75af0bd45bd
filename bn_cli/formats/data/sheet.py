"""Tables with a header, as spreadsheets save them, read as a stream."""

import codecs
import csv
import io
import math
import re
import select
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from bn_cli.errors import InputError
from bn_cli.formats.source import Location, codec, name_of, open_bytes

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20  # lines
_BLOCK = 2**20  # bytes that are read together, if so many are waiting
_LONGEST_LINE = 2**24
_OPEN_CELL = re.compile(r'(?:^|[,;\t|])"[^"]*\Z')  # a heading with a line end in it
_EXCEL_HINT = re.compile(r'"?sep=.\W*', re.IGNORECASE)


class Sheet:
    """`is_column` recognises the names that a header may hold: that finds it below a title, and the delimiter."""

    def __init__(self, location: Location, is_column: Callable[[str], bool], encoding: str | None = None) -> None:
        self.name = name_of(location)
        self.first_short_line: int | None = None
        self._blocks, self._waiting = _blocks_of_lines(location, encoding), deque[str]()
        self._line = 0  # the last that was taken
        self._empty_lines: list[int] = []
        self.header_line, self.delimiter, unread = self._find_header(self._lines(), is_column)
        self._waiting.extendleft(reversed(unread))
        self._line = self.header_line - 1
        self.header = [cell.strip() for cell in self._record(self._lines(), self.delimiter)]
        while self.header and not self.header[-1]:
            self.header.pop()

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.name}:{line}: {cause}")

    def _find_header(self, lines: Iterator[str], is_column: Callable[[str], bool]) -> tuple[int, str, list[str]]:
        """The first line with a known name, if what stands above it is too narrow to be a header; else the first."""
        seen: list[str] = []
        above: dict[int, str] = {}  # the rows with text, by the position in `seen` of their first line
        for row in islice(lines, _HEADER_WITHIN):
            start = len(seen)
            seen.append(row)
            while len(seen) < _HEADER_WITHIN and _OPEN_CELL.search(row) and row.count('"') % 2:
                seen.append(next(lines, ""))
                row += seen[-1]
            if not row.strip(_DELIMITERS + " \r\n") or _EXCEL_HINT.fullmatch(row):
                continue
            known, width, delimiter = self._best_split(row, is_column)
            titles = [
                len([cell for cell in self._record([text], delimiter) if cell.strip()]) for text in above.values()
            ]
            set_apart = bool(above) and max(above) < start - 1 and max(titles) == 1
            if known and (set_apart or all(cells < width for cells in titles)):
                return start + 1, delimiter, seen[start:]
            above[start] = row
        if not above:
            raise self.error(1, "the file has no header")
        first = min(above)
        return first + 1, self._best_split(above[first], is_column)[2], seen[first:]

    def _best_split(self, line: str, is_column: Callable[[str], bool]) -> tuple[int, int, str]:
        splits = [(self._record([line], delimiter), delimiter) for delimiter in _DELIMITERS]
        scores = [(sum([is_column(cell.strip()) for cell in cells]), len(cells), by) for cells, by in splits]
        return max(scores, key=lambda score: score[:2])

    def _record(self, lines: Iterable[str], delimiter: str) -> list[str]:
        """The first row's cells."""
        try:
            return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise self.error(self._line, str(error)) from None

    def peek(self, most: int) -> list[str]:
        """The next lines; none at the end. They stop with what has been read, so memory is bounded and no row waits."""
        while not self._waiting and (block := next(self._blocks, None)) is not None:
            self._waiting += block
        return list(islice(self._waiting, most))

    def skip(self, count: int) -> None:
        """Past lines that `peek` has shown."""
        self._line += count
        for _ in range(count):
            self._waiting.popleft()

    def _lines(self) -> Iterator[str]:
        while self._waiting or self.peek(1):
            self._line += 1
            yield self._waiting.popleft()

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        return self.rows()

    def rows(self, count: float = math.inf) -> Iterator[tuple[int, list[str]]]:
        """Those that start in the next so many lines: the line on which each ends, and a padded cell for each column.

        An empty line is no row; but with one column, that is how an empty cell between two others is saved.
        """
        width, last = len(self.header), self._line + count
        try:
            for cells in csv.reader(self._lines(), delimiter=self.delimiter, strict=True):
                if len(cells) > 1 or "".join(cells).strip():
                    if self._empty_lines:
                        yield from ((line, [""]) for line in self._empty_lines)
                        self._empty_lines.clear()
                    yield self._line, cells if len(cells) == width else self._fitted(cells, width)
                elif width == 1:
                    self._empty_lines.append(self._line)
                if self._line >= last:
                    return
        except csv.Error as error:
            raise self.error(self._line, f"not valid CSV: {error}") from None

    def _fitted(self, cells: list[str], width: int) -> list[str]:
        if any(cell.strip() for cell in cells[width:]):
            raise self.error(self._line, f"the row has {len(cells)} cells, and the header {width}")
        if len(cells) < width:
            self.first_short_line = self.first_short_line or self._line
        return cells[:width] + [""] * (width - len(cells))


def _blocks_of_lines(location: Location, encoding: str | None) -> Iterator[list[str]]:
    """The whole lines that are waiting, a block at a time. It waits only while there is none."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(codec(location, encoding or "utf-8"))(), False)
    with open_bytes(location) as file:
        rest, ended = "", False
        while not ended:
            block = bytearray(more := file.read1(_BLOCK))
            while more and len(block) < _BLOCK and _is_ready(file):
                block += (more := file.read1(_BLOCK - len(block)))
            lines = io.StringIO(rest + decoder.decode(block, final=(ended := not more)), newline="").readlines()
            rest = lines.pop() if lines and more and not lines[-1].endswith(("\n", "\r")) else ""
            if len(rest) >= _LONGEST_LINE:
                raise InputError(f"{name_of(location)}: a line is longer than the limit of {_LONGEST_LINE >> 20} MiB")
            yield lines


def _is_ready(file: io.BufferedReader) -> bool:
    try:
        return not file.isatty() and bool(select.select([file], [], [], 0)[0])
    except (OSError, ValueError):  # it has no descriptor to watch
        return True
