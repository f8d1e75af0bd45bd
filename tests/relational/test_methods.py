"""The choice between counting and grounding."""

import math
from dataclasses import replace

import pytest
from relational.reading import example, written

from bn_cli import Options
from bn_cli.core.budget import Budget, OutOfTime
from bn_cli.core.query import Question
from bn_cli.relational.lifted.planning import Plan
from bn_cli.relational.methods import count_or_ground, weight_plan
from bn_cli.relational.resolution import resolve


@pytest.mark.parametrize(
    ("size", "seconds_each", "engine", "method", "planned"),
    [
        (3, 0.5, None, "grounded", 3),
        (3, 0.01, None, "counted", 32),
        (1000, 0.5, None, "counted", 32),
        (3, 0.5, "lifted", "counted", 32),
    ],
)
def test_slow_planning_gives_way_to_a_small_grounding(size, seconds_each, engine, method, planned):
    spent = []
    budget = Budget(clock=lambda: sum(spent))
    instance = resolve(example("smokers"), Question("pr"), budget, {"Person": size}).instance

    def planner():
        spent.append(seconds_each)
        return Plan(0, 0, lambda _: None)

    ways = lambda: [planner] * 32, lambda _: "counted", lambda *_: "grounded"
    assert count_or_ground(instance, None, Options(engine=engine), budget, *ways) == method
    assert len(spent) == planned


def test_planning_keeps_to_the_time_limit():
    model = written("population V = 5\npredicate r(V, V)\n0.7: exists=2 y: r(x, y) & r(y, x)")
    instance = resolve(model, Question("pr"), Budget(time_limit=1, deadline=-math.inf)).instance
    with pytest.raises(OutOfTime):
        weight_plan(instance, None)
    assert weight_plan(replace(instance, budget=Budget()), None).terms > 0
