"""Answering one case of a problem as it stands: the quick parts by elimination, and the others by a portfolio."""

import math
from collections.abc import Iterator

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import States
from bn_cli.engines.answer import Answer, combined
from bn_cli.engines.elimination import engine as elimination
from bn_cli.engines.part import Part
from bn_cli.engines.problem import Problem, Subproblem
from bn_cli.engines.table import eligible

_QUICK = 0.15  # predicted seconds of arithmetic, below which elimination needs no rival
_SLOW_TO_ORDER = 5000  # tables: in a part with more, approximations start before the first order is found


class Single:
    """The method for one case. It has a search for each part, which has begun unless the part is very large."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self._problem = problem
        self.searches = {part: problem.search(part.task, budget) for part in problem.parts}
        self.predicted_seconds = sum(map(self._forecast, problem.parts))

    def answers(self, cases: States, budget: Budget) -> Iterator[Answer]:
        problem, chosen = self._problem, self._problem.options.engine
        quick = {part: search for part, search in self.searches.items() if not chosen and self._is_quick(part, budget)}
        hard = Subproblem(problem, {part: search for part, search in self.searches.items() if part not in quick})
        easy = elimination.answer(Subproblem(problem, quick), budget)
        if not hard.searches or easy.log10_value == -np.inf:
            yield problem.restored(easy)
            return
        from bn_cli.engines.portfolio import race

        for answer in race([chosen] if chosen else eligible(hard.goal, problem.options), hard, budget):
            if answer.bounds and problem.demand.maximised and not answer.states:
                answer = answer._replace(log10_values=np.array([[answer.bounds[0]]]))  # an estimate is no weight
            yield problem.restored(combined([easy, answer], problem.demand.top))

    def _forecast(self, part: Part) -> float:
        problem = self._problem
        is_put_off = problem.options.approximate and not problem.has_order and len(part.leaves) > _SLOW_TO_ORDER
        return math.inf if is_put_off else self.searches[part].best.seconds

    def _is_quick(self, part: Part, budget: Budget) -> bool:
        options = self._problem.options
        if self._forecast(part) > min(_QUICK, budget.seconds_left() / 10) or options.cluster:
            return False
        tree = self.searches[part].best
        return (options.max_width is None or tree.width <= options.max_width) and budget.fits(tree.bytes_at_most)
