"""On random small models, counting, grounding and listing every world give the same answers."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pytest
from relational.reading import written
from relational.worlds import RandomModel, name_of

import bn_cli
from bn_cli import ImpossibleEvidence, InputError, Options

MODELS = 150
GROUNDED = Options(engine="elimination")


def log10_total(log_weights: Any) -> float:
    return float(np.logaddexp.reduce(log_weights) / np.log(10))


def check(seed: int, semantics: str) -> str:
    """How the model was answered."""
    random = RandomModel(seed, directed=semantics == "rlr")
    model = written(random.text).with_semantics(semantics)
    prior = random.log_weights()
    if prior is None:
        with pytest.raises(InputError, match="no value"):
            bn_cli.bel(model)
        return "no value"
    evidence, agrees = random.evidence()
    weights = np.where(agrees, prior, -np.inf)
    atom = random.random.choice(random.atoms)
    name, states = name_of(atom), random.states[atom[0]]
    if weights.max() == -np.inf:
        for options in (Options(), GROUNDED):
            with pytest.raises(ImpossibleEvidence):
                bn_cli.bel(model, [name], evidence, options=options)
        return "impossible"

    total = log10_total(weights)
    marginal = [
        10 ** (log10_total(np.where(random.worlds[atom] == at, weights, -np.inf)) - total) for at in range(len(states))
    ]
    for options in (Options(), GROUNDED):
        found = bn_cli.bel(model, [name], evidence, options=options)
        assert found.marginals[name] == pytest.approx(dict(zip(states, marginal, strict=True)), abs=1e-10)
        probability = bn_cli.pr(model, evidence, options=options)
        assert probability.log10_pr == pytest.approx(total - log10_total(prior), abs=1e-9)
        assert probability.log10_z == (pytest.approx(log10_total(prior)) if semantics == "mln" else None)

    best = bn_cli.mpe(model, evidence, top=3).top or ()
    ranked = np.sort(weights[np.isfinite(weights)])[::-1][:3] / np.log(10)
    assert [one.log10_value for one in best] == pytest.approx(ranked.tolist(), abs=1e-9)
    chosen = dict(evidence) | best[0].assignment
    world = np.ravel_multi_index(
        [random.states[one[0]].index(chosen[name_of(one)]) for one in random.atoms], random.shape
    )
    assert weights[world] == pytest.approx(weights.max(), abs=1e-9)
    assert bn_cli.map(model, [name], evidence).log10_value == pytest.approx(total + np.log10(max(marginal)), abs=1e-9)

    with suppress(InputError):
        bn_cli.pr(model, evidence, options=Options(engine="lifted"))
        return "lifted" if bn_cli.bel(model, [name], evidence).stats.engine == "lifted" else "grounded"
    assert random.wild or semantics == "rlr" or any(len(rule.variables) > 2 for rule in random.rules)
    return "grounded"


@pytest.mark.parametrize("semantics", ["mln", "rlr"])
def test_random_models(semantics: str) -> None:
    ways: Counter[str] = Counter()
    for seed in range(MODELS):
        try:
            ways[check(seed, semantics)] += 1
        except BaseException as error:
            error.add_note(f"seed {seed}:\n{RandomModel(seed, semantics == 'rlr').text}")
            raise
    assert ways["lifted"] > MODELS / 2
    assert ways["grounded"] > 2
    assert ways["impossible"] > 5


@pytest.mark.parametrize("rule", ["1: q | r(x) | !r(x)", "0: q & r(Ann)", "1: q & s(x) | q & !s(x)"])
def test_a_parent_that_cancels_out_still_needs_a_value(rule: str) -> None:
    text = f"population P = 3 {{Ann}}\npredicate r(P)\npredicate s(P) given r\npredicate q given r, s\n{rule}\n"
    text += "1: s(x) & r(x)\n"
    for options in (Options(), GROUNDED):
        with pytest.raises(InputError, match="no value"):
            bn_cli.bel(written(text + "hard: r(x) & x != y"), ["q"], options=options)
    sound = written(text + "hard: r(x) | x != Ann")
    assert bn_cli.bel(sound.with_sizes({"": 10**9}), ["q"]).stats.engine == "lifted"
    lifted, grounded = (bn_cli.bel(sound, ["q"], options=one).marginals["q"] for one in (None, GROUNDED))
    assert lifted == pytest.approx(grounded)
