"""bel, pr, mpe and map on a relational model: by counting where that applies, else on its grounding."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import TypeAlias, TypeVar

from bn_cli.errors import ImpossibleEvidence
from bn_cli.model import Network
from bn_cli.options import Options
from bn_cli.relational.ground.grounding import Purpose, ground, plain
from bn_cli.relational.lifted.partition import Partition
from bn_cli.relational.logic import Atom
from bn_cli.relational.mean_field import MeanField
from bn_cli.relational.methods import Distribution, by_state, count_or_ground
from bn_cli.relational.model import RelationalModel
from bn_cli.relational.precise import precisely
from bn_cli.relational.situation import Situation
from bn_cli.results import Beliefs, Explanation, Probability, Result, Stats

_Result = TypeVar("_Result", bound=Result)
_Likelihoods: TypeAlias = Sequence[tuple[str, Sequence[float]]]
_Soft: TypeAlias = Sequence[tuple[Atom, Sequence[float]]]

_LOG_TEN = Decimal(math.log(10))


@dataclass(frozen=True)
class Grounded:
    """The same question about an ordinary network, by the names of its variables."""

    network: Network
    query: list[str]
    evidence: list[tuple[str, str]]
    likelihoods: _Likelihoods
    options: Options


class Question:
    """Each method takes the function that answers the question once it is grounded."""

    def __init__(
        self,
        model: RelationalModel,
        query: Sequence[str],
        evidence: Iterable[tuple[str, str]],
        likelihoods: _Likelihoods,
        options: Options,
    ) -> None:
        self._situation = situation = Situation.of(model, evidence, query)
        self._soft = [(situation.ground_atom(name), weights) for name, weights in likelihoods]
        self._asked = situation.queried(query, avoiding=[atom for atom, _ in self._soft]) if query else None
        self._options = options
        self._stats = Stats(engine="lifted", semantics=situation.semantics)
        self._names_variables = options.order is not None or bool(options.condition)
        shaped = options.heuristic or options.trace or options.max_width is not None
        self._countable = not (self._soft or self._names_variables or shaped)

    def grounded(self, whole: bool, purpose: Purpose) -> Grounded:
        return self._ground(self._situation, self._soft, whole, purpose, self._options)

    def _ground(self, situation: Situation, soft: _Soft, whole: bool, purpose: Purpose, options: Options) -> Grounded:
        name = situation.model.atom_name
        seeds = [*(self._asked or ()), *(atom for atom, _ in soft)]
        if self._names_variables:  # which must then all be there, as `bn order` has them
            whole, purpose = True, "any"
        found = ground(situation, options, seeds, whole, purpose)
        variables = found.network.variables
        evidence = [(variables[at].name, variables[at].states[state]) for at, state in found.evidence.items()]
        likelihoods = [(name(atom), weights) for atom, weights in soft]
        return Grounded(found.network, [*map(name, self._asked or ())], evidence, likelihoods, options)

    def bel(self, joint: bool, answer: Callable[[Grounded], Beliefs]) -> Beliefs:
        situation = self._situation

        def grounded(options: Options) -> Beliefs:
            found = self._labelled(answer(self._ground(situation, self._soft, not self._asked, "sum", options)))
            # Under mln that figure is Z(e), and of just the part that was grounded.
            return (
                replace(found, log10_pr=None, log10_lower=None, log10_upper=None)
                if situation.semantics == "mln"
                else found
            )

        if joint or not self._countable:
            return grounded(self._options)
        atoms = self._asked
        if atoms is None:
            atoms = [
                one for one in situation.atoms([*situation.model.predicates.values()]) if one not in situation.evidence
            ]
        if not atoms:
            return grounded(self._options)
        kinds = {atom: situation.typical(atom) for atom in atoms}
        typical = list(dict.fromkeys(kinds.values()))

        def counted(log_weights: Iterable[Decimal]) -> Beliefs:
            rest, marginals = iter(log_weights), {}
            for atom in typical:
                found = Distribution(list(islice(rest, len(atom.predicate.states))), "lifted")
                marginals[atom] = {name: found.probability(at) for at, name in enumerate(atom.predicate.states)}
            named = {situation.model.atom_name(atom): dict(marginals[kind]) for atom, kind in kinds.items()}
            return self._labelled(Beliefs(marginals=named, log10_pr=None, stats=self._stats))

        if situation.semantics == "mean-field":
            field = MeanField(situation, self._options)
            return counted(weight for atom in typical for weight in field.log_weights(atom))
        partitions = [partition for atom in typical for partition in by_state(situation, atom)]
        return count_or_ground(situation, self._asked, self._options, partitions, counted, grounded)

    def pr(self, answer: Callable[[Grounded], Probability]) -> Probability:
        situation = self._situation
        if situation.semantics != "mln":
            return self._labelled(self._weight(situation, answer)[0])
        weight, log_weight = self._weight(situation, answer)
        total, log_total = weight, log_weight
        if situation.evidence or situation.tallies or self._soft:
            total, log_total = self._weight(replace(situation, evidence={}, tallies=()), answer, bare=True)
        if total.log10_pr == -math.inf:
            raise ImpossibleEvidence("no world satisfies the hard formulae")
        found = replace(
            weight,
            log10_pr=_log10_ratio(log_weight, log_total),
            log10_z=total.log10_pr,
            exact=weight.exact and total.exact,
        )
        if self._options.approximate:
            (least, most), (least_total, most_total) = _bounds(weight), _bounds(total)
            bounds = (least - most_total, most - least_total) if not found.exact else (found.log10_pr,) * 2
            found = replace(found, log10_lower=bounds[0], log10_upper=bounds[1] if self._soft else min(bounds[1], 0.0))
        return self._labelled(found)

    def _weight(
        self, situation: Situation, answer: Callable[[Grounded], Probability], bare: bool = False
    ) -> tuple[Probability, Decimal]:
        """Z under the evidence, and its natural log with all the digits that were found."""

        def grounded(options: Options) -> tuple[Probability, Decimal]:
            options = replace(plain(options), approximate=options.approximate) if bare else options
            found = answer(
                self._ground(situation, [] if bare else self._soft, situation.semantics == "mln", "sum", options)
            )
            return found, precisely(_LOG_TEN.__mul__)(Decimal(found.log10_pr))

        def counted(log_weights: list[Decimal]) -> tuple[Probability, Decimal]:
            log10 = float(log_weights[0] / _LOG_TEN)
            bound = log10 if self._options.approximate else None
            return Probability(log10_pr=log10, log10_lower=bound, log10_upper=bound, stats=self._stats), log_weights[0]

        if situation.semantics == "mean-field" or not (self._countable or bare):
            return grounded(self._options)
        asked: list[Atom] | None = None if situation.semantics == "mln" else []
        return count_or_ground(situation, asked, self._options, [partial(Partition, situation)], counted, grounded)

    def mpe(self, answer: Callable[[Grounded], Explanation]) -> Explanation:
        return self._labelled(answer(self.grounded(whole=True, purpose="maximum")))

    def map(self, answer: Callable[[Grounded], Explanation]) -> Explanation:
        return self._labelled(answer(self.grounded(whole=self._situation.semantics == "mln", purpose="maximum")))

    def _labelled(self, result: _Result) -> _Result:
        situation = self._situation
        shares = [
            f"{tally} is {tally.number} of {situation.sizes[tally.predicate.populations[0]]}"
            for tally in situation.tallies
            if tally.share
        ]
        return replace(
            result, stats=replace(result.stats, semantics=situation.semantics), notes=(*result.notes, *shares)
        )


@precisely
def _log10_ratio(log_weight: Decimal, log_total: Decimal) -> float:
    return float((log_weight - log_total) / _LOG_TEN)


def _bounds(found: Probability) -> tuple[float, float]:
    if found.log10_lower is None or found.log10_upper is None:
        return (found.log10_pr, found.log10_pr) if found.exact else (-math.inf, math.inf)
    return found.log10_lower, found.log10_upper
