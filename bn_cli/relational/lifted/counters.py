"""Counts that are tracked as the exponents of the variables of a series.

A count that defines an atom is either left free, with the weight that it has past its last threshold, or tracked, with
the difference that a smaller count makes. For `exists` that is Skolemisation with a weight of minus one. A maximum
cannot subtract, but may count a world twice: there a free count picks just enough witnesses.

A series has a variable for each count of an individual, the same again for the other individual of a pair, and then one
for each count of the world. Only the coefficient of the highest powers matters.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from bn_cli.relational.algebra.exact import MINUS_ONE
from bn_cli.relational.algebra.series import Exponents, Series
from bn_cli.relational.lifted.groups import EvidencePartition, Scope, scope_of
from bn_cli.relational.lifted.tables import AtomTable, NotLiftable, states_of
from bn_cli.relational.lifted.weights import Weights
from bn_cli.relational.model import logic
from bn_cli.relational.model.logic import TRUE, Atom, LogicalVariable, Predicate, Term
from bn_cli.relational.model.normal_form import Defined

_MAX_COUNTS = 10
_MAX_COEFFICIENTS = 2**20  # of a series
_MAX_INVERTED = 128  # the total degree of a series that is worth inverting


class Factors(NamedTuple):
    """The weight of an individual or a pair, by whose counts it adds to."""

    common: Series  # the world's alone
    sides: tuple[Series, Series]  # one individual's, each in the variables of the first
    residual: Series  # both at once


class Counters:
    """The series for some defined atoms. Sizes need only be true up to the thresholds.

    The counts of the `bounded` ones must stay below their last thresholds, so they need no witnesses.
    """

    def __init__(
        self, atoms: Sequence[Atom], sizes: Mapping[str, int], maximises: bool, bounded: Container[Predicate]
    ) -> None:
        self.atoms = atoms
        self._local = list(dict.fromkeys(_anyones(atom) for atom in atoms if scope_of(atom.arguments)))
        world = (atom for atom in atoms if not scope_of(atom.arguments))
        self._world = sorted(world, key=lambda atom: len(atom.predicate.states) == 1)
        self.has_histogram = any(len(atom.predicate.states) == 1 for atom in atoms)  # of the last variable
        self.width = len(self._local)
        degrees = []
        for defined in (atom.predicate for atom in (*self._local, *self._local, *self._world)):
            assert isinstance(defined, Defined)
            volume = prod(sizes[variable.population] for variable in defined.count.variables)
            has_witnesses = maximises and defined not in bounded
            degrees.append(min([volume, *(last if has_witnesses else last - 1 for last in defined.thresholds[-1:])]))
        distinct = degrees[self.width :]
        if len(distinct) > _MAX_COUNTS or prod(one + 1 for one in distinct) > _MAX_COEFFICIENTS:
            raise NotLiftable("the counts to keep track of are too many or too large")
        self.weights = Weights(tuple(degrees), maximises)
        self.degrees = tuple(degrees)

    def wanted(self, scope: Scope) -> Exponents:
        """The exponents that an individual's counts must reach."""
        own = {_anyones(atom) for atom in self.atoms if scope_of(atom.arguments) == scope}
        return tuple(degree if one in own else 0 for one, degree in zip(self._local, self.degrees, strict=False))

    def _powers(self, atom: Atom, scope: Scope, exponents: Iterable[int]) -> Series:
        """The sum of these powers of the variable for the atom's count."""
        if own := scope_of(atom.arguments):
            place = self._local.index(_anyones(atom)) + self.width * scope.index(own[0])
        else:
            place = self._world.index(atom) + 2 * self.width
        ((origin, one),) = self.weights.one.terms.items()
        kept = (each for each in exponents if 0 <= each <= self.degrees[place])
        return Series(self.degrees, (((*origin[:place], each, *origin[place + 1 :]), one) for each in kept))

    def tables(self, atom: Atom, partition: EvidencePartition) -> Iterator[tuple[Scope, AtomTable]]:
        """The tables that tie a defined atom to its count.

        The first has the power that each count which fits the atom's state lacks of the degree, so only those reach it.
        The others add one to the count for each instance that holds.
        """
        defined, own, one = atom.predicate, scope_of(atom.arguments), self.weights.one
        assert isinstance(defined, Defined)
        skolem, starts, never = Atom(defined.skolem, atom.arguments), (0, *defined.thresholds), Series(self.degrees)
        degree = max(max(key) for key in self._powers(atom, own, range(max(self.degrees) + 1)).terms)

        def topping_up(counts: range) -> Series:
            return self._powers(atom, own, (degree - count for count in counts[: degree + 1]))

        rows = [[topping_up(range(*ends)), never] for ends in zip(starts, defined.thresholds, strict=False)]
        if not defined.thresholds:
            rows.append([one, never])
        elif self.weights.maximises:
            rows.append([never, topping_up(range(starts[-1], starts[-1] + 1))])
        else:
            rows.append([topping_up(range(starts[-1])) * MINUS_ONE, topping_up(range(1))])
        yield own, AtomTable.over([atom, skolem], rows)
        given: dict[Term, Term] = dict(zip(defined.variables, atom.arguments, strict=True))
        for scope, binding in partition.instances(defined.count.variables, given):
            counter, formula = defined.general_atom.bound(binding), logic.rewrite(defined.count.formula, binding)
            atoms, states = states_of([skolem := Atom(defined.skolem, counter.arguments), *logic.atoms_of(formula)], {})
            free = self._powers(counter, scope, [0, 1]) if self.weights.maximises else one
            marks = np.where(states[skolem] == TRUE, np.array(self._powers(counter, scope, [1])), np.array(free))
            yield scope, AtomTable.over(atoms, np.where(logic.holds(formula, states), marks, np.array(one)))

    def is_local(self, table: AtomTable) -> bool:
        """Whether the table adds to a count of an individual."""
        return any(any(key[: 2 * self.width]) for entry in table.entries for key in entry.terms)

    def factors(self, entry: Series) -> Factors:
        """The same for a pair whichever of its individuals comes first."""
        width, one, nothing = self.width, self.weights.one, (0,) * self.width
        first, second = (any(any(key[at : at + width]) for key in entry.terms) for at in (0, width))
        if not (first or second):
            return Factors(entry, (one, one), one)
        if not (first and second):
            side = entry if first else entry.swapped(width)
            scale = side.terms[min(side.terms)]
            return Factors(one * scale, (side / scale, one) if first else (one, side / scale), one)
        if (scale := entry.terms.get(entry.origin)) is None:
            return Factors(one, (one, one), entry)
        entry = entry / scale
        left, right = (entry.coefficient(at, nothing) for at in (width, 0))
        if self.weights.maximises:  # nothing can be divided out, but the terms for both may outweigh the sides' product
            terms = entry.terms.items()
            residual = one + Series(
                self.degrees, (term for term in terms if any(term[0][:width]) and any(term[0][width : 2 * width]))
            )
            if left * right * residual == entry:
                return Factors(one * scale, (left, right.swapped(width)), residual)
        elif sum(self.degrees) <= _MAX_INVERTED:
            inverse = (common := entry.coefficient(0, nothing * 2)).inverse()
            sides = left * inverse, right.swapped(width) * inverse
            return Factors(common * scale, sides, entry * common * (left * right).inverse())
        return Factors(one * scale, (one, one), entry)


def _anyones(atom: Atom) -> Atom:
    return atom.bound({one: LogicalVariable("", one.population) for one in scope_of(atom.arguments)})
