"""Choosing the arithmetic and the kernel for each step."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import Array, Scope
from bn_cli.errors import InputError
from bn_cli.runtime.kernel import Arithmetic, Kernel, Machine
from bn_cli.runtime.table import LINEAR_RANGE, Table

try:
    from bn_cli.runtime import _kernel
except ImportError:
    INSTALLED: tuple[str, ...] = ("numpy",)
else:
    INSTALLED = ("native", "numpy")

WIDEST_VECTOR = 8  # doubles; the kernel takes the widest that the processor has, up to this
# The shortest side of a matrix product from which BLAS is the quicker.
_BLAS_FROM = {"native": 256, "numpy": 8}


def _native(
    out: Array, scope: Scope, a: Table, b: Table, arithmetic: Arithmetic, machine: Machine
) -> tuple[float, float]:
    maximise, logarithmic, rescale = arithmetic
    return _kernel.contract(
        out, scope, a.values, a.scope, b.values, b.scope,
        maximise, logarithmic, not a.logarithmic, not b.logarithmic, rescale,
        machine.threads, WIDEST_VECTOR, machine.poll,
    )  # fmt: skip


def multiply_mixtures(backend: str, out: Array, left: Array, right: Array, ranks: Sequence[int]) -> None:
    """The entrywise product of matrices, each so many columns of `left` times rows of `right` that add up to one."""
    if backend == "native":
        _kernel.multiply_mixtures(out, len(left), right.shape[1], left, right, ranks, WIDEST_VECTOR)
    else:
        out[...] = 1
        for start, end in pairwise(accumulate(ranks, initial=0)):
            out *= left[:, start:end] @ right[start:end]


def share_among_terms(backend: str, weights: Array, left: Array, right: Array) -> Array:
    """The total of each term of `left @ right`, if each entry's weight is shared among its terms in proportion."""
    if backend == "native":
        totals, left = np.empty(len(right)), np.ascontiguousarray(left)
        _kernel.share_among_terms(totals, len(right), len(left), right.shape[1], weights, left, right, WIDEST_VECTOR)
        return totals
    ratios = left @ right
    ratios += np.finfo(float).tiny  # where the product is zero, the weight is too
    return np.asarray((np.divide(weights, ratios, out=ratios) @ right.T * left).sum(axis=0))


def backend_name(chosen: str | None) -> str:
    if (name := chosen or INSTALLED[0]) not in INSTALLED:
        raise InputError(f"this install has no {name} back end; the native one needs a C++ compiler to install")
    return name


class Backend:
    def __init__(self, chosen: str | None, budget: Budget, poll: Callable[[], None] | None = None) -> None:
        name = backend_name(chosen)
        self.machine = Machine(budget.threads, poll or (lambda: budget.poll("Eliminating")))
        self._blas_from = _BLAS_FROM[name]
        self._kernel: Kernel = _native
        if name == "numpy":
            from bn_cli.runtime.reference import contract

            self._kernel = contract

    def contract(self, a: Table, b: Table, scope: Scope, maximise: bool = False, out: Array | None = None) -> Table:
        """The product of two tables, summed or maximised down to `scope`."""
        if out is None:
            sizes = dict(zip(a.scope + b.scope, a.values.shape + b.values.shape, strict=True))
            out = np.empty([sizes[variable] for variable in scope])
        if a.is_zero or b.is_zero:
            out[...] = 0
            return Table(scope, out, top=-math.inf, bottom=math.inf)
        if a.values.size < b.values.size:
            a, b = b, a
        shift_a, shift_b = math.floor(a.top), math.floor(b.top)
        logarithmic = a.logarithmic or b.logarithmic or a.top - a.bottom + b.top - b.bottom > LINEAR_RANGE
        rescale = (-shift_b, -shift_a) if logarithmic else (2.0**-shift_b, 2.0**-shift_a)
        arithmetic = Arithmetic(maximise, logarithmic, rescale)
        if b.values.size >= self._blas_from**2 and not (maximise or logarithmic) and self._suits_blas(a, b, scope):
            from bn_cli.runtime.blas import multiply

            top, bottom = multiply(out, scope, a, b, arithmetic, self.machine, self._kernel)
        else:
            top, bottom = self._kernel(out, scope, a, b, arithmetic, self.machine)
        result = Table.measured(scope, out, a.scale + b.scale + shift_a + shift_b, logarithmic, top, bottom)
        return result.narrowed() if logarithmic else result

    def _suits_blas(self, a: Table, b: Table, scope: Scope) -> bool:
        sizes = dict(zip(a.scope + b.scope, a.values.shape + b.values.shape, strict=True))
        left, right, kept = set(a.scope), set(b.scope), set(scope)
        sides = [math.prod([sizes[v] for v in side]) for side in (left - right, right - left, left - kept)]
        return left - kept == right - kept and min(sides) >= self._blas_from and math.prod(sides) >= 2**16
