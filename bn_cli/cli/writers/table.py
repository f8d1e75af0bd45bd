"""Answers as tables, for people."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, groupby
from typing import IO, TYPE_CHECKING, TypeAlias

import numpy as np

from bn_cli import asking
from bn_cli.cli.writers.layout import Cases, Layout
from bn_cli.cli.writers.terminal import Cell, Page, Row
from bn_cli.core import units
from bn_cli.core.names import listing
from bn_cli.core.network import Network
from bn_cli.core.query import is_set, spelt
from bn_cli.core.result import Beliefs, Explanation, Probability, Result

if TYPE_CHECKING:
    from bn_cli.queries.tabulation import Tabulation

_Facts: TypeAlias = dict[str, str]

_MAX_OBSERVED_ROWS = 40  # more findings are summed up in a line
_MAX_COUNT_ROWS = 21  # a count with more values is a chart


def write(out: IO[str], layout: Layout, stream: Iterable[Cases]) -> None:
    page = Page(out)
    if layout.batch:
        header = ["Case", *layout.kept_names, *_titles(layout, layout.batch)]
    for cases in stream:
        if layout.batch:
            _cases(page, header, cases)
        elif samples := layout.samples(cases.results[0]):
            for rows in samples.spelt([variable.states for variable in samples.variables]):
                page.table([variable.name for variable in samples.variables], list(rows), goes_on=True)
        elif result := cases.results[0]:
            _single(page, layout, result, layout.observed(*cases.each()))


def _titles(layout: Layout, batch: "Tabulation") -> list[str]:
    match batch.query.kind:
        case "pr":
            return [f"{_weighted(layout)}P(evidence)" if batch.network.bayesian else "Z"]
        case "bel":
            return ["Variable", "State", "Probability"]
        case "mpe" | "map":
            return ["Weight", "Posterior", "Variable", "State"]
    return list(map(_title, batch.headings))


def _cases(page: Page, header: Sequence[str], cases: Cases) -> None:
    rows, bars = [], []
    for case in cases.each():
        label = [f"{case.number}{' (not exact)' if case.result and not case.result.exact else ''}", *case.kept]
        for cells, bar in _lines(case.result):
            rows.append([*label, *cells, *[""] * (len(header) - len(label) - len(cells))])
            bars.append(bar)
            label = [""] * len(label)
    page.table(header, rows, bars if any(bars) else (), goes_on=True)


def _lines(result: Result | None) -> Iterator[tuple[list[str], float | None]]:
    """The cells of a case in a batch, each line with the length of its bar."""
    match result:
        case None:
            yield ["impossible"], None
        case Probability():
            yield [units.power_of_ten(result.log10_pr)], None
        case Beliefs(joint=tuple(entries)):
            for entry in entries:
                names, states = ", ".join(entry.assignment), ", ".join(entry.assignment.values())
                yield [names, states, units.probability(entry.probability)], entry.probability
        case Beliefs():
            for name, marginal in result.marginals.items():
                for at, (state, chance) in enumerate(marginal.items()):
                    yield ["" if at else name, state, units.probability(chance)], chance
            if not result.marginals:
                yield ["all observed"], None
        case Explanation():
            for best in result.ranking:
                posterior = "" if result.log10_pr is None else units.posterior(best.log10_value, result.log10_pr)
                values = [units.power_of_ten(best.log10_value), posterior]
                for at, pair in enumerate(best.assignment.items() or [("", "")]):
                    yield [*(["", ""] if at else values), *pair], None
        case Result():
            totals = [getattr(result, name) for name in result.totals]
            for at, row in enumerate(list(result.highlights()) or [[None] * len(result.columns)]):
                yield [*map(_text, row), *map(_text, [] if at else totals)], None


def _single(page: Page, layout: Layout, result: Result, observed: dict[str, str]) -> None:
    """Findings are the first rows of a table by variables, if they are few; else they are facts below it."""
    model, settings = layout.model, set[str]()
    if isinstance(model, Network):
        settings = {model.variables[at].name for at in (*model.interventions, *dict(model.decisions))}
    findings = [(name, state, "set" if name in settings else "observed") for name, state in observed.items()]
    first = findings if len(findings) <= _MAX_OBSERVED_ROWS else []
    match result:
        case Beliefs(joint=None):
            _marginals(page, result.marginals, first, result.exact)
        case Explanation(top=None):
            assigned = [(*pair, "") for pair in result.assignment.items() if not (first and pair[0] in observed)]
            page.table(["Variable", "State", ""], [*_marked(first), *assigned])
        case _:
            first = []
            _other_tables(page, result)

    listed = {"set": list[str](), "observed": []}
    for name, state, mark in [] if first else findings:
        listed[mark].append(f"{name}={state}")
    for name, text in _likelihoods(layout, sets=True):
        listed["set" if name in settings else "observed"].append(text)
    facts = {_title(mark): _summary(texts) for mark, texts in listed.items() if texts}
    if likelihoods := _likelihoods(layout, sets=False):
        facts["Likelihoods"] = _summary([text for _, text in likelihoods], "; ")
    if facts := facts | _totals(layout, result, bool(observed)) | _how(result):
        page.gap()
        page.facts(facts)


def _marked(findings: Sequence[Sequence[str]]) -> list[Row]:
    return [[Cell(text, "yellow") for text in finding] for finding in findings]


def _marginals(
    page: Page, marginals: Mapping[str, Mapping[str, float]], findings: Sequence[Sequence[str]] = (), exact: bool = True
) -> None:
    rows, drawn = _marked(findings), _long_counts(page, marginals)
    bars: list[float | None] = [None] * len(rows)
    left_out = {*drawn, *[finding[0] for finding in findings]}
    for name, marginal in marginals.items():
        for at, (state, probability) in enumerate(() if name in left_out else marginal.items()):
            style, number = "" if probability else "dim", units.probability(probability)
            rows.append([Cell("" if at else name, "bold"), Cell(state, style), Cell(number, style)])
            bars.append(probability)
    if rows or not drawn:
        page.gap()
        page.table(["Variable", "State", "Probability" if exact else "Approximately"], rows, bars)


def _long_counts(page: Page, marginals: Mapping[str, Mapping[str, float]]) -> list[str]:
    """Draws the counts that have too many values to list, and returns their names."""
    long = {name: one for name, one in marginals.items() if len(one) > _MAX_COUNT_ROWS and name.startswith("count(")}
    if not long:
        return []
    from bn_cli.cli.writers import chart

    for name, chances in (counts := chart.counts_among(long)).items():
        mean = chances @ (values := np.arange(len(chances)))
        spread = np.sqrt(chances @ (values - mean) ** 2)
        chart.draw(page, chart.of_counts({name: chances}))
        page.gap()
        page.facts({name: f"mean {mean:,.6g}, standard deviation {spread:,.4g}, likeliest {chances.argmax():,}"})
    return list(counts)


def _other_tables(page: Page, result: Result) -> None:
    match result:
        case Beliefs(joint=tuple(entries)):
            rows = [(*entry.assignment.values(), units.probability(entry.probability)) for entry in entries]
            page.table([*entries[0].assignment, "Probability"], rows, [entry.probability for entry in entries])
        case Explanation():
            _ranking(page, result)
        case _:  # a table for each run of rows to which the same columns apply
            if marginals := getattr(result, "marginals", {}):
                _marginals(page, marginals)
            for applies, alike in groupby(result.highlights(), lambda row: [cell is not None for cell in row]):
                rows = [tuple(map(_text, compress(row, applies))) for row in alike]
                page.gap()
                page.table([*map(_title, compress(result.columns, applies))], rows)


def _ranking(page: Page, result: Explanation) -> None:
    """The best in full, and for each of the others what it changes: that fits any number of variables."""
    best, log10_pr, rows = result.assignment, result.log10_pr, []
    for rank, one in enumerate(result.ranking, 1):
        changes = [f"{name}={state}" for name, state in one.assignment.items() if state != best[name]]
        posterior = [] if log10_pr is None else [units.posterior(one.log10_value, log10_pr)]
        rows.append([str(rank), units.power_of_ten(one.log10_value), *posterior, ", ".join(changes)])
    page.table(["Variable", "Best state"], list(best.items()))
    page.gap()
    page.table(["Rank", "Weight", *([] if log10_pr is None else ["Posterior"]), "Differs from the best in"], rows)


def _totals(layout: Layout, result: Result, has_findings: bool) -> _Facts:
    model, facts = layout.model, {}
    is_weight = isinstance(result, Explanation) and result.stats.semantics == "mln"
    normalised = model.bayesian if isinstance(model, Network) else not is_weight
    evidence = f"{_weighted(layout)}P(evidence)" if normalised else "Z"
    match result:
        case Probability():
            facts[evidence] = _with_log(result.log10_pr)
            if result.log10_z is not None:
                facts["Z"] = _with_log(result.log10_z)
        case Beliefs() if result.log10_pr is not None and (
            has_findings or layout.question.likelihoods or not normalised
        ):
            facts[evidence] = _with_log(result.log10_pr)
        case Explanation(top=None):
            value = _with_log(result.log10_value)
            if result.value_is_bound:
                value = f"at least {value}; its exact value is out of reach"
            facts[f"{_weighted(layout)}P(assignment, evidence)" if normalised else "Weight"] = value
            if result.log10_pr is not None and not result.value_is_bound:
                facts["P(assignment | evidence)"] = units.posterior(result.log10_value, result.log10_pr)
        case _:
            facts = {_title(name): _text(getattr(result, name)) for name in result.totals}
    return facts


def _how(result: Result) -> _Facts:
    stats, facts = result.stats, {}
    if not result.exact:
        facts["Not exact"] = f"an approximation, by {stats.engine}"
        if result.log10_lower is not None and result.log10_upper is not None:
            facts["Lower bound"], facts["Upper bound"] = _with_log(result.log10_lower), _with_log(result.log10_upper)
    elif stats.engine != "elimination":
        facts["Engine"] = stats.engine
    if stats.semantics:
        facts["Semantics"] = stats.semantics
    if stats.conditioned:
        facts["Enumerated"] = f"{', '.join(stats.conditioned)}, leaving width {stats.width}"
    return facts


def _likelihoods(layout: Layout, sets: bool) -> list[tuple[str, str]]:
    """Those that are sets of states, or the others: the variable of each, and its text."""
    chosen = [(name, weights) for name, weights in layout.question.likelihoods if is_set(weights) == sets]
    return [(name, spelt(asking.variable(layout.model, name), name, weights)) for name, weights in chosen]


def _weighted(layout: Layout) -> str:
    """Likelihoods have any scale, so under them a probability may be above one."""
    return "Weighted " if _likelihoods(layout, sets=False) else ""


def _summary(findings: Sequence[str], separator: str = ", ") -> str:
    return separator.join(findings) if len(findings) <= 20 else f"{len(findings):,} findings: {listing(findings, 3)}"


def _with_log(log10: float) -> str:
    text = units.power_of_ten(log10)
    return text if text == "0" or text.startswith("10^") else f"{text}  (log10 = {log10:z.6f})"


def _title(heading: str) -> str:
    return heading.replace("_", " ").capitalize()


def _text(cell: object) -> str:
    return "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)
