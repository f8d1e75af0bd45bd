"""What `Options.trace` is given."""

from typing import NamedTuple


class Bucket(NamedTuple):
    variable: str
    maximised: bool
    tables: tuple[str, ...]
    message: str
    log10_entries: tuple[float, ...]  # of a small message, its last variable fastest
    receiver: str | None  # the bucket that the message goes to; None for the answer
    slices: dict[str, tuple[float, ...]]  # `log10_entries` under each assignment to the conditioned variables
    joins_slices: bool  # the variables are conditioned ones, and `slices` has the product of the tables


class Pick(NamedTuple):
    """One step of the pass back, which picks the best states."""

    choice: str
    given: str  # the earlier picks that its bucket's tables depend on
    log10_weights: tuple[float, ...]  # of each option, if there are few


class Trace(NamedTuple):
    """The elimination of one connected part of a network."""

    buckets: tuple[Bucket, ...]
    barren: tuple[str, ...]
    conditioned: tuple[str, ...]
    picks: tuple[Pick, ...]
