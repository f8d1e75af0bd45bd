"""Weighted mini-bucket elimination with moment matching (Liu and Ihler, 2011): an upper bound, from small tables.

A bucket that is too large is split. Hölder's inequality bounds its sum by a product of power sums, and a maximum
is bounded by a product of maxima. Matching first moves weight between the mini-buckets, which leaves their product as
it is, until they agree on the variables that they share.
"""

import math
from collections.abc import Sequence

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import Scope
from bn_cli.engines.minibucket.partition import MiniBucket, Partition, shared_scope
from bn_cli.engines.part import Part
from bn_cli.errors import ImpossibleEvidence
from bn_cli.runtime.backend import Backend
from bn_cli.runtime.table import Table


class MiniBucketPass:
    """Runs a partition forwards. `tables` then holds, by slot, the leaves, the messages and the cost shifts."""

    def __init__(self, part: Part, partition: Partition, backend: str | None, budget: Budget) -> None:
        self.partition, self.task = partition, part.task
        self.tables: dict[int, Table] = dict(enumerate(part.leaves))
        self._cost_shifts: dict[int, Table] = {}  # by the slot of the mini-bucket's message
        self.backend = Backend(backend, budget, lambda: budget.poll("Bounding"))
        for variable, mini_buckets in partition.buckets.items():
            self._eliminate(variable, mini_buckets)
        self.log10_upper = math.fsum([self.tables[slot].log10_weight() for slot in partition.constants])

    def contents(self, mini_bucket: MiniBucket) -> list[Table]:
        cost_shift = self._cost_shifts.get(mini_bucket.message)
        return [*[self.tables[slot] for slot in mini_bucket.inputs], *([cost_shift] if cost_shift else [])]

    def _contract(self, a: Table, b: Table, scope: Scope, maximise: bool = False) -> Table:
        self.backend.machine.poll()
        if a.is_zero or b.is_zero or (result := self.backend.contract(a, b, scope, maximise)).is_zero:
            raise ImpossibleEvidence  # even the upper bound is zero
        return result

    def _product(self, mini_bucket: MiniBucket) -> Table:
        product = Table.one()
        for table in sorted(self.contents(mini_bucket), key=lambda table: table.values.size):
            scope = tuple([v for v in mini_bucket.scope if v in product.scope or v in table.scope])
            product = self._contract(product, table, scope)
        return product

    def _eliminate(self, variable: int, mini_buckets: Sequence[MiniBucket]) -> None:
        maximise = variable in self.task.maximised
        exponent = 1 if maximise else len(mini_buckets)  # the reciprocal of each one's weight
        products = [self._product(mini_bucket).power(exponent) for mini_bucket in mini_buckets]
        shifts = [Table.one()]
        if len(mini_buckets) > 1:
            shared = shared_scope(mini_buckets)
            moments = [self._contract(table, Table.one(), shared, maximise).log2_values() for table in products]
            mean = np.mean(moments, axis=0)
            # Zero over zero is taken as zero.
            shifts = [Table.of_logs(shared, mean - np.where(moment > -np.inf, moment, np.inf)) for moment in moments]
        for mini_bucket, product, shift in zip(mini_buckets, products, shifts, strict=True):
            message = self._contract(product, shift, mini_bucket.scope[1:], maximise)
            self.tables[mini_bucket.message] = message.power(1 / exponent)
            if len(mini_buckets) > 1:
                self._cost_shifts[mini_bucket.message] = shift.power(1 / exponent)
