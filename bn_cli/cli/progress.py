"""A sign of life on long runs, and the clock that ends them."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from bn_cli.cli.messages import show_status
from bn_cli.core.budget import Budget

_QUIET_SECONDS = 1.0
_GRACE_SECONDS = 0.8
_BAR = 20  # characters


@contextmanager
def watched(budget: Budget) -> Iterator[Budget]:
    """Holds the deadline also in work that never looks at the clock, such as reading and writing.

    On a terminal the budget shows a progress bar, once the work has taken a while. It leaves nothing behind.
    """
    due = (started := time.monotonic()) + _QUIET_SECONDS

    def show(activity: str, done: float | None) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due, bar = now + 0.1, "" if done is None else f"[{'#' * int(_BAR * min(done, 1)):{_BAR}}] {done:.0%}  "
            show_status(f"{activity}  {bar}{now - started:.0f} s so far")

    def ring(*_: object) -> None:
        if budget.seconds_left() <= -_GRACE_SECONDS / 2:  # a clock of processor time may be slower than the alarm's
            raise budget.out_of_time()

    previous = signal.signal(signal.SIGALRM, ring)
    # It rings again, in case the work takes the first for the end of a side question.
    signal.setitimer(signal.ITIMER_REAL, min(max(budget.seconds_left(), 0) + _GRACE_SECONDS, 1e8), 2 * _GRACE_SECONDS)
    try:
        yield replace(budget, progress=show) if sys.stderr.isatty() else budget
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        show_status("")
