"""Moral graphs, and what an order does to them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

Sizes: TypeAlias = Mapping[int, int]
Scopes: TypeAlias = Iterable[Collection[int]]


class Graph(NamedTuple):
    """The variables to eliminate are `free`. Any others stay to the end, and only add to the cost."""

    neighbours: Mapping[int, set[int]]
    sizes: Sizes
    free: frozenset[int]

    @staticmethod
    def of(scopes: Scopes, sizes: Sizes, free: frozenset[int]) -> "Graph":
        neighbours: dict[int, set[int]] = {variable: set() for variable in free}
        for scope in scopes:
            for variable in scope:
                neighbours.setdefault(variable, set()).update(scope)
        for variable, near in neighbours.items():
            near.discard(variable)
        return Graph(neighbours, sizes, free)

    def is_uniform(self) -> bool:
        return len({self.sizes[variable] for variable in self.neighbours}) <= 1

    def components(self) -> Iterator[tuple[set[int], set[int]]]:
        """Each connected set of free variables, and the other variables that it touches."""
        seen: set[int] = set()
        for start in sorted(self.free):
            if start in seen:
                continue
            reached, pending = {start}, [start]
            while pending:
                new = self.neighbours[pending.pop()] - reached
                reached |= new
                pending += new & self.free
            seen |= reached
            yield reached & self.free, reached - self.free


def buckets(scopes: Scopes, order: Sequence[int]) -> list[set[int]]:
    """The variables in each bucket, in order. Variables outside the order are deleted first."""
    position = {variable: index for index, variable in enumerate(order)}
    held = [{variable} for variable in order]
    for scope in scopes:
        if inside := [variable for variable in scope if variable in position]:
            held[min(map(position.__getitem__, inside))].update(inside)
    for variable, bucket in zip(order, held, strict=True):
        if message := bucket - {variable}:
            held[min(map(position.__getitem__, message))] |= message
    return held


def induced_width(scopes: Scopes, order: Sequence[int]) -> int:
    return max(map(len, buckets(scopes, order)), default=1) - 1
