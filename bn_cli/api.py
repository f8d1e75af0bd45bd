"""The functions that programs and the commands call. Everything here goes by name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from bn_cli.errors import InputError
from bn_cli.formats.registry import format_of, read_network
from bn_cli.formats.source import Location, Source
from bn_cli.inference import explanations, sums
from bn_cli.model import Evidence, Factor, Network
from bn_cli.options import Options
from bn_cli.results import Beliefs, Explanation, Ordering, Probability

Model: TypeAlias = Network
Observed: TypeAlias = Mapping[str, str] | Iterable[tuple[str, str]]
Likelihoods: TypeAlias = Mapping[str, Sequence[float]] | Iterable[tuple[str, Sequence[float]]]

MOST_TOP = 100_000


def load(location: Location) -> Model:
    """A model in any format that bn reads, compressed with gzip or not; "-" is standard input."""
    source = Source.read(location)
    return read_network(source, format_of(source))


def pr(
    model: Model, evidence: Observed = (), *, likelihoods: Likelihoods = (), options: Options | None = None
) -> Probability:
    """The probability of the evidence; for a Markov network, the partition function under it."""
    network, observed = _network(model, evidence, likelihoods)
    return sums.pr(network, observed, options or Options())


def bel(
    model: Model,
    query: Sequence[str] = (),
    evidence: Observed = (),
    *,
    joint: bool = False,
    likelihoods: Likelihoods = (),
    options: Options | None = None,
) -> Beliefs:
    """The posterior of each query variable (by default, of every unobserved one), or their joint."""
    network, observed = _network(model, evidence, likelihoods)
    asked = network.indices(query) or network.unobserved(observed)
    return (sums.joint if joint else sums.bel)(network, observed, asked, options or Options())


def mpe(
    model: Model,
    evidence: Observed = (),
    *,
    top: int | None = None,
    likelihoods: Likelihoods = (),
    options: Options | None = None,
) -> Explanation:
    """The most probable assignment to all unobserved variables, or the `top` best."""
    network, observed = _network(model, evidence, likelihoods)
    return explanations.mpe(network, observed, options or Options(), _checked_top(top))


def map(
    model: Model,
    query: Sequence[str],
    evidence: Observed = (),
    *,
    top: int | None = None,
    likelihoods: Likelihoods = (),
    options: Options | None = None,
) -> Explanation:
    """The most probable assignment to the query variables, the others summed out, or the `top` best."""
    network, observed = _network(model, evidence, likelihoods)
    asked = network.indices(query)
    return explanations.marginal_map(network, observed, asked, options or Options(), _checked_top(top))


def order(
    model: Model,
    query: Sequence[str] = (),
    evidence: Observed = (),
    *,
    search_seconds: float | None = None,
    options: Options | None = None,
) -> Ordering:
    """An elimination order for the whole model, the query variables last, with its widths and cost."""
    from bn_cli.inference.order import order

    network, observed = _network(model, evidence, ())
    return order(network, observed, network.indices(query), options or Options(), search_seconds)


def _network(model: Model, evidence: Observed, likelihoods: Likelihoods) -> tuple[Network, Evidence]:
    observed = model.evidence(evidence.items() if isinstance(evidence, Mapping) else evidence)
    pairs = likelihoods.items() if isinstance(likelihoods, Mapping) else likelihoods
    soft = tuple([_likelihood(model, name, weights) for name, weights in pairs])
    return (replace(model, factors=model.factors + soft) if soft else model), observed


def _likelihood(network: Network, name: str, weights: Sequence[float]) -> Factor:
    index = network.variable_names.index(name)
    variable, values = network.variables[index], np.array(weights, dtype=float)
    if values.shape != (len(variable.states),):
        states = ", ".join(variable.states)
        raise InputError(f"the likelihood of {variable.name} needs a weight for each of its states: {states}")
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise InputError(f"the weights in the likelihood of {variable.name} must be finite and not negative")
    return Factor((index,), values + 0.0)


def _checked_top(top: int | None) -> int | None:
    if top is not None and not 1 <= top <= MOST_TOP:
        raise InputError(f"--top must be from 1 to {MOST_TOP:,}")
    return top
