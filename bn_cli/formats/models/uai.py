"""The UAI competition formats: models, evidence and query files."""

import re
from contextlib import suppress
from functools import cache
from itertools import islice

import numpy as np
from lark import Token

from bn_cli.core.columns import Tables, bounds
from bn_cli.core.names import listing, shorten
from bn_cli.core.network import MAX_STATES, MAX_TABLE_ENTRIES, Array, Factor, Network, States, Variable
from bn_cli.errors import InputError
from bn_cli.formats.grammar import offset_of, parse
from bn_cli.formats.models import rows
from bn_cli.formats.numbers import BadNumber, BadRow, parse_numbers
from bn_cli.formats.source import STEP_BYTES, Source

_MEANINGS = {"KIND": "MARKOV or BAYES", "NUMBER_RUN": "a number"}
_AGRUM = r"MARKOV\n[0-9]+ #(?= nbr Nodes)|BAYES\n[0-9]+\n[0-9 ]+ \n[0-9]+\n[0-9 ]+   #"
_ANY = 2.0**62
_BYTES_PER_NAME = 200  # of a variable or a state; a table's place in the columns takes no more


class Numbers:
    """A file's numbers, taken in turn."""

    def __init__(self, source: Source, start: str, end: int | None = None) -> None:
        self.source, self.position = source, 0
        tree = parse(source, "uai", _MEANINGS, start, span=None if end is None else (0, end))
        tokens = [child for child in tree.children if isinstance(child, Token)]
        self.kind = "".join([token.upper() for token in tokens if token.type == "KIND"])
        self._runs = [(offset_of(token), token.end_pos or 0) for token in tokens if token.type == "NUMBER_RUN"]
        self._rest = next((token for token in tokens if token.type == "REST"), None)
        blocks = [np.empty(0)]
        for first, last in self._runs:
            source.spend(min(8 * (last - first), STEP_BYTES))
            try:
                blocks.append(parse_numbers(source.text[first:last]))
            except BadNumber as error:
                raise source.error(source.text.find(error.word, first), str(error)) from None
        source.spend(10 * sum(map(len, blocks)))
        self.values = np.concatenate(blocks)

    @property
    def left(self) -> int:
        return len(self.values) - self.position

    def take(self, count: int, what: str) -> Array:
        if count > self.left:
            if self._rest is None:
                raise self.error(len(self.values), f"the file ends early, in {what}")
            raise self.error(len(self.values), f"{shorten(self._rest[:99].split()[0])!r} is not a number, in {what}")
        self.position += count
        return self.values[self.position - count : self.position]

    def integers(self, count: int, what: str, below: float = _ANY, least: int = 0) -> list[int]:
        found = self.take(count, what).tolist()
        for index, value in enumerate(found):
            if not (least <= value < below and value.is_integer()):
                allowed = f"from {least} to {below - 1}" if below < _ANY else f"of at least {least}"
                raise self.error(self.position - count + index, f"{value:.15g} in {what} is not an integer {allowed}")
        return list(map(int, found))

    def integer(self, what: str, below: float = _ANY) -> int:
        return self.integers(1, what, below)[0]

    def cardinalities(self) -> list[int]:
        count = self.integer("the number of variables")
        self.source.spend(_BYTES_PER_NAME * min(count, self.left))
        sizes = self.integers(count, "the cardinalities", least=1)
        if sum(sizes) > MAX_STATES:
            raise self.error(1, f"the variables have {sum(sizes):,} states in all; the limit is {MAX_STATES:,}")
        self.source.spend(_BYTES_PER_NAME * (count + sum(set(sizes))))
        return sizes

    def scopes(self, count: int, variables: int) -> tuple[States, States]:
        """So many lists of variables, each after its length: all end to end, and where each starts."""
        self.source.spend(_BYTES_PER_NAME * min(count, self.left))
        values, heads = self.values.data, [self.position]
        with suppress(IndexError):
            for _ in range(count):
                if not 0 <= (length := values[heads[-1]]) <= self.left:
                    break
                heads.append(heads[-1] + int(length) + 1)
        taken = self.values[self.position : heads[-1]]
        if len(heads) > count and heads[-1] <= len(values) and (taken == taken.round()).all():
            members = np.delete(taken, np.array(heads[:-1], dtype=np.intp) - self.position)
            if ((members >= 0) & (members < variables)).all():
                self.position = heads[-1]
                return members.astype(np.intp), bounds(np.diff(heads) - 1)
        for table in range(count):  # one by one, to say what is wrong
            self.integers(self.integer(what := f"the scope of table {table}"), what, below=variables)
        raise AssertionError("one of the scopes is at fault")

    def offset(self, position: int) -> int:
        word = re.compile(r"\S+")
        offsets = (found.start() for run in self._runs for found in word.finditer(self.source.text, *run))
        end = len(self.source.text.rstrip()) if self._rest is None else offset_of(self._rest)
        return next(islice(offsets, position, None), end)

    def error(self, position: int, cause: str) -> InputError:
        return self.source.error(self.offset(position), cause)

    def leftovers(self) -> list[str]:
        if not self.left and self._rest is None:
            return []
        line = self.source.line(self.offset(self.position))
        return [f"{self.source.name}:{line}: what follows the last table was left unread"]


def read(source: Source, normalise: bool) -> Network:
    if "#" in source.text and (signed := re.match(_AGRUM, source.text)):
        cause = "this looks written by aGrUM, whose UAI tables are not in the standard order; save it as BIF instead"
        raise source.error(signed.end() - 1, cause)
    numbers = Numbers(source, "model")
    if normalise and numbers.kind != "BAYES":
        raise InputError(f"{source.name} is a Markov network, whose tables have no rows for `normalise`")
    sizes = numbers.cardinalities()
    members, starts = numbers.scopes(numbers.integer("the number of tables"), len(sizes))
    return read_tables(numbers, sizes, members, starts, numbers.kind == "BAYES", normalise)


def read_tables(
    numbers: Numbers, sizes: list[int], members: States, starts: States, bayes: bool, normalise: bool
) -> Network:
    """The network of the tables that come next, which have these scopes."""
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    pairs = np.sort(owners * len(sizes) + members)
    if len(repeated := pairs[1:][pairs[1:] == pairs[:-1]]):
        raise numbers.error(numbers.position - 1, f"the scope of table {repeated[0] // len(sizes)} repeats a variable")
    needed = np.ones(len(starts) - 1)
    with np.errstate(over="ignore"):
        np.multiply.at(needed, owners, np.array(sizes)[members])
    tables = Tables(members, starts, *_entries(numbers, needed), sizes)
    name, notes = numbers.source.name, numbers.leftovers()
    if bayes and not rows.rows_sum_to_one(tables, rows.WORTH_A_NOTE) and all(map(_fits_child_slowest, tables)):
        raise InputError(
            f"{name}: the tables sum to one only with the child slowest, as pgmpy writes them; "
            "save the model as BIF instead, or head the file MARKOV to read them in UAI's order"
        )
    if normalise and _normalise(tables, numbers.source):
        notes.append(f"{name}: rows were divided by their sums, and any of zeros made uniform")
    if len(tables) and len(empty := np.flatnonzero(np.maximum.reduceat(tables.values, tables.offsets[:-1]) == 0)):
        notes.append(f"{name}: table {listing(list(map(str, empty)))} has only zeros, so no assignment is possible")
    if bayes and (cause := rows.why_not_bayesian(tables, range(len(sizes)), rows.WORTH_A_NOTE)):
        notes.append(f"{name}: {cause}, so the total is a weight and not a probability")
        bayes = False
    states = cache(lambda size: tuple(map(str, range(size))))
    variables = tuple([Variable(str(index), states(size)) for index, size in enumerate(sizes)])
    return Network(variables, tables, bayes, tuple(notes))


def _entries(numbers: Numbers, needed: Array) -> tuple[Array, States]:
    """Those of tables with so many each: all end to end, and where each table's start."""
    first, lengths = numbers.position, np.minimum(needed, MAX_TABLE_ENTRIES + 1).astype(np.intp)
    offsets, heads = bounds(lengths), first + bounds(lengths + 1)
    is_sound = (heads[1:] <= len(numbers.values)) & (offsets[1:] <= MAX_TABLE_ENTRIES)
    is_sound[is_sound] = numbers.values[heads[:-1][is_sound]] == needed[is_sound]
    if not is_sound.all():
        numbers.position, what = int(heads[table := int(is_sound.argmin())]), f"table {table}"
        declared = numbers.integer(what)
        if offsets[table + 1] > MAX_TABLE_ENTRIES:
            raise numbers.error(heads[table], f"{what} takes the model past {MAX_TABLE_ENTRIES:,} entries")
        if declared != lengths[table]:
            raise numbers.error(heads[table], f"{what} declares {declared} entries; its scope has {lengths[table]}")
        numbers.take(declared, what)
    taken = numbers.take(int(heads[-1]) - first, "the tables")
    if taken.min(initial=0) < 0:
        raise numbers.error(first + int(at := (taken < 0).argmax()), f"the entry {taken[at]:g} is negative")
    numbers.source.spend(9 * len(taken))
    return np.delete(taken, heads[:-1] - first), offsets


def _fits_child_slowest(table: Factor) -> bool:
    return rows.columns_sum_to_one(table.values, table.values.shape[-1] if table.scope else 1)


def _normalise(tables: Tables, source: Source) -> bool:
    """In place. Whether that changed some row notably."""
    source.spend(5 * tables.values.nbytes)
    try:
        tables.values[:], rescaled = rows.distributions(tables.values, True, rows.row_lengths(tables))
    except BadRow as error:
        raise InputError(f"{source.name}: a row {error}") from None
    return len(rescaled) > 0
