"""Probabilities or log-odds against a size, a parameter or a count, and their picture in a terminal."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress, cycle
from typing import NamedTuple

import numpy as np

from bn_cli.cli.writers.terminal import Page
from bn_cli.core.names import printable
from bn_cli.core.network import Array

_HEIGHT = 13
_WIDEST = 72
_MARKS = "*o+x#@%&"
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_VISIBLE = 1e-6  # of the highest probability of a count


class Series(NamedTuple):
    label: str
    xs: Sequence[float]  # rising
    ys: Sequence[float]
    joined: bool = True


class Chart:
    """Infinite values are left out."""

    def __init__(self, x_label: str, y_label: str, series: Sequence[Series], of_sizes: bool, of_log_odds: bool) -> None:
        self.x_label, self.y_label, self.of_sizes = printable(x_label), printable(y_label), of_sizes
        self.series = []
        for label, xs, ys, joined in series:
            if any(shown := list(map(math.isfinite, ys))):
                self.series.append(Series(printable(label), [*compress(xs, shown)], [*compress(ys, shown)], joined))
        self.xs = xs = sorted({x for one in self.series for x in one.xs})
        self.logarithmic = of_sizes and len(xs) > 2 and xs[(len(xs) - 1) // 2] * 8 < xs[-1]  # else most would crowd
        ys = [y for one in self.series for y in one.ys] or [0]
        self.low, self.high = min(ys), max(ys)
        self.is_flat = self.high - self.low <= 1e-4 * (1 if of_log_odds else self.high)
        if self.is_flat:
            margin = max(1, abs(ys[0]) * 1e-9)  # one is lost beside huge log-odds
            self.low, self.high = (ys[0] - margin, ys[0] + margin) if of_log_odds else (0.0, 1.0)


def of_log_odds(x_label: str, subject: str, series: Sequence[Series], of_sizes: bool, as_such: bool) -> Chart:
    """Series of log-odds, drawn `as_such` or as probabilities."""
    if as_such:
        return Chart(x_label, f"Log-odds of {subject}" if subject else "Log-odds", series, of_sizes, True)
    series = [one._replace(ys=np.exp(-np.logaddexp(0, np.negative(one.ys))).tolist()) for one in series]
    return Chart(x_label, f"P({subject})" if subject else "Probability", series, of_sizes, False)


def counts_among(marginals: Mapping[str, Mapping[str, float]]) -> dict[str, Array]:
    """The distributions of a relational model's counts, from zero up."""
    named = {name: one for name, one in marginals.items() if name.startswith("count(")}
    counts = {name: [one.get(str(value)) for value in range(len(one))] for name, one in named.items()}
    return {name: np.array(chances) for name, chances in counts.items() if None not in chances}


def of_counts(counts: Mapping[str, Array]) -> Chart:
    """Over the range where any of them is visible."""
    series = []
    for name, chances in counts.items():
        visible = np.flatnonzero(chances >= _VISIBLE * chances.max())
        values = range(max(visible[0] - 1, 0), min(visible[-1] + 2, len(chances)))
        series.append(Series(name if len(counts) > 1 else "", values, chances[values].tolist()))
    return Chart("count" if len(counts) > 1 else next(iter(counts)), "Probability", series, False, False)


def draw(page: Page, chart: Chart) -> None:
    """Nothing, if there is one point or if the series are more than marks can tell apart."""
    if len(chart.xs) < 2 or len(chart.series) > len(_MARKS):
        return
    low, high = chart.low, chart.high
    digits = max(2 - math.ceil(math.log10(high - low)), 0)
    form = f"z.{digits}f" if digits < 8 and max(-low, high) < 1e9 else "z.3g"
    labels = [format(tick, form) if row % 3 == 0 else "" for row, tick in enumerate(np.linspace(high, low, _HEIGHT))]
    margin = max(map(len, labels)) + 1
    width = max(min(page.width - margin - 2, _WIDEST), 10)
    canvas = np.full((_HEIGHT, width), " ", dtype=object)

    def columns(xs: Sequence[float]) -> Array:
        scaled = (np.log1p if chart.logarithmic else np.array)([chart.xs[0], chart.xs[-1], *xs])
        return np.asarray((scaled[2:] - scaled[0]) / (scaled[1] - scaled[0]) * (width - 1))

    def put(at: Array, values: Array, mark: str) -> None:
        canvas[np.rint((high - values) / (high - low) * (_HEIGHT - 1)).astype(int), np.rint(at).astype(int)] = mark

    looks = list(zip(chart.series, _MARKS, cycle(_COLOURS), strict=False))
    for series, _, colour in looks:  # dots only guide the eye from one computed point to the next
        at = columns(series.xs)
        between = np.arange(np.ceil(at[0]), at[-1]) if series.joined else at[:0]
        put(between, np.interp(between, at, series.ys), page.styled(".", colour))
    for series, mark, colour in looks:
        put(columns(series.xs), np.array(series.ys), page.styled(mark, colour))

    upright, corner, level = "|+-" if page.is_ascii else "│└─"
    left, right = (f"{x:,}" if chart.of_sizes else f"{x:g}" for x in (chart.xs[0], chart.xs[-1]))
    title, indent = f"{chart.x_label} (log scale)" if chart.logarithmic else chart.x_label, " " * (margin + 1)
    page.gap()
    page.line(chart.y_label, "bold")
    page.write(
        page.styled(f"{label:>{margin - 1}} {upright}", "dim") + "".join(row)
        for label, row in zip(labels, canvas, strict=True)
    )
    page.write([page.styled(" " * margin + corner + level * width, "dim")])
    page.line(indent + left + title.center(width - len(left) - len(right)) + right)
    page.write(f"{indent}{page.styled(mark, colour)} {series.label}" for series, mark, colour in looks if series.label)
