"""The numbers of a model's tables. They wait as text, and are converted and checked many tables at a time."""

import re
from collections.abc import Sequence
from itertools import chain, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from bn_cli.core.columns import bounds, ranges
from bn_cli.core.names import listing
from bn_cli.core.network import MAX_TABLE_ENTRIES, Array, Scope, States, Variable
from bn_cli.errors import InputError
from bn_cli.formats.models.rows import columns_sum_to_one, distributions
from bn_cli.formats.numbers import BadRow, parse_rows
from bn_cli.formats.source import Source

_ENTRIES_PER_BATCH = 2**15
_BYTES_PER_ENTRY, _BYTES_PER_TABLE = 40, 200  # while they are converted and checked
_LONGEST_SOUGHT = 2**12  # characters of a faulty text whose own line is looked for


class Table(NamedTuple):
    scope: Scope
    rows: int
    columns: int
    texts: Sequence[str]  # one for the whole table, or one for each row
    offset: int
    child_slowest: bool


class Entries:
    """`separators` may stand between numbers, beside blanks. With `normalise`, rows are weights."""

    def __init__(self, source: Source, variables: Sequence[Variable], normalise: bool, separators: str) -> None:
        self.normalise, self.separators = normalise, separators
        self.rescaled: set[int] = set()  # the children with a row that changed notably
        self._source, self._variables = source, variables
        self._waiting: list[Table] = []
        self._count = self._count_converted = 0
        self._blocks, self._children, self._counts = [np.empty(0)], list[int](), list[int]()  # of checked tables

    def allocate(self, name: str, count: int) -> None:
        self._count += count
        if self._count > MAX_TABLE_ENTRIES:
            raise InputError(f"the table of {name} takes the model past {MAX_TABLE_ENTRIES:,} entries")
        if count > _ENTRIES_PER_BATCH:
            self._source.spend(count * _BYTES_PER_ENTRY)

    def add(self, table: Table) -> None:
        self._waiting.append(table)
        if self._count - self._count_converted > _ENTRIES_PER_BATCH:
            self.convert()

    def convert(self) -> None:
        if self._waiting:
            entries = min(self._count - self._count_converted, _ENTRIES_PER_BATCH)  # `allocate` covers a larger table
            self._source.spend(entries * _BYTES_PER_ENTRY + len(self._waiting) * _BYTES_PER_TABLE)
            self.keep(self._waiting, self._parsed(self._waiting))
        self._waiting, self._count_converted = [], self._count

    def _parsed(self, tables: Sequence[Table]) -> Array:
        pieces = np.array([len(table.texts) for table in tables])
        counts = np.array([table.rows * table.columns for table in tables])
        try:
            texts = list(chain.from_iterable([table.texts for table in tables]))
            values = parse_rows(texts, (counts // pieces).repeat(pieces), self.separators)
        except BadRow as error:
            at, row = _place(error.row, pieces)
            raise self._error(tables[at], row if pieces[at] > 1 else None, str(error)) from None
        for table, (start, end) in zip(tables, pairwise(bounds(counts).tolist()), strict=True):
            if table.child_slowest:
                values[start:end] = values[start:end].reshape(table.columns, -1).T.ravel()
        return values

    def keep(self, tables: Sequence[Table], values: Array) -> None:
        """Checks these tables, whose `values` stand end to end with the child fastest."""
        children = np.array([table.scope[-1] for table in tables])
        rows, columns = np.array([table.rows for table in tables]), np.array([table.columns for table in tables])
        try:
            checked, rescaled = distributions(values, self.normalise, columns.repeat(rows))
        except BadRow as error:
            at, row = _place(error.row, rows)
            own = values[slice(*bounds(rows * columns)[at : at + 2])].reshape(rows[at], -1)
            cause = _wrong_order(own, tables[at].child_slowest) if len(tables[at].texts) == 1 else ""
            raise self._error(tables[at], None if cause else row, cause or str(error)) from None
        self.rescaled.update(children.repeat(rows)[rescaled].tolist())
        self._blocks.append(checked)
        self._children += children.tolist()
        self._counts += (rows * columns).tolist()

    def checked(self, child: int, rows: Array) -> Array:
        """The rows of a gate, which are not kept here. Raises BadRow."""
        checked, rescaled = distributions(rows, self.normalise)
        self.rescaled.update([child] if len(rescaled) else [])
        return checked

    def _error(self, table: Table, row: int | None, cause: str) -> InputError:
        """At the row's own text, if that can be found."""
        text = table.texts[(row or 0) * len(table.texts) // table.rows].strip() if table.texts else ""
        pattern = rf"(?<![\w.]){re.escape(text)}(?!,?\s*[\w.])"
        found = 0 < len(text) < _LONGEST_SOUGHT and re.compile(pattern).search(self._source.text, table.offset)
        sizes = [len(self._variables[parent].states) for parent in table.scope[:-1]]
        label = [] if row is None else [row // prod(sizes[at + 1 :]) % size for at, size in enumerate(sizes)]
        return self._source.error(found.start() if found else table.offset, f"{self.name(table.scope, label)} {cause}")

    def name(self, scope: Scope, label: Sequence[int]) -> str:
        """Of the row for these states of the parents, where a negative state is any; without them, of the table."""
        names = [self._variables[v].states[s] if s >= 0 else "*" for v, s in zip(scope, label, strict=False)]
        child = self._variables[scope[-1]].name
        return f"the row ({listing(names, 12)}) of {child}" if names else f"the table of {child}"

    def joined(self) -> tuple[list[int], Array, States]:
        """The children in order, their tables end to end, and where each starts."""
        order, counts = np.argsort(self._children), np.array(self._counts, dtype=np.intp)
        is_in_order = (np.diff(order) > 0).all()
        self._source.spend(counts.sum() * (8 if is_in_order else 24))
        values, self._blocks = np.concatenate(self._blocks), []
        values = values if is_in_order else values[ranges(bounds(counts)[order], counts[order])]
        return sorted(self._children), values, bounds(counts[order])


def _place(row: int, counts: States) -> tuple[int, int]:
    """Which of the tables with so many rows has this one, and which of its own it is."""
    at = int(np.searchsorted(starts := bounds(counts), row, "right")) - 1
    return at, row - int(starts[at])


def _wrong_order(table: Array, child_slowest: bool) -> str:
    """A cause, if the table is sound in the order that its format lacks. Normalising it would give a wrong model."""
    ours, other = ("slowest", "fastest") if child_slowest else ("fastest", "slowest")
    is_sound = columns_sum_to_one(table.T.reshape(table.shape).T if child_slowest else table, table.shape[1])
    return f"sums to one only with the child {other}, and this format has it {ours}" if is_sound else ""
