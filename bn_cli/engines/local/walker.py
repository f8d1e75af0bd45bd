"""Steps from one assignment to another: annealing, exact solving of large blocks, and fusion."""

from collections.abc import Sequence

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import Array, States
from bn_cli.engines.energy import Energy
from bn_cli.engines.local import reference
from bn_cli.engines.local.landscape import Landscape, Mask
from bn_cli.engines.protocol import Candidate
from bn_cli.runtime.backend import backend_name

try:
    from bn_cli.engines import _moves
except ImportError:
    COMPILED = False
else:
    COMPILED = True

BLOCK = 2**10  # entries of a bucket, in a block of the usual size
_FEW_BLOCKS = 30
_TIE_BREAK = 1e-7  # noise that lets a step cross a plateau
_MAX_BLOCK_WORK = 2**27  # entries of a bucket, times tables
_BETWEEN_POLLS = 2**22  # entries that annealing may read
_WINDOWS = (30, 60, 120, 240, 10**9)  # variables


class Walker:
    """A block is a neighbourhood of low treewidth (Hamze and de Freitas, 2004; Selby, 2014)."""

    def __init__(self, energy: Energy, backend: str | None, budget: Budget) -> None:
        self.landscape = land = Landscape(energy)
        self.rng, self._energy, self._budget = np.random.default_rng(0), energy, budget
        self._moves: _moves.Moves | reference.Moves
        if COMPILED and backend_name(backend) == "native":
            self._moves = _moves.Moves(land.first, land.logs, land.starts, land.owners, land.variables, land.strides)
        else:
            self._moves = reference.Moves(land, budget)
        self._max_entries = _MAX_BLOCK_WORK / len(land.scopes)
        while self._max_entries > 1 and not budget.fits(8 * len(land.sizes) * self._max_entries):
            self._max_entries /= 2

    def candidate(self, states: States) -> Candidate | None:
        land = self.landscape
        return self._energy.candidate(states.tolist(), land.value(states)) if land.is_possible(states) else None

    def any_possible(self) -> Candidate | None:
        """An assignment that meets no zero, if a short search finds one."""
        states = self.rng.integers(self.landscape.sizes)
        for _ in range(_FEW_BLOCKS):
            if found := self.candidate(states):
                return found
            states = self.descended(states, BLOCK, noise=self.landscape.penalty / 20)
        return None

    def temperatures(self, states: States, quantiles: Sequence[float]) -> Array:
        """On the model's own scale: quantiles of what single changes cost, zeros aside once those are gone."""
        land = self.landscape
        costs = abs(land.fields(states))
        costs = costs[(costs > _TIE_BREAK) & (costs < (land.penalty / 2 if land.is_possible(states) else np.inf))]
        return np.quantile(costs if len(costs) else np.ones(1), quantiles)

    def annealed(self, states: States, temperatures: Array, max_seconds: float = np.inf) -> States:
        """A sweep of Gibbs sampling at each temperature, as far as time allows (Geman and Geman, 1984)."""
        states, fields, until = states.copy(), self.landscape.fields(states), self._budget.clock() + max_seconds
        sweeps = 1 + _BETWEEN_POLLS // self.landscape.sweep_work
        for first in range(0, len(temperatures), sweeps):
            self._budget.poll("Searching")
            self._moves.anneal(states, fields, temperatures[first : first + sweeps])
            if self._budget.clock() > until:
                break
        return states

    def descended(self, states: States, max_entries: float, noise: float = 0.0) -> States:
        """The best in a random block, under Gumbel noise on every state."""
        return self._solved(states, self._noise(noise), max_entries)

    def fused(self, states: States, other: States) -> States:
        """No worse than the first, with the best of both where they differ (Lempitsky and others, 2010)."""
        either = self.landscape.taken(states) | self.landscape.taken(other)
        return self._solved(states, np.where(either, 0, -np.inf), 4 * BLOCK)

    def descended_with_sums(self, states: States, summed: Mask, noise: float) -> States:
        """The best in a window round a maximised variable. Sums reach further, but to the window's edge at most."""
        land, size = self.landscape, self.rng.choice(_WINDOWS)
        free = np.full(len(states), size >= len(states))
        if size < len(states):
            window = self._window(int(self.rng.choice(np.flatnonzero(~summed))), size)
            free[window] = summed[window]
            free[window[: size // 2 + 1]] = True
        bias = np.where(summed[land.variable_of], 0, self._noise(noise))
        bias[~(free[land.variable_of] | land.taken(states))] = -np.inf
        return self._solved(states, bias, 16 * BLOCK, summed)

    def _window(self, centre: int, size: int) -> list[int]:
        window, seen = [centre], {centre}
        for variable in window:
            if len(window) >= size:
                break
            self.rng.shuffle(new := list(self.landscape.graph.neighbours[variable] - seen))
            window += new
            seen.update(new)
        return window[:size]

    def _noise(self, scale: float) -> Array:
        return self.rng.gumbel(0, scale + _TIE_BREAK, len(self.landscape.variable_of))

    def _solved(self, states: States, bias: Array, max_entries: float, summed: Mask | None = None) -> States:
        self._budget.poll("Searching")
        summed = np.zeros(len(states), bool) if summed is None else summed
        self._moves.solve_block(states := states.copy(), bias, summed, min(max_entries, self._max_entries))
        return states
