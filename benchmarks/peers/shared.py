"""What the peers' scripts need in common."""

import resource
from pathlib import Path


def limit_memory() -> None:
    """So that a peer which cannot finish does not take the machine with it."""
    resource.setrlimit(resource.RLIMIT_AS, (5 * 2**30, 5 * 2**30))


def read_evidence(path: str) -> dict[int, int]:
    numbers = list(map(int, Path(path).read_text().split()))
    pairs = numbers[1:] if len(numbers) % 2 else numbers[2:]
    return dict(zip(pairs[::2], pairs[1::2], strict=True))
