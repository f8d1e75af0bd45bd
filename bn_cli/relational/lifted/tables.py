"""Small tables of decimal log weights over the atoms of a few representative individuals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bn_cli.relational import logic
from bn_cli.relational.logic import Atom, Binding, Integers, Predicate
from bn_cli.relational.model import Rule
from bn_cli.relational.precise import NEGLIGIBLE, ZERO, Decimals, log_add_arrays

_MOST_ENTRIES = 2**14


class NotLiftable(Exception):
    """Counting cannot answer this question; the message says why."""


def no_value(predicate: Predicate) -> NotLiftable:
    """Whether that can really happen is for grounding to find out."""
    return NotLiftable(f"the hard formulae may leave {predicate.name} no value")


@dataclass(frozen=True, eq=False)
class LogTable:
    atoms: tuple[Atom, ...]
    values: Decimals

    @staticmethod
    def over(atoms: Sequence[Atom], values: object) -> "LogTable":
        """From anything that broadcasts to the atoms' shape. Atoms that make no difference keep their axes."""
        return LogTable(tuple(atoms), np.broadcast_to(np.asarray(values, dtype=object), logic.shape_of(atoms)))

    def at(self, states: Mapping[Atom, Integers]) -> Decimals:
        return np.asarray(self.values[tuple(states[atom] for atom in self.atoms)], dtype=object)

    def squeezed(self) -> "LogTable":
        """Without the atoms that make no difference."""
        atoms, values = list(self.atoms), self.values
        for axis in reversed(range(len(atoms))):
            first = np.asarray(np.take(values, [0], axis=axis))
            if all(one == other or abs(one - other) <= NEGLIGIBLE for one, other in np.broadcast(values, first)):
                del atoms[axis]
                values = first.squeeze(axis)
        return LogTable(tuple(atoms), values)


def states_of(atoms: Iterable[Atom], known: Mapping[Atom, int]) -> tuple[list[Atom], dict[Atom, Integers]]:
    """The atoms that are not known, and the states of all: one for each known atom, an axis for each other."""
    distinct = list(dict.fromkeys(atoms))
    unknown = [atom for atom in distinct if atom not in known]
    if logic.entries_of(unknown) > _MOST_ENTRIES or len(unknown) > 30:
        raise NotLiftable("too many atoms of an individual depend on each other")
    return unknown, {atom: np.asarray(known[atom]) for atom in distinct if atom in known} | logic.grid(unknown)


def instance_table(rule: Rule, binding: Binding, known: Mapping[Atom, int]) -> LogTable:
    if rule.quantified:
        raise NotLiftable(f"{rule} has a quantifier")
    atoms, states = states_of((atom.bound(binding) for atom in rule.atoms), known)
    return LogTable.over(atoms, rule.log_weights[rule.outcomes(binding, states)]).squeezed()


def joined(tables: Sequence[LogTable], last: Sequence[Atom] = ()) -> LogTable:
    """The product of the tables, with these atoms on its last axes."""
    others = (atom for table in tables for atom in table.atoms if atom not in last)
    atoms, states = states_of([*others, *last], {})
    return LogTable.over(atoms, sum((table.at(states) for table in tables), ZERO))


def log_totals(values: Decimals) -> Decimals:
    """Over the last axis."""
    return np.asarray(reduce(log_add_arrays, np.moveaxis(values, -1, 0)), dtype=object)


def summed_out(tables: Iterable[LogTable], atoms: Iterable[Atom]) -> list[LogTable]:
    """Bucket elimination, the smallest bucket first."""
    remaining = dict.fromkeys(tables)
    buckets: dict[Atom, list[LogTable]] = {atom: [] for atom in atoms}

    def file(table: LogTable) -> None:
        for atom in filter(buckets.__contains__, table.atoms):
            buckets[atom].append(table)

    def bucket(atom: Atom) -> list[LogTable]:
        return [table for table in buckets[atom] if table in remaining]

    for table in remaining:
        file(table)
    while buckets:
        atom = min(buckets, key=lambda atom: len({other for table in bucket(atom) for other in table.atoms}))
        product = joined(used := bucket(atom), last=[atom])
        del buckets[atom]
        for table in used:
            del remaining[table]
        file(message := LogTable(product.atoms[:-1], log_totals(product.values)).squeezed())
        remaining[message] = None
    return list(remaining)
