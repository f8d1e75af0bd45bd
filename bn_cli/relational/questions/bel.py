"""The distributions of atoms, formulae and counts."""

import math
from dataclasses import replace
from decimal import Decimal
from itertools import chain, islice

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.options import Options
from bn_cli.core.result import Beliefs, JointEntry
from bn_cli.relational.ground.scale import TOLERANCE, Scale
from bn_cli.relational.mean_field import MeanField
from bn_cli.relational.methods import Distribution, Planner, count_or_ground, joint_planners, log_total
from bn_cli.relational.model.logic import shape_of
from bn_cli.relational.model.model import Semantics
from bn_cli.relational.questions.asking import COUNTED, Asking, to_log10, with_constant


def bel(asking: Asking) -> Beliefs:
    instance, joint, name = asking.instance, asking.question.joint, asking.instance.model.atom_name

    def grounded(options: Options, budget: Budget) -> Beliefs:
        return from_grounding(
            *asking.grounded(instance, not asking.targets, "sum", options, budget), instance.semantics
        )

    atoms = asking.targets or asking.unobserved()
    if not atoms or (instance.semantics == "mean-field" and (joint or instance.likelihoods)):
        return grounded(asking.options, asking.budget)
    kinds = {atom: atom if joint else instance.typical(atom) for atom in atoms}
    typical = list(dict.fromkeys(kinds.values()))

    def counted(found: list[list[Decimal]]) -> Beliefs:
        log_weights, shape, entries = chain(*found), shape_of(typical), None
        distributions = [
            Distribution([*islice(log_weights, size)], "lifted") for size in ([math.prod(shape)] if joint else shape)
        ]
        chances = [one.probabilities for one in distributions]
        if joint:
            table = chances[0].reshape(shape)
            entries = tuple(JointEntry(asking.named(atoms, at), float(table[at])) for at in np.ndindex(shape))
            chances = [np.moveaxis(table, axis, 0).reshape(size, -1).sum(axis=1) for axis, size in enumerate(shape)]
        by_kind = {
            one: dict(zip(one.predicate.states, own.tolist(), strict=True))
            for one, own in zip(typical, chances, strict=True)
        }
        marginals = {name(atom): dict(by_kind[kind]) for atom, kind in kinds.items()}
        log10_pr = to_log10(log_total(distributions[0].log_weights)) if instance.semantics == "rlr" else None
        return Beliefs(marginals=marginals, joint=entries, log10_pr=log10_pr, stats=COUNTED)

    def planners() -> list[Planner]:
        asked = [typical] if joint else [[atom] for atom in typical]
        return [planner for together in asked for planner in joint_planners(instance, together)]

    if instance.semantics == "mean-field":
        return counted([*map(MeanField(instance, asking.budget).log_weights, typical)])
    return count_or_ground(instance, asking.targets or None, asking.options, asking.budget, planners, counted, grounded)


def from_grounding(found: Beliefs, scale: Scale, semantics: Semantics) -> Beliefs:
    """The beliefs of the model, from those of its ground network."""
    if found.log10_pr is not None:
        scale.check(found.log10_pr, _harmless_shift(found))
    if semantics == "mln":  # that figure is Z(e), and of just the part that was grounded
        return replace(found, log10_pr=None, log10_lower=None, log10_upper=None)
    return with_constant(found, scale.constant)


def _harmless_shift(found: Beliefs) -> float:
    """The largest error in log weights that keeps every probability within the tolerance."""
    chances = (chance for marginal in found.marginals.values() for chance in marginal.values())
    doubt = max((min(chance, 1 - chance) for chance in chances), default=0)
    return math.log1p(TOLERANCE / max(2 * doubt, 1e-100))
