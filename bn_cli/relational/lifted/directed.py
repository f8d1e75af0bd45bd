"""Relational logistic regression: the evidence and its ancestors, each given its parents.

Kazemi, Buchman, Kersting, Natarajan and Poole, "Relational logistic regression" (2014).
"""

from collections.abc import Iterable, Iterator

import numpy as np

from bn_cli.relational.algebra.exact import ONE
from bn_cli.relational.algebra.polynomial import Polynomial
from bn_cli.relational.lifted.groups import EvidencePartition, scope_of
from bn_cli.relational.lifted.parfactors import Parfactor, Parfactors, instance_table
from bn_cli.relational.lifted.tables import AtomTable, NotLiftable, joined, no_value, states_of
from bn_cli.relational.lifted.weights import Softmax
from bn_cli.relational.model import logic
from bn_cli.relational.model.counts import logits
from bn_cli.relational.model.logic import Atom, LogicalVariable, Predicate
from bn_cli.relational.model.model import RelationalModel
from bn_cli.relational.model.normal_form import Defined
from bn_cli.relational.model.ownership import rules_of

_MAX_ROWS = 256  # joint states of a child that counts, and of the parents that it does not count


class Inseparable(NotLiftable):
    """An atom counts its individual's relations to others. Pinning that individual would make them the others' own."""

    def __init__(self, predicate: Predicate) -> None:
        super().__init__(f"a count behind {predicate.name} is not over independent individuals")
        self.predicate = predicate


def with_ancestors(model: RelationalModel, partition: EvidencePartition, atoms: Iterable[Atom]) -> list[Atom]:
    found: dict[Atom, None] = {}
    pending = list(dict.fromkeys(atoms))
    while pending:
        if (atom := partition.canonical(pending.pop())) not in found:
            found[atom] = None
            for parent in _parents(model, atom):
                free = [term for term in dict.fromkeys(parent.arguments) if isinstance(term, LogicalVariable)]
                parent = partition.canonical(parent)
                pending += map(parent.bound, partition.assignments(free, scope_of(parent.arguments)))
    return list(found)


def _parents(model: RelationalModel, atom: Atom) -> Iterator[Atom]:
    """Also those that cancel out: it is still an error if the hard formulae leave them no value."""
    if isinstance(atom.predicate, Defined):
        yield from logic.atoms_of(atom.predicate.count_for(atom).formula)
    else:
        for (rule, child, _), binding in rules_of(model, atom):
            yield from (one.bound(binding) for one in (*rule.written, *rule.atoms) if one != child)


def add_distribution(parfactors: Parfactors, model: RelationalModel, atom: Atom) -> None:
    scope, rules = scope_of(atom.arguments), rules_of(model, atom)
    known = {one: state for one, state in parfactors.known.items() if one != atom}
    tables = [instance_table(owned.rule, binding, known).squeezed() for owned, binding in rules if not owned.summed]
    weights = joined(tables, atom, ONE)
    if len(tables) < len(rules):
        parfactors.products.append(Parfactor(scope, _softmaxes(parfactors, model, weights)))
        return
    totals = weights.values.sum(axis=-1, keepdims=True)
    if not all(totals.flat):
        raise no_value(atom.predicate)
    parfactors.add(
        scope, parfactors.of_series(AtomTable.over(weights.atoms, weights.values / totals)), atom.predicate.name
    )


def _softmaxes(parfactors: Parfactors, model: RelationalModel, own: AtomTable) -> AtomTable:
    """The distribution of an atom that counts some parents. It is the last of the table of its other weights."""
    atom, weights = own.atoms[-1], parfactors.weights
    aggregate = logits(model, atom, aggregates_only=True)
    truths = {symbol: count.formula for symbol, count in aggregate.used.items() if not count.variables}
    counts = {symbol: count for symbol, count in aggregate.used.items() if count.variables}
    if any(len(one.variables) > 1 or scope_of(logic.terms_of(one.formula)) for one in counts.values()):
        raise Inseparable(atom.predicate)
    seen = [*own.atoms, *(parent for formula in truths.values() for parent in logic.atoms_of(formula))]
    if any(len(scope_of(one.arguments)) > 1 for one in seen):
        raise Inseparable(atom.predicate)
    atoms, _ = states_of(seen, parfactors.known)
    if logic.entries_of(atoms) > _MAX_ROWS:
        raise NotLiftable(f"{atom.predicate.name} has too many parents that it does not count")
    entries = []
    for index in np.ndindex(logic.shape_of(atoms)):
        states = {**parfactors.known, **dict(zip(atoms, index, strict=True))}
        values = {name: Polynomial.of(int(logic.rewrite(one, {}, states) is True)) for name, one in truths.items()}
        options = [
            parfactors.exp(logit.substituted(values), counts)
            + weights.of(weights.constant(own.entry(states | {atom: state})))
            for state, logit in enumerate(aggregate.states)
        ]
        entries.append(weights.of(Softmax(tuple(options), atom.predicate, states[atom])))
    return AtomTable(tuple(atoms), tuple(entries))
