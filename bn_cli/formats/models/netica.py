"""Netica's .dne and .dnet files, in Norsys's DNET-1 format."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import cast

from lark import Token, Tree

from bn_cli.core.names import listing
from bn_cli.core.network import Network, Variable
from bn_cli.errors import InputError
from bn_cli.formats.grammar import offset_of, parse
from bn_cli.formats.models.builder import NetworkBuilder, NodeKind
from bn_cli.formats.models.labelled import add_labelled
from bn_cli.formats.numbers import parse_numbers
from bn_cli.formats.source import Source

_MEANINGS = {"HEAD": "a block", "FIELD": "name = value;", "_CLOSE": "'}'"}
_KINDS: Mapping[str, NodeKind] = {"NATURE": "chance", "DECISION": "decision", "UTILITY": "utility"}
_CONSTANTS = ("CONSTANT", "ASSUME")  # titles and the parameters of equations
_SEPARATORS = "(),;"
_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_WORD = re.compile(rf'("[^"]*"|[^\s(),;{{/]+)|{_COMMENT.pattern}')
_TITLE = re.compile(r'[(,]\s*(?:"((?:[^"\\]|\\[\s\S])*)")?')  # one may be left out, between two commas
_BYTES_PER_CHARACTER = 16  # of a table, while it is split into rows or words
_BYTES_PER_STATE = 1024  # generously, since a short `numstates` makes many
_STATE_NUMBER = "#([0-9]{1,9})"
_IMPOSSIBLE = "@imposs"  # in a row for parents that cannot occur


def read(source: Source, normalise: bool) -> Network:
    with NetworkBuilder(source, normalise, _SEPARATORS) as builder:
        nodes = [node for node in _nodes(builder) if _word(node[2], "kind", "NATURE") not in _CONSTANTS]
        for builder.offset, name, fields in nodes:
            if (kind := _word(fields, "kind", "NATURE")) not in _KINDS:
                raise InputError(f"{name} is a {kind.lower()} node, which is not supported")
            if set(_words(fields.get("delays", ""))) - {"0"}:
                raise InputError(f"{name} has links with a time delay; expand the network in time in Netica")
            builder.add_node(name, states := () if kind == "UTILITY" else _states(name, fields), _KINDS[kind])
            source.spend(_BYTES_PER_STATE * len(states))
            if "evidence" in fields or "likelihood" in fields:
                builder.observed.append(name)
        for builder.offset, name, fields in nodes:
            _table(builder, name, fields)
        if blank := [name for _, name, fields in nodes if builder.kind(name) == "chance" and not _table_key(fields)]:
            builder.notes.append(f"nodes without a table are uniform, as in Netica: {listing(blank)}")
        return builder.network()


def _nodes(builder: NetworkBuilder) -> Iterator[tuple[int, str, dict[str, str]]]:
    """The offset, name and fields of each."""
    blocks = cast(list[Tree[Token]], parse(builder.source, "dne", _MEANINGS).children)
    nets = [block for block in blocks if cast(Token, block.children[0]).startswith("bnet")]
    if len(nets) != 1:
        raise InputError(f"a Netica file needs one `bnet`, and this has {len(nets)}")
    for block in [block for block in nets[0].children if isinstance(block, Tree)]:
        head, *own = [child for child in block.children if isinstance(child, Token)]
        builder.offset, words = offset_of(head), _words(head)
        fields = {key.rstrip(): value for key, _, value in [field.partition("=") for field in own]}
        if words[0] == "param":
            raise InputError("this is a fragment with `param` nodes; join it to its network in Netica, and save that")
        if words[0] == "node" and len(words) == 2:
            yield builder.offset, words[1], fields
        elif "node" in words or (words[0] != "user" and fields.keys() & {"kind", "states", "parents"}):
            raise InputError("a node must start as `node NAME {`; if it inherits, have Netica save the file again")


def _words(text: str) -> list[str]:
    return [word.strip('"') for word in _WORD.findall(text) if word]


def _word(fields: Mapping[str, str], key: str, default: str) -> str:
    return "".join(_words(fields.get(key, ""))).upper() or default


def _states(name: str, fields: Mapping[str, str]) -> tuple[str, ...]:
    """Without names, they go by their number, or failing that by their levels, intervals or titles."""
    if states := _words(fields.get("states", "")):
        return tuple(states)
    if re.fullmatch("[0-9]{1,5}", count := _word(fields, "numstates", "")):
        return tuple([f"state{index}" for index in range(int(count))])
    if levels := _words(fields.get("levels", "")):
        return tuple(levels if _is_discrete(fields) else [f"{low} to {high}" for low, high in pairwise(levels)])
    if any(titles := _TITLE.findall(fields.get("statetitles", ""))):
        return tuple([re.sub(r"\\(?:\n\s*|(.))", r"\1", title) for title in titles])
    raise InputError(f"{name} has no states; if it is continuous, discretise it in Netica")


def _is_discrete(fields: Mapping[str, str]) -> bool:
    return _word(fields, "discrete", "TRUE") == "TRUE"


def _table_key(fields: Mapping[str, str]) -> str:
    return "probs" if "probs" in fields else "functable" if "functable" in fields else ""


def _table(builder: NetworkBuilder, name: str, fields: Mapping[str, str]) -> None:
    parents, kind, key = _words(fields.get("parents", "")), builder.kind(name), _table_key(fields)
    if kind == "decision":
        builder.define(name, parents, None)
        return
    if not key and "equation" in fields:
        raise InputError(f"{name} has only an equation; have Netica turn it into a table, and save that")
    builder.source.spend(_BYTES_PER_CHARACTER * len(text := fields.get(key, "")))
    text = _COMMENT.sub("", text)
    if kind == "utility":
        if key != "functable":
            raise InputError(f"{name} has no table")
        if _IMPOSSIBLE in text:
            builder.notes.append(f"the utility {name} is zero where its table has {_IMPOSSIBLE}")
        builder.define(name, parents, text.replace(_IMPOSSIBLE, "0"))
        return
    scope = builder.family(name, parents)
    rows, columns = builder.shape(scope)
    if not key:
        add_labelled(builder, scope, [], [f"{1 / columns} " * columns])
    elif key == "probs":
        builder.source.spend(_BYTES_PER_CHARACTER * columns * text.count("#"))
        builder.add_table(scope, _rows(text, rows, columns))
    else:
        variable, levels = builder.variables[scope[-1]], list(map(_number, _words(fields.get("levels", ""))))
        results = _words(text)
        state_of = {word: _state(variable, levels, _is_discrete(fields), word) for word in dict.fromkeys(results)}
        builder.add_function(scope, [state_of[word] for word in results])


def _rows(text: str, rows: int, columns: int) -> list[str]:
    """Brackets may be nested or flat, a row may leave out its last number, and #2 is a row that is sure of state 2."""

    def sure(state: re.Match[str]) -> str:
        return ",".join(["1" if column == int(state[1]) else "0" for column in range(columns)])

    text = re.sub(_STATE_NUMBER, sure, text.replace(_IMPOSSIBLE, "0"))
    if text.count(",") + 1 == rows * columns:
        return [text]
    groups = [parse_numbers(group, _SEPARATORS) for group in re.findall(r"\(([^()]*)\)", text)]
    if text.count("(") == len(groups) == 1 and len(groups[0]) == rows * (columns - 1):
        groups = list(groups[0].reshape(rows, columns - 1))
    if len(groups) != rows or sum(map(len, groups)) != len(parse_numbers(text, _SEPARATORS)):
        return [text]
    return [" ".join(map(repr, _completed(group.tolist(), columns))) for group in groups]


def _completed(row: list[float], columns: int) -> list[float]:
    """Rounded, so that 0.7 and 0.3 leave exactly nothing."""
    return [*row, max(round(1 - sum(row), 15), 0)] if len(row) == columns - 1 else row


def _state(variable: Variable, levels: Sequence[float], is_discrete: bool, word: str) -> int:
    """From its name, its number after #, or a value of the node's levels. No state is -1."""
    count = len(variable.states)
    if word == _IMPOSSIBLE:
        return -1
    if re.fullmatch(_STATE_NUMBER, word) and int(word[1:]) < count:
        return int(word[1:])
    if re.match("[-+.0-9]", word) and len(levels) == count + (not is_discrete):
        value, sign = _number(word), 1 if levels[0] < levels[-1] else -1
        if is_discrete and value in levels:
            return levels.index(value)
        if not is_discrete and sign * levels[0] <= sign * value <= sign * levels[-1]:
            if levels.count(value) > 1:  # an interval of no width, which is there for this value
                return levels.index(value)
            # An interval holds its lower end, and the highest its upper end too.
            search = bisect_right if sign > 0 else bisect_left
            return search(levels, sign * value, 1, count, key=lambda level: sign * level) - 1
    return variable.state_names.index(word)


def _number(word: str) -> float:
    return float(word if word in ("INFINITY", "+INFINITY", "-INFINITY") else parse_numbers(word).sum())
