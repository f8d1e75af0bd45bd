"""The loop that runs a plan."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import TypeAlias

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.network import Array
from bn_cli.planning.plan import Plan
from bn_cli.planning.steps import ONE, Step
from bn_cli.runtime.backend import Backend
from bn_cli.runtime.table import Table

# The states to try for a looped variable, and in what order, given those of the loops around it.
Branching: TypeAlias = Callable[[int, Mapping[int, int]], Iterable[int]]

_STEPS_BETWEEN_POLLS = 64


class Run:
    """One execution of a plan. At each turn of `slices`, `tables` holds the root and what the query reads."""

    def __init__(
        self,
        plan: Plan,
        leaves: Sequence[Table],
        backend: str | None,
        budget: Budget,
        prefix: Sequence[int] = (),  # the only states to try for the outermost loops
        branching: Branching | None = None,
        sum_of_slices: Table | None = None,  # where others have run the summed loops
    ) -> None:
        self.plan, self._prefix, self._sum_of_slices = plan, prefix, sum_of_slices
        self.backend = Backend(backend, budget, lambda: budget.poll("Eliminating", budget.progress and self._done()))
        self.tables: dict[int, Table] = {ONE: Table.one(), **dict(enumerate(leaves))}
        self.assignment: dict[int, int] = {}  # of the looped variables
        self._leaves = leaves
        self._branching = branching or (lambda variable, _: range(plan.task.sizes[variable]))
        arena = np.empty(plan.storage.arena_entries + 8)
        self._arena = arena[-(arena.__array_interface__["data"][0] // 8) % 8 :]  # from the start of a cache line
        self._steps_run = 0
        self._turns: list[int] = []
        self._sliced_at: dict[int, list[int]] = {}
        for slot in range(len(leaves)) if plan.program.loops else ():
            self._sliced_at.setdefault(plan.program.levels[slot], []).append(slot)

    def slices(self) -> Iterator["Run"]:
        """A turn for each slice to compare whose weight is not zero; a sum is one such slice."""
        yield from self._visit(0)

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give the memory back now, whoever still refers to this run."""
        self.tables.clear()
        self._leaves, self._arena = (), np.empty(0)
        del self.backend  # which refers back to this run

    def _done(self) -> float:
        if self.plan.task.loops:
            return sum([turn / count for turn, count in zip(self._turns, self.plan.tree.slices[1:], strict=False)])
        return self.plan.work[self._steps_run - 1] / self.plan.work[-1] if self._steps_run else 0.0

    def _visit(self, level: int) -> Generator["Run", None, bool]:
        """False as soon as a table is all zeros: then so is every slice from here inwards."""
        program = self.plan.program
        if not self._execute(program.stages[level].before):
            return False
        if self._sum_of_slices and program.sum_of_slices is not None:
            self.tables[program.sum_of_slices] = self._sum_of_slices
        elif level < len(program.loops):
            variable, possible = program.loops[level], False
            states = self._prefix[level : level + 1] or self._branching(variable, self.assignment)
            for turn, state in enumerate(states):
                self._turns[level:] = [turn]
                self._enter(level + 1, variable, state)
                possible |= yield from self._visit(level + 1)
            self.assignment.pop(variable, None)
            if not possible:
                return False
        if not self._execute(program.stages[level].after):
            return False
        if level == program.compared_loops:
            yield self
        return True

    def _enter(self, level: int, variable: int, state: int) -> None:
        program = self.plan.program
        self.assignment[variable] = state
        for slot in self._sliced_at.get(level, ()):
            self.tables[slot] = self._leaves[slot].given(self.assignment)
        if variable in program.indicators:
            marks = np.zeros(self.plan.task.sizes[variable])
            marks[state] = 1
            self.tables[program.indicators[variable]] = Table((variable,), marks)
        if level == program.compared_loops and program.sum_of_slices is not None:
            self.tables.pop(program.sum_of_slices, None)

    def _execute(self, steps: Sequence[Step]) -> bool:
        tables, contract, storage = self.tables, self.backend.contract, self.plan.storage
        for step in steps:
            if self._steps_run % _STEPS_BETWEEN_POLLS == 0 or step.output in storage.offsets:
                self.backend.machine.poll()
            out = self.buffer(storage.offsets.get(step.output), step.shape)
            result = contract(tables[step.left], tables[step.right], step.scope, step.maximise, out)
            tables[step.output] = result
            self._steps_run += 1
            if result.is_zero and not self.plan.task.differentiated:  # zero can have derivatives that are not
                return False
            if step.adds_to is not None:
                self._collect(step.adds_to, result)
            for slot in storage.frees.get(step.output, ()):
                del tables[slot]
        return True

    def _collect(self, slot: int, term: Table) -> None:
        if slot in self.tables:
            self.tables[slot] = self.tables[slot].plus(term)
        else:
            self.tables[slot] = term.copy(self.buffer(self.plan.storage.offsets.get(slot), term.values.shape))

    def buffer(self, offset: int | None, shape: Sequence[int]) -> Array:
        """In the arena, or without an offset in memory of its own."""
        return np.empty(shape) if offset is None else self._arena[offset : offset + prod(shape)].reshape(shape)
