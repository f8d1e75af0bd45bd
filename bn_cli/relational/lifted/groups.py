"""Who can stand for whom.

Individuals with the same evidence on their relations form a group, for which representatives stand. Within a group,
those with the same evidence on their own atoms form a cohort. A pinned individual is in no group: its atoms are the
world's, as propositions are, and a relation to it is an atom of the other individual alone.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import TypeAlias

from bn_cli.relational.algebra.polynomial import Polynomial
from bn_cli.relational.lifted.tables import NotLiftable
from bn_cli.relational.model.instance import Finding
from bn_cli.relational.model.logic import Atom, Binding, Individual, LogicalVariable, Term

Scope: TypeAlias = tuple[Individual, ...]  # representatives, by group and then by rank

_MAX_APART = 12  # individuals who are pinned, or a group by themselves
_MAX_GROUPS = 64
_MAX_INSTANCES = 20_000  # over all the rules
_MAX_ARITY = 4  # representatives in one atom
_REPRESENTATIVES = 16  # of a group, more than a formula has variables


@dataclass(frozen=True, eq=False)
class Cohort:
    members: tuple[Term, ...]  # empty for the world, and for the rest of a population, of whom nothing is known
    size: Polynomial
    findings: tuple[Finding, ...] = ()  # about the first representative


@dataclass(frozen=True, eq=False)
class Group:
    scope: Scope  # its first representative, an individual with a negative number; none for the world
    size: Polynomial
    cohorts: tuple[Cohort, ...]

    def representative(self, rank: int) -> Individual:
        return self.scope[0]._replace(number=self.scope[0].number - rank)


def scope_of(terms: Iterable[Term]) -> Scope:
    return tuple(sorted({term for term in terms if isinstance(term, Individual) and term.number < 0}, reverse=True))


class EvidencePartition:
    """The size of a population is the symbol of its name, so that one partition serves every size."""

    def __init__(self, populations: Iterable[str], findings: Sequence[Finding], pinned: Iterable[Term]) -> None:
        self.pinned = list(dict.fromkeys(pinned))
        self.singles = _cover([atom for atom, _ in findings], self.pinned)  # each is a group by itself
        self.groups: list[Group] = []
        self._instances = 0
        self._own: dict[Term, list[Finding]] = {}
        worldly: list[Finding] = []
        related: list[Finding] = []
        links: dict[Term, list[Finding]] = {}
        for atom, value in findings:
            loose = {*atom.arguments}.difference(self.pinned)
            if len(loose) < 2:
                (self._own.setdefault(loose.pop(), []) if loose else worldly).append((atom, value))
            else:
                related.append((atom, value))
                for other in loose.difference(self.singles):
                    links.setdefault(other, []).append((atom, value))
        one = Polynomial.of(1)
        self.world = Group((), one, (Cohort((), one, tuple(worldly)),))
        linked = [*([single] for single in self.singles), *_alike(links, links)]
        if len(linked) > _MAX_GROUPS:
            raise NotLiftable("the evidence on relations tells too many individuals apart")
        binding: dict[Term, Term] = {members[0]: self._add(members[0].population, members) for members in linked}
        firsts = {*binding, *self.pinned}
        self.related = [(atom.bound(binding), value) for atom, value in related if firsts >= {*atom.arguments}]
        placed = dict.fromkeys([*self.pinned, *self.singles, *links])
        for name in populations:
            size = Polynomial.of(name) - Polynomial.of(sum(each.population == name for each in placed))
            self._add(name, [each for each in self._own if each.population == name and each not in placed], size)

    def _add(self, population: str, members: Sequence[Term], size: Polynomial | None = None) -> Individual:
        first, listed = Individual(population, -1 - len(self.groups) * _REPRESENTATIVES), Polynomial.of(len(members))
        cohorts = [] if size is None else [Cohort((), size - listed)]
        for alike in _alike(members, self._own):
            findings = [(atom.bound({alike[0]: first}), value) for atom, value in self._own.get(alike[0], ())]
            cohorts.append(Cohort(tuple(alike), Polynomial.of(len(alike)), tuple(findings)))
        self.groups.append(Group((first,), listed if size is None else size, tuple(cohorts)))
        return first

    @property
    def observed(self) -> list[Atom]:
        cohorts = (cohort for group in (self.world, *self.groups) for cohort in group.cohorts)
        return [atom for findings in (self.related, *(one.findings for one in cohorts)) for atom, _ in findings]

    def group(self, representative: Individual) -> Group:
        return self.groups[(-1 - representative.number) // _REPRESENTATIVES]

    def owner(self, atom: Atom) -> Group:
        """The group of an atom with at most one representative."""
        return next(map(self.group, scope_of(atom.arguments)), self.world)

    def canonical(self, atom: Atom) -> Atom:
        """The atom with the representatives of each group in the order of their ranks, from the first."""
        binding: dict[Term, Term] = {}
        for one in filter(scope_of(atom.arguments).__contains__, dict.fromkeys(atom.arguments)):
            assert isinstance(one, Individual)
            binding[one] = self._next(self.group(one), scope_of(binding.values()))
        return atom.bound(binding)

    def _next(self, group: Group, taken: Scope) -> Individual:
        return group.representative(sum(self.group(one) is group for one in taken))

    def assignments(self, variables: Sequence[LogicalVariable], taken: Scope = ()) -> Iterator[dict[Term, Term]]:
        """One for each way in which the variables can be pinned individuals, members of groups, and equal."""
        if not variables:
            yield {}
            return
        *others, variable = variables
        for binding in self.assignments(others, taken):
            chosen = scope_of([*taken, *binding.values()])
            left = (one for one in self.groups if one.size != Polynomial.of([*map(self.group, chosen)].count(one)))
            for choice in (*self.pinned, *chosen, *(self._next(group, chosen) for group in left)):
                if choice.population == variable.population:
                    self._instances += 1
                    if self._instances > _MAX_INSTANCES:
                        raise NotLiftable("the formulae have too many kinds of instance")
                    yield binding | {variable: choice}

    def permutations(self, scope: Scope) -> list[dict[Term, Term]]:
        """Every way to swap representatives within their groups."""
        if len(scope) > _MAX_ARITY:
            raise NotLiftable(f"a relation ties more than {_MAX_ARITY} individuals together")
        rows = [[one for one in scope if self.group(one) is group] for group in dict.fromkeys(map(self.group, scope))]
        return [
            {one: other for row, order in zip(rows, orders, strict=True) for one, other in zip(row, order, strict=True)}
            for orders in product(*map(permutations, rows))
        ]

    def instances(self, variables: Sequence[LogicalVariable], binding: Binding) -> Iterator[tuple[Scope, Binding]]:
        """The ways to extend the binding, each with its scope: for a scope, all the ways that use just those."""
        for more in self.assignments(variables, scope_of(binding.values())):
            scope = scope_of((whole := {**binding, **more}).values())
            for swap in self.permutations(scope):
                yield scope, {variable: swap.get(one, one) for variable, one in whole.items()}


def _alike(individuals: Iterable[Term], findings: Mapping[Term, list[Finding]]) -> list[list[Term]]:
    """The individuals, in lists of those about whom the findings say the same."""
    classes: dict[object, list[Term]] = {}
    for one in individuals:
        anyone: dict[Term, Term] = {one: LogicalVariable("", one.population)}
        known = sorted(((atom.bound(anyone), value) for atom, value in findings.get(one, ())), key=hash)
        classes.setdefault(tuple(known), []).append(one)
    return list(classes.values())


def _cover(evidence: Iterable[Atom], pinned: Sequence[Term]) -> list[Term]:
    """Enough more individuals that no observed atom is about two who are neither these nor pinned."""
    apart = list(pinned)
    links = [atom.arguments for atom in evidence if len(atom.arguments) > 1]
    while not _surely_too_many(links, apart):
        links = [link for link in links if len(set(link).difference(apart)) > 1]
        if not links:
            return apart[len(pinned) :]
        apart.append(Counter(term for link in links for term in link if term not in apart).most_common(1)[0][0])
    raise NotLiftable("the formulae and the evidence on relations single out too many individuals")


def _surely_too_many(links: Iterable[Sequence[Term]], apart: Sequence[Term]) -> bool:
    """Links that share no individual each need one more set apart. A closed relation soon has enough of those."""
    needed, seen = len(apart), set(apart)
    for link in links:
        if needed > _MAX_APART:
            break
        if seen.isdisjoint(link) and len(set(link)) > 1:
            needed += 1
            seen.update(link)
    return needed > _MAX_APART
