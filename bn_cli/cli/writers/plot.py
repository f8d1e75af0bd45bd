"""A chart as a picture file."""

import warnings

from bn_cli.cli.writers.chart import Chart
from bn_cli.errors import InputError
from bn_cli.formats.output import replacing

_MAX_MARKED = 30  # points along the axis
_MAX_LABELLED = 12  # series
_DASHES = ("-", "--", "-.", ":")  # so that curves can be told apart in grey, and where they coincide


def save(chart: Chart, path: str) -> None:
    if not chart.series:
        raise InputError("every probability is exactly 0 or 1, so there are no log-odds to draw")
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    # A user's names are text, never mathematics; a glyph that the font lacks is no reason to fail.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(6.4, 3.8), dpi=110, layout="constrained")
        axes, xs = figure.subplots(), chart.xs
        for at, series in enumerate(chart.series):
            marker = "o" if len(xs) <= _MAX_MARKED or not series.joined else ""
            dashes = _DASHES[at % len(_DASHES)] if series.joined else ""
            axes.plot(series.xs, series.ys, marker=marker, markersize=4, linestyle=dashes, label=series.label)
        if chart.logarithmic:
            axes.set_xscale("symlog", linthresh=1, linscale=0.4)
            axes.set_xlim(left=xs[0] * 0.8)
            axes.xaxis.set_major_formatter(
                lambda size, _: f"{size:,.0f}" if size < 1e6 else f"1e{len(f'{size:.0f}') - 1}"
            )
        elif chart.of_sizes:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        if chart.is_flat:
            axes.set_ylim(chart.low - 0.03, chart.high + 0.03)
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        if len(chart.series) <= _MAX_LABELLED and chart.series[0].label:
            figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
        with replacing(path) as partial:
            figure.savefig(partial, format=path.rpartition(".")[2].lower())
