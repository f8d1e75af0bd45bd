"""Models that fall apart along a logical variable that all their atoms share, into one model for each individual.

Jha, Gogate, Meliou and Suciu call that variable a decomposer ("Lifted inference seen from the other side", 2010).
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from bn_cli.relational.algebra.components import connected
from bn_cli.relational.model import logic
from bn_cli.relational.model.instance import Finding, Instance
from bn_cli.relational.model.logic import Atom, Formula, Is, Predicate, Quantified, Same, Term
from bn_cli.relational.model.model import RelationalModel, Rule, WeightedFormula


class _Projection(NamedTuple):
    places: dict[Predicate, int]  # of the decomposer
    predicates: dict[Predicate, Predicate]  # without that place

    def owner(self, atom: Atom) -> Term:
        return atom.arguments[self.places[atom.predicate]]

    def atom(self, atom: Atom) -> Atom:
        at = self.places[atom.predicate]
        return Atom(self.predicates[atom.predicate], atom.arguments[:at] + atom.arguments[at + 1 :])

    def part(self, part: Is | Quantified) -> Formula:
        if isinstance(part, Is):
            return Is(self.atom(part.atom), part.state)
        return replace(part, body=logic.mapped(part.body, self.part))

    def rule(self, rule: Rule) -> Rule:
        variables = tuple(one for one in rule.variables if one != self.owner(rule.written[0]))
        rule = replace(rule, variables=variables, written=tuple(map(self.atom, rule.written)))
        return (
            replace(rule, formula=logic.mapped(rule.formula, self.part)) if isinstance(rule, WeightedFormula) else rule
        )


class Part(NamedTuple):
    """The smaller instance of some individuals with the same findings."""

    instance: Instance
    times: int
    owners: Iterable[Term]
    projection: _Projection

    def restored(self, states: Mapping[Atom, int]) -> Iterator[tuple[Atom, int]]:
        """The states of the smaller model's atoms, for each of those individuals."""
        originals = {smaller: one for one, smaller in self.projection.predicates.items()}
        atoms = [(originals[one], arguments, state) for (one, arguments), state in states.items() if one in originals]
        for owner in self.owners if atoms else ():
            for predicate, arguments, state in atoms:
                at = self.projection.places[predicate]
                yield Atom(predicate, (*arguments[:at], owner, *arguments[at:])), state


def decomposed(instance: Instance) -> list[Part] | None:
    """None if there is no decomposer."""
    if instance.constraints or (found := _projected(instance.model)) is None:
        return None
    projection, model, population = found
    findings: dict[Term, list[Finding]] = {}
    for atom, value in instance.findings:
        findings.setdefault(projection.owner(atom), []).append((projection.atom(atom), value))
    alike: dict[tuple[Finding, ...], list[Term]] = {}
    for owner, own in findings.items():
        alike.setdefault(tuple(sorted(own, key=hash)), []).append(owner)

    def part(own: Sequence[Finding], times: int, owners: Iterable[Term]) -> Part:
        evidence = {atom: value for atom, value in own if not isinstance(value, tuple)}
        likelihoods = tuple((atom, value) for atom, value in own if isinstance(value, tuple))
        return Part(
            replace(instance, model=model, evidence=evidence, likelihoods=likelihoods), times, owners, projection
        )

    parts = [part(own, len(owners), owners) for own, owners in alike.items()]
    if others := instance.sizes[population] - len(findings):
        parts.append(
            part((), others, (one for one in logic.members(population, instance.sizes) if one not in findings))
        )
    return parts


@lru_cache(maxsize=16)
def _projected(model: RelationalModel) -> tuple[_Projection, RelationalModel, str] | None:
    shared: dict[tuple[Rule, Term], list[tuple[Predicate, int]]] = {}
    for rule in model.rules:
        for atom in rule.written:
            for at, term in enumerate(atom.arguments):
                shared.setdefault((rule, term), []).append((atom.predicate, at))
    for linked in connected(shared.values()):
        places = dict(linked)
        if len(places) == len(linked) and places.keys() == set(model.predicates.values()):
            fewer = {one: one.populations[:at] + one.populations[at + 1 :] for one, at in places.items()}
            projection = _Projection(places, {one: replace(one, populations=fewer[one]) for one in places})
            if all(_falls_apart(rule, projection) for rule in model.rules):
                predicates = {name: projection.predicates[one] for name, one in model.predicates.items()}
                smaller = replace(model, predicates=predicates, rules=tuple(map(projection.rule, model.rules)))
                return projection, smaller, linked[0][0].populations[linked[0][1]]
    return None


def _falls_apart(rule: Rule, projection: _Projection) -> bool:
    """Whether its atoms all have one free variable in the decomposer's place, which no equality mentions."""
    parts = logic.subformulae(rule.formula) if isinstance(rule, WeightedFormula) else ()
    compared = {term for part in parts if isinstance(part, Same) for term in (part.left, part.right)}
    owners = set(map(projection.owner, rule.written))
    return len(owners) == 1 and owners <= set(rule.variables) - compared
