"""From a model and a question to an instance: sizes, evidence, the closed world of a `.db` file, and the targets."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from bn_cli.core.budget import Budget
from bn_cli.core.names import listing
from bn_cli.core.query import Question
from bn_cli.errors import InputError
from bn_cli.relational.model.instance import Instance
from bn_cli.relational.model.logic import FALSE, Atom, CountVariable, Predicate
from bn_cli.relational.model.model import RelationalModel
from bn_cli.relational.model.ownership import ownership
from bn_cli.relational.syntax.names import Namer, TooFew, predicate_in, split_state, state_or_true

_BYTES_PER_FACT = 250  # for each state of an atom that is closed, as measured


class Resolved(NamedTuple):
    instance: Instance
    targets: list[Atom]  # a formula is a new proposition of the instance's model, and a count a `CountVariable`
    notes: list[str]


def resolve(
    model: RelationalModel,
    question: Question,
    budget: Budget,
    sizes: Mapping[str, int] | None = None,
    left_open: Sequence[str] = (),
    also_asked: Sequence[str] = (),
    avoiding: Sequence[Atom] = (),
) -> Resolved:
    """The instance and the atoms that a question is about. The sizes default to the model's.

    A `.db` file closes neither the atoms `left_open`, which get their evidence later, nor a predicate `also_asked`.
    No logical variable of the query stands for an individual of those atoms, or of those that it is `avoiding`.
    """
    if model.semantics != "mln":
        ownership(model)
    sizes = _checked_sizes(model, sizes or {})
    instance = Instance(model.scaled(sizes), model.semantics, sizes, model.observations, budget=budget)
    names = Namer(instance)
    if question.evidence or question.likelihoods:
        likelihoods = tuple(names.weighed(*one) for one in question.likelihoods)
        instance = replace(names.observing(question.evidence), likelihoods=likelihoods)
    reserved = [*map(names.ground_atom, left_open), *(atom for atom, _ in instance.likelihoods)]
    queried = {one for text in (*question.targets, *also_asked) for one in names.predicates_in(text)}
    instance, notes = _closing(instance, queried, set(reserved))
    return Resolved(*Namer(instance).queried(question.targets, [*reserved, *avoiding]), notes)


def resolve_event(
    model: RelationalModel,
    text: str,
    evidence: Sequence[tuple[str, str]],
    budget: Budget,
    sizes: Mapping[str, int],
    also_asked: Sequence[str] = (),
) -> tuple[Resolved, int]:
    """One target with a state, from `smokes(x)`, `mood(Ann)=Low`, `count(smokes)=3` or a formula."""
    subject, state = split_state(text)
    if re.fullmatch(r"[\w\s']+", subject) and (predicate := predicate_in(model, subject)).populations:
        example = f"{predicate.name}({','.join('xyzuvwabcdef'[: len(predicate.populations)])})"
        raise InputError(f"ask about one atom of {predicate.name}, such as {example} for someone unnamed")
    others = [split_state(other)[0] for other in also_asked]
    found = resolve(model, Question("bel", [subject], evidence), budget, sizes, also_asked=others)
    predicate = found.targets[0].predicate
    if (
        isinstance(predicate, CountVariable)
        and re.fullmatch("[0-9]{1,18}", state)
        and int(state) >= len(predicate.states)
    ):
        population = predicate.counted.populations[0]
        raise TooFew(population, found.instance.sizes[population], text)
    return found, state_or_true(predicate, state, subject.strip())


def _closing(instance: Instance, queried: set[Predicate], left_open: set[Atom]) -> tuple[Instance, list[str]]:
    """The instance with a `.db` file's facts, and with false for the other atoms of predicates that are not queried."""
    facts = instance.model.facts
    listed = dict.fromkeys([*instance.model.closed, *(atom.predicate for atom in facts)])
    if not listed:
        return instance, []
    known = instance.given((atom, state) for atom, state in facts.items() if state is not None)
    closed, spoken_for = [one for one in listed if one not in queried], {*facts, *known.evidence, *left_open}
    unlisted = [atom for atom in instance.atoms(closed, _BYTES_PER_FACT) if atom not in spoken_for]
    known, names = known.given((atom, FALSE) for atom in unlisted), [one.name for one in closed]
    note = f"closed, so that atoms which no evidence lists are false: {listing(names)}. To keep one open, ask about it"
    return known, [f"{note}, as in `query={names[0]}`"] if names else []


def _checked_sizes(model: RelationalModel, given: Mapping[str, int]) -> dict[str, int]:
    sizes = {}
    for name, population in model.populations.items():
        size = given.get(name, population.size)
        if size is None:
            raise InputError(f"the file gives no size for {name}; give one with `sizes`")
        if size < len(population.named):
            raise TooFew(name, size, f"its named individuals, {listing(population.named, 4)}")
        if population.first_clash < size:
            label = population.label(population.first_clash)
            raise InputError(f"{label} is a name, and also how an unnamed individual is printed; choose another")
        sizes[name] = size
    return sizes
