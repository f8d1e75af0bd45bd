"""A most probable world, from the choices that gave the greatest term of a sum.

Those say which cell each individual is in, and which terms of which series were taken. The terms are handed out to the
individuals and pairs that have these series. Then each of them settles the atoms that it had summed out.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import chain, combinations, product
from operator import add, mul, sub
from typing import TypeAlias

from bn_cli.core.budget import Budget
from bn_cli.relational.algebra.scored import Note, Trace, notes
from bn_cli.relational.algebra.series import Exponents, swapped
from bn_cli.relational.lifted.energy import Choice, Energy
from bn_cli.relational.lifted.groups import Cohort, Group, Scope
from bn_cli.relational.lifted.matchings import Demand
from bn_cli.relational.lifted.tables import AtomTable, summed_out
from bn_cli.relational.model import logic
from bn_cli.relational.model.instance import Instance
from bn_cli.relational.model.logic import Atom, Term

_States: TypeAlias = tuple[tuple[Atom, int], ...]
_People: TypeAlias = tuple[Term, ...]  # in the place of a scope's representatives


class World:
    def __init__(self, energy: Energy, trace: Trace, instance: Instance, budget: Budget) -> None:
        self._energy, self._instance, self._budget = energy, instance, budget
        self._parfactors, self._partition = energy.parfactors, energy.parfactors.partition
        self._width, self._origin = energy.parfactors.counters.width, energy.weights.one.origin
        self._groups = [self._partition.world, *self._partition.groups]
        self._members = {cohort: self._listed(group, cohort) for group in self._groups for cohort in group.cohorts}
        self._own: dict[_People, _States] = dict.fromkeys(chain(*self._members.values()), ())
        self._own[()] = tuple(self._parfactors.known.items())
        self._terms: dict[tuple[_People, str], list[Exponents]] = {}  # that someone, or the world, has to hand out
        self._matched: dict[_People, Exponents] = {}
        self._draws, self._best = cache(self._find_draws), cache(self._find_best)
        self._follow(trace)

    def _listed(self, group: Group, cohort: Cohort) -> list[_People]:
        if not group.scope:
            return [()]
        predicates = (one for one in self._instance.model.predicates.values() if self._instance.volume(one))
        is_in_blocks = any(block.group is group for block in self._energy.blocks)
        if not (is_in_blocks or any(group.scope[0].population in one.populations for one in predicates)):
            return []  # a population without atoms may be huge
        everyone = logic.members(group.scope[0].population, self._instance.sizes)
        return [(one,) for one in cohort.members or (one for one in everyone if one not in self._instance.singled_out)]

    def _follow(self, trace: Trace) -> None:
        blocks = self._energy.blocks
        waiting = {(cohort, block): iter(self._members[cohort]) for block in blocks for cohort in block.group.cohorts}
        cells = {cell: (block, tuple(states.items())) for block in blocks for cell, states in block.cells.items()}
        demands: dict[Demand | None, list[_People]] = {}
        turns: list[Note] = []
        for note in notes(trace):
            if isinstance(choice := note.choice, Choice):
                block, states = cells[choice.cell]
                self._own[who := next(waiting[choice.cohort, block])] += states
                demands.setdefault(choice.demand, []).append(who)
                self._keep(who, notes(note.within))
            elif isinstance(choice, Demand):
                turns.append(note)
            else:
                self._keep((), [note])
        for turn in turns:
            first = demands[turn.choice].pop()
            partners = [(demands[one.choice[0]].pop(), one) for one in notes(turn.within)]
            for partner, ((demand, gains), exponents, _) in partners:
                exponents = gains + exponents[2 * self._width :]
                self._matched[first + partner] = exponents
                self._matched[partner + first] = swapped(exponents, self._width)
                left = tuple(map(sub, demand.counts, gains[self._width :]))
                demands.setdefault(self._energy.residuals.demand(demand.kind, left), []).append(partner)

    def _keep(self, who: _People, terms: Iterable[Note]) -> None:
        for symbol, exponents, _ in terms:
            self._terms.setdefault((who, symbol), []).append(exponents)

    def states(self) -> Iterator[tuple[Atom, int]]:
        """The state of every atom, even of those that the normal form added."""
        kinds: dict[_People, int] = {}
        self._kinds: list[_States] = []
        numbers: dict[_States, int] = {}

        def kind(states: _States) -> int:
            if states not in numbers:
                numbers[states] = len(self._kinds)
                self._kinds.append(states)
            return numbers[states]

        for group in self._groups:
            for cohort in group.cohorts:
                for who in self._members[cohort]:
                    self._budget.poll("Explaining")
                    own = self._own[who] + self._settled(group.scope, cohort, who, (kind(self._own[who]),))
                    self._own[who], kinds[who] = own, kind(own)
                    binding: dict[Term, Term] = dict(zip(group.scope, who, strict=True))
                    yield from ((atom.bound(binding), state) for atom, state in own)
        for scope in (scope for scope in self._parfactors.atoms if len(scope) > 1):
            ranks = Counter(map(self._partition.group, scope)).items()
            members = ((chain(*map(self._members.__getitem__, group.cohorts)), rank) for group, rank in ranks)
            for sets in product(*(combinations(everyone, rank) for everyone, rank in members)):
                self._budget.poll("Explaining")
                each = [*chain(*sets)]
                binding = dict(zip(scope, people := tuple(chain(*each)), strict=True))
                own = self._settled(scope, None, people, tuple(map(kinds.__getitem__, each)))
                yield from ((atom.bound(binding), state) for atom, state in own)

    def _settled(self, scope: Scope, cohort: Cohort | None, people: _People, kinds: tuple[int, ...]) -> _States:
        exponents = self._matched.get(people, self._origin)
        for at, symbol in self._draws(scope, cohort, kinds):
            if terms := self._terms.get((() if at is None else people[at : at + 1], symbol)):
                exponents = tuple(map(add, exponents, swapped(terms.pop(), self._width) if at else terms.pop()))
        return self._best(scope, cohort, kinds, exponents)

    def _known(self, scope: Scope, kinds: Sequence[int]) -> Mapping[Atom, int]:
        known = dict(self._own[()])
        for one, kind in zip(scope, kinds, strict=False):
            binding: dict[Term, Term] = {self._partition.group(one).scope[0]: one}
            known |= {atom.bound(binding): state for atom, state in self._kinds[kind]}
        return known

    def _find_draws(self, scope: Scope, cohort: Cohort | None, kinds: Sequence[int]) -> list[tuple[int | None, str]]:
        """The symbols of these individuals' series, each with the place of its terms' owner: None for the world."""
        weights, known, draws = self._energy.weights, self._known(scope, kinds), []
        for table in self._energy.summed[cohort or scope]:
            common, sides, _ = self._parfactors.counters.factors(table.entry(known))
            for at, series in ((None, common), *enumerate(sides)):
                draws += [(at, symbol) for symbol in weights.of(series).symbols if symbol in weights.series]
        return draws

    def _find_best(self, scope: Scope, cohort: Cohort | None, kinds: Sequence[int], exponents: Exponents) -> _States:
        parfactors, known, one = self._parfactors, self._known(scope, kinds), self._energy.weights.one
        tables = parfactors.own_tables(scope, cohort) if cohort else parfactors.tables.get(scope, [])
        hidden = [atom for atom in parfactors.atoms.get(scope, ()) if atom not in known]
        noted = [
            AtomTable((atom,), tuple([one * one.terms[self._origin].noting((atom, at)) for at in range(states)]))
            for atom, states in zip(hidden, logic.shape_of(hidden), strict=True)
        ]
        left = summed_out([*(table.given(known) for table in tables), *noted], hidden, one)
        best = reduce(mul, (table.entries[0] for table in left), one).terms[exponents]
        return tuple(note.choice for note in notes(best.trace))
