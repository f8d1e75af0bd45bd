"""The buckets of an elimination, on standard error."""

import sys

from bn_cli.cli.writers.terminal import Page
from bn_cli.core import units
from bn_cli.core.names import listing
from bn_cli.core.trace import Trace


def show_trace(trace: Trace) -> None:
    page = Page(sys.stderr)
    if trace.barren:
        page.line(f"Left out, because their tables sum to one: {listing(trace.barren, 20)}", "dim")
    if trace.conditioned:
        page.line(f"For each assignment to {listing(trace.conditioned, 20)}:", "dim")
    for bucket in trace.buckets:
        page.line(f"{'Slices of' if bucket.joins_slices else 'Bucket'} {bucket.variable}", "bold")
        sends = f"{bucket.message} = {'max' if bucket.maximised else 'sum'} over {bucket.variable}"
        sends += f" = {_entries(bucket.log10_entries)}" if bucket.log10_entries else ""
        facts = [("  holds", "  ".join(bucket.tables)), ("  sends", sends)]
        at = 1 if bucket.joins_slices else 2
        facts[at:at] = [("", f"{given}: {_entries(entries)}") for given, entries in bucket.slices.items()]
        for label, text in [*facts, ("  to", f"bucket {bucket.receiver}" if bucket.receiver else "the answer")]:
            page.facts({f"{label:7}": text})
    if trace.picks:
        page.line("Picking the states, from the last bucket back", "bold")
    for pick in trace.picks:
        weights = f", the best of {_entries(pick.log10_weights)}" if pick.log10_weights else ""
        page.facts({"": f"{pick.choice}{weights}{f' given {pick.given}' if pick.given else ''}"})
    page.line()


def _entries(log10_entries: tuple[float, ...]) -> str:
    return f"[{', '.join(map(units.power_of_ten, log10_entries))}]"
