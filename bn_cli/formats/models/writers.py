"""Model files as pieces of text: UAI, and the formats of named nodes, which are BIF, Hugin, GeNIe and XMLBIF."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from graphlib import TopologicalSorter
from html import escape
from typing import TypeAlias

import numpy as np
import orjson

from bn_cli.core.gates import Gate, NoisyMax, is_wide
from bn_cli.core.names import listing
from bn_cli.core.network import Array, Evidence, Factor, Network
from bn_cli.formats.models import spelling
from bn_cli.formats.models.nodes import Node, conditionals, plain_weights, rows_of
from bn_cli.formats.models.spelling import PROPERTY, Spelling

Nodes: TypeAlias = Mapping[str, Node]
Renamed: TypeAlias = Mapping[str, tuple[str, ...]]  # by written name, the real ones of a node and its states

_WIDTH, _HEIGHT, _GAP = 100, 40, 40  # of a node in an editor
_PER_LINE = 4096  # numbers, in UAI
_WITH_EXPONENT = r"(?<!\S)[0-9.]++e\S+"


def write_uai(network: Network, evidence: Evidence, bayes: bool, notes: list[str]) -> Iterator[str]:
    """MARKOV unless `bayes`, because other readers misread or rewrite BAYES tables. Observations become tables."""
    sizes, factors = network.sizes, conditionals(network) if bayes else list(network.factors)
    factors += [Factor((v,), (np.arange(sizes[v]) == state).astype(float)) for v, state in evidence.items()]
    yield f"{'BAYES' if bayes else 'MARKOV'}\n{len(sizes)}\n{' '.join(map(str, sizes))}\n{len(factors)}\n"
    yield from (" ".join(map(str, [len(factor.scope), *factor.scope])) + "\n" for factor in factors)
    log_shift = 0.0
    for factor in factors:
        values, shift = plain_weights(factor)
        log_shift += shift
        row = values.shape[-1] if values.ndim and values.shape[-1] <= _PER_LINE else 1
        text = _numbers(values.reshape(-1, row), " ", "\n")
        yield f"\n{values.size}\n{re.sub(_WITH_EXPONENT, _positional, text) if 'e' in text else text}\n"

    numbered = (
        v.name == str(at) and v.states == tuple(map(str, range(len(v.states))))
        for at, v in enumerate(network.variables)
    )
    if not all(numbered):
        notes.append("UAI has no names: variables and states are numbered from 0, in the order of bn info")
    if evidence:
        notes.append("the observations are written as tables of zeros and ones")
    if log_shift:
        notes.append(f"weights too large or small for UAI were scaled: add {log_shift / math.log(10)!r} to log10 Z")


def _positional(number: re.Match[str]) -> str:
    """pgmpy cannot read an exponent."""
    return np.format_float_positional(float(number[0]), trim="0")


def write_nodes(nodes: Nodes, to: str, notes: list[str]) -> Iterator[str]:
    writer, allowed = WRITERS[to]
    names = dict(zip(nodes, allowed.portable(list(nodes), are_states=False), strict=True))
    states = {own: tuple(allowed.portable(own, are_states=True)) for own in {tuple(n.states) for n in nodes.values()}}
    written, renamed = {}, {}
    for name, node in nodes.items():
        labels = states[tuple(node.states)]
        written[names[name]] = Node(labels, [names[parent] for parent in node.parents], node.table)
        if (names[name], labels) != (name, node.states):
            renamed[names[name]] = (name, *node.states)
    if renamed:
        real = listing([own[0] for own in renamed.values()])
        notes.append(f"other programs will see plainer names in {real}; bn reads the real ones back")
    if any(len(own) == 1 for own in states):
        notes.append("pyAgrum and GeNIe will not load this file, because it has a variable with only one state")
    if to == "net" and any(re.search(r"[^!-~]|[(),]|/[/*]", state) for own in states.values() for state in own):
        notes.append("pgmpy will not load this file, because a state has a blank, a bracket, a comma or an accent")
    if to == "xdsl" and any(len(node.parents) > 1 or isinstance(node.table, NoisyMax) for node in nodes.values()):
        notes.append("pyAgrum misreads GeNIe's tables, and it and pgmpy skip noisy-max nodes; they read .bifxml well")
    return writer(written, renamed)


def _numbers(rows: Array, between: str, between_rows: str) -> str:
    """Each in the fewest digits that give it back."""
    return _nested(rows)[2:-2].replace("],[", "\0").replace(",", between).replace("\0", between_rows)


def _nested(table: Array | Gate) -> str:
    """As JSON, which orjson writes over ten times as fast as `repr`."""
    values = np.ascontiguousarray(table.values if isinstance(table, Gate) else table)
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _layout(nodes: Nodes) -> dict[str, tuple[int, int]]:
    """A place for each node in a row below its parents. The nodes come after their parents, decisions in their turn."""
    graph = TopologicalSorter({name: node.parents for name, node in nodes.items()})
    ranks = {name: (node.kind == "decision", at, name) for at, (name, node) in enumerate(nodes.items())}
    graph.prepare()
    ready: list[tuple[bool, int, str]] = []
    places, filled = dict[str, tuple[int, int]](), Counter[int]()
    while graph.is_active():
        for name in graph.get_ready():
            heapq.heappush(ready, ranks[name])
        graph.done(name := heapq.heappop(ready)[-1])
        top = max([places[parent][1] + _HEIGHT for parent in nodes[name].parents], default=0) + _GAP
        places[name] = _GAP + filled[top] * (_WIDTH + _GAP), top
        filled[top] += 1
    return places


def _bif(nodes: Nodes, renamed: Renamed) -> Iterator[str]:
    yield "network unnamed {\n}\n"
    for name, node in nodes.items():
        record = f'  property {PROPERTY} = "{spelling.record_of(renamed[name])}";\n' if name in renamed else ""
        states = f"[ {len(node.states)} ] {{ {', '.join(node.states)} }}"
        yield f"variable {name} {{\n  type discrete {states};\n{record}}}\n"
    for name, node in nodes.items():
        yield f"probability ( {name}{' | ' if node.parents else ''}{', '.join(node.parents)} ) {{\n"
        labels, rows = rows_of(node, nodes)
        texts = _numbers(rows, ", ", "\n").split("\n")
        if not node.parents or is_wide(node.table):  # aGrUM wants a default before the other rows
            yield f"  {'default' if node.parents else 'table'} {texts.pop()};\n"
        yield from (f"  ({', '.join(label)}) {text};\n" for text, label in zip(texts, labels, strict=False))
        yield "}\n"


def _hugin(nodes: Nodes, renamed: Renamed) -> Iterator[str]:
    places = _layout(nodes)
    bottom = max([top for _, top in places.values()])  # Hugin counts upwards
    yield f"net\n{{\n  node_size = ({_WIDTH} {_HEIGHT});\n}}\n"
    for name, node in nodes.items():
        label = renamed[name][0] if name in renamed and re.fullmatch(spelling.HUGIN.state, renamed[name][0]) else name
        yield f"\n{'node' if node.kind == 'chance' else node.kind} {name}\n{{\n"
        yield f'  label = "{label}";\n  position = ({places[name][0]} {bottom - places[name][1]});\n'
        yield '  states = ("{}");\n'.format('" "'.join(node.states)) if node.states else ""
        yield f'  {PROPERTY} = "{spelling.record_of(renamed[name])}";\n}}\n' if name in renamed else "}\n"
    for name, node in nodes.items():
        yield f"\npotential ({' '.join([name, '|', *node.parents]) if node.parents else name})\n{{\n"
        if node.table is not None:
            data = _nested(node.table).replace("],", "]\n    ").translate(_TO_HUGIN)
            yield f"  data = {data};\n"
        yield "}\n"


def _xdsl(nodes: Nodes, renamed: Renamed) -> Iterator[str]:
    places = _layout(nodes)
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="unnamed" numsamples="10000">\n  <nodes>\n'
    for name in places:
        node = nodes[name]
        tag = "noisymax" if isinstance(node.table, NoisyMax) else "cpt" if node.kind == "chance" else node.kind
        parts = {"parents": " ".join(node.parents)} if node.parents else {}
        if tag == "noisymax":
            parts |= _noisy_max_parts(node.table)
        elif tag != "decision":
            parts["probabilities" if tag == "cpt" else "utilities"] = _numbers(rows_of(node, nodes)[1], " ", " ")
        lines = [f'<state id="{state}" />' for state in node.states]
        lines += [f"<{part}>{text}</{part}>" for part, text in parts.items()]
        if name in renamed:
            lines.append(f'<property id="{PROPERTY}">{spelling.record_of(renamed[name])}</property>')
        yield "\n      ".join([f'    <{tag} id="{name}">', *lines]) + f"\n    </{tag}>\n"
    yield '  </nodes>\n  <extensions>\n    <genie version="1.0" app="bn" name="unnamed">\n'
    for name, (left, top) in places.items():
        title = renamed[name][0] if name in renamed and renamed[name][0].isprintable() else name
        yield (
            f'      <node id="{name}">\n        <name>{escape(title, quote=False)}</name>\n'
            '        <interior color="e5f6f7" />\n        <outline color="000080" />\n'
            '        <font color="000000" name="Arial" size="8" />\n'
            f"        <position>{left} {top} {left + _WIDTH} {top + _HEIGHT}</position>\n      </node>\n"
        )
    yield "    </genie>\n  </extensions>\n</smile>\n"


def _noisy_max_parts(gate: NoisyMax) -> dict[str, str]:
    """GeNIe wants each parent's state that causes nothing last."""
    orders = [np.argsort(~cause[:, :-1].any(axis=1), kind="stable") for cause in gate.causes]
    rows = np.vstack([*[cause[order] for cause, order in zip(gate.causes, orders, strict=True)], gate.leak])
    strengths = " ".join([str(state) for order in orders for state in order.tolist()])
    return {"strengths": strengths, "parameters": _numbers(rows, " ", " ")}


def _xmlbif(nodes: Nodes, renamed: Renamed) -> Iterator[str]:
    def element(tag: str, text: str) -> str:
        return f"  <{tag}>{escape(text, quote=False)}</{tag}>\n"

    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unnamed</NAME>\n'
    for name, node in nodes.items():
        yield f'<VARIABLE TYPE="{"nature" if node.kind == "chance" else node.kind}">\n{element("NAME", name)}'
        yield "".join([element("OUTCOME", state) for state in node.states or ["0"]])  # as aGrUM wants of a utility
        record = f'{PROPERTY} = "{spelling.record_of(renamed[name])}"' if name in renamed else ""
        yield f"{record and element('PROPERTY', record)}</VARIABLE>\n"
    for name, node in nodes.items():
        yield "".join(["<DEFINITION>\n", element("FOR", name), *[element("GIVEN", given) for given in node.parents]])
        if node.table is not None:
            yield "  <TABLE>{}</TABLE>\n".format(_numbers(rows_of(node, nodes)[1], " ", "\n    "))
        yield "</DEFINITION>\n"
    yield "</NETWORK>\n</BIF>\n"


_TO_HUGIN = str.maketrans("[],", "() ")
WRITERS: Mapping[str, tuple[Callable[[Nodes, Renamed], Iterator[str]], Spelling]] = {
    "bif": (_bif, spelling.BIF),
    "net": (_hugin, spelling.HUGIN),
    "xdsl": (_xdsl, spelling.XDSL),
    "xmlbif": (_xmlbif, spelling.XMLBIF),
}
