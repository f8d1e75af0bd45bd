"""Another solver's library in a child process, where it can be limited, paused and stopped."""

import math
import os
import pickle
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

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
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as process, budget.reserve(memory):
        assert process.stdin and process.stdout
        try:
            started = time.monotonic()
            # Only now, so that a child whose start was interrupted finds no work and ends.
            with suppress(BrokenPipeError), process.stdin:
                pickle.dump(request, process.stdin)
            unfinished, is_open = b"", True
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
        finally:
            process.kill()
    raise OutOfReach(f"{name} stopped without an answer; it may need more `memory`.")
