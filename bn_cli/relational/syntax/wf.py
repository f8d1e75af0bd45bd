"""The reader of weighted-formula files."""

from dataclasses import replace

import numpy as np
from lark import Token

from bn_cli.core.network import Array
from bn_cli.formats.grammar import offset_of
from bn_cli.formats.models.rows import distributions
from bn_cli.formats.numbers import BadRow, parse_numbers
from bn_cli.formats.source import Source
from bn_cli.relational.algebra.precise import as_written
from bn_cli.relational.model import logic
from bn_cli.relational.model.logic import BOOLEAN, Atom, Is, Not
from bn_cli.relational.model.model import RelationalModel, SharedTable, checked_weight
from bn_cli.relational.syntax.builder import ModelBuilder, Node, Statements, branches, first_token, listed, tokens
from bn_cli.relational.syntax.formula_reader import FormulaReader, read_rule

MAX_ENTRIES = 2**16  # in one shared table

_FORMULA = r"(?!(?:population|predicate|param|table)\b)"
_HINTS = {  # for a statement that does not parse
    r".*(//|/\*)": r"a comment starts with `#`, not `\1`",
    _FORMULA + r".*(\band\b|&&|\^)": r"write `&` for `\1`",
    _FORMULA + r".*(\bor\b|\|\|)": r"write `|` for `\1`",
    _FORMULA + r".*(\bnot\b|~)": r"write `!` for `\1`",
    r"hard\s*/": "a hard formula has no weight to divide",
    _FORMULA
    + r"(?!.*size\s*\(\s*\w+\s*\)\s*:)[^:]*/": "a weight is divided by sizes, as in `1.5 / size(Person): FORMULA`",
    _FORMULA + r".*exists\s*(?:[<>]\s*\d|!=|==|[<>]?=\s*\d+\s+\w+\s*,)": (
        "a counting quantifier has one variable, and is `exists=2 y:`, `exists<=2 y:` or `exists>=2 y:`"
    ),
    _FORMULA + r".*<=>": "write `<->` for `<=>`",
    _FORMULA + r".*=>": "write `->` for `=>`",
    _FORMULA + r"(\w+)\s*=\s*([-+]?[0-9.][-+0-9.eE]*)$": r"a parameter is declared as `param \1 = \2`",
    _FORMULA + r"(?!(?:observe|hard|exists|forall)\b)[^\W\d]\w*\s+\w": (
        "a statement starts with `population`, `predicate`, `param`, `table` or `observe`, or with a weight and a colon"
    ),
    _FORMULA + r"(?!observe\b)(?:(?:exists|forall)\s|(?![-+]?\s*[-+\w.]+\s*[:/])[-+\w.!(])": (
        "a formula starts with a weight and a colon, as in `1.5: FORMULA` or `hard: FORMULA`"
    ),
}


def read_wf(source: Source) -> RelationalModel:
    return _Reader(Statements.of(source, comment=r"#[^\n]*", continuation=r"[!&|]|->")).model()


class _Reader:
    def __init__(self, source: Statements) -> None:
        self.source = source
        self.builder = ModelBuilder(source)
        self.parameters: dict[str, float] = {}
        self.observations: dict[Atom, int] = {}
        self.tabled: set[str] = set()
        self.notes: list[str] = []

    def model(self) -> RelationalModel:
        statements = self.source.parsed("wf", _HINTS)
        readers = {
            "population": self.population,
            "predicate": self.predicate,
            "parameter": self.parameter,
            "rule": self.rule,
            "table": self.table,
            "observation": self.observation,
        }
        for statement in sorted(statements, key=lambda statement: list(readers).index(statement.data)):
            readers[statement.data](statement)
        for parent in (parent for statement in statements for parent in listed(statement, "parents")):
            self.builder.declared(parent)
        model = self.builder.model()
        return replace(model, parameters=self.parameters, observations=self.observations, notes=tuple(self.notes))

    def population(self, node: Node) -> None:
        name, *size = tokens(node)
        self.builder.add_population(name, size[0] if size else None, listed(node, "individuals"))

    def predicate(self, node: Node) -> None:
        states = self.builder.distinct(listed(node, "states"), "state") or BOOLEAN
        parents = self.builder.distinct(listed(node, "parents"), "parent")
        self.builder.add_predicate(tokens(node)[0], listed(node, "places"), states, parents)

    def parameter(self, node: Node) -> None:
        name, *number = tokens(node)
        if name in self.parameters:
            raise self.builder.error(name, f"the parameter {name} is declared twice")
        with self.source.at(offset_of(number[0])):
            self.parameters[str(name)] = checked_weight(float("".join(number)))

    def rule(self, node: Node) -> None:
        *signs, word = tokens(node)
        sign = -1 if signs == ["-"] else 1
        weight, parameter = None, None
        if word.type == "NUMBER":
            with self.source.at(offset_of(word)):
                weight = checked_weight(sign * float(word))
        elif word.type == "NAME":
            if word not in self.parameters:
                self.builder.known(word, list(self.parameters), "parameter")
            weight, parameter = sign * self.parameters[word], str(word)
        divisors = listed(node, "divisor")
        for population in divisors:
            self.builder.known(population, list(self.builder.sizes), "population")
        rule = read_rule(self.builder, node, branches(node)[len(divisors)], weight)
        self.builder.rules.append(replace(rule, parameter=parameter, sign=sign, scaled_by=tuple(map(str, divisors))))

    def observation(self, node: Node) -> None:
        reader = FormulaReader(self.builder)
        match reader.read(branches(node)[0]):
            case Is(atom, state) if not reader.free:
                pass
            case Not(Is(atom)) if not reader.free and len(atom.predicate.states) == 2:
                state = 1
            case _:
                raise self.builder.error(
                    first_token(node), "`observe` takes one atom of named individuals, with its state"
                )
        if self.observations.setdefault(atom, state) != state:
            raise self.builder.error(first_token(node), "this atom was already observed in another state")

    def table(self, node: Node) -> None:
        reader = FormulaReader(self.builder)
        child, *parents = map(reader.atom, branches(node, "atom"))
        start, *arguments = tokens(branches(node)[0])
        atoms = (*parents, child)
        faults = {
            f"{start} has two tables": start in self.tabled,
            f"a table is shared by all: give {start} a different logical variable in each place": (
                len(set(filter(self.builder.is_variable, arguments))) < len(arguments)
            ),
            f"the parents in a table may use only the logical variables of {start}": len(reader.free) > len(arguments),
            "the table names an atom twice": len(set(atoms)) < len(atoms),
            f"a table has at most {MAX_ENTRIES:,} entries": logic.entries_of(atoms) > MAX_ENTRIES,
        }
        if cause := next(filter(faults.get, faults), None):
            raise self.builder.error(start, cause)
        self.tabled.add(start)
        place, text = self.builder.place(start), self.builder.statement_text(start).partition("{")[0].strip()
        self.builder.rules.append(SharedTable(reader.variables(), atoms, place, text, self.rows(node, atoms, start)))

    def rows(self, node: Node, atoms: tuple[Atom, ...], start: Token) -> Array:
        """The rows as written, the last parent fastest, once they pass the checks that a BIF table does."""
        rows = np.zeros((logic.entries_of(atoms[:-1]), len(atoms[-1].predicate.states)))
        places: dict[int, Token] = {}
        for row in branches(node, "row") or [node]:
            place = first_token(row)
            index = self.row_index(place, atoms[:-1])
            if places.setdefault(index, place) is not place:
                raise self.builder.error(place, f"{_row_name(atoms, index)} is given twice")
            with self.source.at(offset_of(place)):
                text = "".join(token + " " * (token.type == "NUMBER") for token in listed(row, "entries"))
                entries = parse_numbers(text).tolist()
            if len(entries) == 1 and atoms[-1].predicate.states == BOOLEAN:
                entries.append(float(1 - as_written(entries[0])))
                if min(entries) < 0:
                    raise self.builder.error(place, f"{text.strip()} is not a probability")
            if len(entries) != rows.shape[1]:
                cause = f"{_row_name(atoms, index)} needs {rows.shape[1]} numbers, not {len(entries)}"
                raise self.builder.error(place, cause)
            rows[index] = entries
        if missing := set(range(len(rows))) - set(places):
            raise self.builder.error(start, f"{_row_name(atoms, min(missing))} is missing")
        try:
            _, rescaled = distributions(rows, False)
        except BadRow as error:
            cause = str(error).partition(";")[0]  # without the advice to normalise, which is for networks
            raise self.builder.error(places[error.row], f"{_row_name(atoms, error.row)} {cause}") from None
        if len(rescaled):
            self.notes.append(f"{self.source.name}: rows that did not quite sum to one were rescaled, in {start}")
        return rows

    def row_index(self, place: Token, parents: tuple[Atom, ...]) -> int:
        labels = place[:-1].split(",") if place.type == "LABELS" else []
        if len(labels) != len(parents):
            names = ", ".join(parent.predicate.name for parent in parents)
            example = ", ".join(parent.predicate.states[0] for parent in parents)
            cause = f"a row starts with one state for each parent ({names}), as in `{example}: 0.4`"
            alone = "a table without parents has only its numbers, as in `{ 0.4 }`, with no states before them"
            raise self.builder.error(place, cause if parents else alone)
        index = 0
        for label, (predicate, _) in zip(labels, parents, strict=True):
            state = self.builder.known(place.update(value=label.strip()), predicate.states, "state", predicate.name)
            index = index * len(predicate.states) + state
        return index


def _row_name(atoms: tuple[Atom, ...], row: int) -> str:
    *parents, child = atoms
    states = np.unravel_index(row, logic.shape_of(parents))
    labels = ", ".join(parent.predicate.states[state] for parent, state in zip(parents, states, strict=True))
    return f"the row ({labels}) of {child.predicate.name}" if parents else f"the table of {child.predicate.name}"
