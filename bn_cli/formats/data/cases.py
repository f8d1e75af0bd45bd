"""Files of cases: a column for each variable that may be observed, and a row for each case."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from bn_cli.core.names import Names, listing, shorten
from bn_cli.core.network import UNOBSERVED, Network, Scope, States, Variable
from bn_cli.errors import InputError
from bn_cli.formats.data.sheet import Sheet
from bn_cli.formats.source import Location

_Readers: TypeAlias = list[dict[str, int] | None]  # for each column, the state of a cell; None if it is kept

_MAX_SPELLINGS = 10_000  # remembered for one column
_LONGEST_MARK = 16  # characters of a text that may stand for a missing value
_MAX_STRAYS = 8  # columns that an error names


class Chunk(NamedTuple):
    states: States  # a row for each case, and a column for each variable
    kept: Sequence[Sequence[str]]  # the cells of each kept column
    more: bool  # whether other cases may follow


class Spellings(dict[str, int]):
    """The state that each text of a column stands for."""

    def __init__(self, variable: Variable, missing: Collection[str]) -> None:
        self._variable, self._missing = variable, missing

    def __missing__(self, cell: str) -> int:
        state = self._state(cell.strip())
        if len(self) < _MAX_SPELLINGS:
            self[cell] = state
        return state

    def _state(self, text: str) -> int:
        names = self._variable.state_names
        if not text or text in self._missing:
            return UNOBSERVED
        # Other programs put an apostrophe before text, and quote after padding.
        for spelling in (text, text.removeprefix("'"), text.strip('"')):
            if (state := names.find(spelling)) is not None:
                return state
        try:
            return names.index(text)
        except InputError as error:
            is_mark = len(text) <= _LONGEST_MARK and text.isprintable() and "`" not in text
            cure = f"; `missing={shlex.quote(text)}` makes this one so too" if is_mark else ""
            raise InputError(f"{error}\nA blank cell is unobserved{cure}") from None


class _Unnamed(dict[str, int]):
    """A column with no name must be empty."""

    def __missing__(self, cell: str) -> int:
        if cell.strip():
            raise InputError("it has no name in the header; `keep=''` passes it through")
        return UNOBSERVED


class CaseFile:
    """A kept column passes through, and is never evidence."""

    def __init__(
        self,
        location: Location,
        is_variable: Callable[[str], bool],
        keep: Sequence[str],
        missing: Collection[str] = (),
        encoding: str | None = None,
    ) -> None:
        self.missing = {text.strip() for text in missing}
        wanted = Names(keep, "column")
        self._sheet = sheet = Sheet(location, lambda name: is_variable(name) or name in wanted, encoding)
        try:
            self._kept = list(dict.fromkeys(map(Names(sheet.header, "column").index, keep)))
        except InputError as error:
            raise sheet.error(sheet.header_line, f"`keep` names an {error}") from None
        self.kept_names = [sheet.header[at] for at in self._kept]
        self._observed = [at for at, name in enumerate(sheet.header) if name and at not in self._kept]
        names = [sheet.header[at] for at in self._observed]
        self.observed_names = [name[1:] if name[0] == "'" and not is_variable(name) else name for name in names]
        self._strays = [name for name in self.observed_names if not is_variable(name)]
        self._kept_variables = list(filter(is_variable, self.kept_names))
        self._first_blank_line: int | None = None
        self._hidden: list[str] = []  # the states that `missing` names

    @contextmanager
    def in_header(self) -> Iterator[None]:
        """Around whatever looks up the `observed_names`."""
        try:
            yield
        except InputError as error:
            words = " ".join([f"`keep={shlex.quote(shorten(name))}`" for name in self._strays[:_MAX_STRAYS]])
            advice = f"\n{words} passes {'them' if self._strays[1:] else 'it'} through" if words else ""
            raise self._sheet.error(self._sheet.header_line, f"in the header, {error}{advice}") from None

    def columns(self, network: Network) -> Scope:
        with self.in_header():
            columns = tuple(map(network.variable_names.index, self.observed_names))
            names = [*self.kept_names, *[network.variables[variable].name for variable in columns]]
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise InputError(f"two columns are named {repeated[0]}")
        return columns

    @property
    def notes(self) -> list[str]:
        """About the rows read so far."""
        fate = "skipped" if self._kept else "answered as cases with nothing observed"
        firsts = {
            f"rows of blank cells, such as this one, were {fate}": self._first_blank_line,
            "rows that end early, such as this one, were filled with blank cells": self._sheet.first_short_line,
        }
        notes = [f"the column {name} is kept, so it is not used as evidence" for name in self._kept_variables]
        if self._hidden:
            notes.append(f"`missing` hides a state, so these were read as unobserved: {listing(self._hidden)}")
        return notes + [f"{self._sheet.name}:{line}: {note}" for note, line in firsts.items() if line]

    def chunks(self, network: Network, most: int) -> Iterator[Chunk]:
        readers: _Readers = [None if at in self._kept else _Unnamed() for at in range(len(self._sheet.header))]
        for at, index in zip(self._observed, self.columns(network), strict=True):
            readers[at] = Spellings(variable := network.variables[index], self.missing)
            self._hidden += [f"{variable.name}={text}" for text in sorted(self.missing) if text in variable.states]
        done = 0
        while lines := self._sheet.peek(most):
            states, kept = self._scanned(lines, readers) or self._parsed(len(lines), readers, done)
            done += len(states)
            if len(states):
                yield Chunk(states[:, self._observed], kept, len(lines) == most)

    def _scanned(self, lines: list[str], readers: _Readers) -> tuple[States, list[list[str]]] | None:
        """Five times as fast as `_parsed`, to which it leaves whatever is out of the ordinary, such as a blank row."""
        with suppress(ImportError, InputError):
            from bn_cli.formats._scan import scan

            if found := scan(lines, self._sheet.delimiter, readers):
                states, kept = (
                    np.frombuffer(found[0], np.intp).reshape(len(lines), -1),
                    [found[1][at] for at in self._kept],
                )
                unobserved = np.flatnonzero((states == UNOBSERVED).all(axis=1)).tolist()
                if len(readers) > 1 and all(any(cells[row].strip() for cells in kept) for row in unobserved):
                    self._sheet.skip(len(lines))
                    return states, kept
        return None

    def _parsed(self, lines: int, readers: _Readers, done: int) -> tuple[States, list[list[str]]]:
        every = [defaultdict[str, int](lambda: UNOBSERVED) if reader is None else reader for reader in readers]
        rows, states = [], list[int]()
        for line, cells in self._sheet.rows(lines):
            if not "".join(cells).strip():
                self._first_blank_line = self._first_blank_line or line
                if self._kept:  # only a kept cell tells a case with nothing observed from a spreadsheet's empty row
                    continue
            rows.append(cells)
            try:
                states.extend(map(dict.__getitem__, every, cells))
            except InputError as error:
                at = len(states) % len(every)  # the cells before the faulty one were added
                place = f"row {done + len(rows)}, column {self._sheet.header[at] or at + 1}"
                raise self._sheet.error(line, f"{place}: {error}") from None
        return np.fromiter(states, np.intp).reshape(len(rows), len(readers)), [
            [row[at] for row in rows] for at in self._kept
        ]
