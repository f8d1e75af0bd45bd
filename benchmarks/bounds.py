"""What --approximate gives in a short time: the gap between the bounds on log10 Z, and the error of the marginals."""

import argparse
import json
import statistics
from pathlib import Path

from timing import BN, header, once, row

LIMITS = (1, 10)


def ask(task: str, model: Path, *options: object) -> dict | None:
    timing = once([BN, task, model, "--evidence-file", f"{model}.evid", *options, "--format", "json"], 600)
    return json.loads(timing.output) if timing.answered else None


def gap(answer: dict | None, truth: dict) -> str:
    if answer is None or answer["exact"]:
        return "exact" if answer else "no answer"
    lower, upper = answer["log10_lower"], answer["log10_upper"]
    assert (lower is None or lower <= truth["log10_pr"]) and truth["log10_pr"] <= upper
    return "no lower bound" if lower is None else f"{upper - lower:.1f}"


def error(answer: dict | None, truth: dict) -> str:
    if answer is None or answer["exact"]:
        return "exact" if answer else "no answer"
    pairs = [(marginal, truth["marginals"][name]) for name, marginal in answer["marginals"].items()]
    errors = [max(abs(found[state] - right[state]) for state in found) for found, right in pairs]
    return f"{statistics.mean(errors):.3f} ({max(errors):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="UAI files, each with its .evid beside it")
    header(
        "instance", *[f"gap, {limit} s" for limit in LIMITS], *[f"mean (largest) error, {limit} s" for limit in LIMITS]
    )
    for model in parser.parse_args().models:
        truth = ask("bel", model)
        gaps = [gap(ask("pr", model, "--approximate", "--time-limit", limit), truth) for limit in LIMITS]
        errors = [error(ask("bel", model, "--approximate", "--time-limit", limit), truth) for limit in LIMITS]
        row(model.stem, *gaps, *errors)


if __name__ == "__main__":
    main()
