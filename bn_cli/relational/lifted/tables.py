"""Small tables over the atoms of a few representative individuals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bn_cli.relational.model import logic
from bn_cli.relational.model.logic import Atom, Integers, Predicate

_MAX_ENTRIES = 2**14  # of one table
_MAX_SUMMED = 2**15  # entries, over one elimination
_ENTANGLED = "too many atoms depend on each other"


class NotLiftable(Exception):
    """Counting cannot answer this question; the message says why."""


class NeedsFlint(NotLiftable):
    def __init__(self) -> None:
        super().__init__("counting this needs the package python-flint, which is not installed")


def no_value(predicate: Predicate) -> NotLiftable:
    """The refusal for an atom that may have no value. Grounding finds out whether that can really happen."""
    return NotLiftable(f"the hard formulae may leave {predicate.name} no value")


@dataclass(frozen=True)
class AtomTable:
    atoms: tuple[Atom, ...]
    entries: tuple[Any, ...]  # the last atom changes fastest

    @staticmethod
    def over(atoms: Sequence[Atom], values: object) -> "AtomTable":
        """A table from anything that broadcasts to the atoms' shape."""
        spread = np.empty(logic.shape_of(atoms), dtype=object)
        spread[...] = values
        return AtomTable(tuple(atoms), tuple(spread.flat))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.atoms, self.entries))

    @cached_property
    def values(self) -> NDArray[Any]:
        return np.array(self.entries, dtype=object).reshape(logic.shape_of(self.atoms))

    def at(self, states: Mapping[Atom, Integers]) -> NDArray[Any]:
        return np.asarray(self.values[tuple(states[atom] for atom in self.atoms)], dtype=object)

    def entry(self, states: Mapping[Atom, int]) -> Any:
        position = 0
        for atom in self.atoms:
            position = position * len(atom.predicate.states) + states[atom]
        return self.entries[position]

    def given(self, known: Mapping[Atom, int]) -> "AtomTable":
        if known.keys().isdisjoint(self.atoms):
            return self
        values = self.values[(*(known.get(atom, slice(None)) for atom in self.atoms), ...)]
        return AtomTable(tuple([atom for atom in self.atoms if atom not in known]), tuple(values.flat))

    def squeezed(self) -> "AtomTable":
        """The table without the atoms that make no difference."""
        values = self.values
        idle = (atom for axis, atom in enumerate(self.atoms) if (values == values.take([0], axis=axis)).all())
        return self.given(dict.fromkeys(idle, 0))


def states_of(atoms: Iterable[Atom], known: Mapping[Atom, int]) -> tuple[list[Atom], dict[Atom, Integers]]:
    """The atoms that are not known, and the states of all: one for each known atom, an axis for each other."""
    distinct = list(dict.fromkeys(atoms))
    unknown = [atom for atom in distinct if atom not in known]
    if logic.entries_of(unknown) > _MAX_ENTRIES or len(unknown) > 30:
        raise NotLiftable(_ENTANGLED)
    return unknown, {atom: np.asarray(known[atom]) for atom in distinct if atom in known} | logic.grid(unknown)


def joined(tables: Sequence[AtomTable], last: Atom, one: object) -> AtomTable:
    """The product of the tables, with this atom on its last axis."""
    atoms, states = states_of([*(atom for table in tables for atom in table.atoms if atom != last), last], {})
    return AtomTable.over(atoms, reduce(np.multiply, [table.at(states) for table in tables]) if tables else one)


def summed_out(tables: Iterable[AtomTable], atoms: Iterable[Atom], one: object) -> list[AtomTable]:
    """Bucket elimination, the smallest bucket first. Whatever the order, each connected part leaves the same table."""
    remaining = dict(enumerate(tables))
    buckets: dict[Atom, set[int]] = {atom: set() for atom in atoms}
    for key, table in remaining.items():
        for atom in filter(buckets.__contains__, table.atoms):
            buckets[atom].add(key)

    def width(atom: Atom) -> int:
        return len({other for key in buckets[atom] for other in remaining[key].atoms})

    widths, allowance = {atom: width(atom) for atom in buckets}, _MAX_SUMMED
    while buckets:
        atom = min(widths, key=widths.__getitem__)
        used, key = buckets.pop(atom), -len(buckets) - 1
        product = joined([remaining.pop(each) for each in sorted(used)], atom, one)
        if (allowance := allowance - len(product.entries)) < 0:
            raise NotLiftable(_ENTANGLED)
        remaining[key] = AtomTable.over(product.atoms[:-1], product.values.sum(axis=-1))
        del widths[atom]
        for other in filter(buckets.__contains__, product.atoms):
            buckets[other] = buckets[other] - used | {key}
            widths[other] = width(other)
    return [table if key >= 0 else table.squeezed() for key, table in remaining.items()]
