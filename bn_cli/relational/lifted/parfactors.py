"""A model as tables over representatives, each of which counts once for every set of individuals (Poole, 2003)."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from math import prod
from typing import NamedTuple

import numpy as np

from bn_cli.relational.algebra.exact import ONE, ZERO, Exact
from bn_cli.relational.algebra.polynomial import Polynomial
from bn_cli.relational.algebra.precise import as_written
from bn_cli.relational.lifted.counters import Counters
from bn_cli.relational.lifted.groups import Cohort, EvidencePartition, Scope, scope_of
from bn_cli.relational.lifted.tables import AtomTable, NotLiftable, states_of
from bn_cli.relational.lifted.weights import Margin
from bn_cli.relational.model import logic
from bn_cli.relational.model.counts import Count, Counts
from bn_cli.relational.model.instance import Finding
from bn_cli.relational.model.logic import Atom, Binding
from bn_cli.relational.model.model import Rule, SharedTable, is_hard
from bn_cli.relational.model.normal_form import Defined


class Parfactor(NamedTuple):
    """A table of polynomials, which counts once for each way to choose distinct individuals for the scope."""

    scope: Scope
    table: AtomTable


class Parfactors:
    """The atoms are those to sum over, each standing for all that are like it. `known` has atoms of the world."""

    def __init__(
        self, partition: EvidencePartition, atoms: Iterable[Atom], counters: Counters, known: Mapping[Atom, int]
    ) -> None:
        self.partition, self.counters, self.weights, self.known = partition, counters, counters.weights, known
        self.atoms: dict[Scope, list[Atom]] = {}
        self.tables: dict[Scope, list[AtomTable]] = {}  # of series, from which the scope's atoms may be summed out
        self.products: list[Parfactor] = []
        self.counts: dict[Count, list[Parfactor]] = {}
        for atom in (*atoms, *(Atom(_defined(one).skolem, one.arguments) for one in counters.atoms)):
            scope = scope_of(atom.arguments)
            self.atoms.setdefault(scope, []).extend(map(atom.bound, partition.permutations(scope)))
            if isinstance(atom.predicate, Defined):
                self._define(atom, atom.predicate)
        for atom, value in partition.related:
            self.add(scope_of(atom.arguments), self._finding((atom, value)), "the evidence")

    def add(self, scope: Scope, table: AtomTable, origin: object) -> None:
        table = table.given(self.known).squeezed()
        if any(1 < len(scope_of(atom.arguments)) < len(scope) for atom in table.atoms):
            raise NotLiftable(f"{origin} has a relation and more than two logical variables")
        self.tables.setdefault(scope, []).append(table)

    def of_series(self, table: AtomTable) -> AtomTable:
        return AtomTable(table.atoms, tuple(map(self.weights.constant, table.entries)))

    def own_tables(self, scope: Scope, cohort: Cohort) -> list[AtomTable]:
        return [*self.tables.get(scope, ()), *(self._finding(one).given(self.known) for one in cohort.findings)]

    def _finding(self, finding: Finding) -> AtomTable:
        atom, value = finding
        if isinstance(value, tuple):
            return self.of_series(AtomTable((atom,), tuple([Exact.of(_fraction(weight)) for weight in value])))
        return self.of_series(
            AtomTable((atom,), tuple([ONE if at == value else ZERO for at in range(len(atom.predicate.states))]))
        )

    def count(self, count: Count) -> Polynomial:
        """What to write for a count, until the cells are known."""
        if count not in self.counts:
            self.counts[count] = []
            for binding in self.partition.assignments(count.variables):
                formula = logic.rewrite(count.formula, binding)
                atoms, states = states_of(logic.atoms_of(formula), self.known)
                truths = np.array([Polynomial(), Polynomial.of(1)])[logic.holds(formula, states).astype(int)]
                self.counts[count].append(Parfactor(scope_of(binding.values()), AtomTable.over(atoms, truths)))
        return Polynomial.of(f"count {list(self.counts).index(count)}")

    def exp(self, log_weight: Polynomial, counts: Mapping[str, Count]) -> Polynomial:
        """The product for a log weight in which symbols stand for these counts."""
        return self.weights.exp(log_weight.substituted({name: self.count(one) for name, one in counts.items()}))

    def _define(self, atom: Atom, defined: Defined) -> None:
        if atom in self.counters.atoms:
            for scope, table in self.counters.tables(atom, self.partition):
                self.add(scope, table, defined.origin)
            return
        count, starts = self.count(defined.count_for(atom)), (0, *defined.thresholds)
        margins = [[count - Polynomial.of(start)] for start in starts]
        for own, threshold in zip(margins, defined.thresholds, strict=False):
            own.append(Polynomial.of(threshold - 1) - count)
        entries = [Polynomial.sum(self.weights.of(Margin((one,))) for one in own) for own in margins]
        self.products.append(Parfactor((), AtomTable((atom,), tuple(entries)).given(self.known)))

    def add_undirected(self, rule: Rule, counts: Counts, sizes: Mapping[str, int]) -> None:
        """The sizes are those of the populations that repeat a rule with a relation."""
        if rule.has_relation:
            copies = prod(sizes[population] for population in rule.repeats)
            for scope, binding in self.partition.instances(rule.used, {}):
                self.add(scope, self.of_series(instance_table(rule, binding, self.known, copies)), rule)
        elif len(rule.used) > 1 and not is_hard(rule):
            # As a product of counts, r(x) & s(y) needs no count of the individuals who have both.
            log_weight = counts.log_weight(rule, rule.variables, {}, {})
            self.products.append(Parfactor((), AtomTable((), (self.exp(log_weight, counts.used_in([log_weight])),))))
        else:
            times = Polynomial.product(map(Polynomial.of, rule.repeats))
            for binding in self.partition.assignments(rule.used):
                scope, table = scope_of(binding.values()), self.of_series(instance_table(rule, binding, self.known))
                if len(scope) > 1 or rule.repeats:
                    products = tuple([self.weights.of(entry) * times for entry in table.entries])
                    self.products.append(Parfactor(scope, AtomTable(table.atoms, products).squeezed()))
                else:
                    self.add(scope, table, rule)


def instance_table(rule: Rule, binding: Binding, known: Mapping[Atom, int], copies: int = 1) -> AtomTable:
    """The exact weights of so many copies of an instance."""
    weights: Sequence[Exact]
    if isinstance(rule, SharedTable):
        rows = [[_fraction(entry) for entry in row] for row in rule.rows]
        weights = [Exact.of(entry / sum(row)) for row in rows for entry in row]
    elif rule.weight is None:
        weights = [ZERO if copies else ONE, ONE]
    else:
        weights = [ONE, Exact.exp(_fraction(rule.weight) * copies / (rule.divisor or 1))]
    atoms, states = states_of((atom.bound(binding) for atom in rule.atoms), known)
    return AtomTable.over(atoms, np.array(weights)[rule.outcomes(binding, states)])


def _fraction(number: float) -> Fraction:
    return Fraction(as_written(number))


def _defined(atom: Atom) -> Defined:
    assert isinstance(atom.predicate, Defined)
    return atom.predicate
