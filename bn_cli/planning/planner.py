"""From a task to a plan that keeps to the limits."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from bn_cli import memory, units
from bn_cli.errors import OutOfReach
from bn_cli.options import Options
from bn_cli.planning.conditioning import Burden, condition_further, excess_width, memory_burden, with_batches
from bn_cli.planning.plan import Plan
from bn_cli.planning.search import find_tree, ordered_tree
from bn_cli.planning.task import Task
from bn_cli.planning.tree import Tree

_BENEFIT_OF_DOUBT = 3  # an estimate may be this far over the time limit, and the plan still starts
_REORDER_SHARE = 0.02  # of the predicted run time, after each new variable
_MOST_REORDER_SECONDS = 1.0


class Planner:
    """Plans the parts of one query, which run one after another within the same limits."""

    def __init__(self, options: Options, order: Sequence[int] | None = None) -> None:
        self._options = options
        self._position = None if order is None else {variable: at for at, variable in enumerate(order)}
        self._committed_seconds = 0.0

    @cached_property
    def room(self) -> int:
        return memory.room(self._options.memory)

    def fits(self, plan: Plan) -> bool:
        if self._options.memory is None and plan.storage.peak_bytes <= memory.ALWAYS_AVAILABLE:
            return True
        return plan.storage.peak_bytes <= self.room

    def tree(self, task: Task, seconds: float | None = None) -> Tree:
        """Along the given order, or else the best that a search finds."""
        if self._position is None:
            return find_tree(task, self._options, seconds)
        return ordered_tree(task, sorted(task.free, key=self._position.__getitem__), self._options)

    def plan(self, tree: Tree) -> Plan:
        """Raises OutOfReach if no conditioning brings the tree within the limits."""
        max_width = self._options.max_width
        unconditioned = tree
        while True:
            self._check_time(tree, tree.seconds, unconditioned)
            if max_width is not None and excess_width(tree, max_width):
                tree = self._conditioned(tree, partial(excess_width, max_width=max_width))
            elif not self.fits(plan := Plan(tree)):
                tree = self._conditioned(tree, memory_burden)
            else:
                break
        if tree.task.conditioned:
            plan = with_batches(tree, self.fits)
        self._check_time(tree, plan.seconds, unconditioned)
        self._committed_seconds += plan.seconds
        return plan

    def _conditioned(self, tree: Tree, burden: Callable[[Tree], Burden]) -> Tree:
        options = self._options

        def rebuild(variable: int) -> Tree:
            return ordered_tree(tree.task.conditioned_on(variable), tree.order, options)

        least = 8 * math.prod([tree.task.sizes[variable] for variable in tree.task.kept])
        hopeless = burden is memory_burden and self.room <= least
        if hopeless or (result := condition_further(tree, burden, rebuild)) is None:
            raise OutOfReach(
                f"the memory limit leaves {units.size(max(self.room, 0))} beside the program and the model, "
                f"and this query needs {units.size(Plan(tree).storage.peak_bytes)}; raise --memory"
            )
        if self._position is not None:
            return result
        seconds = min(_REORDER_SHARE * result.seconds, _MOST_REORDER_SECONDS, _REORDER_SHARE * options.seconds_left())
        again = find_tree(result.task, options, seconds if seconds > 0.02 else 0)
        # A new order may not undo what the conditioning gained.
        lighter = sum([load for _, load in burden(again)]) <= sum([load for _, load in burden(result)])
        return again if lighter and again.seconds < result.seconds else result

    def _check_time(self, tree: Tree, seconds: float, unconditioned: Tree) -> None:
        options = self._options
        seconds += self._committed_seconds
        if seconds <= _BENEFIT_OF_DOUBT * max(options.seconds_left(), 0.1):
            return
        advice = ["--approximate for bounds and the best answer found", "a longer --time-limit"]
        if self._position is not None or options.heuristic:
            advice.append("the automatic order")
        if tree is not unconditioned:
            advice.append("more --memory" if options.max_width is None else "a larger --max-width")
        order_of = "along this order" if self._position is not None else "along the best order found"
        slices = f", in {tree.slices[-1]:.3g} slices or more" if tree.task.conditioned else ""
        raise OutOfReach(
            f"an exact answer would take about {units.duration(seconds)}, "
            f"and the time limit is {units.duration(options.time_limit)}\n"
            f"The width is {unconditioned.task.width(unconditioned.order)} {order_of}, "
            f"and its largest table takes {units.size(8 * max(unconditioned.sizes))}{slices}.\n"
            f"Try {', or '.join(advice)}."
        )
