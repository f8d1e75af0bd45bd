"""The weight of a world, from how many individuals are in each cell.

The atoms of a relation occur only in instances about just those individuals, so each such set sums them out (Beame,
Van den Broeck, Gribkoff and Suciu, "Symmetric weighted first-order model counting", 2015). Then each individual sums
out the atoms that no other can see. What is left are the cells.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from operator import add, and_, le, sub
from typing import NamedTuple

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.relational.algebra.components import connected
from bn_cli.relational.algebra.polynomial import Polynomial
from bn_cli.relational.algebra.precise import ONE
from bn_cli.relational.algebra.series import Exponents, Series
from bn_cli.relational.lifted.cells import TOO_MANY_KINDS, Block, Census
from bn_cli.relational.lifted.groups import Cohort, Group, Scope, scope_of
from bn_cli.relational.lifted.matchings import Demand, Residuals
from bn_cli.relational.lifted.parfactors import Parfactor, Parfactors
from bn_cli.relational.lifted.tables import AtomTable, NotLiftable, states_of, summed_out
from bn_cli.relational.lifted.weights import Coefficient
from bn_cli.relational.model import logic
from bn_cli.relational.model.logic import Atom

_MAX_CELLS = 200  # in a block


class DependsOn(Exception):
    """The residuals depend on this atom of the world, so each of its states needs an energy of its own."""

    def __init__(self, atom: Atom) -> None:
        self.atom = atom


@dataclass(frozen=True)
class Choice:
    """What a member of a cohort can be: in a cell, and with what it leaves for matchings to add to its counts."""

    cohort: Cohort
    cell: str
    demand: Demand | None = None


class _Summed(NamedTuple):
    scope: Scope
    table: AtomTable  # of series


class Energy:
    """`product` is in the counts of the cells, as are the `counts`. Each individual adds the product of its choice."""

    def __init__(self, parfactors: Parfactors, counts: Sequence[Polynomial], budget: Budget) -> None:
        self.budget = budget
        self.parfactors, self._partition, self._counters = parfactors, parfactors.partition, parfactors.counters
        self._weights, self._factors = parfactors.weights, cache(parfactors.counters.factors)
        self._side = cache(self._find_side)
        self.summed: dict[Scope | Cohort, list[AtomTable]] = {}  # what is left of the tables of each
        self._common: list[_Summed] = []
        self._private: dict[Cohort, list[AtomTable]] = {}  # the tables that the other cohorts of its group lack
        self._sum_out()
        self.blocks: list[Block] = []
        self._homes: dict[Atom | Group, Block] = {}  # a group stands for the block that its counts depend on
        self._census = census = Census(self._partition, self._homes)
        self._possible: dict[tuple[Cohort, Block], list[str]] = {}
        for linked in connected(self._links()):
            self._add_block(linked)
        self.residuals = Residuals(self._residuals(), self._counters.width)
        self.choices: dict[Block, dict[Choice, Polynomial]] = {one: dict(self._choices(one)) for one in self.blocks}

        def total(some: Iterable[Parfactor]) -> Polynomial:
            return Polynomial.sum(census.total(scope, table, lambda entry: entry) for scope, table in some)

        meanings = {f"count {at}": total(some) for at, some in enumerate(parfactors.counts.values())}
        parts = [census.expanded(total(parfactors.products), meanings)]
        parts += [self._per_set(scope, census.total(scope, table, self._of_common)) for scope, table in self._common]
        for cohort, tables in self._private.items():
            apart = (table for table in tables if self._home(table, cohort) is None)
            parts += [census.total((), table, self._of_common) * cohort.size for table in apart]
        self.product = Polynomial.sum(parts)
        self.counts = [count.substituted(meanings) for count in counts]
        self.weights = self._weights.substituted(meanings)

    def _sum_out(self) -> None:
        parfactors, one = self.parfactors, self._weights.one
        for scope in dict.fromkeys([*parfactors.atoms, *parfactors.tables]):
            if len(scope) > 1:
                self.summed[scope] = summed_out(parfactors.tables.get(scope, ()), parfactors.atoms.get(scope, ()), one)
                self._common += [_Summed(scope, table) for table in self.summed[scope]]
        for group in (*self._partition.groups, self._partition.world):  # the others see atoms of the world
            tables = (*self._seeing(), *(table for own in self._private.values() for table in own))
            seen = {self._partition.canonical(atom) for atom in {atom for table in tables for atom in table.atoms}}
            hidden = [
                atom
                for atom in parfactors.atoms.get(group.scope, ())
                if atom not in seen and atom not in parfactors.known
            ]
            for cohort in group.cohorts:
                self.summed[cohort] = summed_out(parfactors.own_tables(group.scope, cohort), hidden, one)
            common = reduce(and_, (Counter(self.summed[cohort]) for cohort in group.cohorts))
            self._common += [_Summed(group.scope, table) for table in common.elements()]
            self._private |= {cohort: [*(Counter(self.summed[cohort]) - common).elements()] for cohort in group.cohorts}

    def _seeing(self) -> Iterator[AtomTable]:
        """The tables whose atoms an individual cannot sum out by itself."""
        counted = (one for some in self.parfactors.counts.values() for one in some)
        return (table for _, table in (*self.parfactors.products, *counted, *self._common))

    def _links(self) -> Iterator[Sequence[Atom | Group]]:
        """Lists of what one block must hold together. A group stands for its members' tracked counts."""
        partition = self._partition
        counting = [group for group in partition.groups if any(self._counters.wanted(group.scope))]
        yield from ([group] for group in counting)
        for table in self._seeing():
            yield from self._census.links(table).values()
        private = (
            _Summed(one.scope, table) for one in partition.groups for c in one.cohorts for table in self._private[c]
        )
        for scope, table in (*self._common, *private):
            linked = self._census.links(table)
            yield from linked.values()
            if self._counters.is_local(table):
                yield from (
                    [group, *linked.get(group, ())] for group in map(partition.group, scope) if group in counting
                )

    def _add_block(self, linked: Sequence[Atom | Group]) -> None:
        atoms, states = states_of((one for one in linked if isinstance(one, Atom)), {})
        group = linked[0] if isinstance(linked[0], Group) else self._partition.owner(linked[0])
        possible = {cohort: np.ones(logic.shape_of(atoms), dtype=bool) for cohort in group.cohorts}
        for cohort, allowed in possible.items():
            for table in self.summed[cohort]:
                if table.atoms and {*table.atoms} <= {*atoms}:
                    allowed &= table.at(states).astype(bool)
        found = [tuple(cell) for cell in np.argwhere(reduce(np.logical_or, possible.values())).tolist()]
        if len(found) > _MAX_CELLS:
            raise NotLiftable(TOO_MANY_KINDS)
        cells = {f"cell {len(self.blocks)}.{at}": cell for at, cell in enumerate(found)}
        block = Block(group, {name: dict(zip(atoms, cell, strict=True)) for name, cell in cells.items()})
        self.blocks.append(block)
        self._homes |= dict.fromkeys(linked, block)
        for cohort, allowed in possible.items():
            self._possible[cohort, block] = [name for name, cell in cells.items() if allowed[cell]]

    def _home(self, table: AtomTable, cohort: Cohort) -> Block | None:
        """The block whose choices take in a private table, unless it is the same for all cells."""
        if self._counters.is_local(table):
            return next(self._homes[group] for group in self._partition.groups if cohort in group.cohorts)
        return next((self._homes[atom] for atom in table.atoms if scope_of(atom.arguments)), None)

    def _per_set(self, scope: Scope, total: Polynomial) -> Polynomial:
        """Each set of individuals counts once, in whichever order they stand for the representatives."""
        return total * Polynomial.of(ONE / len(self._partition.permutations(scope)))

    def _of_common(self, entry: Series) -> Polynomial:
        return self._weights.of(self._factors(entry).common)

    def _sides(self, summed: Iterable[_Summed], group: Group, states: Mapping[Atom, int]) -> Polynomial:
        """The product of all that adds to the counts of one individual alone, who is in this cell."""
        return Polynomial.sum(
            self._side(one, at, tuple([states[atom] for atom in self._census.links(one.table).get(group, ())]))
            for one in summed
            for at, representative in enumerate(one.scope)
            if self._partition.group(representative) is group
        )

    def _find_side(self, summed: _Summed, at: int, kind: tuple[int, ...]) -> Polynomial:
        def side(entry: Series) -> Polynomial:
            return self._weights.of(self._factors(entry).sides[at])

        return self._per_set(summed.scope, self._census.total(*summed, side, (summed.scope[at], kind)))

    def _residuals(self) -> dict[tuple[str, str], Series]:
        residuals: dict[tuple[str, str], Series] = {}
        for scope, table in self._common:
            if not all(self._factors(entry).residual.is_one for entry in table.entries):
                if worldly := [atom for atom in table.atoms if not scope_of(atom.arguments)]:
                    raise DependsOn(worldly[0])
                first, second = (self._homes[self._partition.group(one)].cells for one in scope)
                for pair in product(first, second):
                    self.budget.poll("Planning")
                    states = {scope[:1]: first[pair[0]], scope[1:]: second[pair[1]]}
                    own = {
                        atom: states[scope_of(atom.arguments)][self._partition.canonical(atom)] for atom in table.atoms
                    }
                    residuals[pair] = residuals.get(pair, self._weights.one) * self._factors(table.entry(own)).residual
        return {pair: residual for pair, residual in residuals.items() if not residual.is_one}

    def _choices(self, block: Block) -> Iterator[tuple[Choice, Polynomial]]:
        group, weights, is_local = block.group, self._weights, self._counters.is_local
        counts = self._homes.get(group) is block
        local = [one for one in self._common if counts and is_local(one.table)]
        sides = {cell: self._sides(local, group, states) for cell, states in block.cells.items()}
        for cohort in group.cohorts:
            tables = [table for table in self._private[cohort] if self._home(table, cohort) is block]
            for cell in self._possible[cohort, block]:
                self.budget.poll("Planning")
                own = [table.given(block.cells[cell]) for table in tables]
                weight = Polynomial.sum(self._census.total((), table, self._of_common) for table in own)
                side = sides[cell] + self._sides([_Summed(group.scope, one) for one in own if is_local(one)], group, {})
                for demand, reached in self._demands(cell, side, self._counters.wanted(group.scope) if counts else ()):
                    choice = Choice(cohort, cell, demand)
                    if weights.maximises or (series := weights.value(side)) is None:
                        yield choice, weight + weights.of(Coefficient((side,), reached, weights.maximises and choice))
                    elif series := series.coefficient(0, reached):
                        yield choice, weight + weights.of(series)

    def _demands(self, cell: str, side: Polynomial, wanted: Exponents) -> Iterator[tuple[Demand | None, Exponents]]:
        """What an individual may leave to matchings, with the counts that it then reaches by itself."""
        varying = {monomial[0] for monomial in side.terms if len(monomial) > 1}
        start = self._weights.value(side.where(lambda monomial: monomial[0] not in varying))
        assert start is not None
        steps = {key[: len(wanted)] for symbol in varying for key in self._weights.series[symbol].terms}
        found, more = set[Exponents](), {key[: len(wanted)] for key in start.terms}
        while more := {one for one in more if all(map(le, one, wanted))} - found:
            found |= more
            more = {tuple(map(add, one, step)) for one, step in product(more, steps)}
        for reached in sorted(found):
            missing = tuple(map(sub, wanted, reached))
            if (demand := self.residuals.demand(cell, missing)) or not any(missing):
                yield demand, reached
