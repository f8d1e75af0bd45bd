"""Table entries, from text."""

import re
from collections.abc import Sequence

import numpy as np

from bn_cli.core.names import shorten
from bn_cli.core.network import Array, States
from bn_cli.errors import InputError

try:
    from bn_cli.formats import _decimals
except ImportError:
    IS_NATIVE = False
else:
    IS_NATIVE = True

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_UNDERFLOWING = r"-(?<=[eE]-)0*[1-9][0-9]{2}|\.0{200}"  # NumPy would give zero without a word


class BadNumber(InputError):
    def __init__(self, word: str, cause: str) -> None:
        super().__init__(f"{shorten(word)!r} {cause}")
        self.word = word


class BadRow(InputError):
    """The message goes on from the name of the row."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def parse_numbers(text: str, separators: str = "") -> Array:
    """Numbers between blanks and `separators`. One that a double cannot hold is an error, not a zero or infinity."""
    values = _converted(text, separators)
    if values is not None and np.isfinite(values).all():
        return values
    return np.fromiter((_checked(word[0]) for word in re.finditer(r"\S+", _spaced(text, separators))), float)


def parse_rows(texts: Sequence[str], lengths: States, separators: str = "") -> Array:
    """So many numbers from each text, end to end: all in one conversion, unless one of them is at fault."""
    # The infinity after each text lands where that should end only if no row is short or long.
    values, ends = _converted(" inf ".join([*texts, ""]), separators), np.cumsum(lengths + 1) - 1
    if values is not None and values.size == ends[-1] + 1 and np.isfinite(values := np.delete(values, ends)).all():
        return values
    rows = []
    for row, text in enumerate(texts):
        try:
            rows.append(parse_numbers(text, separators))
        except BadNumber as error:
            raise BadRow(row, f"is unreadable: {error}") from None
        if len(rows[-1]) != lengths[row]:
            raise BadRow(row, f"has {len(rows[-1]):,} numbers, not {lengths[row]:,}")
    return np.concatenate(rows)


def _spaced(text: str, separators: str) -> str:
    for separator in separators:
        text = text.replace(separator, " ")
    return text


def _converted(text: str, separators: str) -> Array | None:
    """None where the words need a look one by one. Adding zero turns -0 into 0."""
    if IS_NATIVE:
        doubles = _decimals.convert(text, separators) if text.isascii() else None
        return None if doubles is None else np.frombuffer(doubles) + 0.0
    if re.search(_UNDERFLOWING, text := _spaced(text, separators)):
        return None
    try:
        return np.empty(0) if text.isspace() else np.fromstring(text, sep=" ") + 0.0
    except ValueError:
        return None


def _checked(word: str) -> float:
    if not re.fullmatch(_NUMBER, word):
        raise BadNumber(word, "is not a number")
    value = float(word)
    if np.isinf(value) or (value == 0 and word.lower().partition("e")[0].strip("+-.0")):
        raise BadNumber(word, "is beyond the range of a double")
    return value + 0.0
