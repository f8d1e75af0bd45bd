"""Long runs of the whole process: what they write on the way, what they use, and how they end."""

import os
import signal
import subprocess
import sys
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import psutil
import pytest
from enumeration import BN, grid, network_of, saved

from bn_cli.core.budget import Budget
from bn_cli.core.network import Factor
from bn_cli.engines.external.child import turns
from bn_cli.engines.table import ENGINES


@pytest.fixture
def hard(write):
    return saved(grid(np.random.default_rng(0), 24, 4, strength=2), "hard.uai")


def until(condition, process):
    deadline = time.monotonic() + 60
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


def is_busy(process):
    return sum(process.cpu_times()[:2]) > 0.6


@pytest.mark.parametrize("name", [*ENGINES, "portfolio"])
def test_ctrl_c_leaves_no_traceback_and_no_child(hard, name):
    if not (entry := ENGINES.get(name, ENGINES["toulbar2"])).is_installed:
        pytest.skip(f"needs {entry.package}")
    if name in ("elimination", "enumeration"):  # which refuse at once what they cannot finish
        rng = np.random.default_rng(0)
        pairs = [Factor(pair, rng.uniform(1, 2, (2, 2))) for pair in combinations(range(37), 2)]
        saved(network_of([2] * 37, pairs), hard)
    chosen = ["--engine", name] if name in ENGINES else ["--threads", "2"]
    command = [*BN, (entry.exact + entry.inexact)[0], hard, "--approximate", "--memory", "1G", *chosen]
    with psutil.Popen(command, stderr=subprocess.PIPE) as process:
        until(process.children if entry.package else lambda: is_busy(process), process)
        children = process.children()
        process.send_signal(signal.SIGINT)
        assert not process.communicate(timeout=20)[1] and process.returncode == 130
    assert not any(child.is_running() for child in children)


def test_ctrl_c_is_not_lost_in_an_import_that_catches_everything(write):
    write("greedy.py", "import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\nexcept BaseException:\n    pass\n")
    script = (
        "import time, bn_cli.__main__, bn_cli.cli.process\n"
        "bn_cli.cli.process.bn = lambda **_: (__import__('greedy'), time.sleep(20))\n"
        "bn_cli.__main__.run()"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (ended.returncode, ended.stderr) == (130, b"")


def test_ctrl_c_while_a_child_starts_still_ends_it(monkeypatch):
    started = []

    def interrupted(*arguments, **keywords):
        started.append(subprocess.Popen(*arguments, **keywords))
        signal.raise_signal(signal.SIGINT)
        return started[0]

    monkeypatch.setattr("bn_cli.engines.external.child.Popen", interrupted)
    with pytest.raises(KeyboardInterrupt):
        next(turns("toulbar2", (), 2**30, Budget()))
    assert started[0].returncode == -signal.SIGKILL


def test_the_limit_of_2014_is_on_processor_time_and_the_result_is_there_before_it(hard, write):
    result, before = Path("hard.uai.MPE"), os.times()
    with subprocess.Popen(
        [*BN, "uai", hard, write("e", "0"), "e", "MPE"], env=os.environ | {"INF_TIME": "2.5"}
    ) as process:
        until(result.exists, process)
        first = result.read_text()
        process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        process.send_signal(signal.SIGCONT)
    assert process.returncode == 0 and result.read_text() != first
    assert 1.5 < sum(os.times()[2:4]) - sum(before[2:4]) <= 2.5
