"""The small files that go with a query: evidence, query variables and orders."""

import json
from typing import TYPE_CHECKING, Any, TypeAlias

from bn_cli.core.network import Network
from bn_cli.core.query import observations
from bn_cli.errors import InputError
from bn_cli.formats.models.registry import extension
from bn_cli.formats.source import Source

if TYPE_CHECKING:
    from bn_cli.formats.models.uai import Numbers

Observations: TypeAlias = list[tuple[str, str]]

ORDER_VERSION = 1


def read_samples(source: Source, network: Network) -> list[Observations]:
    """From JSON, or from a UAI file in either layout, which alone can hold several. Checked against the network."""
    if extension(source.name) == ".json" or source.text.lstrip()[:1] in ("{", "["):
        return [read_json(source, network)]
    numbers = _numbers(source)
    if not numbers.left:
        return [[]]
    plain = numbers.left == 1 + 2 * numbers.values[0]
    samples = [_sample(numbers, network) for _ in range(1 if plain else numbers.integer("the number of samples"))]
    if numbers.left:
        raise numbers.error(numbers.position, "more numbers than the counts announce")
    return samples


def _sample(numbers: "Numbers", network: Network) -> Observations:
    evidence: dict[int, int] = {}
    for _ in range(numbers.integer("the number of observations")):
        variable = numbers.integer("the observed variables", below=len(network.variables))
        state = numbers.integer(f"the state of variable {variable}", below=network.sizes[variable])
        if evidence.setdefault(variable, state) != state:
            raise numbers.error(numbers.position - 1, f"variable {variable} is observed in two states")
    return list(network.named(evidence).items())


def read_json(source: Source, network: Network | None = None) -> Observations:
    """An object of variable: state. `null` is unobserved, and `true` and `false` are the states of those names."""
    if not isinstance(pairs := _parsed(source), tuple):
        raise source.error(0, 'evidence in JSON is one object, such as {"rain": "yes"}')
    for name, state in pairs:
        try:
            if not isinstance(state, str | bool | None):
                raise InputError(f"the state of {name} must be one name")
            if network:
                network.evidence(observations([(name, state)]))
        except InputError as error:
            raise source.error(max(source.text.find(f'"{name}"'), 0), str(error)) from None
    if network:
        with source.at(0):  # two keys may name one variable
            network.evidence(observations(pairs))
    return observations(pairs)


def read_query(source: Source, network: Network) -> list[str]:
    """The variables of a UAI .query file."""
    numbers = _numbers(source)
    count = numbers.integer("the number of query variables")
    query = numbers.integers(count, "the query variables", below=len(network.variables))
    if numbers.left:
        raise numbers.error(numbers.position, f"more than the {count} query variables announced")
    return [network.variables[variable].name for variable in query]


def read_order(source: Source) -> tuple[str, ...]:
    """A name on each line, or the JSON of `bn order`."""
    source.require_decoded()
    if not source.text.lstrip().startswith("{"):
        return tuple([line.strip() for line in source.text.split("\n") if line.strip()])
    fields = dict(_parsed(source))
    if (version := fields.get("version", str(ORDER_VERSION))) != str(ORDER_VERSION):
        raise source.error(0, f"an order file of version {version}; this bn reads version {ORDER_VERSION}")
    if not isinstance(order := fields.get("order"), list) or not all(isinstance(name, str) for name in order):
        raise source.error(0, 'an order in JSON needs a list of names under "order"')
    return tuple(order)


def _numbers(source: Source) -> "Numbers":
    from bn_cli.formats.models.uai import Numbers  # with Lark, which an XML model does without

    return Numbers(source, "numbers")


def _parsed(source: Source) -> Any:
    """Objects come as tuples of pairs, so that a repeated key is seen, and numbers as they are written."""
    source.require_decoded()
    try:
        return json.loads(source.text, object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise source.error(error.pos, f"not valid JSON: {error.msg}") from None
    except RecursionError:
        raise source.error(0, "not valid JSON: nested too deeply") from None
