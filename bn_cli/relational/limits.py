"""Refusing work on many atoms before it starts."""

from bn_cli import memory, units
from bn_cli.errors import OutOfReach

_NEGLIGIBLE = 2**20  # bytes


def check_memory(needed: int, limit: int | None, work: str, advice: str) -> None:
    if needed <= (memory.ALWAYS_AVAILABLE if limit is None else _NEGLIGIBLE):
        return
    if needed > (room := memory.room(limit, threads=1)):
        estimate = f"{work} needs about {units.size(needed)}, and the limit leaves {units.size(max(room, 0))}"
        raise OutOfReach(f"{estimate}; raise --memory, or {advice}")


def amount(count: int) -> str:
    """In full, while that can be read."""
    return f"{count:,}" if count < 10**15 else f"{float(min(count, 10**300)):.2g}"
