"""From the nodes and tables that a reader finds to a checked network. Every format of named nodes shares this."""

from array import array
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from math import prod
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

import numpy as np

from bn_cli.core.columns import Tables, bounds
from bn_cli.core.names import Names, listing
from bn_cli.core.network import Array, Decision, Factor, Network, Scope, States, Utility, Variable
from bn_cli.errors import InputError
from bn_cli.formats.models.entries import Entries, Table
from bn_cli.formats.models.rows import cycle_among
from bn_cli.formats.numbers import parse_numbers
from bn_cli.formats.source import UNDECODED, LocatedError, Source

if TYPE_CHECKING:
    from bn_cli.core.gates import Gate

NodeKind: TypeAlias = Literal["chance", "decision", "utility"]

_NODES_PER_STEP = 4096


class NetworkBuilder:
    """Takes every node, then every table. `normalise` and `separators` are those of `Entries`.

    Inside `with`, an input error is pointed at `offset`, which the reader keeps at what it is reading.
    """

    def __init__(self, source: Source, normalise: bool = False, separators: str = "") -> None:
        self.source, self.offset = source, 0
        self.variables: list[Variable] = []
        self.sizes: list[int] = []
        self.positions: dict[str, int] = {}
        self.utilities: dict[str, Utility | None] = {}
        self.gates: list[Gate] = []
        self.entries = Entries(source, self.variables, normalise, separators)
        self.real_names: dict[str, tuple[str, ...]] = {}  # of a node and its states, where the file has plainer ones
        self.observed: list[str] = []  # variables whose file holds a saved query
        self.notes: list[str] = []
        self._offsets, self._utility_offsets = array("q"), dict[str, int]()
        self._families: list[Scope] = []  # by child; empty until it is known
        self._decisions: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, InputError) and not isinstance(error, LocatedError):
            raise self.source.error(self.offset, str(error)) from None

    def add_node(self, name: str, states: tuple[str, ...], kind: NodeKind = "chance") -> None:
        """A state without a name goes by its number. Those of a utility node mean nothing."""
        if name in self.positions or name in self.utilities:
            raise InputError(f"the variable {name} is declared twice")
        if not name or UNDECODED in name:
            raise InputError(f"a variable needs a name, not {name!r}")
        if kind == "utility":
            self.utilities[name], self._utility_offsets[name] = None, self.offset
            return
        if not (self.variables and states == self.variables[-1].states):
            states = _checked_states(name, states)
        if kind == "decision":
            self._decisions.add(len(self.variables))
        self.positions[name] = len(self.variables)
        self.variables.append(Variable(name, states))
        self.sizes.append(len(states))
        self._offsets.append(self.offset)
        self._families.append(())
        if len(self.variables) % _NODES_PER_STEP == 0:
            self.source.spend()

    def kind(self, name: str) -> NodeKind:
        if name in self.utilities:
            return "utility"
        return "decision" if self._decisions and self._position(name) in self._decisions else "chance"

    def define(self, name: str, parents: Sequence[str], numbers: str | Array | None) -> None:
        """A node's parents and whole table, the child fastest. A decision has none, and a utility without is zero."""
        if (kind := self.kind(name)) == "utility":
            self._add_utility(name, self.scope(name, parents), numbers)
        elif kind == "decision":
            self.family(name, parents)
        elif isinstance(numbers, str):
            self.add_table(self.family(name, parents), [numbers])
        elif numbers is not None:
            self.entries.keep([self._allocated(self.family(name, parents))], numbers.ravel())

    def family(self, child: str, parents: Sequence[str]) -> Scope:
        """The scope of a new table, the child last."""
        scope = self.scope(child, [*parents, child])
        if self._families[scope[-1]]:
            raise InputError(f"{child} has two tables")
        self._families[scope[-1]] = scope
        return scope

    def scope(self, owner: str, names: Sequence[str]) -> Scope:
        try:
            scope = tuple(map(self.positions.__getitem__, names))
        except KeyError:
            scope = tuple(map(self._position, names))
        if len(set(scope)) < len(scope):
            raise InputError(f"the table of {owner} names a variable twice")
        return scope

    def _position(self, name: str) -> int:
        if name in self.utilities:
            raise InputError(f"{name} is a utility node, which cannot be a parent here")
        return self._names.index(name)

    @cached_property
    def _names(self) -> Names:
        return Names(list(self.positions), "variable")

    def shape(self, scope: Scope) -> tuple[int, int]:
        """The rows and columns of a table."""
        return prod(map(self.sizes.__getitem__, scope[:-1])), self.sizes[scope[-1]]

    def add_table(self, scope: Scope, texts: Sequence[str], child_slowest: bool = False) -> None:
        """From one text for the whole table, or one for each row."""
        self.entries.add(self._allocated(scope, texts, child_slowest))

    def add_function(self, scope: Scope, results: Sequence[int]) -> None:
        """From the child's state in each row."""
        if len(results) != (table := self._allocated(scope)).rows:
            name = self.variables[scope[-1]].name
            raise InputError(f"{name} has {len(results):,} resulting states, not {table.rows:,}")
        self.entries.keep([table], np.equal.outer(results, range(table.columns)).ravel().astype(float))

    def _allocated(self, scope: Scope, texts: Sequence[str] = (), child_slowest: bool = False) -> Table:
        rows, columns = self.shape(scope)
        self.entries.allocate(self.variables[scope[-1]].name, rows * columns)
        return Table(scope, rows, columns, texts, self.offset, child_slowest)

    def _add_utility(self, name: str, scope: Scope, numbers: str | Array | None) -> None:
        if self.utilities[name]:
            raise InputError(f"{name} has two tables")
        self.entries.allocate(name, needed := prod([self.sizes[parent] for parent in scope]))
        values = parse_numbers(numbers, self.entries.separators) if isinstance(numbers, str) else numbers
        if values is not None and values.size != needed:
            raise InputError(f"the table of {name} has {values.size:,} numbers, not {needed:,}")
        table = Factor.from_flat(scope, self.sizes, np.zeros(needed) if values is None else values)
        self.utilities[name] = Utility(name, table.scope, table.values)

    def network(self) -> Network:
        self.entries.convert()
        self._check_graph()
        children, values, offsets = self.entries.joined()
        members, starts = _end_to_end([self._families[child] for child in children])
        factors: Sequence[Factor | Gate] = Tables(members, starts, values, offsets, self.sizes)
        if self.gates:
            factors = tuple(sorted([*factors, *self.gates], key=lambda factor: factor.scope[-1]))
        variables, utilities = self.variables, list(filter(None, self.utilities.values()))
        if real := self.real_names:
            names = {name: real.get(name, (name,))[0] for name in (*self.positions, *self.utilities)}
            if len(set(names.values())) == len(names):
                variables = [Variable(names[v.name], real.get(v.name, ())[1:] or v.states) for v in variables]
                utilities = [utility._replace(name=names[utility.name]) for utility in utilities]
        decisions = tuple([Decision(at, self._families[at][:-1]) for at in sorted(self._decisions)])
        notes = tuple([f"{self.source.name}: {note}".removeprefix(": ") for note in self._all_notes()])
        return Network(tuple(variables), factors, True, notes, decisions, tuple(utilities))

    def _check_graph(self) -> None:
        if not self.variables:
            raise self.source.error(0, "the model has no variable")
        if name := next((name for name, utility in self.utilities.items() if not utility), None):
            raise self.source.error(self._utility_offsets[name], f"{name} has no table")
        if lacking := [at for at, family in enumerate(self._families) if not (family or at in self._decisions)]:
            raise self.source.error(self._offsets[lacking[0]], f"{self.variables[lacking[0]].name} has no table")
        if cycle := cycle_among(*_end_to_end(list(filter(None, self._families)))):
            names = listing([self.variables[index].name for index in cycle])
            raise self.source.error(self._offsets[cycle[0]], f"the network has a cycle through {names}")

    def _all_notes(self) -> list[str]:
        notes = list(self.notes)
        if rescaled := listing([self.variables[child].name for child in sorted(self.entries.rescaled)]):
            if self.entries.normalise:
                notes.append(f"rows were divided by their sums, and any of zeros made uniform, in {rescaled}")
            else:
                notes.append(f"rows that did not quite sum to one were rescaled, in {rescaled}")
        if self.observed:
            notes.append(f"the saved observations of {listing(self.observed)} were not applied")
        return notes


def _end_to_end(scopes: Sequence[Scope]) -> tuple[States, States]:
    return np.fromiter(chain.from_iterable(scopes), np.intp), bounds(list(map(len, scopes)))


def _checked_states(name: str, states: tuple[str, ...]) -> tuple[str, ...]:
    if not states or UNDECODED in "".join(states):
        raise InputError(f"the variable {name} needs states, not {states!r}")
    if not all(states):
        states = tuple([state or str(index) for index, state in enumerate(states)])
    if len(set(states)) < len(states):
        raise InputError(f"{name} has the state {Counter(states).most_common(1)[0][0]} twice")
    return states
