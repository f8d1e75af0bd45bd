"""Shortening the sum over counts, by pooling cells.

Fix how many individuals a pool of cells holds. If the energy is linear in how they spread over its cells, the
multinomial theorem sums over the spread in closed form. That covers cells that interact alike, cells that do not
interact at all, and relations that a quantifier reads in one direction. Compare van Bremen and Kuželka, "Faster lifting
for two-variable logic using cell graphs" (2021).
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property, reduce
from itertools import combinations
from operator import add, and_
from typing import NamedTuple

from bn_cli.relational.algebra.components import connected
from bn_cli.relational.algebra.polynomial import BROKEN, Polynomial
from bn_cli.relational.lifted.cells import Block
from bn_cli.relational.lifted.energy import Energy
from bn_cli.relational.lifted.groups import Cohort
from bn_cli.relational.lifted.matchings import Demand
from bn_cli.relational.lifted.weights import Matching, Total, Weights, is_number

_FEW_RATIOS = 3
_ONE, _HALF = Polynomial.of(1), Polynomial.of(Decimal("0.5"))


class Urn(NamedTuple):
    """The members of a cohort spread over the slots, in a multinomial number of ways."""

    size: Polynomial
    slots: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Sum:
    """The sum of the product of the factors, over the counts of the slots."""

    energy: Energy
    weights: Weights
    urns: Sequence[Urn]  # in the order to sum them
    columns: Mapping[str, Sequence[str]]  # symbols for the sums of several slots
    factors: Sequence[Polynomial]  # each is a product of its own, with no negative power of anything but numbers
    counts: Sequence[Polynomial]  # a slot or a column, and the individuals who have no choice

    @cached_property
    def is_signed(self) -> bool:
        """Whether terms may cancel."""
        residuals = (residual for row in self.energy.residuals.rows.values() for residual in row.values())
        coefficients = (one for series in (*self.weights.series.values(), *residuals) for one in series.terms.values())
        return any(number.signed for number in (*self.weights.numbers.values(), *coefficients))

    @cached_property
    def needs_series(self) -> bool:
        counters = self.energy.parfactors.counters
        return self.is_signed or any(counters.degrees) or counters.has_histogram


class _Parting(NamedTuple):
    """Sets of pools with one weight on all the pairs across, as colours have. They can be convolved in turn."""

    sets: list[list[str]]
    across: Polynomial


def pooled(energy: Energy, populations: Sequence[str], only: str | None) -> Sum:
    """Pooling one block can stop that of another, so the populations come largest first. Or `only` one is pooled."""
    return _Pooling(energy, populations, only).sum()


class _Pooling:
    def __init__(self, energy: Energy, populations: Sequence[str], only: str | None) -> None:
        def rank(size: Polynomial) -> tuple[int, Decimal]:
            return max((-populations.index(name) for name in size.symbols), default=-len(populations)), size.constant

        self._energy, self._rank = energy, rank
        self._blocks = sorted(energy.blocks, key=lambda block: rank(block.group.size), reverse=True)
        self._partings: dict[Block, _Parting] = {}
        self._heads = self._pool(only)  # the first cell of its pool, for every cell
        self._emptied = {cell: Polynomial() for cell, head in self._heads.items() if cell != head}
        self._weights = energy.weights.substituted(self._emptied)
        self._product = energy.product.substituted(self._emptied)
        self._urns: dict[Block, list[Urn]] = {block: [] for block in self._blocks}
        self._columns: dict[str, Sequence[str]] = {}
        self._column_names: dict[frozenset[str], str] = {}
        self._members: dict[str | Demand | Polynomial, list[Polynomial]] = {}  # of pools, demands and shared weights
        self._factors: list[Polynomial] = []
        # Weights with negative powers that only the product's terms about these blocks make up for.
        self._borrowing: dict[Polynomial, list[Block]] = {}

    def _pool(self, only: str | None) -> dict[str, str]:
        energy, weights = self._energy, self._energy.weights
        own = (weight for choices in energy.choices.values() for weight in choices.values())
        watched = {*energy.counts, *own, *(each for function in weights.functions.values() for each in function.inputs)}
        derivative = cache(Polynomial.derivative)

        def slope(polynomial: Polynomial, cell: str, head: str) -> Polynomial:
            return derivative(polynomial, cell) - derivative(polynomial, head)

        def can_join(cell: str, head: str) -> bool:
            if not all(weights.is_idle(slope(one, cell, head)) for one in watched if {cell, head} & {*one.symbols}):
                return False
            change = slope(energy.product, cell, head)
            if any(homes.get(symbol) in self._partings for symbol in change.symbols):
                return False  # the pool would need the counts of all those sets at once
            moves = [(cell, head), *(move for move in heads.items() if move[0] != move[1])]
            return all(weights.is_idle(slope(change, *move)) for move in moves)

        def is_uneven(block: Block, cell: str, head: str) -> bool:
            """Whether the move depends on counts, and many cohorts weigh it differently. They cannot be convolved."""
            own = {(choice.cohort, choice.cell): weight for choice, weight in energy.choices[block].items()}
            both = (cohort for cohort in block.group.cohorts if (cohort, cell) in own and (cohort, head) in own)
            ratios = {own[cohort, cell] - own[cohort, head] for cohort in both}
            return len(ratios) > _FEW_RATIOS and not homes.keys().isdisjoint(slope(energy.product, cell, head).symbols)

        def pool(block: Block, evenly: bool) -> list[str]:
            choices = sorted(energy.choices[block], key=lambda choice: self._rank(choice.cohort.size), reverse=True)
            cells, firsts = dict.fromkeys([*(choice.cell for choice in choices), *block.cells]), list[str]()
            heads.update(zip(cells, cells, strict=True))
            for cell in cells:
                energy.budget.poll("Planning")
                candidates = (head for head in firsts if not (evenly and is_uneven(block, cell, head)))
                if only in (None, *block.group.size.symbols):
                    heads[cell] = next((head for head in candidates if can_join(cell, head)), cell)
                if heads[cell] == cell:
                    firsts.append(cell)
            return firsts

        heads: dict[str, str] = {}
        homes = {cell: block for block in self._blocks for cell in block.cells}
        for block in self._blocks:
            firsts = pool(block, evenly=False)
            if len(firsts) > 1 and len(block.group.cohorts) > _FEW_RATIOS:  # a single pool needs no convolution
                firsts = pool(block, evenly=True)
            if block.group.size.symbols and (parting := self._find_parting(firsts)):
                self._partings[block] = parting
        return heads

    def _slope(self, cell: str) -> Polynomial:
        """The change when one individual moves from the head of a full pool to this cell."""
        if (head := self._heads[cell]) == cell:
            return Polynomial()
        near = Polynomial([*self._energy.product.terms_with(cell), *self._product.terms_with(head)])
        moved = near.substituted({**self._emptied, cell: _ONE, head: Polynomial.of(head) - _ONE})
        return self._weights.simplified(moved - Polynomial(self._product.terms_with(head)))

    def _add_urns(self, block: Block) -> None:
        """An urn for each cohort that has a choice, with a slot for each pool and demand."""
        slopes = {cell: self._slope(cell) for cell in block.cells}
        borrowing = {self._heads[cell] for cell, slope in slopes.items() if not all(map(is_number, slope.terms))}
        slots: dict[Cohort, dict[tuple[str, Demand | None], list[tuple[Polynomial, Polynomial]]]] = {
            cohort: {} for cohort in sorted(block.group.cohorts, key=lambda cohort: self._rank(cohort.size))
        }
        for choice, weight in self._energy.choices[block].items():
            option = weight.substituted(self._emptied), slopes[choice.cell]
            slots[choice.cohort].setdefault((self._heads[choice.cell], choice.demand), []).append(option)
        for at, (cohort, own) in enumerate(slots.items()):
            names = {key: f"slot {self._blocks.index(block)}.{at}.{place}" for place, key in enumerate(own)}
            if len(own) > 1:
                self._urns[block].append(Urn(cohort.size, tuple(names.values())))
            elif not own:
                self._factors.append(Polynomial.of(BROKEN) * cohort.size)
            for (head, demand), options in own.items():
                count = Polynomial.of(names[head, demand]) if len(own) > 1 else cohort.size
                number, shared = self._pool_weight(options)
                self._factors.append(count * number)
                for key in (key for key in (head, demand, shared) if key):
                    self._members.setdefault(key, []).append(count)
                if head in borrowing:
                    self._borrowing.setdefault(shared, []).append(block)

    def _pool_weight(self, options: Sequence[tuple[Polynomial, Polynomial]]) -> tuple[Polynomial, Polynomial]:
        """The sum over a pool's own weights and slopes, as a cohort's own factor and one that others may share."""
        weights = self._weights
        own = Polynomial(reduce(and_, (weight.terms.items() for weight, _ in options))).where(is_number)
        products = [weight - own + slope for weight, slope in options]
        if len(values := [value for value in map(weights.value, products) if value is not None]) == len(products):
            return own + weights.of(reduce(add, values)), Polynomial()
        return own, weights.of(Total(tuple(products))) if len(products) > 1 else products[0]

    def _count(self, parts: Iterable[Polynomial]) -> Polynomial:
        """The sum of some counts, with one symbol for all the slots among them."""
        total = Polynomial.sum(parts)
        if len(slots := [symbol for symbol in total.symbols if symbol.startswith("slot ")]) < 2:
            return total
        name = self._column_names.setdefault(frozenset(slots), f"column {len(self._columns)}")
        self._columns[name] = slots
        return total.where(frozenset(slots).isdisjoint) + Polynomial.of(name)

    def sum(self) -> Sum:
        energy, weights, members = self._energy, self._weights, self._members
        for block in self._blocks:
            self._add_urns(block)
        tied = [(Polynomial([term]), list[Block]()) for term in self._product.terms.items() if not is_number(term[0])]
        for shared in (key for key in members if isinstance(key, Polynomial)):
            factor = shared * self._count(members[shared])
            if shared in self._borrowing:
                tied.append((factor, self._borrowing[shared]))
            else:
                self._factors.append(factor)
        if demands := tuple(key for key in members if isinstance(key, Demand)):
            counts = tuple(self._count(members[demand]) for demand in demands)
            self._factors.append(weights.of(Matching(counts, demands, energy.residuals)))
        sizes = {head: Polynomial.sum(members.get(head, ())) for head in self._heads.values()}
        counts = tuple(self._count([count.substituted(self._emptied).substituted(sizes)]) for count in energy.counts)
        parts, shares = self._parts(tied)
        numbers, replacements = self._product.where(is_number), {head: self._count([sizes[head]]) for head in sizes}
        places: dict[str, int] = {}  # of the slots, by the sets of a parting
        for block in self._blocks:
            if parting := self._partings.get(block):
                numbers, sets = self._parted(numbers, parting, block.group.size), parting.sets
                places |= {slot: at for at, some in enumerate(sets) for head in some for slot in sizes[head].symbols}
            elif self._urns[block]:
                replacements |= self._last_as_remainder(block, replacements)
        factors = [one.substituted(replacements) for one in (*shares, *self._factors)]
        factors += _by_counts(numbers.substituted(replacements))
        # With the largest urn last, and constrained counts before the others, the totals settle the widest ranges.
        limited = Counter(slot for count in counts for one in count.symbols for slot in self._columns.get(one, [one]))
        urns = [
            Urn(size, tuple(sorted(slots, key=lambda slot: (places.get(slot, 0), -limited[slot]))))
            for part in parts
            for block in reversed(part)
            for size, slots in self._urns[block]
        ]
        return Sum(energy, weights.substituted(replacements), urns, self._columns, [*filter(None, factors)], counts)

    def _last_as_remainder(self, block: Block, counts: Mapping[str, Polynomial]) -> dict[str, Polynomial]:
        """Replacements that write the count of one pool, and its column, as what the other pools leave.

        That takes out the terms that all worlds share, and leaves one column fewer to tell rows apart.
        """
        heads = [cell for cell in block.cells if cell in counts]
        last = next(head for head in reversed(heads) if counts[head].symbols)
        zero = block.group.size - Polynomial.sum(counts[head] for head in heads)
        columns = {one: Polynomial.of(one) + zero for one in counts[last].symbols if one in self._columns}
        return columns | {last: counts[last] + zero}

    def _parts(self, tied: Sequence[tuple[Polynomial, list[Block]]]) -> tuple[list[list[Block]], list[Polynomial]]:
        """The blocks in independent parts, the largest first in each. And each part's tied factors as one."""
        homes = {cell: block for block in self._blocks for cell in block.cells}
        homes |= {slot: block for block, urns in self._urns.items() for urn in urns for slot in urn.slots}
        homes |= {column: homes[slots[0]] for column, slots in self._columns.items()}

        def blocks(polynomial: Polynomial) -> list[Block]:
            return [homes[symbol] for symbol in sorted(self._weights.reads(polynomial)) if symbol in homes]

        tied = [(factor, [*own, *blocks(factor)]) for factor, own in tied]
        links = [own for _, own in tied] + [[homes[slot] for slot in slots] for slots in self._columns.values()]
        links += [[homes[symbol] for symbol in monomial if symbol in homes] for monomial in self._product.terms]
        parts = connected([*([block] for block in self._blocks), *links, *map(blocks, self._factors)])
        places = {block: at for at, part in enumerate(parts) for block in part}
        shares: dict[int | None, list[Polynomial]] = {}
        for factor, own in tied:
            shares.setdefault(next(map(places.get, own), None), []).append(factor)
        return [sorted(part, key=self._blocks.index) for part in parts], list(map(Polynomial.sum, shares.values()))

    def _find_parting(self, heads: Sequence[str]) -> _Parting | None:
        numbers = self._energy.product.where(is_number) if len(heads) > 2 else Polynomial()
        across = {pair: numbers.derivative(pair[0]).derivative(pair[1]) for pair in combinations(heads, 2)}
        usual = max(counter := Counter(across.values()), key=counter.__getitem__, default=Polynomial())
        linked = (pair for pair, weight in across.items() if not self._energy.weights.is_idle(weight - usual))
        sets = connected([*([head] for head in heads), *linked])
        is_worth_it = len(heads) - max(map(len, sets), default=0) > 1
        return _Parting(sets, usual) if is_worth_it and {*heads}.isdisjoint(usual.symbols) else None

    def _parted(self, numbers: Polynomial, parting: _Parting, size: Polynomial) -> Polynomial:
        """The same product, with the weight across to the power of all pairs but those within a set."""
        counts = [Polynomial.sum(map(Polynomial.of, some)) for some in parting.sets]
        pairs = (size * (size - _ONE) - Polynomial.sum(count * (count - _ONE) for count in counts)) * _HALF
        crossing = Polynomial.sum(one * other for one, other in combinations(counts, 2))
        across = parting.across.substituted(self._emptied)
        return self._weights.simplified(numbers - across * crossing) + across * pairs


def _by_counts(numbers: Polynomial) -> list[Polynomial]:
    """A product of numbers, as a factor for each set of counts that an exponent depends on."""
    counts = {symbol for symbol in numbers.symbols if symbol.startswith(("slot ", "column "))}
    terms: dict[frozenset[str], list[Polynomial]] = {}
    for term in numbers.terms.items():
        terms.setdefault(frozenset(counts.intersection(term[0])), []).append(Polynomial([term]))
    return list(map(Polynomial.sum, terms.values()))
