"""Input files as text, and errors that point into them."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TypeAlias, cast

from bn_cli.core.budget import Budget
from bn_cli.errors import InputError

Location: TypeAlias = str | os.PathLike[str]  # a path, or "-" for standard input

MAX_BYTES = 2**28  # of a file that is read whole, after decompression
UNDECODED = "\ufdd0"  # stands for a byte that the encoding lacks; Unicode keeps it for such use, and XML allows it
STEP_BYTES = 2**22  # what a reader may allocate between two looks at the budget

_GZIP_MAGIC = b"\x1f\x8b"
_XML_DECLARATION = rb"""\s*<\?(?i:xml[^>]*?encoding)\s*=\s*["'](?!(?i:utf))([\w.:-]+)"""
_XML_IN_UTF16 = (b"\xff\xfe<\0", b"\xfe\xff\0<")
_ENCODING_ADVICE = "save the file as UTF-8, or give its `encoding`, such as cp1252, gbk or utf-16"


class LocatedError(InputError):
    """Its message starts with the file and the line."""


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """The text of a file, with its name for messages."""

    name: str  # empty for what comes from a program
    text: str
    budget: Budget = field(default_factory=Budget, kw_only=True)

    @staticmethod
    def read(location: Location, encoding: str | None = None, budget: Budget | None = None) -> "Source":
        """By default UTF-8, or what an XML file declares. A stray byte is an error only where it is read."""
        source = Source(name_of(location), "", budget=budget or Budget())
        with open_bytes(location) as file:
            content = bytearray()
            while block := file.read(STEP_BYTES):
                source.spend(len(block))
                content += block
                if len(content) > MAX_BYTES:
                    raise InputError(f"{source.name}: larger than the limit of {MAX_BYTES >> 20} MiB")
            source.spend(len(content) * (1 if content.isascii() and b"\r" not in content else 5))
            text = content.decode(codec(location, encoding or _declared_encoding(content)), "surrogateescape")
        del content
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if not text.isascii():
            text = re.sub("[\ud800-\udfff]", UNDECODED, text)
        return replace(source, text=text)

    def spend(self, size: float = STEP_BYTES) -> None:
        """Stops the reading if the time is up, or if so many more bytes would pass the limit on memory."""
        work = f"reading {self.name}".strip()
        self.budget.poll(work)
        self.budget.require(size, work)

    def require_decoded(self, start: int = 0) -> None:
        """For text that is all read from here on, so that no stray byte may stand in it."""
        if (offset := self.text.find(UNDECODED, start)) >= 0:
            raise self.error(offset, UNDECODED)

    def line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def error(self, offset: int, cause: str) -> InputError:
        """An error at this position of the text, as `file:line:column: cause`."""
        start = self.text.rfind("\n", 0, offset) + 1
        nearby = cause + self.text[max(start, offset - 2) : offset + 2]
        if UNDECODED in nearby or "\0" in nearby or ascii(UNDECODED)[1:-1] in cause:
            cause = f"this is not UTF-8 text, nor in an encoding that was named; {_ENCODING_ADVICE}"
        return LocatedError(f"{self.name}:{self.line(offset)}:{offset - start + 1}: {cause}" if self.name else cause)

    @contextmanager
    def at(self, offset: int) -> Iterator[None]:
        """Point any input error from inside at this position."""
        try:
            yield
        except LocatedError:
            raise
        except InputError as error:
            raise self.error(offset, str(error)) from None


def name_of(location: Location) -> str:
    return "<stdin>" if location == "-" else os.fspath(location)


def _declared_encoding(content: bytearray) -> str:
    if content.startswith(_XML_IN_UTF16):
        return "utf-16"
    declared = b"<?" in content[:100] and re.match(_XML_DECLARATION, content[:300])
    return declared[1].decode() if declared else "utf-8"


def codec(location: Location, encoding: str) -> str:
    """UTF-8 may start with a byte-order mark."""
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"{name_of(location)}: {encoding!r} is no encoding of text; {_ENCODING_ADVICE}") from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


@contextmanager
def open_bytes(location: Location) -> Iterator[io.BufferedReader]:
    """Compressed with gzip or not. A failure to read or decode it becomes an error that names it."""
    name = name_of(location)
    try:
        with nullcontext(sys.stdin.buffer) if location == "-" else open(location, "rb") as file:
            raw = file if isinstance(file, io.BufferedReader) else io.BufferedReader(file)  # type: ignore[type-var]
            yield cast(io.BufferedReader, gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == _GZIP_MAGIC else raw)
    except UnicodeDecodeError as error:
        near = repr(error.object[max(error.start - 12, 0) : error.start + 12])[1:]
        raise InputError(f"{name}: not {error.encoding.upper()} text, near {near}; {_ENCODING_ADVICE}") from None
    except UnicodeError as error:
        raise InputError(f"{name}: {error}; {_ENCODING_ADVICE}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{name}: the gzip data is damaged or cut short") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
