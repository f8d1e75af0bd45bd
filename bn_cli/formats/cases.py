"""Files of cases: a column for each variable that may be observed, and a row for each case."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from bn_cli.errors import InputError
from bn_cli.formats.sheet import Sheet
from bn_cli.formats.source import Location
from bn_cli.model import UNOBSERVED, Network, States, Variable
from bn_cli.names import Names

_MOST_SPELLINGS = 10_000  # remembered for one column


class Chunk(NamedTuple):
    states: States  # a row for each case, and a column for each variable
    kept: Sequence[Sequence[str]]  # for each kept column, its cells


class _Spellings(dict[str, int]):
    """The state that each text of a column stands for."""

    def __init__(self, variable: Variable) -> None:
        self._variable = variable

    def __missing__(self, cell: str) -> int:
        state = self._state(cell.strip())
        if len(self) < _MOST_SPELLINGS:
            self[cell] = state
        return state

    def _state(self, text: str) -> int:
        names = self._variable.state_names
        if not text:
            return UNOBSERVED
        # Spreadsheets and data frames put an apostrophe before text, and write the state 1 as 1.0.
        for spelling in (text, text.removeprefix("'")):
            if (state := names.find(spelling)) is not None:
                return state
        equal = [at for at, state in enumerate(self._variable.states) if _number(state) == _number(text)]
        try:
            return equal[0] if len(equal) == 1 else names.index(text)
        except InputError as error:
            raise InputError(f"{error}. A blank cell is unobserved") from None


def _number(text: str) -> float:
    with suppress(ValueError):
        if "_" not in text:
            return float(text)
    return float("nan")


class CaseFile:
    """A kept column passes through, and is never evidence."""

    def __init__(self, location: Location, network: Network, keep: Sequence[str]) -> None:
        wanted = Names(keep, "column")
        self._sheet = sheet = Sheet(
            location, lambda name: network.variable_names.find(name) is not None or wanted.find(name) is not None
        )
        try:
            self._kept = list(dict.fromkeys(map(Names(sheet.header, "column").index, keep)))
        except InputError as error:
            raise sheet.error(sheet.header_line, f"--keep names an {error}") from None
        self.kept_names = [sheet.header[at] for at in self._kept]
        others = [at for at in range(len(sheet.header)) if at not in self._kept]
        self._nameless = [at for at in others if not sheet.header[at]]
        self._observed = [at for at in others if sheet.header[at]]
        try:
            self.columns = tuple([network.variable_names.index(sheet.header[at]) for at in self._observed])
        except InputError as error:
            raise sheet.error(
                sheet.header_line, f"in the header, {error}\n--keep COLUMN passes a column through"
            ) from None
        names = [*self.kept_names, *[network.variables[variable].name for variable in self.columns]]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise sheet.error(sheet.header_line, f"two columns are named {repeated[0]}")
        self._spellings = [_Spellings(network.variables[variable]) for variable in self.columns]

    def chunks(self, first: int, most: int) -> Iterator[Chunk]:
        """Of `first` rows, then growing to `most`."""
        rows, width, done = iter(self._sheet), len(self._sheet.header), 0
        while numbered := list(islice(rows, min(max(first, 15 * done), most))):
            cells = list(chain.from_iterable([row for _, row in numbered]))
            states = np.empty((len(self.columns), len(numbered)), dtype=np.intp)
            try:
                for into, at, spellings in zip(states, self._observed, self._spellings, strict=True):
                    into[:] = np.fromiter(map(spellings.__getitem__, cells[at::width]), np.intp, len(numbered))
                faulty = any("".join(cells[at::width]).strip() for at in self._nameless)
            except InputError:
                faulty = True
            if faulty:
                for row, (line, row_cells) in enumerate(numbered, done + 1):
                    self._check(row, line, row_cells)
            done += len(numbered)
            yield Chunk(states.T, [cells[at::width] for at in self._kept])

    def _check(self, row: int, line: int, cells: Sequence[str]) -> None:
        for at in self._nameless:
            if cells[at].strip():
                raise self._sheet.error(line, f"row {row}, column {at + 1} has no name; --keep '' passes it through")
        for at, spellings in zip(self._observed, self._spellings, strict=True):
            try:
                spellings[cells[at]]
            except InputError as error:
                raise self._sheet.error(line, f"row {row}, column {self._sheet.header[at]}: {error}") from None
