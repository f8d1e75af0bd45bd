"""Many cases in one pass: they are one more axis, and their evidence is a table of indicators."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import UNOBSERVED, Array, States
from bn_cli.engines.answer import Answer, stacked
from bn_cli.engines.elimination.flat import FlatProgram, runs_flat
from bn_cli.engines.elimination.job import Job
from bn_cli.engines.part import Part
from bn_cli.engines.problem import Problem, Unbatchable
from bn_cli.planning import cost
from bn_cli.planning.plan import Plan
from bn_cli.planning.search import Search
from bn_cli.planning.task import CASES
from bn_cli.planning.tree import Tree
from bn_cli.runtime.runner import new_arena
from bn_cli.runtime.table import Table

_PLANNED_CASES = 256
_MAX_CASES = 2048  # in one pass
_MIN_CASES = 32  # enough to fill the kernel's lanes
_CACHE_ENTRIES = 2**21  # the largest table of a pass, if it can be helped
_MANY_COLUMNS = 200
_WORTH_TWO_ORDERS = 2e-3  # predicted seconds
_SEARCH_GAINS = 30  # at most, as a factor


class Batch:
    """One plan for all cases that observe some of a query's `observing` variables. Raises Unbatchable."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self._part = problem, problem.whole
        task = self._part.task
        if len(task.asked) == 1:  # as an axis of the root, it needs no backward pass
            task = replace(task, kept=task.asked, asked=())
        indicators = [(v, CASES) if v in task.sizes else (CASES,) for v in problem.query.observing]
        scopes, sizes = [*task.scopes, *indicators, (CASES,)], {**task.sizes, CASES: _PLANNED_CASES}
        with_cases = replace(task, scopes=scopes, sizes=sizes, kept=(*task.kept, CASES))
        search = problem.search(with_cases, budget)
        is_long = len(indicators) > _MANY_COLUMNS
        if not problem.options.order and (is_long or search.best.seconds > _WORTH_TWO_ORDERS):
            # A heuristic that sees the cases puts off joining them at any price, which is sometimes far too high.
            blind = Search(with_cases, problem.options, budget, problem.search(task, budget).finish(budget).order)
            search = blind if is_long or blind.best.seconds < search.best.seconds else search
        self._tree = search.finish(budget) if _is_worthwhile(search.best, _SEARCH_GAINS) else search.best
        self.predicted_seconds = self._tree.seconds
        self._plans: dict[int, Plan] = {}
        self._arenas: dict[int, list[Array]] = {}
        self._flat: FlatProgram | None = None
        largest = max([max(self._tree.sizes[len(task.scopes) :]) / _PLANNED_CASES, *task.sizes.values()])
        fitting = _CACHE_ENTRIES / max(largest, 4 * len(scopes))  # very many small tables fill the cache too
        self._cases = int(min(max(2 ** math.floor(math.log2(fitting)), _MIN_CASES), _MAX_CASES))
        if not _is_worthwhile(self._tree):
            raise Unbatchable
        while not budget.fits(peak := self._peak_bytes(budget)):
            if self._cases == 1:
                raise Unbatchable
            self._cases //= 2
        self._side_by_side = budget.threads if budget.fits(budget.threads * peak) else budget.free_bytes() // peak

    def _peak_bytes(self, budget: Budget) -> int:
        indicators = sum(self._tree.sizes[len(self._part.leaves) : len(self._tree.task.scopes)]) / _PLANNED_CASES
        tables = int(self._tree.bytes_at_most * max(self._cases / _PLANNED_CASES, 1))
        if not budget.fits(4 * budget.threads * tables):  # else the exact figure is not worth compiling a plan for
            tables = self._plan(self._cases).storage.peak_bytes
        return tables + int(8 * self._cases * indicators)

    def _plan(self, cases: int) -> Plan:
        if cases not in self._plans:
            task = replace(self._tree.task, sizes={**self._tree.task.sizes, CASES: cases})
            self._plans[cases] = Plan(replace(self._tree, task=task))
        return self._plans[cases]

    def answers(self, cases: States, budget: Budget) -> Iterator[Answer]:
        yield stacked(list(map(self.problem.restored, self._passes(cases, budget))))._replace(width=self._tree.width)

    def _passes(self, cases: States, budget: Budget) -> list[Answer]:
        """`cases` has a row for each case, and in each column a state or UNOBSERVED."""
        if (flat := self._flat_program(len(cases), budget)) and (answer := flat.answer(budget, cases)):
            return [answer]
        groups = [cases[start : start + self._cases] for start in range(0, len(cases), self._cases)]
        if len(groups) == 1:
            return [self._pass(groups[0], budget)]
        from concurrent.futures import ThreadPoolExecutor

        # The steps are too small to share among threads, so each thread takes whole passes.
        with ThreadPoolExecutor(max(min(budget.threads, self._side_by_side), 1)) as pool:
            return list(pool.map(partial(self._pass, budget=replace(budget.quiet(), threads=1)), groups))

    def _flat_program(self, count: int, budget: Budget) -> FlatProgram | None:
        """For one case after another: a few, or so long that side by side they would drift out of one table's range."""
        if count > _MIN_CASES and len(self.problem.query.observing) <= _MANY_COLUMNS:
            return None
        problem, plan, first = self.problem, self._plan(1), len(self._part.leaves)
        if self._flat or problem.demand.top > 1:
            return self._flat
        if runs_flat(plan, self._part.leaves, problem.options.backend, budget):
            leaves = self._leaves(np.full((len(problem.query.observing), 1), UNOBSERVED))
            self._flat = FlatProgram(plan, leaves, range(first, len(leaves) - 1))
        return self._flat

    def __getstate__(self) -> dict[str, object]:
        """A worker on a cluster makes its own native program."""
        return vars(self) | {"_flat": None}

    def _leaves(self, columns: States) -> list[Table]:
        indicators = map(self._indicator, self.problem.query.observing, columns)
        return [*self._part.leaves, *indicators, Table((CASES,), np.ones(columns.shape[1]))]

    def _pass(self, cases: States, budget: Budget) -> Answer:
        problem, count = self.problem, len(cases)
        # Padding to a power of four saves compiling a plan for every count.
        columns = cases.T.take(range(min(4 ** math.ceil(math.log2(count) / 2), self._cases)), axis=1, mode="clip")
        plan = self._plan(columns.shape[1])
        part = Part(plan.task, self._leaves(columns))
        with self._arena(plan) as arena:
            answer = Job(part, plan, problem.options.backend, problem.demand.top, arena=arena).solve(budget)
        return answer._replace(
            log10_values=answer.log10_values[:count],
            distributions={scope: table[:count] for scope, table in answer.distributions.items()},
            states={variable: states[:count] for variable, states in answer.states.items()},
        )

    @contextmanager
    def _arena(self, plan: Plan) -> Iterator[Array]:
        """Kept for the next pass, which so touches no fresh pages."""
        spare = self._arenas.setdefault(plan.task.cases, [])
        try:
            arena = spare.pop()
        except IndexError:
            arena = new_arena(plan)
        yield arena
        spare.append(arena)

    def _indicator(self, variable: int, observed: States) -> Table:
        if variable not in (sizes := self._part.task.sizes):  # it has one state, or no case is possible
            return Table((CASES,), np.ones(len(observed)))
        agrees = (observed == np.arange(sizes[variable])[:, None]) | (observed == UNOBSERVED)
        return Table((variable, CASES), agrees.astype(float))


def _is_worthwhile(tree: Tree, slack: float = 1) -> bool:
    """A wide network is better off a case at a time, because each case's evidence cuts its width."""
    return tree.seconds / _PLANNED_CASES < slack * cost.PER_TABLE_PLANNED * len(tree.task.scopes)
