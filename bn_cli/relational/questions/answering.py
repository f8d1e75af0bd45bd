"""Where a question about a relational model comes in."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bn_cli.core.budget import Budget
from bn_cli.core.network import Network
from bn_cli.core.options import Options
from bn_cli.core.query import Query, Question
from bn_cli.core.result import Result
from bn_cli.relational.model.logic import Atom
from bn_cli.relational.model.model import RelationalModel
from bn_cli.relational.questions.asking import Asking
from bn_cli.relational.questions.bel import bel
from bn_cli.relational.questions.explanations import marginal_map, mpe
from bn_cli.relational.questions.pr import pr
from bn_cli.relational.resolution import resolve

_BY_KIND: dict[str, Callable[[Asking], Result]] = {"bel": bel, "pr": pr, "mpe": mpe, "map": marginal_map}


def answer(
    model: RelationalModel, question: Question, options: Options, budget: Budget, avoiding: Sequence[Atom] = ()
) -> Result:
    instance, targets, notes = resolve(model, question, budget, avoiding=avoiding)
    asking = Asking(instance, targets, question, options, budget)
    result = _BY_KIND[question.kind](asking)
    notes += [
        f"{one}{'' if one.bound else ' is'} {one.number} of {instance.volume(one.predicate)}"
        for one in instance.constraints
        if one.share
    ]
    return replace(result, stats=replace(result.stats, semantics=instance.semantics), notes=(*result.notes, *notes))


def whole_network(
    model: RelationalModel, question: Question, options: Options, budget: Budget
) -> tuple[Network, Query]:
    """The whole model, fit for any evidence, with the question and the file's observations by position."""
    instance, targets, _ = resolve(model, question, budget)
    return Asking(instance, targets, question, options, budget).ground(instance, True, "any", options, budget)[:2]
