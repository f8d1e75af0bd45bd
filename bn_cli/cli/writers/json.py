"""Strict JSON at full precision."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import is_dataclass
from functools import lru_cache
from typing import IO, Any, cast

import numpy as np

from bn_cli.cli.writers.layout import Cases, Layout
from bn_cli.core.network import Array, States
from bn_cli.core.result import Beliefs, Marginals, Probability, Result, status


def fields_of(value: object) -> dict[str, object]:
    """A field that is None does not apply, and is left out; the logarithm of zero is null."""
    if not is_dataclass(value):
        raise TypeError(value)
    fields = vars(value).items()
    return {
        name: None if isinstance(field, float) and field == -math.inf else field
        for name, field in fields
        if field is not None and name != "notes"
    }


encode = json.JSONEncoder(default=fields_of, allow_nan=False, check_circular=False).encode


def write_object(out: IO[str], value: object) -> None:
    out.write(encode(value) + "\n")


def write(out: IO[str], layout: Layout, stream: Iterable[Cases]) -> None:
    """One object for a single query, and JSON Lines for a batch or for samples."""
    for cases in stream:
        if layout.batch:
            text = _lines(layout, cases).decode()
            if out.isatty() or not (text.isascii() or getattr(out, "encoding", None) == "utf-8"):
                text = re.sub(r"[^\n -~]+", lambda found: encode(found[0])[1:-1], text)
            out.write(text)
        elif samples := layout.samples(cases.results[0]):
            members = [[encode({one.name: state})[1:-1] for state in one.states] for one in samples.variables]
            for rows in samples.spelt(members):
                out.write("{" + "}\n{".join(map(", ".join, rows)) + "}\n")
        else:
            write_object(out, cases.results[0])


def _lines(layout: Layout, cases: Cases) -> bytes:
    import orjson  # the standard library takes longer to print the numbers than it takes to compute them

    def line(number: object, kept: Sequence[object], result: Result | None) -> bytes:
        record = {"row": number, "status": status(result), "kept": dict(zip(layout.kept_names, kept, strict=True))}
        if result:
            record |= fields_of(result) | {"stats": _stats_fields(result.stats)}
            if result.notes:
                record["notes"] = result.notes
        return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)

    if not isinstance(found := cases.results, Marginals):
        return b"".join([line(case.number, case.kept, case.result) for case in cases.each()])
    # All these lines have one form, so one with holes in it serves as a template. Each hole has a column of texts.
    hole: Any = orjson.Fragment(b"\0")
    columns: list[Iterable[bytes]] = [_spelt(np.arange(len(found)) + cases.first)]
    columns += [map(orjson.dumps, cells) for cells in cases.kept]
    example: Result = Probability(log10_pr=hole, stats=found.stats)
    if layout.question.kind == "bel":
        example = Beliefs(marginals=cast(Any, orjson.Fragment(b"{\0}")), log10_pr=hole, stats=found.stats)
        members = np.full(found.listed.shape, None)
        for at, (variable, marginals) in enumerate(found.by_variable.items()):
            form, listed = (
                orjson.dumps({variable.name: dict.fromkeys(variable.states, hole)})[1:-1],
                found.listed[:, at],
            )
            members[listed, at] = _filled(form, map(_spelt, marginals[listed].T)) if listed.any() else []
        columns.append(b",".join(filter(None, row)) for row in members.tolist())
    return b"".join(_filled(line(hole, [hole] * len(cases.kept), example), [*columns, _spelt(found.log10_prs)]))


def _spelt(numbers: Array | States) -> list[bytes]:
    import orjson

    return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")


def _filled(template: bytes, columns: Iterable[Iterable[bytes]]) -> list[bytes]:
    return list(map(template.replace(b"%", b"%%").replace(b"\0", b"%s").__mod__, zip(*columns, strict=True)))


_stats_fields = lru_cache(16)(fields_of)
