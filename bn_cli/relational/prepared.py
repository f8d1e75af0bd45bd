"""The atoms that a batch of cases speaks of, as variables. Nothing is grounded, so a lifted model may be any size."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import cast

from bn_cli.core.budget import Budget
from bn_cli.core.network import Evidence, Network, States, Variable
from bn_cli.core.options import Options
from bn_cli.core.query import Query, Question
from bn_cli.core.result import Beliefs, Result
from bn_cli.engines.problem import Unbatchable
from bn_cli.errors import BnError
from bn_cli.queries.base import Inference, Results
from bn_cli.queries.pipeline import plan
from bn_cli.queries.prepared import Prepared
from bn_cli.relational.ground.grounding import ground
from bn_cli.relational.methods import is_small
from bn_cli.relational.model.logic import Atom, LogicalVariable, Term
from bn_cli.relational.model.model import RelationalModel
from bn_cli.relational.questions.answering import answer
from bn_cli.relational.questions.bel import from_grounding
from bn_cli.relational.resolution import resolve
from bn_cli.relational.syntax.names import Namer

_SMALL = 3000  # instances, which are grounded once for all cases
_SECONDS_FOR_A_CASE = 0.01  # about what counting takes
_MAX_KEPT = 4096  # answers
_MAX_KEPT_ATOMS = 8  # in an answer


class PreparedQuestion(Prepared):
    """Beliefs in a small model come from one grounding. Otherwise each kind of case is a question of its own.

    No logical variable stands for an individual that a case may observe.
    """

    def __init__(
        self,
        model: RelationalModel,
        question: Question,
        observing: Sequence[str] | None,
        options: Options,
        budget: Budget,
    ) -> None:
        instance, asked, _ = resolve(model, question, budget, left_open=observing or ())
        columns = [*map(Namer(instance).ground_atom, observing or ()), *(atom for atom, _ in instance.likelihoods)]
        every_atom = observing is None or (not asked and question.kind in ("bel", "mpe"))
        listed = instance.atoms([*model.predicates.values()]) if every_atom else ()
        atoms = list(dict.fromkeys([*listed, *asked, *columns]))
        network = Network(tuple([Variable(model.atom_name(atom), atom.predicate.states) for atom in atoms]), (), True)
        evidence = {at: instance.evidence[atom] for at, atom in enumerate(atoms) if atom in instance.evidence}
        names = [*map(model.atom_name, asked)]
        self._model, self._instance, self._asked, self._atoms = model, instance, asked, atoms
        self._fixed = instance.singled_out.union(*(atom.arguments for atom in asked))
        # If a case may observe anyone, a logical variable of the query stands for someone else from case to case.
        self._has_columns = observing is not None
        self._answers: dict[object, Result] = {}
        self._question, self._columns = question, columns
        query = Query(question.kind, network.indices(names) or None, evidence, joint=question.joint, top=question.top)
        observed = [*map(model.atom_name, columns[: len(observing or ())])]
        varying = network.unobserved(evidence) if observing is None else network.indices(observed)
        super().__init__(network, replace(query, observing=varying), options, budget)
        del self._instance  # its budget cannot be sent to a cluster

    def _plan(self, budget: Budget) -> Inference | None:
        instance, options, query = self._instance, self._options, self.query
        seeds = [*self._asked, *(self._atoms[at] for at in query.observing)]
        # A blank cell leaves a closed atom false, which one network for all cases would not.
        is_plain = not (instance.model.facts or instance.model.closed or options.engine or options.directs_elimination)
        if (
            query.kind == "bel"
            and self._asked
            and self._has_columns
            and query.observing
            and is_plain
            and is_small(instance, seeds, _SMALL)
        ):
            with suppress(BnError, Unbatchable):
                found = ground(instance, options, budget, seeds, purpose="named")
                positions = [found.positions[atom] for atom in seeds]
                targets, observing = tuple(positions[: len(self._asked)]), tuple(positions[len(self._asked) :])
                query = Query("bel", targets, found.evidence, found.likelihoods, query.joint, observing=observing)
                inference, self._scale = plan(found.network, query, options, budget), found.scale
                if inference.solver.predicted_seconds <= _SECONDS_FOR_A_CASE:
                    return inference
        return None

    def _answer(self, cases: States, more: bool, budget: Budget) -> Iterator[Results]:
        for results in super()._answer(cases, more, budget):
            yield [one and self._restored(one) for one in results] if self._inference else results

    def _restored(self, result: Result) -> Result:
        found = from_grounding(cast(Beliefs, result), self._scale, self._model.semantics)
        return replace(found, stats=replace(found.stats, semantics=self._model.semantics))

    def _answer_one(self, case: Evidence, budget: Budget) -> Result:
        if (kind := self._kind_of(case)) not in self._answers:
            evidence = [*self._question.evidence, *self.network.named(case).items()]
            found = answer(
                self._model, replace(self._question, evidence=evidence), self._options, budget, self._columns
            )
            if kind is None or len(self._answers) == _MAX_KEPT or len(self._asked) > _MAX_KEPT_ATOMS:
                return found
            self._answers[kind] = found
        return deepcopy(self._answers[kind])

    def _kind_of(self, case: Evidence) -> object:
        """Equal for cases that differ only in who is who among those whom the question does not mention, or None."""
        if not self._has_columns:
            return None
        findings: dict[Term | None, set[tuple[Atom, int]]] = {}
        for at, state in case.items():
            someone, *others = {*self._atoms[at].arguments} - self._fixed or [None]
            if others:
                return None
            anonymous = self._atoms[at].bound({someone: LogicalVariable("", someone.population)} if someone else {})
            findings.setdefault(someone, set()).add((anonymous, state))
        lists_everyone = not self._asked and self.query.kind != "pr"
        return None if lists_everyone else frozenset(Counter(map(frozenset, findings.values())).items())
