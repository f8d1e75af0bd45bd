"""The functions that programs and the commands call. Everything here goes by name.

Each takes `options`, the user's settings. Those with a `budget` also serve the commands, which share one budget
among reading, answering and writing; by default a call has a new one.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from bn_cli.core.budget import Budget
from bn_cli.core.network import Evidence, Network, Variable
from bn_cli.core.options import Options
from bn_cli.core.query import FURTHER, Kind, Observed, Query, Question, as_name, observations, pairs
from bn_cli.core.result import Beliefs, Explanation, Probability, Result
from bn_cli.errors import ImpossibleEvidence, InputError, OutOfReach
from bn_cli.formats.models.registry import format_of, read_network
from bn_cli.formats.source import Location, Source

if TYPE_CHECKING:  # only those who need these pay for importing them
    from bn_cli.core.reports import Impacts, Information, Samples, Sensitivity, Strategy
    from bn_cli.formats.models.nodes import Node
    from bn_cli.queries.info import Info
    from bn_cli.queries.order import Ordering
    from bn_cli.queries.prepared import Prepared
    from bn_cli.relational.analysis.description import Description
    from bn_cli.relational.analysis.fit import Fit
    from bn_cli.relational.analysis.sweep import Sizes, Sweep
    from bn_cli.relational.model.model import RelationalModel

Model: TypeAlias = "Network | RelationalModel"
Weights: TypeAlias = Sequence[float] | Mapping[str, float]
Likelihoods: TypeAlias = Mapping[str, Weights] | Iterable[tuple[str, Weights]]

_SECONDS_FOR_A_CLASH = 1.0


def load(
    location: Location,
    *,
    sizes: Mapping[str, int] | None = None,
    params: Mapping[str, float] | None = None,
    semantics: str | None = None,
    database: Location | None = None,
    normalise: bool = False,
    encoding: str | None = None,
    options: Options | None = None,
    budget: Budget | None = None,
) -> Model:
    """A model in any format that bn reads, compressed with gzip or not; "-" is standard input.

    `sizes`, `params`, `semantics` and `database`, an Alchemy .db file, are for a relational model.
    `normalise` divides each row of a network's tables by its sum. `encoding` is by default UTF-8.
    """
    source = Source.read(location, encoding, budget or Budget.of(options))
    if (format_name := format_of(source)) in ("wf", "mln"):
        from bn_cli.relational.syntax.readers import read_model

        if normalise:
            raise InputError(f"{source.name} is relational, and `normalise` is for networks")
        return read_model(source, format_name, sizes or {}, params or {}, semantics, database, encoding)
    if sizes or params or semantics or database:
        raise InputError(f"{source.name} is not relational, so it takes no `sizes`, `params`, `semantics` or .db file")
    return read_network(source, format_name, normalise)


def nodes(model: Model, options: Options | None = None) -> "dict[str, Node]":
    """The states, parents and table of each node of a Bayesian network or influence diagram, by name."""
    from bn_cli.formats.models.nodes import nodes_of

    return nodes_of(ground(model, (), options)[0])


def build(nodes: "Mapping[str, Node]", *, normalise: bool = False) -> Network:
    """A model from nodes such as `nodes` lists, with the checks that a file gets. Plain tuples will do."""
    from bn_cli.formats.models.nodes import network_of

    return network_of(nodes, normalise)


def save(model: Model, path: Location, *, to: str | None = None, options: Options | None = None) -> list[str]:
    """Writes a file, whole or not at all, in the format of its extension or `to`. Returns notes on what changed."""
    from bn_cli.formats.output import text_file
    from bn_cli.transform.export import export, format_for

    to, budget = format_for(os.fspath(path), to), Budget.of(options)
    network, evidence = ground(model, (), options, budget)
    if evidence and to != "uai":
        raise InputError(f"only a .uai file can hold the model's {len(evidence):,} observations")
    with text_file(os.fspath(path)) as file:
        return export(file, network, to, evidence, False, budget)


def pr(
    model: Model, evidence: Observed = (), *, likelihoods: Likelihoods = (), options: Options | None = None
) -> Probability:
    """The probability of the evidence; for a Markov network, the partition function under it."""
    return cast(Probability, ask(model, _question("pr", (), evidence, likelihoods), options))


def bel(
    model: Model,
    query: Sequence[str] = (),
    evidence: Observed = (),
    *,
    joint: bool = False,
    likelihoods: Likelihoods = (),
    options: Options | None = None,
) -> Beliefs:
    """The posterior of each query variable (by default, of every unobserved one), or their joint."""
    return cast(Beliefs, ask(model, _question("bel", query, evidence, likelihoods, joint=joint), options))


def mpe(
    model: Model,
    evidence: Observed = (),
    *,
    top: int | None = None,
    likelihoods: Likelihoods = (),
    options: Options | None = None,
) -> Explanation:
    """The most probable assignment to all unobserved variables, or the `top` best."""
    return cast(Explanation, ask(model, _question("mpe", (), evidence, likelihoods, top=top), options))


def map(
    model: Model,
    query: Sequence[str],
    evidence: Observed = (),
    *,
    top: int | None = None,
    likelihoods: Likelihoods = (),
    options: Options | None = None,
) -> Explanation:
    """The most probable assignment to the query variables, the others summed out, or the `top` best."""
    return cast(Explanation, ask(model, _question("map", query, evidence, likelihoods, top=top), options))


def explain(
    model: Model, query: str, evidence: Observed = (), *, likelihoods: Likelihoods = (), options: Options | None = None
) -> "Impacts":
    """The posterior of one variable, what it would be without each finding, and how far the findings conflict."""
    return cast("Impacts", ask(model, _question("explain", query, evidence, likelihoods), options))


def next(
    model: Model,
    query: str,
    evidence: Observed = (),
    *,
    among: Sequence[str] = (),
    likelihoods: Likelihoods = (),
    options: Options | None = None,
) -> "Information":
    """How much each candidate (by default, every unobserved variable) would tell of the query variable, in bits."""
    question = _question("next", query, evidence, likelihoods, among=_names(among))
    return cast("Information", ask(model, question, options))


def sensitivity(
    model: Model,
    query: str,
    state: object,
    evidence: Observed = (),
    *,
    top: int | None = None,
    likelihoods: Likelihoods = (),
    options: Options | None = None,
) -> "Sensitivity":
    """The `top` table entries, by default ten, by which the posterior of this state has the largest derivative."""
    question = _question("sensitivity", query, evidence, likelihoods, top=top, state=as_name(state))
    return cast("Sensitivity", ask(model, question, options))


def sample(
    model: Model,
    count: int,
    evidence: Observed = (),
    *,
    query: Sequence[str] = (),
    seed: int | None = None,
    likelihoods: Likelihoods = (),
    options: Options | None = None,
) -> "Samples":
    """Exact, independent samples of the query variables (by default, of all) from the posterior."""
    question = _question("sample", query, evidence, likelihoods, count=count, seed=seed)
    return cast("Samples", ask(model, question, options))


def meu(
    model: Model, evidence: Observed = (), *, likelihoods: Likelihoods = (), options: Options | None = None
) -> "Strategy":
    """The policy of an influence diagram with the maximum expected utility. Evidence on a decision sets it."""
    return cast("Strategy", ask(model, _question("meu", (), evidence, likelihoods), options))


def intervene(model: Model, settings: Observed) -> Network:
    """The Bayesian network after do(X = x) for each of the `settings`. Every query takes it."""
    from bn_cli.queries.causes import intervened

    if not (isinstance(model, Network) and model.bayesian):
        raise InputError("an intervention needs a Bayesian network, in which each variable has a table of its own")
    return intervened(model, model.evidence(observations(settings)))


def draw(
    model: Model,
    query: Sequence[str] = (),
    evidence: Observed = (),
    *,
    around: int = 1,
    structure: bool = False,
    likelihoods: Likelihoods = (),
    max_variables: int | None = None,
    options: Options | None = None,
    budget: Budget | None = None,
) -> str:
    """Graphviz DOT, with the posteriors unless `structure`; with a query, of what lies within `around` edges of it."""
    from bn_cli.queries.drawing import drawing, neighbourhood

    options, budget = _settings(options, budget)
    question = plain(model, _question("bel", query, evidence, likelihoods))
    network, resolved = _as_network(model, question, options, budget)
    if len(shown := neighbourhood(network, resolved.targets, around)) > (max_variables or len(shown)):
        raise OutOfReach(f"a picture may have {max_variables:,} variables; choose some with `query`, or write DOT")
    with _naming_a_clash(model, question, options, budget):
        return drawing(network, resolved, shown, structure, options, budget)


def ask(model: Model, question: Question, options: Options | None = None, budget: Budget | None = None) -> Result:
    """The answer to a question of any kind."""
    return deque(results(model, question, options, budget), maxlen=1)[0]


def results(
    model: Model, question: Question, options: Options | None = None, budget: Budget | None = None
) -> Iterator[Result]:
    """The approximations on the way to an answer, each better than the last, and then that answer."""
    question, (options, budget) = plain(model, question), _settings(options, budget)
    with _naming_a_clash(model, question, options, budget):
        yield from _results(model, question, options, budget)


def _results(model: Model, question: Question, options: Options, budget: Budget) -> Iterator[Result]:
    if isinstance(model, Network) or question.kind in FURTHER:
        from bn_cli.queries import pipeline

        return pipeline.results(*_as_network(model, question, options, budget), options, budget)
    from bn_cli.relational.questions.answering import answer

    return iter([answer(model, question, options, budget)])


@contextmanager
def _naming_a_clash(model: Model, question: Question, options: Options, budget: Budget) -> Iterator[None]:
    """Impossible evidence says which findings make it so, if a moment is enough to tell."""
    try:
        yield
    except ImpossibleEvidence as error:
        if error.args != ImpossibleEvidence().args:  # it names a cause already
            raise
        from bn_cli.queries.clash import clash

        limits = options.for_side_question(), budget.quiet().child(_SECONDS_FOR_A_CLASH)

        def log10_pr(asked: Question) -> float:
            return cast(Probability, deque(_results(model, asked, *limits))[-1]).log10_pr

        decisions = [model.variables[one.variable] for one in model.decisions] if isinstance(model, Network) else []
        with suppress(InputError, OutOfReach):
            raise clash(question, partial(variable, model), decisions, log10_pr) from None
        raise


def plain(model: Model, question: Question) -> Question:
    """With each finding that a variable is in a set of states as a likelihood. Counting needs observations."""
    if not hasattr(model, "notes"):
        raise InputError(f"a model is what `load` or `build` returns, not a {type(model).__name__}")
    return question.with_sets_weighed(partial(variable, model), settles=not isinstance(model, Network))


def variable(model: Model, name: str) -> Variable | None:
    """The variable of this name, or the ground atom."""
    if isinstance(model, Network):
        return None if (at := model.variable_names.find(name)) is None else model.variables[at]
    from bn_cli.relational.syntax.names import split_atom

    with suppress(InputError):
        return Variable(name.strip(), split_atom(model, name)[0].states)
    return None


def prepare(
    model: Model,
    task: Kind = "bel",
    query: Sequence[str] = (),
    evidence: Observed = (),
    *,
    observing: Sequence[str] | None = None,
    joint: bool = False,
    top: int | None = None,
    state: object = "",
    among: Sequence[str] = (),
    likelihoods: Likelihoods = (),
    options: Options | None = None,
) -> "Prepared":
    """Plan a query once, for many cases. All share `evidence`; each may observe any of `observing` (default: all)."""
    settings = {"joint": joint and task == "bel", "top": top, "state": as_name(state), "among": _names(among)}
    question = _question(task, query, evidence, likelihoods, **settings)
    return prepare_question(model, question, None if observing is None else _names(observing), options)


def prepare_question(
    model: Model,
    question: Question,
    observing: Sequence[str] | None,
    options: Options | None = None,
    budget: Budget | None = None,
) -> "Prepared":
    question, (options, budget) = plain(model, question), _settings(options, budget)
    if question.kind == "sample":
        raise InputError("sample takes one case at a time")
    if not isinstance(model, Network):
        if question.kind in FURTHER:
            raise InputError(f"{question.kind} takes one case at a time of a relational model")
        from bn_cli.relational.prepared import PreparedQuestion

        return PreparedQuestion(model, question, observing, options, budget)
    from bn_cli.queries.prepared import Prepared

    query = question.resolved(model)
    columns = model.unobserved(query.evidence) if observing is None else model.indices(observing)
    return Prepared(model, replace(query, observing=columns), options, budget)


def order(
    model: Model,
    query: Sequence[str] = (),
    evidence: Observed = (),
    *,
    search_seconds: float | None = None,
    steps: bool = False,
    options: Options | None = None,
    budget: Budget | None = None,
) -> "Ordering":
    """An elimination order for the whole model, the query variables last, with its widths and cost."""
    from bn_cli.queries.order import order

    options, budget = _settings(options, budget)
    question = plain(model, _question("map", query, evidence))
    return order(*_as_network(model, question, options, budget), search_seconds, steps, options, budget)


def info(network: Network, query: Query, options: Options | None = None, budget: Budget | None = None) -> "Info":
    """The size of a result of `resolve`, and the width, time and memory that bel would take on it."""
    from bn_cli.queries.info import info

    return info(network, query, *_settings(options, budget))


def resolve(
    model: Model, evidence: Observed = (), options: Options | None = None, budget: Budget | None = None
) -> tuple[Network, Query]:
    """Any model as a whole network, and bel on it under the evidence and the file's own observations."""
    return _as_network(model, plain(model, _question("bel", (), evidence)), *_settings(options, budget))


def ground(
    model: Model, evidence: Observed = (), options: Options | None = None, budget: Budget | None = None
) -> tuple[Network, Evidence]:
    """As `resolve`, for a file: a set of states becomes one more table, and an intervention has its table already."""
    network, query = resolve(model, evidence, options, budget)
    if query.likelihoods:
        network = replace(network, factors=(*network.factors, *query.likelihoods), bayesian=False)
    tabled = network.interventions.keys() - dict(network.decisions).keys()
    return network, {at: state for at, state in query.evidence.items() if at not in tabled}


def sweep(
    model: Model,
    query: Sequence[str],
    evidence: Observed = (),
    *,
    sizes: "Mapping[str, Sizes] | None" = None,
    params: Mapping[str, Sequence[float]] | None = None,
    semantics: Sequence[str] = (),
    options: Options | None = None,
    budget: Budget | None = None,
) -> "Sweep":
    """The probability of each query atom of a relational model, for every combination of the listed values.

    If only some rows are out of reach, the result has the others, and says why in `failure`.
    """
    from bn_cli.relational.analysis.sweep import sweep

    axes = sizes or {}, params or {}, _names(semantics)
    return sweep(relational(model), _names(query), *axes, _observed(model, evidence), *_settings(options, budget))


def fit(
    model: Model,
    query: str,
    data: Location,
    evidence: Observed = (),
    *,
    population: str = "",
    held: Sequence[str] = (),
    up_to: int | None = None,
    options: Options | None = None,
    budget: Budget | None = None,
) -> "tuple[Fit, Sweep]":
    """Maximum-likelihood parameters of a relational model, but for those `held`, and the fitted curve `up_to` a size.

    `data` is a CSV file with the columns n, true and total, where n is the size of the `population`.
    """
    from bn_cli.relational.analysis.fit import extrapolate, fit

    given = _observed(model, evidence), *_settings(options, budget)
    found = fit(relational(model), query, data, population, _names(held), *given)
    return found, extrapolate(relational(model), found, up_to, *given)


def describe(model: Model, evidence: Observed = (), budget: Budget | None = None) -> "Description":
    """The sizes of a relational model, and whether counting applies, without grounding it."""
    from bn_cli.relational.analysis.description import describe

    return describe(relational(model), plain(model, _question("pr", (), evidence)), budget or Budget())


def relational(model: Model) -> "RelationalModel":
    if isinstance(model, Network):
        raise InputError("this needs a relational model: a .wf or .mln file")
    return model


def _as_network(model: Model, question: Question, options: Options, budget: Budget) -> tuple[Network, Query]:
    if isinstance(model, Network):
        return model, question.resolved(model)
    from bn_cli.relational.questions.answering import whole_network

    everyday = replace(question, kind="bel") if question.kind in FURTHER else question
    network, query = whole_network(model, everyday, options, budget)
    return network, question.completed(network, query)


def _question(
    kind: Kind, query: Sequence[str], evidence: Observed, likelihoods: Likelihoods = (), **settings: Any
) -> Question:
    return Question(kind, _names(query), observations(evidence), pairs(likelihoods), **settings)


def _observed(model: Model, evidence: Observed) -> Sequence[tuple[str, str]]:
    if (question := plain(model, _question("pr", (), evidence))).likelihoods:
        raise InputError(f"this needs one state for {question.likelihoods[0][0]}, not a set of them")
    return question.evidence


def _settings(options: Options | None, budget: Budget | None) -> tuple[Options, Budget]:
    return options or Options(), budget or Budget.of(options)


def _names(names: Sequence[str]) -> Sequence[str]:
    """A lone name is a list of one, not of its letters."""
    is_lone = isinstance(names, str | bytes) or not isinstance(names, Iterable)
    return [as_name(name) for name in ([names] if is_lone else names)]
