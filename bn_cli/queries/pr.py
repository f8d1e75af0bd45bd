"""pr: the probability of the evidence, or a Markov network's partition function under it."""

import math
from collections.abc import Sequence
from functools import partial

from bn_cli.core.budget import Budget
from bn_cli.core.network import States
from bn_cli.core.result import Marginals, Probability, Result
from bn_cli.engines.answer import Answer
from bn_cli.engines.problem import Demand
from bn_cli.queries.base import Inference


class EvidenceProbability(Inference):
    def demand(self) -> Demand:
        return Demand()

    def assemble(self, answer: Answer, cases: States, budget: Budget) -> Sequence[Result | None]:
        if len(cases) == 1 or self.options.approximate or answer.log10_values.min() == -math.inf:
            return self._probabilities(answer)
        by_name = partial(self._probabilities, answer)
        return Marginals(answer.log10_values[:, 0], {}, self.listed(cases), self.solver.stats(answer), by_name)

    def _probabilities(self, answer: Answer) -> list[Probability]:
        provenance, results = self.provenance(answer), []
        for value in answer.log10_values[:, 0].tolist():
            lower, upper = self.bounds(answer, value)
            results.append(Probability(log10_pr=value, log10_lower=lower, log10_upper=upper, **provenance))
        return results
