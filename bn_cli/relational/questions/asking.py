"""What the kinds of question share: a resolved question, its grounding, and the scale of the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeVar

from bn_cli.core.budget import Budget
from bn_cli.core.network import Network
from bn_cli.core.options import Options
from bn_cli.core.query import Query, Question
from bn_cli.core.result import Explanation, Result, Stats
from bn_cli.engines.table import LIFTED
from bn_cli.errors import InputError
from bn_cli.relational.ground.scale import Scale
from bn_cli.relational.model.instance import Instance
from bn_cli.relational.model.logic import Atom

if TYPE_CHECKING:  # a question that is counted does not wait for the import
    from bn_cli.relational.ground.grounding import Purpose

_Result = TypeVar("_Result", bound=Result)

_LOG_TEN = Decimal(10).ln()
COUNTED = Stats(engine=LIFTED)


@dataclass(frozen=True)
class Asking:
    """A question whose names have been resolved."""

    instance: Instance
    targets: Sequence[Atom]
    question: Question
    options: Options
    budget: Budget

    def ground(
        self, instance: Instance, whole: bool, purpose: "Purpose", options: Options, budget: Budget
    ) -> tuple[Network, Query, Scale]:
        """The same question about an ordinary network."""
        from bn_cli.relational.ground.grounding import ground

        if options.engine == LIFTED:
            raise InputError("the engine lifted does not answer this query")
        if options.order is not None or options.condition:  # their variables must all be there, as `bn order` has them
            whole, purpose = True, "any" if purpose == "any" else "named"
        found, question = ground(instance, options, budget, self.targets, whole, purpose), self.question
        targets = tuple([found.positions[atom] for atom in self.targets])
        asked = targets if targets or question.kind == "map" else None
        query = Query(question.kind, asked, found.evidence, found.likelihoods, question.joint, question.top)
        return found.network, query, found.scale

    def grounded(
        self, instance: Instance, whole: bool, purpose: "Purpose", options: Options, budget: Budget
    ) -> tuple[Any, Scale]:
        """That network's result."""
        from bn_cli.queries import pipeline

        network, query, scale = self.ground(instance, whole, purpose, options, budget)
        return pipeline.answer(network, query, options, budget), scale

    def unobserved(self) -> list[Atom]:
        every = self.instance.atoms([*self.instance.model.predicates.values()])
        return [atom for atom in every if atom not in self.instance.evidence]

    def named(self, atoms: Sequence[Atom], states: Sequence[int]) -> dict[str, str]:
        name = self.instance.model.atom_name
        return {name(atom): atom.predicate.states[state] for atom, state in zip(atoms, states, strict=True)}


def to_log10(log_weight: Decimal) -> float:
    return float(log_weight / _LOG_TEN)


def with_constant(found: _Result, constant: Decimal) -> _Result:
    """The result with the constant back in every weight."""
    offset = to_log10(constant)
    changes: dict[str, Any] = {
        name: value + offset for name, value in vars(found).items() if name.startswith("log10_") and value is not None
    }
    if isinstance(found, Explanation) and found.top:
        changes["top"] = tuple([replace(one, log10_value=one.log10_value + offset) for one in found.top])
    return replace(found, **changes)
