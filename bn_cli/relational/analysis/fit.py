"""Maximum-likelihood parameters from frequencies that were observed at several population sizes."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import Array
from bn_cli.core.options import Options
from bn_cli.errors import InputError
from bn_cli.relational.analysis.frequencies import Frequency
from bn_cli.relational.analysis.sweep import Sweep, sweep
from bn_cli.relational.ground.scale import Imprecise
from bn_cli.relational.methods import distribution, sigmoid
from bn_cli.relational.model.model import MAX_INDIVIDUALS, MAX_WEIGHT, RelationalModel, Semantics
from bn_cli.relational.resolution import resolve_event
from bn_cli.relational.syntax.names import TooFew

_POINTS = 120  # of an extrapolation
_LINEAR_WITHIN = 30  # times the median size; a longer one is spaced geometrically
_MAX_STEPS = 100
_RANDOM_STARTS = 4
_NUDGE = 1e-4  # in log-odds, for a derivative
_CONVERGED = 1e-10  # gain in log likelihood
_EQUALLY_GOOD = 1e-6  # in log likelihood
_CLOSE = 0.02  # in log-odds, by the effect of each parameter
_HOPELESS = 100.0  # a standard error, or its effect on the log-odds


@dataclass(frozen=True)
class Estimate:
    value: float
    standard_error: float | None  # None when the data cannot determine the parameter
    determined: bool


@dataclass(frozen=True)
class Observed:
    """All the trials at one size."""

    n: int
    true: int
    total: int
    fitted: float


@dataclass(frozen=True)
class Fit:
    """The fields are those of the JSON output."""

    query: str
    semantics: Semantics
    population: str
    parameters: dict[str, Estimate]
    log_likelihood: float  # of the trials, each on its own
    deviance: float  # twice the log likelihood that is lost against the observed frequencies themselves
    converged: bool
    data: list[Observed]  # by rising size


def fit(
    model: RelationalModel,
    query: str,
    data: Sequence[Frequency],
    population: str,
    held: Sequence[str],
    evidence: Sequence[tuple[str, str]],
    options: Options,
    budget: Budget,
) -> Fit:
    """The search starts from the model's values, from zero, and from a few seeded random points."""
    population = model.population_name(population, "`population={}`")
    names = [name for name in model.parameters if name not in map(model.parameter_name, held)]
    if not names:
        raise InputError("there is no parameter to fit: name a weight with `param`, and do not set it with `params`")
    totals: dict[int, Array] = {}
    for row in data:
        totals[row.size] = totals.get(row.size, np.zeros(2)) + np.array([row.true, row.total - row.true])
    sizes = sorted(totals)
    counts = np.array([totals[size] for size in sizes])

    def log_odds(values: Array) -> Array:
        weighted, found = model.with_parameters(dict(zip(names, values.tolist(), strict=True))), []
        for size in sizes:
            budget.poll("Fitting")
            try:
                (instance, (atom,), _), state = resolve_event(weighted, query, evidence, budget, {population: size})
            except TooFew as error:
                raise InputError(f"{next(row.place for row in data if row.size == size)}: {error}") from None
            found.append(distribution(instance, atom, options, budget.quiet()).log_odds(state))
        return np.array(found)

    search = _Search(log_odds, counts)
    given = np.array([model.parameters[name] for name in names])
    if search.log_likelihood(log_odds(given)) == -math.inf:
        raise InputError(f"the hard formulae rule out what the data say about {query}, whatever the parameters")
    scales = np.maximum(abs(search.slopes(0 * given)).max(axis=0), 1)
    random = np.random.default_rng(0).normal(size=(_RANDOM_STARTS, len(names))) / scales
    peaks: list[_Peak] = []
    for start in (given, 0 * given, *random):
        peaks.append(search.climb(start, peaks))
    highest = max(peak.log_likelihood for peak in peaks)
    best, *rivals = [peak for peak in peaks if peak.log_likelihood >= highest - _EQUALLY_GOOD]
    errors = search.standard_errors(best.values)
    for rival in rivals:
        errors[abs(rival.values - best.values) > errors] = math.inf
    estimates = {
        name: Estimate(value, error if error < math.inf else None, error < math.inf)
        for name, value, error in zip(names, best.values.tolist(), errors.tolist(), strict=True)
    }
    saturated = float(np.sum(counts * np.log(np.where(counts > 0, counts, 1) / counts.sum(axis=1, keepdims=True))))
    deviance = max(2 * (saturated - best.log_likelihood), 0.0)
    fitted = [
        Observed(size, int(true), int(true + false), sigmoid(odds))
        for size, (true, false), odds in zip(sizes, counts, log_odds(best.values).tolist(), strict=True)
    ]
    return Fit(query, model.semantics, population, estimates, best.log_likelihood, deviance, best.converged, fitted)


def extrapolate(
    model: RelationalModel,
    found: Fit,
    up_to: int | None,
    evidence: Sequence[tuple[str, str]],
    options: Options,
    budget: Budget,
) -> Sweep:
    """The fitted model from the smallest observed size on, by default to three times the largest."""
    observed = [one.n for one in found.data]
    last = max(observed[-1], min(3 * observed[-1], MAX_INDIVIDUALS) if up_to is None else up_to)
    spread_out = last > _LINEAR_WITHIN * max(observed[len(observed) // 2], 1)
    between = (
        np.geomspace(observed[0] + 1, last + 1, _POINTS) - 1 if spread_out else np.linspace(observed[0], last, _POINTS)
    )
    sizes = sorted({*observed, *map(round, between.tolist())})
    fitted = model.with_parameters({name: estimate.value for name, estimate in found.parameters.items()})
    return sweep(fitted, [found.query], {found.population: sizes}, {}, [], evidence, options, budget)


@dataclass(frozen=True)
class _Peak:
    values: Array
    log_likelihood: float
    converged: bool


class _Search:
    """Fisher scoring with Levenberg and Marquardt's damping. `counts` has the true and false trials of each size."""

    def __init__(self, log_odds: Callable[[Array], Array], counts: Array) -> None:
        self._log_odds = log_odds
        self._counts = counts
        self._nudges: dict[int, float] = {}

    def log_likelihood(self, log_odds: Array) -> float:
        surprises = np.logaddexp(0, np.stack([-log_odds, log_odds], axis=1))
        return -float(np.sum(self._counts * np.where(self._counts > 0, surprises, 0)))

    def slopes(self, values: Array) -> Array:
        """The derivatives of the log-odds at each size. A weight can count n² times, so nudges are scaled to suit."""
        columns = []
        for at, unit in enumerate(np.eye(len(values))):
            for _ in range(5):
                nudge = self._nudges.get(at, _NUDGE)
                above, below = (
                    np.nan_to_num(self._log_odds(values + sign * nudge * unit), posinf=0, neginf=0) for sign in (1, -1)
                )
                column = (above - below) / (2 * nudge)
                self._nudges[at] = _NUDGE / max(float(abs(column).max()), 1)
                if nudge < 10 * self._nudges[at]:
                    break
            columns.append(np.where(abs(above - below) > 1e-13 * (1 + abs(above)), column, 0))
        return np.stack(columns, axis=1)

    def _variances(self, log_odds: Array) -> Array:
        return np.asarray(self._counts.sum(axis=1) * np.exp(-np.logaddexp(0, log_odds) - np.logaddexp(0, -log_odds)))

    def climb(self, values: Array, known: Sequence[_Peak]) -> _Peak:
        """The peak above these values. Coming close to a known one is enough."""
        log_odds, damping = self._log_odds(values), 1e-3
        height = self.log_likelihood(log_odds)
        for _ in range(_MAX_STEPS):
            slopes = self.slopes(values)
            for peak in known:
                if (
                    peak.log_likelihood >= height
                    and (abs(slopes * (values - peak.values)) < _CLOSE).all()
                    and slopes.any(axis=0).all()
                ):
                    return peak
            scales = np.maximum(np.linalg.norm(slopes, axis=0), 1e-3)
            slopes /= scales
            expected = self._counts.sum(axis=1) * np.exp(-np.logaddexp(0, -log_odds))
            gradient = slopes.T @ (self._counts[:, 0] - expected)
            information = slopes.T @ (self._variances(log_odds)[:, None] * slopes)
            ridge = np.eye(len(values)) * max(float(information.diagonal().max()), 1e-6)
            while damping < 1e12:
                step = np.linalg.solve(information + damping * ridge, gradient) / scales
                trial = np.clip(values + step, -MAX_WEIGHT / 2, MAX_WEIGHT / 2)
                with suppress(Imprecise):  # a wild step, which more damping shortens
                    gain = self.log_likelihood(trial_odds := self._log_odds(trial)) - height
                    if gain >= 0:
                        break
                damping *= 8
            else:
                return _Peak(values, height, converged=True)
            values, log_odds, height, damping = trial, trial_odds, height + gain, max(damping / 8, 1e-12)
            if gain <= _CONVERGED:
                return _Peak(values, height, converged=True)
        return _Peak(values, height, converged=False)

    def standard_errors(self, values: Array) -> Array:
        """Infinite for a parameter that others can make up for, that has no effect, or whose best value is infinite."""
        slopes = self.slopes(values)
        effects = np.maximum(abs(slopes).max(axis=0), 1e-9)
        weighted = np.sqrt(self._variances(self._log_odds(values)))[:, None] * slopes / effects
        _, strengths, directions = np.linalg.svd(
            np.vstack([weighted, np.zeros((len(values),) * 2)]), full_matrices=False
        )
        flat = strengths <= max(1e-7 * strengths[0], 1e-12)
        errors = np.linalg.norm(directions[~flat] / strengths[~flat, None], axis=0) / effects
        hopeless = (np.linalg.norm(directions[flat], axis=0) > 1e-4) | (errors * np.maximum(effects, 1) > _HOPELESS)
        return np.asarray(np.where(hopeless, math.inf, errors))
