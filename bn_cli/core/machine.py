"""The processors and the memory that this process may use, a container's limits included."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import accumulate


@cache
def processors() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([count, *_control_group_processors()])


def resident_bytes() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


def available_bytes() -> int:
    """What this process could still take."""
    import resource

    import psutil

    limits = [int(psutil.virtual_memory().available), *_control_group_bytes()]
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(address_space - psutil.Process().memory_info().vms - 2**28)  # threads map more than they touch
    return min(limits)


def _read(folder: str, name: str) -> str:
    with open(os.path.join(folder, name)) as file:
        return file.read()


def _control_groups(controller: str, root: str) -> Iterator[tuple[str, bool]]:
    """The folder of each Linux control group around this process, and whether it has version 1 of the interface."""
    with suppress(OSError):
        for line in _read(root, "proc/self/cgroup").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                for ancestor in accumulate(group.rstrip("/").split("/"), os.path.join):
                    yield os.path.join(root, "sys/fs/cgroup", controllers, ancestor), bool(controllers)


def _control_group_processors(root: str = "/") -> Iterator[int]:
    for folder, is_version_1 in _control_groups("cpu", root):
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if is_version_1 else ("cpu.max",)
        with suppress(OSError, ValueError):  # no such file, or the quota is "max"
            quota, period = [int(word) for name in names for word in _read(folder, name).split()]
            if quota > 0:
                yield math.ceil(quota / period)


def _control_group_bytes(root: str = "/") -> Iterator[int]:
    for folder, is_version_1 in _control_groups("memory", root):
        limit, used = ("memory.limit_in_bytes", "total_rss") if is_version_1 else ("memory.max", "anon")
        with suppress(OSError, ValueError, KeyError):  # no such file, or the limit is "max"
            statistics = dict(row.split() for row in _read(folder, "memory.stat").splitlines())
            yield int(_read(folder, limit)) - int(statistics[used])
