"""What every query does first: simplify, split into parts, and plan each part."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from bn_cli.backends.backend import Backend
from bn_cli.backends.runner import Branching, Run
from bn_cli.backends.table import Table
from bn_cli.errors import InputError
from bn_cli.inference.trace import Tracer
from bn_cli.model import Evidence, Network, Scope
from bn_cli.names import listing
from bn_cli.options import Options
from bn_cli.planning.plan import Plan
from bn_cli.planning.planner import Planner
from bn_cli.planning.simplify import simplify
from bn_cli.planning.task import Task
from bn_cli.results import Stats


@dataclass(frozen=True, eq=False)
class Part:
    """Tables that share no variable with any others."""

    task: Task
    factors: Sequence[int]  # their positions in the simplified network
    leaves: Sequence[Table]


class Problem:
    def __init__(
        self,
        network: Network,
        evidence: Evidence,
        options: Options,
        *,
        asked: Collection[int] = (),
        maximised: Collection[int] = (),
        kept: Scope = (),
    ) -> None:
        self.network, self.options = network, options
        conditioned = network.indices(options.condition)
        order = given_order(network, options, {*evidence, *conditioned}, maximised, {*asked, *kept})
        self.planner = Planner(options, order)
        self.backend = Backend(options.backend, options.threads, self._poll)
        # A trace keeps impossible states, so that it shows the buckets that a textbook has.
        self.simplified = simplify(network, evidence, {*asked, *maximised, *kept}, keep_states=bool(options.trace))
        self._roles = frozenset(asked), frozenset(maximised), kept, conditioned
        self._running: Run | None = None

    @cached_property
    def parts(self) -> list[Part]:
        asked, maximised, kept, conditioned = self._roles
        parts = []
        for positions in self.simplified.components(together=kept):
            factors = [self.simplified.factors[position] for position in positions]
            sizes = {v: len(self.simplified.states[v]) for factor in factors for v in factor.scope}
            task = Task(
                [factor.scope for factor in factors],
                sizes,
                maximised=frozenset([variable for variable in sizes if variable in maximised]),
                kept=tuple([variable for variable in kept if variable in sizes]),
                asked=tuple([variable for variable in sizes if variable in asked]),
                conditioned=tuple([v for v in conditioned if v in sizes and v not in kept]),
            )
            parts.append(Part(task, positions, [Table.of(factor) for factor in factors]))
        return parts

    def plans(self) -> list[Plan]:
        """For all the parts, so that a refusal comes before any of them runs."""
        trees = [self.planner.tree(part.task) for part in self.parts]
        return [self.planner.plan(tree) for tree in trees]

    @contextmanager
    def running(self, part: Part, plan: Plan, branching: Branching | None = None) -> Iterator[Run]:
        tracer = Tracer(self.network, self.simplified, part.factors, plan) if self.options.trace else None
        self._running = run = Run(plan, part.leaves, self.backend, branching, tracer.observe if tracer else None)
        try:
            yield run
        finally:
            self._running = None
            run.release()
        if self.options.trace and tracer:
            self.options.trace(tracer.trace())

    def _poll(self) -> None:
        watched = self._running and self.options.progress
        self.options.report("Eliminating", self._running.fraction_done() if self._running and watched else None)

    def stats(self, plans: Sequence[Plan]) -> Stats:
        conditioned = [self.network.variables[v].name for plan in plans for v in plan.task.conditioned]
        return Stats(max([plan.width for plan in plans], default=0), tuple(conditioned), self.backend.name)


def given_order(
    network: Network, options: Options, skipped: Collection[int], maximised: Collection[int], asked: Collection[int]
) -> list[int] | None:
    """The user's order, checked. It may leave out what is `skipped`, and what is asked about, which then goes last."""
    if options.order is None:
        return None
    order = list(network.indices(options.order))
    if len(order) < len(options.order):
        raise InputError("the order names a variable twice")
    listed, last = set(order), set(maximised)
    missing = [variable for variable in range(len(network.variables)) if variable not in listed]
    excused = {*skipped, *asked, *(last if len(last) + len(skipped) < len(network.variables) else ())}
    if names := [network.variables[v].name for v in missing if not (v in excused or network.variables[v].auxiliary)]:
        raise InputError(f"the order leaves out {listing(names)}")
    first_maximised = None
    for variable in order:
        if variable in last and first_maximised is None and variable not in skipped:
            first_maximised = variable
        elif variable not in last and first_maximised is not None and variable not in skipped:
            summed, query = network.variables[variable].name, network.variables[first_maximised].name
            raise InputError(f"the order must sum {summed} out before it maximises over the query variable {query}")
    return order + missing
