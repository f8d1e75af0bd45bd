"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from bn_cli.errors import InputError

_NAME_BYTES = 100  # of a file's own name that its partial one keeps: a file system counts bytes


@contextmanager
def text_file(path: str) -> Iterator[IO[str]]:
    """In UTF-8, and compressed if its name ends in .gz."""
    import gzip

    opener = gzip.open if path.lower().endswith(".gz") else open
    with (
        replacing(path) as partial,
        opener(partial, "at", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


@contextmanager
def replacing(path: str) -> Iterator[str]:
    """A path to write to, whose file takes the place of `path` once it is whole. Failure leaves `path` as it was."""
    try:
        if is_stream(path):
            yield path
        else:
            yield from _replacing(os.path.realpath(path))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def is_stream(path: str) -> bool:
    """A device, a pipe, or a file that the shell has opened."""
    if os.path.isfile(path):
        return path.startswith("/dev/fd/") or any(is_open_as(path, descriptor) for descriptor in (1, 2))
    return os.path.exists(path)


def is_open_as(path: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except OSError:
        return False


def _replacing(target: str) -> Iterator[str]:
    folder, name = os.path.split(target)
    partial = f"{folder}/.{os.urandom(4).hex()}.{os.fsencode(name)[-_NAME_BYTES:].decode(errors='ignore')}"
    try:
        open(partial, "x").close()
        with suppress(FileNotFoundError):
            os.chmod(partial, os.stat(target).st_mode)
        yield partial
        os.replace(partial, target)
    finally:
        with suppress(OSError):
            os.unlink(partial)
