"""Where an answer goes."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import IO

from bn_cli.errors import InputError
from bn_cli.formats.output import is_open_as, is_stream, text_file
from bn_cli.formats.source import Location


def check_targets(read: Iterable[Location], written: Iterable[str]) -> None:
    """Refuses, before any work, outputs that cannot be written or would replace an input or one another."""
    sources, seen = list(read), set()
    for target in written:
        if target == "-" or (os.path.exists(target) and not os.path.isfile(target)):
            continue
        if os.path.isfile(target) and any(_is_same_file(source, target) for source in sources):
            raise InputError(f"{target} is an input, and would be lost; write to another file")
        if (real := os.path.realpath(target)) in seen:
            raise InputError(f"two outputs would both go to {target}; give each a file of its own")
        if not os.access(folder := os.path.dirname(real), os.W_OK) and not is_stream(target):
            cause = "its folder is read-only" if os.path.isdir(folder) else "there is no such folder"
            raise InputError(f"cannot write {target}: {cause}")
        seen.add(real)


def _is_same_file(source: Location, target: str) -> bool:
    if source == "-":
        return is_open_as(target, 0)
    return os.path.exists(source) and os.path.samefile(source, target)


@contextmanager
def destination(path: str | None) -> Iterator[IO[str]]:
    """Standard output, or a file that appears whole or not at all."""
    with nullcontext(sys.stdout) if path is None or path == "-" else text_file(path) as file:
        yield file
