"""What bears on a question."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from bn_cli.relational.algebra.components import connected
from bn_cli.relational.model.instance import Instance
from bn_cli.relational.model.logic import CountVariable, Predicate
from bn_cli.relational.model.model import RelationalModel, is_hard
from bn_cli.relational.model.ownership import ancestors


def relevant(instance: Instance, focus: Sequence[Predicate] | None) -> Instance:
    """The instance without what cannot bear on the focus. Under mln that changes Z, unless the focus is None."""
    if focus is None and not instance.directed:
        return instance
    roots = [one.counted if isinstance(one, CountVariable) else one for one in focus or ()]
    roots += [constraint.predicate for constraint in instance.constraints]
    if instance.directed:
        roots += [atom.predicate for atom, _ in instance.findings]
    else:  # likelihoods of zero can leave no world at all
        roots += [atom.predicate for atom, _ in instance.likelihoods]
    model = _restricted(instance.model, instance.directed, frozenset(roots))
    evidence = {atom: state for atom, state in instance.evidence.items() if atom.predicate.name in model.predicates}
    return instance if model is instance.model else replace(instance, model=model, evidence=evidence)


@lru_cache(maxsize=64)
def _restricted(model: RelationalModel, directed: bool, roots: frozenset[Predicate]) -> RelationalModel:
    kept: Iterable[Predicate]
    if directed:
        kept = roots.union(*(ancestors(model, root) for root in roots))
    else:  # a hard formula could leave no world at all
        hard = (atom.predicate for rule in model.rules if is_hard(rule) for atom in rule.atoms)
        kept = connected([[*roots, *hard], *([atom.predicate for atom in rule.atoms] for rule in model.rules)])[0]
    predicates = {name: one for name, one in model.predicates.items() if one in kept}
    rules = [
        rule for rule in model.rules if all(one.predicate in kept for one in (rule.written if directed else rule.atoms))
    ]
    return (
        model if len(predicates) == len(model.predicates) else replace(model, predicates=predicates, rules=tuple(rules))
    )
