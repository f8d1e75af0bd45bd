"""The choice between counting and grounding."""

import pytest
from relational.reading import example

from bn_cli import Options
from bn_cli.core.budget import Budget
from bn_cli.core.query import Question
from bn_cli.relational.lifted.planning import Plan
from bn_cli.relational.methods import count_or_ground
from bn_cli.relational.resolution import resolve


@pytest.mark.parametrize(
    ("size", "seconds_each", "engine", "method", "planned"),
    [
        (3, 0.5, None, "grounded", 1),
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
