"""One benchmark instance: run in a process of its own, and checked against its solution or its best known value."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from bn_cli.core.budget import Budget
from bn_cli.core.query import Kind
from bn_cli.errors import InputError
from bn_cli.formats.data.best import Known
from bn_cli.formats.data.solutions import EXTENSIONS, Solution
from bn_cli.formats.source import Source

_Json: TypeAlias = dict[str, Any]  # what a query printed

TOLERANCE = 1e-5  # published answers have six digits
_GRACE_SECONDS = 3
_STATUS_OF_EXIT = {2: "bad input", 3: "impossible", 4: "out of reach", -9: "killed"}


@dataclass(frozen=True)
class Settings:
    task: Kind
    time_limit: float
    arguments: Sequence[str]  # passed on to each query
    best: Mapping[str, Known]  # by the name of the model, with or without its extensions


@dataclass(frozen=True)
class Outcome:
    instance: str
    status: str  # right, wrong, unchecked or approximate; or why there is no answer
    seconds: float = 0.0
    peak_bytes: int = 0
    width: int | None = None
    engine: str = ""
    log10: float | None = None
    error: float | None = None  # in log10, or the largest in any marginal
    message: str = ""
    score: float | None = None


def _stems(model: Path) -> tuple[str, ...]:
    plain = model.with_name(model.name.removesuffix(".gz"))
    return model.name, plain.name, plain.stem


def beside(model: Path, *extensions: str) -> Path | None:
    """`a.uai.gz` may have `a.uai.gz.evid`, `a.uai.evid` or `a.evid`."""
    paths = (model.with_name(f"{stem}.{end}{gz}") for stem in _stems(model) for end in extensions for gz in ("", ".gz"))
    return next(filter(Path.is_file, paths), None)


def best_known(best: Mapping[str, Known], model: Path) -> Known | None:
    return next(filter(None, map(best.get, _stems(model))), None)


def run_instance(settings: Settings, model: Path, budget: Budget) -> Outcome:
    words: list[object] = [settings.task, model]
    if evidence := beside(model, "evid"):
        words += ["--evidence-file", evidence]
    if settings.task == "map":
        if not (query := beside(model, "query")):
            return Outcome(model.name, "no query file")
        words += ["--query-file", query]
    outcome, answer = _ask(settings, words, model.name, budget)
    best, solution = best_known(settings.best, model), beside(model, *EXTENSIONS[settings.task])
    outcome = replace(outcome, score=best.score(math.inf) if best else None)
    if (best or solution) and outcome.status == "impossible":
        return replace(outcome, status="wrong", message=f"{outcome.message}, yet there is a solution")
    try:
        if answer and best:
            error, is_wrong = _compare(answer, best.log10, best.rounding)
        elif answer and solution:
            error, is_wrong = _check(answer, Solution(Source.read(solution)), settings, model, budget)
        else:
            return outcome
    except InputError as fault:
        return replace(outcome, message=f"not checked: {fault}")
    status = "wrong" if is_wrong else "right" if answer["exact"] else "approximate"
    return replace(outcome, status=status, error=error, score=best.score(error) if best else None)


def _ask(settings: Settings, words: Sequence[object], name: str, budget: Budget) -> tuple[Outcome, _Json | None]:
    command = [sys.executable, "-P", "-m", "bn_cli", *map(str, words), *settings.arguments, "--format", "json"]
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        started = time.monotonic()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        try:
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                if time.monotonic() - started > settings.time_limit + _GRACE_SECONDS:
                    os.kill(process.pid, 9)
                budget.poll(name)
                time.sleep(0.005)
            process.returncode = os.waitstatus_to_exitcode(ended[1])
        finally:
            process.kill()
            process.wait()
        peak = ended[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        outcome = Outcome(name, "unchecked", round(time.monotonic() - started, 3), peak)
        out.seek(0)
        err.seek(0)
        if len(answers := out.readlines()) > 1:
            return replace(outcome, status="bad input", message="the evidence file has several samples"), None
        if process.returncode:
            lines = err.read().decode(errors="replace").splitlines() or [""]
            message = next((line for line in lines if line.startswith("error: ")), lines[-1]).removeprefix("error: ")
            return replace(outcome, status=_STATUS_OF_EXIT.get(process.returncode, "crashed"), message=message), None
        answer = json.loads(answers[0])
    log10, stats = answer.get("log10_value", answer.get("log10_pr")), answer["stats"]
    status = "unchecked" if answer["exact"] else "approximate"
    return replace(outcome, status=status, width=stats["width"], engine=stats["engine"], log10=log10), answer


def _check(answer: _Json, solution: Solution, settings: Settings, model: Path, budget: Budget) -> tuple[float, bool]:
    """The error, and whether it makes the answer wrong."""
    if settings.task == "pr":
        return _compare(answer, solution.log10_pr())
    if settings.task == "bel":
        error = _marginal_error(answer["marginals"], solution.marginals())
        return error, answer["exact"] and not error <= TOLERANCE
    positions = [int(name) for name in answer["assignment"] if name.isdecimal()]
    states = solution.assignment(positions if settings.task == "map" else None)
    if not set(map(str, states)).issuperset(answer["assignment"]):
        raise InputError("the solution does not fit the model")
    return _compare(answer, _log10_weight(states, settings, model, budget))  # two assignments may tie


def _marginal_error(found: dict[str, dict[str, float]], reference: Sequence[Sequence[float]]) -> float:
    try:
        pairs = [pair for name, ours in found.items() for pair in zip(ours.values(), reference[int(name)], strict=True)]
    except (ValueError, IndexError):
        raise InputError("the solution does not fit the model") from None
    return float(np.max([abs(ours - theirs) for ours, theirs in pairs], initial=0))


def _log10_weight(states: Mapping[int, int], settings: Settings, model: Path, budget: Budget) -> float:
    """Of these states with the evidence. They go in a file, as they may be too many for a command line."""
    numbers = Source.read(evidence).text.split() if (evidence := beside(model, "evid")) else []
    pairs = [*numbers[2 - len(numbers) % 2 :], *chain.from_iterable(states.items())]  # after one count, or two
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(" ".join(map(str, [len(pairs) // 2, *pairs])))
        file.flush()
        outcome, answer = _ask(settings, ["pr", model, "--evidence-file", file.name], model.name, budget)
    if not (answer and answer["exact"]):
        raise InputError(f"the solution could not be valued: {outcome.message}")
    return _log10(answer["log10_pr"])


def _log10(field: float | None) -> float:
    return -math.inf if field is None else field


def _compare(answer: _Json, known: float, rounding: float = 0.0) -> tuple[float, bool]:
    """A reference assignment may be merely the best known: beating it is no fault."""
    is_optimum = "log10_value" in answer
    ours = _log10(answer["log10_value" if is_optimum else "log10_pr"])
    lower, upper = (_log10(answer.get(bound, ours)) for bound in ("log10_lower", "log10_upper"))
    slack = rounding + TOLERANCE * max(1, abs(known)) if math.isfinite(known) else 0
    error = 0.0 if ours == known else known - ours if is_optimum else abs(known - ours)
    return error, not (known - slack <= upper and (is_optimum or lower <= known + slack))
