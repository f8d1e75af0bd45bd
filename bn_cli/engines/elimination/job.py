"""Running the plan of one part: here, or a share of its slices at a time on a cluster."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import Array
from bn_cli.engines.answer import Answer
from bn_cli.engines.elimination.flat import FlatProgram, runs_flat
from bn_cli.engines.part import Part
from bn_cli.planning.plan import Plan
from bn_cli.planning.task import CASES
from bn_cli.runtime.backend import Backend
from bn_cli.runtime.table import Table

if TYPE_CHECKING:  # a small query runs flat, and needs none of these
    from bn_cli.engines.elimination.branching import SliceBounds
    from bn_cli.runtime.cluster import Cluster
    from bn_cli.runtime.runner import Branching, Run

_MIN_SHARES = 16
_WORTH_BOUNDING = 0.2  # predicted seconds


class _Ranking:
    """The best assignments of the slices so far; of equals, the first found. Only a single case has slices."""

    def __init__(self, top: int, cases: int) -> None:
        self.best = Answer.impossible(cases)
        self._top = top

    def lower_bound(self) -> float:
        """What a slice must beat to matter."""
        values = self.best.log10_values
        return float(values[:, -1].min()) if values.shape[1] == self._top else -math.inf

    def admit(self, found: Answer) -> None:
        if not (self.best.states and found.states):
            self.best = self.best if self.best.states else found
            return
        values = np.hstack([self.best.log10_values, found.log10_values])
        kept = np.argsort(-values[0], kind="stable")[: self._top]
        states = {v: np.hstack([states, found.states[v]])[:, kept] for v, states in self.best.states.items()}
        self.best = Answer(values[:, kept], states=states)

    def admit_slices(self, run: "Run") -> None:
        from bn_cli.runtime.traceback import best_assignments

        for _ in run.slices():
            if run.tables[run.plan.program.root].log10_weights().max() > self.lower_bound():
                values, states = best_assignments(run, self._top)
                self.admit(Answer(values, states=states))


@dataclass(frozen=True, eq=False, repr=False)
class Job:
    """A part with its plan: all that a worker needs."""

    part: Part
    plan: Plan
    backend: str | None
    top: int = 1
    arena: Array | None = None  # from `new_arena`, to use again
    bounds: "SliceBounds | None" = None

    def solve(self, budget: Budget, cluster: "Cluster | None" = None) -> Answer:
        plan, job = self.plan, self
        if plan.program.compared_loops and plan.seconds > _WORTH_BOUNDING:
            from bn_cli.engines.elimination.branching import SliceBounds

            job = replace(self, bounds=SliceBounds(self.part, plan, self.backend, budget))
        if flat := self._flat_answer(budget):
            answer = flat
        elif cluster and plan.program.loops:
            answer = job._solve_on(cluster, budget)
        elif plan.task.maximised:
            answer = job.best_under((), budget)
        else:
            answer = self._of_sums(self.sums_under((), budget), budget)
        return answer._replace(width=plan.shown.width, conditioned=plan.shown.task.conditioned)

    def _flat_answer(self, budget: Budget) -> Answer | None:
        is_batch = CASES in self.plan.task.sizes  # which has tried a program of its own
        if self.top > 1 or is_batch or not runs_flat(self.plan, self.part.leaves, self.backend, budget):
            return None
        return FlatProgram(self.plan, self.part.leaves).answer(budget)

    def _run(
        self, prefix: Sequence[int], inner: "Branching | None", budget: Budget, total: Table | None = None
    ) -> "Run":
        from bn_cli.runtime.runner import Run

        fixed = dict(zip(self.plan.program.loops, prefix, strict=False))

        def branching(variable: int, assignment: Mapping[int, int]) -> Iterable[int]:
            if variable in fixed:
                return (fixed[variable],)
            return inner(variable, assignment) if inner else range(self.plan.task.sizes[variable])

        return Run(self.plan, self.part.leaves, self.backend, budget, branching, sum_of_slices=total, arena=self.arena)

    def best_under(self, prefix: Sequence[int], budget: Budget) -> Answer:
        """The best assignments of the slices in which the outermost loops have these states."""
        ranking = _Ranking(self.top, self.plan.task.cases)
        with self._run(prefix, self.bounds.branching(ranking.lower_bound) if self.bounds else None, budget) as run:
            ranking.admit_slices(run)
        return ranking.best

    def sums_under(self, prefix: Sequence[int], budget: Budget) -> dict[int, Table]:
        """The tables, by slot, that add up the slices with this prefix. None at all if those are zero."""
        program = self.plan.program
        slots = [program.root if program.sum_of_slices is None else program.sum_of_slices, *program.beliefs.values()]
        with self._run(prefix, None, budget) as run:
            return {slot: run.tables[slot].copy() for _ in run.slices() for slot in slots}

    def _of_sums(self, sums: Mapping[int, Table], budget: Budget) -> Answer:
        if not sums:
            return Answer.impossible(self.plan.task.cases)
        total = root = sums[self.plan.program.root]
        tables = [sums[slot] for slot in self.plan.program.beliefs.values()]
        cases = (CASES,) if CASES in root.scope else ()
        if root.scope != cases:  # a joint
            tables.append(root)
            total = Backend(self.backend, budget).contract(root, Table.one(), cases)
        if cases:
            with np.errstate(invalid="ignore"):  # 0 / 0, in the impossible cases
                found = {
                    t.scope[:-1]: np.moveaxis(t.normalised(tuple(range(t.values.ndim - 1))), -1, 0) for t in tables
                }
        else:
            found = {table.scope: table.normalised()[None] for table in tables}
        return Answer(total.log10_weights().reshape(-1, 1), found)

    def _solve_on(self, cluster: "Cluster", budget: Budget) -> Answer:
        """Shares are merged in the order of their prefixes, whichever worker finishes first."""
        program, sizes = self.plan.program, self.plan.task.sizes
        loops = program.loops[: program.compared_loops or None]
        shares = max(_MIN_SHARES, 4 * cluster.workers)
        depth = next((at for at in range(len(loops)) if self.plan.tree.slices[at] >= shares), len(loops))
        prefixes = list(product(*[range(sizes[variable]) for variable in loops[:depth]]))
        ranking = _Ranking(self.top, 1)
        if program.compared_loops:
            for found in cluster.map(Job.best_under, self, prefixes, len(prefixes)):
                ranking.admit(found)
            return ranking.best
        sums: dict[int, Table] = {}
        for share in cluster.map(Job.sums_under, self, prefixes, len(prefixes)):
            sums |= {
                slot: sums[slot].plus(table.copy()) if slot in sums else table.copy() for slot, table in share.items()
            }
        if not (self.plan.task.maximised and sums):
            return self._of_sums(sums, budget)
        with self._run((), None, budget, total=sums.popitem()[1]) as run:
            ranking.admit_slices(run)
        return ranking.best
