"""Answering one case of a problem as it stands: the quick parts by elimination, and the others by a portfolio."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import States
from bn_cli.engines.answer import Answer, combined
from bn_cli.engines.elimination import engine as elimination
from bn_cli.engines.part import Part
from bn_cli.engines.problem import Problem, Subproblem
from bn_cli.engines.protocol import Incumbent
from bn_cli.engines.table import eligible
from bn_cli.planning.search import Search

_QUICK = 0.15  # predicted seconds of arithmetic, below which elimination needs no rival
_SLOW_TO_ORDER = 5000  # tables: in a part with more, approximations start before the first order is found


class Single:
    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem = problem
        self.searches = {part: problem.search(part.task, budget) for part in problem.parts}
        self.predicted_seconds = sum(
            [math.inf if self._is_put_off(part) else search.best.seconds for part, search in self.searches.items()]
        )

    def _is_put_off(self, part: Part) -> bool:
        return self.problem.options.approximate and not self.problem.has_order and len(part.leaves) > _SLOW_TO_ORDER

    def answers(self, cases: States, budget: Budget) -> Iterator[Answer]:
        problem, chosen = self.problem, self.problem.options.engine
        hard = {
            part: search
            for part, search in self.searches.items()
            if chosen or self._is_put_off(part) or not self._is_quick(search, budget)
        }
        easy = self._eliminate({part: search for part, search in self.searches.items() if part not in hard}, budget)
        if not hard or easy.log10_value == -np.inf:
            yield problem.restored(easy)
            return
        from bn_cli.engines.portfolio import race

        subproblem = Subproblem(problem, hard)
        for answer in race([chosen] if chosen else eligible(subproblem.goal, problem.options), subproblem, budget):
            if answer.bounds and problem.demand.maximised and not answer.states:
                answer = answer._replace(log10_values=np.array([[answer.bounds[0]]]))  # an estimate is no weight
            yield problem.restored(combined([easy, answer], problem.demand.top))

    def _eliminate(self, searches: Mapping[Part, Search], budget: Budget) -> Answer:
        subproblem = Subproblem(self.problem, searches)
        *_, last = elimination.solve(subproblem, Incumbent(subproblem.part.task), budget)
        assert last.answer
        return last.answer

    def _is_quick(self, search: Search, budget: Budget) -> bool:
        tree, options = search.best, self.problem.options
        if tree.seconds > min(_QUICK, budget.seconds_left() / 10) or options.cluster:
            return False
        within_width = options.max_width is None or tree.width <= options.max_width
        return within_width and budget.fits(tree.bytes_at_most)
