"""Which findings make evidence impossible."""

import math
from collections.abc import Callable, Collection

from bn_cli.core.names import listing
from bn_cli.core.network import Variable
from bn_cli.core.query import Question, spelt
from bn_cli.errors import ImpossibleEvidence


def clash(
    question: Question,
    find: Callable[[str], Variable | None],
    decisions: Collection[Variable],
    log10_pr: Callable[[Question], float],
    background: str,
) -> ImpossibleEvidence:
    """Names findings that are impossible together, none of which can be spared (QuickXplain; Junker, 2004).

    The `background` is any evidence that comes with the model.
    """
    settings = [pair for pair in question.evidence if decisions and find(pair[0]) in decisions]
    hard, soft = [pair for pair in question.evidence if pair not in settings], question.likelihoods

    def is_impossible(findings: list[int]) -> bool:
        evidence = [*settings, *[hard[at] for at in findings if at < len(hard)]]
        try:
            likelihoods = [soft[at - len(hard)] for at in findings if at >= len(hard)]
            return log10_pr(Question("pr", (), evidence, likelihoods)) == -math.inf
        except ImpossibleEvidence:
            return True

    def needed(assumed: list[int], candidates: list[int], has_grown: bool) -> list[int]:
        if has_grown and is_impossible(assumed):
            return []
        if len(candidates) <= 1:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        of_second = needed(assumed + first, second, True)
        return needed(assumed + of_second, first, bool(of_second)) + of_second

    labels = [f"{name}={state}" for name, state in hard] + [spelt(find(name), name, weights) for name, weights in soft]
    if not is_impossible(every := list(range(len(labels)))):  # the cause lies elsewhere, as in a closed predicate
        return ImpossibleEvidence()
    found = [labels[at] for at in needed([], every, True)] or [background]
    if not any(found):
        return ImpossibleEvidence("the model gives every assignment the weight zero, whatever the evidence")
    cause = f"{listing(found, 50)} cannot hold together" if found[1:] else f"the model rules out {found[0]}"
    return ImpossibleEvidence(f"the evidence is impossible: {cause}")
