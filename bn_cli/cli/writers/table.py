"""Answers as tables, for people."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress, groupby
from typing import IO, TYPE_CHECKING

from bn_cli import api
from bn_cli.cli.writers.layout import Cases, Layout
from bn_cli.cli.writers.terminal import Cell, Page
from bn_cli.core import units
from bn_cli.core.names import listing
from bn_cli.core.network import Network
from bn_cli.core.query import is_set, spelt
from bn_cli.core.result import Beliefs, Explanation, Hypothesis, JointEntry, Probability, Result

if TYPE_CHECKING:
    from bn_cli.queries.tabulation import Tabulation

_OBSERVED = "yellow"
_MAX_OBSERVED_ROWS = 40  # more findings are summed up in a line


def write(out: IO[str], layout: Layout, cases: Cases) -> None:
    if layout.batch:
        _batch(Page(out), layout, layout.batch, cases)
    elif samples := layout.samples(cases):
        page, cell, names = Page(out), cache(Cell), [variable.name for variable in samples.variables]
        for rows in samples.spelt([variable.states for variable in samples.variables]):
            layout.widths[:] = page.table(names, [list(map(cell, row)) for row in rows], above=layout.widths)
    elif result := cases.results[0]:
        _single(Page(out), layout, result, layout.observed(*cases))


def _batch(page: Page, layout: Layout, batch: "Tabulation", cases: Cases) -> None:
    weighted = "Weighted " if _findings(layout, sets=False) else ""
    titles = {
        "pr": [f"{weighted}P(evidence)" if batch.network.bayesian else "Z"],
        "bel": ["Variable", "State", "Probability"],
        **{kind: ["Weight", "Posterior", "Variable", "State"] for kind in ("mpe", "map")},
    }
    header = ["Case", *layout.kept_names, *(titles.get(batch.query.kind) or map(_title, batch.headings))]
    cell, rows, bars = cache(Cell), [], []
    for case in cases:
        label = [f"{case.number}{' (not exact)' if case.result and not case.result.exact else ''}", *case.kept]
        for cells, bar in _lines(case.result):
            texts = [*label, *cells]
            rows.append(list(map(cell, texts + [""] * (len(header) - len(texts)))))
            bars.append(bar)
            label = [""] * len(label)
    layout.widths[:] = page.table(header, rows, bars if any(bars) else None, layout.widths)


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
    model, likelihoods = layout.model, _findings(layout, sets=False)
    if isinstance(model, Network):
        normalised, settings = (
            model.bayesian,
            model.named(dict.fromkeys([*model.interventions, *dict(model.decisions)], 0)),
        )
    else:
        normalised, settings = layout.question.kind in ("pr", "bel") or result.stats.semantics != "mln", {}
    weighted = "Weighted " if likelihoods else ""  # likelihoods have any scale, so it may be above one

    # Findings are the first rows of a table by variables, if they are few; else they are facts below it.
    by_variable = (isinstance(result, Beliefs) and result.joint is None) or (
        isinstance(result, Explanation) and not result.top
    )
    in_rows = observed if by_variable and len(observed) <= _MAX_OBSERVED_ROWS else {}
    rows, listed = [], {"set": list[str](), "observed": []}
    for name, state in observed.items():
        mark = "set" if name in settings else "observed"
        if in_rows:
            rows.append([Cell(text, _OBSERVED) for text in (name, state, mark)])
        else:
            listed[mark].append(f"{name}={state}")
    listed["observed"] += _findings(layout, sets=True)
    facts = {_title(mark): _summary(findings) for mark, findings in listed.items() if findings}

    match result:
        case Beliefs(joint=None):
            _marginals(page, result.marginals, result.exact, rows, in_rows)
        case Beliefs(joint=tuple(entries)):
            _joint(page, entries)
        case Explanation(top=tuple(hypotheses)):
            _ranking(page, hypotheses, result.log10_pr)
        case Explanation():
            assigned = [(name, state, "") for name, state in result.assignment.items() if name not in in_rows]
            page.table(["Variable", "State", ""], rows + [list(map(Cell, row)) for row in assigned])
            value = _with_log(result.log10_value)
            if result.value_is_bound:
                value = f"at least {value}; its exact value is out of reach"
            facts[f"{weighted}P(assignment, evidence)" if normalised else "Weight"] = value
            if result.log10_pr is not None and not result.value_is_bound:
                facts["P(assignment | evidence)"] = units.posterior(result.log10_value, result.log10_pr)
        case Result() if result.columns:
            _report(page, result)
            facts |= {_title(name): _text(getattr(result, name)) for name in result.totals}
    if likelihoods:
        facts["Likelihoods"] = _summary(likelihoods, "; ")
    informative = isinstance(result, Probability) or observed or layout.question.likelihoods or not normalised
    if isinstance(result, Probability | Beliefs) and result.log10_pr is not None and informative:
        facts[f"{weighted}P(evidence)" if normalised else "Z"] = _with_log(result.log10_pr)
    if isinstance(result, Probability) and result.log10_z is not None:
        facts["Z"] = _with_log(result.log10_z)
    facts |= _how(result)
    if facts and not isinstance(result, Probability):
        page.line()
    page.facts(facts)


def _with_log(log10: float) -> str:
    text = units.power_of_ten(log10)
    return text if text == "0" or text.startswith("10^") else f"{text}  (log10 = {round(log10, 6) + 0.0:.6f})"


def _findings(layout: Layout, sets: bool) -> list[str]:
    """The sets of states, or the other likelihoods."""
    chosen = [(name, weights) for name, weights in layout.question.likelihoods if is_set(weights) == sets]
    return [spelt(api.variable(layout.model, name), name, weights) for name, weights in chosen]


def _summary(findings: Sequence[str], separator: str = ", ") -> str:
    return separator.join(findings) if len(findings) <= 20 else f"{len(findings):,} findings: {listing(findings, 3)}"


def _title(heading: str) -> str:
    return heading.replace("_", " ").capitalize()


def _text(cell: object) -> str:
    return "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)


def _report(page: Page, report: Result) -> None:
    """A table for each run of rows to which the same columns apply."""
    if marginals := getattr(report, "marginals", {}):
        _marginals(page, marginals, True, [], {})
    tables = groupby(report.highlights(), lambda row: [cell is not None for cell in row])
    for at, (applies, alike) in enumerate(tables, len(marginals)):
        if at:
            page.line()
        cells = [[Cell(_text(cell)) for cell in compress(row, applies)] for row in alike]
        page.table([*map(_title, compress(report.columns, applies))], cells)


def _marginals(
    page: Page, marginals: dict[str, dict[str, float]], exact: bool, rows: list[list[Cell]], observed: dict[str, str]
) -> None:
    """Below the `rows` of what is `observed`."""
    bars: list[float | None] = [None] * len(rows)
    if any(name.startswith("count(") for name in marginals):
        from bn_cli.cli.writers.counts import draw_long

        drawn = draw_long(page, marginals)
        marginals = {name: marginal for name, marginal in marginals.items() if name not in drawn}
        if not (rows or marginals):
            return
    for name, marginal in marginals.items():
        for at, (state, probability) in enumerate(marginal.items() if name not in observed else ()):
            style, number = "" if probability else "dim", units.probability(probability)
            rows.append([Cell("" if at else name, "bold"), Cell(state, style), Cell(number, style)])
            bars.append(probability)
    page.table(["Variable", "State", "Probability" if exact else "Approximately"], rows, bars)


def _joint(page: Page, entries: Sequence[JointEntry]) -> None:
    cell = cache(Cell)  # a million rows have few states
    rows = [[*map(cell, entry.assignment.values()), Cell(units.probability(entry.probability))] for entry in entries]
    page.table([*entries[0].assignment, "Probability"], rows, [entry.probability for entry in entries])


def _ranking(page: Page, hypotheses: Sequence[Hypothesis], log10_pr: float | None) -> None:
    """The best in full, and for each of the others what it changes: that fits any number of variables."""
    best = hypotheses[0].assignment
    page.table(["Variable", "Best state"], [[Cell(name), Cell(state)] for name, state in best.items()])
    page.line()
    rows = []
    for rank, hypothesis in enumerate(hypotheses, 1):
        changes = [f"{name}={state}" for name, state in hypothesis.assignment.items() if state != best[name]]
        value = hypothesis.log10_value
        posterior = [] if log10_pr is None else [Cell(units.posterior(value, log10_pr))]
        rows.append([Cell(str(rank)), Cell(units.power_of_ten(value)), *posterior, Cell(", ".join(changes))])
    page.table(["Rank", "Weight", *["Posterior"] * (log10_pr is not None), "Differs from the best in"], rows)


def _how(result: Result) -> dict[str, str]:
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
