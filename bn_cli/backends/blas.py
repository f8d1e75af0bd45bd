"""Steps that are large matrix products, a block at a time through BLAS."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product

import numpy as np
from threadpoolctl import ThreadpoolController

from bn_cli.backends.kernel import Arithmetic, Kernel, Machine
from bn_cli.backends.reference import blocks, window
from bn_cli.backends.table import Table
from bn_cli.model import Array, Scope

_SIDE = 512  # of a block; a thread holds four of them
_controller = cache(ThreadpoolController)


def multiply(
    out: Array, scope: Scope, a: Table, b: Table, arithmetic: Arithmetic, machine: Machine, kernel: Kernel
) -> tuple[float, float]:
    """A plain sum, in which both inputs have every eliminated variable. `kernel` gathers the blocks."""
    sizes = dict(zip(a.scope + b.scope, a.values.shape + b.values.shape, strict=True))
    batch = [variable for variable in scope if variable in a.scope and variable in b.scope]
    rows = [variable for variable in scope if variable not in b.scope]
    columns = [variable for variable in scope if variable not in a.scope]
    depth = [variable for variable in a.scope if variable not in scope]
    alone = Machine(1, lambda: None)

    def copy(target: Array, source: Array, rescale: tuple[float, float] = (1.0, 1.0)) -> tuple[float, float]:
        axes = tuple(range(source.ndim))
        return kernel(target, axes, Table(axes, source), Table.one(), Arithmetic(False, False, rescale), alone)

    def matrix(table: Table, block: Mapping[int, slice], own: Sequence[int], factor: float) -> Array:
        view = window(table.values, table.scope, block, [*batch, *depth, *own])
        gathered = np.empty(view.shape)
        copy(gathered, view, (factor, 1.0))
        return gathered.reshape(math.prod(view.shape[: len(batch) + len(depth)]), -1)

    def fill(block: Mapping[int, slice]) -> tuple[float, float]:
        target = window(out, scope, block, [*batch, *rows, *columns])
        total = np.zeros(target.shape)
        for layer in blocks(depth, sizes, _SIDE):
            machine.poll()
            left = matrix(a, {**block, **layer}, rows, arithmetic.rescale[1])
            right = matrix(b, {**block, **layer}, columns, arithmetic.rescale[0])
            total += (left.T @ right).reshape(target.shape)
        return copy(target, total)

    boxes = product(blocks(batch, sizes, 1), blocks(rows, sizes, _SIDE), blocks(columns, sizes, _SIDE))
    # The threads are ours: those of BLAS would go on spinning while the kernel runs the next step.
    with _controller().limit(limits=1, user_api="blas"), ThreadPoolExecutor(machine.threads) as pool:
        extents = list(pool.map(fill, (first | second | third for first, second, third in boxes)))
    return max(top for top, _ in extents), min(bottom for _, bottom in extents)
