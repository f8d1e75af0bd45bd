"""Cells, and how often a table's entries occur, as polynomials in how many individuals are in each cell.

A cell is a joint state of some atoms of one individual. The cells of a block partition a group, and the blocks of one
group are about different atoms. A pinned individual, or a proposition, has blocks with one member.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import comb, prod
from typing import Any, TypeAlias

from bn_cli.relational.algebra.polynomial import Polynomial
from bn_cli.relational.lifted.groups import EvidencePartition, Group, Scope, scope_of
from bn_cli.relational.lifted.tables import AtomTable, NotLiftable
from bn_cli.relational.model.logic import Atom, Individual, Term

TOO_MANY_KINDS = "there are too many kinds of individual to count"

Holder: TypeAlias = Group | frozenset[Term] | Atom  # of atoms: a group, some pinned individuals, or a proposition

_MAX_WORK = 200_000  # monomials formed


@dataclass(frozen=True, eq=False)
class Block:
    group: Group
    cells: Mapping[str, Mapping[Atom, int]]  # by the symbols of their counts


class Census:
    """`homes` has the block of each atom."""

    def __init__(self, partition: EvidencePartition, homes: Mapping[Atom | Group, Block]) -> None:
        self._partition, self._homes = partition, homes
        self.links, self._kinds = cache(self._links), cache(self._find_kinds)
        self._work = 0

    def _links(self, table: AtomTable) -> dict[Holder, list[Atom]]:
        """The table's atoms, as those of first representatives, in lists that one block must hold together."""
        found: dict[Holder, list[Atom]] = {}
        for atom in dict.fromkeys(map(self._partition.canonical, table.atoms)):
            holder = self._partition.owner(atom) if scope_of(atom.arguments) else _pinned(atom)
            found.setdefault(holder, []).append(atom)
        return found

    def total(
        self,
        scope: Scope,
        table: AtomTable,
        weight: Callable[[Any], Polynomial],
        given: tuple[Individual, tuple[int, ...]] | None = None,
    ) -> Polynomial:
        """The sum of the entries' weights, over the ways to choose distinct individuals for the representatives.

        One of them may be `given`, with the states of the atoms that the table links for it.
        """
        partition, linked = self._partition, self.links(table)
        people = sorted(scope, key=lambda one: given is None or one != given[0])
        urns: list[Holder] = [*map(partition.group, people), *(one for one in linked if not isinstance(one, Group))]
        kinds = [self._kinds(urn, tuple(linked.get(urn, ()))) for urn in urns]
        if given:
            kinds[0] = {given[1]: Polynomial.of(1)}
        self._spend(prod(sum(len(count.terms) for count in one.values()) for one in kinds))
        places = {}
        for atom in table.atoms:
            at = people.index(holder[0]) if (holder := scope_of(atom.arguments)) else urns.index(_pinned(atom))
            places[atom] = at, linked[urns[at]].index(partition.canonical(atom))
        parts = []
        for picked in product(*kinds):
            if entry := weight(table.entry({atom: picked[at][place] for atom, (at, place) in places.items()})):
                draws = list(zip(urns, picked, strict=True))
                left = (one[picked[at]] - Polynomial.of(draws[:at].count(draws[at])) for at, one in enumerate(kinds))
                parts.append(Polynomial.product([entry, *left]))
        return Polynomial.sum(parts)

    def _find_kinds(self, urn: Holder, atoms: Sequence[Atom]) -> dict[tuple[int, ...], Polynomial]:
        """How many individuals have each joint state of some atoms of one block."""
        size = urn.size if isinstance(urn, Group) else Polynomial.of(1)
        kinds: dict[tuple[int, ...], list[str]] = {}
        for cell, states in self._homes[atoms[0]].cells.items() if atoms else [("", {})]:
            kinds.setdefault(tuple(states[atom] for atom in atoms), []).append(cell)
        return {key: _sum(cells) if len(kinds) > 1 else size for key, cells in kinds.items()}

    def expanded(self, polynomial: Polynomial, counts: Mapping[str, Polynomial]) -> Polynomial:
        for monomial in polynomial.terms:
            powers = Counter(filter(counts.__contains__, monomial)).items()
            self._spend(prod(comb(len(counts[symbol].terms) + power - 1, power) for symbol, power in powers))
        return polynomial.substituted(counts)

    def _spend(self, monomials: int) -> None:
        self._work += monomials
        if self._work > _MAX_WORK:
            raise NotLiftable(TOO_MANY_KINDS)


def _pinned(atom: Atom) -> Holder:
    return frozenset(atom.arguments) or atom


def _sum(symbols: Iterable[str]) -> Polynomial:
    return Polynomial.sum(map(Polynomial.of, symbols))
