"""The script of a child process: script.py NAME BYTES SECONDS PARENT, with a pickled request on standard input.

It imports nothing of this package, so that it starts quickly and its memory is all the solver's.
"""

import ctypes
import math
import os
import pickle
import resource
import signal
import sys
from collections.abc import Callable
from typing import cast

_SET_PARENT_DEATH_SIGNAL = 1
_WINDOW = 1000  # bits on either side of one, in which a double loses nothing


def toulbar2(sizes: list[int], tables: list[tuple[list[int], bytes]], forbidden: float, start: list[int]) -> None:
    """Each better assignment is a line of states. After a complete search comes `proved`, and the optimum if any."""
    import pytoulbar2

    problem = pytoulbar2.CFN(forbidden, vac=1)
    # The heuristics of Trösser, de Givry and Katsirelos (2020).
    problem.Option.FullEAC = problem.Option.VACthreshold = True
    problem.Option.useRASPS = 1
    try:
        problem.CFN.wcsp.updateDUb(forbidden)
        for variable, size in enumerate(sizes):
            problem.AddVariable(f"x{variable}", range(size))
        while tables:
            scope, costs = tables.pop()
            problem.AddFunction(scope, memoryview(costs).cast("d").tolist())
        for variable, state in enumerate(start):
            problem.CFN.wcsp.setBestValue(variable, state)
        best = problem.Solve(showSolutions=1)
    except problem.Contradiction:
        best = None
    if not problem.Option.limited:  # Solve returns alike from a search that was cut short
        sys.stdout.write(" ".join(["proved", *map(str, best[0] if best else ())]) + "\n")


def ganak(
    variables: int,
    clauses: list[list[int]],
    log2_weights: dict[int, float],
    log2_range: tuple[float, float],
    assumptions: list[list[int]],
) -> None:
    """A line with log2 of the weighted count under each list of literals. A count is zero, or else within the range."""
    import pyganak

    def count(assumed: list[int], shift: int) -> float:
        """Divided by `2 ** shift`, which is the weight of a variable that is always true."""
        counter = pyganak.WeightedCounter() if log2_weights else pyganak.Counter()
        counter.new_vars(variables + 1)
        counter.add_clauses([*clauses, *[[literal] for literal in (*assumed, variables + 1)]])
        for variable, log2_weight in (log2_weights | {variables + 1: -shift}).items():
            shares = math.ceil(abs(log2_weight) / _WINDOW)  # equivalent variables carry what one double cannot
            for share in range(shares):
                if (copy := counter.nof_vars() + 1 if share else variable) != variable:
                    counter.add_clauses([[variable, -copy], [-variable, copy]])
                counter.set_lit_weight(copy, 2.0 ** (log2_weight / shares))
                counter.set_lit_weight(-copy, 1.0)
        return cast(float, counter.count())

    # A plain count is an integer of any size. A weighted one is a double, so bisection finds a scale that it fits.
    shift = 0
    for assumed in assumptions:
        lower, upper = log2_range
        while not 2.0**-_WINDOW < (found := count(assumed, shift)) < math.inf:
            lower, upper = (shift + _WINDOW, upper) if found == math.inf else (lower, min(upper, shift - _WINDOW))
            if lower > upper + 1:
                found = 0
                break
            shift = round((lower + upper) / 2)
        sys.stdout.write(f"log2 {math.log2(found) + shift if found else -math.inf!r}\n")
        sys.stdout.flush()


def main(name: str, memory: str, seconds: str, parent: str) -> None:
    signal.alarm(int(seconds))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        resource.setrlimit(resource.RLIMIT_AS, (int(memory), resource.getrlimit(resource.RLIMIT_AS)[1]))
    solver: dict[str, Callable[..., None]] = {"toulbar2": toulbar2, "ganak": ganak}
    if os.getppid() == int(parent):  # or else it died before it could take this process with it
        solver[name](*pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    main(*sys.argv[1:])
