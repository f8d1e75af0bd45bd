import json
import statistics
import sys
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, astuple, fields, replace
from pathlib import Path
from typing import IO, Any

import click

from bn_cli.bench import Outcome, Settings, beside, best_known, run_instance
from bn_cli.cli import arguments
from bn_cli.cli.messages import say
from bn_cli.cli.output import check_targets, destination
from bn_cli.cli.progress import watched
from bn_cli.cli.writers.csv import write_rows
from bn_cli.cli.writers.terminal import Cell, Page
from bn_cli.core import machine, units
from bn_cli.core.budget import DEFAULT_TIME_LIMIT, Budget
from bn_cli.core.query import Kind
from bn_cli.errors import InputError
from bn_cli.formats.data.best import read_best
from bn_cli.formats.data.solutions import EXTENSIONS
from bn_cli.formats.models.registry import is_model_file
from bn_cli.formats.output import is_stream

_STYLES = {"right": "green", "wrong": "bold red", "unchecked": "", "approximate": "yellow"}


@arguments.command("bench", "time_limit memory approximate backend threads cluster")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--task", type=click.Choice(list(EXTENSIONS)), required=True)
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="The CSV file. Default: bench-TASK.csv.")
@click.option("--best", help="Best known values: instance, log10 and, for a score, baseline.", **arguments.INPUT)
@click.option("--jobs", type=click.IntRange(1, 1024), default=1, metavar="N", help="Run so many instances at once.")
def command(
    folder: Path, task: Kind, output: str | None, best: str | None, jobs: int, cluster: str | None, **limits: Any
) -> None:
    """Run every model in a folder, and check the answers.

    Each runs in its own process, under the limits, with the .evid and .query files beside it, and is checked against
    a .PR, .MAR, .MPE or .MMAP file there. After an interruption the same command carries on. A wrong answer is exit 1.

    \b
      bn bench instances/ --task bel --time-limit 20 --memory 4G
      bn bench MPE/ --task mpe --approximate --jobs 8 --best best.csv
    """
    models = sorted(path for path in folder.iterdir() if path.is_file() and is_model_file(path.name))
    if not models:
        raise InputError(f"{folder} holds no model")
    if task == "map" and not any(beside(model, "query") for model in models):
        raise InputError(f"map needs a .query file beside each model, and {folder} holds none")
    if best and task == "bel":
        raise InputError("--best holds one value for each instance, so it does not check marginals")
    if cluster and jobs > 1:
        raise InputError("give --jobs or --cluster, whose workers each run an instance")
    if cluster == "local":  # which has a worker for each processor
        limits["threads"] = limits["threads"] or 1
    given = {f"--{name.replace('_', '-')}": value for name, value in limits.items() if value}
    words = [flag if value is True else f"{flag}={value}" for flag, value in given.items()]
    known = read_best(best, EXTENSIONS[task]) if best else {}
    if best and not any(best_known(known, model) for model in models):
        raise InputError(f"{best} has no {task} value for any model in {folder}")
    # Defaults under which instances side by side do not crowd each other out.
    shares = [f"--threads={max(machine.processors() // jobs, 1)}", f"--memory={Budget().free_bytes() // jobs}"]
    settings = Settings(task, limits["time_limit"] or DEFAULT_TIME_LIMIT, shares + words if jobs > 1 else words, known)
    output = output or f"bench-{task}.csv"
    companions = ("evid", "query", *[name for names in EXTENSIONS.values() for name in names])
    inputs = [*models, best, *[beside(model, end) for model in models for end in companions]]
    check_targets(filter(None, inputs), [output])
    journal = Path(f"bench-{task}.unfinished" if output == "-" or is_stream(output) else f"{output}.unfinished")
    heading = json.dumps([str(folder), task, words, *filter(None, [best])])
    with _journal(journal, heading) as (outcomes, log), watched(Budget(threads=machine.processors())) as budget:
        remaining, show = [model for model in models if model.name not in outcomes], budget.progress
        counted = replace(budget, progress=show and (lambda name, _: show(name, len(outcomes) / len(models))))
        with closing(_run(settings, remaining, jobs, cluster, counted)) as finished:
            for outcome in finished:
                outcomes[outcome.instance] = outcome
                log.write(json.dumps(asdict(outcome)) + "\n")
    ordered = [outcomes[model.name] for model in models]
    with destination(output) as out:
        write_rows(out, [[field.name for field in fields(Outcome)], *map(astuple, ordered)])
    journal.unlink()
    if output != "-":
        _show(ordered, output)
    if any(outcome.status == "wrong" for outcome in ordered):
        sys.exit(1)


@contextmanager
def _journal(path: Path, heading: str) -> Iterator[tuple[dict[str, Outcome], IO[str]]]:
    """What an interrupted run with the same settings had finished, and the file to add a line of JSON to."""
    earlier = path.read_text(errors="replace").splitlines() if path.exists() else []
    if earlier and earlier[0] != heading:
        raise InputError(f"{path} is from an interrupted run with other settings; delete it, or give another -o")
    outcomes = {}
    for line in earlier[1:]:
        with suppress(ValueError, TypeError):  # cut short by a kill
            outcome = Outcome(**json.loads(line))
            outcomes[outcome.instance] = outcome
    if outcomes:
        say("note", f"carrying on after the {len(outcomes)} instances in {path}")
    try:
        with path.open("a", buffering=1) as log:
            log.write("\n" if earlier else f"{heading}\n")
            yield outcomes, log
    except KeyboardInterrupt:
        say("note", f"the finished instances are in {path}; the same command carries on")
        raise


def _run(
    settings: Settings, models: Sequence[Path], jobs: int, address: str | None, budget: Budget
) -> Generator[Outcome, None, None]:
    if address:
        from bn_cli.runtime.cluster import Cluster

        with Cluster(address, budget) as cluster:
            yield from cluster.map(run_instance, settings, models)
        return
    pool = ThreadPoolExecutor(jobs)
    try:
        pending = {pool.submit(run_instance, settings, model, budget.quiet()): model for model in models}
        while pending:
            budget.poll(next(iter(pending.values())).name)
            wait(pending, 0.2, FIRST_COMPLETED)
            for future in [future for future in pending if future.done()]:
                del pending[future]
                yield future.result()
    finally:
        budget.cancellation.set()
        pool.shutdown(cancel_futures=True)


def _show(outcomes: Sequence[Outcome], output: str) -> None:
    page, scores = Page(sys.stdout), [outcome.score for outcome in outcomes if outcome.score is not None]
    header = ["Instance", "Status", "Width", "Seconds", "Peak", "Error", "Engine", *(["Score"] if scores else [])]
    page.table(header, [_row(outcome)[: len(header)] for outcome in outcomes])
    statuses = [f"{count} {status}" for status, count in Counter([one.status for one in outcomes]).most_common()]
    slowest = max(outcomes, key=lambda outcome: outcome.seconds)
    facts = {
        "Instances": f"{len(outcomes)}: {', '.join(statuses)}",
        **({"Score": f"{statistics.mean(scores):.1f}, the mean of {len(scores)}"} if scores else {}),
        "Time": f"{sum([outcome.seconds for outcome in outcomes]):.1f} s",
        "Slowest": f"{slowest.instance}, {slowest.seconds:.1f} s",
        "Peak memory": units.size(max([outcome.peak_bytes for outcome in outcomes])),
        "Details": output,
    }
    page.line()
    page.facts(facts)


def _row(outcome: Outcome) -> list[Cell | str]:
    return [
        outcome.instance,
        Cell(outcome.status, _STYLES.get(outcome.status, "red")),
        str(outcome.width or ""),
        f"{outcome.seconds:.2f}",
        units.size(outcome.peak_bytes),
        "" if outcome.error is None else f"{outcome.error:.0e}" if outcome.error else "0",
        outcome.engine,
        "" if outcome.score is None else f"{outcome.score:.1f}",
    ]
