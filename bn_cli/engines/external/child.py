"""Another solver's library in a child process, where it can be limited, paused and stopped."""

import math
import os
import pickle
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from threading import current_thread, main_thread

from bn_cli.core.budget import Budget
from bn_cli.engines.table import ENGINES
from bn_cli.errors import OutOfReach, extra

_TURN = 0.1  # seconds
_MIN_MEMORY = 96 * 2**20

_children_seconds = 0.0  # for which they have been let run


def processor_seconds() -> float:
    """A clock of what this process and its children have used. It may overstate the children's part."""
    return time.process_time() + _children_seconds


def allowance(name: str, promise: str, budget: Budget) -> int:
    """The bytes that a child may take: half of what is free. A user who lacks the solver is told its `promise`."""
    if not ENGINES[name].is_installed:
        raise OutOfReach(f"{promise}. It needs {extra('search')}")
    if (memory := budget.free_bytes() // 2) < _MIN_MEMORY:
        raise OutOfReach(f"{name} needs more `memory`.")
    return memory


def turns(name: str, request: object, memory: int, budget: Budget) -> Iterator[list[bytes]]:
    """Runs `script.py` on a request, a turn at a time, and yields the lines that each turn printed."""
    global _children_seconds
    seconds = math.ceil(min(budget.seconds_left() + 2, 2**30))
    script = Path(__file__).with_name("script.py")
    command = list(map(str, [sys.executable, "-P", script, name, memory, seconds, os.getpid()]))
    with ExitStack() as stack:
        with _signals_deferred():  # one that came inside Popen would leave a child that nobody knows of
            process = stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL))
            stack.callback(process.kill)
        stack.enter_context(budget.reserve(memory))
        assert process.stdin and process.stdout
        started, unfinished, is_open = time.monotonic(), b"", True
        with suppress(BrokenPipeError), process.stdin:
            pickle.dump(request, process.stdin)
        while is_open:
            budget.poll(f"Searching with {name}")
            process.send_signal(signal.SIGCONT)
            until = time.monotonic() + _TURN
            while is_open and select.select([process.stdout], [], [], max(until - time.monotonic(), 0))[0]:
                unfinished += (more := os.read(process.stdout.fileno(), 2**20))
                is_open = bool(more)
            process.send_signal(signal.SIGSTOP)
            _children_seconds += time.monotonic() - started
            *lines, unfinished = unfinished.split(b"\n")
            yield lines
            started = time.monotonic()
    raise OutOfReach(f"{name} stopped without an answer; it may need more `memory`.")


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Python's handlers, which run only in the main thread, wait for the end of the block."""
    ending = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if current_thread() is main_thread() else ()
    caught: list[int] = []
    handled = [number for number in ending if callable(signal.getsignal(number))]
    handlers = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in handled}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
