"""Lifted inference at large populations, and a grounded child of a thousand parents."""

import argparse
import shlex

from timing import BN, header, row, timed

COMMANDS = (
    "population-sweep example:smokers -q 'smokes(Ann)' --size 1000000",
    "population-sweep example:smokers -q 'smokes(Ann)' --size 1..1000",
    "population-sweep example:smokers-drinkers -q 'smokes(x)' --size 300",
    "population-sweep example:fun-for -q 'funFor(x)' --size 1000000",
    "population-sweep example:abstract -q q --size 1000000000 --semantics mln,mean-field",
    "mpe example:abstract --size 1000 -e q=true",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=20)
    options = parser.parse_args()
    header("command", "s", "MiB")
    for command in COMMANDS:
        timing = timed([BN, *shlex.split(command), "--format", "json"], options.limit)
        row(f"`bn {command}`", timing, f"{timing.peak_mib:.0f}")


if __name__ == "__main__":
    main()
