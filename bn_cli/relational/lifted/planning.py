"""Plans for counting: what bears on a question, which arithmetic it takes, and how long."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache, partial
from importlib.util import find_spec
from math import comb
from typing import Any, Generic, NamedTuple, TypeVar

from bn_cli.core.budget import Budget
from bn_cli.errors import ImpossibleEvidence
from bn_cli.relational.algebra.components import connected
from bn_cli.relational.algebra.precise import LOG_ZERO, log_add, precisely
from bn_cli.relational.algebra.scored import Scored
from bn_cli.relational.lifted.building import schedules
from bn_cli.relational.lifted.logarithms import log_sums
from bn_cli.relational.lifted.pools import Sum
from bn_cli.relational.lifted.stages import Schedule
from bn_cli.relational.lifted.tables import NeedsFlint, NotLiftable
from bn_cli.relational.lifted.weights import Margin, Matching
from bn_cli.relational.model.instance import MAX_ATOMS, Instance
from bn_cli.relational.model.logic import Atom, CountVariable, Predicate
from bn_cli.relational.model.model import RelationalModel, is_hard
from bn_cli.relational.model.ownership import ancestors

_Value = TypeVar("_Value")

_QUICK_ENOUGH = 0.2  # seconds, for which no other sum is planned
_SECONDS_IN_DOUBLES, _SECONDS_IN_SERIES = 1.5e-9, 1.5e-7  # for one operation on one number
_OPERATIONS_PER_MOVE = 200  # of a matching


class Plan(NamedTuple, Generic[_Value]):
    seconds: float  # a forecast
    terms: int
    run: Callable[[Budget], _Value]


def partition_function(instance: Instance, histogram: CountVariable | None = None) -> Plan[list[Decimal]]:
    """log Z under the evidence, or one for each value of a count. Under rlr, Z is the probability of the evidence.

    Raises NotLiftable.
    """
    found = _quickest(partial(schedules, instance, histogram, False))
    return _plan(found, partial(_log_values, found, len(histogram.states) if histogram else 1))


def best_world(instance: Instance) -> Plan[tuple[Decimal, dict[Atom, int]]]:
    """The log weight of a most probable world, and its states. Raises NotLiftable."""
    found = _quickest(partial(schedules, instance, None, True))
    if any(block.group.size.value(instance.sizes) > MAX_ATOMS for one in found for block in one.sum.energy.blocks):
        raise NotLiftable("a quantifier has too many instances to settle one by one")
    return _plan(found, partial(_best_world, instance, found))


def _quickest(scheduled: Callable[[bool], list[Schedule]]) -> list[Schedule]:
    """A quantifier about the whole world can have its count enumerated, which cancels nothing, or else tracked."""
    options, reasons = [], []
    for tracks_all in (False, True):
        try:
            found = scheduled(tracks_all)
            if any(_traits(one.sum).is_signed for one in found) and find_spec("flint") is None:
                raise NeedsFlint
        except NotLiftable as error:
            reasons.append(error)
            continue
        options.append((sum(map(_seconds, found)), tracks_all, found))
        if options[0][0] <= _QUICK_ENOUGH or not any(_traits(one.sum).has_margins for one in found):
            break
    if not options:
        raise reasons[-1]
    return min(options)[2]


def _plan(found: Sequence[Schedule], run: Callable[[Budget], _Value]) -> Plan[_Value]:
    return Plan(sum(map(_seconds, found)), round(sum(stage.rows for one in found for stage in one.stages)), run)


class _Traits(NamedTuple):
    is_signed: bool
    needs_series: bool
    has_margins: bool


@lru_cache(maxsize=512)
def _traits(terms: Sum) -> _Traits:
    weights, rows = terms.weights, terms.energy.residuals.rows.values()
    series = (*weights.series.values(), *(residual for row in rows for residual in row.values()))
    is_signed = any(
        one.signed for one in (*weights.numbers.values(), *(one for s in series for one in s.terms.values()))
    )
    has_margins = any(isinstance(function, Margin) for function in weights.functions.values())
    needs_series = is_signed or any(weights.one.degrees) or terms.energy.parfactors.counters.has_histogram
    return _Traits(is_signed, needs_series, has_margins)


def _seconds(schedule: Schedule) -> float:
    weights, in_series = schedule.sum.weights, _traits(schedule.sum).needs_series
    products = schedule.coefficients * (schedule.coefficients + 1) // 2
    total = 0.0
    for stage in schedule.stages:
        numbers, others = weights.size(stage.product)
        if in_series:
            total += stage.rows * (len(stage.steps) + numbers / 4 + 10 * others * products)
        else:
            total += stage.rows * (8 * len(stage.steps) + 3 * numbers + 40 * others + 30 * bool(stage.kept))
    for function in (one for one in weights.functions.values() if isinstance(one, Matching)):
        total += _moves(function, schedule) * _OPERATIONS_PER_MOVE
    return min(total, 1e200) * (_SECONDS_IN_SERIES if in_series else _SECONDS_IN_DOUBLES)


def _moves(matching: Matching, schedule: Schedule) -> int:
    """About how many: one for each state, but between dense kinds one for each pair of states."""
    most = defaultdict(
        int, {one: most for stage in schedule.stages for one, most in stage.most.items()}, **schedule.sizes
    )
    members = {
        demand.kind: count.magnitude(most) for demand, count in zip(matching.demands, matching.inputs, strict=True)
    }
    crowded = [kind for kind, number in members.items() if number > 1]
    dense = sum((kind, kind) in matching.residuals.dense for kind in crowded)
    everyone = round(max(members.values()))
    demands = sum(demand.kind in crowded for demand in matching.demands)
    return comb(everyone + demands, everyone) * comb(everyone + dense, everyone)


@precisely
def _log_values(found: Sequence[Schedule], bins: int, budget: Budget) -> list[Decimal]:
    def binned(sums: Iterable[dict[int, Any]], add: Callable[[Any, Any], Any], zero: Any) -> list[Any]:
        totals = [zero] * bins
        for schedule, each in zip(found, sums, strict=True):
            for code, value in each.items():
                totals[schedule.fixed + code] = add(totals[schedule.fixed + code], value)
        return totals

    if not any(_traits(one.sum).needs_series for one in found):
        return binned((log_sums(one, budget)[0] for one in found), log_add, LOG_ZERO)
    from bn_cli.relational.lifted.tracked import log_totals, plain_sums

    def totals(number: Callable[[Any], Any], bits: int) -> list[Any]:
        return binned((plain_sums(one, number, bits, budget) for one in found), lambda one, other: one + other, 0)

    return log_totals(totals, any(_traits(one.sum).is_signed for one in found))


@precisely
def _best_world(instance: Instance, found: Sequence[Schedule], budget: Budget) -> tuple[Decimal, dict[Atom, int]]:
    from bn_cli.relational.lifted.tracked import best_along, plain_sums
    from bn_cli.relational.lifted.world import World

    def greatest(schedule: Schedule) -> Scored:
        if _traits(schedule.sum).needs_series:
            total: Scored | int = plain_sums(schedule, lambda number: number, 512, budget).get(0, 0)
            return Scored(0) * total
        logs, path = log_sums(schedule, budget)
        return best_along(schedule, path, budget) if logs else Scored(0) * 0

    best, schedule = max(((greatest(one), one) for one in found), key=lambda one: one[0].score, default=(None, None))
    if best is None or schedule is None or best.log() == LOG_ZERO:
        raise ImpossibleEvidence
    return best.log(), dict(World(schedule.sum.energy, best.trace, instance, budget).states())


def relevant(instance: Instance, focus: Sequence[Predicate] | None) -> Instance:
    """The instance without what cannot bear on the focus. Under mln that changes Z, unless the focus is None."""
    if focus is None and not instance.directed:
        return instance
    roots = [one.counted if isinstance(one, CountVariable) else one for one in focus or ()]
    roots += [constraint.predicate for constraint in instance.constraints]
    if instance.directed:
        roots += [atom.predicate for atom, _ in instance.findings]
    else:  # likelihoods of zero can leave no world at all
        roots += [atom.predicate for atom, _ in instance.likelihoods]
    model = _restricted(instance.model, instance.directed, frozenset(roots))
    evidence = {atom: state for atom, state in instance.evidence.items() if atom.predicate.name in model.predicates}
    return instance if model is instance.model else replace(instance, model=model, evidence=evidence)


@lru_cache(maxsize=64)
def _restricted(model: RelationalModel, directed: bool, roots: frozenset[Predicate]) -> RelationalModel:
    kept: Iterable[Predicate]
    if directed:
        kept = roots.union(*(ancestors(model, root) for root in roots))
    else:  # a hard formula could leave no world at all
        hard = (atom.predicate for rule in model.rules if is_hard(rule) for atom in rule.atoms)
        kept = connected([[*roots, *hard], *([atom.predicate for atom in rule.atoms] for rule in model.rules)])[0]
    predicates = {name: one for name, one in model.predicates.items() if one in kept}
    rules = [
        rule for rule in model.rules if all(one.predicate in kept for one in (rule.written if directed else rule.atoms))
    ]
    return (
        model if len(predicates) == len(model.predicates) else replace(model, predicates=predicates, rules=tuple(rules))
    )
