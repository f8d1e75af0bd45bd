"""When rows of numbers count as distributions, and tables as a Bayesian network."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

from bn_cli.core.columns import Tables, bounds
from bn_cli.core.network import Array, States
from bn_cli.formats.numbers import BadRow

WORTH_A_NOTE = 1e-3
_ROUNDING = 0.02 + 1e-12  # a row this close to one was rounded
_NEGATIVE_ROUNDING = -1e-6  # programs that hold single floats write one less the rest of a row as about -1e-7


def distributions(rows: Array, normalise: bool, lengths: States | None = None) -> tuple[Array, States]:
    """The rows divided by their sums, and which of them that changed notably. With `normalise`, any sum will do.

    They are those of a matrix, or else have these `lengths` and stand end to end.
    """
    values, lengths = rows.ravel(), np.full(len(rows), rows.shape[1]) if lengths is None else lengths
    if values.min(initial=0) < 0:
        lowest, highest = (extreme.reduceat(values, bounds(lengths)[:-1]) for extreme in (np.minimum, np.maximum))
        if (refused := lowest < _NEGATIVE_ROUNDING * np.clip(highest, 0, 1)).any():
            raise BadRow(row := int(refused.argmax()), f"has the negative entry {lowest[row]:g}")
        values = np.maximum(values, 0)
    errors = abs((totals := _sums(values, lengths)) - 1)
    if len(rescaled := np.flatnonzero(errors > WORTH_A_NOTE)):
        if (refused := np.isinf(errors) if normalise else errors > _ROUNDING).any():
            advice = "" if normalise else "; `normalise` divides each row by its sum"
            raise BadRow(row := int(refused.argmax()), f"sums to {totals[row]:.6g}, not 1{advice}")
        values, totals = np.where(totals.repeat(lengths), values, 1), np.where(totals, totals, lengths)
    return (values / totals.repeat(lengths)).reshape(rows.shape), rescaled


def _sums(values: Array, lengths: States) -> Array:
    return np.bincount(np.arange(len(lengths)).repeat(lengths), values).astype(float, copy=False)


def row_lengths(tables: Tables) -> States:
    """Of all their rows. A table without variables is a row of one."""
    last_sizes = np.append(1, np.array(tables.sizes, dtype=np.intp)[tables.members])[tables.starts[1:]]
    columns = np.where(np.diff(tables.starts), last_sizes, 1)
    return columns.repeat(np.diff(tables.offsets) // columns)


def rows_sum_to_one(tables: Tables, tolerance: float) -> bool:
    return bool(abs(_sums(tables.values, row_lengths(tables)) - 1).max(initial=0) <= tolerance)


def columns_sum_to_one(values: Array, states: int) -> bool:
    """Whether these entries are distributions over so many states, if the child is slowest."""
    with np.errstate(over="ignore"):
        return bool(values.min() >= 0 and abs(values.reshape(states, -1).sum(axis=0) - 1).max() <= WORTH_A_NOTE)


def why_not_bayesian(tables: Tables, children: Sequence[int], tolerance: float) -> str | None:
    """None if they are one conditional distribution for each of the sorted `children`, without a cycle."""
    if not (np.diff(tables.starts).all() and np.array_equal(np.sort(tables.members[tables.starts[1:] - 1]), children)):
        return "not every variable has exactly one table"
    if not rows_sum_to_one(tables, tolerance):
        return "a table has rows that do not sum to one"
    return "its tables form a cycle" if cycle_among(tables.members, tables.starts) else None


def cycle_among(members: States, starts: States) -> list[int]:
    """The variables of some cycle, if these families have one. They stand end to end, each with its child last."""
    if (members <= np.repeat(members[starts[1:] - 1], np.diff(starts))).all():
        return []
    listed = members.tolist()
    try:
        TopologicalSorter({listed[end - 1]: listed[at : end - 1] for at, end in pairwise(starts.tolist())}).prepare()
    except CycleError as error:
        return list(error.args[1][1:])
    return []
