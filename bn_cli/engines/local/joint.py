"""Iterated local search over every variable, with restarts whose results are fused."""

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import States
from bn_cli.engines.local.walker import BLOCK, Walker
from bn_cli.engines.turns import Turns

_GAIN = 1e-9  # in a natural log; less may be rounding
_RESTART_AFTER = 10  # proposals without a gain
_MIN_SWEEPS, _FIRST_MAX_SWEEPS, _GROWTH = 30, 100.0, 1.1  # of an annealing
_LONG_ANNEALING = 1.0  # seconds, after which one is cut short
_HOTTEST = 0.7  # as a quantile of the costs of single changes


class JointSearch:
    """Methods take turns to propose an assignment, and the present run takes from it whatever is better."""

    run: States  # where the present run stands

    def __init__(self, walker: Walker, budget: Budget) -> None:
        self._walker, self._rng, self._clock, self._value = walker, walker.rng, budget.clock, walker.landscape.value
        self._turns = {self._anneal: Turns(2.0), self._shake: Turns(0.8), self._quench: Turns(0.4)}
        self._max_sweeps, self._stale = _FIRST_MAX_SWEEPS, 0
        self._restart(0.4)
        self.best = self.run

    def step(self) -> bool:
        """Whether the best has gained."""
        if restarts := self._stale > _RESTART_AFTER:
            self._restart(self._rng.uniform(0.3, 0.95))
        method, started = min(self._turns, key=lambda method: self._turns[method].due()), self._clock()
        self.run, gained = self._fused(self.run, method())
        self._turns[method].record(self._clock() - started, gained)
        self._stale = 0 if gained else self._stale + (method != self._quench)
        return (gained or restarts) and self.admit(self.run)

    def admit(self, states: States) -> bool:
        """Fuses them with the best. Whether that is a gain."""
        self.best, gained = self._fused(self.best, states)
        return gained

    def _restart(self, quantile: float) -> None:
        """From random states, because no usual temperature leaves a deep basin."""
        self.run = self._walker.annealed(self._rng.integers(self._walker.landscape.sizes), np.full(2, _GAIN))
        self.run, self._stale = self._anneal(quantile), 0

    def _fused(self, states: States, proposal: States) -> tuple[States, bool]:
        fused = self._walker.fused(*sorted([proposal, states], key=self._value, reverse=True))
        return fused, self._value(fused) > self._value(states) + _GAIN

    def _anneal(self, quantile: float | None = None) -> States:
        """Most sweeps go to one band of temperatures. The best band and length are not known, so they vary."""
        walker, started = self._walker, self._clock()
        coldest, hot = walker.temperatures(self.run, [0.01, quantile or self._rng.uniform(0.02, _HOTTEST)])
        band = np.geomspace(
            hot / 2, hot / 10, int(_MIN_SWEEPS * (self._max_sweeps / _MIN_SWEEPS) ** self._rng.random())
        )
        cooling = np.geomspace(band[-1], min(coldest / 5, band[-1]), len(band) // 5)
        states = walker.annealed(walker.annealed(self.run, band, _LONG_ANNEALING), cooling, _LONG_ANNEALING)
        self._max_sweeps = self._max_sweeps * _GROWTH if self._clock() - started < _LONG_ANNEALING else len(band) / 2
        return walker.descended(walker.descended(states, BLOCK), BLOCK)

    def _quench(self) -> States:
        """A short annealing from random states. Where a few deep basins compete, many such beat one long run."""
        walker = self._walker
        (hot,) = walker.temperatures(self.run, [self._rng.uniform(0.4, 1)])
        return walker.annealed(self._rng.integers(walker.landscape.sizes), np.geomspace(hot, hot / 300, _MIN_SWEEPS))

    def _shake(self) -> States:
        """Annealing by blocks, which can pass where zeros tie variables together."""
        (hot,), states = self._walker.temperatures(self.run, [self._rng.uniform(0.02, _HOTTEST)]), self.run
        max_entries = BLOCK * self._rng.choice([1, 8])
        for noise in np.linspace(hot / 2, 0, self._rng.integers(4, 20)):
            states = self._walker.descended(states, max_entries, noise)
        return states
