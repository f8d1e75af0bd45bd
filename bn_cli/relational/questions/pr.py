"""The probability of the evidence. Under mln that is the ratio of two partition functions."""

import math
from dataclasses import replace
from decimal import Decimal
from functools import partial

from bn_cli.core.options import Options
from bn_cli.core.result import Probability
from bn_cli.errors import ImpossibleEvidence
from bn_cli.relational.algebra.precise import LOG_ZERO, precisely
from bn_cli.relational.ground.scale import Scale
from bn_cli.relational.methods import count_or_ground, given_planner
from bn_cli.relational.model.instance import Instance
from bn_cli.relational.model.logic import Atom
from bn_cli.relational.questions.asking import COUNTED, Asking, to_log10, with_constant


@precisely
def pr(asking: Asking) -> Probability:
    instance, options = asking.instance, asking.options
    weight, scale = _weight(asking, instance, options)
    if instance.directed:
        return _checked(weight, scale)
    total, total_scale = weight, scale
    if observed := instance.findings or instance.constraints:
        plain = replace(
            options.for_side_question(), engine=options.engine, approximate=options.approximate, max_width=None
        )
        total, total_scale = _weight(asking, replace(instance, evidence={}, constraints=(), likelihoods=()), plain)
    if total.log10_pr == -math.inf:
        raise ImpossibleEvidence("no world satisfies the hard formulae")
    # The constants may be huge and nearly equal, so they are subtracted before either is rounded.
    offset = to_log10(scale.constant - total_scale.constant)
    found = replace(
        weight,
        log10_pr=weight.log10_pr - total.log10_pr + offset,
        log10_z=_checked(total, total_scale).log10_pr,
        exact=weight.exact and total.exact,
    )
    if observed and found.exact:
        scale.check_logarithm(weight.log10_pr, found.log10_pr * math.log(10))
        total_scale.check_logarithm(total.log10_pr, found.log10_pr * math.log(10))
    if options.approximate:
        (least, most), (least_total, most_total) = _bounds(weight), _bounds(total)
        bounds = least - most_total + offset, most - least_total + offset
        bounds = (found.log10_pr,) * 2 if found.exact else bounds
        found = replace(
            found, log10_lower=bounds[0], log10_upper=bounds[1] if instance.likelihoods else min(bounds[1], 0.0)
        )
    return found


def _weight(asking: Asking, instance: Instance, options: Options) -> tuple[Probability, Scale]:
    """Z under the evidence, but for the constant of the scale."""

    grounded = partial(asking.grounded, instance, not instance.directed, "sum")

    def counted(found: list[list[Decimal]]) -> tuple[Probability, Scale]:
        log10, scale = (-math.inf, Scale()) if found[0][0] == LOG_ZERO else (0.0, Scale(found[0][0]))
        bound = log10 if options.approximate else None
        return Probability(log10_pr=log10, log10_lower=bound, log10_upper=bound, stats=COUNTED), scale

    if instance.semantics == "mean-field":
        return grounded(options, asking.budget)
    asked: list[Atom] | None = [] if instance.directed else None
    planners = [given_planner(instance, (), None)]
    return count_or_ground(instance, asked, options, asking.budget, lambda: planners, counted, grounded)


def _checked(found: Probability, scale: Scale) -> Probability:
    restored = with_constant(found, scale.constant)
    if found.exact:
        scale.check_logarithm(found.log10_pr, restored.log10_pr * math.log(10))
    return restored


def _bounds(found: Probability) -> tuple[float, float]:
    if found.log10_lower is None or found.log10_upper is None:
        return (found.log10_pr, found.log10_pr) if found.exact else (-math.inf, math.inf)
    return found.log10_lower, found.log10_upper
