"""A query for each of many cases, read, answered and written as a stream."""

import math
import os
from collections.abc import Iterable, Iterator
from itertools import count, tee

from bn_cli import api
from bn_cli.cli.messages import note_all
from bn_cli.cli.output import destination
from bn_cli.cli.progress import watched
from bn_cli.cli.request import Request
from bn_cli.cli.writers.cases import WRITERS, Layout
from bn_cli.errors import ImpossibleEvidence, InputError
from bn_cli.formats.cases import CaseFile, Chunk
from bn_cli.model import Evidence, Network, stacked
from bn_cli.options import Options
from bn_cli.prepared import CHUNK, Fields, Prepared
from bn_cli.results import TaskName

_MOST_CELLS = 2**17  # of input and output in one chunk


def answer_cases(task: TaskName, request: Request) -> None:
    total = impossible = 0
    # A bar would tear the rows that go to the same terminal.
    with destination(request.output) as out, watched(request.options, bar=not out.isatty()) as options:
        prepared, layout, chunks = _prepare(task, request, options)
        writer = WRITERS[request.format](out, layout)
        for chunk, answers in _answered(prepared, chunks, options):
            statuses = ["ok" if fields and fields.get("log10_pr") != -math.inf else "impossible" for fields in answers]
            writer.write(list(zip(count(total + 1), statuses, chunk.kept, answers)))
            out.flush()
            total, impossible = total + len(answers), impossible + statuses.count("impossible")
            options.report(f"{total:,} cases")
        if not total:
            writer.write([])
    if impossible and task != "pr":
        raise ImpossibleEvidence(f"the evidence is impossible in {impossible:,} of {total:,} cases")


def _prepare(task: TaskName, request: Request, options: Options) -> tuple[Prepared, Layout, Iterable[Chunk]]:
    model, location = request.model, request.arguments.get("cases")
    shared = request.evidence if location else []
    query = list(request.query)
    observed: Evidence
    if isinstance(model, Network):
        network, observed = model, {}
        if not query and task in ("bel", "mpe") and request.format in ("csv", "uai"):
            query = [variable.name for variable in network.variables]  # fixed columns hold the observed ones too
    else:
        whole = api.ground(model, query, shared, options=options)
        network, observed, query = whole.network, whole.network.evidence(whole.evidence), whole.query
        if request.arguments.get("joint") and not query:
            raise InputError("--joint on cases of a relational model needs -q")
    shown = network.indices(query) or (network.unobserved(observed) if task in ("bel", "mpe") else ())
    outputs = sum([network.sizes[variable] for variable in shown]) * (request.arguments.get("top") or 1)

    if location:
        cases = CaseFile(location, network, request.arguments["keep"])
        columns, kept_names = cases.columns, cases.kept_names
        rows = min(CHUNK, 2 ** max((_MOST_CELLS // (len(columns) + outputs + 1)).bit_length(), 4))  # so passes are full
        # A pipe may be slow, so its first row is answered before a second arrives.
        chunks: Iterable[Chunk] = _noted(cases, rows if os.path.isfile(location) else 1, rows)
        kept_variables = [name for name in kept_names if network.variable_names.find(name) is not None]
        note_all(f"the column {name} is kept, so it is not used as evidence" for name in kept_variables)
    else:
        samples = [network.evidence(sample) for sample in request.samples]
        columns, kept_names = tuple(sorted(set().union(*samples))), []
        groups = (samples[at : at + CHUNK] for at in range(0, len(samples), CHUNK))
        chunks = (Chunk(stacked(group, columns), [()] * len(group)) for group in groups)
    prepared = api.prepare(
        model,
        "map" if task == "mpe" and query else task,
        query,
        shared,
        observing=[network.variables[variable].name for variable in columns],
        joint=request.arguments.get("joint", False),
        top=request.arguments.get("top"),
        likelihoods=request.likelihoods,
        options=options,
    )
    return (
        prepared,
        Layout(task, network, [network.variables[variable] for variable in shown], kept_names, request.arguments),
        chunks,
    )


def _noted(cases: CaseFile, first: int, most: int) -> Iterator[Chunk]:
    yield from cases.chunks(first, most)
    note_all(cases.notes)


def _answered(prepared: Prepared, chunks: Iterable[Chunk], options: Options) -> Iterator[tuple[Chunk, list[Fields]]]:
    if not options.cluster:
        yield from ((chunk, prepared.answer(chunk.states, options)) for chunk in chunks)
        return
    from bn_cli.backends.cluster import Cluster

    ours, theirs = tee(chunks)
    with Cluster(options) as cluster:
        for answers in cluster.map(Prepared.answer, prepared, (chunk.states for chunk in theirs)):
            yield next(ours), answers
